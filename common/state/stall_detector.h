/* Decides when a receiver of states reports a stall, so that its sender stops relying on
 * unacknowledged baselines a round trip later. */
#ifndef BT_STALL_DETECTOR_H
#define BT_STALL_DETECTOR_H

#include "common/state/history.h"

#define BT_STALL_MIN_INTERVAL_US BT_MS(15) /* a game sends and receives about once per frame */

typedef struct bt_stall_detector {
    bool lacks_baseline;
    bt_time overdue_time; /* 0 if no state is expected */
} bt_stall_detector;

/* Call after bt_history_receive. `is_accepted` is its result. */
void bt_stall_detector_record_frame(bt_stall_detector *detector, const bt_history *history,
                                    const bt_state_frame *frame, bool is_accepted, bt_time tick_us,
                                    bt_time now);

static inline bt_time bt_stall_detector_get_deadline(const bt_stall_detector *detector) {
    if (detector->lacks_baseline) return 0;
    return detector->overdue_time ? detector->overdue_time : BT_NEVER;
}

/* Returns true, once, if a report is due. */
static inline bool bt_stall_detector_pop_report(bt_stall_detector *detector, bt_time now) {
    if (now < bt_stall_detector_get_deadline(detector)) return false;
    *detector = (bt_stall_detector){0};
    return true;
}

#endif
