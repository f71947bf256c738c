/* Rebuilds what a restored room's record lacks from its members: the newest state and, if the
 * record was stale, the roster.
 *
 * The recorded master supplies both if its process resumes. Otherwise the reachable player with the
 * newest state supplies that, before the successor learns of its role. */
#ifndef BT_RECOVERY_H
#define BT_RECOVERY_H

#include "server/core/room.h"

/* Call for a room that was just restored. */
void bt_recovery_start(bt_room *room, bt_time now);
/* Call for each accepted join request. May remove other members. */
void bt_recovery_handle_join(bt_member *member, const bt_join_request *request, bt_time now);
/* True if `member` may supply `keyframe`, which is of an earlier master. */
bool bt_recovery_accepts_keyframe(const bt_member *member, const bt_keyframe *keyframe);
/* False if the players' newest state is from before the current master. */
bool bt_recovery_may_have_epoch_state(const bt_room *room);
/* Call before each flush of the room. Requests a state from a player, or ends the recovery. */
void bt_recovery_advance(bt_room *room, bt_time now);
/* True if the member has stayed ahead of the room for so long that it cannot continue in it. */
bool bt_recovery_has_diverged(const bt_member *member, bt_time now);

#endif
