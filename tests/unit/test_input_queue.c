/* Compares an input queue with a reference queue whose fast paths are disabled. */
#include "client/core/input/input_queue.h"
#include "tests/harness.h"
#include "tests/random.h"

enum { SCRIPT_COUNT = 200, SCRIPT_STEPS = 500 };

static bt_input_queue optimized, reference;

/* Uses few keys and positions, so that repeated and redundant events are frequent. */
static void apply_random_input(uint64_t *seed, uint32_t tick) {
    const uint16_t keys[] = {0, 9, BT_FIRST_BUTTON};
    const int16_t x = (int16_t)random_below(seed, 2);
    const bt_key_event event = {tick + random_below(seed, 3), keys[random_below(seed, 3)],
                                random_chance(seed, 0.5), .x = x};
    const bt_analog analog = {
        .x = x, .axes = {event.down}, .accumulators = {random_below(seed, 2)}};
    const bt_input_report report = {.tick = event.tick,
                                    .base_sequence =
                                        optimized.received_sequence + random_chance(seed, 0.1),
                                    .key_state = optimized.sample.key_state,
                                    .count = random_chance(seed, 0.5),
                                    .events = {event},
                                    .analog = analog};
    const uint32_t kind = random_below(seed, 8);
    for (int i = 0; i < 2; i++) {
        bt_input_queue *queue = i ? &optimized : &reference;
        if (kind < 3) bt_input_queue_push(queue, event);
        else if (kind < 5) bt_input_queue_add_report(queue, &report);
        else if (kind == 5) bt_input_queue_set_analog(queue, &analog);
        else if (kind == 6) bt_input_queue_apply_key_state(queue, &report);
        else bt_input_queue_discard_pending(queue);
    }
}

TEST(input_queue_fast_paths_match_reference_for_random_input) {
    size_t unchanged_step_count = 0;
    for (uint64_t script = 1; script <= SCRIPT_COUNT; script++) {
        uint64_t seed = script;
        bt_input_step step = {.has_tick_limit = script % 2};
        bt_input_queue_reset(&optimized, true);
        bt_input_queue_reset(&reference, true);
        for (step.tick = 0; step.tick < SCRIPT_STEPS; step.tick++) {
            while (random_chance(&seed, 0.3)) apply_random_input(&seed, step.tick);
            step.is_timed_out ^= random_chance(&seed, 0.03);
            unchanged_step_count += optimized.is_unchanged;
            reference.is_unchanged = false;
            reference.sample.keys_changed = true;
            bt_input_queue_step(&optimized, step);
            bt_input_queue_step(&reference, step);
            const void *actual = &optimized.sample.input, *expected = &reference.sample.input;
            if (memcmp(actual, expected, sizeof(baton_input)) != 0)
                ck_abort_msg("script %d differs at tick %u", (int)script, step.tick);
        }
    }
    ck_assert_uint_gt(unchanged_step_count, SCRIPT_COUNT * SCRIPT_STEPS / 10);
}
