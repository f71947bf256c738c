/* A checkpoint is a room's record under a header, sealed with the cluster's key. The owner writes
 * each one to the store and also sends it to the members, ahead of the roster. So the majority that
 * adopts a room holds its newest record, even if the store missed or lost that write. */
#ifndef BT_CHECKPOINT_H
#define BT_CHECKPOINT_H

#include "server/cluster/context.h"

enum {
    BT_MAX_VOTERS = BT_DEDICATED_INDEX + 1, /* the human players and a dedicated master */
    BT_ROOM_REFRESH_MS = 60000,             /* an owner writes an unchanged room at this interval */
    BT_SEALED_ROOM_MAX_BYTES = BT_RECORD_MAX_BYTES + 256
};

typedef struct bt_checkpoint {
    uint64_t room_id, token;
    uint32_t version; /* rises with each change of the record */
    bool is_ended;    /* a tombstone: the following fields are zero */
    bool has_record;  /* false in a member's copy if that would exceed BT_CHECKPOINT_MAX_BYTES */
    uint32_t epoch, round, generation;
    uint32_t base_generation; /* at which the relay that issued `token` took over */
    uint32_t timeout_ms;
    uint8_t master_index;
    uint32_t voter_tags[BT_MAX_VOTERS]; /* by member index; 0 for none */
} bt_checkpoint;

typedef struct bt_checkpoint_buffer {
    uint8_t bytes[BT_SEALED_ROOM_MAX_BYTES];
} bt_checkpoint_buffer;

/* What an entry of the store says about a room's code. */
typedef enum bt_entry_kind {
    BT_ENTRY_ABSENT,
    BT_ENTRY_CLAIM, /* a relay is about to create the room */
    BT_ENTRY_ENDED,
    BT_ENTRY_ABANDONED, /* no relay has served the room for longer than its timeout */
    BT_ENTRY_LIVE
} bt_entry_kind;

bt_checkpoint bt_checkpoint_describe_room(const bt_cluster_context *context, const bt_room *room);
/* Includes the record of `room`, unless that is NULL or the result would exceed max_size. */
bt_span bt_checkpoint_seal(const bt_cluster_context *context, bt_store_key key,
                           const bt_checkpoint *checkpoint, const bt_room *room, size_t max_size,
                           bt_checkpoint_buffer *buffer, bt_time now);
/* False if `sealed` is not a checkpoint of this cluster for `key`. If `record` is not NULL, it
 * points into `buffer`, and the caller wipes it. */
bool bt_checkpoint_open(const bt_cluster_context *context, bt_store_key key, bt_span sealed,
                        bt_checkpoint_buffer *buffer, bt_checkpoint *checkpoint, bt_span *record);
/* `entry` may be NULL. Sets `checkpoint` for BT_ENTRY_ENDED and the kinds after it. */
bt_entry_kind bt_checkpoint_classify_entry(const bt_cluster_context *context,
                                           const bt_store_entry *entry,
                                           bt_checkpoint_buffer *buffer, bt_checkpoint *checkpoint);

static inline bool bt_checkpoint_is_newer(const bt_checkpoint *a, const bt_checkpoint *b) {
    return a->token != b->token ? a->token > b->token : a->version > b->version;
}

/* Returns the bit of the voter that has `secret`, or 0. */
uint32_t bt_checkpoint_get_voter_bit(const bt_cluster_context *context,
                                     const bt_checkpoint *checkpoint,
                                     const uint8_t secret[BT_SECRET_BYTES]);
/* True if voter_mask has more than half of the voters, or half of them with the master. */
bool bt_checkpoint_has_majority(const bt_checkpoint *checkpoint, uint32_t voter_mask);

#endif
