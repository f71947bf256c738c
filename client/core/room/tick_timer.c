/* A fixed-timestep timer that yields exactly rate_hz ticks per second at any frame rate. */
#include "client/core/room/tick_timer.h"

#define TICK_PERIOD BT_SECOND_US /* in the unit of next_tick_time */
#define MAX_CATCH_UP_US BT_MS(250)

void bt_tick_timer_start(bt_tick_timer *timer, uint32_t rate_hz, bt_time now) {
    /* Offset by half a period, so that frames at rate_hz do not alternate between 0 and 2 ticks. */
    *timer = (bt_tick_timer){rate_hz, now * rate_hz + TICK_PERIOD / 2};
}

void bt_tick_timer_skip_missed(bt_tick_timer *timer, bt_time now) {
    const uint64_t scaled_now = now * timer->rate_hz;
    if (scaled_now > timer->next_tick_time)
        timer->next_tick_time += (scaled_now - timer->next_tick_time) / TICK_PERIOD * TICK_PERIOD;
}

bool bt_tick_timer_consume_tick(bt_tick_timer *timer, bt_time now) {
    if (now * timer->rate_hz < timer->next_tick_time) return false;
    if (now > MAX_CATCH_UP_US) bt_tick_timer_skip_missed(timer, now - MAX_CATCH_UP_US);
    timer->next_tick_time += TICK_PERIOD;
    return true;
}

bt_time bt_tick_timer_get_deadline(const bt_tick_timer *timer) {
    return (timer->next_tick_time + timer->rate_hz - 1) / timer->rate_hz;
}

float bt_tick_timer_get_fraction(const bt_tick_timer *timer, bt_time now) {
    const uint64_t scaled_now = now * timer->rate_hz;
    const uint64_t remaining =
        bt_min_u64(bt_max_u64(timer->next_tick_time, scaled_now) - scaled_now, TICK_PERIOD);
    return 1 - (float)remaining / (float)TICK_PERIOD;
}
