/* The multiplayer game as a single-player game, with no network. */
#include "loop.h"

#include <baton_relay.h>
#include <err.h>

int main(void) {
    baton_relay *relay;
    const baton_result result =
        baton_relay_start(&(baton_relay_options){.in_memory = true}, &relay);
    if (result != BATON_OK) errx(1, "%s", baton_result_text(result));

    baton_options options = make_walk_options();
    options.extra = &(baton_extra_options){.size = sizeof(baton_extra_options), .relay = relay};
    baton *net;
    baton_host(&options, &net);
    const int status = run_game_loop(net, (struct callbacks){0});
    baton_relay_stop(relay);
    return status;
}
