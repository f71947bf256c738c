/* The relay's TCP transport: its listeners and connections. */
#ifndef BT_TCP_TRANSPORT_H
#define BT_TCP_TRANSPORT_H

#include "server/io/watched_socket.h"

typedef struct bt_tcp_transport bt_tcp_transport;

/* Its paths carry transport_index. NULL if allocation fails. */
bt_tcp_transport *bt_tcp_transport_new(bt_io_context *context, uint32_t transport_index);
/* Its operations ignore a path whose connection has been closed. */
bt_transport bt_tcp_transport_get_interface(bt_tcp_transport *tcp);
void bt_tcp_transport_configure(bt_tcp_transport *tcp, const bt_io_limits *limits,
                                bool limit_loopback);
/* Replaces a port of 0 in `address` with the one that the system assigned. */
bt_os_status bt_tcp_transport_listen(bt_tcp_transport *tcp, bt_address *address);
/* Returns the interface for the connections that use `protocol`, whose paths carry transport_index.
 */
bt_transport bt_tcp_transport_set_protocol(bt_tcp_transport *tcp, bt_stream_protocol protocol,
                                           uint32_t transport_index);
bt_os_status bt_tcp_transport_listen_for_protocol(bt_tcp_transport *tcp, const bt_address *address);
void bt_tcp_transport_stop_listening(bt_tcp_transport *tcp);

#endif
