/* Connections that have not yet carried a packet from a member, by age and by address. */
#ifndef BT_PENDING_CONNECTIONS_H
#define BT_PENDING_CONNECTIONS_H

#include "common/base/list.h"
#include "server/io/io.h"

enum { BT_PENDING_BUCKETS = 256, BT_PENDING_KEY_BYTES = 16 };

typedef struct bt_pending_connection {
    bt_list by_age, in_bucket;
    bt_address limit_prefix;
    bt_time accept_time;
} bt_pending_connection;

/* Every list is oldest first. */
typedef struct bt_pending_connections {
    bt_io_limits limits;
    bool limit_loopback;
    uint32_t count;
    bt_list by_age, buckets[BT_PENDING_BUCKETS];
    uint8_t bucket_key[BT_PENDING_KEY_BYTES];
} bt_pending_connections;

void bt_pending_connections_init(bt_pending_connections *table, const bt_random *random);
void bt_pending_connections_configure(bt_pending_connections *table, const bt_io_limits *limits,
                                      bool limit_loopback);
void bt_pending_connections_add(bt_pending_connections *table, bt_pending_connection *connection,
                                bt_time now);
/* Counts `connection` against `remote` instead of any earlier address, or against none if `remote`
 * is NULL. If that exceeds unfinished_per_address, returns its oldest connection, otherwise NULL.
 */
bt_pending_connection *bt_pending_connections_set_address(bt_pending_connections *table,
                                                          bt_pending_connection *connection,
                                                          const bt_address *remote);
/* Idempotent. */
void bt_pending_connections_remove(bt_pending_connections *table,
                                   bt_pending_connection *connection);
/* NULL if there is none. */
bt_pending_connection *bt_pending_connections_get_oldest(const bt_pending_connections *table);
/* When the oldest connection times out, or BT_NEVER. */
bt_time bt_pending_connections_get_deadline(const bt_pending_connections *table);
bool bt_pending_connections_exceed_limit(const bt_pending_connections *table);

#endif
