/* The services that the client core requires from its caller: transports and random bytes. */
#ifndef BT_CLIENT_IO_H
#define BT_CLIENT_IO_H

#include "common/netchan/path.h"
#include "common/wire/invite.h"
#include "common/wire/redirect.h"

enum { BT_MAX_ADDRESSES = 8 }; /* per host name */
enum { BT_MAX_CLIENT_TRANSPORTS = 2 };
enum { BT_CONNECT_TIMEOUT_MS = 5000 };

/* A client has at most one connection per transport and remote address, so its paths set only
 * `remote` and `transport_index`. In a browser, a wildcard `remote` means that the transport
 * resolves the target's host name itself.
 *
 * The callbacks must not call the core. */
typedef struct bt_client_io {
    void *context;
    bt_random random;
    /* May drop the packet. Opens the path's connection if it needs one and has none. */
    void (*send_packet)(void *context, const bt_path *path, const uint8_t *packet, size_t size);
    /* Called only if the transport has_connection. The connection may be closed already. */
    void (*close_path)(void *context, const bt_path *path);
    /* Indexed by bt_path.transport_index. Unreliable ones are first, and entries after the first
     * may be NULL. */
    const bt_transport_info *transports[BT_MAX_CLIENT_TRANSPORTS];
    /* May be NULL. Passes the host name and WebSocket URLs that a path's address may stand for. The
     * pointers remain valid, and the core updates their targets. */
    void (*set_relay_names)(void *context, const bt_invite *target,
                            const bt_relay_endpoint *redirect, const bt_fallback_list *fallbacks);
    /* May be NULL. True if the path's remote address is one of this machine's. */
    bool (*is_same_machine)(void *context, const bt_path *path);
} bt_client_io;

/* baton_join, baton_host or baton_join_or_host. */
typedef enum bt_client_mode {
    BT_CLIENT_MODE_JOIN,
    BT_CLIENT_MODE_HOST,
    BT_CLIENT_MODE_JOIN_OR_HOST
} bt_client_mode;

#endif
