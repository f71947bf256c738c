/* Big-endian integers for baton_reader and baton_writer, as STUN, DTLS and SCTP encode them. */
#ifndef BT_NETWORK_ORDER_H
#define BT_NETWORK_ORDER_H

#include "baton_bytes.h"

/* `size` is 1 to 4 bytes. */
static inline uint32_t bt_read_big_endian(baton_reader *r, size_t size) {
    const uint8_t *bytes = baton_read_span(r, size);
    uint32_t value = 0;
    for (size_t i = 0; bytes && i < size; i++) value = value << 8 | bytes[i];
    return value;
}

static inline void bt_write_big_endian(baton_writer *w, uint32_t value, size_t size) {
    uint8_t *bytes = baton_write_span(w, size);
    for (size_t i = size; bytes && i > 0; i--, value >>= 8) bytes[i - 1] = (uint8_t)value;
}

static inline uint16_t bt_read_be16(baton_reader *r) {
    return (uint16_t)bt_read_big_endian(r, 2);
}

static inline uint32_t bt_read_be32(baton_reader *r) {
    return bt_read_big_endian(r, 4);
}

static inline void bt_write_be16(baton_writer *w, size_t value) {
    bt_write_big_endian(w, (uint16_t)value, 2);
}

static inline void bt_write_be32(baton_writer *w, uint32_t value) {
    bt_write_big_endian(w, value, 4);
}

/* STUN attributes and SCTP chunks are padded to a multiple of 4 bytes. */
static inline size_t bt_get_padding_bytes(size_t size) {
    return (4 - size % 4) % 4;
}

/* Skips the padding after a value of `size` bytes. The last value may omit it. */
static inline void bt_skip_padding(baton_reader *r, size_t size) {
    const size_t padding = bt_get_padding_bytes(size);
    baton_read_span(r, padding < r->left ? padding : r->left);
}

#endif
