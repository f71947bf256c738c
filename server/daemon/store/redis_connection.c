/* One pipelined connection to Valkey, Redis or Sentinel on the event loop.
 *
 * It drives a non-blocking hiredis context. The library's asynchronous API has no timeout before
 * 1.0, resolves names by blocking, and aborts on an unsolicited reply. */
#include "server/daemon/store/redis_connection.h"

#include "common/os/resolve.h"
#include "server/daemon/store/redis_protocol.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOOKUP_POLL_INTERVAL_S 0.01
#define TIMEOUT_S (BT_REDIS_TIMEOUT_MS / 1e3)

enum { REPLY_MAX_BYTES = 16 << 20, FAILURE_TEXT_BYTES = 256 };

typedef struct bt_redis_lookup {
    struct gaicb request;
    struct addrinfo hints;
    char host[BT_HOST_MAX_BYTES + 1];
} bt_redis_lookup;

/* ---- Closing ---- */

/* A running lookup cannot be cancelled, and the resolver's thread still writes to it. It is then
 * leaked, which happens only at shutdown, or when Sentinel names a new primary meanwhile. */
static void free_lookup(bt_redis_connection *connection) {
    bt_redis_lookup *lookup = connection->lookup;
    connection->lookup = NULL;
    if (!lookup || gai_error(&lookup->request) == EAI_INPROGRESS) return;
    if (lookup->request.ar_result) freeaddrinfo(lookup->request.ar_result);
    free(lookup);
}

void bt_redis_connection_close(bt_redis_connection *connection) {
    ev_io_stop(connection->loop, &connection->socket);
    ev_timer_stop(connection->loop, &connection->timer);
    free_lookup(connection);
    redisFree(connection->redis);
    connection->redis = NULL;
    connection->pending_count = 0;
}

static void fail_connection(bt_redis_connection *connection, const char *error_text) {
    char copy[FAILURE_TEXT_BYTES]; /* error_text may point into the hiredis context */
    snprintf(copy, sizeof copy, "%s", error_text);
    bt_redis_connection_close(connection);
    connection->hooks.handle_failure(connection->hooks.context, copy);
}

bool bt_redis_connection_is_closed(const bt_redis_connection *connection) {
    return !connection->redis && !ev_is_active(&connection->timer);
}

/* ---- Commands and replies ---- */

static void watch_socket(bt_redis_connection *connection, int events) {
    ev_io *socket = &connection->socket;
    if (ev_is_active(socket) && (socket->events & (EV_READ | EV_WRITE)) == events) return;
    ev_io_stop(connection->loop, socket);
    ev_io_set(socket, connection->redis->fd, events);
    ev_io_start(connection->loop, socket);
}

static void start_timer(bt_redis_connection *connection, ev_tstamp interval_s) {
    connection->timer.repeat = interval_s;
    ev_timer_again(connection->loop, &connection->timer);
}

bool bt_redis_connection_send(bt_redis_connection *connection, size_t count, const char **arguments,
                              const size_t *sizes) {
    if (redisAppendCommandArgv(connection->redis, (int)count, arguments, sizes) != REDIS_OK)
        return false;
    if (connection->pending_count++ == 0) start_timer(connection, TIMEOUT_S);
    watch_socket(connection, EV_READ | EV_WRITE);
    return true;
}

/* Returns false if the connection has failed. */
static bool dispatch_reply(bt_redis_connection *connection, redisReply *reply) {
    const char *error_text = "unsolicited reply";
    if (connection->pending_count > 0) {
        start_timer(connection, --connection->pending_count > 0 ? TIMEOUT_S : 0);
        error_text = connection->hooks.handle_reply(connection->hooks.context, reply);
    }
    if (error_text) fail_connection(connection, error_text);
    freeReplyObject(reply);
    return !error_text;
}

static void read_replies(bt_redis_connection *connection) {
    redisContext *redis = connection->redis;
    void *reply = NULL;
    if (redisBufferRead(redis) == REDIS_OK)
        while (redisGetReplyFromReader(redis, &reply) == REDIS_OK && reply)
            if (!dispatch_reply(connection, reply)) return;
    if (redis->err) fail_connection(connection, redis->errstr);
    else if (redis->reader->len > REPLY_MAX_BYTES) fail_connection(connection, "oversized reply");
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)loop;
    bt_redis_connection *connection = watcher->data;
    int is_flushed = 0;
    if (events & EV_WRITE && redisBufferWrite(connection->redis, &is_flushed) != REDIS_OK) {
        fail_connection(connection, connection->redis->errstr);
        return;
    }
    if (is_flushed) watch_socket(connection, EV_READ);
    if (events & EV_READ) read_replies(connection);
}

/* ---- Opening ---- */

/* `host` is an IP address or a socket path, so hiredis sends no DNS query. */
static void start_connect(bt_redis_connection *connection, const char *host) {
    const uint16_t port = connection->address.port;
    ev_timer_stop(connection->loop, &connection->timer);
    redisContext *redis = connection->redis =
        port ? redisConnectNonBlock(host, port) : redisConnectUnixNonBlock(host);
    if (!redis || redis->err) {
        fail_connection(connection, redis ? redis->errstr : "out of memory");
        return;
    }
    bt_redis_limit_arrays(redis->reader, &connection->reply_functions);
    watch_socket(connection, EV_READ);
    connection->hooks.handle_open(connection->hooks.context);
}

static void start_lookup(bt_redis_connection *connection) {
    bt_redis_lookup *lookup = calloc(1, sizeof *lookup);
    if (lookup) {
        memcpy(lookup->host, connection->address.host, sizeof lookup->host);
        lookup->hints.ai_socktype = SOCK_STREAM;
        lookup->request = (struct gaicb){.ar_name = lookup->host, .ar_request = &lookup->hints};
    }
    if (lookup && getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){&lookup->request}, 1, NULL) == 0) {
        connection->lookup = lookup;
        return;
    }
    free(lookup);
    fail_connection(connection, "cannot start a name lookup");
}

/* Successive lookups select successive addresses, so that an unreachable one is skipped. */
static void finish_lookup(bt_redis_connection *connection) {
    const struct addrinfo *selected = connection->lookup->request.ar_result;
    size_t count = 0;
    for (const struct addrinfo *item = selected; item; item = item->ai_next) count++;
    for (size_t skipped = connection->lookup_count++ % bt_max_u64(count, 1); skipped; skipped--)
        selected = selected->ai_next;
    char host[NI_MAXHOST];
    int status = gai_error(&connection->lookup->request);
    if (status == 0 && selected)
        status = getnameinfo(selected->ai_addr, selected->ai_addrlen, host, sizeof host, NULL, 0,
                             NI_NUMERICHOST);
    free_lookup(connection);
    if (status == 0 && selected) start_connect(connection, host);
    else fail_connection(connection, gai_strerror(status));
}

static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    bt_redis_connection *connection = watcher->data;
    const bt_redis_address *address = &connection->address;
    if (connection->redis) fail_connection(connection, "timed out");
    else if (!address->port || bt_os_parse_address(address->host, &(bt_address){0}))
        start_connect(connection, address->host);
    else if (!connection->lookup) start_lookup(connection);
    else if (gai_error(&connection->lookup->request) != EAI_INPROGRESS) finish_lookup(connection);
}

void bt_redis_connection_init(bt_redis_connection *connection, struct ev_loop *loop,
                              const bt_redis_hooks *hooks) {
    *connection = (bt_redis_connection){.loop = loop, .hooks = *hooks};
    ev_init(&connection->socket, on_socket);
    ev_init(&connection->timer, on_timer);
    connection->socket.data = connection->timer.data = connection;
}

void bt_redis_connection_open(bt_redis_connection *connection, const bt_redis_address *address) {
    connection->address = *address;
    ev_timer_set(&connection->timer, 0, LOOKUP_POLL_INTERVAL_S);
    ev_timer_start(connection->loop, &connection->timer);
}
