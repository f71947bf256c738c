/* Drops the unreliable messages that would queue ahead of one member's states.
 *
 * Their senders get no acks, so only the relay can tell that a recipient's link is full. */
#ifndef BT_UNRELIABLE_LIMITER_H
#define BT_UNRELIABLE_LIMITER_H

#include "common/base/token_bucket.h"

/* Zero-initialize it. */
typedef struct bt_unreliable_limiter {
    uint32_t bytes_per_s; /* 0 until the link has queued */
    bt_token_bucket bucket;
    uint64_t offered_bytes, sent_bytes; /* since sample_time */
    bt_time sample_time, reduction_time;
    bt_time last_round_trip_us, base_round_trip_us;
} bt_unreliable_limiter;

/* A lower rate is never limited, and a sender below it has priority over the others. */
enum { BT_UNRELIABLE_MIN_BYTES_PER_S = 32 << 10 };

/* False if a message of `size` bytes must be dropped. */
bool bt_unreliable_limiter_admit(bt_unreliable_limiter *limiter, size_t size, bool has_priority,
                                 bt_time now);
/* True while the traffic is heavy enough to need frequent round-trip samples. */
bool bt_unreliable_limiter_needs_sample(const bt_unreliable_limiter *limiter, bt_time now);
void bt_unreliable_limiter_add_sample(bt_unreliable_limiter *limiter, bt_time round_trip_us,
                                      bt_time now);

#endif
