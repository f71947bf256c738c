/* Delay or loss causes a reduction, which is also an experiment: a delay or a loss that persists
 * under the lower rate is a property of the path, and the previous limit is restored. */
#include "common/netchan/rate_estimator.h"

#include "common/netchan/pacer.h"

#define BATCH_US BT_MS(2)
#define SAMPLE_MIN_INTERVAL_US BT_MS(75)
#define LIMIT_TIMEOUT_US BT_MS(5000) /* without timestamps: the peer has stopped sending states */
#define BASE_DELAY_DRIFT_US BT_MS(2000) /* per ms, which allows for 500 ppm of clock drift */
#define INCREASE_MAX_INTERVAL_US BT_MS(250)
#define LOSS_WINDOW_MAX_US BT_MS(3500) /* lighter traffic is not what congests a path */

enum {
    PERMILLE = 1000,
    MIN_BYTES_PER_S = 2000,

    QUEUE_THRESHOLD_MS = 40,
    QUEUE_THRESHOLD_MAX_MS = 200,
    LONG_QUEUE_MS = 300,
    JITTER_GAIN = 8,
    JITTER_SAMPLE_MAX_MS = 60,

    DRAIN_TIME_MS = 600, /* a drain aims to empty the queue in this time */
    DRAIN_MIN_PERMILLE = 125,
    DRAIN_MAX_PERMILLE = 700,
    CHECKPOINT_INTERVAL_MS = 250,
    CHECKPOINT_MIN_CHANGE_MS = 20,

    RESTART_PERMILLE = 900, /* of `capacity` */
    NEAR_CAPACITY_PERMILLE = 1150,
    SLOW_INCREASE_PERMILLE_PER_S = 80,
    FAST_INCREASE_PERMILLE_PER_S = 2000,
    UNUSED_LIMIT_FACTOR = 3,

    LOSS_WINDOW_PACKETS = 64,
    LOSS_MIN_BYTES_PER_S = 16000,  /* on a slower link, even one queued packet shows as delay */
    LOSS_WINDOW_LOST_PACKETS = 12, /* so many losses end a window early */
    LOSS_TEST_PACKETS = 128,
    LOSS_TEST_LOST_PACKETS = 5, /* so many excess losses may end a test early */
    LOSS_MARGIN_PERMILLE = 110,
    LOSS_BURST_MAX_PACKETS = 4 /* a longer gap is an outage, which says nothing about the rate */
};

void bt_rate_estimator_record_packet(bt_rate_estimator *estimator, size_t size,
                                     int64_t skipped_count, bt_time now) {
    estimator->received_bytes += (uint32_t)size + BT_IP_OVERHEAD_BYTES;
    if (now >= estimator->batch_start_time + BATCH_US) {
        estimator->previous_batch_end_time = estimator->batch_end_time;
        estimator->batch_start_time = now;
    }
    estimator->batch_end_time = now;

    if (skipped_count < 0) {
        if (estimator->window_lost_packets > 0) estimator->window_lost_packets--;
    } else if (estimator->window_packets < UINT16_MAX - LOSS_BURST_MAX_PACKETS) {
        const uint64_t lost_count = bt_min_u64((uint64_t)skipped_count, LOSS_BURST_MAX_PACKETS);
        estimator->window_lost_packets += (uint16_t)lost_count;
        estimator->window_packets += (uint16_t)(lost_count + 1);
    }
}

bool bt_rate_estimator_has_feedback(const bt_rate_estimator *estimator, bt_time now) {
    return (estimator->limit || estimator->echoed_reduction_number) &&
           now < estimator->sample.time + LIMIT_TIMEOUT_US;
}

bt_feedback_frame bt_rate_estimator_make_feedback(const bt_rate_estimator *estimator, bt_time now) {
    if (estimator->limit == 0 || !bt_rate_estimator_has_feedback(estimator, now))
        return (bt_feedback_frame){0};
    return (bt_feedback_frame){estimator->limit, .reduction_number = estimator->reduction_number,
                               .limits_peer_packets = estimator->limits_peer_packets};
}

/* ---- The limit ---- */

static bt_receive_mark make_mark(const bt_rate_estimator *estimator, bt_time now) {
    return (bt_receive_mark){now, estimator->received_bytes};
}

static uint32_t get_receive_rate(const bt_rate_estimator *estimator, bt_receive_mark since,
                                 bt_time now) {
    const uint64_t bytes = estimator->received_bytes - since.received_bytes;
    return (uint32_t)bt_min_u64(bytes * BT_SECOND_US / (now - since.time + 1), UINT32_MAX);
}

static void set_limit(bt_rate_estimator *estimator, uint64_t rate, uint64_t permille) {
    estimator->limit =
        (uint32_t)bt_min_u64(bt_max_u64(rate * permille / PERMILLE, MIN_BYTES_PER_S), UINT32_MAX);
}

static void begin_loss_window(bt_rate_estimator *estimator, bt_time now) {
    estimator->loss_window = make_mark(estimator, now);
    estimator->window_packets = estimator->window_lost_packets = 0;
}

static void begin_reduction(bt_rate_estimator *estimator, bt_rate_phase phase) {
    estimator->phase = phase;
    estimator->previous_limit = estimator->limit;
    /* Messages control their own rate, and get one chance to end a queue by themselves. */
    estimator->limits_peer_packets = phase == BT_RATE_DRAINING && estimator->limit != 0;
    estimator->reduction_number = estimator->reduction_number % UINT8_MAX + 1;
}

static bool is_reduction_applied(const bt_rate_estimator *estimator) {
    return estimator->echoed_reduction_number == estimator->reduction_number;
}

static void end_reduction(bt_rate_estimator *estimator, bool was_effective, bt_time now) {
    if (was_effective) set_limit(estimator, estimator->capacity, RESTART_PERMILLE);
    else estimator->limit = estimator->previous_limit;
    estimator->phase = estimator->limit ? BT_RATE_INCREASING : BT_RATE_UNLIMITED;
    estimator->limits_peer_packets = false;
    estimator->had_excess_loss = false;
    estimator->saturation.time = 0;
    begin_loss_window(estimator, now);
}

void bt_rate_estimator_remove_limit(bt_rate_estimator *estimator, bt_time now) {
    estimator->previous_limit = 0;
    end_reduction(estimator, false, now);
}

/* The further the limit is above the last capacity, the less that capacity says about the path. */
static uint64_t get_increase_permille_per_s(const bt_rate_estimator *estimator) {
    const uint64_t permille = (uint64_t)estimator->limit * PERMILLE / (estimator->capacity + 1ULL);
    if (permille < NEAR_CAPACITY_PERMILLE) return SLOW_INCREASE_PERMILLE_PER_S;
    return bt_min_u64(permille / 2, FAST_INCREASE_PERMILLE_PER_S);
}

static void increase_limit(bt_rate_estimator *estimator, bt_time now) {
    const bt_time interval_us = bt_min_u64(now - estimator->sample.time, INCREASE_MAX_INTERVAL_US);
    set_limit(estimator, estimator->limit,
              PERMILLE + get_increase_permille_per_s(estimator) * interval_us / BT_SECOND_US);
    if (estimator->limit <= estimator->capacity ||
        estimator->limit / UNUSED_LIMIT_FACTOR <
            get_receive_rate(estimator, estimator->sample, now))
        return;
    estimator->limit = 0;
    estimator->phase = BT_RATE_UNLIMITED;
}

/* ---- Delay ---- */

static int get_delay_above_base(const bt_rate_estimator *estimator, uint16_t send_time_ms,
                                bt_time arrival_time) {
    return (int16_t)(uint16_t)(arrival_time / BT_MS(1) - send_time_ms - estimator->base_delay_ms);
}

static void update_base_delay(bt_rate_estimator *estimator, uint16_t send_time_ms, bt_time now) {
    const bt_time drift_ms = (now - estimator->base_delay_time) / BASE_DELAY_DRIFT_US;
    estimator->base_delay_ms += (uint16_t)drift_ms;
    estimator->base_delay_time += drift_ms * BASE_DELAY_DRIFT_US;
    const int excess_ms = get_delay_above_base(estimator, send_time_ms, now);
    if (excess_ms < 0 || estimator->sample.time == 0)
        estimator->base_delay_ms += (uint16_t)excess_ms;
}

/* A lower bound, so that neither a low frame rate nor a stalled receiver looks like a queue. */
static uint16_t get_queue_ms(const bt_rate_estimator *estimator, uint16_t send_time_ms,
                             bt_time now) {
    const bt_time batch_gap_ms = (now - estimator->previous_batch_end_time) / BT_MS(1);
    const int64_t queue_ms =
        get_delay_above_base(estimator, send_time_ms, now) - (int64_t)batch_gap_ms;
    return queue_ms > 0 ? (uint16_t)queue_ms : 0;
}

static uint64_t get_queue_threshold_ms(const bt_rate_estimator *estimator) {
    return bt_min_u64(QUEUE_THRESHOLD_MS + JITTER_GAIN * (bt_time)estimator->jitter_us / BT_MS(1),
                      QUEUE_THRESHOLD_MAX_MS);
}

/* A queue that is filling never lowers the delay, so decreases measure jitter alone. */
static void update_jitter(bt_rate_estimator *estimator, uint16_t queue_ms) {
    const uint64_t decrease_ms = estimator->queue_ms - bt_min_u64(estimator->queue_ms, queue_ms);
    const bt_time sample_us = BT_MS(bt_min_u64(decrease_ms, JITTER_SAMPLE_MAX_MS));
    estimator->jitter_us = (uint16_t)((15 * (bt_time)estimator->jitter_us + sample_us) / 16);
}

/* While there is a queue, the receive rate is the path's capacity. */
static void set_drain_limit(bt_rate_estimator *estimator, uint16_t queue_ms, bt_time now) {
    estimator->limits_peer_packets |= queue_ms > LONG_QUEUE_MS;
    estimator->capacity = get_receive_rate(estimator, estimator->saturation, now);
    const uint64_t permille =
        PERMILLE - bt_min_u64((uint64_t)queue_ms * PERMILLE / DRAIN_TIME_MS, PERMILLE);
    set_limit(estimator, estimator->capacity,
              bt_min_u64(bt_max_u64(permille, DRAIN_MIN_PERMILLE), DRAIN_MAX_PERMILLE));
}

static void set_checkpoint(bt_rate_estimator *estimator, uint16_t send_time_ms, uint16_t queue_ms) {
    estimator->checkpoint_time_ms = send_time_ms;
    estimator->checkpoint_queue_ms = queue_ms;
}

static void continue_drain(bt_rate_estimator *estimator, uint16_t send_time_ms, uint16_t queue_ms,
                           bt_time now) {
    if (queue_ms <= get_queue_threshold_ms(estimator) / 2) {
        /* A queue that empties before the reduction applies was a transient. */
        end_reduction(estimator, is_reduction_applied(estimator), now);
        return;
    }
    set_drain_limit(estimator, queue_ms, now);
    if (!is_reduction_applied(estimator) ||
        (uint16_t)(send_time_ms - estimator->checkpoint_time_ms) < CHECKPOINT_INTERVAL_MS)
        return;

    const int change_ms = queue_ms - estimator->checkpoint_queue_ms;
    set_checkpoint(estimator, send_time_ms, queue_ms);
    if (change_ms <= -CHECKPOINT_MIN_CHANGE_MS) return;
    if (change_ms >= CHECKPOINT_MIN_CHANGE_MS || !estimator->limits_peer_packets) {
        /* The capacity may have fallen further, or messages may be taking what states give up. */
        if (change_ms >= CHECKPOINT_MIN_CHANGE_MS) estimator->saturation = estimator->sample;
        estimator->limits_peer_packets = true;
    } else if (get_receive_rate(estimator, estimator->sample, now) / 2 < estimator->limit) {
        /* The sender's unpaced traffic, such as a keyframe, is not what keeps the delay up. */
        estimator->base_delay_ms += queue_ms; /* a longer route, or another flow's queue */
        end_reduction(estimator, false, now);
    }
}

/* Two consecutive samples above the threshold begin a drain. */
static void detect_queue(bt_rate_estimator *estimator, uint16_t queue_ms, bt_time now) {
    update_jitter(estimator, queue_ms);
    if (queue_ms <= get_queue_threshold_ms(estimator)) {
        estimator->saturation.time = 0;
    } else if (estimator->saturation.time == 0 || queue_ms < estimator->queue_ms) {
        estimator->saturation = make_mark(estimator, now);
    } else {
        begin_reduction(estimator, BT_RATE_DRAINING);
        set_drain_limit(estimator, queue_ms, now);
    }
}

/* ---- Loss: the only sign of a bottleneck that has a short queue ---- */

static uint16_t get_loss_permille(const bt_rate_estimator *estimator) {
    return (uint16_t)(estimator->window_lost_packets * PERMILLE / (estimator->window_packets + 1));
}

static bool has_excess_loss(const bt_rate_estimator *estimator) {
    return get_loss_permille(estimator) >
           estimator->random_loss_permille * 3 / 2 + LOSS_MARGIN_PERMILLE;
}

static bool has_loss_window_expired(const bt_rate_estimator *estimator, bt_time now) {
    return now >= estimator->loss_window.time + LOSS_WINDOW_MAX_US;
}

/* The loss was congestion if two thirds of the excess has gone. Only that result needs a long
 * sample, during which the limit is already correct. */
static void continue_loss_test(bt_rate_estimator *estimator, bt_time now) {
    const uint16_t loss = get_loss_permille(estimator);
    const int excess = estimator->trigger_loss_permille - estimator->random_loss_permille;
    const int remaining_excess = loss - estimator->random_loss_permille;
    const bool was_congestion = 3 * remaining_excess < excess;
    const bool persists = !was_congestion && remaining_excess * estimator->window_packets >=
                                                 LOSS_TEST_LOST_PACKETS * PERMILLE;
    if (!persists && estimator->window_packets < LOSS_TEST_PACKETS &&
        !has_loss_window_expired(estimator, now))
        return;
    estimator->random_loss_permille =
        (uint16_t)(was_congestion ? loss : (loss + estimator->trigger_loss_permille) / 2);
    end_reduction(estimator, was_congestion, now);
}

static void begin_loss_test(bt_rate_estimator *estimator, bt_time now) {
    begin_reduction(estimator, BT_RATE_TESTING_LOSS);
    estimator->trigger_loss_permille = get_loss_permille(estimator);
    estimator->capacity = (uint32_t)bt_max_u64(
        get_receive_rate(estimator, estimator->loss_window, now), LOSS_MIN_BYTES_PER_S);
    set_limit(estimator, estimator->capacity, RESTART_PERMILLE);
}

/* Two consecutive windows with excess loss begin a test. The first may be chance, or may have begun
 * before the capacity fell, so only the second is measured. */
static void detect_loss(bt_rate_estimator *estimator, bt_time now) {
    const bool has_expired = has_loss_window_expired(estimator, now);
    const bool is_excess = has_excess_loss(estimator) && !has_expired;
    if (estimator->window_packets < LOSS_WINDOW_PACKETS && !has_expired &&
        !(is_excess && estimator->window_lost_packets >= LOSS_WINDOW_LOST_PACKETS))
        return;
    const uint16_t loss = get_loss_permille(estimator);
    if (is_excess && estimator->had_excess_loss) begin_loss_test(estimator, now);
    else if (!is_excess && (estimator->phase == BT_RATE_UNLIMITED || has_expired ||
                            loss < estimator->random_loss_permille))
        estimator->random_loss_permille =
            (uint16_t)((3 * estimator->random_loss_permille + loss) / 4);
    estimator->had_excess_loss = is_excess;
    begin_loss_window(estimator, now);
}

void bt_rate_estimator_handle_timestamp(bt_rate_estimator *estimator,
                                        const bt_timestamp_frame *timestamp, bt_time now) {
    if (estimator->sample.time == 0 || now >= estimator->sample.time + LIMIT_TIMEOUT_US)
        bt_rate_estimator_remove_limit(estimator, now);
    update_base_delay(estimator, timestamp->time_ms, now);
    if (estimator->sample.time && now < estimator->sample.time + SAMPLE_MIN_INTERVAL_US) return;

    const uint16_t queue_ms = get_queue_ms(estimator, timestamp->time_ms, now);
    const bool is_reducing =
        estimator->phase == BT_RATE_DRAINING || estimator->phase == BT_RATE_TESTING_LOSS;
    if (is_reducing && !is_reduction_applied(estimator)) {
        set_checkpoint(estimator, timestamp->time_ms, queue_ms);
        begin_loss_window(estimator, now);
    }
    estimator->echoed_reduction_number = timestamp->reduction_number;

    if (estimator->phase == BT_RATE_DRAINING)
        continue_drain(estimator, timestamp->time_ms, queue_ms, now);
    else detect_queue(estimator, queue_ms, now);
    if (estimator->phase == BT_RATE_TESTING_LOSS) continue_loss_test(estimator, now);
    else if (estimator->phase != BT_RATE_DRAINING) detect_loss(estimator, now);
    if (estimator->phase == BT_RATE_INCREASING && !estimator->had_excess_loss &&
        !has_excess_loss(estimator))
        increase_limit(estimator, now);
    estimator->queue_ms = get_queue_ms(estimator, timestamp->time_ms, now);
    estimator->sample = make_mark(estimator, now);
}
