/* The relay's WebRTC transport: data channels on its UDP sockets. */
#ifndef BT_WEBRTC_TRANSPORT_H
#define BT_WEBRTC_TRANSPORT_H

#include "server/web/web_settings.h"

typedef struct bt_webrtc_transport bt_webrtc_transport;

/* Adds the transport, disabled, to `io`, which destroys it. NULL if allocation fails. */
bt_webrtc_transport *bt_webrtc_transport_new(bt_io *io, bt_web_stats *stats);
/* Disabling it closes every connection. */
void bt_webrtc_transport_configure(bt_webrtc_transport *webrtc, bool is_enabled,
                                   const bt_io_limits *limits, bool limit_loopback);

#endif
