/* The settings and per-frame parameters that the view's modules share. */
#ifndef BT_VIEW_CONFIG_H
#define BT_VIEW_CONFIG_H

#include "client/core/layout/layout.h"

/* The game's simulation of one tick. At most one of the functions is set. */
typedef struct bt_step_function {
    baton_move_fn *move;
    baton_predict_fn *predict;
} bt_step_function;

typedef struct bt_view_config {
    const bt_layout *layout; /* must outlive the view */
    int slots, tick_rate;
    int state_rate;            /* 0 if every tick is sent */
    int own_slot;              /* -1 for none */
    bt_step_function function; /* zero unless both the room and this game use prediction */
    void *user;
    const void *game_players, *game_common; /* the game's structs, for their unlisted members */
    const void *game_private;               /* the local player's private struct, or NULL */
    bool skips_unchanged_states;            /* the master does not publish every idle tick */
    bool can_become_master; /* it then keeps recent states even if it never renders */
    uint32_t max_rewind_ms;
    baton_log_fn *log;
    bool logs_every_misprediction;
} bt_view_config;

typedef struct bt_view_state {
    uint32_t tick;
    const uint8_t *packed; /* `slots` player blocks, then the common block */
    bool has_input_tick;
    uint32_t input_tick; /* last local input tick applied to this state */
} bt_view_state;

typedef struct bt_view_render_time {
    bt_time now;
    bool is_master;                /* states are published locally */
    float tick_fraction;           /* progress toward the next local tick: 0 to 1 */
    const baton_input *next_input; /* the input that tick would read now */
    uint16_t occupied_slots;       /* bit mask */
} bt_view_render_time;

#endif
