/* Identifies the quick-match rooms that are interchangeable for a player. */
#ifndef BT_MATCH_POOL_H
#define BT_MATCH_POOL_H

#include "common/wire/roster.h"

typedef struct bt_match_pool {
    uint8_t hash[16];
} bt_match_pool;

/* Hashes settings->game, settings->match_key and the layout. It is equal on every relay. */
bt_match_pool bt_match_pool_compute(const bt_room_settings *settings, bt_span layout);

#endif
