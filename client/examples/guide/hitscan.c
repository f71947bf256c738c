/* A hitscan weapon with lag compensation: "f" shoots at the other player, where it is drawn. */
#include "loop.h"

#include <math.h>

enum { HIT_RADIUS = 2 };

struct runner {
    float x;
    uint16_t hits;
};

static const baton_var runner_vars[] = {BATON_VAR(struct runner, x, BATON_F32 | BATON_LINEAR),
                                        BATON_VAR(struct runner, hits, BATON_U16), BATON_END};

static void shoot(const baton_step *step, int shooter_slot, float aim_x) {
    struct runner *shooter = step->players[shooter_slot];
    for (int slot = 0; slot < step->slots; slot++) {
        const struct runner *seen = baton_rewind_player(step->net, shooter_slot, slot);
        if (slot != shooter_slot && step->occupied[slot] && fabsf(seen->x - aim_x) <= HIT_RADIUS)
            shooter->hits++;
    }
}

static void step_game(const baton_step *step) {
    for (int slot = 0; slot < step->slots; slot++) {
        const baton_input *input = step->inputs[slot];
        struct runner *runner = step->players[slot];
        if (!input) continue;
        runner->x += (float)(baton_held(input, 'd') - baton_held(input, 'a'));
        if (step->net && baton_pressed(input, BATON_BUTTON(0))) shoot(step, slot, input->mouse_x);
    }
}

static void draw_frame(baton *net) {
    for (int slot = 0; slot < baton_slots(net); slot++) {
        const struct runner *runner = baton_view_player(net, slot);
        if (baton_slot_of(net, slot).kind == BATON_EMPTY) continue;
        engine_draw("[x=%.0f hits=%d]", runner->x, runner->hits);
        if (slot != baton_status_of(net).slot)
            baton_set_mouse(net, BATON_SELF, (int)runner->x, 0, true);
    }
    baton_set_key(net, BATON_SELF, BATON_BUTTON(0), engine_key_down('f'));
}

int main(int argc, char **argv) {
    const baton_options options = {
        .game = "hitscan/1", .player = {sizeof(struct runner), runner_vars}, .predict = step_game};
    return run_predicted_loop(host_or_join(argc, argv, options), draw_frame);
}
