/* The receiver's half of congestion control: finds the rate that the path carries without a queue.
 * It sends no feedback while the path carries everything. */
#ifndef BT_RATE_ESTIMATOR_H
#define BT_RATE_ESTIMATOR_H

#include "common/wire/frame.h"

typedef enum bt_rate_phase {
    BT_RATE_UNLIMITED,
    BT_RATE_DRAINING,     /* reduced for delay, until the queue is empty or the delay persists */
    BT_RATE_TESTING_LOSS, /* reduced for loss, until it is known whether the loss persists */
    BT_RATE_INCREASING
} bt_rate_phase;

/* The value of `received_bytes` at `time`. */
typedef struct bt_receive_mark {
    bt_time time;
    uint32_t received_bytes;
} bt_receive_mark;

/* A zeroed estimator is unlimited. Rates are in bytes per second. Delays are one-way, include the
 * offset between the two clocks, and wrap. */
typedef struct bt_rate_estimator {
    bt_rate_phase phase;
    uint32_t limit, previous_limit; /* 0 for none; the limit before the last reduction */
    uint32_t capacity;              /* the receive rate when the path was last saturated */
    uint32_t received_bytes;
    uint8_t reduction_number;        /* 1 to 255 */
    uint8_t echoed_reduction_number; /* in the last sample */
    bool limits_peer_packets;        /* during a drain, if the queue is long, persists or recurs */

    /* A receiver reads packets in batches. Each arrived after the end of the previous batch. */
    bt_time batch_start_time, batch_end_time, previous_batch_end_time;

    bt_receive_mark sample;     /* the last timestamp that was evaluated; time 0 for none */
    bt_receive_mark saturation; /* since when the path has had a queue; time 0 if it has none */
    bt_time base_delay_time;
    uint16_t base_delay_ms;
    uint16_t queue_ms;                                /* delay above base_delay_ms, at `sample` */
    uint16_t jitter_us;                               /* mean decrease of queue_ms per sample */
    uint16_t checkpoint_time_ms, checkpoint_queue_ms; /* of a drain, on the sender's clock */

    bt_receive_mark loss_window;
    uint16_t window_packets, window_lost_packets;
    uint16_t random_loss_permille;  /* the loss that does not depend on the rate */
    uint16_t trigger_loss_permille; /* that began BT_RATE_TESTING_LOSS */
    bool had_excess_loss;           /* in the previous window */
} bt_rate_estimator;

/* Call for every packet. `skipped_count` is the number of packet counters that it skips, or -1 if
 * it is reordered and so was counted as skipped. */
void bt_rate_estimator_record_packet(bt_rate_estimator *estimator, size_t size,
                                     int64_t skipped_count, bt_time now);
void bt_rate_estimator_handle_timestamp(bt_rate_estimator *estimator,
                                        const bt_timestamp_frame *timestamp, bt_time now);
void bt_rate_estimator_remove_limit(bt_rate_estimator *estimator, bt_time now);
/* Leaves loss_permille 0. */
bt_feedback_frame bt_rate_estimator_make_feedback(const bt_rate_estimator *estimator, bt_time now);
/* True while there is a limit, and until the sender's timestamps show that it has ended. */
bool bt_rate_estimator_has_feedback(const bt_rate_estimator *estimator, bt_time now);

#endif
