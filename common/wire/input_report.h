/* A player's input, as sent to the master. Each report is self-contained and supersedes earlier
 * ones. */
#ifndef BT_INPUT_REPORT_H
#define BT_INPUT_REPORT_H

#include "common/wire/analog.h"
#include "common/wire/protocol.h"
#include "common/wire/view_stamp.h"

enum {
    BT_FIRST_BUTTON = 512,
    BT_KEYS = BT_FIRST_BUTTON + 8,
    BT_INPUT_REPORT_MAX_EVENTS = 48,
    BT_INPUT_REPORT_MAX_STAMPED_EVENTS = 8,
    BT_INPUT_REPORT_MAX_CHANGES = 16
};

typedef struct bt_key_state {
    uint8_t bits[BT_KEYS / 8];
} bt_key_state;

/* A press or release of a key or mouse button. */
typedef struct bt_key_event {
    uint32_t tick; /* the player's input tick */
    uint16_t key;
    bool down;
    bool is_resync; /* never sent: the master's correction of the key state after lost events */
    int16_t x, y;   /* mouse position, for a button event */
    bt_view_stamp view;
} bt_key_event;

typedef struct bt_input_report {
    uint8_t generation;
    uint32_t tick;
    uint32_t base_sequence; /* number of key events that precede events[0] */
    bt_key_state key_state; /* the keys held before events[0] */
    uint8_t count;
    bt_key_event events[BT_INPUT_REPORT_MAX_EVENTS];
    bt_analog analog; /* at `tick` */
    bt_view_stamp view;
    uint8_t change_count;
    bt_analog_change changes[BT_INPUT_REPORT_MAX_CHANGES]; /* before `tick`, newest first */
} bt_input_report;

/* Writes at most BT_INPUT_REPORT_MAX_BYTES: only the last BT_INPUT_REPORT_MAX_STAMPED_EVENTS events
 * keep their view stamps, and the oldest analog changes are omitted if they do not fit. */
void bt_input_report_write(baton_writer *w, const bt_input_report *report);
bool bt_input_report_read(bt_span bytes, bt_input_report *report);

#endif
