/* Joins the daemon's relay to a cluster: its advertised address, the store, and the log. */
#include "server/daemon/cluster_service.h"

#include "common/os/resolve.h"
#include "common/os/system.h"
#include "common/wire/web.h"
#include "server/daemon/admin/ban_file.h"

#include <sodium.h>
#include <string.h>

#define STOP_POLL_INTERVAL_S 0.02
/* Below Kubernetes' default grace period of 30 s, and twice the drain of a relay at the default
 * session limit. */
#define STOP_TIMEOUT_US BT_MS(20000)

enum { RESOLVED_MAX_ADDRESSES = 8 };

/* ---- The advertised address ---- */

/* Returns false if the endpoint already has an address of this family. */
static bool add_address(bt_relay_endpoint *endpoint, bt_address address, uint16_t port) {
    address.port = port;
    for (size_t i = 0; i < endpoint->address_count; i++)
        if (bt_address_is_ipv4(&endpoint->addresses[i]) == bt_address_is_ipv4(&address))
            return bt_address_equal(&endpoint->addresses[i], &address);
    if (!bt_address_is_any(&address) && !address.scope)
        endpoint->addresses[endpoint->address_count++] = address;
    return true;
}

/* Leaves `endpoint` empty if the name has several addresses of one family, as a cluster's shared
 * name has. IPv4 comes first, since the first address identifies the relay across restarts. */
static bool resolve_name(const char *key, const bt_host_and_port *name, uint16_t default_port,
                         bt_relay_endpoint *endpoint, bt_error *error) {
    bt_address addresses[RESOLVED_MAX_ADDRESSES];
    const uint16_t port = name->port ? name->port : default_port;
    const size_t count =
        bt_os_resolve(name->host, port, BT_OS_ANY_FAMILY, addresses, RESOLVED_MAX_ADDRESSES);
    if (count == 0) return bt_error_set(error, "%s = %s: cannot resolve the name", key, name->host);
    bool is_unique = true;
    for (size_t step = 0; step < 2 * count; step++)
        if (bt_address_is_ipv4(&addresses[step % count]) == (step < count))
            is_unique &= add_address(endpoint, addresses[step % count], port);
    if (!is_unique) endpoint->address_count = 0;
    return true;
}

static void add_listen_addresses(bt_io *io, bt_relay_endpoint *endpoint) {
    bt_address addresses[BT_IO_MAX_LISTEN], lan_address;
    const size_t count = bt_io_get_addresses(io, addresses);
    const uint16_t port = addresses[0].port;
    for (size_t i = 0; i < count; i++)
        if (!bt_address_is_loopback(&addresses[i])) add_address(endpoint, addresses[i], port);
    if (!endpoint->address_count && bt_io_get_lan_address(io, &lan_address))
        add_address(endpoint, lan_address, port);
    if (endpoint->address_count) return;
    for (size_t i = 0; i < count; i++)
        add_address(endpoint,
                    bt_address_is_loopback(&addresses[i])
                        ? addresses[i]
                        : bt_address_loopback(bt_address_is_ipv4(&addresses[i])),
                    port);
}

/* A certificate is for a name, which the endpoint's addresses alone would not give a browser. */
static void set_websocket_url(const bt_web_settings *web, const char *host,
                              bt_relay_endpoint *endpoint) {
    char *url = endpoint->websocket_url;
    if (web->listen.count && web->certificate_file[0] && host[0] && !strchr(host, ':') &&
        snprintf(url, sizeof endpoint->websocket_url, "wss://%s:%u" BT_WEBSOCKET_PATH, host,
                 web->listen.addresses[0].port) > BT_WEBSOCKET_URL_MAX_BYTES)
        url[0] = '\0';
    if (web->public_url[0]) memcpy(url, web->public_url, sizeof web->public_url);
}

static bool find_endpoint(bt_io *io, const bt_settings *settings, bt_log *log,
                          bt_relay_endpoint *endpoint, bt_error *error) {
    bt_address addresses[BT_IO_MAX_LISTEN];
    bt_io_get_addresses(io, addresses);
    const bt_host_and_port *advertise = &settings->advertise, *public = &settings->public_address;
    set_websocket_url(&settings->web, advertise->host, endpoint);
    if (advertise->host[0])
        return resolve_name("advertise", advertise, addresses[0].port, endpoint, error) &&
               (endpoint->address_count ||
                bt_error_set(error, "advertise = %s: expected the address of this relay alone",
                             advertise->host));
    if (public->host[0] &&
        !resolve_name("public_address", public, addresses[0].port, endpoint, error))
        return false;
    if (endpoint->address_count) {
        set_websocket_url(&settings->web, public->host, endpoint);
        return true;
    }
    add_listen_addresses(io, endpoint);
    if (public->host[0] && bt_address_is_local(endpoint->addresses))
        bt_log_write(log, LOG_WARNING,
                     "public_address names several relays, and this relay's own address is local: "
                     "set advertise under [cluster] to an address that players can reach");
    return true;
}

/* ---- Hooks of the cluster layer ---- */

static void on_cluster_event(void *context, bt_cluster_event event, const char *code) {
    static const struct {
        int priority;
        const char *text;
    } lines[BT_CLUSTER_EVENT_KINDS] = {
        [BT_CLUSTER_ROOM_MOVED] = {LOG_INFO, "moved to another relay"},
        [BT_CLUSTER_ROOM_LOADED] = {LOG_INFO, "loaded from the store"},
        [BT_CLUSTER_ROOM_ADOPTED] = {LOG_NOTICE, "adopted, after its relay's lease expired"},
        [BT_CLUSTER_ROOM_YIELDED] = {LOG_NOTICE, "yielded: its majority is at another relay"},
        [BT_CLUSTER_NAME_CONFLICT] = {LOG_WARNING,
                                      "another room has its code in the store; it runs on, but "
                                      "cannot be found or moved"},
        [BT_CLUSTER_FOREIGN_KEY] = {LOG_ERR, "a relay with another key uses this store: give every "
                                             "relay of a cluster the same key_file"},
        [BT_CLUSTER_DUPLICATE_ADDRESS] = {LOG_ERR,
                                          "another relay advertises this relay's address: set "
                                          "advertise under [cluster] to each relay's own"}};
    const bt_cluster_service *service = context;
    char tag[BT_ROOM_TAG_DIGITS + 1];
    bt_log_format_room_tag(service->log, code, tag);
    if (code[0])
        bt_log_write_limited(service->log, lines[event].priority, "room %s: %s", tag,
                             lines[event].text);
    else bt_log_write_limited(service->log, lines[event].priority, "%s", lines[event].text);
}

static void on_bans_changed(void *context) {
    const bt_cluster_service *service = context;
    const bt_ban_list *bans = bt_relay_get_bans(service->relay);
    bt_error error;
    bt_log_write_limited(service->log, LOG_NOTICE, "bans from the cluster: %zu in effect",
                         bans->count);
    if (!bt_ban_file_save_copy(service->ban_file, bans, &error))
        bt_log_write_limited(service->log, LOG_WARNING, "%s", error.text);
}

/* ---- Lifecycle ---- */

static void on_stop_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    const bt_cluster_service *service = watcher->data;
    const bt_time now = bt_os_get_time();
    if (now >= service->stop_deadline || !bt_cluster_is_drain_in_progress(service->cluster, now))
        ev_break(loop, EVBREAK_ALL);
}

bool bt_cluster_service_stop_after_drain(bt_cluster_service *service) {
    if (service->stop_deadline) return false;
    service->stop_deadline = bt_os_get_time() + STOP_TIMEOUT_US;
    ev_timer_again(service->loop, &service->stop_timer);
    return true;
}

static bt_redis_store *open_store(struct ev_loop *loop, const bt_settings *settings, bt_log *log) {
    bt_store_url url;
    bt_store_url_parse(settings->store, &url, &(bt_error){0}); /* validated with the settings */
    if (settings->store_password[0])
        memcpy(url.password, settings->store_password, sizeof settings->store_password);
    bt_redis_store *store = bt_redis_store_open(loop, &url, log);
    sodium_memzero(&url, sizeof url);
    return store;
}

bool bt_cluster_service_open(bt_cluster_service *service, struct ev_loop *loop, bt_io *io,
                             const bt_settings *settings, const char *ban_file, bt_log *log,
                             bt_error *error) {
    if (!settings->store[0]) return true;
    bt_cluster_options options = {
        .context = service, .log_event = on_cluster_event, .handle_bans_changed = on_bans_changed};
    if (!find_endpoint(io, settings, log, &options.endpoint, error)) return false;
    *service = (bt_cluster_service){loop, log, bt_io_get_relay(io), ban_file,
                                    .store = open_store(loop, settings, log)};
    ev_timer_init(&service->stop_timer, on_stop_timer, 0, STOP_POLL_INTERVAL_S);
    service->stop_timer.data = service;
    options.store = bt_redis_store_get_interface(service->store);
    if (service->store) service->cluster = bt_cluster_new(bt_io_get_relay(io), &options);
    if (!service->cluster) return bt_error_set(error, "cannot join the cluster: out of memory");
    for (size_t i = 0; i < options.endpoint.address_count; i++) {
        char address[BT_ADDRESS_TEXT_BYTES];
        bt_address_format(&options.endpoint.addresses[i], address);
        bt_log_write(log, LOG_NOTICE, "advertising %s to the cluster", address);
    }
    if (options.endpoint.websocket_url[0])
        bt_log_write(log, LOG_NOTICE, "advertising %s to the cluster",
                     options.endpoint.websocket_url);
    return true;
}

void bt_cluster_service_close(bt_cluster_service *service) {
    if (service->loop) ev_timer_stop(service->loop, &service->stop_timer);
    bt_redis_store_close(service->store);
    bt_cluster_free(service->cluster);
}
