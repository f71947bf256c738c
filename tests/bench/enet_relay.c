/* The baseline: an ENet relay that forwards input to the master and full states to the others.
 *
 *     enet-relay HOSTS ROOMS MEMBERS_PER_ROOM
 *
 * Room n is on host n % HOSTS. It prints the hosts' ports, all on 127.0.0.1. */
#include "tests/bench/enet_protocol.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { SERVICE_INTERVAL_MS = 100, READY_MAX = 64, BUFFER_BYTES = 1 << 22 };

static ENetPeer *(*rooms)[MAX_MEMBERS];
static size_t room_count, member_count;

static void forward_packet(const ENetEvent *event) {
    const size_t index = (size_t)((ENetPeer **)event->peer->data - rooms[0]);
    ENetPeer **members = rooms[index / MAX_MEMBERS];
    const bool from_master = index % MAX_MEMBERS == 0;
    /* ENet packets are reference-counted, so all recipients share one. */
    for (size_t i = from_master; i < (from_master ? member_count : 1); i++)
        if (members[i]) enet_peer_send(members[i], event->channelID, event->packet);
    if (event->packet->referenceCount == 0) enet_packet_destroy(event->packet);
}

static void handle_event(const ENetEvent *event) {
    ENetPeer **member = event->peer->data;
    if (event->type == ENET_EVENT_TYPE_RECEIVE) {
        forward_packet(event);
    } else if (event->type == ENET_EVENT_TYPE_CONNECT) {
        if (event->data / MAX_MEMBERS >= room_count) abort();
        event->peer->data = member = &rooms[event->data / MAX_MEMBERS][event->data % MAX_MEMBERS];
        *member = event->peer;
        disable_throttle(event->peer);
    } else if (member && *member == event->peer) {
        *member = NULL;
    }
}

/* enet_host_service drains the socket; the remaining events need no system call. */
static void service_host(ENetHost *host) {
    ENetEvent event;
    for (int more = enet_host_service(host, &event, 0); more > 0;
         more = enet_host_check_events(host, &event))
        handle_event(&event);
    enet_host_flush(host);
}

static ENetHost *open_host(int poller, size_t peers) {
    const ENetAddress any_port = {ENET_HOST_TO_NET_32(INADDR_LOOPBACK), 0};
    ENetHost *host = enet_host_create(&any_port, peers, CHANNELS, 0, 0);
    if (!host) abort();
    enet_socket_set_option(host->socket, ENET_SOCKOPT_RCVBUF, BUFFER_BYTES);
    epoll_ctl(poller, EPOLL_CTL_ADD, host->socket, &(struct epoll_event){EPOLLIN, {host}});
    return host;
}

int main(int argc, char **argv) {
    if (argc != 4 || enet_initialize() != 0) return EXIT_FAILURE;
    const size_t host_count = strtoul(argv[1], NULL, 10);
    room_count = strtoul(argv[2], NULL, 10);
    member_count = strtoul(argv[3], NULL, 10);
    rooms = calloc(room_count, sizeof *rooms);
    ENetHost **hosts = calloc(host_count, sizeof(ENetHost *));
    if (!rooms || !hosts) abort();

    const int poller = epoll_create1(0);
    for (size_t i = 0; i < host_count; i++) {
        hosts[i] = open_host(poller, (room_count + host_count - 1) / host_count * member_count);
        printf("%u%c", hosts[i]->address.port, i + 1 < host_count ? ',' : '\n');
    }
    fflush(stdout);

    for (uint32_t last_service_ms = 0;;) {
        struct epoll_event ready[READY_MAX];
        const int count = epoll_wait(poller, ready, READY_MAX, SERVICE_INTERVAL_MS);
        for (int i = 0; i < count; i++) service_host(ready[i].data.ptr);
        if (enet_time_get() - last_service_ms < SERVICE_INTERVAL_MS) continue;
        last_service_ms = enet_time_get(); /* runs the timers of hosts that receive nothing */
        for (size_t i = 0; i < host_count; i++)
            if (last_service_ms - hosts[i]->serviceTime >= SERVICE_INTERVAL_MS)
                service_host(hosts[i]);
    }
}
