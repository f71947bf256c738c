/* The cluster layer: makes a relay one of several that share a key and a store. Like the core, it
 * has no sockets or clock. The relay's own calls drive its timers, and the store its replies. */
#ifndef BT_CLUSTER_H
#define BT_CLUSTER_H

#include "common/wire/redirect.h"
#include "server/cluster/store.h"
#include "server/core/relay.h"

typedef struct bt_cluster bt_cluster;

enum { BT_LEASE_MS = 2000, BT_LEASE_RENEWAL_MS = 500, BT_MAX_UNPUBLISHED_BANS = 256 };

typedef enum bt_cluster_event {
    BT_CLUSTER_ROOM_MOVED,        /* handed to another relay by a drain */
    BT_CLUSTER_ROOM_LOADED,       /* from the store: after a drain, an adoption or a restart */
    BT_CLUSTER_ROOM_ADOPTED,      /* after its relay's lease expired */
    BT_CLUSTER_ROOM_YIELDED,      /* another relay has the room's majority */
    BT_CLUSTER_NAME_CONFLICT,     /* the store has another room under this room's code */
    BT_CLUSTER_FOREIGN_KEY,       /* a relay with another key uses this store */
    BT_CLUSTER_DUPLICATE_ADDRESS, /* another running relay advertises this relay's address */
    BT_CLUSTER_EVENT_KINDS
} bt_cluster_event;

typedef struct bt_cluster_stats {
    bool is_store_up;
    uint64_t store_operations, store_failures, redirects;
    uint64_t refreshes; /* writes of a room that had not changed */
    uint64_t events[BT_CLUSTER_EVENT_KINDS];
} bt_cluster_stats;

typedef struct bt_cluster_options {
    bt_relay_endpoint endpoint; /* this relay's own; it also identifies the relay across restarts */
    bt_store store;
    /* The hooks may be NULL, and must not call the relay or the cluster. */
    void *context;
    void (*log_event)(void *context, bt_cluster_event event, const char *code); /* or "" */
    void (*handle_bans_changed)(void *context); /* by another relay's operator */
} bt_cluster_options;

/* Call before `relay` has a room. NULL if allocation fails. */
bt_cluster *bt_cluster_new(bt_relay *relay, const bt_cluster_options *options);
/* Call after closing the store, and use the relay no more except to free it. May be NULL. */
void bt_cluster_free(bt_cluster *cluster);
const bt_cluster_stats *bt_cluster_get_stats(const bt_cluster *cluster);
const char *bt_cluster_event_get_name(bt_cluster_event event);
/* True while the relay is draining, and either rooms can still move or a client or another relay
 * may not yet know. */
bool bt_cluster_is_drain_in_progress(const bt_cluster *cluster, bt_time now);

/* See bt_query_start in query.h. */
struct bt_query *bt_cluster_start_query(bt_cluster *cluster, const char *code);

/* False while BT_MAX_UNPUBLISHED_BANS changes wait for the store. */
bool bt_cluster_can_publish_ban(const bt_cluster *cluster);
/* Repeats on the other relays a change that the caller has made with bt_relay_set_bans. */
void bt_cluster_publish_ban(bt_cluster *cluster, const bt_ban *ban, bool is_banned,
                            const char *text);

#endif
