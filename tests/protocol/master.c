/* The master for the Python client's tests. It copies each slot's input into the state, and derives
 * the other fields from its step count, so that the client can verify every byte. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "baton.h"

enum {
    SLOTS = 3,
    CELLS = 150,
    FLOATS = 8,
    CARDS = 2000,
    SKIP_INTERVAL_TICKS = 11,
    WAIT_MS = 100,
    MAX_STEPS = 60 * 120
};

typedef struct point {
    int16_t x, y;
} point;

typedef struct player {
    uint16_t presses, releases, last_key;
    bool holds_last_key;
    point click;
    int32_t motion;
    int16_t axis;
    uint32_t colour, wave;
} player;

typedef struct world {
    char banner[7];
    uint32_t step;
    uint16_t cells[CELLS];
    float orbits[FLOATS], grid[FLOATS], speeds[FLOATS];
    double distance;
    uint8_t noise[27];
} world;

typedef struct hand {
    uint8_t cards[CARDS];
} hand;

typedef struct input_block {
    uint32_t colour;
} input_block;

static const baton_var point_vars[] = {BATON_VAR(point, x, BATON_I16),
                                       BATON_VAR(point, y, BATON_I16), BATON_END};
static const baton_var player_vars[] = {
    BATON_VAR(player, presses, BATON_U16),   BATON_VAR(player, releases, BATON_U16),
    BATON_VAR(player, last_key, BATON_U16),  BATON_VAR(player, holds_last_key, BATON_BOOL),
    BATON_STRUCT(player, click, point_vars), BATON_VAR(player, motion, BATON_I32),
    BATON_VAR(player, axis, BATON_I16),      BATON_VAR(player, colour, BATON_U32),
    BATON_VAR(player, wave, BATON_U32),      BATON_END};
static const baton_var world_vars[] = {BATON_VAR(world, banner, BATON_TEXT),
                                       BATON_VAR(world, step, BATON_U32),
                                       BATON_ARRAY(world, cells, BATON_U16),
                                       BATON_ARRAY(world, orbits, BATON_F32),
                                       BATON_ARRAY(world, grid, BATON_F32 | BATON_PRECISION(4)),
                                       BATON_ARRAY(world, speeds, BATON_F32),
                                       BATON_VAR(world, distance, BATON_F64),
                                       BATON_VAR(world, noise, BATON_BYTES),
                                       BATON_END};
static const baton_var hand_vars[] = {BATON_ARRAY(hand, cards, BATON_U8), BATON_END};
static const baton_var input_vars[] = {BATON_VAR(input_block, colour, BATON_U32), BATON_END};

static void copy_input(player *p, const baton_input *input) {
    for (int key = 0; key < BATON_BUTTON(BATON_BUTTONS); key++) {
        p->releases += baton_released(input, key);
        if (!baton_pressed(input, key)) continue;
        p->presses++;
        p->last_key = (uint16_t)key;
        if (key >= BATON_BUTTON(0)) p->click = (point){input->mouse_x, input->mouse_y};
    }
    p->holds_last_key = baton_held(input, p->last_key);
    p->motion += input->motion_x;
    p->axis = input->axes[BATON_AXES - 1];
    p->colour = ((const input_block *)input->vars)->colour;
}

static void step_world(baton *net) {
    world *w = baton_common(net);
    memcpy(w->banner, "golden", sizeof w->banner);
    w->step++;
    for (uint32_t i = 0; i < CELLS; i++)
        w->cells[i] = (uint16_t)(i % 3 ? i : w->step * i * i * (i % 2 ? 1 : UINT16_MAX) >> i % 11);
    for (uint32_t i = 0; i < FLOATS; i++) {
        const int wave = abs((int)(w->step * (i + 1) % 400) - 200) - 100;
        w->orbits[i] = (float)(wave * abs(wave)) / 7;
        w->grid[i] = (float)wave / 7;
        w->speeds[i] = i ? (float)wave : w->orbits[0];
    }
    w->distance = w->step / 7.0;
    for (uint32_t i = 0; i < sizeof w->noise; i++) w->noise[i] = (uint8_t)(w->step * i * i / 8);
    for (int slot = 0; slot < SLOTS; slot++) {
        player *p = baton_player(net, slot);
        copy_input(p, baton_input_of(net, slot));
        p->wave = w->step << 9 * slot;
        /* The constant ranges split the private data into several runs. */
        hand *h = baton_get_private_player(net, slot);
        for (uint32_t i = 0; h && i < CARDS; i++)
            h->cards[i] = (uint8_t)((uint32_t)slot + i + (i % 500 >= 50 ? w->step : 0));
    }
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: master URL PASSWORD public|private\n", stderr);
        return 2;
    }
    baton_options options = {.url = argv[1],
                             .password = argv[2],
                             .game = "echo/1",
                             .name = "master",
                             .max_players = SLOTS,
                             .manual_start = true,
                             .player = {sizeof(player), player_vars},
                             .common = {sizeof(world), world_vars},
                             .input = {sizeof(input_block), input_vars}};
    if (strcmp(argv[3], "private") == 0) {
        options.private_player = (baton_block){sizeof(hand), hand_vars};
        options.large_state = true;
    }
    baton *net;
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool is_open = baton_host(&options, &net) == BATON_OK;
    while (is_open && baton_state_tick(net) < MAX_STEPS) {
        for (baton_event event; baton_poll(net, &event);) {
            if (event.type == BATON_EVENT_CONNECTED) puts(baton_invite(net));
            if (event.type == BATON_EVENT_LEFT)
                printf("%s %s\n", event.text, baton_result_name(event.reason));
            is_open = event.type != BATON_EVENT_CLOSED;
        }
        while (baton_tick(net)) step_world(net);
        /* Skipping some ticks spaces the baselines unevenly. */
        if (baton_state_tick(net) % SKIP_INTERVAL_TICKS != 0) baton_flush(net);
        baton_wait(net, WAIT_MS);
    }
    fprintf(stderr, "master: %s\n", baton_error(net));
    baton_close(net);
    return 1;
}
