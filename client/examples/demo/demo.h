/* The demo: a circles match with child processes that the player can kill. */
#ifndef DEMO_H
#define DEMO_H

#include "../circles/circles.h"
#include "child_processes.h"

struct demo {
    struct children children;
    struct game game;
};

/* Runs one frame and restarts killed bots. Returns false once the room is closed. */
bool demo_run_frame(struct demo *demo);
/* Returns false if the master's process is not running. */
bool demo_kill_master(struct demo *demo);
void demo_kill_relay(struct demo *demo);

/* Runs the demo without a terminal. Returns true if every check passed. */
bool script_run(struct demo *demo);

#endif
