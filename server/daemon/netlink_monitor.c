/* Detects changes to network interfaces and their addresses through rtnetlink. */
#include "server/daemon/netlink_monitor.h"

#include "server/daemon/admin/daemon_status.h"
#include "server/io/local_addresses.h"

#include <linux/rtnetlink.h>
#include <sys/socket.h>
#include <unistd.h>

#define DEBOUNCE_US (2 * BT_INTERFACE_CACHE_US) /* longer than the interface cache's lifetime */

/* Only the arrival of a message matters, so its content is discarded. */
static void on_readable(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)events;
    bt_netlink_monitor *monitor = watcher->data;
    recv(watcher->fd, &(char){0}, 1, 0);
    ev_timer_again(loop, &monitor->debounce_timer);
}

static void on_debounce_expired(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    const bt_netlink_monitor *monitor = watcher->data;
    ev_timer_stop(loop, watcher);
    monitor->on_change(monitor->context);
}

void bt_netlink_monitor_start(bt_netlink_monitor *monitor, struct ev_loop *loop,
                              void (*on_change)(void *context), void *context) {
    *monitor = (bt_netlink_monitor){.on_change = on_change, .context = context};
    const struct sockaddr_nl groups = {AF_NETLINK, .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
                                                                RTMGRP_IPV6_IFADDR};
    const int descriptor =
        socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (descriptor < 0) return;
    if (bind(descriptor, (const struct sockaddr *)&groups, sizeof groups) != 0) {
        close(descriptor);
        return;
    }
    ev_io_init(&monitor->socket_watcher, on_readable, descriptor, EV_READ);
    ev_timer_init(&monitor->debounce_timer, on_debounce_expired, 0,
                  bt_time_to_seconds(DEBOUNCE_US));
    monitor->socket_watcher.data = monitor->debounce_timer.data = monitor;
    ev_io_start(loop, &monitor->socket_watcher);
}

void bt_netlink_monitor_stop(bt_netlink_monitor *monitor, struct ev_loop *loop) {
    if (!ev_is_active(&monitor->socket_watcher)) return;
    ev_timer_stop(loop, &monitor->debounce_timer);
    ev_io_stop(loop, &monitor->socket_watcher);
    close(monitor->socket_watcher.fd);
}
