/* Maps local time to the master's ticks, for the match clock and for the render time. */
#ifndef BT_PLAYOUT_CLOCK_H
#define BT_PLAYOUT_CLOCK_H

#include "client/core/view/jitter_estimator.h"

/* The render time lags the newest state by at most the sum of these. */
enum { BT_VIEW_LAG_MAX_MS = 500, BT_VIEW_LAG_EXTRA_TICKS = 6 };

/* A monotonic clock that runs slightly fast or slow to converge on a target. */
typedef struct bt_slewed_clock {
    double tick, update_time;
} bt_slewed_clock;

/* Initialize with bt_playout_clock_init. All times, including local ones, are in ticks and do not
 * wrap. */
typedef struct bt_playout_clock {
    int tick_rate;
    int state_interval; /* between states, rounded up */
    bool has_state, is_master;
    bool is_idle; /* of the newest state */
    uint32_t wire_tick;
    double newest_tick, newest_time;
    double gap; /* between the last two states of a changing game */
    bt_jitter_estimator estimator;
    bt_slewed_clock render_clock, match_clock;
} bt_playout_clock;

/* `state_rate` is 0 if every tick is sent. */
void bt_playout_clock_init(bt_playout_clock *playout, int tick_rate, int state_rate);
/* Records `tick` as the newest. Returns the tick at which interpolation toward it starts. A value
 * above `newest_tick` means that all earlier states are obsolete. `is_idle` means that the state
 * is unchanged, so that the master may skip the following ticks. */
double bt_playout_clock_add_state(bt_playout_clock *playout, uint32_t tick, bool is_idle,
                                  bt_time time);
/* Advances and returns the tick to render, which can exceed `newest_tick`. */
double bt_playout_clock_update_render_tick(bt_playout_clock *playout, bool is_master,
                                           double tick_fraction, bt_time time);
/* Advances and returns the match clock, in seconds. */
double bt_playout_clock_update_match_time(bt_playout_clock *playout, bt_time delay_us,
                                          bt_time time);

#endif
