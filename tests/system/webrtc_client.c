/* A non-blocking data channel client, in place of a browser. */
#include "tests/system/webrtc_client.h"

#include "common/os/poll.h"
#include "common/os/system.h"
#include "tests/random.h"
#include "tests/web_messages.h"

#include <errno.h>
#include <stdlib.h>

enum { RETRANSMIT_MS = 100, HANDSHAKE_TIMEOUT_MS = 60000, LOCAL_TAG = 7 };
enum { FIREFOX_MTU_BYTES = 1408, PADDING_EXTENSION_ID = 0xFAFA, TAG_OFFSET_BYTES = 16 };

static bt_crc32_table crc_table;

/* ---- Callbacks of GnuTLS ---- */

static bool is_next_datagram_lost(webrtc_client *client) {
    return ++client->datagram_count == client->lost_datagram_number ||
           random_chance(&client->seed, client->loss);
}

static ssize_t push_datagram(gnutls_transport_ptr_t pointer, const void *data, size_t size) {
    webrtc_client *client = pointer;
    if (!is_next_datagram_lost(client)) bt_os_udp_send(client->socket, &client->relay, data, size);
    return (ssize_t)size;
}

static ssize_t pull_datagram(gnutls_transport_ptr_t pointer, void *buffer, size_t capacity) {
    webrtc_client *client = pointer;
    for (bt_os_datagram datagram; bt_os_udp_receive(client->socket, &datagram, 1);) {
        if (datagram.size == 0 || datagram.size > capacity) abort();
        if (is_next_datagram_lost(client)) continue;
        memcpy(buffer, datagram.data, datagram.size);
        return (ssize_t)datagram.size;
    }
    gnutls_transport_set_errno(client->session, EAGAIN);
    return -1;
}

static int poll_datagram(gnutls_transport_ptr_t pointer, unsigned timeout_ms) {
    const webrtc_client *client = pointer;
    bt_os_watch watch = {.socket = client->socket, .events = BT_OS_READABLE};
    (void)timeout_ms;
    bt_os_poll(&watch, 1, 0);
    return watch.ready != 0;
}

static int write_padding(gnutls_session_t session, gnutls_buffer_t extension) {
    const webrtc_client *client = gnutls_transport_get_ptr(session);
    for (size_t i = 0; i < client->hello_padding_bytes; i++)
        gnutls_buffer_append_data(extension, "", 1);
    return (int)client->hello_padding_bytes;
}

/* ---- SCTP ---- */

static void send_sctp_packet(void *context, bt_span packet) {
    const webrtc_client *client = context;
    if (client->state == WEBRTC_OPEN) gnutls_record_send(client->session, packet.data, packet.size);
}

static void deliver_message(void *context, uint8_t *message, size_t size) {
    webrtc_client *client = context;
    if (client->on_message) client->on_message(client->context, message, size);
    if (++client->data_packet_count % 2 == 0) bt_sctp_send_ack(&client->sctp); /* as browsers do */
}

static void send_sctp_handshake(webrtc_client *client) {
    uint8_t bytes[64];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    if (client->sctp.state == BT_SCTP_LISTENING) write_sctp_init(&w, LOCAL_TAG, LOCAL_TAG);
    else write_sctp_cookie_echo(&w, client->sctp.remote_tag);
    gnutls_record_send(client->session, bytes, w.size);
    client->retransmit_time = bt_os_get_time() + BT_MS(RETRANSMIT_MS);
}

/* bt_sctp is passive, so it is given the relay's two responses as the matching requests. */
static void receive_sctp_packet(webrtc_client *client, bt_span packet) {
    uint8_t bytes[64];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    const uint8_t type = packet.data[SCTP_HEADER_BYTES];
    if (type == SCTP_INIT_ACK) {
        baton_reader r =
            baton_reader_on(packet.data + TAG_OFFSET_BYTES, packet.size - TAG_OFFSET_BYTES);
        const uint32_t tag = bt_read_be32(&r);
        baton_read_span(&r, 2 * sizeof(uint32_t));
        write_sctp_init(&w, tag, bt_read_be32(&r));
    }
    if (type == SCTP_COOKIE_ACK) write_sctp_cookie_echo(&w, LOCAL_TAG);
    bt_sctp_receive(&client->sctp, w.size ? get_written(&w) : packet);
    if (type == SCTP_INIT_ACK) client->retransmit_time = 0;
    if (client->sctp.state == BT_SCTP_ESTABLISHED) client->state = WEBRTC_OPEN;
}

/* ---- Entry points ---- */

void webrtc_client_poll(webrtc_client *client) {
    if (client->state == WEBRTC_DTLS) {
        const int result = gnutls_handshake(client->session);
        if (result == GNUTLS_E_SUCCESS) client->state = WEBRTC_SCTP;
        if (gnutls_error_is_fatal(result)) client->state = WEBRTC_CLOSED;
    }
    while (client->state == WEBRTC_SCTP || client->state == WEBRTC_OPEN) {
        uint8_t packet[BT_PACKET_MAX_BYTES];
        const ssize_t size = gnutls_record_recv(client->session, packet, sizeof packet);
        if (size > 0) receive_sctp_packet(client, (bt_span){packet, (size_t)size});
        else if (size == 0 || gnutls_error_is_fatal((int)size)) client->state = WEBRTC_CLOSED;
        else break;
    }
    if (client->state == WEBRTC_SCTP && bt_os_get_time() >= client->retransmit_time)
        send_sctp_handshake(client);
}

void webrtc_client_open(webrtc_client *client) {
    if (!crc_table.remainders[0][1]) bt_crc32_table_init(&crc_table, BT_CRC32_CASTAGNOLI);
    client->state = WEBRTC_DTLS;
    bt_sctp_init(&client->sctp, &crc_table, LOCAL_TAG,
                 &(bt_sctp_callbacks){client, send_sctp_packet, deliver_message});
    if (bt_os_udp_open(&client->local, 0, &client->socket) != BT_OS_OK ||
        !bt_os_socket_get_address(client->socket, &client->local) ||
        gnutls_certificate_allocate_credentials(&client->credentials) < 0 ||
        gnutls_init(&client->session, GNUTLS_CLIENT | GNUTLS_DATAGRAM | GNUTLS_NONBLOCK) < 0 ||
        gnutls_set_default_priority(client->session) < 0 ||
        gnutls_credentials_set(client->session, GNUTLS_CRD_CERTIFICATE, client->credentials) < 0 ||
        gnutls_session_ext_register(client->session, "padding", PADDING_EXTENSION_ID,
                                    GNUTLS_EXT_APPLICATION, NULL, write_padding, NULL, NULL, NULL,
                                    GNUTLS_EXT_FLAG_CLIENT_HELLO | GNUTLS_EXT_FLAG_DTLS) < 0)
        abort();
    gnutls_dtls_set_mtu(client->session, FIREFOX_MTU_BYTES);
    gnutls_dtls_set_timeouts(client->session, RETRANSMIT_MS, HANDSHAKE_TIMEOUT_MS);
    gnutls_transport_set_ptr(client->session, client);
    gnutls_transport_set_push_function(client->session, push_datagram);
    gnutls_transport_set_pull_function(client->session, pull_datagram);
    gnutls_transport_set_pull_timeout_function(client->session, poll_datagram);
    webrtc_client_poll(client);
}

void webrtc_client_close(webrtc_client *client) {
    gnutls_deinit(client->session);
    gnutls_certificate_free_credentials(client->credentials);
    bt_os_socket_close(client->socket);
    client->state = WEBRTC_CLOSED;
}
