/* The cluster's store on Valkey or Redis: connects, follows Sentinel, and reconnects. */
#include "server/daemon/store/redis_store.h"

#include "common/base/escape.h"
#include "common/os/system.h"
#include "server/daemon/store/redis_connection.h"
#include "server/daemon/store/redis_protocol.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RETRY_INTERVAL_S 0.1
#define SENTINEL_POLL_INTERVAL_US BT_MS(500)
#define REPEATED_FAILURE_LOG_INTERVAL_US BT_MS(10000)

enum { DIGEST_DIGITS = 40, LOGGED_TEXT_MAX_BYTES = 256 };

struct bt_redis_store {
    struct ev_loop *loop;
    bt_log *log;
    bt_store_url url;
    ev_timer retry_timer;
    bt_time next_failure_log_time;

    bt_redis_connection primary;
    char script_digest[DIGEST_DIGITS + 1]; /* "" until the primary has loaded the script */
    bt_list pending_calls;
    uint32_t connection_number;
    bool has_served; /* a call has succeeded on this connection */

    bt_redis_connection sentinel;
    size_t sentinel_attempt_count;
    bt_time next_sentinel_poll_time;
    bt_redis_address primary_address; /* `host` is "" until a sentinel has named it */
};

static void log_event(bt_redis_store *store, int priority, const bt_redis_connection *connection,
                      const char *text) {
    char host[BT_ESCAPED_BYTES(BT_HOST_MAX_BYTES)], detail[BT_ESCAPED_BYTES(LOGGED_TEXT_MAX_BYTES)];
    char port[sizeof " port 65535"] = "";
    if (connection->address.port) snprintf(port, sizeof port, " port %u", connection->address.port);
    bt_log_write_limited(store->log, priority, "%s %s%s: %s",
                         connection == &store->primary ? "store" : "sentinel",
                         bt_escape_text(connection->address.host, host, sizeof host), port,
                         bt_escape_text(text, detail, sizeof detail));
}

static void log_failure(bt_redis_store *store, const bt_redis_connection *connection,
                        const char *error_text) {
    const bt_time now = bt_os_get_time();
    if (now < store->next_failure_log_time) return;
    store->next_failure_log_time = now + REPEATED_FAILURE_LOG_INTERVAL_US;
    log_event(store, LOG_ERR, connection, error_text);
}

static void send_authentication(const bt_redis_store *store, bt_redis_connection *connection) {
    const bt_store_url *url = &store->url;
    if (url->user[0])
        bt_redis_connection_send(connection, 3, (const char *[]){"AUTH", url->user, url->password},
                                 NULL);
    else if (url->password[0])
        bt_redis_connection_send(connection, 2, (const char *[]){"AUTH", url->password}, NULL);
}

/* ---- The primary ---- */

static bt_store_call *pop_call(bt_redis_store *store) {
    bt_list *link = store->pending_calls.next;
    bt_list_remove(link);
    return BT_LIST_ITEM(link, bt_store_call, link);
}

static bool submit_request(void *context, const bt_store_request *request, bt_store_call *call) {
    bt_redis_store *store = context;
    if (!store->script_digest[0]) return false;
    bt_redis_command command;
    bt_redis_encode_request(request, store->script_digest, &command);
    if (!bt_redis_connection_send(&store->primary, command.count, command.arguments, command.sizes))
        return false;
    bt_list_append(&store->pending_calls, &call->link);
    return true;
}

static void on_primary_open(void *context) {
    bt_redis_store *store = context;
    char database[BT_REDIS_NUMBER_BYTES];
    snprintf(database, sizeof database, "%" PRIu32, store->url.database);
    send_authentication(store, &store->primary);
    if (store->url.database)
        bt_redis_connection_send(&store->primary, 2, (const char *[]){"SELECT", database}, NULL);
    bt_redis_connection_send(&store->primary, 3,
                             (const char *[]){"SCRIPT", "LOAD", bt_redis_script}, NULL);
}

/* The reply to SCRIPT LOAD is the last of the setup. */
static const char *handle_setup_reply(bt_redis_store *store, const redisReply *reply) {
    if (store->primary.pending_count > 0) return NULL;
    if (reply->type != REDIS_REPLY_STRING || strlen(reply->str) != DIGEST_DIGITS)
        return "malformed reply to SCRIPT LOAD";
    memcpy(store->script_digest, reply->str, sizeof store->script_digest);
    return NULL;
}

/* Any error reconnects: READONLY follows a failover, and NOSCRIPT a SCRIPT FLUSH. */
static const char *on_primary_reply(void *context, const redisReply *source) {
    bt_redis_store *store = context;
    bt_store_reply reply;
    if (source->type == REDIS_REPLY_ERROR) return source->str;
    if (!store->script_digest[0]) return handle_setup_reply(store, source);
    if (!bt_redis_decode_reply(source, &reply)) return "malformed reply";
    if (!store->has_served) {
        log_event(store, LOG_NOTICE, &store->primary, "connected");
        store->has_served = true;
        store->connection_number++;
        store->next_failure_log_time = 0;
    }
    reply.connection_number = store->connection_number;
    bt_store_call *call = pop_call(store);
    call->complete(call, &reply, bt_os_get_time());
    return NULL;
}

static void on_primary_failure(void *context, const char *error_text) {
    bt_redis_store *store = context;
    log_failure(store, &store->primary, error_text);
    store->script_digest[0] = '\0';
    store->has_served = false;
    while (!bt_list_is_empty(&store->pending_calls)) {
        bt_store_call *call = pop_call(store);
        call->complete(call, NULL, bt_os_get_time());
    }
}

/* ---- Sentinel ---- */

/* Polling also finds a failover while the old primary still accepts writes, as in a partition. */
static void poll_sentinel(bt_redis_store *store) {
    store->next_sentinel_poll_time = bt_os_get_time() + SENTINEL_POLL_INTERVAL_US;
    bt_redis_connection_send(
        &store->sentinel, 3,
        (const char *[]){"SENTINEL", "get-master-addr-by-name", store->url.service}, NULL);
}

static void on_sentinel_open(void *context) {
    bt_redis_store *store = context;
    send_authentication(store, &store->sentinel);
    poll_sentinel(store);
}

static const char *on_sentinel_reply(void *context, const redisReply *reply) {
    bt_redis_store *store = context;
    /* The reply to AUTH, which is an error if only the servers have a password. */
    if (store->sentinel.pending_count > 0) return NULL;
    if (reply->type == REDIS_REPLY_ERROR) return reply->str;
    bt_redis_address address;
    if (!bt_redis_decode_primary(reply, &address)) return "no primary for the URL's service name";
    const bool is_unchanged = address.port == store->primary_address.port &&
                              strcmp(address.host, store->primary_address.host) == 0;
    if (is_unchanged) return NULL;
    store->primary_address = address;
    if (!bt_redis_connection_is_closed(&store->primary)) {
        bt_redis_connection_close(&store->primary);
        on_primary_failure(store, "Sentinel has named another primary");
    }
    bt_redis_connection_open(&store->primary, &address);
    return NULL;
}

static void on_sentinel_failure(void *context, const char *error_text) {
    bt_redis_store *store = context;
    log_failure(store, &store->sentinel, error_text);
}

static void maintain_sentinel(bt_redis_store *store) {
    bt_redis_connection *sentinel = &store->sentinel;
    const bt_store_url *url = &store->url;
    if (bt_redis_connection_is_closed(sentinel))
        bt_redis_connection_open(
            sentinel, &url->addresses[store->sentinel_attempt_count++ % url->address_count]);
    else if (sentinel->redis && sentinel->pending_count == 0 &&
             bt_os_get_time() >= store->next_sentinel_poll_time)
        poll_sentinel(store);
}

/* ---- Lifecycle ---- */

static void on_retry_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)events;
    bt_redis_store *store = watcher->data;
    if (store->url.service[0]) maintain_sentinel(store);
    if (store->primary_address.host[0] && bt_redis_connection_is_closed(&store->primary))
        bt_redis_connection_open(&store->primary, &store->primary_address);
}

bt_redis_store *bt_redis_store_open(struct ev_loop *loop, const bt_store_url *url, bt_log *log) {
    bt_redis_store *store = malloc(sizeof *store);
    if (!store) return NULL;
    *store = (bt_redis_store){.loop = loop, .log = log, .url = *url};
    if (!url->service[0]) store->primary_address = url->addresses[0];
    bt_list_init(&store->pending_calls);
    bt_redis_connection_init(
        &store->primary, loop,
        &(bt_redis_hooks){store, on_primary_open, on_primary_reply, on_primary_failure});
    bt_redis_connection_init(
        &store->sentinel, loop,
        &(bt_redis_hooks){store, on_sentinel_open, on_sentinel_reply, on_sentinel_failure});
    ev_timer_init(&store->retry_timer, on_retry_timer, 0, RETRY_INTERVAL_S);
    store->retry_timer.data = store;
    ev_timer_start(loop, &store->retry_timer);
    return store;
}

void bt_redis_store_close(bt_redis_store *store) {
    if (!store) return;
    ev_timer_stop(store->loop, &store->retry_timer);
    bt_redis_connection_close(&store->primary);
    bt_redis_connection_close(&store->sentinel);
    sodium_memzero(store, sizeof *store);
    free(store);
}

bt_store bt_redis_store_get_interface(bt_redis_store *store) {
    return (bt_store){store, submit_request};
}
