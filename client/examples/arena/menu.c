/* The main menu: host, choose a room on the LAN, or enter an invite. */
#include "menu.h"

#include "match.h"

enum { ROW_HOST, ROW_INVITE, ROW_FIRST_ROOM };
enum {
    LEFT = 100,
    TOP = 120,
    ROW_HEIGHT = 16,
    WIDTH = CANVAS_WIDTH - 2 * LEFT,
    COLUMNS = WIDTH / GLYPH_WIDTH - 2
};

static void insert_sorted(struct rooms *rooms, const baton_found *found) {
    int index = rooms->count;
    if (index == MENU_ROOMS) return;
    /* Sorted by room code, so that rows keep their order between searches. */
    for (; index > 0 && strcmp(rooms->found[index - 1].room, found->room) > 0; index--)
        rooms->found[index] = rooms->found[index - 1];
    rooms->found[index] = *found;
    rooms->count++;
}

void menu_search(struct menu *menu) {
    const baton_search_options lan = {.game = ARENA_GAME};
    if (!menu->search && baton_search_start(&lan, &menu->search) != BATON_OK) return;
    for (baton_found found; menu->search && baton_search_poll(menu->search, &found);) {
        if (found.type == BATON_FOUND_ROOM) insert_sorted(&menu->pending, &found);
        if (found.type == BATON_FOUND_END || menu->pending.count > menu->shown.count)
            menu->shown = menu->pending;
        if (found.type == BATON_FOUND_END) menu_stop_searching(menu);
    }
    menu->row = SDL_min(menu->row, ROW_FIRST_ROOM + menu->shown.count - 1);
}

void menu_stop_searching(struct menu *menu) {
    baton_search_close(menu->search);
    menu->search = NULL;
    menu->pending.count = 0;
}

static void append_invite_text(struct menu *menu, const char *text) {
    line_append(menu->invite, sizeof menu->invite, text);
    menu->row = ROW_INVITE;
}

static void paste_invite(struct menu *menu) {
    char *text = SDL_GetClipboardText();
    menu->invite[0] = '\0';
    append_invite_text(menu, text);
    SDL_free(text);
}

/* Maps gamepad buttons and mouse clicks to key codes. */
static SDL_Keycode translate_event(struct menu *menu, const SDL_Event *event) {
    if (event->type == SDL_KEYDOWN) return event->key.keysym.sym;
    if (event->type == SDL_CONTROLLERBUTTONDOWN) {
        if (event->cbutton.button == SDL_CONTROLLER_BUTTON_DPAD_UP) return SDLK_UP;
        if (event->cbutton.button == SDL_CONTROLLER_BUTTON_DPAD_DOWN) return SDLK_DOWN;
        if (event->cbutton.button == SDL_CONTROLLER_BUTTON_A) return SDLK_RETURN;
    }
    if (event->type == SDL_MOUSEBUTTONDOWN && event->button.y >= TOP) {
        const int row = (event->button.y - TOP) / ROW_HEIGHT;
        if (row >= ROW_FIRST_ROOM + menu->shown.count) return SDLK_UNKNOWN;
        menu->row = row;
        return SDLK_RETURN;
    }
    return SDLK_UNKNOWN;
}

enum menu_choice menu_handle_event(struct menu *menu, const SDL_Event *event, const char **invite) {
    const int rows = ROW_FIRST_ROOM + menu->shown.count;
    const SDL_Keycode key = translate_event(menu, event);
    if (event->type == SDL_TEXTINPUT) append_invite_text(menu, event->text.text);
    if (key == SDLK_v && (event->key.keysym.mod & (KMOD_CTRL | KMOD_GUI))) paste_invite(menu);
    if (key == SDLK_BACKSPACE) line_erase(menu->invite);
    if (key == SDLK_UP) menu->row = (menu->row + rows - 1) % rows;
    if (key == SDLK_DOWN) menu->row = (menu->row + 1) % rows;
    if (key != SDLK_RETURN) return MENU_NONE;
    if (menu->row == ROW_HOST) return MENU_HOST;
    *invite = menu->row == ROW_INVITE ? menu->invite
                                      : menu->shown.found[menu->row - ROW_FIRST_ROOM].invite;
    return **invite ? MENU_JOIN : MENU_NONE;
}

static int get_row_top(int row) {
    return TOP + row * ROW_HEIGHT + (ROW_HEIGHT - GLYPH_HEIGHT) / 2;
}

static void draw_error(const struct canvas *canvas, const char *error) {
    for (int y = get_row_top(ROW_FIRST_ROOM + MENU_ROOMS); *error; y += LINE_HEIGHT) {
        int size = (int)SDL_min(strlen(error), COLUMNS);
        for (int end = size; error[size] && end > 0; end--)
            if (error[end - 1] == ' ') {
                size = end;
                break;
            }
        canvas_print(canvas, LEFT + GLYPH_WIDTH, y, 0xFF7B72FF, "%.*s", size, error);
        error += size;
    }
}

void menu_draw(const struct menu *menu, const struct canvas *canvas) {
    const int x = LEFT + GLYPH_WIDTH, shown_bytes = COLUMNS - (int)sizeof "Join by invite: ";
    const char *tail = menu->invite + SDL_max((int)strlen(menu->invite) - shown_bytes, 0);
    canvas_fill_rect(canvas, (SDL_Rect){0, 0, CANVAS_WIDTH, CANVAS_HEIGHT}, SHADE);
    canvas_draw_text(canvas, (CANVAS_WIDTH - 6 * get_text_width("ARENA")) / 2, 44, 6, GOLD,
                     "ARENA");
    canvas_fill_rect(canvas, (SDL_Rect){LEFT, TOP + menu->row * ROW_HEIGHT, WIDTH, ROW_HEIGHT},
                     0x3FA9F570);
    canvas_print(canvas, x, get_row_top(ROW_HOST), WHITE, "Host a game");
    canvas_print(canvas, x, get_row_top(ROW_INVITE), WHITE, "Join by invite: %s",
                 *tail ? tail : "type it, or paste with Ctrl+V");
    for (int i = 0; i < menu->shown.count; i++) {
        const baton_found *room = &menu->shown.found[i];
        canvas_print(canvas, x, get_row_top(ROW_FIRST_ROOM + i), room->open ? WHITE : GREY,
                     "Join %-32s %2d of %d players %5.0f ms", room->relay, room->players,
                     room->max_players, room->round_trip_ms);
    }
    if (menu->shown.count == 0)
        canvas_print(canvas, x, get_row_top(ROW_FIRST_ROOM), GREY, "Searching the LAN...");
    draw_error(canvas, menu->error);
    canvas_print(canvas, x, MAP_HEIGHT + GLYPH_HEIGHT, GREY,
                 "Up and Down choose, Enter plays, Esc quits");
}
