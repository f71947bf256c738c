/* Takes over a room that the store gives to this relay, or whose relay has lost its lease. */
#ifndef BT_ADOPTION_H
#define BT_ADOPTION_H

#include "server/cluster/deferred.h"

/* Prepares `room` for a member that may have continued under another owner. Returns BATON_OK, or
 * the reason why that member cannot continue. */
baton_result bt_adoption_reconcile_member(bt_room *room, const bt_checkpoint *presented,
                                          bt_time now);

/* Each is a step of `join`, as in deferred.h. `stored` is the checkpoint in `entry`. */

/* For a room whose entry names this relay. */
void bt_adoption_load_room(bt_deferred_join *join, const bt_store_entry *entry,
                           const bt_checkpoint *stored, bt_time now);
/* Counts a resume or rejoin as a vote, and adopts the room on a majority. Both `entry` and `stored`
 * are NULL if the store has lost the room, and then `join` must have a checkpoint with a record. */
void bt_adoption_cast_vote(bt_deferred_join *join, const bt_store_entry *entry,
                           const bt_checkpoint *stored, bt_time now);

#endif
