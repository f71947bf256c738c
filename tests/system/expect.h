/* Assertions on a program's output. */
#ifndef TESTS_EXPECT_H
#define TESTS_EXPECT_H

#include "tests/harness.h"

#include <string.h>

static inline void assert_contains(const char *text, const char *part) {
    ck_assert_msg(strstr(text, part), "no \"%s\" in: %.2000s", part, text);
}

#endif
