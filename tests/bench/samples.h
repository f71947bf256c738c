/* A list of duration samples, and its percentiles. */
#ifndef BENCH_SAMPLES_H
#define BENCH_SAMPLES_H

#include "client/tool/output.h"

typedef struct samples {
    uint64_t *ns;
    size_t count, capacity;
} samples;

void samples_reserve_capacity(samples *s);
void samples_add(samples *s, uint64_t ns);
/* Writes an object with count, and p50, p99 and max in microseconds. */
void samples_write(bt_json *json, const char *key, samples *s);

#endif
