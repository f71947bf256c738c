/* Tracks the ticks that the players of a synchronised room have consumed. The master does the
 * waiting. */
#ifndef BT_LOCKSTEP_H
#define BT_LOCKSTEP_H

#include "server/core/room.h"

/* True for a player in a synchronised room that is not exempt, even if it is the successor. */
bool bt_lockstep_reads_every_tick(const bt_member *member);
/* True if the member reads every tick and the master waits for it. */
bool bt_lockstep_includes_member(const bt_member *member);
/* Starts a new process, or one that was exempt, at the slowest player's tick. Should the relay and
 * the master fail, it can then supply every tick that another player lacks. */
void bt_lockstep_start_member(bt_member *member);
/* The same for each player that waited for a recovery, which may reach further back. */
void bt_lockstep_start_stateless_members(bt_room *room);
/* Restarts the timeout of bt_lockstep_check_timeout. */
void bt_lockstep_reset_timeout(bt_member *member, bt_time now);
/* Call for a keyframe of `tick` that does not follow the relay's previous state: no player can be
 * sent the ticks in between. */
void bt_lockstep_skip_to_tick(bt_room *room, uint32_t tick, bt_time now);
/* Call when the member stops being master. It has read every tick that it published. */
void bt_lockstep_consume_all(bt_member *member);
void bt_lockstep_handle_ack(bt_member *member, const bt_ack_frame *ack, bt_time now);
void bt_lockstep_set_exempt(bt_member *member, bool exempt, bt_time now);
/* Returns the newest tick that all players have consumed. *slowest_slots gets one bit for each
 * player at that tick, or 0 if it is the newest tick. */
uint32_t bt_lockstep_get_consumed_tick(const bt_room *room, uint16_t *slowest_slots);
/* True if the member has had unconsumed ticks, without progress, for the room's timeout_ms. */
bool bt_lockstep_check_timeout(bt_member *member, bt_time now);

#endif
