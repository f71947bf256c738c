/* A bounds-checked writer and reader for message bodies, little-endian on every platform.
 *
 * Running past the end sets `failed` and makes every later call do nothing or give zero, so check
 * it once, after the last call. Baton's own protocol is written with these. */
#ifndef BATON_BYTES_H
#define BATON_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Baton's own build sets this: inlined at each of its many calls, these would add 40 KB. */
#if defined(BATON_BYTES_NOINLINE) && defined(__GNUC__) && !defined(BT_STANDARD_C)
#define BATON_BYTES_FUNCTION static __attribute__((noinline, unused))
#else
#define BATON_BYTES_FUNCTION static inline
#endif

typedef struct baton_writer {
    uint8_t *data;
    size_t capacity, size;
    bool failed;
} baton_writer;

typedef struct baton_reader {
    const uint8_t *data; /* the next byte */
    size_t left;
    bool failed;
} baton_reader;

static inline baton_writer baton_writer_on(void *buffer, size_t capacity) {
    const baton_writer writer = {(uint8_t *)buffer, capacity, 0, false};
    return writer;
}

static inline baton_reader baton_reader_on(const void *data, size_t size) {
    const baton_reader reader = {(const uint8_t *)data, size, false};
    return reader;
}

/* Room for the next bytes, to be filled in place, or NULL if there is too little. */
static inline uint8_t *baton_write_span(baton_writer *w, size_t size) {
    if (size > w->capacity - w->size) w->failed = true;
    if (w->failed) return NULL;
    uint8_t *span = w->size > 0 ? w->data + w->size : w->data;
    w->size += size;
    return span;
}

/* Raw bytes, whose count both sides know. */
BATON_BYTES_FUNCTION void baton_write_bytes(baton_writer *w, const void *bytes, size_t size) {
    uint8_t *span = baton_write_span(w, size);
    if (span && size > 0) memcpy(span, bytes, size);
}

/* The next bytes without a copy, or NULL if there are too few. */
static inline const uint8_t *baton_read_span(baton_reader *r, size_t size) {
    const uint8_t *span = r->data;
    if (size > r->left) r->failed = true;
    if (r->failed) return NULL;
    if (size > 0) r->data += size;
    r->left -= size;
    return span;
}

BATON_BYTES_FUNCTION void baton_read_bytes(baton_reader *r, void *bytes, size_t size) {
    const uint8_t *span = baton_read_span(r, size);
    if (size == 0) return;
    if (span) memcpy(bytes, span, size);
    else memset(bytes, 0, size);
}

/* The low `size` bytes of an integer, 1 to 8. */
BATON_BYTES_FUNCTION void baton_write_uint(baton_writer *w, uint64_t value, size_t size) {
    uint8_t *span = baton_write_span(w, size);
    for (size_t i = 0; span && i < size; i++, value >>= 8) span[i] = (uint8_t)value;
}

BATON_BYTES_FUNCTION uint64_t baton_read_uint(baton_reader *r, size_t size) {
    const uint8_t *span = baton_read_span(r, size);
    uint64_t value = 0;
    for (size_t i = size; span && i > 0; i--) value = value << 8 | span[i - 1];
    return value;
}

/* baton_write_u8(w, value), baton_read_u8(r), and likewise for each type listed below. */
#define BATON_DEFINE_NUMBER(name, type, bits_type)                                                 \
    static inline void baton_write_##name(baton_writer *w, type value) {                           \
        bits_type bits;                                                                            \
        memcpy(&bits, &value, sizeof bits);                                                        \
        baton_write_uint(w, bits, sizeof bits);                                                    \
    }                                                                                              \
    static inline type baton_read_##name(baton_reader *r) {                                        \
        const bits_type bits = (bits_type)baton_read_uint(r, sizeof(bits_type));                   \
        type value;                                                                                \
        memcpy(&value, &bits, sizeof value);                                                       \
        return value;                                                                              \
    }
BATON_DEFINE_NUMBER(u8, uint8_t, uint8_t)
BATON_DEFINE_NUMBER(u16, uint16_t, uint16_t)
BATON_DEFINE_NUMBER(u32, uint32_t, uint32_t)
BATON_DEFINE_NUMBER(u64, uint64_t, uint64_t)
BATON_DEFINE_NUMBER(i8, int8_t, uint8_t)
BATON_DEFINE_NUMBER(i16, int16_t, uint16_t)
BATON_DEFINE_NUMBER(i32, int32_t, uint32_t)
BATON_DEFINE_NUMBER(i64, int64_t, uint64_t)
BATON_DEFINE_NUMBER(f32, float, uint32_t)
BATON_DEFINE_NUMBER(f64, double, uint64_t)
#undef BATON_DEFINE_NUMBER

/* Seven bits a byte, lowest first: one byte below 128, five at most. */
BATON_BYTES_FUNCTION void baton_write_varint(baton_writer *w, uint32_t value) {
    for (; value >= 0x80; value >>= 7) baton_write_u8(w, (uint8_t)(value | 0x80));
    baton_write_u8(w, (uint8_t)value);
}

BATON_BYTES_FUNCTION uint32_t baton_read_varint(baton_reader *r) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 35; shift += 7) {
        const uint8_t byte = baton_read_u8(r);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80 && value <= UINT32_MAX) return r->failed ? 0 : (uint32_t)value;
    }
    r->failed = true;
    return 0;
}

/* A varint length, then the bytes. */
BATON_BYTES_FUNCTION void baton_write_text(baton_writer *w, const char *text) {
    const size_t size = strlen(text);
    baton_write_varint(w, (uint32_t)size);
    baton_write_bytes(w, text, size);
}

/* Fails, leaving "", if the text holds a zero byte or does not fit `capacity` (at least 1). */
BATON_BYTES_FUNCTION void baton_read_text(baton_reader *r, char *text, size_t capacity) {
    const size_t size = baton_read_varint(r);
    const uint8_t *span = baton_read_span(r, size);
    text[0] = '\0';
    if (!span || size >= capacity || memchr(span, 0, size)) {
        r->failed = true;
        return;
    }
    memcpy(text, span, size);
    text[size] = '\0';
}

#undef BATON_BYTES_FUNCTION
#endif
