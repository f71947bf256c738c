/* Keeps the indexes of the rooms consistent. */
#include "server/core/room_table.h"

#include "common/base/room_code.h"

#include <sodium.h>
#include <stdlib.h>

enum { INITIAL_CAPACITY = 16 };

void bt_room_table_init(bt_room_table *table, const bt_random *random) {
    random->fill(random->context, table->hash_key, sizeof table->hash_key);
    for (size_t i = 0; i < BT_MATCH_BUCKETS; i++) bt_list_init(&table->candidates[i]);
}

void bt_room_table_clear(bt_room_table *table) {
    bt_hash_table_clear(&table->by_code);
    bt_hash_table_clear(&table->members_by_secret);
    bt_timer_heap_clear(&table->timers);
    free(table->entries);
}

static uint64_t hash_bytes(const bt_room_table *table, const void *bytes, size_t size) {
    uint64_t key;
    crypto_shorthash((uint8_t *)&key, bytes, size, table->hash_key);
    return key;
}

/* Codes with the same keyed 64-bit hash are treated as equal. A collision is less likely than
 * guessing a code. */
static uint64_t hash_code(const bt_room_table *table, const char *code) {
    char normalized[BT_ROOM_CODE_MAX_BYTES + 1];
    bt_room_code_normalize(code, normalized);
    return hash_bytes(table, normalized, sizeof normalized);
}

bt_room *bt_room_table_find(const bt_room_table *table, const char *code) {
    if (!bt_room_code_is_valid(code)) return NULL;
    return bt_hash_table_find(&table->by_code, hash_code(table, code));
}

static bool grow_entries(bt_room_table *table) {
    const uint32_t capacity = table->capacity ? 2 * table->capacity : INITIAL_CAPACITY;
    struct bt_room_table_entry *entries = realloc(table->entries, capacity * sizeof *entries);
    if (!entries) return false;
    for (uint32_t i = table->capacity; i < capacity; i++)
        entries[i] = (struct bt_room_table_entry){.next_free = i + 1};
    table->entries = entries;
    table->capacity = capacity;
    return true;
}

bool bt_room_table_add(bt_room_table *table, bt_room_table_node *node, bt_room *room,
                       const char *code, bool listed) {
    if (table->first_free == table->capacity && !grow_entries(table)) return false;
    if (!bt_timer_heap_add(&table->timers, &node->timer, room)) return false;
    node->key = hash_code(table, code);
    if (!bt_hash_table_add(&table->by_code, node->key, room)) {
        bt_timer_heap_remove(&table->timers, &node->timer);
        return false;
    }
    bt_list_init(&node->candidate_link);
    node->index = table->first_free;
    table->first_free = table->entries[node->index].next_free;
    table->entries[node->index] = (struct bt_room_table_entry){.room = room, .listed = listed};
    return true;
}

void bt_room_table_remove(bt_room_table *table, bt_room_table_node *node) {
    bt_room_table_remove_candidate(node);
    bt_hash_table_remove(&table->by_code, node->key);
    bt_timer_heap_remove(&table->timers, &node->timer);
    table->entries[node->index] = (struct bt_room_table_entry){.next_free = table->first_free};
    table->first_free = node->index;
}

bt_room *bt_room_table_get_next(const bt_room_table *table, uint32_t *cursor) {
    while (*cursor < table->capacity) {
        bt_room *room = table->entries[(*cursor)++].room;
        if (room) return room;
    }
    return NULL;
}

bt_room *bt_room_table_get_next_listed(const bt_room_table *table, uint32_t *cursor) {
    while (*cursor < table->capacity && !table->entries[*cursor].listed) ++*cursor;
    return bt_room_table_get_next(table, cursor);
}

/* ---- Quick match ---- */

bt_list *bt_room_table_get_candidates(bt_room_table *table, const bt_match_pool *pool) {
    return &table->candidates[hash_bytes(table, pool, sizeof *pool) % BT_MATCH_BUCKETS];
}

void bt_room_table_add_candidate(bt_room_table *table, bt_room_table_node *node,
                                 const bt_match_pool *pool) {
    if (bt_list_is_empty(&node->candidate_link))
        bt_list_append(bt_room_table_get_candidates(table, pool), &node->candidate_link);
}

void bt_room_table_remove_candidate(bt_room_table_node *node) {
    bt_list_remove(&node->candidate_link);
}

bt_member *bt_room_table_find_member(const bt_room_table *table,
                                     const uint8_t secret[BT_SECRET_BYTES]) {
    return bt_hash_table_find(&table->members_by_secret,
                              hash_bytes(table, secret, BT_SECRET_BYTES));
}

bool bt_room_table_add_member(bt_room_table *table, const uint8_t secret[BT_SECRET_BYTES],
                              bt_member *member) {
    return bt_room_table_find_member(table, secret) ||
           bt_hash_table_add(&table->members_by_secret, hash_bytes(table, secret, BT_SECRET_BYTES),
                             member);
}

void bt_room_table_remove_member(bt_room_table *table, const uint8_t secret[BT_SECRET_BYTES],
                                 const bt_member *member) {
    if (bt_room_table_find_member(table, secret) == member)
        bt_hash_table_remove(&table->members_by_secret, hash_bytes(table, secret, BT_SECRET_BYTES));
}
