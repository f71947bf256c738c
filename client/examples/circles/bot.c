/* The AI for the master's virtual players, and for the local player when there is no terminal. */
#include "circles.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

enum { DECISION_INTERVAL_TICKS = 8 /* reaction time, so that humans can win */ };

/* The offset to the nearest target found so far. */
struct target {
    int dx, dy, distance;
};

static void update_target(struct target *target, int dx, int dy) {
    const int distance = abs(dx) + abs(dy);
    if (distance < target->distance) *target = (struct target){dx, dy, distance};
}

enum heading bot_choose_heading(baton *net, int slot) {
    const struct world *world = baton_common(net);
    const struct circle *self = baton_player(net, slot);
    if ((world->ticks + (unsigned)slot) % DECISION_INTERVAL_TICKS != 0) return NO_TAP;

    struct target target = {.distance = INT_MAX};
    for (int i = 0; i < DOTS; i++)
        update_target(&target, world->dots[i].x - self->x, world->dots[i].y - self->y);
    for (int i = 0; i < SLOTS; i++) {
        const struct circle *other = baton_player(net, i);
        if (rules_can_eat(self, other))
            update_target(&target, other->x - self->x, other->y - self->y);
        if (rules_can_eat(other, self))
            update_target(&target, self->x - other->x, self->y - other->y);
    }

    enum heading heading = target.dy > 0 ? SOUTH : NORTH;
    if (abs(target.dx) > abs(target.dy)) heading = target.dx > 0 ? EAST : WEST;
    if (baton_status_of(net).phase != BATON_PLAYING || world->decided) heading = STOP;
    return heading == self->heading ? NO_TAP : heading;
}

void bot_set_input(struct game *game) {
    const baton_status status = baton_status_of(game->net);
    const struct world *world = baton_common(game->net);
    struct controls *controls = &game->controls;
    if (status.slot < 0) return;

    controls->tap = bot_choose_heading(game->net, status.slot);
    const uint16_t next_round = (uint16_t)(world->round + 1);
    if (status.phase == BATON_LOBBY && status.players > 1 &&
        controls->choice.ready_for != next_round) {
        controls->choice.ready_for = next_round;
        snprintf(controls->chat, sizeof controls->chat, "Ready for round %d", next_round);
    }
}
