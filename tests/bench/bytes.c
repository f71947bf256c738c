/* Measures the wire bytes per state of the recording in BENCH_RECORDING, on the simulated network,
 * and sizes the reference codecs on it. BENCH_ROUNDED=1 declares a trace's precisions. */
#include "client/tool/output.h"
#include "client/tool/workload.h"
#include "tests/bench/reference.h"
#include "tests/sim/sim.h"

#include <stdlib.h>

enum {
    ROUND_TRIP_MS = 80,
    WARM_UP_MS = 1000,
    LONG_WARM_UP_STATES = 2500,
    MAX_RECEIVERS = 4,
    IP_AND_UDP_HEADER_BYTES = 28,
    JSON_DIGITS = 6
};

#define LOSS 0.03

static recording game;

/* The state's index is the tick, so that a receiver can verify it. */
static void write_state(sim_member *master) {
    const uint8_t *state = recording_get_state(&game, bt_client_get_state_tick(master->client));
    const size_t players_size = game.state_size - game.common.size;
    memcpy(bt_client_get_block(master->client, 0), state, players_size);
    memcpy(bt_client_get_block(master->client, BATON_COMMON), state + players_size,
           game.common.size);
}

static void check_state(sim_member *player) {
    const uint32_t tick = bt_client_get_state_tick(player->client);
    const uint8_t *state = recording_get_state(&game, tick);
    const size_t players_size = game.state_size - game.common.size;
    SIM_CHECK(player->world,
              memcmp(bt_client_get_block(player->client, 0), state, players_size) == 0 &&
                  memcmp(bt_client_get_block(player->client, BATON_COMMON), state + players_size,
                         game.common.size) == 0,
              "the state of tick %u is wrong", tick);
}

/* Input draws acknowledgements, which count as bytes. Each receiver stands for four slots. */
static void apply_scripted_input(sim_member *player) {
    const bt_scripted_input input = bt_workload_get_input(
        1, player->index * BT_SLOTS / MAX_RECEIVERS, (uint32_t)player->frames, game.rate_hz);
    const baton_input *current = bt_client_get_input(player->client, sim_get_slot(player));
    if (input.moves_mouse)
        bt_client_set_mouse(player->client, BATON_SELF, input.mouse_x, input.mouse_y, true);
    if (input.toggles_key)
        bt_client_set_key(player->client, BATON_SELF, 0, !bt_bitset_test(current->held, 0));
}

typedef struct counters {
    double bytes, states;
} counters;

static counters sum_received(const sim_world *world) {
    counters sum = {0};
    for (int i = 1; i < world->member_count; i++) {
        const sim_member *player = world->members[i];
        sum.bytes +=
            (double)(player->received.bytes + IP_AND_UDP_HEADER_BYTES * player->received.packets);
        sum.states += (double)sim_get_status(player).states_received;
    }
    return sum;
}

/* Plays the recording once, after `warm_up_ms`. */
static double measure_bytes_per_state(double loss, uint32_t warm_up_ms) {
    sim_world *world = sim_new(1);
    world->link = (sim_link){.delay_ms = ROUND_TRIP_MS / 2, .loss = loss};
    world->frame_hz = (uint32_t)game.rate_hz;
    baton_options options = sim_get_default_options();
    recording_describe(&game, &options);
    options.dedicated = options.manual_start = true;
    sim_host_and_wait(world, &options)->game.on_tick = write_state;
    options.dedicated = false;
    for (int i = 0; i < game.players && i < MAX_RECEIVERS; i++)
        sim_join_and_wait(world, &options)->game.on_frame = apply_scripted_input;
    sim_run(world, warm_up_ms);

    for (int i = 1; i < world->member_count; i++) world->members[i]->game.on_draw = check_state;
    const counters before = sum_received(world);
    sim_run(world, (uint32_t)(game.state_count * 1000 / (size_t)game.rate_hz));
    const counters after = sum_received(world);
    sim_free(world);
    return (after.bytes - before.bytes) / (after.states - before.states);
}

TEST(measure_bytes) {
    const char *name = getenv("BENCH_RECORDING");
    game = recording_load(name ? name : "arena", sim_get_env_number("BENCH_ROUNDED", 0));
    const struct {
        const char *name;
        double bytes;
    } results[] = {{"state", (double)game.state_size},
                   {"no_loss", measure_bytes_per_state(0, WARM_UP_MS)},
                   {"long_run", measure_bytes_per_state(0, LONG_WARM_UP_STATES * 1000U /
                                                               (uint32_t)game.rate_hz)},
                   {"loss", measure_bytes_per_state(LOSS, WARM_UP_MS)},
                   {"field_delta", reference_measure_field_delta(&game, ROUND_TRIP_MS)},
                   {"zstd", reference_measure_zstd(&game, ROUND_TRIP_MS)}};
    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    for (size_t i = 0; i < COUNT_OF(results); i++)
        bt_json_write_number(&json, results[i].name, results[i].bytes, JSON_DIGITS);
    bt_json_close(&json, '}');
    fflush(stdout);
}
