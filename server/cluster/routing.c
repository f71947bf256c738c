/* Finds the relay for a request that names a room's code: a host, a joiner or a ticket. */
#include "server/cluster/routing.h"

#include "server/cluster/adoption.h"

enum { CLAIM_TTL_MS = 5000 };

static void handle_entry(bt_deferred_join *join, const bt_store_reply *reply, bt_time now);

static bool is_own(const bt_deferred_join *join, const bt_store_entry *entry) {
    return entry && entry->owner == join->table->context->relay_id;
}

static bool has_fresh_remote_owner(const bt_deferred_join *join, const bt_store_entry *entry) {
    return entry && !is_own(join, entry) && entry->owner_age_ms < BT_LEASE_FRESH_MS;
}

static bool creates_room(const bt_deferred_join *join) {
    return bt_join_mode_can_host(join->request.mode);
}

static bool has_ticket(const bt_deferred_join *join) {
    return join->request.mode == BT_JOIN_RESUME || join->request.mode == BT_JOIN_REJOIN;
}

/* Admission finds no such room here, and so creates it or gives the reason. */
static void admit_if_settled(bt_deferred_join *join, const bt_store_reply *reply, bt_time now) {
    if (bt_cluster_is_settled(join->table->context, reply, now))
        bt_deferred_admit(join, BATON_OK, now);
    else bt_deferred_retry(join, now);
}

/* After a failover, an old entry may predate a move that the room's owner is about to record. */
static void load_own_room(bt_deferred_join *join, const bt_store_reply *reply,
                          const bt_checkpoint *stored, bt_time now) {
    const bt_store_entry *entry = reply->entries;
    if (entry->age_ms < BT_LEASE_MS || bt_cluster_is_settled(join->table->context, reply, now))
        bt_adoption_load_room(join, entry, stored, now);
    else bt_deferred_retry(join, now);
}

/* Returns false, and leaves `join` alone, if this relay has no room with the code. */
static bool route_locally(bt_deferred_join *join, bt_time now) {
    const bt_deferred_table *table = join->table;
    bt_room *room = bt_room_table_find(table->context->port.env->rooms, join->request.code);
    if (!room && !bt_ownership_is_ending(table->ownership, join->key)) return false;
    const bool is_presented = room && join->has_checkpoint && join->checkpoint.room_id == room->id;
    if (room ? bt_ownership_can_admit(room, is_presented ? &join->checkpoint : NULL, now)
             : !creates_room(join))
        bt_deferred_admit(join, BATON_OK, now);
    else bt_deferred_retry(join, now);
    return true;
}

/* ---- Tickets ---- */

static void route_ticket(bt_deferred_join *join, const bt_store_reply *reply,
                         const bt_store_entry *entry, bt_entry_kind kind,
                         const bt_checkpoint *stored, bt_time now) {
    const bt_checkpoint *presented = join->has_checkpoint ? &join->checkpoint : NULL;
    if (!entry || kind == BT_ENTRY_CLAIM || stored->room_id != join->request.ticket.room_id) {
        /* An ended room leaves a tombstone, unless the store is too young to have it. */
        const bool is_lost = !entry && presented && presented->has_record &&
                             reply->store_age_ms < presented->timeout_ms;
        if (is_lost && bt_cluster_is_settled(join->table->context, reply, now))
            bt_adoption_cast_vote(join, NULL, NULL, now);
        else admit_if_settled(join, reply, now);
        return;
    }
    const bool is_stale = presented && presented->token > entry->token;
    /* A member that still resumes has been in the room within its timeout, whatever the store says:
     * its relay may only have lost the store. */
    const bool has_ended =
        !is_stale && (kind == BT_ENTRY_ENDED || (kind == BT_ENTRY_ABANDONED && !presented));
    /* The last owner of an ended room may still have its final state and reason. */
    if (has_fresh_remote_owner(join, entry) &&
        !(has_ended && bt_deferred_was_sent_to(join, entry->owner)))
        bt_deferred_redirect_to_owner(join, entry, now);
    else if (has_ended) admit_if_settled(join, reply, now);
    else if (is_own(join, entry) && !is_stale) load_own_room(join, reply, stored, now);
    else if (!is_own(join, entry) && entry->owner_age_ms < BT_LEASE_MS)
        bt_deferred_retry(join, now);
    else bt_adoption_cast_vote(join, entry, stored, now);
}

/* ---- Hosts and joiners ---- */

static void submit_claim(bt_deferred_join *join, uint64_t expected_token, bt_time now) {
    const bt_store_key relay_id = join->table->context->relay_id;
    const bt_store_request request = {BT_STORE_PUT,   join->key,
                                      expected_token, bt_token_make_claim(relay_id),
                                      relay_id,       .ttl_ms = CLAIM_TTL_MS};
    bt_deferred_submit(join, &request, handle_entry, now);
}

void bt_routing_claim_code(bt_deferred_join *join, bt_time now) {
    if (!route_locally(join, now)) submit_claim(join, 0, now);
}

/* The room waits for adoption, or its relay has only lost the store. */
static void route_to_unresponsive_owner(bt_deferred_join *join, const bt_store_entry *entry,
                                        bt_time now) {
    if (!bt_deferred_is_overdue(join, now)) bt_deferred_retry(join, now);
    else if (creates_room(join)) bt_deferred_admit(join, BATON_NAME_TAKEN, now);
    else bt_deferred_redirect_to_owner(join, entry, now);
}

/* Handles the reply to a lookup or to a claim. */
static void handle_entry(bt_deferred_join *join, const bt_store_reply *reply, bt_time now) {
    if (route_locally(join, now)) return;
    const bt_store_entry *entry = reply->entry_count && !reply->is_applied ? reply->entries : NULL;
    bt_checkpoint stored;
    const bt_entry_kind kind = bt_checkpoint_classify_entry(
        join->table->ownership->context, entry, &join->table->ownership->buffer, &stored);
    const bool is_in_use = kind == BT_ENTRY_LIVE || kind == BT_ENTRY_CLAIM;
    if (has_ticket(join)) route_ticket(join, reply, entry, kind, &stored, now);
    else if (is_in_use && has_fresh_remote_owner(join, entry))
        bt_deferred_redirect_to_owner(join, entry, now);
    else if (kind == BT_ENTRY_LIVE && is_own(join, entry)) load_own_room(join, reply, &stored, now);
    else if (kind == BT_ENTRY_LIVE) route_to_unresponsive_owner(join, entry, now);
    else if (entry && creates_room(join)) submit_claim(join, entry->token, now);
    else admit_if_settled(join, reply, now);
}

void bt_routing_begin(bt_deferred_join *join, bt_time now) {
    const bt_deferred_table *table = join->table;
    if (route_locally(join, now)) return;
    if (!creates_room(join)) {
        bt_deferred_submit(join, &(bt_store_request){BT_STORE_GET, .key = join->key}, handle_entry,
                           now);
        return;
    }
    /* Each relay has its own view of the load, so only the first one chooses. */
    const baton_result health = bt_context_get_health(table->context->port.env->context);
    const bt_lease *target = bt_leases_find_better_relay(table->leases, 0);
    if (target && (bt_deferred_get_redirect_count(join) == 0 || health != BATON_OK) &&
        !bt_deferred_was_sent_to(join, target->relay_id)) {
        bt_leases_add_room(table->leases, target, 1);
        bt_deferred_redirect(join, target, now);
    } else if (health != BATON_OK) {
        bt_deferred_admit(join, health, now);
    } else {
        submit_claim(join, 0, now);
    }
}
