/* IP addresses and CIDR ranges as plain values, with no dependency on system headers. */
#ifndef BT_ADDRESS_H
#define BT_ADDRESS_H

#include "common/base/types.h"

enum {
    BT_ADDRESS_TEXT_BYTES = 64,
    BT_ADDRESS_BITS = 128,
    BT_IPV4_BYTES = 4,
    BT_IPV4_OFFSET_BYTES = 12, /* in `ip` */
    BT_IPV4_OFFSET_BITS = 8 * BT_IPV4_OFFSET_BYTES
};

/* Has no padding, so it can be compared and hashed as bytes. */
typedef struct bt_address {
    uint8_t ip[16]; /* IPv4 as ::ffff:a.b.c.d */
    uint32_t scope; /* interface index of a link-local IPv6 address, else 0 */
    uint16_t port;
    /* Any web page can make a browser connect, so the relay never treats one as local. */
    bool is_browser;
    uint8_t zero;
} bt_address;

typedef struct bt_range {
    bt_address address;
    uint8_t prefix_bits; /* out of 128, also for IPv4 */
} bt_range;

bt_address bt_address_from_ipv4(const uint8_t ip[BT_IPV4_BYTES]);
/* 0.0.0.0 or ::, and 127.0.0.1 or ::1, with port 0. */
bt_address bt_address_any(bool ipv4);
bt_address bt_address_loopback(bool ipv4);
/* The key for per-address limits: the IPv4 address or the IPv6 /64, with port 0. */
bt_address bt_address_get_limit_prefix(const bt_address *address);

bool bt_address_equal(const bt_address *a, const bt_address *b);
bool bt_address_is_ipv4(const bt_address *address);
bool bt_address_is_any(const bt_address *address);
/* False for a browser, as is bt_address_is_local. */
bool bt_address_is_loopback(const bt_address *address);
bool bt_address_is_link_local(const bt_address *address);
/* Loopback, private (RFC 1918, fc00::/7) or link-local. */
bool bt_address_is_local(const bt_address *address);
/* An IPv6 range, even ::/0, contains no IPv4 address. */
bool bt_range_contains(const bt_range *range, const bt_address *address);

/* "192.0.2.1" or "fe80::1%3". */
void bt_address_format_ip(const bt_address *address, char text[BT_ADDRESS_TEXT_BYTES]);
/* "192.0.2.1:24816" or "[fe80::1%3]:24816". */
void bt_address_format(const bt_address *address, char text[BT_ADDRESS_TEXT_BYTES]);

#endif
