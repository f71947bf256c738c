/* Session lifecycle, rate limits and path migration. */
#include "server/core/session.h"

#include <stdlib.h>

#define CHALLENGE_RETRANSMIT_US BT_MS(40)
#define INITIAL_ROUND_TRIP_US BT_MS(50) /* until the first pong */

enum { CHALLENGE_PACKET_BYTES = BT_RELAY_DATA_HEADER_BYTES + 1 + sizeof(uint64_t) + BT_TAG_BYTES };

/* ---- Lifecycle ---- */

static void add_unjoined(bt_session *session, bt_time now) {
    session->unjoined_since = now;
    bt_list_append(&session->table->unjoined, &session->unjoined_link);
    session->context->stats.handshakes++;
}

static void remove_unjoined(bt_session *session) {
    bt_list_remove(&session->unjoined_link);
    session->context->stats.handshakes--;
}

static bt_time get_expiry(const bt_session *session) {
    const uint32_t handshake_timeout_ms = session->context->settings.limits.handshake_timeout_ms;
    return session->unjoined_since + (session->state == BT_SESSION_CLOSING
                                          ? BT_RETRANSMIT_DURATION_US
                                          : BT_MS(handshake_timeout_ms));
}

static void set_timer(bt_session *session, bt_time deadline) {
    bt_timer_heap_set(&session->table->timers, &session->timer, deadline);
}

bt_session *bt_session_new(bt_session_table *table, uint32_t id, const bt_path *path,
                           const bt_noise_keys *keys, const bt_cached_handshake *handshake,
                           bt_time now) {
    bt_session *session = calloc(1, sizeof *session);
    if (!session) return NULL;
    if (!bt_timer_heap_add(&table->timers, &session->timer, session)) {
        free(session);
        return NULL;
    }
    if (!bt_hash_table_add(&table->by_id, id, session)) {
        bt_timer_heap_remove(&table->timers, &session->timer);
        free(session);
        return NULL;
    }
    session->context = table->context;
    session->table = table;
    session->path = *path;
    session->handshake = *handshake;
    bt_netchan_start(&session->netchan, BT_ENDPOINT_RELAY, id, keys, INITIAL_ROUND_TRIP_US, now);
    if (!bt_context_get_transport(table->context, path)->is_reliable)
        bt_netchan_enable_mtu_detection(&session->netchan);
    add_unjoined(session, now);
    set_timer(session, get_expiry(session));
    return session;
}

static void destroy_session(bt_session *session) {
    bt_netchan_clear(&session->netchan);
    free(session);
}

void bt_session_free(bt_session *session) {
    if (session->state != BT_SESSION_JOINED) remove_unjoined(session);
    bt_context_close_path(session->context, &session->path);
    bt_timer_heap_remove(&session->table->timers, &session->timer);
    bt_hash_table_remove(&session->table->by_id, session->netchan.protection.session_id);
    destroy_session(session);
}

void bt_session_attach_member(bt_session *session, struct bt_member *member) {
    remove_unjoined(session);
    session->state = BT_SESSION_JOINED;
    session->member = member;
    set_timer(session, BT_NEVER);
}

void bt_session_close(bt_session *session, const bt_closed *closed, bt_time now) {
    if (session->state != BT_SESSION_JOINED) remove_unjoined(session);
    add_unjoined(session, now);
    session->state = BT_SESSION_CLOSING;
    session->member = NULL;
    /* If the control stream is full, the member gets the reason when it tries to resume. */
    if (closed && !session->close_delivery.key)
        bt_netchan_send_control(&session->netchan,
                                &(bt_control){BT_CONTROL_CLOSED, .closed = *closed});
    set_timer(session, now);
}

void bt_session_defer(bt_session *session) {
    session->state = BT_SESSION_DEFERRED;
}

void bt_session_send_keepalive(bt_session *session, bt_time now) {
    bt_packet_builder builder;
    bt_session_begin_packets(session, &builder, now);
    bt_packet_builder_add(&builder,
                          &(bt_frame){BT_FRAME_PING, .ping = {.timestamp_us = (uint32_t)now}});
    bt_packet_builder_end(&builder);
}

void bt_session_redirect(bt_session *session, const bt_redirect *redirect, bt_time now) {
    bt_netchan_send_control(&session->netchan,
                            &(bt_control){BT_CONTROL_REDIRECT, .redirect = *redirect});
    bt_session_close(session, NULL, now);
}

void bt_session_advance(bt_session *session, bt_time now) {
    const bool is_finished =
        session->state == BT_SESSION_CLOSING && !session->netchan.stream.out.size;
    if (is_finished || now >= get_expiry(session)) {
        bt_session_free(session);
        return;
    }
    bt_packet_builder builder;
    bt_session_begin_packets(session, &builder, now);
    bt_packet_builder_add_stream(&builder);
    bt_packet_builder_end(&builder);
    set_timer(session, bt_min_u64(bt_netchan_get_deadline(&session->netchan), get_expiry(session)));
}

/* ---- Session table ---- */

void bt_session_table_init(bt_session_table *table, bt_relay_context *context) {
    *table = (bt_session_table){.context = context};
    bt_list_init(&table->unjoined);
}

void bt_session_table_clear(bt_session_table *table) {
    for (size_t i = 0; i < table->timers.count; i++)
        destroy_session(table->timers.heap[i].timer->owner);
    bt_timer_heap_clear(&table->timers);
    bt_hash_table_clear(&table->by_id);
}

void bt_session_table_advance(bt_session_table *table, bt_time now) {
    for (bt_session *session; (session = bt_timer_heap_get_expired(&table->timers, now));)
        bt_session_advance(session, now);
}

/* ---- Rate limits ---- */

bool bt_session_consume_rate(bt_session *session, size_t size, bt_time now) {
    bt_relay_context *context = session->context;
    const bt_relay_limits *limits = &context->settings.limits;
    if (!bt_token_bucket_try_consume(&session->packet_rate, 1, limits->session_packets_per_s,
                                     BT_SECOND_US, now))
        context->stats.drops[BT_DROP_SESSION_PACKET_RATE]++;
    else if (!bt_token_bucket_try_consume(&session->byte_rate, size, limits->session_bytes_per_s,
                                          BT_SECOND_US, now))
        context->stats.drops[BT_DROP_SESSION_BYTE_RATE]++;
    else return true;
    return false;
}

void bt_session_charge_work(bt_session *session, uint32_t per_s, bt_time now) {
    bt_token_bucket_consume(&session->packet_rate, 1, per_s, BT_SECOND_US, now);
}

/* ---- Sending and path migration ---- */

static void send_on_path(void *user_data, const uint8_t *packet, size_t size) {
    const bt_session *session = user_data;
    bt_context_send_packet(session->context, &session->path, (bt_span){packet, size});
}

static void send_on_challenged_path(void *user_data, const uint8_t *packet, size_t size) {
    const bt_session *session = user_data;
    bt_context_send_packet(session->context, &session->challenged_path, (bt_span){packet, size});
}

static size_t get_max_packet_bytes(const bt_session *session, const bt_path *path) {
    return bt_context_get_transport(session->context, path)->max_packet_bytes;
}

void bt_session_begin_packets(bt_session *session, bt_packet_builder *builder, bt_time now) {
    bt_packet_builder_begin(builder, &session->netchan,
                            get_max_packet_bytes(session, &session->path), send_on_path, session,
                            now);
}

bool bt_session_can_migrate(const bt_session *session, const bt_path *path) {
    return session->state == BT_SESSION_JOINED &&
           bt_context_get_transport(session->context, &session->path)->can_migrate &&
           bt_context_get_transport(session->context, path)->can_migrate;
}

void bt_session_send_path_challenge(bt_session *session, const bt_path *path, size_t size,
                                    bt_time now) {
    if (size < CHALLENGE_PACKET_BYTES) return; /* no amplification toward an unvalidated address */
    if (!bt_path_equal(path, &session->challenged_path)) {
        const bt_random *random = &session->context->io.random;
        session->challenged_path = *path;
        random->fill(random->context, &session->challenge, sizeof session->challenge);
    } else if (now < session->challenge_time + CHALLENGE_RETRANSMIT_US) return;
    session->challenge_time = now;

    bt_packet_builder builder;
    bt_packet_builder_begin(&builder, &session->netchan, get_max_packet_bytes(session, path),
                            send_on_challenged_path, session, now);
    bt_packet_builder_add(&builder,
                          &(bt_frame){BT_FRAME_PATH_CHALLENGE, .challenge = session->challenge});
    bt_packet_builder_send(&builder);
}

void bt_session_handle_path_response(bt_session *session, const bt_path *path, uint64_t response) {
    if (response != session->challenge || !bt_path_equal(path, &session->challenged_path)) return;
    session->path = *path;
    session->challenged_path = (bt_path){0};
}
