/* The [web] settings and the counters that both browser transports share. */
#ifndef BT_WEB_SETTINGS_H
#define BT_WEB_SETTINGS_H

#include "common/wire/redirect.h"
#include "server/io/io.h"

#include <limits.h>

enum { BT_WEB_MAX_PROXIES = 64, BT_WEB_ORIGINS_BYTES = 1024 };

typedef struct bt_endpoint_list {
    bt_address addresses[BT_IO_MAX_PROTOCOL_LISTEN];
    size_t count;
} bt_endpoint_list;

typedef struct bt_proxy_list {
    bt_range ranges[BT_WEB_MAX_PROXIES];
    size_t count;
} bt_proxy_list;

typedef struct bt_web_settings {
    bool webrtc_enabled;
    bt_endpoint_list listen;                                         /* empty disables WebSocket */
    char certificate_file[PATH_MAX], certificate_key_file[PATH_MAX]; /* both or neither are "" */
    bt_proxy_list proxies;
    char origins[BT_WEB_ORIGINS_BYTES];              /* separated by ", "; "" allows every origin */
    char public_url[BT_WEBSOCKET_URL_MAX_BYTES + 1]; /* for a cluster's redirects, or "" */
} bt_web_settings;

typedef enum bt_web_drop {
    BT_WEB_DROP_WEBRTC_UNMATCHED, /* datagrams that are no valid request, and have no connection */
    BT_WEB_DROP_WEBRTC_UNFINISHED,
    BT_WEB_DROP_WEBRTC_UNFINISHED_PER_ADDRESS,
    BT_WEB_DROP_WEBRTC_UNFINISHED_TIMEOUT,
    BT_WEB_DROP_WEBSOCKET_TLS,     /* failed TLS handshakes, and plaintext where TLS is required */
    BT_WEB_DROP_WEBSOCKET_REQUEST, /* HTTP requests that are no valid upgrade */
    BT_WEB_DROP_WEBSOCKET_ORIGIN,
    BT_WEB_DROP_KINDS
} bt_web_drop;

typedef struct bt_web_stats {
    uint32_t webrtc_connections, webrtc_unfinished; /* gauges; the first includes the second */
    uint64_t drops[BT_WEB_DROP_KINDS];
} bt_web_stats;

static inline bool bt_proxy_list_contains(const bt_proxy_list *proxies, const bt_address *address) {
    for (size_t i = 0; i < proxies->count; i++)
        if (bt_range_contains(&proxies->ranges[i], address)) return true;
    return false;
}

#endif
