/* Keeps a recent list of the network interfaces. */
#include "client/lib/interface_cache.h"

#include "client/lib/async_job.h"

#include <stdlib.h>

#define REFRESH_INTERVAL_US BT_MS(1000)

struct bt_interface_refresh {
    bt_async_job job;
    bt_interface_list list;
};

void bt_interface_cache_init(bt_interface_cache *cache, bt_time now) {
    *cache = (bt_interface_cache){.expiry = now + REFRESH_INTERVAL_US};
    cache->list.count = bt_os_list_interfaces(cache->list.items);
}

void bt_interface_cache_clear(bt_interface_cache *cache) {
    if (cache->refresh) bt_async_job_join(&cache->refresh->job);
    cache->refresh = NULL;
}

static baton_result list_interfaces(void *context) {
    struct bt_interface_refresh *refresh = context;
    refresh->list.count = bt_os_list_interfaces(refresh->list.items);
    return BATON_OK;
}

/* Without memory or a thread, the list stays as it is. */
void bt_interface_cache_update(bt_interface_cache *cache, bt_time now) {
    if (cache->refresh && bt_async_job_is_done(&cache->refresh->job)) {
        if (cache->refresh->job.result == BATON_OK) cache->list = cache->refresh->list;
        bt_interface_cache_clear(cache);
    }
    if (cache->refresh || now < cache->expiry) return;
    cache->expiry = now + REFRESH_INTERVAL_US;
    cache->refresh = calloc(1, sizeof *cache->refresh);
    if (!cache->refresh) return;
    bt_async_job_init(&cache->refresh->job, cache->refresh, free);
    bt_async_job_start(&cache->refresh->job, list_interfaces);
}
