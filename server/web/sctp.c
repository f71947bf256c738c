/* The part of SCTP that unreliable messages need. Nothing is queued or retransmitted.
 *
 * Baton does its own loss recovery and congestion control. So each SACK acknowledges the highest
 * TSN received, which keeps the browser from reducing its window and queueing stale packets. DTLS
 * has validated the peer and authenticated each packet, so the state cookie is a constant and
 * received checksums are not verified. */
#include "server/web/sctp.h"

#include "common/wire/web.h"
#include "server/web/network_order.h"

enum chunk_type {
    CHUNK_DATA = 0,
    CHUNK_INIT = 1,
    CHUNK_INIT_ACK = 2,
    CHUNK_SACK = 3,
    CHUNK_HEARTBEAT = 4,
    CHUNK_HEARTBEAT_ACK = 5,
    CHUNK_ABORT = 6,
    CHUNK_SHUTDOWN = 7,
    CHUNK_COOKIE_ECHO = 10,
    CHUNK_COOKIE_ACK = 11,
    CHUNK_FORWARD_TSN = 192
};

enum { FLAG_LAST = 1, FLAG_FIRST = 2, FLAG_UNORDERED = 4, FLAGS_WHOLE = FLAG_FIRST | FLAG_LAST };
enum { PARAMETER_STATE_COOKIE = 7, PARAMETER_FORWARD_TSN_SUPPORTED = 0xC000 };
enum { PROTOCOL_ID_BINARY = 53, STREAM_COUNT = 65535 };

enum {
    CHECKSUM_OFFSET_BYTES = 8,
    COMMON_HEADER_BYTES = 12,
    CHUNK_HEADER_BYTES = 4, /* also of a parameter */
    DATA_FIELDS_BYTES = 12,
    SACK_FIELDS_BYTES = 12,
    INIT_FIELDS_BYTES = 16,
    FRAGMENT_MAX_BYTES =
        BT_SCTP_PACKET_MAX_BYTES - COMMON_HEADER_BYTES - CHUNK_HEADER_BYTES - DATA_FIELDS_BYTES,
    RECEIVE_WINDOW_BYTES = 1 << 20, /* constant, since messages are delivered immediately */
    IMMEDIATE_ACK_BYTES = 1200      /* about a quarter of the smallest initial congestion window */
};

/* ---- Sending ---- */

static baton_writer begin_packet(const bt_sctp *sctp, uint8_t buffer[BT_SCTP_PACKET_MAX_BYTES]) {
    baton_writer w = baton_writer_on(buffer, BT_SCTP_PACKET_MAX_BYTES);
    bt_write_be16(&w, BT_WEBRTC_SCTP_PORT);
    bt_write_be16(&w, BT_WEBRTC_SCTP_PORT);
    bt_write_be32(&w, sctp->remote_tag);
    bt_write_be32(&w, 0);
    return w;
}

static void write_chunk_header(baton_writer *w, enum chunk_type type, unsigned flags,
                               size_t value_bytes) {
    baton_write_u8(w, (uint8_t)type);
    baton_write_u8(w, (uint8_t)flags);
    bt_write_be16(w, CHUNK_HEADER_BYTES + value_bytes);
}

static void send_packet(const bt_sctp *sctp, baton_writer *w) {
    baton_write_uint(w, 0, bt_get_padding_bytes(w->size));
    if (w->failed) return;
    const bt_span packet = {w->data, w->size};
    baton_writer checksum = baton_writer_on(w->data + CHECKSUM_OFFSET_BYTES, sizeof(uint32_t));
    baton_write_u32(&checksum, bt_crc32_compute(sctp->crc_table, packet));
    sctp->callbacks.send_packet(sctp->callbacks.context, packet);
}

static void send_chunk(const bt_sctp *sctp, enum chunk_type type, bt_span value) {
    uint8_t buffer[BT_SCTP_PACKET_MAX_BYTES];
    baton_writer w = begin_packet(sctp, buffer);
    write_chunk_header(&w, type, 0, value.size);
    baton_write_bytes(&w, value.data, value.size);
    send_packet(sctp, &w);
}

static bool has_capacity(const baton_writer *w, size_t value_bytes, size_t reserved_bytes) {
    return w->size + CHUNK_HEADER_BYTES + value_bytes + reserved_bytes <= w->capacity;
}

/* Writes those that leave `reserved_bytes` free. The others stay pending. */
static void write_pending_chunks(bt_sctp *sctp, baton_writer *w, size_t reserved_bytes) {
    if (sctp->is_forward_pending && has_capacity(w, sizeof(uint32_t), reserved_bytes)) {
        write_chunk_header(w, CHUNK_FORWARD_TSN, 0, sizeof(uint32_t));
        bt_write_be32(w, sctp->forward_tsn);
        sctp->is_forward_pending = false;
    }
    if (sctp->is_ack_pending && has_capacity(w, SACK_FIELDS_BYTES, reserved_bytes)) {
        write_chunk_header(w, CHUNK_SACK, 0, SACK_FIELDS_BYTES);
        bt_write_be32(w, sctp->highest_received_tsn);
        bt_write_be32(w, RECEIVE_WINDOW_BYTES);
        bt_write_be32(w, 0); /* no gaps and no duplicates */
        sctp->is_ack_pending = false;
        sctp->unacked_bytes = 0;
    }
}

void bt_sctp_send_ack(bt_sctp *sctp) {
    if (!sctp->is_ack_pending) return;
    uint8_t buffer[BT_SCTP_PACKET_MAX_BYTES];
    baton_writer w = begin_packet(sctp, buffer);
    write_pending_chunks(sctp, &w, 0);
    send_packet(sctp, &w);
}

static void send_fragment(bt_sctp *sctp, unsigned flags, bt_span data) {
    uint8_t buffer[BT_SCTP_PACKET_MAX_BYTES];
    baton_writer w = begin_packet(sctp, buffer);
    write_pending_chunks(sctp, &w, CHUNK_HEADER_BYTES + DATA_FIELDS_BYTES + data.size);
    write_chunk_header(&w, CHUNK_DATA, flags | FLAG_UNORDERED, DATA_FIELDS_BYTES + data.size);
    bt_write_be32(&w, sctp->next_tsn++);
    bt_write_be16(&w, BT_WEBRTC_STREAM_ID);
    bt_write_be16(&w, 0); /* the sequence number of an ordered stream */
    bt_write_be32(&w, PROTOCOL_ID_BINARY);
    baton_write_bytes(&w, data.data, data.size);
    send_packet(sctp, &w);
}

void bt_sctp_send_message(bt_sctp *sctp, bt_span message) {
    if (sctp->state != BT_SCTP_ESTABLISHED) return;
    for (size_t offset = 0; offset < message.size; offset += FRAGMENT_MAX_BYTES) {
        const size_t size = (size_t)bt_min_u64(message.size - offset, FRAGMENT_MAX_BYTES);
        const unsigned flags =
            (offset == 0 ? FLAG_FIRST : 0U) | (offset + size == message.size ? FLAG_LAST : 0U);
        send_fragment(sctp, flags, (bt_span){message.data + offset, size});
    }
}

/* ---- Reassembly ---- */

/* NULL unless the fragment with this TSN is stored. */
static bt_sctp_fragment *find_fragment(bt_sctp *sctp, uint32_t tsn) {
    bt_sctp_fragment *fragment = &sctp->fragments[tsn % BT_SCTP_MAX_FRAGMENTS];
    return fragment->size > 0 && fragment->tsn == tsn ? fragment : NULL;
}

/* A message's fragments have consecutive TSNs. Delivers the message of `tsn` if it is complete. */
static void reassemble_message(bt_sctp *sctp, uint32_t tsn) {
    const bt_sctp_fragment *fragment;
    uint32_t first_tsn = tsn;
    while ((fragment = find_fragment(sctp, first_tsn)) && !(fragment->flags & FLAG_FIRST))
        first_tsn--;

    uint8_t message[BT_PACKET_MAX_BYTES];
    baton_writer w = baton_writer_on(message, sizeof message);
    for (uint32_t next = first_tsn; (fragment = find_fragment(sctp, next)); next++) {
        baton_write_bytes(&w, fragment->data, fragment->size);
        if (!(fragment->flags & FLAG_LAST)) continue;
        for (; first_tsn != next + 1; first_tsn++) find_fragment(sctp, first_tsn)->size = 0;
        if (!w.failed) sctp->callbacks.on_message(sctp->callbacks.context, message, w.size);
        return;
    }
}

static void receive_fragment(bt_sctp *sctp, uint32_t tsn, uint8_t flags, bt_span data) {
    if ((flags & FLAGS_WHOLE) == FLAGS_WHOLE) {
        uint8_t message[BT_PACKET_MAX_BYTES];
        memcpy(message, data.data, data.size);
        sctp->callbacks.on_message(sctp->callbacks.context, message, data.size);
        return;
    }
    bt_sctp_fragment *fragment = &sctp->fragments[tsn % BT_SCTP_MAX_FRAGMENTS];
    fragment->tsn = tsn;
    fragment->size = (uint16_t)data.size;
    fragment->flags = flags;
    memcpy(fragment->data, data.data, data.size);
    reassemble_message(sctp, tsn);
}

/* ---- Receiving ---- */

static void record_tsn(bt_sctp *sctp, uint32_t tsn) {
    if (bt_sequence_is_after(tsn, sctp->highest_received_tsn)) sctp->highest_received_tsn = tsn;
    sctp->is_ack_pending = true;
}

/* Duplicates are delivered: Baton's replay window discards them. */
static void handle_data(bt_sctp *sctp, uint8_t flags, baton_reader *r) {
    const uint32_t tsn = bt_read_be32(r);
    const uint16_t stream_id = bt_read_be16(r);
    bt_read_be16(r); /* the sequence number of an ordered stream */
    const uint32_t protocol_id = bt_read_be32(r);
    if (r->failed) return;
    record_tsn(sctp, tsn);
    sctp->unacked_bytes += CHUNK_HEADER_BYTES + DATA_FIELDS_BYTES + r->left;
    if (stream_id == BT_WEBRTC_STREAM_ID && protocol_id == PROTOCOL_ID_BINARY && r->left > 0 &&
        r->left <= BT_PACKET_MAX_BYTES)
        receive_fragment(sctp, tsn, flags, (bt_span){r->data, r->left});
}

static void handle_forward_tsn(bt_sctp *sctp, baton_reader *r) {
    const uint32_t tsn = bt_read_be32(r);
    if (!r->failed) record_tsn(sctp, tsn);
}

/* Abandons the gaps below the highest TSN that the peer has received, and no chunk in flight. */
static void handle_sack(bt_sctp *sctp, baton_reader *r) {
    const uint32_t cumulative_tsn = bt_read_be32(r);
    bt_read_be32(r); /* the receive window */
    const size_t gap_count = bt_read_be16(r);
    bt_read_be16(r); /* the number of duplicates */
    if (gap_count == 0) return;
    baton_read_span(r, gap_count * 2 * sizeof(uint16_t) - sizeof(uint16_t));
    const uint32_t highest_tsn = cumulative_tsn + bt_read_be16(r);
    if (r->failed || !bt_sequence_is_after(sctp->next_tsn, highest_tsn)) return;
    sctp->forward_tsn = highest_tsn;
    sctp->is_forward_pending = true;
}

static void handle_init(bt_sctp *sctp, baton_reader *r) {
    const uint32_t remote_tag = bt_read_be32(r);
    baton_read_span(r, 2 * sizeof(uint32_t)); /* the receive window and the stream counts */
    const uint32_t first_tsn = bt_read_be32(r);
    if (r->failed || remote_tag == 0 || sctp->state == BT_SCTP_ESTABLISHED) return;
    sctp->state = BT_SCTP_INIT_RECEIVED;
    sctp->remote_tag = remote_tag;
    sctp->highest_received_tsn = first_tsn - 1;

    uint8_t value[INIT_FIELDS_BYTES + 2 * CHUNK_HEADER_BYTES + sizeof(uint32_t)];
    baton_writer w = baton_writer_on(value, sizeof value);
    bt_write_be32(&w, sctp->local_tag);
    bt_write_be32(&w, RECEIVE_WINDOW_BYTES);
    bt_write_be16(&w, STREAM_COUNT);
    bt_write_be16(&w, STREAM_COUNT);
    bt_write_be32(&w, sctp->next_tsn);
    bt_write_be16(&w, PARAMETER_FORWARD_TSN_SUPPORTED);
    bt_write_be16(&w, CHUNK_HEADER_BYTES);
    bt_write_be16(&w, PARAMETER_STATE_COOKIE);
    bt_write_be16(&w, CHUNK_HEADER_BYTES + sizeof(uint32_t));
    bt_write_be32(&w, 0);
    send_chunk(sctp, CHUNK_INIT_ACK, (bt_span){value, w.size});
}

static void handle_chunk(bt_sctp *sctp, uint8_t type, uint8_t flags, baton_reader *r) {
    if (type == CHUNK_COOKIE_ECHO && sctp->state == BT_SCTP_INIT_RECEIVED)
        sctp->state = BT_SCTP_ESTABLISHED;
    if (sctp->state != BT_SCTP_ESTABLISHED) return;
    switch (type) {
    case CHUNK_DATA: handle_data(sctp, flags, r); break;
    case CHUNK_SACK: handle_sack(sctp, r); break;
    case CHUNK_FORWARD_TSN: handle_forward_tsn(sctp, r); break;
    case CHUNK_COOKIE_ECHO: send_chunk(sctp, CHUNK_COOKIE_ACK, (bt_span){0}); break;
    case CHUNK_HEARTBEAT: send_chunk(sctp, CHUNK_HEARTBEAT_ACK, (bt_span){r->data, r->left}); break;
    case CHUNK_ABORT:
    case CHUNK_SHUTDOWN: sctp->state = BT_SCTP_CLOSED; break;
    default: break;
    }
}

void bt_sctp_receive(bt_sctp *sctp, bt_span packet) {
    baton_reader r = baton_reader_on(packet.data, packet.size);
    baton_read_span(&r, 2 * sizeof(uint16_t)); /* the ports */
    const uint32_t tag = bt_read_be32(&r);
    bt_read_be32(&r); /* the checksum */
    for (bool has_responded = false; r.left > 0 && sctp->state != BT_SCTP_CLOSED;) {
        const uint8_t type = baton_read_u8(&r), flags = baton_read_u8(&r);
        const size_t size = (size_t)bt_read_be16(&r) - CHUNK_HEADER_BYTES; /* may wrap, and fail */
        baton_reader value = baton_reader_on(baton_read_span(&r, size), size);
        if (r.failed) break;
        bt_skip_padding(&r, size);
        /* A packet of many such chunks draws only one response. */
        const bool draws_response =
            type == CHUNK_INIT || type == CHUNK_COOKIE_ECHO || type == CHUNK_HEARTBEAT;
        if (draws_response && has_responded) continue;
        has_responded |= draws_response;
        if (type == CHUNK_INIT && tag == 0) handle_init(sctp, &value);
        else if (tag == sctp->local_tag) handle_chunk(sctp, type, flags, &value);
    }
    if (sctp->unacked_bytes >= IMMEDIATE_ACK_BYTES) bt_sctp_send_ack(sctp);
}

void bt_sctp_init(bt_sctp *sctp, const bt_crc32_table *crc_table, uint32_t local_tag,
                  const bt_sctp_callbacks *callbacks) {
    *sctp = (bt_sctp){.callbacks = *callbacks,
                      .crc_table = crc_table,
                      .local_tag = local_tag,
                      .next_tsn = local_tag};
}
