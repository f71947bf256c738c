/* Calls the game's step function: options.predict, or options.move as its simple case. */
#ifndef BT_STEP_H
#define BT_STEP_H

#include "client/core/view/view_config.h"
#include "client/core/view/world.h"

static inline bool bt_step_function_is_set(bt_step_function function) {
    return function.move || function.predict;
}

void bt_step_run(bt_step_function function, const baton_step *step);

/* The parameters of one predicted tick. */
typedef struct bt_predicted_step {
    int slot; /* the only one whose input is known */
    const baton_input *input;
    uint32_t tick;
    uint16_t occupied_slots;
    bool is_replay;
} bt_predicted_step;

void bt_step_predict(const bt_view_config *config, const bt_world_format *format,
                     const bt_predicted_step *parameters, uint8_t *world);

#endif
