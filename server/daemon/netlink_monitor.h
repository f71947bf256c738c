/* Detects changes to network interfaces and their addresses through rtnetlink. */
#ifndef BT_NETLINK_MONITOR_H
#define BT_NETLINK_MONITOR_H

#include <ev.h>

typedef struct bt_netlink_monitor {
    ev_io socket_watcher;
    ev_timer debounce_timer;
    void (*on_change)(void *context);
    void *context;
} bt_netlink_monitor;

/* Calls `on_change` once per burst of changes, after a debounce delay. Does nothing if the netlink
 * socket cannot be opened. */
void bt_netlink_monitor_start(bt_netlink_monitor *monitor, struct ev_loop *loop,
                              void (*on_change)(void *context), void *context);
/* `monitor` may be zeroed and never started. */
void bt_netlink_monitor_stop(bt_netlink_monitor *monitor, struct ev_loop *loop);

#endif
