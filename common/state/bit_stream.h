/* Bounded bit streams, least significant bit first. */
#ifndef BT_BIT_STREAM_H
#define BT_BIT_STREAM_H

#include "common/base/types.h"

#include <string.h>

enum { BT_BIT_WRITER_PADDING_BYTES = 8, BT_BITS_MAX = 56 /* in one read or write */ };

/* Compilers turn these expressions into one load or store, byte-swapped if necessary. */
static inline uint32_t bt_load_u32(const uint8_t *bytes) {
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static inline uint64_t bt_load_u64(const uint8_t *bytes) {
    return bt_load_u32(bytes) | (uint64_t)bt_load_u32(bytes + 4) << 32;
}

static inline void bt_store_u16(uint8_t *bytes, uint16_t value) {
    const uint8_t ordered[] = {(uint8_t)value, (uint8_t)(value >> 8)};
    memcpy(bytes, ordered, sizeof ordered);
}

static inline void bt_store_u32(uint8_t *bytes, uint32_t value) {
    const uint8_t ordered[] = {(uint8_t)value, (uint8_t)(value >> 8), (uint8_t)(value >> 16),
                               (uint8_t)(value >> 24)};
    memcpy(bytes, ordered, sizeof ordered);
}

static inline void bt_store_u64(uint8_t *bytes, uint64_t value) {
    const uint8_t ordered[] = {(uint8_t)value,         (uint8_t)(value >> 8),
                               (uint8_t)(value >> 16), (uint8_t)(value >> 24),
                               (uint8_t)(value >> 32), (uint8_t)(value >> 40),
                               (uint8_t)(value >> 48), (uint8_t)(value >> 56)};
    memcpy(bytes, ordered, sizeof ordered);
}

/* `count` is below 64. */
static inline uint64_t bt_make_low_mask(unsigned count) {
    return (UINT64_C(1) << count) - 1;
}

static inline unsigned bt_count_set_bits(uint64_t bits) {
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    bits -= bits >> 1 & ones * 0x55;
    bits = (bits & ones * 0x33) + (bits >> 2 & ones * 0x33);
    return (unsigned)(((bits + (bits >> 4)) & ones * 0x0F) * ones >> 56);
}

/* `size` stops at `capacity`, which signals overflow. `data` has BT_BIT_WRITER_PADDING_BYTES more.
 */
typedef struct bt_bit_writer {
    uint8_t *data;
    size_t capacity, size; /* in whole bytes */
    uint64_t pending;
    unsigned pending_count; /* below 8 */
} bt_bit_writer;

/* `value` must fit in `count` bits. */
static inline void bt_write_bits(bt_bit_writer *w, uint64_t value, unsigned count) {
    const uint64_t word = w->pending | value << w->pending_count;
    const unsigned total = w->pending_count + count;
    uint8_t *next = w->data + w->size;
    w->size = w->size + total / 8 < w->capacity ? w->size + total / 8 : w->capacity;
    w->pending = word >> (total & ~7U);
    w->pending_count = total % 8;
    bt_store_u64(next, word);
}

/* Exp-Golomb: n zeros, a one, then the low n bits of `value` + 1, whose top bit is bit n. */
static inline void bt_write_golomb(bt_bit_writer *w, uint32_t value) {
    const unsigned zeros = bt_get_bit_length((value + 1) >> 1);
    bt_write_bits(w, (((value + 1) & bt_make_low_mask(zeros)) << 1 | 1) << zeros, 2 * zeros + 1);
}

/* Reads zeros past the end, so the caller checks `position` afterwards. */
typedef struct bt_bit_reader {
    bt_span bytes;
    size_t position; /* in bits */
    uint64_t tail;   /* the last bytes, at most 8, at the top of the word */
} bt_bit_reader;

static inline bt_bit_reader bt_bit_reader_make(bt_span bytes) {
    bt_bit_reader r = {.bytes = bytes};
    if (bytes.size >= sizeof r.tail) r.tail = bt_load_u64(bytes.data + bytes.size - sizeof r.tail);
    else
        for (size_t i = 0; i < bytes.size; i++)
            r.tail = r.tail >> 8 | (uint64_t)bytes.data[i] << 56;
    return r;
}

/* Returns at least the next BT_BITS_MAX bits, without consuming them. */
static inline uint64_t bt_peek_bits(const bt_bit_reader *r) {
    const size_t offset = r->position / 8;
    if (offset + sizeof r->tail <= r->bytes.size)
        return bt_load_u64(r->bytes.data + offset) >> r->position % 8;
    return offset < r->bytes.size ? r->tail >> (r->position + 64 - 8 * r->bytes.size) : 0;
}

/* `count` is at most 32. */
static inline uint32_t bt_read_bits(bt_bit_reader *r, unsigned count) {
    const uint64_t bits = bt_peek_bits(r) & bt_make_low_mask(count);
    r->position += count;
    return (uint32_t)bits;
}

/* Reads zeros up to and including a one, or `max_count` zeros. Returns the number of zeros. */
static inline unsigned bt_read_unary(bt_bit_reader *r, unsigned max_count) {
    const unsigned count = bt_count_trailing_zeros(bt_peek_bits(r) | UINT64_C(1) << max_count);
    r->position += count + (count < max_count);
    return count;
}

/* Returns 65535 or more, which no caller accepts, if there are too many zeros. */
static inline uint32_t bt_read_golomb(bt_bit_reader *r) {
    const unsigned zeros = bt_read_unary(r, 16);
    return (1U << zeros | bt_read_bits(r, zeros)) - 1;
}

#endif
