/* Quick match: chooses the room for a BT_JOIN_MATCH request. */
#ifndef BT_MATCHMAKER_H
#define BT_MATCHMAKER_H

#include "server/core/room.h"

/* 0 unless `room` is a quick-match room that a player can join now. Of the rooms in one pool, the
 * highest rank wins. */
unsigned bt_matchmaker_get_rank(const bt_room *room);
/* The best room in `pool` that has not banned `identity`, or NULL. */
bt_room *bt_matchmaker_find_room(bt_room_table *rooms, const bt_match_pool *pool,
                                 const bt_identity *identity);

#endif
