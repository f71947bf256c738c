/* Handles requests to host, join, spectate, resume or rejoin a room. */
#ifndef BT_ADMISSION_H
#define BT_ADMISSION_H

#include "server/core/room.h"

/* Attaches `session` to a member and returns the room to flush, or closes `session` with a reason
 * and returns NULL. */
bt_room *bt_admission_handle_request(const bt_room_env *env, bt_session *session,
                                     const bt_join_request *request, bt_time now);

#endif
