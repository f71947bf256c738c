/* Converts one slot's key events and analog updates into one baton_input per tick. */
#ifndef BT_INPUT_QUEUE_H
#define BT_INPUT_QUEUE_H

#include "baton.h"
#include "common/wire/input_report.h"

enum { BT_MAX_QUEUED_KEY_EVENTS = 2 * BT_KEYS, BT_MAX_QUEUED_ANALOG_UPDATES = 32 };

/* A slot's input after a tick. It is separate from the queue, so that a peek can step a copy. */
typedef struct bt_input_sample {
    baton_input input;
    bt_key_state key_state;    /* after the consumed events */
    bt_key_state visible_keys; /* key_state, or all released while the player is timed out */
    bool keys_changed;
    bt_analog analog, last_analog;
} bt_input_sample;

typedef struct bt_input_queue {
    bool is_unchanged; /* the last step changed nothing, and nothing has been queued since */
    bool was_timed_out;
    bool is_sequence_known; /* received_sequence and the accumulators continue in the next report */
    uint32_t received_sequence; /* of the newest key event that was queued or skipped */
    uint32_t applied_count;     /* key events that steps have consumed */
    size_t event_count, analog_count;
    size_t resync_count;       /* of the queued events that are is_resync */
    bt_view_stamp view;        /* what the player saw when it made the input in `sample` */
    uint32_t view_age_ticks;   /* between the input that carried `view` and `sample` */
    bool is_view_of_aim;       /* `view` came with a change of mouse, motion or input block */
    bt_view_stamp analog_view; /* of sample.analog, until a step consumes it */
    bt_view_stamp previous_analog_view; /* which later reports may repeat */
    uint32_t analog_view_tick;
    uint32_t received_analog_tick; /* of the newest analog update */
    bt_input_sample sample;
    struct bt_analog_update {
        uint32_t tick;
        bt_view_stamp view;
        bt_analog analog;
    } analog_updates[BT_MAX_QUEUED_ANALOG_UPDATES];
    bt_key_event events[BT_MAX_QUEUED_KEY_EVENTS];
} bt_input_queue;

/* Parameters of one bt_input_queue_step. */
typedef struct bt_input_step {
    bool has_tick_limit; /* consume only input up to `tick`; otherwise consume all */
    uint32_t tick;
    bool is_timed_out; /* report all keys as released and all axes as centred */
} bt_input_step;

/* With `is_new_player`, sequences and accumulators start at 0. Otherwise the first report sets
 * their starting values. */
void bt_input_queue_reset(bt_input_queue *queue, bool is_new_player);
/* Applies all queued input to the key state and analog values, without generating presses or
 * motion. */
void bt_input_queue_discard_pending(bt_input_queue *queue);

/* Queues a local key event. A full queue is discarded first: returns the number of events lost. */
size_t bt_input_queue_push(bt_input_queue *queue, bt_key_event event);
void bt_input_queue_set_analog(bt_input_queue *queue, const bt_analog *analog);
/* Sets the stamp of the local input that the next step consumes. */
void bt_input_queue_set_view(bt_input_queue *queue, const bt_view_stamp *view);
/* The tick of the oldest analog change in `report` that is new to `queue`, or report->tick. */
uint32_t bt_input_queue_find_new_analog_tick(const bt_input_queue *queue,
                                             const bt_input_report *report);
/* Returns the number of new key events, which are at the end of `events`. */
size_t bt_input_queue_add_report(bt_input_queue *queue, const bt_input_report *report);
/* For a report of an earlier generation: applies its key state and analog values, without
 * presses. */
void bt_input_queue_apply_key_state(bt_input_queue *queue, const bt_input_report *report);

void bt_input_queue_step(bt_input_queue *queue, bt_input_step step);
/* The sample that a step without a tick limit would produce. */
bt_input_sample bt_input_queue_peek(const bt_input_queue *queue);
bool bt_input_queue_is_idle(const bt_input_queue *queue);

/* True if any key is down or any axis is off centre. */
bool bt_input_is_held(const bt_key_state *key_state, const bt_analog *analog);

#endif
