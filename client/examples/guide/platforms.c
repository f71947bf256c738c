/* A moving platform that carries the players, who cannot walk through each other. */
#include "loop.h"

#include <math.h>

enum { BODY_WIDTH = 10, TRIP_TICKS = 120 };

struct body {
    float x;
};

struct level {
    struct body platform;
    uint16_t elapsed_ticks;
};

static const baton_var body_vars[] = {BATON_VAR(struct body, x, BATON_F32 | BATON_LINEAR),
                                      BATON_END};
static const baton_var level_vars[] = {BATON_STRUCT(struct level, platform, body_vars),
                                       BATON_VAR(struct level, elapsed_ticks, BATON_U16),
                                       BATON_END};

static void walk(const baton_step *step, int slot, float distance) {
    struct body *body = step->players[slot];
    for (int other = 0; other < step->slots; other++) {
        const float gap = ((const struct body *)step->players[other])->x - body->x;
        if (step->occupied[other] && gap * distance > 0 && fabsf(gap - distance) < BODY_WIDTH)
            return;
    }
    body->x += distance;
}

static void step_game(const baton_step *step) {
    struct level *level = step->common;
    const float speed = level->elapsed_ticks < TRIP_TICKS ? 1 : -1;
    if (++level->elapsed_ticks == 2 * TRIP_TICKS) level->elapsed_ticks = 0;
    level->platform.x += speed;
    for (int slot = 0; slot < step->slots; slot++)
        if (step->occupied[slot]) ((struct body *)step->players[slot])->x += speed;

    for (int slot = 0; slot < step->slots; slot++) {
        const baton_input *input = step->inputs[slot];
        if (input) walk(step, slot, (float)(baton_held(input, 'd') - baton_held(input, 'a')));
    }
}

/* Prints each player's position on the platform. */
static void draw_frame(baton *net) {
    const struct level *level = baton_view_common(net);
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct body *body = baton_view_player(net, slot);
        if (baton_slot_of(net, slot).kind != BATON_EMPTY)
            engine_draw("[x=%.0f]", body->x - level->platform.x);
    }
    if (baton_slots(net) > 0) engine_draw(" platform=%.0f", level->platform.x);
}

int main(int argc, char **argv) {
    const baton_options options = {.game = "platforms/1",
                                   .player = {sizeof(struct body), body_vars},
                                   .common = {sizeof(struct level), level_vars},
                                   .predict = step_game};
    return run_predicted_loop(host_or_join(argc, argv, options), draw_frame);
}
