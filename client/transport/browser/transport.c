/* A page's WebRTC and WebSocket transports: one connection per path, opened on demand. */
#include "client/transport/browser/transport.h"

#include "client/transport/browser/socket.h"
#include "common/os/system.h"
#include "common/wire/web.h"

#include <stdlib.h>

#define URL_STAGGER_US BT_MS(300)
/* Browsers penalize a page whose connections fail often. */
#define MIN_RECONNECT_INTERVAL_US BT_MS(500)
/* Opening takes several round trips. Until this timeout, the core's reopening does not restart it.
 */
#define CONNECT_TIMEOUT_US BT_MS(3500)
/* bufferedAmount includes a recent burst even on a good link, so the limits exclude the bytes of
 * the current and the previous window. */
#define SEND_WINDOW_US BT_MS(25)

enum {
    /* A browser queues during an outage, and would deliver stale packets afterwards. */
    WEBRTC_MAX_BUFFERED_BYTES = 2500,
    WEBSOCKET_MAX_BUFFERED_BYTES = 16384,
    WEBRTC_SETUP_MS = 1200,
    BATCH_PACKETS = 16
};

typedef enum connection_state {
    CONNECTING,
    OPEN,  /* sockets[0] is its only socket */
    FAILED /* has no socket; remains until MIN_RECONNECT_INTERVAL_US after start_time */
} connection_state;

struct bt_browser_connection {
    connection_state state;
    bool is_closing; /* close_path may be called during a read, so flush_output frees it */
    bool has_received;
    bt_path path;
    bt_time start_time;

    /* WebSocket races one socket per URL. WebRTC has a single socket. */
    bt_url_list urls;
    size_t socket_count;
    bt_browser_socket sockets[BT_MAX_WEBSOCKET_URLS];
    bt_time next_url_time;

    bt_time window_end_time;
    size_t window_bytes, previous_window_bytes;

    /* The newest packet that was sent while CONNECTING. */
    size_t pending_size;
    uint8_t pending_packet[BT_PACKET_MAX_BYTES];
};

/* ---- One connection ---- */

static void close_sockets(bt_browser_connection *connection) {
    while (connection->socket_count > 0)
        bt_browser_socket_close(connection->sockets[--connection->socket_count]);
}

static void open_next_url(const bt_browser_transport *transport, bt_browser_connection *connection,
                          bt_time now) {
    const size_t index = connection->socket_count++;
    connection->sockets[index] =
        bt_browser_socket_open_websocket(transport->owner, connection->urls.items[index]);
    connection->next_url_time =
        connection->socket_count < connection->urls.count ? now + URL_STAGGER_US : BT_NEVER;
}

static void start_connection(const bt_browser_transport *transport,
                             bt_browser_connection *connection, const bt_path *path, bt_time now) {
    close_sockets(connection);
    *connection =
        (bt_browser_connection){.path = *path, .start_time = now, .next_url_time = BT_NEVER};
    bt_locator_save_redirect(transport->locator);
    if (transport->is_websocket) {
        bt_locator_list_urls(transport->locator, &path->remote, &connection->urls);
        open_next_url(transport, connection, now);
        return;
    }
    char answer[BT_ANSWER_BYTES];
    bt_locator_format_answer(&path->remote, answer);
    connection->sockets[connection->socket_count++] =
        bt_browser_socket_open_webrtc(transport->owner, answer);
}

static void write_packet(const bt_browser_transport *transport, bt_browser_connection *connection,
                         bt_span packet) {
    const size_t max_buffered_bytes =
        (transport->is_websocket ? WEBSOCKET_MAX_BUFFERED_BYTES : WEBRTC_MAX_BUFFERED_BYTES) +
        connection->window_bytes + connection->previous_window_bytes;
    if (bt_browser_socket_send(connection->sockets[0], packet.data, packet.size,
                               max_buffered_bytes))
        connection->window_bytes += packet.size;
}

static void select_socket(const bt_browser_transport *transport, bt_browser_connection *connection,
                          size_t index) {
    const bt_browser_socket socket = connection->sockets[index];
    connection->sockets[index] = connection->sockets[--connection->socket_count];
    close_sockets(connection);
    connection->sockets[connection->socket_count++] = socket;
    connection->state = OPEN;
    if (transport->is_websocket)
        bt_locator_set_working_url(transport->locator, connection->urls.items[index]);
    if (connection->pending_size > 0)
        write_packet(transport, connection,
                     (bt_span){connection->pending_packet, connection->pending_size});
}

/* Returns false if every socket has failed. */
static bool advance_connect(const bt_browser_transport *transport,
                            bt_browser_connection *connection, bt_time now) {
    bool is_pending = false;
    for (size_t i = 0; i < connection->socket_count; i++) {
        const bt_browser_socket_state state = bt_browser_socket_get_state(connection->sockets[i]);
        is_pending |= state == BT_BROWSER_SOCKET_CONNECTING;
        if (state != BT_BROWSER_SOCKET_OPEN) continue;
        select_socket(transport, connection, i);
        return true;
    }
    if (connection->next_url_time == BT_NEVER) return is_pending;
    if (!is_pending || now >= connection->next_url_time) open_next_url(transport, connection, now);
    return true;
}

/* Returns true if more packets may be pending. */
static bool read_connection(const bt_browser_transport *transport,
                            bt_browser_connection *connection,
                            const bt_transport_listener *listener, bt_time now) {
    const bt_path path = connection->path;
    bool has_failed =
        connection->state == CONNECTING && !advance_connect(transport, connection, now);
    for (size_t count = 0; connection->state == OPEN && !connection->is_closing; count++) {
        if (count == BATCH_PACKETS) return true;
        uint8_t packet[BT_PACKET_MAX_BYTES];
        const size_t size = bt_browser_socket_receive(connection->sockets[0], packet);
        if (size == 0) {
            has_failed =
                bt_browser_socket_get_state(connection->sockets[0]) == BT_BROWSER_SOCKET_CLOSED;
            break;
        }
        connection->has_received = true;
        listener->on_packet(listener->context, &path, packet, size, now);
    }
    if (!has_failed) return false;
    close_sockets(connection);
    connection->state = FAILED;
    listener->on_path_closed(listener->context, &path, now);
    return false;
}

static bool can_reconnect(const bt_browser_connection *connection, bt_time now) {
    return now >= connection->start_time + MIN_RECONNECT_INTERVAL_US;
}

/* ---- The transport ---- */

static bt_browser_connection *find_connection(const bt_browser_transport *transport,
                                              const bt_path *path) {
    for (size_t i = 0; i < transport->connection_count; i++)
        if (bt_path_equal(&transport->connections[i]->path, path)) return transport->connections[i];
    return NULL;
}

static void remove_connection(bt_browser_transport *transport, size_t index) {
    close_sockets(transport->connections[index]);
    free(transport->connections[index]);
    transport->connections[index] = transport->connections[--transport->connection_count];
}

static bt_os_status open_path(void *self, const bt_path *path) {
    bt_browser_transport *transport = self;
    bt_browser_connection *connection = find_connection(transport, path);
    if (connection && connection->state != FAILED && !connection->is_closing) return BT_OS_OK;

    const bt_time now = bt_os_get_time();
    if (!connection) {
        if (transport->connection_count == BT_BROWSER_MAX_CONNECTIONS) return BT_OS_FAILED;
        connection = calloc(1, sizeof *connection);
        if (!connection) return BT_OS_FAILED;
        transport->connections[transport->connection_count++] = connection;
    } else if (connection->state == FAILED) {
        if (!can_reconnect(connection, now)) return BT_OS_FAILED;
    } else if (!connection->has_received && now < connection->start_time + CONNECT_TIMEOUT_US) {
        connection->is_closing = false;
        return BT_OS_OK;
    }
    start_connection(transport, connection, path, now);
    return BT_OS_OK;
}

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    bt_browser_connection *connection = find_connection(self, path);
    if (!connection || connection->is_closing) return;
    if (connection->state == OPEN) {
        write_packet(self, connection, packet);
    } else {
        memcpy(connection->pending_packet, packet.data, packet.size);
        connection->pending_size = packet.size;
    }
}

static void close_path(void *self, const bt_path *path) {
    bt_browser_connection *connection = find_connection(self, path);
    if (connection) connection->is_closing = true;
}

static bt_time flush_output(void *self, bt_time now) {
    bt_browser_transport *transport = self;
    bt_time deadline = BT_NEVER;
    for (size_t i = transport->connection_count; i-- > 0;) {
        bt_browser_connection *connection = transport->connections[i];
        if (connection->state == FAILED ? can_reconnect(connection, now) : connection->is_closing) {
            remove_connection(transport, i);
        } else if (connection->state == CONNECTING) {
            deadline = bt_min_u64(deadline, connection->next_url_time);
        } else if (now >= connection->window_end_time) {
            connection->previous_window_bytes = connection->window_bytes;
            connection->window_bytes = 0;
            connection->window_end_time = now + SEND_WINDOW_US;
        }
    }
    return deadline;
}

static bool receive_packets(void *self, const bt_transport_listener *listener, bt_time now) {
    const bt_browser_transport *transport = self;
    bool has_more = false;
    for (size_t i = transport->connection_count; i-- > 0;)
        has_more |= read_connection(transport, transport->connections[i], listener, now);
    return has_more;
}

static void destroy_transport(void *self) {
    bt_browser_transport *transport = self;
    while (transport->connection_count > 0) remove_connection(transport, 0);
}

bt_client_transport bt_browser_transport_init(bt_browser_transport *transport, bool is_websocket,
                                              bt_locator *locator, const void *owner) {
    static const bt_transport_info webrtc_info = {"WebRTC", BT_WEBRTC_PACKET_MAX_BYTES,
                                                  .has_connection = true, .needs_ip_address = true,
                                                  .setup_ms = WEBRTC_SETUP_MS};
    static const bt_transport_info websocket_info = {"WebSocket", BT_PACKET_MAX_BYTES,
                                                     .has_connection = true, .is_reliable = true};
    static const bt_client_transport_ops ops = {
        .base = {send_packet, close_path, flush_output, destroy_transport},
        .open_path = open_path,
        .receive_packets = receive_packets};
    *transport = (bt_browser_transport){is_websocket, owner, locator, .connection_count = 0};
    return (bt_client_transport){is_websocket ? &websocket_info : &webrtc_info, &ops, transport};
}
