/* Carries native games' packets to a relay over WebRTC or WebSocket. */
#include "tests/system/tunnel.h"

#include "common/os/poll.h"
#include "common/os/system.h"
#include "common/os/tcp.h"
#include "common/wire/packet.h"
#include "tests/system/process.h"
#include "tests/system/webrtc_client.h"

#include <stdlib.h>
#include <unistd.h>

enum { MAX_CHANNELS = 64 };

#define POLL_INTERVAL_US BT_MS(20) /* for retransmissions */

/* ---- WebRTC ---- */

typedef struct webrtc_channel {
    bt_os_socket listener;
    bt_address game;
    uint8_t ephemeral[BT_KEY_BYTES]; /* of the last handshake_init */
    webrtc_client client;
} webrtc_channel;

static void send_to_game(void *context, uint8_t *packet, size_t size) {
    const webrtc_channel *channel = context;
    bt_os_udp_send(channel->listener, &channel->game, packet, size);
}

/* As in a browser, each resume opens a new connection. */
static void send_over_webrtc(webrtc_channel *channel, const bt_os_datagram *datagram) {
    webrtc_client *client = &channel->client;
    bt_packet packet;
    if (bt_packet_read(datagram->data, datagram->size, &packet) &&
        packet.type == BT_PACKET_HANDSHAKE_INIT &&
        (memcmp(channel->ephemeral, packet.ephemeral, BT_KEY_BYTES) != 0 ||
         client->state == WEBRTC_CLOSED)) {
        memcpy(channel->ephemeral, packet.ephemeral, BT_KEY_BYTES);
        if (client->session) webrtc_client_close(client);
        client->local.port = 0;
        webrtc_client_open(client);
    }
    bt_sctp_send_message(&client->sctp, (bt_span){datagram->data, datagram->size});
}

static _Noreturn void run_webrtc_tunnel(bt_os_socket listener, webrtc_client options) {
    static webrtc_channel channels[MAX_CHANNELS];
    bt_os_watch watches[1 + MAX_CHANNELS] = {{.socket = listener, .events = BT_OS_READABLE}};
    for (size_t count = 0;;) {
        bt_os_poll(watches, 1 + count, bt_os_get_time() + POLL_INTERVAL_US);
        for (bt_os_datagram datagram; bt_os_udp_receive(listener, &datagram, 1);) {
            size_t i = 0;
            while (i < count && !bt_address_equal(&channels[i].game, &datagram.remote)) i++;
            if (i == MAX_CHANNELS) abort();
            if (i == count) {
                options.seed = ++count;
                options.context = &channels[i];
                channels[i] = (webrtc_channel){listener, datagram.remote, .client = options};
            }
            send_over_webrtc(&channels[i], &datagram);
        }
        for (size_t i = 0; i < count; i++) {
            webrtc_client *client = &channels[i].client;
            if (watches[1 + i].ready || client->state != WEBRTC_OPEN) webrtc_client_poll(client);
            watches[1 + i] = (bt_os_watch){.socket = client->socket, .events = BT_OS_READABLE};
        }
    }
}

/* ---- WebSocket ---- */

// NOLINTNEXTLINE(readability-non-const-parameter): the callback's type
static void send_over_websocket(void *context, uint8_t *packet, size_t size) {
    websocket_client_send(context, (bt_span){packet, size});
}

static void forward_connection(bt_os_stream *game, websocket_client *client) {
    bt_os_watch watches[] = {{.socket = game->socket, .events = BT_OS_READABLE},
                             {.socket = client->socket, .events = BT_OS_READABLE}};
    while (bt_os_stream_receive(game, send_over_websocket, client) != BT_OS_FAILED) {
        while (websocket_client_is_readable(client)) {
            uint8_t packet[BT_PACKET_MAX_BYTES];
            const size_t size = websocket_client_receive(client, packet);
            if (size == 0) return;
            bt_os_stream_queue(game, packet, size);
            bt_os_stream_flush(game);
        }
        bt_os_poll(watches, 2, BT_NEVER);
    }
}

/* Each connection has a process, which ends with the game's socket. */
static _Noreturn void run_websocket_tunnel(bt_os_socket listener, websocket_client client) {
    for (;;) {
        bt_os_stream game;
        bt_os_poll(&(bt_os_watch){.socket = listener, .events = BT_OS_READABLE}, 1, BT_NEVER);
        if (bt_os_stream_accept(listener, &game, &(bt_address){0}) != BT_OS_OK) continue;
        if (fork() == 0) {
            if (websocket_client_open(&client) == 101) forward_connection(&game, &client);
            _exit(EXIT_SUCCESS);
        }
        bt_os_stream_close(&game);
    }
}

/* ---- Starting ---- */

static const char *start_tunnel(const webrtc_client *webrtc, const websocket_client *websocket) {
    volatile uint16_t *port = allocate_shared_memory(sizeof *port);
    if (process_fork() == 0) {
        bt_address address = bt_address_loopback(true);
        bt_os_socket listener;
        const bt_os_status status = webrtc ? bt_os_udp_open(&address, BT_OS_UDP_SERVER, &listener)
                                           : bt_os_tcp_listen(&address, &listener);
        if (status != BT_OS_OK || !bt_os_socket_get_address(listener, &address)) abort();
        *port = address.port;
        if (webrtc) run_webrtc_tunnel(listener, *webrtc);
        run_websocket_tunnel(listener, *websocket);
    }
    WAIT_UNTIL(*port);
    return format_text("127.0.0.1:%u", *port);
}

const char *tunnel_start_webrtc(unsigned relay_port, double loss) {
    webrtc_client options = {bt_address_loopback(true), bt_address_loopback(true), loss,
                             .hello_padding_bytes = FIREFOX_HELLO_PADDING_BYTES,
                             .on_message = send_to_game};
    options.relay.port = (uint16_t)relay_port;
    return start_tunnel(&options, NULL);
}

const char *tunnel_start_websocket(websocket_client options) {
    return start_tunnel(NULL, &options);
}
