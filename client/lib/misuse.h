/* Logs the calls and writes that have no effect. Each kind is logged once per handle. */
#ifndef BT_MISUSE_H
#define BT_MISUSE_H

#include "client/core/client.h"

typedef struct bt_misuse {
    bt_client *client;
    baton_log_fn *log;
    void *user;
    unsigned logged_kinds; /* a bit mask */
    bool has_snapshot;
    uint8_t *packed_states; /* the snapshot, then a scratch state; NULL until first used */
} bt_misuse;

void bt_misuse_init(bt_misuse *misuse, bt_client *client, const baton_options *options);
void bt_misuse_clear(bt_misuse *misuse);

/* Each returns its last argument. `function` is the name of the public function. */
int bt_misuse_check_key(bt_misuse *misuse, int key);
int bt_misuse_check_axis(bt_misuse *misuse, int axis);
int bt_misuse_check_slot(bt_misuse *misuse, const char *function, int slot);
int bt_misuse_check_input_slot(bt_misuse *misuse, const char *function, int slot);
baton_result bt_misuse_check_player_id(bt_misuse *misuse, const char *function, uint32_t player_id,
                                       baton_result result);

/* Call these around whatever may change the game's structs. A change from the snapshot to the next
 * check was made by the game. */
void bt_misuse_check_state_writes(bt_misuse *misuse);
void bt_misuse_take_state_snapshot(bt_misuse *misuse);

#endif
