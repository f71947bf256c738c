/* Estimates the rate that a path carries without queueing. See docs/protocol-messages.md. */
#include "client/core/messages/congestion.h"

enum {
    PERMILLE = 1000,

    INITIAL_RTT_US = 100000,
    RTT_MAX_US = 3000000,
    RTT_STEP_US = 200000,
    INITIAL_WINDOW_BYTES = 32 * BT_PACKET_MAX_BYTES,
    MIN_WINDOW_BYTES = 8 * BT_PACKET_MAX_BYTES,
    MIN_BYTES_PER_S = 8 << 10,
    MAX_BYTES_PER_S = 1 << 30,
    SLOW_FRAME_US = 55000,
    FRAME_US = 17000,

    PERIOD_US = 45000,
    IDLE_TIMEOUT_US = 500000, /* a longer ack gap is no rate sample */
    QUEUE_THRESHOLD_BYTES = 2 * BT_PACKET_MAX_BYTES,
    QUEUE_THRESHOLD_US = 1000,
    NOISE_STEP_US = 3000,

    STARTUP_GAIN_PERMILLE = 1800,
    STARTUP_STEP_US = 30000,
    STARTUP_WINDOW_GAIN = 4,
    REDUCTION_PERMILLE = 860,
    INCREASE_PERMILLE = 10, /* per round trip */
    SLOW_INCREASE_ROUNDS = 22,

    LOSS_WINDOW_BYTES = 128 * BT_PACKET_MAX_BYTES,
    LOSS_MARGIN_PERMILLE = 50,
    LOSSY_DURATION_US = 10000000,
    BASELINE_LOSS_MAX_PERMILLE = 550,

    FOLLOW_QUEUE_US = 60000, /* allowed excess over the leader's path */
    FOLLOW_LOSS_PERMILLE = 250,

    TIMEOUT_MARGIN_US = 20000,
    BACKOFF_MAX_US = 250000,
    TIMEOUT_MAX_US = 600000
};

static uint64_t duration_to_bytes(const bt_congestion *congestion, bt_time duration) {
    return congestion->rate * duration / BT_SECOND_US;
}

static void set_rate(bt_congestion *congestion, uint64_t rate) {
    congestion->rate = (uint32_t)bt_min_u64(bt_max_u64(rate, MIN_BYTES_PER_S), MAX_BYTES_PER_S);
}

/* a - b in sequence arithmetic, or 0 if that is negative. */
static uint32_t subtract_clamped(uint32_t a, uint32_t b) {
    return bt_sequence_is_after(a, b) ? a - b : 0;
}

static uint32_t update_average(uint32_t mean, uint64_t sample, unsigned weight) {
    return (uint32_t)(((uint64_t)mean * (weight - 1) + sample) / weight);
}

static void begin_period(bt_congestion *congestion, bt_time now) {
    congestion->period = (bt_ack_sample){now, congestion->acked_bytes};
    congestion->was_limited = false;
    congestion->delay_sum = 0;
    congestion->delay_weight = 0;
}

static void begin_loss_window(bt_congestion *congestion, uint32_t from, bt_time now) {
    congestion->loss_window = (bt_ack_sample){now, from};
    congestion->loss_window_received_bytes = congestion->received_bytes;
}

void bt_congestion_init(bt_congestion *congestion, bt_time now) {
    *congestion = (bt_congestion){.rate = INITIAL_WINDOW_BYTES * (BT_SECOND_US / INITIAL_RTT_US),
                                  .pacing_budget = INITIAL_WINDOW_BYTES,
                                  .budget_time = now,
                                  .rtt = INITIAL_RTT_US,
                                  .rtt_variation = INITIAL_RTT_US / 4,
                                  .ack_interval = FRAME_US};
}

/* ---- Sending ---- */

static void refill_budget(bt_congestion *congestion, bt_time burst, bt_time now) {
    const uint64_t refill_bytes =
        duration_to_bytes(congestion, bt_min_u64(now - congestion->budget_time, BT_SECOND_US));
    if (refill_bytes == 0) return;
    const uint64_t min_burst =
        congestion->phase == BT_CONGESTION_STARTUP ? INITIAL_WINDOW_BYTES : 0;
    const int64_t max_budget = (int64_t)bt_max_u64(duration_to_bytes(congestion, burst), min_burst);
    congestion->pacing_budget += (int64_t)refill_bytes;
    if (congestion->pacing_budget > max_budget) congestion->pacing_budget = max_budget;
    congestion->budget_time = now;
}

void bt_congestion_exit_idle(bt_congestion *congestion, bt_time now) {
    refill_budget(congestion, FRAME_US, now);
    congestion->acked_bytes = congestion->sent_bytes;
}

/* Pacing is the normal limit. This one applies when acks stop or the bandwidth drops. */
static uint64_t get_in_flight_limit(const bt_congestion *congestion) {
    const uint64_t limit =
        MIN_WINDOW_BYTES + duration_to_bytes(congestion, congestion->min_rtt * 2 + SLOW_FRAME_US);
    if (congestion->phase != BT_CONGESTION_STARTUP) return limit;
    return bt_min_u64(bt_max_u64(limit, INITIAL_WINDOW_BYTES),
                      INITIAL_WINDOW_BYTES +
                          STARTUP_WINDOW_GAIN * (uint64_t)congestion->acked_bytes);
}

bt_time bt_congestion_poll_send_time(bt_congestion *congestion, bool is_unshared, bt_time now) {
    refill_budget(congestion, SLOW_FRAME_US, now);
    if (congestion->sent_bytes - congestion->acked_bytes >= get_in_flight_limit(congestion)) {
        congestion->was_limited = true;
        return BT_NEVER;
    }
    if (congestion->pacing_budget >= 0 || (is_unshared && congestion->may_bypass_pacing))
        return now;
    return now + 1 + (bt_time)-congestion->pacing_budget * BT_SECOND_US / congestion->rate;
}

void bt_congestion_record_send(bt_congestion *congestion, uint32_t size, bt_time now) {
    refill_budget(congestion, SLOW_FRAME_US, now);
    congestion->sent_bytes += bt_segment_get_cost(size);
    /* Bounds a follower's deficit, which would otherwise delay it once it sends at its own rate. */
    if (congestion->pacing_budget > -INITIAL_WINDOW_BYTES)
        congestion->pacing_budget -= bt_segment_get_cost(size);
    congestion->was_limited |= congestion->pacing_budget < 0;
    congestion->may_bypass_pacing = false;
}

bool bt_congestion_can_follow(const bt_congestion *congestion, const bt_congestion *leader) {
    if (congestion->pacing_budget >= 0 || congestion->base_rtt == 0) return true;
    const uint32_t queue = subtract_clamped(congestion->rtt, congestion->base_rtt);
    return queue <= 2 * subtract_clamped(leader->rtt, leader->base_rtt) + FOLLOW_QUEUE_US &&
           congestion->loss <= leader->loss + FOLLOW_LOSS_PERMILLE;
}

void bt_congestion_record_follow(bt_congestion *congestion) {
    congestion->may_bypass_pacing = true;
}

/* ---- Delay ---- */

static void set_rate_below(bt_congestion *congestion, uint64_t limit) {
    set_rate(congestion,
             bt_min_u64(limit, congestion->previous_rate) * REDUCTION_PERMILLE / PERMILLE);
}

static void begin_reduction(bt_congestion *congestion, bt_congestion_phase phase, bt_time now) {
    congestion->reduction = (bt_ack_sample){now, congestion->acked_bytes};
    congestion->sent_bytes_at_reduction = congestion->sent_bytes;
    congestion->previous_rate = congestion->rate;
    congestion->previous_phase = congestion->phase;
    congestion->phase = phase;
}

static void undo_reduction(bt_congestion *congestion) {
    congestion->rate = congestion->previous_rate;
    congestion->phase = congestion->previous_phase;
}

static void set_baseline_loss(bt_congestion *congestion, uint32_t loss) {
    congestion->baseline_loss = (uint32_t)bt_min_u64(loss, BASELINE_LOSS_MAX_PERMILLE);
    congestion->trigger_loss = 0;
}

static uint64_t get_ack_rate(const bt_congestion *congestion, bt_ack_sample since, bt_time now) {
    return (uint64_t)(congestion->acked_bytes - since.acked_bytes) * BT_SECOND_US /
           (now - since.time + 1);
}

/* Lost or late acks lower the measured ack rate, so `min_rate` bounds it by the observed queueing
 * delay: a slower path would have queued more. */
static uint64_t estimate_bandwidth(const bt_congestion *congestion, bt_ack_sample since,
                                   bt_time now) {
    const bt_time duration = now - since.time + 1;
    const uint64_t min_rate =
        congestion->previous_rate * duration /
        (duration + subtract_clamped(congestion->delay, congestion->base_delay));
    return bt_max_u64(get_ack_rate(congestion, since, now),
                      congestion->previous_phase == BT_CONGESTION_STARTUP ? 0 : min_rate);
}

static bool has_queue(const bt_congestion *congestion) {
    /* In startup, bursts grow to fill a frame, which adds up to `ack_interval` of delay without a
     * queue. */
    const uint32_t rounding = congestion->phase == BT_CONGESTION_STARTUP
                                  ? congestion->ack_interval
                                  : congestion->ack_interval / 8;
    const uint64_t allowed = QUEUE_THRESHOLD_US +
                             QUEUE_THRESHOLD_BYTES * BT_SECOND_US / congestion->rate + rounding +
                             2 * (uint64_t)congestion->delay_noise;
    return subtract_clamped(congestion->delay, congestion->base_delay) > allowed;
}

/* Reduces the rate to the path's, and pauses for the bytes in flight beyond the bandwidth-delay
 * product. */
static void drain_queue(bt_congestion *congestion, bt_ack_sample since, bt_time now) {
    const uint64_t rate = estimate_bandwidth(congestion, since, now);
    set_rate_below(congestion, rate);
    const int64_t excess =
        (int64_t)(congestion->sent_bytes - congestion->acked_bytes) -
        (int64_t)(rate * (congestion->min_rtt + congestion->ack_interval) / BT_SECOND_US);
    if (excess > 0) congestion->pacing_budget = -excess;
}

static void reduce_for_delay(bt_congestion *congestion, bt_time now) {
    /* A follower is not limited by its own rate, so it cannot tell whether a reduction was
     * spurious. */
    congestion->spurious_threshold =
        congestion->pacing_budget < -MIN_WINDOW_BYTES
            ? 0
            : subtract_clamped(congestion->delay, congestion->base_delay) / 2;
    begin_reduction(congestion, BT_CONGESTION_DRAIN, now);
    drain_queue(congestion, congestion->period, now);
    if (congestion->trigger_loss) set_baseline_loss(congestion, congestion->trigger_loss);
}

/* Called once all segments sent before the reduction are acknowledged. Their ack rate is the
 * path's. */
static void end_drain(bt_congestion *congestion, uint32_t delay, bt_time now) {
    if (subtract_clamped(delay, congestion->base_delay) < congestion->spurious_threshold) {
        undo_reduction(congestion); /* spurious: the recipient stalled briefly */
        return;
    }
    if (now - congestion->reduction.time >= PERIOD_US)
        drain_queue(congestion, congestion->reduction, now);
    congestion->phase = BT_CONGESTION_PROBE_BANDWIDTH;
    congestion->has_base_delay = false;
    congestion->min_rtt = congestion->rtt;
    congestion->stable_rounds_permille = 0;
    begin_period(congestion, now);
}

/* The initial window is one burst, so its acks may already show the full bandwidth. */
static void update_startup_rate(bt_congestion *congestion, bt_time now) {
    if (now - congestion->startup_step.time < bt_min_u64(congestion->min_rtt, STARTUP_STEP_US))
        return;
    set_rate(congestion,
             bt_max_u64(congestion->rate, get_ack_rate(congestion, congestion->startup_step, now) *
                                              STARTUP_GAIN_PERMILLE / PERMILLE));
    congestion->startup_step = (bt_ack_sample){now, congestion->acked_bytes};
}

/* Increases slowly near the last limit, and quadratically faster after SLOW_INCREASE_ROUNDS, when
 * that limit no longer applies. */
static void increase_rate(bt_congestion *congestion, bt_time duration) {
    const uint64_t rounds =
        bt_min_u64(duration * PERMILLE / congestion->rtt, 2 * (uint64_t)PERMILLE);
    congestion->stable_rounds_permille = (uint32_t)bt_min_u64(
        congestion->stable_rounds_permille + rounds, 2 * (uint64_t)SLOW_INCREASE_ROUNDS * PERMILLE);
    const uint64_t extra_rounds =
        subtract_clamped(congestion->stable_rounds_permille / PERMILLE, SLOW_INCREASE_ROUNDS);
    const uint64_t increase_permille =
        (INCREASE_PERMILLE + extra_rounds * extra_rounds) * rounds / PERMILLE;
    set_rate(congestion, congestion->rate + congestion->rate * increase_permille / PERMILLE);
}

static void end_period(bt_congestion *congestion, bt_time now) {
    const int64_t change = congestion->delay_sum / congestion->delay_weight;
    congestion->delay += (uint32_t)change;
    if (congestion->phase == BT_CONGESTION_DRAIN) {
        drain_queue(congestion, congestion->reduction, now);
    } else if (!congestion->has_base_delay ||
               (!congestion->was_limited &&
                congestion->sent_bytes - congestion->acked_bytes < MIN_WINDOW_BYTES)) {
        congestion->base_delay = congestion->delay; /* too little in flight to cause a queue */
        congestion->has_base_delay = true;
    } else {
        if (has_queue(congestion)) reduce_for_delay(congestion, now);
        else if (bt_sequence_is_after(congestion->base_delay, congestion->delay))
            congestion->base_delay = congestion->delay;
        if (congestion->phase == BT_CONGESTION_PROBE_BANDWIDTH && congestion->was_limited)
            increase_rate(congestion, now - congestion->period.time);
        /* Clamps the sample, because a filling or draining queue also changes `delay`. */
        const uint64_t size = (uint64_t)(change < 0 ? -change : change);
        congestion->delay_noise = update_average(
            congestion->delay_noise,
            bt_min_u64(size, 2 * (uint64_t)congestion->delay_noise + NOISE_STEP_US), 8);
    }
    begin_period(congestion, now);
}

static void measure_delay(bt_congestion *congestion, const bt_peer_packet *ack,
                          uint32_t received_bytes, bt_time now) {
    const uint32_t weight =
        (uint32_t)bt_min_u64(received_bytes / BT_PACKET_MAX_BYTES + 1, BT_WINDOW_SEGMENTS);
    congestion->delay_sum += (int64_t)(int32_t)(ack->delay - congestion->delay) * weight;
    congestion->delay_weight += weight;
    if (now - congestion->period.time >= PERIOD_US) end_period(congestion, now);
    if (congestion->phase == BT_CONGESTION_DRAIN &&
        !bt_sequence_is_after(congestion->sent_bytes_at_reduction, congestion->acked_bytes))
        end_drain(congestion, ack->delay, now);
}

/* ---- Loss ---- */

/* Loss that persists after a reduction is not congestion, and becomes `baseline_loss`. */
static void classify_loss(bt_congestion *congestion, uint32_t loss, bt_time now) {
    if (congestion->trigger_loss) {
        if (loss > congestion->trigger_loss / 3 * 2 && loss < BASELINE_LOSS_MAX_PERMILLE)
            undo_reduction(congestion);
        else congestion->stable_rounds_permille = 0;
        set_baseline_loss(congestion, loss);
    } else if (loss > congestion->baseline_loss * 3 / 2 + LOSS_MARGIN_PERMILLE) {
        const uint64_t send_rate = bt_max_u64(
            get_ack_rate(congestion, congestion->loss_window, now), congestion->rate / 4);
        begin_reduction(congestion, BT_CONGESTION_PROBE_BANDWIDTH, now);
        set_rate_below(congestion,
                       send_rate * (PERMILLE - loss) / (PERMILLE - congestion->baseline_loss));
        congestion->trigger_loss = loss;
        congestion->has_base_delay = false;
    } else if (loss < congestion->baseline_loss) {
        congestion->baseline_loss = update_average(congestion->baseline_loss, loss, 8);
    }
}

static void measure_loss(bt_congestion *congestion, uint32_t newly_acked_bytes, bt_time now) {
    if (bt_sequence_is_after(congestion->acked_bytes - congestion->received_bytes,
                             congestion->max_missing_bytes)) {
        congestion->max_missing_bytes = congestion->acked_bytes - congestion->received_bytes;
        congestion->lossy_until = now + LOSSY_DURATION_US;
    }
    if (bt_sequence_is_after(congestion->loss_window.acked_bytes,
                             congestion->acked_bytes - newly_acked_bytes)) {
        begin_loss_window(
            congestion,
            congestion->loss_window.acked_bytes +
                subtract_clamped(congestion->acked_bytes, congestion->loss_window.acked_bytes),
            now);
        return;
    }
    const uint32_t bytes = congestion->acked_bytes - congestion->loss_window.acked_bytes;
    if (bytes < LOSS_WINDOW_BYTES) return;
    const uint32_t loss =
        (uint32_t)((uint64_t)subtract_clamped(bytes, congestion->received_bytes -
                                                         congestion->loss_window_received_bytes) *
                   PERMILLE / bytes);
    congestion->loss = update_average(congestion->loss, loss, 4);
    if (congestion->phase != BT_CONGESTION_DRAIN) classify_loss(congestion, loss, now);
    begin_loss_window(congestion,
                      congestion->trigger_loss ? congestion->sent_bytes : congestion->acked_bytes,
                      now);
}

/* ---- Acks ---- */

static void measure_rtt(bt_congestion *congestion, uint32_t timestamp, bt_time now) {
    const uint32_t raw_rtt =
        (uint32_t)bt_min_u64(subtract_clamped((uint32_t)now, timestamp), RTT_MAX_US) + 1;
    /* After a stall a game acknowledges old segments. The clamp keeps those samples from delaying
     * retransmissions. */
    const uint32_t rtt = (uint32_t)bt_min_u64(raw_rtt, congestion->rtt + RTT_STEP_US);
    if (congestion->base_rtt == 0) {
        congestion->base_rtt = congestion->min_rtt = raw_rtt;
        congestion->rtt = rtt;
        congestion->rtt_variation = rtt / 4;
        set_rate(congestion, 2 * BT_SECOND_US * INITIAL_WINDOW_BYTES / rtt);
    }
    congestion->rtt_variation = update_average(
        congestion->rtt_variation,
        subtract_clamped(rtt, congestion->rtt) + subtract_clamped(congestion->rtt, rtt), 4);
    congestion->rtt = update_average(congestion->rtt, rtt, 8);
    if (raw_rtt < congestion->min_rtt) congestion->min_rtt = raw_rtt;
    if (raw_rtt < congestion->base_rtt) congestion->base_rtt = raw_rtt;
}

void bt_congestion_handle_ack(bt_congestion *congestion, const bt_peer_packet *ack,
                              uint32_t acked_bytes, bt_time now) {
    measure_rtt(congestion, ack->timestamp, now);
    const uint32_t newly_acked_bytes = subtract_clamped(acked_bytes, congestion->acked_bytes);
    const uint32_t received_bytes = subtract_clamped(ack->cost, congestion->received_bytes);
    congestion->received_bytes += received_bytes;
    congestion->acked_bytes += newly_acked_bytes;
    if (congestion->phase == BT_CONGESTION_STARTUP) update_startup_rate(congestion, now);

    const bt_time gap = now - congestion->last_receive_time;
    const bool was_idle = gap > IDLE_TIMEOUT_US + (bt_time)congestion->rtt;
    congestion->last_receive_time = now;
    if (gap > 0)
        congestion->ack_interval =
            update_average(congestion->ack_interval, bt_min_u64(gap, SLOW_FRAME_US), 4);
    if (was_idle) {
        if (congestion->phase == BT_CONGESTION_DRAIN) undo_reduction(congestion);
        congestion->has_base_delay = false;
        congestion->delay = ack->delay;
        begin_loss_window(congestion, congestion->sent_bytes, now);
        begin_period(congestion, now);
    }
    measure_delay(congestion, ack, received_bytes, now);
    measure_loss(congestion, newly_acked_bytes, now);
}

uint32_t bt_congestion_get_loss_timeout(const bt_congestion *congestion) {
    return congestion->rtt + congestion->rtt / 4 + 2 * congestion->rtt_variation;
}

bt_time bt_congestion_get_probe_timeout(const bt_congestion *congestion, unsigned probe_count) {
    const bt_time first =
        congestion->rtt + 4 * (bt_time)congestion->rtt_variation + TIMEOUT_MARGIN_US;
    const bt_time backoff = bt_min_u64(first * (1 + probe_count / 4), BACKOFF_MAX_US);
    return bt_min_u64(bt_max_u64(first, backoff), TIMEOUT_MAX_US);
}
