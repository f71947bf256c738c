/* The relay's WebRTC transport. A datagram passes through STUN, or through DTLS and then SCTP.
 * Nothing is allocated for a peer until a DTLS cookie has validated its address. */
#include "server/web/webrtc_transport.h"

#include "common/base/hash_table.h"
#include "common/os/system.h"
#include "common/wire/web.h"
#include "server/io/pending_connections.h"
#include "server/web/dtls.h"
#include "server/web/sctp.h"
#include "server/web/stun.h"

#include <sodium.h>
#include <stdlib.h>

#define ACK_DELAY_US BT_MS(40) /* long enough that most acks are piggybacked on a state */

typedef struct connection {
    bt_webrtc_transport *transport;
    bt_path path, udp_path;
    bt_pending_connection pending;
    bt_list link; /* in delayed_acks, or once is_closed in closed_connections */
    bt_time ack_deadline;
    bool is_closed;
    bt_dtls dtls;
    bt_sctp sctp;
} connection;

struct bt_webrtc_transport {
    bt_io *io;
    bt_web_stats *stats;
    uint32_t transport_index;
    uint64_t last_connection_id;
    bt_time receive_time; /* of the datagram that is being processed */
    bt_hash_table by_address;
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    bt_list delayed_acks;       /* earliest deadline first */
    bt_list closed_connections; /* freed in flush_output, when no call uses them */
    bt_pending_connections pending_connections;
    bt_dtls_server dtls_server;
    bt_crc32_table stun_crc_table, sctp_crc_table;
};

/* ---- Lookup and closing ---- */

static uint64_t hash_address(const bt_webrtc_transport *webrtc, const bt_address *remote) {
    uint64_t key;
    crypto_shorthash((uint8_t *)&key, (const uint8_t *)remote, sizeof *remote, webrtc->hash_key);
    return key;
}

static connection *find_by_address(const bt_webrtc_transport *webrtc, const bt_address *remote) {
    return bt_hash_table_find(&webrtc->by_address, hash_address(webrtc, remote));
}

static connection *find_by_path(const bt_webrtc_transport *webrtc, const bt_path *path) {
    connection *c = find_by_address(webrtc, &path->remote);
    return c && c->path.connection_id == path->connection_id ? c : NULL;
}

/* Does not notify the peer. */
static void remove_connection(connection *c) {
    bt_webrtc_transport *webrtc = c->transport;
    if (c->is_closed) return;
    c->is_closed = true;
    bt_hash_table_remove(&webrtc->by_address, hash_address(webrtc, &c->path.remote));
    bt_pending_connections_remove(&webrtc->pending_connections, &c->pending);
    bt_list_remove(&c->link);
    bt_list_append(&webrtc->closed_connections, &c->link);
}

static void close_connection(connection *c) {
    if (!c->is_closed) bt_dtls_send_close(&c->dtls);
    remove_connection(c);
}

static void evict_pending(bt_pending_connection *pending, bt_web_drop reason) {
    connection *c = BT_LIST_ITEM(pending, connection, pending);
    c->transport->stats->drops[reason]++;
    close_connection(c);
}

static void free_connection(connection *c) {
    bt_dtls_clear(&c->dtls);
    free(c);
}

static void free_closed_connections(bt_webrtc_transport *webrtc) {
    bt_list *closed = &webrtc->closed_connections;
    for (bt_list *link = closed->next, *next; link != closed; link = next) {
        next = link->next;
        free_connection(BT_LIST_ITEM(link, connection, link));
    }
    bt_list_init(closed);
}

/* A removal may move another entry into the freed index. */
static void close_all_connections(bt_webrtc_transport *webrtc) {
    const bt_hash_table *table = &webrtc->by_address;
    for (size_t i = 0; table->count > 0; i++) {
        connection *c = table->entries[i % table->capacity].value;
        if (c) close_connection(c);
    }
}

/* ---- The layers of one connection ---- */

static void send_datagram(void *context, bt_span datagram) {
    const connection *c = context;
    bt_io_send_packet(c->transport->io, &c->udp_path, datagram);
}

static void send_sctp_packet(void *context, bt_span packet) {
    const connection *c = context;
    if (!c->is_closed) bt_dtls_send(&c->dtls, packet);
}

static void on_sctp_packet(void *context, bt_span packet) {
    connection *c = context;
    bt_sctp_receive(&c->sctp, packet);
}

static void on_message(void *context, uint8_t *packet, size_t size) {
    connection *c = context;
    bt_webrtc_transport *webrtc = c->transport;
    if (!c->is_closed &&
        bt_relay_receive(bt_io_get_relay(webrtc->io), &c->path, packet, size, webrtc->receive_time))
        bt_pending_connections_remove(&webrtc->pending_connections, &c->pending);
}

static void update_ack_timer(connection *c) {
    if (c->is_closed) return;
    if (!c->sctp.is_ack_pending) {
        bt_list_remove(&c->link);
    } else if (bt_list_is_empty(&c->link)) {
        c->ack_deadline = c->transport->receive_time + ACK_DELAY_US;
        bt_list_append(&c->transport->delayed_acks, &c->link);
    }
}

/* ---- Accepting ---- */

static connection *open_connection(bt_webrtc_transport *webrtc, const bt_path *udp_path,
                                   const bt_address *remote, const bt_dtls_hello *hello) {
    connection *c = malloc(sizeof *c);
    if (!c) return NULL;
    *c = (connection){.transport = webrtc,
                      .path = {*remote, udp_path->local, webrtc->transport_index,
                               .connection_id = ++webrtc->last_connection_id},
                      .udp_path = *udp_path};
    bt_list_init(&c->link);
    bt_sctp_init(&c->sctp, &webrtc->sctp_crc_table, randombytes_random() | 1,
                 &(bt_sctp_callbacks){c, send_sctp_packet, on_message});
    if (!bt_dtls_init(&c->dtls, &webrtc->dtls_server, hello,
                      &(bt_dtls_callbacks){c, send_datagram, on_sctp_packet}) ||
        !bt_hash_table_add(&webrtc->by_address, hash_address(webrtc, remote), c)) {
        free_connection(c);
        return NULL;
    }

    bt_pending_connections *pending = &webrtc->pending_connections;
    bt_pending_connections_add(pending, &c->pending, webrtc->receive_time);
    bt_pending_connection *excess =
        bt_pending_connections_set_address(pending, &c->pending, remote);
    if (excess) evict_pending(excess, BT_WEB_DROP_WEBRTC_UNFINISHED_PER_ADDRESS);
    while (bt_pending_connections_exceed_limit(pending))
        evict_pending(bt_pending_connections_get_oldest(pending), BT_WEB_DROP_WEBRTC_UNFINISHED);
    return c;
}

/* The destination of a response to a peer that has no connection. */
typedef struct response_target {
    bt_io *io;
    const bt_path *udp_path;
} response_target;

static void send_response(void *context, bt_span datagram) {
    const response_target *target = context;
    bt_io_send_packet(target->io, target->udp_path, datagram);
}

/* A browser or its NAT may reuse the port of an `old` connection, which the new one replaces. */
static connection *accept_hello(bt_webrtc_transport *webrtc, const bt_path *udp_path,
                                const bt_address *remote, bt_dtls_hello *hello, connection *old) {
    const bt_dtls_callbacks responder = {&(response_target){webrtc->io, udp_path},
                                         .send_datagram = send_response};
    if (!bt_dtls_check_cookie(&webrtc->dtls_server, hello, remote, &responder,
                              webrtc->receive_time) ||
        !bt_relay_admit_tls_handshake(bt_io_get_relay(webrtc->io), remote, webrtc->receive_time))
        return NULL;
    if (old) remove_connection(old);
    return open_connection(webrtc, udp_path, remote, hello);
}

/* ---- Receiving ---- */

static void receive_stun(const bt_webrtc_transport *webrtc, const bt_path *udp_path,
                         bt_span request) {
    uint8_t response[BT_STUN_RESPONSE_MAX_BYTES];
    const size_t size =
        bt_stun_write_response(&webrtc->stun_crc_table, request, &udp_path->remote, response);
    if (size > 0) bt_io_send_packet(webrtc->io, udp_path, (bt_span){response, size});
    else webrtc->stats->drops[BT_WEB_DROP_WEBRTC_UNMATCHED]++;
}

static void receive_dtls(bt_webrtc_transport *webrtc, const bt_path *udp_path, bt_span datagram) {
    bt_address remote = udp_path->remote;
    remote.is_browser = true;
    connection *c = find_by_address(webrtc, &remote);
    bt_dtls_hello hello;
    if (bt_dtls_read_hello(datagram, &hello) && !(c && bt_dtls_is_own_hello(&c->dtls, &hello)))
        c = accept_hello(webrtc, udp_path, &remote, &hello, c);
    else if (!c) webrtc->stats->drops[BT_WEB_DROP_WEBRTC_UNMATCHED]++;
    if (!c) return;
    if (!bt_dtls_receive(&c->dtls, datagram) || c->sctp.state == BT_SCTP_CLOSED)
        close_connection(c);
    update_ack_timer(c);
}

/* The first byte identifies the protocol (RFC 7983). */
static bool receive_datagram(void *context, const bt_path *udp_path, bt_span datagram,
                             bt_time now) {
    enum { STUN_REQUEST_BYTE = 0, DTLS_MIN_BYTE = 20, DTLS_MAX_BYTE = 63 };
    bt_webrtc_transport *webrtc = context;
    const uint8_t first_byte = datagram.data[0];
    webrtc->receive_time = now;
    if (first_byte == STUN_REQUEST_BYTE) receive_stun(webrtc, udp_path, datagram);
    else if (first_byte >= DTLS_MIN_BYTE && first_byte <= DTLS_MAX_BYTE)
        receive_dtls(webrtc, udp_path, datagram);
    else return false;
    return true;
}

/* ---- Transport operations ---- */

static void send_packet(void *self, const bt_path *path, bt_span packet) {
    connection *c = find_by_path(self, path);
    if (!c) return;
    bt_sctp_send_message(&c->sctp, packet);
    update_ack_timer(c);
}

static void close_path(void *self, const bt_path *path) {
    connection *c = find_by_path(self, path);
    if (c) close_connection(c);
}

/* Returns the deadline of the next one. */
static bt_time send_delayed_acks(bt_webrtc_transport *webrtc, bt_time now) {
    while (!bt_list_is_empty(&webrtc->delayed_acks)) {
        connection *c = BT_LIST_ITEM(webrtc->delayed_acks.next, connection, link);
        if (c->ack_deadline > now) return c->ack_deadline;
        bt_sctp_send_ack(&c->sctp);
        bt_list_remove(&c->link);
    }
    return BT_NEVER;
}

static bt_time flush_output(void *self, bt_time now) {
    bt_webrtc_transport *webrtc = self;
    const bt_pending_connections *pending = &webrtc->pending_connections;
    while (bt_pending_connections_get_deadline(pending) <= now)
        evict_pending(bt_pending_connections_get_oldest(pending),
                      BT_WEB_DROP_WEBRTC_UNFINISHED_TIMEOUT);
    free_closed_connections(webrtc);
    webrtc->stats->webrtc_connections = (uint32_t)webrtc->by_address.count;
    webrtc->stats->webrtc_unfinished = pending->count;
    return bt_min_u64(send_delayed_acks(webrtc, now), bt_pending_connections_get_deadline(pending));
}

static void destroy_transport(void *self) {
    bt_webrtc_transport *webrtc = self;
    close_all_connections(webrtc);
    free_closed_connections(webrtc);
    bt_hash_table_clear(&webrtc->by_address);
    bt_dtls_server_clear(&webrtc->dtls_server);
    free(webrtc);
}

/* ---- Setup ---- */

bt_webrtc_transport *bt_webrtc_transport_new(bt_io *io, bt_web_stats *stats) {
    static const bt_transport_info info = {"webrtc", BT_WEBRTC_PACKET_MAX_BYTES,
                                           .has_connection = true};
    static const bt_transport_ops ops = {send_packet, close_path, flush_output, destroy_transport};
    const bt_random random = bt_os_get_random_source();
    bt_webrtc_transport *webrtc = calloc(1, sizeof *webrtc);
    if (!webrtc) return NULL;
    webrtc->io = io;
    webrtc->stats = stats;
    randombytes_buf(webrtc->hash_key, sizeof webrtc->hash_key);
    bt_list_init(&webrtc->delayed_acks);
    bt_list_init(&webrtc->closed_connections);
    bt_pending_connections_init(&webrtc->pending_connections, &random);
    bt_crc32_table_init(&webrtc->stun_crc_table, BT_CRC32_IEEE);
    bt_crc32_table_init(&webrtc->sctp_crc_table, BT_CRC32_CASTAGNOLI);
    webrtc->transport_index = bt_dtls_server_init(&webrtc->dtls_server)
                                  ? bt_io_add_transport(io, (bt_transport){&info, &ops, webrtc})
                                  : BT_IO_NO_TRANSPORT;
    if (webrtc->transport_index != BT_IO_NO_TRANSPORT) return webrtc;
    destroy_transport(webrtc);
    return NULL;
}

void bt_webrtc_transport_configure(bt_webrtc_transport *webrtc, bool is_enabled,
                                   const bt_io_limits *limits, bool limit_loopback) {
    /* A browser acknowledges every second packet. Nothing depends on a SACK without gaps, and a
     * wake-up for each would double the cost of a player. Any packet with a message is longer. */
    static const bt_os_datagram_pattern sack_pattern = {BT_DTLS_CONTENT_APPLICATION_DATA,
                                                        BT_DTLS_RECORD_OVERHEAD_BYTES +
                                                            BT_SCTP_SACK_PACKET_BYTES};
    bt_pending_connections_configure(&webrtc->pending_connections, limits, limit_loopback);
    bt_io_set_datagram_handler(
        webrtc->io,
        (bt_datagram_handler){webrtc, is_enabled ? receive_datagram : NULL, sack_pattern});
    if (!is_enabled) close_all_connections(webrtc);
}
