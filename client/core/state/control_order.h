/* Orders control messages against the states that the game reads. A roster follows the state that
 * it requires. In lockstep, a new generation and the close follow every earlier tick. */
#ifndef BT_CONTROL_ORDER_H
#define BT_CONTROL_ORDER_H

#include "client/core/state/game_state.h"

/* Zero-initialize it. */
typedef struct bt_control_order {
    bool has_deferred_roster;
    bool is_message_blocked;
    bt_time blocked_since, retry_time; /* while is_message_blocked */
    bt_state_id readable_state;        /* at the last bt_control_order_get_step */
    bt_roster_update deferred_roster;
} bt_control_order;

typedef enum bt_control_step {
    BT_CONTROL_STEP_WAIT,
    BT_CONTROL_STEP_MESSAGE, /* handle the oldest message */
    BT_CONTROL_STEP_ROSTER   /* apply deferred_roster, which has_deferred_roster no longer covers */
} bt_control_step;

typedef struct bt_control_queue {
    const bt_control *oldest; /* or NULL */
    bool has_close;
} bt_control_queue;

bt_control_step bt_control_order_get_step(bt_control_order *order, const bt_game_state *state,
                                          bt_control_queue queue, bt_time now);
/* Handles a roster message. It replaces any deferred one. */
void bt_control_order_defer_roster(bt_control_order *order, const bt_roster_update *update);
/* When bt_control_order_get_step may next return other than BT_CONTROL_STEP_WAIT. */
bt_time bt_control_order_get_deadline(const bt_control_order *order, const bt_game_state *state,
                                      bool has_message);

#endif
