/* Self-registering tests for every Check program:
 *
 *     TEST(queue_pop_returns_oldest_item) { ck_assert(...); }
 *
 * CK_RUN_CASE=name runs one test. TEST_JOBS=n runs n tests in parallel. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <check.h>
#include <stddef.h>
#include <stdint.h>

void harness_register(const char *file, const TTest *const *test, int run_count);

/* Runs run_count times, with Check's loop index `_i` counting from 0. */
#define TEST_EACH(name, run_count)                                                                 \
    static const TTest *name; /* NOLINT(bugprone-macro-parentheses) */                             \
    __attribute__((constructor)) static void register_##name(void) {                               \
        harness_register(__FILE__, &(name), (int)(run_count));                                     \
    }                                                                                              \
    START_TEST(name)

#define TEST(name) TEST_EACH(name, 1)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
