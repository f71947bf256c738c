/* The interface of a packet transport, as client/transport and server/io implement it. */
#ifndef BT_OS_TRANSPORT_H
#define BT_OS_TRANSPORT_H

#include "common/netchan/path.h"
#include "common/wire/protocol.h"

typedef struct bt_transport_ops {
    /* May drop the packet. Never blocks. */
    void (*send_packet)(void *self, const bt_path *path, bt_span packet);
    /* Closes the path's connection after one more attempt to write what is queued. */
    void (*close_path)(void *self, const bt_path *path);
    /* Writes queued packets. Returns when to call it again, or BT_NEVER. */
    bt_time (*flush_output)(void *self, bt_time now);
    void (*destroy)(void *self);
} bt_transport_ops;

typedef struct bt_transport {
    const bt_transport_info *info;
    const bt_transport_ops *ops;
    void *self;
} bt_transport;

#endif
