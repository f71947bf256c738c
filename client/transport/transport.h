/* The interface that each client transport implements for transport_set. */
#ifndef BT_CLIENT_TRANSPORT_H
#define BT_CLIENT_TRANSPORT_H

#include "common/os/poll.h"
#include "common/os/transport.h"

enum { BT_FAMILY_COUNT = 2 }; /* arrays of this size are indexed by bt_address_is_ipv4 */

/* The upward calls. They may send packets and close paths. */
typedef struct bt_transport_listener {
    void *context;
    void (*on_packet)(void *context, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now);
    /* The path's connection failed, or the peer closed it. bt_transport_set_open accepts NULL. */
    void (*on_path_closed)(void *context, const bt_path *path, bt_time now);
} bt_transport_listener;

/* A client opens its own paths and has no event loop, so it needs more than bt_transport_ops. */
typedef struct bt_client_transport_ops {
    bt_transport_ops base;
    /* Precedes every send_packet. Opens the path's socket if it has none. */
    bt_os_status (*open_path)(void *self, const bt_path *path);
    /* Reads one batch from each socket. Returns true if more may be pending. */
    bool (*receive_packets)(void *self, const bt_transport_listener *listener, bt_time now);
    /* Writes the sockets to poll. Returns their count. NULL if the transport has none. */
    size_t (*get_watches)(const void *self, bt_os_watch *watches);
    /* NULL if the transport has no local address, or a browser hides it. */
    bool (*get_local_address)(const void *self, const bt_path *path, bt_address *address);
} bt_client_transport_ops;

typedef struct bt_client_transport {
    const bt_transport_info *info;
    const bt_client_transport_ops *ops;
    void *self;
} bt_client_transport;

#endif
