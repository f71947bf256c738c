/* Joining a room: codes, invites, passwords, layouts, transports and refusal reasons. */
#include "tests/sim/sim.h"

#include <stdio.h>
#include <string.h>

static const sim_link lossy_link = {.delay_ms = 20, .loss = 0.2};

#define ASSERT_ERROR_CONTAINS(member, substring)                                                   \
    ck_assert_msg(strstr(bt_client_get_error((member)->client), substring), "\"%s\" lacks \"%s\"", \
                  bt_client_get_error((member)->client), substring)

SIM_TEST(host_without_room_name_gets_generated_code_and_usable_invite) {
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.name = "Ada";
    const sim_member *host = sim_host_and_wait(world, &options);
    bt_invite invite;
    ck_assert_ptr_null(bt_invite_parse(bt_client_get_invite(host->client), 0, &invite));
    ck_assert(invite.pinned);
    ck_assert_uint_eq(strlen(invite.room), BT_ROOM_CODE_LENGTH);

    options.url = bt_client_get_invite(host->client);
    options.name = "Bob";
    const sim_member *player = sim_join_and_wait(world, &options);
    SIM_EXPECT_PLAYER_EVENT(host, 100, BATON_EVENT_JOINED, sim_get_player_id(player));
    ck_assert_str_eq(sim_find_event(host, BATON_EVENT_JOINED)->text, "Bob");
    ck_assert_str_eq(bt_client_get_slot(player->client, 0).name, "Ada");
    ck_assert_str_eq(bt_client_get_invite(player->client), bt_client_get_invite(host->client));
    ck_assert_uint_eq(sim_count_events(player, BATON_EVENT_JOINED), 2);
    ck_assert_ptr_null(sim_find_event(player, BATON_EVENT_MASTER));

    const baton_status status = sim_get_status(player);
    ck_assert(status.phase == BATON_LOBBY && status.slot == 1 && status.master_slot == 0);
    ck_assert(status.master_id == sim_get_player_id(host) && status.players == 2 &&
              status.tick_rate == 60);
    ck_assert_str_eq(status.relay_address, SIM_RELAY_IPV4 ":24816");
    ck_assert_int_eq(bt_client_get_slot_count(player->client), BATON_MAX_PLAYERS);
}

SIM_TEST(room_name_is_normalized_and_unique) {
    baton_options options = sim_get_default_options();
    options.room = "Polo-1";
    options.password = "secret";
    sim_host_and_wait(world, &options);
    options.room = "p010-I";
    sim_join_and_wait(world, &options);
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_NAME_TAKEN);
}

SIM_TEST(invite_contains_relay_public_address) {
    strcpy(world->relay->settings.public_host, "play.example");
    world->relay->settings.public_port = 4000;
    sim_configure_relay(world->relay);
    const baton_options options = sim_get_default_options();
    ck_assert_ptr_nonnull(strstr(bt_client_get_invite(sim_host_and_wait(world, &options)->client),
                                 "baton://play.example:4000/" SIM_ROOM "#"));
}

SIM_TEST(pinned_client_sends_no_join_request_to_relay_with_other_key) {
    baton_options options = sim_get_default_options();
    const sim_member *host = sim_host_and_wait(world, &options);
    const sim_relay *other_relay = sim_add_relay(world);
    options.url = bt_client_get_invite(host->client);
    options.room = NULL;
    sim_member *player = sim_join(world, &options);
    player->host_override = "10.0.0.2";
    SIM_EXPECT_CLOSE(player, 6000, BATON_WRONG_KEY);
    ck_assert_uint_eq(other_relay->log_event_counts[BT_LOG_EVENT_REFUSED] +
                          other_relay->log_event_counts[BT_LOG_EVENT_JOINED],
                      0);
}

SIM_TEST_EACH(refusal_reasons_arrive_within_2_s_at_20_percent_loss, 10) {
    baton_options options = sim_get_default_options();
    options.max_players = 2;
    options.manual_start = true;
    options.password = "right";
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    world->link = lossy_link;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 2000, BATON_ROOM_FULL);

    sim_set_link(members[0], lossy_link);
    sim_set_link(members[1], lossy_link);
    const uint32_t kicked = sim_get_player_id(members[1]);
    ck_assert_int_eq(bt_client_kick(members[0]->client, kicked, "too good"), BATON_OK);
    SIM_EXPECT_CLOSE(members[1], 2000, BATON_KICKED);
    ASSERT_ERROR_CONTAINS(members[1], "too good");
    SIM_EXPECT_PLAYER_EVENT(members[0], 1000, BATON_EVENT_LEFT, kicked);
    ck_assert_int_eq(sim_find_event(members[0], BATON_EVENT_LEFT)->reason, BATON_KICKED);

    options.password = "wrong";
    SIM_EXPECT_CLOSE(sim_join(world, &options), 2000, BATON_WRONG_PASSWORD);
    options.password = NULL;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 2000, BATON_WRONG_PASSWORD);
    options.room = "ELSEWHERE";
    SIM_EXPECT_CLOSE(sim_join(world, &options), 2000, BATON_NO_SUCH_ROOM);
}

SIM_TEST(join_is_refused_after_start_and_without_spectator_capacity) {
    baton_options options = sim_get_default_options();
    sim_member *host;
    sim_start_match(world, &options, &host, 1);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ALREADY_STARTED);
    options.spectate = true;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_NO_SPECTATORS);
}

SIM_TEST(default_policy_limits_hosting_but_not_joining_to_local_addresses) {
    static const uint8_t public_ip[] = {203, 0, 113, 7};
    const baton_options options = sim_get_default_options();
    sim_member *remote_host = sim_host(world, &options);
    memcpy(remote_host->ipv4.ip + 12, public_ip, sizeof public_ip);
    SIM_EXPECT_CLOSE(remote_host, 500, BATON_HOSTING_DENIED);
    ASSERT_ERROR_CONTAINS(remote_host, "hosting");

    sim_host_and_wait(world, &options);
    sim_member *remote_player = sim_join(world, &options);
    memcpy(remote_player->ipv4.ip + 12, public_ip, sizeof public_ip);
    SIM_EXPECT_EVENT(remote_player, 500, BATON_EVENT_CONNECTED);
}

SIM_TEST(hosting_policy_allows_listed_ranges_or_anyone) {
    baton_options options = sim_get_default_options();
    options.room = NULL;
    sim_member *inside = sim_host(world, &options), *outside = sim_host(world, &options);
    bt_relay_settings *settings = &world->relay->settings;
    settings->hosting = BT_HOSTING_RANGES;
    settings->hosting_ranges[settings->hosting_range_count++] = (bt_range){inside->ipv4, 128};
    sim_configure_relay(world->relay);
    SIM_EXPECT_CLOSE(outside, 500, BATON_HOSTING_DENIED);
    SIM_EXPECT_EVENT(inside, 500, BATON_EVENT_CONNECTED);

    settings->hosting = BT_HOSTING_ANYONE;
    sim_configure_relay(world->relay);
    sim_member *anyone = sim_host(world, &options);
    anyone->ipv4.ip[12] = 203;
    SIM_EXPECT_EVENT(anyone, 500, BATON_EVENT_CONNECTED);
}

SIM_TEST(relay_password_is_required_to_host_but_not_to_join) {
    sim_set_relay_password(world->relay, "operator");
    baton_options options = sim_get_default_options();
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_WRONG_RELAY_PASSWORD);
    options.relay_password = "guess";
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_WRONG_RELAY_PASSWORD);
    options.relay_password = "operator";
    sim_host_and_wait(world, &options);
    options.relay_password = NULL;
    sim_join_and_wait(world, &options);
}

SIM_TEST(room_password_applies_to_generated_code) {
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.password = "secret";
    options.url = bt_client_get_invite(sim_host_and_wait(world, &options)->client);
    sim_join_and_wait(world, &options);
    options.password = "guess";
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_WRONG_PASSWORD);
}

SIM_TEST(join_with_different_game_is_refused) {
    baton_options options = sim_get_default_options();
    sim_host_and_wait(world, &options);
    options.game = "sim/2";
    sim_member *player = sim_join(world, &options);
    SIM_EXPECT_CLOSE(player, 500, BATON_GAME_DIFFERS);
    ASSERT_ERROR_CONTAINS(player, "sim/1");
}

typedef struct ship {
    int16_t heading, cargo[4], fuel;
} ship;

typedef struct bigger_ship {
    int16_t heading, cargo[5], fuel;
} bigger_ship;

SIM_TEST_EACH(layout_mismatch_is_refused_with_variable_name, 3) {
    static const baton_var vars[] = {BATON_VAR(ship, heading, BATON_I16),
                                     BATON_ARRAY(ship, cargo, BATON_I16),
                                     BATON_VAR(ship, fuel, BATON_I16), BATON_END};
    static const baton_var mismatched_vars[][4] = {
        {BATON_VAR(ship, heading, BATON_I16), BATON_ARRAY(ship, cargo, BATON_U16),
         BATON_VAR(ship, fuel, BATON_I16), BATON_END},
        {BATON_VAR(bigger_ship, heading, BATON_I16), BATON_ARRAY(bigger_ship, cargo, BATON_I16),
         BATON_VAR(bigger_ship, fuel, BATON_I16), BATON_END},
        {BATON_VAR(ship, heading, BATON_I16), BATON_VAR(ship, fuel, BATON_I16),
         BATON_ARRAY(ship, cargo, BATON_I16), BATON_END}};
    baton_options options = sim_get_default_options();
    options.player = (baton_block){sizeof(ship), vars};
    const sim_member *host = sim_host_and_wait(world, &options);
    options.player = (baton_block){sizeof(bigger_ship), mismatched_vars[variant]};
    world->link = lossy_link;
    sim_member *player = sim_join(world, &options);
    SIM_EXPECT_CLOSE(player, 3000, BATON_LAYOUT_DIFFERS);
    ASSERT_ERROR_CONTAINS(player, "cargo");
    ck_assert_uint_eq(sim_count_events(host, BATON_EVENT_JOINED), 1);
}

SIM_TEST_EACH(multi_packet_layout_reaches_spectator_without_layout, 4) {
    enum { VARS = 120 };
    static char names[VARS][32];
    static baton_var vars[VARS + 1];
    for (size_t i = 0; i < VARS; i++) {
        snprintf(names[i], sizeof names[i], "a_rather_long_variable_%zu", i);
        vars[i] = (baton_var){names[i], BATON_U8, i, 1, 0, NULL};
    }
    world->link = (sim_link){.delay_ms = 20, .loss = 0.2, .reorder = 0.2, .duplicate = 0.1};
    baton_options options = sim_get_default_options();
    options.common = (baton_block){VARS, vars};
    options.max_spectators = 1;
    const sim_member *host = sim_host_and_wait(world, &options);
    ((uint8_t *)bt_client_get_block(host->client, BATON_COMMON))[VARS - 1] = 77;

    const sim_member *spectator = sim_join_and_wait(
        world, &(baton_options){.url = bt_client_get_invite(host->client), .spectate = true});
    baton_value value;
    ck_assert(bt_client_find(spectator->client, BATON_COMMON, names[VARS - 1], &value));
    SIM_WAIT_UNTIL(world, 1000, *(const uint8_t *)value.data == 77);
    char dump[16384];
    ck_assert_uint_lt(bt_client_dump(spectator->client, dump, sizeof dump), sizeof dump);
    ck_assert_ptr_nonnull(strstr(dump, names[VARS - 1]));
}

SIM_TEST(invalid_options_close_client_before_any_packet_is_sent) {
    static const char long_name[] = "a name of more than thirty-two bytes";
    baton_options invalid[14];
    for (size_t i = 0; i < COUNT_OF(invalid); i++) invalid[i] = sim_get_default_options();
    invalid[0].max_players = 17;
    invalid[1].min_players = 17;
    invalid[2].tick_rate = 241;
    invalid[3].tick_rate = -1;
    invalid[4].sync_window = 33;
    invalid[5].max_spectators = 65;
    invalid[6].game = NULL;
    invalid[7].game = long_name;
    invalid[8].room = "no spaces";
    invalid[9].token = long_name;
    invalid[9].token_size = BATON_MAX_TOKEN + 1;
    invalid[10].takeover_ms = 1;
    invalid[11].timeout_ms = 1;
    invalid[12].url = "baton://[";
    invalid[13].spectate = true;
    for (size_t i = 0; i < COUNT_OF(invalid); i++) {
        const sim_member *host = sim_host(world, &invalid[i]);
        ck_assert_msg(bt_client_get_result(host->client) != BATON_OK,
                      "invalid options at index %zu were accepted", i);
        SIM_EXPECT_EVENT(host, 20, BATON_EVENT_CLOSED);
        ck_assert(*bt_client_get_error(host->client) && !host->sent.packets && !host->ticks);
        ck_assert_int_eq(bt_client_start(host->client), BATON_NOT_CONNECTED);
    }
}

SIM_TEST(connect_to_unreachable_relay_fails_at_connect_timeout) {
    sim_kill_relay(world->relay);
    baton_options options = sim_get_default_options();
    options.connect_timeout_ms = 3000;
    sim_member *host = sim_host(world, &options);
    sim_run(world, 2900);
    ck_assert(!host->closed && !host->ticks && sim_get_status(host).phase == BATON_CONNECTING);
    SIM_EXPECT_CLOSE(host, 200, BATON_NO_ANSWER);
}

SIM_TEST(blocked_ipv6_falls_back_to_ipv4_within_1_s) {
    baton_options options = sim_get_default_options();
    options.url = SIM_RELAY_NAME;
    ck_assert_str_eq(sim_get_status(sim_host_and_wait(world, &options)).relay_address,
                     SIM_RELAY_IPV6 ":24816");
    sim_member *player = sim_join(world, &options);
    player->ipv6_blocked = true;
    SIM_EXPECT_EVENT(player, 1000, BATON_EVENT_CONNECTED);
    ck_assert_int_eq(sim_get_status(player).transport, BATON_UDP);
}

SIM_TEST(blocked_udp_falls_back_to_tcp_within_2_s_without_enabling_sync) {
    baton_options options = sim_get_default_options();
    options.url = SIM_RELAY_NAME;
    sim_member *host = sim_host(world, &options);
    host->udp_blocked = true;
    SIM_EXPECT_EVENT(host, 2000, BATON_EVENT_CONNECTED);
    ck_assert(sim_get_status(host).transport == BATON_TCP && !sim_get_status(host).synchronised);

    options.transport = BATON_UDP;
    sim_member *udp_only = sim_join(world, &options);
    udp_only->udp_blocked = true;
    SIM_EXPECT_CLOSE(udp_only, 5100, BATON_NO_ANSWER);
}

SIM_TEST(tcp_host_gets_synchronised_room_unless_sync_is_off) {
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.transport = BATON_TCP;
    ck_assert(sim_get_status(sim_host_and_wait(world, &options)).synchronised);
    options.sync = BATON_SYNC_OFF;
    ck_assert(!sim_get_status(sim_host_and_wait(world, &options)).synchronised);
}

static const bt_room_query_result *query_rooms(sim_world *world, baton_search_options options) {
    options.url = SIM_RELAY_IPV4;
    const sim_member *member = sim_query_rooms(world, &options);
    SIM_WAIT_UNTIL(world, 5100, bt_room_query_get_result(member->room_query));
    return bt_room_query_get_result(member->room_query);
}

SIM_TEST_EACH(room_query_filters_by_game_and_paginates, 2) {
    enum { LISTED = BT_PAGE_ROOMS + 3 };
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.tick_rate = 10;
    sim_host_and_wait(world, &options);
    options.listed = true;
    for (int i = 0; i < LISTED; i++) sim_host(world, &options);
    options.room = "Chess";
    options.game = "chess/1";
    options.password = "secret";
    options.max_players = 2;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);

    world->link = lossy_link;
    baton_search_options search = {.game = "sim/1", .transport = variant ? BATON_TCP : BATON_UDP};
    const bt_room_query_result *first = query_rooms(world, search);
    ck_assert_int_eq(first->result, BATON_OK);
    ck_assert(first->listing.count == BT_PAGE_ROOMS && first->listing.rooms[0].open);
    ck_assert_uint_ge(first->round_trip_us, BT_MS(40));
    search.page = first->listing.next_page;
    const bt_listing *second = &query_rooms(world, search)->listing;
    ck_assert(second->count == LISTED - BT_PAGE_ROOMS && second->next_page == 0);

    const bt_listing *chess =
        &query_rooms(world, (baton_search_options){.game = "chess/1"})->listing;
    const bt_listed_room *room = &chess->rooms[0];
    ck_assert(chess->count == 1 && room->players == 2 && room->max_players == 2);
    ck_assert(room->playing && room->needs_password && !room->open);
    ck_assert_str_eq(room->code, "Chess");

    sim_kill_relay(world->relay);
    ck_assert_int_eq(query_rooms(world, search)->result, BATON_NO_ANSWER);
}

static bool replay_full_and_truncated(sim_member *member, bool is_uplink, bt_span packet) {
    sim_member *raw_peer = member->world->user;
    if (!is_uplink || member == raw_peer) return true;
    const bt_path path = {.remote = member->world->relay->ipv4};
    for (size_t size = 0; size <= packet.size; size += 1 + size / 16)
        sim_send(raw_peer, &path, packet.data, size);
    sim_send(raw_peer, &path, packet.data, packet.size);
    return true;
}

/* The simulator checks total bytes. Resetting the budget after each step checks each packet. */
static void reset_amplification_budget(sim_world *world) {
    sim_member *raw_peer = world->user;
    raw_peer->amplification_budget_bytes = 0;
}

SIM_TEST(response_to_unvalidated_address_is_no_larger_than_request) {
    sim_member *raw_peer = world->user = sim_add_raw_peer(world);
    world->packet_filter = replay_full_and_truncated;
    world->after_step = reset_amplification_budget;
    baton_options options = sim_get_default_options();
    options.listed = true;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    query_rooms(world, (baton_search_options){0});
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    sim_run(world, 500);

    const bt_path path = {.remote = world->relay->ipv4};
    uint8_t packet[BT_PACKET_MAX_BYTES];
    for (int i = 0; i < 20000; i++) {
        const size_t size = random_below(&world->seed, i % 8 ? 64 : sizeof packet + 1);
        random_fill(&world->seed, packet, size);
        packet[0] = (uint8_t)(i % 2 ? i / 2 : i / 2 % 8);
        sim_send(raw_peer, &path, packet, size);
    }
    sim_run(world, 3000);
    ck_assert_uint_gt(raw_peer->received.packets, 0);
    ck_assert(!members[0]->closed && !members[1]->closed);
}
