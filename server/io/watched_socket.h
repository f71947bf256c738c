/* A socket that the event loop watches, and the context that the files of server/io share. */
#ifndef BT_WATCHED_SOCKET_H
#define BT_WATCHED_SOCKET_H

#include "common/os/udp.h"
#include "server/io/io.h"

typedef struct bt_io_context {
    bt_relay *relay;
    bt_io_hooks hooks;
    bt_io_stats stats;
    bt_datagram_handler datagram_handler;
    bt_os_datagram receive_batch[BT_OS_BATCH_DATAGRAMS]; /* shared by all UDP sockets */
} bt_io_context;

typedef struct bt_watched_socket bt_watched_socket;
typedef void bt_ready_fn(void *owner, bt_watched_socket *socket, unsigned events, bt_time now);

struct bt_watched_socket {
    bt_io_watch watch; /* first, so that a bt_io_watch pointer converts to this struct */
    bt_ready_fn *on_ready;
    void *owner;
};

static inline bt_watched_socket bt_watched_socket_make(bt_ready_fn *on_ready, void *owner) {
    return (bt_watched_socket){{.socket = BT_OS_NO_SOCKET}, on_ready, owner};
}

/* An `events` of 0 ends the watch. False if the event loop has no capacity for a new watch. */
static inline bool bt_watched_socket_set_events(bt_watched_socket *socket,
                                                const bt_io_context *context, unsigned events) {
    if (socket->watch.events == events) return true;
    socket->watch.events = events;
    if (context->hooks.watch(context->hooks.context, &socket->watch)) return true;
    socket->watch.events = 0;
    return false;
}

/* Watches the socket for input if open_status is BT_OS_OK, and otherwise returns open_status. */
static inline bt_os_status bt_watched_socket_start(bt_watched_socket *socket,
                                                   const bt_io_context *context,
                                                   bt_os_status open_status) {
    if (open_status != BT_OS_OK) return open_status;
    return bt_watched_socket_set_events(socket, context, BT_OS_READABLE) ? BT_OS_OK
                                                                         : BT_OS_EXHAUSTED;
}

static inline void bt_watched_socket_close(bt_watched_socket *socket,
                                           const bt_io_context *context) {
    bt_watched_socket_set_events(socket, context, 0);
    bt_os_socket_close(socket->watch.socket);
    socket->watch.socket = BT_OS_NO_SOCKET;
}

#endif
