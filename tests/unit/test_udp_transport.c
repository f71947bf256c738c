/* The send and receive order of the relay's UDP transport. The relay core is stubbed, and sends are
 * only recorded. */
#include "common/wire/packet.h"
#include "server/io/udp_transport.h"
#include "tests/harness.h"

/* Makes the stub send `count` responses, to consecutive ports starting at first_port. */
typedef struct request {
    uint8_t type, count, first_port;
} request;

enum { MASTER_PORT = 200, SENT_MAX = 512, LOW_PRIORITY_DATAGRAMS = 40 };

static bt_io_context io_context;
static bt_udp_transport *udp;
static bt_transport transport;
static bt_io_watch *watched;
static bt_address address;
static bt_os_socket client;
static uint16_t sent_ports[SENT_MAX]; /* destination ports, in send order */
static size_t sent_count, send_call_count;

static void send_request(request r) {
    ck_assert(bt_os_udp_send(client, &address, (const uint8_t *)&r, sizeof r));
}

static void send_and_wait(request r) {
    send_request(r);
    ck_assert(bt_os_poll(&(bt_os_watch){watched->socket, BT_OS_READABLE, 0}, 1, BT_NEVER));
}

bool __wrap_bt_relay_receive(bt_relay *relay, const bt_path *path, uint8_t *packet, size_t size,
                             bt_time now);
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is that of bt_relay_receive
bool __wrap_bt_relay_receive(bt_relay *relay, const bt_path *path, uint8_t *packet, size_t size,
                             bt_time now) {
    (void)relay, (void)now;
    const request *r = (const request *)packet;
    bt_path destination = *path;
    for (destination.remote.port = r->first_port;
         destination.remote.port < r->first_port + r->count; destination.remote.port++)
        transport.ops->send_packet(transport.self, &destination, (bt_span){packet, size});
    return true;
}

size_t __wrap_bt_os_udp_send_batch(bt_os_socket socket, const bt_os_datagram *datagrams,
                                   size_t count);
size_t __wrap_bt_os_udp_send_batch(bt_os_socket socket, const bt_os_datagram *datagrams,
                                   size_t count) {
    (void)socket;
    send_call_count++;
    for (size_t i = 0; i < count; i++) sent_ports[sent_count++] = datagrams[i].remote.port;
    return count;
}

static bool record_watch(void *context, bt_io_watch *watch) {
    (void)context;
    if (!watched) watched = watch;
    return true;
}

static void open_sockets(void) {
    io_context.hooks.watch = record_watch;
    address = bt_address_loopback(true);
    ck_assert_int_eq(bt_os_udp_open(&address, 0, &client), BT_OS_OK);
    ck_assert_int_eq(bt_udp_transport_open(&io_context, &address, 0, &udp), BT_OS_OK);
    transport = bt_udp_transport_get_interface(udp);
    ck_assert(bt_os_socket_get_address(watched->socket, &address));
}

/* The low-priority socket starts unwatched, with a drain time of 0. */
static void run_iteration_and_close(bt_time now) {
    bt_watched_socket *socket = (bt_watched_socket *)watched;
    socket->on_ready(socket->owner, socket, BT_OS_READABLE, now);
    bt_udp_transport_run_slices(udp, now);
    transport.ops->flush_output(transport.self, now);
    transport.ops->destroy(transport.self);
}

static void process_requests(request first, request second) {
    open_sockets();
    send_request(first);
    send_and_wait(second);
    run_iteration_and_close(1);
    ck_assert_uint_eq(sent_count, (size_t)first.count + second.count);
}

static size_t find_sent_index(uint16_t port) {
    size_t index = 0;
    while (index < sent_count && sent_ports[index] != port) index++;
    return index;
}

TEST(each_response_takes_one_system_call) {
    process_requests((request){BT_PACKET_DATA, 15, 1}, (request){BT_PACKET_DATA, 1, MASTER_PORT});
    ck_assert_uint_eq(send_call_count, 2);
}

TEST_EACH(fan_outs_of_any_length_are_sent_complete_and_in_order, 40) {
    const uint8_t count = (uint8_t)(7 + 3 * _i);
    process_requests((request){BT_PACKET_DATA, count, 1},
                     (request){BT_PACKET_DATA, count, (uint8_t)(1 + count)});
    for (size_t i = 0; i < sent_count; i++) ck_assert_uint_eq(sent_ports[i], 1 + i);
}

TEST_EACH(urgent_datagram_waits_at_most_one_slice_unless_low_priority_is_starved, 3) {
    const struct {
        bt_time unread_us;
        size_t expected_index;
    } cases[] = {{BT_MS(1), 0}, {BT_MS(4), 8}, {BT_MS(10), LOW_PRIORITY_DATAGRAMS}};
    open_sockets();
    for (int i = 0; i < LOW_PRIORITY_DATAGRAMS; i++)
        send_request((request){BT_PACKET_LOW_PRIORITY_DATA, 1, 1});
    send_and_wait((request){BT_PACKET_DATA, 1, MASTER_PORT});
    run_iteration_and_close(cases[_i].unread_us);
    ck_assert_uint_eq(sent_count, LOW_PRIORITY_DATAGRAMS + 1);
    ck_assert_uint_eq(find_sent_index(MASTER_PORT), cases[_i].expected_index);
}

/* Only the second datagram has both the first byte and the size of the pattern. */
TEST(deferrable_datagram_is_read_without_a_wakeup_after_the_others) {
    enum { DEFERRABLE_BYTE = 23 };
    const uint8_t longer_request[sizeof(request) + 1] = {DEFERRABLE_BYTE, 1, 1};
    open_sockets();
    bt_udp_transport_defer_datagrams(udp,
                                     (bt_os_datagram_pattern){DEFERRABLE_BYTE, sizeof(request)});
    ck_assert(bt_os_udp_send(client, &address, longer_request, sizeof longer_request));
    send_request((request){DEFERRABLE_BYTE, 1, 3});
    send_and_wait((request){BT_PACKET_DATA, 1, 2});
    run_iteration_and_close(1);
    ck_assert_uint_eq(sent_count, 3);
    for (size_t i = 0; i < sent_count; i++) ck_assert_uint_eq(sent_ports[i], 1 + i);
}
