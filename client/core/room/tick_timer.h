/* A fixed-timestep timer that yields exactly rate_hz ticks per second at any frame rate. */
#ifndef BT_TICK_TIMER_H
#define BT_TICK_TIMER_H

#include "common/wire/protocol.h"

typedef struct bt_tick_timer {
    uint32_t rate_hz;
    uint64_t next_tick_time; /* in microseconds * rate_hz, so that the period is an integer */
} bt_tick_timer;

void bt_tick_timer_start(bt_tick_timer *timer, uint32_t rate_hz, bt_time now);
/* Returns false if no tick is due. After a stall, it catches up on at most 250 ms. */
bool bt_tick_timer_consume_tick(bt_tick_timer *timer, bt_time now);
/* Drops all overdue ticks but one, so that a blocked game does not catch up afterwards. */
void bt_tick_timer_skip_missed(bt_tick_timer *timer, bt_time now);
bt_time bt_tick_timer_get_deadline(const bt_tick_timer *timer);
/* The elapsed fraction of the current tick period, from 0 to 1. */
float bt_tick_timer_get_fraction(const bt_tick_timer *timer, bt_time now);

#endif
