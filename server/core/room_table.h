/* Indexes the rooms by code, by position for iteration, by deadline, and for quick match. */
#ifndef BT_ROOM_TABLE_H
#define BT_ROOM_TABLE_H

#include "common/base/hash_table.h"
#include "common/base/list.h"
#include "common/base/timer_heap.h"
#include "server/core/match_pool.h"

enum { BT_MATCH_BUCKETS = 256 };

typedef struct bt_room bt_room;
typedef struct bt_member bt_member;

/* Embedded in each room. */
typedef struct bt_room_table_node {
    bt_timer timer;
    uint64_t key;           /* in by_code */
    uint32_t index;         /* in entries */
    bt_list candidate_link; /* in `candidates`, or unlinked */
} bt_room_table_node;

typedef struct bt_room_table {
    uint8_t hash_key[16];
    bt_hash_table by_code;
    bt_timer_heap timers;
    struct bt_room_table_entry {
        bt_room *room;
        bool listed;
        uint32_t next_free; /* if `room` is NULL */
    } * entries;
    uint32_t capacity, first_free;
    bt_list candidates[BT_MATCH_BUCKETS]; /* quick-match rooms that may be open, by pool */
    bt_hash_table members_by_secret;      /* of quick-match rooms */
} bt_room_table;

void bt_room_table_init(bt_room_table *table, const bt_random *random);
void bt_room_table_clear(bt_room_table *table);
bt_room *bt_room_table_find(const bt_room_table *table, const char *code);
/* `code` must be unused. False if allocation fails. */
bool bt_room_table_add(bt_room_table *table, bt_room_table_node *node, bt_room *room,
                       const char *code, bool listed);
void bt_room_table_remove(bt_room_table *table, bt_room_table_node *node);
/* Each returns the first room at or after *cursor, or NULL, and advances *cursor past it. */
bt_room *bt_room_table_get_next(const bt_room_table *table, uint32_t *cursor);
bt_room *bt_room_table_get_next_listed(const bt_room_table *table, uint32_t *cursor);

/* The list that holds the candidates of `pool`, among others. */
bt_list *bt_room_table_get_candidates(bt_room_table *table, const bt_match_pool *pool);
/* Does nothing if `node` is a candidate already. */
void bt_room_table_add_candidate(bt_room_table *table, bt_room_table_node *node,
                                 const bt_match_pool *pool);
void bt_room_table_remove_candidate(bt_room_table_node *node);

/* A repeated BT_JOIN_MATCH request lacks its room's code, so its secret identifies the member. */
bt_member *bt_room_table_find_member(const bt_room_table *table,
                                     const uint8_t secret[BT_SECRET_BYTES]);
/* The first member with a secret keeps the entry. False if allocation fails. */
bool bt_room_table_add_member(bt_room_table *table, const uint8_t secret[BT_SECRET_BYTES],
                              bt_member *member);
void bt_room_table_remove_member(bt_room_table *table, const uint8_t secret[BT_SECRET_BYTES],
                                 const bt_member *member);

#endif
