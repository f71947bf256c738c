/* Frame injection through the internal netchan of either core. */
#include "tests/sim/frame_injector.h"

#include "client/core/client_internal.h"
#include "server/core/relay_internal.h"
#include "tests/sim/sim_internal.h"

static bt_session *find_session(const sim_member *member) {
    const bt_relay *relay = member->world->relay->core;
    if (!relay) return NULL;
    if (!member->client) {
        /* A room query's session never joins, so it is the newest unjoined session. */
        bt_session *newest =
            bt_session_table_get_unjoined(&relay->sessions, relay->sessions.unjoined.previous);
        return newest && bt_address_equal(&newest->path.remote, &member->ipv4) ? newest : NULL;
    }
    return bt_hash_table_find(&relay->sessions.by_id,
                              member->client->connection.session.netchan.protection.session_id);
}

bt_netchan *sim_get_netchan(sim_member *member, bool is_uplink) {
    if (is_uplink) {
        bt_connection *connection = member->client ? &member->client->connection : NULL;
        return connection && bt_connection_can_send(connection) ? &connection->session.netchan
                                                                : NULL;
    }
    bt_session *session = find_session(member);
    return session ? &session->netchan : NULL;
}

static void send_to_relay(void *context, const uint8_t *packet, size_t size) {
    sim_member *member = context;
    sim_send(member, &member->client->connection.session.path, packet, size);
}

static void send_to_member(void *context, const uint8_t *packet, size_t size) {
    const sim_member *member = context;
    sim_send_to_member(member->world->relay, &find_session(member)->path, packet, size);
}

static bool begin_packet(sim_member *member, bool is_uplink, bt_packet_builder *builder) {
    bt_netchan *netchan = sim_get_netchan(member, is_uplink);
    if (netchan)
        bt_packet_builder_begin(builder, netchan, BT_PACKET_MAX_BYTES,
                                is_uplink ? send_to_relay : send_to_member, member,
                                member->world->now);
    return netchan != NULL;
}

void sim_inject_body(sim_member *member, bool is_uplink, bt_span body) {
    bt_packet_builder builder;
    if (!begin_packet(member, is_uplink, &builder)) return;
    baton_write_bytes(&builder.body, body.data, bt_min_u64(body.size, BT_BODY_MAX_BYTES));
    bt_packet_builder_send(&builder);
}

void sim_inject_frame(sim_member *member, bool is_uplink, const bt_frame *frame) {
    bt_packet_builder builder;
    if (!begin_packet(member, is_uplink, &builder)) return;
    bt_packet_builder_add(&builder, frame);
    bt_packet_builder_send(&builder);
}

void sim_inject_message(sim_member *member, bool is_uplink, bt_span message) {
    bt_packet_builder builder;
    if (!begin_packet(member, is_uplink, &builder) ||
        !bt_control_stream_push(&builder.netchan->stream, message))
        return;
    bt_packet_builder_add_stream(&builder);
    bt_packet_builder_send(&builder);
}

void sim_inject_control(sim_member *member, bool is_uplink, const bt_control *message) {
    uint8_t bytes[BT_CONTROL_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_control_write(&w, message);
    sim_inject_message(member, is_uplink, (bt_span){bytes, w.size});
}

bt_span sim_decrypt_packet(sim_member *member, bool is_uplink, bt_span packet,
                           uint8_t buffer[BT_PACKET_MAX_BYTES]) {
    const bt_netchan *sender = sim_get_netchan(member, is_uplink);
    bt_packet header;
    bt_span body;
    if (!sender || !bt_packet_read(packet.data, packet.size, &header) ||
        (header.type != BT_PACKET_DATA && header.type != BT_PACKET_LOW_PRIORITY_DATA &&
         header.type != BT_PACKET_RELAY_DATA))
        return (bt_span){0};
    bt_packet_protection decryptor = {.next_in = sender->protection.next_out};
    memcpy(decryptor.keys.receive, sender->protection.keys.send, BT_KEY_BYTES);
    memcpy(buffer, packet.data, packet.size);
    return bt_packet_protection_open(&decryptor, &header, buffer, packet.size, &body) ==
                   BT_OPEN_FORGED
               ? (bt_span){0}
               : body;
}
