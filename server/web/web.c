/* Applies the [web] settings to the two browser transports. */
#include "server/web/web.h"

#include <errno.h>

/* The relay's own TCP port already serves WebSocket, so it needs no second listener. */
static bool is_relay_port(const bt_io *io, const bt_address *endpoint) {
    bt_address addresses[BT_IO_MAX_LISTEN];
    bt_io_get_addresses(io, addresses);
    return endpoint->port == addresses[0].port;
}

bool bt_web_open(bt_web *web, bt_io *io, const bt_endpoint_list *listen, bt_log *log,
                 bt_error *error) {
    web->io = io;
    web->websocket =
        (bt_websocket_transport){bt_io_get_relay(io), &web->settings, &web->stats, .log = log};
    if (listen->count == 0) return true;
    if (!bt_io_set_stream_protocol(io, bt_websocket_transport_get_protocol(&web->websocket)))
        return bt_error_set(error, "cannot start WebSocket: the transport table is full");
    for (const bt_address *endpoint = listen->addresses;
         endpoint < listen->addresses + listen->count; endpoint++) {
        char text[BT_ADDRESS_TEXT_BYTES];
        bt_address_format(endpoint, text);
        const bt_os_status status =
            is_relay_port(io, endpoint) ? BT_OS_OK : bt_io_listen_for_protocol(io, endpoint);
        if (status == BT_OS_OK) bt_log_write(log, LOG_NOTICE, "WebSocket on %s", text);
        else if (status != BT_OS_NO_FAMILY || listen->count == 1)
            return bt_error_set(error, "cannot listen on %s for WebSocket: %s", text,
                                strerror(errno));
    }
    return true;
}

bool bt_web_configure(bt_web *web, const bt_web_settings *settings, const bt_io_limits *limits,
                      bool limit_loopback, bt_error *error) {
    if (settings->webrtc_enabled && !web->webrtc &&
        !(web->webrtc = bt_webrtc_transport_new(web->io, &web->stats)))
        return bt_error_set(error, "cannot start WebRTC: GnuTLS failed to initialize DTLS");
    bt_tls_certificate *certificate;
    if (!bt_tls_certificate_load(settings, &certificate, error)) return false;

    if (settings->webrtc_enabled != web->settings.webrtc_enabled)
        bt_log_write(web->websocket.log, LOG_NOTICE, "WebRTC %s on the UDP port",
                     settings->webrtc_enabled ? "enabled" : "disabled");
    web->settings = *settings;
    bt_websocket_transport_set_certificate(&web->websocket, certificate);
    if (web->webrtc)
        bt_webrtc_transport_configure(web->webrtc, settings->webrtc_enabled, limits,
                                      limit_loopback);
    return true;
}

void bt_web_close(bt_web *web) {
    bt_websocket_transport_set_certificate(&web->websocket, NULL);
}

const char *bt_web_drop_get_name(bt_web_drop drop) {
    static const char *const names[BT_WEB_DROP_KINDS] = {
        [BT_WEB_DROP_WEBRTC_UNMATCHED] = "webrtc_unmatched",
        [BT_WEB_DROP_WEBRTC_UNFINISHED] = "webrtc_unfinished",
        [BT_WEB_DROP_WEBRTC_UNFINISHED_PER_ADDRESS] = "webrtc_unfinished_per_address",
        [BT_WEB_DROP_WEBRTC_UNFINISHED_TIMEOUT] = "webrtc_unfinished_timeout",
        [BT_WEB_DROP_WEBSOCKET_TLS] = "websocket_tls",
        [BT_WEB_DROP_WEBSOCKET_REQUEST] = "websocket_request",
        [BT_WEB_DROP_WEBSOCKET_ORIGIN] = "websocket_origin"};
    return names[drop];
}
