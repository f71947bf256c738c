/* The cluster layer's entry points: the hooks of the relay core, and the operator's calls. */
#include "server/cluster/adoption.h"
#include "server/cluster/ban_sync.h"
#include "server/cluster/query.h"
#include "server/cluster/quick_match.h"
#include "server/cluster/routing.h"
#include "server/cluster/search.h"

#include <sodium.h>
#include <stdlib.h>

/* Long enough for every relay to sample the leases, and to retransmit a redirect several times. */
#define DRAIN_LINGER_US (BT_MS(BT_LEASE_RENEWAL_MS) + 2 * BT_RETRANSMIT_INTERVAL_US)

struct bt_cluster {
    bt_cluster_context context;
    bt_leases leases;
    bt_ownership ownership;
    bt_deferred_table deferred;
    bt_search_table searches;
    bt_query_table queries;
    bt_ban_sync bans;
};

/* ---- Hooks of the relay core ---- */

static baton_result route_join(void *context, bt_session *session, const bt_join_request *request,
                               const bt_identity *identity, bt_time now) {
    bt_cluster *cluster = context;
    const bt_room_table *rooms = cluster->context.port.env->rooms;
    const bool is_routed = session->state == BT_SESSION_DEFERRED;
    if (is_routed && cluster->deferred.admission_result != BATON_OK)
        return cluster->deferred.admission_result;

    bt_checkpoint checkpoint;
    const bool has_checkpoint =
        request->mode == BT_JOIN_RESUME &&
        bt_checkpoint_open(&cluster->context,
                           bt_cluster_make_room_key(&cluster->context, request->code),
                           request->checkpoint, &cluster->ownership.buffer, &checkpoint, NULL) &&
        !checkpoint.is_ended && checkpoint.room_id == request->ticket.room_id;
    bt_room *room =
        request->mode == BT_JOIN_MATCH ? NULL : bt_room_table_find(rooms, request->code);
    const bt_checkpoint *presented =
        has_checkpoint && room && room->id == checkpoint.room_id ? &checkpoint : NULL;
    if (!is_routed && !(room && bt_ownership_can_admit(room, presented, now)))
        return bt_deferred_add(&cluster->deferred, session, request, identity,
                               has_checkpoint ? &checkpoint : NULL, now)
                   ? BT_JOIN_DEFERRED
                   : BATON_RELAY_FULL;

    return presented && identity ? bt_adoption_reconcile_member(room, presented, now) : BATON_OK;
}

static void list_rooms(void *context, bt_session *session, const bt_list_request *request,
                       bt_time now) {
    bt_cluster *cluster = context;
    bt_search_table_add(&cluster->searches, session, request, now);
}

static void update_room(void *context, bt_room *room, bt_time now) {
    bt_cluster *cluster = context;
    bt_ownership_update_room(&cluster->ownership, room, now);
}

static bt_time get_deadline(const void *context) {
    const bt_cluster *cluster = context;
    return bt_min_u64(bt_min_u64(bt_leases_get_deadline(&cluster->leases),
                                 bt_ownership_get_deadline(&cluster->ownership)),
                      bt_timer_heap_get_deadline(&cluster->deferred.timers));
}

static void advance_timers(void *context, bt_time now) {
    bt_cluster *cluster = context;
    if (bt_leases_advance(&cluster->leases, now)) bt_ban_sync_poll(&cluster->bans);
    bt_ownership_advance(&cluster->ownership, now);
    for (bt_deferred_join *join;
         (join = bt_timer_heap_get_expired(&cluster->deferred.timers, now));) {
        if (bt_deferred_free_if_orphaned(join)) continue;
        if (join->request.mode == BT_JOIN_MATCH) bt_quick_match_begin(join, now);
        else bt_routing_begin(join, now);
    }
}

/* ---- Lifecycle ---- */

bt_cluster *bt_cluster_new(bt_relay *relay, const bt_cluster_options *options) {
    bt_cluster *cluster = calloc(1, sizeof *cluster);
    if (!cluster) return NULL;
    const bt_cluster_hooks hooks = {cluster,     route_join,   list_rooms,
                                    update_room, get_deadline, advance_timers};
    const bt_cluster_port port = bt_relay_attach_cluster(relay, &hooks);
    bt_cluster_context_init(&cluster->context, &port, options);
    bt_leases_init(&cluster->leases, &cluster->context);
    bt_ownership_init(&cluster->ownership, &cluster->context, &cluster->leases);
    bt_deferred_table_init(&cluster->deferred, &cluster->ownership);
    bt_search_table_init(&cluster->searches, &cluster->context);
    bt_query_table_init(&cluster->queries, &cluster->ownership);
    bt_ban_sync_init(&cluster->bans, &cluster->context, relay);
    return cluster;
}

void bt_cluster_free(bt_cluster *cluster) {
    if (!cluster) return;
    bt_query_table_clear(&cluster->queries);
    bt_search_table_clear(&cluster->searches);
    bt_deferred_table_clear(&cluster->deferred);
    bt_ownership_clear(&cluster->ownership);
    sodium_memzero(cluster, sizeof *cluster);
    free(cluster);
}

/* ---- Administration ---- */

const bt_cluster_stats *bt_cluster_get_stats(const bt_cluster *cluster) {
    return &cluster->context.stats;
}

const char *bt_cluster_event_get_name(bt_cluster_event event) {
    static const char *const names[BT_CLUSTER_EVENT_KINDS] = {
        [BT_CLUSTER_ROOM_MOVED] = "room_moved",
        [BT_CLUSTER_ROOM_LOADED] = "room_loaded",
        [BT_CLUSTER_ROOM_ADOPTED] = "room_adopted",
        [BT_CLUSTER_ROOM_YIELDED] = "room_yielded",
        [BT_CLUSTER_NAME_CONFLICT] = "name_conflict",
        [BT_CLUSTER_FOREIGN_KEY] = "foreign_key",
        [BT_CLUSTER_DUPLICATE_ADDRESS] = "duplicate_address"};
    return names[event];
}

bool bt_cluster_is_drain_in_progress(const bt_cluster *cluster, bt_time now) {
    const bt_leases *leases = &cluster->leases;
    const bt_relay_context *relay = cluster->context.port.env->context;
    if (!relay->draining) return false;
    if (!leases->is_drain_published || leases->sample_call.is_pending) return true;
    const bt_time last_change_time =
        bt_max_u64(leases->drain_start_time, cluster->ownership.last_transfer_time);
    return leases->sample_count > 0 &&
           (relay->stats.rooms > 0 || now < last_change_time + DRAIN_LINGER_US);
}

bt_query *bt_cluster_start_query(bt_cluster *cluster, const char *code) {
    return bt_query_start(&cluster->queries, code);
}

bool bt_cluster_can_publish_ban(const bt_cluster *cluster) {
    return cluster->bans.edit_count < BT_MAX_UNPUBLISHED_BANS;
}

void bt_cluster_publish_ban(bt_cluster *cluster, const bt_ban *ban, bool is_banned,
                            const char *text) {
    bt_ban_sync_add_edit(&cluster->bans, ban, is_banned, text);
}
