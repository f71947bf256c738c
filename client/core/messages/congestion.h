/* Delay-based congestion control and pacing for the path to one recipient. */
#ifndef BT_CONGESTION_H
#define BT_CONGESTION_H

#include "client/core/messages/peer_packet.h"

typedef enum bt_congestion_phase {
    BT_CONGESTION_STARTUP,         /* no rate limit found yet */
    BT_CONGESTION_PROBE_BANDWIDTH, /* raising the rate toward the last limit */
    BT_CONGESTION_DRAIN            /* rate reduced, measuring the drain rate */
} bt_congestion_phase;

/* The value of `acked_bytes` at `time`. */
typedef struct bt_ack_sample {
    bt_time time;
    uint32_t acked_bytes;
} bt_ack_sample;

/* Times are in microseconds, rates in bytes per second and loss in permille. Byte counts and
 * one-way delays wrap. */
typedef struct bt_congestion {
    bt_congestion_phase phase;
    uint32_t rate;
    int64_t pacing_budget;
    bt_time budget_time;
    bool may_bypass_pacing;
    uint32_t sent_bytes, acked_bytes; /* the difference is in flight; acked includes lost */
    uint32_t received_bytes;          /* as counted by the recipient */

    uint32_t rtt, rtt_variation;
    uint32_t base_rtt; /* minimum ever; 0 until measured */
    uint32_t min_rtt;  /* minimum since the last reduction */
    bt_time last_receive_time;
    uint32_t ack_interval; /* smoothed; the longer of the two ends' frame times */

    bt_ack_sample startup_step; /* start of the current startup step */

    bt_ack_sample period;
    bool was_limited; /* by pacing or in-flight limit, in this period */
    int64_t delay_sum;
    uint32_t delay_weight;
    uint32_t delay, delay_noise; /* last period's mean; its smoothed change */
    uint32_t base_delay;         /* minimum `delay` since the last reduction */
    bool has_base_delay;

    bt_ack_sample reduction;
    bt_congestion_phase previous_phase;
    uint32_t previous_rate, sent_bytes_at_reduction;
    uint32_t spurious_threshold;     /* less queueing delay after the drain undoes the reduction */
    uint32_t stable_rounds_permille; /* round trips since the last reduction */

    uint32_t max_missing_bytes; /* maximum of acked_bytes - received_bytes */
    bt_time lossy_until;
    bt_ack_sample loss_window; /* starts when `acked_bytes` reaches it */
    uint32_t loss_window_received_bytes;
    uint32_t loss, baseline_loss; /* smoothed; the part independent of the rate */
    uint32_t trigger_loss;        /* cause of the last reduction, until the next window */
} bt_congestion;

void bt_congestion_init(bt_congestion *congestion, bt_time now);
/* Call when data is queued after an idle period. */
void bt_congestion_exit_idle(bt_congestion *congestion, bt_time now);
/* Earliest send time of the next segment. `is_unshared` is false only for a new
 * broadcast segment. */
bt_time bt_congestion_poll_send_time(bt_congestion *congestion, bool is_unshared, bt_time now);
void bt_congestion_record_send(bt_congestion *congestion, uint32_t size, bt_time now);
/* Whether this path can carry segments at the rate of `leader`. */
bool bt_congestion_can_follow(const bt_congestion *congestion, const bt_congestion *leader);
/* Records a segment sent at another recipient's rate: the next unshared segment may then bypass a
 * negative `pacing_budget`. */
void bt_congestion_record_follow(bt_congestion *congestion);

/* `acked_bytes` is the value of `sent_bytes` just after the segment whose timestamp
 * `ack` echoes. */
void bt_congestion_handle_ack(bt_congestion *congestion, const bt_peer_packet *ack,
                              uint32_t acked_bytes, bt_time now);
/* Time in flight after which a segment counts as lost, once a later one is acknowledged. */
uint32_t bt_congestion_get_loss_timeout(const bt_congestion *congestion);
/* Time without any ack after which a probe is sent. */
bt_time bt_congestion_get_probe_timeout(const bt_congestion *congestion, unsigned probe_count);

#endif
