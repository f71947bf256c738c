/* A UDP proxy on 127.0.0.1 with seeded packet loss, delay and NAT rebinding. */
#ifndef TESTS_PROXY_H
#define TESTS_PROXY_H

#include "common/wire/protocol.h"
#include "tests/system/process.h"

#include <stdatomic.h>

/* Shared between the proxy's process and the test. */
typedef struct proxy {
    atomic_uint port;
    atomic_uint clients, passed, lost;
    atomic_uint response_delay_ms; /* added to each packet from the relay */
    /* Increment `moves` to give each client a new port, at the address 127.0.0.`source`. */
    atomic_uint source, moves, moves_done;

    atomic_size_t sample_size; /* set it to 0 to capture the next packet to the relay */
    uint8_t sample[BT_PACKET_MAX_BYTES];
} proxy;

/* `loss` is the drop probability in each direction. The proxy exits with the test. */
proxy *proxy_start(unsigned relay_port, double loss, uint64_t seed);
const char *proxy_get_url(const proxy *instance);

#endif
