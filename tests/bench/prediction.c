/* Measures the library's CPU time per predicted frame, with a 16 KiB state and 15 replayed ticks.
 */
#include "client/core/view/view.h"
#include "tests/bench/samples.h"

#include <stdlib.h>
#include <time.h>

enum { SLOTS = 16, RATE_HZ = 60, REPLAY_TICKS = 15, FRAMES = 3000, VALUES = 256 };

struct player {
    float values[VALUES];
};

static const baton_var player_vars[] = {
    BATON_ARRAY(struct player, values, BATON_F32 | BATON_LINEAR), BATON_END};

static struct player players[SLOTS]; /* at the master: every value changes in every tick */
static int predicted_slot_count;
static uint64_t step_ns;

static uint64_t get_time_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void move_player(struct player *player) {
    for (size_t i = 0; i < VALUES; i++) player->values[i]++;
}

static void step_game(const baton_step *step) {
    const uint64_t start_ns = get_time_ns();
    for (int slot = 0; slot < predicted_slot_count; slot++) move_player(step->players[slot]);
    step_ns += get_time_ns() - start_ns;
}

/* Each frame has one tick and one new state. */
static void measure_frames(bt_json *json, const char *key, const bt_layout *layout) {
    bt_view *view =
        bt_view_new(&(bt_view_config){layout, SLOTS, RATE_HZ, .function.predict = step_game,
                                      .game_players = players, .game_common = players});
    if (!view) abort();
    const baton_input input = {0};
    samples frame_times = {0};
    for (uint32_t tick = 1; tick <= FRAMES; tick++) {
        static uint8_t packed[sizeof players];
        for (int slot = 0; slot < SLOTS; slot++) move_player(&players[slot]);
        bt_layout_pack(layout, BT_PLAYER_BLOCK, SLOTS, players, packed);
        const bt_time now = tick * BT_SECOND_US / RATE_HZ;
        const bt_time half_tick_us = BT_SECOND_US / RATE_HZ / 2;

        step_ns = 0;
        const uint64_t start_ns = get_time_ns();
        bt_view_add_input(view, tick, &input);
        bt_view_add_state(view, &(bt_view_state){tick, packed, true, tick - REPLAY_TICKS}, now);
        bt_view_compute(
            view, &(bt_view_render_time){now + half_tick_us, false, 0.5F, &input, UINT16_MAX});
        samples_add(&frame_times, get_time_ns() - start_ns - step_ns);
    }
    samples_write(json, key, &frame_times);
    free(frame_times.ns);
    bt_view_free(view);
}

int main(void) {
    const baton_block blocks[BT_BLOCKS] = {{sizeof(struct player), player_vars}};
    bt_layout *layout;
    if (bt_layout_bind(blocks, 1, &layout, NULL, 0) != BATON_OK) return EXIT_FAILURE;
    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    predicted_slot_count = 1;
    measure_frames(&json, "one_player", layout);
    predicted_slot_count = SLOTS;
    measure_frames(&json, "every_variable", layout);
    bt_json_close(&json, '}');
    bt_layout_free(layout);
}
