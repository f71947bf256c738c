/* Builds a join or resume request from the options and from what the client knows of its room. */
#include "client/core/net/join_request.h"

#include "common/crypto/password.h"
#include "common/state/private_blocks.h"

enum { KNOWN_ROSTER_MAX_BYTES = 2048 };

/* The token is a bearer credential, so it needs a fingerprint that the game supplied. Anyone can
 * write an invite. A local address counts only if no relay can have supplied it: in a browser, a
 * relay also chooses the URL that the address stands for. */
bool bt_join_request_can_send_auth_token(const bt_connection *connection) {
    const bt_client_session *session = &connection->session;
    const bt_client_io *io = session->io;
    if (connection->is_pinned_by_game || connection->is_relay_key_trusted) return true;
    if (connection->has_addresses_from_relay) return false;
    return bt_address_is_loopback(&session->path.remote) ||
           (io->is_same_machine && io->is_same_machine(io->context, &session->path));
}

/* The key that the join request proves knowledge of, or NULL. */
static const uint8_t *get_proof_key(const bt_connection *connection) {
    const bt_client_config *config = connection->config;
    if (!bt_join_mode_can_host(config->join_request.mode))
        return config->has_password ? connection->room_password_key : NULL;
    if (connection->target.kind == BT_INVITE_HOSTING) return connection->target.hosting_key;
    return config->has_relay_password ? connection->relay_password_key : NULL;
}

/* What a relay needs to repair a stale room record. Names would only make the request larger. */
static bt_span encode_known_roster(const bt_membership *membership, uint8_t *buffer,
                                   size_t capacity) {
    if (!membership->has_roster) return (bt_span){0};
    const bt_roster *roster = &membership->roster;
    bt_roster known = {roster->epoch,
                       roster->round,
                       roster->generation,
                       roster->newest_incarnation,
                       roster->master_index,
                       roster->locked,
                       .revision = roster->revision};
    memcpy(known.departures, roster->departures, sizeof known.departures);
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++) {
        const bt_roster_entry *entry = &roster->members[i];
        known.members[i] =
            (bt_roster_entry){entry->player_id, entry->incarnation, .alive = entry->alive};
    }
    baton_writer w = baton_writer_on(buffer, capacity);
    bt_roster_write(&w, &known);
    return (bt_span){buffer, w.failed ? 0 : w.size};
}

/* A relay that has lost the state recovers the private blocks from their owners. The size limit
 * keeps the request within the control stream's, and only a room of one slot can exceed it. */
static bt_span get_own_private_row(const bt_connection *connection, const bt_history *history) {
    const uint8_t *newest = bt_history_get_state(history, history->newest);
    const uint8_t slot = connection->membership->member_index;
    if (!newest || slot >= history->dimensions.rows) return (bt_span){0};
    const bt_span row = bt_private_blocks_get_row(&history->dimensions, newest, slot);
    return row.size <= BT_PACKED_STATE_MAX_BYTES / 2 ? row : (bt_span){0};
}

bool bt_join_request_send(const bt_connection *connection, bt_netchan *netchan) {
    const bt_history *history = connection->history;
    const uint8_t *proof_key = get_proof_key(connection);
    bt_control message = {BT_CONTROL_JOIN_REQUEST,
                          .join_request = connection->config->join_request};
    bt_join_request *request = &message.join_request;
    uint8_t proof[BT_HASH_BYTES], known_roster[KNOWN_ROSTER_MAX_BYTES];
    memcpy(request->code, connection->target.room, sizeof request->code);
    bt_relay_directory_fill_request(&connection->session.directory, request);
    if (bt_connection_has_joined(connection)) {
        request->mode = BT_JOIN_RESUME;
        request->ticket.room_id = connection->room_id;
        request->ticket.player_id = connection->membership->player_id;
        request->round = history->round;
        request->generation = history->generation;
        request->received_tick = history->newest;
        if (connection->membership->settings.sync_window > 0)
            request->earlier_tick_count = bt_history_count_earlier_ticks(history);
        request->state_age_ms =
            (uint32_t)((connection->last_run_time - connection->last_state_time) / BT_MS(1));
        request->known_roster =
            encode_known_roster(connection->membership, known_roster, sizeof known_roster);
        request->private_row = get_own_private_row(connection, history);
    } else if (proof_key) {
        bt_password_make_proof(proof_key, connection->session.netchan.protection.keys.hash, proof);
        request->proof = (bt_span){proof, sizeof proof};
    }
    const char *auth_token = connection->config->auth_token;
    const bool has_ticket = request->mode == BT_JOIN_RESUME || request->mode == BT_JOIN_REJOIN;
    if (has_ticket) request->player_properties.size = request->room_properties.size = 0;
    else if (auth_token[0] && bt_join_request_can_send_auth_token(connection))
        request->auth_token = (bt_span){(const uint8_t *)auth_token, strlen(auth_token)};
    if (connection->config->has_password)
        request->password_key = (bt_span){connection->room_password_key, BT_KEY_BYTES};
    return bt_netchan_send_control(netchan, &message);
}
