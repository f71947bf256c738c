/* Process, file and polling helpers for system tests. Any failure fails the test. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include "tests/harness.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

enum { WAIT_TIMEOUT_MS = 60000 }; /* only detects hangs: no test asserts on speed */

uint64_t get_time_ms(void);
void sleep_poll_interval(void);

#define REPEAT_UNTIL(condition, step)                                                              \
    for (const uint64_t deadline_ms = get_time_ms() + WAIT_TIMEOUT_MS; !(condition); step)         \
        if (get_time_ms() > deadline_ms)                                                           \
    ck_abort_msg("timed out waiting for: %s; logs are in %s", #condition, get_temp_path(""))

#define WAIT_UNTIL(condition) REPEAT_UNTIL(condition, sleep_poll_interval())

/* The strings from these three functions stay valid until the test ends. */
const char *format_text(const char *format, ...) PRINTF_LIKE(1);
/* Returns a path in the test's temporary directory, which is removed unless the test fails. */
const char *get_temp_path(const char *name);
/* Returns the path of `program` under $BATON_BUILD. */
const char *get_program_path(const char *program);

void write_file(const char *path, const char *text);
/* Returns "" if the file does not exist. The result is valid until the next call. */
const char *read_file(const char *path);

/* Returns zeroed memory that is shared with child processes. */
void *allocate_shared_memory(size_t size);
/* Like fork, but the child is killed when the test exits, and inherits only descriptors 0 to 2. */
pid_t process_fork(void);
/* Starts a shell command with exec, so signals reach the program. Appends its stdout and stderr to
 * the file `output`. */
pid_t process_start(const char *output, const char *format, ...) PRINTF_LIKE(2);
bool process_has_exited(pid_t pid);
/* Returns the exit status, or 128 plus the number of the terminating signal. */
int process_wait(pid_t pid);
size_t process_count_descriptors(pid_t pid);

/* Runs a shell command that must succeed. Returns its stdout, valid until the next read_file. */
const char *run_shell(const char *format, ...) PRINTF_LIKE(1);

#endif
