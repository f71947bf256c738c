/* Queues a run of keyframes on the control stream. */
#include "client/core/state/keyframe_sender.h"

void bt_keyframe_sender_start(bt_keyframe_sender *sender, uint32_t tick, bool needs_first_state) {
    *sender = (bt_keyframe_sender){true, needs_first_state, tick};
}

static bool send_keyframe(bt_netchan *netchan, const bt_keyframe *keyframe) {
    return bt_netchan_send_control(netchan,
                                   &(bt_control){BT_CONTROL_KEYFRAME, .keyframe = *keyframe});
}

/* Advances next_tick to a state that the history has. Only a synchronised room needs any but the
 * newest. */
static void find_keyframe(bt_keyframe_sender *sender, const bt_game_state *state,
                          bt_keyframe *keyframe) {
    const bt_history *history = &state->history;
    while (!bt_history_make_keyframe(history, sender->next_tick, keyframe)) {
        const bool is_near = history->newest - sender->next_tick < history->depth;
        const bool needs_every_tick = state->membership->settings.sync_window > 0 && is_near;
        sender->next_tick = needs_every_tick ? sender->next_tick + 1 : history->newest;
        sender->needs_first_state = true;
    }
}

bool bt_keyframe_sender_send(bt_keyframe_sender *sender, const bt_game_state *state,
                             bt_keyframe_goal goal, bt_netchan *netchan) {
    const bt_history *history = &state->history;
    if (history->generation == 0) sender->is_active = false;
    for (bt_keyframe keyframe; sender->is_active; sender->next_tick++) {
        find_keyframe(sender, state, &keyframe);
        const bool is_first_older =
            state->first.generation != 0 &&
            bt_state_id_is_after(bt_keyframe_get_id(&keyframe), bt_keyframe_get_id(&state->first));
        if (sender->needs_first_state && is_first_older && !send_keyframe(netchan, &state->first))
            return false;
        sender->needs_first_state = false;
        if (!send_keyframe(netchan, &keyframe)) return false;
        if (goal == BT_KEYFRAMES_UNTIL_NEWEST ? keyframe.tick == history->newest
                                              : keyframe.generation == history->generation) {
            sender->is_active = false;
            return true;
        }
    }
    return false;
}
