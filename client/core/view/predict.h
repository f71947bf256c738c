/* Client-side prediction: the world as it will be once the master has applied the local input. */
#ifndef BT_PREDICT_H
#define BT_PREDICT_H

#include "client/core/view/state_buffer.h"
#include "client/core/view/view_config.h"

typedef struct bt_predictor bt_predictor;

/* Returns NULL if out of memory. The arguments must outlive the predictor. */
bt_predictor *bt_predictor_new(const bt_view_config *config, const bt_world_format *format,
                               const bt_world_scratch *scratch);
void bt_predictor_free(bt_predictor *predictor);

/* Discards the smoothing offsets at the next state. */
void bt_predictor_reset_smoothing(bt_predictor *predictor);
/* Records a new state. Its bytes are not read until bt_predictor_update. */
void bt_predictor_add_state(bt_predictor *predictor, const bt_view_state *state);
void bt_predictor_add_input(bt_predictor *predictor, uint32_t input_tick, const baton_input *input);

/* Predicts the new input ticks, and reconciles with the packed state `newest`. `view` is the world
 * of the previous frame. */
void bt_predictor_update(bt_predictor *predictor, const bt_view_render_time *render_time,
                         const uint8_t *newest, const uint8_t *view);
/* Overwrites the predicted variables of `view`, which has been interpolated from the state of
 * `interpolated_tick`. Call it after each bt_predictor_update. */
void bt_predictor_apply(bt_predictor *predictor, const bt_view_render_time *render_time,
                        uint32_t interpolated_tick, uint8_t *view);

#endif
