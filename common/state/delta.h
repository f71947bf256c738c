/* Delta compression of a state against one or three baselines. */
#ifndef BT_DELTA_H
#define BT_DELTA_H

#include "common/state/column_codec.h"

enum { BT_DELTA_PADDING_BYTES = BT_BIT_WRITER_PADDING_BYTES };

/* Returns the size of the delta, or 0 if it would not be smaller than the state. `out` must hold
 * plan->state_size + BT_DELTA_PADDING_BYTES. */
size_t bt_delta_encode(const bt_delta_plan *plan, const bt_baselines *baselines,
                       const uint8_t *state, uint8_t *out);

/* Returns the baseline distances of `delta`, whose frame gave the first. Sets no states. */
bt_baselines bt_delta_get_baselines(const bt_delta_plan *plan, bt_span delta,
                                    uint8_t first_distance);
/* Returns false if `delta` is malformed. `state` must not overlap a baseline. Unless `column_bits`
 * is NULL, each column's size in bits is added to its element. */
bool bt_delta_decode(const bt_delta_plan *plan, const bt_baselines *baselines, bt_span delta,
                     uint8_t *state, uint64_t *column_bits);

#endif
