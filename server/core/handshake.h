/* The relay's side of the handshake: cookies, rate limits and session creation. */
#ifndef BT_HANDSHAKE_H
#define BT_HANDSHAKE_H

#include "server/core/address_limits.h"
#include "server/core/session.h"

typedef struct bt_handshake_rates {
    bt_token_bucket total, over_fair_share;
} bt_handshake_rates;

typedef struct bt_handshake_server {
    bt_relay_context *context;
    bt_session_table *sessions;
    bt_address_limits *address_limits;
    bt_handshake_rates rates[BT_HANDSHAKE_KINDS];
} bt_handshake_server;

/* `init` is a BT_PACKET_HANDSHAKE_INIT. */
void bt_handshake_handle_init(bt_handshake_server *server, const bt_path *path,
                              const bt_packet *init, bt_time now);
bool bt_handshake_admit_tls(bt_handshake_server *server, const bt_address *address, bt_time now);

#endif
