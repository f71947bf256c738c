/* The client's end of a session with a relay: handshake, netchan and control messages. */
#include "client/core/net/client_session.h"

#include <sodium.h>

#define FALLBACK_TIMEOUT_US BT_MS(5000)

/* ---- Lifecycle ---- */

void bt_client_session_init(bt_client_session *session, const bt_client_io *io,
                            const bt_invite *target, baton_transport transport_mode) {
    session->io = io;
    session->target = target;
    session->transport_mode = transport_mode;
    session->transport = io->transports[0];
    if (io->set_relay_names)
        io->set_relay_names(io->context, target, &session->directory.redirect.endpoint,
                            &session->directory.fallbacks);
}

void bt_client_session_set_trace(bt_client_session *session, bt_trace_frame_fn *trace_frame,
                                 void *context) {
    session->trace_frame = trace_frame;
    session->trace_context = context;
}

void bt_client_session_clear(bt_client_session *session) {
    bt_netchan_clear(&session->netchan);
    sodium_memzero(session, sizeof *session);
}

static void start_connector(bt_client_session *session, bt_time now) {
    const bt_path previous_path = {.remote = session->has_preferred_address
                                                 ? session->preferred_address
                                                 : session->path.remote,
                                   .transport_index = session->path.transport_index};
    bt_candidate_list candidates;
    if (bt_relay_directory_is_cluster(&session->directory))
        bt_relay_directory_build_candidates(&session->directory, &candidates, session->io,
                                            session->addresses, session->address_count,
                                            session->transport_mode, &previous_path);
    else
        bt_candidate_list_build(&candidates, session->io, session->addresses,
                                session->address_count, session->transport_mode,
                                session->state == BT_CLIENT_SESSION_IDLE ? NULL : &previous_path);
    bt_connector_start(&session->connector, session->io, session->target, &candidates, now);
}

/* Stops the connector and wipes its secrets. The session must be open. */
static void abandon_handshake(bt_client_session *session) {
    bt_connector_close_paths(&session->connector, &session->path);
    bt_connector_reset_attempts(&session->connector);
    session->state = BT_CLIENT_SESSION_OPEN;
}

void bt_client_session_connect(bt_client_session *session, const bt_address *addresses,
                               size_t address_count, bt_time now) {
    session->address_count = address_count < BT_MAX_ADDRESSES ? address_count : BT_MAX_ADDRESSES;
    for (size_t i = 0; i < session->address_count; i++) session->addresses[i] = addresses[i];
    start_connector(session, now);
    session->state = BT_CLIENT_SESSION_CONNECTING;
}

static void drop_netchan(bt_client_session *session) {
    if (session->transport->has_connection)
        session->io->close_path(session->io->context, &session->path);
    bt_netchan_clear(&session->netchan);
    session->state = BT_CLIENT_SESSION_CONNECTING;
}

void bt_client_session_reconnect(bt_client_session *session, bt_time now) {
    if (session->state == BT_CLIENT_SESSION_FALLING_BACK) abandon_handshake(session);
    /* A path has one connection, and the new handshake needs it. */
    if (session->transport->has_connection) drop_netchan(session);
    else session->state = BT_CLIENT_SESSION_REPLACING;
    start_connector(session, now);
}

void bt_client_session_skip_relay(bt_client_session *session, baton_result reason,
                                  bool is_reason_deferred, bt_time now) {
    bt_connector_skip_relay(&session->connector, reason, is_reason_deferred, now);
    drop_netchan(session);
}

void bt_client_session_postpone_relay(bt_client_session *session, bt_time now) {
    bt_connector_postpone_relay(&session->connector, now);
    drop_netchan(session);
}

void bt_client_session_handle_cluster_control(bt_client_session *session, const bt_control *message,
                                              bt_time now) {
    bt_relay_directory_store(&session->directory, message, &session->path.remote);
    if (message->type != BT_CONTROL_REDIRECT) return;
    bt_client_session_flush_control(session, now);
    abandon_handshake(session);
    drop_netchan(session);
    start_connector(session, now);
}

void bt_client_session_prefer_path(bt_client_session *session) {
    bt_relay_directory_clear_redirect(&session->directory);
    session->preferred_address = session->path.remote;
    session->has_preferred_address = true;
}

static bool contains_address(const bt_address *addresses, size_t count, const bt_address *address) {
    for (size_t i = 0; i < count; i++)
        if (bt_address_equal(&addresses[i], address)) return true;
    return false;
}

void bt_client_session_update_addresses(bt_client_session *session, const bt_address *addresses,
                                        size_t address_count, bt_time now) {
    /* The old addresses stay, last: a DNS response may list only some of a name's relays. */
    bt_address merged[BT_MAX_ADDRESSES] = {session->preferred_address};
    size_t count = 1;
    for (size_t i = 0; i < address_count && count < BT_MAX_ADDRESSES; i++)
        if (!contains_address(session->addresses, session->address_count, &addresses[i]) &&
            !contains_address(merged, count, &addresses[i]))
            merged[count++] = addresses[i];
    if (count == 1) return;
    for (size_t i = 0; i < session->address_count && count < BT_MAX_ADDRESSES; i++)
        if (!contains_address(merged, count, &session->addresses[i]))
            merged[count++] = session->addresses[i];
    memcpy(session->addresses, merged, sizeof merged);
    session->address_count = count;
    if (!bt_client_session_is_connecting(session)) return;
    bt_connector_close_paths(&session->connector, NULL);
    start_connector(session, now);
}

void bt_client_session_advance_fallback(bt_client_session *session, bt_time now) {
    if (session->state == BT_CLIENT_SESSION_FALLING_BACK &&
        now >= session->connector.start_time + FALLBACK_TIMEOUT_US)
        abandon_handshake(session);
    if (session->state != BT_CLIENT_SESSION_OPEN || session->has_tried_fallback ||
        session->transport_mode != BATON_UDP_THEN_TCP ||
        !bt_path_mtu_is_lowered(&session->netchan.mtu))
        return;
    bt_candidate_list candidates;
    bt_candidate_list_build(&candidates, session->io, &session->path.remote, 1, BATON_TCP, NULL);
    bt_connector_start(&session->connector, session->io, session->target, &candidates, now);
    session->state = BT_CLIENT_SESSION_FALLING_BACK;
    session->has_tried_fallback = true;
}

void bt_client_session_stop_connecting(bt_client_session *session) {
    bt_connector_close_paths(&session->connector, NULL);
    if (bt_client_session_is_open(session)) drop_netchan(session);
    bt_relay_directory_clear_redirect(&session->directory);
    session->state = BT_CLIENT_SESSION_IDLE;
}

/* ---- Handshake ---- */

static bool is_connector_running(const bt_client_session *session) {
    return bt_client_session_is_connecting(session) ||
           session->state == BT_CLIENT_SESSION_FALLING_BACK;
}

void bt_client_session_transmit_handshake(bt_client_session *session, bt_time now) {
    if (is_connector_running(session))
        bt_connector_transmit(&session->connector, session->netchan.is_leaving, now);
}

bt_time bt_client_session_get_handshake_deadline(const bt_client_session *session) {
    return is_connector_running(session) ? bt_connector_get_deadline(&session->connector)
                                         : BT_NEVER;
}

baton_result bt_client_session_get_handshake_result(const bt_client_session *session, bt_time now) {
    return bt_client_session_is_connecting(session)
               ? bt_connector_get_result(&session->connector, now)
               : BATON_OK;
}

static bt_receive_result receive_handshake(bt_client_session *session, const bt_path *path,
                                           const bt_packet *header, bt_time now) {
    if (!is_connector_running(session) ||
        !bt_connector_receive(&session->connector, path, header, &session->netchan, now))
        return BT_RECEIVE_NOTHING;
    if (session->state == BT_CLIENT_SESSION_FALLING_BACK && session->transport->has_connection)
        session->io->close_path(session->io->context, &session->path);
    session->state = BT_CLIENT_SESSION_OPEN;
    /* A keyframe may arrive together with the settings that give its size. */
    bt_netchan_allow_large_states(&session->netchan, BT_PACKED_STATE_MAX_BYTES);
    session->has_tried_fallback = false;
    session->path = session->connector.path;
    session->transport = session->io->transports[session->path.transport_index];
    if (!session->transport->is_reliable) bt_netchan_enable_mtu_detection(&session->netchan);
    return BT_RECEIVE_HANDSHAKE_DONE;
}

/* ---- Packets ---- */

bt_receive_result bt_client_session_receive(bt_client_session *session, const bt_path *path,
                                            uint8_t *packet, size_t size, bt_span *body,
                                            bt_time now) {
    bt_netchan *netchan = &session->netchan;
    bt_packet header;
    if (!bt_packet_read(packet, size, &header)) return BT_RECEIVE_NOTHING;
    if (header.type != BT_PACKET_RELAY_DATA && header.type != BT_PACKET_UNKNOWN_SESSION)
        return receive_handshake(session, path, &header, now);
    if (!bt_client_session_is_open(session) || !bt_path_equal(path, &session->path))
        return BT_RECEIVE_NOTHING;
    if (header.type == BT_PACKET_UNKNOWN_SESSION)
        return header.session_id == netchan->protection.session_id ? BT_RECEIVE_UNKNOWN_SESSION
                                                                   : BT_RECEIVE_NOTHING;

    const bt_open_result result = bt_netchan_open_packet(netchan, &header, packet, size, body, now);
    if (result == BT_OPEN_FORGED || result == BT_OPEN_REPLAYED) return BT_RECEIVE_NOTHING;
    session->packets_received++;
    session->bytes_received += size;
    /* The session is alive, so only a rekey still needs the new handshake. */
    if (session->state == BT_CLIENT_SESSION_REPLACING &&
        !bt_packet_protection_needs_rekey(&netchan->protection))
        abandon_handshake(session);
    return result == BT_OPEN_NEWEST ? BT_RECEIVE_NEWEST : BT_RECEIVE_REORDERED;
}

static void send_packet(void *context, const uint8_t *packet, size_t size) {
    bt_client_session *session = context;
    session->packets_sent++;
    session->bytes_sent += size;
    session->io->send_packet(session->io->context, &session->path, packet, size);
}

static void trace_frame(void *context, const bt_frame *frame) {
    const bt_client_session *session = context;
    session->trace_frame(session->trace_context, frame);
}

void bt_client_session_begin_packet(bt_client_session *session, bt_packet_builder *builder,
                                    bt_time now) {
    bt_packet_builder_begin(builder, &session->netchan, session->transport->max_packet_bytes,
                            send_packet, session, now);
    if (session->trace_frame) builder->trace = trace_frame;
}

void bt_client_session_flush_control(bt_client_session *session, bt_time now) {
    bt_packet_builder builder;
    bt_client_session_begin_packet(session, &builder, now);
    bt_packet_builder_add_stream(&builder);
    bt_packet_builder_end(&builder);
}

/* ---- Control messages ---- */

bt_peek_result bt_client_session_peek_control(const bt_client_session *session,
                                              bt_control *message) {
    bt_span bytes;
    size_t offset = 0;
    if (!bt_control_stream_peek(&session->netchan.stream, &offset, &bytes)) return BT_PEEK_EMPTY;
    return bt_control_read(bytes, message) ? BT_PEEK_MESSAGE : BT_PEEK_MALFORMED;
}

void bt_client_session_pop_control(bt_client_session *session) {
    bt_span bytes;
    size_t offset = 0;
    if (bt_control_stream_peek(&session->netchan.stream, &offset, &bytes))
        bt_control_stream_consume(&session->netchan.stream, offset);
}

bool bt_client_session_has_control(const bt_client_session *session) {
    bt_span bytes;
    size_t offset = 0;
    return bt_control_stream_peek(&session->netchan.stream, &offset, &bytes);
}

bool bt_client_session_has_pending_close(const bt_client_session *session) {
    bt_span bytes;
    for (size_t offset = 0; bt_control_stream_peek(&session->netchan.stream, &offset, &bytes);)
        if (bytes.size > 0 && bytes.data[0] == BT_CONTROL_CLOSED) return true;
    return false;
}
