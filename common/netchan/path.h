/* The network path of a session, and the properties of the transport that carries it. */
#ifndef BT_PATH_H
#define BT_PATH_H

#include "common/base/address.h"
#include "common/wire/protocol.h"

#include <string.h>

/* The cores test these properties, never which transport it is. */
typedef struct bt_transport_info {
    const char *name;
    uint16_t max_packet_bytes;
    bool has_connection; /* the transport validates the peer's address, and a path can be closed */
    bool is_reliable;    /* packets that it accepts arrive, in order */
    bool can_migrate;    /* a session may move to another address */
    bool needs_ip_address; /* it cannot resolve a host name for the wildcard address */
    uint16_t setup_ms;     /* how much longer than a fallback it may take to connect */
} bt_transport_info;

/* It has no padding, so it can be compared and hashed as bytes. */
typedef struct bt_path {
    bt_address remote;
    bt_address local;         /* the address that the peer sent to, or all zero */
    uint32_t transport_index; /* into the transport table that the core's caller supplies */
    uint32_t zero;
    uint64_t connection_id; /* never reused; 0 unless the transport has_connection */
} bt_path;

static inline bool bt_path_equal(const bt_path *a, const bt_path *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

#endif
