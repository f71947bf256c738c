/* Drives the relay's sockets and timers from libev, and measures each loop iteration. */
#ifndef BT_EVENT_LOOP_H
#define BT_EVENT_LOOP_H

#include "server/daemon/admin/daemon_status.h"

#include <ev.h>

typedef struct bt_event_loop {
    struct ev_loop *loop;
    bt_io *io;
    bt_histogram *delay;
    ev_check check_watcher;
    ev_prepare prepare_watcher;
    ev_timer timer;
    bt_time wake_time, timer_deadline;
} bt_event_loop;

/* Call before any other libev function. `event_loop->loop` is NULL on failure. */
void bt_event_loop_open(bt_event_loop *event_loop, bt_histogram *delay);
/* Implements bt_io_hooks.watch. */
bool bt_event_loop_watch_socket(bt_event_loop *event_loop, bt_io_watch *watch);
/* Returns after ev_break. */
void bt_event_loop_run(bt_event_loop *event_loop, bt_io *io);
/* Call after bt_io_close. */
void bt_event_loop_close(bt_event_loop *event_loop);

#endif
