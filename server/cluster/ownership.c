/* Registers this relay's rooms in the store, resolves conflicts, and transfers rooms in a drain. */
#include "server/cluster/ownership.h"

#include "server/cluster/room_index.h"
#include "server/core/migration.h"
#include "server/core/record.h"
#include "server/core/recovery.h"

#include <sodium.h>
#include <stdlib.h>

/* A room without a live majority is written at these intervals, to learn of another owner that the
 * lease does not reveal, as after a split or a loss of the store. The second is for a room that no
 * player is sending to. */
#define CHECK_INTERVAL_US BT_MS(2000)
#define SILENT_CHECK_INTERVAL_US BT_MS(6000)
/* Votes count only at the end of an arbitration, so packets queued before it are ignored. */
#define ARBITRATION_DURATION_US BT_MS(1000)
#define VOTE_WINDOW_US BT_MS(750)
/* Paces a drain at half of the default handshakes_per_s, which a single target must accept. */
#define TRANSFER_US_PER_MEMBER 500
#define TRANSFER_RETRY_US BT_MS(100)

enum { MAX_PENDING_WRITES = 64, MAX_TRANSFER_WRITES = 4 };

typedef enum owned_state {
    UNCONFIRMED, /* the store has not accepted `token` since it may have named another owner */
    REGISTERED,
    ARBITRATING,  /* until the timer expires, which decides between this relay and rival_token */
    TRANSFERRING, /* each write names `target` as the owner */
    NAME_LOST     /* another room has the code, so only this relay can find the room */
} owned_state;

typedef struct bt_owned_room {
    bt_ownership *ownership;
    bt_room *room; /* NULL once it has ended, until the store has its tombstone */
    bt_store_key key;
    uint64_t room_id, token;
    uint64_t expected_token; /* of the entry that the next write may replace */
    uint64_t rival_token;
    owned_state state;
    bt_timer timer;

    bool is_dirty;      /* changed since the last write was submitted */
    bt_list queue_link; /* in write_queue while is_dirty and no write is pending */
    bt_cluster_call call;
    uint64_t written_token;
    bt_time write_time;
    bt_time contested_until; /* another relay may hold a copy of the room until then */

    bt_lease *target;
    uint32_t transfer_write_count;
    uint8_t *checkpoint; /* the members' copy */
} bt_owned_room;

static void submit_writes(bt_ownership *ownership, bt_time now);

/* ---- Lifecycle ---- */

static bt_owned_room *new_owned_room(bt_ownership *ownership, bt_room *room) {
    const bt_store_key key = bt_cluster_make_room_key(ownership->context, room->code);
    bt_owned_room *owned =
        bt_hash_table_find(&ownership->by_key, key) ? NULL : malloc(sizeof *owned);
    if (!owned) return NULL;
    const bt_store_key relay_id = ownership->context->relay_id;
    *owned = (bt_owned_room){ownership,
                             room,
                             key,
                             room->id,
                             room->ownership.token,
                             .expected_token = bt_token_make_claim(relay_id)};
    if (!owned->token) owned->token = bt_token_make_next(0, relay_id);
    bt_list_init(&owned->queue_link);
    if (bt_timer_heap_add(&ownership->timers, &owned->timer, owned)) {
        if (bt_hash_table_add(&ownership->by_key, key, owned)) return owned;
        bt_timer_heap_remove(&ownership->timers, &owned->timer);
    }
    free(owned);
    return NULL;
}

static void destroy_owned_room(bt_owned_room *owned) {
    free(owned->target);
    free(owned->checkpoint);
    free(owned);
}

static void free_owned_room(bt_owned_room *owned) {
    bt_list_remove(&owned->queue_link);
    bt_timer_heap_remove(&owned->ownership->timers, &owned->timer);
    bt_hash_table_remove(&owned->ownership->by_key, owned->key);
    destroy_owned_room(owned);
}

static void release_room(bt_owned_room *owned, bt_cluster_event event, const bt_redirect *redirect,
                         bt_time now) {
    bt_cluster_log_event(owned->ownership->context, event, owned->room->code);
    bt_cluster_port_release_room(owned->room, redirect, now);
    free_owned_room(owned);
}

void bt_ownership_init(bt_ownership *ownership, bt_cluster_context *context, bt_leases *leases) {
    ownership->context = context;
    ownership->leases = leases;
    bt_list_init(&ownership->write_queue);
}

void bt_ownership_clear(bt_ownership *ownership) {
    for (size_t i = 0; i < ownership->timers.count; i++)
        destroy_owned_room(ownership->timers.heap[i].timer->owner);
    bt_timer_heap_clear(&ownership->timers);
    bt_hash_table_clear(&ownership->by_key);
}

static void set_timer(bt_owned_room *owned, bt_time deadline) {
    bt_timer_heap_set(&owned->ownership->timers, &owned->timer, deadline);
}

static void queue_write(bt_owned_room *owned) {
    owned->is_dirty = true;
    if (!owned->call.is_pending && owned->state != ARBITRATING &&
        bt_list_is_empty(&owned->queue_link))
        bt_list_append(&owned->ownership->write_queue, &owned->queue_link);
}

/* ---- Changes of a room ---- */

static void update_checkpoint(bt_owned_room *owned, bt_time now) {
    bt_ownership *ownership = owned->ownership;
    bt_room *room = owned->room;
    room->ownership.token = owned->token;
    room->ownership.version++;
    const bt_checkpoint header = bt_checkpoint_describe_room(ownership->context, room);
    const bt_span sealed = bt_checkpoint_seal(ownership->context, owned->key, &header, room,
                                              BT_CHECKPOINT_MAX_BYTES, &ownership->buffer, now);
    uint8_t *copy = realloc(owned->checkpoint, sealed.size);
    if (!copy) return;
    owned->checkpoint = memcpy(copy, sealed.data, sealed.size);
    room->ownership.checkpoint = (bt_span){copy, sealed.size};
}

void bt_ownership_update_room(bt_ownership *ownership, bt_room *room, bt_time now) {
    if (!room->ownership.owned && room->state != BT_ROOM_ENDED)
        room->ownership.owned = new_owned_room(ownership, room);
    bt_owned_room *owned = room->ownership.owned;
    if (!owned) return;
    if (room->state == BT_ROOM_ENDED) {
        room->ownership = (bt_ownership_state){0};
        owned->room = NULL;
        owned->state = UNCONFIRMED;
    } else {
        update_checkpoint(owned, now);
    }
    queue_write(owned);
    submit_writes(ownership, now);
}

static void commit_room(bt_ownership *ownership, bt_room *room, bt_time now) {
    bt_room_commit_roster(room);
    bt_fanout_flush_room(room, NULL, ownership->context->port.scratch, now);
}

bool bt_ownership_is_ending(const bt_ownership *ownership, bt_store_key key) {
    const bt_owned_room *owned = bt_hash_table_find(&ownership->by_key, key);
    return owned && !owned->room;
}

static void mark_contested(bt_owned_room *owned, bt_time now) {
    owned->contested_until = now + BT_MS(owned->room->settings.timeout_ms);
}

bool bt_ownership_load_room(bt_ownership *ownership, bt_store_key key, uint64_t token,
                            bt_span sealed, const bt_checkpoint *newest, bt_time now) {
    bt_cluster_context *context = ownership->context;
    bt_checkpoint header;
    bt_span record;
    bt_room *room;
    if (!bt_checkpoint_open(context, key, sealed, &ownership->buffer, &header, &record))
        return false;
    const baton_result result = bt_record_restore(context->port.env, record, 0, now, &room);
    sodium_memzero(ownership->buffer.bytes, sealed.size);
    if (result != BATON_OK) return false;

    bt_recovery_start(room, now);
    if (newest->generation > room->roster.generation)
        bt_migration_skip_generations(room, newest->epoch, newest->round, newest->generation, now);
    room->ownership = (bt_ownership_state){
        token, newest->version, .base_generation = newest->generation, .base_token = newest->token};
    commit_room(ownership, room, now);
    if (room->ownership.owned) mark_contested(room->ownership.owned, now);
    return true;
}

/* ---- Arbitration between two owners ---- */

static void begin_arbitration(bt_owned_room *owned, uint64_t rival_token, bt_time now) {
    owned->rival_token = bt_max_u64(owned->rival_token, rival_token);
    if (owned->state == ARBITRATING) return;
    owned->state = ARBITRATING;
    bt_list_remove(&owned->queue_link);
    set_timer(owned, now + ARBITRATION_DURATION_US);
}

static uint32_t get_live_voters(const bt_room *room, bt_time now) {
    uint32_t voter_mask = 0;
    for (size_t i = 0; i < BT_MAX_VOTERS; i++) {
        const bt_session *session = room->members[i] ? room->members[i]->session : NULL;
        if (session && session->netchan.last_receive_time + VOTE_WINDOW_US > now)
            voter_mask |= 1U << i;
    }
    return voter_mask;
}

static bool has_live_majority(const bt_owned_room *owned, bt_time now) {
    const bt_checkpoint header =
        bt_checkpoint_describe_room(owned->ownership->context, owned->room);
    return bt_checkpoint_has_majority(&header, get_live_voters(owned->room, now));
}

static bool is_write_due(const bt_owned_room *owned, bt_time now) {
    const bool is_check_due = now >= owned->write_time + SILENT_CHECK_INTERVAL_US;
    if (!get_live_voters(owned->room, now)) return is_check_due;
    /* Delayed packets can give another copy a majority for long enough to take the entry. */
    if (is_check_due && now < owned->contested_until) return true;
    return now >= owned->write_time + BT_MS(BT_ROOM_REFRESH_MS) || !has_live_majority(owned, now);
}

static void end_arbitration(bt_owned_room *owned, bt_time now) {
    bt_ownership *ownership = owned->ownership;
    if (owned->call.is_pending) {
        set_timer(owned, now + TRANSFER_RETRY_US);
    } else if (has_live_majority(owned, now)) {
        owned->token = bt_token_make_next(bt_max_u64(owned->token, owned->rival_token),
                                          ownership->context->relay_id);
        owned->state = UNCONFIRMED;
        mark_contested(owned, now);
        commit_room(ownership, owned->room, now);
    } else {
        release_room(owned, BT_CLUSTER_ROOM_YIELDED, &(bt_redirect){0}, now);
    }
}

/* Recovery takes the latest generation of any player. One that an owner before the last has issued
 * is a minority's, so that member waits until the majority's state is recovered. */
static bool could_supply_discarded_state(const bt_room *room, const bt_checkpoint *presented,
                                         bt_time now) {
    const bt_ownership_state *own = &room->ownership;
    const bool is_ahead = presented->generation == own->base_generation
                              ? presented->master_index != room->recovery.recorded_master_index
                              : presented->generation > own->base_generation;
    return is_ahead && presented->token < own->base_token && room->recovery.is_active &&
           now < room->recovery.restore_time + BT_MS(room->settings.timeout_ms) / 2;
}

bool bt_ownership_can_admit(bt_room *room, const bt_checkpoint *presented, bt_time now) {
    bt_owned_room *owned = room->ownership.owned;
    if (!owned) return true;
    if (presented && presented->token > owned->token)
        begin_arbitration(owned, presented->token, now);
    if (presented)
        return presented->token <= owned->token &&
               !could_supply_discarded_state(room, presented, now);
    /* A room that this relay has just created has version 1. */
    const bool is_in_doubt = owned->state == UNCONFIRMED && room->ownership.version > 1 &&
                             owned->ownership->context->stats.is_store_up;
    return owned->state != ARBITRATING && !is_in_doubt;
}

/* ---- Writes ---- */

static void handle_conflict(bt_owned_room *owned, const bt_store_entry *entry, bt_time now) {
    bt_cluster_context *context = owned->ownership->context;
    bt_checkpoint stored;
    const bt_entry_kind kind = bt_checkpoint_classify_entry(owned->ownership->context, entry,
                                                            &owned->ownership->buffer, &stored);
    const bool is_same_room = kind != BT_ENTRY_CLAIM && stored.room_id == owned->room_id;
    const bool has_rival = kind == BT_ENTRY_LIVE && entry->owner != context->relay_id &&
                           entry->owner_age_ms < BT_LEASE_MS;
    const bool may_replace =
        is_same_room ? entry->token < owned->token && !has_rival : kind != BT_ENTRY_LIVE;
    if (is_same_room || may_replace) owned->expected_token = entry->token;
    if (may_replace) {
        queue_write(owned);
    } else if (!owned->room) {
        free_owned_room(owned);
    } else if (is_same_room) {
        begin_arbitration(owned, entry->token, now);
    } else if (owned->state != ARBITRATING) {
        if (owned->state != NAME_LOST)
            bt_cluster_log_event(context, BT_CLUSTER_NAME_CONFLICT, owned->room->code);
        owned->state = NAME_LOST;
    }
}

/* The room is not frozen during a transfer, so that a slow store cannot stall it. A change in the
 * meantime is written again, and reaches the members in their checkpoint in any case. */
static void handle_applied_write(bt_owned_room *owned, bt_time now) {
    owned->expected_token = owned->written_token;
    const bool is_transferred =
        owned->state == TRANSFERRING && owned->written_token != owned->token;
    if (is_transferred &&
        (!owned->is_dirty || owned->transfer_write_count >= MAX_TRANSFER_WRITES)) {
        owned->ownership->last_transfer_time = now;
        release_room(owned, BT_CLUSTER_ROOM_MOVED,
                     &(bt_redirect){.endpoint = owned->target->endpoint}, now);
    } else if (!owned->room && !owned->is_dirty) {
        free_owned_room(owned);
    } else {
        if (owned->state == UNCONFIRMED || owned->state == NAME_LOST) owned->state = REGISTERED;
        if (owned->is_dirty) queue_write(owned);
    }
}

static void handle_write_reply(void *owner, const bt_store_reply *reply, bt_time now) {
    bt_owned_room *owned = owner;
    bt_ownership *ownership = owned->ownership;
    ownership->pending_write_count--;
    if (reply && reply->is_applied) {
        handle_applied_write(owned, now);
    } else {
        if (owned->state == TRANSFERRING) owned->state = UNCONFIRMED;
        if (reply && reply->entry_count) handle_conflict(owned, reply->entries, now);
        else queue_write(owned);
    }
    submit_writes(ownership, now);
}

static bool submit_write(bt_owned_room *owned, bt_time now) {
    bt_ownership *ownership = owned->ownership;
    bt_cluster_context *context = ownership->context;
    const bt_room *room = owned->room;
    const bt_checkpoint header =
        room ? bt_checkpoint_describe_room(context, room)
             : (bt_checkpoint){owned->room_id, owned->token, UINT32_MAX, .is_ended = true};
    bt_store_request request = {BT_STORE_PUT,
                                owned->key,
                                owned->expected_token,
                                owned->token,
                                context->relay_id,
                                BT_ROOM_ENTRY_TTL_MS,
                                .value = bt_checkpoint_seal(context, owned->key, &header, room,
                                                            SIZE_MAX, &ownership->buffer, now)};
    bt_summary_buffer summary;
    if (room) bt_room_index_describe(context, room, &request, &summary);
    if (owned->state == TRANSFERRING) {
        request.owner = owned->target->relay_id;
        request.token = bt_token_make_next(owned->token, request.owner);
        request.ttl_ms = header.timeout_ms + BT_LEASE_MS; /* in case no member follows */
        owned->transfer_write_count++;
    }
    owned->written_token = request.token;
    return bt_cluster_submit(context, &request, &owned->call, handle_write_reply, owned);
}

/* While the store is down, changes coalesce in the queue, and each renewal of the lease retries. */
static void submit_writes(bt_ownership *ownership, bt_time now) {
    while (ownership->context->stats.is_store_up && !bt_list_is_empty(&ownership->write_queue) &&
           ownership->pending_write_count < MAX_PENDING_WRITES) {
        bt_owned_room *owned = BT_LIST_ITEM(ownership->write_queue.next, bt_owned_room, queue_link);
        if (!submit_write(owned, now)) return;
        bt_list_remove(&owned->queue_link);
        owned->is_dirty = false;
        owned->write_time = now;
        set_timer(owned, now + CHECK_INTERVAL_US);
        ownership->pending_write_count++;
    }
}

/* ---- Drain and timers ---- */

static bt_owned_room *find_transferable_room(bt_ownership *ownership) {
    const bt_room_table *rooms = ownership->context->port.env->rooms;
    for (const bt_room *room; (room = bt_room_table_get_next(rooms, &ownership->drain_cursor));)
        if (room->ownership.owned && room->ownership.owned->state == REGISTERED)
            return room->ownership.owned;
    ownership->drain_cursor = 0;
    return NULL;
}

static void begin_next_transfer(bt_ownership *ownership, bt_time now) {
    const bt_lease *target = bt_leases_find_better_relay(ownership->leases, 0);
    bt_owned_room *owned = target ? find_transferable_room(ownership) : NULL;
    ownership->next_transfer_time = now + TRANSFER_RETRY_US;
    if (owned && !owned->target) owned->target = malloc(sizeof *target);
    if (!owned || !owned->target) return;

    uint32_t member_count = 0;
    for (size_t i = 0; i < owned->room->index_count; i++)
        member_count += owned->room->members[i] != NULL;
    *owned->target = *target;
    owned->state = TRANSFERRING;
    owned->transfer_write_count = 0;
    queue_write(owned);
    bt_leases_add_room(ownership->leases, target, member_count);
    ownership->next_transfer_time = now + (bt_time)member_count * TRANSFER_US_PER_MEMBER;
}

static bt_time get_transfer_deadline(const bt_ownership *ownership) {
    const bool has_work =
        ownership->context->port.env->context->draining && ownership->by_key.count;
    return has_work ? ownership->next_transfer_time : BT_NEVER;
}

static void refresh_room(bt_owned_room *owned) {
    owned->ownership->context->stats.refreshes++;
    queue_write(owned);
}

static void resync_rooms(bt_ownership *ownership) {
    ownership->resync_number = ownership->context->resync_number;
    for (size_t i = 0; i < ownership->timers.count; i++) {
        bt_owned_room *owned = ownership->timers.heap[i].timer->owner;
        if (owned->state == REGISTERED) owned->state = UNCONFIRMED;
        queue_write(owned);
    }
}

bt_time bt_ownership_get_deadline(const bt_ownership *ownership) {
    if (ownership->resync_number != ownership->context->resync_number) return 0;
    return bt_min_u64(bt_timer_heap_get_deadline(&ownership->timers),
                      get_transfer_deadline(ownership));
}

void bt_ownership_advance(bt_ownership *ownership, bt_time now) {
    if (ownership->resync_number != ownership->context->resync_number) resync_rooms(ownership);
    for (bt_owned_room *owned; (owned = bt_timer_heap_get_expired(&ownership->timers, now));) {
        set_timer(owned, now + CHECK_INTERVAL_US);
        if (owned->state == ARBITRATING) end_arbitration(owned, now);
        else if (owned->room && !owned->is_dirty && is_write_due(owned, now)) refresh_room(owned);
    }
    if (now >= get_transfer_deadline(ownership)) begin_next_transfer(ownership, now);
    submit_writes(ownership, now);
}
