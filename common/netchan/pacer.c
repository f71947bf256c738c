/* Only states wait for the pacer. Messages and control traffic count against the limit, but for at
 * most half of it, so neither starves the other. */
#include "common/netchan/pacer.h"

#define FEEDBACK_TIMEOUT_US BT_MS(2000)
#define BURST_US BT_MS(50) /* a sender may have no occasion to send for this long */

/* The byte interval keeps samples frequent at the receiver when the link is far too slow. */
#define TIMESTAMP_INTERVAL_US BT_MS(95)
enum { TIMESTAMP_INTERVAL_BYTES = 4096 };

enum { PARITY_MIN_FRAME_LOSS_PERMILLE = 15 };

static bt_time get_drain_time(const bt_pacer *pacer, size_t size) {
    const uint32_t limit = pacer->feedback.max_bytes_per_s;
    return limit ? (size + BT_IP_OVERHEAD_BYTES) * BT_SECOND_US / limit : 0;
}

void bt_pacer_handle_feedback(bt_pacer *pacer, const bt_feedback_frame *feedback, bt_time now) {
    const uint32_t old_limit = pacer->feedback.max_bytes_per_s, limit = feedback->max_bytes_per_s;
    /* Under a higher limit, the bytes that are still owed drain sooner. */
    if (pacer->send_time > now && limit > old_limit)
        pacer->send_time = now + (pacer->send_time - now) * old_limit / limit;
    pacer->feedback = *feedback;
    pacer->feedback_expiry = now + FEEDBACK_TIMEOUT_US;
}

bt_time bt_pacer_get_deadline(const bt_pacer *pacer) {
    return pacer->feedback.max_bytes_per_s ? bt_min_u64(pacer->send_time, pacer->feedback_expiry)
                                           : 0;
}

uint64_t bt_pacer_get_allowed_bytes(const bt_pacer *pacer, bt_time duration_us, bt_time now) {
    const uint32_t limit = now < pacer->feedback_expiry ? pacer->feedback.max_bytes_per_s : 0;
    return limit ? limit * duration_us / BT_SECOND_US : UINT64_MAX;
}

static bt_timestamp_frame make_timestamp(bt_pacer *pacer, bt_time now) {
    pacer->bytes_since_timestamp = 0;
    return (bt_timestamp_frame){(uint16_t)(now / BT_MS(1)), pacer->feedback.reduction_number};
}

bool bt_pacer_begin_state(bt_pacer *pacer, size_t size, bt_timestamp_frame *timestamp,
                          bt_time now) {
    if (now >= pacer->feedback_expiry) pacer->feedback = (bt_feedback_frame){0};
    pacer->send_time = bt_min_u64(bt_max_u64(pacer->send_time + BURST_US, now), now + BURST_US);
    pacer->send_time -= bt_min_u64(pacer->send_time, BURST_US);
    pacer->max_send_time = pacer->send_time + 2 * get_drain_time(pacer, size);

    if (now < pacer->next_timestamp_time && pacer->bytes_since_timestamp < TIMESTAMP_INTERVAL_BYTES)
        return false;
    pacer->next_timestamp_time = now + TIMESTAMP_INTERVAL_US;
    *timestamp = make_timestamp(pacer, now);
    return true;
}

/* Without these, the receiver would detect a burst's queue only from the state behind it. */
bool bt_pacer_begin_peer_packet(bt_pacer *pacer, bt_timestamp_frame *timestamp, bt_time now) {
    const bool is_sending_states = now < pacer->next_timestamp_time + TIMESTAMP_INTERVAL_US;
    if (!is_sending_states || pacer->bytes_since_timestamp < TIMESTAMP_INTERVAL_BYTES) return false;
    *timestamp = make_timestamp(pacer, now);
    return true;
}

bool bt_pacer_admit_peer_packet(bt_pacer *pacer, size_t size, bt_time now) {
    if (!pacer->feedback.limits_peer_packets || now >= pacer->feedback_expiry) return true;
    if (pacer->peer_send_time > now + BURST_US) return false;
    pacer->peer_send_time =
        bt_max_u64(pacer->peer_send_time, now) + 2 * get_drain_time(pacer, size);
    return true;
}

void bt_pacer_record_packet(bt_pacer *pacer, size_t size) {
    pacer->bytes_since_timestamp += (uint32_t)size;
    pacer->send_time =
        bt_min_u64(pacer->send_time + get_drain_time(pacer, size), pacer->max_send_time);
}

bool bt_pacer_needs_parity(const bt_pacer *pacer, size_t fragment_count, bt_time now) {
    return now < pacer->feedback_expiry &&
           fragment_count * pacer->feedback.loss_permille >= PARITY_MIN_FRAME_LOSS_PERMILLE;
}
