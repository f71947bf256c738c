/* A blocking WebSocket client on 127.0.0.1, in place of a browser. It does not use wslay. */
#ifndef TESTS_WEBSOCKET_CLIENT_H
#define TESTS_WEBSOCKET_CLIENT_H

#include "common/wire/protocol.h"

#include <gnutls/gnutls.h>

typedef struct websocket_client {
    /* Inputs. */
    unsigned port;
    bool use_tls;
    const char *headers; /* each ending in CRLF, or NULL */

    int socket;
    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
} websocket_client;

/* Returns the HTTP status code, or 0 if there is no response. Call websocket_client_close anyway.
 */
int websocket_client_open(websocket_client *client);
void websocket_client_send(const websocket_client *client, bt_span packet);
/* True if websocket_client_receive has data, or the end of the connection, to read. */
bool websocket_client_is_readable(const websocket_client *client);
/* Returns the packet's size, or 0 if the connection has ended. */
size_t websocket_client_receive(const websocket_client *client,
                                uint8_t packet[BT_PACKET_MAX_BYTES]);
void websocket_client_close(websocket_client *client);

#endif
