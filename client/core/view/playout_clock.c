/* Runs the render and match clocks on local time, and slews them by the states' arrival delay. */
#include "client/core/view/playout_clock.h"

enum {
    BUFFER_MAX_MS = BT_VIEW_LAG_MAX_MS / 2, /* plus BUFFER_EXTRA_STATES */
    BUFFER_EXTRA_STATES = 2,
    STEP_THRESHOLD_MS = BT_VIEW_LAG_MAX_MS / 2, /* a larger error steps or holds the clock */
    SLEW_PERCENT = 10,
    STRIDE_MAX_MS = 50, /* a master with a low frame rate skips ticks */
    LOST_MAX_STATES = 3,
    HOLDOVER_MS = 500 /* match clock run-on without states: two intervals of an unchanged state */
};

void bt_playout_clock_init(bt_playout_clock *playout, int tick_rate, int state_rate) {
    const int state_interval = state_rate ? (tick_rate + state_rate - 1) / state_rate : 1;
    *playout = (bt_playout_clock){.tick_rate = tick_rate, .state_interval = state_interval};
}

static void slew_clock(const bt_playout_clock *playout, bt_slewed_clock *slewed, double target,
                       double now) {
    const double elapsed = bt_max_double(now - slewed->update_time, 0);
    const double error = slewed->tick + elapsed - target;
    const double max_slew = elapsed * SLEW_PERCENT / 100;
    const double step_threshold = bt_ms_to_ticks(STEP_THRESHOLD_MS, playout->tick_rate);
    if (error > step_threshold || error < -step_threshold)
        slewed->tick = bt_max_double(slewed->tick, target);
    else slewed->tick += elapsed - bt_max_double(-max_slew, bt_min_double(error, max_slew));
    slewed->update_time += elapsed;
}

static void slew_render_clock(bt_playout_clock *playout, double now) {
    slew_clock(playout, &playout->render_clock, now - playout->estimator.target_delay, now);
}

/* The part of `gap` that the interpolation delay should cover. A long gap is an outage, which no
 * delay would hide, and a gap after an unchanged state is not a loss. */
static double get_covered_gap(const bt_playout_clock *playout, double gap) {
    const double stride_max =
        bt_max_double(bt_ms_to_ticks(STRIDE_MAX_MS, playout->tick_rate), playout->state_interval);
    const double stride = bt_min_double(playout->gap, stride_max);
    if (playout->is_idle) return bt_min_double(gap, stride);
    return gap <= (LOST_MAX_STATES + 1) * stride ? gap : stride;
}

double bt_playout_clock_add_state(bt_playout_clock *playout, uint32_t tick, bool is_idle,
                                  bt_time time) {
    const double now = bt_time_to_ticks(time, playout->tick_rate),
                 previous_tick = playout->newest_tick;
    const double gap = playout->has_state ? (double)(int32_t)(tick - playout->wire_tick) : tick;
    const bool is_reset = !playout->has_state || gap < 0;
    if (!is_reset && gap == 0) return previous_tick;

    /* Without history, allow for one lost state. */
    const double covered_gap =
        is_reset ? 2 * playout->state_interval : get_covered_gap(playout, gap);
    const double newest_tick = previous_tick + gap, start_tick = newest_tick - covered_gap;
    if (is_reset) {
        bt_jitter_estimator_clear(&playout->estimator);
        playout->render_clock = (bt_slewed_clock){start_tick, now};
    } else if (!playout->is_master) slew_render_clock(playout, now);

    const double range = bt_ms_to_ticks(BUFFER_MAX_MS, playout->tick_rate) +
                         BUFFER_EXTRA_STATES * playout->state_interval;
    bt_jitter_estimator_add_sample(&playout->estimator, now - newest_tick, now - start_tick, range,
                                   now, playout->tick_rate);
    playout->has_state = true;
    playout->wire_tick = tick;
    playout->newest_tick = newest_tick;
    playout->newest_time = now;
    if (is_reset || !playout->is_idle) playout->gap = is_reset ? playout->state_interval : gap;
    playout->is_idle = is_idle;
    if (is_reset) return newest_tick + 1;
    if (playout->is_master) return start_tick;

    /* After an underrun, the render clock resumes where it stopped instead of skipping ahead. */
    playout->render_clock.tick = bt_min_double(playout->render_clock.tick, start_tick);
    return bt_max_double(previous_tick, playout->render_clock.tick);
}

double bt_playout_clock_update_render_tick(bt_playout_clock *playout, bool is_master,
                                           double tick_fraction, bt_time time) {
    const double now = bt_time_to_ticks(time, playout->tick_rate);
    playout->is_master = is_master;
    if (!is_master) {
        slew_render_clock(playout, now);
        return playout->render_clock.tick;
    }
    /* The master renders one tick behind. A tick that published no state left it unchanged. */
    const double rounding = 0.01, tick_start = now - tick_fraction - rounding;
    const double lag = playout->newest_time < tick_start ? 0 : 1 - tick_fraction;
    playout->render_clock = (bt_slewed_clock){
        bt_max_double(playout->render_clock.tick, playout->newest_tick - lag), now};
    return playout->render_clock.tick;
}

double bt_playout_clock_update_match_time(bt_playout_clock *playout, bt_time delay_us,
                                          bt_time time) {
    if (!playout->has_state) return 0;
    const double now = bt_time_to_ticks(time, playout->tick_rate);
    const double holdover =
        bt_ms_to_ticks(HOLDOVER_MS, playout->tick_rate) + playout->state_interval;
    const double received_tick =
        bt_min_double(now - playout->estimator.min_delay, playout->newest_tick + holdover);
    const double target = received_tick + bt_time_to_ticks(delay_us, playout->tick_rate);
    if (playout->match_clock.update_time == 0)
        playout->match_clock = (bt_slewed_clock){target, now};
    slew_clock(playout, &playout->match_clock, target, now);
    return playout->match_clock.tick / playout->tick_rate;
}
