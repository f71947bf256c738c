/* Encodes and decodes peer packets and message headers. */
#include "client/core/messages/peer_packet.h"

enum { WORDS_MAX = 3 + BT_LANES, ACK_HEADER_BYTES = 18, WINDOW_UNIT_SEGMENTS = 4 };
enum { HAS_OBJECT = 1, IS_REQUEST = 2, IS_REPLY = 4 };

_Static_assert(BT_MESSAGE_HEADER_MAX_BYTES + BATON_MAX_UNRELIABLE <= BT_SEGMENT_BYTES,
               "an unreliable message must fit one peer packet");
_Static_assert(ACK_HEADER_BYTES + BT_WINDOW_SEGMENTS / 8 <= BT_PEER_ACK_MAX_BYTES,
               "one ack must cover BT_WINDOW_SEGMENTS");

/* Lists the 32-bit fields of the packet's kind in wire order, and returns their count. */
static size_t list_words(bt_peer_packet *peer_packet, uint32_t *words[WORDS_MAX]) {
    words[0] = &peer_packet->sequence;
    words[1] = &peer_packet->timestamp;
    switch (peer_packet->kind) {
    case BT_PEER_PACKET_UNRELIABLE: return 0;
    case BT_PEER_PACKET_INIT_ACK: return 1;
    case BT_PEER_PACKET_SEGMENT: return 2;
    case BT_PEER_PACKET_FENCED_SEGMENT: words[2] = &peer_packet->fence; return 3;
    case BT_PEER_PACKET_INIT:
        for (unsigned lane = 0; lane < BT_LANES; lane++)
            words[1 + lane] = &peer_packet->initial_sequences[lane];
        words[1 + BT_LANES] = &peer_packet->reset_reason;
        words[2 + BT_LANES] = &peer_packet->segment_count;
        return WORDS_MAX;
    default:
        words[2] = &peer_packet->delay;
        words[3] = &peer_packet->cost;
        return 4;
    }
}

void bt_peer_packet_write(bt_outgoing_peer_packet *out, bt_peer_packet peer_packet) {
    baton_writer w = baton_writer_on(out->data, sizeof out->data);
    baton_write_u8(&w, (uint8_t)(peer_packet.kind * BT_LANES + peer_packet.lane));
    uint32_t *words[WORDS_MAX];
    const size_t count = list_words(&peer_packet, words);
    for (size_t i = 0; i < count; i++) baton_write_u32(&w, *words[i]);
    if (peer_packet.kind >= BT_PEER_PACKET_ACK)
        baton_write_u8(&w, (uint8_t)(peer_packet.receive_window / WINDOW_UNIT_SEGMENTS));
    baton_write_bytes(&w, peer_packet.payload.data, peer_packet.payload.size);
    out->size = w.size;
    out->is_ack = peer_packet.kind >= BT_PEER_PACKET_INIT_ACK;
    out->is_unreliable = peer_packet.kind == BT_PEER_PACKET_UNRELIABLE;
    out->to = (bt_member_mask){0};
}

bool bt_peer_packet_read(bt_span bytes, bool is_ack, bt_peer_packet *peer_packet) {
    baton_reader r = baton_reader_on(bytes.data, bytes.size);
    const unsigned first = baton_read_u8(&r);
    if (first / BT_LANES > BT_PEER_PACKET_ACK_FULL) return false;
    *peer_packet =
        (bt_peer_packet){.kind = (bt_peer_packet_kind)(first / BT_LANES), .lane = first % BT_LANES};
    uint32_t *words[WORDS_MAX];
    const size_t count = list_words(peer_packet, words);
    for (size_t i = 0; i < count; i++) *words[i] = baton_read_u32(&r);
    if (peer_packet->kind >= BT_PEER_PACKET_ACK)
        peer_packet->receive_window = baton_read_u8(&r) * (uint32_t)WINDOW_UNIT_SEGMENTS;
    peer_packet->payload = (bt_span){r.data, r.left};
    return !r.failed && r.left <= BT_SEGMENT_BYTES &&
           peer_packet->receive_window <= BT_WINDOW_SEGMENTS &&
           is_ack == (peer_packet->kind >= BT_PEER_PACKET_INIT_ACK);
}

void bt_message_header_write(baton_writer *w, const bt_message_header *header) {
    unsigned flags = header->object ? HAS_OBJECT : 0;
    if (header->correlation_id) flags |= header->is_reply ? IS_REPLY : IS_REQUEST;
    const uint32_t head[] = {flags, header->type, header->tick, header->size};
    for (size_t i = 0; i < 4; i++) baton_write_varint(w, head[i]);
    if (header->object) baton_write_u64(w, header->object);
    if (header->correlation_id) baton_write_u32(w, header->correlation_id);
}

bool bt_message_header_read(baton_reader *r, bt_message_header *header) {
    uint32_t head[4];
    for (size_t i = 0; i < 4; i++) head[i] = baton_read_varint(r);
    const uint32_t flags = head[0], type = head[1];
    *header = (bt_message_header){.type = (uint16_t)type,
                                  .tick = head[2],
                                  .size = head[3],
                                  .is_reply = (flags & IS_REPLY) != 0};
    if (flags & HAS_OBJECT) header->object = baton_read_u64(r);
    if (flags & (IS_REQUEST | IS_REPLY)) header->correlation_id = baton_read_u32(r);
    return !r->failed && flags <= (IS_REPLY | HAS_OBJECT) && type <= UINT16_MAX &&
           header->size <= BATON_MAX_MESSAGE;
}
