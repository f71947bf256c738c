/* Keeps a recent list of the network interfaces. On Windows, listing them takes over 1 ms, so a
 * thread refreshes the list. */
#ifndef BT_INTERFACE_CACHE_H
#define BT_INTERFACE_CACHE_H

#include "common/os/interfaces.h"

typedef struct bt_interface_list {
    size_t count;
    bt_os_interface items[BT_OS_MAX_INTERFACES];
} bt_interface_list;

typedef struct bt_interface_cache {
    bt_interface_list list;
    bt_time expiry;
    struct bt_interface_refresh *refresh; /* or NULL */
} bt_interface_cache;

/* Lists the interfaces on the calling thread. */
void bt_interface_cache_init(bt_interface_cache *cache, bt_time now);
/* Waits for a running refresh. */
void bt_interface_cache_clear(bt_interface_cache *cache);
/* Takes the result of a finished refresh, and starts the next one when it is due. Never blocks. */
void bt_interface_cache_update(bt_interface_cache *cache, bt_time now);

#endif
