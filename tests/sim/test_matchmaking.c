/* Quick match, and room and player properties. */
#include "tests/sim/store.h"

#include <stdio.h>
#include <string.h>

static baton_options get_match_options(void) {
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.can_lead = true;
    options.max_players = 4;
    return options;
}

static sim_member *match_and_wait(sim_world *world, const baton_options *options) {
    sim_member *member = sim_join_or_host(world, options);
    SIM_EXPECT_EVENT(member, 2000, BATON_EVENT_CONNECTED);
    return member;
}

static bool are_in_same_room(const sim_member *a, const sim_member *b) {
    return strcmp(bt_client_get_invite(a->client), bt_client_get_invite(b->client)) == 0;
}

static const bt_relay_stats *get_stats(const sim_world *world) {
    return bt_relay_get_stats(world->relay->core);
}

static void restart_relay(sim_world *world) {
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    ck_assert_uint_eq(world->relay->rejected_record_count, 0);
}

/* ---- Quick match ---- */

SIM_TEST_EACH(simultaneous_players_fill_rooms_despite_loss, 8) {
    enum { PLAYERS = 10 };
    baton_options options = get_match_options();
    options.transport = variant & 1 ? BATON_TCP : BATON_UDP;
    options.connect_timeout_ms = 20000;
    world->link = (sim_link){.delay_ms = 20, .loss = 0.1, .duplicate = 0.1};
    for (int i = 0; i < PLAYERS; i++) sim_join_or_host(world, &options);
    for (int i = 0; i < PLAYERS; i++)
        SIM_EXPECT_EVENT(world->members[i], 20000, BATON_EVENT_CONNECTED);
    ck_assert_uint_eq(get_stats(world)->rooms, 3);
    ck_assert_uint_eq(get_stats(world)->sessions, PLAYERS);
}

SIM_TEST(quick_match_picks_fullest_open_room) {
    baton_options options = get_match_options();
    sim_member *emptier = match_and_wait(world, &options);
    bt_client_set_locked(emptier->client, true);
    SIM_WAIT_UNTIL(world, 500, sim_get_status(emptier).locked);
    const sim_member *fuller = match_and_wait(world, &options);
    ck_assert(!are_in_same_room(emptier, fuller));
    match_and_wait(world, &options);
    bt_client_set_locked(emptier->client, false);
    SIM_WAIT_UNTIL(world, 500, !sim_get_status(emptier).locked);

    ck_assert(are_in_same_room(match_and_wait(world, &options), fuller));
    bt_client_start(fuller->client);
    SIM_EXPECT_EVENT(fuller, 500, BATON_EVENT_STARTED);
    ck_assert(are_in_same_room(match_and_wait(world, &options), emptier));
    bt_client_return_to_lobby(fuller->client);
    SIM_EXPECT_EVENT(fuller, 500, BATON_EVENT_LOBBY);
    ck_assert(are_in_same_room(match_and_wait(world, &options), fuller));
}

SIM_TEST(quick_match_separates_games_keys_and_layouts) {
    baton_options options[4] = {get_match_options(), get_match_options(), get_match_options(),
                                get_match_options()};
    options[1].game = "other/1";
    options[2].match_key = "ranked";
    options[3].common = (baton_block){0};
    for (size_t i = 0; i < COUNT_OF(options); i++)
        ck_assert(bt_client_is_master(match_and_wait(world, &options[i])->client));
    for (size_t i = 0; i < COUNT_OF(options); i++)
        ck_assert(are_in_same_room(match_and_wait(world, &options[i]), world->members[i]));
}

SIM_TEST_EACH(quick_match_picks_hosted_room_only_if_listed_with_key_and_no_password, 8) {
    baton_options options = get_match_options();
    options.match_key = variant & 1 ? "ranked" : NULL;
    baton_options host_options = options;
    host_options.listed = variant & 2;
    host_options.password = variant & 4 ? "secret" : NULL;
    const sim_member *host = sim_host_and_wait(world, &host_options);
    ck_assert_int_eq(are_in_same_room(host, match_and_wait(world, &options)), variant == 3);
}

SIM_TEST(quick_match_skips_room_of_crashed_master) {
    const baton_options options = get_match_options();
    sim_crash(match_and_wait(world, &options));
    sim_run(world, 1500);
    ck_assert(bt_client_is_master(match_and_wait(world, &options)->client));
}

/* The response is lost, so the client repeats its request on a new session. */
SIM_TEST_EACH(repeated_quick_match_request_keeps_its_slot, 4) {
    const baton_options options = get_match_options();
    const bool is_host = variant & 1;
    if (!is_host) match_and_wait(world, &options);
    const uint32_t expected_count = get_stats(world)->sessions + 1;
    sim_member *member = sim_join_or_host(world, &options);
    SIM_WAIT_UNTIL(world, 500, member->received.packets == 2 && member->sent.packets == 3);
    member->downlink.is_partitioned = true;
    SIM_WAIT_UNTIL(world, 500, get_stats(world)->sessions == expected_count);
    sim_run(world, 1200);
    if (variant & 2) restart_relay(world);
    ck_assert_uint_eq(member->event_count, 0);
    sim_change_address(member, true);
    member->downlink.is_partitioned = false;

    SIM_EXPECT_EVENT(member, 3000, BATON_EVENT_CONNECTED);
    ck_assert_int_eq(sim_get_slot(member), !is_host);
    ck_assert_uint_eq(get_stats(world)->sessions, expected_count);
    ck_assert_uint_eq(get_stats(world)->rooms, 1);
}

SIM_TEST(quick_match_room_stays_open_after_restart_and_migration) {
    baton_options options = get_match_options();
    options.match_key = "ranked";
    sim_member *host = match_and_wait(world, &options), *player = match_and_wait(world, &options);
    restart_relay(world);
    SIM_WAIT_UNTIL(world, 3000, get_stats(world)->resumes == 2);
    sim_leave(host);
    SIM_WAIT_UNTIL(world, 3000, bt_client_is_master(player->client));
    ck_assert(are_in_same_room(match_and_wait(world, &options), player));
}

SIM_TEST(quick_match_needs_relay_password_only_to_host) {
    baton_options options = get_match_options();
    sim_set_relay_password(world->relay, "secret");
    SIM_EXPECT_CLOSE(sim_join_or_host(world, &options), 500, BATON_WRONG_RELAY_PASSWORD);
    options.relay_password = "secret";
    const sim_member *host = match_and_wait(world, &options);
    ck_assert(are_in_same_room(match_and_wait(world, &options), host));
    options.relay_password = NULL;
    ck_assert(are_in_same_room(match_and_wait(world, &options), host));
}

SIM_TEST_EACH(quick_match_rejects_conflicting_option, 4) {
    static const char *const names[] = {"room", "password", "dedicated", "match_key"};
    char long_key[BATON_MAX_MATCH_KEY + 2] = "";
    memset(long_key, 'k', BATON_MAX_MATCH_KEY + 1);
    baton_options options = get_match_options();
    options.room = variant == 0 ? "ROOM" : NULL;
    options.password = variant == 1 ? "secret" : NULL;
    options.dedicated = variant == 2;
    options.match_key = variant == 3 ? long_key : NULL;
    sim_member *member = sim_join_or_host(world, &options);
    SIM_EXPECT_CLOSE(member, 100, BATON_BAD_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(member->client), names[variant]));
}

/* ---- Properties ---- */

static bool is_text_equal(const char *text, const char *expected) {
    return text && strcmp(text, expected) == 0;
}

static bool has_map(const sim_member *member, const char *expected) {
    return is_text_equal(bt_client_get_room_property(member->client, "map"), expected);
}

static bool has_team(const sim_member *member, int slot, const char *expected) {
    return is_text_equal(bt_client_get_player_property(member->client, slot, "team"), expected);
}

static void check_team_at_join(sim_member *member, const baton_event *event) {
    if (event->type == BATON_EVENT_CONNECTED) ck_assert(has_map(member, "dust"));
    if (event->type == BATON_EVENT_JOINED) ck_assert(has_team(member, event->slot, "red"));
}

/* Sixteen full maps exceed what the relay queues at once. */
SIM_TEST(initial_properties_are_readable_in_connected_and_joined_events) {
    char value[BATON_MAX_PROPERTY_VALUE + 1] = "";
    memset(value, 'v', BATON_MAX_PROPERTY_VALUE);
    const baton_property room[] = {{"map", "dust"}, {0}};
    const baton_property player[] = {
        {"a", value}, {"b", value}, {"c", value}, {"team", "red"}, {0}};
    const baton_extra_options extra = {sizeof extra, .room_properties = room,
                                       .player_properties = player};
    baton_options options = sim_get_default_options();
    options.extra = &extra;
    world->link.loss = 0.1;
    world->game.on_event = check_team_at_join;
    sim_member *members[BATON_MAX_PLAYERS];
    sim_fill_room(world, &options, members, BATON_MAX_PLAYERS);
    ck_assert_ptr_null(sim_find_event(members[0], BATON_EVENT_PROPERTIES));
}

SIM_TEST(properties_survive_migration_and_restart_and_leave_with_their_player) {
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    sim_member *members[3];
    sim_fill_room(world, &options, members, 3);
    ck_assert_int_eq(bt_client_set_room_property(members[0]->client, "map", "dust"), BATON_OK);
    bt_client_set_player_property(members[0]->client, BATON_SELF, "team", "red");
    bt_client_set_player_property(members[0]->client, 1, "team", "blue");
    bt_client_set_player_property(members[2]->client, BATON_SELF, "team", "green");
    SIM_WAIT_UNTIL(world, 500, has_team(members[1], 2, "green") && has_team(members[1], 1, "blue"));
    ck_assert(sim_find_player_event(members[1], BATON_EVENT_PROPERTIES, 0)->slot == -1);
    ck_assert(
        sim_find_player_event(members[1], BATON_EVENT_PROPERTIES, sim_get_player_id(members[2]))
            ->slot == 2);

    sim_leave(members[0]);
    SIM_WAIT_UNTIL(world, 1000, bt_client_is_master(members[1]->client));
    const size_t event_count = sim_count_events(members[1], BATON_EVENT_PROPERTIES);
    restart_relay(world);
    SIM_WAIT_UNTIL(world, 3000, get_stats(world)->resumes == 2);
    const sim_member *late = sim_join_and_wait(world, &options);
    ck_assert(has_map(late, "dust") && has_team(late, 1, "blue") && has_team(late, 2, "green"));
    sim_run(world, 100);
    ck_assert_ptr_null(bt_client_get_player_property(members[1]->client, 0, "team"));
    ck_assert_ptr_null(bt_client_get_player_property(late->client, 0, "team"));
    ck_assert_uint_eq(sim_count_events(members[1], BATON_EVENT_PROPERTIES), event_count);
}

SIM_TEST(frequent_property_changes_share_records_and_last_one_is_stored) {
    enum { CHANGE_COUNT = 200, MAX_RECORD_COUNT = 30 };
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    char value[16];
    uint8_t checksum[8] = {0}; /* the end of the newest record */
    int record_count = 0;
    for (int i = 0; i < CHANGE_COUNT; i++) {
        snprintf(value, sizeof value, "%d", i);
        bt_client_set_player_property(members[1]->client, BATON_SELF, "team", value);
        sim_run(world, 20);
        const sim_record *record = world->relay->records;
        const uint8_t *newest = record->data + record->size - sizeof checksum;
        record_count += memcmp(checksum, newest, sizeof checksum) != 0;
        memcpy(checksum, newest, sizeof checksum);
    }
    ck_assert_int_le(record_count, MAX_RECORD_COUNT);
    SIM_WAIT_UNTIL(world, 100, has_team(members[0], 1, value));
    sim_run(world, 250);
    restart_relay(world);
    ck_assert(has_team(sim_join_and_wait(world, &options), 1, value));
}

SIM_TEST_EACH(property_removed_during_outage_is_removed_after_resume, 2) {
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    bt_client_set_room_property(members[0]->client, "map", "dust");
    SIM_WAIT_UNTIL(world, 500, has_map(members[1], "dust"));
    sim_set_partitioned(members[1], true);
    bt_client_set_room_property(members[0]->client, "map", NULL);
    sim_run(world, 1500);
    if (variant) restart_relay(world);
    sim_set_partitioned(members[1], false);
    SIM_WAIT_UNTIL(world, 3000, !bt_client_get_room_property(members[1]->client, "map"));
}

SIM_TEST(property_calls_check_role_and_limits_at_once) {
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    bt_client *master = members[0]->client, *player = members[1]->client;
    char value[BATON_MAX_PROPERTY_VALUE + 2] = "";
    memset(value, 'v', sizeof value - 1);
    ck_assert_int_eq(bt_client_set_room_property(player, "map", "x"), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_set_player_property(player, 0, "team", "x"), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_set_player_property(master, 5, "team", "x"), BATON_NO_SUCH_PLAYER);
    ck_assert_int_eq(bt_client_set_room_property(master, "", "x"), BATON_BAD_ARGUMENT);
    ck_assert_int_eq(bt_client_set_room_property(master, NULL, "x"), BATON_BAD_ARGUMENT);
    ck_assert_int_eq(bt_client_set_room_property(master, value, "x"), BATON_TOO_LARGE);
    ck_assert_int_eq(bt_client_set_room_property(master, "a", value), BATON_TOO_LARGE);

    value[BATON_MAX_PROPERTIES / 4 - sizeof "a" - 1] = '\0';
    for (char key[] = "a"; key[0] <= 'd'; key[0]++)
        ck_assert_int_eq(bt_client_set_room_property(master, key, value), BATON_OK);
    ck_assert_int_eq(bt_client_set_room_property(master, "map", "x"), BATON_TOO_LARGE);
    ck_assert_int_eq(bt_client_set_room_property(master, "b", ""), BATON_OK);
    for (int i = 0; i < 1000; i++)
        ck_assert_int_eq(bt_client_set_room_property(master, "map", "dust"), BATON_OK);
    SIM_WAIT_UNTIL(world, 500, has_map(members[1], "dust"));
    ck_assert_ptr_null(bt_client_get_room_property(player, "b"));
    ck_assert_str_eq(bt_client_get_room_property(player, "d"), value);
}

static void set_frame_property(sim_member *member) {
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)member->frames);
    bt_client_set_room_property(member->client, "frame", text);
}

SIM_TEST(property_that_changes_every_frame_does_not_delay_the_start) {
    baton_options options = sim_get_default_options();
    options.max_players = 2;
    world->game.on_frame = set_frame_property;
    const sim_member *host = sim_host_and_wait(world, &options);
    sim_join(world, &options);
    SIM_EXPECT_EVENT(host, 500, BATON_EVENT_STARTED);
}

static void set_own_frame_property(sim_member *member) {
    char text[24];
    snprintf(text, sizeof text, "%llu", (unsigned long long)member->frames);
    bt_client_set_player_property(member->client, BATON_SELF, "frame", text);
}

/* Each change sends the whole map and, in a cluster, the room's checkpoint. */
SIM_TEST_EACH(changing_properties_do_not_withhold_rounds_from_a_distant_player, 4) {
    static const uint8_t token[BATON_MAX_TOKEN];
    char value[BATON_MAX_PROPERTY_VALUE + 1] = "";
    memset(value, 'v', BATON_MAX_PROPERTY_VALUE);
    const baton_property properties[] = {{"a", value}, {"b", value}, {"c", value}, {0}};
    const baton_extra_options extra = {sizeof extra, .player_properties = properties};
    baton_options options = sim_get_default_options();
    options.extra = &extra;
    options.token = token;
    options.token_size = sizeof token;
    if (variant & 1) sim_cluster_new(world, 1);
    sim_member *members[4];
    sim_fill_room(world, &options, members, COUNT_OF(members));
    sim_set_link(members[3], (sim_link){.delay_ms = 100});
    members[1]->game.on_frame = set_own_frame_property;
    if (variant & 2) members[2]->game.on_frame = set_own_frame_property;
    sim_run(world, 2000);
    bt_client_start(members[0]->client);
    SIM_EXPECT_EVENT(members[3], 1000, BATON_EVENT_STARTED);
}

SIM_TEST(search_shows_and_filters_properties_across_short_pages) {
    enum { ROOMS = 20 };
    char value[BATON_MAX_PROPERTY_VALUE + 1] = "";
    memset(value, 'v', BATON_MAX_PROPERTY_VALUE);
    baton_options options = get_match_options();
    options.listed = true;
    for (int i = 0; i < ROOMS; i++) {
        const sim_member *host = sim_host_and_wait(world, &options);
        bt_client_set_room_property(host->client, "text", value);
        bt_client_set_room_property(host->client, "map", i % 2 ? "dust" : "dusty");
    }
    sim_run(world, 100);

    baton_search_options search = {options.url, .filter = (baton_property[]){{"map", "dust"}, {0}}};
    int found_count = 0, page_count = 0;
    do {
        const bt_room_query *query = sim_query_rooms(world, &search)->room_query;
        SIM_WAIT_UNTIL(world, 1000, bt_room_query_get_result(query));
        const bt_listing *listing = &bt_room_query_get_result(query)->listing;
        for (size_t i = 0; i < listing->count; i++, found_count++)
            ck_assert_str_eq(bt_properties_get(&listing->rooms[i].properties, "map"), "dust");
        search.page = listing->next_page;
        page_count++;
    } while (search.page);
    ck_assert_int_eq(found_count, ROOMS / 2);
    ck_assert_int_eq(page_count, 2);
}
