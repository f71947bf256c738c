/* Paths that fail in one direction or for large datagrams, and host names with several relays. */
#include "client/core/client_internal.h"
#include "tests/sim/match_fixture.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

enum { FALLBACK_TIMEOUT_MS = 5000 };

/* ---- One direction ---- */

SIM_TEST_EACH(master_with_one_way_outage_is_replaced_after_takeover_time, 2 * MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant % MODE_COUNT);
    checked_member *checked = start_match(checker, 3);
    sim_member *master = checked[0].member;
    sim_link *link = variant < MODE_COUNT ? &master->downlink : &master->uplink;
    checker_allow_input_drops(checker, 2 * TAKEOVER_MS);
    link->is_partitioned = true;
    sim_run(world, TAKEOVER_MS - SHORT_WAIT_MS);
    ck_assert(!is_master(&checked[1]));
    SIM_WAIT_UNTIL(world, 2 * SHORT_WAIT_MS, is_master(&checked[1]));
    link->is_partitioned = false;
    checker_verify_convergence(checker);
}

SIM_TEST(player_without_downlink_is_interrupted_and_not_chosen_as_successor) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 5000);
    checked[1].member->downlink.is_partitioned = true;
    SIM_EXPECT_PLAYER_EVENT(checked[2].member, 1200, BATON_EVENT_INTERRUPTED, checked[1].player_id);
    checked[0].may_be_removed = true;
    sim_leave(checked[0].member);
    SIM_WAIT_UNTIL(world, 1500, is_master(&checked[2]));
    sim_run(world, 2000);
    ck_assert_ptr_null(sim_find_event(checked[2].member, BATON_EVENT_RESUMED));
    checked[1].member->downlink.is_partitioned = false;
    SIM_EXPECT_PLAYER_EVENT(checked[2].member, 600, BATON_EVENT_RESUMED, checked[1].player_id);
    checker_verify_convergence(checker);
}

/* ---- Large datagrams ---- */

/* Every state needs a packet of over 1100 bytes. */
static invariant_checker *new_large_state_checker(sim_world *world) {
    invariant_checker *checker = checker_new(world, 4, BATON_MAX_STATE);
    checker->noise_changes = 8 * BATON_MAX_STATE;
    checker->options.transport = BATON_UDP_THEN_TCP;
    return checker;
}

SIM_TEST_EACH(member_falls_back_to_tcp_when_large_datagrams_start_to_drop, 8) {
    const bool is_uplink = variant & 1;
    world->link.delay_ms = variant & 2 ? 100 : 10;
    invariant_checker *checker = new_large_state_checker(world);
    checked_member *checked = start_match(checker, 3);
    sim_member *member = checked[is_uplink ? 0 : 1].member;
    checker_allow_input_drops(checker, FALLBACK_TIMEOUT_MS);
    (is_uplink ? &member->uplink : &member->downlink)->max_datagram_bytes =
        variant & 4 ? 548 : 1100;
    sim_run(world, FALLBACK_TIMEOUT_MS - 500);
    reset_state_gaps(checker);
    ck_assert_int_eq(sim_get_status(member).transport, BATON_TCP);
    ck_assert_uint_le(world->now - checked[1].seen_at, BT_MS(100));
    ck_assert_int_eq(sim_get_status(checked[2].member).transport, BATON_UDP);
    ck_assert(is_master(&checked[0]));
    checker_verify_convergence(checker);
}

SIM_TEST(path_migration_completes_while_large_datagrams_drop) {
    invariant_checker *checker = new_large_state_checker(world);
    checker->options.transport = BATON_UDP;
    checker->options.sync = BATON_SYNC_OFF;
    checker->options.can_lead = false;
    sim_member *master = start_match(checker, 2)->member;
    checker_allow_input_drops(checker, FALLBACK_TIMEOUT_MS);
    master->frame_hz = 8; /* so that every frame retransmits the keyframe */
    master->uplink.max_datagram_bytes = 548;
    sim_change_address(master, false);
    bt_client_return_to_lobby(master->client);
    SIM_EXPECT_EVENT(master, FALLBACK_TIMEOUT_MS, BATON_EVENT_LOBBY);
}

SIM_TEST_EACH(large_state_is_hosted_and_joined_over_path_that_drops_large_datagrams, 2) {
    world->link.max_datagram_bytes = variant ? 548 : 1172;
    invariant_checker *checker = new_large_state_checker(world);
    const bt_time start_time = world->now;
    checker_allow_input_drops(checker, 2 * FALLBACK_TIMEOUT_MS);
    checked_member *checked = start_match(checker, 2);
    SIM_WAIT_UNTIL(world, FALLBACK_TIMEOUT_MS, checked[1].seen_sequence > 200);
    ck_assert_uint_le(world->now - start_time, BT_MS(2 * FALLBACK_TIMEOUT_MS));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(udp_only_match_continues_in_fragments_when_large_datagrams_drop, 4) {
    invariant_checker *checker = new_large_state_checker(world);
    checker->options.transport = BATON_UDP;
    checker->options.sync = variant & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    checker->messages_per_s = 2;
    checker->max_message_bytes = 3000;
    checked_member *checked = start_match(checker, 3);
    sim_member *member = checked[variant & 1].member;
    checker_allow_input_drops(checker, FALLBACK_TIMEOUT_MS);
    member->uplink.max_datagram_bytes = member->downlink.max_datagram_bytes = 548;
    sim_run(world, FALLBACK_TIMEOUT_MS);
    reset_state_gaps(checker);
    sim_run(world, 2000);
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(100));
    ck_assert_float_gt(sim_get_status(checked[1].member).state_rate, 55);
    ck_assert(is_master(&checked[0]));
    checker_verify_convergence(checker);
}

static void count_message(sim_member *member, const baton_event *event) {
    *(int *)member->world->user += event->type == BATON_EVENT_MESSAGE;
}

SIM_TEST_EACH(large_message_arrives_over_path_that_drops_large_datagrams, 4) {
    static const uint8_t data[2000];
    int message_count = 0;
    world->user = &message_count;
    world->game.on_event = count_message;
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    sim_member *sender = members[variant & 1], *recipient = members[!(variant & 1)];
    (variant & 2 ? &sender->uplink : &recipient->downlink)->max_datagram_bytes = 1172;
    const baton_message message = {
        .to = sim_get_player_id(recipient), .data = data, .size = sizeof data};
    ck_assert_int_eq(bt_client_send(sender->client, &message, NULL, world->now), BATON_OK);
    SIM_WAIT_UNTIL(world, FALLBACK_TIMEOUT_MS, message_count == 1);
}

SIM_TEST(room_list_arrives_over_path_that_drops_large_datagrams) {
    enum { ROOM_COUNT = 16 };
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.game = "a name that fills all 32 bytes/1";
    options.listed = true;
    for (int i = 0; i < ROOM_COUNT; i++) sim_host_and_wait(world, &options);
    world->link = (sim_link){.delay_ms = 40, .max_datagram_bytes = 548};
    const bt_room_query *query =
        sim_query_rooms(world, &(baton_search_options){.url = SIM_RELAY_IPV4})->room_query;
    SIM_WAIT_UNTIL(world, FALLBACK_TIMEOUT_MS, bt_room_query_get_result(query));
    ck_assert_uint_eq(bt_room_query_get_result(query)->listing.count, ROOM_COUNT);
}

SIM_TEST_EACH(random_loss_and_outages_do_not_cause_fallback, 3) {
    invariant_checker *checker = new_large_state_checker(world);
    checked_member *checked = start_match(checker, 2);
    checker_allow_input_drops(checker, 30000);
    sim_set_link(checked[variant % 2].member,
                 (sim_link){.delay_ms = 40, .loss = 0.1, .reorder = 0.1});
    for (int i = 0; i < 10; i++) {
        sim_run(world, 2000);
        sim_set_partitioned(checked[1].member, variant == 2);
        sim_run(world, 700);
        sim_set_partitioned(checked[1].member, false);
    }
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(sim_get_status(checked[i].member).transport, BATON_UDP);
}

SIM_TEST_EACH(full_queue_does_not_cause_fallback, 3) {
    invariant_checker *checker = new_large_state_checker(world);
    sim_member *member = start_match(checker, 2)[1].member;
    checker_allow_input_drops(checker, 30000);
    member->downlink.bytes_per_s = 20000;
    member->downlink.queue_bytes = 2500U << 2 * variant;
    sim_run(world, 30000);
    ck_assert_int_eq(sim_get_status(member).transport, BATON_UDP);
}

/* ---- Host names ---- */

static baton_options get_named_options(void) {
    baton_options options = sim_get_default_options();
    options.url = SIM_RELAY_NAME;
    return options;
}

/* Adds a relay under SIM_RELAY_NAME with the key of relay 0. */
static sim_relay *add_sibling_relay(sim_world *world) {
    sim_relay *relay = sim_add_relay(world);
    sim_kill_relay(relay);
    memcpy(relay->secret_key, world->relay->secret_key, BT_KEY_BYTES);
    sim_start_relay(relay);
    relay->has_name = true;
    return relay;
}

SIM_TEST_EACH(members_resume_after_relay_address_and_dns_entry_change, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checker->options.url = SIM_RELAY_NAME;
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 6000);
    sim_kill_relay(world->relay);
    sim_run(world, 2000);
    world->relay->ipv4.ip[15] = world->relay->ipv6.ip[15] = 99;
    sim_start_relay(world->relay);
    for (int i = 0; i < 3; i++)
        SIM_EXPECT_PLAYER_EVENT(checked[i].member, 2000, BATON_EVENT_RESUMED, checked[i].player_id);
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(match_survives_outage_of_its_relay_beside_relay_with_same_key, 2 * MODE_COUNT) {
    add_sibling_relay(world);
    invariant_checker *checker = new_checker(world, variant % MODE_COUNT);
    checker->options.url = SIM_RELAY_NAME;
    checked_member *checked = start_match(checker, 3);
    const uint32_t downtime_ms = variant < MODE_COUNT ? 1500 : 12000;
    checker_allow_input_drops(checker, downtime_ms + 2000);
    restart_relay(world, downtime_ms);
    checker_verify_convergence(checker);
    for (int i = 0; i < 3; i++) ck_assert(checker_is_in_room(&checked[i]));
}

SIM_TEST(member_times_out_although_relay_with_same_key_responds) {
    add_sibling_relay(world);
    const baton_options options = get_named_options();
    sim_member *host = sim_host_and_wait(world, &options);
    sim_kill_relay(world->relay);
    SIM_EXPECT_CLOSE(host, TIMEOUT_MS + 1000, BATON_TIMED_OUT);
    ck_assert_ptr_null(sim_find_event(host, BATON_EVENT_RESUMED));
}

SIM_TEST(invite_and_ticket_find_their_room_among_relays_with_same_key) {
    sim_relay *sibling = add_sibling_relay(world);
    bt_relay_set_draining(world->relay->core, true);
    baton_options options = get_named_options();
    const sim_member *host = sim_host_and_wait(world, &options);
    options.url = bt_client_get_invite(host->client);
    ck_assert_ptr_nonnull(strstr(options.url, "//" SIM_RELAY_NAME ":"));
    options.family = BATON_IPV4; /* the host used IPv6 */
    sim_member *player = sim_join_and_wait(world, &options);

    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(player->client));
    sim_crash(player);
    sim_kill_relay(sibling);
    options.url = ticket;
    player = sim_join(world, &options);
    sim_run(world, 2000);
    sim_start_relay(sibling);
    SIM_EXPECT_EVENT(player, 2000, BATON_EVENT_CONNECTED);
}

SIM_TEST(joins_to_rooms_on_every_relay_of_a_name_are_not_rate_limited) {
    enum { RELAY_COUNT = 3, JOIN_COUNT = 150 };
    static const char *const urls[RELAY_COUNT] = {"10.0.0.1/A", "10.0.0.2/B", "10.0.0.3/C"};
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.family = BATON_IPV4;
    options.late_join = true;
    for (int i = 0; i < RELAY_COUNT; i++) {
        if (i > 0) sim_add_relay(world)->has_name = true;
        options.url = urls[i];
        sim_host_and_wait(world, &options);
    }
    options.url = SIM_RELAY_NAME;
    for (int i = 0; i < JOIN_COUNT; i++) {
        options.room = strchr(urls[i % RELAY_COUNT], '/') + 1;
        sim_member *player = sim_join(world, &options);
        memcpy(player->ipv4.ip, world->members[0]->ipv4.ip, sizeof player->ipv4.ip);
        SIM_EXPECT_EVENT(player, 2000, BATON_EVENT_CONNECTED);
        sim_leave(player);
    }
}

enum { SHARED_NAME_RELAYS = 3, DISTINCT_ROOM_COUNT = 120, DEFAULT_GUESSES_PER_MIN = 60 };

/* All such players have one IPv4 address. */
static sim_member *join_from_shared_address(sim_world *world, const char *url, int room_index) {
    char room[BATON_MAX_NAME];
    snprintf(room, sizeof room, "room-%d", room_index);
    baton_options options = sim_get_default_options();
    options.url = url;
    options.room = room;
    options.family = BATON_IPV4;
    sim_member *player = sim_join(world, &options);
    memcpy(player->ipv4.ip, world->members[0]->ipv4.ip, sizeof player->ipv4.ip);
    player->frame_hz = SIM_EVENT_DRIVEN;
    return player;
}

/* Room i is on relay i % SHARED_NAME_RELAYS. */
static void host_distinct_rooms(sim_world *world, int room_count) {
    for (int i = 1; i < SHARED_NAME_RELAYS; i++) sim_add_relay(world)->has_name = true;
    for (int i = 0; i < room_count; i++) {
        char url[BT_INVITE_TEXT_BYTES];
        snprintf(url, sizeof url, "10.0.0.%d/room-%d", 1 + i % SHARED_NAME_RELAYS, i);
        baton_options options = sim_get_default_options();
        options.url = url;
        options.room = NULL;
        options.tick_rate = 2;
        sim_host(world, &options)->frame_hz = SIM_EVENT_DRIVEN;
    }
    for (int i = 0; i < room_count; i++)
        SIM_EXPECT_EVENT(world->members[i], 2000, BATON_EVENT_CONNECTED);
}

/* Bit 0 of a variant starts a join every 25 ms, without waiting for the previous one. Bit 1 lists
 * the relays in the URL. */
SIM_TEST_EACH(joins_to_distinct_rooms_on_several_relays_all_succeed, 4) {
    const char *url = variant & 2 ? "10.0.0.1,10.0.0.2,10.0.0.3" : SIM_RELAY_NAME;
    sim_member *players[DISTINCT_ROOM_COUNT];
    host_distinct_rooms(world, DISTINCT_ROOM_COUNT);
    for (int i = 0; i < DISTINCT_ROOM_COUNT; i++) {
        players[i] = join_from_shared_address(world, url, i);
        if (variant & 1) sim_run(world, 25);
        else SIM_EXPECT_EVENT(players[i], 5000, BATON_EVENT_CONNECTED);
    }
    for (int i = 0; i < DISTINCT_ROOM_COUNT; i++)
        SIM_EXPECT_EVENT(players[i], 5000, BATON_EVENT_CONNECTED);
}

SIM_TEST(wrong_codes_on_several_relays_stay_rate_limited) {
    enum { GUESS_COUNT = 100, DURATION_S = 8 };
    host_distinct_rooms(world, 1);
    for (int i = 1; i <= GUESS_COUNT; i++) join_from_shared_address(world, SIM_RELAY_NAME, i);
    sim_run(world, DURATION_S * 1000);
    int answered_count = 0;
    for (int i = 1; i <= GUESS_COUNT; i++) {
        const sim_event *closed = sim_find_event(world->members[i], BATON_EVENT_CLOSED);
        ck_assert_ptr_nonnull(closed);
        if (closed->reason == BATON_NO_SUCH_ROOM) answered_count++;
        else ck_assert_int_eq(closed->reason, BATON_RATE_LIMITED);
    }
    ck_assert_int_le(answered_count, DEFAULT_GUESSES_PER_MIN + DURATION_S);
}

/* ---- Secrets ---- */

SIM_TEST(handshake_wipes_ephemeral_secrets) {
    const baton_options options = get_named_options();
    world->link.delay_ms = 200; /* so that several attempts start */
    const bt_connector *connector =
        &sim_host_and_wait(world, &options)->client->connection.session.connector;
    for (size_t i = 0; i < connector->attempt_count; i++)
        ck_assert(sodium_is_zero(connector->attempts[i].ephemeral.secret, BT_KEY_BYTES));
}

SIM_TEST_EACH(joiner_with_password_is_refused_by_room_without_one, 2) {
    baton_options options = sim_get_default_options();
    options.max_spectators = 1;
    const sim_member *host = sim_host_and_wait(world, &options);
    options.password = "secret";
    options.spectate = variant;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 1000, BATON_WRONG_PASSWORD);
    ck_assert_int_eq(sim_get_status(host).players + sim_get_status(host).spectators, 1);
}
