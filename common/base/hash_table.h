/* A hash table from u64 keys to non-NULL pointers. Keys are used as their own hash, so they must be
 * uniformly distributed and unpredictable to remote peers. */
#ifndef BT_HASH_TABLE_H
#define BT_HASH_TABLE_H

#include "common/base/types.h"

typedef struct bt_hash_table {
    struct bt_hash_table_entry {
        uint64_t key;
        void *value; /* NULL if the entry is free */
    } * entries;
    size_t capacity, count;
} bt_hash_table;

void bt_hash_table_clear(bt_hash_table *table);
void *bt_hash_table_find(const bt_hash_table *table, uint64_t key);
/* `key` must not be in the table. Returns false if allocation fails. */
bool bt_hash_table_add(bt_hash_table *table, uint64_t key, void *value);
void bt_hash_table_remove(bt_hash_table *table, uint64_t key);

#endif
