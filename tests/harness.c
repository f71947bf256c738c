/* Test main: runs each registered test in its own process. */
#include "tests/harness.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TEST_TIMEOUT_S = 300 }; /* detects hangs; no test asserts on wall-clock time */

enum { MAX_TESTS = 1024 };

static Suite *suite;
static const char *test_names[MAX_TESTS];
static int test_count;

void harness_register(const char *file, const TTest *const *test, int run_count) {
    if (!suite) suite = suite_create(file);
    TCase *tcase = tcase_create((*test)->name);
    tcase_set_timeout(tcase, TEST_TIMEOUT_S);
    tcase_add_loop_test(tcase, *test, 0, run_count);
    suite_add_tcase(suite, tcase);
    if (test_count == MAX_TESTS) abort();
    test_names[test_count++] = (*test)->name;
}

static _Noreturn void run_test_and_exit(SRunner *runner, const char *name) {
    srunner_run(runner, NULL, name, CK_SILENT);
    const int failed_count = srunner_ntests_failed(runner);
    if (failed_count) srunner_print(runner, CK_NORMAL);
    fflush(stdout);
    _exit(failed_count ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* Runs up to job_count tests concurrently. Returns the number of failed tests. */
static int run_in_parallel(SRunner *runner, long job_count) {
    int started_count = 0, finished_count = 0, failed_count = 0;
    while (finished_count < test_count) {
        if (started_count < test_count && started_count - finished_count < job_count) {
            if (fork() == 0) run_test_and_exit(runner, test_names[started_count]);
            started_count++;
        } else {
            int status;
            failed_count += wait(&status) < 0 || status != 0;
            finished_count++;
        }
    }
    printf("%d tests, %d failed\n", test_count, failed_count);
    return failed_count;
}

int main(void) {
    if (sodium_init() < 0 || !suite) return EXIT_FAILURE;
    SRunner *runner = srunner_create(suite);
    const char *jobs = getenv("CK_RUN_CASE") ? NULL : getenv("TEST_JOBS");
    int failed_count;
    if (jobs && strtol(jobs, NULL, 10) > 1) {
        failed_count = run_in_parallel(runner, strtol(jobs, NULL, 10));
    } else {
        srunner_run_all(runner, CK_ENV);
        failed_count = srunner_ntests_failed(runner);
        printf("%d tests, %d failed\n", srunner_ntests_run(runner), failed_count);
    }
    srunner_free(runner);
    return failed_count ? EXIT_FAILURE : EXIT_SUCCESS;
}
