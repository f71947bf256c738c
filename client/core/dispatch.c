/* Routes received frames and control messages to the client's modules. */
#include "client/core/dispatch.h"

#include "client/core/client_internal.h"

/* ---- Join ---- */

bool bt_client_allocate_blocks(bt_client *client) {
    return bt_game_state_allocate_blocks(&client->game_state) &&
           bt_inputs_allocate_blocks(&client->inputs);
}

static bt_view *create_view(const bt_client *client) {
    const bt_client_config *config = &client->config;
    const bt_room_settings *settings = &client->membership.settings;
    const bt_step_function function = {config->move, config->predict};
    const int own_slot = bt_member_index_to_slot(client->membership.member_index);
    const bt_join_mode mode = config->join_request.mode;
    return bt_view_new(&(bt_view_config){
        .layout = config->layout,
        .slots = settings->max_players,
        .tick_rate = settings->tick_rate,
        .state_rate = settings->state_rate,
        .own_slot = own_slot,
        .function = settings->predicted ? function : (bt_step_function){0},
        .user = config->user,
        .game_players = client->game_state.player_blocks,
        .game_common = client->game_state.common_block,
        .game_private = own_slot < 0 ? NULL
                                     : bt_private_state_get_block(&client->game_state.private_state,
                                                                  (size_t)own_slot),
        .skips_unchanged_states = !settings->predicted && settings->sync_window == 0,
        .max_rewind_ms = config->extra.max_rewind_ms,
        .can_become_master =
            config->join_request.can_lead || (mode != BT_JOIN_PLAY && mode != BT_JOIN_SPECTATE),
        .log = config->log,
        .logs_every_misprediction = config->logs_every_misprediction});
}

/* Creates everything that depends on the room's settings. */
static baton_result init_room_state(bt_client *client, const bt_join_accept *accept) {
    const bt_room_settings *settings = &accept->settings;
    const bool had_layout = client->config.layout != NULL;
    bt_membership_init(&client->membership, accept);
    const baton_result result = bt_client_config_adopt_layout(&client->config, accept);
    if (result != BATON_OK) return result;
    if (accept->member_index < BT_SLOTS && accept->member_index >= settings->max_players)
        return BATON_PROTOCOL_ERROR;
    if (!had_layout && !bt_client_allocate_blocks(client)) return BATON_NO_MEMORY;

    client->view = create_view(client);
    if (!client->view || !bt_game_state_init_history(&client->game_state, client->view))
        return BATON_NO_MEMORY;
    return BATON_OK;
}

static void handle_join_response(bt_client *client, bt_time now) {
    bt_connection *connection = &client->connection;
    bt_join_accept accept;
    if (!bt_connection_poll_join(connection, &accept, now)) return;
    const baton_result result =
        bt_connection_has_joined(connection) ? BATON_OK : init_room_state(client, &accept);
    if (result != BATON_OK) {
        bt_connection_close(connection, result, NULL);
        return;
    }
    bt_connection_complete_join(connection, &accept);
    bt_game_state_begin_session(&client->game_state);

    /* The relay may have restarted, so each module resends what the old session delivered. */
    bt_state_publisher_begin_session(&client->publisher);
    bt_command_queue_begin_session(&client->commands.queue);
    bt_inputs_begin_session(&client->inputs);
    bt_virtual_input_begin_session(&client->virtual_input);
    bt_roster_events_begin_session(&client->roster_events);
    bt_transmitter_begin_session(&client->transmitter);
}

/* ---- Frames: handled on arrival ---- */

static void handle_peer_packet(bt_client *client, const bt_frame *frame, bt_time now) {
    const bt_peer_packet_frame *packet = &frame->peer_packet;
    const bool is_ack = frame->type == BT_FRAME_PEER_ACK;
    const uint32_t incarnation =
        client->membership.roster.members[packet->member_index].incarnation;
    if (packet->incarnation > client->membership.roster.newest_incarnation)
        bt_messages_receive_from_unknown(client->messages, packet->data);
    if (incarnation == 0 || incarnation != packet->incarnation ||
        packet->member_index == client->membership.member_index)
        return;
    /* A closing client would acknowledge a message that its game never polls. */
    if (client->commands.is_closing && !is_ack) return;
    bt_messages_receive(client->messages, packet->member_index, is_ack, packet->data, now);
}

static void handle_master_ack(bt_client *client, const bt_master_ack_frame *ack, bt_time now) {
    bt_connection *connection = &client->connection;
    bt_state_publisher_handle_ack(&client->publisher, ack,
                                  connection->session.netchan.round_trip_us, now);
    bt_inputs_handle_idle_times(&client->inputs, ack, bt_connection_update_clock(connection, now));
}

static void dispatch_frame(bt_client *client, const bt_frame *frame, bool is_newest, bt_time now) {
    switch (frame->type) {
    case BT_FRAME_STATE: bt_game_state_handle_frame(&client->game_state, &frame->state, now); break;
    case BT_FRAME_MASTER_ACK:
        if (is_newest) handle_master_ack(client, &frame->master_ack, now);
        break;
    case BT_FRAME_INPUT_REPORT:
        bt_inputs_handle_report(&client->inputs, &frame->input_report, client->game_state.tick,
                                now);
        break;
    case BT_FRAME_INPUT_ACK: bt_inputs_handle_ack(&client->inputs, &frame->input_ack); break;
    case BT_FRAME_LATENCIES: client->latencies = frame->latencies; break;
    case BT_FRAME_PATH_CHALLENGE:
        bt_transmitter_queue_path_response(&client->transmitter, frame->challenge);
        break;
    case BT_FRAME_PEER_PACKET:
    case BT_FRAME_PEER_ACK: handle_peer_packet(client, frame, now); break;
    default: break;
    }
}

void bt_client_receive(bt_client *client, const bt_path *path, uint8_t *packet, size_t size,
                       bt_time now) {
    bt_connection *connection = &client->connection;
    bt_span body;
    bool is_newest;
    bt_connection_update_clock(connection, now);
    if (!bt_connection_receive(connection, path, packet, size, &body, &is_newest, now)) return;
    bt_transmitter_record_response(&client->transmitter);

    baton_reader reader = baton_reader_on(body.data, body.size);
    for (bt_frame frame; bt_connection_can_send(connection) &&
                         bt_netchan_read_frame(&connection->session.netchan, &reader, &frame);) {
        if (client->config.trace) bt_connection_trace_frame(connection, "<", &frame);
        if (bt_netchan_handle_frame(&connection->session.netchan, &frame, now))
            handle_join_response(client, now);
        else if (connection->state == BT_CONNECTION_ESTABLISHED ||
                 frame.type == BT_FRAME_PATH_CHALLENGE)
            dispatch_frame(client, &frame, is_newest, now);
    }
}

/* ---- Control messages: handled when the game polls ---- */

void bt_client_drop_master_role(bt_client *client) {
    if (!client->membership.is_master) return;
    bt_state_publisher_stop(&client->publisher);
    bt_membership_set_master(&client->membership, false);
    bt_inputs_drop_master_role(&client->inputs);
}

/* Returns true if this member became master, which includes regaining the role in a new epoch. */
static bool update_master_role(bt_client *client, const bt_roster_update *update) {
    bt_membership *membership = &client->membership;
    const bt_roster *roster = &update->roster;
    const bool is_named_master = roster->master_index == membership->member_index;
    if (membership->is_master && (!is_named_master || roster->epoch != client->publisher.epoch)) {
        bt_client_drop_master_role(client);
        bt_game_state_unpack_newest(&client->game_state);
    }
    if (!is_named_master) return false;

    const bool became_master = !membership->is_master;
    if (became_master) {
        bt_state_publisher_start(&client->publisher, update);
        bt_membership_set_master(membership, true);
    }
    bt_state_publisher_set_generation(&client->publisher, roster->generation);
    return became_master;
}

static void apply_roster_to_view(bt_view *view, const bt_roster *old_roster,
                                 const bt_roster *roster) {
    for (int slot = 0; slot < BT_SLOTS; slot++)
        if (roster->members[slot].player_id != old_roster->members[slot].player_id)
            bt_view_reset_slot_interpolation(view, slot);
}

static void report_missed_messages(bt_messages *messages, const bt_membership *membership,
                                   const bt_roster *roster) {
    const uint32_t own_bit = bt_get_recipient_bit(membership->member_index);
    for (size_t i = 0; membership->has_roster && i < BT_DEPARTURES; i++) {
        const bt_departure *departure = &roster->departures[i];
        if (departure->player_id == membership->roster.departures[0].player_id) break;
        if (departure->unacked_mask & own_bit)
            bt_messages_report_missed(messages, departure->player_id, departure->reason);
    }
}

static void apply_roster_to_messages(bt_messages *messages, const bt_membership *membership,
                                     const bt_roster *roster) {
    bt_messages_roster peers = {.own_index = membership->member_index,
                                .master_index = roster->master_index};
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++) {
        const uint32_t old_id = membership->roster.members[i].player_id;
        const bt_roster_entry *entry = &roster->members[i];
        const baton_result departure_reason =
            old_id == entry->player_id ? BATON_REPLACED
                                       : bt_roster_get_departure_reason(roster, old_id, BATON_LEFT);
        peers.members[i] =
            (bt_messages_member){entry->player_id, entry->incarnation, departure_reason};
    }
    report_missed_messages(messages, membership, roster);
    bt_messages_set_roster(messages, &peers);
}

/* A resume can repeat older rosters. A promotion is void once a later master has published. */
static bool is_superseded(const bt_client *client, const bt_roster *roster) {
    const bt_membership *membership = &client->membership;
    return roster->revision < membership->roster.revision ||
           (roster->master_index == membership->member_index &&
            roster->generation < client->game_state.history.generation);
}

static void apply_roster(bt_client *client, const bt_roster_update *update, bt_time now) {
    bt_membership *membership = &client->membership;
    const bt_game_state *state = &client->game_state;
    const bt_roster *roster = &update->roster;
    if (is_superseded(client, roster)) return;
    if (!bt_membership_is_valid_roster(membership, roster)) {
        bt_connection_close(&client->connection, BATON_PROTOCOL_ERROR, NULL);
        return;
    }
    if (!membership->has_roster)
        bt_tick_timer_start(&client->tick_timer, membership->settings.tick_rate, now);
    const bool became_master = update_master_role(client, update);
    bt_game_state_unpack_at_least(&client->game_state, update->required_state);

    /* These compare `roster` with the previous one, which `membership` still holds. */
    bt_roster_events_apply_roster(
        &client->roster_events, membership, update, became_master,
        state->history.last_known_player_id,
        bt_private_state_get_unassigned_slots(&state->private_state, roster));
    apply_roster_to_view(client->view, &membership->roster, roster);
    apply_roster_to_messages(client->messages, membership, roster);
    bt_inputs_apply_roster(&client->inputs, roster, became_master);

    bt_membership_set_roster(membership, roster);
    if (became_master) bt_virtual_input_inherit(&client->virtual_input, &client->inputs);
    bt_commands_apply_roster(&client->commands, update, now);
    bt_inputs_update_generation(&client->inputs, state->round, state->first.generation,
                                state->tick);
}

/* A demoted master stops at once: the state that the roster requires comes from another. */
static void defer_roster(bt_client *client, const bt_roster_update *update) {
    const bt_membership *membership = &client->membership;
    if (membership->is_master && update->roster.master_index != membership->member_index &&
        !is_superseded(client, &update->roster)) {
        bt_client_drop_master_role(client);
        bt_game_state_unpack_newest(&client->game_state);
    }
    bt_control_order_defer_roster(&client->control_order, update);
}

static void apply_keyframe(bt_client *client, const bt_keyframe *keyframe, bt_time now) {
    /* A later generation implies another master. The roster that names it follows the keyframe. */
    if (keyframe->generation > client->publisher.generation) bt_client_drop_master_role(client);
    if (!client->membership.is_master)
        bt_game_state_apply_keyframe(&client->game_state, keyframe, now);
}

bool bt_client_dispatch_control(bt_client *client, baton_event *event, bt_time now) {
    bt_connection *connection = &client->connection;
    bt_control message;
    bt_control_order *order = &client->control_order;
    const bt_control_queue queue = {bt_connection_peek_control(connection, &message) ? &message
                                                                                     : NULL,
                                    bt_client_session_has_pending_close(&connection->session)};
    if (connection->state == BT_CONNECTION_CLOSED) return false;
    /* A leaving game runs no ticks, so it skips to the newest state. */
    if (client->phase == BT_CLIENT_LEAVING &&
        bt_game_state_count_unconsumed_ticks(&client->game_state))
        bt_game_state_unpack_newest(&client->game_state);
    const bt_control_step step = bt_control_order_get_step(order, &client->game_state, queue, now);
    if (step == BT_CONTROL_STEP_ROSTER) apply_roster(client, &order->deferred_roster, now);
    if (step != BT_CONTROL_STEP_MESSAGE) return step == BT_CONTROL_STEP_ROSTER;

    switch (message.type) {
    case BT_CONTROL_ROSTER: defer_roster(client, &message.roster_update); break;
    case BT_CONTROL_STATE_REQUEST:
        bt_state_publisher_handle_state_request(&client->publisher);
        break;
    case BT_CONTROL_VIRTUAL_INPUT:
        bt_virtual_input_store(&client->virtual_input, message.virtual_input);
        break;
    case BT_CONTROL_PRIVATE_ROWS:
        bt_private_state_store_inherited(&client->game_state.private_state,
                                         &client->game_state.history.dimensions,
                                         message.private_rows);
        break;
    case BT_CONTROL_KEYFRAME: apply_keyframe(client, &message.keyframe, now); break;
    case BT_CONTROL_TOKEN:
        bt_roster_events_store_token(&client->roster_events, &message.token);
        break;
    case BT_CONTROL_REFUSED:
        *event = (baton_event){BATON_EVENT_REFUSED, message.refused, .slot = -1, .text = ""};
        break;
    case BT_CONTROL_PROPERTIES:
        bt_metadata_apply_properties(&client->metadata, &client->membership,
                                     &message.property_update, event);
        break;
    case BT_CONTROL_ACCOUNT: bt_metadata_apply_account(&client->metadata, &message.account); break;
    case BT_CONTROL_REDIRECT:
    case BT_CONTROL_FALLBACKS:
    case BT_CONTROL_CHECKPOINT:
        bt_connection_handle_cluster_control(connection, &message, now);
        break;
    case BT_CONTROL_CLOSED:
        bt_connection_send_control_ack(connection, now);
        bt_connection_handle_closed(connection, &message.closed);
        break;
    default: break;
    }
    bt_connection_pop_control(connection);
    return true;
}
