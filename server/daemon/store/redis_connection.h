/* One pipelined connection to Valkey, Redis or Sentinel on the event loop. Nothing here blocks. */
#ifndef BT_REDIS_CONNECTION_H
#define BT_REDIS_CONNECTION_H

#include "server/daemon/support/store_url.h"

#include <ev.h>
#include <hiredis/hiredis.h>

enum { BT_REDIS_TIMEOUT_MS = 1000 }; /* for the connect, and for each reply */

typedef struct bt_redis_hooks {
    void *context;
    /* Commands may now be sent. */
    void (*handle_open)(void *context);
    /* Returns NULL, or an error text that closes the connection. */
    const char *(*handle_reply)(void *context, const redisReply *reply);
    /* The connection has failed and is closed. `error_text` is not escaped. */
    void (*handle_failure)(void *context, const char *error_text);
} bt_redis_hooks;

typedef struct bt_redis_connection {
    struct ev_loop *loop;
    bt_redis_hooks hooks;
    bt_redis_address address;
    struct bt_redis_lookup *lookup; /* while the host name is being resolved */
    size_t lookup_count;            /* selects among the name's addresses */
    redisContext *redis;            /* while open */
    redisReplyObjectFunctions reply_functions;
    size_t pending_count; /* commands that await a reply */
    ev_io socket;
    ev_timer timer;
} bt_redis_connection;

void bt_redis_connection_init(bt_redis_connection *connection, struct ev_loop *loop,
                              const bt_redis_hooks *hooks);
/* The connection must be closed. The hooks are called later, from the event loop. */
void bt_redis_connection_open(bt_redis_connection *connection, const bt_redis_address *address);
/* Calls no hook. */
void bt_redis_connection_close(bt_redis_connection *connection);
bool bt_redis_connection_is_closed(const bt_redis_connection *connection);
/* Queues a command on an open connection. `sizes` may be NULL if the arguments are strings. False
 * if allocation fails. */
bool bt_redis_connection_send(bt_redis_connection *connection, size_t count, const char **arguments,
                              const size_t *sizes);

#endif
