/* circles: eat dots to grow, and smaller circles to win. Declares its state and its modules. */
#ifndef CIRCLES_H
#define CIRCLES_H

#include "../chat_log.h"

enum {
    SLOTS = 8,
    MIN_PLAYERS = 6, /* filled up with bots */
    TICK_RATE_HZ = 30,
    FRAME_MS = 15, /* maximum delay before a key is read */
    FIELD_WIDTH = 2000,
    FIELD_HEIGHT = 900,
    DOTS = 8,
    COLOURS = 6
};

/* A terminal reports presses but not releases, so a tap of one of these keys sets the heading. */
enum heading { STOP, NORTH, EAST, SOUTH, WEST, HEADINGS, NO_TAP = HEADINGS };

/* The player block. */
struct circle {
    bool placed;
    int16_t x, y;
    uint8_t radius; /* 0 once eliminated */
    uint8_t heading, colour;
    bool ready;
    uint16_t dots_eaten; /* in all rounds */
};

struct dot {
    int16_t x, y;
};

/* The common block. Host migration preserves only the state, so it includes the random number
 * generator's state, `dice`. */
struct world {
    char banner[72];
    uint32_t dice, ticks;
    uint16_t round, round_seconds;
    uint32_t ticks_left; /* in the round or, once `decided`, until the lobby */
    bool decided;
    struct dot dots[DOTS];
};

/* The input block. */
struct choice {
    uint8_t colour;     /* offset from the slot's default colour */
    uint16_t ready_for; /* a round number, so that readiness expires with the round */
};

/* The local player's input in this frame. */
struct controls {
    enum heading tap;
    struct choice choice;
    bool give_up, quit;
    char chat[CHAT_BYTES];
};

struct game {
    baton *net;
    struct controls controls;
    struct chat_log chat_log;
    uint16_t round_seconds; /* used when hosting; 0 for the default */
    baton_result close_reason;
};

/* net.c */
baton_options net_make_options(const char *url, const char *name);
void net_tap_key(baton *net, int slot, enum heading key);
/* Returns false once the room is closed. */
bool net_run_frame(struct game *game);

/* rules.c */
bool rules_can_eat(const struct circle *eater, const struct circle *eaten);
/* Only the master calls these. */
void rules_start_round(baton *net);
void rules_step(baton *net);

/* bot.c */
/* Returns NO_TAP to keep the heading. */
enum heading bot_choose_heading(baton *net, int slot);
/* Generates the local player's input. */
void bot_set_input(struct game *game);

/* screen.c */
bool screen_is_available(void);
void screen_open(void);
void screen_close(void);
/* Returns a key that the game does not handle, or 0. */
int screen_read_keys(struct game *game);
void screen_draw(const struct game *game, const char *more_help);

#endif
