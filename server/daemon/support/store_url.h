/* Parses the URL of a cluster's store:
 *
 *     redis://[[user]:password@]host[:port][/database]
 *     redis+unix://[[user]:password@]/path[?db=database]
 *     redis+sentinel://[[user]:password@]host[:port][,host[:port]...]/service[/database]
 *
 * `valkey` may replace `redis`, and `unix://` is short for `redis+unix://`. */
#ifndef BT_STORE_URL_H
#define BT_STORE_URL_H

#include "common/wire/protocol.h"
#include "server/daemon/support/error.h"

enum { BT_STORE_URL_MAX_BYTES = 2048, BT_STORE_MAX_SENTINELS = 8, BT_STORE_NAME_MAX_BYTES = 128 };

typedef struct bt_redis_address {
    char host[BT_HOST_MAX_BYTES + 1]; /* a name, an IP address, or a Unix socket's path */
    uint16_t port;                    /* 0 for a Unix socket */
} bt_redis_address;

typedef struct bt_store_url {
    size_t address_count;
    bt_redis_address addresses[BT_STORE_MAX_SENTINELS]; /* the server, or the sentinels */
    char service[BT_STORE_NAME_MAX_BYTES + 1];          /* "" without Sentinel */
    char user[BT_STORE_NAME_MAX_BYTES + 1];
    char password[BT_STORE_URL_MAX_BYTES + 1];
    uint32_t database;
} bt_store_url;

/* `error` never quotes `text`, which may hold a password. */
bool bt_store_url_parse(const char *text, bt_store_url *url, bt_error *error);
/* Copies a valid URL with its user and password masked. */
void bt_store_url_mask(const char *text, char masked[BT_STORE_URL_MAX_BYTES + 1]);

#endif
