/* Responds to a list request with one page of the whole cluster's listed rooms. */
#ifndef BT_CLUSTER_SEARCH_H
#define BT_CLUSTER_SEARCH_H

#include "server/cluster/context.h"

typedef struct bt_search_table {
    bt_cluster_context *context;
    bt_list searches;
} bt_search_table;

void bt_search_table_init(bt_search_table *table, bt_cluster_context *context);
void bt_search_table_clear(bt_search_table *table);
/* Implements bt_cluster_hooks.list_rooms. */
void bt_search_table_add(bt_search_table *table, bt_session *session,
                         const bt_list_request *request, bt_time now);

#endif
