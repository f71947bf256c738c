/* Indexes the pending connections and applies bt_io_limits to them. */
#include "server/io/pending_connections.h"

#include <sodium.h>

_Static_assert(BT_PENDING_KEY_BYTES == crypto_shorthash_KEYBYTES,
               "bucket_key must have the size of a SipHash key");

void bt_pending_connections_init(bt_pending_connections *table, const bt_random *random) {
    *table = (bt_pending_connections){0};
    bt_list_init(&table->by_age);
    for (size_t i = 0; i < BT_PENDING_BUCKETS; i++) bt_list_init(&table->buckets[i]);
    random->fill(random->context, table->bucket_key, sizeof table->bucket_key);
}

void bt_pending_connections_configure(bt_pending_connections *table, const bt_io_limits *limits,
                                      bool limit_loopback) {
    table->limits = *limits;
    table->limit_loopback = limit_loopback;
}

static bt_list *get_bucket(bt_pending_connections *table, const bt_address *limit_prefix) {
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const uint8_t *)limit_prefix, sizeof *limit_prefix, table->bucket_key);
    return &table->buckets[hash[0] % BT_PENDING_BUCKETS];
}

void bt_pending_connections_add(bt_pending_connections *table, bt_pending_connection *connection,
                                bt_time now) {
    *connection = (bt_pending_connection){.accept_time = now};
    bt_list_append(&table->by_age, &connection->by_age);
    bt_list_init(&connection->in_bucket);
    table->count++;
}

bt_pending_connection *bt_pending_connections_set_address(bt_pending_connections *table,
                                                          bt_pending_connection *connection,
                                                          const bt_address *remote) {
    bt_list_remove(&connection->in_bucket);
    if (!remote || (bt_address_is_loopback(remote) && !table->limit_loopback)) return NULL;

    connection->limit_prefix = bt_address_get_limit_prefix(remote);
    bt_list *bucket = get_bucket(table, &connection->limit_prefix);
    bt_pending_connection *oldest = NULL;
    uint32_t count = 0;
    bt_list_append(bucket, &connection->in_bucket);
    for (bt_list *link = bucket->next; link != bucket; link = link->next) {
        bt_pending_connection *other = BT_LIST_ITEM(link, bt_pending_connection, in_bucket);
        if (bt_address_equal(&other->limit_prefix, &connection->limit_prefix) && count++ == 0)
            oldest = other;
    }
    return count > table->limits.unfinished_per_address ? oldest : NULL;
}

void bt_pending_connections_remove(bt_pending_connections *table,
                                   bt_pending_connection *connection) {
    if (bt_list_is_empty(&connection->by_age)) return;
    bt_list_remove(&connection->by_age);
    bt_list_remove(&connection->in_bucket);
    table->count--;
}

bt_pending_connection *bt_pending_connections_get_oldest(const bt_pending_connections *table) {
    return table->count ? BT_LIST_ITEM(table->by_age.next, bt_pending_connection, by_age) : NULL;
}

bt_time bt_pending_connections_get_deadline(const bt_pending_connections *table) {
    const bt_pending_connection *oldest = bt_pending_connections_get_oldest(table);
    return oldest ? oldest->accept_time + BT_MS(table->limits.unfinished_timeout_ms) : BT_NEVER;
}

bool bt_pending_connections_exceed_limit(const bt_pending_connections *table) {
    return table->count > table->limits.unfinished;
}
