/* Encodes the result of a query of the cluster, for batonctl. */
#ifndef BT_CLUSTER_REPORT_H
#define BT_CLUSTER_REPORT_H

#include "server/cluster/query.h"

#include <jansson.h>

/* {"relays":[...]}, with "room" too for a room. NULL if allocation fails. */
json_t *bt_cluster_report_encode(const bt_query_result *result);

#endif
