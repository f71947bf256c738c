/* The daemon's lifecycle: startup, reload and shutdown. */
#include "server/daemon/daemon.h"

#include "common/crypto/password.h"
#include "common/os/system.h"
#include "server/daemon/admin/ban_file.h"
#include "server/daemon/admin/control_server.h"
#include "server/daemon/admin/http.h"
#include "server/daemon/auth/jwt.h"
#include "server/daemon/cluster_service.h"
#include "server/daemon/config/config.h"
#include "server/daemon/config/environment.h"
#include "server/daemon/event_loop.h"
#include "server/daemon/netlink_monitor.h"
#include "server/daemon/record_retry.h"
#include "server/daemon/startup_log.h"
#include "server/daemon/support/paths.h"
#include "server/daemon/systemd.h"
#include "server/web/web.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#define BIND_TIMEOUT_US BT_MS(500)
#define BIND_RETRY_INTERVAL_US BT_MS(2)

enum { OTHER_DESCRIPTORS = 256 }; /* listeners, files, and control and HTTP clients */

static const int handled_signals[] = {SIGHUP, SIGINT, SIGTERM};

typedef struct batond {
    const char *config_file; /* NULL if the defaults are in use */
    bt_settings settings;
    bt_key key;
    uint8_t password_key[BT_KEY_BYTES];
    bt_log log;
    bt_daemon_status status;
    bt_event_loop event_loop;
    bt_io *io;
    bt_web web;
    bt_record_store record_store;
    bt_record_retry record_retry;
    bt_ban_file ban_file;
    bt_cluster_service cluster_service;
    bt_control_server *control, *service_control;
    bt_http *http;
    bt_systemd systemd;
    bt_netlink_monitor netlink_monitor;
    ev_timer heartbeat_timer; /* runs only while there are rooms */
    ev_signal signals[sizeof handled_signals / sizeof *handled_signals];
} batond;

/* ---- Callbacks ---- */

static void on_heartbeat(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    batond *d = watcher->data;
    bt_record_store_update_mtime(&d->record_store);
    bt_systemd_notify_status(&d->systemd);
    if (bt_relay_get_stats(d->status.relay)->rooms == 0) ev_timer_stop(loop, watcher);
}

static bool on_watch(void *context, bt_io_watch *watch) {
    batond *d = context;
    return bt_event_loop_watch_socket(&d->event_loop, watch);
}

static void on_store(void *context, uint64_t room_id, bt_span record) {
    batond *d = context;
    if (!ev_is_active(&d->heartbeat_timer)) ev_timer_again(d->event_loop.loop, &d->heartbeat_timer);
    bt_room_sampler_start(&d->status.sampler);
    if (bt_record_retry_write(&d->record_retry, room_id, record)) return;
    d->status.record_failures++;
    bt_log_write_limited(&d->log, LOG_ERR,
                         "cannot write a room record in %s: %s; the room will not survive a "
                         "restart until a retry succeeds",
                         d->record_store.path, strerror(errno));
}

static void on_log_event(void *context, const bt_log_event *event) {
    batond *d = context;
    if (event->kind == BT_LOG_EVENT_LEFT) d->status.departures[event->reason]++;
    bt_log_write_event(&d->log, event);
}

static void on_drain(void *context, bool draining) {
    batond *d = context;
    bt_relay_set_draining(d->status.relay, draining);
    const char *action = d->status.cluster ? "moving rooms to other relays" : "no new rooms";
    if (draining) bt_log_write(&d->log, LOG_NOTICE, "draining: %s", action);
    else bt_log_write(&d->log, LOG_NOTICE, "accepting new rooms");
    bt_systemd_notify_status(&d->systemd);
}

static bool on_set_ban(void *context, const bt_ban *ban, bool is_banned, const char *reason,
                       bt_error *error) {
    batond *d = context;
    bt_cluster *cluster = d->status.cluster;
    bt_ban_list bans;
    if (cluster && !bt_cluster_can_publish_ban(cluster))
        return bt_error_set(error, "the store is unreachable, and %d changes already wait for it",
                            BT_MAX_UNPUBLISHED_BANS);
    if (!bt_ban_file_update(&d->ban_file, bt_relay_get_bans(d->status.relay), ban, is_banned, &bans,
                            error))
        return false;
    bt_log_write(&d->log, LOG_NOTICE, "ban %s: %zu in effect", is_banned ? "added" : "lifted",
                 bans.count);
    bt_relay_set_bans(d->status.relay, &bans, reason, bt_os_get_time());
    if (cluster) bt_cluster_publish_ban(cluster, ban, is_banned, reason);
    return true;
}

/* At boot, the daemon often starts before an interface has its address. */
static void on_interfaces_changed(void *context) {
    batond *d = context;
    char address[BT_INVITE_TEXT_BYTES];
    bt_startup_log_format_pinned_address(d->io, &d->settings, &d->key, address);
    if (strcmp(address, d->status.address) == 0) return;
    memcpy(d->status.address, address, sizeof address);
    bt_log_write_limited(&d->log, LOG_NOTICE, "address changed to %s", address);
    bt_systemd_notify_status(&d->systemd);
}

/* ---- Applying settings ---- */

static bool set_listen_error(const bt_address *address, const char *purpose, bt_error *error) {
    const char *reason = strerror(errno);
    char text[BT_ADDRESS_TEXT_BYTES] = "the network";
    if (address->port) bt_address_format(address, text);
    return bt_error_set(error, "cannot listen on %s for %s: %s", text, purpose, reason);
}

static bool derive_password_key(const batond *d, const bt_settings *settings,
                                uint8_t key[BT_KEY_BYTES], bt_error *error) {
    return !settings->password[0] ||
           bt_password_derive_key(settings->password, d->key.public_key, "", key) ||
           bt_error_set(error, "cannot derive the password key: out of memory");
}

/* The verifier reads d->settings, which a successful reload replaces. */
static bt_relay_settings make_relay_settings(const batond *d, const bt_settings *settings,
                                             const uint8_t password_key[BT_KEY_BYTES]) {
    bt_relay_settings relay = bt_settings_get_relay_settings(settings);
    memcpy(relay.password_key, password_key, BT_KEY_BYTES);
    if (bt_token_keys_are_set(&settings->token_keys))
        relay.token_verifier = bt_jwt_make_verifier(&d->settings.token_keys);
    return relay;
}

/* Each session may use TCP, which costs one descriptor. */
static void raise_descriptor_limit(batond *d) {
    const rlim_t required =
        (rlim_t)d->settings.limits.sessions + d->settings.io_limits.unfinished + OTHER_DESCRIPTORS;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= required) return;
    limit.rlim_cur = limit.rlim_max < required ? limit.rlim_max : required;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < required)
        bt_log_write(
            &d->log, LOG_WARNING,
            "RLIMIT_NOFILE is %ju, but %ju descriptors are required if every session uses TCP",
            (uintmax_t)limit.rlim_cur, (uintmax_t)required);
}

static void apply_settings(batond *d) {
    bt_log_configure(&d->log, &d->settings.log);
    bt_startup_log_write_overrides(&d->log, &d->settings);
    bt_startup_log_warn_world_readable(&d->log, d->config_file, &d->settings);
    raise_descriptor_limit(d);
    bt_startup_log_format_pinned_address(d->io, &d->settings, &d->key, d->status.address);
    bt_startup_log_write_access(&d->log, &d->status);
}

static bool configure_web(batond *d, const bt_settings *settings, bt_error *error) {
    return bt_web_configure(&d->web, &settings->web, &settings->io_limits,
                            settings->limits.limit_loopback, error);
}

static bool configure_io(batond *d, const bt_settings *settings,
                         const uint8_t password_key[BT_KEY_BYTES], bt_error *error) {
    const bt_relay_settings relay = make_relay_settings(d, settings, password_key);
    const bt_io_settings io = bt_settings_get_io_settings(settings);
    bt_io_failure failure;
    return bt_io_configure(d->io, &relay, &io, &failure) ||
           set_listen_error(&failure.address, "discovery", error);
}

static bool load_bans(batond *d, bt_error *error) {
    bt_ban_list bans;
    if (!bt_paths_get_ban_file(d->settings.key_file, d->ban_file.path))
        return bt_error_set(error, "the path of the ban file exceeds %d bytes", PATH_MAX - 1);
    if (bt_ban_file_is_unchanged(&d->ban_file)) return true;
    if (!bt_ban_file_load(&d->ban_file, &bans, error)) return false;
    bt_relay_set_bans(d->status.relay, &bans, "", bt_os_get_time());
    return true;
}

/* Atomic: on failure `d->settings` and the relay's configuration are unchanged. */
static bool replace_settings(batond *d, bt_settings_diff *diff, bt_error *error) {
    const char *file = bt_config_select_file(d->config_file);
    /* Loading an empty file (a failed save, or a pipe already read) would clear the password. */
    struct stat file_status;
    if (file && stat(file, &file_status) == 0 && file_status.st_size == 0)
        return bt_error_set(error, "%s is empty: to load the defaults, add a comment line", file);
    bt_settings next;
    if (!bt_config_load(file, &next, error)) return false;
    bt_settings_compare(&d->settings, &next, diff);

    uint8_t password_key[BT_KEY_BYTES];
    memcpy(password_key, d->password_key, BT_KEY_BYTES);
    const bool password_changed = strcmp(next.password, d->settings.password) != 0;
    if (password_changed && !derive_password_key(d, &next, password_key, error)) return false;
    if (!configure_io(d, &next, password_key, error) || !configure_web(d, &next, error)) {
        configure_io(d, &d->settings, d->password_key, &(bt_error){0});
        return false;
    }
    d->config_file = file;
    d->settings = next;
    memcpy(d->password_key, password_key, BT_KEY_BYTES);
    return true;
}

static bool reload_settings(void *context, bt_settings_diff *diff, bt_error *error) {
    batond *d = context;
    bt_systemd_notify_reloading();
    /* In a cluster the ban file is only a copy of the store's list. */
    const bool reloaded =
        (d->status.cluster || load_bans(d, error)) && replace_settings(d, diff, error);
    if (reloaded) {
        apply_settings(d);
        bt_startup_log_write_diff(&d->log, diff);
    } else {
        bt_error_set(error, "%s; the old settings remain in effect", error->text);
        bt_log_write(&d->log, LOG_ERR, "%s", error->text);
    }
    d->status.reload_failed = !reloaded;
    bt_systemd_notify_ready(&d->systemd);
    return reloaded;
}

static void on_signal(struct ev_loop *loop, ev_signal *watcher, int events) {
    (void)events;
    batond *d = watcher->data;
    if (watcher->signum == SIGHUP) reload_settings(d, &(bt_settings_diff){0}, &(bt_error){0});
    else if (d->status.cluster && bt_cluster_service_stop_after_drain(&d->cluster_service))
        on_drain(d, true);
    else ev_break(loop, EVBREAK_ALL);
}

/* ---- Startup and shutdown ---- */

static bool open_loop(batond *d, bt_error *error) {
    bt_event_loop_open(&d->event_loop, &d->status.loop_delay);
    if (!d->event_loop.loop)
        return bt_error_set(error, "cannot start the event loop: %s", strerror(errno));
    for (size_t i = 0; i < sizeof d->signals / sizeof *d->signals; i++) {
        ev_signal_init(&d->signals[i], on_signal, handled_signals[i]);
        d->signals[i].data = d;
        ev_signal_start(d->event_loop.loop, &d->signals[i]);
    }
    ev_timer_init(&d->heartbeat_timer, on_heartbeat, 0,
                  bt_time_to_seconds(BT_MS(BT_RECORD_STORE_MTIME_INTERVAL_MS)));
    d->heartbeat_timer.data = d;
    bt_record_retry_init(&d->record_retry, &d->record_store, d->event_loop.loop);
    return true;
}

static bool open_key(batond *d, bt_error *error) {
    const char *path = d->settings.key_file;
    if (bt_key_is_missing(path)) {
        if (!bt_key_create(path, error)) return false;
        bt_log_write(&d->log, LOG_NOTICE, "generated a new key in %s: back it up", path);
    }
    if (!bt_key_load(path, &d->key, error)) return false;
    bt_log_derive_tag_key(&d->log, d->key.secret_key);
    return derive_password_key(d, &d->settings, d->password_key, error);
}

/* Retries for BIND_TIMEOUT_US, since a process that was just killed may still hold the port. */
static bool open_io(batond *d, bt_error *error) {
    const bt_relay_settings relay = make_relay_settings(d, &d->settings, d->password_key);
    const bt_io_settings io = bt_settings_get_io_settings(&d->settings);
    const bt_io_hooks hooks = {d, on_watch, on_store, on_log_event};
    const bt_time deadline = bt_os_get_time() + BIND_TIMEOUT_US;
    bt_io_failure failure;
    while (!(d->io = bt_io_open(d->key.secret_key, &relay, &io, &hooks, &failure))) {
        const bool is_discovery = io.discovery && failure.address.port == io.discovery_port;
        if (failure.result != BATON_PORT_IN_USE || bt_os_get_time() >= deadline)
            return set_listen_error(&failure.address, is_discovery ? "discovery" : "players",
                                    error);
        bt_os_poll(NULL, 0, bt_os_get_time() + BIND_RETRY_INTERVAL_US);
    }
    bt_address addresses[BT_IO_MAX_LISTEN];
    bt_io_get_addresses(d->io, addresses);
    d->status.port = addresses[0].port;
    d->status.relay = bt_io_get_relay(d->io);
    d->status.io = bt_io_get_stats(d->io);
    bt_room_sampler_init(&d->status.sampler, d->event_loop.loop, d->status.relay);
    bt_room_sampler_start(&d->status.sampler);
    return true;
}

static bool open_web(batond *d, bt_error *error) {
    d->status.web = &d->web.stats;
    return bt_web_open(&d->web, d->io, &d->settings.web.listen, &d->log, error) &&
           configure_web(d, &d->settings, error);
}

static bool open_cluster(batond *d, bt_error *error) {
    const bool is_open = bt_cluster_service_open(&d->cluster_service, d->event_loop.loop, d->io,
                                                 &d->settings, d->ban_file.path, &d->log, error);
    d->status.cluster = d->cluster_service.cluster;
    return is_open;
}

static bool open_http(batond *d, bt_error *error) {
    const bt_address *address = &d->settings.metrics_listen;
    if (!address->port) return true;
    d->http = bt_http_open(d->event_loop.loop, address, &d->status);
    return d->http || set_listen_error(address, "metrics", error);
}

/* If another relay uses the default path, appends "-PORT" to it. */
static bool open_control(batond *d, bt_error *error) {
    const bt_request_target target = {&d->status, d, reload_settings, on_drain,
                                      .set_ban = on_set_ban};
    const bool is_configured = d->settings.control_socket[0];
    char path[PATH_MAX + sizeof "-65535"];
    if (is_configured) memcpy(path, d->settings.control_socket, PATH_MAX);
    else if (!bt_paths_get_control_socket(path))
        return bt_error_set(error, "control_socket has no default because HOME is not set: set "
                                   "control_socket under [relay]");

    d->control = bt_control_server_open(d->event_loop.loop, path, &target);
    if (!d->control && !is_configured && errno == EADDRINUSE) {
        snprintf(path + strlen(path), sizeof "-65535", "-%u", d->status.port);
        d->control = bt_control_server_open(d->event_loop.loop, path, &target);
    }
    if (!d->control)
        return bt_error_set(error,
                            "cannot create the control socket %s: %s; set control_socket under "
                            "[relay] to another path",
                            path, strerror(errno));
    bt_log_write(&d->log, LOG_NOTICE, "control socket at %s", path);

    /* `systemctl reload` connects to the socket in RUNTIME_DIRECTORY, whatever control_socket is.
     */
    if (bt_paths_get_service_socket(path) && is_configured &&
        strcmp(path, d->settings.control_socket) != 0)
        d->service_control = bt_control_server_open(d->event_loop.loop, path, &target);
    return true;
}

static bool open_record_store(batond *d, bt_error *error) {
    char path[PATH_MAX];
    errno = ENAMETOOLONG;
    if (bt_paths_get_record_directory(d->settings.key_file, d->status.port, path) &&
        bt_record_store_open(&d->record_store, path)) {
        bt_record_store_restore_rooms(&d->record_store, d->status.relay, &d->log);
    } else if (errno == EWOULDBLOCK) {
        return bt_error_set(
            error,
            "another relay has locked the record directory %s: set a different port or key_file",
            path);
    } else {
        bt_log_write(&d->log, LOG_WARNING,
                     "cannot open the record directory %s: %s; no room will survive a restart",
                     path, strerror(errno));
    }
    if (bt_relay_get_stats(d->status.relay)->rooms)
        ev_timer_again(d->event_loop.loop, &d->heartbeat_timer);
    return true;
}

/* So that an error in the settings is logged in the format that the environment selects. */
static void configure_early_log(batond *d) {
    bt_settings_set_defaults(&d->settings);
    bt_environment_apply(environ, &d->settings, &(bt_error){0});
    d->settings.log.level = LOG_ERR;
    bt_log_configure(&d->log, &d->settings.log);
}

/* No packet is read before the event loop runs, so rooms are restored before any resume arrives. */
static bool start_daemon(batond *d, bt_error *error) {
    if (!open_loop(d, error) || !bt_config_load(d->config_file, &d->settings, error)) return false;
    bt_log_configure(&d->log, &d->settings.log);
    bt_log_write(&d->log, LOG_NOTICE, "batond " BATON_VERSION " starting, with %s",
                 d->config_file ? d->config_file : "the default settings");
    if (!open_key(d, error) || !open_io(d, error) || !open_web(d, error) ||
        !open_cluster(d, error) || !open_http(d, error) || !open_control(d, error) ||
        !open_record_store(d, error) || !load_bans(d, error))
        return false;
    bt_netlink_monitor_start(&d->netlink_monitor, d->event_loop.loop, on_interfaces_changed, d);
    bt_startup_log_write_sockets(&d->log, d->io, &d->settings);
    apply_settings(d);
    return true;
}

/* Closes the ports last: a new process that can bind them assumes that the other resources are
 * free. */
static void stop_daemon(batond *d) {
    bt_record_retry_close(&d->record_retry);
    bt_record_store_close(&d->record_store);
    bt_control_server_close(d->control);
    bt_control_server_close(d->service_control);
    bt_http_close(d->http);
    bt_netlink_monitor_stop(&d->netlink_monitor, d->event_loop.loop);
    bt_cluster_service_close(&d->cluster_service);
    bt_io_close(d->io);
    bt_web_close(&d->web);
    for (size_t i = 0; d->event_loop.loop && i < sizeof d->signals / sizeof *d->signals; i++)
        ev_signal_stop(d->event_loop.loop, &d->signals[i]);
    bt_event_loop_close(&d->event_loop);
    sodium_memzero(d, sizeof *d);
}

int bt_daemon_run(const char *config_file) {
    batond d = {.config_file = bt_config_select_file(config_file),
                .record_store = BT_RECORD_STORE_CLOSED};
    d.status = (bt_daemon_status){.settings = &d.settings, .log = &d.log, .start_time = time(NULL)};
    bt_log_init(&d.log);
    configure_early_log(&d);
    signal(SIGPIPE, SIG_IGN); /* the log's reader may close the pipe */
    signal(SIGXFSZ, SIG_IGN); /* the log file may exceed RLIMIT_FSIZE */

    int exit_status = EXIT_SUCCESS;
    bt_error error;
    if (start_daemon(&d, &error)) {
        bt_systemd_start(&d.systemd, d.event_loop.loop, &d.status);
        bt_event_loop_run(&d.event_loop, d.io);
        bt_systemd_notify_stopping();
        bt_log_write(&d.log, LOG_NOTICE, "stopping, with %u rooms saved for the next start",
                     (unsigned)bt_relay_get_stats(d.status.relay)->rooms);
    } else {
        bt_log_write(&d.log, LOG_ERR, "%s", error.text);
        bt_systemd_notify_failure(&error);
        exit_status = EX_CONFIG;
    }
    stop_daemon(&d);
    return exit_status;
}
