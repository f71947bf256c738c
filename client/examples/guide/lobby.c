/* A race with a lobby: `r` marks a player ready, bots fill up to three runners, then a rematch. */
#include "loop.h"

enum { START_LINE = 100, FINISH_LINE = 160 };

struct race {
    uint16_t round;
};

struct choice {
    uint16_t ready_for; /* a round number, so that readiness expires with the round */
};

static const baton_var race_vars[] = {BATON_VAR(struct race, round, BATON_U16), BATON_END};
static const baton_var choice_vars[] = {BATON_VAR(struct choice, ready_for, BATON_U16), BATON_END};

static void run_frame(baton *net) {
    const struct race *race = baton_common(net);
    const struct choice ready = {(uint16_t)(race->round + 1)};
    if (engine_key_pressed('r')) baton_set_vars(net, BATON_SELF, &ready);
    if (baton_status_of(net).phase == BATON_PLAYING) engine_draw("round %d ", race->round);
    else engine_draw("lobby %d ", race->round);
}

static bool is_everyone_ready(baton *net) {
    const struct race *race = baton_common(net);
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct choice *choice = baton_input_of(net, slot)->vars;
        if (baton_slot_of(net, slot).kind == BATON_HUMAN && choice->ready_for != race->round + 1)
            return false;
    }
    return true;
}

static void run_tick(baton *net) {
    const bool racing = baton_status_of(net).phase == BATON_PLAYING;
    if (!racing && is_everyone_ready(net)) baton_start(net);
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct player *player = baton_player(net, slot);
        if (baton_slot_of(net, slot).kind == BATON_VIRTUAL) baton_set_key(net, slot, 'd', racing);
        if (racing && player->x >= FINISH_LINE) baton_return_to_lobby(net);
    }
}

static void handle_event(baton *net, const baton_event *event) {
    if (event->type != BATON_EVENT_STARTED || !baton_is_master(net)) return;
    struct race *race = baton_common(net);
    race->round++;
    for (int slot = 0; slot < baton_slots(net); slot++) {
        struct player *player = baton_player(net, slot);
        if (baton_slot_of(net, slot).kind != BATON_EMPTY) player->x = START_LINE;
    }
}

int main(int argc, char **argv) {
    baton_options options = make_walk_options();
    options.common = (baton_block){sizeof(struct race), race_vars};
    options.input = (baton_block){sizeof(struct choice), choice_vars};
    options.min_players = 3;
    options.fill_virtual = true;
    options.manual_start = true;
    options.late_join = true;
    return run_game_loop(host_or_join(argc, argv, options),
                         (struct callbacks){handle_event, run_frame, run_tick});
}
