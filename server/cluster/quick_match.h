/* Finds the relay for a quick match. */
#ifndef BT_QUICK_MATCH_H
#define BT_QUICK_MATCH_H

#include "server/cluster/deferred.h"

/* The first step, as in deferred.h, of a BT_JOIN_MATCH request. */
void bt_quick_match_begin(bt_deferred_join *join, bt_time now);

#endif
