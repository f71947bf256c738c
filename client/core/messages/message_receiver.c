/* Reassembles each source's segments into messages, within a fixed memory limit. */
#include "client/core/messages/message_receiver.h"

#include <stdlib.h>

/* A multi-segment message reserves its whole size before any of it is consumed, so every started
 * message can complete. No source can exhaust the reservation pool or the reorder buffer. */
enum {
    REASSEMBLY_MAX_BYTES = 4 << 20,
    SHORT_MESSAGE_BYTES = 16 << 10, /* up to this size, no wait_sequence is needed */
    SOURCE_RESERVE_BYTES = 2 * BATON_MAX_MESSAGE + 4 * SHORT_MESSAGE_BYTES,
    LONG_RESERVE_BYTES = SOURCE_RESERVE_BYTES + BATON_MAX_MESSAGE,
    RESERVE_BYTES = LONG_RESERVE_BYTES + 4 * SHORT_MESSAGE_BYTES,
    REORDER_BUFFER_BYTES = 690 << 10, /* for out-of-order segments */
    WINDOW_PER_FREE_SEGMENT = 8
};

typedef struct buffered_segment {
    struct buffered_segment *next;
    uint32_t sequence, fence;
    uint16_t size, consumed;
    bool is_fenced;
    uint8_t data[];
} buffered_segment;

/* In addition to REORDER_BUFFER_BYTES, each lane may buffer the segment at its base. */
_Static_assert(RESERVE_BYTES + REORDER_BUFFER_BYTES +
                       (sizeof(buffered_segment) + BT_SEGMENT_BYTES + sizeof(bt_queued_event)) *
                           (BT_FIRST_SPECTATOR_INDEX * BT_LANES + 1) <=
                   REASSEMBLY_MAX_BYTES,
               "reservations and buffered segments must fit REASSEMBLY_MAX_BYTES");

typedef struct receive_lane {
    uint32_t base;                            /* first unconsumed segment */
    uint32_t timestamp, delay, arrival_count; /* latest, mean and count since the last ack */
    buffered_segment *first, *last;
    bt_queued_event *queued; /* being reassembled */
    size_t filled_bytes;
    uint32_t wait_sequence; /* order among lanes waiting for memory, or 0 */
    bt_peer_packet_kind ack;
} receive_lane;

enum { PENDING_INIT_ACK = 1 << BT_LANES };

typedef struct bt_message_source {
    unsigned member_index;
    uint32_t reset_count;
    uint32_t cost;         /* of all its received segments */
    unsigned pending_acks; /* a bit per lane, and PENDING_INIT_ACK */
    size_t buffered_bytes, reserved_bytes;
    bt_queued_event *missed; /* NULL before INIT and after a protocol error: segments are ignored */
    receive_lane lanes[BT_LANES];
} bt_message_source;

void bt_message_receiver_init(bt_message_receiver *receiver, const bt_messages_roster *roster,
                              bt_event_queue *events) {
    *receiver = (bt_message_receiver){.roster = roster, .events = events};
}

static void schedule_ack(bt_message_receiver *receiver, bt_message_source *source, unsigned bits) {
    source->pending_acks |= bits;
    receiver->pending_ack_mask |= 1U << source->member_index;
}

void bt_message_receiver_wait_for_poll(bt_message_receiver *receiver) {
    receiver->waits_for_poll = true;
}

/* ---- Memory ---- */

/* How many segments past a lane's base may be buffered. The window shrinks with free memory, which
 * favors the segments consumed soonest. The source's own bytes count 1/8 more, so that it cannot
 * fill the buffer. */
static uint32_t get_receive_window(const bt_message_receiver *receiver,
                                   const bt_message_source *source) {
    const size_t used_bytes = receiver->buffered_bytes + source->buffered_bytes / 8;
    const size_t segment_count =
        used_bytes < REORDER_BUFFER_BYTES
            ? (REORDER_BUFFER_BYTES - used_bytes) / (BT_SEGMENT_BYTES / WINDOW_PER_FREE_SEGMENT)
            : 0;
    return segment_count < BT_WINDOW_SEGMENTS ? (uint32_t)segment_count : BT_WINDOW_SEGMENTS;
}

static void buffer_segment(bt_message_receiver *receiver, bt_message_source *source,
                           receive_lane *lane, const bt_peer_packet *peer_packet) {
    const uint32_t distance = peer_packet->sequence - lane->base;
    const size_t bytes = sizeof(buffered_segment) + peer_packet->payload.size;
    if (distance > 0 &&
        (distance >= get_receive_window(receiver, source) || lane->ack != BT_PEER_PACKET_ACK))
        return;

    buffered_segment **link = &lane->first;
    if (lane->first && lane->last->sequence - lane->base < distance) link = &lane->last->next;
    while (*link && (*link)->sequence - lane->base < distance) link = &(*link)->next;
    if (*link && (*link)->sequence == peer_packet->sequence) return;

    buffered_segment *segment = malloc(bytes);
    if (!segment) return; /* not acknowledged, so it is retransmitted */
    *segment = (buffered_segment){.next = *link,
                                  .sequence = peer_packet->sequence,
                                  .fence = peer_packet->fence,
                                  .size = (uint16_t)peer_packet->payload.size,
                                  .is_fenced = peer_packet->kind == BT_PEER_PACKET_FENCED_SEGMENT};
    memcpy(segment->data, peer_packet->payload.data, segment->size);
    if (!segment->next) lane->last = segment;
    *link = segment;
    receiver->buffered_bytes += bytes;
    source->buffered_bytes += bytes;
}

static void drop_first_segment(bt_message_receiver *receiver, bt_message_source *source,
                               receive_lane *lane) {
    buffered_segment *segment = lane->first;
    lane->first = segment->next;
    receiver->buffered_bytes -= sizeof *segment + segment->size;
    source->buffered_bytes -= sizeof *segment + segment->size;
    free(segment);
}

static bool is_oldest_waiter(const bt_message_receiver *receiver, uint32_t wait_sequence) {
    for (unsigned member_index = 0; member_index < BT_FIRST_SPECTATOR_INDEX; member_index++)
        for (unsigned i = 0; receiver->sources[member_index] && i < BT_LANES; i++) {
            const uint32_t other = receiver->sources[member_index]->lanes[i].wait_sequence;
            if (other && bt_sequence_is_after(wait_sequence, other)) return false;
        }
    return true;
}

static void cancel_wait(bt_message_receiver *receiver, receive_lane *lane) {
    if (lane->wait_sequence) receiver->should_retry = true;
    lane->wait_sequence = 0;
}

static bool try_reserve(bt_message_receiver *receiver, const bt_message_source *source,
                        receive_lane *lane, size_t size) {
    if (source->reserved_bytes + size > SOURCE_RESERVE_BYTES) {
        cancel_wait(receiver, lane); /* blocked by its own source's limit: must not block others */
        return false;
    }
    if (size <= SHORT_MESSAGE_BYTES) return receiver->reserved_bytes + size <= RESERVE_BYTES;
    while (!lane->wait_sequence) lane->wait_sequence = ++receiver->last_wait_sequence;
    if (receiver->reserved_bytes + size > LONG_RESERVE_BYTES ||
        !is_oldest_waiter(receiver, lane->wait_sequence))
        return false;
    cancel_wait(receiver, lane);
    return true;
}

static bt_queued_event *detach_message(bt_message_receiver *receiver, bt_message_source *source,
                                       receive_lane *lane) {
    bt_queued_event *queued = lane->queued;
    lane->queued = NULL;
    receiver->reserved_bytes -= queued->event.message.size;
    source->reserved_bytes -= queued->event.message.size;
    receiver->should_retry = true;
    return queued;
}

/* Drops buffered segments and partial messages. Returns whether there were any. */
static bool clear_lanes(bt_message_receiver *receiver, bt_message_source *source) {
    const bool had_data = source->buffered_bytes + source->reserved_bytes > 0;
    for (receive_lane *lane = source->lanes; lane < source->lanes + BT_LANES; lane++) {
        while (lane->first) drop_first_segment(receiver, source, lane);
        if (lane->queued) free(detach_message(receiver, source, lane));
        cancel_wait(receiver, lane);
        lane->ack = BT_PEER_PACKET_ACK;
    }
    source->pending_acks = 0;
    return had_data;
}

static void report_missed(bt_message_receiver *receiver, bt_message_source *source,
                          baton_result reason) {
    bt_event_queue_push_failure(receiver->events, source->missed, reason);
    source->missed = NULL;
}

/* ---- Reassembly ---- */

/* Starts the message at `r`, and pushes it if it is complete. Returns false if the lane
 * must block. */
static bool begin_message(bt_message_receiver *receiver, bt_message_source *source, unsigned index,
                          baton_reader *r) {
    receive_lane *lane = &source->lanes[index];
    bt_message_header header;
    if (!bt_message_header_read(r, &header)) {
        clear_lanes(receiver, source);
        report_missed(receiver, source, BATON_PROTOCOL_ERROR);
        return false;
    }
    const bool is_complete = header.size <= r->left;
    bt_queued_event *queued = NULL;
    if (!bt_event_queue_is_full(receiver->events, false)) {
        lane->ack = BT_PEER_PACKET_ACK_WAITING;
        if (!is_complete && !try_reserve(receiver, source, lane, header.size)) return false;
        queued = bt_queued_event_new_message(&header, index, false, receiver->roster,
                                             source->member_index);
    }
    if (!queued) {
        lane->ack = BT_PEER_PACKET_ACK_FULL;
        bt_message_receiver_wait_for_poll(receiver);
        return false;
    }
    lane->ack = BT_PEER_PACKET_ACK;
    if (is_complete) {
        baton_read_bytes(r, queued->body, header.size);
        bt_event_queue_push_message(receiver->events, queued);
        return true;
    }
    lane->queued = queued;
    lane->filled_bytes = 0;
    receiver->reserved_bytes += header.size;
    source->reserved_bytes += header.size;
    return true;
}

static void continue_message(bt_message_receiver *receiver, bt_message_source *source,
                             receive_lane *lane, baton_reader *r) {
    const size_t remaining_bytes = lane->queued->event.message.size - lane->filled_bytes;
    const size_t size = remaining_bytes < r->left ? remaining_bytes : r->left;
    baton_read_bytes(r, lane->queued->body + lane->filled_bytes, size);
    lane->filled_bytes += size;
    if (size == remaining_bytes)
        bt_event_queue_push_message(receiver->events, detach_message(receiver, source, lane));
}

/* Consumes the segment at the lane's base, if it is buffered and its fence has been reached. */
static bool consume_segment(bt_message_receiver *receiver, bt_message_source *source,
                            unsigned index) {
    receive_lane *lane = &source->lanes[index];
    buffered_segment *segment = lane->first;
    if (!segment || segment->sequence != lane->base) return false;
    if (segment->is_fenced &&
        bt_sequence_is_after(segment->fence, source->lanes[bt_lane_get_paired(index)].base))
        return false;
    while (segment->consumed < segment->size) {
        baton_reader r =
            baton_reader_on(segment->data + segment->consumed, segment->size - segment->consumed);
        if (lane->queued) continue_message(receiver, source, lane, &r);
        else if (!begin_message(receiver, source, index, &r)) return false;
        segment->consumed = (uint16_t)(segment->size - r.left);
    }
    drop_first_segment(receiver, source, lane);
    lane->base++;
    schedule_ack(receiver, source, 1U << index);
    return true;
}

static void consume_channel(bt_message_receiver *receiver, bt_message_source *source,
                            unsigned lane) {
    while (consume_segment(receiver, source, lane) ||
           consume_segment(receiver, source, bt_lane_get_paired(lane)))
        continue;
}

void bt_message_receiver_retry_lanes(bt_message_receiver *receiver) {
    if (receiver->waits_for_poll && !receiver->events->first) {
        receiver->waits_for_poll = false;
        receiver->should_retry = true;
    }
    while (receiver->should_retry) {
        receiver->should_retry = false;
        receiver->retry_index++; /* round-robin among sources */
        for (unsigned i = 0; i < BT_FIRST_SPECTATOR_INDEX; i++) {
            bt_message_source *source =
                receiver->sources[(receiver->retry_index + i) % BT_FIRST_SPECTATOR_INDEX];
            for (unsigned lane = 0; source && lane < BT_LANES; lane++)
                if (source->lanes[lane].ack != BT_PEER_PACKET_ACK)
                    consume_channel(receiver, source, lane);
        }
    }
}

/* ---- Peer packets ---- */

static void handle_segment(bt_message_receiver *receiver, bt_message_source *source,
                           const bt_peer_packet *peer_packet, bt_time now) {
    if (!source || !source->missed) return;
    receive_lane *lane = &source->lanes[peer_packet->lane];
    if (++lane->arrival_count == 1 || bt_sequence_is_after(peer_packet->timestamp, lane->timestamp))
        lane->timestamp = peer_packet->timestamp;
    const int64_t from_mean = (int32_t)((uint32_t)now - peer_packet->timestamp - lane->delay);
    lane->delay += (uint32_t)(from_mean / lane->arrival_count);
    schedule_ack(receiver, source, 1U << peer_packet->lane);
    source->cost += bt_segment_get_cost(peer_packet->payload.size);
    buffer_segment(receiver, source, lane, peer_packet);
    consume_channel(receiver, source, peer_packet->lane);
}

static void handle_unreliable(bt_message_receiver *receiver, unsigned member_index,
                              const bt_peer_packet *peer_packet) {
    baton_reader r = baton_reader_on(peer_packet->payload.data, peer_packet->payload.size);
    bt_message_header header;
    if (!bt_message_header_read(&r, &header) || header.size != r.left ||
        header.size > BATON_MAX_UNRELIABLE || bt_event_queue_is_full(receiver->events, false))
        return;
    bt_queued_event *queued = bt_queued_event_new_message(&header, peer_packet->lane, true,
                                                          receiver->roster, member_index);
    if (!queued) return;
    baton_read_bytes(&r, queued->body, header.size);
    bt_event_queue_push_message(receiver->events, queued);
}

/* Applies an INIT. Returns false if a MISSED event could not be queued; the source then retransmits
 * the INIT. */
static bool reset_source(bt_message_receiver *receiver, bt_message_source *source,
                         const bt_peer_packet *init) {
    if (bt_event_queue_is_full(receiver->events, false)) {
        bt_message_receiver_wait_for_poll(receiver);
        return false;
    }
    bt_queued_event *missed =
        bt_queued_event_new(BATON_EVENT_MISSED, receiver->roster, source->member_index, 0);
    if (!missed) return false;
    if (init->sequence > 0) {
        bt_queued_event *report =
            bt_queued_event_new(BATON_EVENT_MISSED, receiver->roster, source->member_index, 0);
        if (!report) {
            free(missed);
            return false;
        }
        bt_event_queue_push_failure(receiver->events, report,
                                    init->reset_reason == BATON_REPLACED ? BATON_REPLACED
                                                                         : BATON_TOO_SLOW);
    }
    clear_lanes(receiver, source);
    for (unsigned lane = 0; lane < BT_LANES; lane++)
        source->lanes[lane].base = init->initial_sequences[lane];
    free(source->missed);
    source->missed = missed;
    source->reset_count = init->sequence;
    return true;
}

static void handle_init(bt_message_receiver *receiver, unsigned member_index,
                        const bt_peer_packet *init) {
    if (!receiver->sources[member_index])
        receiver->sources[member_index] = calloc(1, sizeof(bt_message_source));
    bt_message_source *source = receiver->sources[member_index];
    if (!source) return;
    source->member_index = member_index;
    const bool is_duplicate = source->missed && init->sequence <= source->reset_count;
    if (is_duplicate || reset_source(receiver, source, init))
        schedule_ack(receiver, source, PENDING_INIT_ACK);
}

void bt_message_receiver_handle_packet(bt_message_receiver *receiver, unsigned member_index,
                                       const bt_peer_packet *peer_packet, bt_time now) {
    if (peer_packet->kind == BT_PEER_PACKET_INIT) handle_init(receiver, member_index, peer_packet);
    else if (peer_packet->kind == BT_PEER_PACKET_UNRELIABLE)
        handle_unreliable(receiver, member_index, peer_packet);
    else handle_segment(receiver, receiver->sources[member_index], peer_packet, now);
    bt_message_receiver_retry_lanes(receiver);
}

static void write_ack(const bt_message_receiver *receiver, bt_message_source *source,
                      bt_outgoing_peer_packet *out) {
    uint8_t bits[BT_WINDOW_SEGMENTS / 8] = {0};
    bt_peer_packet ack = {
        .kind = BT_PEER_PACKET_INIT_ACK, .sequence = source->reset_count, .payload = {bits, 0}};
    if (source->pending_acks & PENDING_INIT_ACK) {
        source->pending_acks -= PENDING_INIT_ACK;
    } else {
        ack.lane = bt_count_trailing_zeros(source->pending_acks);
        source->pending_acks -= 1U << ack.lane;
        receive_lane *lane = &source->lanes[ack.lane];
        ack.kind = lane->ack;
        ack.sequence = lane->base;
        ack.timestamp = lane->timestamp;
        ack.delay = lane->arrival_count ? lane->delay | 1 : 0;
        ack.cost = source->cost;
        ack.receive_window = get_receive_window(receiver, source);
        lane->arrival_count = 0;
        for (const buffered_segment *segment = lane->first; segment; segment = segment->next) {
            bt_bitset_assign(bits, segment->sequence - lane->base, true);
            ack.payload.size = (segment->sequence - lane->base) / 8 + 1;
        }
    }
    bt_peer_packet_write(out, ack);
    bt_bitset_assign(out->to.bits, source->member_index, true);
}

bool bt_message_receiver_write_ack(bt_message_receiver *receiver, bt_outgoing_peer_packet *out) {
    while (receiver->pending_ack_mask) {
        const unsigned member_index = bt_count_trailing_zeros(receiver->pending_ack_mask);
        bt_message_source *source = receiver->sources[member_index];
        if (source && source->pending_acks) {
            write_ack(receiver, source, out);
            return true;
        }
        receiver->pending_ack_mask -= 1U << member_index;
    }
    return false;
}

bool bt_message_receiver_remove_member(bt_message_receiver *receiver, unsigned member_index) {
    bt_message_source *source = receiver->sources[member_index];
    if (!source) return false;
    const bool had_data = clear_lanes(receiver, source);
    free(source->missed);
    free(source);
    receiver->sources[member_index] = NULL;
    return had_data;
}
