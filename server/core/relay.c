/* The entry points of the relay core: packet reception, timers and room restoration. */
#include "server/core/dispatch.h"
#include "server/core/liveness.h"
#include "server/core/record.h"
#include "server/core/recovery.h"
#include "server/core/relay_internal.h"

#include <stdlib.h>

bt_relay_settings bt_relay_get_default_settings(void) {
    return (bt_relay_settings){.hosting = BT_HOSTING_LOCAL,
                               .limits = {.rooms = 10000,
                                          .rooms_per_address = 64,
                                          .rooms_per_account = 32,
                                          .sessions = 20000,
                                          .sessions_per_address = 256,
                                          .handshakes = 4096,
                                          .handshakes_per_s = 4000,
                                          .handshakes_per_address_per_s = 100,
                                          .failed_attempts_per_address_per_min = 60,
                                          .session_packets_per_s = 20000,
                                          .session_bytes_per_s = 16 << 20,
                                          .room_packets_per_s = 100000,
                                          .room_bytes_per_s = 64 << 20,
                                          .handshake_timeout_ms = 10000,
                                          .timeout_ms = 30000,
                                          .max_timeout_ms = 300000,
                                          .max_state_bytes = BT_LARGE_STATE_MAX_BYTES}};
}

bt_relay *bt_relay_new(const uint8_t secret_key[BT_KEY_BYTES], const bt_relay_settings *settings,
                       const bt_relay_io *io) {
    bt_relay *relay = calloc(1, sizeof *relay);
    if (!relay) return NULL;
    bt_relay_context *context = &relay->context;
    bt_context_init(context, secret_key, settings, io);
    bt_session_table_init(&relay->sessions, context);
    bt_room_table_init(&relay->rooms, &io->random);
    bt_address_limits_init(&relay->address_limits, &context->settings.limits, &io->random);
    bt_pending_close_table_init(&relay->pending_closes, &io->random);
    relay->room_env =
        (bt_room_env){context, &relay->rooms, &relay->address_limits, &relay->pending_closes};
    relay->handshake_server = (bt_handshake_server){
        .context = context, .sessions = &relay->sessions, .address_limits = &relay->address_limits};
    return relay;
}

void bt_relay_free(bt_relay *relay) {
    if (!relay) return;
    uint32_t cursor = 0;
    for (bt_room *room; (room = bt_room_table_get_next(&relay->rooms, &cursor));)
        bt_room_free(room);
    bt_room_table_clear(&relay->rooms);
    bt_pending_close_table_clear(&relay->pending_closes);
    bt_session_table_clear(&relay->sessions);
    bt_address_limits_clear(&relay->address_limits);
    bt_context_clear(&relay->context);
    free(relay);
}

void bt_relay_configure(bt_relay *relay, const bt_relay_settings *settings) {
    relay->context.settings = *settings;
}

baton_result bt_relay_restore(bt_relay *relay, bt_span record, uint64_t downtime_ms, bt_time now) {
    bt_room *room;
    const baton_result result =
        bt_record_restore(&relay->room_env, record, downtime_ms, now, &room);
    if (result != BATON_OK) return result;
    bt_room_mark_restarted(room);
    bt_recovery_start(room, now);
    bt_fanout_flush_room(room, NULL, &relay->scratch, now);
    return BATON_OK;
}

/* Returns false, the result of bt_relay_receive for a dropped packet. */
static bool drop_packet(bt_relay *relay, bt_drop reason) {
    relay->context.stats.drops[reason]++;
    return false;
}

/* The room's cache misses then overlap with the decryption. */
static void prefetch_sender(const bt_session *session) {
    bt_session_prefetch(session);
    if (!session->member) return;
    bt_member_prefetch(session->member);
    bt_room_prefetch(session->member->room);
    if (bt_member_is_master(session->member)) bt_history_prefetch(&session->member->room->history);
}

static bool receive_data(bt_relay *relay, const bt_path *path, const bt_packet *header,
                         uint8_t *packet, size_t size, bt_time now) {
    bt_session *session = bt_hash_table_find(&relay->sessions.by_id, header->session_id);
    if (session) prefetch_sender(session);
    const bool is_new_path = session && !bt_path_equal(path, &session->path);
    if (!session || (is_new_path && !bt_session_can_migrate(session, path))) {
        bt_context_send_response(
            &relay->context, path,
            &(bt_packet){BT_PACKET_UNKNOWN_SESSION, .session_id = header->session_id});
        return drop_packet(relay, BT_DROP_UNKNOWN_SESSION);
    }

    bt_span body;
    const bt_open_result result =
        bt_netchan_open_packet(&session->netchan, header, packet, size, &body, now);
    if (result == BT_OPEN_FORGED) return drop_packet(relay, BT_DROP_FORGED);
    if (result == BT_OPEN_REPLAYED) return drop_packet(relay, BT_DROP_REPLAYED);
    if (!bt_session_consume_rate(session, size, now)) return false;
    if (is_new_path && result == BT_OPEN_NEWEST)
        bt_session_send_path_challenge(session, path, size, now);
    return bt_relay_dispatch_packet(&relay->room_env, session, path, body, result == BT_OPEN_NEWEST,
                                    &relay->scratch, now);
}

bool bt_relay_receive(bt_relay *relay, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now) {
    relay->context.stats.packets_received++;
    relay->context.stats.bytes_received += size;
    bt_packet header;
    if (!bt_packet_read(packet, size, &header)) return drop_packet(relay, BT_DROP_MALFORMED);

    switch (header.type) {
    case BT_PACKET_HANDSHAKE_INIT:
        bt_handshake_handle_init(&relay->handshake_server, path, &header, now);
        return false;
    case BT_PACKET_DATA:
    case BT_PACKET_LOW_PRIORITY_DATA: {
        const bool is_member = receive_data(relay, path, &header, packet, size, now);
        bt_session_table_advance(&relay->sessions, now);
        return is_member;
    }
    default: return drop_packet(relay, BT_DROP_MALFORMED);
    }
}

bool bt_relay_admit_tls_handshake(bt_relay *relay, const bt_address *address, bt_time now) {
    return bt_handshake_admit_tls(&relay->handshake_server, address, now);
}

bt_time bt_relay_get_deadline(const bt_relay *relay) {
    const bt_cluster_hooks *cluster = &relay->context.cluster;
    bt_time deadline = bt_min_u64(bt_timer_heap_get_deadline(&relay->rooms.timers),
                                  bt_timer_heap_get_deadline(&relay->sessions.timers));
    deadline = bt_min_u64(deadline, bt_timer_heap_get_deadline(&relay->pending_closes.timers));
    return cluster->context ? bt_min_u64(deadline, cluster->get_deadline(cluster->context))
                            : deadline;
}

void bt_relay_advance(bt_relay *relay, bt_time now) {
    const bt_cluster_hooks *cluster = &relay->context.cluster;
    if (cluster->context) cluster->advance(cluster->context, now);
    for (bt_room *room; (room = bt_timer_heap_get_expired(&relay->rooms.timers, now));) {
        if (now >= room->timeout_check_time) {
            bt_room_compact_history(room);
            bt_liveness_check_timeouts(room, now);
        }
        bt_fanout_flush_room(room, NULL, &relay->scratch, now);
    }
    bt_session_table_advance(&relay->sessions, now);
    bt_pending_close_table_advance(&relay->pending_closes, now);
}
