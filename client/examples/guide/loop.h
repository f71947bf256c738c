/* The loop of multi.c with callbacks, so that later chapters show only what they add. */
#ifndef LOOP_H
#define LOOP_H

#include "engine.h"

#include <baton.h>

struct player {
    int32_t x;
};

/* Any of these may be NULL. */
struct callbacks {
    void (*handle_event)(baton *net, const baton_event *event);
    void (*run_frame)(baton *net); /* before the ticks: sets input, and draws */
    void (*run_tick)(baton *net);  /* each tick at the master, after movement */
};

baton_options make_walk_options(void);
/* Hosts or joins, according to argv[1]. */
baton *host_or_join(int argc, char **argv, baton_options options);
/* Plays until the input ends or the room closes. Closes the handle, and returns an exit status. */
int run_game_loop(baton *net, struct callbacks callbacks);
/* The same for a game with options.predict, at a simulated round trip of 150 ms. */
int run_predicted_loop(baton *net, void (*draw_frame)(baton *net));

#endif
