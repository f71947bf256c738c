/* Splits outgoing messages into segments, and keeps a retransmit queue per recipient. */
#ifndef BT_MESSAGE_SENDER_H
#define BT_MESSAGE_SENDER_H

#include "client/core/messages/scheduler.h"

typedef struct bt_unreliable_message {
    struct bt_unreliable_message *next;
    bt_time deadline;
    bt_member_mask to;
    unsigned lane;
    size_t size;
    uint8_t data[];
} bt_unreliable_message;

typedef struct bt_message_sender {
    const bt_messages_roster *roster;
    bt_event_queue *events;
    bt_scheduler scheduler;
    bt_unreliable_message *first_unreliable, *last_unreliable;
    size_t unreliable_bytes;
    uint32_t initial_sequences[BT_LANES];           /* for a new recipient */
    bt_retransmit_queue *by_member[BT_MAX_MEMBERS]; /* NULL until first used */
    bt_retransmit_queue *queues[BT_MAX_MEMBERS];    /* the same, without gaps */
    unsigned queue_count;
} bt_message_sender;

typedef struct bt_outgoing_message {
    const uint8_t *recipients; /* member indices, never the local one */
    unsigned recipient_count;
    unsigned lane;
    uint32_t id;
    bt_span header, body;
} bt_outgoing_message;

/* `roster` and `events` must outlive the sender. */
void bt_message_sender_init(bt_message_sender *sender, const bt_messages_roster *roster,
                            bt_event_queue *events);

/* Both queue `message` for all of its recipients, or for none. */
baton_result bt_message_sender_queue_reliable(bt_message_sender *sender,
                                              const bt_outgoing_message *message, bt_time now);
baton_result bt_message_sender_queue_unreliable(bt_message_sender *sender,
                                                const bt_outgoing_message *message, bt_time now);
/* Writes the next packet that may be sent now. Unreliable messages precede segments. */
bool bt_message_sender_write_packet(bt_message_sender *sender, bt_outgoing_peer_packet *out,
                                    bt_time now);
void bt_message_sender_handle_ack(bt_message_sender *sender, unsigned member_index,
                                  const bt_peer_packet *ack, bt_time now);
bt_time bt_message_sender_get_deadline(const bt_message_sender *sender);
/* These three implement the functions of messages.h that have the same parameters. */
uint32_t bt_message_sender_get_unacked_mask(const bt_message_sender *sender);
bool bt_message_sender_is_draining(const bt_message_sender *sender, bt_time start_time,
                                   bt_time stall_timeout_us, bt_time now);
void bt_message_sender_limit_timeouts(bt_message_sender *sender, bt_time max_timeout_us,
                                      bt_time now);
void bt_message_sender_drop_unreliable(bt_message_sender *sender);
/* Reports UNDELIVERED if segments for the member are unacknowledged. If it `has_rejoined`, its new
 * process then gets MISSED. */
void bt_message_sender_remove_member(bt_message_sender *sender, unsigned member_index,
                                     baton_result reason, bool has_rejoined);

#endif
