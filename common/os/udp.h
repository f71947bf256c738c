/* UDP sockets, each of one address family. */
#ifndef BT_OS_UDP_H
#define BT_OS_UDP_H

#include "common/os/interfaces.h"
#include "common/os/socket.h"

enum { BT_OS_BATCH_DATAGRAMS = 64 }; /* the limit of bt_os_udp_send_batch */

enum { BT_OS_DATAGRAM_MAX_BYTES = 1472 }; /* the UDP payload of an Ethernet frame */

enum { BT_OS_UDP_SERVER_BUFFER_BYTES = 4 << 20 }; /* requested; the kernel may grant less */

/* Options of bt_os_udp_open. */
enum {
    BT_OS_UDP_SERVER = 1,      /* larger buffers; may bind to an unassigned address */
    BT_OS_UDP_PACKET_INFO = 2, /* report `local` and `interface_index` on receive */
    BT_OS_UDP_SHARED = 4,      /* shares the port; all its sockets receive broadcasts */
    BT_OS_UDP_BROADCAST = 8    /* for bt_os_udp_broadcast */
};

typedef struct bt_os_datagram {
    bt_address remote;
    bt_address local;         /* with port 0; on send, all zero lets the system choose */
    uint32_t interface_index; /* of the receiving interface */
    size_t size;              /* 0 if the datagram exceeded the size limit */
    uint8_t data[BT_OS_DATAGRAM_MAX_BYTES];
} bt_os_datagram;

typedef struct bt_os_buffer_sizes {
    uint32_t receive_bytes, send_bytes;
} bt_os_buffer_sizes;

enum { BT_OS_MAX_DATAGRAM_PATTERNS = 2 };

typedef struct bt_os_datagram_pattern {
    uint8_t first_byte;
    uint16_t size; /* 0 matches any */
} bt_os_datagram_pattern;

/* A client binds to bt_address_any(ipv4), whose port is 0. */
bt_os_status bt_os_udp_open(const bt_address *local, unsigned options, bt_os_socket *socket);
/* Opens a further socket on the address of `socket`, which receives the datagrams that match the
 * last of `patterns`. The preceding patterns are those of the earlier calls, whose sockets must be
 * open. Linux only: elsewhere it returns BT_OS_FAILED and changes nothing. */
bt_os_status bt_os_udp_open_steered(bt_os_socket socket, unsigned options,
                                    const bt_os_datagram_pattern *patterns, size_t pattern_count,
                                    bt_os_socket *steered);
bt_os_buffer_sizes bt_os_udp_get_buffer_sizes(bt_os_socket socket);
/* Datagrams that the kernel has dropped at this socket, modulo 2^32. Linux only: elsewhere 0. */
uint32_t bt_os_udp_count_kernel_drops(bt_os_socket socket);
/* Returns the number of datagrams received. A result below `capacity` means the socket is drained.
 */
size_t bt_os_udp_receive(bt_os_socket socket, bt_os_datagram *datagrams, size_t capacity);
/* The same, with a size limit of `max_bytes` in place of BT_PACKET_MAX_BYTES. */
size_t bt_os_udp_receive_up_to(bt_os_socket socket, bt_os_datagram *datagrams, size_t capacity,
                               size_t max_bytes);
/* Returns the number of datagrams that the kernel accepted. The others are dropped. */
size_t bt_os_udp_send_batch(bt_os_socket socket, const bt_os_datagram *datagrams, size_t count);
bool bt_os_udp_send(bt_os_socket socket, const bt_address *remote, const uint8_t *packet,
                    size_t size);
/* Broadcasts on each of the `count` interfaces that has the socket's address family. */
void bt_os_udp_broadcast(bt_os_socket socket, const bt_os_interface *interfaces, size_t count,
                         uint16_t port, bt_span packet);
/* Gets the source address, with port 0, that the routing table selects for `peer`. Sends nothing.
 */
bool bt_os_udp_get_source_address(const bt_address *peer, bt_address *source);

#endif
