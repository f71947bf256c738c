/* Lists the host's network interfaces and their addresses. */
#ifndef BT_OS_INTERFACES_H
#define BT_OS_INTERFACES_H

#include "common/base/address.h"

enum { BT_OS_MAX_INTERFACES = 128 };

typedef struct bt_os_interface {
    bt_range range;       /* the local address and its on-link prefix length */
    uint32_t index;       /* of the interface */
    bool is_multi_access; /* such as Ethernet; not a tunnel or loopback */
    bool has_default_route;
    bool is_host_only; /* the network of this machine's containers or virtual machines */
} bt_os_interface;

/* Writes one entry per address of each interface that is up, and returns the count. Takes tens of
 * microseconds. */
size_t bt_os_list_interfaces(bt_os_interface interfaces[BT_OS_MAX_INTERFACES]);

#endif
