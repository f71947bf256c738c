/* The store's indexes of rooms: those that a search lists, and those open to quick match. */
#ifndef BT_ROOM_INDEX_H
#define BT_ROOM_INDEX_H

#include "server/cluster/context.h"

typedef struct bt_summary_buffer {
    uint8_t bytes[BT_PAGE_ROOMS_MAX_BYTES + BT_SEAL_OVERHEAD_BYTES];
} bt_summary_buffer;

/* Sets the indexes and the summary of a room's PUT. request->key must be set. */
void bt_room_index_describe(const bt_cluster_context *context, const bt_room *room,
                            bt_store_request *request, bt_summary_buffer *buffer);
/* False if entry->summary is not that of a listed room. */
bool bt_room_index_read_summary(const bt_cluster_context *context, const bt_store_entry *entry,
                                bt_listed_room *listed);
bt_store_key bt_room_index_make_match_key(const bt_cluster_context *context,
                                          const bt_match_pool *pool);
/* Lower is better. `room` must be open to quick match. */
uint32_t bt_room_index_get_match_score(const bt_room *room);

#endif
