/* The options that trade detail for bandwidth: state_rate and BATON_PRECISION. */
#include "tests/sim/sim.h"

#include <math.h>
#include <string.h>

#define SPEED_PER_TICK 0.01F

typedef struct runner {
    float exact, rounded;
} runner;

static const baton_var runner_vars[] = {
    BATON_VAR(runner, exact, BATON_F32 | BATON_LINEAR),
    BATON_VAR(runner, rounded, BATON_F32 | BATON_LINEAR | BATON_PRECISION(2)), BATON_END};

static runner *get_runner(const sim_member *member) {
    return bt_client_get_block(member->client, BATON_COMMON);
}

static void move_runner(sim_member *member) {
    if (!bt_client_is_master(member->client)) return;
    get_runner(member)->exact += SPEED_PER_TICK;
    get_runner(member)->rounded += SPEED_PER_TICK;
}

static baton_options make_options(sim_world *world, int state_rate) {
    baton_options options = sim_get_default_options();
    options.common = (baton_block){sizeof(runner), runner_vars};
    options.state_rate = state_rate;
    options.can_lead = true;
    options.max_spectators = 1;
    world->game.on_tick = move_runner;
    return options;
}

static uint64_t count_states(sim_member *member, uint32_t duration_ms) {
    const uint64_t old_count = sim_get_status(member).states_received;
    sim_run(member->world, duration_ms);
    return sim_get_status(member).states_received - old_count;
}

typedef struct view_metrics {
    float position;
    int uneven_frames;
} view_metrics;

static void measure_view(sim_member *member) {
    view_metrics *metrics = member->user;
    const runner *drawn = bt_client_get_view(member->client, BATON_COMMON, sim_get_clock(member));
    metrics->uneven_frames +=
        fabsf((drawn->exact - metrics->position) / SPEED_PER_TICK - 1) > 0.25F;
    metrics->position = drawn->exact;
}

SIM_TEST_EACH(state_rate_holds_across_handover_with_smooth_view, 5) {
    const int state_rate = (const int[]){3, 10, 20, 25, 30}[variant];
    const baton_options options = make_options(world, state_rate);
    sim_member *members[3];
    view_metrics metrics = {0};
    sim_start_match(world, &options, members, 3);
    members[2]->user = &metrics;
    members[2]->game.on_draw = measure_view;
    for (int master = 0; master < 2; master++) {
        sim_run(world, 8000);
        metrics.uneven_frames = 0;
        members[master]->ticks = 0;
        ck_assert_double_eq_tol((double)count_states(members[2], 10000), 10 * state_rate, 1.5);
        ck_assert_double_eq_tol((double)members[master]->ticks, 600, 1.5);
        ck_assert_int_eq(metrics.uneven_frames, 0);
        ck_assert_int_eq(bt_client_hand_over(members[master]->client, 1 - master), BATON_OK);
    }
}

SIM_TEST_EACH(last_state_arrives_when_master_stops_between_intervals, 6) {
    baton_options options = make_options(world, 10);
    options.network_thread = true;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    sim_run(world, 500 + 17 * (uint32_t)variant);
    sim_stall(members[0], 1000);
    SIM_WAIT_UNTIL(world, 300, get_runner(members[1])->exact == get_runner(members[0])->exact);
}

SIM_TEST(synchronised_room_ignores_state_rate) {
    baton_options options = make_options(world, 20);
    options.sync = BATON_SYNC_ON;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    sim_run(world, 500);
    ck_assert_double_eq_tol((double)count_states(members[1], 2000), 120, 1.5);
}

SIM_TEST(state_rate_above_tick_rate_is_refused) {
    const baton_options options = make_options(world, 61);
    sim_member *host = sim_host(world, &options);
    SIM_EXPECT_CLOSE(host, 100, BATON_BAD_ARGUMENT);
    ck_assert_ptr_nonnull(
        strstr(bt_client_get_error(host->client), "options.state_rate is 61, but must be 1 to 60"));
}

SIM_TEST(precision_rounds_for_members_but_not_for_master) {
    const baton_options options = make_options(world, 0);
    const baton_options spectator_options = {
        .url = options.url, .room = SIM_ROOM, .spectate = true};
    sim_member *members[3];
    sim_start_match(world, &options, members, 2);
    members[2] = sim_join_and_wait(world, &spectator_options);
    for (int sample = 0; sample < 20; sample++) {
        sim_run(world, 130);
        ck_assert_float_eq(get_runner(members[0])->rounded, get_runner(members[0])->exact);
        for (int i = 1; i < 3; i++)
            ck_assert_float_eq(get_runner(members[i])->rounded,
                               roundf(4 * get_runner(members[i])->exact) / 4);
    }
    ck_assert_float_gt(get_runner(members[1])->rounded, 1);
}

SIM_TEST(different_precision_is_layout_mismatch) {
    static const baton_var finer_vars[] = {
        BATON_VAR(runner, exact, BATON_F32),
        BATON_VAR(runner, rounded, BATON_F32 | BATON_PRECISION(3)), BATON_END};
    baton_options options = make_options(world, 0);
    sim_host_and_wait(world, &options);
    options.common.vars = finer_vars;
    sim_member *player = sim_join(world, &options);
    SIM_EXPECT_CLOSE(player, 1000, BATON_LAYOUT_DIFFERS);
    ck_assert_ptr_nonnull(
        strstr(bt_client_get_error(player->client),
               "common.rounded is f32|precision(3) locally, but f32|precision(2)"));
}
