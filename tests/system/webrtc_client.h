/* A non-blocking data channel client, in place of a browser: GnuTLS, and bt_sctp with an active
 * open. It skips ICE, on which the relay keeps no state. */
#ifndef TESTS_WEBRTC_CLIENT_H
#define TESTS_WEBRTC_CLIENT_H

#include "common/os/udp.h"
#include "server/web/sctp.h"

#include <gnutls/dtls.h>

enum {
    FIREFOX_HELLO_PADDING_BYTES = 1400
}; /* splits the ClientHello, into 1408 bytes and the rest */

typedef enum webrtc_state { WEBRTC_DTLS, WEBRTC_SCTP, WEBRTC_OPEN, WEBRTC_CLOSED } webrtc_state;

typedef struct webrtc_client {
    /* Inputs. */
    bt_address local, relay; /* webrtc_client_open fills in the local port */
    double loss;             /* in each direction */
    uint64_t seed;
    size_t lost_datagram_number; /* also lose this one, counting both directions from 1 */
    size_t hello_padding_bytes;
    bt_packet_fn *on_message; /* may be NULL */
    void *context;

    webrtc_state state;
    bt_os_socket socket;
    gnutls_session_t session;
    gnutls_certificate_credentials_t credentials;
    bt_time retransmit_time;
    size_t datagram_count, data_packet_count;
    bt_sctp sctp;
} webrtc_client;

/* `client` must not move. Any failure aborts, as does a datagram over BT_PACKET_MAX_BYTES. */
void webrtc_client_open(webrtc_client *client);
/* Receives and retransmits. */
void webrtc_client_poll(webrtc_client *client);
/* Does not notify the relay. */
void webrtc_client_close(webrtc_client *client);

#endif
