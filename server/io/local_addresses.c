/* Matches the listen addresses against the network interfaces. */
#include "server/io/local_addresses.h"

void bt_local_addresses_add_listening(bt_local_addresses *addresses, const bt_address *address) {
    addresses->listening[addresses->listening_count++] = *address;
}

void bt_local_addresses_clear_listening(bt_local_addresses *addresses) {
    addresses->listening_count = 0;
}

void bt_local_addresses_refresh(bt_local_addresses *addresses, bt_time now) {
    if (now < addresses->cache_expiry) return;
    addresses->interface_count = bt_os_list_interfaces(addresses->interfaces);
    addresses->cache_expiry = now + BT_INTERFACE_CACHE_US;
}

bool bt_local_addresses_is_on_link(const bt_local_addresses *addresses, const bt_address *address) {
    for (size_t i = 0; i < addresses->interface_count; i++)
        if (bt_range_contains(&addresses->interfaces[i].range, address)) return true;
    return false;
}

/* Sets *local to the listen address on `iface`, if there is one. All of 127/8 belongs to the
 * loopback interface. */
static bool find_listen_address(const bt_local_addresses *addresses, const bt_os_interface *iface,
                                bt_address *local) {
    for (size_t i = 0; i < addresses->listening_count; i++) {
        const bt_address *listening = &addresses->listening[i];
        bt_address iface_address = iface->range.address;
        iface_address.port = listening->port;
        if (bt_address_is_ipv4(listening) != bt_address_is_ipv4(&iface_address)) continue;
        *local = bt_address_is_any(listening) ? iface_address : *listening;
        if (bt_address_equal(local, &iface_address)) return true;
        if (bt_address_is_loopback(local) && bt_address_is_loopback(&iface_address)) return true;
    }
    return false;
}

/* In rising order of preference. */
typedef enum lan_rank {
    RANK_UNUSABLE, /* loopback, or link-local IPv6, which needs the remote peer's scope id */
    RANK_HOST_ONLY,
    RANK_LINK_LOCAL,
    RANK_TUNNEL,
    RANK_MULTI_ACCESS,
    RANK_DEFAULT_ROUTE
} lan_rank;

static lan_rank get_lan_rank(const bt_os_interface *iface) {
    const bt_address *address = &iface->range.address;
    if (bt_address_is_loopback(address)) return RANK_UNUSABLE;
    if (bt_address_is_link_local(address))
        return bt_address_is_ipv4(address) ? RANK_LINK_LOCAL : RANK_UNUSABLE;
    if (iface->is_host_only) return RANK_HOST_ONLY;
    if (!iface->is_multi_access) return RANK_TUNNEL;
    return iface->has_default_route ? RANK_DEFAULT_ROUTE : RANK_MULTI_ACCESS;
}

/* An `interface_index` of 0 matches every interface. Within a rank, IPv4 wins. */
static bool find_best_address(const bt_local_addresses *addresses, uint32_t interface_index,
                              bt_address *local) {
    int best_score = 0;
    for (size_t i = 0; i < addresses->interface_count; i++) {
        const bt_os_interface *iface = &addresses->interfaces[i];
        const lan_rank rank = get_lan_rank(iface);
        const int score = 2 * (int)rank + bt_address_is_ipv4(&iface->range.address);
        bt_address candidate;
        if (rank == RANK_UNUSABLE || score <= best_score ||
            (interface_index && iface->index != interface_index) ||
            !find_listen_address(addresses, iface, &candidate))
            continue;
        best_score = score;
        *local = candidate;
    }
    return best_score > 0;
}

bool bt_local_addresses_find_for_lan(const bt_local_addresses *addresses, bt_address *local) {
    return find_best_address(addresses, 0, local);
}

bool bt_local_addresses_find_for_invite(const bt_local_addresses *addresses,
                                        const bt_address *destination, bt_address *local) {
    if (bt_address_is_loopback(destination)) return find_best_address(addresses, 0, local);
    for (size_t i = 0; i < addresses->interface_count; i++) {
        const bt_os_interface *iface = &addresses->interfaces[i];
        if (memcmp(iface->range.address.ip, destination->ip, sizeof destination->ip) != 0) continue;
        if (iface->is_host_only) return find_best_address(addresses, 0, local);
        return get_lan_rank(iface) == RANK_UNUSABLE &&
               find_best_address(addresses, iface->index, local);
    }
    return false;
}

bool bt_local_addresses_find_for_neighbour(const bt_local_addresses *addresses,
                                           const bt_address *sender, uint32_t interface_index,
                                           bt_address *local) {
    const bt_os_interface *end = addresses->interfaces + addresses->interface_count;
    for (const bt_os_interface *iface = addresses->interfaces; iface < end; iface++)
        if (iface->index == interface_index && bt_range_contains(&iface->range, sender) &&
            find_listen_address(addresses, iface, local))
            return true;

    /* An IPv6 query has a link-local source, whatever other addresses its sender has. */
    if (bt_address_is_ipv4(sender) || !bt_address_is_link_local(sender)) return false;
    for (const bt_os_interface *iface = addresses->interfaces; iface < end; iface++)
        if (iface->index == interface_index && !bt_address_is_ipv4(&iface->range.address) &&
            find_listen_address(addresses, iface, local))
            return true;
    return false;
}
