/* The asynchronous store that a cluster's relays share: expiring entries, compare-and-set, and
 * sorted indexes. It knows nothing of rooms. batond implements it on Valkey or Redis, and the
 * simulator in memory. */
#ifndef BT_STORE_H
#define BT_STORE_H

#include "common/base/list.h"
#include "common/base/types.h"

enum { BT_STORE_MAX_INDEXES = 3, BT_STORE_SCAN_MAX_ENTRIES = 32 };

#define BT_STORE_AGE_UNKNOWN UINT32_MAX

typedef uint64_t bt_store_key;

typedef enum bt_store_operation {
    /* Returns the entry at `key`, if any. Omits `value` if its token is expected_token. */
    BT_STORE_GET,
    /* Replaces the entry at `key` if there is none, or its token is `token` or expected_token.
     * Returns the previous entry, if any: without `value` if it was replaced. */
    BT_STORE_PUT,
    /* Returns the entries of index `key` from min_score upward, without `value`. Skips, and removes
     * from the index, those whose owner_age_ms exceeds max_owner_age_ms. */
    BT_STORE_SCAN
} bt_store_operation;

typedef struct bt_store_index {
    bt_store_key key;
    uint32_t score;
} bt_store_index;

typedef struct bt_store_request {
    bt_store_operation operation;
    bt_store_key key;
    uint64_t expected_token;

    /* BT_STORE_PUT */
    uint64_t token;
    bt_store_key owner; /* the key of another entry, or of this one */
    uint32_t ttl_ms;
    bt_span summary, value;
    size_t index_count;
    bt_store_index indexes[BT_STORE_MAX_INDEXES]; /* the entry leaves every other index */

    /* BT_STORE_SCAN */
    uint32_t min_score, max_count, max_owner_age_ms;
} bt_store_request;

/* An age is the time since that entry was written, on the store's clock. */
typedef struct bt_store_entry {
    bt_store_key key, owner;
    uint64_t token;
    uint32_t score; /* BT_STORE_SCAN only */
    uint32_t age_ms;
    uint32_t owner_age_ms; /* BT_STORE_AGE_UNKNOWN if `owner` has no entry */
    bt_span summary, owner_summary, value;
} bt_store_entry;

typedef struct bt_store_reply {
    uint32_t connection_number; /* nonzero; when it changes, acknowledged writes may be lost */
    uint32_t store_age_ms;      /* since the store was last empty */
    bool is_applied;            /* BT_STORE_PUT */
    size_t entry_count;
    bt_store_entry entries[BT_STORE_SCAN_MAX_ENTRIES];
} bt_store_reply;

/* Embedded in the object that awaits the reply. */
typedef struct bt_store_call {
    /* `reply` is NULL if the store failed or timed out: a PUT may or may not have been applied. */
    void (*complete)(struct bt_store_call *call, const bt_store_reply *reply, bt_time now);
    bt_list link; /* for the store's use */
} bt_store_call;

typedef struct bt_store {
    void *context;
    /* Copies `request`, and never blocks. Returns false if the store is unreachable. Otherwise
     * `call` completes later, exactly once and in order, unless the store is closed first. */
    bool (*submit)(void *context, const bt_store_request *request, bt_store_call *call);
} bt_store;

#endif
