/* The networking of arena, except LAN search: state layout, room options and frame loop. */
#ifndef MATCH_H
#define MATCH_H

#include "../chat_log.h"
#include "baton_relay.h"
#include "world.h"

#define ARENA_GAME "arena/2"

struct match {
    baton *net;         /* NULL outside a match */
    baton_relay *relay; /* NULL unless this process runs the relay */
    struct chat_log chat_log;
    bool lagging;
};

/* If `url` is NULL, starts an embedded relay and lists the room on the LAN. Call match_leave even
 * after a failure. */
baton_result match_host(struct match *match, const char *name, const char *url);
baton_result match_join(struct match *match, const char *name, const char *url);
void match_leave(struct match *match);
/* Call after setting input. Returns false once the room is closed. */
bool match_run_frame(struct match *match);

/* These report their result in the chat log. */
void match_add_bot(struct match *match);
void match_remove_bot(struct match *match);
void match_hand_over(struct match *match);
void match_toggle_lag(struct match *match);

#endif
