/* The master's calls for its simulation: the authoritative step and lag compensation. */
#include "client/core/client_internal.h"
#include "client/core/view/step.h"

bool bt_client_make_step(bt_client *client, baton_step *step) {
    const bt_membership *membership = &client->membership;
    if (!membership->is_master) return false;
    *step = (baton_step){.tick = client->game_state.tick,
                         .slots = bt_membership_get_slot_count(membership),
                         .local_slot = bt_membership_get_own_slot(membership),
                         .common = bt_client_get_block(client, BATON_COMMON),
                         .user = client->config.user};
    const uint16_t occupied_slots = bt_membership_get_occupied_slots(membership);
    for (int slot = 0; slot < step->slots; slot++) {
        step->players[slot] = bt_client_get_block(client, slot);
        step->private_players[slot] = bt_client_get_private_block(client, slot);
        step->occupied[slot] = occupied_slots >> slot & 1;
        if (step->occupied[slot]) step->inputs[slot] = bt_inputs_get_input(&client->inputs, slot);
    }
    return true;
}

void bt_client_run_step(const bt_client *client, const baton_step *step) {
    bt_step_run((bt_step_function){client->config.move, client->config.predict}, step);
}

const void *bt_client_rewind_block(bt_client *client, int viewer_slot, int slot) {
    const bt_membership *membership = &client->membership;
    const int own_slot = bt_membership_get_own_slot(membership);
    const void *current_block = bt_client_get_block(client, slot);
    if (viewer_slot != BATON_SELF && (viewer_slot < 0 || viewer_slot >= BT_SLOTS)) return NULL;
    if (viewer_slot == BATON_SELF) viewer_slot = own_slot;
    if (slot == BATON_SELF) slot = own_slot;
    if (!current_block || !membership->is_master || viewer_slot < 0 || slot == -1)
        return current_block;

    const bt_rewind_request request = {
        .tick = client->game_state.tick,
        .viewer_slot = viewer_slot,
        .input = bt_inputs_get_input(&client->inputs, viewer_slot),
        .viewpoint = bt_inputs_get_viewpoint(&client->inputs, viewer_slot),
        .occupied_slots = bt_membership_get_occupied_slots(membership)};
    const void *block = bt_view_rewind_block(client->view, &request, slot);
    return block ? block : current_block;
}
