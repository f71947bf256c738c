/* A minimal game on the public API that verifies every state it receives. The master counts each
 * player's presses, and fills the common block with pseudorandom bytes seeded by its step. */
#ifndef TESTS_GAME_H
#define TESTS_GAME_H

#include "baton.h"
#include "tests/system/process.h"

enum { GAME_KEY = 44, GAME_NOISE_BYTES = 1000, GAME_EVENT_TYPES = BATON_EVENT_PROPERTIES + 1 };

typedef struct game_player {
    uint32_t presses;
    bool held;
} game_player;

typedef struct game_common {
    uint32_t step;
    uint8_t noise[GAME_NOISE_BYTES];
} game_common;

/* Lives in shared memory, so that a test controls in-process and spawned games identically. */
typedef struct game {
    baton *net; /* NULL for a spawned game */
    pid_t pid;  /* 0 for an in-process game */
    const char *netns;

    bool is_stalled;       /* the game does not poll */
    bool is_key_held;      /* keep the key down */
    unsigned pending_taps; /* one per frame */

    /* As of its last frame. */
    baton_status status;
    char invite[512], ticket[512], error[512];
    game_player players[BATON_MAX_PLAYERS];
    uint32_t step;
    unsigned events[GAME_EVENT_TYPES];  /* the count of each type */
    baton_event last[GAME_EVENT_TYPES]; /* their pointers are invalid */
} game;

/* Adds the game's name and layout. */
baton_options game_complete_options(baton_options options);

typedef baton_result game_open_fn(const baton_options *options, baton **net);

/* These do not wait for the join. game_spawn runs the game in a child process. */
game *game_start(bool is_host, baton_options options);
game *game_start_with(game_open_fn *open, baton_options options);
game *game_spawn(bool is_host, baton_options options);
/* Plays until the game connects or closes. Returns BATON_OK or the close reason. */
baton_result game_wait_for_result(game *instance);
/* Like that, but fails the test unless the game connects. Returns `instance`. */
game *game_wait_until_joined(game *instance);

#define HOST(...) game_wait_until_joined(game_start(true, (baton_options){__VA_ARGS__}))
#define JOIN(...) game_wait_until_joined(game_start(false, (baton_options){__VA_ARGS__}))
#define SPAWN_HOST(...) game_wait_until_joined(game_spawn(true, (baton_options){__VA_ARGS__}))
#define SPAWN_JOIN(...) game_wait_until_joined(game_spawn(false, (baton_options){__VA_ARGS__}))
#define TRY_HOST(...) game_wait_for_result(game_start(true, (baton_options){__VA_ARGS__}))
#define TRY_JOIN(...) game_wait_for_result(game_start(false, (baton_options){__VA_ARGS__}))

/* Runs one frame of every in-process game, then sleeps for one poll interval. */
void game_play_all(void);
#define PLAY_UNTIL(condition) REPEAT_UNTIL(condition, game_play_all())

/* Taps the player's key, and plays until its own state shows each tap once. This covers the round
 * trip through the master. */
void game_check_play(game *instance);
/* Plays until the game is closed, and returns the reason. */
baton_result game_wait_until_closed(game *instance);
void game_close(game *instance);
void game_kill(game *instance);
/* Closes or kills every game. */
void game_close_all(void);

#endif
