/* The state for rendering: interpolated, except for what the local player predicts. */
#ifndef BT_VIEW_H
#define BT_VIEW_H

#include "client/core/view/rewind.h"

typedef struct bt_view bt_view;

/* Returns NULL if out of memory. No other function here allocates. */
bt_view *bt_view_new(const bt_view_config *config);
void bt_view_free(bt_view *view);
/* These prefetch what bt_view_add_state touches. The second reads what the first prefetches. */
void bt_view_prefetch(const bt_view *view);
void bt_view_prefetch_state(const bt_view *view);
/* The view calls none of the game's functions from now on. */
void bt_view_remove_callbacks(bt_view *view);

/* Call for a new round: earlier states are not interpolated from. */
void bt_view_reset_interpolation(bt_view *view);
/* Call when the slot gets a new player or becomes vacant. */
void bt_view_reset_slot_interpolation(bt_view *view, int slot);
/* Call for each state received or, at the master, simulated. Ticks increase, with gaps, but a new
 * master may restart from an earlier tick. An unchanged state arrives four times a second. */
void bt_view_add_state(bt_view *view, const bt_view_state *state, bt_time now);
/* At the master, adds the game's structs as the state of a tick that it does not publish. */
void bt_view_add_game_state(bt_view *view, uint32_t tick, uint32_t input_tick, bt_time now);
/* Call with the local input of each input tick, in order. */
void bt_view_add_input(bt_view *view, uint32_t input_tick, const baton_input *input);

/* Returns the stamp of the computed view, for input of the next tick. */
bt_view_stamp bt_view_compute(bt_view *view, const bt_view_render_time *render_time);
/* The block as last computed, at a stable address. `slot` is 0 to 15, or BATON_COMMON. */
const void *bt_view_get_block(const bt_view *view, int slot);
/* The same block as the viewer saw it, or NULL if this member keeps no states to rewind. */
const void *bt_view_rewind_block(bt_view *view, const bt_rewind_request *request, int slot);
/* As baton_clock. `delay_us` is the one-way latency from the master: 0 at the master. */
double bt_view_get_clock(bt_view *view, bt_time delay_us, bt_time now);

#endif
