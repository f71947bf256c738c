/* The client's UDP transport: one socket per address family, opened on demand. */
#include "client/transport/udp.h"

#include "common/os/udp.h"

enum {
    BATCH_DATAGRAMS = 16,
    /* A socket that sent none of the last IDLE_PACKET_COUNT packets has lost the connector's race.
     * It is closed, because reading it costs a system call in every frame. */
    IDLE_PACKET_COUNT = 128
};

static bt_os_socket get_socket(const bt_client_udp *udp, const bt_path *path) {
    return udp->sockets[bt_address_is_ipv4(&path->remote)].socket;
}

static void close_socket(bt_client_udp_socket *entry) {
    bt_os_socket_close(entry->socket);
    entry->socket = BT_OS_NO_SOCKET;
}

static bt_os_status open_path(void *self, const bt_path *path) {
    bt_client_udp *udp = self;
    const bool is_ipv4 = bt_address_is_ipv4(&path->remote);
    bt_client_udp_socket *entry = &udp->sockets[is_ipv4];
    entry->last_use = *udp->total_packets_sent;
    if (entry->socket != BT_OS_NO_SOCKET) return BT_OS_OK;
    const bt_address wildcard = bt_address_any(is_ipv4);
    return bt_os_udp_open(&wildcard, 0, &entry->socket);
}

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    const bt_os_socket socket = get_socket(self, path);
    if (socket != BT_OS_NO_SOCKET) bt_os_udp_send(socket, &path->remote, packet.data, packet.size);
}

/* A path has no state of its own. */
static void close_path(void *self, const bt_path *path) {
    (void)self;
    (void)path;
}

/* send_packet queues nothing. */
static bt_time flush_output(void *self, bt_time now) {
    (void)self;
    (void)now;
    return BT_NEVER;
}

static bool receive_batch(const bt_client_udp *udp, bt_os_socket socket,
                          const bt_transport_listener *listener, bt_time now) {
    bt_os_datagram batch[BATCH_DATAGRAMS];
    const size_t count = bt_os_udp_receive(socket, batch, BATCH_DATAGRAMS);
    for (size_t i = 0; i < count; i++) {
        const bt_path path = {.remote = batch[i].remote, .transport_index = udp->transport_index};
        listener->on_packet(listener->context, &path, batch[i].data, batch[i].size, now);
    }
    return count == BATCH_DATAGRAMS;
}

static bool receive_packets(void *self, const bt_transport_listener *listener, bt_time now) {
    bt_client_udp *udp = self;
    bool has_more = false;
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++) {
        bt_client_udp_socket *entry = &udp->sockets[i];
        if (entry->socket == BT_OS_NO_SOCKET) continue;
        if (*udp->total_packets_sent - entry->last_use > IDLE_PACKET_COUNT) close_socket(entry);
        else has_more |= receive_batch(udp, entry->socket, listener, now);
    }
    return has_more;
}

static size_t get_watches(const void *self, bt_os_watch *watches) {
    const bt_client_udp *udp = self;
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++)
        watches[i] = (bt_os_watch){udp->sockets[i].socket, BT_OS_READABLE, 0};
    return BT_FAMILY_COUNT;
}

static bool get_local_address(const void *self, const bt_path *path, bt_address *address) {
    bt_address bound_address;
    if (!bt_os_socket_get_address(get_socket(self, path), &bound_address) ||
        !bt_os_udp_get_source_address(&path->remote, address))
        return false;
    address->port = bound_address.port;
    return true;
}

static void destroy_transport(void *self) {
    bt_client_udp *udp = self;
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++) close_socket(&udp->sockets[i]);
}

bt_client_transport bt_client_udp_init(bt_client_udp *udp, uint32_t transport_index,
                                       const uint64_t *total_packets_sent) {
    static const bt_transport_info info = {"UDP", BT_PACKET_MAX_BYTES, .can_migrate = true};
    static const bt_client_transport_ops ops = {
        .base = {send_packet, close_path, flush_output, destroy_transport},
        .open_path = open_path,
        .receive_packets = receive_packets,
        .get_watches = get_watches,
        .get_local_address = get_local_address};
    *udp = (bt_client_udp){.transport_index = transport_index,
                           .total_packets_sent = total_packets_sent};
    for (size_t i = 0; i < BT_FAMILY_COUNT; i++) udp->sockets[i].socket = BT_OS_NO_SOCKET;
    return (bt_client_transport){&info, &ops, udp};
}
