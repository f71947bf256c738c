/* An operator's queries of the whole cluster: its relays, and the relay that has a room. */
#ifndef BT_CLUSTER_QUERY_H
#define BT_CLUSTER_QUERY_H

#include "server/cluster/ownership.h"

typedef struct bt_relay_report {
    bt_lease lease;
    uint32_t lease_age_ms; /* the relay is down if this exceeds BT_LEASE_MS */
    bool is_self;
} bt_relay_report;

typedef struct bt_query_result {
    baton_result result; /* BATON_NO_SUCH_ROOM, BATON_STORE_UNAVAILABLE or BATON_NO_MEMORY */
    size_t relay_count;
    bt_relay_report *relays; /* for a room: its owner, if its lease is still known */
    bool is_room;
    bt_checkpoint room;
} bt_query_result;

typedef struct bt_query bt_query;

typedef struct bt_query_table {
    bt_ownership *ownership;
    bt_list queries;
} bt_query_table;

void bt_query_table_init(bt_query_table *table, bt_ownership *ownership);
void bt_query_table_clear(bt_query_table *table);

/* Lists the relays if `code` is NULL, and otherwise finds that room. NULL if allocation fails. */
bt_query *bt_query_start(bt_query_table *table, const char *code);
/* NULL until the query has finished. */
const bt_query_result *bt_query_get_result(const bt_query *query);
/* `query` may be NULL or unfinished. Call before bt_query_table_clear. */
void bt_query_release(bt_query *query);

#endif
