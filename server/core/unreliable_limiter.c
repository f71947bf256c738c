/* A delay-based rate limit: it falls when the round trip grows, and rises slowly otherwise. */
#include "server/core/unreliable_limiter.h"

enum {
    MAX_BYTES_PER_S = 16 << 20, /* a higher limit is removed */
    MIN_SAMPLE_BYTES = 4096,
    INCREASE_PERCENT = 3,
    REDUCTION_PERCENT = 30,
    BASE_DRIFT_DIVISOR = 16
};

/* Thresholds of queueing delay. A game reads a ping only once per frame, which adds to it. */
#define INCREASE_BELOW_US BT_MS(20)
#define REDUCE_ABOVE_US BT_MS(35)
#define RESTART_ABOVE_US BT_MS(120) /* the rate sent says nothing about the link's */

#define BURST_US BT_MS(40)

bool bt_unreliable_limiter_admit(bt_unreliable_limiter *limiter, size_t size, bool has_priority,
                                 bt_time now) {
    limiter->offered_bytes += size;
    if (limiter->bytes_per_s &&
        !bt_token_bucket_try_consume(&limiter->bucket, size, limiter->bytes_per_s,
                                     has_priority ? 4 * BURST_US : BURST_US, now))
        return false;
    limiter->sent_bytes += size;
    return true;
}

static uint64_t get_bytes_per_s(const bt_unreliable_limiter *limiter, uint64_t bytes, bt_time now) {
    return bytes * BT_SECOND_US / (now - limiter->sample_time + 1);
}

bool bt_unreliable_limiter_needs_sample(const bt_unreliable_limiter *limiter, bt_time now) {
    return limiter->offered_bytes >= MIN_SAMPLE_BYTES &&
           get_bytes_per_s(limiter, limiter->offered_bytes, now) > BT_UNRELIABLE_MIN_BYTES_PER_S;
}

static void reduce_rate(bt_unreliable_limiter *limiter, bt_time queue_us, bt_time now) {
    uint64_t rate = get_bytes_per_s(limiter, limiter->sent_bytes, now);
    if (limiter->bytes_per_s) rate = bt_min_u64(rate, limiter->bytes_per_s);
    rate = queue_us > RESTART_ABOVE_US ? 0 : rate * (100 - REDUCTION_PERCENT) / 100;
    limiter->bytes_per_s =
        (uint32_t)bt_min_u64(bt_max_u64(rate, BT_UNRELIABLE_MIN_BYTES_PER_S), MAX_BYTES_PER_S);
    limiter->reduction_time = now;
}

static void increase_rate(bt_unreliable_limiter *limiter) {
    limiter->bytes_per_s += limiter->bytes_per_s / 100 * INCREASE_PERCENT;
    if (limiter->bytes_per_s > MAX_BYTES_PER_S) limiter->bytes_per_s = 0;
}

void bt_unreliable_limiter_add_sample(bt_unreliable_limiter *limiter, bt_time round_trip_us,
                                      bt_time now) {
    const bool is_heavy = bt_unreliable_limiter_needs_sample(limiter, now);
    const bt_time base_us = limiter->base_round_trip_us;
    if (!base_us || round_trip_us < base_us) limiter->base_round_trip_us = round_trip_us + 1;
    else if (!is_heavy || limiter->bytes_per_s == BT_UNRELIABLE_MIN_BYTES_PER_S)
        limiter->base_round_trip_us += (round_trip_us - base_us) / BASE_DRIFT_DIVISOR;

    /* One late sample may be a stalled frame, so two must agree. */
    const bt_time filtered_us = bt_min_u64(round_trip_us, limiter->last_round_trip_us);
    const bt_time queue_us = filtered_us - bt_min_u64(filtered_us, limiter->base_round_trip_us);
    const bool reflects_reduction = now - limiter->reduction_time > 2 * round_trip_us;
    if (is_heavy && queue_us > REDUCE_ABOVE_US && reflects_reduction)
        reduce_rate(limiter, queue_us, now);
    else if (queue_us < INCREASE_BELOW_US &&
             (!is_heavy || limiter->sent_bytes < limiter->offered_bytes))
        increase_rate(limiter);

    limiter->last_round_trip_us = round_trip_us;
    limiter->sample_time = now;
    limiter->offered_bytes = limiter->sent_bytes = 0;
}
