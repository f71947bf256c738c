/* Estimates the range of recent arrival delays of a stream of ticks. All times are in ticks. */
#ifndef BT_JITTER_ESTIMATOR_H
#define BT_JITTER_ESTIMATOR_H

#include "common/wire/protocol.h"

enum { BT_JITTER_PERIODS = 12 };

/* A zeroed struct has no samples. */
typedef struct bt_jitter_estimator {
    bool has_samples, has_outliers;
    double period_start, first_outlier_time;
    struct {
        double low, high;
    } periods[BT_JITTER_PERIODS]; /* newest first */
    double min_delay;             /* minimum of the recent periods */
    double target_delay;          /* what a buffer must cover; ignores a single spike */
} bt_jitter_estimator;

/* The next sample replaces all earlier ones. */
void bt_jitter_estimator_clear(bt_jitter_estimator *estimator);
/* Adds arrivals with delays from `low` to `high`, relative to any fixed origin. `target_delay`
 * stays within `range` of `min_delay`. Samples outside that range are ignored unless they persist,
 * which means a stalled clock or a changed path and resets the estimator. */
void bt_jitter_estimator_add_sample(bt_jitter_estimator *estimator, double low, double high,
                                    double range, double now, int tick_rate);

static inline double bt_min_double(double a, double b) {
    return a < b ? a : b;
}

static inline double bt_max_double(double a, double b) {
    return a > b ? a : b;
}

static inline double bt_ms_to_ticks(int milliseconds, int tick_rate) {
    return milliseconds * tick_rate / 1000.0;
}

static inline double bt_time_to_ticks(bt_time time, int tick_rate) {
    return (double)(int64_t)time * tick_rate / 1e6; /* the signed conversion is one instruction */
}

#endif
