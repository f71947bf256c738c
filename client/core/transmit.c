/* Schedules the client's outgoing packets and fills them with frames. */
#include "client/core/transmit.h"

#include "client/core/client_internal.h"

/* Ack intervals. Each is slightly less than a whole number of frames at 60 Hz. */
#define BUSY_ACK_INTERVAL_US BT_MS(45)
#define STATE_ACK_INTERVAL_US BT_MS(95)
#define IDLE_ACK_INTERVAL_US BT_MS(195)

/* Thresholds for the time since the relay's last packet. */
#define REQUEST_RESPONSE_IDLE_US BT_MS(100)
#define INPUT_RETRANSMIT_MAX_IDLE_US BT_MS(300)

/* A sync window of at least this duration absorbs the delay of a low-priority packet. */
#define LOW_PRIORITY_MIN_WINDOW_US BT_MS(100)

void bt_transmitter_begin_session(bt_transmitter *transmitter) {
    transmitter->last_ack_time = 0;
}

void bt_transmitter_record_response(bt_transmitter *transmitter) {
    transmitter->awaits_response = false;
}

void bt_transmitter_record_flush(bt_transmitter *transmitter) {
    transmitter->has_flushed = true;
}

void bt_transmitter_queue_path_response(bt_transmitter *transmitter, uint64_t challenge) {
    transmitter->path_challenge = challenge;
    transmitter->is_path_response_due = true;
}

static bool is_established(const bt_client *client) {
    return client->connection.state == BT_CONNECTION_ESTABLISHED;
}

static bool is_handover_pending(const bt_client *client) {
    return bt_command_queue_is_handover_pending(&client->commands.queue);
}

static bool can_send_peer_packets(const bt_client *client) {
    return is_established(client) && client->membership.has_roster;
}

static bt_ack_frame make_ack(const bt_client *client, bt_time now) {
    const bt_history *history = &client->game_state.history;
    /* Reports the maximum idle_ms until an input report can be sent too. A low idle_ms without that
     * report would restore keys that the player has released. A leaving member does too, so that it
     * does not become master. */
    const bt_time poll_age_us = bt_max_u64(now, client->last_poll_time) - client->last_poll_time;
    const bt_time idle_ms = is_established(client) && client->phase != BT_CLIENT_LEAVING
                                ? poll_age_us / BT_MS(1)
                                : BT_NEVER;
    return (bt_ack_frame){.generation = (uint8_t)history->generation,
                          .received_tick = history->newest,
                          .states = {.older_ticks = history->older_ticks},
                          .unconsumed_ticks =
                              (uint8_t)bt_game_state_count_unconsumed_ticks(&client->game_state),
                          .idle_ms = (uint32_t)bt_min_u64(idle_ms, UINT32_MAX),
                          .requests_response = bt_connection_get_idle_time(&client->connection) >=
                                               REQUEST_RESPONSE_IDLE_US,
                          .is_interrupted = bt_connection_is_session_idle(&client->connection),
                          .is_leaving = client->phase == BT_CLIENT_LEAVING};
}

/* ---- Deadlines ---- */

static uint32_t get_consumed_tick(const bt_ack_frame *ack) {
    return ack->received_tick - ack->unconsumed_ticks;
}

static bt_time get_ack_deadline(const bt_client *client) {
    const bt_transmitter *transmitter = &client->transmitter;
    const bt_ack_frame *last_ack = &transmitter->last_ack;
    if (is_established(client) &&
        bt_connection_get_idle_time(&client->connection) >= BT_RETRANSMIT_DURATION_US)
        return transmitter->last_ack_time + IDLE_ACK_INTERVAL_US;

    const bt_ack_frame ack = make_ack(client, 0);
    if (ack.is_interrupted != last_ack->is_interrupted) return 0;
    /* In a synchronised room, the master may be blocked until this tick is reported as consumed. */
    const bool is_lockstep = bt_game_state_is_lockstep(&client->game_state);
    if (is_lockstep && get_consumed_tick(&ack) != get_consumed_tick(last_ack)) return 0;

    const bool is_busy = is_lockstep || transmitter->awaits_response ||
                         client->connection.state == BT_CONNECTION_JOINING ||
                         bt_state_publisher_is_window_full(&client->publisher) ||
                         client->commands.queue.count > 0 ||
                         bt_inputs_is_active(&client->inputs, is_handover_pending(client));
    if (is_busy) return transmitter->last_ack_time + BUSY_ACK_INTERVAL_US;
    const bool has_new_state =
        ack.generation != last_ack->generation || ack.received_tick != last_ack->received_tick;
    return transmitter->last_ack_time +
           (has_new_state ? STATE_ACK_INTERVAL_US : IDLE_ACK_INTERVAL_US);
}

static bt_time get_input_deadline(const bt_client *client) {
    const bt_connection *connection = &client->connection;
    const bool can_retransmit =
        !connection->session.transport->is_reliable &&
        bt_connection_get_idle_time(connection) < INPUT_RETRANSMIT_MAX_IDLE_US;
    return bt_inputs_get_deadline(&client->inputs, is_handover_pending(client), can_retransmit);
}

/* Covers every frame type except peer packets. */
static bt_time get_frame_deadline(const bt_client *client) {
    if (client->transmitter.is_path_response_due) return 0;
    bt_time deadline = bt_min_u64(get_ack_deadline(client),
                                  bt_netchan_get_deadline(&client->connection.session.netchan));
    if (!is_established(client)) return deadline;
    deadline = bt_min_u64(
        deadline, bt_max_u64(bt_state_publisher_get_deadline(&client->publisher),
                             bt_netchan_get_state_deadline(&client->connection.session.netchan)));
    deadline =
        bt_min_u64(deadline, bt_stall_detector_get_deadline(&client->game_state.stall_detector));
    return bt_min_u64(deadline, get_input_deadline(client));
}

bt_time bt_client_get_deadline(const bt_client *client) {
    const bt_connection *connection = &client->connection;
    if (connection->state == BT_CONNECTION_CLOSED) return BT_NEVER;
    bt_time deadline =
        bt_min_u64(bt_connection_get_deadline(connection), bt_commands_get_leave_deadline(client));
    if (bt_connection_can_send(connection))
        deadline = bt_min_u64(deadline, get_frame_deadline(client));
    if (can_send_peer_packets(client))
        deadline = bt_min_u64(deadline, bt_messages_get_deadline(client->messages));
    return deadline;
}

/* ---- Packets ---- */

static bool has_short_sync_window(const bt_client *client) {
    const bt_room_settings *settings = &client->membership.settings;
    return bt_game_state_is_lockstep(&client->game_state) &&
           settings->sync_window * bt_room_settings_get_tick_us(settings) <
               LOW_PRIORITY_MIN_WINDOW_US;
}

static void add_frames(bt_client *client, bt_packet_builder *builder) {
    bt_transmitter *transmitter = &client->transmitter;
    if (transmitter->is_path_response_due) {
        bt_packet_builder_add(
            builder, &(bt_frame){BT_FRAME_PATH_RESPONSE, .challenge = transmitter->path_challenge});
        /* Alone, because the path may drop large packets, and no size report arrives until then. */
        bt_packet_builder_send(builder);
    }
    transmitter->is_path_response_due = false;
    bt_packet_builder_add_stream(builder);
    if (is_established(client))
        bt_state_publisher_add_frames(&client->publisher, builder,
                                      client->connection.session.transport->is_reliable);

    transmitter->last_ack = make_ack(client, builder->now);
    transmitter->last_ack.states.is_stalled =
        bt_game_state_pop_stall_report(&client->game_state, builder->now);
    transmitter->last_ack_time = builder->now;
    transmitter->awaits_response = transmitter->last_ack.requests_response;
    builder->low_priority = is_established(client) && !builder->has_frames &&
                            !transmitter->awaits_response &&
                            !transmitter->last_ack.states.is_stalled &&
                            !client->membership.is_master && !has_short_sync_window(client);
    bt_packet_builder_add(builder, &(bt_frame){BT_FRAME_ACK, .ack = transmitter->last_ack});
    if (is_established(client))
        bt_inputs_add_frames(&client->inputs, builder, is_handover_pending(client));
}

static void add_peer_packets(bt_client *client, bt_packet_builder *builder, bool acks_only) {
    bt_outgoing_peer_packet packet;
    while (acks_only ? bt_messages_next_ack(client->messages, &packet)
                     : bt_messages_next_packet(client->messages, &packet, builder->now)) {
        const bt_frame frame = {
            packet.is_ack ? BT_FRAME_PEER_ACK : BT_FRAME_PEER_PACKET,
            .peer_packet = {.incarnation = client->membership.roster.newest_incarnation,
                            .to = packet.to,
                            .data = {packet.data, packet.size},
                            .is_unreliable = packet.is_unreliable}};
        builder->low_priority = false;
        bt_packet_builder_add_peer_frame(builder, &frame);
    }
}

/* Keyframes and the virtual players' input precede the commands, one of which may hand them over.
 * The report of seen joins follows them, since one may kick a member for its token. */
static void queue_control_messages(bt_client *client, bt_time now) {
    bt_netchan *netchan = &client->connection.session.netchan;
    bt_command_queue *commands = &client->commands.queue;
    const bool is_urgent = commands->sent_count < commands->released_count;
    if (!bt_state_publisher_send_keyframes(&client->publisher, netchan) ||
        !bt_virtual_input_send(&client->virtual_input, &client->inputs, netchan, is_urgent, now))
        return;
    bt_command_queue_send_released(commands, netchan);
    if (client->membership.is_master && commands->sent_count == commands->count)
        bt_roster_events_send_joins_seen(&client->roster_events, netchan);
}

static void send_due_packets(bt_client *client, bool defer_messages, bt_time now) {
    bt_connection *connection = &client->connection;
    bt_connection_update_clock(connection, now);
    if (now >= bt_commands_get_leave_deadline(client))
        bt_connection_close(connection, BATON_LEFT, NULL);
    if (client->phase == BT_CLIENT_LEAVING) bt_netchan_mark_leaving(&connection->session.netchan);
    bt_connection_advance(connection, now);
    bt_commands_check_stall(client, now);
    bt_rate_meter_update(&client->state_rate_meter,
                         client->game_state.received_count + client->publisher.sent_count, now);
    bt_inputs_set_timestamps(&client->inputs, now);
    if (!bt_connection_can_send(connection)) return;
    if (is_established(client)) queue_control_messages(client, now);

    bt_packet_builder builder;
    bt_connection_begin_packet(connection, &builder, now);
    if (get_frame_deadline(client) <= now) add_frames(client, &builder);
    if (can_send_peer_packets(client)) add_peer_packets(client, &builder, defer_messages);
    bt_packet_builder_end(&builder);
}

void bt_client_transmit(bt_client *client, bt_time now) {
    send_due_packets(client, false, now);
}

/* Messages sent here would queue ahead of the state and input that the flush is about to send. */
void bt_client_end_poll(bt_client *client, bt_time now) {
    send_due_packets(client, client->transmitter.has_flushed, now);
    client->transmitter.has_flushed = false;
}
