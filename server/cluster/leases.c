/* Renews this relay's lease, samples the others', and chooses among them. */
#include "server/cluster/leases.h"

#define RETRY_INTERVAL_US BT_MS(100)
/* In a cluster larger than the sample, a relay that is missing from it is probably still up. */
#define FALLBACK_ROTATION_US BT_MS(60000)

enum {
    RETENTION_MS = 600000,    /* an expired lease still gives its relay's address and downtime */
    ROOM_LOAD = BT_SLOTS / 2, /* in members: a new room is expected to fill */
    LEASE_MAX_BYTES = 512,
    DUPLICATE_REJECTION_COUNT = 3
};

static uint32_t get_load(const bt_lease *lease) {
    return lease->sessions + ROOM_LOAD * lease->rooms;
}

static bt_lease make_own_lease(const bt_cluster_context *context) {
    const bt_relay_context *relay = context->port.env->context;
    bt_lease lease = {context->relay_id, context->options.endpoint,
                      .health = bt_context_get_health(relay), .rooms = relay->stats.rooms,
                      .sessions = relay->stats.sessions};
    memcpy(lease.name, relay->settings.name, sizeof lease.name);
    return lease;
}

/* ---- Format ---- */

static bt_span seal_lease(const bt_cluster_context *context, const bt_lease *lease,
                          uint8_t buffer[LEASE_MAX_BYTES + BT_SEAL_OVERHEAD_BYTES]) {
    baton_writer w = baton_writer_on(buffer, LEASE_MAX_BYTES);
    bt_relay_endpoint_write(&w, &lease->endpoint);
    baton_write_text(&w, lease->name);
    baton_write_u8(&w, (uint8_t)lease->health);
    baton_write_varint(&w, lease->rooms);
    baton_write_varint(&w, lease->sessions);
    return bt_cluster_seal(context, lease->relay_id, buffer, w.size);
}

bool bt_lease_read_owner(const bt_cluster_context *context, const bt_store_entry *entry,
                         bt_lease *lease) {
    uint8_t buffer[LEASE_MAX_BYTES];
    baton_reader r =
        bt_cluster_unseal(context, entry->owner, entry->owner_summary, buffer, sizeof buffer);
    lease->relay_id = entry->owner;
    bt_relay_endpoint_read(&r, &lease->endpoint);
    baton_read_text(&r, lease->name, sizeof lease->name);
    lease->health = (baton_result)baton_read_u8(&r);
    lease->rooms = baton_read_varint(&r);
    lease->sessions = baton_read_varint(&r);
    return !r.failed && lease->endpoint.address_count > 0;
}

/* ---- Fallback relays ---- */

static bool is_same_machine(const bt_relay_endpoint *a, const bt_relay_endpoint *b) {
    return memcmp(a->addresses[0].ip, b->addresses[0].ip, sizeof a->addresses[0].ip) == 0;
}

static bool are_fallbacks_current(const bt_leases *leases, size_t fallback_count) {
    size_t found_count = 0;
    for (size_t i = 0; i < fallback_count; i++)
        for (size_t j = 0; j < leases->sample_count; j++)
            found_count += leases->sample[j].relay_id == leases->fallback_ids[i];
    return found_count == bt_min_u64(leases->sample_count, BT_MAX_FALLBACK_RELAYS);
}

/* The first pass takes one relay of each other machine, since a machine's relays fail together. */
static void choose_fallbacks(bt_leases *leases, bt_time now) {
    bt_fallback_list list = {0};
    bool is_chosen[BT_LEASE_SAMPLE_SIZE] = {false};
    for (size_t step = 0; step < 2 * leases->sample_count; step++) {
        const size_t index = step % leases->sample_count;
        const bt_lease *lease = &leases->sample[index];
        bool shares_machine = is_same_machine(&lease->endpoint, &leases->context->options.endpoint);
        for (size_t i = 0; i < list.count; i++)
            shares_machine |= is_same_machine(&lease->endpoint, &list.relays[i]);
        if (list.count == BT_MAX_FALLBACK_RELAYS || is_chosen[index] ||
            (shares_machine && step < leases->sample_count))
            continue;
        is_chosen[index] = true;
        leases->fallback_ids[list.count] = lease->relay_id;
        list.relays[list.count++] = lease->endpoint;
    }
    leases->fallback_change_time = now;
    bt_context_set_fallbacks(leases->context->port.env->context, &list);
}

/* ---- Renewal ---- */

static void handle_sample(void *owner, const bt_store_reply *reply, bt_time now) {
    bt_leases *leases = owner;
    bt_cluster_context *context = leases->context;
    bool has_foreign_relay = false;
    leases->sample_count = 0;
    if (!reply) return;
    for (size_t i = 0; i < bt_min_u64(reply->entry_count, BT_LEASE_SAMPLE_SIZE); i++) {
        bt_lease *lease = &leases->sample[leases->sample_count];
        if (!bt_lease_read_owner(context, &reply->entries[i], lease)) has_foreign_relay = true;
        else if (lease->relay_id != context->relay_id && lease->health == BATON_OK)
            leases->sample_count++;
    }
    if (has_foreign_relay && !leases->has_foreign_relay)
        bt_cluster_log_event(context, BT_CLUSTER_FOREIGN_KEY, "");
    leases->has_foreign_relay = has_foreign_relay;

    /* After data loss the sample is incomplete, and members keep the relays that they know. */
    const size_t fallback_count = context->port.env->context->fallbacks.count;
    const bool may_change = reply->entry_count < BT_LEASE_SAMPLE_SIZE
                                ? bt_cluster_is_settled(context, reply, now)
                                : now >= leases->fallback_change_time + FALLBACK_ROTATION_US;
    const bool can_grow = fallback_count < bt_min_u64(leases->sample_count, BT_MAX_FALLBACK_RELAYS);
    if (can_grow || (may_change && !are_fallbacks_current(leases, fallback_count)))
        choose_fallbacks(leases, now);
}

/* One rejection follows a restart. Repeated ones come from a process that is still running. */
static void handle_rejection(bt_leases *leases, uint64_t stored_token, bt_time now) {
    leases->expected_token = stored_token;
    if (++leases->rejection_count == 1) leases->renew_time = now;
    if (leases->rejection_count == DUPLICATE_REJECTION_COUNT)
        bt_cluster_log_event(leases->context, BT_CLUSTER_DUPLICATE_ADDRESS, "");
}

static void handle_renewal(void *owner, const bt_store_reply *reply, bt_time now) {
    bt_leases *leases = owner;
    const bt_store_entry *previous = reply && reply->entry_count ? reply->entries : NULL;
    if (!reply) return;
    if (!reply->is_applied && previous) {
        handle_rejection(leases, previous->token, now);
        return;
    }
    /* The lease had expired or was lost, so this relay's rooms may be missing or adopted. */
    if (!previous || previous->age_ms >= BT_LEASE_MS) bt_cluster_request_resync(leases->context);
    leases->expected_token = leases->token;
}

static bool submit_renewal(bt_leases *leases, const bt_lease *lease) {
    bt_cluster_context *context = leases->context;
    uint8_t buffer[LEASE_MAX_BYTES + BT_SEAL_OVERHEAD_BYTES];
    const bt_store_request renewal = {
        BT_STORE_PUT,
        lease->relay_id,
        leases->expected_token,
        leases->token,
        .owner = lease->relay_id,
        .ttl_ms = RETENTION_MS,
        .summary = seal_lease(context, lease, buffer),
        .index_count = 2,
        .indexes = {
            {BT_RELAYS_BY_LOAD_KEY, lease->health == BATON_OK ? get_load(lease) : UINT32_MAX},
            {BT_RELAYS_BY_POSITION_KEY, bt_store_key_get_position(lease->relay_id)}}};
    const bt_store_request sample = {BT_STORE_SCAN, BT_RELAYS_BY_LOAD_KEY,
                                     .max_count = BT_LEASE_SAMPLE_SIZE,
                                     .max_owner_age_ms = BT_LEASE_FRESH_MS};
    return bt_cluster_submit(context, &renewal, &leases->renew_call, handle_renewal, leases) &&
           bt_cluster_submit(context, &sample, &leases->sample_call, handle_sample, leases);
}

void bt_leases_init(bt_leases *leases, bt_cluster_context *context) {
    const bt_random *random = &context->port.env->context->io.random;
    *leases = (bt_leases){.context = context};
    random->fill(random->context, &leases->token, sizeof leases->token);
}

/* The start and the end of a drain are published at once. */
bt_time bt_leases_get_deadline(const bt_leases *leases) {
    if (leases->renew_call.is_pending || leases->sample_call.is_pending) return BT_NEVER;
    const bool is_draining = leases->context->port.env->context->draining;
    return is_draining == leases->is_drain_published ? leases->renew_time : 0;
}

bool bt_leases_advance(bt_leases *leases, bt_time now) {
    if (now < bt_leases_get_deadline(leases)) return false;
    const bt_lease lease = make_own_lease(leases->context);
    const bool is_draining = lease.health == BATON_RELAY_DRAINING;
    if (is_draining && !leases->is_drain_published) leases->drain_start_time = now;
    leases->is_drain_published = is_draining;
    const bool is_submitted = submit_renewal(leases, &lease);
    if (!is_submitted) leases->sample_count = 0;
    leases->renew_time = now + (is_submitted ? BT_MS(BT_LEASE_RENEWAL_MS) : RETRY_INTERVAL_US);
    return true;
}

/* ---- Placement ---- */

const bt_lease *bt_leases_find_better_relay(const bt_leases *leases, uint32_t margin_rooms) {
    const bt_lease *best = NULL;
    for (size_t i = 0; i < leases->sample_count; i++)
        if (!best || get_load(&leases->sample[i]) < get_load(best)) best = &leases->sample[i];
    const bt_lease own = make_own_lease(leases->context);
    const bool is_own_better = best && own.health == BATON_OK &&
                               get_load(&own) <= get_load(best) + margin_rooms * ROOM_LOAD;
    return is_own_better ? NULL : best;
}

const bt_lease *bt_leases_find_relay(const bt_leases *leases, bt_store_key relay_id) {
    for (size_t i = 0; i < leases->sample_count; i++)
        if (leases->sample[i].relay_id == relay_id) return &leases->sample[i];
    return NULL;
}

void bt_leases_add_room(bt_leases *leases, const bt_lease *lease, uint32_t member_count) {
    bt_lease *chosen = &leases->sample[lease - leases->sample];
    chosen->rooms++;
    chosen->sessions += member_count;
}
