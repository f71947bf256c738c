/* The server side of DTLS 1.2. Each flight is sent as one datagram, so a client has all of it or
 * none, and retransmits its own until it does. GnuTLS then repeats ours, and needs no timer. */
#include "server/web/dtls.h"

#include "common/os/udp.h"
#include "server/web/dtls_certificate.h"
#include "server/web/network_order.h"

#include <errno.h>
#include <sodium.h>

#define PRIORITIES                                                                                 \
    "NONE:+VERS-DTLS1.2:+ECDHE-ECDSA:+AES-128-GCM:+AEAD:+SIGN-ECDSA-SHA256:+GROUP-X25519:"         \
    "+GROUP-SECP256R1:+COMP-NULL"

#define COOKIE_PERIOD_US BT_MS(16000) /* a cookie is valid in its period and the next */

enum { CONTENT_HANDSHAKE = 22, MESSAGE_CLIENT_HELLO = 1 };

/* GnuTLS allocates what a fragment's header declares, and buffers records that arrive early. */
enum { MESSAGE_MAX_BYTES = 4096, HANDSHAKE_MAX_BYTES = 32768 };

/* ---- Records ---- */

typedef struct record {
    bt_span bytes; /* with the header */
    uint8_t content_type;
    uint32_t sequence;
    bool is_plaintext_handshake;
    baton_reader content;
} record;

typedef struct handshake_fragment {
    uint8_t message_type;
    uint32_t message_bytes, offset;
    baton_reader content;
} handshake_fragment;

static bool read_record(baton_reader *r, record *out) {
    const uint8_t *start = r->data;
    const uint8_t content_type = baton_read_u8(r);
    bt_read_be16(r); /* the version */
    const uint16_t epoch = bt_read_be16(r);
    bt_read_be16(r); /* the sequence number's high bits */
    const uint32_t sequence = bt_read_be32(r);
    const size_t size = bt_read_be16(r);
    const uint8_t *content = baton_read_span(r, size);
    *out = (record){{start, (size_t)(r->data - start)},
                    content_type,
                    sequence,
                    content_type == CONTENT_HANDSHAKE && epoch == 0,
                    baton_reader_on(content, size)};
    return !r->failed;
}

static bool read_fragment(baton_reader *r, handshake_fragment *fragment) {
    fragment->message_type = baton_read_u8(r);
    fragment->message_bytes = bt_read_big_endian(r, 3);
    bt_read_be16(r); /* the message's sequence number */
    fragment->offset = bt_read_big_endian(r, 3);
    const size_t size = bt_read_big_endian(r, 3);
    fragment->content = baton_reader_on(baton_read_span(r, size), size);
    return !r->failed && fragment->message_bytes <= MESSAGE_MAX_BYTES;
}

static bool is_within_limits(const record *received) {
    handshake_fragment fragment;
    for (baton_reader r = received->content; received->is_plaintext_handshake && r.left > 0;)
        if (!read_fragment(&r, &fragment)) return false;
    return true;
}

bool bt_dtls_read_hello(bt_span datagram, bt_dtls_hello *hello) {
    baton_reader r = baton_reader_on(datagram.data, datagram.size);
    record first;
    handshake_fragment fragment;
    if (!read_record(&r, &first) || !first.is_plaintext_handshake ||
        !read_fragment(&first.content, &fragment) ||
        fragment.message_type != MESSAGE_CLIENT_HELLO || fragment.offset != 0)
        return false;
    bt_read_be16(&fragment.content); /* the version */
    *hello = (bt_dtls_hello){datagram, baton_read_span(&fragment.content, BT_DTLS_RANDOM_BYTES),
                             .prestate.record_seq = first.sequence};
    return hello->random != NULL;
}

/* ---- Callbacks of GnuTLS ---- */

static ssize_t push_response(gnutls_transport_ptr_t pointer, const void *data, size_t size) {
    const bt_dtls_callbacks *callbacks = pointer;
    callbacks->send_datagram(callbacks->context, (bt_span){data, size});
    return (ssize_t)size;
}

static void send_flight(const bt_dtls *dtls) {
    baton_writer *flight = dtls->flight;
    if (flight->size > 0)
        dtls->callbacks.send_datagram(dtls->callbacks.context,
                                      (bt_span){flight->data, flight->size});
    flight->size = 0;
}

static ssize_t push_record(gnutls_transport_ptr_t pointer, const void *data, size_t size) {
    bt_dtls *dtls = pointer;
    if (!dtls->flight) return push_response(&dtls->callbacks, data, size);
    if (size > dtls->flight->capacity - dtls->flight->size) send_flight(dtls);
    baton_write_bytes(dtls->flight, data, size);
    return (ssize_t)size;
}

static ssize_t pull_record(gnutls_transport_ptr_t pointer, void *buffer, size_t capacity) {
    bt_dtls *dtls = pointer;
    const size_t size = (size_t)bt_min_u64(dtls->unread_record.size, capacity);
    if (size == 0) {
        gnutls_transport_set_errno(dtls->session, EAGAIN);
        return -1;
    }
    memcpy(buffer, dtls->unread_record.data, size);
    dtls->unread_record.size = 0;
    return (ssize_t)size;
}

static int poll_record(gnutls_transport_ptr_t pointer, unsigned timeout_ms) {
    const bt_dtls *dtls = pointer;
    (void)timeout_ms;
    return dtls->unread_record.size > 0;
}

/* ---- Server ---- */

bool bt_dtls_server_init(bt_dtls_server *server) {
    *server = (bt_dtls_server){0};
    randombytes_buf(server->cookie_key, sizeof server->cookie_key);
    return gnutls_certificate_allocate_credentials(&server->credentials) >= 0 &&
           bt_dtls_certificate_add(server->credentials) &&
           gnutls_priority_init(&server->priorities, PRIORITIES, NULL) >= 0;
}

void bt_dtls_server_clear(bt_dtls_server *server) {
    if (server->priorities) gnutls_priority_deinit(server->priorities);
    if (server->credentials) gnutls_certificate_free_credentials(server->credentials);
}

bool bt_dtls_check_cookie(const bt_dtls_server *server, bt_dtls_hello *hello,
                          const bt_address *source, const bt_dtls_callbacks *callbacks,
                          bt_time now) {
    gnutls_datum_t key = {(unsigned char *)server->cookie_key, sizeof server->cookie_key};
    struct {
        uint64_t period;
        bt_address source;
        uint8_t random[BT_DTLS_RANDOM_BYTES];
    } input = {now / COOKIE_PERIOD_US - 1, .source = *source};
    memcpy(input.random, hello->random, sizeof input.random);
    void *datagram = (void *)hello->datagram.data;

    if (gnutls_dtls_cookie_verify(&key, &input, sizeof input, datagram, hello->datagram.size,
                                  &hello->prestate) == 0)
        return true;
    input.period++;
    if (gnutls_dtls_cookie_verify(&key, &input, sizeof input, datagram, hello->datagram.size,
                                  &hello->prestate) == 0)
        return true;
    gnutls_dtls_cookie_send(&key, &input, sizeof input, &hello->prestate, (void *)callbacks,
                            push_response);
    return false;
}

/* ---- Connections ---- */

bool bt_dtls_init(bt_dtls *dtls, const bt_dtls_server *server, const bt_dtls_hello *hello,
                  const bt_dtls_callbacks *callbacks) {
    gnutls_session_t session;
    *dtls = (bt_dtls){.callbacks = *callbacks};
    memcpy(dtls->client_random, hello->random, sizeof dtls->client_random);
    if (gnutls_init(&session,
                    GNUTLS_SERVER | GNUTLS_DATAGRAM | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS) < 0)
        return false;
    dtls->session = session;
    gnutls_dtls_prestate_st prestate = hello->prestate;
    gnutls_dtls_prestate_set(session, &prestate);
    gnutls_dtls_set_mtu(session, BT_PACKET_MAX_BYTES);
    gnutls_transport_set_ptr(session, dtls);
    gnutls_transport_set_push_function(session, push_record);
    gnutls_transport_set_pull_function(session, pull_record);
    gnutls_transport_set_pull_timeout_function(session, poll_record);
    return gnutls_priority_set(session, server->priorities) >= 0 &&
           gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, server->credentials) >= 0;
}

void bt_dtls_clear(bt_dtls *dtls) {
    if (dtls->session) gnutls_deinit(dtls->session);
    dtls->session = NULL;
}

bool bt_dtls_is_own_hello(const bt_dtls *dtls, const bt_dtls_hello *hello) {
    return memcmp(dtls->client_random, hello->random, sizeof dtls->client_random) == 0;
}

static bool continue_handshake(bt_dtls *dtls) {
    dtls->handshake_bytes += dtls->unread_record.size;
    if (dtls->handshake_bytes > HANDSHAKE_MAX_BYTES) return false;
    const int result = gnutls_handshake(dtls->session);
    dtls->is_established = result == GNUTLS_E_SUCCESS;
    return !gnutls_error_is_fatal(result);
}

/* Repeats only if GnuTLS returns a record that it buffered during the handshake. */
static bool decrypt_record(bt_dtls *dtls) {
    uint8_t plaintext[BT_OS_DATAGRAM_MAX_BYTES];
    ssize_t size;
    do {
        size = gnutls_record_recv(dtls->session, plaintext, sizeof plaintext);
        if (size > 0)
            dtls->callbacks.on_record(dtls->callbacks.context, (bt_span){plaintext, (size_t)size});
    } while (size > 0 && dtls->unread_record.size > 0);
    return size > 0 ||
           (size < 0 && size != GNUTLS_E_REHANDSHAKE && !gnutls_error_is_fatal((int)size));
}

static bool receive_handshake_record(bt_dtls *dtls) {
    uint8_t datagram[BT_PACKET_MAX_BYTES];
    baton_writer flight = baton_writer_on(datagram, sizeof datagram);
    dtls->flight = &flight;
    const bool is_open = dtls->is_established ? decrypt_record(dtls) : continue_handshake(dtls);
    send_flight(dtls);
    dtls->flight = NULL;
    return is_open;
}

/* GnuTLS gets one record at a time, so that none stays in its buffer until the next datagram. Once
 * the handshake is complete it gets no plaintext handshake record, which anyone could forge: the
 * encrypted Finished alone makes it repeat its last flight. */
bool bt_dtls_receive(bt_dtls *dtls, bt_span datagram) {
    baton_reader r = baton_reader_on(datagram.data, datagram.size);
    bool is_open = true;
    for (record next; is_open && read_record(&r, &next) && is_within_limits(&next);) {
        if (dtls->is_established && next.is_plaintext_handshake) continue;
        dtls->unread_record = next.bytes;
        is_open = dtls->is_established && next.content_type != CONTENT_HANDSHAKE
                      ? decrypt_record(dtls)
                      : receive_handshake_record(dtls);
    }
    dtls->unread_record = (bt_span){0};
    return is_open;
}

void bt_dtls_send(const bt_dtls *dtls, bt_span plaintext) {
    gnutls_record_send(dtls->session, plaintext.data, plaintext.size);
}

void bt_dtls_send_close(const bt_dtls *dtls) {
    if (dtls->is_established) gnutls_bye(dtls->session, GNUTLS_SHUT_WR);
}
