/* Fuzzes the layout parser and the delta codec. The first step is a layout. Each later step is
 * decoded as a delta and otherwise taken as a state, which must then survive a round trip. */
#include "common/state/delta.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

enum {
    STATE_COUNT = 1 + BT_MAX_BASELINES,
    MAX_STEPS = 16,
    MAX_DISTANCE = 63,
    OPAQUE_BLOCK_BYTES = 21
};

/* Allocates exactly `size` bytes, so that ASan detects any overrun. */
static uint8_t *allocate_zeros(size_t size) {
    uint8_t *bytes = calloc(1, size);
    FUZZ_CHECK(bytes);
    return bytes;
}

/* A malformed layout gets arbitrary dimensions, as the relay accepts them from a host. */
static bt_state_dimensions get_dimensions(bt_span layout, uint8_t rows) {
    size_t row_size = OPAQUE_BLOCK_BYTES, common_size = OPAQUE_BLOCK_BYTES;
    bt_schema schema;
    if (bt_schema_decode(layout, &schema) == BATON_OK) {
        row_size = bt_min_u64(schema.blocks[BT_PLAYER_BLOCK].root.packed_size,
                              BT_LARGE_STATE_MAX_BYTES / 2U / rows);
        common_size = bt_min_u64(schema.blocks[BT_COMMON_BLOCK].root.packed_size,
                                 BT_LARGE_STATE_MAX_BYTES / 2);
        bt_schema_clear(&schema);
    }
    const size_t size = bt_max_u64(rows * row_size + common_size, 1);
    return (bt_state_dimensions){
        .row_size = (uint16_t)row_size, .rows = rows, .public_size = (uint16_t)size};
}

static void check_round_trip(const bt_delta_plan *plan, const bt_baselines *baselines,
                             const uint8_t *state) {
    uint8_t *delta = allocate_zeros(plan->state_size + BT_DELTA_PADDING_BYTES),
            *decoded = allocate_zeros(plan->state_size);
    const size_t size = bt_delta_encode(plan, baselines, state, delta);
    FUZZ_CHECK(size == 0 ||
               (bt_delta_decode(plan, baselines, (bt_span){delta, size}, decoded, NULL) &&
                memcmp(decoded, state, plan->state_size) == 0));
    free(delta);
    free(decoded);
}

static void run_delta(bt_span script) {
    fuzz_step step;
    bt_delta_plan plan;
    if (!fuzz_next_step(&script, &step)) return;
    const bt_state_dimensions dimensions =
        get_dimensions(step.bytes, (uint8_t)(1 + step.actor % BT_SLOTS));
    FUZZ_CHECK(bt_delta_plan_init(&plan, &dimensions, step.bytes));
    FUZZ_CHECK(plan.column_count <= plan.state_size);

    uint8_t *states[STATE_COUNT];
    for (size_t i = 0; i < STATE_COUNT; i++) states[i] = allocate_zeros(plan.state_size);
    for (size_t index = MAX_STEPS; index > 0 && fuzz_next_step(&script, &step); index--) {
        uint8_t *state = states[index % STATE_COUNT];
        bt_baselines baselines =
            bt_delta_get_baselines(&plan, step.bytes, (uint8_t)(1 + step.actor % MAX_DISTANCE));
        for (size_t i = 0; i < BT_MAX_BASELINES; i++)
            baselines.states[i] = states[(index + 1 + i) % STATE_COUNT];
        if (step.kind % 2 == 0 || !bt_delta_decode(&plan, &baselines, step.bytes, state, NULL))
            memcpy(state, step.bytes.data, bt_min_u64(step.bytes.size, plan.state_size));
        check_round_trip(&plan, &baselines, state);
    }
    for (size_t i = 0; i < STATE_COUNT; i++) free(states[i]);
    bt_delta_plan_clear(&plan);
}

static void seed_delta(fuzz_input_fn *emit) {
    /* Player: f32, f32 with a precision, i16[2], bytes[9]. Common: 70 of {f64, u8}, text[20]. */
    static const uint8_t layout[] = "\4a\0\x09\0b\0\x89\4\0c\0\4\2d\0\x0d\0\x09"
                                    "\2e\0\x0e\x46\2f\0\x0a\0g\0\1\0h\0\x0c\0\x14";
    uint8_t script[FUZZ_INPUT_MAX_BYTES], state[200];
    for (uint8_t rows = 0; rows < (uint8_t)BT_SLOTS; rows += 5) {
        baton_writer w = baton_writer_on(script, sizeof script);
        fuzz_write_step(&w, (fuzz_step){0, rows, {layout, sizeof layout}});
        for (uint8_t tick = 0; tick < 8; tick++) {
            for (size_t i = 0; i < sizeof state; i++)
                state[i] = (uint8_t)(i % 3 ? 0x41 : i * tick + 1);
            fuzz_write_step(&w, (fuzz_step){tick > 3, 1, {state, sizeof state}});
        }
        emit((bt_span){script, w.size});
    }
}

const fuzz_target fuzz_delta = {"delta", run_delta, seed_delta};
