/* An embedded relay on its own thread, so that a game can host without a daemon:
 *
 *     baton_relay_start(&(baton_relay_options){.discovery = true}, &relay);
 *     options.url = baton_relay_url(relay);
 *     baton_host(&options, &net);
 */
#ifndef BATON_RELAY_H
#define BATON_RELAY_H

#include "baton_result.h"

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct baton_relay baton_relay;

/* Zero-initialize it: zero selects the default. */
typedef struct baton_relay_options {
    const char *listen;         /* addresses, comma-separated; NULL for all */
    uint16_t port;              /* UDP and TCP; 0 for an ephemeral port */
    bool discovery;             /* respond to LAN searches */
    uint16_t discovery_port;    /* 24817 */
    const char *name;           /* shown in search results */
    const char *public_address; /* name[:port] for invites, if the host is behind NAT */
    bool in_memory;             /* open no socket; clients set baton_extra_options.relay */
    uintptr_t seed;             /* of an in-memory relay's and its clients' random numbers */
    void *reserved[6];
} baton_relay_options;

/* *relay is NULL on failure. */
BATON_API baton_result baton_relay_start(const baton_relay_options *options, baton_relay **relay);
/* The options.url for baton_host. It contains the secret that authorizes creating rooms. */
BATON_API const char *baton_relay_url(const baton_relay *relay);
BATON_API uint16_t baton_relay_port(const baton_relay *relay);
/* Advances the virtual time of an in-memory relay and its clients, by at most a day. From the first
 * call on, they no longer follow real time. */
BATON_API baton_result baton_relay_advance_time(baton_relay *relay, uint64_t microseconds);
/* Notifies members that their rooms have ended, within a second, and frees the relay. Accepts
 * NULL. */
BATON_API void baton_relay_stop(baton_relay *relay);

#ifdef __cplusplus
}
#endif

#endif
