/* Prefetches the memory that every frame touches. Each struct keeps that part at its start. */
#include "client/core/client_internal.h"

static void prefetch_inputs(const bt_inputs *inputs, const bt_membership *membership) {
    bt_prefetch(inputs, offsetof(bt_inputs, empty_input));
    bt_prefetch(&inputs->local[BT_OWN_INPUT], sizeof(bt_local_input));
    bt_prefetch(&inputs->sender, offsetof(bt_input_sender, report));
    bt_prefetch(&inputs->queues[BT_OWN_INPUT], offsetof(bt_input_queue, analog_updates));
    for (size_t slot = 0; membership->is_master && slot < membership->settings.max_players;
         slot++) {
        bt_prefetch(&membership->roster.members[slot], offsetof(bt_roster_entry, name));
        bt_prefetch(&inputs->receivers[slot], offsetof(bt_input_receiver, report[1]));
        bt_prefetch(&inputs->queues[slot], offsetof(bt_input_queue, sample.input.held[1]));
    }
}

static void prefetch_game_state(const bt_game_state *game_state) {
    const bt_state_dimensions *dimensions = &game_state->history.dimensions;
    const size_t players_size = (size_t)dimensions->rows * dimensions->row_size;
    bt_prefetch(game_state->player_blocks, players_size);
    bt_prefetch(game_state->common_block, dimensions->size - players_size);
    bt_history_prefetch(&game_state->history);
}

void bt_client_prefetch(const bt_client *client) {
    bt_prefetch(client, offsetof(bt_client, config.join_request));
    bt_prefetch(&client->membership, offsetof(bt_membership, roster.members[1]));
    bt_prefetch(&client->connection, offsetof(bt_connection, session.addresses));
    bt_prefetch(&client->transmitter,
                offsetof(bt_client, commands.queue.entries) - offsetof(bt_client, transmitter));
    bt_prefetch(&client->roster_events, offsetof(bt_roster_events, queue));
    bt_prefetch(&client->virtual_input, offsetof(bt_client, control_order.deferred_roster) -
                                            offsetof(bt_client, virtual_input));
    prefetch_inputs(&client->inputs, &client->membership);
    if (!client->membership.has_roster) return;
    bt_messages_prefetch(client->messages);
    bt_layout_prefetch(client->config.layout);
    bt_view_prefetch(client->view);
    prefetch_game_state(&client->game_state);
}
