/* Resolves a relay's host name without blocking. */
#include "client/lib/name_lookup.h"

#include "client/lib/async_job.h"
#include "common/os/resolve.h"
#include "common/os/udp.h"

#include <stdlib.h>

struct bt_name_lookup {
    bt_async_job job;
    char host[BT_HOST_MAX_BYTES + 1];
    uint16_t port;
    baton_family family;
    bt_name_lookup_result output;
};

/* Alternates the families, so that a broken one delays the other by only one attempt. The
 * resolver's first address stays first. */
static baton_result interleave_addresses(bt_name_lookup *lookup, const bt_address *addresses,
                                         size_t count) {
    bt_name_lookup_result *output = &lookup->output;
    size_t next_index[2] = {0, 0}; /* indexed by is_ipv4 */
    for (size_t step = 0; step < 2 * count; step++) {
        const bool is_ipv4 = bt_address_is_ipv4(&addresses[0]) == (step % 2 == 0);
        size_t *index = &next_index[is_ipv4];
        if (lookup->family == (is_ipv4 ? BATON_IPV6 : BATON_IPV4)) continue;
        while (*index < count && bt_address_is_ipv4(&addresses[*index]) != is_ipv4) ++*index;
        if (*index < count) output->addresses[output->address_count++] = addresses[(*index)++];
    }
    return output->address_count > 0 ? BATON_OK : BATON_UNKNOWN_ADDRESS;
}

/* Removes the addresses to which there is no route, unless that is all of them. Returns the count.
 */
static size_t remove_unroutable(bt_address *addresses, size_t count) {
    size_t routable_count = 0;
    bt_address source;
    for (size_t i = 0; i < count; i++)
        if (bt_os_udp_get_source_address(&addresses[i], &source))
            addresses[routable_count++] = addresses[i];
    return routable_count > 0 ? routable_count : count;
}

static baton_result resolve_name(void *context) {
    bt_name_lookup *lookup = context;
    const bt_os_family family = lookup->family == BATON_IPV4   ? BT_OS_IPV4
                                : lookup->family == BATON_IPV6 ? BT_OS_IPV6
                                                               : BT_OS_ANY_FAMILY;
    bt_address addresses[BT_MAX_ADDRESSES];
    const size_t count =
        bt_os_resolve(lookup->host, lookup->port, family, addresses, BT_MAX_ADDRESSES);
    return interleave_addresses(lookup, addresses, remove_unroutable(addresses, count));
}

bt_name_lookup *bt_name_lookup_start(const bt_invite *target, baton_family family) {
    bt_name_lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup) return NULL;
    bt_async_job_init(&lookup->job, lookup, free);
    _Static_assert(sizeof lookup->host == sizeof target->host, "host buffers differ in size");
    memcpy(lookup->host, target->host, sizeof lookup->host);
    lookup->port = target->port;
    lookup->family = family;
    bt_address address;
    if (bt_os_parse_address(target->host, &address)) {
        address.port = target->port;
        bt_async_job_complete(&lookup->job, interleave_addresses(lookup, &address, 1));
    } else {
        bt_async_job_start(&lookup->job, resolve_name);
    }
    return lookup;
}

bool bt_name_lookup_poll(bt_name_lookup **lookup, bool is_timed_out,
                         bt_name_lookup_result *result) {
    if (bt_async_job_is_done(&(*lookup)->job)) {
        *result = (*lookup)->output;
        result->result = (*lookup)->job.result;
    } else if (is_timed_out) {
        *result = (bt_name_lookup_result){.result = BATON_UNKNOWN_ADDRESS, .is_timed_out = true};
    } else {
        return false;
    }
    bt_name_lookup_free(*lookup);
    *lookup = NULL;
    return true;
}

void bt_name_lookup_free(bt_name_lookup *lookup) {
    if (lookup) bt_async_job_release(&lookup->job);
}
