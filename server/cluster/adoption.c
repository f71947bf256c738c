/* Takes over a room that the store gives to this relay, or whose relay has lost its lease.
 *
 * The members of a failed relay resume at different relays. The first of those to take the room's
 * candidate lock collects the votes, and the others redirect to it. The lock only saves time: the
 * majority decides. */
#include "server/cluster/adoption.h"

#include "server/core/migration.h"

enum { CANDIDATE_LOCK_TTL_MS = 1000 };

/* The newest that the store and the waiting members have. */
typedef struct newest_checkpoints {
    const bt_checkpoint *header;
    const bt_checkpoint *record_header; /* of the newest that includes a record */
    bt_span sealed_record;
} newest_checkpoints;

static void merge_checkpoint(newest_checkpoints *newest, const bt_checkpoint *checkpoint,
                             bt_span sealed) {
    if (!newest->header || bt_checkpoint_is_newer(checkpoint, newest->header))
        newest->header = checkpoint;
    if (checkpoint->has_record &&
        (!newest->record_header || bt_checkpoint_is_newer(checkpoint, newest->record_header))) {
        newest->record_header = checkpoint;
        newest->sealed_record = sealed;
    }
}

static newest_checkpoints find_newest(const bt_deferred_join *join, const bt_store_entry *entry,
                                      const bt_checkpoint *stored) {
    const uint64_t room_id = stored ? stored->room_id : join->checkpoint.room_id;
    newest_checkpoints newest = {0};
    if (stored) merge_checkpoint(&newest, stored, entry->value);
    else merge_checkpoint(&newest, &join->checkpoint, join->request.checkpoint);
    for (bt_deferred_join *other = NULL; (other = bt_deferred_get_next_sibling(join, other));)
        if (other->has_checkpoint && other->checkpoint.room_id == room_id)
            merge_checkpoint(&newest, &other->checkpoint, other->request.checkpoint);
    return newest;
}

void bt_adoption_load_room(bt_deferred_join *join, const bt_store_entry *entry,
                           const bt_checkpoint *stored, bt_time now) {
    const newest_checkpoints newest = find_newest(join, entry, stored);
    if (bt_ownership_load_room(join->table->ownership, join->key, entry->token,
                               newest.sealed_record, newest.header, now)) {
        bt_cluster_log_event(join->table->context, BT_CLUSTER_ROOM_LOADED, join->request.code);
        bt_deferred_wake_siblings(join, now);
    } else {
        bt_deferred_retry(join, now);
    }
}

/* The next step reads the entry again, and then loads the room or follows a faster candidate. */
static void handle_adoption_reply(bt_deferred_join *join, const bt_store_reply *reply,
                                  bt_time now) {
    const bool was_owner =
        reply->entry_count &&
        bt_token_is_issued_by(reply->entries[0].token, join->table->context->relay_id);
    if (reply->is_applied && !was_owner)
        bt_cluster_log_event(join->table->context, BT_CLUSTER_ROOM_ADOPTED, join->request.code);
    bt_deferred_wake_siblings(join, now);
}

/* A client that could not reach the candidate, or that waited there in vain, stays here. */
static void handle_lock_reply(bt_deferred_join *join, const bt_store_reply *reply, bt_time now) {
    const bt_store_entry *lock = reply->entries;
    if (!reply->is_applied && reply->entry_count && lock->owner_age_ms < BT_LEASE_FRESH_MS &&
        !bt_deferred_was_sent_to(join, lock->owner))
        bt_deferred_redirect_to_owner(join, lock, now);
    else bt_deferred_retry(join, now);
}

static uint32_t get_vote(const bt_deferred_join *join, const bt_checkpoint *checkpoint) {
    const bt_cluster_context *context = join->table->context;
    return bt_cluster_find_session(context, join->session)
               ? bt_checkpoint_get_voter_bit(context, checkpoint, join->request.ticket.secret)
               : 0;
}

void bt_adoption_cast_vote(bt_deferred_join *join, const bt_store_entry *entry,
                           const bt_checkpoint *stored, bt_time now) {
    const bt_cluster_context *context = join->table->context;
    const newest_checkpoints newest = find_newest(join, entry, stored);
    uint32_t voter_mask = 0;
    for (bt_deferred_join *other = NULL; (other = bt_deferred_get_next_sibling(join, other));)
        voter_mask |= get_vote(other, newest.header);

    bt_store_request request = {BT_STORE_PUT, .owner = context->relay_id};
    if (newest.record_header && bt_checkpoint_has_majority(newest.header, voter_mask)) {
        request.key = join->key;
        request.expected_token = entry ? entry->token : 0;
        request.token = bt_token_make_next(bt_max_u64(request.expected_token, newest.header->token),
                                           context->relay_id);
        request.ttl_ms = newest.header->timeout_ms + BT_LEASE_MS;
        request.value = newest.sealed_record;
        bt_deferred_submit(join, &request, handle_adoption_reply, now);
    } else if (get_vote(join, newest.header)) {
        request.key = bt_cluster_make_lock_key(context, join->key);
        request.token = bt_token_make_claim(context->relay_id);
        request.ttl_ms = CANDIDATE_LOCK_TTL_MS;
        bt_deferred_submit(join, &request, handle_lock_reply, now);
    } else {
        bt_deferred_retry(join, now);
    }
}

/* A member accepts only keyframes of a later generation than its own. If it has gone on under
 * another owner, the room skips past its generation, with the same master. A round cannot be
 * skipped without ending it for the majority. */
baton_result bt_adoption_reconcile_member(bt_room *room, const bt_checkpoint *presented,
                                          bt_time now) {
    const bt_roster *roster = &room->roster;
    if (presented->round > roster->round) return BATON_TIMED_OUT;
    const uint32_t shared_generation =
        (uint32_t)bt_max_u64(presented->base_generation, room->ownership.base_generation);
    const bool has_diverged = !bt_token_is_issued_by(presented->token, room->ownership.token) &&
                              presented->generation > shared_generation;
    if (presented->generation + has_diverged > roster->generation)
        bt_migration_skip_generations(room, presented->epoch, roster->round, presented->generation,
                                      now);
    return BATON_OK;
}
