/* The ncurses front end of circles: drawing and keyboard input. */
#include "circles.h"

#include <curses.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>
#include <wctype.h>

enum { CHAT_LOG_ROWS = 3, ROSTER_COLUMNS = 19, ESCAPE = 27, DELETE = 127 };

static bool typing;
static char input_line[CHAT_BYTES];

bool screen_is_available(void) {
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

void screen_open(void) {
    initscr();
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    set_escdelay(25);
    curs_set(0);
    start_color();
    use_default_colors();
    for (int colour = 0; colour < COLOURS; colour++)
        init_pair((short)(colour + 1), (short)(COLOR_RED + colour), -1);
}

void screen_close(void) {
    endwin();
}

static void edit_chat_line(struct controls *controls, wint_t key) {
    char bytes[MB_LEN_MAX + 1] = "";
    if (key == '\n') memcpy(controls->chat, input_line, sizeof input_line);
    if (key == '\n' || key == ESCAPE) typing = false, input_line[0] = '\0';
    else if (key == DELETE || key == '\b') line_erase(input_line);
    else if (iswprint(key) && wctomb(bytes, (wchar_t)key) > 0)
        line_append(input_line, sizeof input_line, bytes);
}

static bool handle_game_key(struct game *game, wint_t key) {
    const struct world *world = baton_common(game->net);
    const uint16_t next_round = (uint16_t)(world->round + 1);
    const baton_phase phase = baton_status_of(game->net).phase;
    struct controls *controls = &game->controls;
    struct choice *choice = &controls->choice;
    switch (key) {
    case 'w': controls->tap = NORTH; break;
    case 'a': controls->tap = WEST; break;
    case 's': controls->tap = SOUTH; break;
    case 'd': controls->tap = EAST; break;
    case ' ': controls->tap = STOP; break;
    case 'c': choice->colour = (uint8_t)((choice->colour + 1) % COLOURS); break;
    case '\n':
        if (phase == BATON_LOBBY)
            choice->ready_for = choice->ready_for == next_round ? 0 : next_round;
        break;
    case 'x': controls->give_up = phase == BATON_PLAYING; break;
    case 't': typing = true; break;
    case 'i': chat_log_add_line(&game->chat_log, "%s", baton_invite(game->net)); break;
    case 'q': controls->quit = true; break;
    default: return false;
    }
    return true;
}

static wint_t translate_function_key(wint_t function_key) {
    switch (function_key) {
    case KEY_ENTER: return '\n';
    case KEY_BACKSPACE: return DELETE;
    case KEY_UP: return typing ? 0 : 'w';
    case KEY_LEFT: return typing ? 0 : 'a';
    case KEY_DOWN: return typing ? 0 : 's';
    case KEY_RIGHT: return typing ? 0 : 'd';
    default: return 0;
    }
}

int screen_read_keys(struct game *game) {
    wint_t key;
    for (int kind; (kind = get_wch(&key)) != ERR;) {
        if (kind == KEY_CODE_YES) key = translate_function_key(key);
        if (typing) edit_chat_line(&game->controls, key);
        else if (!handle_game_key(game, towlower(key))) return (int)towlower(key);
    }
    return 0;
}

/* The field is scaled to the cells inside a border whose corner is at row 1, column 0. */
static int get_field_columns(void) {
    return COLS - ROSTER_COLUMNS - 2;
}

static int get_field_rows(void) {
    return LINES - CHAT_LOG_ROWS - 4;
}

static void draw_cell(int x, int y, chtype mark) {
    if (x < 0 || x >= FIELD_WIDTH || y < 0 || y >= FIELD_HEIGHT) return;
    mvaddch(2 + y * get_field_rows() / FIELD_HEIGHT, 1 + x * get_field_columns() / FIELD_WIDTH,
            mark);
}

static chtype get_colour_attribute(const struct circle *circle) {
    return (chtype)COLOR_PAIR(circle->colour % COLOURS + 1);
}

static void draw_circle(const struct circle *circle, chtype mark) {
    const int radius = circle->radius;
    const chtype attributes = get_colour_attribute(circle) | A_REVERSE;
    for (int row = 0; row < get_field_rows(); row++)
        for (int column = 0; column < get_field_columns(); column++) {
            const int64_t dx =
                (2 * column + 1) * FIELD_WIDTH / (2 * get_field_columns()) - circle->x;
            const int64_t dy = (2 * row + 1) * FIELD_HEIGHT / (2 * get_field_rows()) - circle->y;
            if (dx * dx + dy * dy <= (int64_t)radius * radius)
                mvaddch(2 + row, 1 + column, ' ' | attributes);
        }
    draw_cell(circle->x, circle->y, mark | attributes | A_BOLD);
}

static void draw_border(void) {
    const int bottom = get_field_rows() + 2, right = get_field_columns() + 1;
    mvhline(1, 0, ACS_HLINE, right);
    mvhline(bottom, 0, ACS_HLINE, right);
    mvvline(1, 0, ACS_VLINE, bottom - 1);
    mvvline(1, right, ACS_VLINE, bottom - 1);
    mvaddch(1, 0, ACS_ULCORNER);
    mvaddch(1, right, ACS_URCORNER);
    mvaddch(bottom, 0, ACS_LLCORNER);
    mvaddch(bottom, right, ACS_LRCORNER);
}

static void draw_player(baton *net, const baton_status *status, int slot) {
    const struct circle *circle = baton_player(net, slot);
    const baton_slot slot_info = baton_slot_of(net, slot);
    const chtype mark = slot == status->slot ? '@' : (chtype)('1' + slot);
    if (slot_info.kind == BATON_EMPTY) return;
    if (circle->radius > 0) draw_circle(circle, mark);

    mvaddch(2 + slot, COLS - ROSTER_COLUMNS + 1, mark | get_colour_attribute(circle) | A_REVERSE);
    printw("%c%.9s", slot == status->master_slot ? '*' : ' ', get_player_name(net, slot).text);
    move(2 + slot, COLS - 6);
    if (slot_info.interrupted) addstr("away");
    else if (status->phase == BATON_LOBBY)
        addstr(circle->ready || slot_info.kind == BATON_VIRTUAL ? "ready" : "");
    else if (circle->radius == 0) addstr("out");
    else printw("%d", circle->radius);
}

static void draw_footer(const struct game *game, const baton_status *status,
                        const char *more_help) {
    for (int row = 0; row < CHAT_LOG_ROWS; row++)
        mvaddstr(LINES - 1 - CHAT_LOG_ROWS + row, 0,
                 game->chat_log.lines[CHAT_LOG_LINES - CHAT_LOG_ROWS + row]);
    move(LINES - 1, 0);
    clrtoeol();
    attron(A_BOLD);
    if (typing) printw("Say: %s_", input_line);
    else
        printw("Arrows steer  Space stop  %s  t chat  i invite  q quit",
               status->phase == BATON_LOBBY ? "Enter READY  c colour" : "x give up");
    for (int row = 5 + SLOTS; *more_help; row++) {
        const size_t size = strcspn(more_help, "\n");
        mvaddnstr(row, COLS - ROSTER_COLUMNS + 1, more_help, (int)size);
        more_help += size + (more_help[size] == '\n');
    }
    attroff(A_BOLD);
}

void screen_draw(const struct game *game, const char *more_help) {
    const struct world *world = baton_common(game->net);
    const baton_status status = baton_status_of(game->net);
    const char *banner = status.phase == BATON_CONNECTING ? "Connecting..." : world->banner;
    erase();
    attron(A_BOLD);
    mvaddstr(0, 1, banner); /* curses shows control characters as ^X */
    attroff(A_BOLD);
    draw_border();
    if (status.phase == BATON_PLAYING)
        for (int i = 0; i < DOTS; i++) draw_cell(world->dots[i].x, world->dots[i].y, 'o');
    for (int slot = 0; slot < SLOTS; slot++) draw_player(game->net, &status, slot);
    mvprintw(3 + SLOTS, COLS - ROSTER_COLUMNS + 1, "* master, %.0f ms",
             (double)status.round_trip_ms);
    draw_footer(game, &status, more_help);
    refresh();
}
