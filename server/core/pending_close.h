/* What a removed member has still to receive: its last states and rosters, and the close reason.
 *
 * A pending close outlives the member's session and its room, so a member that resumes within the
 * room's timeout gets all of it, and an ended room is freed at once. */
#ifndef BT_PENDING_CLOSE_H
#define BT_PENDING_CLOSE_H

#include "server/core/room.h"

typedef struct bt_pending_close_table {
    bt_hash_table by_ticket;
    bt_timer_heap timers;
    size_t total_bytes;
    uint8_t hash_key[16];
} bt_pending_close_table;

/* `table` must be zeroed. */
void bt_pending_close_table_init(bt_pending_close_table *table, const bt_random *random);
void bt_pending_close_table_clear(bt_pending_close_table *table);
/* Frees the pending closes that have expired. */
void bt_pending_close_table_advance(bt_pending_close_table *table, bt_time now);

/* Call before the member is closed. Does nothing if allocation fails, and the member's session then
 * gets only the reason. */
void bt_pending_close_add(const bt_member *member, baton_result reason, const char *text,
                          bt_time now);
/* If `request` resumes a member with a pending close, delivers it on `session` and returns true. */
bool bt_pending_close_resume(bt_pending_close_table *table, bt_session *session,
                             const bt_join_request *request, bt_time now);
/* Call for each packet from a closing session. Queues further messages, or shortens the expiry
 * once all are acknowledged. */
void bt_pending_close_continue(bt_pending_close_table *table, bt_session *session, bt_time now);

#endif
