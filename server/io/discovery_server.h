/* Responds to discovery queries from the subnets of the local interfaces. */
#ifndef BT_DISCOVERY_SERVER_H
#define BT_DISCOVERY_SERVER_H

#include "server/io/local_addresses.h"
#include "server/io/watched_socket.h"

typedef struct bt_discovery_server bt_discovery_server;

/* *opened is NULL on failure. */
bt_os_status bt_discovery_server_open(bt_io_context *context, bt_local_addresses *local_addresses,
                                      uint16_t port, bt_discovery_server **opened);
/* `server` may be NULL. */
void bt_discovery_server_close(bt_discovery_server *server);

#endif
