/* A small list of deltas, whose bytes are appended to one buffer. It starts over when it is full.
 */
#include "common/state/delta_cache.h"

/* How much older a shared delta's first baseline may be than the receiver's own choice. */
enum { SHARED_MAX_EXTRA_TICKS = 2 };

void bt_delta_cache_clear(bt_delta_cache *cache) {
    cache->count = cache->size = 0;
}

/* Returns a buffer for any delta of `history`. */
static uint8_t *reserve_capacity(bt_delta_cache *cache, const bt_history *history) {
    if (cache->count == BT_CACHED_DELTAS ||
        cache->size + history->plan.state_size + BT_DELTA_PADDING_BYTES > sizeof cache->data)
        bt_delta_cache_clear(cache);
    return cache->data + cache->size;
}

static const bt_cached_delta *commit_delta(bt_delta_cache *cache, bt_cached_delta delta) {
    cache->size += delta.data.size;
    cache->deltas[cache->count] = delta;
    return &cache->deltas[cache->count++];
}

void bt_delta_cache_add_received(bt_delta_cache *cache, const bt_history *history,
                                 const bt_state_frame *frame) {
    if (frame->baseline_distance == 0 || (uint16_t)frame->tick != (uint16_t)history->newest) return;
    const bt_baselines baselines =
        bt_delta_get_baselines(&history->plan, frame->data, frame->baseline_distance);
    bt_tick_set set = 0;
    for (unsigned i = 0, age = 0; i < BT_MAX_BASELINES; i++)
        set |= UINT64_C(1) << (age += baselines.distances[i]);
    const uint8_t *copy =
        memcpy(reserve_capacity(cache, history), frame->data.data, frame->data.size);
    commit_delta(cache, (bt_cached_delta){
                            history->generation, history->newest, set, {copy, frame->data.size}});
}

/* Keeps the newest baseline that `history` has, and two more only if it has both. */
static bt_tick_set find_baselines(const bt_history *history, uint32_t tick, bt_tick_set set,
                                  bt_baselines *baselines) {
    bt_tick_set found = 0;
    size_t count = 0;
    for (unsigned previous_age = 0; set && count < BT_MAX_BASELINES; set &= set - 1) {
        const unsigned age = bt_count_trailing_zeros(set);
        baselines->states[count] =
            age < history->depth ? bt_history_get_state(history, tick - age) : NULL;
        if (!baselines->states[count]) continue;
        baselines->distances[count++] = (uint8_t)(age - previous_age);
        found |= UINT64_C(1) << (previous_age = age);
    }
    if (count == BT_MAX_BASELINES && history->plan.has_numbers) return found;
    baselines->distances[1] = 0;
    return found & (0 - found);
}

static const bt_cached_delta *find_delta(const bt_delta_cache *cache, const bt_history *history,
                                         uint32_t tick, bt_tick_set baselines,
                                         bt_tick_set alternatives) {
    for (const bt_cached_delta *delta = cache->deltas; delta < cache->deltas + cache->count;
         delta++) {
        if (delta->generation != history->generation || delta->tick != tick) continue;
        if (delta->baselines == baselines ||
            (!(delta->baselines & ~alternatives) &&
             bt_count_trailing_zeros(delta->baselines) <=
                 bt_count_trailing_zeros(baselines) + SHARED_MAX_EXTRA_TICKS))
            return delta;
    }
    return NULL;
}

const bt_cached_delta *bt_delta_cache_get(bt_delta_cache *cache, const bt_history *history,
                                          uint32_t tick, bt_tick_set baselines,
                                          bt_tick_set alternatives) {
    bt_baselines found = {0};
    baselines = find_baselines(history, tick, baselines, &found);
    if (!baselines) return NULL;
    const bt_cached_delta *cached = find_delta(cache, history, tick, baselines, alternatives);
    if (cached) return cached;
    uint8_t *buffer = reserve_capacity(cache, history);
    const size_t size =
        bt_delta_encode(&history->plan, &found, bt_history_get_state(history, tick), buffer);
    return commit_delta(cache,
                        (bt_cached_delta){history->generation, tick, baselines, {buffer, size}});
}
