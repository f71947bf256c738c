/* Tests the master's jitter buffer with scripted arrival times. */
#include "client/core/input/jitter_buffer.h"
#include "tests/harness.h"
#include "tests/random.h"

typedef struct fixture {
    bt_jitter_buffer buffer;
    uint64_t seed;
    uint32_t master_tick, player_tick, consumed_tick, jitter_ticks;
    int late_count, discontinuity_count;
} fixture;

/* Input arrives every third tick, up to jitter_ticks late. Returns the final delay in ticks. */
static int32_t run_buffer(fixture *f, int tick_count, bool is_idle) {
    f->late_count = f->discontinuity_count = 0;
    for (int i = 0; i < tick_count; i++, f->master_tick++, f->player_tick++) {
        const uint32_t previous_tick = f->consumed_tick;
        if (i % 3 == 0) {
            const uint32_t input_tick =
                f->player_tick - random_below(&f->seed, f->jitter_ticks + 1);
            bt_jitter_buffer_record_arrival(&f->buffer, input_tick, f->master_tick);
            f->late_count += (int32_t)(input_tick - f->consumed_tick) <= 0;
        }
        if (!bt_jitter_buffer_step(&f->buffer, f->master_tick, 60, is_idle, &f->consumed_tick))
            ck_abort_msg("bt_jitter_buffer_step returned false at master_tick %u", f->master_tick);
        f->discontinuity_count += f->consumed_tick != previous_tick + 1;
    }
    return (int32_t)(f->player_tick - 1 - f->consumed_tick);
}

TEST(jitter_buffer_step_returns_false_before_first_arrival) {
    bt_jitter_buffer buffer = {0};
    uint32_t tick;
    ck_assert(!bt_jitter_buffer_step(&buffer, 7, 60, true, &tick));
    bt_jitter_buffer_record_arrival(&buffer, 1000, 8);
    ck_assert(bt_jitter_buffer_step(&buffer, 8, 60, true, &tick));
    ck_assert_uint_eq(tick, 1000);
}

TEST_EACH(jitter_buffer_absorbs_jitter_and_shrinks_only_while_idle, 8) {
    fixture f = {.seed = (uint64_t)_i, .master_tick = UINT32_MAX - 900, .jitter_ticks = 3};
    run_buffer(&f, 240, false);
    ck_assert_int_eq(run_buffer(&f, 3600, false), 3);
    ck_assert(f.late_count == 0 && f.discontinuity_count == 0);
    f.jitter_ticks = 0;
    ck_assert_int_eq(run_buffer(&f, 600, false), 3);
    ck_assert_int_eq(run_buffer(&f, 1, true), 0);
}

TEST_EACH(jitter_buffer_recovers_when_either_clock_stalls, 2) {
    fixture f = {.seed = 1};
    run_buffer(&f, 600, false);
    *(_i ? &f.master_tick : &f.player_tick) += 300;
    ck_assert_int_eq(run_buffer(&f, 20, false), 0);
}

TEST_EACH(jitter_buffer_keeps_delay_bounded_under_clock_drift, 2) {
    fixture f = {.seed = 1, .jitter_ticks = 1};
    for (int iteration = 0; iteration < 50; iteration++) {
        ++*(_i ? &f.master_tick : &f.player_tick);
        const int32_t delay = run_buffer(&f, 600, false);
        ck_assert(delay >= 1 && delay <= 4);
    }
}
