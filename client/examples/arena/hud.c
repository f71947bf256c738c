/* The HUD: chat log, scores, network graph, and their key bindings. */
#include "hud.h"

#include "controls.h"

enum {
    CHAT_LOG_VISIBLE_MS = 8000,
    LEADERS_SHOWN = 5,
    MARGIN = 4,
    SCORES_WIDTH = 240,
    SCORES_TOP = 70
};

static void edit_chat_line(struct hud *hud, struct match *match, SDL_Keycode key) {
    if (key == SDLK_BACKSPACE) line_erase(hud->input_line);
    if (key == SDLK_RETURN && hud->input_line[0] &&
        chat_send_message(match->net, hud->input_line) != BATON_OK)
        return;
    if (key == SDLK_RETURN || key == SDLK_ESCAPE) hud->typing = false, hud->input_line[0] = '\0';
}

static bool handle_shortcut(struct hud *hud, struct match *match, SDL_Keycode key) {
    switch (key) {
    case SDLK_RETURN:
        hud->typing = true;
        controls_release_keys(match->net);
        break;
    case SDLK_i:
        SDL_SetClipboardText(baton_invite(match->net));
        chat_log_add_line(&match->chat_log, "Copied %s", baton_invite(match->net));
        break;
    case SDLK_g: hud->graph_hidden = !hud->graph_hidden; break;
    case SDLK_l: match_toggle_lag(match); break;
    case SDLK_b: match_add_bot(match); break;
    case SDLK_n: match_remove_bot(match); break;
    case SDLK_p: match_hand_over(match); break;
    default: return false;
    }
    return true;
}

bool hud_handle_event(struct hud *hud, struct match *match, const SDL_Event *event) {
    if (event->type == SDL_TEXTINPUT && hud->typing)
        line_append(hud->input_line, sizeof hud->input_line, event->text.text);
    if (event->type != SDL_KEYDOWN && event->type != SDL_KEYUP) return false;
    const SDL_Keycode key = event->key.keysym.sym;
    if (key == SDLK_TAB) hud->scores_shown = event->type == SDL_KEYDOWN;
    if (event->type == SDL_KEYUP) return false;
    if (!hud->typing) return !event->key.repeat && handle_shortcut(hud, match, key);
    edit_chat_line(hud, match, key);
    return true;
}

/* Fills `slots` with the occupied slots in descending order of kills, and returns their count. */
static int rank_slots(baton *net, int slots[SLOTS]) {
    int count = 0;
    for (int kills = KILLS_TO_WIN; kills >= 0; kills--)
        for (int slot = 0; slot < baton_slots(net); slot++) {
            const struct fighter *fighter = baton_player(net, slot);
            if (fighter->life > 0 && fighter->kills == kills) slots[count++] = slot;
        }
    return count;
}

static void draw_scores(const struct canvas *canvas, baton *net) {
    const int left = (CANVAS_WIDTH - SCORES_WIDTH) / 2, x = left + 2 * MARGIN;
    int slots[SLOTS];
    const int count = rank_slots(net, slots);
    canvas_fill_rect(canvas,
                     (SDL_Rect){left, SCORES_TOP, SCORES_WIDTH, (count + 2) * LINE_HEIGHT + MARGIN},
                     SHADE);
    canvas_print(canvas, x, SCORES_TOP + MARGIN, GREY, "First to %-16d kills deaths", KILLS_TO_WIN);
    for (int i = 0; i < count; i++) {
        const struct fighter *fighter = baton_player(net, slots[i]);
        const int y = SCORES_TOP + 2 * MARGIN + (i + 1) * LINE_HEIGHT;
        const char *note = slots[i] == baton_status_of(net).master_slot ? "master" : "";
        if (baton_slot_of(net, slots[i]).interrupted) note = "away";
        canvas_print(canvas, x, y, get_slot_colour(slots[i]), "%.17s",
                     get_player_name(net, slots[i]).text);
        canvas_print(canvas, x + 18 * GLYPH_WIDTH, y, WHITE, "%-7s %5d %6d", note, fighter->kills,
                     fighter->deaths);
    }
}

static void draw_headline(const struct canvas *canvas, uint32_t colour, const char *text) {
    canvas_draw_text(canvas, CANVAS_WIDTH / 2 - get_text_width(text), SCORES_TOP - 3 * LINE_HEIGHT,
                     2, colour, text);
}

static void draw_bar(const struct canvas *canvas, baton *net) {
    const int top = MAP_HEIGHT + 3;
    int slots[SLOTS];
    const int count = rank_slots(net, slots);
    canvas_fill_rect(canvas, (SDL_Rect){0, MAP_HEIGHT, CANVAS_WIDTH, CANVAS_HEIGHT - MAP_HEIGHT},
                     0x10121CFF);
    for (int i = 0; i < SDL_min(count, LEADERS_SHOWN); i++) {
        const struct fighter *fighter = baton_player(net, slots[i]);
        canvas_print(canvas, MARGIN + i * 15 * GLYPH_WIDTH, top, get_slot_colour(slots[i]),
                     "%.10s: %d", get_player_name(net, slots[i]).text, fighter->kills);
    }
    if (count > 0)
        canvas_print(canvas, CANVAS_WIDTH - 23 * GLYPH_WIDTH, top, WHITE, "Master: %.14s",
                     get_player_name(net, baton_status_of(net).master_slot).text);
    canvas_print(
        canvas, MARGIN, top + LINE_HEIGHT, GREY,
        "WASD+mouse  E beam  Enter chat  Tab scores  I invite  G graph  L lag  Esc leave  %s",
        baton_is_master(net) ? "B/N bots  P hand over" : "");
}

static void draw_chat_log(struct hud *hud, const struct canvas *canvas,
                          const struct chat_log *chat_log, uint64_t now_ms) {
    const int x = TILE + MARGIN, top = MAP_HEIGHT - TILE - CHAT_LOG_LINES * LINE_HEIGHT;
    if (hud->chat_line_count != chat_log->count)
        hud->chat_line_count = chat_log->count, hud->last_chat_ms = now_ms;
    if (!hud->typing && now_ms - hud->last_chat_ms > CHAT_LOG_VISIBLE_MS) return;
    for (int i = 0; i < CHAT_LOG_LINES; i++) {
        const char *line = chat_log->lines[i];
        const int y = top + i * LINE_HEIGHT;
        if (line[0])
            canvas_fill_rect(canvas,
                             (SDL_Rect){x - 2, y - 1, get_text_width(line) + 3, LINE_HEIGHT},
                             0x0B0D1690);
        canvas_draw_text(canvas, x, y, 1, i == CHAT_LOG_LINES - 1 ? WHITE : GREY, line);
    }
    if (hud->typing)
        canvas_print(canvas, x, MAP_HEIGHT - TILE + MARGIN, GOLD, "Say: %s_", hud->input_line);
}

void hud_draw_back(struct hud *hud, const struct canvas *canvas, const struct match *match) {
    const uint64_t now_ms = SDL_GetTicks64();
    graph_sample(&hud->graph, match->net, now_ms);
    if (!hud->graph_hidden) graph_draw(&hud->graph, canvas, match->net);
    draw_chat_log(hud, canvas, &match->chat_log, now_ms);
}

void hud_draw_front(const struct hud *hud, const struct canvas *canvas, baton *net) {
    const struct world *world = baton_common(net);
    const baton_status status = baton_status_of(net);
    char victory[sizeof(struct name) + sizeof " wins!"];
    SDL_snprintf(victory, sizeof victory, "%s wins!", get_player_name(net, world->winner).text);

    draw_bar(canvas, net);
    if (hud->scores_shown || world->victory_ticks > 0) draw_scores(canvas, net);
    if (status.phase == BATON_CONNECTING) draw_headline(canvas, WHITE, "Connecting...");
    else if (status.interrupted) draw_headline(canvas, WHITE, "Reconnecting...");
    else if (world->victory_ticks > 0) draw_headline(canvas, GOLD, victory);
}
