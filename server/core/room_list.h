/* Describes rooms for the operator, the room browser and LAN discovery. */
#ifndef BT_ROOM_LIST_H
#define BT_ROOM_LIST_H

#include "server/core/room.h"

void bt_room_list_get_info(const bt_room *room, bt_room_info *info);
void bt_room_list_get_entry(const bt_room *room, bt_listed_room *listed);
/* Fills `listing` with one page of the listed rooms that match `request`. */
void bt_room_list_get_page(const bt_room_env *env, const bt_list_request *request,
                           bt_listing *listing);

#endif
