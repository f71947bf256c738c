/* Input whose newest value supersedes older ones, and its encoding as a difference. */
#ifndef BT_ANALOG_H
#define BT_ANALOG_H

#include "baton_bytes.h"
#include "common/base/types.h"

enum { BT_AXES = 8, BT_VARS_MAX_BYTES = 64 };
enum { BT_MOTION_X, BT_MOTION_Y, BT_WHEEL_X, BT_WHEEL_Y, BT_ACCUMULATORS };

/* Has no padding, so it can be compared as bytes. */
typedef struct bt_analog {
    uint32_t accumulators[BT_ACCUMULATORS]; /* running sums, which tolerate packet loss */
    int16_t axes[BT_AXES];
    int16_t x, y;
    uint32_t in_window;
    uint8_t vars[BT_VARS_MAX_BYTES];
} bt_analog;

/* The analog input from input tick `tick` on. */
typedef struct bt_analog_change {
    uint32_t tick;
    bt_analog analog;
} bt_analog_change;

void bt_analog_write_difference(baton_writer *w, const bt_analog *base, const bt_analog *analog);
void bt_analog_read_difference(baton_reader *r, const bt_analog *base, bt_analog *analog);

#endif
