/* Puts a room into the store's indexes, and seals the summary that a search shows. */
#include "server/cluster/room_index.h"

#include "server/core/matchmaker.h"
#include "server/core/room_list.h"

bt_store_key bt_room_index_make_match_key(const bt_cluster_context *context,
                                          const bt_match_pool *pool) {
    return bt_cluster_make_key(context, BT_KEY_MATCH_INDEX, pool, sizeof *pool);
}

uint32_t bt_room_index_get_match_score(const bt_room *room) {
    return UINT32_MAX - bt_matchmaker_get_rank(room);
}

static void add_index(bt_store_request *request, bt_store_key key, uint32_t score) {
    request->indexes[request->index_count++] = (bt_store_index){key, score};
}

void bt_room_index_describe(const bt_cluster_context *context, const bt_room *room,
                            bt_store_request *request, bt_summary_buffer *buffer) {
    if (bt_matchmaker_get_rank(room) > 0)
        add_index(request, bt_room_index_make_match_key(context, &room->match_pool),
                  bt_room_index_get_match_score(room));
    if (!room->settings.listed) return;

    const uint32_t position = bt_store_key_get_position(request->key);
    add_index(request, bt_cluster_make_listing_key(context, ""), position);
    if (room->settings.game[0])
        add_index(request, bt_cluster_make_listing_key(context, room->settings.game), position);
    bt_listed_room listed;
    baton_writer w = baton_writer_on(buffer->bytes, BT_PAGE_ROOMS_MAX_BYTES);
    bt_room_list_get_entry(room, &listed);
    bt_listed_room_write(&w, &listed);
    request->summary = bt_cluster_seal(context, request->key, buffer->bytes, w.size);
}

bool bt_room_index_read_summary(const bt_cluster_context *context, const bt_store_entry *entry,
                                bt_listed_room *listed) {
    bt_summary_buffer buffer;
    baton_reader r =
        bt_cluster_unseal(context, entry->key, entry->summary, buffer.bytes, sizeof buffer.bytes);
    bt_listed_room_read(&r, listed);
    return !r.failed;
}
