/* Sockets, polling and threads, on loopback. */
#include "common/os/interfaces.h"
#include "common/os/poll.h"
#include "common/os/resolve.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "common/os/thread.h"
#include "common/os/udp.h"
#include "tests/harness.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

enum { FAMILIES = 2 };

static bt_os_datagram datagrams[BT_OS_BATCH_DATAGRAMS];

static void wait_for_events(bt_os_socket socket, unsigned events) {
    bt_os_watch watch = {socket, events, 0};
    if (!bt_os_poll(&watch, 1, BT_NEVER)) ck_abort_msg("bt_os_poll returned with no socket ready");
}

/* Stores the bound port in *address. */
static bt_os_socket open_udp(bt_address *address, unsigned options) {
    bt_os_socket socket;
    ck_assert_int_eq(bt_os_udp_open(address, options, &socket), BT_OS_OK);
    ck_assert(bt_os_socket_get_address(socket, address));
    return socket;
}

static void receive_datagrams(bt_os_socket socket, size_t count) {
    for (size_t done = 0; done < count;) {
        wait_for_events(socket, BT_OS_READABLE);
        done += bt_os_udp_receive(socket, datagrams + done, count - done);
    }
}

/* ---- UDP ---- */

TEST_EACH(udp_batch_reports_both_addresses_and_continues_after_send_error, FAMILIES) {
    bt_address source = bt_address_loopback(_i), destination = source;
    const bt_os_socket sender = open_udp(&source, 0),
                       receiver = open_udp(&destination, BT_OS_UDP_PACKET_INFO);
    for (uint8_t i = 0; i < 4; i++)
        datagrams[i] =
            (bt_os_datagram){.remote = destination, .size = BT_PACKET_MAX_BYTES, .data = {i}};
    datagrams[1].remote.port = 0;
    ck_assert_uint_eq(bt_os_udp_send_batch(sender, datagrams, 4), 3);

    receive_datagrams(receiver, 3);
    destination.port = 0;
    ck_assert(datagrams[0].data[0] == 0 && datagrams[1].data[0] == 2 && datagrams[2].data[0] == 3);
    ck_assert_uint_eq(datagrams[2].size, BT_PACKET_MAX_BYTES);
    ck_assert(bt_address_equal(&datagrams[2].remote, &source));
    ck_assert(bt_address_equal(&datagrams[2].local, &destination));
    ck_assert_uint_ne(datagrams[2].interface_index, 0);
    ck_assert_uint_eq(bt_os_udp_receive(receiver, datagrams, 1), 0);
}

TEST(udp_receive_reports_oversized_datagram_as_empty) {
    const uint8_t packet[BT_PACKET_MAX_BYTES + 1] = {0};
    bt_address self = bt_address_loopback(true);
    const bt_os_socket socket = open_udp(&self, 0);
    ck_assert(bt_os_udp_send(socket, &self, packet, sizeof packet));
    datagrams[0].size = 1;
    receive_datagrams(socket, 1);
    ck_assert_uint_eq(datagrams[0].size, 0);
}

TEST(udp_open_returns_in_use_unless_both_sockets_are_shared) {
    bt_address address = bt_address_loopback(true);
    bt_os_socket second;
    open_udp(&address, BT_OS_UDP_SHARED);
    ck_assert_int_eq(bt_os_udp_open(&address, 0, &second), BT_OS_IN_USE);
    ck_assert_int_eq(second, BT_OS_NO_SOCKET);
    open_udp(&address, BT_OS_UDP_SHARED);
}

TEST_EACH(loopback_is_listed_resolved_and_selected_as_source, FAMILIES) {
    bt_address loopback = bt_address_loopback(_i), found[2];
    bt_os_interface interfaces[BT_OS_MAX_INTERFACES];
    const size_t count = bt_os_list_interfaces(interfaces);
    size_t i = 0;
    while (i < count && !bt_address_equal(&interfaces[i].range.address, &loopback)) i++;
    ck_assert(i < count && !interfaces[i].is_multi_access);
    ck_assert_uint_eq(interfaces[i].range.prefix_bits,
                      _i ? BT_IPV4_OFFSET_BITS + 8 : BT_ADDRESS_BITS);

    const char *text = _i ? "127.0.0.1" : "::1";
    ck_assert_uint_eq(bt_os_resolve(text, 9, _i ? BT_OS_IPV6 : BT_OS_IPV4, found, 2), 0);
    ck_assert_uint_eq(bt_os_resolve(text, 9, BT_OS_ANY_FAMILY, found, 2), 1);
    ck_assert_uint_eq(found[0].port, 9);
    ck_assert(bt_os_udp_get_source_address(&found[0], &found[1]));
    ck_assert(bt_address_equal(&found[1], &loopback));
}

/* ---- TCP ---- */

static bt_os_socket open_listener(bt_address *address) {
    bt_os_socket listener;
    ck_assert_int_eq(bt_os_tcp_listen(address, &listener), BT_OS_OK);
    ck_assert(bt_os_socket_get_address(listener, address));
    return listener;
}

static void connect_pair(bool ipv4, bt_os_stream *client, bt_os_stream *server) {
    bt_address address = bt_address_loopback(ipv4);
    const bt_os_socket listener = open_listener(&address);
    ck_assert_int_eq(bt_os_stream_connect(&address, client), BT_OS_OK);
    wait_for_events(listener, BT_OS_READABLE);
    ck_assert_int_eq(bt_os_stream_accept(listener, server, &address), BT_OS_OK);
    bt_os_socket_close(listener);
}

/* Each packet is filled with its number. */
/* NOLINTNEXTLINE(readability-non-const-parameter): it is a bt_packet_fn */
static void count_packet(void *context, uint8_t *packet, size_t size) {
    size_t *count = context;
    if (size != BT_PACKET_MAX_BYTES || packet[0] != (uint8_t)*count || packet[size - 1] != *packet)
        ck_abort_msg("packet %zu is corrupt", *count);
    ++*count;
}

static bool queue_packet(bt_os_stream *stream, size_t number) {
    uint8_t packet[BT_PACKET_MAX_BYTES];
    memset(packet, (uint8_t)number, sizeof packet);
    return bt_os_stream_queue(stream, packet, sizeof packet);
}

TEST_EACH(tcp_stream_bounds_its_buffer_and_drops_whole_packets_when_unread, FAMILIES) {
    bt_os_stream client, server;
    size_t queued = 0, received = 0;
    const int receive_buffer = 32 * 1024;
    connect_pair(_i, &client, &server);
    setsockopt((int)client.socket, SOL_SOCKET, SO_RCVBUF, &receive_buffer, sizeof receive_buffer);
    for (int i = 0; i < 10000; i++) queued += queue_packet(&server, queued);
    ck_assert_uint_gt(queued, BT_SYNC_WINDOW_MAX_TICKS);
    ck_assert_uint_lt(queued * BT_PACKET_MAX_BYTES, 256 * 1024UL);

    while (received < queued) {
        bt_os_stream_flush(&server);
        wait_for_events(client.socket, BT_OS_READABLE);
        ck_assert_int_ne(bt_os_stream_receive(&client, count_packet, &received), BT_OS_FAILED);
    }
    bt_os_stream_close(&client);
    bt_os_stream_close(&server);
}

TEST(tcp_stream_fails_without_sigpipe_when_peer_has_closed) {
    bt_os_stream client, server;
    connect_pair(true, &client, &server);
    bt_os_stream_close(&server);
    while (bt_os_stream_flush(&client) != BT_OS_FAILED) queue_packet(&client, 0);
    ck_assert(!queue_packet(&client, 0));
    bt_os_stream_close(&client);
}

TEST(tcp_stream_fails_when_connection_is_refused) {
    bt_address address = bt_address_loopback(true);
    bt_os_stream client;
    size_t received = 0;
    const int bound = socket(AF_INET, SOCK_STREAM, 0); /* reserves a port without listening on it */
    const struct sockaddr_in native = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {0}};
    ck_assert_int_eq(bind(bound, (const struct sockaddr *)&native, sizeof native), 0);
    ck_assert(bt_os_socket_get_address(bound, &address));

    ck_assert_int_eq(bt_os_stream_connect(&address, &client), BT_OS_OK);
    wait_for_events(client.socket, BT_OS_READABLE);
    ck_assert_int_eq(bt_os_stream_receive(&client, count_packet, &received), BT_OS_FAILED);
    bt_os_stream_close(&client);
}

TEST(tcp_stream_sets_nodelay_and_cloexec_on_both_ends) {
    bt_os_stream streams[2];
    connect_pair(true, &streams[0], &streams[1]);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        int no_delay = 0;
        socklen_t size = sizeof no_delay;
        getsockopt((int)streams[i].socket, IPPROTO_TCP, TCP_NODELAY, &no_delay, &size);
        ck_assert(no_delay);
        ck_assert_int_eq(fcntl((int)streams[i].socket, F_GETFD), FD_CLOEXEC);
    }
}

/* ---- Polling and threads ---- */

TEST(poll_blocks_until_deadline_when_no_socket_is_ready) {
    bt_os_watch watch = {BT_OS_NO_SOCKET, BT_OS_READABLE, BT_OS_READABLE};
    const bt_time deadline = bt_os_get_time() + 1500;
    ck_assert(!bt_os_poll(&watch, 1, deadline));
    ck_assert_uint_ge(bt_os_get_time(), deadline);
    ck_assert_uint_eq(watch.ready, 0);
}

static void wake_if_signals_blocked(void *waker) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    if (sigismember(&blocked, SIGINT)) bt_os_waker_wake(waker);
}

TEST(thread_blocks_signals_and_waker_stays_readable_until_cleared) {
    bt_os_waker waker;
    ck_assert(bt_os_waker_open(&waker));
    bt_os_watch watch = {waker.socket, BT_OS_READABLE, 0};
    bt_os_thread_join(bt_os_thread_start(wake_if_signals_blocked, &waker));
    ck_assert(bt_os_poll(&watch, 1, 0) && bt_os_poll(&watch, 1, 0));

    for (int i = 0; i < 2000; i++) bt_os_waker_wake(&waker); /* overflows the socket buffer */
    bt_os_waker_clear(&waker);
    ck_assert(!bt_os_poll(&watch, 1, 0));
    bt_os_waker_close(&waker);
}
