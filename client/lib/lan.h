/* LAN discovery: broadcasts queries periodically, and requests every page of each relay's rooms. */
#ifndef BT_LAN_H
#define BT_LAN_H

#include "baton.h"
#include "client/transport/transport_set.h"
#include "common/wire/invite.h"
#include "common/wire/listing.h"

typedef struct bt_lan bt_lan;

typedef struct bt_room_page {
    bt_invite relay; /* pinned, with no room */
    bt_listing listing;
    uint32_t round_trip_us;
} bt_room_page;

/* request->page is ignored, and `port` is 0 for the default. *lan is NULL on failure. */
baton_result bt_lan_open(const bt_list_request *request, baton_family family, uint16_t port,
                         bt_lan **lan);
/* Accepts NULL. */
void bt_lan_close(bt_lan *lan);
/* Sends the due queries and reads the next response, if any. The same page is returned repeatedly.
 */
bool bt_lan_poll(bt_lan *lan, bt_time now, bt_room_page *page);
size_t bt_lan_get_watches(const bt_lan *lan, bt_os_watch watches[BT_MAX_WATCHES]);
bt_time bt_lan_get_deadline(const bt_lan *lan);

/* Returns the invite to listing.rooms[room_index]. */
static inline bt_invite bt_room_page_get_invite(const bt_room_page *page, size_t room_index) {
    bt_invite invite = page->relay;
    memcpy(invite.room, page->listing.rooms[room_index].code, sizeof invite.room);
    return invite;
}

#endif
