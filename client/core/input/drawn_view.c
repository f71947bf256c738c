/* Tracks whether the game draws the view or its own structs, and which state that shows. */
#include "client/core/input/drawn_view.h"

/* A game that has not read the view for this long draws its own structs. */
enum { VIEW_UNUSED_MS = 500 };

void bt_drawn_view_set_view(bt_drawn_view *drawn, const bt_view_stamp *stamp, uint32_t own_tick) {
    *drawn = (bt_drawn_view){*stamp, own_tick, true};
}

void bt_drawn_view_set_state(bt_drawn_view *drawn, uint32_t state_tick, uint32_t own_tick,
                             uint32_t tick_rate) {
    if (own_tick - drawn->own_tick > VIEW_UNUSED_MS * tick_rate / 1000 + 1)
        drawn->is_interpolated = false;
    if (!drawn->is_interpolated)
        drawn->stamp = (bt_view_stamp){.is_set = true, .tick = (uint16_t)state_tick};
}

bt_view_stamp bt_drawn_view_make_stamp(const bt_drawn_view *drawn, uint32_t own_tick) {
    bt_view_stamp stamp = drawn->stamp;
    const uint64_t age_ticks = own_tick - drawn->own_tick;
    if (stamp.is_predicted)
        stamp.prediction_lag = (uint8_t)bt_min_u64(
            stamp.prediction_lag + age_ticks * BT_PREDICTION_LAG_UNITS, UINT8_MAX);
    return stamp;
}
