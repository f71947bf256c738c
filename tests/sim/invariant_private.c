/* Promise 4 for private blocks: a master always has each player's, and a player only its own. */
#include "tests/sim/invariant_checker.h"

void checker_add_private_blocks(invariant_checker *checker) {
    static const baton_var vars[] = {{"owner", BATON_U32, 0, sizeof(uint32_t), 0, NULL}, BATON_END};
    checker->options.private_player = (baton_block){sizeof(uint32_t), vars};
    checker->options.large_state = true;
}

void checker_handle_private_event(checked_member *checked, const baton_event *event) {
    bt_client *client = checked->member->client;
    if (event->type != BATON_EVENT_JOINED || !bt_client_is_master(client)) return;
    uint32_t *owner = bt_client_get_private_block(client, event->slot);
    if (!owner) return;
    CHECKER_ASSERT(checked,
                   *owner == 0 || *owner == event->player_id ||
                       bt_client_get_slot(client, event->slot).kind == BATON_VIRTUAL,
                   "promise 4: player %u joins with the private block of player %u",
                   event->player_id, *owner);
    *owner = event->player_id;
}

void checker_check_private_blocks(checked_member *checked) {
    bt_client *client = checked->member->client;
    if (!checked->options.private_player.size || !checker_is_in_room(checked)) return;
    for (int slot = 0; slot < bt_client_get_slot_count(client); slot++) {
        const uint32_t *owner = bt_client_get_private_block(client, slot);
        const uint32_t player_id = bt_client_get_slot(client, slot).player_id;
        if (!owner || !player_id) continue;
        CHECKER_ASSERT(
            checked, *owner == player_id || (*owner == 0 && !bt_client_is_master(client)),
            "promise 4: player %u has the private block of player %u", player_id, *owner);
    }
}
