/* Client-side prediction and interpolation over a lossy link, on the real client and relay.
 *
 * SMOOTHNESS_SEEDS=first,count selects the seeds and prints the metrics. */
#include "tests/sim/sim.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MASTER, PLAYER, RUNNER, MEMBER_COUNT };
enum { AXES = 2, WARMUP_MS = 2000, MEASURE_MS = 60000, DRIFT_PPM = 200 };
enum { HOLD_MIN_MS = 60, HOLD_RANGE_MS = 380 }; /* four new headings a second */

/* Four hops of 28 to 48 ms give a mean round trip of 152 ms between player and master. */
static const sim_link lossy_link = {.delay_ms = 28, .jitter_ms = 20, .loss = 0.03};

/* A player moves 1 unit per tick. `raw` is not interpolated, so its view is the prediction without
 * error smoothing. */
struct player {
    float position[AXES], raw[AXES];
};

static const baton_var player_vars[] = {
    BATON_ARRAY(struct player, position, BATON_F32 | BATON_LINEAR),
    BATON_ARRAY(struct player, raw, BATON_F32), BATON_END};

static int get_direction_key(int axis, int direction) {
    return 2 * axis + (direction > 0);
}

static void move_player(void *block, const baton_input *input, const void *common, void *user) {
    struct player *player = block;
    (void)common, (void)user;
    for (int axis = 0; axis < AXES; axis++) {
        const int step = bt_bitset_test(input->held, (size_t)get_direction_key(axis, 1)) -
                         bt_bitset_test(input->held, (size_t)get_direction_key(axis, -1));
        player->position[axis] += (float)step;
        player->raw[axis] += (float)step;
    }
}

typedef struct view_metrics {
    double starts,
        starts_unseen; /* presses that start a movement; those not visible in the same frame */
    double states, corrections; /* corrections of 1 unit or more */
    double frames, frozen_frames,
        backward_frames;           /* frames; those where RUNNER did not move, or moved backward */
    double uneven_frames;          /* frames with RUNNER's speed off by over 25% */
    double lag_ms, clock_error_ms; /* summed over the frames */
    double max_clock_error_ms;
} view_metrics;

/* One member's input and measurements. PLAYER and MASTER move randomly; RUNNER holds one key. */
typedef struct viewer {
    int tick_rate;
    bool reads_view_early; /* also reads the view before setting input */
    int heading[AXES], started[AXES];
    bt_time idle_from[AXES], turns_at, drawn_at;
    struct player own; /* as last drawn, with `raw` advanced by later ticks */
    float runner;
    double clock;
    uint32_t state_tick;
    view_metrics metrics;
} viewer;

static void set_heading(sim_member *member, int axis, int heading) {
    viewer *v = member->user;
    if (heading == v->heading[axis]) return;
    if (v->heading[axis] == 0 && member->world->now >= v->idle_from[axis])
        v->started[axis] = heading;
    v->idle_from[axis] = member->world->now + BT_MS(2000) / (bt_time)v->tick_rate;
    v->heading[axis] = heading;
    for (int direction = -1; direction <= 1; direction += 2)
        bt_client_set_key(member->client, BATON_SELF, get_direction_key(axis, direction),
                          direction == heading);
}

static void generate_input(sim_member *member) {
    viewer *v = member->user;
    uint64_t *seed = &member->world->seed;
    if (v->reads_view_early)
        bt_client_get_view(member->client, sim_get_slot(member), sim_get_clock(member));
    if (member->index == RUNNER) set_heading(member, 0, 1);
    if (member->index == RUNNER || member->world->now < v->turns_at) return;
    v->turns_at = member->world->now + BT_MS(HOLD_MIN_MS + random_below(seed, HOLD_RANGE_MS));
    for (int axis = 0; axis < AXES; axis++)
        set_heading(member, axis, (int)random_below(seed, 3) - 1);
}

static void stop_input(sim_member *member) {
    member->game.on_frame = NULL;
    for (int axis = 0; axis < AXES; axis++) set_heading(member, axis, 0);
}

static void on_tick(sim_member *member) {
    bt_client *client = member->client;
    viewer *v = member->user;
    struct player expected = v->own;
    move_player(&expected, bt_client_get_input(client, sim_get_slot(member)), NULL, NULL);
    memcpy(v->own.raw, expected.raw, sizeof expected.raw);
    for (int slot = 0; bt_client_is_master(client) && slot < MEMBER_COUNT; slot++)
        move_player(bt_client_get_block(client, slot), bt_client_get_input(client, slot), NULL,
                    NULL);
}

static void measure_prediction(sim_member *member, viewer *v) {
    const struct player *own =
        bt_client_get_view(member->client, sim_get_slot(member), sim_get_clock(member));
    for (int axis = 0; axis < AXES; axis++) {
        const float moved = (own->position[axis] - v->own.position[axis]) * (float)v->started[axis];
        v->metrics.starts += v->started[axis] != 0;
        v->metrics.starts_unseen += v->started[axis] != 0 && moved <= 0;
        v->started[axis] = 0;
    }
    v->metrics.states += bt_client_get_state_tick(member->client) != v->state_tick;
    v->metrics.corrections += hypotf(own->raw[0] - v->own.raw[0], own->raw[1] - v->own.raw[1]) >= 1;
    v->state_tick = bt_client_get_state_tick(member->client);
    v->own = *own;
}

static void measure_interpolation(sim_member *member, viewer *v) {
    const struct player *drawn = bt_client_get_view(member->client, RUNNER, sim_get_clock(member));
    const struct player *authoritative =
        bt_client_get_block(member->world->members[MASTER]->client, RUNNER);
    const double ticks = (double)(member->world->now - v->drawn_at) * v->tick_rate / 1e6;
    v->metrics.frames++;
    v->metrics.frozen_frames += drawn->position[0] == v->runner;
    v->metrics.backward_frames += drawn->position[0] < v->runner;
    v->metrics.uneven_frames += fabs((drawn->position[0] - v->runner) / ticks - 1) > 0.25;
    v->metrics.lag_ms += (authoritative->position[0] - drawn->position[0]) * 1000.0 / v->tick_rate;
    v->runner = drawn->position[0];
    v->drawn_at = member->world->now;
}

static void measure_clock(sim_member *member, viewer *v) {
    sim_member *master = member->world->members[MASTER];
    const double clock = bt_client_get_clock(member->client, sim_get_clock(member));
    const double error_ms =
        1000 * fabs(clock - bt_client_get_clock(master->client, sim_get_clock(master)));
    SIM_CHECK(member->world, clock >= v->clock, "the clock decreased by %f s", v->clock - clock);
    v->clock = clock;
    v->metrics.clock_error_ms += error_ms;
    v->metrics.max_clock_error_ms = fmax(v->metrics.max_clock_error_ms, error_ms);
}

static void on_draw(sim_member *member) {
    measure_prediction(member, member->user);
    measure_interpolation(member, member->user);
    measure_clock(member, member->user);
}

typedef struct test_fixture {
    sim_world *world;
    sim_member *members[MEMBER_COUNT];
    viewer viewers[MEMBER_COUNT];
} test_fixture;

static void start_match(test_fixture *fixture, uint64_t seed, int tick_rate, uint32_t frame_hz,
                        sim_link link) {
    baton_options options = sim_get_default_options();
    options.player = (baton_block){sizeof(struct player), player_vars};
    options.max_players = MEMBER_COUNT;
    options.tick_rate = tick_rate;
    options.move = move_player;
    options.can_lead = true;
    *fixture = (test_fixture){.world = sim_new(seed)};
    fixture->world->link = link;
    fixture->world->frame_hz = frame_hz;
    for (int i = 0; i < MEMBER_COUNT; i++) {
        sim_member *member = fixture->members[i] =
            (i ? sim_join : sim_host)(fixture->world, &options);
        member->clock_ppm = i == PLAYER ? (seed % 2 ? DRIFT_PPM : -DRIFT_PPM) : 0;
        SIM_WAIT_UNTIL(fixture->world, 5000, sim_find_event(member, BATON_EVENT_CONNECTED));
    }
    for (int i = 0; i < MEMBER_COUNT; i++) {
        fixture->viewers[i] = (viewer){.tick_rate = tick_rate, .reads_view_early = seed % 4 >= 2};
        fixture->members[i]->user = &fixture->viewers[i];
        fixture->members[i]->game = (sim_game){NULL, generate_input, on_tick, on_draw};
        fixture->members[i]->frame_jitter_us = 1000;
    }
    sim_run(fixture->world, WARMUP_MS);
}

/* Runs for duration_ms, accumulating onto `before` unless it is NULL. Returns PLAYER's metrics. */
static const view_metrics *measure(test_fixture *fixture, uint32_t duration_ms,
                                   const view_metrics before[MEMBER_COUNT]) {
    for (int i = 0; i < MEMBER_COUNT; i++)
        fixture->viewers[i].metrics = before ? before[i] : (view_metrics){0};
    sim_run(fixture->world, duration_ms);
    return &fixture->viewers[PLAYER].metrics;
}

static double get_mean_lag_ms(const view_metrics *metrics) {
    return metrics->lag_ms / metrics->frames;
}

static void print_metrics(const char *role, int tick_rate, uint32_t frame_hz,
                          const view_metrics *metrics) {
    printf("%s, %d ticks, %3u frames: %.0f of %.0f starts unseen; %.2f%% of %.0f states corrected; "
           "%.0f backward, %.2f%% frozen, %.2f%% uneven, %.0f ms behind; clock off %.0f ms, worst "
           "%.0f\n",
           role, tick_rate, frame_hz, metrics->starts_unseen, metrics->starts,
           100 * metrics->corrections / metrics->states, metrics->states, metrics->backward_frames,
           100 * metrics->frozen_frames / metrics->frames,
           100 * metrics->uneven_frames / metrics->frames, get_mean_lag_ms(metrics),
           metrics->clock_error_ms / metrics->frames, metrics->max_clock_error_ms);
    fflush(stdout);
}

static void assert_smooth(const view_metrics *metrics) {
    ck_assert_double_gt(metrics->starts, 0);
    ck_assert_double_eq(metrics->starts_unseen, 0);
    ck_assert_double_lt(metrics->corrections, metrics->states / 100);
    ck_assert_double_eq(metrics->backward_frames, 0);
    ck_assert_double_lt(metrics->frozen_frames, metrics->frames / 100);
    ck_assert_double_lt(metrics->max_clock_error_ms, 60);
}

TEST_EACH(prediction_is_immediate_and_interpolation_is_smooth_on_lossy_link, 4) {
    const int tick_rate = _i & 1 ? 60 : 20;
    const uint32_t frame_hz = _i & 2 ? 144 : 60;
    const char *seeds = getenv("SMOOTHNESS_SEEDS");
    char *rest = NULL;
    const uint64_t first = seeds ? strtoull(seeds, &rest, 10) : 1;
    const uint64_t count = rest && *rest ? strtoull(rest + 1, NULL, 10) : 2;
    view_metrics total[MEMBER_COUNT] = {{0}};
    for (uint64_t seed = first; seed < first + count; seed++) {
        test_fixture fixture;
        start_match(&fixture, seed, tick_rate, frame_hz, lossy_link);
        measure(&fixture, MEASURE_MS, total);
        for (int i = 0; i < MEMBER_COUNT; i++) total[i] = fixture.viewers[i].metrics;
        sim_free(fixture.world);
    }
    if (seeds) print_metrics("player", tick_rate, frame_hz, &total[PLAYER]);
    if (seeds) print_metrics("master", tick_rate, frame_hz, &total[MASTER]);
    assert_smooth(&total[PLAYER]);
    assert_smooth(&total[MASTER]);
}

enum { PLAYER_STALLS, MASTER_STALLS, MASTER_STALLS_BRIEFLY, PARTITION, HANDOVER, FAULT_COUNT };

TEST_EACH(view_recovers_after_fault, FAULT_COUNT) {
    test_fixture fixture;
    start_match(&fixture, 1, 60, 144, lossy_link);
    sim_member *master = fixture.members[MASTER], *player = fixture.members[PLAYER];
    if (_i == PLAYER_STALLS) sim_stall(player, 2000);
    if (_i == MASTER_STALLS) sim_stall(master, 2000);
    if (_i == MASTER_STALLS_BRIEFLY) sim_stall(master, 400);
    if (_i == PARTITION) sim_set_partitioned(player, true);
    if (_i == HANDOVER) bt_client_hand_over(master->client, PLAYER);
    sim_run(fixture.world, 2000);
    sim_set_partitioned(player, false);
    if (_i == HANDOVER) ck_assert_int_eq(bt_client_hand_over(player->client, MASTER), BATON_OK);
    const view_metrics *metrics = measure(&fixture, 3000, NULL);
    ck_assert_double_eq(metrics->backward_frames, 0);
    metrics = measure(&fixture, 20000, NULL);
    assert_smooth(metrics);
    ck_assert_double_lt(get_mean_lag_ms(metrics), 160);
    sim_free(fixture.world);
}

TEST(interpolation_delay_adapts_to_jitter) {
    const sim_link stable = {.delay_ms = 10}, jittery = {.delay_ms = 10, .jitter_ms = 150};
    test_fixture fixture;
    start_match(&fixture, 1, 60, 144, stable);
    sim_run(fixture.world, 6000);
    ck_assert_double_lt(get_mean_lag_ms(measure(&fixture, 1000, NULL)), 50);
    sim_set_link(fixture.members[PLAYER], jittery);
    sim_run(fixture.world, 2000);
    const view_metrics *metrics = measure(&fixture, 10000, NULL);
    ck_assert(metrics->backward_frames == 0 && metrics->frozen_frames < metrics->frames / 100);
    sim_set_link(fixture.members[PLAYER], stable);
    sim_run(fixture.world, 8000);
    ck_assert_double_lt(get_mean_lag_ms(measure(&fixture, 1000, NULL)), 50);
    sim_free(fixture.world);
}

TEST(first_press_of_round_is_predicted_immediately) {
    test_fixture fixture;
    start_match(&fixture, 1, 60, 144, lossy_link);
    sim_member *player = fixture.members[PLAYER];
    for (int i = 0; i < MEMBER_COUNT; i++) stop_input(fixture.members[i]);
    sim_run(fixture.world, 1000);
    ck_assert_int_eq(bt_client_return_to_lobby(fixture.members[MASTER]->client), BATON_OK);
    SIM_WAIT_UNTIL(fixture.world, 2000, sim_find_event(player, BATON_EVENT_LOBBY));
    set_heading(player, 0, 1);
    const view_metrics *metrics = measure(&fixture, 100, NULL);
    ck_assert(metrics->starts == 1 && metrics->starts_unseen == 0);
    sim_free(fixture.world);
}

TEST(prediction_holds_while_state_is_unchanged_between_moves) {
    test_fixture fixture;
    start_match(&fixture, 1, 60, 144, lossy_link);
    stop_input(fixture.members[MASTER]);
    stop_input(fixture.members[RUNNER]);
    const view_metrics *metrics = measure(&fixture, MEASURE_MS, NULL);
    ck_assert_double_eq(metrics->starts_unseen, 0);
    ck_assert_double_lt(metrics->corrections, metrics->states / 100);
    sim_free(fixture.world);
}
