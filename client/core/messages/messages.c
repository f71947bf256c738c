/* Validates and addresses the game's messages, and applies the roster to sender and receiver. */
#include "client/core/messages/messages.h"

#include "client/core/messages/message_receiver.h"
#include "client/core/messages/message_sender.h"

#include <stdlib.h>

enum { REQUESTS_MAX = 1024, DEFAULT_REQUEST_TIMEOUT_MS = 5000 };

struct bt_messages {
    bt_messages_roster roster; /* zeroed while not in a room */
    uint8_t remote_indices[BT_MAX_MEMBERS];
    unsigned remote_count;
    uint32_t last_id;
    uint32_t request_counts[BT_FIRST_SPECTATOR_INDEX];
    bt_event_queue events;
    bt_message_receiver receiver;
    bt_message_sender sender;
};

bt_messages *bt_messages_new(void) {
    bt_messages *messages = calloc(1, sizeof *messages);
    if (!messages) return NULL;
    bt_message_receiver_init(&messages->receiver, &messages->roster, &messages->events);
    bt_message_sender_init(&messages->sender, &messages->roster, &messages->events);
    return messages;
}

void bt_messages_free(bt_messages *messages) {
    if (!messages) return;
    bt_messages_close(messages, BATON_LEFT);
    bt_event_queue_clear(&messages->events);
    free(messages);
}

void bt_messages_prefetch(const bt_messages *messages) {
    bt_prefetch(&messages->events, sizeof messages->events);
    bt_prefetch(&messages->receiver, offsetof(bt_message_receiver, sources));
    bt_prefetch(&messages->sender, offsetof(bt_message_sender, initial_sequences));
    bt_prefetch(&messages->sender.queue_count, sizeof messages->sender.queue_count);
}

/* ---- Roster ---- */

static bool is_present(const bt_messages *messages, unsigned member_index) {
    return member_index < BT_MAX_MEMBERS && messages->roster.members[member_index].incarnation != 0;
}

static unsigned find_member_index(const bt_messages *messages, uint32_t to) {
    if (to == BATON_MASTER) return messages->roster.master_index;
    for (unsigned member_index = 0; member_index < BT_FIRST_SPECTATOR_INDEX; member_index++)
        if (is_present(messages, member_index) &&
            messages->roster.members[member_index].player_id == to)
            return member_index;
    return BT_MAX_MEMBERS;
}

void bt_messages_report_missed(bt_messages *messages, uint32_t player_id, baton_result reason) {
    const unsigned member_index = find_member_index(messages, player_id);
    if (member_index < BT_FIRST_SPECTATOR_INDEX)
        bt_message_receiver_remove_member(&messages->receiver, member_index);
    bt_event_queue_push_missed(&messages->events, member_index < BT_SLOTS ? (int)member_index : -1,
                               player_id, reason);
}

/* A member that `has_rejoined` lost whatever its previous process had queued. */
static void remove_member(bt_messages *messages, unsigned member_index, baton_result reason,
                          bool has_rejoined) {
    const uint32_t player_id = messages->roster.members[member_index].player_id;
    if (reason == BATON_OK) reason = BATON_LEFT;
    bt_message_sender_remove_member(&messages->sender, member_index, reason, has_rejoined);
    if (member_index >= BT_FIRST_SPECTATOR_INDEX) return;
    if (bt_message_receiver_remove_member(&messages->receiver, member_index) || has_rejoined)
        bt_messages_report_missed(messages, player_id, reason);
    bt_event_queue_fail_requests(&messages->events, player_id, reason);
}

void bt_messages_set_roster(bt_messages *messages, const bt_messages_roster *roster) {
    messages->remote_count = 0;
    for (unsigned member_index = 0; member_index < BT_MAX_MEMBERS; member_index++) {
        const bt_messages_member *old_member = &messages->roster.members[member_index],
                                 *new_member = &roster->members[member_index];
        if (old_member->incarnation && (old_member->incarnation != new_member->incarnation ||
                                        old_member->player_id != new_member->player_id))
            remove_member(messages, member_index, new_member->left_reason,
                          old_member->player_id == new_member->player_id);
        if (new_member->incarnation && member_index != roster->own_index)
            messages->remote_indices[messages->remote_count++] = (uint8_t)member_index;
    }
    messages->roster = *roster;
    bt_message_receiver_retry_lanes(&messages->receiver);
}

void bt_messages_close(bt_messages *messages, baton_result reason) {
    bt_message_sender_drop_unreliable(&messages->sender);
    for (unsigned member_index = 0; member_index < BT_MAX_MEMBERS; member_index++)
        if (is_present(messages, member_index))
            remove_member(messages, member_index, reason, false);
    messages->roster = (bt_messages_roster){0};
}

/* ---- Sending ---- */

static baton_result validate_message(const bt_messages *messages, const baton_message *message,
                                     bool allows_everyone) {
    if ((!message->data && message->size > 0) || message->channel < 0 ||
        message->channel >= BATON_CHANNELS || (message->to == BATON_EVERYONE && !allows_everyone))
        return BATON_BAD_ARGUMENT;
    if (message->size > (message->unreliable ? (size_t)BATON_MAX_UNRELIABLE : BATON_MAX_MESSAGE))
        return BATON_TOO_LARGE;
    if (!is_present(messages, messages->roster.own_index)) return BATON_NOT_CONNECTED;
    if (messages->roster.own_index >= BT_FIRST_SPECTATOR_INDEX) return BATON_ONLY_WATCHING;
    if (message->to != BATON_EVERYONE &&
        !is_present(messages, find_member_index(messages, message->to)))
        return BATON_NO_SUCH_PLAYER;
    return BATON_OK;
}

/* Queues a validated message for all of its recipients or for none. `correlation_id` is 0 except in
 * a request or reply. */
static baton_result queue_message(bt_messages *messages, const baton_message *message,
                                  uint32_t tick, uint32_t correlation_id, bool is_reply,
                                  bt_time now) {
    const bt_message_header header = {message->type,   tick,           (uint32_t)message->size,
                                      message->object, correlation_id, is_reply};
    uint8_t header_bytes[BT_MESSAGE_HEADER_MAX_BYTES];
    baton_writer w = baton_writer_on(header_bytes, sizeof header_bytes);
    bt_message_header_write(&w, &header);

    const bool is_broadcast = message->to == BATON_EVERYONE;
    const uint8_t member_index = is_broadcast ? messages->roster.own_index
                                              : (uint8_t)find_member_index(messages, message->to);
    const bool includes_local = member_index == messages->roster.own_index;
    const bt_outgoing_message outgoing = {
        .recipients = is_broadcast ? messages->remote_indices : &member_index,
        .recipient_count = is_broadcast ? messages->remote_count : !includes_local,
        .lane = bt_lane_from_channel(message->channel, is_broadcast),
        .id = messages->last_id == UINT32_MAX ? 1 : messages->last_id + 1,
        .header = {header_bytes, w.size},
        .body = {message->data, message->size}};

    bt_queued_event *local_copy = NULL;
    if (includes_local) {
        if (bt_event_queue_is_full(&messages->events, true)) return BATON_QUEUE_FULL;
        local_copy = bt_queued_event_new_message(&header, outgoing.lane, message->unreliable,
                                                 &messages->roster, member_index);
        if (!local_copy) return BATON_NO_MEMORY;
    }
    const baton_result result =
        message->unreliable ? bt_message_sender_queue_unreliable(&messages->sender, &outgoing, now)
                            : bt_message_sender_queue_reliable(&messages->sender, &outgoing, now);
    if (result != BATON_OK) {
        free(local_copy);
        return result;
    }
    if (local_copy) {
        if (message->size > 0) memcpy(local_copy->body, message->data, message->size);
        bt_event_queue_push_message(&messages->events, local_copy);
    }
    messages->last_id = outgoing.id;
    return BATON_OK;
}

baton_result bt_messages_send(bt_messages *messages, const baton_message *message, uint32_t tick,
                              uint32_t *id, bt_time now) {
    baton_result result = validate_message(messages, message, true);
    if (result == BATON_OK) result = queue_message(messages, message, tick, 0, false, now);
    if (result == BATON_OK && id) *id = messages->last_id;
    return result;
}

/* Counted per recipient, so that it reveals nothing about requests to others. The origin depends on
 * the local incarnation, so that a reply to a previous process matches no request. */
static uint32_t make_correlation_id(bt_messages *messages, unsigned member_index) {
    const uint32_t origin =
        messages->roster.members[messages->roster.own_index].incarnation * 0x9E3779B1U;
    uint32_t correlation_id = 0;
    while (!correlation_id) correlation_id = origin + ++messages->request_counts[member_index];
    return correlation_id;
}

baton_result bt_messages_request(bt_messages *messages, const baton_message *message, uint32_t tick,
                                 uint32_t timeout_ms, uint32_t *id, bt_time now) {
    baton_result result = validate_message(messages, message, false);
    if (result != BATON_OK) return result;
    if (messages->events.request_count >= REQUESTS_MAX ||
        bt_event_queue_is_full(&messages->events, true))
        return BATON_QUEUE_FULL;
    const unsigned member_index = find_member_index(messages, message->to);
    const bt_time deadline = now + BT_MS(timeout_ms ? timeout_ms : DEFAULT_REQUEST_TIMEOUT_MS);
    bt_queued_event *request =
        bt_queued_event_new_request(message, make_correlation_id(messages, member_index), deadline,
                                    &messages->roster, member_index);
    if (!request) return BATON_NO_MEMORY;
    result = queue_message(messages, message, tick, request->correlation_id, false, now);
    if (result != BATON_OK) {
        free(request);
        return result;
    }
    if (id) *id = messages->last_id;
    bt_event_queue_add_request(&messages->events, request, messages->last_id);
    return BATON_OK;
}

baton_result bt_messages_reply(bt_messages *messages, const baton_message *message, uint32_t tick,
                               uint32_t request_id, bt_time now) {
    const baton_result result =
        request_id ? validate_message(messages, message, false) : BATON_BAD_ARGUMENT;
    return result != BATON_OK ? result
                              : queue_message(messages, message, tick, request_id, true, now);
}

/* ---- Events and peer packets ---- */

bool bt_messages_poll(bt_messages *messages, baton_event *event, bt_time now) {
    bt_message_receiver_retry_lanes(&messages->receiver);
    return bt_event_queue_poll(&messages->events, event, now);
}

bt_time bt_messages_get_poll_deadline(const bt_messages *messages) {
    return bt_event_queue_get_deadline(&messages->events);
}

void bt_messages_receive(bt_messages *messages, uint8_t member_index, bool is_ack,
                         bt_span peer_packet, bt_time now) {
    bt_peer_packet decoded;
    if (!is_present(messages, member_index) || member_index == messages->roster.own_index ||
        !bt_peer_packet_read(peer_packet, is_ack, &decoded))
        return;
    if (is_ack) bt_message_sender_handle_ack(&messages->sender, member_index, &decoded, now);
    else if (member_index < BT_FIRST_SPECTATOR_INDEX)
        bt_message_receiver_handle_packet(&messages->receiver, member_index, &decoded, now);
}

void bt_messages_receive_from_unknown(bt_messages *messages, bt_span peer_packet) {
    bt_peer_packet init;
    if (bt_peer_packet_read(peer_packet, false, &init) &&
        init.segment_count >= BT_QUEUE_SEGMENTS / 2)
        bt_message_receiver_wait_for_poll(&messages->receiver);
}

bool bt_messages_is_blocking_sender(const bt_messages *messages) {
    return messages->receiver.waits_for_poll;
}

bool bt_messages_next_packet(bt_messages *messages, bt_outgoing_peer_packet *peer_packet,
                             bt_time now) {
    return bt_message_receiver_write_ack(&messages->receiver, peer_packet) ||
           bt_message_sender_write_packet(&messages->sender, peer_packet, now);
}

bool bt_messages_next_ack(bt_messages *messages, bt_outgoing_peer_packet *peer_packet) {
    return bt_message_receiver_write_ack(&messages->receiver, peer_packet);
}

bt_time bt_messages_get_deadline(const bt_messages *messages) {
    return messages->receiver.pending_ack_mask ? 0
                                               : bt_message_sender_get_deadline(&messages->sender);
}

/* ---- Leaving ---- */

uint32_t bt_messages_get_unacked_mask(const bt_messages *messages) {
    return bt_message_sender_get_unacked_mask(&messages->sender);
}

bool bt_messages_is_draining(const bt_messages *messages, bt_time start_time,
                             bt_time stall_timeout_us, bt_time now) {
    return bt_message_sender_is_draining(&messages->sender, start_time, stall_timeout_us, now);
}

void bt_messages_limit_timeouts(bt_messages *messages, bt_time max_timeout_us, bt_time now) {
    bt_message_sender_limit_timeouts(&messages->sender, max_timeout_us, now);
}
