/* Predicted projectiles: "f" throws a ball, which appears at once and whose sound plays once. */
#include "loop.h"

#include <stdio.h>

enum { BALLS = 4, BALL_SPEED = 3, BALL_TICKS = 60 };

struct ball {
    float x;
    uint8_t ticks_left, serial;
};

struct thrower {
    struct ball balls[BALLS];
    uint8_t throw_count;
};

static const baton_var ball_vars[] = {BATON_VAR(struct ball, x, BATON_F32 | BATON_LINEAR),
                                      BATON_VAR(struct ball, ticks_left, BATON_U8),
                                      BATON_VAR(struct ball, serial, BATON_U8 | BATON_JUMP),
                                      BATON_END};
static const baton_var thrower_vars[] = {BATON_STRUCT_ARRAY(struct thrower, balls, ball_vars),
                                         BATON_VAR(struct thrower, throw_count, BATON_U8),
                                         BATON_END};

static void step_game(const baton_step *step) {
    for (int slot = 0; slot < step->slots; slot++) {
        struct thrower *thrower = step->players[slot];
        if (!step->inputs[slot]) continue;
        for (struct ball *ball = thrower->balls; ball < thrower->balls + BALLS; ball++)
            if (ball->ticks_left > 0) ball->x += BALL_SPEED, ball->ticks_left--;

        if (!baton_pressed(step->inputs[slot], 'f')) continue;
        struct ball *ball = &thrower->balls[thrower->throw_count++ % BALLS];
        *ball = (struct ball){.ticks_left = BALL_TICKS, .serial = (uint8_t)(ball->serial + 1)};
        if (slot == step->local_slot && !step->is_replay) puts("whoosh");
    }
}

static void draw_frame(baton *net) {
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct thrower *thrower = baton_view_player(net, slot);
        if (baton_slot_of(net, slot).kind == BATON_EMPTY) continue;
        engine_draw("[");
        for (const struct ball *ball = thrower->balls; ball < thrower->balls + BALLS; ball++)
            if (ball->ticks_left > 0) engine_draw("ball=%.0f ", ball->x);
        engine_draw("]");
    }
}

int main(int argc, char **argv) {
    const baton_options options = {.game = "projectiles/1",
                                   .player = {sizeof(struct thrower), thrower_vars},
                                   .predict = step_game};
    return run_predicted_loop(host_or_join(argc, argv, options), draw_frame);
}
