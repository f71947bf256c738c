/* A client's connection to its room, across sessions: join, timeout detection and resume. */
#include "client/core/net/connection.h"

#include "client/core/net/invite_text.h"
#include "client/core/net/join_request.h"
#include "common/base/escape.h"
#include "common/wire/frame_trace.h"

#include <sodium.h>
#include <stdio.h>

#define MAX_ACTIVE_GAP_US BT_MS(250) /* any excess between two calls counts as suspended */
#define TIMER_INTERVAL_US BT_MS(200) /* the resolution of the idle and connect timeouts */
#define RETRY_PASS_DELAY_US BT_MS(250)

enum { TRACE_BYTES = 96, LOG_PREFIX_BYTES = 64 };

/* ---- Logging ---- */

void bt_connection_trace_frame(const bt_connection *connection, const char *direction,
                               const bt_frame *frame) {
    char text[TRACE_BYTES];
    bt_frame_describe(frame, text, sizeof text);
    bt_client_config_log(connection->config, direction, text);
}

static void trace_sent_frame(void *context, const bt_frame *frame) {
    bt_connection_trace_frame(context, ">", frame);
}

static void format_relay_address(const bt_connection *connection,
                                 char text[BT_ADDRESS_TEXT_BYTES]) {
    const bt_address *address = &connection->session.path.remote;
    if (!bt_address_is_any(address)) bt_address_format(address, text);
    else
        snprintf(text, BT_ADDRESS_TEXT_BYTES, "%.*s:%u",
                 (int)(BT_ADDRESS_TEXT_BYTES - sizeof ":65535"), connection->target.host,
                 address->port);
}

static void log_path(const bt_connection *connection, const char *event) {
    char prefix[LOG_PREFIX_BYTES];
    char address[BT_ADDRESS_TEXT_BYTES];
    snprintf(prefix, sizeof prefix, "%s %s to", event, connection->session.transport->name);
    format_relay_address(connection, address);
    bt_client_config_log(connection->config, prefix, address);
}

/* ---- Lifecycle ---- */

void bt_connection_init(bt_connection *connection, const bt_client_io *io,
                        const bt_client_config *config, const bt_membership *membership,
                        const bt_history *history, bt_time now) {
    connection->config = config;
    connection->membership = membership;
    connection->history = history;
    connection->target = config->target;
    connection->is_pinned_by_game = config->target.pinned && !config->is_url_invite;
    connection->last_run_time = now;
    connection->connect_deadline = now + BT_MS(config->connect_timeout_ms);
    bt_client_session_init(&connection->session, io, &connection->target, config->transport);
    bt_relay_directory_set_family(&connection->session.directory, config->family);
    if (config->trace)
        bt_client_session_set_trace(&connection->session, trace_sent_frame, connection);
}

void bt_connection_clear(bt_connection *connection) {
    bt_client_session_clear(&connection->session);
    sodium_memzero(connection, sizeof *connection);
}

void bt_connection_set_target(bt_connection *connection, const bt_invite *invite) {
    connection->target = *invite;
}

static void select_next_relay(bt_connection *connection) {
    bt_invite relay = connection->relays.items[connection->next_relay_index++];
    memcpy(relay.room, connection->target.room, sizeof relay.room);
    connection->target = relay;
    connection->is_pinned_by_game = relay.pinned;
    connection->is_relay_key_trusted = false;
    connection->state = BT_CONNECTION_RESOLVING;
}

void bt_connection_set_relays(bt_connection *connection, const bt_relay_list *relays) {
    if (connection->state != BT_CONNECTION_RESOLVING) return;
    connection->relays = *relays;
    select_next_relay(connection);
}

bool bt_connection_can_send(const bt_connection *connection) {
    return connection->state == BT_CONNECTION_JOINING ||
           connection->state == BT_CONNECTION_ESTABLISHED;
}

void bt_connection_close(bt_connection *connection, baton_result reason, const char *detail) {
    if (connection->state == BT_CONNECTION_CLOSED) return;
    connection->state = BT_CONNECTION_CLOSED;
    connection->result = reason;
    snprintf(connection->error, sizeof connection->error, "%s",
             detail && detail[0] ? detail : baton_result_text(reason));
    bt_client_config_log(connection->config, "closed:", connection->error);
}

void bt_connection_handle_closed(bt_connection *connection, const bt_closed *closed) {
    char text[BT_ESCAPED_BYTES(BT_TEXT_MAX_BYTES)];
    char detail[BT_ERROR_BYTES] = "";
    bt_escape_text(closed->text, text, sizeof text);
    if (closed->reason == BATON_LAYOUT_DIFFERS && connection->config->layout)
        bt_layout_describe_mismatch(connection->config->layout, closed->layout, detail,
                                    sizeof detail);
    else if (closed->reason == BATON_AUTH_REFUSED && connection->config->auth_token[0] &&
             !bt_join_request_can_send_auth_token(connection))
        snprintf(detail, sizeof detail,
                 "The relay requires options.auth_token, which was withheld because options.url "
                 "%s. Set options.url to the game's own host#fingerprint, and options.room to the "
                 "code or invite.",
                 connection->config->is_url_invite ? "has a room code, like another player's invite"
                                                   : "does not pin the relay");
    else if (text[0])
        snprintf(detail, sizeof detail, "%s %s \"%s\".", baton_result_text(closed->reason),
                 closed->reason == BATON_GAME_DIFFERS ? "The room's game is" : "Reason:", text);
    if (bt_connection_has_joined(connection))
        memcpy(connection->close_text, closed->text, sizeof closed->text);
    bt_connection_close(connection, closed->reason, detail);
}

void bt_connection_connect(bt_connection *connection, const bt_address *addresses,
                           size_t address_count, bt_time now) {
    if (connection->state != BT_CONNECTION_CLOSED && bt_connection_has_joined(connection))
        bt_client_session_update_addresses(&connection->session, addresses, address_count, now);
    if (connection->state != BT_CONNECTION_RESOLVING) return;
    if (address_count == 0) {
        bt_connection_close(connection, BATON_UNKNOWN_ADDRESS, NULL);
        return;
    }
    bt_client_session_connect(&connection->session, addresses, address_count,
                              bt_max_u64(now, connection->retry_pass_time));
    connection->state = BT_CONNECTION_CONNECTING;
}

bool bt_connection_needs_lookup(const bt_connection *connection) {
    return connection->state != BT_CONNECTION_CLOSED && bt_connection_has_joined(connection) &&
           bt_client_session_is_connecting(&connection->session);
}

static void reconnect(bt_connection *connection, bt_time now) {
    bt_client_session *session = &connection->session;
    /* An unread close message explains why the relay is idle. */
    if (bt_client_session_is_connecting(session) || bt_client_session_has_pending_close(session))
        return;
    log_path(connection, "resuming, after");
    bt_client_session_reconnect(session, now);
    if (!bt_client_session_is_open(session))
        connection->state = bt_connection_has_joined(connection) ? BT_CONNECTION_RECONNECTING
                                                                 : BT_CONNECTION_CONNECTING;
}

void bt_connection_handle_path_closed(bt_connection *connection, const bt_path *path, bt_time now) {
    if (connection->state != BT_CONNECTION_CLOSED &&
        bt_client_session_is_open(&connection->session) &&
        bt_path_equal(path, &connection->session.path))
        reconnect(connection, now);
}

/* ---- Active time ---- */

static bt_time get_active_time(const bt_connection *connection) {
    return connection->last_run_time - connection->suspended_us;
}

bt_time bt_connection_update_clock(bt_connection *connection, bt_time now) {
    if (now > connection->last_run_time + MAX_ACTIVE_GAP_US)
        connection->suspended_us += now - connection->last_run_time - MAX_ACTIVE_GAP_US;
    connection->last_run_time = bt_max_u64(connection->last_run_time, now);
    return get_active_time(connection);
}

bool bt_connection_is_connect_timed_out(bt_connection *connection, bt_time now) {
    return bt_connection_update_clock(connection, now) >= connection->connect_deadline;
}

bt_time bt_connection_get_idle_time(const bt_connection *connection) {
    return get_active_time(connection) - connection->last_receive_time;
}

bool bt_connection_is_session_idle(const bt_connection *connection) {
    return get_active_time(connection) - connection->session_receive_time >=
           BT_INTERRUPTION_TIMEOUT_US;
}

bool bt_connection_is_interrupted(const bt_connection *connection) {
    return bt_connection_get_idle_time(connection) >= BT_INTERRUPTION_TIMEOUT_US &&
           bt_connection_has_joined(connection);
}

/* ---- Control messages ---- */

static bool peek_control_or_close(bt_connection *connection, bt_control *message) {
    const bt_peek_result result = bt_client_session_peek_control(&connection->session, message);
    if (result == BT_PEEK_MALFORMED) bt_connection_close(connection, BATON_PROTOCOL_ERROR, NULL);
    return result == BT_PEEK_MESSAGE;
}

bool bt_connection_has_control(const bt_connection *connection) {
    return connection->state == BT_CONNECTION_ESTABLISHED &&
           bt_client_session_has_control(&connection->session);
}

bool bt_connection_peek_control(bt_connection *connection, bt_control *message) {
    return connection->state == BT_CONNECTION_ESTABLISHED &&
           peek_control_or_close(connection, message);
}

void bt_connection_pop_control(bt_connection *connection) {
    bt_client_session_pop_control(&connection->session);
}

bool bt_connection_send_control(bt_connection *connection, const bt_control *message) {
    return bt_netchan_send_control(&connection->session.netchan, message);
}

void bt_connection_send_control_ack(bt_connection *connection, bt_time now) {
    bt_client_session_flush_control(&connection->session, now);
}

/* ---- Joining ---- */

static void send_join_request(bt_connection *connection) {
    connection->state = BT_CONNECTION_JOINING;
    connection->session_receive_time = get_active_time(connection);
    if (!bt_join_request_send(connection, &connection->session.netchan))
        bt_connection_close(connection, BATON_NO_MEMORY, NULL);
}

static void handle_handshake_done(bt_connection *connection) {
    const bt_client_config *config = connection->config;
    const uint8_t *relay_key = connection->session.connector.relay_key;
    connection->has_password_keys &= memcmp(connection->relay_key, relay_key, BT_KEY_BYTES) == 0;
    memcpy(connection->relay_key, relay_key, BT_KEY_BYTES);
    if (!connection->has_password_keys && (config->has_password || config->has_relay_password))
        connection->state = BT_CONNECTION_DERIVING_KEYS;
    else send_join_request(connection);
}

const uint8_t *bt_connection_get_key_request(const bt_connection *connection) {
    return connection->state == BT_CONNECTION_DERIVING_KEYS ? connection->relay_key : NULL;
}

void bt_connection_set_keys(bt_connection *connection, const uint8_t relay_key[BT_KEY_BYTES],
                            const uint8_t room_password_key[BT_KEY_BYTES],
                            const uint8_t relay_password_key[BT_KEY_BYTES]) {
    if (connection->state != BT_CONNECTION_DERIVING_KEYS ||
        memcmp(relay_key, connection->relay_key, BT_KEY_BYTES) != 0)
        return;
    memcpy(connection->room_password_key, room_password_key, BT_KEY_BYTES);
    memcpy(connection->relay_password_key, relay_password_key, BT_KEY_BYTES);
    connection->has_password_keys = true;
    send_join_request(connection);
}

/* Later handshakes accept only this relay's key, even if the URL had no fingerprint. */
static void pin_target(bt_connection *connection) {
    connection->target.pinned = true;
    bt_compute_fingerprint(connection->relay_key, connection->target.fingerprint);
}

void bt_connection_handle_cluster_control(bt_connection *connection, const bt_control *message,
                                          bt_time now) {
    bt_client_session_handle_cluster_control(&connection->session, message, now);
    if (message->type == BT_CONTROL_CHECKPOINT) return;
    pin_target(connection);
    connection->is_relay_key_trusted = bt_join_request_can_send_auth_token(connection);
    connection->has_addresses_from_relay = true;
    if (message->type != BT_CONTROL_REDIRECT) return;
    log_path(connection, "redirected, after");
    connection->state = bt_connection_has_joined(connection) ? BT_CONNECTION_RECONNECTING
                                                             : BT_CONNECTION_CONNECTING;
}

/* True if `reason` concerns only the relay that gave it, and not the room. */
static bool is_relay_specific(baton_result reason) {
    return reason == BATON_RELAY_FULL || reason == BATON_RELAY_DRAINING ||
           reason == BATON_RELAY_STOPPED || reason == BATON_ADDRESS_FULL ||
           reason == BATON_HOSTING_DENIED || reason == BATON_RATE_LIMITED ||
           reason == BATON_NO_SUCH_ROOM || reason == BATON_ROOM_ENDED ||
           reason == BATON_TOO_MANY_ROOMS || reason == BATON_STORE_UNAVAILABLE;
}

static bool has_several_relays(const bt_connection *connection) {
    const bt_client_session *session = &connection->session;
    size_t same_family_count = 0;
    for (size_t i = 0; i < session->address_count; i++)
        same_family_count +=
            bt_address_is_ipv4(&session->addresses[i]) == bt_address_is_ipv4(&session->path.remote);
    return same_family_count > 1 || connection->relays.count > 1;
}

/* After every address of one relay in options.url has failed for `reason`. False if that is final.
 */
static bool try_next_listed_relay(bt_connection *connection, baton_result reason) {
    if (bt_connection_has_joined(connection) ||
        connection->next_relay_index == connection->relays.count ||
        get_active_time(connection) >= connection->connect_deadline)
        return false;
    connection->skipped_relay_reason = reason;
    bt_client_session_stop_connecting(&connection->session);
    select_next_relay(connection);
    return true;
}

/* A relay counts the codes of other relays' rooms as guesses, so players who share an address can
 * exhaust its limit with valid codes. They repeat the pass until the limit admits an attempt, which
 * gives a guesser no more attempts than it had. False if no relay was rate limited. */
static bool retry_pass(bt_connection *connection, bt_time now) {
    if (bt_connection_has_joined(connection) || !connection->is_pass_rate_limited) return false;
    connection->is_pass_rate_limited = false;
    connection->retry_pass_time = now + RETRY_PASS_DELAY_US;
    bt_client_session_stop_connecting(&connection->session);
    connection->state = BT_CONNECTION_RESOLVING;
    connection->next_relay_index = 0;
    if (connection->relays.count > 0) select_next_relay(connection);
    return true;
}

/* Returns false if the refusal is final. Otherwise connecting continues at the other addresses of
 * the host name, where the room may be, or at the next relay of options.url. */
static bool try_other_relays(bt_connection *connection, const bt_closed *refusal, bt_time now) {
    bt_client_session *session = &connection->session;
    if (!is_relay_specific(refusal->reason) || refusal->text[0]) return false;
    /* A relay of a cluster answers for all of its addresses, but not for other items of the URL. */
    if (bt_relay_directory_is_cluster(&session->directory))
        return try_next_listed_relay(connection, refusal->reason) || retry_pass(connection, now);
    if (!bt_connection_has_joined(connection)) {
        connection->is_pass_rate_limited |=
            refusal->reason == BATON_RATE_LIMITED && has_several_relays(connection);
        /* A game discards its ticket on BATON_ROOM_ENDED, so the room's relay gets the whole
         * connect timeout. */
        bt_client_session_skip_relay(session, refusal->reason, refusal->reason == BATON_ROOM_ENDED,
                                     now);
        connection->state = BT_CONNECTION_CONNECTING;
        return true;
    }
    if (bt_address_equal(&session->path.remote, &session->preferred_address)) return false;
    bt_client_session_postpone_relay(session, now);
    connection->state = BT_CONNECTION_RECONNECTING;
    return true;
}

bool bt_connection_poll_join(bt_connection *connection, bt_join_accept *accept, bt_time now) {
    bt_control message;
    while (connection->state == BT_CONNECTION_JOINING &&
           peek_control_or_close(connection, &message)) {
        if (message.type == BT_CONTROL_JOIN_ACCEPT) {
            connection->state = BT_CONNECTION_ESTABLISHED;
            connection->last_receive_time = connection->session_receive_time;
            bt_client_session_prefer_path(&connection->session);
            format_relay_address(connection, connection->relay_address);
            log_path(connection, "connected by");
            *accept = message.join_accept;
            return true;
        }
        if (message.type == BT_CONTROL_REDIRECT) {
            bt_connection_handle_cluster_control(connection, &message, now);
            return false;
        }
        if (message.type == BT_CONTROL_CLOSED) {
            bt_connection_send_control_ack(connection, now);
            if (try_other_relays(connection, &message.closed, now)) return false;
            bt_connection_handle_closed(connection, &message.closed);
        }
        bt_connection_pop_control(connection);
    }
    return false;
}

void bt_connection_complete_join(bt_connection *connection, const bt_join_accept *accept) {
    if (!bt_connection_has_joined(connection)) {
        connection->has_joined = true;
        connection->room_id = accept->room_id;
        pin_target(connection);
        memcpy(connection->target.room, accept->code, sizeof connection->target.room);
        bt_invite_text_format_ticket(connection, accept, connection->ticket);
        bt_invite_text_format_invite(connection, accept, connection->invite);
    }
    bt_connection_pop_control(connection);
}

/* ---- Packets and timers ---- */

bool bt_connection_receive(bt_connection *connection, const bt_path *path, uint8_t *packet,
                           size_t size, bt_span *body, bool *is_newest, bt_time now) {
    /* While keys are derived, no handshake is in progress and no request awaits a response. */
    if (connection->state == BT_CONNECTION_CLOSED ||
        connection->state == BT_CONNECTION_DERIVING_KEYS)
        return false;
    const bt_receive_result result =
        bt_client_session_receive(&connection->session, path, packet, size, body, now);
    switch (result) {
    case BT_RECEIVE_NOTHING: break;
    case BT_RECEIVE_HANDSHAKE_DONE: handle_handshake_done(connection); break;
    case BT_RECEIVE_UNKNOWN_SESSION: reconnect(connection, now); break;
    case BT_RECEIVE_NEWEST:
    case BT_RECEIVE_REORDERED:
        *is_newest = result == BT_RECEIVE_NEWEST;
        connection->session_receive_time = get_active_time(connection);
        /* Until it accepts the resume, this may be a relay that does not have the room. */
        if (connection->state == BT_CONNECTION_ESTABLISHED || !bt_connection_has_joined(connection))
            connection->last_receive_time = connection->session_receive_time;
        return true;
    }
    return false;
}

void bt_connection_begin_packet(bt_connection *connection, bt_packet_builder *builder,
                                bt_time now) {
    bt_client_session_begin_packet(&connection->session, builder, now);
}

/* The reason to close the connection at `now`, or BATON_OK. */
static baton_result check_failure(const bt_connection *connection, bt_time now) {
    const bt_client_session *session = &connection->session;
    const baton_result reject_reason = bt_client_session_get_handshake_result(session, now);
    if (!bt_connection_has_joined(connection)) {
        if (reject_reason != BATON_OK || get_active_time(connection) < connection->connect_deadline)
            return reject_reason;
        if (connection->retry_pass_time) return BATON_RATE_LIMITED;
        if (session->connector.reject_reason != BATON_OK) return session->connector.reject_reason;
        return connection->skipped_relay_reason != BATON_OK ? connection->skipped_relay_reason
                                                            : BATON_NO_ANSWER;
    }
    /* A handshake_reject is unauthenticated. It ends a membership only if every address has sent
     * one and the session has been idle for BT_RETRANSMIT_DURATION_US. */
    const bt_time idle_us = bt_connection_get_idle_time(connection);
    if (reject_reason != BATON_OK &&
        bt_client_session_get_handshake_deadline(session) == BT_NEVER &&
        idle_us >= BT_RETRANSMIT_DURATION_US)
        return reject_reason;
    const bool is_timed_out = idle_us >= BT_MS(connection->membership->settings.timeout_ms) &&
                              !bt_client_session_has_pending_close(session);
    return is_timed_out ? BATON_TIMED_OUT : BATON_OK;
}

void bt_connection_advance(bt_connection *connection, bt_time now) {
    if (connection->state == BT_CONNECTION_CLOSED) return;
    if (connection->last_state_tick != connection->history->newest)
        connection->last_state_time = now;
    connection->last_state_tick = connection->history->newest;
    const baton_result reason = check_failure(connection, now);
    if (reason != BATON_OK) {
        if (!try_next_listed_relay(connection, reason) && !retry_pass(connection, now))
            bt_connection_close(connection, reason, NULL);
        return;
    }
    if (bt_connection_can_send(connection) &&
        (bt_connection_is_session_idle(connection) ||
         bt_packet_protection_needs_rekey(&connection->session.netchan.protection)))
        reconnect(connection, now);
    bt_client_session_advance_fallback(&connection->session, now);
    bt_client_session_transmit_handshake(&connection->session, now);
}

bt_time bt_connection_get_deadline(const bt_connection *connection) {
    const bt_client_session *session = &connection->session;
    if (connection->state == BT_CONNECTION_CLOSED) return BT_NEVER;
    if (bt_client_session_get_handshake_result(session, connection->last_run_time) != BATON_OK &&
        !bt_connection_has_joined(connection))
        return 0;
    return bt_min_u64(connection->last_run_time + TIMER_INTERVAL_US,
                      bt_client_session_get_handshake_deadline(session));
}
