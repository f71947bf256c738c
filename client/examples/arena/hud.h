/* The HUD: chat log, scores, network graph, and their key bindings. */
#ifndef HUD_H
#define HUD_H

#include "graph.h"
#include "match.h"

struct hud {
    struct graph graph;
    bool graph_hidden, scores_shown, typing;
    char input_line[CHAT_BYTES];
    unsigned chat_line_count;
    uint64_t last_chat_ms;
};

/* Returns true if the HUD consumed the event. */
bool hud_handle_event(struct hud *hud, struct match *match, const SDL_Event *event);
/* The graph and the chat log are drawn behind the fighters, so that they hide none. */
void hud_draw_back(struct hud *hud, const struct canvas *canvas, const struct match *match);
void hud_draw_front(const struct hud *hud, const struct canvas *canvas, baton *net);

#endif
