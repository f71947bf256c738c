/* Sends the local player's input. A key event is retained until the master receives it, or for 1 s.
 * Only the master knows whether an expired event arrived, so dropped events are counted from its
 * acks. */
#ifndef BT_INPUT_SENDER_H
#define BT_INPUT_SENDER_H

#include "client/core/input/input_queue.h"
#include "common/wire/frame.h"

/* An urgent report is retransmitted on a timer and elicits an input ack. A normal one is resent
 * only in packets that are sent anyway. */
typedef enum bt_input_priority {
    BT_INPUT_PRIORITY_NONE,
    BT_INPUT_PRIORITY_NORMAL,
    BT_INPUT_PRIORITY_URGENT
} bt_input_priority;

typedef struct bt_input_sender {
    uint8_t generation;
    uint32_t tick;               /* the newest input tick */
    uint32_t base_sequence;      /* the number of key events before events[0] */
    bt_key_state base_key_state; /* before events[0] */
    size_t event_count;
    size_t reported_count; /* the leading events that `report` contains */

    uint32_t epoch;
    uint32_t resolved_sequence; /* the events up to it are known to be applied or dropped */
    uint32_t applied_count;     /* of those, by the master of `epoch` */
    uint64_t dropped_count;

    bt_input_priority dirty_priority;   /* of the changes that `report` lacks */
    bt_input_priority unacked_priority; /* the highest among unacknowledged reports */
    uint32_t sequence, last_urgent_sequence;
    bt_time last_build_time, last_send_time, last_urgent_time;
    bt_view_stamp view;          /* of `tick` */
    uint8_t analog_repeat_count; /* further reports that are due because analog input changed */
    size_t change_count;
    size_t report_size;
    uint8_t report[BT_INPUT_REPORT_MAX_BYTES];

    bt_analog_change changes[BT_INPUT_REPORT_MAX_CHANGES]; /* newest first */
    struct bt_retained_key_event {
        bt_key_event event;
        bt_time timestamp; /* 0 until bt_input_sender_set_timestamps */
    } events[BT_MAX_QUEUED_KEY_EVENTS];
} bt_input_sender;

/* Drops the oldest event if the buffer is full. */
void bt_input_sender_push(bt_input_sender *sender, bt_key_event event);
/* Records that the analog input changed at `tick`. */
void bt_input_sender_mark_dirty(bt_input_sender *sender, uint32_t tick);
/* In a room that predicts, makes reports repeat `change`, so that the master applies it in its own
 * tick even if packets are lost. */
void bt_input_sender_add_change(bt_input_sender *sender, const bt_analog_change *change);
/* Call it in each tick: removes the changes before `min_tick` from later reports. */
void bt_input_sender_expire_changes(bt_input_sender *sender, uint32_t min_tick);
/* Sets the stamp that later reports carry. It makes no report due. */
void bt_input_sender_set_view(bt_input_sender *sender, const bt_view_stamp *view);
/* Sets the timestamp of new events. An event expires 1 s after it. */
void bt_input_sender_set_timestamps(bt_input_sender *sender, bt_time now);
/* Removes all events; the next report has the key state. If `epoch` is new, the events that no
 * master has confirmed count as dropped. */
void bt_input_sender_begin_generation(bt_input_sender *sender, uint8_t generation, uint32_t epoch);
/* For events that are not meant for a remote master: removes them, and counts `dropped_count`. */
void bt_input_sender_skip_events(bt_input_sender *sender, size_t dropped_count);
/* Counts every event that no master has confirmed as dropped. */
void bt_input_sender_drop_unresolved(bt_input_sender *sender);
/* Makes a new urgent report due immediately. */
void bt_input_sender_force_report(bt_input_sender *sender);
void bt_input_sender_handle_ack(bt_input_sender *sender, const bt_input_ack_frame *ack);

/* When a report needs a packet of its own. `interval_us` is the maximum time between reports of
 * unchanged input, or 0 for no limit. */
bt_time bt_input_sender_get_deadline(const bt_input_sender *sender, bt_time interval_us,
                                     bool can_retransmit);
/* Fills `frame` for a packet sent at `now`. Returns false if the relay has the newest report. */
bool bt_input_sender_make_frame(bt_input_sender *sender, const bt_analog *analog, uint32_t tick,
                                bt_time interval_us, bt_input_report_frame *frame, bt_time now);

#endif
