/* An embedded relay: `lan host` on one machine, `lan join` or `lan list` on another. */
#include "loop.h"

#include <baton_relay.h>
#include <err.h>
#include <stdio.h>

static void run_frame(baton *net) {
    engine_draw("%s ", baton_invite(net));
}

static int host_room(void) {
    baton_relay *relay;
    const baton_result result =
        baton_relay_start(&(baton_relay_options){.discovery = true}, &relay);
    if (result != BATON_OK) errx(1, "%s", baton_result_text(result));

    baton_options options = make_walk_options();
    options.url = baton_relay_url(relay);
    options.listed = true;
    baton *net;
    baton_host(&options, &net);
    const int status = run_game_loop(net, (struct callbacks){.run_frame = run_frame});
    baton_relay_stop(relay);
    return status;
}

static int join_room(void) {
    const baton_options options = make_walk_options(); /* no url: the first open room on the LAN */
    baton *net;
    baton_join(&options, &net);
    return run_game_loop(net, (struct callbacks){0});
}

static int list_rooms(void) {
    baton_search *search;
    if (baton_search_start(&(baton_search_options){.game = "walk/1"}, &search) != BATON_OK)
        return 1;
    for (baton_found found = {0}; found.type != BATON_FOUND_END;) {
        if (!baton_search_poll(search, &found)) baton_search_wait(search, 100);
        else if (found.type == BATON_FOUND_ROOM)
            printf("%d of %d: %s\n", found.players, found.max_players, found.invite);
    }
    baton_search_close(search);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (strcmp(argv[1], "list") == 0) return list_rooms();
    return strcmp(argv[1], "host") == 0 ? host_room() : join_room();
}
