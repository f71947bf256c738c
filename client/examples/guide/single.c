/* The guide's game before Baton: one player walks along a line. */
#include "engine.h"

struct player {
    int x;
};

int main(void) {
    struct player player = {0};
    while (engine_next_frame()) {
        player.x += engine_key_down('d') - engine_key_down('a');
        engine_draw("[x=%d]", player.x);
    }
}
