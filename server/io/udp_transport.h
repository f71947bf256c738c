/* The relay's UDP transport on one listen address. */
#ifndef BT_UDP_TRANSPORT_H
#define BT_UDP_TRANSPORT_H

#include "server/io/watched_socket.h"

typedef struct bt_udp_transport bt_udp_transport;

/* Its paths carry transport_index. *opened is NULL on failure. */
bt_os_status bt_udp_transport_open(bt_io_context *context, const bt_address *address,
                                   uint32_t transport_index, bt_udp_transport **opened);
bt_transport bt_udp_transport_get_interface(bt_udp_transport *udp);
/* From now on, a datagram that matches `pattern` causes no wake-up. Only the first call counts. */
void bt_udp_transport_defer_datagrams(bt_udp_transport *udp, bt_os_datagram_pattern pattern);
/* Reads a bounded number of slices from the unwatched sockets that are due. Received packets may
 * queue output on any transport, so flush them all afterwards. */
void bt_udp_transport_run_slices(bt_udp_transport *udp, bt_time now);

#endif
