/* Open addressing with linear probing and a load factor of at most 1/2. */
#include "common/base/hash_table.h"

#include <stdlib.h>

enum { INITIAL_CAPACITY = 16 };

void bt_hash_table_clear(bt_hash_table *table) {
    free(table->entries);
    *table = (bt_hash_table){0};
}

/* Returns the index of the entry with `key`, or of the free entry that ends its probe sequence. */
static size_t find_index(const bt_hash_table *table, uint64_t key) {
    const size_t mask = table->capacity - 1;
    size_t index = (size_t)key & mask;
    while (table->entries[index].value && table->entries[index].key != key)
        index = (index + 1) & mask;
    return index;
}

void *bt_hash_table_find(const bt_hash_table *table, uint64_t key) {
    return table->count ? table->entries[find_index(table, key)].value : NULL;
}

static bool grow_table(bt_hash_table *table) {
    bt_hash_table larger = {.capacity = table->capacity ? 2 * table->capacity : INITIAL_CAPACITY,
                            .count = table->count};
    larger.entries = calloc(larger.capacity, sizeof *larger.entries);
    if (!larger.entries) return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->entries[i].value)
            larger.entries[find_index(&larger, table->entries[i].key)] = table->entries[i];
    free(table->entries);
    *table = larger;
    return true;
}

bool bt_hash_table_add(bt_hash_table *table, uint64_t key, void *value) {
    if (2 * table->count >= table->capacity && !grow_table(table)) return false;
    table->entries[find_index(table, key)] = (struct bt_hash_table_entry){key, value};
    table->count++;
    return true;
}

void bt_hash_table_remove(bt_hash_table *table, uint64_t key) {
    if (!bt_hash_table_find(table, key)) return;
    const size_t mask = table->capacity - 1;
    size_t free_index = find_index(table, key);
    /* Backward-shift deletion, which needs no tombstones. */
    for (size_t index = (free_index + 1) & mask; table->entries[index].value;
         index = (index + 1) & mask) {
        const size_t hash_index = (size_t)table->entries[index].key & mask;
        if (((index - hash_index) & mask) < ((index - free_index) & mask)) continue;
        table->entries[free_index] = table->entries[index];
        free_index = index;
    }
    table->entries[free_index].value = NULL;
    table->count--;
}
