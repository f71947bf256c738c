/* A page's WebSockets and WebRTC data channels, as non-blocking message sockets. */
#ifndef BT_BROWSER_SOCKET_H
#define BT_BROWSER_SOCKET_H

#include "common/wire/protocol.h"

typedef uint32_t bt_browser_socket; /* never 0 */

typedef enum bt_browser_socket_state {
    BT_BROWSER_SOCKET_CONNECTING = 0,
    BT_BROWSER_SOCKET_OPEN = 1, /* or closed, with unread packets */
    BT_BROWSER_SOCKET_CLOSED = 2
} bt_browser_socket_state;

/* Both report a failure through the state. Each event on the socket runs the event loop callback of
 * `owner`, if it has one. In `answer`, each "$MID" is replaced with the offer's a=mid. */
bt_browser_socket bt_browser_socket_open_webrtc(const void *owner, const char *answer);
bt_browser_socket bt_browser_socket_open_websocket(const void *owner, const char *url);
void bt_browser_socket_close(bt_browser_socket socket);

bt_browser_socket_state bt_browser_socket_get_state(bt_browser_socket socket);
/* Drops the packet unless the socket is open and has at most max_buffered_bytes left to send. */
bool bt_browser_socket_send(bt_browser_socket socket, const uint8_t *packet, size_t size,
                            size_t max_buffered_bytes);
/* Returns the size of the next packet, or 0 if there is none. */
size_t bt_browser_socket_receive(bt_browser_socket socket, uint8_t packet[BT_PACKET_MAX_BYTES]);

#endif
