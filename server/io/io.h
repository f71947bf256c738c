/* A relay with its sockets, for any event loop. One iteration of the loop is:
 *
 *     deadline = bt_io_flush(io);
 *     sleep until the deadline, or until a watched socket is ready;
 *     bt_io_handle_ready(io, watch, events) for each ready socket;
 */
#ifndef BT_IO_H
#define BT_IO_H

#include "common/os/poll.h"
#include "common/os/transport.h"
#include "common/os/udp.h"
#include "server/core/relay.h"
#include "server/io/stream_protocol.h"

typedef struct bt_io bt_io;

enum { BT_IO_MAX_LISTEN = 16, BT_IO_MAX_PROTOCOL_LISTEN = 4, BT_IO_MAX_EXTRA_TRANSPORTS = 4 };
#define BT_IO_NO_TRANSPORT UINT32_MAX

/* Limits on pending TCP connections, which the configuration and the metrics call unfinished: those
 * that have not yet carried a packet from a member. At a limit the oldest is evicted.
 * bt_relay_limits.limit_loopback applies here too. */
typedef struct bt_io_limits {
    uint32_t unfinished;
    uint32_t unfinished_per_address;
    uint32_t unfinished_timeout_ms;
} bt_io_limits;

typedef struct bt_io_settings {
    bt_address listen[BT_IO_MAX_LISTEN]; /* their ports are ignored */
    size_t listen_count;                 /* 0 for every address of both families */
    uint16_t port;                       /* 0 for an ephemeral port */
    bool discovery;
    uint16_t discovery_port;
    bt_io_limits limits;
} bt_io_settings;

/* A socket that the loop watches, level-triggered. Its address is stable while it is watched. */
typedef struct bt_io_watch {
    bt_os_socket socket;
    unsigned events; /* BT_OS_READABLE, BT_OS_WRITABLE */
    void *user;      /* for the event loop; initially NULL */
} bt_io_watch;

/* None of these may call bt_io or the relay. */
typedef struct bt_io_hooks {
    void *context;
    /* watch->events has changed. If it is 0, remove the watch and reset watch->user; that never
     * happens within bt_io_handle_ready. May return false, for lack of capacity, only for a new
     * watch. */
    bool (*watch)(void *context, bt_io_watch *watch);
    /* As in bt_relay_hooks; each may be NULL. */
    void (*store_record)(void *context, uint64_t room_id, bt_span record);
    void (*log_event)(void *context, const bt_log_event *event);
} bt_io_hooks;

/* Shares the UDP sockets with another protocol. `receive` gets each datagram, which is not empty
 * and may exceed BT_PACKET_MAX_BYTES, and returns false to pass it on to the relay. */
typedef struct bt_datagram_handler {
    void *context;
    bool (*receive)(void *context, const bt_path *path, bt_span datagram, bt_time now);
    /* Datagrams that may wait until the relay wakes for another reason. */
    bt_os_datagram_pattern deferrable;
} bt_datagram_handler;

/* On POSIX, errno holds the system error. */
typedef struct bt_io_failure {
    baton_result result; /* BATON_PORT_IN_USE, BATON_NO_MEMORY or BATON_SYSTEM_ERROR */
    bt_address address;  /* that could not be bound, or all zero */
} bt_io_failure;

typedef enum bt_io_drop {
    BT_IO_DROP_UDP_UNSENT,   /* datagrams that the kernel rejected */
    BT_IO_DROP_UDP_OVERFLOW, /* datagrams that the kernel dropped at a full receive buffer */
    BT_IO_DROP_TCP_UNSENT,   /* packets for a connection with a full buffer */
    BT_IO_DROP_UNFINISHED,   /* connections evicted at the total limit */
    BT_IO_DROP_UNFINISHED_PER_ADDRESS, /* evicted at the per-address limit */
    BT_IO_DROP_UNFINISHED_TIMEOUT,
    BT_IO_DROP_EXHAUSTED, /* accepts that failed for lack of descriptors or memory */
    BT_IO_DROP_DISCOVERY_OFF_LINK,
    BT_IO_DROP_DISCOVERY_RATE,
    BT_IO_DROP_KINDS
} bt_io_drop;

typedef struct bt_io_stats {
    uint32_t connections, unfinished; /* gauges; `connections` includes `unfinished` */
    uint64_t accepted, discovery_answers;
    bt_os_buffer_sizes udp_buffers; /* as the kernel granted them */
    uint64_t drops[BT_IO_DROP_KINDS];
} bt_io_stats;

bt_io_settings bt_io_get_default_settings(void);
/* Call bt_os_init first. NULL on failure. An unsupported address family is skipped if another
 * listen address remains. */
bt_io *bt_io_open(const uint8_t secret_key[BT_KEY_BYTES], const bt_relay_settings *relay_settings,
                  const bt_io_settings *settings, const bt_io_hooks *hooks, bt_io_failure *failure);
/* Also calls bt_relay_free. `io` may be NULL. */
void bt_io_close(bt_io *io);
/* Applies every setting except `listen` and `port`. False if the discovery port cannot be opened:
 * discovery is then unchanged, and the other settings are applied. */
bool bt_io_configure(bt_io *io, const bt_relay_settings *relay_settings,
                     const bt_io_settings *settings, bt_io_failure *failure);

/* Registers a transport besides UDP and TCP, which `io` then flushes and destroys. Returns the
 * transport_index for the paths that it passes to bt_relay_receive, or BT_IO_NO_TRANSPORT if the
 * table is full. */
uint32_t bt_io_add_transport(bt_io *io, bt_transport transport);
/* handler.receive may be NULL. */
void bt_io_set_datagram_handler(bt_io *io, bt_datagram_handler handler);
/* Sends on a path that one of the transports has reported. */
void bt_io_send_packet(bt_io *io, const bt_path *path, bt_span packet);
/* Registers the one protocol that shares the TCP transport. False if the transport table is full.
 */
bool bt_io_set_stream_protocol(bt_io *io, bt_stream_protocol protocol);
/* Adds one of at most BT_IO_MAX_PROTOCOL_LISTEN listeners that serve only that protocol. */
bt_os_status bt_io_listen_for_protocol(bt_io *io, const bt_address *address);

/* Does a bounded amount of work, so that a flood on one socket starves no other. */
void bt_io_handle_ready(bt_io *io, bt_io_watch *watch, unsigned events);
/* Runs the timers and sends all queued output, including that of direct calls to the relay. Call it
 * before every sleep. Returns the next deadline on the clock of bt_os_get_time, or BT_NEVER. */
bt_time bt_io_flush(bt_io *io);

bt_relay *bt_io_get_relay(const bt_io *io);
/* Returns the number of listen addresses, at least 1. They include the port, and the wildcard
 * appears as 0.0.0.0 and ::. */
size_t bt_io_get_addresses(const bt_io *io, bt_address addresses[BT_IO_MAX_LISTEN]);
/* The relay's address on the LAN, with the port. */
bool bt_io_get_lan_address(bt_io *io, bt_address *address);
const bt_io_stats *bt_io_get_stats(const bt_io *io);
const char *bt_io_drop_get_name(bt_io_drop drop);

#endif
