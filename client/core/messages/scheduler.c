/* Selects the next segment, round-robin over recipients and lanes, and the recipients that share
 * it. */
#include "client/core/messages/scheduler.h"

void bt_scheduler_init(bt_scheduler *scheduler) {
    *scheduler = (bt_scheduler){.deadline = BT_NEVER};
}

void bt_scheduler_wake(bt_scheduler *scheduler) {
    scheduler->deadline = 0;
}

/* Half the receive window. The other half lets a recipient that awaits a retransmission keep
 * sharing broadcast segments. */
static uint32_t get_send_window(const bt_retransmit_queue *queue) {
    return queue->receive_window / 2 + 1;
}

static void lower_deadline(bt_scheduler *scheduler, bt_time time) {
    scheduler->deadline = bt_min_u64(scheduler->deadline, time);
}

static bool is_in_window(const bt_send_lane *lane, uint32_t sequence, uint32_t window) {
    return sequence != lane->end && sequence - lane->base < window;
}

static bool write_init(bt_scheduler *scheduler, bt_retransmit_queue *queue,
                       bt_outgoing_peer_packet *out, bt_time now) {
    if (queue->is_init_acked || bt_retransmit_queue_is_fully_acked(queue)) return false;
    if (now < queue->next_init_time) {
        lower_deadline(scheduler, queue->next_init_time);
        return false;
    }
    const bt_peer_packet init = bt_retransmit_queue_make_init(queue, now);
    bt_peer_packet_write(out, init);
    bt_bitset_assign(out->to.bits, queue->member_index, true);
    return true;
}

/* Whether a broadcast segment that is sent to `leader` now can also be sent to `other`. */
static bool can_share(const bt_retransmit_queue *other, const bt_retransmit_queue *leader,
                      const bt_peer_packet *peer_packet, bt_time now) {
    const bt_send_lane *lane = &other->lanes[peer_packet->lane];
    if (!bt_retransmit_queue_can_send(other) ||
        peer_packet->sequence - lane->base > lane->next - lane->base)
        return false;
    if (peer_packet->sequence == lane->next) {
        if (!is_in_window(lane, lane->next, BT_WINDOW_SEGMENTS) || lane->is_blocked) return false;
    } else {
        const bt_sent_segment *entry = bt_send_lane_get_entry(lane, peer_packet->sequence);
        const bool is_overdue =
            entry->redundant_copies > 0 ||
            bt_sequence_is_after((uint32_t)now, entry->timestamp + other->congestion.rtt);
        if (entry->state == BT_SEGMENT_ACKED ||
            (entry->state == BT_SEGMENT_IN_FLIGHT && !is_overdue))
            return false;
    }
    return !bt_retransmit_queue_is_fenced(other, peer_packet->lane, peer_packet->sequence) &&
           bt_congestion_can_follow(&other->congestion, &leader->congestion);
}

static void write_segment(bt_scheduler *scheduler, bt_queue_list queues,
                          bt_retransmit_queue *leader, unsigned lane, uint32_t sequence,
                          bt_outgoing_peer_packet *out, bt_time now) {
    const bt_sent_segment *entry = bt_send_lane_get_entry(&leader->lanes[lane], sequence);
    const bool is_fenced = bt_retransmit_queue_is_fenced(leader, lane, sequence);
    const bool is_new = sequence == leader->lanes[lane].next;
    /* Timestamps are strictly increasing, so that they order the segments of one burst. */
    scheduler->last_timestamp = bt_max_u64(scheduler->last_timestamp + 1, now);
    const bt_peer_packet peer_packet = {.kind = is_fenced ? BT_PEER_PACKET_FENCED_SEGMENT
                                                          : BT_PEER_PACKET_SEGMENT,
                                        .lane = lane,
                                        .sequence = sequence,
                                        .timestamp = (uint32_t)scheduler->last_timestamp,
                                        .fence = entry->fence,
                                        .payload = {entry->segment->data, entry->segment->size}};
    bt_peer_packet_write(out, peer_packet);
    const bool is_shared = bt_lane_is_broadcast(lane) && !is_fenced;
    for (unsigned i = 0; is_shared && i < queues.count; i++) {
        bt_retransmit_queue *other = queues.items[i];
        if (other == leader || !can_share(other, leader, &peer_packet, now)) continue;
        bt_retransmit_queue_mark_sent(other, &peer_packet, now);
        if (is_new) bt_congestion_record_follow(&other->congestion);
        bt_bitset_assign(out->to.bits, other->member_index, true);
    }
    bt_retransmit_queue_mark_sent(leader, &peer_packet, now);
    bt_bitset_assign(out->to.bits, leader->member_index, true);
}

/* Sets `sequence` to the segment that the lane may send now. If there is none, updates `deadline`
 * and returns false. */
static bool select_segment(bt_scheduler *scheduler, bt_retransmit_queue *queue, unsigned index,
                           uint32_t *sequence, bt_time now) {
    const bt_send_lane *lane = &queue->lanes[index];
    if (lane->base == lane->end) return false;
    *sequence = bt_retransmit_queue_find_next_sequence(queue, index, now);
    const bool is_retransmit = *sequence != lane->next;
    if (!lane->is_blocked && is_in_window(lane, *sequence, get_send_window(queue)) &&
        (is_retransmit || !bt_retransmit_queue_is_behind_unsent(queue, index, *sequence))) {
        /* An idle lane's first segment bypasses pacing, so bulk data on other lanes cannot delay
         * it. */
        if (lane->base == lane->next) return true;
        const bool is_unshared = is_retransmit || !bt_lane_is_broadcast(index);
        const bt_time send_time =
            bt_congestion_poll_send_time(&queue->congestion, is_unshared, now);
        if (send_time <= now) return true;
        lower_deadline(scheduler, send_time);
    }
    if (lane->base == lane->next) return false;
    if (now < lane->probe_time) {
        lower_deadline(scheduler, bt_min_u64(lane->probe_time, lane->loss_check_time));
        return false;
    }
    /* Probe timeout: resend the base segment, whose ack reports what is missing. */
    bt_retransmit_queue_count_probe(queue, index);
    *sequence = lane->base;
    return true;
}

/* Finds a recipient whose next segment is an empty fence carrier at `sequence` - 1. Sending that
 * first lets it share the segment at `sequence`. */
static bt_retransmit_queue *find_pending_fence(bt_queue_list queues, unsigned index,
                                               uint32_t sequence) {
    for (unsigned i = 0; bt_lane_is_broadcast(index) && i < queues.count; i++) {
        const bt_send_lane *lane = &queues.items[i]->lanes[index];
        if (lane->next == sequence - 1 && is_in_window(lane, lane->next, BT_WINDOW_SEGMENTS) &&
            bt_send_lane_get_entry(lane, lane->next)->segment->size == 0 &&
            bt_retransmit_queue_can_send(queues.items[i]))
            return queues.items[i];
    }
    return NULL;
}

static bool serve_queue(bt_scheduler *scheduler, bt_queue_list queues, bt_retransmit_queue *queue,
                        bt_outgoing_peer_packet *out, bt_time now) {
    if (queue->segment_count == 0 || !bt_retransmit_queue_can_send(queue)) return false;
    for (unsigned i = 0; i < BT_LANES; i++) {
        const unsigned lane = (queue->lane_index + i) % BT_LANES;
        uint32_t sequence;
        if (!select_segment(scheduler, queue, lane, &sequence, now)) continue;
        bt_retransmit_queue *lagging_queue =
            sequence == queue->lanes[lane].next ? find_pending_fence(queues, lane, sequence) : NULL;
        if (lagging_queue) {
            write_segment(scheduler, queues, lagging_queue, lane, sequence - 1, out, now);
        } else {
            bt_retransmit_queue_rotate_lanes(queue, lane);
            write_segment(scheduler, queues, queue, lane, sequence, out, now);
        }
        return true;
    }
    return false;
}

bool bt_scheduler_write_packet(bt_scheduler *scheduler, bt_queue_list queues,
                               bt_outgoing_peer_packet *out, bt_time now) {
    if (now < scheduler->deadline) return false;
    scheduler->deadline = BT_NEVER;
    bool found = false;
    /* INITs go first, because a recipient ignores shared segments until it has received one. */
    for (unsigned i = 0; !found && i < queues.count; i++)
        found = write_init(scheduler, queues.items[i], out, now);
    for (unsigned i = 0; !found && i < queues.count; i++) {
        if (++scheduler->queue_index >= queues.count) scheduler->queue_index = 0;
        found = serve_queue(scheduler, queues, queues.items[scheduler->queue_index], out, now);
    }
    if (found) scheduler->deadline = 0;
    return found;
}
