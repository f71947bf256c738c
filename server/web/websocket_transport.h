/* The relay's WebSocket transport: a stream protocol for the connections of its TCP transport. */
#ifndef BT_WEBSOCKET_TRANSPORT_H
#define BT_WEBSOCKET_TRANSPORT_H

#include "server/daemon/support/log.h"
#include "server/web/tls_certificate.h"

/* It must outlive the bt_io that uses its protocol, and so must what it points to. */
typedef struct bt_websocket_transport {
    bt_relay *relay;
    const bt_web_settings *settings;
    bt_web_stats *stats;
    bt_log *log;
    bt_tls_certificate *certificate; /* or NULL */
} bt_websocket_transport;

bt_stream_protocol bt_websocket_transport_get_protocol(bt_websocket_transport *transport);
/* Takes over the reference to `certificate`, which may be NULL, and releases the previous one. */
void bt_websocket_transport_set_certificate(bt_websocket_transport *transport,
                                            bt_tls_certificate *certificate);

#endif
