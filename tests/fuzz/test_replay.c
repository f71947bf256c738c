/* Replays each target's seeds and regression inputs without libFuzzer. */
#include "tests/fuzz/fuzz.h"
#include "tests/harness.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

static const fuzz_target *const targets[] = {FUZZ_TARGETS};

TEST_EACH(fuzz_target_passes_its_seeds_and_regression_inputs, COUNT_OF(targets)) {
    const fuzz_target *target = targets[_i];
    target->make_seeds(target->run);

    char pattern[PATH_MAX];
    glob_t regressions;
    snprintf(pattern, sizeof pattern, "tests/fuzz/regressions/%s-*", target->name);
    glob(pattern, 0, NULL, &regressions);
    for (size_t i = 0; i < regressions.gl_pathc; i++) {
        uint8_t input[FUZZ_INPUT_MAX_BYTES];
        FILE *file = fopen(regressions.gl_pathv[i], "rb");
        ck_assert_ptr_nonnull(file);
        target->run((bt_span){input, fread(input, 1, sizeof input, file)});
        fclose(file);
    }
    globfree(&regressions);
}
