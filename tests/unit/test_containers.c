/* The hash table and the timer heap, checked against plain arrays. */
#include "common/base/hash_table.h"
#include "common/base/timer_heap.h"
#include "tests/harness.h"
#include "tests/random.h"

enum { ITEM_COUNT = 200, STEP_COUNT = 20000 };

TEST(hash_table_finds_exactly_its_entries_when_keys_collide) {
    static bool is_present[ITEM_COUNT];
    bt_hash_table table = {0};
    uint64_t seed = 1;
    for (int step = 0; step < STEP_COUNT; step++) {
        const uint32_t item = random_below(&seed, ITEM_COUNT);
        const uint64_t key = (uint64_t)item << 32 | (UINT32_MAX - item % 7);
        ck_assert_ptr_eq(bt_hash_table_find(&table, key),
                         is_present[item] ? &is_present[item] : NULL);
        if (is_present[item]) bt_hash_table_remove(&table, key);
        else ck_assert(bt_hash_table_add(&table, key, &is_present[item]));
        is_present[item] = !is_present[item];
    }
    bt_hash_table_clear(&table);
}

TEST(timer_heap_returns_earliest_deadline_after_any_operation) {
    static bt_timer items[ITEM_COUNT];
    static bool is_present[ITEM_COUNT];
    bt_timer_heap timers = {0};
    uint64_t seed = 2;
    for (int step = 0; step < STEP_COUNT; step++) {
        const uint32_t item = random_below(&seed, ITEM_COUNT);
        if (is_present[item] && random_chance(&seed, 0.3)) {
            bt_timer_heap_remove(&timers, &items[item]);
            is_present[item] = false;
        } else {
            if (!is_present[item])
                is_present[item] = bt_timer_heap_add(&timers, &items[item], &items[item]);
            bt_timer_heap_set(&timers, &items[item], 1 + random_below(&seed, 1000));
        }
        bt_time earliest = BT_NEVER;
        for (size_t i = 0; i < ITEM_COUNT; i++)
            if (is_present[i]) earliest = bt_min_u64(earliest, items[i].at);
        ck_assert(bt_timer_heap_get_deadline(&timers) == earliest &&
                  !bt_timer_heap_get_expired(&timers, earliest - 1));
    }
    bt_timer_heap_clear(&timers);
}
