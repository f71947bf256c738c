/* Responds to LAN discovery queries. It always binds the wildcard address, which alone receives
 * broadcasts and which covers interfaces that come up later. */
#include "server/io/discovery_server.h"

#include "common/base/token_bucket.h"
#include "common/wire/discovery.h"
#include "common/wire/invite.h"

#include <stdlib.h>

/* Senders are hashed into groups with one rate limit each. That bounds the total rate, and a
 * flooding sender blocks only its own group. */
enum { SENDER_GROUPS = 16, GROUP_RESPONSES_PER_S = 50 };
#define GROUP_BURST_US BT_MS(2000)

enum { FAMILY_COUNT = 2, MAX_QUERIES_PER_ITERATION = 8 };

struct bt_discovery_server {
    bt_watched_socket sockets[FAMILY_COUNT];
    bt_io_context *context;
    bt_local_addresses *local_addresses;
    bt_token_bucket response_rates[SENDER_GROUPS];
};

static bool consume_rate(bt_discovery_server *server, const bt_address *sender, bt_time now) {
    const size_t group = sender->ip[sizeof sender->ip - 1] % SENDER_GROUPS;
    return bt_token_bucket_try_consume(&server->response_rates[group], 1, GROUP_RESPONSES_PER_S,
                                       GROUP_BURST_US, now);
}

/* Overwrites the query in `datagram` with its response. False if none is to be sent. */
static bool build_response(bt_discovery_server *server, bt_os_datagram *datagram, bt_time now) {
    bt_io_context *context = server->context;
    bt_discovery_query query;
    if (!bt_discovery_query_decode((bt_span){datagram->data, datagram->size}, &query)) return false;
    bt_local_addresses_refresh(server->local_addresses, now);
    if (!bt_local_addresses_find_for_neighbour(server->local_addresses, &datagram->remote,
                                               datagram->interface_index, &datagram->local)) {
        context->stats.drops[BT_IO_DROP_DISCOVERY_OFF_LINK]++;
        return false;
    }
    if (!consume_rate(server, &datagram->remote, now)) {
        context->stats.drops[BT_IO_DROP_DISCOVERY_RATE]++;
        return false;
    }

    bt_discovery_response response = {.nonce = query.nonce, .port = datagram->local.port};
    bt_compute_fingerprint(bt_relay_get_public_key(context->relay), response.fingerprint);
    bt_relay_list_rooms(context->relay, &query.request, &response.listing);
    datagram->size = bt_discovery_response_encode(&response, datagram->data);
    return true;
}

static void on_readable(void *owner, bt_watched_socket *watched, unsigned events, bt_time now) {
    bt_discovery_server *server = owner;
    bt_io_context *context = server->context;
    const bt_os_socket socket = watched->watch.socket;
    const size_t count =
        bt_os_udp_receive(socket, context->receive_batch, MAX_QUERIES_PER_ITERATION);
    (void)events;
    for (size_t i = 0; i < count; i++)
        if (build_response(server, &context->receive_batch[i], now))
            context->stats.discovery_answers +=
                bt_os_udp_send_batch(socket, &context->receive_batch[i], 1);
}

bt_os_status bt_discovery_server_open(bt_io_context *context, bt_local_addresses *local_addresses,
                                      uint16_t port, bt_discovery_server **opened) {
    bt_discovery_server *server = malloc(sizeof *server);
    *opened = NULL;
    if (!server) return BT_OS_EXHAUSTED;
    const bt_watched_socket closed = bt_watched_socket_make(on_readable, server);
    *server = (bt_discovery_server){
        .sockets = {closed, closed}, .context = context, .local_addresses = local_addresses};

    for (size_t i = 0; i < FAMILY_COUNT; i++) {
        bt_watched_socket *socket = &server->sockets[i];
        bt_address any = bt_address_any(i == 0);
        any.port = port;
        const bt_os_status status = bt_watched_socket_start(
            socket, context,
            bt_os_udp_open(&any, BT_OS_UDP_SHARED | BT_OS_UDP_PACKET_INFO, &socket->watch.socket));
        if (status == BT_OS_OK || status == BT_OS_NO_FAMILY) continue;
        bt_discovery_server_close(server);
        return status;
    }
    *opened = server;
    return BT_OS_OK;
}

void bt_discovery_server_close(bt_discovery_server *server) {
    if (!server) return;
    for (size_t i = 0; i < FAMILY_COUNT; i++)
        bt_watched_socket_close(&server->sockets[i], server->context);
    free(server);
}
