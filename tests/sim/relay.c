/* A simulated relay process, which can be killed and restarted from its stored room records. */
#include "common/base/room_code.h"
#include "tests/sim/sim_internal.h"

#include <sodium.h>
#include <string.h>

static void send_packet(void *context, const bt_path *path, bt_span packet) {
    sim_send_to_member(context, path, packet.data, packet.size);
}

static void close_path(void *context, const bt_path *path) {
    sim_close_relay_path(context, path->connection_id);
}

static void store_record(void *context, uint64_t room_id, bt_span record) {
    sim_relay *relay = context;
    if (relay->is_storage_read_only) return;
    size_t index = 0;
    while (index < relay->record_count && relay->records[index].room_id != room_id) index++;
    if (index < relay->record_count) {
        sim_free_memory(relay->records[index].data);
        relay->records[index] = relay->records[--relay->record_count];
    }
    if (!record.size) return;
    relay->records = sim_realloc(relay->records, (relay->record_count + 1) * sizeof(sim_record));
    relay->records[relay->record_count++] = (sim_record){
        room_id, memcpy(sim_realloc(NULL, record.size), record.data, record.size), record.size};
}

static void log_event(void *context, const bt_log_event *event) {
    static const char *const kind_names[] = {"room opened", "room ended", "joined",     "left",
                                             "interrupted", "resumed",    "new master", "refused"};
    sim_relay *relay = context;
    relay->log_event_counts[event->kind]++;
    sim_trace(relay->world, "relay: %s, room %s, player %u, %s", kind_names[event->kind],
              event->code, event->player_id, baton_result_name(event->reason));
}

void sim_start_relay(sim_relay *relay) {
    sim_world *world = relay->world;
    sim_trace(world, "relay: started");
    static const bt_transport_info udp = {"udp", BT_PACKET_MAX_BYTES, .can_migrate = true};
    static const bt_transport_info tcp = {"tcp", BT_PACKET_MAX_BYTES, .has_connection = true,
                                          .is_reliable = true};
    static const bt_transport_info *const transports[] = {&udp, &tcp};
    const bt_relay_io io = {.context = relay,
                            .random = {random_fill, &relay->seed},
                            .transports = transports,
                            .send_packet = send_packet,
                            .close_path = close_path,
                            .hooks = {relay, store_record, log_event}};
    relay->incarnation++;
    relay->started_at = world->now;
    relay->core = bt_relay_new(relay->secret_key, &relay->settings, &io);
    if (!relay->core) return;
    if (world->cluster) sim_cluster_attach_relay(relay);

    /* The core may call `store` during a restore, so iterate over a detached array. */
    sim_record *stored = relay->records;
    const size_t count = relay->record_count;
    relay->records = NULL;
    relay->record_count = relay->rejected_record_count = 0;
    for (size_t i = 0; i < count; i++) {
        const bt_span record = {stored[i].data, stored[i].size};
        store_record(relay, stored[i].room_id, record);
        const uint64_t downtime_ms = (world->now - relay->killed_at) / 1000;
        if (bt_relay_restore(relay->core, record, downtime_ms, world->now) != BATON_OK) {
            relay->rejected_record_count++;
            store_record(relay, stored[i].room_id, (bt_span){0});
        }
        sim_free_memory(stored[i].data);
    }
    sim_free_memory(stored);
}

sim_relay *sim_add_relay(sim_world *world) {
    SIM_CHECK(world, world->relay_count < SIM_MAX_RELAYS, "relay_count exceeds SIM_MAX_RELAYS (%d)",
              SIM_MAX_RELAYS);
    sim_relay *relay = &world->relays[world->relay_count++];
    *relay =
        (sim_relay){.world = world,
                    .has_name = world->relay_count == 1,
                    .settings = bt_relay_get_default_settings(),
                    .ipv4 = sim_make_address(false, (uint32_t)world->relay_count, BT_DEFAULT_PORT),
                    .ipv6 = sim_make_address(true, (uint32_t)world->relay_count, BT_DEFAULT_PORT),
                    .seed = random_next(&world->network_seed)};
    random_fill(&relay->seed, relay->secret_key, sizeof relay->secret_key);
    if (world->cluster) memcpy(relay->secret_key, world->relay->secret_key, BT_KEY_BYTES);
    sim_start_relay(relay);
    return relay;
}

static void free_core(sim_relay *relay) {
    if (relay->world->cluster) sim_cluster_detach_relay(relay);
    bt_relay_free(relay->core);
}

void sim_kill_relay(sim_relay *relay) {
    sim_trace(relay->world, "relay: killed");
    free_core(relay);
    relay->core = NULL;
    relay->killed_at = relay->world->now;
    sim_close_relay_path(relay, 0);
}

void sim_discard_records(sim_relay *relay) {
    while (relay->record_count) sim_free_memory(relay->records[--relay->record_count].data);
}

void sim_free_relay(sim_relay *relay) {
    free_core(relay);
    sim_discard_records(relay);
    sim_free_memory(relay->records);
}

void sim_configure_relay(sim_relay *relay) {
    bt_relay_configure(relay->core, &relay->settings);
}

void sim_derive_password_key(const char *password, const uint8_t relay_key[BT_KEY_BYTES],
                             const char *room, uint8_t key[BT_KEY_BYTES]) {
    char salt[BT_NAME_MAX_BYTES + 1];
    bt_room_code_normalize(room, salt);
    crypto_generichash_state state;
    crypto_generichash_init(&state, relay_key, BT_KEY_BYTES, BT_KEY_BYTES);
    crypto_generichash_update(&state, (const uint8_t *)salt, sizeof salt);
    crypto_generichash_update(&state, (const uint8_t *)password, strlen(password));
    crypto_generichash_final(&state, key, BT_KEY_BYTES);
}

void sim_set_relay_password(sim_relay *relay, const char *password) {
    relay->settings.has_password = true;
    sim_derive_password_key(password, bt_relay_get_public_key(relay->core), "",
                            relay->settings.password_key);
    sim_configure_relay(relay);
}
