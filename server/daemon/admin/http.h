/* Serves /metrics and /healthz with libmicrohttpd, on the daemon's event loop. */
#ifndef BT_HTTP_H
#define BT_HTTP_H

#include "server/daemon/admin/daemon_status.h"

#include <ev.h>

typedef struct bt_http bt_http;

/* Returns NULL and sets errno on failure. */
bt_http *bt_http_open(struct ev_loop *loop, const bt_address *address,
                      const bt_daemon_status *status);
/* `http` may be NULL. */
void bt_http_close(bt_http *http);

#endif
