/* Keeps the minimum and maximum delay per period, so that a spike expires with its period. */
#include "client/core/view/jitter_estimator.h"

#include <string.h>

enum {
    PERIOD_MS = 500,
    PERIOD_MIN_TICKS = 16, /* a low tick rate needs longer to sample rare delays */
    MIN_DELAY_PERIODS = 3,
    OUTLIER_TIMEOUT_MS = 250
};

static void reset_periods(bt_jitter_estimator *estimator, double low, double high, double now) {
    *estimator = (bt_jitter_estimator){.has_samples = true, .period_start = now};
    for (int i = 0; i < BT_JITTER_PERIODS; i++) {
        estimator->periods[i].low = low;
        estimator->periods[i].high = high;
    }
}

static void update_estimates(bt_jitter_estimator *estimator, double range) {
    double min_delay = estimator->periods[0].low;
    for (int i = 1; i < MIN_DELAY_PERIODS; i++)
        min_delay = bt_min_double(min_delay, estimator->periods[i].low);

    double highest = min_delay, second_highest = min_delay;
    for (int i = 0; i < BT_JITTER_PERIODS; i++) {
        second_highest =
            bt_max_double(second_highest, bt_min_double(highest, estimator->periods[i].high));
        highest = bt_max_double(highest, estimator->periods[i].high);
    }
    estimator->min_delay = min_delay;
    estimator->target_delay = bt_min_double(second_highest, min_delay + range);
}

void bt_jitter_estimator_clear(bt_jitter_estimator *estimator) {
    estimator->has_samples = false;
}

void bt_jitter_estimator_add_sample(bt_jitter_estimator *estimator, double low, double high,
                                    double range, double now, int tick_rate) {
    if (!estimator->has_samples || high < estimator->min_delay - range) {
        reset_periods(estimator, low, high, now);
    } else if (low > estimator->min_delay + range) {
        if (!estimator->has_outliers) estimator->first_outlier_time = now;
        estimator->has_outliers = true;
        if (now - estimator->first_outlier_time < bt_ms_to_ticks(OUTLIER_TIMEOUT_MS, tick_rate))
            return;
        reset_periods(estimator, low, high, now);
    }
    estimator->has_outliers = false;

    const double period = bt_max_double(bt_ms_to_ticks(PERIOD_MS, tick_rate), PERIOD_MIN_TICKS);
    if (now - estimator->period_start >= period) {
        memmove(&estimator->periods[1], &estimator->periods[0],
                sizeof estimator->periods - sizeof estimator->periods[0]);
        estimator->periods[0].low = estimator->periods[0].high = low;
        estimator->period_start = now;
    }
    estimator->periods[0].low = bt_min_double(estimator->periods[0].low, low);
    estimator->periods[0].high = bt_max_double(estimator->periods[0].high, high);
    update_estimates(estimator, range);
}
