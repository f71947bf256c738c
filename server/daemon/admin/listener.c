/* Accepts connections for the control socket and for HTTP. */
#include "server/daemon/admin/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define ACCEPT_BACKOFF_S 0.1

void bt_listener_reserve_descriptor(bt_listener *listener) {
    if (listener->spare_descriptor < 0)
        listener->spare_descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void release_descriptor(bt_listener *listener) {
    if (listener->spare_descriptor >= 0) close(listener->spare_descriptor);
    listener->spare_descriptor = -1;
}

static void on_readable(struct ev_loop *loop, ev_io *watcher, int events) {
    (void)events;
    bt_listener *listener = watcher->data;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    const int connection =
        accept4(watcher->fd, (struct sockaddr *)&peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (connection >= 0) {
        listener->accept(listener->context, connection, (struct sockaddr *)&peer, size);
    } else if ((errno == EMFILE || errno == ENFILE) && listener->spare_descriptor >= 0) {
        release_descriptor(listener);
        ev_invoke(loop, watcher, EV_READ);
        bt_listener_reserve_descriptor(listener);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* After EMFILE the socket stays readable, so pause the watcher to avoid a busy loop. */
        ev_io_stop(loop, watcher);
        ev_timer_set(&listener->backoff_timer, ACCEPT_BACKOFF_S, 0);
        ev_timer_start(loop, &listener->backoff_timer);
    }
}

static void on_backoff_expired(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)events;
    bt_listener *listener = watcher->data;
    ev_io_start(loop, &listener->readable);
}

void bt_listener_start(bt_listener *listener, struct ev_loop *loop, int socket,
                       bt_accept_fn *accept, void *context) {
    *listener = (bt_listener){.accept = accept, .context = context, .spare_descriptor = -1};
    bt_listener_reserve_descriptor(listener);
    ev_io_init(&listener->readable, on_readable, socket, EV_READ);
    ev_init(&listener->backoff_timer, on_backoff_expired);
    listener->readable.data = listener->backoff_timer.data = listener;
    ev_io_start(loop, &listener->readable);
}

void bt_listener_stop(bt_listener *listener, struct ev_loop *loop) {
    ev_io_stop(loop, &listener->readable);
    ev_timer_stop(loop, &listener->backoff_timer);
    close(listener->readable.fd);
    release_descriptor(listener);
}
