/* The definition of bt_relay, private to relay.c and admin.c. */
#ifndef BT_RELAY_INTERNAL_H
#define BT_RELAY_INTERNAL_H

#include "server/core/fanout.h"
#include "server/core/handshake.h"
#include "server/core/pending_close.h"

struct bt_relay {
    bt_relay_context context;
    bt_session_table sessions;
    bt_room_table rooms;
    bt_pending_close_table pending_closes;
    bt_room_env room_env;
    bt_handshake_server handshake_server;
    bt_address_limits address_limits;
    bt_fanout_scratch scratch;
};

#endif
