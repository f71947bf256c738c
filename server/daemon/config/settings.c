/* The daemon's settings, and the table that drives parsing, printing and reloading. */
#include "server/daemon/config/settings.h"

#include "common/base/escape.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    COUNT_MAX = 1000000,
    PACKETS_MAX_PER_S = 10000000,
    BYTES_MAX_PER_S = 1 << 30,
    DURATION_MIN_MS = 100,
    DURATION_MAX_MS = 3600000,
    ESCAPED_VALUE_BYTES = 80
};

#define FIELD(type, field)                                                                         \
    &bt_value_##type, offsetof(bt_settings, field), .size = sizeof(((bt_settings *)0)->field)
#define RANGE(minimum, maximum) .min = (minimum), .max = (maximum)
#define COUNT(field) FIELD(number, field), RANGE(1, COUNT_MAX)
#define PACKET_RATE(field) FIELD(number, field), RANGE(1, PACKETS_MAX_PER_S)
#define BYTE_RATE(field) FIELD(bytes, field), RANGE(BT_PACKET_MAX_BYTES, BYTES_MAX_PER_S)
#define DURATION(field, minimum) FIELD(duration, field), RANGE(minimum, DURATION_MAX_MS)
#define NEEDS_RESTART .needs_restart = true

const bt_setting bt_settings_table[] = {
    {"relay", "listen", FIELD(addresses, listen), .default_text = "all", NEEDS_RESTART},
    {"relay", "port", FIELD(number, port), RANGE(0, UINT16_MAX), NEEDS_RESTART},
    {"relay", "name", FIELD(text, name), .default_text = ""},
    {"relay", "key_file", FIELD(path, key_file), .default_text = "", NEEDS_RESTART},
    {"relay", "control_socket", FIELD(path, control_socket), .default_text = "", NEEDS_RESTART},
    {"relay", "public_address", FIELD(host, public_address), .default_text = ""},

    {"access", "hosting", FIELD(hosting, hosting), .default_text = "local"},
    {"access", "password", FIELD(secret, password), .default_text = ""},
    {"access", "password_file", FIELD(secret_path, password_file), .default_text = ""},
    {"access", "token_secret_file", FIELD(secret_path, token_secret_file), .default_text = ""},
    {"access", "token_public_key_file", FIELD(secret_path, token_public_key_file),
     .default_text = ""},

    {"cluster", "store", FIELD(store, store), .default_text = "", NEEDS_RESTART},
    {"cluster", "store_password_file", FIELD(path, store_password_file), .default_text = "",
     NEEDS_RESTART},
    {"cluster", "advertise", FIELD(host, advertise), .default_text = "", NEEDS_RESTART},

    {"discovery", "enabled", FIELD(boolean, discovery), .default_text = "no"},
    {"discovery", "port", FIELD(number, discovery_port), RANGE(1, UINT16_MAX)},

    {"web", "enabled", FIELD(boolean, web.webrtc_enabled), .default_text = "no"},
    {"web", "listen", FIELD(endpoints, web.listen), .default_text = "off", NEEDS_RESTART},
    {"web", "certificate_file", FIELD(path, web.certificate_file), .default_text = ""},
    {"web", "certificate_key_file", FIELD(path, web.certificate_key_file), .default_text = ""},
    {"web", "proxies", FIELD(proxies, web.proxies), .default_text = "none"},
    {"web", "origins", FIELD(origins, web.origins), .default_text = "any"},
    {"web", "public_url", FIELD(websocket_url, web.public_url), .default_text = "", NEEDS_RESTART},

    {"metrics", "listen", FIELD(endpoint, metrics_listen), .default_text = "off", NEEDS_RESTART},

    {"log", "level", FIELD(level, log.level), .default_text = "info"},
    {"log", "format", FIELD(log_format, log.format), .default_text = "text"},
    {"log", "lines_per_second", COUNT(log.lines_per_s), .default_text = "50"},

    {"limits", "rooms", COUNT(limits.rooms)},
    {"limits", "rooms_per_address", COUNT(limits.rooms_per_address)},
    {"limits", "rooms_per_account", COUNT(limits.rooms_per_account)},
    {"limits", "sessions", COUNT(limits.sessions)},
    {"limits", "sessions_per_address", COUNT(limits.sessions_per_address)},
    {"limits", "handshakes", COUNT(limits.handshakes)},
    {"limits", "handshakes_per_second", COUNT(limits.handshakes_per_s)},
    {"limits", "handshakes_per_address_per_second", COUNT(limits.handshakes_per_address_per_s)},
    {"limits", "handshake_timeout", DURATION(limits.handshake_timeout_ms, DURATION_MIN_MS)},
    {"limits", "guesses_per_address_per_minute", COUNT(limits.failed_attempts_per_address_per_min)},
    {"limits", "session_packets_per_second", PACKET_RATE(limits.session_packets_per_s)},
    {"limits", "session_bytes_per_second", BYTE_RATE(limits.session_bytes_per_s)},
    {"limits", "room_packets_per_second", PACKET_RATE(limits.room_packets_per_s)},
    {"limits", "room_bytes_per_second", BYTE_RATE(limits.room_bytes_per_s)},
    {"limits", "timeout", DURATION(limits.timeout_ms, BT_TIMEOUT_MIN_MS)},
    {"limits", "max_timeout", DURATION(limits.max_timeout_ms, BT_TIMEOUT_MIN_MS)},
    {"limits", "max_state_bytes", FIELD(bytes, limits.max_state_bytes),
     RANGE(1, BT_LARGE_STATE_MAX_BYTES)},
    {"limits", "unfinished_connections", COUNT(io_limits.unfinished)},
    {"limits", "unfinished_connections_per_address", COUNT(io_limits.unfinished_per_address)},
    {"limits", "unfinished_connection_timeout",
     DURATION(io_limits.unfinished_timeout_ms, DURATION_MIN_MS)},
    {"limits", "limit_loopback", FIELD(boolean, limits.limit_loopback)},
    {0}};

_Static_assert(sizeof bt_settings_table / sizeof *bt_settings_table <= BT_SETTINGS_MAX,
               "BT_SETTINGS_MAX is too small");

const void *bt_settings_get_field(const bt_settings *settings, const bt_setting *setting) {
    return (const char *)settings + setting->offset;
}

bt_source bt_settings_get_source(const bt_settings *settings, const bt_setting *setting) {
    return settings->sources[setting - bt_settings_table];
}

bool bt_settings_set(bt_settings *settings, const bt_setting *setting, bt_source source, char *text,
                     bt_error *error) {
    char escaped[ESCAPED_VALUE_BYTES];
    bt_escape_text(setting->type->syntax == BT_SYNTAX_SECRET ? "********" : text, escaped,
                   sizeof escaped);
    settings->sources[setting - bt_settings_table] = source;
    void *field = memset((char *)settings + setting->offset, 0, setting->size);
    return setting->type->parse(setting, text, field, error) ||
           bt_error_set(error, "%s = %s: %s", setting->key, escaped, error->text);
}

void bt_settings_set_defaults(bt_settings *settings) {
    const bt_io_settings io = bt_io_get_default_settings();
    *settings = (bt_settings){.port = io.port,
                              .discovery_port = io.discovery_port,
                              .limits = bt_relay_get_default_settings().limits,
                              .io_limits = io.limits};
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        if (!setting->default_text) continue;
        char text[BT_SETTING_NAME_MAX_BYTES];
        snprintf(text, sizeof text, "%s", setting->default_text);
        bt_settings_set(settings, setting, BT_SOURCE_DEFAULT, text, &(bt_error){0});
    }
}

/* ---- Lookup, with suggestions for misspelled names ---- */

/* Levenshtein distance. `known` is shorter than BT_VARIABLE_NAME_BYTES. */
static size_t compute_edit_distance(const char *input, const char *known) {
    const size_t length = strlen(known);
    size_t row[BT_VARIABLE_NAME_BYTES];
    for (size_t j = 0; j <= length; j++) row[j] = j;
    for (; *input; input++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            const size_t replaced = diagonal + (*input != known[j - 1]);
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[length];
}

/* Ranks by the distance of `key`, with `section` as tie-breaker; by `section` if `key` is NULL. */
static const bt_setting *find_nearest_setting(const char *section, const char *key) {
    const bt_setting *best = bt_settings_table;
    size_t best_distance = SIZE_MAX;
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        const size_t distance = key ? 2 * compute_edit_distance(key, setting->key) +
                                          (strcmp(section, setting->section) != 0)
                                    : compute_edit_distance(section, setting->section);
        if (distance >= best_distance) continue;
        best = setting;
        best_distance = distance;
    }
    return best;
}

bool bt_settings_check_section(const char *section, bt_error *error) {
    const char *nearest = find_nearest_setting(section, NULL)->section;
    return strcmp(section, nearest) == 0 ||
           bt_error_set(error, "unknown section [%s]: did you mean [%s]?", section, nearest);
}

const bt_setting *bt_settings_find(const char *section, const char *key, bt_error *error) {
    const bt_setting *nearest = find_nearest_setting(section, key);
    if (strcmp(key, nearest->key) != 0)
        bt_error_set(error, "unknown key %s: did you mean %s, in [%s]?", key, nearest->key,
                     nearest->section);
    else if (strcmp(section, nearest->section) != 0)
        bt_error_set(error, "%s belongs under [%s]", key, nearest->section);
    else return nearest;
    return NULL;
}

char *bt_setting_format_variable(const bt_setting *setting, char name[BT_VARIABLE_NAME_BYTES]) {
    snprintf(name, BT_VARIABLE_NAME_BYTES, BT_VARIABLE_PREFIX "%s_%s", setting->section,
             setting->key);
    for (char *c = name; *c; c++) *c = (char)toupper((unsigned char)*c);
    return name;
}

const bt_setting *bt_settings_find_nearest_variable(const char *name, size_t *edit_count) {
    const bt_setting *best = bt_settings_table;
    *edit_count = SIZE_MAX;
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        char known[BT_VARIABLE_NAME_BYTES];
        const size_t distance =
            compute_edit_distance(name, bt_setting_format_variable(setting, known));
        if (distance >= *edit_count) continue;
        best = setting;
        *edit_count = distance;
    }
    return best;
}

/* ---- Checks across settings ---- */

static bool has_metrics_port_conflict(const bt_settings *settings) {
    const bt_address *metrics = &settings->metrics_listen;
    if (!metrics->port || metrics->port != settings->port) return false;
    for (size_t i = 0; i < settings->listen.count; i++) {
        const bt_address *relay = &settings->listen.addresses[i];
        if (bt_address_is_ipv4(relay) == bt_address_is_ipv4(metrics) &&
            (bt_address_is_any(relay) || bt_address_is_any(metrics) ||
             memcmp(relay->ip, metrics->ip, sizeof metrics->ip) == 0))
            return true;
    }
    return settings->listen.count == 0;
}

const bt_setting *bt_settings_find_port_conflict(const bt_settings *settings, bt_error *error) {
    const bt_setting *conflict = NULL;
    if (settings->discovery && settings->discovery_port == settings->port)
        conflict = bt_settings_find("discovery", "enabled", error);
    else if (has_metrics_port_conflict(settings))
        conflict = bt_settings_find("metrics", "listen", error);
    if (conflict)
        bt_error_set(error, "[%s] needs a port other than [relay] port = %u", conflict->section,
                     (unsigned)settings->port);
    return conflict;
}

/* ---- Printing, comparison and conversion ---- */

void bt_settings_print(const bt_settings *settings, FILE *out) {
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        const bool first = setting == bt_settings_table;
        if (first || strcmp(setting->section, setting[-1].section) != 0)
            fprintf(out, "%s[%s]\n", first ? "" : "\n", setting->section);
        char variable[BT_VARIABLE_NAME_BYTES];
        if (bt_settings_get_source(settings, setting) == BT_SOURCE_ENVIRONMENT)
            fprintf(out, "# from %s\n", bt_setting_format_variable(setting, variable));
        fprintf(out, "%s = ", setting->key);
        setting->type->print(bt_settings_get_field(settings, setting), out);
        fputc('\n', out);
    }
}

void bt_settings_format_hosting(const bt_settings *settings, char text[BT_HOSTING_TEXT_BYTES]) {
    text[0] = '\0';
    FILE *out = fmemopen(text, BT_HOSTING_TEXT_BYTES, "w");
    if (!out) return;
    bt_value_hosting.print(&settings->hosting, out);
    fclose(out);
}

void bt_settings_compare(const bt_settings *current, bt_settings *next, bt_settings_diff *diff) {
    *diff = (bt_settings_diff){0};
    for (const bt_setting *setting = bt_settings_table; setting->key; setting++) {
        const void *old = bt_settings_get_field(current, setting);
        if (memcmp(old, bt_settings_get_field(next, setting), setting->size) == 0) continue;
        bt_setting_list *list = setting->needs_restart ? &diff->need_restart : &diff->applied;
        list->settings[list->count++] = setting;
        if (setting->needs_restart) memcpy((char *)next + setting->offset, old, setting->size);
    }
}

bt_relay_settings bt_settings_get_relay_settings(const bt_settings *settings) {
    bt_relay_settings relay = {.public_port = settings->public_address.port,
                               .hosting = settings->hosting.kind,
                               .hosting_range_count = settings->hosting.range_count,
                               .has_password = settings->password[0] != '\0',
                               .limits = settings->limits};
    memcpy(relay.name, settings->name, sizeof relay.name);
    memcpy(relay.public_host, settings->public_address.host, sizeof relay.public_host);
    memcpy(relay.hosting_ranges, settings->hosting.ranges, sizeof relay.hosting_ranges);
    return relay;
}

bt_io_settings bt_settings_get_io_settings(const bt_settings *settings) {
    bt_io_settings io = {.listen_count = settings->listen.count,
                         .port = (uint16_t)settings->port,
                         .discovery = settings->discovery,
                         .discovery_port = (uint16_t)settings->discovery_port,
                         .limits = settings->io_limits};
    memcpy(io.listen, settings->listen.addresses, sizeof io.listen);
    return io;
}
