/* A token bucket rate limiter, stored as the time at which it is full again. A zeroed bucket is
 * full. */
#ifndef BT_TOKEN_BUCKET_H
#define BT_TOKEN_BUCKET_H

#include "common/base/types.h"

typedef struct bt_token_bucket {
    uint64_t full_at_ns;
} bt_token_bucket;

/* Consumes `tokens` unconditionally. The bucket refills by `tokens_per_period` each `period_us`. */
static inline void bt_token_bucket_consume(bt_token_bucket *bucket, uint64_t tokens,
                                           uint32_t tokens_per_period, bt_time period_us,
                                           bt_time now) {
    bucket->full_at_ns = bt_max_u64(bucket->full_at_ns, now * 1000) +
                         tokens * period_us * 1000 / (tokens_per_period ? tokens_per_period : 1);
}

/* True if the bucket would be full again in less than `burst_us`. */
static inline bool bt_token_bucket_has_tokens(const bt_token_bucket *bucket, bt_time burst_us,
                                              bt_time now) {
    return bucket->full_at_ns < (now + burst_us) * 1000;
}

/* Consumes `tokens` if bt_token_bucket_has_tokens is true, and returns whether it did. */
static inline bool bt_token_bucket_try_consume(bt_token_bucket *bucket, uint64_t tokens,
                                               uint32_t tokens_per_second, bt_time burst_us,
                                               bt_time now) {
    if (!bt_token_bucket_has_tokens(bucket, burst_us, now)) return false;
    bt_token_bucket_consume(bucket, tokens, tokens_per_second, BT_SECOND_US, now);
    return true;
}

#endif
