/* Encodes and decodes frames. A frame is a type, a length, fields, and then any data. */
#include "common/wire/frame.h"

#include "common/wire/extension.h"

enum {
    FIELDS_MAX_BYTES = 64,
    TYPE_IS_LAST = 0x80, /* the frame has no length, and extends to the end of the body */
    STATE_HAS_COUNT = 0x40,
    STATE_HAS_PLAYER_ID = 0x80,
    PEER_PACKET_UNRELIABLE = 0x80,
    COUNT_HAS_PRIVATE_DATA = 0x80,
    REPORT_URGENT = 0x80
};

static bt_span read_remainder(baton_reader *r, size_t max_size) {
    const size_t size = r->left;
    r->failed |= size > max_size;
    return (bt_span){baton_read_span(r, size), size};
}

/* The mask is inverted, so that it takes one byte while nothing is lost. */
static void write_state_report(baton_writer *w, const bt_state_report *report) {
    baton_write_varint(w, ~report->older_ticks << 1 | report->is_stalled);
}

static void read_state_report(baton_reader *r, bt_state_report *report) {
    const uint32_t bits = baton_read_varint(r);
    *report = (bt_state_report){.older_ticks = ~bits >> 1, .is_stalled = bits & 1};
}

static void write_ack(baton_writer *w, const bt_ack_frame *ack) {
    baton_write_u8(w, ack->generation);
    baton_write_u32(w, ack->received_tick);
    baton_write_u8(w, ack->unconsumed_ticks);
    baton_write_varint(w, ack->idle_ms);
    baton_write_u8(
        w, (uint8_t)(ack->requests_response | ack->is_interrupted << 1 | ack->is_leaving << 2));
    write_state_report(w, &ack->states);
}

static void read_ack(baton_reader *r, bt_ack_frame *ack) {
    ack->generation = baton_read_u8(r);
    ack->received_tick = baton_read_u32(r);
    ack->unconsumed_ticks = baton_read_u8(r);
    ack->idle_ms = baton_read_varint(r);
    const uint8_t flags = baton_read_u8(r);
    ack->requests_response = flags & 1;
    ack->is_interrupted = flags & 2;
    ack->is_leaving = flags & 4;
    read_state_report(r, &ack->states);
}

static void write_master_ack(baton_writer *w, const bt_master_ack_frame *ack) {
    baton_write_u8(w, ack->generation);
    baton_write_u32(w, ack->received_tick);
    baton_write_u8(w, ack->unconsumed_ticks);
    baton_write_u16(w, ack->slowest_slots);
    baton_write_bytes(w, ack->idle_times, BT_SLOTS);
    write_state_report(w, &ack->states);
}

static void read_master_ack(baton_reader *r, bt_master_ack_frame *ack) {
    ack->generation = baton_read_u8(r);
    ack->received_tick = baton_read_u32(r);
    ack->unconsumed_ticks = baton_read_u8(r);
    ack->slowest_slots = baton_read_u16(r);
    baton_read_bytes(r, ack->idle_times, BT_SLOTS);
    read_state_report(r, &ack->states);
}

static bt_span write_state(baton_writer *w, const bt_state_frame *state) {
    const uint8_t count_byte =
        state->last_input_tick_count | (state->private_data.size ? COUNT_HAS_PRIVATE_DATA : 0);
    baton_write_u8(w, state->generation);
    baton_write_u8(w, (uint8_t)(state->baseline_distance | (count_byte ? STATE_HAS_COUNT : 0) |
                                (state->last_known_player_id ? STATE_HAS_PLAYER_ID : 0)));
    if (state->baseline_distance) baton_write_u16(w, (uint16_t)state->tick);
    else baton_write_u32(w, state->tick);
    if (state->last_known_player_id) baton_write_varint(w, state->last_known_player_id);
    if (count_byte) baton_write_u8(w, count_byte);
    for (size_t i = 0; i < state->last_input_tick_count; i++)
        baton_write_u16(w, state->last_input_ticks[i]);
    if (state->private_data.size) baton_write_varint(w, (uint32_t)state->private_data.size);
    return state->data;
}

static void read_state(baton_reader *r, bt_state_frame *state) {
    state->generation = baton_read_u8(r);
    const uint8_t flags = baton_read_u8(r);
    state->baseline_distance = flags & BT_MAX_BASELINE_DISTANCE_TICKS;
    state->tick = state->baseline_distance ? baton_read_u16(r) : baton_read_u32(r);
    state->last_known_player_id = flags & STATE_HAS_PLAYER_ID ? baton_read_varint(r) : 0;
    const uint8_t count_byte = flags & STATE_HAS_COUNT ? baton_read_u8(r) : 0;
    state->last_input_tick_count = count_byte % COUNT_HAS_PRIVATE_DATA;
    r->failed |= state->last_input_tick_count > BT_SLOTS;
    for (size_t i = 0; i < state->last_input_tick_count && !r->failed; i++)
        state->last_input_ticks[i] = baton_read_u16(r);
    state->private_data = count_byte & COUNT_HAS_PRIVATE_DATA
                              ? bt_span_read(r, BT_PRIVATE_DATA_MAX_BYTES)
                              : (bt_span){0};
    state->data = read_remainder(r, BT_LARGE_STATE_MAX_BYTES);
}

static bt_span write_input_report(baton_writer *w, const bt_input_report_frame *report) {
    baton_write_varint(w, report->sequence);
    baton_write_u8(w, (uint8_t)(report->slot | (report->urgent ? REPORT_URGENT : 0)));
    baton_write_varint(w, report->incarnation);
    return report->data;
}

static void read_input_report(baton_reader *r, bt_input_report_frame *report) {
    report->sequence = baton_read_varint(r);
    const uint8_t flags = baton_read_u8(r);
    report->slot = flags % BT_SLOTS;
    report->urgent = flags & REPORT_URGENT;
    report->incarnation = baton_read_varint(r);
    report->data = read_remainder(r, BT_INPUT_REPORT_MAX_BYTES);
}

static void write_input_ack(baton_writer *w, const bt_input_ack_frame *input_ack) {
    baton_write_u8(w, input_ack->slot);
    baton_write_varint(w, input_ack->sequence);
    baton_write_varint(w, input_ack->progress.epoch);
    baton_write_varint(w, input_ack->progress.received_sequence);
    baton_write_varint(w, input_ack->progress.queued_count);
    baton_write_varint(w, input_ack->progress.applied_count);
}

static void read_input_ack(baton_reader *r, bt_input_ack_frame *input_ack) {
    input_ack->slot = baton_read_u8(r) % BT_SLOTS;
    input_ack->sequence = baton_read_varint(r);
    input_ack->progress.epoch = baton_read_varint(r);
    input_ack->progress.received_sequence = baton_read_varint(r);
    input_ack->progress.queued_count = baton_read_varint(r);
    input_ack->progress.applied_count = baton_read_varint(r);
}

static void write_ping(baton_writer *w, const bt_ping_frame *ping, bool is_pong) {
    baton_write_u32(w, ping->timestamp_us);
    if (!is_pong) return;
    baton_write_varint(w, ping->ack_delay_us);
    baton_write_varint(w, ping->master_delay_us);
}

static void read_ping(baton_reader *r, bt_ping_frame *ping, bool is_pong) {
    ping->timestamp_us = baton_read_u32(r);
    ping->ack_delay_us = is_pong ? baton_read_varint(r) : 0;
    ping->master_delay_us = is_pong ? baton_read_varint(r) : 0;
}

static bt_span write_peer_packet(baton_writer *w, const bt_peer_packet_frame *peer_packet) {
    uint8_t mask_size = sizeof peer_packet->to.bits;
    while (mask_size > 0 && peer_packet->to.bits[mask_size - 1] == 0) mask_size--;
    baton_write_u8(w, (uint8_t)(peer_packet->member_index |
                                (peer_packet->is_unreliable ? PEER_PACKET_UNRELIABLE : 0)));
    baton_write_varint(w, peer_packet->incarnation);
    baton_write_u8(w, mask_size);
    baton_write_bytes(w, peer_packet->to.bits, mask_size);
    return peer_packet->data;
}

static void read_peer_packet(baton_reader *r, bt_peer_packet_frame *peer_packet, size_t max_size) {
    const uint8_t first_byte = baton_read_u8(r);
    peer_packet->member_index = first_byte % PEER_PACKET_UNRELIABLE;
    peer_packet->is_unreliable = first_byte & PEER_PACKET_UNRELIABLE;
    peer_packet->incarnation = baton_read_varint(r);
    peer_packet->to = (bt_member_mask){{0}};
    const uint8_t mask_size = baton_read_u8(r);
    r->failed |=
        peer_packet->member_index >= BT_MAX_MEMBERS || mask_size > sizeof peer_packet->to.bits;
    if (!r->failed) baton_read_bytes(r, peer_packet->to.bits, mask_size);
    peer_packet->data = read_remainder(r, max_size);
}

static void write_stream_ack(baton_writer *w, const bt_stream_ack_frame *ack) {
    baton_write_u32(w, ack->offset);
    if (ack->range_count > 0) baton_write_u8(w, ack->range_count);
    for (size_t i = 0; i < ack->range_count; i++) {
        baton_write_u16(w, ack->ranges[i].start);
        baton_write_u16(w, ack->ranges[i].end);
    }
}

static void read_stream_ack(baton_reader *r, bt_stream_ack_frame *ack) {
    *ack = (bt_stream_ack_frame){.offset = baton_read_u32(r)};
    if (r->left > 0) ack->range_count = baton_read_u8(r);
    r->failed |= ack->range_count > BT_STREAM_ACK_MAX_RANGES;
    for (size_t i = 0; i < ack->range_count && !r->failed; i++) {
        bt_stream_range *range = &ack->ranges[i];
        range->start = baton_read_u16(r);
        range->end = baton_read_u16(r);
        r->failed |= range->start <= (i > 0 ? range[-1].end : 0) || range->end <= range->start;
    }
}

static void write_size_report(baton_writer *w, const bt_size_report_frame *report) {
    baton_write_u16(w, report->received_bytes);
    baton_write_u8(w, (uint8_t)(report->requests_response | report->is_response << 1 |
                                report->is_lowered << 2 | report->is_exclusive << 3 |
                                report->answers_exclusive << 4));
}

static void read_size_report(baton_reader *r, bt_size_report_frame *report) {
    report->received_bytes = baton_read_u16(r);
    const uint8_t flags = baton_read_u8(r);
    report->requests_response = flags & 1;
    report->is_response = flags & 2;
    report->is_lowered = flags & 4;
    report->is_exclusive = flags & 8;
    report->answers_exclusive = flags & 16;
}

static bt_span write_fragment(baton_writer *w, const bt_fragment_frame *fragment) {
    baton_write_varint(w, fragment->id);
    baton_write_u16(w, fragment->frame_size);
    baton_write_u8(w, fragment->count);
    baton_write_u8(w, fragment->index);
    return fragment->data;
}

static void read_fragment(baton_reader *r, bt_fragment_frame *fragment) {
    fragment->id = baton_read_varint(r);
    fragment->frame_size = baton_read_u16(r);
    fragment->count = baton_read_u8(r);
    fragment->index = baton_read_u8(r);
    fragment->data = read_remainder(r, BT_PACKET_MAX_BYTES);
}

static void write_timestamp(baton_writer *w, const bt_timestamp_frame *timestamp) {
    baton_write_u16(w, timestamp->time_ms);
    if (timestamp->reduction_number) baton_write_u8(w, timestamp->reduction_number);
}

static void read_timestamp(baton_reader *r, bt_timestamp_frame *timestamp) {
    timestamp->time_ms = baton_read_u16(r);
    timestamp->reduction_number = r->left ? baton_read_u8(r) : 0;
}

static void write_feedback(baton_writer *w, const bt_feedback_frame *feedback) {
    baton_write_varint(w, feedback->max_bytes_per_s);
    baton_write_varint(w, feedback->loss_permille);
    baton_write_u8(w, feedback->reduction_number);
    baton_write_u8(w, feedback->limits_peer_packets);
}

static void read_feedback(baton_reader *r, bt_feedback_frame *feedback) {
    feedback->max_bytes_per_s = baton_read_varint(r);
    feedback->loss_permille = baton_read_varint(r);
    feedback->reduction_number = baton_read_u8(r);
    feedback->limits_peer_packets = baton_read_u8(r) & 1;
}

static void write_latencies(baton_writer *w, const bt_latencies_frame *latencies) {
    uint8_t count = BT_SLOTS;
    while (count > 0 && latencies->round_trips_ms[count - 1] == 0) count--;
    baton_write_u8(w, count);
    for (size_t i = 0; i < count; i++) baton_write_varint(w, latencies->round_trips_ms[i]);
}

static void read_latencies(baton_reader *r, bt_latencies_frame *latencies) {
    const uint8_t count = baton_read_u8(r);
    r->failed |= count > BT_SLOTS;
    for (size_t i = 0; i < BT_SLOTS; i++)
        latencies->round_trips_ms[i] = i < count ? (uint16_t)baton_read_varint(r) : 0;
}

/* Returns the data that follows the fields. */
static bt_span write_fields(baton_writer *w, const bt_frame *frame) {
    switch (frame->type) {
    case BT_FRAME_ACK: write_ack(w, &frame->ack); break;
    case BT_FRAME_LATENCIES: write_latencies(w, &frame->latencies); break;
    case BT_FRAME_MASTER_ACK: write_master_ack(w, &frame->master_ack); break;
    case BT_FRAME_STATE: return write_state(w, &frame->state);
    case BT_FRAME_INPUT_REPORT: return write_input_report(w, &frame->input_report);
    case BT_FRAME_INPUT_ACK: write_input_ack(w, &frame->input_ack); break;
    case BT_FRAME_STREAM: baton_write_u32(w, frame->stream.offset); return frame->stream.data;
    case BT_FRAME_STREAM_ACK: write_stream_ack(w, &frame->stream_ack); break;
    case BT_FRAME_PING:
    case BT_FRAME_PONG: write_ping(w, &frame->ping, frame->type == BT_FRAME_PONG); break;
    case BT_FRAME_PATH_CHALLENGE:
    case BT_FRAME_PATH_RESPONSE: baton_write_u64(w, frame->challenge); break;
    case BT_FRAME_PEER_PACKET:
    case BT_FRAME_PEER_ACK: return write_peer_packet(w, &frame->peer_packet);
    case BT_FRAME_FRAGMENT: return write_fragment(w, &frame->fragment);
    case BT_FRAME_TIMESTAMP: write_timestamp(w, &frame->timestamp); break;
    case BT_FRAME_FEEDBACK: write_feedback(w, &frame->feedback); break;
    case BT_FRAME_SIZE_REPORT: write_size_report(w, &frame->size_report); break;
    case BT_FRAME_TYPES: break;
    }
    return (bt_span){NULL, 0};
}

static void read_fields(baton_reader *r, bt_frame *frame) {
    switch (frame->type) {
    case BT_FRAME_ACK: read_ack(r, &frame->ack); break;
    case BT_FRAME_LATENCIES: read_latencies(r, &frame->latencies); break;
    case BT_FRAME_MASTER_ACK: read_master_ack(r, &frame->master_ack); break;
    case BT_FRAME_STATE: read_state(r, &frame->state); break;
    case BT_FRAME_INPUT_REPORT: read_input_report(r, &frame->input_report); break;
    case BT_FRAME_INPUT_ACK: read_input_ack(r, &frame->input_ack); break;
    case BT_FRAME_STREAM_ACK: read_stream_ack(r, &frame->stream_ack); break;
    case BT_FRAME_STREAM:
        frame->stream.offset = baton_read_u32(r);
        frame->stream.data = read_remainder(r, BT_BODY_MAX_BYTES);
        break;
    case BT_FRAME_PING:
    case BT_FRAME_PONG: read_ping(r, &frame->ping, frame->type == BT_FRAME_PONG); break;
    case BT_FRAME_PATH_CHALLENGE:
    case BT_FRAME_PATH_RESPONSE: frame->challenge = baton_read_u64(r); break;
    case BT_FRAME_PEER_PACKET:
        read_peer_packet(r, &frame->peer_packet, BT_PEER_PACKET_MAX_BYTES);
        break;
    case BT_FRAME_PEER_ACK: read_peer_packet(r, &frame->peer_packet, BT_PEER_ACK_MAX_BYTES); break;
    case BT_FRAME_FRAGMENT: read_fragment(r, &frame->fragment); break;
    case BT_FRAME_TIMESTAMP: read_timestamp(r, &frame->timestamp); break;
    case BT_FRAME_FEEDBACK: read_feedback(r, &frame->feedback); break;
    case BT_FRAME_SIZE_REPORT: read_size_report(r, &frame->size_report); break;
    case BT_FRAME_TYPES: break;
    }
}

bool bt_frame_write(baton_writer *w, const bt_frame *frame) {
    uint8_t buffer[FIELDS_MAX_BYTES];
    baton_writer fields = baton_writer_on(buffer, sizeof buffer);
    const bt_span data = write_fields(&fields, frame);
    const bt_span private_data =
        frame->type == BT_FRAME_STATE ? frame->state.private_data : (bt_span){0};

    baton_writer copy = *w;
    baton_write_u8(&copy, (uint8_t)frame->type);
    baton_write_varint(&copy, (uint32_t)(fields.size + private_data.size + data.size));
    baton_write_bytes(&copy, buffer, fields.size);
    baton_write_bytes(&copy, private_data.data, private_data.size);
    baton_write_bytes(&copy, data.data, data.size);
    if (!copy.failed) *w = copy;
    return !copy.failed;
}

void bt_frame_mark_last(baton_writer *w, uint8_t *last_frame) {
    uint8_t *length = last_frame + 1;
    baton_reader r = baton_reader_on(length, (size_t)(w->data + w->size - length));
    baton_read_varint(&r);
    *last_frame |= TYPE_IS_LAST;
    w->size -= (size_t)(r.data - length);
    memmove(length, r.data, r.left);
}

void bt_frame_write_padding(baton_writer *w) {
    baton_write_u8(w, TYPE_IS_LAST); /* type 0, which is never assigned */
    memset(w->data + w->size, 0, w->capacity - w->size);
    w->size = w->capacity;
}

bool bt_frame_read(baton_reader *r, bt_frame *frame) {
    while (r->left > 0) {
        const uint8_t first_byte = baton_read_u8(r), type = first_byte % TYPE_IS_LAST;
        const size_t size = first_byte & TYPE_IS_LAST ? r->left : baton_read_varint(r);
        baton_reader fields = baton_reader_on(baton_read_span(r, size), size);
        if (r->failed) return false;
        if (type == 0 || type >= BT_FRAME_TYPES) continue;
        frame->type = (bt_frame_type)type;
        read_fields(&fields, frame);
        r->failed = fields.failed;
        return !r->failed;
    }
    return false;
}
