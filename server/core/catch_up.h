/* Chooses the keyframes and rosters that bring a member from its cursor to the room's present. */
#ifndef BT_CATCH_UP_H
#define BT_CATCH_UP_H

#include "server/core/room.h"

typedef enum bt_catch_up_target {
    BT_CATCH_UP_GENERATION, /* a state of the current generation; state frames deliver the rest */
    BT_CATCH_UP_NEWEST      /* the newest state */
} bt_catch_up_target;

/* Sets `message` to the next keyframe or roster, and advances `cursor` past it. Returns false if
 * there is none. Every keyframe that the relay sends is made here. */
bool bt_catch_up_next(const bt_member *member, bt_catch_up_target target,
                      bt_catch_up_cursor *cursor, bt_control *message, bt_time now);
/* True if the member lacks the start of a round that is no longer retained. */
bool bt_catch_up_is_too_far_behind(const bt_member *member);
/* True if the member knows a later generation than the room, whose record was therefore stale. */
bool bt_catch_up_is_ahead(const bt_member *member);
/* Frees the round starts that every member has acknowledged. */
void bt_catch_up_release_rounds(bt_room *room);
/* Returns `state` without other members' private blocks. It is valid until the next call here. */
bt_span bt_catch_up_filter_state(const bt_member *member, bt_span state);

#endif
