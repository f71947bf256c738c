/* Builds the baton_step of a predicted tick, and adapts options.move to it. */
#include "client/core/view/step.h"

void bt_step_run(bt_step_function function, const baton_step *step) {
    if (function.predict) function.predict(step);
    for (int slot = 0; function.move && slot < step->slots; slot++)
        if (step->inputs[slot])
            function.move(step->players[slot], step->inputs[slot], step->common, step->user);
}

void bt_step_predict(const bt_view_config *config, const bt_world_format *format,
                     const bt_predicted_step *parameters, uint8_t *world) {
    baton_step step = {.tick = parameters->tick,
                       .slots = format->slots,
                       .local_slot = parameters->slot,
                       .is_replay = parameters->is_replay,
                       .user = config->user};
    step.common = world + format->common_offset;
    for (int slot = 0; slot < format->slots; slot++) {
        step.players[slot] = world + bt_world_get_offset(format, slot);
        step.occupied[slot] = parameters->occupied_slots >> slot & 1;
    }
    step.inputs[parameters->slot] = parameters->input;
    if (config->game_private)
        step.private_players[parameters->slot] = world + format->private_offset;
    bt_step_run(config->function, &step);
}
