/* Deterministic game simulations for bots, benchmarks and tests. */
#include "client/tool/workload.h"

_Static_assert(sizeof(bt_workload_state) == BATON_MAX_STATE, "a workload fills the state");

enum {
    FIELD_UNITS = 1024,
    NOMINAL_RATE_HZ = 60, /* a step is independent of the tick rate */
    TURN_TICKS = 15,      /* this and the next two are mean values */
    FIRE_TICKS = 60,
    FLIGHT_TICKS = 45,
    FRAME_TICKS = 6,
    FRAMES = 8,
    SHOT_UNITS_PER_TICK = 8,
    AIM_STEP_MAX = 1024,
    FULL_AMMO = 30,
    FULL_HEALTH = 100,
    QUIET_PLAYERS = 2,
    KEY_CHANGES_PER_S = 4
};

/* The noise workload stores its clock times an odd multiplier; the modular inverse recovers it. */
#define NOISE_MULTIPLIER 0x9E3779B1U
#define NOISE_INVERSE 0x0E8B2F51U

/* Velocities: zero, and eight directions at 200 units per second. */
static const int16_t headings[][2] = {{0, 0},    {200, 0},     {141, 141}, {0, 200},   {-141, 141},
                                      {-200, 0}, {-141, -141}, {0, -200},  {141, -141}};
enum { HEADINGS = sizeof headings / sizeof headings[0] };

static const baton_var player_vars[] = {BATON_VAR(bt_workload_player, x, BATON_F32),
                                        BATON_VAR(bt_workload_player, y, BATON_F32),
                                        BATON_VAR(bt_workload_player, vx, BATON_I16),
                                        BATON_VAR(bt_workload_player, vy, BATON_I16),
                                        BATON_VAR(bt_workload_player, aim, BATON_U16),
                                        BATON_VAR(bt_workload_player, score, BATON_U16),
                                        BATON_VAR(bt_workload_player, health, BATON_U8),
                                        BATON_VAR(bt_workload_player, ammo, BATON_U8),
                                        BATON_VAR(bt_workload_player, frame, BATON_U8),
                                        BATON_VAR(bt_workload_player, flags, BATON_U8),
                                        BATON_VAR(bt_workload_player, name, BATON_BYTES),
                                        BATON_VAR(bt_workload_player, items, BATON_BYTES),
                                        BATON_END};
static const baton_var shot_vars[] = {BATON_VAR(bt_workload_shot, x, BATON_I16),
                                      BATON_VAR(bt_workload_shot, y, BATON_I16),
                                      BATON_VAR(bt_workload_shot, vx, BATON_I8),
                                      BATON_VAR(bt_workload_shot, vy, BATON_I8),
                                      BATON_VAR(bt_workload_shot, owner, BATON_U8),
                                      BATON_VAR(bt_workload_shot, lands_at, BATON_U8),
                                      BATON_END};
static const baton_var common_vars[] = {BATON_STRUCT_ARRAY(bt_workload_common, shots, shot_vars),
                                        BATON_VAR(bt_workload_common, clock, BATON_U32),
                                        BATON_VAR(bt_workload_common, text, BATON_TEXT),
                                        BATON_VAR(bt_workload_common, tiles, BATON_BYTES),
                                        BATON_END};
static const baton_var player_noise[] = {
    {.name = "noise", .type = BATON_BYTES, .size = sizeof(bt_workload_player)}, BATON_END};
static const baton_var common_noise[] = {
    {.name = "noise", .type = BATON_BYTES, .size = sizeof(bt_workload_common)}, BATON_END};

static const struct {
    const char *name, *game;
    const baton_var *player, *common;
} kinds[BT_WORKLOAD_KINDS] = {
    [BT_WORKLOAD_QUIET] = {"quiet", "bots-quiet/1", player_vars, common_vars},
    [BT_WORKLOAD_ARENA] = {"arena", "bots-arena/1", player_vars, common_vars},
    [BT_WORKLOAD_NOISE] = {"noise", "bots-noise/1", player_noise, common_noise}};

const char *bt_workload_get_name(bt_workload_kind kind) {
    return kinds[kind].name;
}

void bt_workload_describe(bt_workload_kind kind, baton_options *options) {
    options->game = kinds[kind].game;
    options->player = (baton_block){sizeof(bt_workload_player), kinds[kind].player};
    options->common = (baton_block){sizeof(bt_workload_common), kinds[kind].common};
}

/* SplitMix64. */
static uint64_t next_random(uint64_t *rng_state) {
    uint64_t z = *rng_state += 0x9E3779B97F4A7C15U;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31);
}

static int next_random_below(uint64_t *rng_state, int bound) {
    return (int)(((next_random(rng_state) >> 32) * (uint64_t)bound) >> 32);
}

static uint64_t make_rng_state(uint32_t seed, uint32_t clock) {
    uint64_t rng_state = (uint64_t)seed << 32 | clock;
    return next_random(&rng_state);
}

static void fill_random(uint64_t *rng_state, void *bytes, size_t size) {
    baton_writer w = baton_writer_on(bytes, size);
    while (size - w.size >= sizeof(uint64_t)) baton_write_u64(&w, next_random(rng_state));
    baton_write_uint(&w, next_random(rng_state), size - w.size);
}

static void make_noise(bt_workload *workload) {
    uint64_t rng_state = make_rng_state(workload->seed, workload->clock);
    fill_random(&rng_state, &workload->state, sizeof workload->state);
    baton_writer w = baton_writer_on(workload->state.common.tiles, sizeof(uint32_t));
    baton_write_u32(&w, workload->clock * NOISE_MULTIPLIER);
}

uint32_t bt_workload_get_clock(bt_workload_kind kind, const bt_workload_common *common) {
    baton_reader r = baton_reader_on(common->tiles, sizeof(uint32_t));
    return kind == BT_WORKLOAD_NOISE ? baton_read_u32(&r) * NOISE_INVERSE : common->clock;
}

void bt_workload_start(bt_workload *workload, bt_workload_kind kind, uint32_t seed) {
    *workload = (bt_workload){.kind = kind, .seed = seed, .state.common.text = "Bots at play"};
    if (kind == BT_WORKLOAD_NOISE) {
        make_noise(workload);
        return;
    }
    uint64_t rng_state = make_rng_state(seed, 0);
    for (int slot = 0; slot < BATON_MAX_PLAYERS; slot++) {
        bt_workload_player *player = &workload->state.players[slot];
        player->x = (float)next_random_below(&rng_state, FIELD_UNITS);
        player->y = (float)next_random_below(&rng_state, FIELD_UNITS);
        player->aim = (uint16_t)next_random(&rng_state);
        player->health = FULL_HEALTH;
        player->ammo = FULL_AMMO;
        fill_random(&rng_state, player->name, sizeof player->name);
        fill_random(&rng_state, player->items, sizeof player->items);
    }
    fill_random(&rng_state, workload->state.common.tiles, sizeof workload->state.common.tiles);
}

/* Positions wrap around, so that no boundary stops a player. */
static float advance_position(float position, int16_t speed) {
    const float step = (float)speed / NOMINAL_RATE_HZ;
    const float next = position + step;
    if (next < 0) return next + FIELD_UNITS;
    return next >= FIELD_UNITS ? next - FIELD_UNITS : next;
}

static void fire_shot(bt_workload_state *state, int slot, uint64_t *rng_state) {
    bt_workload_player *player = &state->players[slot];
    bt_workload_shot *shot = state->common.shots;
    while (shot->owner != 0)
        if (++shot == state->common.shots + BT_WORKLOAD_SHOTS) return;
    shot->x = (int16_t)player->x;
    shot->y = (int16_t)player->y;
    shot->vx =
        (int8_t)(next_random_below(rng_state, 2 * SHOT_UNITS_PER_TICK + 1) - SHOT_UNITS_PER_TICK);
    shot->vy =
        (int8_t)(next_random_below(rng_state, 2 * SHOT_UNITS_PER_TICK + 1) - SHOT_UNITS_PER_TICK);
    shot->owner = (uint8_t)(slot + 1);
    const int flight_ticks = FLIGHT_TICKS - 5 + next_random_below(rng_state, 11);
    shot->lands_at = (uint8_t)(state->common.clock + (uint32_t)flight_ticks);
    player->ammo = (uint8_t)(player->ammo > 0 ? player->ammo - 1 : FULL_AMMO);
}

static void step_player(bt_workload_state *state, int slot, uint64_t *rng_state) {
    bt_workload_player *player = &state->players[slot];
    if (next_random_below(rng_state, TURN_TICKS) == 0) {
        const int16_t *heading = headings[next_random_below(rng_state, HEADINGS)];
        player->vx = heading[0];
        player->vy = heading[1];
    }
    player->x = advance_position(player->x, player->vx);
    player->y = advance_position(player->y, player->vy);
    player->frame = (uint8_t)((state->common.clock + (uint32_t)slot) / FRAME_TICKS % FRAMES);
    if (slot < BT_WORKLOAD_MOUSE_PLAYERS) {
        const int turn = 1 + next_random_below(rng_state, AIM_STEP_MAX);
        player->aim = (uint16_t)(player->aim + (next_random_below(rng_state, 2) ? turn : -turn));
    }
    if (next_random_below(rng_state, FIRE_TICKS) == 0) fire_shot(state, slot, rng_state);
}

void bt_workload_step(bt_workload *workload) {
    bt_workload_state *state = &workload->state;
    workload->clock++;
    if (workload->kind == BT_WORKLOAD_NOISE) {
        make_noise(workload);
        return;
    }
    state->common.clock = workload->clock;
    for (size_t i = 0; i < BT_WORKLOAD_SHOTS; i++) {
        bt_workload_shot *shot = &state->common.shots[i];
        if (shot->owner == 0) continue;
        shot->x = (int16_t)(shot->x + shot->vx);
        shot->y = (int16_t)(shot->y + shot->vy);
        if (shot->lands_at == (uint8_t)workload->clock) shot->owner = 0;
    }
    uint64_t rng_state = make_rng_state(workload->seed, workload->clock);
    const int active = workload->kind == BT_WORKLOAD_QUIET ? QUIET_PLAYERS : BATON_MAX_PLAYERS;
    for (int slot = 0; slot < active; slot++) step_player(state, slot, &rng_state);
}

bt_scripted_input bt_workload_get_input(uint32_t seed, int slot, uint32_t frame, int rate_hz) {
    uint64_t rng_state = make_rng_state(seed, frame) + (uint64_t)slot + 1;
    bt_scripted_input scripted_input = {.toggles_key = next_random_below(&rng_state, rate_hz) <
                                                       KEY_CHANGES_PER_S};
    /* Slot 0 is the first master, whose input is local, so mouse input starts at slot 1. */
    scripted_input.moves_mouse = slot >= 1 && slot <= BT_WORKLOAD_MOUSE_PLAYERS;
    scripted_input.mouse_x = (int16_t)(frame * 3 % FIELD_UNITS);
    scripted_input.mouse_y = (int16_t)(frame * 2 % FIELD_UNITS);
    return scripted_input;
}
