/* The loop of multi.c with callbacks, so that later chapters show only what they add. */
#include "loop.h"

#include <err.h>

enum { SIMULATED_DELAY_MS = 37 /* on each of the four hops */ };

baton_options make_walk_options(void) {
    static const baton_var vars[] = {BATON_VAR(struct player, x, BATON_I32), BATON_END};
    return (baton_options){
        .game = "walk/1", .player = {sizeof(struct player), vars}, .max_players = 4};
}

baton *host_or_join(int argc, char **argv, baton_options options) {
    if (argc != 3) errx(2, "expected the arguments host|join RELAY/ROOM");
    baton *net;
    options.url = argv[2];
    if (strcmp(argv[1], "host") == 0) baton_host(&options, &net);
    else baton_join(&options, &net);
    return net;
}

static void move_player(baton *net, int slot) {
    const baton_input *input = baton_input_of(net, slot);
    ((struct player *)baton_player(net, slot))->x +=
        baton_held(input, 'd') - baton_held(input, 'a');
}

static void draw_player(baton *net, int slot) {
    const baton_kind kind = baton_slot_of(net, slot).kind;
    const struct player *player = baton_player(net, slot);
    if (kind != BATON_EMPTY)
        engine_draw("[%sx=%d]", kind == BATON_VIRTUAL ? "bot " : "", player->x);
}

static void set_keys(baton *net) {
    for (int key = 'a'; key <= 'z'; key++)
        baton_set_key(net, BATON_SELF, key, engine_key_down(key));
}

static int close_game(baton *net) {
    const bool failed = baton_error(net)[0];
    if (failed) warnx("%s", baton_error(net));
    baton_close(net);
    return failed;
}

int run_game_loop(baton *net, struct callbacks callbacks) {
    while (baton_status_of(net).phase != BATON_CLOSED && engine_next_frame()) {
        for (baton_event event; baton_poll(net, &event);)
            if (callbacks.handle_event) callbacks.handle_event(net, &event);
        set_keys(net);
        if (callbacks.run_frame) callbacks.run_frame(net);
        while (baton_tick(net)) {
            if (!baton_is_master(net)) continue;
            for (int slot = 0; slot < baton_slots(net); slot++) move_player(net, slot);
            if (callbacks.run_tick) callbacks.run_tick(net);
        }
        baton_flush(net);
        for (int slot = 0; slot < baton_slots(net); slot++) draw_player(net, slot);
    }
    return close_game(net);
}

int run_predicted_loop(baton *net, void (*draw_frame)(baton *net)) {
    baton_simulate(net, SIMULATED_DELAY_MS, 0, 0);
    while (!baton_error(net)[0] && engine_next_frame()) {
        for (baton_event event; baton_poll(net, &event);) continue;
        set_keys(net);
        while (baton_tick(net)) baton_run_step(net);
        baton_flush(net);
        draw_frame(net);
    }
    return close_game(net);
}
