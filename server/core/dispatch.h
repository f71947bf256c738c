/* Processes the decrypted body of a data packet. */
#ifndef BT_RELAY_DISPATCH_H
#define BT_RELAY_DISPATCH_H

#include "server/core/fanout.h"

/* Handles each frame of `body`, which arrived on `path`, and sends the resulting packets. True if
 * the session is joined afterwards. `is_newest` is false for a reordered packet. May free
 * `session`. */
bool bt_relay_dispatch_packet(const bt_room_env *env, bt_session *session, const bt_path *path,
                              bt_span body, bool is_newest, bt_fanout_scratch *scratch,
                              bt_time now);

#endif
