/* The rooms that this relay owns: registers them in the store, defends them, and hands them over.
 *
 * The store only records the owner. If two relays hold one room, as after a partition, the one that
 * a majority of the members is sending to takes a higher fencing token, and the other yields. */
#ifndef BT_OWNERSHIP_H
#define BT_OWNERSHIP_H

#include "server/cluster/checkpoint.h"
#include "server/cluster/leases.h"

enum { BT_ROOM_ENTRY_TTL_MS = 600000 };

typedef struct bt_ownership {
    bt_cluster_context *context;
    bt_leases *leases;
    bt_hash_table by_key;
    bt_timer_heap timers;
    bt_list write_queue;
    uint32_t pending_write_count;
    uint32_t resync_number;
    uint32_t drain_cursor;
    bt_time next_transfer_time, last_transfer_time;
    bt_checkpoint_buffer buffer; /* scratch */
} bt_ownership;

void bt_ownership_init(bt_ownership *ownership, bt_cluster_context *context, bt_leases *leases);
void bt_ownership_clear(bt_ownership *ownership);
bt_time bt_ownership_get_deadline(const bt_ownership *ownership);
void bt_ownership_advance(bt_ownership *ownership, bt_time now);
/* Implements bt_cluster_hooks.update_room. */
void bt_ownership_update_room(bt_ownership *ownership, bt_room *room, bt_time now);

/* True if a room of this relay has ended, and the store does not know yet. */
bool bt_ownership_is_ending(const bt_ownership *ownership, bt_store_key key);
/* Restores the room from `sealed`, under the token that the store has for this relay. `newest` is
 * the newest checkpoint known, which may lack a record. False on failure. */
bool bt_ownership_load_room(bt_ownership *ownership, bt_store_key key, uint64_t token,
                            bt_span sealed, const bt_checkpoint *newest, bt_time now);

/* False if a request must wait, because another relay may own `room`. `presented` is the checkpoint
 * of a resume, or NULL. */
bool bt_ownership_can_admit(bt_room *room, const bt_checkpoint *presented, bt_time now);

#endif
