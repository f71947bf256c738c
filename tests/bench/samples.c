/* A list of duration samples, and its percentiles. */
#include "tests/bench/samples.h"

#include <stdlib.h>

enum { INITIAL_CAPACITY = 1 << 18, DIGITS = 6 };

void samples_reserve_capacity(samples *s) {
    if (s->count < s->capacity) return;
    s->capacity = s->capacity ? 2 * s->capacity : INITIAL_CAPACITY;
    s->ns = reallocarray(s->ns, s->capacity, sizeof *s->ns);
    if (!s->ns) abort();
}

void samples_add(samples *s, uint64_t ns) {
    samples_reserve_capacity(s);
    s->ns[s->count++] = ns;
}

static int compare_samples(const void *a, const void *b) {
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static double get_percentile_us(const samples *s, size_t percent) {
    const size_t rank = (s->count * percent + 99) / 100;
    return (double)s->ns[rank - 1] / 1e3;
}

void samples_write(bt_json *json, const char *key, samples *s) {
    bt_json_open(json, key, '{');
    bt_json_write_unsigned(json, "count", s->count);
    if (s->count > 0) {
        qsort(s->ns, s->count, sizeof *s->ns, compare_samples);
        bt_json_write_number(json, "p50", get_percentile_us(s, 50), DIGITS);
        bt_json_write_number(json, "p99", get_percentile_us(s, 99), DIGITS);
        bt_json_write_number(json, "max", get_percentile_us(s, 100), DIGITS);
    }
    bt_json_close(json, '}');
}
