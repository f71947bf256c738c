/* The benchmark client on ENet. It sends the key and mouse state every frame, as is
 * conventional. */
#include "tests/bench/enet_protocol.h"
#include "tests/bench/play.h"

#include <stdlib.h>

/* The relay forwards only complete packets, so a transfer is split into fragments. */
enum { FRAGMENT_BYTES = 16384, NO_KEY = UINT16_MAX };

typedef struct input {
    uint16_t slot, key;
    int16_t mouse_x, mouse_y;
} input;

typedef struct peer {
    ENetHost *host;
    ENetPeer *relay;
    input input;
    uint8_t state[];
} peer;

static void open_member(member *m) {
    peer *p = m->peer = allocate_or_exit(1, sizeof *p + game_get_state_size());
    const ENetAddress relay = {ENET_HOST_TO_NET_32(INADDR_LOOPBACK), m->port};
    p->input = (input){.slot = (uint16_t)m->index, .key = NO_KEY};
    p->host = enet_host_create(NULL, 1, CHANNELS, 0, 0);
    if (!p->host) exit_with_error("cannot create an ENet host");
    p->relay = enet_host_connect(p->host, &relay, CHANNELS,
                                 (uint32_t)(m->room->number * MAX_MEMBERS + m->index));
}

static void close_member(member *m) {
    peer *p = m->peer;
    enet_peer_disconnect_now(p->relay, 0);
    enet_host_destroy(p->host);
    free(p);
}

static void handle_packet(member *m, int channel, const ENetPacket *packet) {
    peer *p = m->peer;
    if (channel >= CHANNEL_MESSAGES) {
        game_record_message(m->room, packet->data, packet->dataLength);
    } else if (m->index > 0) {
        memcpy(p->state, packet->data, packet->dataLength);
        m->has_new_state = true;
        totals.states++;
    } else if (config.reliable_presses == (channel != CHANNEL_FRAMES)) {
        input in;
        memcpy(&in, packet->data, sizeof in);
        if (in.key != NO_KEY) game_record_press(m->room, in.key);
    }
}

/* enet_host_service drains the socket; the remaining events need no system call. */
static void receive(member *m) {
    peer *p = m->peer;
    ENetEvent event;
    for (int more = enet_host_service(p->host, &event, 0); more > 0;
         more = enet_host_check_events(p->host, &event)) {
        if (event.type == ENET_EVENT_TYPE_DISCONNECT)
            exit_with_error("the ENet relay disconnected");
        if (event.type == ENET_EVENT_TYPE_CONNECT) {
            disable_throttle(p->relay);
            m->connected = true;
        } else {
            handle_packet(m, event.channelID, event.packet);
            enet_packet_destroy(event.packet);
        }
    }
}

static void read_state(const member *m, uint8_t *state) {
    memcpy(state, ((const peer *)m->peer)->state, game_get_state_size());
}

static void send_packet(const peer *p, int kind, const void *data, size_t size) {
    const uint32_t flags =
        kind == CHANNEL_FRAMES ? ENET_PACKET_FLAG_UNRELIABLE_FRAGMENT : ENET_PACKET_FLAG_RELIABLE;
    const int channel = kind == CHANNEL_FRAMES ? kind : kind + p->input.slot;
    enet_peer_send(p->relay, (uint8_t)channel, enet_packet_create(data, size, flags));
}

static void send_input(peer *p, const frame_input *d) {
    if (d->scripted.toggles_key) p->input.key = (uint16_t)(d->down ? d->key : NO_KEY);
    if (d->scripted.moves_mouse) p->input.mouse_x = d->scripted.mouse_x;
    if (d->scripted.moves_mouse) p->input.mouse_y = d->scripted.mouse_y;
    send_packet(p, CHANNEL_FRAMES, &p->input, sizeof p->input);
    if (d->scripted.toggles_key && config.reliable_presses)
        send_packet(p, CHANNEL_PRESSES, &p->input, sizeof p->input);
    for (size_t sent = 0; sent < d->message_size; sent += FRAGMENT_BYTES) {
        const size_t left = d->message_size - sent;
        send_packet(p, CHANNEL_MESSAGES, d->message + sent,
                    left < FRAGMENT_BYTES ? left : FRAGMENT_BYTES);
    }
}

static void send_frame(member *m, const frame_input *d) {
    peer *p = m->peer;
    if (m->connected && m->index == 0 && !m->room->idle)
        send_packet(p, CHANNEL_FRAMES, game_step(m->room), game_get_state_size());
    else if (m->connected && m->index > 0 && m->index < config.players) send_input(p, d);
    enet_host_flush(p->host);
}

const library enet_library = {open_member, close_member, receive, send_frame, read_state};
