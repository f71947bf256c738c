/* Parses and prints the lists and the URL of the [web] section. */
#include "server/daemon/config/value.h"
#include "server/io/address_parser.h"
#include "server/web/web_settings.h"

#include <ctype.h>
#include <string.h>

/* ---- Listen endpoints ---- */

static bool add_endpoint(bt_endpoint_list *list, bt_address address, uint16_t port,
                         bt_error *error) {
    if (list->count == BT_IO_MAX_PROTOCOL_LISTEN)
        return bt_error_set(error, "too many addresses: the maximum is %d",
                            BT_IO_MAX_PROTOCOL_LISTEN);
    address.port = port;
    list->addresses[list->count++] = address;
    return true;
}

static bool parse_endpoints(const bt_setting *setting, char *text, void *field, bt_error *error) {
    uint32_t port;
    if (bt_value_parse_unsigned(text, UINT16_MAX, &port) && port)
        return add_endpoint(field, bt_address_any(true), (uint16_t)port, error) &&
               add_endpoint(field, bt_address_any(false), (uint16_t)port, error);
    for (char *item; (item = strtok_r(text, BT_LIST_SEPARATORS, &text));) {
        bt_address address = {0};
        if (!bt_value_endpoint.parse(setting, item, &address, error))
            return bt_error_set(error, "expected a port, or addresses with ports such as "
                                       "127.0.0.1:8080, [::1]:8080, or off");
        if (address.port && !add_endpoint(field, address, address.port, error)) return false;
    }
    return true;
}

static void print_endpoints(const void *field, FILE *out) {
    const bt_endpoint_list *list = field;
    if (!list->count) fputs("off", out);
    for (size_t i = 0; i < list->count; i++) {
        if (i) fputs(", ", out);
        bt_value_endpoint.print(&list->addresses[i], out);
    }
}

/* ---- Proxies ---- */

static bool parse_proxies(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    bt_proxy_list *list = field;
    if (strcasecmp(text, "none") == 0) return true;
    for (char *item; (item = strtok_r(text, BT_LIST_SEPARATORS, &text));) {
        if (list->count == BT_WEB_MAX_PROXIES)
            return bt_error_set(error, "too many ranges: the maximum is %d", BT_WEB_MAX_PROXIES);
        if (!bt_value_parse_range(item, &list->ranges[list->count++], error))
            return bt_error_set(error, "item %zu: %s", list->count, error->text);
    }
    return true;
}

static void print_proxies(const void *field, FILE *out) {
    const bt_proxy_list *list = field;
    if (!list->count) fputs("none", out);
    for (size_t i = 0; i < list->count; i++) {
        char text[BT_RANGE_TEXT_BYTES];
        bt_value_format_range(&list->ranges[i], text);
        fprintf(out, "%s%s", i ? ", " : "", text);
    }
}

/* ---- Origins and URLs ---- */

static bool has_prefix(const char *text, const char *prefix) {
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

/* Returns what follows "scheme://host[:port]" in `url`, or NULL if it does not start so. */
static const char *skip_origin(const char *url, uint16_t *port) {
    char authority[BT_WEBSOCKET_URL_MAX_BYTES + 1], host[BT_HOST_MAX_BYTES + 1];
    const char *start = url;
    while (isalnum((unsigned char)*start) || *start == '-') start++;
    if (start == url || !has_prefix(start, "://")) return NULL;
    start += strlen("://");
    const size_t length = strcspn(start, "/");
    if (length >= sizeof authority) return NULL;
    snprintf(authority, sizeof authority, "%.*s", (int)length, start);
    return bt_parse_public_address(authority, host, port) ? start + length : NULL;
}

/* Stores each origin as a browser sends it: without a final slash or the scheme's default port. */
static bool parse_origins(const bt_setting *setting, char *text, void *field, bt_error *error) {
    char *origins = field;
    size_t item_count = 0, length = 0;
    if (strcasecmp(text, "any") == 0) return true;
    for (char *item; (item = strtok_r(text, BT_LIST_SEPARATORS, &text));) {
        uint16_t port;
        const char *end = skip_origin(item, &port);
        item_count++;
        if (!end || (*end && strcmp(end, "/") != 0))
            return bt_error_set(error,
                                "item %zu is not an origin: expected a list such as "
                                "https://game.example.org, http://localhost:5173, or any",
                                item_count);
        if ((port == 443 && has_prefix(item, "https:")) ||
            (port == 80 && has_prefix(item, "http:")))
            end = strrchr(item, ':');
        length += (size_t)snprintf(origins + length, setting->size - length, "%s%.*s",
                                   length ? ", " : "", (int)(end - item), item);
        if (length >= setting->size)
            return bt_error_set(error, "the list exceeds %zu bytes", setting->size - 1);
    }
    return item_count || bt_error_set(error, "the list is empty: expected an origin, or any");
}

static void print_origins(const void *field, FILE *out) {
    const char *origins = field;
    fputs(origins[0] ? origins : "any", out);
}

static bool parse_url(const bt_setting *setting, char *text, void *field, bt_error *error) {
    uint16_t port;
    if (!*text) return true;
    bool is_valid =
        (has_prefix(text, "wss://") || has_prefix(text, "ws://")) && skip_origin(text, &port);
    for (const char *next = text; *next; next++)
        is_valid &= isgraph((unsigned char)*next) && !strchr("#\"'", *next);
    if (!is_valid)
        return bt_error_set(error, "expected a URL such as wss://relay.example.org/baton");
    return bt_value_text.parse(setting, text, field, error);
}

static void print_url(const void *field, FILE *out) {
    bt_value_text.print(field, out);
}

const bt_value_type bt_value_endpoints = {BT_SYNTAX_TOKENS, parse_endpoints, print_endpoints};
const bt_value_type bt_value_proxies = {BT_SYNTAX_TOKENS, parse_proxies, print_proxies};
const bt_value_type bt_value_origins = {BT_SYNTAX_TOKENS, parse_origins, print_origins};
const bt_value_type bt_value_websocket_url = {BT_SYNTAX_TOKENS, parse_url, print_url};
