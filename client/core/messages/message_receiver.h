/* Reorders and acknowledges segments, and reassembles them into messages. */
#ifndef BT_MESSAGE_RECEIVER_H
#define BT_MESSAGE_RECEIVER_H

#include "client/core/messages/event_queue.h"

typedef struct bt_message_receiver {
    const bt_messages_roster *roster;
    bt_event_queue *events;
    uint32_t pending_ack_mask; /* a bit per source with a pending ack */
    size_t buffered_bytes, reserved_bytes;
    uint32_t last_wait_sequence; /* orders lanes that wait for memory */
    unsigned retry_index;
    bool should_retry;   /* a blocked lane may be able to continue */
    bool waits_for_poll; /* a sender is blocked until the game has polled its events */
    struct bt_message_source *sources[BT_FIRST_SPECTATOR_INDEX]; /* NULL until its INIT */
} bt_message_receiver;

/* `roster` and `events` must outlive the receiver. */
void bt_message_receiver_init(bt_message_receiver *receiver, const bt_messages_roster *roster,
                              bt_event_queue *events);
void bt_message_receiver_handle_packet(bt_message_receiver *receiver, unsigned member_index,
                                       const bt_peer_packet *peer_packet, bt_time now);
/* Retries blocked lanes if memory or event queue capacity has been freed. */
void bt_message_receiver_retry_lanes(bt_message_receiver *receiver);
bool bt_message_receiver_write_ack(bt_message_receiver *receiver, bt_outgoing_peer_packet *out);
/* Returns true if data from the member was incomplete. */
bool bt_message_receiver_remove_member(bt_message_receiver *receiver, unsigned member_index);
/* Records that a sender is blocked until the game polls. */
void bt_message_receiver_wait_for_poll(bt_message_receiver *receiver);

#endif
