/* A histogram with fixed buckets. Values are millionths of the exported unit. */
#ifndef BT_HISTOGRAM_H
#define BT_HISTOGRAM_H

#include <stddef.h>
#include <stdint.h>

enum { BT_HISTOGRAM_BOUNDS = 13, BT_HISTOGRAM_SCALE = 1000000 };

typedef struct bt_histogram {
    uint32_t bounds[BT_HISTOGRAM_BOUNDS];     /* inclusive, ascending */
    uint64_t counts[BT_HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last is unbounded */
    uint64_t sum;
} bt_histogram;

static inline void bt_histogram_add_sample(bt_histogram *histogram, uint64_t value) {
    size_t bucket = 0;
    while (bucket < BT_HISTOGRAM_BOUNDS && value > histogram->bounds[bucket]) bucket++;
    histogram->counts[bucket]++;
    histogram->sum += value;
}

#endif
