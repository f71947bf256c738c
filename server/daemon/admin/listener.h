/* Accepts connections for the control socket and for HTTP. */
#ifndef BT_LISTENER_H
#define BT_LISTENER_H

#include <ev.h>
#include <sys/socket.h>

/* `connection` is non-blocking, and the callee takes ownership of it. */
typedef void bt_accept_fn(void *context, int connection, const struct sockaddr *peer,
                          socklen_t peer_size);

typedef struct bt_listener {
    ev_io readable;
    ev_timer backoff_timer;
    bt_accept_fn *accept;
    void *context;
    int spare_descriptor; /* closed to accept a connection when none is left; then -1 */
} bt_listener;

/* Takes ownership of `socket`, which must be listening and non-blocking. */
void bt_listener_start(bt_listener *listener, struct ev_loop *loop, int socket,
                       bt_accept_fn *accept, void *context);
/* Call after closing a connection, before anything else can take its descriptor. */
void bt_listener_reserve_descriptor(bt_listener *listener);
void bt_listener_stop(bt_listener *listener, struct ev_loop *loop);

#endif
