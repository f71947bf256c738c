/* The authoritative simulation of circles, run by the master. All its data is in the state. */
#include "circles.h"

#include <stdio.h>

enum {
    INITIAL_RADIUS = 50,
    MAX_RADIUS = 200,
    GROWTH_BY_DOT = 2,
    GROWTH_BY_CIRCLE = 15,
    EATING_MARGIN = 10, /* of radius */
    MAX_SPEED = 14,     /* per tick; large circles are slower */
    ROUND_SECONDS = 30,
    RESULT_DISPLAY_TICKS = 2 * TICK_RATE_HZ
};

static int16_t next_random(struct world *world, uint32_t bound) {
    world->dice = world->dice * 1664525 + 1013904223;
    return (int16_t)((world->dice >> 8) % bound);
}

static int clamp(int value, int low, int high) {
    return value < low ? low : value > high ? high : value;
}

static bool covers_point(const struct circle *circle, int x, int y) {
    const int64_t dx = x - circle->x, dy = y - circle->y, radius = circle->radius;
    return dx * dx + dy * dy < radius * radius;
}

static void grow_circle(struct circle *circle, int amount) {
    circle->radius = (uint8_t)clamp(circle->radius + amount, 0, MAX_RADIUS);
}

static void place_dot(struct world *world, struct dot *dot) {
    dot->x = next_random(world, FIELD_WIDTH);
    dot->y = next_random(world, FIELD_HEIGHT);
}

/* Spawn points form two rows of four. */
static void place_circle(struct circle *circle, int slot) {
    circle->placed = true;
    circle->x = (int16_t)(FIELD_WIDTH * (2 * (slot % 4) + 1) / 8);
    circle->y = (int16_t)(FIELD_HEIGHT * (2 * (slot / 4) + 1) / 4);
    circle->radius = INITIAL_RADIUS;
    circle->heading = STOP;
}

static void move_circle(struct circle *circle) {
    const int speed = MAX_SPEED - circle->radius / 30;
    const int dx = (circle->heading == EAST) - (circle->heading == WEST);
    const int dy = (circle->heading == SOUTH) - (circle->heading == NORTH);
    circle->x = (int16_t)clamp(circle->x + dx * speed, 0, FIELD_WIDTH - 1);
    circle->y = (int16_t)clamp(circle->y + dy * speed, 0, FIELD_HEIGHT - 1);
}

/* Used for local, remote and virtual players. */
static void apply_input(struct circle *circle, const baton_input *input, int slot, int round) {
    const struct choice *choice = input->vars;
    circle->colour = (uint8_t)((slot + choice->colour) % COLOURS);
    circle->ready = choice->ready_for == round + 1;
    for (int key = 0; key < HEADINGS; key++)
        if (baton_pressed(input, key)) circle->heading = (uint8_t)key;
    move_circle(circle);
}

bool rules_can_eat(const struct circle *eater, const struct circle *eaten) {
    return eaten->radius > 0 && eater->radius >= eaten->radius + EATING_MARGIN;
}

static void resolve_collisions(baton *net, struct world *world, struct circle *circle) {
    for (struct dot *dot = world->dots; dot < world->dots + DOTS; dot++) {
        if (!covers_point(circle, dot->x, dot->y)) continue;
        grow_circle(circle, GROWTH_BY_DOT);
        circle->dots_eaten++;
        place_dot(world, dot);
    }
    for (int slot = 0; slot < SLOTS; slot++) {
        struct circle *other = baton_player(net, slot);
        if (!rules_can_eat(circle, other) || !covers_point(circle, other->x, other->y)) continue;
        grow_circle(circle, GROWTH_BY_CIRCLE);
        other->radius = 0;
        baton_set_alive(net, slot, false);
    }
}

static void step_lobby(baton *net, struct world *world) {
    int humans = 0, ready = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        struct circle *circle = baton_player(net, slot);
        const baton_slot slot_info = baton_slot_of(net, slot);
        if (circle->placed) circle->radius = INITIAL_RADIUS;
        if (slot_info.kind != BATON_HUMAN || slot_info.interrupted) continue;
        humans++;
        ready += circle->ready;
    }
    snprintf(world->banner, sizeof world->banner, "Lobby: %d of %d ready", ready, humans);
    if (ready == humans) baton_start(net);
}

static void step_round(baton *net, struct world *world) {
    int alive_count = 0, alive_human_count = 0, largest = 0, leader = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        struct circle *circle = baton_player(net, slot);
        const baton_slot slot_info = baton_slot_of(net, slot);
        if (!slot_info.alive) circle->radius = 0; /* the player may have given up */
        if (circle->radius == 0) continue;
        resolve_collisions(net, world, circle);
        alive_count++;
        alive_human_count += slot_info.kind == BATON_HUMAN;
        if (circle->radius > largest) leader = slot, largest = circle->radius;
    }
    const struct name name = get_player_name(net, leader);
    world->decided = world->ticks_left == 0 || alive_count < 2 || alive_human_count == 0;
    if (world->decided) {
        snprintf(world->banner, sizeof world->banner, "%s wins round %d!", name.text, world->round);
        world->ticks_left = RESULT_DISPLAY_TICKS;
    } else {
        snprintf(world->banner, sizeof world->banner, "Round %d: %s leads, %u s left", world->round,
                 name.text, (uint16_t)(world->ticks_left / TICK_RATE_HZ + 1));
    }
}

void rules_start_round(baton *net) {
    struct world *world = baton_common(net);
    world->round++;
    world->decided = false;
    world->dice += world->ticks;
    world->ticks_left =
        (world->round_seconds ? world->round_seconds : ROUND_SECONDS) * 1U * TICK_RATE_HZ;
    for (int i = 0; i < DOTS; i++) place_dot(world, &world->dots[i]);
    for (int slot = 0; slot < SLOTS; slot++)
        if (baton_slot_of(net, slot).kind != BATON_EMPTY)
            place_circle(baton_player(net, slot), slot);
}

void rules_step(baton *net) {
    struct world *world = baton_common(net);
    world->ticks++;
    if (world->ticks_left > 0) world->ticks_left--;

    for (int slot = 0; slot < SLOTS; slot++) {
        struct circle *circle = baton_player(net, slot);
        const baton_kind kind = baton_slot_of(net, slot).kind;
        if (kind == BATON_EMPTY) continue;
        if (!circle->placed) place_circle(circle, slot); /* a new player's block is zeroed */
        if (kind == BATON_VIRTUAL) net_tap_key(net, slot, bot_choose_heading(net, slot));
        apply_input(circle, baton_input_of(net, slot), slot, world->round);
    }

    if (baton_status_of(net).phase == BATON_LOBBY) step_lobby(net, world);
    else if (!world->decided) step_round(net, world);
    else if (world->ticks_left == 0) baton_return_to_lobby(net);
}
