/* Basic types and helpers for every layer: time, byte spans, bit sets and sequence numbers. */
#ifndef BT_TYPES_H
#define BT_TYPES_H

#include "common/base/portability.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Microseconds on a monotonic clock. The clock never reads 0, so 0 can mean "immediately" as a
 * deadline and "unset" as a timestamp. */
typedef uint64_t bt_time;

#define BT_NEVER UINT64_MAX
#define BT_MS(count) ((bt_time)(count)*1000)
#define BT_SECOND_US BT_MS(1000)

/* A cryptographically secure random source, supplied by the caller. */
typedef struct bt_random {
    void (*fill)(void *context, void *bytes, size_t size);
    void *context;
} bt_random;

/* A non-owning view of bytes. */
typedef struct bt_span {
    const uint8_t *data;
    size_t size;
} bt_span;

static inline bool bt_bitset_test(const uint8_t *bits, size_t index) {
    return (bits[index / 8] & (1U << (index % 8))) != 0;
}

static inline void bt_bitset_assign(uint8_t *bits, size_t index, bool value) {
    const unsigned bit = 1U << (index % 8);
    bits[index / 8] = (uint8_t)(value ? bits[index / 8] | bit : bits[index / 8] & ~bit);
}

/* Serial number comparison for ticks and sequence numbers, which may wrap. */
static inline bool bt_sequence_is_after(uint32_t a, uint32_t b) {
    return a != b && a - b < 0x80000000U;
}

static inline uint64_t bt_min_u64(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t bt_max_u64(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

#endif
