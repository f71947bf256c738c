/* The libraries' only use of compiler extensions. Each has a standard C11 path, which
 * BT_STANDARD_C selects on any compiler. */
#ifndef BT_PORTABILITY_H
#define BT_PORTABILITY_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(BT_STANDARD_C)
#define BT_HAS_GNU_EXTENSIONS 1
#if defined(__MINGW32__) && !defined(__clang__) /* its `printf` is the old one, without %zu */
#define BT_PRINTF(format_index)                                                                    \
    __attribute__((format(gnu_printf, format_index, (format_index) + 1)))
#else
#define BT_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#endif
#else
#define BT_HAS_GNU_EXTENSIONS 0
#define BT_PRINTF(format_index)
#endif

/* `bits` must not be 0. */
static inline unsigned bt_count_trailing_zeros(uint64_t bits) {
#if BT_HAS_GNU_EXTENSIONS
    return (unsigned)__builtin_ctzll(bits);
#else
    unsigned count = 0;
    for (; (bits & 1) == 0; bits >>= 1) count++;
    return count;
#endif
}

/* The position of the highest set bit, from 1; 0 for 0. */
static inline unsigned bt_get_bit_length(uint64_t bits) {
#if BT_HAS_GNU_EXTENSIONS
    return bits ? 64U - (unsigned)__builtin_clzll(bits) : 0;
#else
    unsigned length = 0;
    for (; bits; bits >>= 1) length++;
    return length;
#endif
}

enum { BT_CACHE_LINE_BYTES = 64 };

/* Prefetches `size` bytes. Data that is used once per frame is usually evicted between uses, and
 * prefetching all of it lets the cache misses overlap. */
static inline void bt_prefetch(const void *start, size_t size) {
#if BT_HAS_GNU_EXTENSIONS
    const char *bytes = start;
    for (size_t offset = 0; offset < size; offset += BT_CACHE_LINE_BYTES)
        __builtin_prefetch(bytes + offset);
    if (size > 0) __builtin_prefetch(bytes + size - 1);
    __asm__ volatile(""); /* without a side effect, gcc removes calls to this function */
#else
    (void)start;
    (void)size;
#endif
}

#endif
