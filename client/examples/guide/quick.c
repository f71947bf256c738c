/* Quick match with properties: run `quick RELAY SKIN [TOKEN]` once for each player. */
#include "loop.h"

static void handle_event(baton *net, const baton_event *event) {
    if (event->type != BATON_EVENT_JOINED || !baton_is_master(net)) return;
    baton_set_room_property(net, "map", "meadow");
    baton_set_player_property(net, event->slot, "team", event->slot % 2 ? "blue" : "red");
}

static void run_frame(baton *net) {
    const char *map = baton_get_room_property(net, "map");
    engine_draw("%s ", map ? map : "...");
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const char *team = baton_get_player_property(net, slot, "team");
        const char *skin = baton_get_player_property(net, slot, "skin");
        if (team && skin) engine_draw("(%s %s) ", team, skin[0] == 'f' ? "fox" : "owl");
    }
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    const baton_property skin[] = {{"skin", argv[2]}, {0}};
    const baton_extra_options extra = {.size = sizeof extra, .player_properties = skin};
    baton_options options = make_walk_options();
    options.url = argv[1];
    options.match_key = "casual";
    options.can_lead = true;
    options.auth_token = argv[3]; /* NULL if there is none */
    options.extra = &extra;
    baton *net;
    baton_join_or_host(&options, &net);
    return run_game_loop(net,
                         (struct callbacks){.handle_event = handle_event, .run_frame = run_frame});
}
