/* Counts rooms and members for a bounded set of game names. */
#ifndef BT_GAME_TABLE_H
#define BT_GAME_TABLE_H

#include "server/core/relay.h"

#define BT_OTHER_GAMES_LABEL "(other)"

enum {
    BT_MAX_GAMES = 32,
    BT_GAME_LABEL_BYTES = BT_NAME_MAX_BYTES * sizeof "\\\\xff",
    /* An entry is reused only this long after its last room, which bounds the churn of series. */
    BT_GAME_RETENTION_MS = 600000
};

typedef struct bt_game_load {
    uint32_t rooms, players, spectators;
} bt_game_load;

typedef struct bt_game_entry {
    char label[BT_GAME_LABEL_BYTES]; /* escaped for Prometheus */
    bt_game_load load, pending_load; /* of the last complete pass, and of the current one */
    bt_time last_room_time;
} bt_game_entry;

typedef struct bt_game_table {
    bt_game_entry games[BT_MAX_GAMES], other;
    size_t game_count;
} bt_game_table;

void bt_game_table_add_room(bt_game_table *table, const bt_room_info *room, bt_time now);
/* Replaces each `load` with the rooms added since the previous call. */
void bt_game_table_end_pass(bt_game_table *table);

#endif
