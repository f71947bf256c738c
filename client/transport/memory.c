/* The client's transport to an in-memory relay: a datagram path without a socket. */
#include "client/transport/memory.h"

static bt_os_status open_path(void *self, const bt_path *path) {
    ((bt_client_memory *)self)->path = *path;
    return BT_OS_OK;
}

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    const bt_client_memory *memory = self;
    (void)path;
    memory->link->send_packet(memory->endpoint, packet);
}

static bt_time flush_output(void *self, bt_time now) {
    (void)self;
    (void)now;
    return BT_NEVER;
}

static void destroy(void *self) {
    const bt_client_memory *memory = self;
    memory->link->close_endpoint(memory->endpoint);
}

static bool receive_packets(void *self, const bt_transport_listener *listener, bt_time now) {
    const bt_client_memory *memory = self;
    uint8_t packet[BT_PACKET_MAX_BYTES];
    for (size_t size; (size = memory->link->receive_packet(memory->endpoint, packet)) > 0;)
        listener->on_packet(listener->context, &memory->path, packet, size, now);
    return false;
}

bool bt_client_memory_open(bt_client_memory *memory, const bt_memory_handle *relay,
                           bt_client_transport *transport) {
    static const bt_transport_info info = {.name = "memory",
                                           .max_packet_bytes = BT_PACKET_MAX_BYTES};
    static const bt_client_transport_ops ops = {
        {.send_packet = send_packet, .flush_output = flush_output, .destroy = destroy},
        .open_path = open_path,
        .receive_packets = receive_packets};
    memory->endpoint = relay->link->open_endpoint(relay->relay);
    if (!memory->endpoint) return false;
    memory->link = relay->link;
    *transport = (bt_client_transport){&info, &ops, memory};
    return true;
}
