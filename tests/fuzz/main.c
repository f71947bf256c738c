/* libFuzzer's entry points. FUZZ_TARGET selects the target; FUZZ_CORPUS receives its seeds. */
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void __wrap__ck_assert_failed(const char *file, int line, const char *expression,
                              const char *format, ...);

static const fuzz_target *target;

/* The simulator reports through Check, which is not running here. */
void __wrap__ck_assert_failed(const char *file, int line, const char *expression,
                              const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (format) vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fuzz_fail(file, line, expression);
}

static void write_seed(bt_span input) {
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", getenv("FUZZ_CORPUS"), count++);
    FILE *file = fopen(path, "wb");
    FUZZ_CHECK(file && fwrite(input.data, 1, input.size, file) == input.size && fclose(file) == 0);
}

int LLVMFuzzerInitialize(const int *argc, char ***argv) {
    (void)argc, (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    for (const fuzz_target **t = (const fuzz_target *[]){FUZZ_TARGETS, NULL}; name && *t; t++)
        if (strcmp((*t)->name, name) == 0) target = *t;
    FUZZ_CHECK(target && sodium_init() >= 0);
    if (getenv("FUZZ_CORPUS")) target->make_seeds(write_seed);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    target->run((bt_span){data, size});
    return 0;
}
