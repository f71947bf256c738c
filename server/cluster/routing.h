/* Finds the relay for a request that names a room's code: a host, a joiner or a ticket. */
#ifndef BT_ROUTING_H
#define BT_ROUTING_H

#include "server/cluster/deferred.h"

/* Each is a step of `join`, as in deferred.h. */

/* The first step for every mode but BT_JOIN_MATCH. */
void bt_routing_begin(bt_deferred_join *join, bt_time now);
/* Reserves request.code for this relay, and admits the request. */
void bt_routing_claim_code(bt_deferred_join *join, bt_time now);

#endif
