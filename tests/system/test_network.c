/* Tests name resolution, address changes and TCP faults, in private network namespaces. */
#include "common/os/udp.h"
#include "tests/system/batond.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"
#include "tests/system/proxy.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void set_hosts_file(const char *hosts) {
    netns_enter("client");
    netns_replace_file("/etc/hosts", hosts);
    netns_replace_file("/etc/nsswitch.conf", "hosts: files dns\n");
    netns_replace_file("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n");
}

static const char *get_port(const char *address) {
    return strrchr(address, ':') + 1;
}

static void tear_down(batond *relay) {
    game_close_all();
    batond_stop(relay);
}

/* ---- Name resolution ---- */

TEST(join_tries_ipv6_first_and_falls_back_to_ipv4) {
    set_hosts_file("127.0.0.1 relay.test\n::1 relay.test\n");
    batond relay = {.port = 24816};
    batond_start(&relay);
    HOST(.url = "relay.test/room", .family = BATON_IPV4);
    ck_assert_str_eq(JOIN(.url = "relay.test/room", .family = BATON_IPV4)->status.relay_address,
                     relay.url);

    netns_set_input_filter("meta nfproto ipv6 counter drop");
    game *player = JOIN(.url = "relay.test/room");
    ck_assert_str_eq(player->status.relay_address, relay.url);
    ck_assert_int_eq(player->status.transport, BATON_UDP);
    ck_assert_ptr_null(strstr(run_shell("nft list ruleset"), "packets 0 "));
    ck_assert_int_eq(
        TRY_JOIN(.url = "relay.test/room", .family = BATON_IPV6, .connect_timeout_ms = 500),
        BATON_NO_ANSWER);

    /* The unused IPv6 socket must be closed, or each frame would read it. */
    const size_t descriptors = process_count_descriptors(getpid());
    PLAY_UNTIL(process_count_descriptors(getpid()) < descriptors);
    game_check_play(player);
    netns_set_input_filter("");
    ck_assert_str_eq(JOIN(.url = "relay.test/room", .family = BATON_IPV6)->status.relay_address,
                     "[::1]:24816");
    tear_down(&relay);
}

static long count_blocking_calls(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

TEST(join_blocks_no_frame_while_ipv6_is_a_black_hole) {
    set_hosts_file("127.0.0.1 relay.test\n::1 relay.test\n");
    batond relay = {.port = 24816};
    batond_start(&relay);
    SPAWN_HOST(.url = relay.url, .room = "room");
    netns_set_input_filter("meta nfproto ipv6 drop");
    const game *player = game_start(false, (baton_options){.url = "relay.test/room"});
    WAIT_UNTIL(strstr(read_file("/proc/self/status"), "Threads:\t1\n")); /* the lookup has ended */
    long blocking_call_count = 0;
    while (baton_status_of(player->net).phase == BATON_CONNECTING) {
        blocking_call_count -= count_blocking_calls();
        while (baton_poll(player->net, NULL)) continue;
        baton_flush(player->net);
        blocking_call_count += count_blocking_calls();
        sleep_poll_interval();
    }
    ck_assert_str_eq(baton_status_of(player->net).relay_address, relay.url);
    ck_assert_int_eq(blocking_call_count, 0);
    tear_down(&relay);
}

TEST(join_sends_first_handshake_by_ipv4_when_ipv6_has_no_route) {
    set_hosts_file("127.0.0.1 relay.test\nfd00::1 relay.test\n");
    bt_address address = bt_address_loopback(true);
    bt_os_socket socket;
    bt_os_datagram datagram;
    address.port = 24816;
    ck_assert_int_eq(bt_os_udp_open(&address, 0, &socket), BT_OS_OK);
    const game *player = game_start(false, (baton_options){.url = "relay.test/room"});
    WAIT_UNTIL(strstr(read_file("/proc/self/status"), "Threads:\t1\n"));
    baton_flush(player->net); /* the only frame, so no later attempt starts */
    WAIT_UNTIL(bt_os_udp_receive(socket, &datagram, 1) == 1);
    game_close_all();
}

TEST_EACH(members_resume_after_relay_address_and_dns_entry_change, 2) {
    set_hosts_file("127.0.0.2 relay.test\n");
    batond relay = {.listen = "127.0.0.2", .port = 24816};
    batond_start(&relay);
    const game *host = HOST(.url = "relay.test");
    game *player = JOIN(.url = host->invite, .transport = _i ? BATON_TCP : BATON_UDP);
    batond_kill(&relay);
    PLAY_UNTIL(player->status.interrupted);
    relay.listen = "127.0.0.3";
    batond_start(&relay);
    netns_replace_file("/etc/hosts", "127.0.0.3 relay.test\n");
    game_check_play(player);
    ck_assert_str_eq(player->status.relay_address, "127.0.0.3:24816");
    tear_down(&relay);
}

TEST_EACH(player_falls_back_to_tcp_when_large_datagrams_are_dropped, 2) {
    netns_enter("client");
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    game *player = _i ? JOIN(.url = host->invite) : NULL;
    netns_set_input_filter(format_text("udp sport %u udp length > 900 drop", relay.port));
    if (!player) player = JOIN(.url = host->invite);
    PLAY_UNTIL(player->status.transport == BATON_TCP);
    game_check_play(player);
    tear_down(&relay);
}

TEST(join_reports_unknown_address_when_requested_family_is_missing) {
    set_hosts_file("127.0.0.1 old.test\n");
    static const char *const urls[] = {"nowhere.test/room", "old.test/room", "127.0.0.1/room"};
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        game *instance = game_start(false, (baton_options){.url = urls[i], .family = BATON_IPV6});
        ck_assert_int_eq(game_wait_for_result(instance), BATON_UNKNOWN_ADDRESS);
        ck_assert_ptr_nonnull(
            strstr(instance->error, format_text("IPv6 address was found for %.5s", urls[i])));
    }
    game_close_all();
}

TEST(blocked_lookup_delays_neither_poll_nor_close) {
    set_hosts_file("");
    netns_set_input_filter("udp dport 53 drop");
    game *instance =
        game_start(false, (baton_options){.url = "stuck.test/room", .connect_timeout_ms = 300});
    ck_assert_int_eq(game_wait_for_result(instance), BATON_UNKNOWN_ADDRESS);
    ck_assert_ptr_nonnull(strstr(instance->error, "connect timeout"));
    game_close(instance);
    game_close(game_start(false, (baton_options){.url = "stuck.test/room"}));
    ck_assert_ptr_nonnull(strstr(read_file("/proc/self/status"), "Threads:\t3\n"));
}

TEST(host_tries_each_address_until_a_relay_accepts) {
    set_hosts_file("::1 pool.test\n127.0.0.2 pool.test\n");
    batond draining = {.listen = "::1", .port = 24816},
           open = {.listen = "127.0.0.2", .port = 24816};
    batond_start(&draining);
    batond_start(&open);
    run_batonctl(&draining, "drain");
    const game *host = HOST(.url = "pool.test", .password = "salted by each relay's key");
    ck_assert_str_eq(host->status.relay_address, "127.0.0.2:24816");
    ck_assert_ptr_nonnull(strstr(host->invite, open.fingerprint));
    game_check_play(JOIN(.url = host->invite, .password = "salted by each relay's key"));

    run_batonctl(&open, "drain");
    ck_assert_int_eq(TRY_HOST(.url = "pool.test"), BATON_RELAY_DRAINING);
    tear_down(&open);
    batond_stop(&draining);
}

/* ---- Addresses ---- */

TEST(wildcard_relay_replies_from_destination_address) {
    static const char *const destinations[] = {"10.0.0.1", "10.0.0.9", "[fd00::1]", "[fd00::9]"};
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    run_shell("for a in 10.0.0.9/24 fd00::1/64 fd00::9/64; do ip address add $a dev lan; done");
    batond relay = {.listen = "all"};
    batond_start(&relay);
    netns_configure_interface("client", "lan", "fd00::2/64");
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        const char *url = format_text("%s:%u", destinations[i], relay.port);
        netns_set_input_filter(
            format_text("meta l4proto udp %s saddr != %s drop", i < 2 ? "ip" : "ip6",
                        i < 2 ? destinations[i] : format_text("%.7s", destinations[i] + 1)));
        const game *host = HOST(.url = url, .transport = BATON_UDP);
        ck_assert_ptr_nonnull(strstr(host->invite, url));
        game_check_play(JOIN(.url = host->invite, .transport = BATON_UDP));
        game_close_all();
    }
    batond_stop(&relay);
}

TEST(session_follows_nat_rebinding_and_ignores_replay_from_other_address) {
    batond relay = {0};
    batond_start(&relay);
    proxy *nat = proxy_start(relay.port, 0, 1);
    const game *host = HOST(.url = relay.url, .room = "nat");
    game *player = JOIN(.url = proxy_get_url(nat), .room = "nat", .transport = BATON_UDP);
    for (unsigned source = 1; source <= 2; source++) {
        nat->source = source;
        nat->moves++;
        PLAY_UNTIL(nat->moves_done == nat->moves);
        game_check_play(player);
    }
    nat->sample_size = 0;
    game_check_play(player);

    bt_address replay_source = bt_address_from_ipv4((uint8_t[]){127, 0, 0, 3}),
               to = bt_address_loopback(true);
    bt_os_socket socket;
    bt_os_datagram response;
    to.port = (uint16_t)relay.port;
    ck_assert_int_eq(bt_os_udp_open(&replay_source, 0, &socket), BT_OS_OK);
    ck_assert(bt_os_udp_send(socket, &to, nat->sample, nat->sample_size));
    game_check_play(player);
    ck_assert_uint_eq(bt_os_udp_receive(socket, &response, 1), 0);
    ck_assert_ptr_nonnull(strstr(run_batonctl(&relay, "players nat"), "127.0.0.2:"));
    ck_assert_uint_eq(host->events[BATON_EVENT_LEFT], 0);
    tear_down(&relay);
}

TEST_EACH(session_survives_local_address_change, 2) {
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    batond relay = {.listen = "10.0.0.1"};
    batond_start(&relay);
    const game *host = HOST(.url = format_text("10.0.0.1:%u", relay.port));
    netns_enter("client");
    game *player = JOIN(.url = host->invite, .transport = _i ? BATON_TCP : BATON_UDP);
    game_check_play(player);
    run_shell("ip address del 10.0.0.2/24 dev lan; ip address add 10.0.0.3/24 dev lan");
    game_check_play(player);
    PLAY_UNTIL(strstr(player->status.local_address, "10.0.0.3:"));
    ck_assert_uint_eq(host->events[BATON_EVENT_LEFT], 0);
    tear_down(&relay);
}

/* ---- TCP ---- */

TEST(client_falls_back_to_tcp_without_synchronising_room_when_udp_is_blocked) {
    netns_enter("client");
    batond relay = {0};
    batond_start(&relay);
    netns_set_input_filter("meta l4proto udp drop");
    const game *host = HOST(.url = relay.url);
    game *player = JOIN(.url = host->invite);
    game_check_play(player);
    ck_assert_int_eq(player->status.transport, BATON_TCP);
    ck_assert(!player->status.synchronised);
    ck_assert_int_eq(
        TRY_JOIN(.url = host->invite, .transport = BATON_UDP, .connect_timeout_ms = 2500),
        BATON_NO_ANSWER);
    tear_down(&relay);
}

TEST_EACH(member_resumes_after_tcp_reset_from_either_end_during_send, 2) {
    netns_enter("client");
    signal(SIGPIPE, SIG_DFL);
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    game *player = JOIN(.url = host->invite, .transport = BATON_TCP);
    game_check_play(player);
    const baton_status before = player->status;
    netns_set_input_filter(
        format_text("tcp %s %s tcp flags != rst tcp flags != rst|ack reject with tcp reset",
                    _i ? "sport" : "dport", get_port(before.local_address)));
    static const uint8_t bulk[BATON_MAX_MESSAGE / 4];
    const baton_message message = {.to = BATON_MASTER, .data = bulk, .size = sizeof bulk};
    ck_assert_int_eq(baton_send(player->net, &message, NULL), BATON_OK);
    PLAY_UNTIL(host->events[BATON_EVENT_MESSAGE]);
    game_check_play(player);
    PLAY_UNTIL(strcmp(player->status.local_address, before.local_address) != 0);
    ck_assert_uint_eq(player->status.player_id, before.player_id);
    ck_assert_uint_eq(host->events[BATON_EVENT_MESSAGE], 1);
    ck_assert_uint_eq(host->last[BATON_EVENT_MESSAGE].message.size, sizeof bulk);
    tear_down(&relay);
}

/* Sums the kernel's unacknowledged bytes over the connections that match the `ss` filter. */
static unsigned long get_queued_bytes(const char *filter) {
    return strtoul(
        run_shell("ss -Htn state established '%s' | awk '{ sum += $2 } END { print sum }'", filter),
        NULL, 10);
}

/* Nagle's algorithm would delay all inputs but the first until that one is acknowledged. */
TEST(tcp_sends_small_inputs_without_nagle_delay) {
    enum { TAPS = 3 };
    netns_enter("client");
    /* Disable loss probes and retransmissions, which would flush the delayed segments. */
    write_file("/proc/sys/net/ipv4/tcp_early_retrans", "0");
    run_shell("ip route replace local 127.0.0.1 dev lo table local rto_min 100s");
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    game *player = JOIN(.url = host->invite, .transport = BATON_TCP);
    game_check_play(player);
    const char *port = format_text("%s", get_port(player->status.local_address));
    const game_player *master_view = &host->players[player->status.slot];
    const uint32_t presses = master_view->presses;

    WAIT_UNTIL(get_queued_bytes(format_text("sport = :%s", port)) == 0);
    netns_set_input_filter(format_text("tcp dport %s drop", port));
    for (int i = 0; i < TAPS; i++) {
        player->pending_taps = 1;
        const uint64_t sent = player->status.packets_sent;
        PLAY_UNTIL(player->status.packets_sent > sent);
    }
    player->is_stalled = true; /* or it would reconnect and resend the inputs */
    PLAY_UNTIL(master_view->presses == presses + TAPS);
    netns_set_input_filter("");
    tear_down(&relay);
}

TEST(stalled_tcp_member_has_bounded_queue_and_delays_no_other_member) {
    enum { STEPS = 600, QUEUED_MAX_BYTES = 128 * 1024 };
    netns_enter("client");
    write_file("/proc/sys/net/ipv4/tcp_rmem", "4096 4096 4096");
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .tick_rate = 240);
    game *other = JOIN(.url = host->invite),
         *stalled_player = JOIN(.url = host->invite, .transport = BATON_TCP);
    stalled_player->is_stalled = true;
    const uint64_t states = other->status.states_received;
    PLAY_UNTIL(other->status.states_received > states + STEPS);
    const unsigned long queued = get_queued_bytes(format_text("sport = :%u", relay.port));
    ck_assert_msg(queued > 0 && queued < QUEUED_MAX_BYTES, "%lu bytes are queued", queued);
    game_check_play(other);
    stalled_player->is_stalled = false;
    PLAY_UNTIL(stalled_player->step >= other->step);
    game_check_play(stalled_player);
    tear_down(&relay);
}

TEST(synchronised_room_reports_and_then_drops_stalled_tcp_member) {
    batond relay = {0};
    batond_start(&relay);
    game *other_room_player = JOIN(.url = HOST(.url = relay.url)->invite, .transport = BATON_TCP);
    const game *host = HOST(.url = relay.url, .transport = BATON_TCP, .timeout_ms = 4000);
    game *other = JOIN(.url = host->invite),
         *stalled_player = JOIN(.url = host->invite, .transport = BATON_TCP);
    ck_assert(host->status.synchronised);
    game_check_play(stalled_player);
    stalled_player->is_stalled = true;
    PLAY_UNTIL(host->status.waiting_for == 1U << stalled_player->status.slot);
    game_check_play(other_room_player);
    PLAY_UNTIL(host->events[BATON_EVENT_LEFT]);
    ck_assert_uint_eq(host->last[BATON_EVENT_LEFT].player_id, stalled_player->status.player_id);
    game_check_play(other);
    tear_down(&relay);
}
