/* The server side of DTLS 1.2 on GnuTLS, with datagrams passed in and out by the caller. */
#ifndef BT_DTLS_H
#define BT_DTLS_H

#include "baton_bytes.h"
#include "common/base/address.h"

#include <gnutls/dtls.h>

enum { BT_DTLS_RANDOM_BYTES = 32, BT_DTLS_RECORD_OVERHEAD_BYTES = 37 };
enum { BT_DTLS_CONTENT_APPLICATION_DATA = 23 }; /* a record's first byte */

/* What all connections share. */
typedef struct bt_dtls_server {
    gnutls_certificate_credentials_t credentials;
    gnutls_priority_t priorities;
    uint8_t cookie_key[GNUTLS_COOKIE_KEY_SIZE];
} bt_dtls_server;

/* The first fragment of a ClientHello. It points into the datagram. */
typedef struct bt_dtls_hello {
    bt_span datagram;
    const uint8_t *random;
    gnutls_dtls_prestate_st prestate;
} bt_dtls_hello;

typedef struct bt_dtls_callbacks {
    void *context;
    void (*send_datagram)(void *context, bt_span datagram);
    void (*on_record)(void *context, bt_span plaintext); /* may call bt_dtls_send */
} bt_dtls_callbacks;

typedef struct bt_dtls {
    gnutls_session_t session;
    bt_dtls_callbacks callbacks;
    bool is_established;
    bt_span unread_record;
    baton_writer *flight;   /* collects the output of a handshake step, or NULL */
    size_t handshake_bytes; /* received until is_established */
    uint8_t client_random[BT_DTLS_RANDOM_BYTES];
} bt_dtls;

/* Call bt_dtls_server_clear even if it fails. */
bool bt_dtls_server_init(bt_dtls_server *server);
void bt_dtls_server_clear(bt_dtls_server *server);

/* False unless `datagram` starts with the first fragment of a ClientHello. */
bool bt_dtls_read_hello(bt_span datagram, bt_dtls_hello *hello);
/* True if the cookie in `hello` validates `source`. Otherwise sends a HelloVerifyRequest, which is
 * shorter than hello->datagram. Keeps no state. */
bool bt_dtls_check_cookie(const bt_dtls_server *server, bt_dtls_hello *hello,
                          const bt_address *source, const bt_dtls_callbacks *callbacks,
                          bt_time now);

/* `hello` has passed bt_dtls_check_cookie; pass its datagram to bt_dtls_receive next. `dtls` must
 * not move. Call bt_dtls_clear even if it fails. */
bool bt_dtls_init(bt_dtls *dtls, const bt_dtls_server *server, const bt_dtls_hello *hello,
                  const bt_dtls_callbacks *callbacks);
void bt_dtls_clear(bt_dtls *dtls);
/* True if `hello` repeats the one that began this connection. */
bool bt_dtls_is_own_hello(const bt_dtls *dtls, const bt_dtls_hello *hello);
/* False if the connection has ended. */
bool bt_dtls_receive(bt_dtls *dtls, bt_span datagram);
void bt_dtls_send(const bt_dtls *dtls, bt_span plaintext);
void bt_dtls_send_close(const bt_dtls *dtls);

#endif
