/* The client's getters and input setters. */
#include "client/core/client_internal.h"

/* ---- Connection ---- */

const bt_invite *bt_client_get_target(const bt_client *client) {
    return &client->connection.target;
}

const bt_relay_list *bt_client_get_relays(const bt_client *client) {
    return &client->config.relays;
}

bool bt_client_is_resolving(const bt_client *client) {
    return client->connection.state == BT_CONNECTION_RESOLVING;
}

const bt_path *bt_client_get_path(const bt_client *client) {
    return bt_connection_can_send(&client->connection) ? &client->connection.session.path : NULL;
}

baton_result bt_client_get_result(const bt_client *client) {
    return client->connection.result;
}

const char *bt_client_get_error(const bt_client *client) {
    return client->connection.state == BT_CONNECTION_CLOSED ? client->connection.error : "";
}

const char *bt_client_get_invite(const bt_client *client) {
    return client->membership.has_roster ? client->connection.invite : "";
}

const char *bt_client_get_ticket(const bt_client *client) {
    return client->membership.has_roster ? client->connection.ticket : "";
}

/* ---- State ---- */

uint32_t bt_client_get_state_tick(const bt_client *client) {
    return client->game_state.reported_tick;
}

void bt_client_set_state_observer(bt_client *client, bt_state_observer_fn *observer,
                                  void *context) {
    bt_game_state_set_observer(&client->game_state, observer, context);
}

const bt_layout *bt_client_get_layout(const bt_client *client) {
    return client->config.layout;
}

/* Returns a slot, BT_SPARE_BLOCK or BATON_COMMON; or -1 if `slot` is invalid. */
static int get_block_index(const bt_client *client, int slot) {
    if (slot != BATON_SELF)
        return slot == BATON_COMMON || (slot >= 0 && slot < BT_SLOTS) ? slot : -1;
    const int own_slot = bt_membership_get_own_slot(&client->membership);
    return own_slot < 0 ? BT_SPARE_BLOCK : own_slot;
}

void *bt_client_get_block(bt_client *client, int slot) {
    const int index = get_block_index(client, slot);
    return index == -1 ? NULL : bt_game_state_get_block(&client->game_state, index);
}

void *bt_client_get_private_block(bt_client *client, int slot) {
    const int own_slot = bt_membership_get_own_slot(&client->membership);
    if (slot == BATON_SELF) slot = own_slot;
    if (slot < 0 || slot >= BT_SLOTS || (slot != own_slot && !client->membership.is_master))
        return NULL;
    return bt_private_state_get_block(&client->game_state.private_state, (size_t)slot);
}

bool bt_client_is_view_current(const bt_client *client) {
    return client->is_view_current;
}

const void *bt_client_get_view(bt_client *client, int slot, bt_time now) {
    const int index = get_block_index(client, slot);
    if (!client->membership.has_roster || index == -1 || index == BT_SPARE_BLOCK)
        return bt_client_get_block(client, slot);
    if (!client->is_view_current) {
        const bt_view_render_time render_time = {
            now, client->membership.is_master, bt_tick_timer_get_fraction(&client->tick_timer, now),
            bt_inputs_peek_own(&client->inputs),
            bt_membership_get_occupied_slots(&client->membership)};
        const bt_view_stamp stamp = bt_view_compute(client->view, &render_time);
        bt_drawn_view_set_view(&client->inputs.drawn_view, &stamp, client->inputs.ticks.own_tick);
        client->is_view_current = true;
    }
    return bt_view_get_block(client->view, index);
}

double bt_client_get_clock(bt_client *client, bt_time now) {
    const bt_netchan *netchan = &client->connection.session.netchan;
    if (!client->membership.has_roster) return 0;
    const bt_time delay_us = netchan->master_delay_us + netchan->round_trip_us / 2;
    return bt_view_get_clock(client->view, client->membership.is_master ? 0 : delay_us, now);
}

bool bt_client_find(bt_client *client, int slot, const char *path, baton_value *value) {
    void *block = bt_client_get_block(client, slot);
    return block && bt_layout_find(client->config.layout,
                                   slot == BATON_COMMON ? BT_COMMON_BLOCK : BT_PLAYER_BLOCK, block,
                                   path, value);
}

size_t bt_client_dump(bt_client *client, char *text, size_t capacity) {
    const bt_game_state *state = &client->game_state;
    if (client->membership.has_roster)
        return bt_layout_dump(client->config.layout, state->player_blocks,
                              bt_client_get_slot_count(client), state->common_block, text,
                              capacity);
    if (capacity > 0) text[0] = '\0';
    return 0;
}

/* ---- Input. The view predicts from pending input, so a change invalidates it. ---- */

bool bt_client_controls_slot(const bt_client *client, int slot) {
    return bt_inputs_controls_slot(&client->inputs, slot);
}

void bt_client_set_key(bt_client *client, int slot, int key, bool down) {
    const bool is_handover_pending = bt_command_queue_is_handover_pending(&client->commands.queue);
    if (bt_inputs_set_key(&client->inputs, slot, key, down, is_handover_pending))
        client->is_view_current = false;
}

void bt_client_set_mouse(bt_client *client, int slot, int x, int y, bool in_window) {
    if (bt_inputs_set_mouse(&client->inputs, slot, x, y, in_window))
        client->is_view_current = false;
}

void bt_client_add_motion(bt_client *client, int slot, int dx, int dy) {
    if (bt_inputs_accumulate(&client->inputs, slot, BT_MOTION_X, dx, dy))
        client->is_view_current = false;
}

void bt_client_add_wheel(bt_client *client, int slot, int dx, int dy) {
    if (bt_inputs_accumulate(&client->inputs, slot, BT_WHEEL_X, dx, dy))
        client->is_view_current = false;
}

void bt_client_set_axis(bt_client *client, int slot, int axis, int value) {
    if (bt_inputs_set_axis(&client->inputs, slot, axis, value)) client->is_view_current = false;
}

void bt_client_set_vars(bt_client *client, int slot, const void *vars) {
    if (bt_inputs_set_vars(&client->inputs, slot, vars)) client->is_view_current = false;
}

const baton_input *bt_client_get_input(const bt_client *client, int slot) {
    return bt_inputs_get_input(&client->inputs, slot);
}

/* ---- Room ---- */

bool bt_client_is_master(const bt_client *client) {
    return client->membership.is_master;
}

int bt_client_get_slot_count(const bt_client *client) {
    return bt_membership_get_slot_count(&client->membership);
}

baton_slot bt_client_get_slot(const bt_client *client, int slot) {
    const bt_roster_entry *entry = bt_membership_get_slot_entry(&client->membership, slot);
    if (!entry || !entry->player_id) return (baton_slot){.kind = BATON_EMPTY};
    const bool is_own = entry == bt_membership_get_slot_entry(&client->membership, BATON_SELF);
    baton_slot info = {.kind = entry->incarnation ? BATON_HUMAN : BATON_VIRTUAL,
                       .player_id = entry->player_id,
                       .alive = entry->alive,
                       .interrupted =
                           is_own ? client->roster_events.is_interrupted : entry->interrupted,
                       .can_lead = entry->can_lead};
    const ptrdiff_t index = entry - client->membership.roster.members;
    if (entry->incarnation && index != client->membership.roster.master_index)
        info.round_trip_ms = client->latencies.round_trips_ms[index];
    memcpy(info.name, entry->name, sizeof info.name);
    return info;
}

static void fill_room_status(const bt_client *client, baton_status *status) {
    const bt_room_settings *settings = &client->membership.settings;
    const bt_roster *roster = &client->membership.roster;
    const bool has_master = roster->master_index != BT_NO_MEMBER;
    status->phase = bt_round_is_playing(client->game_state.round) ? BATON_PLAYING : BATON_LOBBY;
    status->master_slot = bt_member_index_to_slot(roster->master_index);
    status->player_id = client->membership.player_id;
    status->master_id = has_master ? roster->members[roster->master_index].player_id : 0;
    status->epoch = roster->epoch;
    status->players = bt_roster_count(roster, 0, settings->max_players);
    status->spectators =
        bt_roster_count(roster, BT_FIRST_SPECTATOR_INDEX,
                        (size_t)BT_FIRST_SPECTATOR_INDEX + settings->max_spectators);
    status->tick_rate = settings->tick_rate;
    status->locked = roster->locked;
    status->paused = roster->paused;
    status->synchronised = settings->sync_window > 0;
    status->interrupted = client->roster_events.is_interrupted;
    const bool is_blocked = client->phase == BT_CLIENT_LEAVING ||
                            bt_state_publisher_is_window_full(&client->publisher) ||
                            bt_command_queue_ends_generation(&client->commands.queue);
    status->waiting_for = is_blocked ? client->publisher.slowest_slots : 0;
}

baton_status bt_client_get_status(const bt_client *client) {
    const bt_connection *connection = &client->connection;
    const bt_client_session *session = &connection->session;
    baton_status status = {.phase = BATON_CONNECTING,
                           .slot = bt_membership_get_own_slot(&client->membership),
                           .master_slot = -1,
                           .round_trip_ms = (float)session->netchan.round_trip_us / (float)BT_MS(1),
                           .loss = bt_packet_protection_get_loss(&session->netchan.protection),
                           .bytes_sent = session->bytes_sent,
                           .bytes_received = session->bytes_received,
                           .packets_sent = session->packets_sent,
                           .packets_received = session->packets_received,
                           .states_received = client->game_state.received_count,
                           .state_rate = client->state_rate_meter.per_s,
                           .inputs_dropped = client->inputs.sender.dropped_count};
    if (client->membership.has_roster) fill_room_status(client, &status);
    if (client->phase == BT_CLIENT_CLOSED) status.phase = BATON_CLOSED;
    if (bt_connection_has_joined(connection)) {
        status.transport = session->transport->is_reliable ? BATON_TCP : BATON_UDP;
        memcpy(status.relay_address, connection->relay_address, sizeof status.relay_address);
    }
    return status;
}
