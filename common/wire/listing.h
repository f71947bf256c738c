/* One page of a relay's room list, as carried by LISTING messages and discovery responses. */
#ifndef BT_LISTING_H
#define BT_LISTING_H

#include "common/wire/properties.h"

/* A page fits one datagram, so rooms with many properties make it shorter. */
enum { BT_PAGE_ROOMS = 16, BT_PAGE_ROOMS_MAX_BYTES = 1152 };

typedef struct bt_list_request {
    char game[BT_NAME_MAX_BYTES + 1]; /* "" for all */
    uint32_t page;                    /* 0, or the next_page of an earlier listing */
    bt_properties filter;             /* a room must have all of these */
} bt_list_request;

typedef struct bt_listed_room {
    char code[BT_NAME_MAX_BYTES + 1], game[BT_NAME_MAX_BYTES + 1];
    uint8_t players, max_players;
    bool playing, needs_password, open;
    bt_properties properties;
} bt_listed_room;

typedef struct bt_listing {
    char relay_name[BT_NAME_MAX_BYTES + 1];
    uint32_t next_page; /* 0 on the last page */
    uint8_t count;
    bt_listed_room rooms[BT_PAGE_ROOMS];
} bt_listing;

void bt_list_request_write(baton_writer *w, const bt_list_request *request);
void bt_list_request_read(baton_reader *r, bt_list_request *request);
bool bt_list_request_matches(const bt_list_request *request, const char *game,
                             const bt_properties *properties);

void bt_listed_room_write(baton_writer *w, const bt_listed_room *room);
void bt_listed_room_read(baton_reader *r, bt_listed_room *room);

/* False if the page is full. Any room fits an empty page. */
bool bt_listing_add_room(bt_listing *listing, const bt_listed_room *room);
void bt_listing_write(baton_writer *w, const bt_listing *listing);
void bt_listing_read(baton_reader *r, bt_listing *listing);

#endif
