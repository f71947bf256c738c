/* The constants with which a browser reaches a relay. docs/protocol-web.md specifies their use. */
#ifndef BT_WIRE_WEB_H
#define BT_WIRE_WEB_H

/* Every relay has these ICE credentials and this DTLS certificate, so no signalling is needed. They
 * authenticate nothing: the Noise handshake inside the data channel does. */
#define BT_WEBRTC_ICE_UFRAG "baton"
#define BT_WEBRTC_ICE_PASSWORD "batonbatonbatonbatonbaton"
#define BT_WEBRTC_CERTIFICATE_SHA256                                                               \
    "48:FB:BA:3F:04:EB:D1:69:50:36:27:A6:3B:FA:DC:39:"                                             \
    "85:95:95:87:06:4B:E7:15:27:19:DD:BE:4A:16:62:48"

#define BT_WEBSOCKET_PATH "/baton"
#define BT_WEBSOCKET_SUBPROTOCOL "baton"

enum {
    BT_WEBRTC_SCTP_PORT = 5000,
    BT_WEBRTC_STREAM_ID = 0,
    /* The largest message that Chromium sends in one datagram. Both ends still accept messages of
     * BT_PACKET_MAX_BYTES. */
    BT_WEBRTC_PACKET_MAX_BYTES = 1144
};

#endif
