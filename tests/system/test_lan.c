/* Tests LAN discovery and the embedded relay, across private network namespaces. */
#include "baton_relay.h"
#include "common/os/resolve.h"
#include "common/os/udp.h"
#include "common/wire/discovery.h"
#include "tests/system/batond.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#define DISCOVERY "name = Attic\n[discovery]\nenabled = yes"

typedef struct search_results {
    int relays, rooms;
    baton_found relay, room; /* the last of each */
} search_results;

/* Runs one search, with the default timeout of 1 s. */
static search_results search_lan_once(const char *url) {
    ck_assert_ptr_nonnull(netns_get_current());
    search_results results = {0};
    baton_search *search;
    ck_assert_int_eq(
        baton_search_start(&(baton_search_options){.url = url, .game = "test/1"}, &search),
        BATON_OK);
    for (baton_found found = {0}; found.type != BATON_FOUND_END;) {
        PLAY_UNTIL(baton_search_poll(search, &found));
        ck_assert_int_eq(found.reason, BATON_OK);
        if (found.type == BATON_FOUND_RELAY) results.relays++, results.relay = found;
        if (found.type == BATON_FOUND_ROOM) results.rooms++, results.room = found;
    }
    baton_search_close(search);
    return results;
}

/* Repeats complete searches until one finds at least `rooms` rooms. */
static search_results search_lan(int rooms) {
    search_results results;
    WAIT_UNTIL((results = search_lan_once(NULL)).rooms >= rooms);
    ck_assert_int_eq(results.rooms, rooms);
    return results;
}

static batond start_discoverable(void) {
    netns_enter("server");
    batond relay = {.listen = "all", .settings = DISCOVERY};
    batond_start(&relay);
    return relay;
}

static void tear_down(batond *relay) {
    game_close_all();
    batond_stop(relay);
}

/* ---- Discovery ---- */

static const struct {
    const char *server, *client, *invite_prefix;
} links[] = {
    {"10.0.0.1/24", "10.0.0.2/24", "baton://10.0.0.1:"},
    {"fd00::1/64", "fd00::2/64", "baton://[fd00::1]:"},
    {NULL, NULL, "baton://[fe80::"},
};

TEST_EACH(discovery_finds_room_over_one_family_without_default_route, COUNT_OF(links)) {
    netns_create_link("lan", "server", links[_i].server, "client", links[_i].client);
    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true, .room = "den");
    netns_enter("client");
    const search_results found = search_lan_once(_i ? NULL : "");
    ck_assert_int_eq(found.rooms, 1);
    ck_assert_str_eq(found.room.relay, "Attic");
    ck_assert_str_eq(found.room.room, "den");
    ck_assert(found.room.round_trip_ms > 0);
    ck_assert_msg(strstr(found.room.invite, links[_i].invite_prefix), "%s", found.room.invite);
    ck_assert_ptr_nonnull(strstr(found.room.invite, relay.fingerprint));
    game_check_play(JOIN(.url = found.room.invite));
    game_check_play(JOIN(.url = found.room.invite, .transport = BATON_TCP));
    game_check_play(JOIN(.url = NULL, .room = " den\n"));
    HOST(.url = found.relay.invite);
    tear_down(&relay);
}

TEST(invite_has_correct_scope_with_two_link_local_interfaces) {
    netns_create_link("first", "client", NULL, "other", NULL);
    netns_create_link("second", "client", NULL, "server", NULL);
    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true);
    netns_enter("client");
    game *player = JOIN(.url = search_lan(1).room.invite);
    game_check_play(player);
    game_check_play(JOIN(.url = player->ticket));
    tear_down(&relay);
}

TEST_EACH(invite_has_lan_address_whichever_local_address_the_host_used, 4) {
    static const char *const destinations[] = {"127.0.0.1", "[::1]", "172.17.0.1", "[fe80::1%lan]"};
    netns_create_link("docker0", "server", "172.17.0.1/16", "container", "172.17.0.2/16");
    if (_i == 1) netns_create_link("other", "server", "10.9.0.1/24", "container", "10.9.0.2/24");
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    run_shell("ip address add fe80::1/64 dev lan");
    if (_i == 1) run_shell("ip route add default via 10.0.0.2");
    batond relay = start_discoverable();
    const game *host = HOST(.url = format_text("%s:%u", destinations[_i], relay.port));
    ck_assert_msg(strstr(host->invite, "baton://10.0.0.1:"), "%s", host->invite);
    netns_enter("client");
    game_check_play(JOIN(.url = host->invite));
    tear_down(&relay);
}

TEST(invite_keeps_forwarded_port_that_leads_to_host_only_address) {
    enum { FORWARDED_PORT = 9000 };
    netns_create_link("docker0", "server", "172.17.0.1/16", "container", "172.17.0.2/16");
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    run_shell("ip address add 10.0.0.9/24 dev lan");
    batond relay = start_discoverable();
    run_shell("nft 'add table ip nat; add chain ip nat in { type nat hook prerouting priority 0; };"
              "add rule ip nat in ip daddr 10.0.0.9 udp dport %d dnat to 172.17.0.1:%u'",
              FORWARDED_PORT, relay.port);
    netns_enter("client");
    const game *host = HOST(.url = format_text("10.0.0.9:%d", FORWARDED_PORT));
    ck_assert_msg(strstr(host->invite, format_text("baton://10.0.0.9:%d/", FORWARDED_PORT)), "%s",
                  host->invite);
    game_check_play(JOIN(.url = host->invite));
    tear_down(&relay);
}

TEST(discovery_reports_room_once_when_reachable_by_four_paths) {
    netns_create_link("wan", "client", "192.168.9.2/24", "router", "192.168.9.1/24");
    run_shell("ip route add default via 192.168.9.1");
    netns_create_link("wire", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    netns_create_link("radio", "server", NULL, "client", NULL);
    netns_configure_interface("server", "wire", "fd00::1/64");
    netns_configure_interface("server", "radio", "10.1.0.1/24");
    netns_configure_interface("client", "wire", "fd00::2/64");
    netns_configure_interface("client", "radio", "10.1.0.2/24");
    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true);
    netns_enter("client");
    const search_results found = search_lan(1);
    ck_assert_int_eq(found.relays, 1);
    game_check_play(JOIN(.url = found.room.invite));
    tear_down(&relay);
}

TEST_EACH(discovery_uses_interface_that_comes_up_during_search, COUNT_OF(links)) {
    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true);
    netns_enter("client");
    game *player = game_start(false, (baton_options){0});
    game_play_all();
    netns_create_link("lan", "server", links[_i].server, "client", links[_i].client);
    game_check_play(game_wait_until_joined(player));
    tear_down(&relay);
}

TEST(lan_join_timeout_excludes_time_before_first_poll) {
    enum { TIMEOUT_MS = 4000 };
    netns_enter("client");
    game *player = game_start(false, (baton_options){.connect_timeout_ms = TIMEOUT_MS});
    const uint64_t load_end_time = get_time_ms() + TIMEOUT_MS;
    player->is_stalled = true;
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true);
    PLAY_UNTIL(get_time_ms() > load_end_time);
    player->is_stalled = false;
    game_wait_until_joined(player);
    tear_down(&relay);
}

TEST(search_fetches_all_pages_of_two_relays_on_one_host) {
    enum { ROOMS = 3 * BT_PAGE_ROOMS + 5 };
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    batond relays[] = {start_discoverable(), start_discoverable()};
    for (int i = 0; i < ROOMS; i++)
        HOST(.url = relays[i % 3 == 0].url, .listed = true, .tick_rate = 5);
    HOST(.url = relays[0].url);
    HOST(.url = relays[0].url, .listed = true, .game = "other/1");
    netns_enter("client");
    ck_assert_int_eq(search_lan(ROOMS).relays, 2);
    tear_down(&relays[0]);
    batond_stop(&relays[1]);
}

static const char *get_lan_join_error(void) {
    game *instance = game_start(false, (baton_options){.connect_timeout_ms = 500});
    ck_assert_int_eq(game_wait_for_result(instance), BATON_NO_SUCH_ROOM);
    return instance->error;
}

TEST(join_without_url_selects_open_room_or_reports_reason) {
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    batond undiscoverable = {.listen = "all"}; /* discovery is disabled by default */
    batond_start(&undiscoverable);
    HOST(.url = undiscoverable.url, .listed = true);
    PLAY_UNTIL(strstr(get_lan_join_error(), "No response arrived"));

    batond relay = start_discoverable();
    HOST(.url = relay.url, .listed = true, .game = "other/1");
    PLAY_UNTIL(strstr(get_lan_join_error(), "lists a room that matches"));
    HOST(.url = relay.url, .listed = true, .room = "full", .max_players = 1);
    HOST(.url = relay.url, .listed = true, .password = "secret");
    PLAY_UNTIL(strstr(get_lan_join_error(), "full, locked"));

    HOST(.url = relay.url, .listed = true, .room = "open");
    netns_enter("client");
    ck_assert_ptr_nonnull(strstr(JOIN(.url = NULL)->invite, "/open#"));
    ck_assert_int_ne(TRY_JOIN(.room = "FULL"), BATON_OK);
    tear_down(&relay);
    batond_stop(&undiscoverable);
}

static bt_os_socket send_query(const char *source, size_t size) {
    bt_address from, to;
    bt_os_socket socket;
    uint8_t packet[BT_PACKET_MAX_BYTES];
    ck_assert(bt_os_parse_address(source, &from));
    ck_assert(bt_os_parse_address(strchr(source, ':') ? "fd00::1" : "10.0.0.1", &to));
    to.port = BT_DEFAULT_DISCOVERY_PORT;
    bt_discovery_query_encode(&(bt_discovery_query){0}, packet);
    ck_assert_int_eq(bt_os_udp_open(&from, 0, &socket), BT_OS_OK);
    ck_assert(bt_os_udp_send(socket, &to, packet, size));
    return socket;
}

TEST_EACH(discovery_never_amplifies_and_ignores_off_link_sources, 2) {
    const char *on_link = _i ? "fd00::2" : "10.0.0.2", *off_link = _i ? "fd99::2" : "10.99.0.2";
    netns_create_link("lan", "server", links[_i].server, "client", links[_i].client);
    run_shell("ip route add default via %s", on_link);
    batond relay = start_discoverable();
    const char *longest = format_text("%032d", 0);
    for (int i = 0; i < BT_PAGE_ROOMS; i++)
        HOST(.url = relay.url, .listed = true, .game = longest, .room = format_text("%032d", i),
             .tick_rate = 5);
    netns_configure_interface("client", "lan", off_link);

    const bt_os_socket ignored_sockets[] = {send_query(off_link, BT_QUERY_BYTES),
                                            send_query(on_link, 64),
                                            send_query(on_link, BT_QUERY_BYTES / 2)};
    const bt_os_socket served_socket = send_query(on_link, BT_QUERY_BYTES);
    bt_os_datagram response;
    PLAY_UNTIL(bt_os_udp_receive(served_socket, &response, 1));
    ck_assert(response.size > BT_QUERY_BYTES / 2 && response.size <= BT_QUERY_BYTES);
    for (size_t i = 0; i < COUNT_OF(ignored_sockets); i++)
        ck_assert_uint_eq(bt_os_udp_receive(ignored_sockets[i], &response, 1), 0);
    tear_down(&relay);
}

/* ---- The embedded relay ---- */

static baton_relay *start_embedded(const char *address, const char *remote_address) {
    baton_relay *relay;
    netns_create_link("lan", "client", address, "remote", remote_address);
    ck_assert_int_eq(baton_relay_start(&(baton_relay_options){.discovery = true}, &relay),
                     BATON_OK);
    return relay;
}

TEST_EACH(embedded_relay_accepts_remote_join_by_invite_or_discovery, 2) {
    baton_relay *relay = start_embedded(links[_i].server, links[_i].client);
    const game *host = HOST(.url = baton_relay_url(relay), .listed = true);
    ck_assert_msg(strstr(host->invite, links[_i].invite_prefix), "%s", host->invite);
    netns_enter("remote");
    game_check_play(JOIN(.url = host->invite));
    game_check_play(JOIN(.url = NULL));
    game_close_all();
    baton_relay_stop(relay);
}

TEST(embedded_relay_rejects_hosting_without_hosting_key) {
    baton_relay *relay = start_embedded("10.0.0.1/24", "10.0.0.2/24");
    const unsigned port = baton_relay_port(relay);
    const baton_result local_result = TRY_HOST(.url = format_text("127.0.0.1:%u", port));
    ck_assert(local_result == BATON_WRONG_RELAY_PASSWORD || local_result == BATON_HOSTING_DENIED);
    const game *host = HOST(.url = baton_relay_url(relay));
    const char *key = strrchr(baton_relay_url(relay), '/') + 1;
    ck_assert(!strstr(host->invite, key) && !strstr(host->ticket, key));
    netns_enter("remote");
    const baton_result remote_result = TRY_HOST(.url = format_text("10.0.0.1:%u", port));
    ck_assert(remote_result == BATON_WRONG_RELAY_PASSWORD || remote_result == BATON_HOSTING_DENIED);
    game_close_all();
    baton_relay_stop(relay);
}

TEST(embedded_relay_notifies_members_on_stop) {
    baton_relay *relay = start_embedded("10.0.0.1/24", "10.0.0.2/24");
    game *host = HOST(.url = baton_relay_url(relay), .can_lead = true);
    netns_enter("remote");
    game *udp = JOIN(.url = host->invite), *tcp = JOIN(.url = host->invite, .transport = BATON_TCP);
    baton_relay_stop(relay);
    ck_assert_int_eq(game_wait_until_closed(host), BATON_RELAY_STOPPED);
    ck_assert_int_eq(game_wait_until_closed(udp), BATON_RELAY_STOPPED);
    ck_assert_int_eq(game_wait_until_closed(tcp), BATON_RELAY_STOPPED);
    game_close_all();
}
