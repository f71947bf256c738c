/* The AI of arena's virtual players. It is stateless and uses the same input calls as a human. */
#include "world.h"

#include <math.h>

enum {
    DECISION_INTERVAL_TICKS = 10,
    VIEW_RANGE_PIXELS = 200,
    MIN_DISTANCE_PIXELS = 90,
    BEAM_INTERVAL_DECISIONS = 5,
    LOOKAHEAD_PIXELS = 18,
    MAX_TURNS = 8
};

static const float eighth_turn = 0.7853982F;

static const struct fighter *find_nearest_enemy(baton *net, const struct fighter *self) {
    const struct fighter *enemy = NULL;
    float nearest = INFINITY;
    for (int slot = 0; slot < SLOTS; slot++) {
        const struct fighter *other = baton_player(net, slot);
        const float distance = hypotf(other->x - self->x, other->y - self->y);
        if (other != self && other->health > 0 && distance < nearest)
            enemy = other, nearest = distance;
    }
    return enemy;
}

/* Moves at `angle`, turning towards `side` until no wall blocks the path. */
static void move_towards(baton *net, int slot, struct point from, float angle, float side) {
    for (int turn = 0; turn < MAX_TURNS; turn++) {
        const struct point ahead = {from.x + cosf(angle) * LOOKAHEAD_PIXELS,
                                    from.y + sinf(angle) * LOOKAHEAD_PIXELS};
        if (map_has_clear_line(from, ahead)) break;
        angle += side * eighth_turn;
    }
    baton_set_axis(net, slot, AXIS_MOVE_X, (int)(cosf(angle) * INT16_MAX));
    baton_set_axis(net, slot, AXIS_MOVE_Y, (int)(sinf(angle) * INT16_MAX));
}

void bot_set_input(baton *net, int slot) {
    const uint32_t tick = baton_state_tick(net) + 37 * (uint32_t)slot; /* staggers the bots */
    if (tick % DECISION_INTERVAL_TICKS != 0) return;

    const struct fighter *self = baton_player(net, slot), *enemy = find_nearest_enemy(net, self);
    const struct point position = {self->x, self->y};
    const struct point target = enemy ? (struct point){enemy->x, enemy->y}
                                      : (struct point){MAP_WIDTH / 2.0F, MAP_HEIGHT / 2.0F};
    const float distance = hypotf(target.x - position.x, target.y - position.y);
    const bool in_sight =
        enemy && distance < VIEW_RANGE_PIXELS && map_has_clear_line(position, target);
    const float side = tick / (2 * TICK_RATE_HZ) % 2 ? 1 : -1;
    const float circling =
        in_sight && distance < MIN_DISTANCE_PIXELS ? 2 * eighth_turn : 0.4F * eighth_turn;

    move_towards(net, slot, position,
                 atan2f(target.y - position.y, target.x - position.x) + side * circling, side);
    baton_set_mouse(net, slot, (int)target.x, (int)target.y, true);
    baton_set_key(net, slot, KEY_FIRE, in_sight);
    baton_set_key(net, slot, KEY_BEAM,
                  in_sight && tick / DECISION_INTERVAL_TICKS % BEAM_INTERVAL_DECISIONS == 0);
}
