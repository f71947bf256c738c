/* Holds the join requests that wait for the store, and ends each one. */
#include "server/cluster/deferred.h"

#include "server/core/admission.h"

#include <sodium.h>
#include <stdlib.h>

#define RETRY_INTERVAL_US BT_MS(200)
#define WAIT_MAX_US (BT_MS(BT_LEASE_MS) + 4 * RETRY_INTERVAL_US)
/* Covers a reconnect, so that a join is refused only if the store stays down. */
#define STORE_OUTAGE_WAIT_US BT_MS(800)

/* A redirect's context is the count of redirects, and in its other bits those of a relay id. */
#define REDIRECT_COUNT_MASK 0xFFU

/* ---- The table ---- */

void bt_deferred_table_init(bt_deferred_table *table, bt_ownership *ownership) {
    *table = (bt_deferred_table){ownership->context, ownership->leases, .ownership = ownership};
    for (size_t i = 0; i < BT_DEFERRED_BUCKETS; i++) bt_list_init(&table->buckets[i]);
}

static void destroy_join(bt_deferred_join *join) {
    sodium_memzero(join, sizeof *join + join->size);
    free(join);
}

static void free_join(bt_deferred_join *join) {
    bt_list_remove(&join->bucket_link);
    bt_timer_heap_remove(&join->table->timers, &join->timer);
    destroy_join(join);
}

void bt_deferred_table_clear(bt_deferred_table *table) {
    for (size_t i = 0; i < table->timers.count; i++)
        destroy_join(table->timers.heap[i].timer->owner);
    bt_timer_heap_clear(&table->timers);
}

static void set_timer(bt_deferred_join *join, bt_time deadline) {
    bt_timer_heap_set(&join->table->timers, &join->timer, deadline);
}

bool bt_deferred_add(bt_deferred_table *table, bt_session *session, const bt_join_request *request,
                     const bt_identity *identity, const bt_checkpoint *checkpoint, bt_time now) {
    uint8_t bytes[BT_CONTROL_WITH_STATE_MAX_BYTES]; /* a resume holds a private row */
    bt_control message = {BT_CONTROL_JOIN_REQUEST, .join_request = *request};
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_control_write(&w, &message);
    bt_deferred_join *join = w.failed ? NULL : calloc(1, sizeof *join + w.size);
    if (join) memcpy(join->bytes, bytes, w.size);
    sodium_memzero(bytes, w.size);
    if (!join || !bt_control_read((bt_span){join->bytes, w.size}, &message) ||
        !bt_timer_heap_add(&table->timers, &join->timer, join)) {
        free(join);
        return false;
    }
    join->table = table;
    join->session = bt_cluster_defer_session(session);
    join->start_time = now;
    join->key = bt_cluster_make_room_key(table->context, request->code);
    if (identity) join->identity = *identity;
    join->has_checkpoint = checkpoint != NULL;
    if (checkpoint) join->checkpoint = *checkpoint;
    join->request = message.join_request;
    join->size = w.size;
    bt_list_append(&table->buckets[join->key % BT_DEFERRED_BUCKETS], &join->bucket_link);
    set_timer(join, now);
    return true;
}

static bt_session *find_session(const bt_deferred_join *join) {
    return bt_cluster_find_session(join->table->context, join->session);
}

bool bt_deferred_free_if_orphaned(bt_deferred_join *join) {
    if (find_session(join)) return false;
    free_join(join);
    return true;
}

bt_deferred_join *bt_deferred_get_next_sibling(const bt_deferred_join *join,
                                               const bt_deferred_join *previous) {
    const bt_list *bucket = &join->table->buckets[join->key % BT_DEFERRED_BUCKETS];
    for (bt_list *link = (previous ? &previous->bucket_link : bucket)->next; link != bucket;
         link = link->next) {
        bt_deferred_join *sibling = BT_LIST_ITEM(link, bt_deferred_join, bucket_link);
        if (sibling->key == join->key) return sibling;
    }
    return NULL;
}

void bt_deferred_wake_siblings(const bt_deferred_join *join, bt_time now) {
    for (bt_deferred_join *sibling = NULL; (sibling = bt_deferred_get_next_sibling(join, sibling));)
        if (!sibling->call.is_pending) set_timer(sibling, now);
}

uint32_t bt_deferred_get_redirect_count(const bt_deferred_join *join) {
    return join->request.redirect_context & REDIRECT_COUNT_MASK;
}

bool bt_deferred_was_sent_to(const bt_deferred_join *join, bt_store_key relay_id) {
    return (join->request.redirect_context | REDIRECT_COUNT_MASK) ==
           ((uint32_t)relay_id | REDIRECT_COUNT_MASK);
}

bool bt_deferred_is_overdue(const bt_deferred_join *join, bt_time now) {
    return now >= join->start_time + WAIT_MAX_US;
}

/* ---- Endings ---- */

void bt_deferred_admit(bt_deferred_join *join, baton_result result, bt_time now) {
    const bt_cluster_port *port = &join->table->context->port;
    bt_session *session = find_session(join);
    join->table->admission_result = result;
    bt_room *room = bt_admission_handle_request(port->env, session, &join->request, now);
    if (room) bt_fanout_flush_room(room, session->member, port->scratch, now);
    free_join(join);
}

void bt_deferred_redirect(bt_deferred_join *join, const bt_lease *target, bt_time now) {
    const uint32_t count =
        (uint32_t)bt_min_u64(bt_deferred_get_redirect_count(join) + 1, REDIRECT_COUNT_MASK);
    const bt_redirect redirect = {target->endpoint,
                                  ((uint32_t)target->relay_id & ~REDIRECT_COUNT_MASK) | count};
    join->table->context->stats.redirects++;
    bt_session_redirect(find_session(join), &redirect, now);
    free_join(join);
}

/* A member is not refused: its room may be running on a relay that it can still reach. */
static void fail_join(bt_deferred_join *join, bt_time now) {
    if (join->request.mode == BT_JOIN_RESUME)
        bt_deferred_redirect(join, &(bt_lease){.relay_id = join->table->context->relay_id}, now);
    else bt_deferred_admit(join, BATON_STORE_UNAVAILABLE, now);
}

void bt_deferred_retry(bt_deferred_join *join, bt_time now) {
    if (bt_deferred_is_overdue(join, now)) {
        fail_join(join, now);
        return;
    }
    bt_session_send_keepalive(find_session(join), now);
    set_timer(join, now + RETRY_INTERVAL_US);
}

void bt_deferred_redirect_to_owner(bt_deferred_join *join, const bt_store_entry *entry,
                                   bt_time now) {
    bt_lease lease;
    if (bt_lease_read_owner(join->table->context, entry, &lease))
        bt_deferred_redirect(join, &lease, now);
    else bt_deferred_retry(join, now);
}

static void handle_store_failure(bt_deferred_join *join, bt_time now) {
    if (join->request.mode == BT_JOIN_RESUME || now >= join->start_time + STORE_OUTAGE_WAIT_US)
        fail_join(join, now);
    else bt_deferred_retry(join, now);
}

static void dispatch_reply(void *owner, const bt_store_reply *reply, bt_time now) {
    bt_deferred_join *join = owner;
    if (bt_deferred_free_if_orphaned(join)) return;
    if (reply) join->handle_reply(join, reply, now);
    else handle_store_failure(join, now);
}

void bt_deferred_submit(bt_deferred_join *join, const bt_store_request *request,
                        bt_join_reply_fn *handle_reply, bt_time now) {
    join->handle_reply = handle_reply;
    set_timer(join, BT_NEVER);
    if (!bt_cluster_submit(join->table->context, request, &join->call, dispatch_reply, join))
        handle_store_failure(join, now);
}
