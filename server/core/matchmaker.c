/* Quick match: the fullest open room wins, and of equally full ones the longest open. */
#include "server/core/matchmaker.h"

/* A room whose master has crashed stays open until its timeout, but would never start. */
static bool has_responsive_master(const bt_room *room) {
    const bt_member *master = bt_room_get_master(room);
    return master && (!bt_member_get_entry(master)->interrupted || room->roster.paused);
}

unsigned bt_matchmaker_get_rank(const bt_room *room) {
    uint8_t index;
    if (!room->settings.quick_match || room->has_password || room->state == BT_ROOM_ENDED ||
        !has_responsive_master(room) || bt_room_find_free_index(room, false, &index) != BATON_OK)
        return 0;
    unsigned human_count = 0;
    for (size_t slot = 0; slot < BT_SLOTS; slot++) human_count += room->members[slot] != NULL;
    return 1 + human_count;
}

bt_room *bt_matchmaker_find_room(bt_room_table *rooms, const bt_match_pool *pool,
                                 const bt_identity *identity) {
    bt_room *best = NULL;
    unsigned best_rank = 0;
    bt_list *candidates = bt_room_table_get_candidates(rooms, pool);
    for (bt_list *link = candidates->next, *next; link != candidates; link = next) {
        next = link->next;
        bt_room *room = BT_LIST_ITEM(link, bt_room, table_node.candidate_link);
        if (memcmp(&room->match_pool, pool, sizeof *pool) != 0) continue;
        const unsigned rank = bt_matchmaker_get_rank(room);
        /* A closed room costs one visit: its next roster change makes it a candidate again. */
        if (rank == 0) bt_room_table_remove_candidate(&room->table_node);
        if (rank <= best_rank || bt_room_bans_cover(&room->bans, identity)) continue;
        best = room;
        best_rank = rank;
    }
    return best;
}
