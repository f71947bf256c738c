/* Match lifecycle: lobby, start, roster, spectators and end. */
#include "tests/sim/sim.h"

#include <string.h>

enum { SHORT_WAIT_MS = 200, KEY = 7 };

static sim_player *get_player_block(const sim_member *member, int slot) {
    return bt_client_get_block(member->client, slot);
}

static baton_kind get_slot_kind(const sim_member *member, int slot) {
    return bt_client_get_slot(member->client, slot).kind;
}

SIM_TEST(match_starts_when_room_is_full) {
    baton_options options = sim_get_default_options();
    options.max_players = 3;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    sim_run(world, 60000);
    ck_assert_int_eq(sim_get_status(members[1]).phase, BATON_LOBBY);
    sim_join_and_wait(world, &options);
    SIM_EXPECT_EVENT(members[1], SHORT_WAIT_MS, BATON_EVENT_STARTED);
}

SIM_TEST(manual_start_requires_master_command) {
    baton_options options = sim_get_default_options();
    options.max_players = 2;
    options.manual_start = true;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    ck_assert_int_eq(bt_client_start(members[1]->client), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_return_to_lobby(members[0]->client), BATON_WRONG_PHASE);
    sim_run(world, 1000);
    ck_assert_int_eq(sim_get_status(members[1]).phase, BATON_LOBBY);
    ck_assert_int_eq(bt_client_start(members[0]->client), BATON_OK);
    SIM_EXPECT_EVENT(members[1], SHORT_WAIT_MS, BATON_EVENT_STARTED);
    ck_assert_int_eq(bt_client_start(members[0]->client), BATON_WRONG_PHASE);
}

SIM_TEST(missing_players_become_virtual_when_wait_expires) {
    baton_options options = sim_get_default_options();
    options.min_players = 4;
    options.wait_ms = 2000;
    options.fill_virtual = true;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    SIM_EXPECT_EVENT(members[1], 2000 + SHORT_WAIT_MS, BATON_EVENT_STARTED);
    ck_assert_uint_ge(world->now - members[0]->events[0].at, BT_MS(2000));
    for (int i = 0; i < 2; i++) {
        ck_assert(get_slot_kind(members[i], 2) == BATON_VIRTUAL &&
                  get_slot_kind(members[i], 3) == BATON_VIRTUAL);
        ck_assert_int_eq(get_slot_kind(members[i], 4), BATON_EMPTY);
        ck_assert_uint_eq(sim_count_events(members[i], BATON_EVENT_JOINED), 4);
        ck_assert(sim_find_event(members[i], BATON_EVENT_JOINED) <
                  sim_find_event(members[i], BATON_EVENT_STARTED));
    }
}

SIM_TEST(start_below_min_players_fails_with_too_few_players) {
    baton_options options = sim_get_default_options();
    options.min_players = 3;
    options.wait_ms = 1000;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    ck_assert_int_eq(bt_client_start(members[0]->client), BATON_TOO_FEW_PLAYERS);
    SIM_EXPECT_CLOSE(members[0], 1000 + SHORT_WAIT_MS, BATON_TOO_FEW_PLAYERS);
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_TOO_FEW_PLAYERS);
}

/* The master sets `count` to 1000 * round at each round start. Every member checks that value. */
static void check_round_start(sim_member *member, const baton_event *event) {
    if (event->type != BATON_EVENT_STARTED && event->type != BATON_EVENT_LOBBY) return;
    const size_t round =
        sim_count_events(member, BATON_EVENT_STARTED) + sim_count_events(member, BATON_EVENT_LOBBY);
    if (bt_client_is_master(member->client))
        sim_get_common(member)->count = (uint32_t)(1000 * round);
    SIM_CHECK(member->world, sim_get_common(member)->count == 1000 * round,
              "round %zu began with count %u", round, sim_get_common(member)->count);
}

static void count_ticks(sim_member *member) {
    if (bt_client_is_master(member->client)) sim_get_common(member)->count++;
}

SIM_TEST_EACH(each_round_begins_with_its_first_state_and_keeps_code_and_slots, 6) {
    world->game = (sim_game){.on_event = check_round_start, .on_tick = count_ticks};
    world->link = (sim_link){.delay_ms = 20, .loss = 0.3, .reorder = 0.2};
    baton_options options = sim_get_default_options();
    options.sync = variant % 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    sim_member *members[3];
    sim_fill_room(world, &options, members, 3);
    members[2]->frame_hz = 10;
    SIM_WAIT_UNTIL(world, 1000, sim_get_common(members[2])->count > 0);
    for (size_t round = 1; round <= 4; round++) {
        ck_assert_int_eq(bt_client_start(members[0]->client), BATON_OK);
        for (int i = 0; i < 3; i++)
            SIM_WAIT_UNTIL(world, 2000, sim_count_events(members[i], BATON_EVENT_STARTED) == round);
        ck_assert_int_eq(bt_client_return_to_lobby(members[0]->client), BATON_OK);
        for (int i = 0; i < 3; i++)
            SIM_WAIT_UNTIL(world, 2000, sim_count_events(members[i], BATON_EVENT_LOBBY) == round);
    }
    ck_assert(sim_get_slot(members[2]) == 2 && sim_get_status(members[2]).phase == BATON_LOBBY);
    world->game.on_event = NULL;
    sim_join_and_wait(world, &options);
}

/* x counts a slot's presses of KEY; y is 1 while KEY is held. */
static void count_presses(sim_member *member) {
    for (int slot = 0; bt_client_is_master(member->client) && slot < 4; slot++) {
        const baton_input *input = bt_client_get_input(member->client, slot);
        get_player_block(member, slot)->x =
            (int16_t)(get_player_block(member, slot)->x + bt_bitset_test(input->pressed, KEY));
        get_player_block(member, slot)->y = bt_bitset_test(input->held, KEY);
    }
}

SIM_TEST(lobby_input_is_delivered_but_presses_do_not_carry_into_match) {
    world->game.on_tick = count_presses;
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    bt_client_set_key(members[1]->client, BATON_SELF, KEY, true);
    bt_client_set_key(members[1]->client, BATON_SELF, KEY, false);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, get_player_block(members[1], 1)->x == 1);

    bt_client_start(members[0]->client);
    bt_client_set_key(members[1]->client, BATON_SELF, KEY, true);
    sim_run(world, 500);
    ck_assert_int_eq(sim_get_status(members[1]).phase, BATON_PLAYING);
    ck_assert(get_player_block(members[1], 1)->x == 1 && get_player_block(members[1], 1)->y == 1);
}

SIM_TEST(master_sets_input_of_virtual_slot_but_not_of_other_slots) {
    world->game.on_tick = count_presses;
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    bt_client *master = members[0]->client;
    ck_assert_int_eq(bt_client_set_virtual(master, 1, true), BATON_SLOT_TAKEN);
    ck_assert_int_eq(bt_client_set_virtual(master, 16, true), BATON_BAD_ARGUMENT);
    ck_assert_int_eq(bt_client_set_virtual(members[1]->client, 2, true), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_set_virtual(master, 2, true), BATON_OK);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, get_slot_kind(members[0], 2) == BATON_VIRTUAL);
    for (int slot = 1; slot < 4; slot++) bt_client_set_key(master, slot, KEY, true);
    bt_client_set_key(members[1]->client, 0, KEY, true);
    sim_run(world, 1000);
    for (int slot = 0; slot < 4; slot++) {
        ck_assert_int_eq(get_player_block(members[1], slot)->x, slot == 2);
        ck_assert_int_eq(get_player_block(members[1], slot)->y, slot == 2);
    }
    ck_assert_int_eq(bt_client_set_virtual(master, 2, false), BATON_OK);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS,
                   get_slot_kind(members[1], 2) == BATON_EMPTY &&
                       !get_player_block(members[1], 2)->x);
    ck_assert_int_eq(get_player_block(members[1], 2)->y, 0);
}

SIM_TEST(master_sets_any_alive_flag_and_player_only_clears_its_own) {
    world->game.on_tick = count_ticks;
    const baton_options options = sim_get_default_options();
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    bt_client *master = members[0]->client, *player = members[1]->client;
    ck_assert_int_eq(bt_client_set_alive(player, 2, false), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_set_alive(master, 5, false), BATON_NO_SUCH_PLAYER);
    ck_assert_int_eq(bt_client_set_alive(player, 1, false), BATON_OK);
    ck_assert_int_eq(bt_client_set_alive(master, 0, false), BATON_OK);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, sim_count_events(members[2], BATON_EVENT_DIED) == 2);
    ck_assert_int_eq(bt_client_set_alive(player, 1, true), BATON_NOT_MASTER);

    const uint32_t count = sim_get_common(members[1])->count;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, sim_get_common(members[1])->count > count + 5);
    ck_assert_int_eq(bt_client_set_alive(master, 1, true), BATON_OK);
    SIM_EXPECT_PLAYER_EVENT(members[2], SHORT_WAIT_MS, BATON_EVENT_REVIVED,
                            sim_get_player_id(members[1]));
    bt_client_return_to_lobby(master);
    SIM_EXPECT_EVENT(members[2], SHORT_WAIT_MS, BATON_EVENT_LOBBY);
    ck_assert(bt_client_get_slot(members[2]->client, 0).alive);
}

static void check_current_state(sim_member *member, const baton_event *event) {
    SIM_CHECK(member->world,
              event->type != BATON_EVENT_STARTED || get_player_block(member, 1)->x == 42,
              "a late joiner got STARTED before the current state");
}

SIM_TEST(late_joiner_gets_empty_then_virtual_slot_and_current_state) {
    baton_options options = sim_get_default_options();
    options.min_players = 2;
    options.max_players = 3;
    options.fill_virtual = options.late_join = true;
    sim_member *host;
    sim_start_match(world, &options, &host, 1);
    const uint32_t virtual_id = bt_client_get_slot(host->client, 1).player_id;
    get_player_block(host, 1)->x = 42;
    sim_run(world, SHORT_WAIT_MS);

    world->game.on_event = check_current_state;
    ck_assert_int_eq(sim_get_slot(sim_join_and_wait(world, &options)), 2);
    const sim_member *second = sim_join_and_wait(world, &options);
    SIM_EXPECT_EVENT(second, 50, BATON_EVENT_STARTED);
    ck_assert(sim_get_slot(second) == 1 && sim_get_player_id(second) != virtual_id);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(sim_find_player_event(host, BATON_EVENT_LEFT, virtual_id)->reason,
                     BATON_REPLACED);
    ck_assert_int_eq(get_player_block(second, 1)->x, 42);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ROOM_FULL);
}

static void handle_left(sim_member *member, const baton_event *event) {
    if (event->type != BATON_EVENT_LEFT) return;
    SIM_CHECK(member->world, get_player_block(member, event->slot)->x == 42,
              "the departed player's block was cleared before LEFT");
    if (member->user) bt_client_set_virtual(member->client, event->slot, true);
}

SIM_TEST_EACH(departed_player_block_is_zeroed_unless_slot_becomes_virtual, 2) {
    world->game.on_event = handle_left;
    const baton_options options = sim_get_default_options();
    sim_member *members[3];
    sim_fill_room(world, &options, members, 3);
    members[0]->user = variant ? world : NULL;
    get_player_block(members[0], 1)->x = 42;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, get_player_block(members[2], 1)->x == 42);
    const uint32_t departed_id = sim_get_player_id(members[1]);
    sim_leave(members[1]);
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_LEFT);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(sim_find_player_event(members[2], BATON_EVENT_LEFT, departed_id)->reason,
                     BATON_LEFT);
    ck_assert_int_eq(get_slot_kind(members[2], 1), variant ? BATON_VIRTUAL : BATON_EMPTY);
    ck_assert_int_eq(get_player_block(members[2], 1)->x, variant ? 42 : 0);
    const sim_member *next = sim_join_and_wait(world, &options);
    ck_assert(sim_get_slot(next) == (variant ? 3 : 1) &&
              sim_get_player_id(next) > sim_get_player_id(members[2]));
}

static void count_tokens(sim_member *member, const baton_event *event) {
    if (!event->token_size) return;
    const uint8_t *token = member->world->user;
    SIM_CHECK(member->world, bt_client_is_master(member->client), "a non-master received a token");
    SIM_CHECK(member->world,
              event->token_size == BATON_MAX_TOKEN && !memcmp(event->token, token, BATON_MAX_TOKEN),
              "the token is corrupted");
    sim_get_common(member)->count++;
}

SIM_TEST(join_token_reaches_only_master) {
    uint8_t token[BATON_MAX_TOKEN];
    random_fill(&world->seed, token, sizeof token);
    world->user = token;
    world->game.on_event = count_tokens;
    baton_options options = sim_get_default_options();
    options.max_spectators = 8;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    members[0]->downlink.loss = 0.3;
    options.token = token;
    options.token_size = sizeof token;
    for (int i = 0; i < 16; i++) {
        options.spectate = i % 2;
        sim_join(world, &options);
    }
    SIM_WAIT_UNTIL(world, 3000, sim_get_common(members[0])->count == 16);
}

SIM_TEST(lock_and_password_apply_to_spectators) {
    baton_options options = sim_get_default_options();
    options.max_spectators = 1;
    options.password = "secret";
    const sim_member *host = sim_host_and_wait(world, &options);
    bt_client_set_locked(host->client, true);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, sim_get_status(host).locked);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ROOM_LOCKED);
    options.spectate = true;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ROOM_LOCKED);
    bt_client_set_locked(host->client, false);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, !sim_get_status(host).locked);
    sim_member *spectator = sim_join_and_wait(world, &options);
    SIM_EXPECT_PLAYER_EVENT(host, SHORT_WAIT_MS, BATON_EVENT_SPECTATOR_JOINED,
                            sim_get_player_id(spectator));
    ck_assert_int_eq(
        bt_client_send(spectator->client, &(baton_message){.to = BATON_MASTER}, NULL, world->now),
        BATON_ONLY_WATCHING);
    bt_client_kick(host->client, sim_get_player_id(spectator), NULL);
    SIM_EXPECT_CLOSE(spectator, SHORT_WAIT_MS, BATON_KICKED);
    SIM_EXPECT_EVENT(host, SHORT_WAIT_MS, BATON_EVENT_SPECTATOR_LEFT);
    options.password = "guess";
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_WRONG_PASSWORD);
}

SIM_TEST(dedicated_master_serves_16_players_and_64_spectators_across_restart) {
    enum { NON_MASTER_COUNT = BATON_MAX_PLAYERS + BATON_MAX_SPECTATORS };
    static const uint8_t token[BATON_MAX_TOKEN];
    world->game.on_tick = count_ticks;
    baton_options options = sim_get_default_options();
    options.dedicated = true;
    options.max_spectators = BATON_MAX_SPECTATORS;
    options.name = "a name of exactly thirty-two byt";
    options.token = token;
    options.token_size = sizeof token;
    const sim_member *master = sim_host_and_wait(world, &options);
    ck_assert(sim_get_slot(master) == -1 && bt_client_is_master(master->client));
    options.dedicated = false;
    for (int i = 0; i < NON_MASTER_COUNT; i++) {
        options.spectate = i >= BATON_MAX_PLAYERS;
        sim_join(world, &options);
    }
    SIM_WAIT_UNTIL(world, 2000,
                   sim_get_status(master).players == BATON_MAX_PLAYERS &&
                       sim_get_status(master).spectators == BATON_MAX_SPECTATORS);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ROOM_FULL);
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    const uint32_t count = sim_get_common(master)->count + 10;
    for (int i = 1; i <= NON_MASTER_COUNT; i++) {
        SIM_WAIT_UNTIL(world, 1000, sim_get_common(world->members[i])->count > count);
        ck_assert_int_eq(sim_get_status(world->members[i]).master_slot, -1);
        ck_assert_int_eq(sim_get_status(world->members[i]).phase, BATON_PLAYING);
    }
}

SIM_TEST(command_refused_by_relay_produces_refused_event) {
    baton_options options = sim_get_default_options();
    options.min_players = 2;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    ck_assert_int_eq(bt_client_kick(members[0]->client, 999, NULL), BATON_NO_SUCH_PLAYER);
    members[0]->downlink.is_partitioned = true;
    sim_leave(members[1]);
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_LEFT);
    ck_assert_int_eq(bt_client_start(members[0]->client), BATON_OK);
    members[0]->downlink.is_partitioned = false;
    SIM_EXPECT_EVENT(members[0], 500, BATON_EVENT_REFUSED);
    ck_assert_int_eq(sim_find_event(members[0], BATON_EVENT_REFUSED)->reason,
                     BATON_TOO_FEW_PLAYERS);
    const uint64_t ticks = members[0]->ticks;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, members[0]->ticks > ticks);
}

SIM_TEST_EACH(final_state_arrives_when_master_ends_room_or_leaves, 8) {
    world->game.on_tick = count_ticks;
    baton_options options = sim_get_default_options();
    options.sync = variant & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    sim_member *members[4];
    sim_start_match(world, &options, members, 4);
    for (int i = 0; i < 4; i++) sim_set_link(members[i], (sim_link){.delay_ms = 20, .loss = 0.2});
    sim_run(world, 300);
    strcpy(sim_get_common(members[0])->banner, "Ada wins");
    if (variant & 1) sim_leave(members[0]);
    else bt_client_end(members[0]->client, "good game");
    for (int i = 1; i < 4; i++) {
        SIM_EXPECT_CLOSE(members[i], 2000, variant & 1 ? BATON_MASTER_LEFT : BATON_ROOM_ENDED);
        ck_assert_str_eq(sim_get_common(members[i])->banner, "Ada wins");
        ck_assert(variant & 1 ||
                  strstr(sim_find_event(members[i], BATON_EVENT_CLOSED)->text, "good game"));
    }
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_NO_SUCH_ROOM);
}

SIM_TEST(leave_completes_within_1_s_when_partitioned_or_connecting) {
    const baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options), *connecting = sim_join(world, &options);
    sim_run(world, 30);
    sim_leave(connecting);
    SIM_EXPECT_CLOSE(connecting, 1000, BATON_LEFT);
    sim_set_partitioned(host, true);
    sim_leave(host);
    SIM_EXPECT_CLOSE(host, 1000, BATON_LEFT);
}

SIM_TEST(admin_lists_rooms_and_members_and_kicks_and_closes) {
    baton_options options = sim_get_default_options();
    options.name = "Ada";
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    sim_run(world, 2000);
    bt_relay *relay = world->relay->core;
    uint32_t cursor = 0;
    bt_room_info room;
    ck_assert(bt_relay_next_room(relay, &cursor, &room));
    ck_assert(room.players == 3 && room.playing && room.master_id == sim_get_player_id(members[0]));
    ck_assert(!bt_relay_next_room(relay, &cursor, &room));

    bt_member_info info[BT_MAX_MEMBERS];
    size_t count;
    ck_assert_int_eq(bt_relay_list_members(relay, "none", info, &count), BATON_NO_SUCH_ROOM);
    ck_assert_int_eq(bt_relay_list_members(relay, "room", info, &count), BATON_OK);
    ck_assert(count == 3 && info[0].master && info[2].connected && !strcmp(info[2].name, "Ada"));
    ck_assert(bt_address_equal(&info[2].address, &members[2]->ipv4));
    ck_assert(info[2].round_trip_us >= BT_MS(20) && info[2].round_trip_us < BT_MS(45));

    ck_assert_int_eq(bt_relay_kick(relay, SIM_ROOM, 99, "", world->now), BATON_NO_SUCH_PLAYER);
    ck_assert_int_eq(bt_relay_kick(relay, SIM_ROOM, info[2].player_id, "spam", world->now),
                     BATON_OK);
    SIM_EXPECT_CLOSE(members[2], SHORT_WAIT_MS, BATON_KICKED);
    ck_assert_int_eq(bt_relay_close_room(relay, SIM_ROOM, "upkeep", world->now), BATON_OK);
    SIM_EXPECT_CLOSE(members[0], SHORT_WAIT_MS, BATON_CLOSED_BY_OPERATOR);
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_CLOSED_BY_OPERATOR);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(members[1]->client), "upkeep"));
}

SIM_TEST(draining_relay_refuses_new_rooms_and_stop_closes_all_members) {
    baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    bt_relay *relay = world->relay->core;
    bt_relay_set_draining(relay, true);
    ck_assert_int_eq(bt_relay_get_health(relay), BATON_RELAY_DRAINING);
    sim_member *player = sim_join_and_wait(world, &options);
    options.room = "OTHER";
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_RELAY_DRAINING);

    player->downlink.loss = 0.3;
    bt_relay_stop(relay, world->now);
    SIM_EXPECT_CLOSE(host, SHORT_WAIT_MS, BATON_RELAY_STOPPED);
    SIM_EXPECT_CLOSE(player, 2000, BATON_RELAY_STOPPED);
    const bt_relay_stats *stats = bt_relay_get_stats(relay);
    SIM_WAIT_UNTIL(world, 2100, !stats->sessions && !stats->handshakes && !stats->rooms);
}
