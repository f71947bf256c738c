/* Encodes deltas from a history, once for all receivers that can use the same baselines. */
#ifndef BT_DELTA_CACHE_H
#define BT_DELTA_CACHE_H

#include "common/state/baseline_selector.h"
#include "common/state/history.h"

enum { BT_CACHED_DELTAS = 16, BT_DELTA_CACHE_BYTES = 2 * BT_LARGE_STATE_MAX_BYTES };

typedef struct bt_cached_delta {
    uint32_t generation, tick;
    bt_tick_set baselines; /* relative to `tick` */
    bt_span data;          /* empty if the full state is smaller */
} bt_cached_delta;

/* For one history. Clear it before use. */
typedef struct bt_delta_cache {
    size_t count, size;
    bt_cached_delta deltas[BT_CACHED_DELTAS];
    uint8_t data[BT_DELTA_CACHE_BYTES];
} bt_delta_cache;

void bt_delta_cache_clear(bt_delta_cache *cache);
/* Adds the delta that `history` has just received as its newest state, so that a relay can forward
 * it without encoding. */
void bt_delta_cache_add_received(bt_delta_cache *cache, const bt_history *history,
                                 const bt_state_frame *frame);
/* Returns a delta of `tick` against `baselines`, or a cached one against `alternatives` that is
 * nearly as young. Returns NULL if `history` has none of them. It is valid until the next call. */
const bt_cached_delta *bt_delta_cache_get(bt_delta_cache *cache, const bt_history *history,
                                          uint32_t tick, bt_tick_set baselines,
                                          bt_tick_set alternatives);

#endif
