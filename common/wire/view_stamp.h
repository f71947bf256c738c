/* What a player's screen showed when it set an input, for lag compensation. */
#ifndef BT_VIEW_STAMP_H
#define BT_VIEW_STAMP_H

#include "baton_bytes.h"
#include "common/base/types.h"

enum {
    BT_VIEW_SPAN_MAX_TICKS = 63,
    BT_VIEW_FRACTION_UNITS = 256, /* per span */
    BT_PREDICTION_LAG_UNITS = 32  /* per tick */
};

typedef struct bt_view_stamp {
    bool is_set, is_predicted;
    uint16_t tick;      /* low bits of the earlier of the two interpolated states */
    uint8_t span_ticks; /* to the later one */
    uint8_t fraction;
    uint8_t prediction_lag; /* of the predicted variables, behind the tick before the input's */
} bt_view_stamp;

/* Writes 3 to 5 bytes. `stamp` is set. */
void bt_view_stamp_write(baton_writer *w, const bt_view_stamp *stamp);
bt_view_stamp bt_view_stamp_read(baton_reader *r);
bool bt_view_stamp_is_equal(const bt_view_stamp *a, const bt_view_stamp *b);

#endif
