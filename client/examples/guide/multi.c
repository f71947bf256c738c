/* The same game for four: `multi host RELAY/ROOM`, then `multi join RELAY/ROOM`. */
#include "engine.h"

#include <baton.h>
#include <stdio.h>

struct player {
    int32_t x;
};

static const baton_var player_vars[] = {BATON_VAR(struct player, x, BATON_I32), BATON_END};

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    const baton_options options = {
        .url = argv[2],
        .game = "walk/1",
        .player = {sizeof(struct player), player_vars},
        .max_players = 4,
    };
    baton *net;
    baton_result result =
        strcmp(argv[1], "host") == 0 ? baton_host(&options, &net) : baton_join(&options, &net);

    while (result == BATON_OK && engine_next_frame()) {
        for (baton_event event; baton_poll(net, &event);)
            if (event.type == BATON_EVENT_CLOSED) result = event.reason;

        baton_set_key(net, BATON_SELF, 'a', engine_key_down('a'));
        baton_set_key(net, BATON_SELF, 'd', engine_key_down('d'));

        while (baton_tick(net))
            for (int slot = 0; baton_is_master(net) && slot < baton_slots(net); slot++) {
                const baton_input *input = baton_input_of(net, slot);
                struct player *player = baton_player(net, slot);
                player->x += baton_held(input, 'd') - baton_held(input, 'a');
            }
        baton_flush(net);

        for (int slot = 0; slot < baton_slots(net); slot++) {
            const struct player *player = baton_player(net, slot);
            if (baton_slot_of(net, slot).kind != BATON_EMPTY) engine_draw("[x=%d]", player->x);
        }
    }

    if (result != BATON_OK) fprintf(stderr, "%s\n", baton_error(net));
    baton_close(net);
    return result != BATON_OK;
}
