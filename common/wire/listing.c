/* One page of a relay's room list, as carried by LISTING messages and discovery responses. */
#include "common/wire/listing.h"

#include "common/base/room_code.h"
#include "common/wire/extension.h"

enum { PLAYING = 1, NEEDS_PASSWORD = 2, OPEN = 4 };

enum { ROOM_TAG_PROPERTIES = 1 };

void bt_list_request_write(baton_writer *w, const bt_list_request *request) {
    baton_write_text(w, request->game);
    baton_write_varint(w, request->page);
    if (request->filter.size) bt_properties_write(w, &request->filter);
}

void bt_list_request_read(baton_reader *r, bt_list_request *request) {
    baton_read_text(r, request->game, sizeof request->game);
    request->page = baton_read_varint(r);
    request->filter.size = 0;
    if (r->left) bt_properties_read(r, &request->filter);
}

bool bt_list_request_matches(const bt_list_request *request, const char *game,
                             const bt_properties *properties) {
    return (!request->game[0] || strcmp(request->game, game) == 0) &&
           bt_properties_contain(properties, &request->filter);
}

void bt_listed_room_write(baton_writer *w, const bt_listed_room *room) {
    baton_write_text(w, room->code);
    baton_write_text(w, room->game);
    baton_write_u8(w, room->players);
    baton_write_u8(w, room->max_players);
    baton_write_u8(w, (uint8_t)((room->playing ? PLAYING : 0) |
                                (room->needs_password ? NEEDS_PASSWORD : 0) |
                                (room->open ? OPEN : 0)));
    bt_extension_write_span(w, ROOM_TAG_PROPERTIES, bt_properties_get_encoded(&room->properties));
    bt_extension_end_block(w);
}

void bt_listed_room_read(baton_reader *r, bt_listed_room *room) {
    baton_read_text(r, room->code, sizeof room->code);
    baton_read_text(r, room->game, sizeof room->game);
    room->players = baton_read_u8(r);
    room->max_players = baton_read_u8(r);
    const uint8_t flags = baton_read_u8(r);
    room->playing = flags & PLAYING;
    room->needs_password = flags & NEEDS_PASSWORD;
    room->open = flags & OPEN;
    const bt_span extensions = bt_extension_read_block(r, BT_WITH_EXTENSIONS);
    if (!bt_properties_decode(bt_extension_get_span(extensions, ROOM_TAG_PROPERTIES),
                              &room->properties))
        r->failed = true;
    /* `code` is copied into an invite, and a game may size an array by the player counts. */
    if (!bt_room_code_is_valid(room->code) || room->players > room->max_players ||
        room->max_players > BT_SLOTS)
        r->failed = true;
}

bool bt_listing_add_room(bt_listing *listing, const bt_listed_room *room) {
    uint8_t encoded[BT_PAGE_ROOMS_MAX_BYTES];
    baton_writer w = baton_writer_on(encoded, sizeof encoded);
    for (size_t i = 0; i < listing->count; i++) bt_listed_room_write(&w, &listing->rooms[i]);
    bt_listed_room_write(&w, room);
    if (w.failed || listing->count == BT_PAGE_ROOMS) return false;
    listing->rooms[listing->count++] = *room;
    return true;
}

void bt_listing_write(baton_writer *w, const bt_listing *listing) {
    baton_write_text(w, listing->relay_name);
    baton_write_varint(w, listing->next_page);
    baton_write_u8(w, listing->count);
    for (size_t i = 0; i < listing->count; i++) bt_listed_room_write(w, &listing->rooms[i]);
}

void bt_listing_read(baton_reader *r, bt_listing *listing) {
    memset(listing, 0, sizeof *listing);
    baton_read_text(r, listing->relay_name, sizeof listing->relay_name);
    listing->next_page = baton_read_varint(r);
    const uint8_t count = baton_read_u8(r);
    if (count > BT_PAGE_ROOMS) r->failed = true;
    for (size_t i = 0; i < count && !r->failed; i++) bt_listed_room_read(r, &listing->rooms[i]);
    listing->count = r->failed ? 0 : count;
}
