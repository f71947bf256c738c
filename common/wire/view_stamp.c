/* Encodes and decodes view stamps. */
#include "common/wire/view_stamp.h"

enum { IS_PREDICTED = 0x40 };

void bt_view_stamp_write(baton_writer *w, const bt_view_stamp *stamp) {
    baton_write_u16(w, stamp->tick);
    baton_write_u8(w, (uint8_t)(stamp->span_ticks | (stamp->is_predicted ? IS_PREDICTED : 0)));
    if (stamp->span_ticks) baton_write_u8(w, stamp->fraction);
    if (stamp->is_predicted) baton_write_u8(w, stamp->prediction_lag);
}

bt_view_stamp bt_view_stamp_read(baton_reader *r) {
    bt_view_stamp stamp = {.is_set = true, .tick = baton_read_u16(r)};
    const uint8_t flags = baton_read_u8(r);
    stamp.span_ticks = flags & BT_VIEW_SPAN_MAX_TICKS;
    stamp.is_predicted = flags & IS_PREDICTED;
    if (stamp.span_ticks) stamp.fraction = baton_read_u8(r);
    if (stamp.is_predicted) stamp.prediction_lag = baton_read_u8(r);
    return stamp;
}

bool bt_view_stamp_is_equal(const bt_view_stamp *a, const bt_view_stamp *b) {
    return a->is_set == b->is_set && a->tick == b->tick && a->span_ticks == b->span_ticks &&
           a->fraction == b->fraction && a->prediction_lag == b->prediction_lag;
}
