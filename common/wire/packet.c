/* Encodes and decodes packet headers and handshake packets. */
#include "common/wire/packet.h"

#include "baton_bytes.h"

_Static_assert(1 + BT_HANDSHAKE_REPLY_BYTES <= BT_HANDSHAKE_INIT_BYTES,
               "HANDSHAKE_RESPONSE must not be larger than HANDSHAKE_INIT");

size_t bt_packet_write(const bt_packet *packet, uint8_t *out) {
    baton_writer w = baton_writer_on(out, BT_HANDSHAKE_INIT_BYTES);
    baton_write_u8(&w, (uint8_t)packet->type);
    switch (packet->type) {
    case BT_PACKET_RELAY_DATA:
        out[0] |= (uint8_t)((packet->counter & BT_RELAY_COUNTER_MASK) >> 8);
        baton_write_u8(&w, (uint8_t)packet->counter);
        break;
    case BT_PACKET_HANDSHAKE_INIT:
        baton_write_u8(&w, packet->version);
        baton_write_bytes(&w, packet->ephemeral, BT_KEY_BYTES);
        baton_write_bytes(&w, packet->cookie, BT_COOKIE_BYTES);
        memset(out + w.size, 0, BT_HANDSHAKE_INIT_BYTES - w.size);
        return BT_HANDSHAKE_INIT_BYTES;
    case BT_PACKET_COOKIE_REPLY:
        baton_write_bytes(&w, packet->ephemeral, BT_ECHO_BYTES);
        baton_write_bytes(&w, packet->cookie, BT_COOKIE_BYTES);
        break;
    case BT_PACKET_HANDSHAKE_RESPONSE:
        baton_write_bytes(&w, packet->reply, BT_HANDSHAKE_REPLY_BYTES);
        break;
    case BT_PACKET_DATA:
    case BT_PACKET_LOW_PRIORITY_DATA:
        baton_write_u32(&w, packet->session_id);
        baton_write_u32(&w, packet->counter);
        break;
    case BT_PACKET_HANDSHAKE_REJECT:
        baton_write_bytes(&w, packet->ephemeral, BT_ECHO_BYTES);
        baton_write_u8(&w, (uint8_t)packet->reason);
        break;
    case BT_PACKET_UNKNOWN_SESSION: baton_write_u32(&w, packet->session_id); break;
    }
    return w.size;
}

bool bt_packet_read(const uint8_t *data, size_t size, bt_packet *packet) {
    baton_reader r = baton_reader_on(data, size);
    const uint32_t first_byte = baton_read_u8(&r);
    *packet = (bt_packet){.type = (bt_packet_type)bt_min_u64(first_byte, BT_PACKET_RELAY_DATA)};
    switch (packet->type) {
    case BT_PACKET_RELAY_DATA:
        packet->counter = (first_byte << 8 | baton_read_u8(&r)) & BT_RELAY_COUNTER_MASK;
        r.failed |= r.left < BT_TAG_BYTES;
        break;
    case BT_PACKET_HANDSHAKE_INIT:
        packet->version = baton_read_u8(&r);
        packet->ephemeral = baton_read_span(&r, BT_KEY_BYTES);
        packet->cookie = baton_read_span(&r, BT_COOKIE_BYTES);
        r.failed |= size < BT_HANDSHAKE_INIT_BYTES;
        break;
    case BT_PACKET_COOKIE_REPLY:
        packet->ephemeral = baton_read_span(&r, BT_ECHO_BYTES);
        packet->cookie = baton_read_span(&r, BT_COOKIE_BYTES);
        break;
    case BT_PACKET_HANDSHAKE_RESPONSE:
        packet->reply = baton_read_span(&r, BT_HANDSHAKE_REPLY_BYTES);
        break;
    case BT_PACKET_DATA:
    case BT_PACKET_LOW_PRIORITY_DATA:
        packet->session_id = baton_read_u32(&r);
        packet->counter = baton_read_u32(&r);
        r.failed |= r.left < BT_TAG_BYTES;
        break;
    case BT_PACKET_HANDSHAKE_REJECT:
        packet->ephemeral = baton_read_span(&r, BT_ECHO_BYTES);
        packet->reason = (baton_result)baton_read_u8(&r);
        r.failed |= packet->reason == BATON_OK;
        break;
    case BT_PACKET_UNKNOWN_SESSION: packet->session_id = baton_read_u32(&r); break;
    default: return false;
    }
    return !r.failed && size <= BT_PACKET_MAX_BYTES;
}

bt_noise_first_message bt_packet_get_first_message(const uint8_t ephemeral[BT_KEY_BYTES]) {
    static const uint8_t prologue[] = {'b', 'a', 't', 'o', 'n', BT_PROTOCOL_VERSION};
    return (bt_noise_first_message){{prologue, sizeof prologue}, ephemeral, {prologue, 0}};
}
