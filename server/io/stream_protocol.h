/* An alternative to length prefixes for the packets on a TCP connection, such as WebSocket. The TCP
 * transport still accepts, limits, watches and closes the connection. */
#ifndef BT_STREAM_PROTOCOL_H
#define BT_STREAM_PROTOCOL_H

#include "common/netchan/path.h"
#include "common/os/socket.h"
#include "common/wire/length_prefix.h"

typedef struct bt_stream_events {
    void *context;
    /* The client's address, which a proxy may have forwarded. It precedes the first packet. Until
     * it is known, the connection counts against no per-address limit. */
    void (*on_address)(void *context, const bt_address *remote);
    bt_packet_fn *on_packet; /* may call queue_packet */
} bt_stream_events;

typedef struct bt_stream_protocol {
    void *context;
    const bt_transport_info *info;
    /* Called when a connection to the relay's own port first becomes readable. Consumes nothing. */
    bool (*is_own_connection)(void *context, bt_os_socket socket, const bt_address *local);
    /* Returns the `stream` argument of the other functions, or NULL if allocation fails. */
    void *(*open_stream)(void *context, bt_os_socket socket, const bt_address *peer,
                         const bt_stream_events *events);
    /* Reads once, and may queue output. False if the connection has ended. */
    bool (*receive_bytes)(void *stream, const bt_stream_events *events, bt_time now);
    /* As bt_os_stream_queue and bt_os_stream_flush. */
    bool (*queue_packet)(void *stream, bt_span packet);
    bt_os_status (*flush_stream)(void *stream);
    /* Leaves the socket open. */
    void (*close_stream)(void *stream);
} bt_stream_protocol;

#endif
