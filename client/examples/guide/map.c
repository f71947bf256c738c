/* A map too large for the state, which each player fetches before it spawns. */
#include "loop.h"

enum { MESSAGE_MAP = 1, MAP_CHANNEL = 1, MAP_TIMEOUT_MS = 10000, SPAWN_X = 100 };

struct progress {
    bool has_map;
};

static const baton_var progress_vars[] = {BATON_VAR(struct progress, has_map, BATON_BOOL),
                                          BATON_END};

static uint8_t map[100000];
static struct progress progress;

static void make_map(void) {
    for (size_t i = 0; i < sizeof map; i++) map[i] = (uint8_t)(i % 251);
    progress.has_map = true;
}

static void request_map(baton *net) {
    const baton_message request = {.to = BATON_MASTER, .type = MESSAGE_MAP};
    baton_request(net, &request, MAP_TIMEOUT_MS, NULL);
}

static void send_map(baton *net, const baton_event *request) {
    const baton_message reply = {.to = request->player_id,
                                 .type = MESSAGE_MAP,
                                 .channel = MAP_CHANNEL,
                                 .data = map,
                                 .size = sizeof map};
    baton_reply(net, request->id, &reply); /* if the queue is full, the player retries */
}

static void handle_event(baton *net, const baton_event *event) {
    switch (event->type) {
    case BATON_EVENT_CONNECTED:
        if (baton_is_master(net)) make_map();
        else request_map(net);
        break;
    case BATON_EVENT_MESSAGE:
        if (event->message.type == MESSAGE_MAP && progress.has_map) send_map(net, event);
        break;
    case BATON_EVENT_REPLY:
        progress.has_map = event->reason == BATON_OK && event->message.size == sizeof map;
        if (progress.has_map) memcpy(map, event->message.data, sizeof map);
        else request_map(net);
        break;
    default: break;
    }
    baton_set_vars(net, BATON_SELF, &progress);
}

static void run_tick(baton *net) {
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct progress *player_progress = baton_input_of(net, slot)->vars;
        struct player *player = baton_player(net, slot);
        if (!player_progress->has_map) player->x = 0; /* off the map */
        else if (player->x < SPAWN_X) player->x = SPAWN_X;
    }
}

static void run_frame(baton *net) {
    unsigned sum = 0;
    for (size_t i = 0; i < sizeof map; i++) sum += map[i];
    if (baton_slots(net) > 0) engine_draw("map %u ", sum);
}

int main(int argc, char **argv) {
    baton_options options = make_walk_options();
    options.input = (baton_block){sizeof(struct progress), progress_vars};
    return run_game_loop(host_or_join(argc, argv, options),
                         (struct callbacks){handle_event, run_frame, run_tick});
}
