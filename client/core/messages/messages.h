/* Messages between members, acknowledged end to end: the relay only forwards their packets. */
#ifndef BT_MESSAGES_H
#define BT_MESSAGES_H

#include "baton.h"
#include "common/wire/member_mask.h"

typedef struct bt_messages bt_messages;

typedef struct bt_messages_member {
    uint32_t player_id;
    uint32_t incarnation;     /* changes with the process; 0 if vacant or virtual */
    baton_result left_reason; /* why the previous incarnation ended, if it just did */
} bt_messages_member;

typedef struct bt_messages_roster {
    bt_messages_member members[BT_MAX_MEMBERS];
    uint8_t own_index, master_index;
} bt_messages_roster;

typedef struct bt_outgoing_peer_packet {
    bt_member_mask to;
    bool is_ack; /* all that a spectator may send; at most BT_PEER_ACK_MAX_BYTES */
    bool is_unreliable;
    size_t size;
    uint8_t data[BT_PEER_PACKET_MAX_BYTES];
} bt_outgoing_peer_packet;

/* Returns NULL if out of memory. */
bt_messages *bt_messages_new(void);
void bt_messages_free(bt_messages *messages);
/* Prefetches the fields that a frame without messages reads. */
void bt_messages_prefetch(const bt_messages *messages);
/* Call first, and after each roster change, always just after bt_messages_poll returned false. Peer
 * packets pass only between two incarnations that are in each other's rosters. */
void bt_messages_set_roster(bt_messages *messages, const bt_messages_roster *roster);
/* Reports MISSED for a departed sender. Call it before the roster that lacks `player_id` is set. */
void bt_messages_report_missed(bt_messages *messages, uint32_t player_id, baton_result reason);
/* Call on leaving the room. bt_messages_poll then reports unacknowledged messages and pending
 * requests. */
void bt_messages_close(bt_messages *messages, baton_result reason);

/* As baton_send, baton_request and baton_reply. */
baton_result bt_messages_send(bt_messages *messages, const baton_message *message, uint32_t tick,
                              uint32_t *id, bt_time now);
baton_result bt_messages_request(bt_messages *messages, const baton_message *message, uint32_t tick,
                                 uint32_t timeout_ms, uint32_t *id, bt_time now);
baton_result bt_messages_reply(bt_messages *messages, const baton_message *message, uint32_t tick,
                               uint32_t request_id, bt_time now);
/* MESSAGE, REPLY, UNDELIVERED and MISSED events. */
bool bt_messages_poll(bt_messages *messages, baton_event *event, bt_time now);
/* When bt_messages_poll next has an event: 0 for now, or BT_NEVER. */
bt_time bt_messages_get_poll_deadline(const bt_messages *messages);

/* This and the following functions may run while the game holds an event, whose body
 * stays valid. */
void bt_messages_receive(bt_messages *messages, uint8_t member_index, bool is_ack,
                         bt_span peer_packet, bt_time now);
/* For a packet from a member that is not yet in the roster, because the game has not polled. */
void bt_messages_receive_from_unknown(bt_messages *messages, bt_span peer_packet);
/* True if a sender's queue may stay full until the game polls. */
bool bt_messages_is_blocking_sender(const bt_messages *messages);
/* The next peer packet that may be sent now. Call until false, after sending state and input. */
bool bt_messages_next_packet(bt_messages *messages, bt_outgoing_peer_packet *peer_packet,
                             bt_time now);
/* Like bt_messages_next_packet, but only acks: for when state or input is about to be sent and must
 * not queue behind segments. */
bool bt_messages_next_ack(bt_messages *messages, bt_outgoing_peer_packet *peer_packet);
/* When bt_messages_next_packet next has a packet: 0 for now, or BT_NEVER. */
bt_time bt_messages_get_deadline(const bt_messages *messages);

/* The recipients, as in bt_departure, that have not acknowledged every reliable message. */
uint32_t bt_messages_get_unacked_mask(const bt_messages *messages);
/* True while a message is unsent or unacknowledged, except by recipients that have made no progress
 * for `stall_timeout_us` since `start_time`. */
bool bt_messages_is_draining(const bt_messages *messages, bt_time start_time,
                             bt_time stall_timeout_us, bt_time now);
/* Caps the retransmit timeouts for the messages that are queued. */
void bt_messages_limit_timeouts(bt_messages *messages, bt_time max_timeout_us, bt_time now);

#endif
