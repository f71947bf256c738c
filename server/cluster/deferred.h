/* Join requests that wait for the store. Each ends in a redirect, or goes back to admission. */
#ifndef BT_DEFERRED_H
#define BT_DEFERRED_H

#include "server/cluster/ownership.h"

enum { BT_DEFERRED_BUCKETS = 256 };

typedef struct bt_deferred_table {
    bt_cluster_context *context;
    bt_leases *leases;
    bt_ownership *ownership;
    bt_timer_heap timers;
    bt_list buckets[BT_DEFERRED_BUCKETS]; /* by key */
    baton_result admission_result;        /* of the request that admission is handling again */
} bt_deferred_table;

typedef struct bt_deferred_join bt_deferred_join;
typedef void bt_join_reply_fn(bt_deferred_join *join, const bt_store_reply *reply, bt_time now);

struct bt_deferred_join {
    bt_deferred_table *table;
    bt_session_handle session;
    bt_time start_time;
    bt_store_key key; /* of request.code */
    bt_list bucket_link;
    bt_timer timer; /* BT_NEVER while `call` is pending */
    bt_cluster_call call;
    bt_join_reply_fn *handle_reply;
    bt_identity identity;     /* for a quick match */
    bt_store_key lock_holder; /* that quick_match.c has proposed */
    bool has_checkpoint;
    bt_checkpoint checkpoint; /* from request.checkpoint */
    bt_join_request request;  /* its spans point into `bytes` */
    size_t size;
    uint8_t bytes[];
};

void bt_deferred_table_init(bt_deferred_table *table, bt_ownership *ownership);
void bt_deferred_table_clear(bt_deferred_table *table);
/* Iterates over the joins that have the room key of `join`. Start with previous = NULL. */
bt_deferred_join *bt_deferred_get_next_sibling(const bt_deferred_join *join,
                                               const bt_deferred_join *previous);

/* Copies `request`, with its timer due. `identity` and `checkpoint` may be NULL. False if
 * allocation fails. */
bool bt_deferred_add(bt_deferred_table *table, bt_session *session, const bt_join_request *request,
                     const bt_identity *identity, const bt_checkpoint *checkpoint, bt_time now);
/* Frees `join` and returns true if its session has ended. */
bool bt_deferred_free_if_orphaned(bt_deferred_join *join);

uint32_t bt_deferred_get_redirect_count(const bt_deferred_join *join);
/* True if the client's last redirect was to, or without a target by, this relay id. */
bool bt_deferred_was_sent_to(const bt_deferred_join *join, bt_store_key relay_id);
/* True once `join` has waited as long as a lease, an arbitration or a settling store can take. */
bool bt_deferred_is_overdue(const bt_deferred_join *join, bt_time now);

/* Each step of a join ends with exactly one of the following, and must not use `join` afterwards.
 */

/* handle_reply is the next step. It runs only if the store replies and the session is still open.
 */
void bt_deferred_submit(bt_deferred_join *join, const bt_store_request *request,
                        bt_join_reply_fn *handle_reply, bt_time now);
/* Starts again from the first step shortly. If `join` is overdue, fails it instead. */
void bt_deferred_retry(bt_deferred_join *join, bt_time now);
/* Starts `join`, and every waiting join of its room, again from the first step at once. */
void bt_deferred_wake_siblings(const bt_deferred_join *join, bt_time now);
/* Admission continues if `result` is BATON_OK, and otherwise refuses with it. */
void bt_deferred_admit(bt_deferred_join *join, baton_result result, bt_time now);
void bt_deferred_redirect(bt_deferred_join *join, const bt_lease *target, bt_time now);
/* Redirects to entry->owner, or retries if its lease is missing. */
void bt_deferred_redirect_to_owner(bt_deferred_join *join, const bt_store_entry *entry,
                                   bt_time now);

#endif
