/* Coalesces frames into data packets. */
#include "common/netchan/packet_builder.h"

enum {
    /* Body space that stream data leaves for its frame header and a STREAM_ACK without ranges. */
    STREAM_RESERVE_BYTES = 23,
    /* The same for a fragment's data, for its frame header and a TIMESTAMP. */
    FRAGMENT_RESERVE_BYTES = 17
};

static size_t get_overhead_bytes(const bt_packet_builder *builder) {
    return bt_packet_protection_get_header_size(&builder->netchan->protection) + BT_TAG_BYTES;
}

static void reset_body(bt_packet_builder *builder, size_t capacity) {
    const size_t header_size = bt_packet_protection_get_header_size(&builder->netchan->protection);
    builder->body = baton_writer_on(builder->packet + header_size, capacity);
    builder->last_frame = NULL;
}

void bt_packet_builder_begin(bt_packet_builder *builder, bt_netchan *netchan,
                             size_t max_packet_bytes,
                             void (*send)(void *context, const uint8_t *packet, size_t size),
                             void *context, bt_time now) {
    builder->netchan = netchan;
    builder->now = now;
    builder->send = send;
    builder->trace = NULL;
    builder->context = context;
    builder->master_delay_us = 0;
    builder->low_priority = builder->has_frames = false;
    reset_body(builder,
               (size_t)bt_min_u64(max_packet_bytes, bt_netchan_get_max_packet_bytes(netchan)) -
                   get_overhead_bytes(builder));
}

static void seal_and_send(bt_packet_builder *builder) {
    if (builder->last_frame) bt_frame_mark_last(&builder->body, builder->last_frame);
    const size_t size = bt_netchan_seal_packet(builder->netchan, builder->low_priority,
                                               builder->packet, builder->body.size, builder->now);
    if (size > 0) builder->send(builder->context, builder->packet, size);
    reset_body(builder, builder->body.capacity);
}

void bt_packet_builder_send(bt_packet_builder *builder) {
    if (bt_path_mtu_allows_packet(&builder->netchan->mtu,
                                  builder->body.size + get_overhead_bytes(builder)))
        seal_and_send(builder);
    else reset_body(builder, builder->body.capacity);
}

bool bt_packet_builder_try_add(bt_packet_builder *builder, const bt_frame *frame) {
    uint8_t *start = builder->body.data + builder->body.size;
    if (!bt_frame_write(&builder->body, frame)) return false;
    builder->last_frame = start;
    if (builder->trace) builder->trace(builder->context, frame);
    builder->has_frames = true;
    return true;
}

static void add_to_next_packet(bt_packet_builder *builder, const bt_frame *frame) {
    bt_packet_builder_send(builder);
    bt_packet_builder_try_add(builder, frame);
}

static void add_fragments(bt_packet_builder *builder, bt_span encoded) {
    bt_netchan *netchan = builder->netchan;
    bt_frame frame = {BT_FRAME_FRAGMENT,
                      .fragment = bt_netchan_split_frame(
                          netchan, encoded.size, builder->body.capacity - FRAGMENT_RESERVE_BYTES)};
    bt_fragment_frame *fragment = &frame.fragment;
    const bool has_parity = bt_pacer_needs_parity(&netchan->pacer, fragment->count, builder->now);
    const size_t count =
        fragment->count + (has_parity ? bt_fragment_get_parity_count(fragment) : 0);
    for (; fragment->index < count; fragment->index++) {
        uint8_t parity[BT_PACKET_MAX_BYTES];
        fragment->data = bt_fragment_get_data(fragment, encoded.data, parity);
        if (!bt_packet_builder_try_add(builder, &frame)) add_to_next_packet(builder, &frame);
    }
}

static void add_overflowing_frame(bt_packet_builder *builder, const bt_frame *frame) {
    uint8_t encoded[BT_PACKED_STATE_MAX_BYTES + BT_FRAME_OVERHEAD_MAX_BYTES];
    baton_writer w = baton_writer_on(encoded, sizeof encoded);
    if (!bt_frame_write(&w, frame)) return;
    if (w.size <= builder->body.capacity) {
        add_to_next_packet(builder, frame);
        return;
    }
    if (builder->trace) builder->trace(builder->context, frame);
    add_fragments(builder, (bt_span){encoded, w.size});
}

void bt_packet_builder_add(bt_packet_builder *builder, const bt_frame *frame) {
    if (!bt_packet_builder_try_add(builder, frame)) add_overflowing_frame(builder, frame);
}

void bt_packet_builder_add_state(bt_packet_builder *builder, const bt_frame *frame) {
    const size_t size = builder->body.size + frame->state.private_data.size +
                        frame->state.data.size + get_overhead_bytes(builder);
    bt_timestamp_frame timestamp;
    if (bt_pacer_begin_state(&builder->netchan->pacer, size, &timestamp, builder->now))
        bt_packet_builder_add(builder, &(bt_frame){BT_FRAME_TIMESTAMP, .timestamp = timestamp});
    bt_packet_builder_add(builder, frame);
}

void bt_packet_builder_add_peer_frame(bt_packet_builder *builder, const bt_frame *frame) {
    bt_pacer *pacer = &builder->netchan->pacer;
    if (frame->type == BT_FRAME_PEER_ACK) {
        bt_packet_builder_add(builder, frame);
    } else if (bt_pacer_admit_peer_packet(pacer, frame->peer_packet.data.size, builder->now)) {
        bt_frame timestamp;
        timestamp.type = BT_FRAME_TIMESTAMP;
        if (bt_pacer_begin_peer_packet(pacer, &timestamp.timestamp, builder->now))
            bt_packet_builder_add(builder, &timestamp);
        bt_packet_builder_add(builder, frame);
    }
}

void bt_packet_builder_add_stream(bt_packet_builder *builder) {
    bt_frame frame;
    if (bt_netchan_pop_stream_ack(builder->netchan, &frame)) bt_packet_builder_add(builder, &frame);
    if (bt_netchan_get_deadline(builder->netchan) > builder->now) return;
    const size_t max_data_bytes = builder->body.capacity - STREAM_RESERVE_BYTES;
    while (bt_netchan_next_stream_frame(builder->netchan, &frame, max_data_bytes, builder->now))
        bt_packet_builder_add(builder, &frame);
}

static void send_last_packet(bt_packet_builder *builder) {
    bt_netchan *netchan = builder->netchan;
    bt_frame frame;
    if (bt_netchan_make_feedback(netchan, &frame, builder->now) &&
        bt_packet_builder_try_add(builder, &frame))
        bt_netchan_mark_feedback_sent(netchan, builder->now);
    /* A ping or pong clears low_priority: queueing delay at the relay would inflate the RTT. */
    if (bt_netchan_make_pong(netchan, builder->master_delay_us, &frame, builder->now)) {
        builder->low_priority = false;
        if (bt_packet_builder_try_add(builder, &frame)) bt_netchan_mark_pong_sent(netchan);
    }
    if (bt_netchan_make_ping(netchan, &frame, builder->now)) {
        builder->low_priority = false;
        if (bt_packet_builder_try_add(builder, &frame))
            bt_netchan_mark_ping_sent(netchan, builder->now);
    }
    if (netchan->mtu.report_priority == BT_SIZE_REPORT_PIGGYBACK) {
        frame = bt_path_mtu_make_report(&netchan->mtu, false);
        if (bt_packet_builder_try_add(builder, &frame)) bt_path_mtu_mark_report_sent(&netchan->mtu);
    }
    bt_packet_builder_send(builder);
}

/* Each report has a packet of its own, so that its delivery does not depend on other frames. */
static void send_mtu_probes(bt_packet_builder *builder) {
    bt_path_mtu *mtu = &builder->netchan->mtu;
    size_t padded_bytes;
    const bool is_probe = bt_path_mtu_begin_probe(mtu, &padded_bytes, builder->now);
    if (!is_probe && mtu->report_priority != BT_SIZE_REPORT_RESPONSE) return;
    builder->low_priority = false;
    if (padded_bytes > 0) {
        const size_t capacity = builder->body.capacity;
        reset_body(builder, padded_bytes - get_overhead_bytes(builder));
        bt_frame_write_padding(&builder->body);
        seal_and_send(builder);
        reset_body(builder, capacity);
    }
    const bt_frame frame = bt_path_mtu_make_report(mtu, is_probe);
    bt_packet_builder_try_add(builder, &frame);
    bt_path_mtu_mark_report_sent(mtu);
    bt_packet_builder_send(builder);
}

void bt_packet_builder_end(bt_packet_builder *builder) {
    if (builder->body.size > 0) send_last_packet(builder);
    if (bt_netchan_get_deadline(builder->netchan) <= builder->now) send_mtu_probes(builder);
}
