/* Classifies, compares and formats IP addresses and CIDR ranges. */
#include "common/base/address.h"

#include <stdio.h>
#include <string.h>

enum { GROUP_COUNT = 8, SUBNET_BYTES = 8 };

#define IPV4(a, b, bits)                                                                           \
    { {.ip = {[10] = 0xFF, 0xFF, (a), (b)}}, BT_IPV4_OFFSET_BITS + (bits) }

static const bt_range ipv4_range = IPV4(0, 0, 0);
static const bt_range loopback_ranges[] = {IPV4(127, 0, 8), {{.ip = {[15] = 1}}, 128}};
static const bt_range link_local_ranges[] = {IPV4(169, 254, 16), {{.ip = {0xFE, 0x80}}, 10}};
static const bt_range private_ranges[] = {
    IPV4(10, 0, 8), IPV4(172, 16, 12), IPV4(192, 168, 16), {{.ip = {0xFC}}, 7}};

bt_address bt_address_from_ipv4(const uint8_t ip[BT_IPV4_BYTES]) {
    bt_address address = ipv4_range.address;
    memcpy(address.ip + BT_IPV4_OFFSET_BYTES, ip, BT_IPV4_BYTES);
    return address;
}

bt_address bt_address_any(bool ipv4) {
    return ipv4 ? ipv4_range.address : (bt_address){0};
}

bt_address bt_address_loopback(bool ipv4) {
    bt_address address = loopback_ranges[ipv4 ? 0 : 1].address;
    address.ip[sizeof address.ip - 1] = 1;
    return address;
}

bt_address bt_address_get_limit_prefix(const bt_address *address) {
    bt_address prefix = {.scope = address->scope};
    memcpy(prefix.ip, address->ip, bt_address_is_ipv4(address) ? sizeof prefix.ip : SUBNET_BYTES);
    return prefix;
}

bool bt_address_equal(const bt_address *a, const bt_address *b) {
    return memcmp(a, b, sizeof *a) == 0;
}

bool bt_address_is_ipv4(const bt_address *address) {
    return memcmp(address->ip, ipv4_range.address.ip, BT_IPV4_OFFSET_BYTES) == 0;
}

bool bt_address_is_any(const bt_address *address) {
    const bt_address any = bt_address_any(bt_address_is_ipv4(address));
    return memcmp(address->ip, any.ip, sizeof any.ip) == 0;
}

bool bt_range_contains(const bt_range *range, const bt_address *address) {
    const size_t bytes = range->prefix_bits / 8;
    const unsigned bits = range->prefix_bits % 8;
    if (bt_address_is_ipv4(address) != bt_address_is_ipv4(&range->address)) return false;
    if (memcmp(address->ip, range->address.ip, bytes) != 0) return false;
    return bits == 0 || (address->ip[bytes] ^ range->address.ip[bytes]) >> (8 - bits) == 0;
}

static bool is_in_ranges(const bt_range *ranges, size_t count, const bt_address *address) {
    for (size_t i = 0; i < count; i++)
        if (bt_range_contains(&ranges[i], address)) return true;
    return false;
}

#define IS_IN_RANGES(ranges, address)                                                              \
    is_in_ranges(ranges, sizeof(ranges) / sizeof((ranges)[0]), address)

bool bt_address_is_loopback(const bt_address *address) {
    return !address->is_browser && IS_IN_RANGES(loopback_ranges, address);
}

bool bt_address_is_link_local(const bt_address *address) {
    return IS_IN_RANGES(link_local_ranges, address);
}

bool bt_address_is_local(const bt_address *address) {
    return !address->is_browser &&
           (bt_address_is_loopback(address) || bt_address_is_link_local(address) ||
            IS_IN_RANGES(private_ranges, address));
}

static unsigned get_group(const bt_address *address, size_t index) {
    return (unsigned)address->ip[2 * index] << 8 | address->ip[2 * index + 1];
}

/* RFC 5952: the first of the longest runs of two or more zero groups becomes "::". */
static size_t format_ipv6(const bt_address *address, char *text) {
    size_t gap = GROUP_COUNT, gap_length = 1, size = 0;
    for (size_t i = 0, run = 0; i < GROUP_COUNT; i++) {
        run = get_group(address, i) == 0 ? run + 1 : 0;
        if (run <= gap_length) continue;
        gap = i + 1 - run;
        gap_length = run;
    }
    for (size_t i = 0; i < GROUP_COUNT; i += i == gap ? gap_length : 1) {
        const char *separator = i == 0 || i == gap + gap_length ? "" : ":";
        const size_t available = BT_ADDRESS_TEXT_BYTES - size;
        size += (size_t)(i == gap ? snprintf(text + size, available, "::")
                                  : snprintf(text + size, available, "%s%x", separator,
                                             get_group(address, i)));
    }
    return size;
}

void bt_address_format_ip(const bt_address *address, char text[BT_ADDRESS_TEXT_BYTES]) {
    if (bt_address_is_ipv4(address)) {
        const uint8_t *ip = address->ip + BT_IPV4_OFFSET_BYTES;
        snprintf(text, BT_ADDRESS_TEXT_BYTES, "%d.%d.%d.%d", ip[0], ip[1], ip[2], ip[3]);
        return;
    }
    const size_t size = format_ipv6(address, text);
    if (address->scope)
        snprintf(text + size, BT_ADDRESS_TEXT_BYTES - size, "%%%u", (unsigned)address->scope);
}

void bt_address_format(const bt_address *address, char text[BT_ADDRESS_TEXT_BYTES]) {
    char ip[BT_ADDRESS_TEXT_BYTES];
    bt_address_format_ip(address, ip);
    /* A URL parser takes %25 for an encoded '%', so a scope such as 251 needs that prefix. */
    char *scope = strstr(ip, "%25");
    if (scope && scope[3])
        snprintf(scope, sizeof ip - (size_t)(scope - ip), "%%25%u", (unsigned)address->scope);
    /* The longest address is under 50 bytes. The precision silences -Wformat-truncation. */
    snprintf(text, BT_ADDRESS_TEXT_BYTES, bt_address_is_ipv4(address) ? "%.50s:%d" : "[%.50s]:%d",
             ip, address->port);
}
