/* Deterministic game simulations for bots, benchmarks and tests. A state is a function of the
 * workload's kind, seed and clock, so a receiver can verify it. */
#ifndef BT_WORKLOAD_H
#define BT_WORKLOAD_H

#include "baton.h"

typedef enum bt_workload_kind {
    BT_WORKLOAD_QUIET, /* arena with two players active */
    BT_WORKLOAD_ARENA, /* a top-down shooter */
    BT_WORKLOAD_NOISE, /* every byte random on every tick */
    BT_WORKLOAD_KINDS
} bt_workload_kind;

enum { BT_WORKLOAD_SHOTS = 32, BT_WORKLOAD_MOUSE_PLAYERS = 4 };

typedef struct bt_workload_player {
    float x, y;
    int16_t vx, vy;
    uint16_t aim, score;
    uint8_t health, ammo, frame, flags;
    uint8_t name[16], items[12];
} bt_workload_player;

typedef struct bt_workload_shot {
    int16_t x, y;
    int8_t vx, vy;
    uint8_t owner;    /* slot + 1, or 0 once it has landed */
    uint8_t lands_at; /* the low byte of the clock */
} bt_workload_shot;

typedef struct bt_workload_common {
    bt_workload_shot shots[BT_WORKLOAD_SHOTS];
    uint32_t clock;
    char text[40];
    uint8_t tiles[84];
} bt_workload_common;

/* Has no padding, so on a little-endian machine it equals the packed state. */
typedef struct bt_workload_state {
    bt_workload_player players[BATON_MAX_PLAYERS];
    bt_workload_common common;
} bt_workload_state;

typedef struct bt_workload {
    bt_workload_kind kind;
    uint32_t seed;
    uint32_t clock; /* steps since the start */
    bt_workload_state state;
} bt_workload;

/* One player's input in one frame. */
typedef struct bt_scripted_input {
    bool toggles_key; /* presses a key if none is held, else releases it */
    bool moves_mouse;
    int16_t mouse_x, mouse_y;
} bt_scripted_input;

const char *bt_workload_get_name(bt_workload_kind kind);
/* Sets options->game, options->player and options->common. */
void bt_workload_describe(bt_workload_kind kind, baton_options *options);

void bt_workload_start(bt_workload *workload, bt_workload_kind kind, uint32_t seed);
void bt_workload_step(bt_workload *workload);
/* Returns the clock value stored in `common`. */
uint32_t bt_workload_get_clock(bt_workload_kind kind, const bt_workload_common *common);

bt_scripted_input bt_workload_get_input(uint32_t seed, int slot, uint32_t frame, int rate_hz);

#endif
