/* Decides whether a control message or a deferred roster may take effect. */
#include "client/core/state/control_order.h"

/* A wait that could otherwise last for ever ends when the game has read no state for this long. */
#define PROGRESS_TIMEOUT_US BT_MS(300)

static bool has_progressed(const bt_control_order *order, const bt_game_state *state) {
    const bt_state_id id = bt_game_state_get_readable_id(state);
    return id.generation != order->readable_state.generation ||
           id.tick != order->readable_state.tick;
}

/* The first roster connects the game, which reads no state before it. */
static bool is_roster_due(const bt_control_order *order, const bt_game_state *state) {
    return order->has_deferred_roster &&
           (!state->membership->has_roster ||
            !bt_state_id_is_after(order->deferred_roster.required_state,
                                  bt_game_state_get_readable_id(state)));
}

/* True if the game can read no tick from before `keyframe` once it is applied. */
static bool replaces_ticks(const bt_history *history, const bt_keyframe *keyframe) {
    return bt_state_id_is_after(bt_keyframe_get_id(keyframe), bt_history_get_newest_id(history)) &&
           (keyframe->generation != history->generation || keyframe->tick != history->newest + 1);
}

/* For the other reasons the relay sends no last states, so a deferred roster is dropped. */
static bool follows_final_state(baton_result reason) {
    return reason != BATON_LEFT && reason != BATON_TIMED_OUT && reason != BATON_TOO_SLOW;
}

static bt_control_step get_message_step(const bt_control_order *order, const bt_game_state *state,
                                        bt_control_queue queue, bool is_timed_out) {
    const bt_control *message = queue.oldest;
    const bool awaits_ticks = state->membership->has_roster &&
                              bt_game_state_count_unconsumed_ticks(state) > 0 &&
                              !(queue.has_close && is_timed_out);
    switch (message->type) {
    case BT_CONTROL_ROSTER:
        /* The deferred roster's state may be in a keyframe behind this message. */
        return order->has_deferred_roster && !is_timed_out ? BT_CONTROL_STEP_WAIT
                                                           : BT_CONTROL_STEP_MESSAGE;
    case BT_CONTROL_KEYFRAME:
        if (!replaces_ticks(&state->history, &message->keyframe)) return BT_CONTROL_STEP_MESSAGE;
        if (awaits_ticks) return BT_CONTROL_STEP_WAIT;
        /* A state of an earlier round that a relay restart has lost will never arrive. */
        return order->has_deferred_roster && message->keyframe.round != state->history.round &&
                       order->deferred_roster.required_state.generation <
                           message->keyframe.generation
                   ? BT_CONTROL_STEP_ROSTER
                   : BT_CONTROL_STEP_MESSAGE;
    case BT_CONTROL_CLOSED:
        if (awaits_ticks) return BT_CONTROL_STEP_WAIT;
        return order->has_deferred_roster && follows_final_state(message->closed.reason)
                   ? BT_CONTROL_STEP_ROSTER
                   : BT_CONTROL_STEP_MESSAGE;
    default: return BT_CONTROL_STEP_MESSAGE;
    }
}

bt_control_step bt_control_order_get_step(bt_control_order *order, const bt_game_state *state,
                                          bt_control_queue queue, bt_time now) {
    if (!order->is_message_blocked || has_progressed(order, state)) order->blocked_since = now;
    order->readable_state = bt_game_state_get_readable_id(state);
    const bool is_timed_out = now >= order->blocked_since + PROGRESS_TIMEOUT_US;
    order->retry_time = (is_timed_out ? now : order->blocked_since) + PROGRESS_TIMEOUT_US;

    bt_control_step step = BT_CONTROL_STEP_WAIT;
    if (is_roster_due(order, state)) step = BT_CONTROL_STEP_ROSTER;
    else if (queue.oldest) step = get_message_step(order, state, queue, is_timed_out);
    /* Consecutive rosters share one timeout: each would otherwise delay the keyframe again. */
    const bool replaces_roster = step == BT_CONTROL_STEP_MESSAGE && order->has_deferred_roster &&
                                 queue.oldest->type == BT_CONTROL_ROSTER;
    order->is_message_blocked = (queue.oldest && step == BT_CONTROL_STEP_WAIT) || replaces_roster;
    if (step == BT_CONTROL_STEP_ROSTER) order->has_deferred_roster = false;
    return step;
}

void bt_control_order_defer_roster(bt_control_order *order, const bt_roster_update *update) {
    if (order->has_deferred_roster &&
        update->roster.revision < order->deferred_roster.roster.revision)
        return;
    order->deferred_roster = *update;
    order->has_deferred_roster = true;
}

bt_time bt_control_order_get_deadline(const bt_control_order *order, const bt_game_state *state,
                                      bool has_message) {
    if (is_roster_due(order, state)) return 0;
    if (!has_message) return BT_NEVER;
    return order->is_message_blocked && !has_progressed(order, state) ? order->retry_time : 0;
}
