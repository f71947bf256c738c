/* Connects each WebSocket to its TCP socket, directly or through TLS. */
#include "server/web/websocket_transport.h"

#include "server/web/websocket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

/* The first byte of a connection. A native client's is 128, the length of its handshake_init. */
enum { FIRST_BYTE_HTTP = 'G', FIRST_BYTE_TLS = 22 };

enum { READ_BYTES = 16384 }; /* a whole TLS record, so that GnuTLS never holds unread data */

typedef enum stream_state {
    STREAM_AWAITING_FIRST_BYTE,
    STREAM_TLS_HANDSHAKE,
    STREAM_READY,
    STREAM_FAILED
} stream_state;

typedef struct stream {
    bt_websocket_transport *transport;
    bt_os_socket socket;
    stream_state state;
    bt_address peer;
    bool is_proxy;
    gnutls_session_t tls;            /* or NULL */
    bt_tls_certificate *certificate; /* of `tls` */
    bt_websocket websocket;
} stream;

enum { NO_BYTE_YET = -1, NO_BYTE_EVER = -2 };

static int peek_first_byte(bt_os_socket socket) {
    uint8_t byte;
    const ssize_t size = recv((int)socket, &byte, 1, MSG_PEEK);
    if (size == 1) return byte;
    return size < 0 && errno == EAGAIN ? NO_BYTE_YET : NO_BYTE_EVER;
}

/* ---- TLS ---- */

void bt_websocket_transport_set_certificate(bt_websocket_transport *transport,
                                            bt_tls_certificate *certificate) {
    bt_tls_certificate_release(transport->certificate);
    transport->certificate = certificate;
}

static void reload_renewed_certificate(bt_websocket_transport *transport) {
    bt_tls_certificate *renewed;
    bt_error error;
    if (!bt_tls_certificate_poll_files(transport->certificate, transport->settings)) return;
    if (bt_tls_certificate_load(transport->settings, &renewed, &error)) {
        bt_websocket_transport_set_certificate(transport, renewed);
        bt_log_write(transport->log, LOG_NOTICE, "reloaded the certificate %s",
                     transport->settings->certificate_file);
    } else {
        bt_log_write(transport->log, LOG_ERR, "%s; the old certificate remains in effect",
                     error.text);
    }
}

/* With a certificate, only a listed proxy may omit TLS. */
static stream_state select_encryption(stream *s, bt_time now) {
    bt_websocket_transport *transport = s->transport;
    const int first_byte = peek_first_byte(s->socket);
    if (first_byte == NO_BYTE_YET) return STREAM_AWAITING_FIRST_BYTE;
    if (first_byte == NO_BYTE_EVER) return STREAM_FAILED;
    const bool is_tls = first_byte == FIRST_BYTE_TLS;
    if (!is_tls && (!transport->certificate || s->is_proxy)) return STREAM_READY;
    if (!is_tls || !transport->certificate) {
        transport->stats->drops[BT_WEB_DROP_WEBSOCKET_TLS]++;
        return STREAM_FAILED;
    }
    if (!s->is_proxy && !bt_relay_admit_tls_handshake(transport->relay, &s->peer, now))
        return STREAM_FAILED;
    reload_renewed_certificate(transport);
    s->tls = bt_tls_certificate_start_session(transport->certificate, s->socket);
    s->certificate = s->tls ? transport->certificate : NULL;
    return s->tls ? STREAM_TLS_HANDSHAKE : STREAM_FAILED;
}

static stream_state continue_handshake(const stream *s) {
    const int result = gnutls_handshake(s->tls);
    if (result == GNUTLS_E_SUCCESS) return STREAM_READY;
    if (result == GNUTLS_E_AGAIN) return STREAM_TLS_HANDSHAKE;
    s->transport->stats->drops[BT_WEB_DROP_WEBSOCKET_TLS]++;
    return STREAM_FAILED;
}

/* Classifies the result of a read or write, by GnuTLS or the kernel. */
static bt_os_status get_transfer_status(const stream *s, ssize_t size) {
    if (size > 0) return BT_OS_OK;
    const bool would_block = s->tls ? size == GNUTLS_E_AGAIN : size < 0 && errno == EAGAIN;
    return would_block ? BT_OS_WOULD_BLOCK : BT_OS_FAILED;
}

/* ---- Stream protocol ---- */

static bool receive_bytes(void *self, const bt_stream_events *events, bt_time now) {
    stream *s = self;
    if (s->state == STREAM_AWAITING_FIRST_BYTE) s->state = select_encryption(s, now);
    if (s->state == STREAM_TLS_HANDSHAKE) s->state = continue_handshake(s);
    if (s->state != STREAM_READY) return s->state != STREAM_FAILED;

    uint8_t bytes[READ_BYTES];
    const ssize_t size = s->tls ? gnutls_record_recv(s->tls, bytes, sizeof bytes)
                                : recv((int)s->socket, bytes, sizeof bytes, 0);
    if (size <= 0) return get_transfer_status(s, size) != BT_OS_FAILED;
    return bt_websocket_receive(&s->websocket, (bt_span){bytes, (size_t)size}, events);
}

/* After GNUTLS_E_AGAIN, the next gnutls_record_send completes the same record and returns its size,
 * so that prefix of the output stays in place until then. */
static bt_os_status flush_stream(void *self) {
    stream *s = self;
    const bt_websocket *ws = &s->websocket;
    const bool is_handshake_blocked =
        s->state == STREAM_TLS_HANDSHAKE && gnutls_record_get_direction(s->tls) == 1;
    if (is_handshake_blocked) s->state = continue_handshake(s);
    if (s->state == STREAM_FAILED) return BT_OS_FAILED;
    if (s->state == STREAM_TLS_HANDSHAKE)
        return gnutls_record_get_direction(s->tls) == 1 ? BT_OS_WOULD_BLOCK : BT_OS_OK;
    if (ws->output_size == 0) return BT_OS_OK;

    const ssize_t size = s->tls ? gnutls_record_send(s->tls, ws->output, ws->output_size)
                                : send((int)s->socket, ws->output, ws->output_size, MSG_NOSIGNAL);
    const bt_os_status status = get_transfer_status(s, size);
    if (status == BT_OS_FAILED) s->state = STREAM_FAILED;
    if (status != BT_OS_OK) return status;
    bt_websocket_consume_output(&s->websocket, (size_t)size);
    return ws->output_size == 0 ? BT_OS_OK : BT_OS_WOULD_BLOCK;
}

static bool queue_packet(void *self, bt_span packet) {
    stream *s = self;
    return bt_websocket_queue_packet(&s->websocket, packet) ||
           (flush_stream(s) != BT_OS_FAILED && bt_websocket_queue_packet(&s->websocket, packet));
}

static void *open_stream(void *context, bt_os_socket socket, const bt_address *peer,
                         const bt_stream_events *events) {
    bt_websocket_transport *transport = context;
    stream *s = malloc(sizeof *s);
    if (!s) return NULL;
    *s = (stream){transport, socket, .peer = *peer,
                  .is_proxy = bt_proxy_list_contains(&transport->settings->proxies, peer)};
    s->peer.is_browser = true;
    bt_websocket_init(&s->websocket, transport->settings, transport->stats, peer);
    if (!s->is_proxy) events->on_address(events->context, &s->peer);
    return s;
}

static void close_stream(void *self) {
    stream *s = self;
    bt_websocket_queue_close(&s->websocket);
    if (s->state == STREAM_READY && flush_stream(s) == BT_OS_OK && s->tls)
        gnutls_bye(s->tls, GNUTLS_SHUT_WR);
    if (s->tls) gnutls_deinit(s->tls);
    bt_tls_certificate_release(s->certificate);
    bt_websocket_clear(&s->websocket);
    free(s);
}

/* The relay's own port serves WebSocket only on the IP addresses of [web] listen. */
static bool is_own_connection(void *context, bt_os_socket socket, const bt_address *local) {
    const bt_websocket_transport *transport = context;
    const bt_endpoint_list *listen = &transport->settings->listen;
    const bt_address any = bt_address_any(bt_address_is_ipv4(local));
    bool is_listed = false;
    for (size_t i = 0; i < listen->count; i++)
        is_listed |= memcmp(listen->addresses[i].ip, local->ip, sizeof local->ip) == 0 ||
                     memcmp(listen->addresses[i].ip, any.ip, sizeof any.ip) == 0;
    if (!is_listed) return false;
    const int first_byte = peek_first_byte(socket);
    return first_byte == FIRST_BYTE_HTTP || first_byte == FIRST_BYTE_TLS;
}

bt_stream_protocol bt_websocket_transport_get_protocol(bt_websocket_transport *transport) {
    static const bt_transport_info info = {"websocket", BT_PACKET_MAX_BYTES, .has_connection = true,
                                           .is_reliable = true};
    return (bt_stream_protocol){transport,     &info,        is_own_connection, open_stream,
                                receive_bytes, queue_packet, flush_stream,      close_stream};
}
