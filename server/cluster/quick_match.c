/* Finds the relay for a quick match: that of the pool's fullest open room, or else the one that
 * holds the pool's lock and so creates its rooms. That relay's own matchmaker handles one request
 * at a time, which puts simultaneous players into one room. */
#include "server/cluster/quick_match.h"

#include "server/cluster/room_index.h"
#include "server/cluster/routing.h"
#include "server/core/matchmaker.h"

enum {
    LOCK_TTL_MS = 2000,
    /* A busy pool keeps its lock held, so the holder passes it on at this excess load. */
    LOCK_MARGIN_ROOMS = 8,
    SCANNED_ROOMS = 4,
    /* A room may fill while a client is on its way. These bound the redirects of one client. */
    MAX_REDIRECTS_TO_ROOMS = 2,
    MAX_REDIRECTS = 3
};

static bt_match_pool compute_pool(const bt_deferred_join *join) {
    return bt_match_pool_compute(&join->request.settings, join->request.layout);
}

static bt_store_key make_index_key(const bt_deferred_join *join) {
    const bt_match_pool pool = compute_pool(join);
    return bt_room_index_make_match_key(join->table->context, &pool);
}

static const bt_room *find_local_room(const bt_deferred_join *join) {
    const bt_match_pool pool = compute_pool(join);
    return bt_matchmaker_find_room(join->table->context->port.env->rooms, &pool, &join->identity);
}

static void handle_lock(bt_deferred_join *join, const bt_store_reply *reply, bt_time now);

static void submit_lock(bt_deferred_join *join, uint64_t expected_token, bt_time now) {
    const bt_cluster_context *context = join->table->context;
    const bt_leases *leases = join->table->leases;
    const bt_lease *less_loaded = bt_leases_find_better_relay(leases, LOCK_MARGIN_ROOMS);
    const bt_lease *better = bt_deferred_get_redirect_count(join) > 0
                                 ? less_loaded
                                 : bt_leases_find_better_relay(leases, 0);
    if (less_loaded && !expected_token) expected_token = bt_token_make_claim(context->relay_id);
    const bt_store_key holder = better ? better->relay_id : context->relay_id;
    const bt_store_request request = {
        BT_STORE_PUT,   bt_cluster_make_lock_key(context, make_index_key(join)),
        expected_token, bt_token_make_claim(holder),
        holder,         .ttl_ms = LOCK_TTL_MS};
    join->lock_holder = holder;
    bt_deferred_submit(join, &request, handle_lock, now);
}

static void handle_lock(bt_deferred_join *join, const bt_store_reply *reply, bt_time now) {
    const bt_store_entry *lock = !reply->is_applied && reply->entry_count ? reply->entries : NULL;
    const bt_store_key holder = lock ? lock->owner : join->lock_holder;
    const bt_lease *lease = bt_leases_find_relay(join->table->leases, holder);
    if (find_local_room(join)) bt_deferred_admit(join, BATON_OK, now);
    else if (holder == join->table->context->relay_id) bt_routing_claim_code(join, now);
    else if (lock && lock->owner_age_ms < BT_LEASE_FRESH_MS)
        bt_deferred_redirect_to_owner(join, lock, now);
    else if (lock) submit_lock(join, lock->token, now);
    else if (lease) bt_deferred_redirect(join, lease, now);
    else bt_deferred_retry(join, now);
}

static void handle_open_rooms(bt_deferred_join *join, const bt_store_reply *reply, bt_time now) {
    const bt_room *local = find_local_room(join);
    for (size_t i = 0; i < reply->entry_count; i++) {
        const bt_store_entry *entry = &reply->entries[i];
        if (local && bt_room_index_get_match_score(local) <= entry->score) break;
        if (entry->owner == join->table->context->relay_id ||
            entry->owner_age_ms >= BT_LEASE_FRESH_MS)
            continue;
        bt_deferred_redirect_to_owner(join, entry, now);
        return;
    }
    if (local) bt_deferred_admit(join, BATON_OK, now);
    else submit_lock(join, 0, now);
}

void bt_quick_match_begin(bt_deferred_join *join, bt_time now) {
    const uint32_t redirect_count = bt_deferred_get_redirect_count(join);
    const bt_store_request scan = {BT_STORE_SCAN, make_index_key(join), .max_count = SCANNED_ROOMS,
                                   .max_owner_age_ms = BT_LEASE_MS};
    if (find_local_room(join) && (redirect_count > 0 || !join->table->context->stats.is_store_up))
        bt_deferred_admit(join, BATON_OK, now);
    else if (redirect_count < MAX_REDIRECTS_TO_ROOMS)
        bt_deferred_submit(join, &scan, handle_open_rooms, now);
    else if (redirect_count < MAX_REDIRECTS) submit_lock(join, 0, now);
    else bt_routing_claim_code(join, now);
}
