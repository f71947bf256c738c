/* Sends sd_notify state and watchdog messages. Without NOTIFY_SOCKET, nothing is sent. */
#ifndef BT_SYSTEMD_H
#define BT_SYSTEMD_H

#include "server/daemon/admin/daemon_status.h"

#include <ev.h>

enum { BT_SYSTEMD_STATUS_BYTES = BT_INVITE_TEXT_BYTES + 128 };

typedef struct bt_systemd {
    const bt_daemon_status *status;
    ev_timer watchdog;
    char last_status_line[BT_SYSTEMD_STATUS_BYTES];
} bt_systemd;

/* Sends READY=1, then WATCHDOG=1 from a timer on `loop`, so that a hung loop trips the watchdog. */
void bt_systemd_start(bt_systemd *systemd, struct ev_loop *loop, const bt_daemon_status *status);
/* Sends STATUS= if it differs from `last_status_line`. */
void bt_systemd_notify_status(bt_systemd *systemd);
void bt_systemd_notify_reloading(void);
void bt_systemd_notify_ready(bt_systemd *systemd);
void bt_systemd_notify_stopping(void);
void bt_systemd_notify_failure(const bt_error *error);

#endif
