/* Forwards peer packets, which carry the members' messages. Each is sent while the packet that
 * contained it is being processed, or dropped. */
#ifndef BT_FORWARDING_H
#define BT_FORWARDING_H

#include "server/core/room.h"

/* A peer packet frame has at least 5 bytes. */
enum { BT_PEER_PACKETS_PER_PACKET = BT_BODY_MAX_BYTES / 5 };

/* The accepted frames of the packet being processed. Their data points into that packet. */
typedef struct bt_forwarding_queue {
    size_t count;
    bt_frame frames[BT_PEER_PACKETS_PER_PACKET];
} bt_forwarding_queue;

/* Queues `frame` with the sender's index and incarnation, and marks its recipients dirty. False if
 * `sender` may not send it. */
bool bt_forwarding_queue_frame(bt_forwarding_queue *queue, bt_member *sender, const bt_frame *frame,
                               bt_time now);
void bt_forwarding_handle_pong(bt_member *member, const bt_ping_frame *pong, bt_time now);
/* Adds the queued frames that are addressed to `recipient`. */
void bt_forwarding_add_frames(const bt_forwarding_queue *queue, const bt_member *recipient,
                              bt_packet_builder *builder);
void bt_forwarding_clear_queue(bt_forwarding_queue *queue);

#endif
