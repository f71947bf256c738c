/* What all modules of the cluster layer share: the relay, the keys, and calls to the store. */
#ifndef BT_CLUSTER_CONTEXT_H
#define BT_CLUSTER_CONTEXT_H

#include "server/cluster/cluster.h"
#include "server/core/cluster_port.h"

enum { BT_SEAL_OVERHEAD_BYTES = 24 + BT_TAG_BYTES }; /* the nonce and the tag */

/* Separates the kinds of store key. The numbers are part of the store's format. */
typedef enum bt_key_domain {
    BT_KEY_RELAY = 1,
    BT_KEY_ROOM = 2,
    BT_KEY_LOCK = 3,
    BT_KEY_MATCH_INDEX = 4,
    BT_KEY_LISTING_INDEX = 5,
    BT_KEY_BANS = 6,
    BT_KEY_VOTER = 7
} bt_key_domain;

typedef struct bt_cluster_context {
    bt_cluster_port port;
    bt_cluster_options options;
    bt_cluster_stats stats; /* each module increments the counters for its own events */
    bt_store_key relay_id;
    uint8_t hash_key[16], seal_key[BT_KEY_BYTES];
    uint32_t connection_number;
    bt_time settle_time;    /* one lease after the store may last have lost writes */
    uint32_t resync_number; /* rises whenever this relay must register its rooms again */
} bt_cluster_context;

typedef void bt_reply_fn(void *owner, const bt_store_reply *reply, bt_time now);

/* At most one request at a time. Its owner must not be freed while is_pending. */
typedef struct bt_cluster_call {
    bt_store_call store_call;
    bt_cluster_context *context;
    bt_reply_fn *handle_reply;
    void *owner;
    bool is_pending;
} bt_cluster_call;

/* Refers to a deferred session, which the core may free at any time. */
typedef struct bt_session_handle {
    uint32_t id;
    bt_time start_time;
} bt_session_handle;

void bt_cluster_context_init(bt_cluster_context *context, const bt_cluster_port *port,
                             const bt_cluster_options *options);
void bt_cluster_log_event(bt_cluster_context *context, bt_cluster_event event, const char *code);
void bt_cluster_request_resync(bt_cluster_context *context);

/* Puts `session` into BT_SESSION_DEFERRED. */
bt_session_handle bt_cluster_defer_session(bt_session *session);
/* NULL if the session has ended. */
bt_session *bt_cluster_find_session(const bt_cluster_context *context, bt_session_handle handle);

/* False if the store is unreachable. Otherwise handle_reply is called later. */
bool bt_cluster_submit(bt_cluster_context *context, const bt_store_request *request,
                       bt_cluster_call *call, bt_reply_fn *handle_reply, void *owner);
/* False for one lease after the store may have lost entries, which their owners then write again.
 * Until then, the absence of an entry proves nothing. */
bool bt_cluster_is_settled(const bt_cluster_context *context, const bt_store_reply *reply,
                           bt_time now);

/* A keyed hash, so that the store learns no code or game name. */
bt_store_key bt_cluster_make_key(const bt_cluster_context *context, bt_key_domain domain,
                                 const void *name, size_t size);
bt_store_key bt_cluster_make_room_key(const bt_cluster_context *context, const char *code);
/* The key of the lock that guards `key`. */
bt_store_key bt_cluster_make_lock_key(const bt_cluster_context *context, bt_store_key key);
/* `game` is "" for the index of all listed rooms. */
bt_store_key bt_cluster_make_listing_key(const bt_cluster_context *context, const char *game);

/* Encrypts `size` bytes in place, bound to `key`. `buffer` needs BT_SEAL_OVERHEAD_BYTES more. */
bt_span bt_cluster_seal(const bt_cluster_context *context, bt_store_key key, uint8_t *buffer,
                        size_t size);
/* Returns a reader of the plaintext in `buffer`, which has failed if `sealed` is not authentic. */
baton_reader bt_cluster_unseal(const bt_cluster_context *context, bt_store_key key, bt_span sealed,
                               uint8_t *buffer, size_t capacity);

/* A fencing token is a counter and the low half of its relay's id, so no two relays issue the same
 * one. Counter 0 is for claims and locks. */
static inline uint64_t bt_token_make_claim(bt_store_key relay_id) {
    return relay_id & UINT32_MAX;
}

static inline uint64_t bt_token_make_next(uint64_t previous_token, bt_store_key relay_id) {
    return ((previous_token >> 32) + 1) << 32 | bt_token_make_claim(relay_id);
}

static inline bool bt_token_is_issued_by(uint64_t token, bt_store_key relay_id) {
    return (uint32_t)token == (uint32_t)relay_id;
}

/* A paging cursor: stable, nonzero and nearly unique. */
static inline uint32_t bt_store_key_get_position(bt_store_key key) {
    return (uint32_t)key | 1;
}

#endif
