/* The client's TCP transport: one connection per path, opened on demand. */
#include "client/transport/tcp.h"

#include "common/os/tcp.h"

#include <stdlib.h>

typedef enum connection_state {
    OPEN,
    CONNECT_FAILED, /* has no socket; the next receive_packets reports it */
    CLOSING         /* close_path may be called during a read, so flush_output frees it */
} connection_state;

struct bt_client_tcp_connection {
    connection_state state;
    bt_os_status connect_status;
    bt_path path;
    bt_os_stream stream;
};

static bt_client_tcp_connection *find_connection(const bt_client_tcp *tcp, const bt_path *path) {
    for (size_t i = 0; i < tcp->connection_count; i++) {
        bt_client_tcp_connection *connection = tcp->connections[i];
        if (connection->state != CLOSING && bt_path_equal(&connection->path, path))
            return connection;
    }
    return NULL;
}

static void remove_connection(bt_client_tcp *tcp, size_t index) {
    bt_os_stream_close(&tcp->connections[index]->stream);
    free(tcp->connections[index]);
    tcp->connections[index] = tcp->connections[--tcp->connection_count];
}

static bt_os_status open_path(void *self, const bt_path *path) {
    bt_client_tcp *tcp = self;
    bt_client_tcp_connection *connection = find_connection(tcp, path);
    if (connection) return connection->connect_status;
    if (tcp->connection_count == BT_CLIENT_TCP_MAX_CONNECTIONS) return BT_OS_FAILED;
    connection = calloc(1, sizeof *connection);
    if (!connection) return BT_OS_FAILED;
    connection->path = *path;
    connection->connect_status = bt_os_stream_connect(&path->remote, &connection->stream);
    if (connection->connect_status != BT_OS_OK) {
        connection->state = CONNECT_FAILED;
        connection->stream = (bt_os_stream){.socket = BT_OS_NO_SOCKET};
    }
    tcp->connections[tcp->connection_count++] = connection;
    return connection->connect_status;
}

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    bt_client_tcp_connection *connection = find_connection(self, path);
    if (connection && connection->state == OPEN)
        bt_os_stream_queue(&connection->stream, packet.data, packet.size);
}

static void close_path(void *self, const bt_path *path) {
    bt_client_tcp_connection *connection = find_connection(self, path);
    if (connection) connection->state = CLOSING;
}

static bt_time flush_output(void *self, bt_time now) {
    bt_client_tcp *tcp = self;
    bt_time deadline = BT_NEVER;
    for (size_t i = tcp->connection_count; i-- > 0;) {
        bt_client_tcp_connection *connection = tcp->connections[i];
        /* The next read reports a write error, after any close message that is still unread. */
        if (connection->stream.socket != BT_OS_NO_SOCKET) bt_os_stream_flush(&connection->stream);
        if (connection->state == CONNECT_FAILED) deadline = now;
        else if (connection->state == CLOSING) remove_connection(tcp, i);
    }
    return deadline;
}

typedef struct read_context {
    const bt_transport_listener *listener;
    bt_path path;
    bt_time now;
} read_context;

static void deliver_packet(void *argument, uint8_t *packet, size_t size) {
    const read_context *context = argument;
    const bt_transport_listener *listener = context->listener;
    listener->on_packet(listener->context, &context->path, packet, size, context->now);
}

static bool read_connection(bt_client_tcp *tcp, size_t index, const bt_transport_listener *listener,
                            bt_time now) {
    bt_client_tcp_connection *connection = tcp->connections[index];
    read_context context = {listener, connection->path, now};
    const bt_os_status status =
        connection->state == OPEN
            ? bt_os_stream_receive(&connection->stream, deliver_packet, &context)
            : BT_OS_FAILED;
    if (status != BT_OS_FAILED || connection->state == CLOSING) return status == BT_OS_OK;
    remove_connection(tcp, index);
    listener->on_path_closed(listener->context, &context.path, now);
    return false;
}

static bool receive_packets(void *self, const bt_transport_listener *listener, bt_time now) {
    bt_client_tcp *tcp = self;
    bool has_more = false;
    for (size_t i = tcp->connection_count; i-- > 0;)
        has_more |= read_connection(tcp, i, listener, now);
    return has_more;
}

static size_t get_watches(const void *self, bt_os_watch *watches) {
    const bt_client_tcp *tcp = self;
    for (size_t i = 0; i < tcp->connection_count; i++) {
        const bt_os_stream *stream = &tcp->connections[i]->stream;
        const unsigned events = BT_OS_READABLE | (stream->unsent_size ? BT_OS_WRITABLE : 0);
        watches[i] = (bt_os_watch){stream->socket, events, 0};
    }
    return tcp->connection_count;
}

static bool get_local_address(const void *self, const bt_path *path, bt_address *address) {
    const bt_client_tcp_connection *connection = find_connection(self, path);
    return connection && bt_os_socket_get_address(connection->stream.socket, address);
}

static void destroy_transport(void *self) {
    bt_client_tcp *tcp = self;
    while (tcp->connection_count > 0) remove_connection(tcp, 0);
}

bt_client_transport bt_client_tcp_init(bt_client_tcp *tcp) {
    static const bt_transport_info info = {"TCP", BT_PACKET_MAX_BYTES, .has_connection = true,
                                           .is_reliable = true};
    static const bt_client_transport_ops ops = {
        .base = {send_packet, close_path, flush_output, destroy_transport},
        .open_path = open_path,
        .receive_packets = receive_packets,
        .get_watches = get_watches,
        .get_local_address = get_local_address};
    *tcp = (bt_client_tcp){0};
    return (bt_client_transport){&info, &ops, tcp};
}
