/* The client's UDP transport: one socket per address family, opened on demand. */
#ifndef BT_CLIENT_UDP_H
#define BT_CLIENT_UDP_H

#include "client/transport/transport.h"

typedef struct bt_client_udp_socket {
    bt_os_socket socket; /* unconnected, so that it survives a change of the local address */
    uint64_t last_use;   /* *total_packets_sent when it last sent */
} bt_client_udp_socket;

typedef struct bt_client_udp {
    uint32_t transport_index;
    const uint64_t *total_packets_sent; /* over all transports */
    bt_client_udp_socket sockets[BT_FAMILY_COUNT];
} bt_client_udp;

/* `udp` must not move afterwards, and `total_packets_sent` must outlive it. */
bt_client_transport bt_client_udp_init(bt_client_udp *udp, uint32_t transport_index,
                                       const uint64_t *total_packets_sent);

#endif
