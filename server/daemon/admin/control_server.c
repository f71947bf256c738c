/* The control socket's server: one request and one response per connection. */
#include "server/daemon/admin/control_server.h"

#include "common/os/system.h"
#include "server/daemon/admin/listener.h"
#include "server/daemon/support/control_socket.h"
#include "server/daemon/support/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define QUERY_POLL_INTERVAL_S 0.002

enum { MAX_CLIENTS = 64, PROBE_TIMEOUT_S = 1 };

typedef struct client {
    bt_control_server *server; /* NULL while unused */
    ev_io socket;
    ev_timer query_timer; /* runs while response.query is set */
    ev_tstamp last_activity_time;
    uint8_t request[BT_REQUEST_MAX_BYTES];
    size_t received_bytes;
    bt_admin_response response;
    size_t sent_bytes; /* bytes of `response.page` */
} client;

struct bt_control_server {
    struct ev_loop *loop;
    bt_request_target target;
    struct sockaddr_un address;
    bt_listener listener;
    client clients[MAX_CLIENTS];
};

/* ---- Client connections ---- */

static void close_client(client *c) {
    if (!c->server) return;
    ev_io_stop(c->server->loop, &c->socket);
    ev_timer_stop(c->server->loop, &c->query_timer);
    close(c->socket.fd);
    bt_listener_reserve_descriptor(&c->server->listener);
    bt_admin_response_clear(&c->response);
    c->server = NULL;
}

static void on_query_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    client *c = watcher->data;
    if (!bt_request_poll_query(&c->response)) return;
    ev_timer_stop(loop, watcher);
    if (c->response.page) ev_io_start(loop, &c->socket);
    else close_client(c);
}

/* read_request and write_page return false when the connection should be closed. */
static bool read_request(client *c) {
    const ssize_t count =
        read(c->socket.fd, c->request + c->received_bytes, sizeof c->request - c->received_bytes);
    if (count < 0) return errno == EAGAIN;
    c->received_bytes += (size_t)count;
    if (count > 0 && c->received_bytes < sizeof c->request &&
        !memchr(c->request, '\n', c->received_bytes))
        return true;

    c->response = bt_request_handle(&c->server->target, (bt_span){c->request, c->received_bytes},
                                    bt_os_get_time());
    ev_io_stop(c->server->loop, &c->socket);
    ev_io_set(&c->socket, c->socket.fd, EV_WRITE);
    if (c->response.query) ev_timer_again(c->server->loop, &c->query_timer);
    else ev_io_start(c->server->loop, &c->socket);
    return c->response.page || c->response.query;
}

static bool write_page(client *c) {
    const char *unsent = c->response.page + c->sent_bytes;
    const ssize_t count = send(c->socket.fd, unsent, strlen(unsent), MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN;
    c->sent_bytes += (size_t)count;
    if (unsent[count]) return true;
    if (!c->response.has_more) return false;

    free(c->response.page);
    c->response = bt_request_get_next_page(&c->server->target, c->response.cursor);
    c->sent_bytes = 0;
    return c->response.page != NULL;
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)events;
    client *c = watcher->data;
    c->last_activity_time = ev_now(loop);
    if (!(c->response.page ? write_page(c) : read_request(c))) close_client(c);
}

/* When `clients` is full, the longest-idle client is evicted, so no idle timer is needed. */
static void on_accept(void *context, int connection, const struct sockaddr *peer, socklen_t size) {
    (void)peer, (void)size;
    bt_control_server *server = context;
    client *c = server->clients;
    for (client *other = c; other < server->clients + MAX_CLIENTS && c->server; other++)
        if (!other->server || other->last_activity_time < c->last_activity_time) c = other;
    close_client(c);
    *c = (client){.server = server, .last_activity_time = ev_now(server->loop)};
    ev_io_init(&c->socket, on_ready, connection, EV_READ);
    ev_timer_init(&c->query_timer, on_query_timer, 0, QUERY_POLL_INTERVAL_S);
    c->socket.data = c->query_timer.data = c;
    ev_io_start(server->loop, &c->socket);
}

/* ---- Listening socket ---- */

static bool prepare_socket_path(const char *path) {
    struct stat status;
    if (lstat(path, &status) != 0) return errno == ENOENT && bt_file_create_parents(path);
    errno = EEXIST;
    if (!S_ISSOCK(status.st_mode)) return false;

    const int probe = bt_control_socket_connect(path, PROBE_TIMEOUT_S);
    if (probe < 0 && errno == ECONNREFUSED) return unlink(path) == 0;
    if (probe >= 0) close(probe);
    errno = EADDRINUSE;
    return false;
}

static int open_listening_socket(const struct sockaddr_un *address) {
    const int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0) return -1;
    /* On Linux, bind creates the file with the socket's mode, so it is 0600 from the start. */
    if (fchmod(listener, S_IRUSR | S_IWUSR) == 0 &&
        bind(listener, (const struct sockaddr *)address, sizeof *address) == 0 &&
        listen(listener, MAX_CLIENTS) == 0)
        return listener;
    close(listener);
    return -1;
}

bt_control_server *bt_control_server_open(struct ev_loop *loop, const char *path,
                                          const bt_request_target *target) {
    bt_control_server *server = calloc(1, sizeof *server);
    if (!server) return NULL;
    const int listener =
        bt_control_socket_make_address(path, &server->address) && prepare_socket_path(path)
            ? open_listening_socket(&server->address)
            : -1;
    if (listener < 0) {
        free(server);
        return NULL;
    }
    server->loop = loop;
    server->target = *target;
    bt_listener_start(&server->listener, loop, listener, on_accept, server);
    return server;
}

void bt_control_server_close(bt_control_server *server) {
    if (!server) return;
    unlink(server->address.sun_path);
    for (size_t i = 0; i < MAX_CLIENTS; i++) close_client(&server->clients[i]);
    bt_listener_stop(&server->listener, server->loop);
    free(server);
}
