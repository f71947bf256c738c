/* Builds room descriptions and the pages of the public room list. */
#include "server/core/room_list.h"

/* Bounds the work for one page, so a page may be short without being the last. */
enum { PAGE_MAX_SCANNED_ROOMS = 1024 };

void bt_room_list_get_info(const bt_room *room, bt_room_info *info) {
    const bt_roster *roster = &room->roster;
    const bt_member *master = bt_room_get_master(room);
    uint8_t free_index;
    *info = (bt_room_info){.players = bt_roster_count(roster, 0, BT_SLOTS),
                           .max_players = room->settings.max_players,
                           .spectators =
                               bt_roster_count(roster, BT_FIRST_SPECTATOR_INDEX, room->index_count),
                           .tick_rate = room->settings.tick_rate,
                           .playing = bt_round_is_playing(roster->round),
                           .locked = roster->locked,
                           .listed = room->settings.listed,
                           .synchronised = room->settings.sync_window > 0,
                           .needs_password = room->has_password,
                           .open = bt_room_find_free_index(room, false, &free_index) == BATON_OK,
                           .epoch = roster->epoch,
                           .master_id = master ? bt_member_get_entry(master)->player_id : 0};
    memcpy(info->code, room->code, sizeof info->code);
    memcpy(info->game, room->settings.game, sizeof info->game);
}

static const bt_properties *get_properties(const bt_room *room) {
    return bt_property_table_get(&room->properties, BT_ROOM_PROPERTIES_INDEX);
}

void bt_room_list_get_entry(const bt_room *room, bt_listed_room *listed) {
    bt_room_info info;
    bt_room_list_get_info(room, &info);
    *listed = (bt_listed_room){.players = info.players,
                               .max_players = info.max_players,
                               .playing = info.playing,
                               .needs_password = info.needs_password,
                               .open = info.open,
                               .properties = *get_properties(room)};
    memcpy(listed->code, info.code, sizeof listed->code);
    memcpy(listed->game, info.game, sizeof listed->game);
}

/* False if `room` matches `request` but the page is full. */
static bool add_if_matching(bt_listing *listing, const bt_list_request *request,
                            const bt_room *room) {
    if (!bt_list_request_matches(request, room->settings.game, get_properties(room))) return true;
    bt_listed_room listed;
    bt_room_list_get_entry(room, &listed);
    return bt_listing_add_room(listing, &listed);
}

void bt_room_list_get_page(const bt_room_env *env, const bt_list_request *request,
                           bt_listing *listing) {
    *listing = (bt_listing){0};
    memcpy(listing->relay_name, env->context->settings.name, sizeof listing->relay_name);
    size_t scanned_count = 0;
    uint32_t cursor = request->page;
    for (const bt_room *room; (room = bt_room_table_get_next_listed(env->rooms, &cursor));) {
        if (scanned_count++ == PAGE_MAX_SCANNED_ROOMS || !add_if_matching(listing, request, room)) {
            listing->next_page = cursor - 1;
            return;
        }
    }
}
