/* Logs the relay's addresses, access policy and setting changes, at startup and on reload. */
#include "server/daemon/startup_log.h"

#include <string.h>
#include <sys/stat.h>

static bt_address get_reachable_address(bt_io *io) {
    bt_address addresses[BT_IO_MAX_LISTEN];
    bt_io_get_addresses(io, addresses);
    bt_address address = addresses[0];
    if (bt_address_is_any(&address) && !bt_io_get_lan_address(io, &address))
        address = bt_address_loopback(bt_address_is_ipv4(&address));
    address.port = addresses[0].port;
    return address;
}

void bt_startup_log_format_pinned_address(bt_io *io, const bt_settings *settings, const bt_key *key,
                                          char text[BT_INVITE_TEXT_BYTES]) {
    const bt_address address = get_reachable_address(io);
    const bt_host_and_port *public = &settings->public_address;
    bt_invite invite = {.port = public->port ? public->port : address.port, .pinned = true};
    if (public->host[0]) memcpy(invite.host, public->host, sizeof invite.host);
    else bt_address_format_ip(&address, invite.host);
    memcpy(invite.fingerprint, key->fingerprint, sizeof invite.fingerprint);
    bt_invite_format(&invite, text, BT_INVITE_TEXT_BYTES);
}

static void warn_if_buffer_capped(bt_log *log, const char *direction, uint32_t granted_bytes,
                                  const char *setting) {
    if (granted_bytes >= BT_OS_UDP_SERVER_BUFFER_BYTES) return;
    bt_log_write(log, LOG_WARNING,
                 "the kernel capped the UDP %s buffer at %u bytes, so a burst may lose datagrams: "
                 "set the sysctl %s to %d",
                 direction, (unsigned)granted_bytes, setting, BT_OS_UDP_SERVER_BUFFER_BYTES);
}

void bt_startup_log_write_sockets(bt_log *log, const bt_io *io, const bt_settings *settings) {
    bt_address addresses[BT_IO_MAX_LISTEN];
    char text[BT_ADDRESS_TEXT_BYTES];
    const size_t count = bt_io_get_addresses(io, addresses);
    for (size_t i = 0; i < count; i++) {
        bt_address_format(&addresses[i], text);
        bt_log_write(log, LOG_NOTICE, "listening on %s, UDP and TCP", text);
    }
    const bt_os_buffer_sizes buffers = bt_io_get_stats(io)->udp_buffers;
    warn_if_buffer_capped(log, "receive", buffers.receive_bytes, "net.core.rmem_max");
    warn_if_buffer_capped(log, "send", buffers.send_bytes, "net.core.wmem_max");
    if (settings->discovery)
        bt_log_write(log, LOG_NOTICE, "LAN discovery enabled on UDP port %u",
                     (unsigned)settings->discovery_port);
    if (settings->metrics_listen.port) {
        bt_address_format(&settings->metrics_listen, text);
        bt_log_write(log, LOG_NOTICE, "metrics at http://%s/metrics", text);
    }
}

void bt_startup_log_write_access(bt_log *log, const bt_daemon_status *status) {
    static const char *const hosting_names[] = {[BT_HOSTING_LOCAL] =
                                                    "this machine and its local networks",
                                                [BT_HOSTING_ANYONE] = "anyone",
                                                [BT_HOSTING_RANGES] = "the listed ranges"};
    const bt_settings *settings = status->settings;
    const bt_hosting_rule *rule = &settings->hosting;
    char hosting[BT_HOSTING_TEXT_BYTES];
    bt_settings_format_hosting(settings, hosting);
    if (rule->kind == BT_HOSTING_RANGES && !rule->range_count)
        bt_log_write(log, LOG_WARNING,
                     "no address may host (hosting = none): to allow new rooms, set hosting under "
                     "[access] or BATON_ACCESS_HOSTING, or issue tokens with a host claim");
    else
        bt_log_write(
            log, LOG_NOTICE, "%s%s may host, %s (hosting = %s)", hosting_names[rule->kind],
            rule->kind == BT_HOSTING_LOCAL && rule->range_count ? ", and the listed ranges," : "",
            settings->password[0] ? "with the password" : "with no password", hosting);
    if (settings->is_in_container && rule->kind == BT_HOSTING_LOCAL && !settings->password[0])
        bt_log_write(log, LOG_WARNING,
                     "hosting = local admits anyone whose address the container's NAT replaces");
    if (bt_token_keys_are_set(&settings->token_keys))
        bt_log_write(log, LOG_NOTICE, "every new member needs an auth token");
    bt_log_write(log, LOG_NOTICE, "ready at %s", status->address);
}

static void warn_if_world_readable(bt_log *log, const char *path, const char *secret) {
    struct stat status;
    if (path && stat(path, &status) == 0 && status.st_mode & S_IROTH)
        bt_log_write(log, LOG_WARNING, "the %s in %s is world-readable: run chmod o= on the file",
                     secret, path);
}

/* Returns NULL unless the value of setting `key` is from `config_file`. */
static const char *get_source_file(const bt_settings *settings, const char *section,
                                   const char *key, const char *config_file) {
    const bt_setting *setting = bt_settings_find(section, key, &(bt_error){0});
    return bt_settings_get_source(settings, setting) == BT_SOURCE_FILE ? config_file : NULL;
}

void bt_startup_log_write_overrides(bt_log *log, const bt_settings *settings) {
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        char variable[BT_VARIABLE_NAME_BYTES];
        if (bt_settings_get_source(settings, setting) == BT_SOURCE_ENVIRONMENT)
            bt_log_write(log, LOG_NOTICE, "[%s] %s comes from %s", setting->section, setting->key,
                         bt_setting_format_variable(setting, variable));
    }
}

void bt_startup_log_warn_world_readable(bt_log *log, const char *config_file,
                                        const bt_settings *settings) {
    warn_if_world_readable(log, settings->key_file, "key");
    if (settings->store_password[0] || strchr(settings->store, '@'))
        warn_if_world_readable(log,
                               settings->store_password[0]
                                   ? settings->store_password_file
                                   : get_source_file(settings, "cluster", "store", config_file),
                               "store's password");
    if (settings->password[0])
        warn_if_world_readable(log,
                               settings->password_file[0]
                                   ? settings->password_file
                                   : get_source_file(settings, "access", "password", config_file),
                               "password");
}

void bt_startup_log_write_diff(bt_log *log, const bt_settings_diff *diff) {
    for (size_t i = 0; i < diff->applied.count; i++) {
        const bt_setting *setting = diff->applied.settings[i];
        bt_log_write(log, LOG_NOTICE, "[%s] %s changed", setting->section, setting->key);
    }
    for (size_t i = 0; i < diff->need_restart.count; i++) {
        const bt_setting *setting = diff->need_restart.settings[i];
        bt_log_write(log, LOG_WARNING, "[%s] %s needs a restart to change", setting->section,
                     setting->key);
    }
    bt_log_write(log, LOG_NOTICE, "settings reloaded");
}
