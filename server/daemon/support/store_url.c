/* Parses the URL of a cluster's store. */
#include "server/daemon/support/store_url.h"

#include "common/wire/invite.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>

#define SCHEME_END "://"
#define DATABASE_QUERY "?db="

enum { REDIS_PORT = 6379, SENTINEL_PORT = 26379, DATABASE_MAX_DIGITS = 4 };

typedef enum scheme { SCHEME_TCP, SCHEME_UNIX, SCHEME_SENTINEL, SCHEME_UNKNOWN } scheme;

static scheme find_scheme(const char *name) {
    static const struct {
        const char *name;
        scheme kind;
    } schemes[] = {{"redis", SCHEME_TCP},
                   {"valkey", SCHEME_TCP},
                   {"unix", SCHEME_UNIX},
                   {"redis+unix", SCHEME_UNIX},
                   {"valkey+unix", SCHEME_UNIX},
                   {"redis+sentinel", SCHEME_SENTINEL},
                   {"valkey+sentinel", SCHEME_SENTINEL}};
    for (size_t i = 0; i < sizeof schemes / sizeof *schemes; i++)
        if (strcasecmp(name, schemes[i].name) == 0) return schemes[i].kind;
    return SCHEME_UNKNOWN;
}

/* Returns the "@" that ends the credentials at the start of `authority`, or NULL. A password may
 * contain "/" and "@", and a socket's path may contain "@". */
static const char *find_credentials_end(const char *authority) {
    if (authority[0] == '/') return NULL;
    const char *before_path = strstr(authority, "@/");
    return before_path ? before_path : strrchr(authority, '@');
}

/* False if an escape is malformed or zero, or the result does not fit `capacity`. */
static bool decode_percent(const char *text, char *decoded, size_t capacity) {
    for (size_t size = 0; size < capacity; size++) {
        uint8_t byte = (uint8_t)*text++;
        if (byte == '%') {
            if (strnlen(text, 2) < 2 || sodium_hex2bin(&byte, 1, text, 2, NULL, NULL, NULL) != 0 ||
                byte == 0)
                return false;
            text += 2;
        }
        decoded[size] = (char)byte;
        if (byte == 0) return true;
    }
    return false;
}

/* Without a colon, `text` is the password. */
static bool parse_credentials(char *text, bt_store_url *url, bt_error *error) {
    const char *user = strchr(text, ':') ? strsep(&text, ":") : "";
    return (decode_percent(user, url->user, sizeof url->user) &&
            decode_percent(text, url->password, sizeof url->password)) ||
           bt_error_set(error,
                        "the user exceeds %d bytes, or the user or password has a malformed "
                        "escape: write %% as %%25",
                        BT_STORE_NAME_MAX_BYTES);
}

/* `text` may be NULL. */
static bool parse_database(const char *text, bt_store_url *url, bt_error *error) {
    if (!text) return true;
    if (text[strspn(text, "0123456789")] || strlen(text) > DATABASE_MAX_DIGITS)
        return bt_error_set(error, "the database is not a number of at most %d digits",
                            DATABASE_MAX_DIGITS);
    url->database = (uint32_t)strtoul(text, NULL, 10);
    return true;
}

static bool parse_socket_path(char *path, bt_store_url *url, bt_error *error) {
    enum { PATH_MAX_BYTES = sizeof((struct sockaddr_un *)0)->sun_path - 1 };
    char *query = strstr(path, DATABASE_QUERY);
    if (query) *query = '\0';
    if (path[0] != '/' || strlen(path) > PATH_MAX_BYTES)
        return bt_error_set(error,
                            "expected an absolute socket path of at most %d bytes, as in "
                            "redis+unix:///run/valkey/valkey.sock",
                            PATH_MAX_BYTES);
    snprintf(url->addresses[0].host, sizeof url->addresses[0].host, "%s", path);
    url->address_count = 1;
    return parse_database(query ? query + strlen(DATABASE_QUERY) : NULL, url, error);
}

static bool parse_hosts(char *list, uint16_t default_port, size_t max_count, bt_store_url *url,
                        bt_error *error) {
    for (const char *item; (item = strsep(&list, ","));) {
        if (url->address_count == max_count)
            return bt_error_set(error, "too many hosts: the maximum is %zu", max_count);
        bt_redis_address *address = &url->addresses[url->address_count++];
        bt_invite parsed;
        if (bt_invite_parse(item, default_port, &parsed) || parsed.pinned)
            return bt_error_set(error, "host %zu is not a name or address with an optional port",
                                url->address_count);
        memcpy(address->host, parsed.host, sizeof address->host);
        address->port = parsed.port;
    }
    return true;
}

static bool parse_sentinels(char *text, bt_store_url *url, bt_error *error) {
    if (!parse_hosts(strsep(&text, "/"), SENTINEL_PORT, BT_STORE_MAX_SENTINELS, url, error))
        return false;
    const char *service = strsep(&text, "/");
    if (!service || !service[0] || !decode_percent(service, url->service, sizeof url->service))
        return bt_error_set(error, "expected the service name that the sentinels monitor, as in "
                                   "redis+sentinel://10.0.0.1,10.0.0.2,10.0.0.3/baton");
    return parse_database(text, url, error);
}

static bool parse_url(char *text, bt_store_url *url, bt_error *error) {
    char *rest = strstr(text, SCHEME_END);
    if (rest) *rest = '\0';
    const scheme kind = rest ? find_scheme(text) : SCHEME_UNKNOWN;
    if (kind == SCHEME_UNKNOWN)
        return bt_error_set(error, "expected a URL that starts with redis://, redis+unix:// or "
                                   "redis+sentinel://; TLS (rediss://) needs a local proxy");
    rest += strlen(SCHEME_END);
    const char *credentials_end = find_credentials_end(rest);
    if (credentials_end) {
        const size_t length = (size_t)(credentials_end - rest);
        rest[length] = '\0';
        if (!parse_credentials(rest, url, error)) return false;
        rest += length + 1;
    }
    if (kind == SCHEME_UNIX) return parse_socket_path(rest, url, error);
    if (kind == SCHEME_SENTINEL) return parse_sentinels(rest, url, error);
    char *host = strsep(&rest, "/");
    return parse_hosts(host, REDIS_PORT, 1, url, error) && parse_database(rest, url, error);
}

bool bt_store_url_parse(const char *text, bt_store_url *url, bt_error *error) {
    char copy[BT_STORE_URL_MAX_BYTES + 1];
    *url = (bt_store_url){0};
    if (snprintf(copy, sizeof copy, "%s", text) > BT_STORE_URL_MAX_BYTES)
        return bt_error_set(error, "the URL exceeds %d bytes", BT_STORE_URL_MAX_BYTES);
    const bool is_valid = parse_url(copy, url, error);
    sodium_memzero(copy, sizeof copy);
    return is_valid;
}

void bt_store_url_mask(const char *text, char masked[BT_STORE_URL_MAX_BYTES + 1]) {
    const char *authority = strstr(text, SCHEME_END) + strlen(SCHEME_END);
    const char *credentials_end = find_credentials_end(authority);
    snprintf(masked, BT_STORE_URL_MAX_BYTES + 1, "%.*s%s%s", (int)(authority - text), text,
             credentials_end ? "********" : "", credentials_end ? credentials_end : authority);
}
