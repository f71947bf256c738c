/* Compatibility with a handshake, a room record and a ticket recorded from release 0.1. */
#include "tests/sim/sim_internal.h"

#include <sodium.h>
#include <stdio.h>

static const char ticket[] = "baton-ticket://10.0.0.1:24816/ROOM#0f6d2553ff0c0f447ae202edd84383e1/"
                             "01d6e0dbfdf88a230302000000c6d4607693f13feaf0d45d63ff3b9cc5";

enum { FRAME_MS = 50 };

typedef struct byte_buffer {
    size_t size;
    uint8_t data[BT_PACKET_MAX_BYTES];
} byte_buffer;

/* Returns entry `index` named `name` in golden.txt, or size 0 if there is none. */
static byte_buffer load_golden(const char *name, int index) {
    byte_buffer found = {0};
    char line[2 * BT_PACKET_MAX_BYTES];
    FILE *file = fopen("tests/sim/golden.txt", "r");
    ck_assert_ptr_nonnull(file);
    for (char *hex; (hex = fgets(line, sizeof line, file));)
        if (strcmp(strsep(&hex, " "), name) == 0 && index-- == 0)
            sodium_hex2bin(found.data, sizeof found.data, hex, strlen(hex), "\n", &found.size,
                           NULL);
    fclose(file);
    return found;
}

static baton_options make_options(const char *name) {
    baton_options options = sim_get_default_options();
    options.name = name;
    options.max_players = 3;
    options.tick_rate = 1000 / FRAME_MS;
    return options;
}

SIM_TEST(recorded_version_1_handshake_is_rejected_with_version_differs) {
    sim_member *client = sim_add_raw_peer(world);
    const byte_buffer init = load_golden("up", 0);
    sim_send(client, &(bt_path){.remote = world->relay->ipv4}, init.data, init.size);
    sim_run(world, FRAME_MS);

    /* As version 1 reads it: type, echo of the ephemeral key, reason. */
    sim_packet *response = sim_read_packet(client);
    ck_assert(response && response->size == 10 && response->data[0] == 6);
    ck_assert_mem_eq(response->data + 1, init.data + 2, 8);
    ck_assert_int_eq(response->data[9], BATON_VERSION_DIFFERS);
    sim_free_memory(response);
}

SIM_TEST(recorded_ticket_rejoins_room_restored_from_recorded_record) {
    sim_kill_relay(world->relay);
    memset(world->relay->secret_key, 7, BT_KEY_BYTES);
    sim_start_relay(world->relay);
    const byte_buffer record = load_golden("record", 0);
    ck_assert_int_eq(
        bt_relay_restore(world->relay->core, (bt_span){record.data, record.size}, 0, world->now),
        BATON_OK);

    baton_options options = make_options("bob");
    options.url = ticket;
    const sim_member *bob = sim_join_and_wait(world, &options);
    const baton_status status = sim_get_status(bob);
    const baton_slot master = bt_client_get_slot(bob->client, status.master_slot);
    ck_assert(status.slot == 1 && status.player_id == 2 && status.locked && status.tick_rate == 20);
    ck_assert_str_eq(master.name, "ann");
    ck_assert_str_eq(bt_client_get_ticket(bob->client), ticket);
}
