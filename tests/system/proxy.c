/* A UDP proxy on 127.0.0.1 with seeded packet loss and NAT rebinding. */
#include "tests/system/proxy.h"

#include "common/os/poll.h"
#include "common/os/system.h"
#include "common/os/udp.h"
#include "tests/random.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CLIENTS = 128, MAX_DELAYED_PACKETS = 256 };

#define POLL_INTERVAL_US BT_MS(10) /* for changes to the shared struct */

typedef struct proxy_loop {
    proxy *shared;
    bt_address relay;
    double loss;
    uint64_t seed;
    bt_address clients[MAX_CLIENTS];
    bt_os_watch watches[1 + MAX_CLIENTS]; /* the listener, then each client's upstream socket */
    size_t delayed_start, delayed_end;
    struct delayed_packet {
        bt_time send_time;
        size_t client;
        bt_os_datagram datagram;
    } delayed[MAX_DELAYED_PACKETS]; /* a ring */
} proxy_loop;

static bt_os_watch open_socket(unsigned source) {
    const bt_address local = bt_address_from_ipv4((uint8_t[]){127, 0, 0, (uint8_t)source});
    bt_os_watch watch = {.events = BT_OS_READABLE};
    if (bt_os_udp_open(&local, BT_OS_UDP_SERVER, &watch.socket) != BT_OS_OK) abort();
    return watch;
}

static void forward_packet(proxy_loop *loop, size_t watch, const bt_address *to,
                           const bt_os_datagram *datagram) {
    if (random_chance(&loop->seed, loop->loss)) loop->shared->lost++;
    else
        loop->shared->passed +=
            bt_os_udp_send(loop->watches[watch].socket, to, datagram->data, datagram->size);
}

static void forward_to_relay(proxy_loop *loop, const bt_os_datagram *datagram) {
    proxy *shared = loop->shared;
    size_t client = 0;
    while (client < shared->clients && !bt_address_equal(&loop->clients[client], &datagram->remote))
        client++;
    if (client == MAX_CLIENTS) abort();
    if (client == shared->clients) {
        loop->clients[client] = datagram->remote;
        loop->watches[1 + client] = open_socket(shared->source);
        shared->clients++;
    }
    if (shared->sample_size == 0) {
        memcpy(shared->sample, datagram->data, datagram->size);
        shared->sample_size = datagram->size;
    }
    forward_packet(loop, 1 + client, &loop->relay, datagram);
}

static void send_due_packets(proxy_loop *loop) {
    for (; loop->delayed_start < loop->delayed_end; loop->delayed_start++) {
        const struct delayed_packet *packet =
            &loop->delayed[loop->delayed_start % MAX_DELAYED_PACKETS];
        if (packet->send_time > bt_os_get_time()) return;
        forward_packet(loop, 0, &loop->clients[packet->client], &packet->datagram);
    }
}

static void forward_to_client(proxy_loop *loop, size_t client, const bt_os_datagram *datagram) {
    if (loop->delayed_end - loop->delayed_start == MAX_DELAYED_PACKETS) return;
    loop->delayed[loop->delayed_end++ % MAX_DELAYED_PACKETS] = (struct delayed_packet){
        bt_os_get_time() + BT_MS(loop->shared->response_delay_ms), client, *datagram};
    send_due_packets(loop);
}

static void rebind_clients(proxy_loop *loop) {
    for (size_t i = 1; i <= loop->shared->clients; i++) {
        const bt_os_socket old_socket = loop->watches[i].socket;
        loop->watches[i] = open_socket(loop->shared->source);
        bt_os_socket_close(old_socket);
    }
    loop->shared->moves_done++;
}

static _Noreturn void run_proxy(proxy_loop *loop) {
    proxy *shared = loop->shared;
    bt_address listen_address;
    loop->watches[0] = open_socket(1);
    bt_os_socket_get_address(loop->watches[0].socket, &listen_address);
    shared->port = listen_address.port;
    for (;;) {
        if (shared->moves_done != shared->moves) rebind_clients(loop);
        bt_os_poll(loop->watches, 1 + shared->clients, bt_os_get_time() + POLL_INTERVAL_US);
        send_due_packets(loop);
        for (size_t i = 0; i <= shared->clients; i++) {
            bt_os_datagram datagram;
            while (loop->watches[i].ready &&
                   bt_os_udp_receive(loop->watches[i].socket, &datagram, 1)) {
                if (i == 0) forward_to_relay(loop, &datagram);
                else forward_to_client(loop, i - 1, &datagram);
            }
        }
    }
}

proxy *proxy_start(unsigned relay_port, double loss, uint64_t seed) {
    proxy_loop loop = {.shared = allocate_shared_memory(sizeof(proxy)),
                       .relay = bt_address_loopback(true),
                       .loss = loss,
                       .seed = seed};
    loop.relay.port = (uint16_t)relay_port;
    loop.shared->source = 1;
    if (process_fork() == 0) run_proxy(&loop);
    WAIT_UNTIL(loop.shared->port);
    return loop.shared;
}

const char *proxy_get_url(const proxy *instance) {
    return format_text("127.0.0.1:%u", instance->port);
}
