/* What the local player's screen shows, from which its input is stamped. */
#ifndef BT_DRAWN_VIEW_H
#define BT_DRAWN_VIEW_H

#include "common/wire/view_stamp.h"

/* Zero-initialize it. Each `own_tick` is the number of input ticks that have run. */
typedef struct bt_drawn_view {
    bt_view_stamp stamp;
    uint32_t own_tick;    /* when the game last read the view */
    bool is_interpolated; /* the game draws the view, and not its own structs */
} bt_drawn_view;

/* Call it when the game reads the view. */
void bt_drawn_view_set_view(bt_drawn_view *drawn, const bt_view_stamp *stamp, uint32_t own_tick);
/* Call it at the end of each frame, for a game that draws its own structs instead. */
void bt_drawn_view_set_state(bt_drawn_view *drawn, uint32_t state_tick, uint32_t own_tick,
                             uint32_t tick_rate);
/* The stamp for input of the tick after `own_tick`. */
bt_view_stamp bt_drawn_view_make_stamp(const bt_drawn_view *drawn, uint32_t own_tick);

#endif
