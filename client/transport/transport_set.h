/* Routes a core's packets to and from its transports, through the optional network simulator. */
#ifndef BT_TRANSPORT_SET_H
#define BT_TRANSPORT_SET_H

#include "client/transport/memory.h"
#include "client/transport/network_simulator.h"
#include "client/transport/tcp.h"
#include "client/transport/udp.h"

#ifdef __EMSCRIPTEN__
#include "client/transport/browser/transport.h"
#endif

enum { BT_TRANSPORT_SET_SIZE = 2 };
enum { BT_MAX_WATCHES = BT_FAMILY_COUNT + BT_CLIENT_TCP_MAX_CONNECTIONS };

typedef struct bt_transport_set {
    bt_transport_listener listener;
    bt_client_transport transports[BT_TRANSPORT_SET_SIZE];
    bt_network_simulator *simulator; /* NULL until bt_transport_set_simulate */
    uint64_t packets_sent;
    bt_os_status open_status; /* of the last open_path */
    bt_time flush_deadline;
#ifdef __EMSCRIPTEN__
    bt_locator locator;
    bt_browser_transport webrtc, websocket;
#else
    bt_client_udp udp;
    bt_client_tcp tcp;
#endif
    bt_client_memory memory;

    /* The cache of bt_transport_set_format_local_address. */
    bt_path cached_path;
    char cached_address[BT_ADDRESS_TEXT_BYTES];
    bt_time cache_deadline;
} bt_transport_set;

/* `set` must not move afterwards. */
void bt_transport_set_open(bt_transport_set *set, bt_transport_listener listener);
/* Replaces UDP with a path to `relay`, before the first packet. False if out of memory. */
bool bt_transport_set_use_memory(bt_transport_set *set, const bt_memory_handle *relay);
void bt_transport_set_close(bt_transport_set *set);

/* The system's clock and random source, or the in-memory relay's. */
bt_time bt_transport_set_get_time(const bt_transport_set *set);
bt_random bt_transport_set_get_random_source(const bt_transport_set *set);

/* Opens the path if necessary. May drop the packet. */
void bt_transport_set_send_packet(bt_transport_set *set, const bt_path *path, bt_span packet);
void bt_transport_set_close_path(bt_transport_set *set, const bt_path *path);
/* Reads one batch from each socket. Returns true if more may be pending. */
bool bt_transport_set_receive(bt_transport_set *set, bt_time now);
/* Writes queued packets. Call it after the core has transmitted. */
void bt_transport_set_flush(bt_transport_set *set, bt_time now);
/* Writes the sockets to poll. Returns their count. */
size_t bt_transport_set_get_watches(const bt_transport_set *set,
                                    bt_os_watch watches[BT_MAX_WATCHES]);
/* When to receive and flush although no socket is ready, or BT_NEVER. Valid after a flush. */
bt_time bt_transport_set_get_deadline(const bt_transport_set *set);

/* True if no socket is open and the last attempt to open one returned BT_OS_EXHAUSTED. */
bool bt_transport_set_is_exhausted(const bt_transport_set *set);
/* Writes the local address of `path`, or "". The result is cached, so every frame may call it. */
void bt_transport_set_format_local_address(bt_transport_set *set, const bt_path *path, bt_time now,
                                           char text[BT_ADDRESS_TEXT_BYTES]);
/* True if the local and remote IP addresses of `path` are equal. */
bool bt_transport_set_is_same_machine(bt_transport_set *set, const bt_path *path);
/* Returns false if allocation fails. */
bool bt_transport_set_simulate(bt_transport_set *set, bt_network_simulator_settings settings);

#endif
