/* Master migration (host migration): chooses the master, removes members and ends rooms. */
#ifndef BT_MIGRATION_H
#define BT_MIGRATION_H

#include "server/core/room.h"

/* Timeout checks are aligned to this interval, so that rooms share wake-ups. */
#define BT_TIMEOUT_CHECK_INTERVAL_US BT_MS(50)

/* A game that has not polled for longer than this is unresponsive, and cannot become master. */
bt_time bt_migration_get_max_poll_gap_us(const bt_room *room);
/* Promotes the eligible member with the lowest index whose game has been responsive for
 * min_responsive_us. False if there is none. */
bool bt_migration_promote_successor(bt_room *room, bt_time min_responsive_us, bt_time now);
/* For a room with a master. Starts a new epoch with the member at `index` if it can lead, and else
 * with the same master. */
void bt_migration_restart_epoch(bt_room *room, uint8_t index, bt_time now);
/* For a room without a master. Promotes a successor, or waits up to timeout_ms for an unreachable
 * one, or ends the room. */
void bt_migration_elect_master(bt_room *room, bt_time now);
/* Call when a new client process has taken over the master's index. */
void bt_migration_handle_master_restart(bt_room *room, bt_time now);
/* A player_id of 0 selects the first eligible member from first_slot on, wrapping around. If there
 * is none, the request stays pending until the master's game polls again. */
baton_result bt_migration_hand_over(bt_room *room, uint32_t player_id, uint32_t first_slot,
                                    bt_time now);
/* For a room with a master. Returns false if no request was pending. */
bool bt_migration_retry_hand_over(bt_room *room, bt_time now);
/* Starts an epoch with the same master, after these counters, which members have seen under another
 * relay of the cluster. */
void bt_migration_skip_generations(bt_room *room, uint32_t epoch, uint32_t round,
                                   uint32_t generation, bt_time now);
/* Suspends the master's takeover and timeout for duration_ms. 0 ends the pause. */
void bt_migration_set_pause(bt_room *room, uint32_t duration_ms, bt_time now);

/* Removes a member or a virtual player, and elects a master if the room then has none. */
void bt_migration_remove_member(bt_room *room, uint8_t index, baton_result reason, const char *text,
                                bt_time now);
/* Closes every member, with a pending close. The next flush frees the room. */
void bt_migration_end_room(bt_room *room, baton_result reason, const char *text, bt_time now);

#endif
