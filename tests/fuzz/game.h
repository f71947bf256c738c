/* A game that uses every variable type and reads all data that the library returns. */
#ifndef TESTS_FUZZ_GAME_H
#define TESTS_FUZZ_GAME_H

#include "tests/sim/sim.h"

enum {
    FUZZ_SYNCHRONISED = 1,
    FUZZ_PREDICTION = 2,
    FUZZ_DEDICATED = 4,
    FUZZ_TCP = 8,
    FUZZ_SPECTATOR = 16, /* declares no layout, so it gets the layout from the network */
    FUZZ_PASSWORD = 32,
    FUZZ_THREAD = 64, /* with an event-driven game, so that the simulator detects busy loops */
    FUZZ_FILL_VIRTUAL = 128, /* on a host */
    FUZZ_OTHER_LAYOUT = 128, /* on a joiner */
    FUZZ_ROOM_QUERY = FUZZ_SPECTATOR | FUZZ_OTHER_LAYOUT
};

/* Returns a world with one relay and 1 ms links, whose members run this game. */
sim_world *fuzz_new_world(void);
/* `ticket` may be NULL. */
sim_member *fuzz_add_member(sim_world *world, bool hosting, uint8_t flags, const char *ticket);
/* Sets every kind of input from these bytes. */
void fuzz_set_input(sim_member *member, bt_span bytes);

#endif
