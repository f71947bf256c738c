/* A page's WebRTC and WebSocket transports: one connection per path, opened on demand. */
#ifndef BT_BROWSER_TRANSPORT_H
#define BT_BROWSER_TRANSPORT_H

#include "client/transport/browser/locator.h"
#include "client/transport/transport.h"

enum { BT_BROWSER_MAX_CONNECTIONS = 10 };

typedef struct bt_browser_connection bt_browser_connection;

typedef struct bt_browser_transport {
    bool is_websocket;
    const void *owner;
    bt_locator *locator;
    size_t connection_count;
    bt_browser_connection *connections[BT_BROWSER_MAX_CONNECTIONS];
} bt_browser_transport;

/* `transport` must not move afterwards, and `locator` must outlive it. See socket.h for `owner`. */
bt_client_transport bt_browser_transport_init(bt_browser_transport *transport, bool is_websocket,
                                              bt_locator *locator, const void *owner);

#endif
