/* A game's own test: one minute of a 16-player match under latency and loss, in virtual time. */
#include "loop.h"

#include <baton_relay.h>
#include <err.h>
#include <stdio.h>

enum { PLAYERS = 16, FRAMES_PER_S = 60, MATCH_S = 60, TAP_INTERVAL_FRAMES = 20 };

static baton_relay *relay;
static baton *members[PLAYERS];

static void run_frame(baton *net) {
    while (baton_poll(net, NULL)) continue;
    while (baton_tick(net))
        for (int slot = 0; baton_is_master(net) && slot < PLAYERS; slot++) {
            struct player *player = baton_player(net, slot);
            player->x += baton_pressed(baton_input_of(net, slot), 'd');
        }
    baton_flush(net);
}

static void run_frames(int frame_count) {
    for (int frame = 0; frame < frame_count; frame++) {
        for (int i = 0; i < PLAYERS; i++) run_frame(members[i]);
        baton_relay_advance_time(relay, 1000000 / FRAMES_PER_S);
    }
}

int main(void) {
    baton_relay_start(&(baton_relay_options){.in_memory = true, .seed = 1}, &relay);
    baton_relay_advance_time(relay, 0); /* selects virtual time */

    baton_options options = make_walk_options();
    options.room = "TEST";
    options.max_players = PLAYERS;
    options.extra = &(baton_extra_options){.size = sizeof(baton_extra_options), .relay = relay};
    for (int i = 0; i < PLAYERS; i++) {
        (i == 0 ? baton_host : baton_join)(&options, &members[i]);
        baton_simulate(members[i], 40, 10, 0.05F);
        run_frames(2 * FRAMES_PER_S);
    }

    const int tap_count = MATCH_S * FRAMES_PER_S / TAP_INTERVAL_FRAMES;
    for (int tap = 0; tap < 2 * tap_count; tap++) {
        for (int i = 0; i < PLAYERS; i++) baton_set_key(members[i], BATON_SELF, 'd', tap % 2 == 0);
        run_frames(TAP_INTERVAL_FRAMES / 2);
    }
    run_frames(FRAMES_PER_S);

    for (int i = 0; i < PLAYERS; i++) {
        const struct player *player = baton_player(members[i], BATON_SELF);
        if (player->x != tap_count) errx(1, "x is %d, expected %d", player->x, tap_count);
    }
    puts("passed");
    baton_relay_stop(relay);
    for (int i = 0; i < PLAYERS; i++) baton_close(members[i]);
}
