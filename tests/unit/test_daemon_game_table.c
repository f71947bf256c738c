/* The bounded table behind the per-game metrics. */
#include "server/daemon/admin/game_table.h"
#include "tests/harness.h"

#include <stdio.h>

static bt_game_table table;

static void add_room(int game_number, bt_time now) {
    bt_room_info room = {.players = 2};
    snprintf(room.game, sizeof room.game, "game%d", game_number);
    bt_game_table_add_room(&table, &room, now);
}

TEST(full_table_counts_new_games_as_other_until_entry_expires) {
    const bt_time expiry_time = BT_MS(BT_GAME_RETENTION_MS);
    for (int i = 0; i < BT_MAX_GAMES + 5; i++) add_room(i, 0);
    bt_game_table_end_pass(&table);
    ck_assert_uint_eq(table.other.load.players, 10);

    for (int i = 1; i <= BT_MAX_GAMES; i++) add_room(i, expiry_time - 1);
    bt_game_table_end_pass(&table);
    ck_assert(table.other.load.rooms == 1 && table.games[0].load.rooms == 0);

    for (int i = 1; i <= BT_MAX_GAMES; i++) add_room(i, expiry_time);
    bt_game_table_end_pass(&table);
    ck_assert(table.other.load.rooms == 0 && table.games[0].load.rooms == 1);
    ck_assert_str_eq(table.games[0].label, "game32");
}
