/* The daemon's state as the admin interfaces read it. daemon.c writes it. */
#ifndef BT_DAEMON_STATUS_H
#define BT_DAEMON_STATUS_H

#include "common/wire/invite.h"
#include "server/cluster/cluster.h"
#include "server/daemon/admin/room_sampler.h"
#include "server/daemon/config/settings.h"
#include "server/daemon/support/log.h"

#include <stdlib.h>
#include <time.h>

enum { BT_HEALTH_FREE_BYTES = 256 * 1024 }; /* more than a room with its members needs */

typedef struct bt_daemon_status {
    bt_relay *relay;
    const bt_io_stats *io;
    const bt_web_stats *web;
    const bt_settings *settings;
    const bt_log *log;
    bt_cluster *cluster;                /* NULL for a lone relay */
    char address[BT_INVITE_TEXT_BYTES]; /* includes the key fingerprint */
    uint16_t port;
    time_t start_time;
    bt_histogram loop_delay; /* event loop iteration times, which bound a packet's queueing delay */
    bt_room_sampler sampler;
    uint64_t departures[BATON_RESULT_MAX + 1]; /* by reason */
    uint64_t record_failures;
    bool reload_failed;
} bt_daemon_status;

static inline double bt_time_to_seconds(bt_time us) {
    return (double)us / 1e6;
}

/* As bt_relay_get_health, but also BATON_RELAY_FULL if there is no memory for another room. */
static inline baton_result bt_daemon_status_check_health(const bt_daemon_status *status) {
    const baton_result health = bt_relay_get_health(status->relay);
    void *volatile probe = malloc(BT_HEALTH_FREE_BYTES); /* volatile, or the call is elided */
    const bool has_memory = probe != NULL;
    free(probe);
    return health == BATON_OK && !has_memory ? BATON_RELAY_FULL : health;
}

/* Returns "ok", "full" or "draining". */
static inline const char *bt_daemon_status_get_health(const bt_daemon_status *status) {
    const baton_result health = bt_daemon_status_check_health(status);
    return health == BATON_OK ? "ok" : health == BATON_RELAY_FULL ? "full" : "draining";
}

#endif
