/* The state machine that confirms packet sizes, probes unconfirmed ones and lowers the limit. */
#include "common/netchan/path_mtu.h"

#define WINDOW_US BT_MS(500)
#define REPORT_DELAY_US BT_MS(300)   /* a report waits for the peer's next packet */
#define ROUND_TRIP_MAX_US BT_MS(400) /* so that probing starts before the session looks idle */
#define PROBE_INTERVAL_US BT_MS(90)

/* The failures that end each phase. Random loss of 30% fails all of them once in 500,000 times. */
enum { PROBING_FAILURES_MAX = 4, EXCLUSIVE_FAILURES_MAX = 7 };

void bt_path_mtu_enable(bt_path_mtu *mtu) {
    mtu->state = BT_PATH_MTU_IDLE;
}

static bool is_awaiting_confirmation(const bt_path_mtu *mtu) {
    return mtu->state == BT_PATH_MTU_AWAITING_REPORT || mtu->state == BT_PATH_MTU_PROBING ||
           mtu->state == BT_PATH_MTU_PROBING_EXCLUSIVELY;
}

void bt_path_mtu_record_sent(bt_path_mtu *mtu, size_t size, bt_time round_trip_us, bt_time now) {
    if (size <= BT_PACKET_MIN_BYTES || (size <= mtu->confirmed_bytes && now < mtu->confirmed_until))
        return;
    if (is_awaiting_confirmation(mtu)) {
        mtu->queued_bytes = (uint16_t)bt_max_u64(mtu->queued_bytes, size);
    } else if (mtu->state == BT_PATH_MTU_IDLE) {
        mtu->state = BT_PATH_MTU_AWAITING_REPORT;
        mtu->pending_bytes = (uint16_t)size;
        mtu->queued_bytes = 0;
        mtu->failed_probe_count = 0;
        mtu->probe_time = now + bt_min_u64(round_trip_us, ROUND_TRIP_MAX_US) + REPORT_DELAY_US;
    }
}

void bt_path_mtu_record_received(bt_path_mtu *mtu, size_t size, bt_time now) {
    if (mtu->state == BT_PATH_MTU_DISABLED) return;
    if (now >= mtu->window_end && mtu->report_priority == BT_SIZE_REPORT_NONE)
        mtu->received_bytes = 0;
    if (size <= BT_PACKET_MIN_BYTES || size <= mtu->received_bytes) return;
    if (mtu->received_bytes == 0) mtu->window_end = now + WINDOW_US;
    mtu->received_bytes = (uint16_t)size;
    if (mtu->report_priority == BT_SIZE_REPORT_NONE)
        mtu->report_priority = BT_SIZE_REPORT_PIGGYBACK;
}

static void confirm_size(bt_path_mtu *mtu, uint16_t size, bt_time round_trip_us, bt_time now) {
    /* The peer reports no smaller size until its window ends. */
    if (size > mtu->confirmed_bytes || now >= mtu->confirmed_until) mtu->confirmed_bytes = size;
    if (size == mtu->confirmed_bytes) mtu->confirmed_until = now + WINDOW_US;
    if (!is_awaiting_confirmation(mtu) || size < mtu->pending_bytes) return;
    mtu->state = BT_PATH_MTU_IDLE;
    bt_path_mtu_record_sent(mtu, mtu->queued_bytes, round_trip_us, now);
}

static void count_failed_probe(bt_path_mtu *mtu, bool was_exclusive, bt_time now) {
    if (mtu->state == BT_PATH_MTU_PROBING && ++mtu->failed_probe_count == PROBING_FAILURES_MAX) {
        mtu->state = BT_PATH_MTU_PROBING_EXCLUSIVELY;
        mtu->failed_probe_count = 0;
    } else if (mtu->state == BT_PATH_MTU_PROBING_EXCLUSIVELY && was_exclusive &&
               ++mtu->failed_probe_count == EXCLUSIVE_FAILURES_MAX) {
        mtu->state = BT_PATH_MTU_ANNOUNCING;
        mtu->probe_time = now;
    }
}

void bt_path_mtu_handle_report(bt_path_mtu *mtu, const bt_size_report_frame *report,
                               bt_time round_trip_us, bt_time now) {
    if (mtu->state == BT_PATH_MTU_DISABLED) return;
    if (report->requests_response) mtu->report_priority = BT_SIZE_REPORT_RESPONSE;
    mtu->is_peer_exclusive = report->is_exclusive;
    if (report->is_lowered) mtu->state = BT_PATH_MTU_LOWERED;
    confirm_size(mtu, report->received_bytes, round_trip_us, now);
    if (report->is_response) count_failed_probe(mtu, report->answers_exclusive, now);
}

void bt_path_mtu_postpone_probes(bt_path_mtu *mtu, bt_time now) {
    if (mtu->state == BT_PATH_MTU_AWAITING_REPORT || mtu->state == BT_PATH_MTU_PROBING)
        mtu->probe_time = bt_max_u64(mtu->probe_time, now + WINDOW_US);
}

bool bt_path_mtu_is_lowered(const bt_path_mtu *mtu) {
    return mtu->state == BT_PATH_MTU_ANNOUNCING || mtu->state == BT_PATH_MTU_LOWERED;
}

bool bt_path_mtu_allows_packet(const bt_path_mtu *mtu, size_t size) {
    return mtu->state != BT_PATH_MTU_PROBING_EXCLUSIVELY || size <= BT_PACKET_MIN_BYTES;
}

static bt_time get_probe_deadline(const bt_path_mtu *mtu) {
    return is_awaiting_confirmation(mtu) || mtu->state == BT_PATH_MTU_ANNOUNCING ? mtu->probe_time
                                                                                 : BT_NEVER;
}

bt_time bt_path_mtu_get_deadline(const bt_path_mtu *mtu) {
    return mtu->report_priority == BT_SIZE_REPORT_RESPONSE ? 0 : get_probe_deadline(mtu);
}

bt_frame bt_path_mtu_make_report(const bt_path_mtu *mtu, bool is_probe) {
    const bool is_response = mtu->report_priority == BT_SIZE_REPORT_RESPONSE;
    return (bt_frame){BT_FRAME_SIZE_REPORT,
                      .size_report = {.received_bytes = mtu->received_bytes,
                                      .requests_response = is_probe,
                                      .is_response = is_response,
                                      .is_lowered = bt_path_mtu_is_lowered(mtu),
                                      .is_exclusive = mtu->state == BT_PATH_MTU_PROBING_EXCLUSIVELY,
                                      .answers_exclusive = is_response && mtu->is_peer_exclusive}};
}

void bt_path_mtu_mark_report_sent(bt_path_mtu *mtu) {
    mtu->report_priority = BT_SIZE_REPORT_NONE;
}

bool bt_path_mtu_begin_probe(bt_path_mtu *mtu, size_t *padded_bytes, bt_time now) {
    *padded_bytes = 0;
    if (now < get_probe_deadline(mtu)) return false;
    mtu->probe_time = now + PROBE_INTERVAL_US;
    if (mtu->state == BT_PATH_MTU_ANNOUNCING) return true;
    if (mtu->state == BT_PATH_MTU_AWAITING_REPORT) mtu->state = BT_PATH_MTU_PROBING;
    *padded_bytes = mtu->pending_bytes;
    return true;
}
