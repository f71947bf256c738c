/* Serves /metrics and the health checks with libmicrohttpd, on the daemon's event loop. */
#include "server/daemon/admin/http.h"

#include "common/os/tcp.h"
#include "server/daemon/admin/listener.h"
#include "server/daemon/admin/metrics.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define PROMETHEUS_TEXT "text/plain; version=0.0.4; charset=utf-8"

enum { MAX_CONNECTIONS = 64, IDLE_TIMEOUT_S = 5 };

struct bt_http {
    struct ev_loop *loop;
    const bt_daemon_status *status;
    struct MHD_Daemon *server;
    bt_listener listener;
    ev_io epoll_watcher; /* the server's epoll descriptor */
    ev_timer timer;
};

static enum MHD_Result queue_response(struct MHD_Connection *connection, unsigned status_code,
                                      const char *type, const char *body) {
    struct MHD_Response *response =
        MHD_create_response_from_buffer(strlen(body), (void *)body, MHD_RESPMEM_MUST_COPY);
    if (!response) return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    const enum MHD_Result queued = MHD_queue_response(connection, status_code, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result serve_metrics(struct MHD_Connection *connection,
                                     const bt_daemon_status *status) {
    char *text = bt_metrics_format(status, NULL);
    const enum MHD_Result result =
        text ? queue_response(connection, MHD_HTTP_OK, PROMETHEUS_TEXT, text) : MHD_NO;
    free(text);
    return result;
}

static enum MHD_Result serve_health(struct MHD_Connection *connection,
                                    const bt_daemon_status *status) {
    char text[sizeof "draining\n"];
    snprintf(text, sizeof text, "%s\n", bt_daemon_status_get_health(status));
    const bool healthy = bt_daemon_status_check_health(status) == BATON_OK;
    return queue_response(connection, healthy ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE,
                          PLAIN_TEXT, text);
}

/* A rolling update must not drain the next relay until this one can take rooms through the store.
 */
static enum MHD_Result serve_readiness(struct MHD_Connection *connection,
                                       const bt_daemon_status *status) {
    if (status->cluster && !bt_cluster_get_stats(status->cluster)->is_store_up)
        return queue_response(connection, MHD_HTTP_SERVICE_UNAVAILABLE, PLAIN_TEXT, "store down\n");
    return serve_health(connection, status);
}

/* Responding in the first callback makes libmicrohttpd close the connection afterwards, so a client
 * cannot pipeline requests. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, // NOLINT(readability-non-const-parameter)
                                  void **request) {
    (void)version, (void)upload, (void)upload_size, (void)request;
    const bt_http *http = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return queue_response(connection, MHD_HTTP_METHOD_NOT_ALLOWED, PLAIN_TEXT, "Use GET.\n");
    if (strcmp(url, "/metrics") == 0) return serve_metrics(connection, http->status);
    if (strcmp(url, "/healthz") == 0) return serve_health(connection, http->status);
    if (strcmp(url, "/readyz") == 0) return serve_readiness(connection, http->status);
    if (strcmp(url, "/livez") == 0)
        return queue_response(connection, MHD_HTTP_OK, PLAIN_TEXT, "ok\n");
    return queue_response(connection, MHD_HTTP_NOT_FOUND, PLAIN_TEXT,
                          "Try /metrics, /healthz, /readyz or /livez.\n");
}

static void run_server(bt_http *http) {
    MHD_run(http->server);
    bt_listener_reserve_descriptor(&http->listener);
    ev_timer_stop(http->loop, &http->timer);
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    if (MHD_get_timeout(http->server, &timeout_ms) != MHD_YES) return;
    ev_timer_set(&http->timer, bt_time_to_seconds(BT_MS(timeout_ms)), 0);
    ev_timer_start(http->loop, &http->timer);
}

static void on_ready(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop, (void)events;
    run_server(watcher->data);
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    run_server(watcher->data);
}

/* bt_listener accepts, because libmicrohttpd's own accept would busy-loop on EMFILE. */
static void on_accept(void *context, int connection, const struct sockaddr *peer, socklen_t size) {
    bt_http *http = context;
    MHD_add_connection(http->server, connection, peer, size);
    run_server(http);
}

bt_http *bt_http_open(struct ev_loop *loop, const bt_address *address,
                      const bt_daemon_status *status) {
    bt_os_socket socket;
    if (bt_os_tcp_listen(address, &socket) != BT_OS_OK) return NULL;
    bt_http *http = calloc(1, sizeof *http);
    if (http)
        http->server = MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL,
                                        on_request, http, MHD_OPTION_CONNECTION_LIMIT,
                                        (unsigned)MAX_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                                        (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (!http || !http->server) {
        bt_os_socket_close(socket);
        free(http);
        return NULL;
    }
    http->loop = loop;
    http->status = status;
    const int epoll = MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ev_io_init(&http->epoll_watcher, on_ready, epoll, EV_READ);
    ev_init(&http->timer, on_timer);
    http->epoll_watcher.data = http->timer.data = http;
    ev_io_start(loop, &http->epoll_watcher);
    bt_listener_start(&http->listener, loop, (int)socket, on_accept, http);
    return http;
}

void bt_http_close(bt_http *http) {
    if (!http) return;
    bt_listener_stop(&http->listener, http->loop);
    ev_io_stop(http->loop, &http->epoll_watcher);
    ev_timer_stop(http->loop, &http->timer);
    MHD_stop_daemon(http->server);
    free(http);
}
