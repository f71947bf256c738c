/* This relay's lease, and what it knows of the other relays' load. */
#ifndef BT_LEASES_H
#define BT_LEASES_H

#include "server/cluster/context.h"

enum {
    /* A relay whose lease is older has missed a renewal, so it is sent no client. */
    BT_LEASE_FRESH_MS = BT_LEASE_RENEWAL_MS * 3 / 2,
    /* A renewal reads only the least loaded relays, so its cost does not grow with the cluster. */
    BT_LEASE_SAMPLE_SIZE = 16
};

/* Not hashed with the cluster's key, so that a relay with the wrong key is noticed. */
#define BT_RELAYS_BY_LOAD_KEY ((bt_store_key)1)
#define BT_RELAYS_BY_POSITION_KEY ((bt_store_key)2)

typedef struct bt_lease {
    bt_store_key relay_id;
    bt_relay_endpoint endpoint;
    char name[BT_NAME_MAX_BYTES + 1];
    baton_result health; /* as bt_relay_get_health */
    uint32_t rooms, sessions;
} bt_lease;

typedef struct bt_leases {
    bt_cluster_context *context;
    bt_cluster_call renew_call, sample_call;
    uint64_t token, expected_token; /* `token` is random for each process */
    bt_time renew_time;
    bool is_drain_published;
    bt_time drain_start_time;
    uint32_t rejection_count; /* of renewals, because another process had written the lease */
    bool has_foreign_relay;

    size_t sample_count;
    bt_lease sample[BT_LEASE_SAMPLE_SIZE]; /* other relays that accept rooms */
    bt_store_key fallback_ids[BT_MAX_FALLBACK_RELAYS];
    bt_time fallback_change_time;
} bt_leases;

void bt_leases_init(bt_leases *leases, bt_cluster_context *context);
bt_time bt_leases_get_deadline(const bt_leases *leases);
/* Renews the lease if that is due. Returns true if it was. */
bool bt_leases_advance(bt_leases *leases, bt_time now);

/* Decodes the lease of entry->owner. False if it has none, or if it is not authentic. */
bool bt_lease_read_owner(const bt_cluster_context *context, const bt_store_entry *entry,
                         bt_lease *lease);
/* Returns the least loaded relay that accepts rooms, unless this one accepts rooms too and its load
 * is at most margin_rooms higher. Otherwise NULL. */
const bt_lease *bt_leases_find_better_relay(const bt_leases *leases, uint32_t margin_rooms);
/* NULL unless that relay is in the sample. */
const bt_lease *bt_leases_find_relay(const bt_leases *leases, bt_store_key relay_id);
/* Counts a room toward the load of `lease` until the next sample. */
void bt_leases_add_room(bt_leases *leases, const bt_lease *lease, uint32_t member_count);

#endif
