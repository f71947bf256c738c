/* Joins the daemon's relay to a cluster: its advertised address, the store, and the log. */
#ifndef BT_CLUSTER_SERVICE_H
#define BT_CLUSTER_SERVICE_H

#include "server/daemon/admin/daemon_status.h"
#include "server/daemon/store/redis_store.h"

typedef struct bt_cluster_service {
    struct ev_loop *loop;
    bt_log *log;
    const bt_relay *relay;
    const char *ban_file;
    bt_redis_store *store;
    bt_cluster *cluster; /* NULL without [cluster] store */
    ev_timer stop_timer;
    bt_time stop_deadline;
} bt_cluster_service;

/* Does nothing without [cluster] store. `service` must be zeroed, and the relay must have no rooms
 * yet. `ban_file` receives the bans of other relays. May block to resolve the advertised name. */
bool bt_cluster_service_open(bt_cluster_service *service, struct ev_loop *loop, bt_io *io,
                             const bt_settings *settings, const char *ban_file, bt_log *log,
                             bt_error *error);
void bt_cluster_service_close(bt_cluster_service *service);
/* For a draining relay: breaks the event loop once the rooms have moved, or cannot. Returns false
 * if it has been called before. */
bool bt_cluster_service_stop_after_drain(bt_cluster_service *service);

#endif
