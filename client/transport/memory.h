/* The client's transport to an in-memory relay. */
#ifndef BT_CLIENT_MEMORY_H
#define BT_CLIENT_MEMORY_H

#include "client/transport/transport.h"
#include "common/os/memory_link.h"

typedef struct bt_client_memory {
    const bt_memory_link *link; /* NULL unless the transport is open */
    bt_memory_endpoint *endpoint;
    bt_path path; /* of the last packet sent; the relay has no other */
} bt_client_memory;

/* Returns false if out of memory. `memory` must not move afterwards. */
bool bt_client_memory_open(bt_client_memory *memory, const bt_memory_handle *relay,
                           bt_client_transport *transport);

#endif
