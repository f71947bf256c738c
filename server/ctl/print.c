/* Prints the relay's responses as human-readable text. */
#include "server/ctl/print.h"

#include "common/base/escape.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

enum { CELL_BYTES = 4096, MAX_COLUMNS = 16, COLUMN_GAP = 2, LABEL_COLUMNS = 18 };

typedef struct column {
    const char *heading, *key;
} column;

/* Escapes every string, since some come from players. */
static const char *format_value(const json_t *value, char cell[CELL_BYTES]) {
    if (json_is_boolean(value)) return json_is_true(value) ? "yes" : "no";
    if (json_string_length(value)) bt_escape_text(json_string_value(value), cell, CELL_BYTES);
    else if (json_is_integer(value))
        snprintf(cell, CELL_BYTES, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (json_is_real(value)) snprintf(cell, CELL_BYTES, "%.1f", json_real_value(value));
    else return "-";
    return cell;
}

static int get_display_width(const char *text) {
    wchar_t wide[CELL_BYTES];
    const size_t length = mbstowcs(wide, text, CELL_BYTES);
    const int width = length < CELL_BYTES ? wcswidth(wide, length) : -1;
    return width < 0 ? (int)strlen(text) : width;
}

/* Returns the column's heading if `row` is NULL. */
static const char *format_cell(const json_t *row, const column *c, char cell[CELL_BYTES]) {
    return row ? format_value(json_object_get(row, c->key), cell) : c->heading;
}

static void measure_row(const json_t *row, const column *columns, int *widths) {
    char cell[CELL_BYTES];
    for (size_t i = 0; columns[i].key; i++) {
        const int width = get_display_width(format_cell(row, &columns[i], cell));
        if (width > widths[i]) widths[i] = width;
    }
}

static void print_row(const json_t *row, const column *columns, const int *widths) {
    char cell[CELL_BYTES];
    for (size_t i = 0; columns[i].key; i++) {
        const char *text = format_cell(row, &columns[i], cell);
        printf("%s%*s", text,
               columns[i + 1].key ? widths[i] - get_display_width(text) + COLUMN_GAP : 0, "");
    }
    putchar('\n');
}

static void print_table(const json_t *rows, const column *columns) {
    int widths[MAX_COLUMNS] = {0};
    const size_t row_count = json_array_size(rows);
    measure_row(NULL, columns, widths);
    for (size_t i = 0; i < row_count; i++) measure_row(json_array_get(rows, i), columns, widths);
    print_row(NULL, columns, widths);
    for (size_t i = 0; i < row_count; i++) print_row(json_array_get(rows, i), columns, widths);
}

void bt_print_status(json_t *response) {
    const char *key;
    json_t *value;
    json_object_foreach(response, key, value) {
        char cell[CELL_BYTES];
        printf("%-*s%s\n", LABEL_COLUMNS, key, format_value(value, cell));
    }
}

void bt_print_rooms(json_t *response) {
    static const column columns[] = {{"CODE", "code"},
                                     {"PHASE", "phase"},
                                     {"PLAYERS", "players"},
                                     {"MAX", "max_players"},
                                     {"SPECTATORS", "spectators"},
                                     {"HZ", "tick_rate"},
                                     {"SYNC", "synchronised"},
                                     {"LISTED", "listed"},
                                     {"LOCKED", "locked"},
                                     {"PASSWORD", "password"},
                                     {"TAG", "tag"},
                                     {"GAME", "game"},
                                     {0}};
    print_table(json_object_get(response, "rooms"), columns);
}

void bt_print_players(json_t *response) {
    static const column columns[] = {{"ID", "id"},
                                     {"SLOT", "slot"},
                                     {"ROLE", "role"},
                                     {"ADDRESS", "address"},
                                     {"VIA", "transport"},
                                     {"RTT_MS", "round_trip_ms"},
                                     {"LOSS_%", "loss_percent"},
                                     {"INTERRUPTED", "interrupted"},
                                     {"ACCOUNT", "account"},
                                     {"NAME", "name"},
                                     {0}};
    print_table(json_object_get(response, "players"), columns);
}

void bt_print_bans(json_t *response) {
    static const column columns[] = {{"KIND", "kind"}, {"TARGET", "target"}, {0}};
    print_table(json_object_get(response, "bans"), columns);
}

void bt_print_relays(json_t *response) {
    static const column columns[] = {{"ADDRESS", "address"},
                                     {"HEALTH", "health"},
                                     {"ROOMS", "rooms"},
                                     {"SESSIONS", "sessions"},
                                     {"THIS_RELAY", "self"},
                                     {"NAME", "name"},
                                     {0}};
    bt_print_status(json_object_get(response, "room"));
    print_table(json_object_get(response, "relays"), columns);
}

void bt_print_drain(json_t *response) {
    const bool is_cluster = json_is_true(json_object_get(response, "cluster"));
    if (json_is_true(json_object_get(response, "draining")))
        printf("Draining: %s, and %" JSON_INTEGER_FORMAT " rooms remain.\n",
               is_cluster ? "rooms move to other relays" : "new rooms are refused",
               json_integer_value(json_object_get(response, "rooms")));
    else puts("No longer draining.");
}

static void print_list(const char *label, const json_t *list) {
    char cell[CELL_BYTES];
    for (size_t i = 0; i < json_array_size(list); i++)
        printf("%s: %s\n", label, format_value(json_array_get(list, i), cell));
}

void bt_print_reload(json_t *response) {
    puts("Reloaded.");
    print_list("Changed", json_object_get(response, "applied"));
    print_list("Needs a restart", json_object_get(response, "needs_restart"));
}

void bt_print_metrics(json_t *response) {
    const char *text = json_string_value(json_object_get(response, "text"));
    if (text) fputs(text, stdout);
}
