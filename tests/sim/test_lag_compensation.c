/* Lag compensation: the master's rewound world equals what the shooter had drawn.
 *
 * PREDICTION_SECONDS=n sets the length of each match and prints the metrics. */
#include "tests/sim/platformer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_SHOTS = 1 << 14, SHOT_INTERVAL_MS = 170, RESPAWN_TICKS = 23, RESPAWN_DISTANCE = 100 };
enum { BOT = MEMBER_COUNT };

typedef struct shot_record {
    float target_x, own_x, platform_x;
} shot_record;

/* The shot's number travels as the mouse position. */
static struct range {
    platformer game;
    int shooter, fire_key;
    bt_time shot_time;
    int fired_count, checked_count;
    int target_miss_count, own_miss_count, platform_miss_count;
    shot_record shots[MAX_SHOTS];
} range;

static void draw_state(sim_member *member) {
    participant *self = member->user;
    self->drawn[TARGET] = *platformer_get_player(self, TARGET);
}

static void walk_and_shoot(sim_member *member) {
    const participant *self = member->user;
    platformer_walk_randomly(member);
    bt_client_set_key(member->client, BATON_SELF, range.fire_key, false);
    if (member->world->now < range.shot_time || range.fired_count + 1 == MAX_SHOTS) return;
    range.shot_time =
        member->world->now + BT_MS(SHOT_INTERVAL_MS + random_below(&member->world->seed, 50));
    range.shots[++range.fired_count] = (shot_record){
        self->drawn[TARGET].x, self->drawn[range.shooter].x, self->drawn_world.platform_x};
    bt_client_set_mouse(member->client, BATON_SELF, range.fired_count, 0, true);
    bt_client_set_key(member->client, BATON_SELF, range.fire_key, true);
}

static float rewind_x(const participant *master, int viewer_slot, int slot) {
    return *(const float *)bt_client_rewind_block(master->member->client, viewer_slot, slot);
}

static void check_shot(participant *master) {
    bt_client *client = master->member->client;
    struct player *target = platformer_get_player(master, TARGET);
    if (bt_client_get_state_tick(client) % RESPAWN_TICKS == 0)
        target->x += (++target->life % 2 ? 1.0F : -1.0F) * RESPAWN_DISTANCE;

    const baton_input *input = bt_client_get_input(client, range.shooter);
    if (!bt_bitset_test(input->pressed, (size_t)range.fire_key)) return;
    const shot_record *shot = &range.shots[input->mouse_x];
    range.checked_count++;
    range.target_miss_count +=
        fabsf(rewind_x(master, range.shooter, TARGET) - shot->target_x) > 0.5F;
    range.own_miss_count += fabsf(rewind_x(master, range.shooter, range.shooter) - shot->own_x) > 1;
    range.platform_miss_count +=
        fabsf(rewind_x(master, range.shooter, BATON_COMMON) - shot->platform_x) > 1;
}

static void start_shooting(int shooter, int fire_key) {
    participant *participants = range.game.participants;
    range.shooter = shooter;
    range.fire_key = fire_key;
    range.game.after_step = check_shot;
    participants[TARGET].member->game.on_frame = platformer_walk_randomly;
    participants[shooter].member->game.on_frame = walk_and_shoot;
}

static void open_range(sim_world *world, int rate_variant, prediction_mode mode) {
    memset(&range, 0, sizeof range);
    platformer_init(&range.game, world, rate_variant, mode);
    platformer_start(&range.game);
}

static void expect_hits(sim_world *world, int variant) {
    sim_run(world, 1000 * (uint32_t)sim_get_env_number("PREDICTION_SECONDS", 60));
    if (getenv("PREDICTION_SECONDS"))
        fprintf(stderr,
                "variant %d: of %d shots, %d miss the target, %d the shooter, %d the platform\n",
                variant, range.checked_count, range.target_miss_count, range.own_miss_count,
                range.platform_miss_count);
    ck_assert_int_gt(range.checked_count, 250);
    ck_assert_int_le(range.target_miss_count, range.checked_count / 100);
}

SIM_TEST_EACH(click_on_drawn_target_hits_across_respawns, 3 * RATE_VARIANT_COUNT) {
    open_range(world, variant % RATE_VARIANT_COUNT,
               (prediction_mode)(variant / RATE_VARIANT_COUNT));
    start_shooting(PLAYER, BATON_BUTTON(0));
    expect_hits(world, variant);
    /* A predicted variable is as exact as its prediction. */
    ck_assert_int_le(range.own_miss_count, range.checked_count / 20);
    ck_assert_int_le(range.platform_miss_count, range.checked_count / 20);
}

SIM_TEST_EACH(key_press_on_drawn_target_hits, 2) {
    open_range(world, 2, variant ? WITH_PREDICT : UNPREDICTED);
    start_shooting(PLAYER, KEY_FIRE);
    expect_hits(world, variant);
}

/* Holds the trigger, and aims anew in every frame. */
static void track_target(sim_member *member) {
    const participant *self = member->user;
    range.fired_count = range.fired_count % (MAX_SHOTS - 1) + 1;
    range.shots[range.fired_count].target_x = self->drawn[TARGET].x;
    bt_client_set_mouse(member->client, BATON_SELF, range.fired_count, 0, true);
    bt_client_set_key(member->client, BATON_SELF, BATON_BUTTON(0), true);
}

static void check_beam(participant *master) {
    const shot_record *shot =
        &range.shots[bt_client_get_input(master->member->client, PLAYER)->mouse_x];
    range.checked_count++;
    range.target_miss_count += fabsf(rewind_x(master, PLAYER, TARGET) - shot->target_x) > 0.5F;
}

SIM_TEST_EACH(held_beam_that_tracks_drawn_target_hits_in_most_ticks, 2) {
    open_range(world, 3, variant ? WITH_PREDICT : UNPREDICTED);
    range.game.participants[TARGET].member->game.on_frame = platformer_walk_randomly;
    range.game.participants[PLAYER].member->game.on_frame = track_target;
    sim_run(world, 1000);
    range.game.after_step = check_beam;
    sim_run(world, 30000);
    ck_assert_int_le(range.target_miss_count, range.checked_count / 100);
}

SIM_TEST_EACH(click_of_masters_own_player_hits, 2 * RATE_VARIANT_COUNT) {
    open_range(world, variant / 2, variant % 2 ? WITH_PREDICT : UNPREDICTED);
    start_shooting(MASTER, BATON_BUTTON(0));
    expect_hits(world, variant);
    ck_assert_int_eq(range.target_miss_count, 0);
}

SIM_TEST_EACH(click_hits_in_game_that_draws_state_without_view, 2) {
    open_range(world, 2, UNPREDICTED);
    range.game.participants[variant].member->game.on_draw = draw_state;
    sim_run(world, 1000);
    start_shooting(variant, BATON_BUTTON(0));
    expect_hits(world, variant);
}

SIM_TEST_EACH(first_clicks_after_migration_hit, 4) {
    open_range(world, 2, variant % 2 ? WITH_PREDICT : UNPREDICTED);
    participant *participants = range.game.participants;
    sim_set_link(participants[TARGET].member, (sim_link){.delay_ms = 28});
    participants[TARGET].member->game.on_draw = NULL;
    start_shooting(PLAYER, BATON_BUTTON(0));
    sim_run(world, 1000);
    ck_assert_int_eq(bt_client_hand_over(participants[MASTER].member->client, TARGET), BATON_OK);
    SIM_WAIT_UNTIL(world, 2000, bt_client_is_master(participants[TARGET].member->client));
    range.checked_count = range.target_miss_count = 0;
    SIM_WAIT_UNTIL(world, 2000, range.checked_count == 4);
    ck_assert_int_eq(range.target_miss_count, 0);
}

static void check_bot_view(participant *master) {
    if (range.checked_count++ > 0)
        range.target_miss_count += rewind_x(master, BOT, TARGET) != range.shots[0].target_x;
    range.shots[0].target_x = platformer_get_player(master, TARGET)->x;
}

SIM_TEST(virtual_player_sees_previous_tick_even_with_several_ticks_per_frame) {
    open_range(world, 2, WITH_PREDICT);
    participant *participants = range.game.participants;
    participants[MASTER].member->frame_hz = 25;
    participants[TARGET].member->game.on_frame = platformer_walk_randomly;
    ck_assert_int_eq(bt_client_set_virtual(participants[MASTER].member->client, BOT, true),
                     BATON_OK);
    sim_run(world, 1000);
    range.game.after_step = check_bot_view;
    SIM_WAIT_UNTIL(world, 10000, range.checked_count > 300);
    ck_assert_int_eq(range.target_miss_count, 0);
}

SIM_TEST_EACH(rewind_stops_at_max_rewind_ms, 2) {
    const baton_extra_options extra = {.size = sizeof extra, .max_rewind_ms = variant ? 100 : 0};
    platformer game;
    platformer_init(&game, world, 2, WITH_MOVE);
    game.options.extra = &extra;
    world->link = (sim_link){.delay_ms = 10};
    platformer_start(&game);
    const participant *master = &game.participants[MASTER];
    sim_set_link(game.participants[PLAYER].member, (sim_link){.delay_ms = 300});
    bt_client_set_key(master->member->client, BATON_SELF, KEY_RIGHT, true);
    sim_run(world, 10000); /* until the input buffer has no delay */
    /* The limit counts from the last completed tick, and this call is after the tick loop. */
    ck_assert_float_eq(platformer_get_player(master, MASTER)->x - rewind_x(master, PLAYER, MASTER),
                       variant ? 6 + 1 : 24 + 1);
}

SIM_TEST(rewind_rejects_invalid_slots_and_returns_state_at_non_master) {
    open_range(world, 2, UNPREDICTED);
    bt_client *master = range.game.participants[MASTER].member->client;
    bt_client *player = range.game.participants[PLAYER].member->client;
    ck_assert_ptr_null(bt_client_rewind_block(master, -1, TARGET));
    ck_assert_ptr_null(bt_client_rewind_block(master, BATON_MAX_PLAYERS, TARGET));
    ck_assert_ptr_null(bt_client_rewind_block(master, PLAYER, BATON_MAX_PLAYERS));
    ck_assert_ptr_nonnull(bt_client_rewind_block(master, BATON_MAX_PLAYERS - 1, BATON_SELF));
    ck_assert_ptr_eq(bt_client_rewind_block(player, BATON_SELF, TARGET),
                     bt_client_get_block(player, TARGET));
}

SIM_TEST_EACH(idle_player_sends_no_more_packets_when_it_draws_view, 2) {
    open_range(world, 2, variant ? WITH_PREDICT : UNPREDICTED);
    sim_member *drawing = range.game.participants[PLAYER].member;
    sim_member *headless = range.game.participants[TARGET].member;
    headless->game.on_draw = NULL;
    for (int i = 0; i < MEMBER_COUNT; i++)
        sim_set_link(world->members[i], (sim_link){.delay_ms = 28});
    sim_run(world, 2000);
    const uint64_t drawing_count = drawing->sent.packets, headless_count = headless->sent.packets;
    sim_run(world, 10000);
    ck_assert_uint_le(drawing->sent.packets - drawing_count,
                      headless->sent.packets - headless_count + 2);
    ck_assert_uint_le(drawing->sent.packets - drawing_count, variant ? 210 : 115);
}
