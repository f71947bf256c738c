/* What a browser sends in STUN, DTLS, SCTP, HTTP and WebSocket, for tests and fuzz seeds. */
#ifndef TESTS_WEB_MESSAGES_H
#define TESTS_WEB_MESSAGES_H

#include "common/base/types.h"
#include "common/wire/web.h"
#include "server/web/network_order.h"

enum { SCTP_DATA = 0, SCTP_INIT = 1, SCTP_INIT_ACK = 2, SCTP_SACK = 3, SCTP_HEARTBEAT = 4 };
enum { SCTP_HEARTBEAT_ACK = 5, SCTP_ABORT = 6, SCTP_COOKIE_ECHO = 10, SCTP_COOKIE_ACK = 11 };
enum { SCTP_FORWARD_TSN = 192, SCTP_HEADER_BYTES = 12 };
enum { SCTP_MIDDLE = 4, SCTP_LAST = 5, SCTP_FIRST = 6, SCTP_WHOLE = 7 }; /* unordered DATA flags */

enum { FRAME_FINAL = 0x80, FRAME_CONTINUATION = 0, FRAME_TEXT = 1, FRAME_BINARY = 2 };
enum { FRAME_CLOSE = 8, FRAME_PING = 9, FRAME_PONG = 10 };

/* Without the final empty line. The key is the example of RFC 6455. */
#define UPGRADE_REQUEST                                                                            \
    "GET /baton HTTP/1.1\r\nHost: relay\r\nUpgrade: websocket\r\nConnection: keep-alive, "         \
    "Upgrade\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n"      \
    "Sec-WebSocket-Protocol: baton\r\n"

static inline bt_span get_written(const baton_writer *w) {
    return (bt_span){w->data, w->size};
}

static inline void write_zeros(baton_writer *w, size_t count) {
    while (count--) baton_write_u8(w, 0);
}

/* A binding request with a USERNAME and then another attribute of `filler_bytes`. */
static inline void write_stun_request(baton_writer *w, const char *username, size_t filler_bytes) {
    const size_t length = strlen(username), padding = bt_get_padding_bytes(length);
    bt_write_be16(w, 1);
    bt_write_be16(w, 4 + length + padding + 4 + filler_bytes);
    bt_write_be32(w, 0x2112A442);
    baton_write_bytes(w, "transaction1", 12);
    bt_write_be16(w, 6);
    bt_write_be16(w, length);
    baton_write_bytes(w, username, length);
    write_zeros(w, padding);
    bt_write_be16(w, 0x8022);
    bt_write_be16(w, filler_bytes);
    write_zeros(w, filler_bytes);
}

/* A record with the first `fragment_bytes` of a ClientHello of zeros, and so without a cookie. */
static inline void write_dtls_hello(baton_writer *w, uint32_t message_bytes,
                                    uint32_t fragment_bytes) {
    baton_write_bytes(w, "\x16\xFE\xFD", 3);
    write_zeros(w, 8);
    bt_write_be16(w, 12 + fragment_bytes);
    baton_write_u8(w, 1);
    bt_write_big_endian(w, message_bytes, 3);
    write_zeros(w, 5);
    bt_write_big_endian(w, fragment_bytes, 3);
    write_zeros(w, fragment_bytes);
}

/* Leaves the checksum 0. */
static inline void write_sctp_header(baton_writer *w, uint32_t tag) {
    bt_write_be16(w, BT_WEBRTC_SCTP_PORT);
    bt_write_be16(w, BT_WEBRTC_SCTP_PORT);
    bt_write_be32(w, tag);
    bt_write_be32(w, 0);
}

/* The chunk's value is `word_count` 32-bit words and then `data`. */
static inline void write_sctp_chunk(baton_writer *w, uint8_t type, uint8_t flags,
                                    const uint32_t *words, size_t word_count, bt_span data) {
    baton_write_u8(w, type);
    baton_write_u8(w, flags);
    bt_write_be16(w, 4 + 4 * word_count + data.size);
    for (size_t i = 0; i < word_count; i++) bt_write_be32(w, words[i]);
    baton_write_bytes(w, data.data, data.size);
    write_zeros(w, bt_get_padding_bytes(data.size));
}

/* A whole packet. */
static inline void write_sctp_init(baton_writer *w, uint32_t tag, uint32_t first_tsn) {
    write_sctp_header(w, 0);
    write_sctp_chunk(w, SCTP_INIT, 0, (uint32_t[]){tag, 1 << 20, UINT32_MAX, first_tsn}, 4,
                     (bt_span){0});
}

/* A whole packet. */
static inline void write_sctp_cookie_echo(baton_writer *w, uint32_t peer_tag) {
    write_sctp_header(w, peer_tag);
    write_sctp_chunk(w, SCTP_COOKIE_ECHO, 0, (uint32_t[]){0}, 1, (bt_span){0});
}

static inline void write_sctp_data(baton_writer *w, uint32_t tsn, uint8_t flags, bt_span data) {
    write_sctp_chunk(w, SCTP_DATA, flags, (uint32_t[]){tsn, 0, 53}, 3, data);
}

/* A masked frame of under 64 KiB. */
static inline void write_websocket_frame(baton_writer *w, uint8_t first_byte, bt_span payload) {
    static const uint8_t mask[] = {1, 2, 3, 4};
    baton_write_u8(w, first_byte);
    baton_write_u8(w, (uint8_t)(0x80 | bt_min_u64(payload.size, 126)));
    if (payload.size >= 126) bt_write_be16(w, payload.size);
    baton_write_bytes(w, mask, sizeof mask);
    for (size_t i = 0; i < payload.size; i++) baton_write_u8(w, payload.data[i] ^ mask[i % 4]);
}

#endif
