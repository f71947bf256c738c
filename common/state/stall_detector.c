/* A stall is a delta whose baseline is missing, or two states in a row that are overdue. Reporting
 * the latter lets the sender react while a burst of loss still lasts. */
#include "common/state/stall_detector.h"

static bool lacks_baseline(const bt_history *history, const bt_state_frame *frame) {
    const uint16_t distance = (uint16_t)(frame->tick - history->newest);
    bt_baselines baselines;
    return frame->baseline_distance > 0 && frame->generation == (uint8_t)history->generation &&
           distance > 0 && distance <= INT16_MAX &&
           !bt_history_find_baselines(history, frame, history->newest + distance, &baselines);
}

void bt_stall_detector_record_frame(bt_stall_detector *detector, const bt_history *history,
                                    const bt_state_frame *frame, bool is_accepted, bt_time tick_us,
                                    bt_time now) {
    if (!is_accepted) {
        if (lacks_baseline(history, frame)) detector->lacks_baseline = true;
        return;
    }
    /* A synchronised room pauses by design, and a sender of full states has nothing to change. */
    detector->overdue_time = 0;
    if (history->in_order || frame->baseline_distance == 0 || !history->older_ticks) return;
    const bt_time interval_us = (bt_count_trailing_zeros(history->older_ticks) + 1) * tick_us;
    detector->overdue_time = now + bt_max_u64(interval_us, BT_STALL_MIN_INTERVAL_US) * 5 / 2;
}
