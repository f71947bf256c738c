/* Sends sd_notify state and watchdog messages. */
#include "server/daemon/systemd.h"

#include <inttypes.h>
#include <string.h>
#include <systemd/sd-daemon.h>

enum { KEEPALIVES_PER_WATCHDOG_PERIOD = 3 };

static void on_watchdog(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)loop, (void)watcher, (void)events;
    sd_notify(false, "WATCHDOG=1");
}

void bt_systemd_start(bt_systemd *systemd, struct ev_loop *loop, const bt_daemon_status *status) {
    *systemd = (bt_systemd){.status = status};
    bt_systemd_notify_ready(systemd);
    uint64_t period_us;
    if (sd_watchdog_enabled(false, &period_us) <= 0) return;
    ev_timer_init(&systemd->watchdog, on_watchdog, 0,
                  bt_time_to_seconds(period_us) / KEEPALIVES_PER_WATCHDOG_PERIOD);
    ev_timer_start(loop, &systemd->watchdog);
}

void bt_systemd_notify_status(bt_systemd *systemd) {
    const bt_daemon_status *status = systemd->status;
    const bt_relay_stats *stats = bt_relay_get_stats(status->relay);
    char line[BT_SYSTEMD_STATUS_BYTES];
    snprintf(line, sizeof line, "STATUS=%s: %" PRIu32 " rooms, %" PRIu32 " sessions, at %s%s",
             bt_daemon_status_get_health(status), stats->rooms, stats->sessions, status->address,
             status->reload_failed ? " (the last reload failed)" : "");
    if (strcmp(line, systemd->last_status_line) == 0) return;
    memcpy(systemd->last_status_line, line, sizeof line);
    sd_notify(false, line);
}

void bt_systemd_notify_reloading(void) {
    sd_notify(false, "RELOADING=1");
}

void bt_systemd_notify_ready(bt_systemd *systemd) {
    bt_systemd_notify_status(systemd);
    sd_notify(false, "READY=1");
}

void bt_systemd_notify_stopping(void) {
    sd_notify(false, "STOPPING=1");
}

void bt_systemd_notify_failure(const bt_error *error) {
    sd_notifyf(false, "STATUS=%s", error->text);
}
