/* Unit tests of interpolation, the match clock and prediction, in virtual time. */
#include "client/core/view/view.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <math.h>

enum { SLOTS = 2, RATE = 50, TICK_US = 20000, FRAME_US = 4000, FRAMES_PER_TICK = 5, KEY = 3 };
enum { MAX_REWIND_TICKS = 20 };

struct player {
    float x, radians;
    double wide;
    int64_t big;
    int16_t small;
    uint16_t degrees;
    uint8_t turn, health, frame, spawns;
};

struct shot {
    float x;
    bool live;
};

struct world {
    struct shot shots[2];
    float boost;
};

struct aim {
    float radians;
};

static const baton_var player_vars[] = {
    BATON_VAR(struct player, x, BATON_F32 | BATON_LINEAR),
    BATON_VAR(struct player, radians, BATON_F32 | BATON_ANGLE),
    BATON_VAR(struct player, wide, BATON_F64 | BATON_DEGREES),
    BATON_VAR(struct player, big, BATON_I64 | BATON_LINEAR),
    BATON_VAR(struct player, small, BATON_I16 | BATON_LINEAR),
    BATON_VAR(struct player, degrees, BATON_U16 | BATON_DEGREES),
    BATON_VAR(struct player, turn, BATON_U8 | BATON_ANGLE),
    BATON_VAR(struct player, health, BATON_U8 | BATON_LINEAR),
    BATON_VAR(struct player, frame, BATON_U8),
    BATON_VAR(struct player, spawns, BATON_U8 | BATON_JUMP),
    BATON_END};
static const baton_var shot_vars[] = {BATON_VAR(struct shot, x, BATON_F32 | BATON_LINEAR),
                                      BATON_VAR(struct shot, live, BATON_BOOL | BATON_JUMP),
                                      BATON_END};
static const baton_var world_vars[] = {BATON_STRUCT_ARRAY(struct world, shots, shot_vars),
                                       BATON_VAR(struct world, boost, BATON_F32), BATON_END};
static const baton_var aim_vars[] = {BATON_VAR(struct aim, radians, BATON_F32), BATON_END};

static void move_player(void *block, const baton_input *input, const void *common, void *user) {
    struct player *player = block;
    (void)user;
    if (bt_bitset_test(input->held, KEY)) {
        player->x += 1 + ((const struct world *)common)->boost;
        player->health = 0;
    }
    player->radians = ((const struct aim *)input->vars)->radians;
}

/* One member's view, and the next state that it receives. Slot 0 is the local player. */
static struct fixture {
    bt_layout *layout;
    bt_view *view;
    struct player players[SLOTS];
    struct world world;
    bt_view_state state;
    bt_view_render_time render_time;
    baton_input input;
    struct aim aim;
    const struct player *own, *other;
} fixture;

static void close_fixture(void) {
    bt_view_free(fixture.view);
    bt_layout_free(fixture.layout);
}

static void open_fixture(baton_move_fn *predict) {
    static const baton_block blocks[BT_BLOCKS] = {{sizeof(struct player), player_vars},
                                                  {sizeof(struct world), world_vars},
                                                  {sizeof(struct aim), aim_vars}};
    fixture = (struct fixture){.render_time = {.now = BT_MS(5000), .next_input = &fixture.input},
                               .input.vars = &fixture.aim};
    ck_assert_int_eq(bt_layout_bind(blocks, SLOTS, &fixture.layout, NULL, 0), BATON_OK);
    fixture.view = bt_view_new(&(bt_view_config){
        fixture.layout, SLOTS, RATE, .function.move = predict, .game_players = fixture.players,
        .game_common = &fixture.world, .can_become_master = true,
        .max_rewind_ms = MAX_REWIND_TICKS * 1000 / RATE});
    fixture.own = bt_view_get_block(fixture.view, 0);
    fixture.other = bt_view_get_block(fixture.view, 1);
    bt_view_compute(fixture.view, &fixture.render_time);
}

static void deliver_state(uint32_t tick) {
    uint8_t packed[BATON_MAX_STATE];
    bt_layout_pack(fixture.layout, BT_PLAYER_BLOCK, SLOTS, fixture.players, packed);
    bt_layout_pack(fixture.layout, BT_COMMON_BLOCK, 1, &fixture.world,
                   packed + SLOTS * bt_layout_get_packed_size(fixture.layout, BT_PLAYER_BLOCK));
    fixture.state.tick = tick;
    fixture.state.packed = packed;
    bt_view_add_state(fixture.view, &fixture.state, fixture.render_time.now);
    fixture.state.packed = NULL;
}

/* Computes the view for this frame, and advances one frame. Ticks are at multiples of TICK_US. */
static void render_frame(void) {
    fixture.render_time.tick_fraction = (float)(fixture.render_time.now % TICK_US) / TICK_US;
    bt_view_compute(fixture.view, &fixture.render_time);
    fixture.render_time.now += FRAME_US;
}

static void render_frames(int count) {
    while (count-- > 0) render_frame();
}

/* ---- Interpolation ---- */

/* Publishes two states as the master, and advances to `frames` fifths of the tick between them. */
static void interpolate_states(struct player from, struct player to, int frames) {
    fixture.render_time.is_master = true;
    fixture.players[1] = from;
    deliver_state(1);
    render_frames(FRAMES_PER_TICK);
    fixture.players[1] = to;
    deliver_state(2);
    render_frames(frames + 1);
}

TEST(flagged_variables_interpolate_and_angles_take_shorter_arc) {
    open_fixture(NULL);
    interpolate_states((struct player){10, 3, 359, INT64_MAX - 50000, -50, 350, 250, 200, 1, 0},
                       (struct player){20, -3, 4, INT64_MAX, 50, 40, 14, 100, 2, 0}, 2);
    ck_assert_double_eq_tol(fixture.other->x, 14, 1e-4);
    ck_assert_double_eq_tol(fixture.other->radians, 3 + 0.4 * (2 * M_PI - 6), 1e-4);
    ck_assert_double_eq_tol(fixture.other->wide, 361, 1e-4);
    ck_assert_double_eq_tol((double)(INT64_MAX - fixture.other->big), 30000, 500);
    ck_assert_int_eq(fixture.other->small, -10);
    ck_assert_int_eq(fixture.other->degrees, 10);
    ck_assert_int_eq(fixture.other->turn, 2);
    ck_assert_int_eq(fixture.other->health, 160);
    ck_assert_int_eq(fixture.other->frame, 1);
    close_fixture();
}

TEST(master_view_equals_state_once_unchanged) {
    open_fixture(NULL);
    interpolate_states((struct player){.x = 10}, (struct player){.x = 20, .frame = 2},
                       FRAMES_PER_TICK);
    for (int frame = 0; frame < 20; frame++, render_frame())
        ck_assert(fixture.other->x == 20 && fixture.other->frame == 2);
    close_fixture();
}

TEST(jump_disables_interpolation_only_in_its_struct) {
    open_fixture(NULL);
    interpolate_states((struct player){.x = 0}, (struct player){.x = 10}, FRAMES_PER_TICK - 1);
    fixture.players[1] = (struct player){.x = 500, .spawns = 1};
    fixture.world = (struct world){{{100, true}, {100, false}}, 0};
    deliver_state(3);
    render_frames(3);
    const struct world *world = bt_view_get_block(fixture.view, BATON_COMMON);
    ck_assert_float_eq(fixture.other->x, 10);
    ck_assert_float_eq(world->shots[0].x, 0);
    ck_assert_double_eq_tol(world->shots[1].x, 40, 1e-3);
    render_frames(3);
    ck_assert(fixture.other->x == 500 && world->shots[0].x == 100);
    close_fixture();
}

TEST_EACH(view_does_not_interpolate_across_reset, 4) {
    open_fixture(NULL);
    interpolate_states((struct player){.x = 0}, (struct player){.x = 10}, FRAMES_PER_TICK - 1);
    fixture.players[1].x = 500;
    if (_i == 0) bt_view_reset_interpolation(fixture.view);
    if (_i == 1) bt_view_reset_slot_interpolation(fixture.view, 1);
    deliver_state(_i == 3 ? 1 : 3); /* a new master with an earlier tick */
    if (_i == 2) bt_view_reset_slot_interpolation(fixture.view, 1);
    render_frame();
    ck_assert_float_eq(fixture.other->x, 500);
    close_fixture();
}

/* Slot 1 moves one unit per tick. Its states have a latency of 40 ms plus jitter. */
typedef struct link_model {
    uint64_t seed;
    uint32_t first_tick, sent, jitter_ms;
    double loss;
    bt_time due;
} link_model;

typedef struct motion_stats {
    int frames, stalled_frames;
    double lag_ticks; /* ticks behind the newest state, in the last frame */
} motion_stats;

static motion_stats measure_motion(link_model *l, int milliseconds) {
    motion_stats s = {0};
    for (const bt_time end = fixture.render_time.now + BT_MS(milliseconds);
         fixture.render_time.now < end;) {
        for (; l->due <= fixture.render_time.now; l->sent++) {
            fixture.players[1].x = (float)l->sent;
            if (l->due && !random_chance(&l->seed, l->loss)) deliver_state(l->first_tick + l->sent);
            l->due =
                BT_MS(5040 + random_below(&l->seed, l->jitter_ms + 1)) + (bt_time)l->sent * TICK_US;
        }
        const float before = fixture.other->x;
        render_frame();
        if (fixture.other->x < before) ck_abort_msg("back from %f to %f", before, fixture.other->x);
        s.frames++;
        s.stalled_frames += fixture.other->x == before;
        s.lag_ticks = (double)fixture.players[1].x - fixture.other->x;
    }
    return s;
}

TEST_EACH(constant_motion_stays_smooth_under_jitter_loss_and_tick_wrap, 8) {
    link_model l = {(uint64_t)_i, UINT32_MAX - 500, 0, 40, 0.06, 0};
    open_fixture(NULL);
    measure_motion(&l, 2000);
    const motion_stats s = measure_motion(&l, 60000);
    ck_assert_int_lt(s.stalled_frames, s.frames / 100);
    ck_assert_double_lt(s.lag_ticks, 7);
    close_fixture();
}

TEST(interpolation_delay_rises_and_falls_with_jitter) {
    link_model l = {.seed = 1};
    open_fixture(NULL);
    ck_assert_double_lt(measure_motion(&l, 8000).lag_ticks, 1.1);
    l.jitter_ms = 150;
    measure_motion(&l, 3000);
    const motion_stats jittery = measure_motion(&l, 5000);
    ck_assert_int_lt(jittery.stalled_frames, jittery.frames / 100);
    l.jitter_ms = 0;
    ck_assert_double_gt(measure_motion(&l, 1000).lag_ticks, 6);
    ck_assert_double_lt(measure_motion(&l, 8000).lag_ticks, 1.1);
    close_fixture();
}

TEST(single_latency_spike_adds_no_lasting_delay) {
    link_model l = {.seed = 1};
    open_fixture(NULL);
    measure_motion(&l, 8000);
    l.due += BT_MS(600);
    measure_motion(&l, 600);
    ck_assert_double_lt(measure_motion(&l, 3000).lag_ticks, 1.1);
    close_fixture();
}

TEST(rarely_changing_state_does_not_raise_interpolation_delay) {
    uint32_t tick = 0;
    open_fixture(NULL);
    for (; tick < 13 * 40; tick += 13) {
        deliver_state(tick);
        render_frames(13 * FRAMES_PER_TICK);
    }
    fixture.players[1].x = 1;
    deliver_state(tick);
    render_frames(2);
    ck_assert(fixture.other->x > 0 && fixture.other->x < 0.2);
    render_frames(3 * FRAMES_PER_TICK);
    ck_assert_float_eq(fixture.other->x, 1);
    close_fixture();
}

TEST(rewind_is_bounded_for_any_stamp) {
    enum { NEWEST_TICK = 100 };
    uint64_t seed = 1;
    open_fixture(move_player);
    fixture.render_time.is_master = true;
    for (uint32_t tick = 1; tick <= NEWEST_TICK; tick++, render_frames(FRAMES_PER_TICK)) {
        fixture.players[0].x = fixture.players[1].x = (float)tick;
        deliver_state(tick);
    }
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[5];
        random_fill(&seed, bytes, sizeof bytes);
        if (round % 2) bytes[1] = 0; /* near the buffered ticks */
        baton_reader reader = baton_reader_on(bytes, sizeof bytes);
        const bt_rewind_request request = {NEWEST_TICK + 1,
                                           0,
                                           &fixture.input,
                                           {bt_view_stamp_read(&reader), random_below(&seed, 3), 0},
                                           3};
        deliver_state(NEWEST_TICK); /* discards the cached result */
        const struct player *rewound =
            bt_view_rewind_block(fixture.view, &request, round / 2 % SLOTS);
        if (rewound->x < NEWEST_TICK - MAX_REWIND_TICKS || rewound->x > NEWEST_TICK)
            ck_abort_msg("round %d rewinds to tick %f", round, rewound->x);
    }
    close_fixture();
}

/* ---- Match clock ---- */

static double run_clock(uint32_t *tick, int ticks, bool master_runs) {
    double last = bt_view_get_clock(fixture.view, BT_MS(30), fixture.render_time.now);
    for (int i = 0; i < ticks; i++) {
        fixture.render_time.now += TICK_US;
        if (master_runs) deliver_state(++*tick);
        const double clock = bt_view_get_clock(fixture.view, BT_MS(30), fixture.render_time.now);
        if (clock < last) ck_abort_msg("back from %f to %f", last, clock);
        last = clock;
    }
    return last - (double)*tick / RATE;
}

TEST(clock_stays_monotonic_and_converges_after_stall_and_tick_regression) {
    uint32_t tick = 1000;
    open_fixture(NULL);
    ck_assert_double_eq(bt_view_get_clock(fixture.view, 0, fixture.render_time.now), 0);
    ck_assert_double_eq_tol(run_clock(&tick, 10, true), 0.03, 1e-6);
    ck_assert_double_lt(run_clock(&tick, 10 * RATE, false), 1);
    ck_assert_double_eq_tol(run_clock(&tick, 5 * RATE, true), 0.03, 1e-6);
    tick -= 20;
    ck_assert_double_eq_tol(run_clock(&tick, 5 * RATE, true), 0.03, 1e-6);
    close_fixture();
}

/* ---- Prediction ---- */

enum { RTT_TICKS = 8 };

/* A remote master that applies local input with a latency of RTT_TICKS. */
static struct {
    uint32_t tick;
    bool held[2 * RTT_TICKS];
    bool is_muted;
} remote_master;

static void run_frames(int count) {
    for (; count > 0; count--, render_frame()) {
        if (fixture.render_time.now % TICK_US != 0) continue;
        const uint32_t rtt_ticks = fixture.render_time.is_master ? 0 : RTT_TICKS;
        bt_view_add_input(fixture.view, ++remote_master.tick, &fixture.input);
        remote_master.held[remote_master.tick % COUNT_OF(remote_master.held)] =
            bt_bitset_test(fixture.input.held, KEY);

        baton_input applied = {.vars = &(struct aim){0}};
        bt_bitset_assign(
            applied.held, KEY,
            remote_master.held[(remote_master.tick - rtt_ticks) % COUNT_OF(remote_master.held)]);
        move_player(&fixture.players[0], &applied, &fixture.world, NULL);
        fixture.state.has_input_tick = true;
        fixture.state.input_tick = remote_master.tick - rtt_ticks;
        if (!remote_master.is_muted) deliver_state(remote_master.tick);
    }
}

static void open_prediction_fixture(bool is_master) {
    open_fixture(move_player);
    fixture.render_time.is_master = is_master;
    memset(&remote_master, 0, sizeof remote_master);
    remote_master.tick = UINT32_MAX - 25;
    run_frames(20 * FRAMES_PER_TICK);
}

/* Runs `frames` frames, asserts that x never decreases, and returns its largest step. */
static float run_monotonic_frames(int frames) {
    float largest = 0;
    while (frames-- > 0) {
        const float before = fixture.own->x;
        run_frames(1);
        ck_assert_float_ge(fixture.own->x, before - 1e-5F);
        largest = fmaxf(largest, fixture.own->x - before);
    }
    return largest;
}

TEST_EACH(prediction_moves_on_press_frame_and_never_overshoots_on_release, 2 * FRAMES_PER_TICK) {
    open_prediction_fixture(_i >= FRAMES_PER_TICK);
    run_frames(_i);
    bt_bitset_assign(fixture.input.held, KEY, true);
    ck_assert_float_gt(run_monotonic_frames(1), 0.09F);
    ck_assert_float_le(run_monotonic_frames(10 * FRAMES_PER_TICK - 1), 0.201F);
    bt_bitset_assign(fixture.input.held, KEY, false);
    ck_assert_float_le(run_monotonic_frames(2 * FRAMES_PER_TICK), 0.201F);
    ck_assert_float_eq(fixture.own->x, 10);
    ck_assert_float_eq(run_monotonic_frames(20 * FRAMES_PER_TICK), 0);
    close_fixture();
}

TEST(correction_is_smoothed_except_after_jump_or_reset) {
    open_prediction_fixture(false);
    bt_bitset_assign(fixture.input.held, KEY, true);
    run_frames(FRAMES_PER_TICK);
    bt_bitset_assign(fixture.input.held, KEY, false);
    fixture.players[0].x = 29;
    ck_assert_float_lt(run_monotonic_frames(40), 1);
    ck_assert_float_eq(fixture.own->x, 30);
    fixture.players[0] = (struct player){.x = 900, .spawns = 1};
    run_frames(1);
    ck_assert_float_eq(fixture.own->x, 900);
    run_frames(FRAMES_PER_TICK - 1);
    fixture.players[0].x = 5;
    bt_view_reset_interpolation(fixture.view);
    run_frames(1);
    ck_assert_float_eq(fixture.own->x, 5);
    close_fixture();
}

TEST(smoothed_integer_is_clamped_to_its_range) {
    open_prediction_fixture(false);
    fixture.players[0].health = 200;
    run_frames(FRAMES_PER_TICK);
    bt_bitset_assign(fixture.input.held, KEY,
                     true); /* sets health to 0 while the error offset is -170 */
    run_frames(2 * FRAMES_PER_TICK);
    ck_assert_int_eq(fixture.own->health, 0);
    close_fixture();
}

TEST(prediction_reads_common_block_and_input_variables) {
    open_prediction_fixture(false);
    fixture.world.boost = 2;
    run_frames(FRAMES_PER_TICK);
    fixture.aim.radians = 1;
    bt_bitset_assign(fixture.input.held, KEY, true);
    run_frames(FRAMES_PER_TICK);
    bt_bitset_assign(fixture.input.held, KEY, false);
    run_frames(2 * FRAMES_PER_TICK);
    ck_assert(fixture.own->x == 3 && fixture.own->radians == 1);
    close_fixture();
}

TEST(prediction_stops_when_states_stop) {
    open_prediction_fixture(false);
    remote_master.is_muted = true;
    bt_bitset_assign(fixture.input.held, KEY, true);
    run_monotonic_frames(2 * RATE * FRAMES_PER_TICK);
    ck_assert_float_gt(fixture.own->x, RATE / 2.0F);
    ck_assert_float_eq(run_monotonic_frames(RATE), 0);
    remote_master.is_muted = false;
    run_monotonic_frames(RATE);
    ck_assert_float_eq_tol(fixture.own->x, fixture.players[0].x + RTT_TICKS, 1);
    close_fixture();
}

TEST_EACH(view_recovers_after_arbitrary_states_and_ticks, 4) {
    static const float extreme_values[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 1e17F, 0};
    uint64_t seed = (uint64_t)_i;
    open_prediction_fixture(false);
    for (int round = 0; round < 5000; round++) {
        random_fill(&seed, fixture.players, sizeof fixture.players);
        for (int slot = 0; slot < SLOTS; slot++) {
            fixture.players[slot].x = extreme_values[random_below(&seed, COUNT_OF(extreme_values))];
            fixture.players[slot].wide =
                extreme_values[random_below(&seed, COUNT_OF(extreme_values))];
            fixture.players[slot].spawns = 0;
        }
        fixture.state.has_input_tick = random_chance(&seed, 0.9);
        fixture.state.input_tick = remote_master.tick + 20 - random_below(&seed, 100);
        if (random_chance(&seed, 0.01)) remote_master.tick = (uint32_t)random_next(&seed);
        deliver_state(remote_master.tick + random_below(&seed, 3));
        run_frames((int)random_below(&seed, 12));
        ck_assert(isfinite(bt_view_get_clock(fixture.view, 0, fixture.render_time.now)));
    }
    fixture.players[0] = fixture.players[1] = (struct player){.x = 7};
    run_frames(RATE * FRAMES_PER_TICK);
    ck_assert(fixture.own->x == 7 && fixture.other->x == 7);
    close_fixture();
}
