/* Counts rooms and members for a bounded set of game names. */
#include "server/daemon/admin/game_table.h"

#include "common/base/escape.h"

#include <string.h>

/* Prometheus accepts the escapes \\ and \", but not \xNN, whose backslash is therefore doubled. */
static void format_label(const char *game, char label[BT_GAME_LABEL_BYTES]) {
    char escaped[BT_ESCAPED_BYTES(BT_NAME_MAX_BYTES)];
    for (const char *c = bt_escape_text(game, escaped, sizeof escaped); *c; c++) {
        if (*c == '\\') {
            *label++ = *c++;
            if (*c == 'x') *label++ = '\\';
        }
        *label++ = *c;
    }
    *label = '\0';
}

/* Entries are keyed by label, so two names never yield the same series twice. */
static bt_game_entry *find_or_add_entry(bt_game_table *table, const char *label, bt_time now) {
    if (strcmp(label, BT_OTHER_GAMES_LABEL) == 0) return &table->other;
    bt_game_entry *unused = NULL;
    for (size_t i = 0; i < table->game_count; i++) {
        bt_game_entry *entry = &table->games[i];
        if (strcmp(entry->label, label) == 0) return entry;
        if (now >= entry->last_room_time + BT_MS(BT_GAME_RETENTION_MS)) unused = entry;
    }
    if (table->game_count < BT_MAX_GAMES) unused = &table->games[table->game_count++];
    if (!unused) return &table->other;
    *unused = (bt_game_entry){0};
    memcpy(unused->label, label, strlen(label));
    return unused;
}

void bt_game_table_add_room(bt_game_table *table, const bt_room_info *room, bt_time now) {
    char label[BT_GAME_LABEL_BYTES];
    format_label(room->game, label);
    bt_game_entry *entry = find_or_add_entry(table, label, now);
    entry->last_room_time = now;
    entry->pending_load.rooms++;
    entry->pending_load.players += room->players;
    entry->pending_load.spectators += room->spectators;
}

static void publish_load(bt_game_entry *entry) {
    entry->load = entry->pending_load;
    entry->pending_load = (bt_game_load){0};
}

void bt_game_table_end_pass(bt_game_table *table) {
    for (size_t i = 0; i < table->game_count; i++) publish_load(&table->games[i]);
    publish_load(&table->other);
}
