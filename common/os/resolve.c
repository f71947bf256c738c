/* Parses IP addresses and resolves host names. */
#include "common/os/resolve.h"

#include "common/os/native.h"

#include <stdlib.h>
#include <string.h>

enum { NUMBER_MAX_DIGITS = 9 };

static bool parse_number(const char *text, uint32_t *number) {
    const size_t digits = strspn(text, "0123456789");
    *number = (uint32_t)strtoul(text, NULL, 10);
    return digits > 0 && digits <= NUMBER_MAX_DIGITS && text[digits] == '\0';
}

/* Uses inet_pton, because getaddrinfo accepts "10.1" and reads "010.0.0.1" as octal. */
static bool parse_span(const char *text, size_t size, bt_address *address) {
    char unbracketed[BT_ADDRESS_TEXT_BYTES];
    uint8_t ipv4[BT_IPV4_BYTES];
    if (size >= 2 && text[0] == '[' && text[size - 1] == ']') {
        text++;
        size -= 2;
    }
    if (size >= sizeof unbracketed) return false;
    memcpy(unbracketed, text, size);
    unbracketed[size] = '\0';
    if (inet_pton(AF_INET, unbracketed, ipv4) == 1) {
        *address = bt_address_from_ipv4(ipv4);
        return true;
    }

    char *scope = strchr(unbracketed, '%');
    if (scope) *scope++ = '\0';
    *address = (bt_address){0};
    if (inet_pton(AF_INET6, unbracketed, address->ip) != 1) return false;
    if (!scope) return true;
    if (!parse_number(scope, &address->scope)) address->scope = if_nametoindex(scope);
    return address->scope != 0 && bt_address_is_link_local(address) && !bt_address_is_ipv4(address);
}

bool bt_os_parse_address(const char *text, bt_address *address) {
    return parse_span(text, strlen(text), address);
}

bool bt_os_parse_range(const char *text, bt_range *range) {
    const size_t size = strcspn(text, "/");
    uint32_t bits = BT_ADDRESS_BITS;
    if (!parse_span(text, size, &range->address)) return false;
    if (text[size] == '/') {
        if (!parse_number(text + size + 1, &bits)) return false;
        if (!strchr(text, ':')) bits += BT_IPV4_OFFSET_BITS;
    }
    range->prefix_bits = (uint8_t)bits;
    return bits <= BT_ADDRESS_BITS &&
           (bits >= BT_IPV4_OFFSET_BITS || !bt_address_is_ipv4(&range->address));
}

/* If the list is full and has no address of this family, `address` replaces the last entry. */
static size_t add_address(bt_address *addresses, size_t count, size_t capacity,
                          const bt_address *address) {
    bool has_family = false;
    for (size_t i = 0; i < count; i++) {
        if (bt_address_equal(&addresses[i], address)) return count;
        has_family |= bt_address_is_ipv4(&addresses[i]) == bt_address_is_ipv4(address);
    }
    if (count < capacity) addresses[count++] = *address;
    else if (!has_family && count > 1) addresses[count - 1] = *address;
    return count;
}

size_t bt_os_resolve(const char *host, uint16_t port, bt_os_family family, bt_address *addresses,
                     size_t capacity) {
    static const int native_families[] = {
        [BT_OS_ANY_FAMILY] = AF_UNSPEC, [BT_OS_IPV4] = AF_INET, [BT_OS_IPV6] = AF_INET6};
    const struct addrinfo hints = {.ai_family = native_families[family], .ai_socktype = SOCK_DGRAM};
    struct addrinfo *results;
    size_t count = 0;
    if (getaddrinfo(host, NULL, &hints, &results) != 0) return 0;
    for (const struct addrinfo *entry = results; entry; entry = entry->ai_next) {
        bt_address address;
        if (!bt_os_from_native(entry->ai_addr, &address)) continue;
        address.port = port;
        count = add_address(addresses, count, capacity, &address);
    }
    freeaddrinfo(results);
    return count;
}
