/* Browser access to a relay: WebRTC and WebSocket, as the [web] settings select. */
#ifndef BT_WEB_H
#define BT_WEB_H

#include "server/web/webrtc_transport.h"
#include "server/web/websocket_transport.h"

/* Zero-initialize it. It must not move. Callers may read `stats`. */
typedef struct bt_web {
    bt_io *io;
    bt_web_settings settings;
    bt_web_stats stats;
    bt_webrtc_transport *webrtc; /* NULL until it is first enabled */
    bt_websocket_transport websocket;
} bt_web;

/* Opens the WebSocket listeners. Call bt_web_configure next. */
bool bt_web_open(bt_web *web, bt_io *io, const bt_endpoint_list *listen, bt_log *log,
                 bt_error *error);
/* settings->listen must be that of bt_web_open. On failure nothing changes. */
bool bt_web_configure(bt_web *web, const bt_web_settings *settings, const bt_io_limits *limits,
                      bool limit_loopback, bt_error *error);
/* Call after bt_io_close. */
void bt_web_close(bt_web *web);
const char *bt_web_drop_get_name(bt_web_drop drop);

#endif
