/* Seeded pseudorandom numbers, so that test failures are reproducible. */
#ifndef TESTS_RANDOM_H
#define TESTS_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *seed) {
    uint64_t z = *seed += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
}

static inline uint32_t random_below(uint64_t *seed, uint32_t bound) {
    return (uint32_t)(((random_next(seed) >> 32) * bound) >> 32);
}

static inline bool random_chance(uint64_t *seed, double probability) {
    return (double)(random_next(seed) >> 11) < probability * 0x1p53;
}

/* Matches bt_random's callback, with the seed as its context. */
static inline void random_fill(void *seed, void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) ((uint8_t *)bytes)[i] = (uint8_t)random_next(seed);
}

#endif
