/* The state, input and map of arena, which must be identical on every machine. */
#ifndef WORLD_H
#define WORLD_H

#include "baton.h"

enum {
    SLOTS = 16,
    TICK_RATE_HZ = 60,
    SHOTS_PER_FIGHTER = 4,
    SHOTS = SLOTS * SHOTS_PER_FIGHTER,
    SPARK_TICKS = 8,
    BEAM_TICKS = 12,
    FULL_HEALTH = 4,
    KILLS_TO_WIN = 15,

    /* In pixels, which are also the mouse's units. */
    TILE = 16,
    MAP_COLUMNS = 40,
    MAP_ROWS = 21,
    MAP_WIDTH = MAP_COLUMNS * TILE,
    MAP_HEIGHT = MAP_ROWS * TILE,
    BODY_RADIUS = 5,
    BEAM_STEP_PIXELS = 3
};

enum key { KEY_UP, KEY_DOWN, KEY_LEFT, KEY_RIGHT, KEY_FIRE = BATON_BUTTON(0), KEY_BEAM };
enum axis { AXIS_MOVE_X, AXIS_MOVE_Y, AXIS_AIM_X, AXIS_AIM_Y };
enum animation { STANDING, RUNNING, DYING, SPAWNING, ANIMATIONS };

struct fighter {
    float x, y;
    uint16_t aim; /* 65536 is a full turn */
    uint8_t life; /* counts spawns; 0 until the first */
    uint8_t health, hurt_ticks, reload_ticks;
    uint8_t animation, frame, timer;
    uint8_t kills, deaths;
    uint16_t beam_heading;          /* of the last hitscan shot */
    uint8_t beam_steps, beam_ticks; /* its length, and how much longer it is visible */
};

struct shot {
    float x, y;
    uint16_t heading;
    uint8_t serial;     /* incremented when this array element is reused */
    uint8_t ticks_left; /* the last SPARK_TICKS show the impact */
};

struct world {
    struct shot shots[SHOTS]; /* each slot has its own range, so that predictions do not collide */
    uint16_t victory_ticks;   /* remaining until the scores reset */
    uint8_t winner;
};

struct point {
    float x, y;
};

/* map.c */
enum tile { FLOOR = ' ', WALL = '#', CRATE = 'x', PAD = 'o' /* where fighters spawn */ };
/* WALL outside the map. */
enum tile map_get_tile(int column, int row);
bool map_contains(float x, float y);
bool map_blocks(float x, float y);
bool map_has_clear_line(struct point from, struct point to);

/* rules.c */
float heading_to_radians(uint16_t heading);
/* One tick, in the master's simulation and in client-side prediction. */
baton_predict_fn rules_step;

/* bot.c; only the master calls this */
void bot_set_input(baton *net, int slot);

#endif
