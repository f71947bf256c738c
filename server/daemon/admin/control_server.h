/* The control socket's server: one request and one response per connection. */
#ifndef BT_CONTROL_SERVER_H
#define BT_CONTROL_SERVER_H

#include "server/daemon/admin/request.h"

#include <ev.h>

typedef struct bt_control_server bt_control_server;

/* Creates the socket with mode 0600. Replaces a stale socket at `path`, but no other file. Returns
 * NULL and sets errno on failure: EADDRINUSE if another process is listening there. */
bt_control_server *bt_control_server_open(struct ev_loop *loop, const char *path,
                                          const bt_request_target *target);
/* `server` may be NULL. */
void bt_control_server_close(bt_control_server *server);

#endif
