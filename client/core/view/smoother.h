/* Decides which variables are shown predicted, and smooths their movement and corrections. */
#ifndef BT_SMOOTHER_H
#define BT_SMOOTHER_H

#include "client/core/view/world.h"

typedef struct bt_smoother bt_smoother;

/* Each pointer is to a world. */
typedef struct bt_smoother_frame {
    const uint8_t *prediction;
    const uint8_t *preview; /* `prediction` after the next tick, with the current input */
    uint32_t prediction_tick;
    uint32_t interpolated_tick; /* the earlier of the two states that the view interpolates */
    float tick_fraction;
    bool has_pending_press; /* the next tick has a key press */
} bt_smoother_frame;

/* Returns NULL if out of memory. `format` and `indexes`, which is working memory for field_count
 * entries, must outlive the smoother. */
bt_smoother *bt_smoother_new(const bt_world_format *format, uint16_t *indexes, int tick_rate);
void bt_smoother_free(bt_smoother *smoother);

/* Call it first in each frame, while `view` still holds the previous frame. */
void bt_smoother_begin_frame(bt_smoother *smoother, const uint8_t *view, bt_time now);
/* Discards all offsets, so that this frame shows the prediction exactly. */
void bt_smoother_reset(bt_smoother *smoother);

/* Records that predicting `tick` changed the world `from` into `to`. */
void bt_smoother_add_tick(bt_smoother *smoother, const uint8_t *from, const uint8_t *to,
                          uint32_t tick);
/* Records that a new state changed the prediction `from` into `to`. With `is_same_tick` the change
 * counts as part of the last tick's movement, otherwise as an error. */
void bt_smoother_add_correction(bt_smoother *smoother, const uint8_t *from, const uint8_t *to,
                                bool is_same_tick);
/* Shows the variables that differ as predicted, until interpolation reaches `tick`. */
void bt_smoother_mark_changes(bt_smoother *smoother, const uint8_t *from, const uint8_t *to,
                              uint32_t tick);
bool bt_smoother_is_predicted(const bt_smoother *smoother, size_t field_index);

/* Overwrites the predicted variables of `view`, which holds the interpolated world. */
void bt_smoother_apply(bt_smoother *smoother, const bt_smoother_frame *frame, uint8_t *view);

#endif
