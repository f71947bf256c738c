/* Selects the local address at which a peer can reach the relay. */
#ifndef BT_LOCAL_ADDRESSES_H
#define BT_LOCAL_ADDRESSES_H

#include "common/os/interfaces.h"
#include "server/io/io.h"

#define BT_INTERFACE_CACHE_US BT_MS(100)

typedef struct bt_local_addresses {
    bt_address listening[BT_IO_MAX_LISTEN]; /* all with one port */
    size_t listening_count;
    bt_os_interface interfaces[BT_OS_MAX_INTERFACES];
    size_t interface_count;
    bt_time cache_expiry;
} bt_local_addresses;

void bt_local_addresses_add_listening(bt_local_addresses *addresses, const bt_address *address);
void bt_local_addresses_clear_listening(bt_local_addresses *addresses);

/* Lists the interfaces again if the cache has expired. The other functions use only the cache. */
void bt_local_addresses_refresh(bt_local_addresses *addresses, bt_time now);
bool bt_local_addresses_is_on_link(const bt_local_addresses *addresses, const bt_address *address);
/* The best listen address to put in an invite for the LAN. */
bool bt_local_addresses_find_for_lan(const bt_local_addresses *addresses, bt_address *local);
/* The listen address that replaces `destination`, to which a member connected, in its invite. False
 * if other machines can use `destination`, or there is none. */
bool bt_local_addresses_find_for_invite(const bt_local_addresses *addresses,
                                        const bt_address *destination, bt_address *local);
/* The listen address for `sender`, whose datagram arrived on interface_index. False if `sender` is
 * not on that link, or the relay does not listen there. */
bool bt_local_addresses_find_for_neighbour(const bt_local_addresses *addresses,
                                           const bt_address *sender, uint32_t interface_index,
                                           bt_address *local);

#endif
