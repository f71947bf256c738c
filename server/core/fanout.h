/* Sends each member what it lacks of the room's current state. There is no queue of states. */
#ifndef BT_FANOUT_H
#define BT_FANOUT_H

#include "server/core/forwarding.h"

/* Buffers that all rooms share. Their contents are valid for one flush. */
typedef struct bt_fanout_scratch {
    bt_forwarding_queue peer_packets;
    bt_delta_cache deltas;
    uint8_t record[BT_RECORD_MAX_BYTES];
} bt_fanout_scratch;

/* Stores the room's record if it is dirty, then sends to the dirty members and to `sender`: the
 * member whose packet is being processed, or NULL. Frees the room if it has ended. */
void bt_fanout_flush_room(bt_room *room, const bt_member *sender, bt_fanout_scratch *scratch,
                          bt_time now);

/* Call when the member has a new incarnation. It starts from the current state, not from the
 * round's first. */
void bt_fanout_reset_member(bt_member *member);
/* Queues the first control message of a member's new session. False if allocation fails. */
bool bt_fanout_queue_join_accept(bt_member *member, const bt_join_request *request);
void bt_fanout_handle_ack(bt_session *session, const bt_ack_frame *ack, bt_time now);
void bt_fanout_queue_command_result(bt_session *session, baton_result result);
/* Call before the member is demoted. */
void bt_fanout_demote_member(bt_member *member);
/* Queues the cluster's fallback relays and checkpoint, if the member's are old. */
void bt_fanout_queue_cluster_control(const bt_member *member);

#endif
