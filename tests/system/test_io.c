/* server/io, run one iteration at a time on the test's thread: pending connections, listen
 * addresses, transports and discovery. Also the embedded relay's options. */
#include "baton_relay.h"
#include "common/os/resolve.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "common/os/udp.h"
#include "common/wire/discovery.h"
#include "common/wire/packet.h"
#include "server/embed/loop.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#include <sys/resource.h>
#include <unistd.h>

typedef struct test_relay {
    bt_relay_settings relay;
    bt_io_settings settings;
    bt_loop loop;
    bt_io *io;
    bt_io_failure failure;
    const bt_io_stats *stats;
    uint16_t port;
} test_relay;

static test_relay relays[2];
static size_t relay_count;

static bt_address parse_address(const char *text, uint16_t port) {
    bt_address address;
    ck_assert(bt_os_parse_address(text, &address));
    address.port = port;
    return address;
}

/* Without addresses it binds the wildcard, which is allowed only in a network namespace. */
static test_relay *configure_relay(const char *first, const char *second) {
    test_relay *server = &relays[relay_count++];
    *server = (test_relay){.relay = bt_relay_get_default_settings(),
                           .settings = bt_io_get_default_settings()};
    server->settings.port = 0;
    if (first) server->settings.listen[server->settings.listen_count++] = parse_address(first, 0);
    if (second) server->settings.listen[server->settings.listen_count++] = parse_address(second, 0);
    ck_assert(first || netns_get_current());
    return server;
}

static bool open_relay(test_relay *server) {
    const uint8_t key[BT_KEY_BYTES] = {0, (uint8_t)(server - relays)};
    const bt_io_hooks hooks = bt_loop_get_hooks(&server->loop);
    bt_address listening[BT_IO_MAX_LISTEN];
    server->io = bt_io_open(key, &server->relay, &server->settings, &hooks, &server->failure);
    if (!server->io) return false;
    server->stats = bt_io_get_stats(server->io);
    bt_io_get_addresses(server->io, listening);
    server->port = listening[0].port;
    return true;
}

static void run_relays_once(void) {
    for (test_relay *server = relays; server < relays + relay_count; server++) {
        bt_loop_run_once(&server->loop, server->io, BT_OS_NO_SOCKET, 0);
        bt_io_flush(server->io);
    }
}

#define RUN_UNTIL(condition) REPEAT_UNTIL(condition, (run_relays_once(), game_play_all()))

/* ---- Pending connections ---- */

static bt_os_stream connect_tcp(const test_relay *server, const char *ip) {
    const bt_address address = parse_address(ip, server->port);
    const uint64_t accepted = server->stats->accepted;
    bt_os_stream stream;
    if (bt_os_stream_connect(&address, &stream) != BT_OS_OK)
        ck_abort_msg("cannot connect to %s", ip);
    REPEAT_UNTIL(server->stats->accepted > accepted, run_relays_once());
    return stream;
}

static bool is_closed(bt_os_stream *stream) {
    return bt_os_stream_receive(stream, NULL, NULL) == BT_OS_FAILED;
}

static game *host_over_tcp(const test_relay *server) {
    game *host = game_start(true, (baton_options){.url = format_text("127.0.0.1:%u", server->port),
                                                  .transport = BATON_TCP});
    RUN_UNTIL(host->status.phase != BATON_CONNECTING);
    ck_assert_str_eq(host->error, "");
    return host;
}

static void limit_descriptors(rlim_t count) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = count;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

TEST(idle_connections_neither_evict_members_nor_block_new_ones) {
    enum { IDLE = 2000, LIMIT = 100 };
    test_relay *server = configure_relay("127.0.0.1", NULL);
    server->settings.limits =
        (bt_io_limits){LIMIT, 1, WAIT_TIMEOUT_MS}; /* per-address limit exempts loopback */
    limit_descriptors(2UL * IDLE);
    ck_assert(open_relay(server));
    const game *member = host_over_tcp(server);
    for (int i = 0; i < IDLE; i++) connect_tcp(server, "127.0.0.1");
    ck_assert_uint_eq(server->stats->unfinished, LIMIT);
    ck_assert_uint_eq(server->stats->connections, LIMIT + 1);
    ck_assert_uint_eq(server->stats->drops[BT_IO_DROP_UNFINISHED], IDLE - LIMIT);

    const game *new_member = host_over_tcp(server);
    RUN_UNTIL(server->stats->connections - server->stats->unfinished == 2);
    ck_assert_uint_eq(server->stats->accepted, IDLE + 2);

    bt_relay_stop(bt_io_get_relay(server->io), bt_os_get_time());
    RUN_UNTIL(member->status.phase == BATON_CLOSED && new_member->status.phase == BATON_CLOSED);
    game_close_all();
}

TEST(per_address_limit_evicts_oldest_pending_connection_of_that_address) {
    test_relay *server = configure_relay("127.0.0.1", "::1");
    server->settings.limits.unfinished_per_address = 2;
    server->relay.limits.limit_loopback = true;
    ck_assert(open_relay(server));
    bt_os_stream other = connect_tcp(server, "::1"), streams[3];
    for (size_t i = 0; i < COUNT_OF(streams); i++) streams[i] = connect_tcp(server, "127.0.0.1");

    WAIT_UNTIL(is_closed(&streams[0]));
    ck_assert(!is_closed(&other) && !is_closed(&streams[1]) && !is_closed(&streams[2]));
    ck_assert_uint_eq(server->stats->drops[BT_IO_DROP_UNFINISHED_PER_ADDRESS], 1);
}

TEST(connection_with_invalid_packet_times_out_and_leaves_no_deadline) {
    test_relay *server = configure_relay("127.0.0.1", NULL);
    server->settings.limits.unfinished_timeout_ms = 50;
    ck_assert(open_relay(server));
    bt_os_stream stream = connect_tcp(server, "127.0.0.1");
    bt_os_stream_queue(&stream, (const uint8_t *)"\xFF", 1);
    bt_os_stream_flush(&stream);
    RUN_UNTIL(is_closed(&stream));
    bt_os_stream_close(&stream);
    ck_assert_uint_eq(server->stats->drops[BT_IO_DROP_UNFINISHED_TIMEOUT], 1);
    ck_assert_uint_eq(server->stats->connections, 0);
    ck_assert_uint_eq(bt_io_flush(server->io), BT_NEVER);
}

TEST(invalid_length_prefix_closes_connection_immediately) {
    test_relay *server = configure_relay("127.0.0.1", NULL);
    server->settings.limits.unfinished_timeout_ms = 2 * WAIT_TIMEOUT_MS;
    ck_assert(open_relay(server));
    bt_os_stream stream = connect_tcp(server, "127.0.0.1");
    ck_assert_int_eq(write((int)stream.socket, "GET / HTTP/1.1\r\n", 16), 16);
    RUN_UNTIL(is_closed(&stream));
}

static void exhaust_descriptors(void) {
    limit_descriptors(64);
    while (dup(STDERR_FILENO) >= 0) continue;
}

TEST(descriptor_exhaustion_pauses_accept_then_evicts_pending_connection) {
    test_relay *server = configure_relay("127.0.0.1", NULL);
    ck_assert(open_relay(server));
    const bt_address address = parse_address("127.0.0.1", server->port);
    bt_os_stream first, second;
    const int spare_descriptor = dup(STDERR_FILENO);
    ck_assert_int_eq(bt_os_stream_connect(&address, &first), BT_OS_OK);
    ck_assert_int_eq(bt_os_stream_connect(&address, &second), BT_OS_OK);
    exhaust_descriptors();

    const uint64_t start_ms = get_time_ms();
    for (int i = 0; i < 1000; i++) run_relays_once();
    ck_assert_uint_ge(server->stats->drops[BT_IO_DROP_EXHAUSTED], 1);
    ck_assert_uint_le(server->stats->drops[BT_IO_DROP_EXHAUSTED],
                      2 + (get_time_ms() - start_ms) / 100);

    close(spare_descriptor);
    RUN_UNTIL(server->stats->accepted == 2);
    WAIT_UNTIL(is_closed(&first));
    ck_assert(!is_closed(&second));
    limit_descriptors(128); /* for the leak checker */
}

/* ---- Listening ---- */

TEST(low_priority_socket_is_unwatched_under_load_and_still_drained) {
    test_relay *server = configure_relay("127.0.0.1", NULL);
    ck_assert(open_relay(server));
    const bt_relay_stats *stats = bt_relay_get_stats(bt_io_get_relay(server->io));
    const bt_address any = parse_address("127.0.0.1", 0),
                     to = parse_address("127.0.0.1", server->port);
    const uint8_t packet_type = BT_PACKET_LOW_PRIORITY_DATA;
    bt_os_socket socket;
    ck_assert_int_eq(bt_os_udp_open(&any, 0, &socket), BT_OS_OK);
    run_relays_once();
    const size_t watched = server->loop.count;

    uint64_t sent = 0;
    REPEAT_UNTIL(server->loop.count < watched,
                 (sent += bt_os_udp_send(socket, &to, &packet_type, 1), run_relays_once()));
    sent += bt_os_udp_send(socket, &to, &packet_type, 1);
    RUN_UNTIL(stats->packets_received == sent && bt_io_flush(server->io) == BT_NEVER);
    ck_assert_uint_eq(server->loop.count, watched);
    ck_assert_int_eq(bt_os_udp_open(&to, BT_OS_UDP_SERVER, &socket), BT_OS_IN_USE);
}

TEST(open_reports_port_in_use_and_leaks_no_descriptor) {
    test_relay *port_owner = configure_relay("::1", "::1"),
               *server = configure_relay("127.0.0.1", "::1");
    ck_assert(open_relay(port_owner));
    const size_t descriptors = process_count_descriptors(getpid());
    server->settings.port = port_owner->port;
    ck_assert(!open_relay(server));
    ck_assert_int_eq(server->failure.result, BATON_PORT_IN_USE);
    ck_assert_uint_eq(server->failure.address.port, port_owner->port);
    ck_assert_uint_eq(process_count_descriptors(getpid()), descriptors);
    ck_assert_uint_eq(server->loop.count, 0);
}

static const char *format_lan_address(const test_relay *server) {
    static char text[BT_ADDRESS_TEXT_BYTES];
    bt_address address;
    if (!bt_io_get_lan_address(server->io, &address)) return "none";
    bt_address_format_ip(&address, text);
    return text;
}

TEST(open_succeeds_without_ipv6_and_before_address_is_assigned) {
    netns_enter("server");
    write_file("/proc/sys/net/ipv6/conf/all/disable_ipv6", "1");
    test_relay *server = configure_relay("10.0.0.1", "::1");
    ck_assert(open_relay(server) && open_relay(configure_relay(NULL, NULL)));
    ck_assert_str_eq(format_lan_address(server), "none");

    netns_create_link("lan", "server", "10.0.0.1/24", "player", "10.0.0.2/24");
    WAIT_UNTIL(strcmp(format_lan_address(server), "10.0.0.1") == 0);
    netns_enter("player");
    connect_tcp(server, "10.0.0.1");
}

TEST(lan_address_is_highest_ranked_listen_address) {
    static const char *const cases[][3] = {{NULL, NULL, "10.0.0.1"},
                                           {"::", "127.0.0.1", "fd00::1"},
                                           {"127.0.0.1", "10.0.0.9", "10.0.0.9"},
                                           {"127.0.0.1", "::1", "none"}};
    netns_create_link("six", "server", "fd00::1/64", "player", "fd00::2/64");
    netns_create_link("four", "server", "10.0.0.1/24", "player", "10.0.0.2/24");
    run_shell("ip address add 10.0.0.9/24 dev four");
    for (size_t i = 0; i < COUNT_OF(cases); i++, relay_count = 0) {
        test_relay *server = configure_relay(cases[i][0], cases[i][1]);
        ck_assert(open_relay(server));
        ck_assert_str_eq(format_lan_address(server), cases[i][2]);
        bt_io_close(server->io);
    }
}

/* ---- Additional transports ---- */

typedef struct mock_transport {
    unsigned send_count, destroy_count;
} mock_transport;

enum { MOCK_DEADLINE = 7 };

static void mock_send_packet(void *self, const bt_path *path, bt_span packet) {
    (void)path, (void)packet;
    ((mock_transport *)self)->send_count++;
}

static bt_time mock_flush_output(void *self, bt_time now) {
    (void)self, (void)now;
    return MOCK_DEADLINE;
}

static void mock_destroy(void *self) {
    ((mock_transport *)self)->destroy_count++;
}

TEST(added_transport_gets_responses_and_is_flushed_and_destroyed) {
    static const bt_transport_info info = {.name = "mock", .max_packet_bytes = BT_PACKET_MAX_BYTES};
    static const bt_transport_ops ops = {.send_packet = mock_send_packet,
                                         .flush_output = mock_flush_output,
                                         .destroy = mock_destroy};
    mock_transport mock = {0};
    const bt_transport transport = {&info, &ops, &mock};
    test_relay *server = configure_relay("127.0.0.1", NULL);
    ck_assert(open_relay(server));
    const bt_path path = {.transport_index = bt_io_add_transport(server->io, transport)};

    uint8_t unknown_session_packet[64] = {BT_PACKET_DATA};
    bt_relay_receive(bt_io_get_relay(server->io), &path, unknown_session_packet,
                     sizeof unknown_session_packet, bt_os_get_time());
    ck_assert_uint_eq(mock.send_count, 1);
    ck_assert_uint_eq(bt_io_flush(server->io), MOCK_DEADLINE);

    unsigned added_count = 1;
    while (bt_io_add_transport(server->io, transport) != BT_IO_NO_TRANSPORT) added_count++;
    ck_assert_uint_ge(added_count, BT_IO_MAX_EXTRA_TRANSPORTS);
    bt_io_close(server->io);
    ck_assert_uint_eq(mock.destroy_count, added_count);
}

/* ---- Discovery ---- */

static test_relay *open_discoverable_relay(const char *address) {
    netns_enter("server");
    test_relay *server = configure_relay(address, NULL);
    server->settings.discovery = true;
    ck_assert(open_relay(server));
    return server;
}

static bt_os_socket open_query_socket(const char *address) {
    const bt_address local = parse_address(address, 0);
    bt_os_socket socket;
    netns_enter("player");
    ck_assert_int_eq(bt_os_udp_open(&local, BT_OS_UDP_BROADCAST, &socket), BT_OS_OK);
    return socket;
}

/* Broadcasts if `ip` is NULL. Then runs the relays once, in the server's namespace. */
static void send_query(bt_os_socket socket, const char *ip) {
    uint8_t packet[BT_PACKET_MAX_BYTES];
    const size_t size = bt_discovery_query_encode(&(bt_discovery_query){0}, packet);
    const bt_address to = parse_address(ip ? ip : "::", BT_DEFAULT_DISCOVERY_PORT);
    netns_enter("player");
    bt_os_interface interfaces[BT_OS_MAX_INTERFACES];
    if (ip) bt_os_udp_send(socket, &to, packet, size);
    else
        bt_os_udp_broadcast(socket, interfaces, bt_os_list_interfaces(interfaces), to.port,
                            (bt_span){packet, size});
    netns_enter("server");
    run_relays_once();
}

static bool has_response(const test_relay *server, bt_os_socket socket, bt_address *from) {
    bt_os_datagram datagram;
    bt_discovery_response response;
    while (bt_os_udp_receive(socket, &datagram, 1)) {
        ck_assert(bt_discovery_response_decode((bt_span){datagram.data, datagram.size}, &response));
        *from = datagram.remote;
        if (response.port == server->port) return true;
    }
    return false;
}

/* Broadcasts queries until `server` responds, and returns the source address of the response. */
static const char *discover_relay(const test_relay *server, bt_os_socket socket) {
    static char text[BT_ADDRESS_TEXT_BYTES];
    bt_address from;
    REPEAT_UNTIL(has_response(server, socket, &from),
                 (send_query(socket, NULL), sleep_poll_interval()));
    bt_address_format_ip(&from, text);
    return text;
}

TEST(relays_sharing_discovery_port_respond_from_own_address_on_new_interface) {
    const test_relay *wildcard_relay = open_discoverable_relay(NULL),
                     *bound_relay = open_discoverable_relay("10.0.0.9");
    netns_create_link("lan", "server", "10.0.0.1/24", "player", "10.0.0.2/24");
    run_shell("ip address add 10.0.0.9/24 dev lan");
    const bt_os_socket socket = open_query_socket("0.0.0.0");
    ck_assert_str_eq(discover_relay(wildcard_relay, socket), "10.0.0.1");
    ck_assert_str_eq(discover_relay(bound_relay, socket), "10.0.0.9");
}

TEST(discovery_responds_to_link_local_query_from_ipv6_listen_address) {
    netns_create_link("lan", "server", NULL, "player", NULL);
    run_shell("ip address add fd00::1/64 dev lan nodad");
    const test_relay *server = open_discoverable_relay("fd00::1");
    ck_assert_str_eq(discover_relay(server, open_query_socket("::")), "fd00::1");
}

TEST_EACH(discovery_drops_query_from_unbound_interface_or_off_link_source, 2) {
    netns_create_link("lan", "server", "10.0.0.1/24", "player", "10.0.0.2/24");
    run_shell("ip route add default via 10.0.0.2");
    const test_relay *server = open_discoverable_relay(_i ? NULL : "127.0.0.1");
    netns_enter("player");
    run_shell("ip address add 10.9.9.9/32 dev lo");
    const bt_os_socket socket = open_query_socket(_i ? "10.9.9.9" : "10.0.0.2");
    REPEAT_UNTIL(server->stats->drops[BT_IO_DROP_DISCOVERY_OFF_LINK] > 0,
                 (send_query(socket, "10.0.0.1"), sleep_poll_interval()));
    ck_assert_uint_eq(server->stats->discovery_answers, 0);
}

TEST(discovery_is_off_by_default_and_rate_limits_only_the_flooding_client) {
    netns_create_link("lan", "player", "10.0.0.2/24", "server", "10.0.0.1/24");
    run_shell("ip address add 10.0.0.3/24 dev lan");
    const bt_os_socket flooder = open_query_socket("10.0.0.2"),
                       other_client = open_query_socket("10.0.0.3");
    netns_enter("server");
    test_relay *server = configure_relay(NULL, NULL);
    ck_assert(open_relay(server));
    ck_assert_str_eq(run_shell("ss -Huan sport = %d", BT_DEFAULT_DISCOVERY_PORT), "");

    server->settings.discovery = true;
    ck_assert(bt_io_configure(server->io, &server->relay, &server->settings, &server->failure));
    REPEAT_UNTIL(server->stats->drops[BT_IO_DROP_DISCOVERY_RATE] > 0,
                 send_query(flooder, "10.0.0.1"));
    send_query(other_client, "10.0.0.1");
    bt_address from;
    RUN_UNTIL(has_response(server, other_client, &from));
}

/* ---- The embedded relay's options ---- */

TEST(embedded_relay_rejects_invalid_options) {
    const baton_relay_options invalid_options[] = {
        {.listen = ""},
        {.listen = "localhost"},
        {.listen = "127.0.0.1:80"},
        {.listen = "::1", .name = "a name that is a little too long."},
        {.listen = "::1", .public_address = "example.org:0"},
        {.listen = "::1", .public_address = "example.org/room"}};
    netns_enter("server");
    for (size_t i = 0; i < COUNT_OF(invalid_options); i++) {
        baton_relay *relay;
        ck_assert_int_eq(baton_relay_start(&invalid_options[i], &relay), BATON_BAD_ARGUMENT);
        ck_assert_ptr_null(relay);
    }
}

TEST_EACH(embedded_relay_url_uses_loopback_or_else_first_listen_address, 2) {
    netns_create_link("lan", "player", "10.0.0.2/24", "server", "10.0.0.1/24");
    netns_enter("server");
    baton_relay_options options = {.listen = _i ? "10.0.0.1" : " 10.0.0.1, [::1] ",
                                   .public_address = "example.org:7"};
    const size_t descriptors = process_count_descriptors(getpid());
    baton_relay *relay, *second;
    ck_assert_int_eq(baton_relay_start(&options, &relay), BATON_OK);
    options.port = baton_relay_port(relay);
    ck_assert_int_eq(baton_relay_start(&options, &second), BATON_PORT_IN_USE);

    const game *host = HOST(.url = baton_relay_url(relay));
    ck_assert_str_eq(host->status.relay_address,
                     format_text("%s:%u", _i ? "10.0.0.1" : "[::1]", options.port));
    ck_assert_ptr_nonnull(strstr(host->invite, "//example.org:7/"));
    game_close_all();
    baton_relay_stop(relay);
    ck_assert_uint_eq(process_count_descriptors(getpid()), descriptors);
}

TEST(datagrams_dropped_at_full_receive_buffer_are_counted) {
    enum { DATAGRAM_COUNT = 2 * BT_OS_UDP_SERVER_BUFFER_BYTES / BT_PACKET_MAX_BYTES };
    test_relay *server = configure_relay("127.0.0.1", NULL);
    ck_assert(open_relay(server));
    ck_assert_uint_gt(server->stats->udp_buffers.receive_bytes, 0);

    const bt_address local = parse_address("127.0.0.1", 0),
                     remote = parse_address("127.0.0.1", server->port);
    const uint8_t packet[BT_PACKET_MAX_BYTES] = {UINT8_MAX};
    bt_os_socket socket;
    ck_assert_int_eq(bt_os_udp_open(&local, 0, &socket), BT_OS_OK);
    for (int i = 0; i < DATAGRAM_COUNT; i++) bt_os_udp_send(socket, &remote, packet, sizeof packet);
    bt_os_socket_close(socket);

    const bt_relay_stats *relay_stats = bt_relay_get_stats(bt_io_get_relay(server->io));
    const uint64_t *dropped_count = &server->stats->drops[BT_IO_DROP_UDP_OVERFLOW];
    REPEAT_UNTIL(*dropped_count + relay_stats->packets_received == DATAGRAM_COUNT,
                 run_relays_once());
    ck_assert_uint_gt(*dropped_count, 0);
    bt_io_close(server->io);
}
