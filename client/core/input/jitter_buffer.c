/* Delays a player's input by the minimum that preserves its original tick spacing. */
#include "client/core/input/jitter_buffer.h"

enum {
    MAX_DELAY_MS = 100,
    EXCESS_DELAY_TOLERANCE_MS = 50 /* tolerated until the player is idle */
};

void bt_jitter_buffer_record_arrival(bt_jitter_buffer *buffer, uint32_t input_tick,
                                     uint32_t master_tick) {
    if (!buffer->estimator.has_samples && !buffer->has_arrivals)
        buffer->origin = master_tick - input_tick;
    const int32_t lateness = (int32_t)(master_tick - input_tick - buffer->origin);
    if (!buffer->has_arrivals || lateness < buffer->min_lateness) buffer->min_lateness = lateness;
    if (!buffer->has_arrivals || lateness > buffer->max_lateness) buffer->max_lateness = lateness;
    buffer->has_arrivals = true;
}

bool bt_jitter_buffer_step(bt_jitter_buffer *buffer, uint32_t master_tick, int tick_rate,
                           bool is_idle, uint32_t *input_tick) {
    const double range = bt_max_double(bt_ms_to_ticks(MAX_DELAY_MS, tick_rate), 1);
    buffer->step_count++;
    if (buffer->has_arrivals)
        bt_jitter_estimator_add_sample(&buffer->estimator, buffer->min_lateness,
                                       buffer->max_lateness, range, buffer->step_count, tick_rate);
    buffer->has_arrivals = false;
    if (!buffer->estimator.has_samples) return false;

    /* Changing the delay while a key is held causes a misprediction. An insufficient delay causes
     * one for every late key event, so it is increased immediately. */
    const double target_delay = buffer->estimator.target_delay;
    const double tolerance =
        is_idle ? 0 : bt_max_double(bt_ms_to_ticks(EXCESS_DELAY_TOLERANCE_MS, tick_rate), 1);
    if (buffer->delay_ticks < target_delay || buffer->delay_ticks > target_delay + tolerance)
        buffer->delay_ticks = (int32_t)target_delay;
    *input_tick = master_tick - buffer->origin - (uint32_t)buffer->delay_ticks;
    return true;
}

double bt_jitter_buffer_get_wait_ticks(const bt_jitter_buffer *buffer) {
    return bt_max_double(buffer->delay_ticks - buffer->estimator.min_delay, 0);
}
