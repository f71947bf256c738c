/* The client's lifecycle and the game loop: poll, tick and flush. */
#include "client/core/client_internal.h"
#include "client/core/dispatch.h"

#include <stdlib.h>

/* The game's tick loop would never end if each step took longer than a tick. It may last a multiple
 * of the rest of the frame, which sustains the tick rate while a step takes up to 80% of a tick. */
enum { TICK_LOOP_FRAME_RATIO = 4 };
#define TICK_LOOP_MAX_US BT_MS(250)

/* ---- Lifecycle ---- */

bt_client *bt_client_new(const baton_options *options, bt_client_mode mode, const bt_client_io *io,
                         bt_time now) {
    bt_client *client = calloc(1, sizeof *client);
    if (!client) return NULL;
    client->io = *io;
    client->last_poll_time = now;

    char error[BT_ERROR_BYTES];
    const baton_result result =
        bt_client_config_init(&client->config, options, mode, &io->random, error);
    bt_connection_init(&client->connection, &client->io, &client->config, &client->membership,
                       &client->game_state.history, now);
    bt_inputs_init(&client->inputs, &client->config, &client->membership);
    bt_game_state_init(&client->game_state, &client->config, &client->membership,
                       &client->inputs.ticks);
    bt_state_publisher_init(&client->publisher, &client->game_state, &client->membership,
                            &client->roster_events);
    client->messages = bt_messages_new();
    if (!client->messages || (client->config.layout && !bt_client_allocate_blocks(client))) {
        bt_client_free(client);
        return NULL;
    }
    if (result != BATON_OK) bt_connection_close(&client->connection, result, error);
    return client;
}

void bt_client_remove_callbacks(bt_client *client) {
    bt_client_config_remove_callbacks(&client->config);
    if (client->view) bt_view_remove_callbacks(client->view);
}

void bt_client_free(bt_client *client) {
    if (!client) return;
    bt_view_free(client->view);
    bt_messages_free(client->messages);
    bt_game_state_clear(&client->game_state);
    bt_virtual_input_clear(&client->virtual_input);
    bt_inputs_clear(&client->inputs);
    bt_connection_clear(&client->connection);
    bt_client_config_clear(&client->config);
    free(client);
}

void bt_client_set_target(bt_client *client, const bt_invite *invite) {
    bt_connection_set_target(&client->connection, invite);
}

void bt_client_set_relays(bt_client *client, const bt_relay_list *relays) {
    bt_connection_set_relays(&client->connection, relays);
}

void bt_client_connect(bt_client *client, const bt_address *addresses, size_t address_count,
                       bt_time now) {
    bt_connection_connect(&client->connection, addresses, address_count, now);
}

bool bt_client_needs_lookup(const bt_client *client) {
    return bt_connection_needs_lookup(&client->connection);
}

bool bt_client_is_connect_timed_out(bt_client *client, bt_time now) {
    return bt_connection_is_connect_timed_out(&client->connection, now);
}

void bt_client_fail(bt_client *client, baton_result reason, const char *detail) {
    bt_connection_close(&client->connection, reason, detail);
}

void bt_client_handle_path_closed(bt_client *client, const bt_path *path, bt_time now) {
    bt_connection_handle_path_closed(&client->connection, path, now);
}

const uint8_t *bt_client_get_key_request(const bt_client *client) {
    return bt_connection_get_key_request(&client->connection);
}

void bt_client_set_password_keys(bt_client *client, const uint8_t relay_key[BT_KEY_BYTES],
                                 const uint8_t room_password_key[BT_KEY_BYTES],
                                 const uint8_t relay_password_key[BT_KEY_BYTES]) {
    bt_connection_set_keys(&client->connection, relay_key, room_password_key, relay_password_key);
}

void bt_client_leave(bt_client *client, bt_time now) {
    bt_connection *connection = &client->connection;
    if (client->phase >= BT_CLIENT_LEAVING) return;
    client->phase = BT_CLIENT_LEAVING;
    bt_commands_queue_leave(client, now);
    if (!bt_connection_has_joined(connection) && connection->state != BT_CONNECTION_JOINING)
        bt_connection_close(connection, BATON_LEFT, NULL);
}

void bt_client_begin_close(bt_client *client, bt_time now) {
    bt_client_leave(client, now);
    bt_commands_begin_close(&client->commands, now);
}

/* ---- Poll ---- */

static baton_event make_event(baton_event_type type, baton_result reason) {
    return (baton_event){type, reason, .slot = -1, .text = ""};
}

static bool poll_roster_event(bt_client *client, baton_event *event) {
    bt_roster_events *events = &client->roster_events;
    if (!bt_client_has_roster_event(client)) return false;
    if (bt_roster_events_is_empty(events))
        bt_roster_events_toggle_interrupted(events, &client->membership);
    const uint16_t slots_to_zero = bt_roster_events_pop(events, &client->membership, event);
    if (event->tick == 0) event->tick = client->game_state.reported_tick;
    bt_game_state_zero_player_blocks(&client->game_state, slots_to_zero);
    if (event->type == BATON_EVENT_JOINED && client->membership.is_master)
        bt_private_state_assign_block(&client->game_state.private_state, (size_t)event->slot,
                                      &client->membership.roster.members[event->slot]);
    return true;
}

static bool has_pending_round(const bt_client *client) {
    return client->membership.has_roster && bt_game_state_get_pending_round(&client->game_state);
}

/* Returns false for a member's first round if it is a lobby, which has no event. */
static bool poll_round_event(bt_client *client, baton_event *event, bt_time now) {
    bt_game_state *state = &client->game_state;
    if (!has_pending_round(client)) return false;
    const bool is_first_round = state->round == 0;
    bt_game_state_begin_round(state, now);
    bt_inputs_update_generation(&client->inputs, state->round, state->first.generation,
                                state->tick);
    const bool is_playing = bt_round_is_playing(state->round);
    *event = make_event(is_playing ? BATON_EVENT_STARTED : BATON_EVENT_LOBBY, BATON_OK);
    event->tick = state->reported_tick;
    return is_playing || !is_first_round;
}

static bool poll_message_event(bt_client *client, baton_event *event, bt_time now) {
    const bt_roster *roster = &client->membership.roster;
    if (!client->membership.has_roster || !bt_messages_poll(client->messages, event, now))
        return false;
    const uint8_t member_index = bt_roster_find(roster, event->player_id);
    if (member_index != BT_NO_MEMBER) event->text = roster->members[member_index].name;
    return true;
}

/* Sets `event` to the next remaining message event, or else to BATON_EVENT_CLOSED. */
static void poll_closing_event(bt_client *client, baton_event *event, bt_time now) {
    const bt_connection *connection = &client->connection;
    if (client->phase != BT_CLIENT_DRAINING_EVENTS && client->membership.has_roster)
        bt_messages_close(client->messages, connection->result);
    client->phase = BT_CLIENT_DRAINING_EVENTS;
    if (poll_message_event(client, event, now)) return;

    if (client->membership.has_roster) bt_game_state_unpack_newest(&client->game_state);
    bt_client_drop_master_role(client);
    client->phase = BT_CLIENT_CLOSED;
    *event = make_event(BATON_EVENT_CLOSED, connection->result);
    event->tick = client->game_state.reported_tick;
    event->text = connection->close_text[0] ? connection->close_text : connection->error;
}

bool bt_client_poll(bt_client *client, baton_event *event, bt_time now) {
    if (client->phase == BT_CLIENT_CLOSED) return false;
    bt_connection_update_clock(&client->connection, now);
    client->last_poll_time = now;
    client->is_in_tick_loop = false;
    client->is_view_current = false;

    /* A control message is applied only after the game has polled the previous one's events. */
    for (;;) {
        if (poll_roster_event(client, event) || poll_round_event(client, event, now) ||
            poll_message_event(client, event, now))
            return true;
        baton_event control_event = {0};
        if (!bt_client_dispatch_control(client, &control_event, now)) break;
        if (client->phase == BT_CLIENT_CONNECTING && client->membership.has_roster)
            client->phase = BT_CLIENT_IN_ROOM;
        if (control_event.type) {
            *event = control_event;
            return true;
        }
    }

    if (client->connection.state == BT_CONNECTION_CLOSED) {
        poll_closing_event(client, event, now);
        return true;
    }
    if (!client->membership.has_roster) return false;
    const uint16_t vacated_slots = bt_roster_events_pop_vacated_slots(&client->roster_events);
    if (client->membership.is_master)
        bt_game_state_zero_player_blocks(&client->game_state, vacated_slots);
    bt_game_state_end_poll(&client->game_state, now);
    if (client->phase == BT_CLIENT_LEAVING) {
        /* A leaving game only needs to poll, so a synchronised room must not wait for its ticks. */
        bt_game_state_unpack_newest(&client->game_state);
        bt_commands_flush(client, now);
    }
    return false;
}

/* ---- Tick and flush ---- */

/* The game must poll pending round and roster events before its next tick. */
static bool can_tick(const bt_client *client) {
    return bt_client_is_in_room(client) && !has_pending_round(client) &&
           bt_roster_events_is_empty(&client->roster_events);
}

static bool is_master_blocked(const bt_client *client) {
    return client->membership.is_master &&
           (bt_command_queue_ends_generation(&client->commands.queue) ||
            bt_state_publisher_is_window_full(&client->publisher));
}

static bt_time get_tick_deadline(const bt_client *client) {
    if (!can_tick(client) || is_master_blocked(client)) return BT_NEVER;
    if (bt_game_state_is_lockstep(&client->game_state))
        return bt_game_state_count_unconsumed_ticks(&client->game_state) ? 0 : BT_NEVER;
    return bt_tick_timer_get_deadline(&client->tick_timer);
}

static void step_inputs(bt_client *client, bt_time now) {
    bt_inputs *inputs = &client->inputs;
    const baton_input *own_input = bt_inputs_step_own(inputs);
    bt_view_add_input(client->view, inputs->ticks.own_tick, own_input);
    if (!client->membership.is_master) return;
    const bt_time active_time = bt_connection_update_clock(&client->connection, now);
    bt_inputs_step_other_slots(inputs, client->game_state.tick, active_time, now);
}

/* Call after a tick of the master, before the next tick or the flush. */
static void stamp_commands(bt_client *client) {
    const bt_state_id state = {client->publisher.generation, client->game_state.tick};
    bt_command_queue_set_state(&client->commands.queue, state);
}

static bool begin_tick(bt_client *client, bt_time now) {
    if (!can_tick(client)) return false;
    if (bt_game_state_is_lockstep(&client->game_state)) {
        /* Keeps the timer current, in case this member becomes master. */
        bt_tick_timer_skip_missed(&client->tick_timer, now);
        if (!bt_game_state_consume_tick(&client->game_state, now)) return false;
    } else {
        if (client->membership.is_master) bt_state_publisher_prepare_tick(&client->publisher, now);
        if (is_master_blocked(client)) {
            bt_tick_timer_skip_missed(&client->tick_timer, now);
            return false;
        }
        if (!bt_tick_timer_consume_tick(&client->tick_timer, now)) return false;
        if (client->publisher.has_unpublished_tick)
            bt_view_add_game_state(client->view, client->game_state.tick,
                                   client->inputs.ticks.own_tick, now);
        if (client->publisher.has_unpublished_tick) stamp_commands(client);
        if (client->membership.is_master) bt_state_publisher_begin_tick(&client->publisher, now);
    }
    step_inputs(client, now);
    client->is_view_current = false;
    return true;
}

static void begin_tick_loop(bt_client *client, bt_time now) {
    const bt_time duration_us =
        bt_max_u64(TICK_LOOP_FRAME_RATIO * (now - client->last_tick_call_time),
                   bt_room_settings_get_tick_us(&client->membership.settings));
    client->tick_loop_deadline = now + bt_min_u64(duration_us, TICK_LOOP_MAX_US);
    client->tick_loop_flush_time = now;
}

bool bt_client_tick(bt_client *client, bt_time now) {
    if (!client->is_in_tick_loop && can_tick(client)) begin_tick_loop(client, now);
    client->is_in_tick_loop = now < client->tick_loop_deadline && begin_tick(client, now);
    client->last_tick_call_time = now;
    client->min_tick_deadline = 0;
    return client->is_in_tick_loop;
}

bool bt_client_should_flush_between_ticks(const bt_client *client, bt_time now) {
    return client->is_in_tick_loop && now < client->tick_loop_deadline &&
           2 * (now - client->tick_loop_flush_time) >=
               bt_room_settings_get_tick_us(&client->membership.settings) &&
           get_tick_deadline(client) <= now;
}

/* Commands wait for the game's own flush, because it may yet write the state that precedes them. */
void bt_client_flush_between_ticks(bt_client *client, bt_time now) {
    client->tick_loop_flush_time = now;
    if (!bt_command_queue_peek_unreleased(&client->commands.queue))
        bt_state_publisher_flush(&client->publisher, false, now);
    bt_client_transmit(client, now);
}

void bt_client_flush(bt_client *client, bt_time now) {
    client->last_poll_time = now;
    client->is_view_current = false;
    if (bt_connection_has_joined(&client->connection) &&
        client->connection.state != BT_CONNECTION_CLOSED) {
        bt_game_state_end_frame(&client->game_state);
        if (client->publisher.has_unpublished_tick) stamp_commands(client);
        const bool has_commands = bt_command_queue_peek_unreleased(&client->commands.queue) != NULL;
        bt_state_publisher_flush(&client->publisher, has_commands, now);
        bt_commands_flush(client, now);
        bt_drawn_view_set_state(&client->inputs.drawn_view, client->game_state.tick,
                                client->inputs.ticks.own_tick,
                                client->membership.settings.tick_rate);
    }
    bt_client_transmit(client, now);
    bt_transmitter_record_flush(&client->transmitter);
}

/* ---- Blocking waits ---- */

void bt_client_mark_polled(bt_client *client, bt_time now) {
    client->last_poll_time = now;
}

void bt_client_end_wait(bt_client *client, bt_time now) {
    if (get_tick_deadline(client) <= now)
        client->min_tick_deadline =
            now + bt_room_settings_get_tick_us(&client->membership.settings);
}

bt_time bt_client_get_game_deadline(const bt_client *client) {
    if (client->phase == BT_CLIENT_CLOSED) return BT_NEVER;
    if (client->connection.state == BT_CONNECTION_CLOSED || bt_client_has_roster_event(client) ||
        has_pending_round(client))
        return 0;
    bt_time deadline =
        bt_control_order_get_deadline(&client->control_order, &client->game_state,
                                      bt_connection_has_control(&client->connection));
    if (!client->membership.has_roster) return deadline;

    deadline = bt_min_u64(deadline, bt_messages_get_poll_deadline(client->messages));
    deadline = bt_min_u64(deadline, bt_commands_get_flush_deadline(&client->commands));
    if (can_tick(client))
        deadline = bt_min_u64(deadline, bt_game_state_get_poll_deadline(&client->game_state));
    return bt_min_u64(deadline, bt_max_u64(get_tick_deadline(client), client->min_tick_deadline));
}

/* ---- Messages and object ids ---- */

baton_result bt_client_send(bt_client *client, const baton_message *message, uint32_t *id,
                            bt_time now) {
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    return bt_messages_send(client->messages, message, client->game_state.tick, id, now);
}

baton_result bt_client_request(bt_client *client, const baton_message *message, uint32_t timeout_ms,
                               uint32_t *id, bt_time now) {
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    return bt_messages_request(client->messages, message, client->game_state.tick, timeout_ms, id,
                               now);
}

baton_result bt_client_reply(bt_client *client, uint32_t request_id, const baton_message *message,
                             bt_time now) {
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    return bt_messages_reply(client->messages, message, client->game_state.tick, request_id, now);
}

uint64_t bt_client_new_object(bt_client *client) {
    return bt_state_publisher_allocate_object_id(&client->publisher);
}
