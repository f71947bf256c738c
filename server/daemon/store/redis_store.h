/* The cluster's store on Valkey or Redis: connects, follows Sentinel, and reconnects. */
#ifndef BT_REDIS_STORE_H
#define BT_REDIS_STORE_H

#include "server/cluster/store.h"
#include "server/daemon/support/log.h"
#include "server/daemon/support/store_url.h"

#include <ev.h>

typedef struct bt_redis_store bt_redis_store;

/* Connects from the event loop, and retries until it is closed. NULL if allocation fails. */
bt_redis_store *bt_redis_store_open(struct ev_loop *loop, const bt_store_url *url, bt_log *log);
/* Completes no pending call. `store` may be NULL. */
void bt_redis_store_close(bt_redis_store *store);
bt_store bt_redis_store_get_interface(bt_redis_store *store);

#endif
