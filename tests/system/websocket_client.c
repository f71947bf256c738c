/* A blocking WebSocket client on 127.0.0.1, in place of a browser. */
#include "tests/system/websocket_client.h"

#include "tests/web_messages.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { HTTP_BYTES = 1024, EXTENDED_LENGTH = 126 };

static void send_bytes(const websocket_client *client, const void *bytes, size_t size) {
    if (client->session) gnutls_record_send(client->session, bytes, size);
    else send(client->socket, bytes, size, MSG_NOSIGNAL);
}

static bool receive_exactly(const websocket_client *client, void *buffer, size_t size) {
    for (uint8_t *next = buffer; size > 0;) {
        const ssize_t received = client->session ? gnutls_record_recv(client->session, next, size)
                                                 : recv(client->socket, next, size, 0);
        if (received <= 0) return false;
        next += received;
        size -= (size_t)received;
    }
    return true;
}

static bool start_tls(websocket_client *client) {
    if (gnutls_certificate_allocate_credentials(&client->credentials) < 0 ||
        gnutls_init(&client->session, GNUTLS_CLIENT | GNUTLS_NO_SIGNAL) < 0 ||
        gnutls_set_default_priority(client->session) < 0 ||
        gnutls_credentials_set(client->session, GNUTLS_CRD_CERTIFICATE, client->credentials) < 0)
        abort();
    gnutls_transport_set_int(client->session, client->socket);
    return gnutls_handshake(client->session) == GNUTLS_E_SUCCESS;
}

int websocket_client_open(websocket_client *client) {
    const struct sockaddr_in relay = {AF_INET, htons((uint16_t)client->port),
                                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
    client->session = NULL;
    client->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (connect(client->socket, (const struct sockaddr *)&relay, sizeof relay) != 0 ||
        (client->use_tls && !start_tls(client)))
        return 0;

    char request[HTTP_BYTES], response[HTTP_BYTES] = "";
    snprintf(request, sizeof request, UPGRADE_REQUEST "%s\r\n",
             client->headers ? client->headers : "");
    send_bytes(client, request, strlen(request));
    for (size_t size = 0; !strstr(response, "\r\n\r\n"); size++)
        if (size == sizeof response - 1 || !receive_exactly(client, response + size, 1)) return 0;
    return (int)strtol(response + strlen("HTTP/1.1"), NULL, 10);
}

void websocket_client_send(const websocket_client *client, bt_span packet) {
    uint8_t frame[2 * BT_PACKET_MAX_BYTES];
    baton_writer w = baton_writer_on(frame, sizeof frame);
    write_websocket_frame(&w, FRAME_FINAL | FRAME_BINARY, packet);
    send_bytes(client, frame, w.size);
}

bool websocket_client_is_readable(const websocket_client *client) {
    return (client->session && gnutls_record_check_pending(client->session) > 0) ||
           poll(&(struct pollfd){client->socket, .events = POLLIN}, 1, 0) > 0;
}

size_t websocket_client_receive(const websocket_client *client,
                                uint8_t packet[BT_PACKET_MAX_BYTES]) {
    uint8_t header[2];
    if (!receive_exactly(client, header, sizeof header) ||
        header[0] != (FRAME_FINAL | FRAME_BINARY))
        return 0;
    size_t size = header[1];
    if (size == EXTENDED_LENGTH && receive_exactly(client, header, sizeof header))
        size = (size_t)header[0] << 8 | header[1];
    if (size > BT_PACKET_MAX_BYTES) abort();
    return receive_exactly(client, packet, size) ? size : 0;
}

void websocket_client_close(websocket_client *client) {
    if (client->session) {
        gnutls_deinit(client->session);
        gnutls_certificate_free_credentials(client->credentials);
    }
    close(client->socket);
}
