/* A validated copy of baton_options, with defaults applied. */
#ifndef BT_CLIENT_CONFIG_H
#define BT_CLIENT_CONFIG_H

#include "client/core/layout/layout.h"
#include "client/core/room/client_io.h"
#include "client/core/room/relay_list.h"
#include "common/wire/control.h"

enum { BT_ERROR_BYTES = 768 };

typedef struct bt_client_config {
    bt_layout *layout; /* NULL until joined for a spectator that accepts any layout */
    bool has_password, has_relay_password;
    baton_transport transport;
    baton_family family;
    uint32_t connect_timeout_ms;
    baton_move_fn *move;
    baton_predict_fn *predict;
    baton_log_fn *log;
    bool trace, logs_every_misprediction;
    void *user;
    baton_extra_options extra;    /* zero where the game's struct is absent or shorter */
    bt_join_request join_request; /* except the fields that depend on the session */
    bt_invite target;
    bool is_url_invite; /* options.url has a room to join, so another player may have written it */
    bt_relay_list relays; /* empty unless options.url is a list; `target` is then its first */
    uint8_t token[BT_TOKEN_MAX_BYTES], layout_hash[BT_LAYOUT_HASH_BYTES];
    char auth_token[BT_AUTH_TOKEN_MAX_BYTES + 1];
} bt_client_config;

/* `config` must be zeroed. On failure, `error` is a detailed message or "". */
baton_result bt_client_config_init(bt_client_config *config, const baton_options *options,
                                   bt_client_mode mode, const bt_random *random,
                                   char error[BT_ERROR_BYTES]);
/* Frees the layout and wipes the secrets. */
void bt_client_config_clear(bt_client_config *config);
/* Decodes the room's layout if `config` has none, then checks it against the room's block sizes. */
baton_result bt_client_config_adopt_layout(bt_client_config *config, const bt_join_accept *accept);
void bt_client_config_log(const bt_client_config *config, const char *prefix, const char *detail);
void bt_client_config_remove_callbacks(bt_client_config *config);

#endif
