/* Delta compression: round trips on random layouts, encoded size and malformed input. */
#include "client/core/layout/layout.h"
#include "client/tool/workload.h"
#include "common/state/delta.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <fenv.h>
#include <math.h>
#include <stdlib.h>

enum { STATE_COUNT = 1 + BT_MAX_BASELINES };

/* ---- Random layouts and states ---- */

typedef struct sample {
    bt_delta_plan plan;
    bt_baselines baselines;
    uint8_t *states[STATE_COUNT]; /* the coded state, then its baselines */
    uint8_t *delta, *decoded;
} sample;

/* Returns the packed size, which is at most `max_size`, or 1. */
static size_t write_random_struct(uint64_t *seed, baton_writer *w, int level, size_t max_size) {
    const size_t var_count = max_size < 32 ? 1 : 1 + random_below(seed, 4);
    size_t size = 0;
    bt_schema_write_var_count(w, var_count);
    for (size_t i = 0; i < var_count; i++) {
        const uint32_t budget = (uint32_t)bt_max_u64(max_size / var_count, 1);
        bt_schema_var var = {.name = "v", .type = 1 + random_below(seed, BT_SCHEMA_BYTES)};
        if (random_chance(seed, 0.3)) var.type = BT_SCHEMA_F32;
        if (level < BT_NESTING_MAX_LEVELS && random_chance(seed, 0.3)) var.type = BT_SCHEMA_NESTED;
        if (budget < sizeof(uint64_t)) var.type = BT_SCHEMA_U8;
        var.array_length = random_chance(seed, 0.5) ? random_below(seed, budget / 8 + 1) : 0;
        var.precision = (bt_precision){var.type == BT_SCHEMA_F32 && random_chance(seed, 0.3),
                                       (uint8_t)random_below(seed, BT_PRECISION_MAX_BITS + 1)};
        const uint32_t count = var.array_length ? var.array_length : 1;
        var.element_size = bt_schema_get_type_size(var.type);
        if (!var.element_size) var.element_size = 1 + random_below(seed, budget / count);
        bt_schema_write_var(w, &var);
        if (var.type == BT_SCHEMA_NESTED)
            var.element_size = write_random_struct(seed, w, level + 1, budget / count);
        size += count * var.element_size;
    }
    return size;
}

/* Allocates exactly `size` bytes, so that ASan detects any overrun. */
static uint8_t *allocate_random_bytes(uint64_t *seed, size_t size) {
    uint8_t *bytes = malloc(size > 0 ? size : 1);
    if (!bytes) abort();
    random_fill(seed, bytes, size);
    return bytes;
}

static uint32_t make_float_bits(uint64_t *seed, double value, int precision_bits) {
    /* -0, a denormal, infinities, NaNs with payloads, the largest float, 2^31 and -2^31. */
    static const uint32_t special[] = {0x80000000, 1,          0x7F800000, 0xFF800000, 0x7F800001,
                                       0xFFC12345, 0x7F7FFFFF, 0x4F000000, 0xCF000000};
    if (random_chance(seed, 0.02)) return special[random_below(seed, COUNT_OF(special))];
    const float rounded = (float)ldexp(round(ldexp(value, precision_bits)), -precision_bits);
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits;
}

/* Moves some rows along noisy parabolas, and leaves the others unchanged. */
static void fill_column(uint64_t *seed, sample *s, const bt_column *column) {
    const double share = 1.0 / (1 << random_below(seed, 4)),
                 scale = ldexp(1, (int)random_below(seed, 24) - 8);
    const uint32_t noise = 1U << random_below(seed, 12);
    const int precision_bits = random_chance(seed, 0.5) ? column->precision_bits : 60;
    for (size_t row = 0; row < column->row_count; row++) {
        if (!random_chance(seed, share)) continue;
        const double start = random_below(seed, 2000) - 1000.0,
                     speed = random_below(seed, 40) - 20.0;
        for (int i = 0, t = 0; i < STATE_COUNT;
             t -= s->baselines.distances[i++ % BT_MAX_BASELINES]) {
            const double value =
                scale * (start + speed * t + t * t + random_below(seed, noise) / 64.0);
            const bool is_float =
                column->kind == BT_COLUMN_FLOAT || column->kind == BT_COLUMN_ROUNDED_FLOAT;
            baton_writer w = baton_writer_on(s->states[i] + column->offset + row * column->stride,
                                             column->width);
            baton_write_uint(&w,
                             is_float ? make_float_bits(seed, value, precision_bits)
                                      : (uint64_t)(int64_t)value,
                             column->width);
        }
    }
}

static sample make_sample(uint64_t *seed) {
    uint8_t layout[4 * BT_LAYOUT_MAX_BYTES];
    baton_writer w = baton_writer_on(layout, sizeof layout);
    const size_t max_size =
        random_chance(seed, 0.05) ? BT_LARGE_STATE_MAX_BYTES : 64U << random_below(seed, 5);
    const uint8_t rows = (uint8_t)(1 + random_below(seed, BT_SLOTS));
    const size_t row_size = write_random_struct(seed, &w, 0, max_size / 2 / rows);
    const size_t size = rows * row_size + write_random_struct(seed, &w, 0, max_size / 2);
    bt_schema_write_var_count(&w, 0);

    sample s = {.delta = allocate_random_bytes(seed, size + BT_DELTA_PADDING_BYTES),
                .decoded = allocate_random_bytes(seed, size)};
    const bt_state_dimensions dimensions = {
        .row_size = (uint16_t)row_size, .rows = rows, .public_size = (uint16_t)size};
    if (!bt_delta_plan_init(&s.plan, &dimensions, (bt_span){layout, w.size})) abort();
    const uint32_t max_distance = random_chance(seed, 0.7) ? 2 : 21;
    for (size_t i = 0; i < STATE_COUNT; i++) {
        s.states[i] = allocate_random_bytes(seed, size);
        if (i == 0) continue;
        s.baselines.states[i - 1] = memcpy(s.states[i], s.states[0], size);
        s.baselines.distances[i - 1] = (uint8_t)(1 + random_below(seed, max_distance));
    }
    if (!s.plan.has_numbers || random_chance(seed, 0.2))
        s.baselines.distances[1] = s.baselines.distances[2] = 0;
    for (size_t i = 0; i < s.plan.column_count; i++)
        if (random_chance(seed, 0.6)) fill_column(seed, &s, &s.plan.columns[i]);
    return s;
}

static void clear_sample(sample *s) {
    for (size_t i = 0; i < STATE_COUNT; i++) free(s->states[i]);
    free(s->delta);
    free(s->decoded);
    bt_delta_plan_clear(&s->plan);
}

TEST(plan_covers_each_byte_once) {
    uint64_t seed = 1;
    for (int run = 0; run < 500; run++) {
        sample s = make_sample(&seed);
        memset(s.decoded, 0, s.plan.state_size);
        for (const bt_column *c = s.plan.columns; c < s.plan.columns + s.plan.column_count; c++)
            for (size_t i = 0; i < (size_t)c->row_count * c->width; i++)
                s.decoded[c->offset + i / c->width * c->stride + i % c->width]++;
        for (size_t i = 0; i < s.plan.state_size; i++)
            if (s.decoded[i] != 1)
                ck_abort_msg("run %d covers byte %zu %d times", run, i, s.decoded[i]);
        clear_sample(&s);
    }
}

TEST(delta_round_trips_and_is_identical_in_every_rounding_mode) {
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    static uint8_t second[BT_LARGE_STATE_MAX_BYTES + BT_DELTA_PADDING_BYTES];
    uint64_t seed = 2;
    int encoded_count = 0;
    for (size_t run = 0; run < 4000; run++) {
        sample s = make_sample(&seed);
        const bt_span delta = {s.delta,
                               bt_delta_encode(&s.plan, &s.baselines, s.states[0], s.delta)};
        fesetround(modes[run % COUNT_OF(modes)]);
        const bt_baselines named = bt_delta_get_baselines(&s.plan, delta, s.baselines.distances[0]);
        const bool is_correct =
            bt_delta_encode(&s.plan, &s.baselines, s.states[0], second) == delta.size &&
            memcmp(second, delta.data, delta.size) == 0 &&
            memcmp(named.distances, s.baselines.distances, sizeof named.distances) == 0 &&
            bt_delta_decode(&s.plan, &s.baselines, delta, s.decoded, NULL) &&
            memcmp(s.decoded, s.states[0], s.plan.state_size) == 0;
        fesetround(FE_TONEAREST);
        if (delta.size > 0 && !is_correct) ck_abort_msg("round trip failed in run %zu", run);
        encoded_count += delta.size > 0;
        clear_sample(&s);
    }
    ck_assert_int_gt(encoded_count, 3800);
}

TEST(delta_decode_stays_in_bounds_on_corrupt_input) {
    uint64_t seed = 3;
    int rejected_count = 0;
    for (int run = 0; run < 4000; run++) {
        sample s = make_sample(&seed);
        size_t size = bt_delta_encode(&s.plan, &s.baselines, s.states[0], s.delta);
        if (run % 2) size = random_below(&seed, (uint32_t)s.plan.state_size);
        uint8_t *delta = allocate_random_bytes(&seed, size);
        if (run % 4 != 1) memcpy(delta, s.delta, size);
        if (size > 0) delta[random_below(&seed, (uint32_t)size)] ^= (uint8_t)(1 << run % 8);
        rejected_count +=
            !bt_delta_decode(&s.plan, &s.baselines, (bt_span){delta, size}, s.decoded, NULL);
        free(delta);
        clear_sample(&s);
    }
    ck_assert_int_gt(rejected_count, 2000);
}

/* ---- Known inputs ---- */

TEST(delta_encode_matches_documented_example) {
    /* Four players of {f32 x; u8 ammo}, and three opaque common bytes. */
    static const uint8_t layout[] = {2, 'x', 0, 9, 0, 'a', 0, 1, 0, 1, 'b', 0, 13, 0, 3, 0};
    static const float x[STATE_COUNT][4] = {
        {4, 7, 0.5F, 9}, {3, 7, 1, 9}, {2, 7, 1, 9}, {1, 7, 1, 9}};
    uint8_t states[STATE_COUNT][23], delta[sizeof *states + BT_DELTA_PADDING_BYTES];
    for (size_t i = 0; i < STATE_COUNT; i++) {
        baton_writer w = baton_writer_on(states[i], sizeof *states);
        for (size_t slot = 0; slot < 4; slot++) {
            baton_write_f32(&w, x[i][slot]);
            baton_write_u8(&w, 30);
        }
        baton_write_bytes(&w, i == 0 ? "abd" : "abc", 3);
    }
    bt_delta_plan plan;
    ck_assert(bt_delta_plan_init(&plan, &(bt_state_dimensions){23, 5, 4, 23},
                                 (bt_span){layout, sizeof layout}));
    const bt_baselines baselines = {{2, 2, 2}, {states[1], states[2], states[3]}};
    const uint8_t expected[] = {0xFD, 0x6D, 0x0A, 0x8A, 0x21};
    ck_assert_uint_eq(bt_delta_encode(&plan, &baselines, states[0], delta), sizeof expected);
    ck_assert_mem_eq(delta, expected, sizeof expected);
    bt_delta_plan_clear(&plan);
}

/* The first baseline is 5 to 9 ticks old if `distance` is 0, as acknowledged at an RTT of 80 ms. */
static double measure_mean_delta_bytes(bt_workload_kind kind, bt_workload_kind layout_kind,
                                       uint8_t distance) {
    enum { TICKS = 3000, DEPTH = 16 };
    baton_options options = {0};
    bt_workload_describe(layout_kind, &options);
    bt_layout *layout;
    char error[BT_TEXT_MAX_BYTES];
    ck_assert_int_eq(bt_layout_bind((baton_block[BT_BLOCKS]){options.player, options.common},
                                    BT_SLOTS, &layout, error, sizeof error),
                     BATON_OK);
    bt_delta_plan plan;
    const bt_state_dimensions dimensions = {BT_STATE_MAX_BYTES, sizeof(bt_workload_player),
                                            BT_SLOTS, BT_STATE_MAX_BYTES};
    ck_assert(bt_delta_plan_init(&plan, &dimensions, bt_layout_get_encoded(layout)));

    bt_workload workload;
    bt_workload_start(&workload, kind, 3);
    uint8_t states[DEPTH][BT_STATE_MAX_BYTES], delta[BT_STATE_MAX_BYTES + BT_DELTA_PADDING_BYTES];
    size_t total = 0;
    for (size_t tick = 0; tick < DEPTH + TICKS; tick++) {
        bt_workload_step(&workload);
        memcpy(states[tick % DEPTH], &workload.state, BT_STATE_MAX_BYTES);
        if (tick < DEPTH) continue;
        bt_baselines baselines = {.distances = {(uint8_t)(5 + tick % 5), 1, 1}};
        if (distance) memset(baselines.distances, distance, sizeof baselines.distances);
        for (size_t i = 0, age = 0; i < BT_MAX_BASELINES; i++)
            baselines.states[i] = states[(tick - (age += baselines.distances[i])) % DEPTH];
        const size_t size = bt_delta_encode(&plan, &baselines, states[tick % DEPTH], delta);
        total += size ? size : BT_STATE_MAX_BYTES;
    }
    bt_delta_plan_clear(&plan);
    bt_layout_free(layout);
    return (double)total / TICKS;
}

TEST(delta_meets_workload_budgets_and_skips_incompressible_state) {
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_ARENA, BT_WORKLOAD_ARENA, 0), 104);
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_ARENA, BT_WORKLOAD_ARENA, 2), 54);
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_ARENA, BT_WORKLOAD_ARENA, 1), 35);
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_QUIET, BT_WORKLOAD_QUIET, 2), 17);
    ck_assert_double_eq(measure_mean_delta_bytes(BT_WORKLOAD_NOISE, BT_WORKLOAD_NOISE, 2),
                        BT_STATE_MAX_BYTES);
}

/* The noise workload's layout declares both blocks as BATON_BYTES. */
TEST(opaque_state_is_no_larger_than_in_release_0_1) {
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_ARENA, BT_WORKLOAD_NOISE, 0), 166.881);
    ck_assert_double_le(measure_mean_delta_bytes(BT_WORKLOAD_QUIET, BT_WORKLOAD_NOISE, 0), 41.368);
}
