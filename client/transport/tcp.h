/* The client's TCP transport: one connection per path, opened on demand. */
#ifndef BT_CLIENT_TCP_H
#define BT_CLIENT_TCP_H

#include "client/transport/transport.h"

enum { BT_CLIENT_TCP_MAX_CONNECTIONS = 10 };

typedef struct bt_client_tcp_connection bt_client_tcp_connection;

typedef struct bt_client_tcp {
    size_t connection_count;
    bt_client_tcp_connection *connections[BT_CLIENT_TCP_MAX_CONNECTIONS];
} bt_client_tcp;

/* `tcp` must not move afterwards. */
bt_client_transport bt_client_tcp_init(bt_client_tcp *tcp);

#endif
