/* Sends states from the client's history to the relay as keyframes. The master does so at each new
 * generation and session, and a player when a restarted relay asks for its state. */
#ifndef BT_KEYFRAME_SENDER_H
#define BT_KEYFRAME_SENDER_H

#include "client/core/state/game_state.h"
#include "common/netchan/netchan.h"

/* A zeroed sender is idle. */
typedef struct bt_keyframe_sender {
    bool is_active;
    bool needs_first_state; /* the round's first state precedes next_tick, if it is older */
    uint32_t next_tick;
} bt_keyframe_sender;

typedef enum bt_keyframe_goal {
    BT_KEYFRAMES_UNTIL_GENERATION, /* until one is of the history's generation */
    BT_KEYFRAMES_UNTIL_NEWEST
} bt_keyframe_goal;

/* Starts at `tick`, or at the oldest later tick that the history has. */
void bt_keyframe_sender_start(bt_keyframe_sender *sender, uint32_t tick, bool needs_first_state);
/* Queues keyframes while the control stream has capacity. Returns true when it has queued the last
 * one, which is of next_tick. */
bool bt_keyframe_sender_send(bt_keyframe_sender *sender, const bt_game_state *state,
                             bt_keyframe_goal goal, bt_netchan *netchan);

#endif
