/* The protocol between the ENet relay and its clients. */
#ifndef BENCH_ENET_PROTOCOL_H
#define BENCH_ENET_PROTOCOL_H

#include <enet/enet.h>

/* CHANNEL_FRAMES carries states and per-frame input, unreliable and sequenced. Reliable traffic has
 * one channel per slot, so that one player's loss does not block another at the master. */
enum { SLOTS = 16 };
enum {
    CHANNEL_FRAMES,
    CHANNEL_PRESSES,
    CHANNEL_MESSAGES = CHANNEL_PRESSES + SLOTS,
    CHANNELS = CHANNEL_MESSAGES + SLOTS
};

/* The connect data is room * MAX_MEMBERS + member index. The master has index 0. */
enum { MAX_MEMBERS = 128 };

/* ENet's throttle drops unreliable packets whenever the RTT varies. */
static inline void disable_throttle(ENetPeer *peer) {
    enet_peer_throttle_configure(peer, ENET_PEER_PACKET_THROTTLE_INTERVAL,
                                 ENET_PEER_PACKET_THROTTLE_SCALE, 0);
}

#endif
