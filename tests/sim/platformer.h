/* A one-dimensional platformer on a lossy link, for the tests of prediction and lag compensation.
 * Everything in it moves 1 unit per tick. */
#ifndef TESTS_PLATFORMER_H
#define TESTS_PLATFORMER_H

#include "tests/sim/sim.h"

enum { MASTER, PLAYER, TARGET, MEMBER_COUNT };
enum { KEY_LEFT, KEY_RIGHT, KEY_LAUNCH, KEY_FIRE };
enum { BODY_WIDTH = 10, SHOT_TICKS = 10, PLATFORM_RANGE = 70 };

/* Variants: 20 ticks, 60 ticks, or 60 ticks and 20 states a second; each at 60 and 144 frames. */
enum { RATE_VARIANT_COUNT = 6 };

struct shot {
    float x;
    uint8_t ticks_left, serial;
};

struct player {
    float x;
    float raw; /* equals x, but is not smoothed */
    struct shot shot;
    uint8_t life;
    bool is_riding, is_solid;
    float extra_speed; /* not in the layout */
};

struct world {
    float platform_x;
};

typedef enum prediction_mode { UNPREDICTED, WITH_MOVE, WITH_PREDICT } prediction_mode;

/* The `user` of one member and of its options. */
typedef struct participant {
    struct platformer *game;
    sim_member *member;
    int heading;
    bt_time turn_time;
    struct player drawn[MEMBER_COUNT];
    struct world drawn_world;
    int sound_count; /* launches in steps that are not replays */
    int misprediction_count;
    char log_line[256]; /* the newest about prediction */
} participant;

typedef struct platformer {
    sim_world *world;
    baton_options options;
    participant participants[MEMBER_COUNT];
    void (*after_step)(participant *master); /* optional */
    void *user;
} platformer;

/* Four hops of 28 to 48 ms give a mean round trip of 152 ms between player and master. */
extern const sim_link platformer_lossy_link;

/* Sets game->options, which the test may then change. */
void platformer_init(platformer *game, sim_world *world, int rate_variant, prediction_mode mode);
/* Joins the members, and runs until the jitter estimates have settled. */
void platformer_start(platformer *game);
struct player *platformer_get_player(const participant *reader, int slot);
const void *platformer_get_view(const participant *reader, int slot);

/* For sim_game. The first picks a new heading about four times a second; the second is the default
 * on_draw, which fills `drawn`. */
void platformer_walk_randomly(sim_member *member);
void platformer_draw(sim_member *member);

#endif
