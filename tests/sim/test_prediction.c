/* Whole-state prediction, per-tick analog input and the misprediction log, as a game sees them.
 *
 * PREDICTION_SECONDS=n sets the length of each match and prints the metrics. */
#include "tests/sim/platformer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static struct fixture {
    platformer game;
    participant *master, *player, *target;
    bt_time launch_time;
    bool has_launched;
    int sample_count, fault_count;
    float max_error;
    uint32_t state_tick;
    int tick_count;
} fixture;

static void init_game(sim_world *world, int rate_variant, prediction_mode mode) {
    participant *participants = fixture.game.participants;
    fixture = (struct fixture){.master = &participants[MASTER],
                               .player = &participants[PLAYER],
                               .target = &participants[TARGET]};
    platformer_init(&fixture.game, world, rate_variant, mode);
}

static void start_game(sim_world *world, int rate_variant, prediction_mode mode) {
    init_game(world, rate_variant, mode);
    platformer_start(&fixture.game);
}

/* Runs `reader` with these callbacks for the length of a match. */
static void measure_match(participant *reader, void (*on_frame)(sim_member *member),
                          void (*on_draw)(sim_member *member), int variant) {
    reader->member->game.on_frame = on_frame;
    reader->member->game.on_draw = on_draw;
    sim_run(fixture.game.world, 1000 * (uint32_t)sim_get_env_number("PREDICTION_SECONDS", 60));
    if (getenv("PREDICTION_SECONDS"))
        fprintf(stderr, "variant %d: %d faults in %d samples, max_error %.2f\n", variant,
                fixture.fault_count, fixture.sample_count, (double)fixture.max_error);
    ck_assert_int_gt(fixture.sample_count, 0);
}

static void record_error(float error) {
    fixture.sample_count++;
    fixture.fault_count += error >= 1;
    fixture.max_error = fmaxf(fixture.max_error, error);
}

/* ---- Projectiles ---- */

static void launch_periodically(sim_member *member) {
    sim_world *world = member->world;
    platformer_walk_randomly(member);
    fixture.has_launched = world->now >= fixture.launch_time;
    bt_client_set_key(member->client, BATON_SELF, KEY_LAUNCH, fixture.has_launched);
    if (fixture.has_launched)
        fixture.launch_time = world->now + BT_MS(700 + random_below(&world->seed, 100));
}

/* The shot must appear with the press, at the player, and never disappear or return early. */
static void check_launch(sim_member *member) {
    participant *self = member->user;
    const struct shot before = self->drawn[member->index].shot;
    platformer_draw(member);
    const struct player *drawn = &self->drawn[member->index];
    fixture.sample_count += fixture.has_launched;
    fixture.fault_count += drawn->shot.serial != (uint8_t)(before.serial + fixture.has_launched);
    if (fixture.has_launched)
        fixture.fault_count += drawn->shot.ticks_left == 0 || fabsf(drawn->shot.x - drawn->x) > 4;
}

SIM_TEST_EACH(own_projectile_appears_on_press_frame_and_sounds_once, 2 * RATE_VARIANT_COUNT) {
    start_game(world, variant / 2, WITH_PREDICT);
    participant *shooter = variant % 2 ? fixture.player : fixture.master;
    measure_match(shooter, launch_periodically, check_launch, variant);
    shooter->member->game.on_frame = NULL;
    shooter->member->game.on_draw = platformer_draw;
    sim_run(world, 200);
    ck_assert_int_eq(fixture.fault_count, 0);
    ck_assert_int_eq(shooter->sound_count, fixture.sample_count);
}

static void compare_shot_with_observer(sim_member *member) {
    platformer_draw(member);
    platformer_draw(fixture.target->member);
    const struct shot *own = &fixture.player->drawn[PLAYER].shot;
    const struct shot *observed = &fixture.target->drawn[PLAYER].shot;
    if (own->serial == observed->serial) record_error(fabsf(own->x - observed->x));
}

SIM_TEST(own_variable_that_only_master_writes_is_interpolated_like_any_other) {
    init_game(world, 3, WITH_MOVE);
    world->link = (sim_link){.delay_ms = 38};
    platformer_start(&fixture.game);
    sim_run(world, 7000);
    measure_match(fixture.player, launch_periodically, compare_shot_with_observer, variant);
    ck_assert_float_lt(fixture.max_error, 1);
}

/* ---- Platforms and collisions ---- */

static void check_rider_offset(sim_member *member) {
    const participant *self = member->user;
    platformer_draw(member);
    for (int slot = 0; slot < MEMBER_COUNT; slot++)
        record_error(fabsf(self->drawn[slot].x - self->drawn_world.platform_x));
}

SIM_TEST_EACH(riders_are_drawn_on_their_platform, 2 * RATE_VARIANT_COUNT) {
    start_game(world, variant / 2, WITH_PREDICT);
    const struct world *common = bt_client_get_block(fixture.master->member->client, BATON_COMMON);
    for (int slot = 0; slot < MEMBER_COUNT; slot++)
        *platformer_get_player(fixture.master, slot) =
            (struct player){.x = common->platform_x, .life = 1, .is_riding = true};
    sim_run(world, 1000);
    measure_match(variant % 2 ? fixture.player : fixture.master, NULL, check_rider_offset, variant);
    ck_assert_float_lt(fixture.max_error, 1);
}

/* Walks into the target, and backs off for a moment twice a second. */
static void walk_into_target(sim_member *member) {
    const bool backs_off = member->world->now % BT_MS(530) < BT_MS(130);
    bt_client_set_key(member->client, BATON_SELF, KEY_LEFT, backs_off);
    bt_client_set_key(member->client, BATON_SELF, KEY_RIGHT, !backs_off);
}

static void check_overlap(sim_member *member) {
    const participant *self = member->user;
    platformer_draw(member);
    const float overlap = self->drawn[PLAYER].x + BODY_WIDTH - self->drawn[TARGET].x;
    if (overlap > -0.01F) record_error(overlap);
}

SIM_TEST_EACH(player_is_not_drawn_inside_standing_player, RATE_VARIANT_COUNT) {
    start_game(world, variant, WITH_PREDICT);
    *platformer_get_player(fixture.master, TARGET) = (struct player){.x = 30, .is_solid = true};
    sim_run(world, 1000);
    measure_match(fixture.player, walk_into_target, check_overlap, variant);
    ck_assert_float_lt(fixture.max_error, 1);
}

/* ---- Analog input ---- */

static void steer_with_noisy_axis(sim_member *member) {
    participant *self = member->user;
    uint64_t *seed = &member->world->seed;
    if (member->world->now >= self->turn_time) {
        self->turn_time = member->world->now + BT_MS(60 + random_below(seed, 380));
        self->heading = (int)random_below(seed, 3) - 1;
    }
    const int magnitude = INT16_MAX - (int)random_below(seed, INT16_MAX / 100);
    bt_client_set_axis(member->client, BATON_SELF, 0, self->heading * magnitude);
}

static void (*run_game_tick)(sim_member *member);

static void advance_expected_position(sim_member *member) {
    participant *self = member->user;
    self->drawn[PLAYER].raw +=
        (float)bt_client_get_input(member->client, PLAYER)->axes[0] / INT16_MAX;
    run_game_tick(member);
}

static void check_correction(sim_member *member) {
    const participant *self = member->user;
    const float expected = self->drawn[PLAYER].raw;
    platformer_draw(member);
    const float error = fabsf(self->drawn[PLAYER].raw - expected);
    const uint32_t state_tick = bt_client_get_state_tick(member->client);
    if (state_tick != fixture.state_tick || error > 0.01F) record_error(error / 0.98F);
    fixture.state_tick = state_tick;
}

enum { HIGH_LOSS = RATE_VARIANT_COUNT, SLOW_MASTER, STEERING_VARIANT_COUNT };

SIM_TEST_EACH(noisy_axis_causes_few_corrections, STEERING_VARIANT_COUNT) {
    init_game(world, variant < RATE_VARIANT_COUNT ? variant : 2, WITH_PREDICT);
    if (variant == HIGH_LOSS) world->link.loss = 0.1;
    platformer_start(&fixture.game);
    if (variant == SLOW_MASTER) fixture.master->member->frame_hz = 30;
    run_game_tick = fixture.player->member->game.on_tick;
    fixture.player->member->game.on_tick = advance_expected_position;
    measure_match(fixture.player, steer_with_noisy_axis, check_correction, variant);
    ck_assert_double_lt(fixture.fault_count, fixture.sample_count / 100.0);
}

struct aim {
    uint16_t frame;
};

/* Every analog input changes in every frame, and is a function of the frame number. */
static void set_numbered_input(sim_member *member) {
    const int frame = (int)member->frames;
    bt_client_set_axis(member->client, BATON_SELF, 7, frame);
    bt_client_set_mouse(member->client, BATON_SELF, frame, -frame, true);
    bt_client_add_motion(member->client, BATON_SELF, 1, 0);
    bt_client_set_vars(member->client, BATON_SELF, &(struct aim){(uint16_t)frame});
}

static uint8_t ticks_by_frame[INT16_MAX]; /* at the player; the master clears what it applies */

static void record_player_tick(sim_member *member) {
    ticks_by_frame[bt_client_get_input(member->client, PLAYER)->axes[7]] = 1;
}

static void check_master_input(participant *master) {
    const baton_input *input = bt_client_get_input(master->member->client, PLAYER);
    const int frame = input->axes[7];
    SIM_CHECK(fixture.game.world,
              input->mouse_x == frame && input->mouse_y == -frame &&
                  ((const struct aim *)input->vars)->frame == frame,
              "the input of frame %d is inconsistent", frame);
    fixture.sample_count++;
    fixture.fault_count += ticks_by_frame[frame] == 0;
    ticks_by_frame[frame] = 0;
}

SIM_TEST_EACH(master_applies_each_ticks_axes_mouse_and_input_block, 2) {
    static const baton_var aim_vars[] = {BATON_VAR(struct aim, frame, BATON_U16), BATON_END};
    init_game(world, 3, WITH_MOVE);
    fixture.game.options.input = (baton_block){sizeof(struct aim), aim_vars};
    world->link.loss = variant ? 0.1 : 0.03;
    platformer_start(&fixture.game);
    fixture.player->member->game = (sim_game){NULL, set_numbered_input, record_player_tick, NULL};
    sim_run(world, 2000);
    fixture.game.after_step = check_master_input;
    sim_run(world, 30000);
    ck_assert_double_lt(fixture.fault_count, fixture.sample_count / 100.0);
}

/* ---- Precision ---- */

static void check_even_speed(sim_member *member) {
    const participant *self = member->user;
    const float before = self->drawn[PLAYER].x;
    platformer_draw(member);
    record_error(fabsf((self->drawn[PLAYER].x - before) / 0.3F - 1));
}

SIM_TEST_EACH(precision_rounding_causes_no_jitter_or_misprediction, 3) {
    const baton_var vars[] = {
        BATON_VAR(struct player, x, BATON_F32 | BATON_LINEAR | BATON_PRECISION(variant)),
        BATON_END};
    init_game(world, 2, WITH_MOVE);
    fixture.game.options.player.vars = vars;
    world->link = (sim_link){.delay_ms = 38};
    platformer_start(&fixture.game);
    fixture.player->member->frame_jitter_us = 0;
    bt_client_set_axis(fixture.player->member->client, BATON_SELF, 0, INT16_MAX * 3 / 10);
    sim_run(world, 8000);
    fixture.player->misprediction_count = 0;
    fixture.player->member->game.on_draw = check_even_speed;
    sim_run(world, 2000);
    ck_assert_float_lt(fixture.max_error, 0.02F);
    ck_assert_int_eq(fixture.player->misprediction_count, 0);
}

/* ---- Debugging ---- */

static void start_walking(sim_world *world, baton_log_level log_level) {
    init_game(world, 2, WITH_PREDICT);
    fixture.game.options.log_level = log_level;
    world->link = (sim_link){.delay_ms = 38};
    platformer_start(&fixture.game);
    bt_client_set_key(fixture.player->member->client, BATON_SELF, KEY_RIGHT, true);
    sim_run(world, 1000);
    fixture.player->misprediction_count = 0;
}

SIM_TEST(misprediction_is_logged_with_variable_tick_and_values_and_fades_out) {
    start_walking(world, BATON_LOG_MISPREDICTIONS);
    struct player *authoritative = platformer_get_player(fixture.master, PLAYER);
    char expected[128];
    snprintf(expected, sizeof expected,
             "misprediction: player[1].x at tick %u is %g at the master, but %g locally",
             bt_client_get_state_tick(fixture.master->member->client) + 1,
             (double)authoritative->x + 21, (double)authoritative->x + 1);
    authoritative->x += 20;
    for (int frame = 0; frame < 30; frame++) {
        const float before = fixture.player->drawn[PLAYER].x;
        const uint64_t frames = fixture.player->member->frames;
        SIM_WAIT_UNTIL(world, 100, fixture.player->member->frames > frames);
        ck_assert_float_lt(fixture.player->drawn[PLAYER].x - before, 4);
    }
    ck_assert_str_eq(fixture.player->log_line, expected);
    ck_assert_int_eq(fixture.player->misprediction_count, 1);
    ck_assert_float_eq_tol(fixture.player->drawn[PLAYER].x - fixture.player->drawn[PLAYER].raw, 20,
                           1.01F);
}

SIM_TEST(prediction_reads_games_own_unlisted_members) {
    start_walking(world, BATON_LOG_INFO);
    platformer_get_player(fixture.master, PLAYER)->extra_speed = 2;
    sim_run(world, 2500);
    ck_assert_int_eq(fixture.player->misprediction_count, 3); /* one a second */
    platformer_get_player(fixture.player, PLAYER)->extra_speed = 2;
    sim_run(world, 100);
    fixture.player->misprediction_count = 0;
    sim_run(world, 2500);
    ck_assert_int_eq(fixture.player->misprediction_count, 0);
}

SIM_TEST(variable_that_unlisted_member_keeps_from_moving_is_logged) {
    start_game(world, 2, WITH_MOVE);
    platformer_get_player(fixture.player, PLAYER)->extra_speed = -1;
    sim_run(world, 100);
    bt_client_set_key(fixture.player->member->client, BATON_SELF, KEY_RIGHT, true);
    SIM_WAIT_UNTIL(world, 1000, strstr(fixture.player->log_line, "not predicted: player[1]."));
}

SIM_TEST(setting_both_move_and_predict_is_rejected) {
    platformer game;
    platformer_init(&game, world, 2, WITH_MOVE);
    init_game(world, 2, WITH_PREDICT);
    fixture.game.options.move = game.options.move;
    fixture.game.options.log = NULL;
    SIM_EXPECT_CLOSE(sim_host(world, &fixture.game.options), 100, BATON_BAD_ARGUMENT);
}

SIM_TEST(prediction_works_when_unlisted_members_are_too_large_to_copy) {
    init_game(world, 2, WITH_PREDICT);
    fixture.game.options.player.size += 1 << 20;
    platformer_start(&fixture.game);
    measure_match(fixture.player, launch_periodically, check_launch, variant);
    ck_assert_int_eq(fixture.fault_count, 0);
}

static void rewind_player(participant *master) {
    fixture.sample_count += bt_client_rewind_block(master->member->client, PLAYER, TARGET) != NULL;
}

SIM_TEST(prediction_and_rewind_do_not_allocate) {
    start_game(world, 3, WITH_PREDICT);
    fixture.game.after_step = rewind_player;
    const uint64_t allocation_count = sim_get_allocation_count();
    fixture.player->member->game.on_frame = launch_periodically;
    sim_run(world, 5000);
    ck_assert_uint_eq(sim_get_allocation_count(), allocation_count);
    ck_assert_int_gt(fixture.sample_count, 0);
}

/* ---- Idle games ---- */

static void count_every_30_ticks(sim_member *member) {
    if (!bt_client_is_master(member->client) || ++fixture.tick_count % 30 != 0) return;
    sim_get_common(member)->count++;
    fixture.launch_time = member->world->now;
}

static void measure_view_lag(sim_member *member) {
    const sim_common *drawn =
        bt_client_get_view(member->client, BATON_COMMON, sim_get_clock(member));
    if (drawn->count == fixture.state_tick) return;
    fixture.state_tick = drawn->count;
    fixture.max_error = (float)(member->world->now - fixture.launch_time) / BT_MS(1);
}

SIM_TEST(rarely_changing_variable_is_drawn_without_extra_delay) {
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    fixture = (struct fixture){0};
    world->link = (sim_link){0};
    sim_start_match(world, &options, members, 2);
    members[0]->game.on_tick = count_every_30_ticks;
    members[1]->game.on_draw = measure_view_lag;
    sim_run(world, 15000);
    ck_assert_float_lt(fixture.max_error, 40);
}
