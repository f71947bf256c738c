/* Keeps one recipient's segments until they are acknowledged, and detects losses. */
#include "client/core/messages/retransmit_queue.h"

#include <stdlib.h>

enum {
    CHANNEL_SEGMENTS = 64, /* guaranteed to each channel, even in a full queue */
    INITIAL_RING_SEGMENTS = 16,

    /* A retransmission costs a round trip, so on a lossy path short segments are
     * sent redundantly. */
    REDUNDANT_COPIES = 2,
    REDUNDANT_MAX_BYTES = 256,
    REDUNDANT_INTERVAL_US = 15000
};

bt_retransmit_queue *bt_retransmit_queue_new(unsigned member_index,
                                             const uint32_t initial_sequences[BT_LANES],
                                             bt_time now) {
    bt_retransmit_queue *queue = calloc(1, sizeof *queue);
    if (!queue) return NULL;
    queue->member_index = member_index;
    queue->receive_window = BT_WINDOW_SEGMENTS;
    queue->max_timeout_us = BT_NEVER;
    bt_congestion_init(&queue->congestion, now);
    for (unsigned i = 0; i < BT_LANES; i++) {
        bt_send_lane *lane = &queue->lanes[i];
        queue->initial_sequences[i] = lane->base = lane->first_lost = lane->next = lane->end =
            initial_sequences[i];
    }
    return queue;
}

static uint32_t get_lane_length(const bt_send_lane *lane) {
    return lane->end - lane->base;
}

static void release_before(bt_retransmit_queue *queue, bt_send_lane *lane, uint32_t sequence) {
    for (; lane->base != sequence; lane->base++, queue->segment_count--)
        bt_segment_release(bt_send_lane_get_entry(lane, lane->base)->segment);
    if (bt_sequence_is_after(sequence, lane->first_lost)) lane->first_lost = sequence;
}

void bt_retransmit_queue_free(bt_retransmit_queue *queue) {
    for (bt_send_lane *lane = queue->lanes; lane < queue->lanes + BT_LANES; lane++) {
        release_before(queue, lane, lane->end);
        free(lane->ring);
    }
    free(queue->undelivered);
    free(queue);
}

bool bt_retransmit_queue_reserve_event(bt_retransmit_queue *queue,
                                       const bt_messages_roster *roster) {
    if (!queue->undelivered)
        queue->undelivered =
            bt_queued_event_new(BATON_EVENT_UNDELIVERED, roster, queue->member_index, 0);
    return queue->undelivered != NULL;
}

void bt_retransmit_queue_abandon(bt_retransmit_queue *queue, bt_event_queue *events,
                                 baton_result reason) {
    if (queue->segment_count == 0) return;
    uint32_t first_id = 0;
    for (unsigned i = 0; i < BT_LANES; i++) {
        bt_send_lane *lane = &queue->lanes[i];
        if (get_lane_length(lane) > 0) {
            const uint32_t id = bt_send_lane_get_entry(lane, lane->base)->segment->first_message_id;
            if (!first_id || bt_sequence_is_after(first_id, id)) first_id = id;
        }
        release_before(queue, lane, lane->end);
        queue->initial_sequences[i] = lane->next = lane->end;
        lane->is_blocked = false;
    }
    bt_event_queue_push_undelivered(events, queue->undelivered, first_id, reason);
    queue->undelivered = NULL;
    bt_retransmit_queue_announce_loss(queue, reason);
}

void bt_retransmit_queue_announce_loss(bt_retransmit_queue *queue, baton_result reason) {
    queue->reset_reason = reason;
    queue->reset_count++;
    queue->is_init_acked = false;
    queue->next_init_time = 0;
}

/* ---- Queueing ---- */

static bool changes_lane(const bt_retransmit_queue *queue, unsigned lane) {
    return queue->last_was_broadcast[lane / 2] != bt_lane_is_broadcast(lane);
}

bt_segment *bt_retransmit_queue_get_open_segment(const bt_retransmit_queue *queue, unsigned lane) {
    const bt_send_lane *send_lane = &queue->lanes[lane];
    if (send_lane->next == send_lane->end || changes_lane(queue, lane)) return NULL;
    bt_segment *segment = bt_send_lane_get_entry(send_lane, send_lane->end - 1)->segment;
    return segment->was_sent ? NULL : segment;
}

bool bt_retransmit_queue_needs_fence(const bt_retransmit_queue *queue, unsigned lane) {
    return changes_lane(queue, lane) &&
           get_lane_length(&queue->lanes[bt_lane_get_paired(lane)]) > 0;
}

bool bt_retransmit_queue_has_capacity(const bt_retransmit_queue *queue, unsigned lane,
                                      uint32_t segment_count) {
    const uint32_t channel_length = get_lane_length(&queue->lanes[lane]) +
                                    get_lane_length(&queue->lanes[bt_lane_get_paired(lane)]);
    return queue->segment_count + segment_count <= BT_QUEUE_SEGMENTS ||
           channel_length + segment_count <= CHANNEL_SEGMENTS;
}

bool bt_retransmit_queue_reserve_capacity(bt_retransmit_queue *queue, unsigned lane,
                                          uint32_t segment_count) {
    bt_send_lane *send_lane = &queue->lanes[lane];
    if (get_lane_length(send_lane) + segment_count <= send_lane->capacity) return true;
    uint32_t capacity = INITIAL_RING_SEGMENTS;
    while (capacity < get_lane_length(send_lane) + segment_count) capacity *= 2;
    bt_sent_segment *ring = malloc(capacity * sizeof *ring);
    if (!ring) return false;
    for (uint32_t n = send_lane->base; n != send_lane->end; n++)
        ring[n & (capacity - 1)] = *bt_send_lane_get_entry(send_lane, n);
    free(send_lane->ring);
    send_lane->ring = ring;
    send_lane->capacity = capacity;
    return true;
}

void bt_retransmit_queue_push(bt_retransmit_queue *queue, unsigned lane, bt_segment *segment,
                              bt_time now) {
    bt_send_lane *send_lane = &queue->lanes[lane];
    *bt_send_lane_get_entry(send_lane, send_lane->end++) =
        (bt_sent_segment){.segment = segment,
                          .fence = queue->lanes[bt_lane_get_paired(lane)].end,
                          .is_fenced = bt_retransmit_queue_needs_fence(queue, lane)};
    bt_segment_retain(segment);
    queue->last_was_broadcast[lane / 2] = bt_lane_is_broadcast(lane);
    if (queue->segment_count++ == 0) bt_congestion_exit_idle(&queue->congestion, now);
}

/* ---- Sending and acknowledgements ---- */

bool bt_retransmit_queue_is_fenced(const bt_retransmit_queue *queue, unsigned lane,
                                   uint32_t sequence) {
    const bt_sent_segment *entry = bt_send_lane_get_entry(&queue->lanes[lane], sequence);
    return entry->is_fenced &&
           bt_sequence_is_after(entry->fence, queue->lanes[bt_lane_get_paired(lane)].base);
}

bool bt_retransmit_queue_is_behind_unsent(const bt_retransmit_queue *queue, unsigned lane,
                                          uint32_t sequence) {
    const bt_sent_segment *entry = bt_send_lane_get_entry(&queue->lanes[lane], sequence);
    return entry->is_fenced &&
           bt_sequence_is_after(entry->fence, queue->lanes[bt_lane_get_paired(lane)].next);
}

/* A segment is lost once a later one is acknowledged and its loss timeout has expired. */
static void detect_losses(bt_retransmit_queue *queue, bt_send_lane *lane, bt_time now) {
    const uint32_t loss_timeout = bt_congestion_get_loss_timeout(&queue->congestion);
    lane->loss_check_time = BT_NEVER;
    for (uint32_t n = lane->base; n != lane->next; n++) {
        bt_sent_segment *entry = bt_send_lane_get_entry(lane, n);
        if (entry->state != BT_SEGMENT_IN_FLIGHT) continue;
        /* A blocked lane discards segments, so all in flight need retransmission when
         * it unblocks. */
        if (!lane->is_blocked) {
            if (!entry->redundant_copies &&
                !bt_sequence_is_after(lane->acked_timestamp, entry->timestamp))
                continue;
            const uint32_t timeout =
                entry->redundant_copies
                    ? (REDUNDANT_COPIES + 1U - entry->redundant_copies) * REDUNDANT_INTERVAL_US
                    : loss_timeout;
            const int32_t remaining_us = (int32_t)(entry->timestamp + timeout - (uint32_t)now);
            if (remaining_us > 0) {
                lane->loss_check_time =
                    bt_min_u64(lane->loss_check_time, now + (bt_time)remaining_us);
                continue;
            }
        }
        entry->state = BT_SEGMENT_LOST;
        if (bt_sequence_is_after(lane->first_lost, n)) lane->first_lost = n;
    }
}

uint32_t bt_retransmit_queue_find_next_sequence(bt_retransmit_queue *queue, unsigned lane,
                                                bt_time now) {
    bt_send_lane *send_lane = &queue->lanes[lane];
    if (send_lane->loss_check_time <= now) detect_losses(queue, send_lane, now);
    while (send_lane->first_lost != send_lane->next &&
           bt_send_lane_get_entry(send_lane, send_lane->first_lost)->state != BT_SEGMENT_LOST)
        send_lane->first_lost++;
    return send_lane->first_lost;
}

bt_peer_packet bt_retransmit_queue_make_init(bt_retransmit_queue *queue, bt_time now) {
    queue->next_init_time = now + bt_min_u64(BT_RETRANSMIT_INTERVAL_US, queue->max_timeout_us);
    bt_peer_packet init = {.kind = BT_PEER_PACKET_INIT,
                           .sequence = queue->reset_count,
                           .reset_reason = queue->reset_reason,
                           .segment_count = queue->segment_count};
    memcpy(init.initial_sequences, queue->initial_sequences, sizeof init.initial_sequences);
    return init;
}

static void restart_probe_timer(const bt_retransmit_queue *queue, bt_send_lane *lane, bt_time now) {
    const bt_time timeout_us =
        bt_congestion_get_probe_timeout(&queue->congestion, lane->probe_count);
    lane->probe_time = now + bt_min_u64(timeout_us, queue->max_timeout_us);
}

void bt_retransmit_queue_limit_timeouts(bt_retransmit_queue *queue, bt_time max_timeout_us,
                                        bt_time now) {
    queue->max_timeout_us = max_timeout_us;
    queue->next_init_time = bt_min_u64(queue->next_init_time, now + max_timeout_us);
    for (bt_send_lane *lane = queue->lanes; lane < queue->lanes + BT_LANES; lane++)
        lane->probe_time = bt_min_u64(lane->probe_time, now + max_timeout_us);
}

void bt_retransmit_queue_count_probe(bt_retransmit_queue *queue, unsigned lane) {
    queue->lanes[lane].probe_count++;
}

void bt_retransmit_queue_rotate_lanes(bt_retransmit_queue *queue, unsigned served_lane) {
    queue->lane_index = served_lane + 1;
}

void bt_retransmit_queue_mark_sent(bt_retransmit_queue *queue, const bt_peer_packet *peer_packet,
                                   bt_time now) {
    bt_send_lane *lane = &queue->lanes[peer_packet->lane];
    bt_sent_segment *entry = bt_send_lane_get_entry(lane, peer_packet->sequence);
    if (lane->base == lane->next) lane->acked_timestamp = peer_packet->timestamp - 1;
    if (peer_packet->sequence == lane->next) lane->next++;
    if (entry->state != BT_SEGMENT_ACKED) entry->state = BT_SEGMENT_IN_FLIGHT;
    bt_segment_mark_sent(entry->segment);
    bt_congestion_record_send(&queue->congestion, entry->segment->size, now);
    if (entry->redundant_copies) {
        entry->redundant_copies--;
    } else {
        entry->timestamp = peer_packet->timestamp;
        entry->sent_bytes = queue->congestion.sent_bytes;
        const bool is_lossy = now < queue->congestion.lossy_until;
        /* No redundant copies during an outage, which repeated probes indicate. */
        if (is_lossy && lane->probe_count < 2 && entry->segment->size <= REDUNDANT_MAX_BYTES)
            entry->redundant_copies = REDUNDANT_COPIES;
    }
    if (entry->redundant_copies)
        lane->loss_check_time = bt_min_u64(lane->loss_check_time, now + REDUNDANT_INTERVAL_US);
    restart_probe_timer(queue, lane, now);
}

void bt_retransmit_queue_handle_ack(bt_retransmit_queue *queue, const bt_peer_packet *ack,
                                    bt_time now) {
    if (ack->kind == BT_PEER_PACKET_INIT_ACK) {
        if (queue->is_init_acked || ack->sequence != queue->reset_count) return;
        queue->is_init_acked = true;
        queue->last_progress_time = now;
        return;
    }
    bt_send_lane *lane = &queue->lanes[ack->lane];
    const uint32_t sent_count = lane->next - lane->base, consumed = ack->sequence - lane->base;
    if (sent_count == 0 || consumed > sent_count)
        return; /* stale, or acknowledges unsent segments */

    uint32_t acked_bytes = queue->congestion.acked_bytes;
    bool made_progress = consumed > 0 || ack->kind == BT_PEER_PACKET_ACK_WAITING;
    for (uint32_t i = 0; i < sent_count; i++) {
        bt_sent_segment *entry = bt_send_lane_get_entry(lane, lane->base + i);
        if (!bt_sequence_is_after(entry->timestamp, ack->timestamp) &&
            bt_sequence_is_after(entry->sent_bytes, acked_bytes))
            acked_bytes = entry->sent_bytes;
        const bool is_acked = i < consumed || (i - consumed < 8 * ack->payload.size &&
                                               bt_bitset_test(ack->payload.data, i - consumed));
        if (entry->state == BT_SEGMENT_ACKED || !is_acked) continue;
        entry->state = BT_SEGMENT_ACKED;
        made_progress = true;
    }
    release_before(queue, lane, ack->sequence);
    if (made_progress) queue->last_progress_time = now;

    if (bt_sequence_is_after(ack->timestamp, lane->acked_timestamp)) {
        lane->acked_timestamp = ack->timestamp;
        if (ack->delay) bt_congestion_handle_ack(&queue->congestion, ack, acked_bytes, now);
    }
    queue->receive_window = ack->receive_window;
    lane->is_blocked = ack->kind != BT_PEER_PACKET_ACK && lane->base != lane->next;
    if (!lane->is_blocked) lane->probe_count = 0;
    restart_probe_timer(queue, lane, now);
    lane->loss_check_time = 0;
}
