/* Fuzzes unauthenticated datagrams to a relay and to its clients. No response may be larger than
 * its request, and no member may be disconnected. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/game.h"
#include "tests/sim/frame_injector.h"

enum { COOKIE_OFFSET = 2 + BT_KEY_BYTES, MAX_STEPS = 64, JOIN_TIMEOUT_MS = 200, DRAIN_MS = 20 };

/* Flags in fuzz_step.kind. The first three insert values that only an on-path observer knows. */
enum {
    WITH_COOKIE = 1,
    WITH_SESSION_ID = 2,
    WITH_ECHO = 4,
    TO_MEMBER = 8,
    BY_TCP = 16,
    PAUSE = 32
};

typedef struct captured_fields {
    uint8_t cookie[BT_COOKIE_BYTES], echo[BT_ECHO_BYTES];
} captured_fields;

static bool capture_fields(sim_member *member, bool is_uplink, bt_span bytes) {
    captured_fields *captured = member->world->user;
    bt_packet packet;
    if (!bt_packet_read(bytes.data, bytes.size, &packet)) return true;
    if (!is_uplink && packet.type == BT_PACKET_COOKIE_REPLY)
        memcpy(captured->cookie, packet.cookie, BT_COOKIE_BYTES);
    if (member->client && packet.type == BT_PACKET_HANDSHAKE_INIT)
        memcpy(captured->echo, packet.ephemeral, BT_ECHO_BYTES);
    return true;
}

static void send_step(sim_member *raw_peer, sim_member *member, fuzz_step step) {
    sim_world *world = raw_peer->world;
    const captured_fields *captured = world->user;
    uint8_t packet[BT_PACKET_MAX_BYTES] = {0};
    const size_t size = bt_min_u64(step.bytes.size, sizeof packet);
    const bt_netchan *netchan = sim_get_netchan(member, true);
    const bt_path path = {.remote = world->relay->ipv4,
                          .transport_index = (step.kind & BY_TCP) != 0};
    baton_writer id = baton_writer_on(packet + 1, sizeof(uint32_t));
    memcpy(packet, step.bytes.data, size);
    if (step.kind & WITH_COOKIE) memcpy(packet + COOKIE_OFFSET, captured->cookie, BT_COOKIE_BYTES);
    if (step.kind & WITH_SESSION_ID && netchan)
        baton_write_u32(&id, netchan->protection.session_id);
    if (step.kind & WITH_ECHO) memcpy(packet + 1, captured->echo, BT_ECHO_BYTES);

    const uint64_t received_before = raw_peer->received.bytes;
    if (step.kind & TO_MEMBER) bt_client_receive(member->client, &path, packet, size, world->now);
    else sim_send(raw_peer, &path, packet, size);
    sim_run(world, step.kind & PAUSE ? DRAIN_MS : 0);
    FUZZ_CHECK(raw_peer->received.bytes - received_before <= size);
}

static void run_datagram(bt_span script) {
    captured_fields captured = {0};
    sim_world *world = fuzz_new_world();
    world->user = &captured;
    world->packet_filter = capture_fields;
    sim_member *host = fuzz_add_member(world, true, FUZZ_THREAD, NULL);
    SIM_EXPECT_EVENT(host, JOIN_TIMEOUT_MS, BATON_EVENT_CONNECTED);
    sim_member *connecting = fuzz_add_member(world, false, FUZZ_THREAD, NULL);
    sim_set_partitioned(connecting, true);
    SIM_WAIT_UNTIL(world, JOIN_TIMEOUT_MS, connecting->sent.packets > 0);
    sim_member *raw_peer = sim_add_raw_peer(world);
    sim_set_link(raw_peer, (sim_link){0});

    fuzz_step step;
    for (int i = 0; i < MAX_STEPS && fuzz_next_step(&script, &step); i++)
        send_step(raw_peer, step.actor % 2 ? connecting : host, step);
    sim_run(world, DRAIN_MS);
    FUZZ_CHECK(bt_client_is_master(host->client) && bt_client_get_result(host->client) == BATON_OK);
    FUZZ_CHECK(bt_relay_get_stats(world->relay->core)->sessions == 1);
    sim_free(world);
}

static void seed_datagram(fuzz_input_fn *emit) {
    static const uint8_t filler[BT_HANDSHAKE_REPLY_BYTES] = {9};
    static const uint8_t kinds[] = {0,
                                    WITH_COOKIE,
                                    WITH_COOKIE,
                                    WITH_SESSION_ID | BY_TCP,
                                    WITH_SESSION_ID | TO_MEMBER,
                                    WITH_ECHO | TO_MEMBER | PAUSE};
    for (bt_packet_type type = BT_PACKET_HANDSHAKE_INIT; type <= BT_PACKET_UNKNOWN_SESSION;
         type++) {
        uint8_t packet[BT_HANDSHAKE_INIT_BYTES] = {0}, script[FUZZ_INPUT_MAX_BYTES];
        const bt_packet header = {type,   BT_PROTOCOL_VERSION, filler, filler,
                                  filler, BATON_RATE_LIMITED,  7,      7};
        const bool is_data = type == BT_PACKET_DATA || type == BT_PACKET_LOW_PRIORITY_DATA;
        const bt_span bytes = {packet, bt_packet_write(&header, packet) + (is_data ? 40 : 0)};
        baton_writer w = baton_writer_on(script, sizeof script);
        for (size_t i = 0; i < COUNT_OF(kinds); i++)
            fuzz_write_step(&w, (fuzz_step){kinds[i], (kinds[i] & WITH_ECHO) != 0, bytes});
        emit((bt_span){script, w.size});
    }
}

const fuzz_target fuzz_datagram = {"datagram", run_datagram, seed_datagram};
