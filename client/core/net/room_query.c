/* Fetches one page of a relay's room list, over a session of its own. */
#include "client/core/net/room_query.h"

#include "client/core/net/client_session.h"
#include "client/core/room/metadata.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum query_state { RESOLVING, CONNECTING, REQUESTING, FINISHED } query_state;

struct bt_room_query {
    query_state state;
    bt_client_io io;
    bt_invite target;
    bt_list_request request;
    bt_time deadline;
    bt_client_session session;
    bt_room_query_result response;
};

baton_result bt_room_query_make_request(const baton_search_options *options,
                                        bt_list_request *request) {
    const char *game = options->game ? options->game : "", *failed_key;
    if (strlen(game) > BT_NAME_MAX_BYTES) return BATON_BAD_ARGUMENT;
    *request = (bt_list_request){.page = options->page};
    snprintf(request->game, sizeof request->game, "%s", game);
    return bt_property_list_encode(options->filter, &request->filter, &failed_key);
}

bt_room_query *bt_room_query_new(const bt_invite *target, const bt_list_request *request,
                                 baton_transport transport_mode, bt_time deadline,
                                 const bt_client_io *io) {
    bt_room_query *query = calloc(1, sizeof *query);
    if (!query) return NULL;
    query->io = *io;
    query->target = *target;
    query->deadline = deadline;
    query->request = *request;
    bt_client_session_init(&query->session, &query->io, &query->target, transport_mode);
    return query;
}

void bt_room_query_free(bt_room_query *query) {
    if (!query) return;
    bt_client_session_clear(&query->session);
    sodium_memzero(query, sizeof *query);
    free(query);
}

static void finish_query(bt_room_query *query, baton_result result) {
    query->state = FINISHED;
    query->response.result = result;
}

void bt_room_query_connect(bt_room_query *query, const bt_address *addresses, size_t address_count,
                           bt_time now) {
    if (query->state != RESOLVING) return;
    bt_client_session_connect(&query->session, addresses, address_count, now);
    query->state = CONNECTING;
}

static void send_request(bt_room_query *query) {
    const bt_control message = {BT_CONTROL_LIST_REQUEST, .list_request = query->request};
    query->state = REQUESTING;
    if (!bt_netchan_send_control(&query->session.netchan, &message))
        finish_query(query, BATON_NO_MEMORY);
}

static void handle_control(bt_room_query *query, const bt_control *message) {
    if (message->type == BT_CONTROL_CLOSED) {
        finish_query(query, message->closed.reason);
    } else if (message->type == BT_CONTROL_LISTING) {
        query->response.listing = message->listing;
        query->response.round_trip_us = query->session.netchan.round_trip_us;
        bt_compute_fingerprint(query->session.connector.relay_key, query->response.fingerprint);
        finish_query(query, BATON_OK);
    }
}

static void handle_body(bt_room_query *query, bt_span body, bt_time now) {
    baton_reader reader = baton_reader_on(body.data, body.size);
    for (bt_frame frame; bt_frame_read(&reader, &frame);)
        bt_netchan_handle_frame(&query->session.netchan, &frame, now);

    while (query->state == REQUESTING) {
        bt_control message;
        const bt_peek_result result = bt_client_session_peek_control(&query->session, &message);
        if (result == BT_PEEK_EMPTY) return;
        if (result == BT_PEEK_MALFORMED) finish_query(query, BATON_PROTOCOL_ERROR);
        else handle_control(query, &message);
        bt_client_session_pop_control(&query->session);
    }
    /* The acknowledgement lets the relay free the session. */
    bt_client_session_flush_control(&query->session, now);
}

void bt_room_query_receive(bt_room_query *query, const bt_path *path, uint8_t *packet, size_t size,
                           bt_time now) {
    if (query->state == FINISHED) return;
    bt_span body;
    switch (bt_client_session_receive(&query->session, path, packet, size, &body, now)) {
    case BT_RECEIVE_HANDSHAKE_DONE: send_request(query); break;
    case BT_RECEIVE_NEWEST:
    case BT_RECEIVE_REORDERED: handle_body(query, body, now); break;
    case BT_RECEIVE_NOTHING:
    case BT_RECEIVE_UNKNOWN_SESSION: break;
    }
}

void bt_room_query_transmit(bt_room_query *query, bt_time now) {
    if (query->state == FINISHED) return;
    const baton_result reject_reason = bt_client_session_get_handshake_result(&query->session, now);
    if (reject_reason != BATON_OK) finish_query(query, reject_reason);
    else if (now >= query->deadline) finish_query(query, BATON_NO_ANSWER);
    else if (query->state == CONNECTING) bt_client_session_transmit_handshake(&query->session, now);
    else if (query->state == REQUESTING) bt_client_session_flush_control(&query->session, now);
}

bt_time bt_room_query_get_deadline(const bt_room_query *query) {
    const bt_client_session *session = &query->session;
    switch (query->state) {
    case RESOLVING: return query->deadline;
    case CONNECTING:
        return bt_min_u64(query->deadline, bt_client_session_get_handshake_deadline(session));
    case REQUESTING: return bt_min_u64(query->deadline, bt_netchan_get_deadline(&session->netchan));
    case FINISHED: break;
    }
    return BT_NEVER;
}

const bt_room_query_result *bt_room_query_get_result(const bt_room_query *query) {
    return query->state == FINISHED ? &query->response : NULL;
}
