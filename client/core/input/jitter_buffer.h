/* The master's jitter buffer for one player: maps each master tick to an input tick. */
#ifndef BT_JITTER_BUFFER_H
#define BT_JITTER_BUFFER_H

#include "client/core/view/jitter_estimator.h"

/* Zero-initialize it. The lateness of an arrival is master_tick - input_tick - origin. */
typedef struct bt_jitter_buffer {
    bt_jitter_estimator estimator;
    uint32_t origin;
    bool has_arrivals; /* since the last step; min_lateness and max_lateness cover them */
    int32_t min_lateness, max_lateness;
    int32_t delay_ticks; /* the lateness that the buffer absorbs */
    double step_count;
} bt_jitter_buffer;

/* Records that a new key event or report for `input_tick` arrived just before `master_tick`. */
void bt_jitter_buffer_record_arrival(bt_jitter_buffer *buffer, uint32_t input_tick,
                                     uint32_t master_tick);

/* Call it once per master tick. Sets `input_tick` to the tick to consume, or returns false before
 * the first arrival. `is_idle` means that no key is held and no event is queued, so that a change
 * of delay is invisible. `input_tick` increases by one per call, except when the delay changes:
 * then it may repeat, skip or decrease. */
bool bt_jitter_buffer_step(bt_jitter_buffer *buffer, uint32_t master_tick, int tick_rate,
                           bool is_idle, uint32_t *input_tick);
/* How long the buffer holds input that arrives with the lowest latency. */
double bt_jitter_buffer_get_wait_ticks(const bt_jitter_buffer *buffer);

#endif
