/* Decides who may enter the relay and create rooms: auth tokens, bans and the hosting rule. */
#ifndef BT_ACCESS_H
#define BT_ACCESS_H

#include "server/core/room.h"

typedef struct bt_access {
    bt_identity identity;
    bt_host_claim host_claim;
    const char *error_text; /* static; details a refusal, or NULL */
} bt_access;

/* Checks a new member's auth token and the operator's bans, and fills `access`. `room` is the room
 * with the request's code, or NULL. */
baton_result bt_access_authenticate(const bt_relay_context *context, const bt_join_request *request,
                                    const bt_room *room, const bt_address *address,
                                    bt_access *access);
bool bt_access_can_host(const bt_relay_context *context, const bt_access *access);

#endif
