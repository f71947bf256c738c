/* The simulation of arena. All its data is in the state, so it survives host
 * migration. */
#include "world.h"

#include <math.h>

enum {
    RELOAD_TICKS = 16,
    HURT_TICKS = 6,
    BEAM_RELOAD_TICKS = 50,
    SHOT_DAMAGE = 1,
    BEAM_DAMAGE = 2,
    VICTORY_TICKS = 5 * TICK_RATE_HZ,
    SHOT_PIXELS_PER_TICK = 5,
    MUZZLE_PIXELS = 7,
    HIT_RADIUS = 8,
    AIM_DEAD_ZONE = 12000,
    HEADINGS = 65536
};

static const float run_pixels_per_tick = 1.5F;
static const float turn_radians = 6.2831853F;

static const struct {
    uint8_t frames, ticks_per_frame;
} animations[ANIMATIONS] = {
    [STANDING] = {2, 30}, [RUNNING] = {4, 6}, [DYING] = {16, 7}, [SPAWNING] = {4, 7}};

float heading_to_radians(uint16_t heading) {
    return (float)heading * turn_radians / HEADINGS;
}

static uint16_t vector_to_heading(float dx, float dy) {
    return (uint16_t)lroundf(atan2f(dy, dx) * HEADINGS / turn_radians);
}

static void set_animation(struct fighter *fighter, enum animation animation) {
    if (fighter->animation == animation) return;
    fighter->animation = (uint8_t)animation;
    fighter->frame = fighter->timer = 0;
}

/* Returns true when the animation wraps to its first frame. */
static bool advance_animation(struct fighter *fighter) {
    const unsigned animation = fighter->animation % ANIMATIONS;
    if (++fighter->timer < animations[animation].ticks_per_frame) return false;
    fighter->timer = 0;
    fighter->frame = (uint8_t)((fighter->frame + 1) % animations[animation].frames);
    return fighter->frame == 0;
}

static bool is_fighting(const struct fighter *fighter) {
    return fighter->health > 0 && fighter->animation != SPAWNING;
}

static bool is_position_free(float x, float y) {
    return !map_blocks(x - BODY_RADIUS, y - BODY_RADIUS) &&
           !map_blocks(x + BODY_RADIUS, y - BODY_RADIUS) &&
           !map_blocks(x - BODY_RADIUS, y + BODY_RADIUS) &&
           !map_blocks(x + BODY_RADIUS, y + BODY_RADIUS);
}

static float get_axis_input(const baton_input *input, enum key negative, enum key positive,
                            enum axis axis) {
    return (float)(baton_held(input, (int)positive) - baton_held(input, (int)negative)) +
           (float)input->axes[axis] / INT16_MAX;
}

static void update_aim(struct fighter *fighter, const baton_input *input) {
    const float x = input->axes[AXIS_AIM_X], y = input->axes[AXIS_AIM_Y];
    if (hypotf(x, y) > AIM_DEAD_ZONE) fighter->aim = vector_to_heading(x, y);
    else if (input->in_window)
        fighter->aim = vector_to_heading((float)input->mouse_x - fighter->x,
                                         (float)input->mouse_y - fighter->y);
}

static void move_fighter(struct fighter *fighter, const baton_input *input) {
    const float x = get_axis_input(input, KEY_LEFT, KEY_RIGHT, AXIS_MOVE_X);
    const float y = get_axis_input(input, KEY_UP, KEY_DOWN, AXIS_MOVE_Y);
    const float magnitude = hypotf(x, y), speed = run_pixels_per_tick / fmaxf(magnitude, 1);
    if (is_position_free(fighter->x + x * speed, fighter->y)) fighter->x += x * speed;
    if (is_position_free(fighter->x, fighter->y + y * speed)) fighter->y += y * speed;
    update_aim(fighter, input);
    set_animation(fighter, magnitude > 0 ? RUNNING : STANDING);
    advance_animation(fighter);
}

static float get_nearest_fighter_distance(baton *net, struct point point) {
    float nearest = MAP_WIDTH;
    for (int slot = 0; slot < SLOTS; slot++) {
        const struct fighter *other = baton_player(net, slot);
        if (other->health > 0)
            nearest = fminf(nearest, hypotf(other->x - point.x, other->y - point.y));
    }
    return nearest;
}

/* Chooses the pad farthest from any living fighter. */
static void spawn_fighter(baton *net, struct fighter *fighter) {
    float farthest = -1;
    for (int row = 0; row < MAP_ROWS; row++)
        for (int column = 0; column < MAP_COLUMNS; column++) {
            if (map_get_tile(column, row) != PAD) continue;
            const struct point pad = {((float)column + 0.5F) * TILE, ((float)row + 0.5F) * TILE};
            const float distance = get_nearest_fighter_distance(net, pad);
            if (distance > farthest) farthest = distance, fighter->x = pad.x, fighter->y = pad.y;
        }
    fighter->life = (uint8_t)(fighter->life % UINT8_MAX + 1);
    fighter->health = FULL_HEALTH;
    set_animation(fighter, SPAWNING);
}

static struct point advance_point(struct point point, uint16_t heading, int pixels) {
    const float angle = heading_to_radians(heading);
    return (struct point){point.x + cosf(angle) * (float)pixels,
                          point.y + sinf(angle) * (float)pixels};
}

static void apply_damage(const baton_step *step, struct fighter *victim, int attacker_slot,
                         int damage) {
    struct world *world = step->common;
    struct fighter *killer = step->players[attacker_slot];
    victim->hurt_ticks = HURT_TICKS;
    victim->health = (uint8_t)(victim->health > damage ? victim->health - damage : 0);
    if (victim->health > 0) return;
    set_animation(victim, DYING);
    if (world->victory_ticks > 0 || killer->life == 0) return;
    victim->deaths++;
    if (++killer->kills < KILLS_TO_WIN) return;
    world->winner = (uint8_t)attacker_slot;
    world->victory_ticks = VICTORY_TICKS;
}

/* Damages the fighter that the attacker saw at `point`, and returns true if there is one. Only the
 * master decides hits. */
static bool hit_fighter_at(const baton_step *step, int attacker_slot, struct point point,
                           int damage) {
    for (int slot = 0; step->net && slot < SLOTS; slot++) {
        struct fighter *victim = step->players[slot];
        if (slot == attacker_slot || !is_fighting(victim)) continue;
        const struct fighter *seen = baton_rewind_player(step->net, attacker_slot, slot);
        if (seen->life != victim->life || hypotf(seen->x - point.x, seen->y - point.y) > HIT_RADIUS)
            continue;
        apply_damage(step, victim, attacker_slot, damage);
        return true;
    }
    return false;
}

static void fire_beam(const baton_step *step, int slot) {
    struct fighter *fighter = step->players[slot];
    fighter->reload_ticks = BEAM_RELOAD_TICKS;
    fighter->beam_ticks = BEAM_TICKS;
    fighter->beam_heading = fighter->aim;
    for (fighter->beam_steps = 1; fighter->beam_steps < UINT8_MAX; fighter->beam_steps++) {
        const struct point end = advance_point((struct point){fighter->x, fighter->y}, fighter->aim,
                                               fighter->beam_steps * BEAM_STEP_PIXELS);
        if (map_blocks(end.x, end.y) || hit_fighter_at(step, slot, end, BEAM_DAMAGE)) return;
    }
}

static struct shot *get_shots(const baton_step *step, int slot) {
    return ((struct world *)step->common)->shots + (size_t)slot * SHOTS_PER_FIGHTER;
}

static void fire_shot(const baton_step *step, int slot) {
    struct fighter *fighter = step->players[slot];
    struct shot *shots = get_shots(step, slot);
    for (struct shot *shot = shots; shot < shots + SHOTS_PER_FIGHTER; shot++) {
        if (shot->ticks_left > 0) continue;
        const struct point muzzle =
            advance_point((struct point){fighter->x, fighter->y}, fighter->aim, MUZZLE_PIXELS);
        *shot = (struct shot){.x = muzzle.x,
                              .y = muzzle.y,
                              .heading = fighter->aim,
                              .serial = (uint8_t)(shot->serial + 1),
                              .ticks_left = SHOTS_PER_FIGHTER * RELOAD_TICKS};
        fighter->reload_ticks = RELOAD_TICKS;
        return;
    }
}

static void step_shots(const baton_step *step, int slot) {
    struct shot *shots = get_shots(step, slot);
    for (struct shot *shot = shots; shot < shots + SHOTS_PER_FIGHTER; shot++) {
        if (shot->ticks_left > 0) shot->ticks_left--;
        if (shot->ticks_left <= SPARK_TICKS) continue;
        const struct point point =
            advance_point((struct point){shot->x, shot->y}, shot->heading, SHOT_PIXELS_PER_TICK);
        shot->x = point.x;
        shot->y = point.y;
        if (map_blocks(point.x, point.y) || hit_fighter_at(step, slot, point, SHOT_DAMAGE))
            shot->ticks_left = SPARK_TICKS;
    }
}

static void step_fighter(const baton_step *step, int slot) {
    struct fighter *fighter = step->players[slot];
    const baton_input *input = step->inputs[slot];
    if (fighter->hurt_ticks > 0) fighter->hurt_ticks--;
    if (fighter->reload_ticks > 0) fighter->reload_ticks--;
    if (fighter->beam_ticks > 0) fighter->beam_ticks--;

    if (is_fighting(fighter)) {
        move_fighter(fighter, input);
        if (fighter->reload_ticks > 0) return;
        if (baton_held(input, KEY_BEAM)) fire_beam(step, slot);
        else if (baton_held(input, KEY_FIRE)) fire_shot(step, slot);
    } else if (fighter->health > 0) {
        if (advance_animation(fighter)) set_animation(fighter, STANDING);
    } else if (step->net && (fighter->life == 0 || advance_animation(fighter))) {
        /* A new player's block is zeroed. The pad depends on the others, so it is not predicted. */
        spawn_fighter(step->net, fighter);
    }
}

/* A prediction has only the local player's input, so the others and their shots stay interpolated.
 */
void rules_step(const baton_step *step) {
    struct world *world = step->common;
    const bool new_match = step->net && world->victory_ticks > 0 && --world->victory_ticks == 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        struct fighter *fighter = step->players[slot];
        if (new_match) fighter->kills = fighter->deaths = 0;
        if (step->inputs[slot] || step->net) step_shots(step, slot);
        if (step->inputs[slot]) step_fighter(step, slot);
    }
    for (int slot = 0; step->net && slot < SLOTS; slot++)
        if (baton_slot_of(step->net, slot).kind == BATON_VIRTUAL) bot_set_input(step->net, slot);
}
