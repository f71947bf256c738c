/* Packs messages into segments, and queues them for their recipients within a size limit. */
#include "client/core/messages/message_sender.h"

#include "common/wire/roster.h"

#include <stdlib.h>

enum { UNRELIABLE_QUEUE_BYTES = 256 << 10 };

#define UNRELIABLE_TIMEOUT_US BT_MS(1000)

void bt_message_sender_init(bt_message_sender *sender, const bt_messages_roster *roster,
                            bt_event_queue *events) {
    *sender = (bt_message_sender){.roster = roster, .events = events};
    bt_scheduler_init(&sender->scheduler);
}

/* Allocates the recipient's queue and its UNDELIVERED event, if they do not exist. */
static bool ensure_queue(bt_message_sender *sender, unsigned member_index, bt_time now) {
    if (!sender->by_member[member_index]) {
        sender->by_member[member_index] =
            bt_retransmit_queue_new(member_index, sender->initial_sequences, now);
        if (!sender->by_member[member_index]) return false;
        sender->queues[sender->queue_count++] = sender->by_member[member_index];
    }
    return bt_retransmit_queue_reserve_event(sender->by_member[member_index], sender->roster);
}

/* The unsent segment that ends the channel for every recipient, if all of `message` fits in it. */
static bt_segment *find_shared_open_segment(const bt_message_sender *sender,
                                            const bt_outgoing_message *message) {
    bt_segment *shared = NULL;
    for (unsigned i = 0; i < message->recipient_count; i++) {
        const bt_retransmit_queue *queue = sender->by_member[message->recipients[i]];
        bt_segment *segment =
            queue ? bt_retransmit_queue_get_open_segment(queue, message->lane) : NULL;
        if (!segment || (shared && segment != shared)) return NULL;
        shared = segment;
    }
    const size_t size = message->header.size + message->body.size;
    return shared && shared->size + size <= BT_SEGMENT_BYTES ? shared : NULL;
}

/* Returns BATON_QUEUE_FULL if a player's queue is full. Otherwise abandons the full queues of
 * spectators, and reserves capacity in all. */
static baton_result reserve_capacity(bt_message_sender *sender, const bt_outgoing_message *message,
                                     uint32_t segment_count, bt_time now) {
    for (unsigned i = 0; i < message->recipient_count; i++) {
        const bt_retransmit_queue *queue = sender->by_member[message->recipients[i]];
        if (queue && queue->member_index < BT_FIRST_SPECTATOR_INDEX &&
            !bt_retransmit_queue_has_capacity(queue, message->lane, segment_count))
            return BATON_QUEUE_FULL;
    }
    for (unsigned i = 0; i < message->recipient_count; i++) {
        const unsigned member_index = message->recipients[i];
        if (sender->by_member[member_index] &&
            !bt_retransmit_queue_has_capacity(sender->by_member[member_index], message->lane,
                                              segment_count))
            bt_retransmit_queue_abandon(sender->by_member[member_index], sender->events,
                                        BATON_TOO_SLOW);
        if (!ensure_queue(sender, member_index, now) ||
            !bt_retransmit_queue_reserve_capacity(sender->by_member[member_index], message->lane,
                                                  segment_count))
            return BATON_NO_MEMORY;
    }
    return BATON_OK;
}

/* A fenced segment is sent to each recipient separately, so on a broadcast lane an empty segment
 * carries the fence. */
static bool needs_fence_segment(const bt_message_sender *sender,
                                const bt_outgoing_message *message) {
    if (!bt_lane_is_broadcast(message->lane) || message->recipient_count == 1) return false;
    for (unsigned i = 0; i < message->recipient_count; i++) {
        const bt_retransmit_queue *queue = sender->by_member[message->recipients[i]];
        if (queue && bt_retransmit_queue_needs_fence(queue, message->lane)) return true;
    }
    return false;
}

baton_result bt_message_sender_queue_reliable(bt_message_sender *sender,
                                              const bt_outgoing_message *message, bt_time now) {
    if (message->recipient_count == 0) return BATON_OK;
    bt_span header = message->header, body = message->body;
    bt_segment *open_segment = find_shared_open_segment(sender, message);
    if (open_segment) {
        bt_segment_append(open_segment, &header);
        bt_segment_append(open_segment, &body);
        return BATON_OK;
    }

    const bool has_fence_segment = needs_fence_segment(sender, message);
    const uint32_t count =
        (uint32_t)((header.size + body.size + BT_SEGMENT_BYTES - 1) / BT_SEGMENT_BYTES) +
        has_fence_segment;
    const baton_result result = reserve_capacity(sender, message, count, now);
    if (result == BATON_QUEUE_FULL) return result;
    bt_scheduler_wake(&sender->scheduler);
    bt_segment *first = result == BATON_OK ? bt_segment_new_list(count, message->id) : NULL;
    if (!first) return BATON_NO_MEMORY;

    for (bt_segment *segment = first; segment; segment = segment->next) {
        if (segment != first || !has_fence_segment) {
            bt_segment_append(segment, &header);
            bt_segment_append(segment, &body);
        }
        for (unsigned i = 0; i < message->recipient_count; i++)
            bt_retransmit_queue_push(sender->by_member[message->recipients[i]], message->lane,
                                     segment, now);
    }
    if (bt_lane_is_broadcast(message->lane)) sender->initial_sequences[message->lane] += count;
    return BATON_OK;
}

baton_result bt_message_sender_queue_unreliable(bt_message_sender *sender,
                                                const bt_outgoing_message *message, bt_time now) {
    if (message->recipient_count == 0) return BATON_OK;
    const size_t size = message->header.size + message->body.size;
    if (sender->unreliable_bytes >= UNRELIABLE_QUEUE_BYTES) return BATON_QUEUE_FULL;
    bt_unreliable_message *unreliable = malloc(sizeof *unreliable + size);
    if (!unreliable) return BATON_NO_MEMORY;
    *unreliable = (bt_unreliable_message){
        .deadline = now + UNRELIABLE_TIMEOUT_US, .lane = message->lane, .size = size};
    for (unsigned i = 0; i < message->recipient_count; i++)
        bt_bitset_assign(unreliable->to.bits, message->recipients[i], true);
    memcpy(unreliable->data, message->header.data, message->header.size);
    if (message->body.size > 0)
        memcpy(unreliable->data + message->header.size, message->body.data, message->body.size);

    *(sender->first_unreliable ? &sender->last_unreliable->next : &sender->first_unreliable) =
        unreliable;
    sender->last_unreliable = unreliable;
    sender->unreliable_bytes += sizeof *unreliable + size;
    return BATON_OK;
}

static void drop_first_unreliable(bt_message_sender *sender) {
    bt_unreliable_message *unreliable = sender->first_unreliable;
    sender->first_unreliable = unreliable->next;
    sender->unreliable_bytes -= sizeof *unreliable + unreliable->size;
    free(unreliable);
}

static bool write_unreliable(bt_message_sender *sender, bt_outgoing_peer_packet *out, bt_time now) {
    while (sender->first_unreliable && sender->first_unreliable->deadline <= now)
        drop_first_unreliable(sender);
    const bt_unreliable_message *unreliable = sender->first_unreliable;
    if (!unreliable) return false;
    bt_peer_packet_write(out, (bt_peer_packet){.kind = BT_PEER_PACKET_UNRELIABLE,
                                               .lane = unreliable->lane,
                                               .payload = {unreliable->data, unreliable->size}});
    out->to = unreliable->to;
    drop_first_unreliable(sender);
    return true;
}

bool bt_message_sender_write_packet(bt_message_sender *sender, bt_outgoing_peer_packet *out,
                                    bt_time now) {
    return write_unreliable(sender, out, now) ||
           bt_scheduler_write_packet(
               &sender->scheduler, (bt_queue_list){sender->queues, sender->queue_count}, out, now);
}

void bt_message_sender_handle_ack(bt_message_sender *sender, unsigned member_index,
                                  const bt_peer_packet *ack, bt_time now) {
    if (!sender->by_member[member_index]) return;
    bt_retransmit_queue_handle_ack(sender->by_member[member_index], ack, now);
    bt_scheduler_wake(&sender->scheduler);
}

bt_time bt_message_sender_get_deadline(const bt_message_sender *sender) {
    return sender->first_unreliable ? 0 : sender->scheduler.deadline;
}

uint32_t bt_message_sender_get_unacked_mask(const bt_message_sender *sender) {
    uint32_t mask = 0;
    for (unsigned i = 0; i < sender->queue_count; i++)
        if (!bt_retransmit_queue_is_fully_acked(sender->queues[i]))
            mask |= bt_get_recipient_bit(sender->queues[i]->member_index);
    return mask;
}

bool bt_message_sender_is_draining(const bt_message_sender *sender, bt_time start_time,
                                   bt_time stall_timeout_us, bt_time now) {
    for (unsigned i = 0; i < sender->queue_count; i++) {
        const bt_retransmit_queue *queue = sender->queues[i];
        if (!bt_retransmit_queue_is_fully_acked(queue) &&
            now < bt_max_u64(start_time, queue->last_progress_time) + stall_timeout_us)
            return true;
    }
    return sender->first_unreliable != NULL;
}

void bt_message_sender_limit_timeouts(bt_message_sender *sender, bt_time max_timeout_us,
                                      bt_time now) {
    for (unsigned i = 0; i < sender->queue_count; i++)
        bt_retransmit_queue_limit_timeouts(sender->queues[i], max_timeout_us, now);
    bt_scheduler_wake(&sender->scheduler);
}

void bt_message_sender_drop_unreliable(bt_message_sender *sender) {
    while (sender->first_unreliable) drop_first_unreliable(sender);
}

void bt_message_sender_remove_member(bt_message_sender *sender, unsigned member_index,
                                     baton_result reason, bool has_rejoined) {
    for (bt_unreliable_message *unreliable = sender->first_unreliable; unreliable;
         unreliable = unreliable->next)
        bt_bitset_assign(unreliable->to.bits, member_index, false);
    bt_retransmit_queue *queue = sender->by_member[member_index];
    if (!queue) return;
    const bool was_acked = bt_retransmit_queue_is_fully_acked(queue);
    const bt_time last_progress_time = queue->last_progress_time;
    unsigned index = 0;
    while (sender->queues[index] != queue) index++;
    sender->queues[index] = sender->queues[--sender->queue_count];
    sender->by_member[member_index] = NULL;
    bt_retransmit_queue_abandon(queue, sender->events, reason);
    bt_retransmit_queue_free(queue);
    if (was_acked || !has_rejoined || !ensure_queue(sender, member_index, last_progress_time))
        return;
    bt_retransmit_queue_announce_loss(sender->by_member[member_index], reason);
    bt_scheduler_wake(&sender->scheduler);
}
