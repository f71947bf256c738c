/* Optimistic baselines: what they save on a clean link, and that they cost no smoothness on a lossy
 * one. SMOOTHNESS_SEEDS=count runs more seeds and prints the figures. */
#include "client/tool/workload.h"
#include "tests/sim/sim.h"

#include <stdio.h>

enum { MASTER, MEMBER_COUNT = 4, ONE_WAY_MS = 40, WARMUP_MS = 2000 };

/* ---- Smoothness ---- */

enum { MEASURE_MS = 60000, BURST_INTERVAL_MS = 10000, BURST_PACKETS = 5 };
enum { BURST_TO_PLAYERS = 1, BURST_FROM_MASTER = 2 };

#define MAX_RISE_PERCENT 0.3

/* `released_percent` is this test's result for release 0.1, with 40 seeds. */
static const struct scenario {
    double loss; /* each way, on every link */
    unsigned bursts;
    double released_percent;
} scenarios[] = {{0.001, 0, 0.13},
                 {0.01, 0, 0.06},
                 {0.03, 0, 0.19},
                 {0, BURST_TO_PLAYERS, 0.76},
                 {0, BURST_FROM_MASTER, 0.77},
                 {0, BURST_TO_PLAYERS | BURST_FROM_MASTER, 1.53}};

/* `trail` makes the state compressible, so that it is sent as a delta. */
struct runner {
    float position, trail[7];
};

static const baton_var runner_vars[] = {
    BATON_VAR(struct runner, position, BATON_F32 | BATON_LINEAR),
    BATON_ARRAY(struct runner, trail, BATON_F32), BATON_END};

typedef struct viewer {
    unsigned bursts, drop_count; /* packets that the current burst still drops */
    bt_time next_burst_time;
    float position;
    uint64_t frames, frozen_frames;
} viewer;

static bool drop_bursts(sim_member *member, bool is_uplink, bt_span packet) {
    viewer *v = member->user;
    const bool is_master = member->index == MASTER;
    (void)packet;
    if (is_uplink != is_master || !(v->bursts & (is_master ? BURST_FROM_MASTER : BURST_TO_PLAYERS)))
        return true;
    if (member->world->now >= v->next_burst_time) {
        v->next_burst_time += BT_MS(BURST_INTERVAL_MS);
        v->drop_count = BURST_PACKETS;
    }
    if (v->drop_count == 0) return true;
    v->drop_count--;
    return false;
}

static void advance_runner(sim_member *master) {
    ((struct runner *)bt_client_get_block(master->client, MASTER))->position++;
}

static void count_frame(sim_member *member) {
    viewer *v = member->user;
    const struct runner *drawn = bt_client_get_view(member->client, MASTER, sim_get_clock(member));
    v->frames++;
    v->frozen_frames += drawn->position == v->position;
    v->position = drawn->position;
}

/* The share of the players' frames in which the master's runner stands still. */
static double measure_frozen_percent(const struct scenario *scenario, uint64_t seed) {
    sim_world *world = sim_new(seed);
    world->link = (sim_link){.delay_ms = ONE_WAY_MS, .jitter_ms = 2, .loss = scenario->loss};
    baton_options options = sim_get_default_options();
    options.player = (baton_block){sizeof(struct runner), runner_vars};
    sim_member *members[MEMBER_COUNT];
    viewer viewers[MEMBER_COUNT] = {{0}};
    sim_start_match(world, &options, members, MEMBER_COUNT);
    for (int i = 0; i < MEMBER_COUNT; i++) {
        members[i]->user = &viewers[i];
        members[i]->game = i == MASTER ? (sim_game){.on_tick = advance_runner}
                                       : (sim_game){.on_draw = count_frame};
    }
    sim_run(world, WARMUP_MS);

    for (int i = 0; i < MEMBER_COUNT; i++)
        viewers[i] = (viewer){.bursts = scenario->bursts,
                              .next_burst_time =
                                  world->now + BT_MS(random_below(&world->seed, BURST_INTERVAL_MS)),
                              .position = viewers[i].position};
    world->packet_filter = drop_bursts;
    sim_run(world, MEASURE_MS);
    sim_free(world);

    double percent = 0;
    for (int i = MASTER + 1; i < MEMBER_COUNT; i++)
        percent += 100.0 * (double)viewers[i].frozen_frames / (double)viewers[i].frames;
    return percent / (MEMBER_COUNT - 1);
}

TEST_EACH(frozen_frames_stay_near_those_with_acknowledged_baselines, COUNT_OF(scenarios)) {
    const struct scenario *scenario = &scenarios[_i];
    const uint64_t requested_count = sim_get_env_number("SMOOTHNESS_SEEDS", 0),
                   seed_count = requested_count ? requested_count : 2;
    double percent = 0;
    for (uint64_t seed = 1; seed <= seed_count; seed++)
        percent += measure_frozen_percent(scenario, seed) / (double)seed_count;
    if (requested_count)
        printf("loss %g, bursts %u: %.2f%% frozen\n", scenario->loss, scenario->bursts, percent);
    fflush(stdout);
    ck_assert_double_le(percent, scenario->released_percent + MAX_RISE_PERCENT);
}

/* ---- Bytes ---- */

enum { IP_AND_UDP_HEADER_BYTES = 28 };

static void step_workload(sim_member *master) {
    bt_workload *workload = master->user;
    bt_workload_step(workload);
    memcpy(bt_client_get_block(master->client, 0), workload->state.players,
           sizeof workload->state.players);
    memcpy(bt_client_get_block(master->client, BATON_COMMON), &workload->state.common,
           sizeof workload->state.common);
}

/* Returns a player in a room of the arena workload. */
static sim_member *start_arena(sim_world *world, baton_options options, bt_workload *workload) {
    world->link = (sim_link){.delay_ms = ONE_WAY_MS};
    bt_workload_describe(BT_WORKLOAD_ARENA, &options);
    bt_workload_start(workload, BT_WORKLOAD_ARENA, 1);
    options.max_players = BT_SLOTS;
    options.manual_start = true;
    sim_member *master = sim_host_and_wait(world, &options);
    master->user = workload;
    master->game.on_tick = step_workload;
    sim_member *player = sim_join_and_wait(world, &options);
    sim_run(world, WARMUP_MS);
    return player;
}

static double measure_bytes_per_state(sim_member *player, uint32_t duration_ms) {
    const sim_traffic before = player->received;
    const uint64_t states_before = sim_get_status(player).states_received;
    sim_run(player->world, duration_ms);
    const uint64_t bytes = player->received.bytes - before.bytes +
                           IP_AND_UDP_HEADER_BYTES * (player->received.packets - before.packets);
    return (double)bytes / (double)(sim_get_status(player).states_received - states_before);
}

SIM_TEST(states_shrink_on_a_clean_link_and_recover_after_loss) {
    bt_workload workload;
    sim_member *player = start_arena(world, sim_get_default_options(), &workload);
    ck_assert_double_le(measure_bytes_per_state(player, 10000), 110);
    sim_run(world, 30000);
    ck_assert_double_le(measure_bytes_per_state(player, 10000), 90);

    player->uplink.loss = player->downlink.loss = 0.03;
    ck_assert_double_le(measure_bytes_per_state(player, 20000), 175);
    player->uplink.loss = player->downlink.loss = 0;
    sim_run(world, 120000);
    ck_assert_double_le(measure_bytes_per_state(player, 10000), 110);
}

SIM_TEST(states_that_overtake_a_keyframe_do_not_count_as_loss) {
    bt_workload workload;
    sim_member *player = start_arena(world, sim_get_default_options(), &workload);
    ck_assert_int_eq(bt_client_start(world->members[MASTER]->client), BATON_OK);
    sim_stall(player, 400);
    sim_run(world, 1000);
    ck_assert_double_le(measure_bytes_per_state(player, 5000), 112);
}

SIM_TEST(pauses_of_the_master_do_not_reset_the_baselines) {
    bt_workload workload;
    sim_member *player = start_arena(world, sim_get_default_options(), &workload);
    sim_run(world, 45000);
    double bytes = 0;
    for (int i = 0; i < 20; i++) {
        sim_stall(world->members[MASTER], 60);
        bytes += measure_bytes_per_state(player, 250) / 20;
    }
    ck_assert_double_le(bytes, 93);
}

SIM_TEST_EACH(states_are_chained_from_the_start_on_tcp_and_in_a_synchronised_room, 2) {
    baton_options options = sim_get_default_options();
    if (variant) options.sync = BATON_SYNC_ON;
    else options.transport = BATON_TCP;
    bt_workload workload;
    ck_assert_double_le(measure_bytes_per_state(start_arena(world, options, &workload), 10000), 90);
}

SIM_TEST(states_continue_after_a_burst_while_acknowledgements_are_lost) {
    bt_workload workload;
    sim_member *player = start_arena(world, sim_get_default_options(), &workload);
    player->uplink.loss = player->downlink.loss = 1;
    sim_run(world, 50);
    player->downlink.loss = 0;
    const uint64_t states_before = sim_get_status(player).states_received;
    sim_run(world, 800);
    ck_assert_uint_ge(sim_get_status(player).states_received - states_before, 20);
}
