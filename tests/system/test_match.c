/* Tests complete matches through batond, on loopback. */
#include "common/wire/listing.h"
#include "tests/system/batond.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"
#include "tests/system/proxy.h"

#include <stdlib.h>

static void check_bots(const char *url) {
    const char *report = format_text(
        "%s", run_shell("%s bots '%s/bots' --players 16 --seconds 10 --rate 60 --messages 2 --json",
                        get_program_path("baton"), url));
    ck_assert_double_eq(get_json_number(report, "players"), 16);
    ck_assert_double_gt(get_json_number(report, "states_received"), 0);
    ck_assert_double_eq(get_json_number(report, "states_wrong"), 0);
    ck_assert_double_gt(get_json_number(report, "presses_sent"), 0);
    ck_assert_double_eq(get_json_number(report, "presses_seen"),
                        get_json_number(report, "presses_sent"));
    ck_assert_double_gt(get_json_number(report, "messages_seen"), 0);
    ck_assert_double_eq(get_json_number(report, "players_dropped"), 0);
}

TEST(sixteen_bots_play_over_ipv4) {
    batond relay = {0};
    batond_start(&relay);
    check_bots(relay.url);
    batond_stop(&relay);
}

TEST(sixteen_bots_play_over_ipv6) {
    batond relay = {0};
    batond_start(&relay);
    check_bots(format_text("[::1]:%u", relay.port));
    batond_stop(&relay);
}

TEST(sixteen_bots_play_with_20_percent_packet_loss) {
    batond relay = {0};
    batond_start(&relay);
    const proxy *lossy = proxy_start(relay.port, 0.2, 1);
    check_bots(proxy_get_url(lossy));
    ck_assert_uint_ge(lossy->clients, 16);
    ck_assert_uint_gt(lossy->lost, lossy->passed / 5);
    batond_stop(&relay);
}

TEST(room_accepts_udp_tcp_ipv4_and_ipv6_members) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .room = "mixed");
    for (int i = 0; i < 4; i++) {
        const baton_transport transport = i % 2 ? BATON_TCP : BATON_UDP;
        const char *ip = i / 2 ? "[::1]" : "127.0.0.1", *url = format_text("%s:%u", ip, relay.port);
        game *player = JOIN(.url = url, .room = "MIXED", .transport = transport);
        game_check_play(player);
        ck_assert_int_eq(player->status.transport, transport);
        ck_assert_str_eq(player->status.relay_address, url);
        const char *local = player->status.local_address;
        ck_assert_msg(strstr(local, ip) && strstr(run_batonctl(&relay, "players mixed"), local),
                      "local_address \"%s\" is not in the relay's player list", local);
    }
    ck_assert_int_eq(host->status.players, 5);
    ck_assert_uint_eq(host->events[BATON_EVENT_LEFT], 0);
    game_close_all();
    batond_stop(&relay);
}

TEST(relay_password_restricts_hosting_and_room_password_restricts_joining) {
    batond relay = {.settings = "[access]\npassword = operator"};
    batond_start(&relay);
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_WRONG_RELAY_PASSWORD);
    ck_assert_int_eq(TRY_HOST(.url = relay.url, .relay_password = "guess"),
                     BATON_WRONG_RELAY_PASSWORD);
    const game *host = HOST(.url = relay.url, .relay_password = "operator", .password = "friends");
    ck_assert_int_eq(TRY_JOIN(.url = host->invite), BATON_WRONG_PASSWORD);
    ck_assert_int_eq(TRY_JOIN(.url = host->invite, .password = "operator"), BATON_WRONG_PASSWORD);
    game_check_play(JOIN(.url = host->invite, .password = "friends"));

    HOST(.url = relay.url, .room = "Lilo", .relay_password = "operator", .password = "friends");
    JOIN(.url = relay.url, .room = "1110", .password = "friends");
    game_close_all();
    batond_stop(&relay);
}

TEST(join_rejects_invite_with_wrong_fingerprint) {
    batond relay = {0};
    batond_start(&relay);
    game *host = HOST(.url = relay.url, .room = "pinned");
    const char *invite = format_text("%s/pinned#%032d", relay.url, 0);
    ck_assert_int_eq(TRY_JOIN(.url = invite), BATON_WRONG_KEY);
    ck_assert_int_eq(host->status.players, 1);
    game_close_all();
    batond_stop(&relay);
}

enum { LISTED_ROOMS = 2 * BT_PAGE_ROOMS + 3 };

/* Increments room_counts for each room of options.page. Returns the next page. */
static uint32_t fetch_page(baton_search_options options, int room_counts[LISTED_ROOMS],
                           baton_found *room) {
    baton_search *search;
    baton_found found = {0};
    ck_assert_int_eq(baton_search_start(&options, &search), BATON_OK);
    PLAY_UNTIL(baton_search_poll(search, &found));
    ck_assert_msg(found.type == BATON_FOUND_RELAY, "%s", baton_result_text(found.reason));
    ck_assert_str_eq(found.relay, "Attic");
    while (baton_search_poll(search, &found) && found.type == BATON_FOUND_ROOM) {
        ck_assert_str_eq(found.game, options.game);
        ck_assert(found.players == 1 && found.max_players == 3 && found.open);
        ck_assert(found.phase == BATON_LOBBY && !found.needs_password);
        ck_assert_int_eq(found.room[0], 'R');
        room_counts[strtoul(found.room + 1, NULL, 10)]++;
        *room = found;
    }
    ck_assert(found.type == BATON_FOUND_END && found.reason == BATON_OK);
    const uint32_t next_page = found.next_page;
    ck_assert(!baton_search_poll(search, &found));
    baton_search_close(search);
    return next_page;
}

TEST_EACH(search_returns_each_listed_room_of_game_once_across_pages, 2) {
    batond relay = {.settings = "name = Attic"};
    batond_start(&relay);
    HOST(.url = relay.url, .room = "unlisted");
    HOST(.url = relay.url, .room = "other", .listed = true, .game = "other/1");
    for (int i = 0; i < LISTED_ROOMS; i++)
        HOST(.url = relay.url, .room = format_text("R%d", i), .listed = true, .max_players = 3,
             .tick_rate = 10);

    baton_search_options options = {.url = relay.url,
                                    .game = "test/1",
                                    .transport = _i ? BATON_TCP : BATON_UDP,
                                    .timeout_ms = WAIT_TIMEOUT_MS};
    int room_counts[LISTED_ROOMS] = {0}, pages = 1;
    baton_found room;
    while ((options.page = fetch_page(options, room_counts, &room))) pages++;
    ck_assert_int_eq(pages, 3);
    for (int i = 0; i < LISTED_ROOMS; i++) ck_assert_int_eq(room_counts[i], 1);
    ck_assert_ptr_nonnull(strstr(room.invite, relay.fingerprint));
    JOIN(.url = room.invite);
    game_close_all();
    batond_stop(&relay);
}

TEST(relay_frees_rooms_records_and_descriptors_after_all_members_are_killed) {
    netns_enter("relay"); /* batond is not dumpable, so only a namespace's root can inspect it */
    batond relay = {0};
    batond_start(&relay);
    const size_t baseline = process_count_descriptors(relay.pid);
    for (int room = 0; room < 2; room++) {
        const game *host = SPAWN_HOST(.url = relay.url, .timeout_ms = 3000, .can_lead = room,
                                      .transport = room ? BATON_TCP : BATON_UDP);
        SPAWN_JOIN(.url = host->invite, .transport = BATON_TCP, .can_lead = true);
        SPAWN_JOIN(.url = host->invite, .transport = BATON_UDP);
    }
    ck_assert_uint_ge(process_count_descriptors(relay.pid), baseline + 3);
    game_close_all();
    WAIT_UNTIL(!run_shell("ls %s", relay.records)[0]);
    WAIT_UNTIL(process_count_descriptors(relay.pid) == baseline);
    ck_assert_double_eq(get_json_number(run_batonctl(&relay, "--json status"), "rooms"), 0);
    WAIT_UNTIL(get_json_number(run_batonctl(&relay, "--json status"), "sessions") == 0);
    batond_stop(&relay);
}
