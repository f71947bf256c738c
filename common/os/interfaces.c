/* Lists network interfaces with getifaddrs or GetAdaptersAddresses. */
#include "common/os/interfaces.h"

#include "common/os/native.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
enum { ADAPTERS_MAX_BYTES = 256 * 1024 };

static size_t add_adapter(const IP_ADAPTER_ADDRESSES *adapter, bt_os_interface *interfaces,
                          size_t count) {
    for (const IP_ADAPTER_UNICAST_ADDRESS *entry = adapter->FirstUnicastAddress;
         entry && count < BT_OS_MAX_INTERFACES; entry = entry->Next) {
        bt_os_interface *info = &interfaces[count];
        if (!bt_os_from_native(entry->Address.lpSockaddr, &info->range.address)) continue;
        const bool ipv4 = bt_address_is_ipv4(&info->range.address);
        const unsigned bits = entry->OnLinkPrefixLength + (ipv4 ? BT_IPV4_OFFSET_BITS : 0U);
        info->range.prefix_bits = (uint8_t)(bits < BT_ADDRESS_BITS ? bits : BT_ADDRESS_BITS);
        info->index = ipv4 ? adapter->IfIndex : adapter->Ipv6IfIndex;
        info->is_multi_access =
            adapter->IfType == IF_TYPE_ETHERNET_CSMACD || adapter->IfType == IF_TYPE_IEEE80211;
        info->has_default_route = adapter->FirstGatewayAddress != NULL;
        info->is_host_only = !info->has_default_route && wcsstr(adapter->Description, L"Virtual");
        count++;
    }
    return count;
}

size_t bt_os_list_interfaces(bt_os_interface interfaces[BT_OS_MAX_INTERFACES]) {
    const ULONG flags = GAA_FLAG_SKIP_ANYCAST | GAA_FLAG_SKIP_MULTICAST | GAA_FLAG_SKIP_DNS_SERVER |
                        GAA_FLAG_INCLUDE_GATEWAYS;
    ULONG size = ADAPTERS_MAX_BYTES;
    size_t count = 0;
    IP_ADAPTER_ADDRESSES *adapters = malloc(size);
    if (adapters && GetAdaptersAddresses(AF_UNSPEC, flags, NULL, adapters, &size) == NO_ERROR)
        for (const IP_ADAPTER_ADDRESSES *adapter = adapters; adapter; adapter = adapter->Next)
            if (adapter->OperStatus == IfOperStatusUp)
                count = add_adapter(adapter, interfaces, count);
    free(adapters);
    return count;
}

#else
#include <ifaddrs.h>

enum { ROUTE_LINE_BYTES = 256 };

/* An IPv4 netmask converts to ::ffff:mask, so its bits are counted from BT_IPV4_OFFSET_BITS. */
static uint8_t count_prefix_bits(const struct sockaddr *native_mask) {
    bt_address mask;
    if (!native_mask || !bt_os_from_native(native_mask, &mask)) return BT_ADDRESS_BITS;
    uint8_t bits = bt_address_is_ipv4(&mask) ? BT_IPV4_OFFSET_BITS : 0;
    while (bits < BT_ADDRESS_BITS && mask.ip[bits / 8] & 0x80 >> bits % 8) bits++;
    return bits;
}

/* Sets `name` to the interface of the preferred IPv4 default route. It is "" if there is none, and
 * on systems other than Linux. */
static void read_default_interface(char name[IF_NAMESIZE]) {
    name[0] = '\0';
    FILE *routes = fopen("/proc/self/net/route", "re");
    if (!routes) return;
    /* The columns are the interface, destination, gateway, flags, two counters, metric and mask.
     * Routes to one destination are sorted by metric. */
    char line[ROUTE_LINE_BYTES], interface_name[IF_NAMESIZE], mask[sizeof "00000000"];
    while (!name[0] && fgets(line, sizeof line, routes))
        if (sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", interface_name, mask) == 2 &&
            strcmp(mask, "00000000") == 0)
            memcpy(name, interface_name, IF_NAMESIZE);
    fclose(routes);
}

/* No flag distinguishes these bridges from Ethernet, so this matches their default names. */
static bool has_host_only_name(const char *name) {
    static const char prefixes[][8] = {"docker", "br-",     "podman",  "cni",   "virbr",  "lxcbr",
                                       "lxdbr",  "incusbr", "vboxnet", "vmnet", "bridge1"};
    for (size_t i = 0; i < sizeof prefixes / sizeof prefixes[0]; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0) return true;
    return false;
}

size_t bt_os_list_interfaces(bt_os_interface interfaces[BT_OS_MAX_INTERFACES]) {
    struct ifaddrs *entries;
    char default_name[IF_NAMESIZE];
    read_default_interface(default_name);
    size_t count = 0;
    if (getifaddrs(&entries) != 0) return 0;
    for (const struct ifaddrs *entry = entries; entry && count < BT_OS_MAX_INTERFACES;
         entry = entry->ifa_next) {
        bt_os_interface *info = &interfaces[count];
        if (!(entry->ifa_flags & IFF_RUNNING) || !entry->ifa_addr) continue;
        if (!bt_os_from_native(entry->ifa_addr, &info->range.address)) continue;
        info->range.prefix_bits = count_prefix_bits(entry->ifa_netmask);
        info->index = if_nametoindex(entry->ifa_name);
        info->is_multi_access = (entry->ifa_flags & IFF_BROADCAST) != 0;
        info->has_default_route = strcmp(entry->ifa_name, default_name) == 0;
        info->is_host_only = !info->has_default_route && has_host_only_name(entry->ifa_name);
        count++;
    }
    freeifaddrs(entries);
    return count;
}
#endif
