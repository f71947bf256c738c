/* Parses IP addresses and resolves host names. */
#ifndef BT_OS_RESOLVE_H
#define BT_OS_RESOLVE_H

#include "common/base/address.h"

typedef enum bt_os_family { BT_OS_ANY_FAMILY, BT_OS_IPV4, BT_OS_IPV6 } bt_os_family;

/* Parses "192.0.2.1", "::1", "[::1]" or "fe80::1%eth0", with port 0. Rejects host names, so it
 * never blocks. */
bool bt_os_parse_address(const char *text, bt_address *address);
/* Parses "10.0.0.0/8", "fd00::/8", or a single address. */
bool bt_os_parse_range(const char *text, bt_range *range);
/* Blocks. Returns the number of addresses written, in getaddrinfo's order of preference, or 0 on
 * failure. If `host` has both address families, the result has both. */
size_t bt_os_resolve(const char *host, uint16_t port, bt_os_family family, bt_address *addresses,
                     size_t capacity);

#endif
