/* Input replication: what the master reads in each tick, and with what latency. */
#include "tests/sim/invariant_checker.h"

#include <stdlib.h>
#include <string.h>

enum { KEY = 300, OTHER_KEY = 0, MAX_TICKS = 256, SHORT_WAIT_MS = 300 };

typedef struct aim {
    float angle;
    uint8_t colour;
} aim;

static const baton_var aim_vars[] = {BATON_VAR(aim, angle, BATON_F32),
                                     BATON_VAR(aim, colour, BATON_U8), BATON_END};

/* The master's ticks in which the input of `slot` changed. */
typedef struct input_recording {
    int slot, count;
    baton_input inputs[MAX_TICKS];
    aim aims[MAX_TICKS];
    uint64_t ticks[MAX_TICKS];
    bt_time times[MAX_TICKS];
    sim_member *master, *player;
} input_recording;

static input_recording input_log;

static void record_input(sim_member *member) {
    const baton_input *input = bt_client_get_input(member->client, input_log.slot);
    if (!input->changed || input_log.count == MAX_TICKS) return;
    input_log.inputs[input_log.count] = *input;
    memcpy(&input_log.aims[input_log.count], input->vars, sizeof(aim));
    input_log.ticks[input_log.count] = member->ticks;
    input_log.times[input_log.count++] = member->world->now;
}

enum { LOCAL, REMOTE, VIRTUAL, OVER_TCP, SYNCHRONISED, KIND_COUNT };

/* Starts a match. Returns the client that sets the recorded slot's input. */
static bt_client *start_match(sim_world *world, int kind, int *slot) {
    baton_options options = sim_get_default_options();
    options.input = (baton_block){sizeof(aim), aim_vars};
    options.min_players = 3;
    options.fill_virtual = options.can_lead = true;
    options.transport = kind == OVER_TCP ? BATON_TCP : BATON_UDP;
    options.sync = kind == SYNCHRONISED ? BATON_SYNC_ON : BATON_SYNC_OFF;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    sim_run(world, SHORT_WAIT_MS);
    input_log = (input_recording){.slot = kind == LOCAL     ? 0
                                          : kind == VIRTUAL ? 2
                                                            : 1,
                                  .master = members[0],
                                  .player = members[1]};
    members[0]->game.on_tick = record_input;
    *slot = kind == VIRTUAL ? 2 : BATON_SELF;
    return members[input_log.slot == 1]->client;
}

static const baton_input *get_newest_input(void) {
    return &input_log.inputs[input_log.count ? input_log.count - 1 : 0];
}

static void tap_key(bt_client *client, int slot, int key) {
    bt_client_set_key(client, slot, key, true);
    bt_client_set_key(client, slot, key, false);
}

static int count_presses(int key) {
    int presses = 0;
    for (int i = 0; i < input_log.count; i++)
        presses += bt_bitset_test(input_log.inputs[i].pressed, (size_t)key);
    return presses;
}

SIM_TEST_EACH(press_and_release_are_each_reported_for_one_tick, KIND_COUNT) {
    int slot;
    bt_client *client = start_match(world, variant, &slot);
    bt_client_set_key(client, slot, KEY, true);
    sim_run(world, 2000);
    bt_client_set_key(client, slot, KEY, true);
    bt_client_set_key(client, slot, KEY, false);
    bt_client_set_key(client, slot, -1, true);
    bt_client_set_key(client, slot, BATON_BUTTON(BATON_BUTTONS), true);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(input_log.count, 2);
    const baton_input *press = &input_log.inputs[0], *release = &input_log.inputs[1];
    ck_assert(bt_bitset_test(press->pressed, KEY) && bt_bitset_test(press->held, KEY) &&
              !bt_bitset_test(press->released, KEY));
    ck_assert(!bt_bitset_test(release->pressed, KEY) && !bt_bitset_test(release->held, KEY) &&
              bt_bitset_test(release->released, KEY));
}

SIM_TEST_EACH(two_taps_in_one_frame_are_held_for_consecutive_ticks, KIND_COUNT) {
    int slot;
    bt_client *client = start_match(world, variant, &slot);
    tap_key(client, slot, KEY);
    tap_key(client, slot, KEY);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(count_presses(KEY), 2);
    ck_assert(bt_bitset_test(input_log.inputs[0].held, KEY) &&
              bt_bitset_test(input_log.inputs[1].held, KEY));
    ck_assert_uint_eq(input_log.ticks[1], input_log.ticks[0] + 1);
    ck_assert(
        !bt_bitset_test(bt_client_get_input(input_log.master->client, input_log.slot)->held, KEY));
}

SIM_TEST_EACH(click_keeps_its_mouse_position, KIND_COUNT) {
    int slot;
    bt_client *client = start_match(world, variant, &slot);
    bt_client_set_mouse(client, slot, 10, -20, true);
    tap_key(client, slot, BATON_BUTTON(0));
    bt_client_set_mouse(client, slot, 30, 40, true);
    tap_key(client, slot, BATON_BUTTON(7));
    bt_client_set_mouse(client, slot, 100000, -100000, false);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert(count_presses(BATON_BUTTON(0)) == 1 && count_presses(BATON_BUTTON(7)) == 1);
    for (const baton_input *input = input_log.inputs; input < input_log.inputs + input_log.count;
         input++) {
        if (bt_bitset_test(input->pressed, BATON_BUTTON(0)))
            ck_assert(input->mouse_x == 10 && input->mouse_y == -20);
        if (bt_bitset_test(input->pressed, BATON_BUTTON(7)))
            ck_assert(input->mouse_x == 30 && input->mouse_y == 40);
    }
    ck_assert(get_newest_input()->mouse_x == INT16_MAX &&
              get_newest_input()->mouse_y == INT16_MIN && !get_newest_input()->in_window);
}

SIM_TEST_EACH(accumulators_sum_and_newest_analog_values_win_under_loss, KIND_COUNT) {
    int slot;
    bt_client *client = start_match(world, variant, &slot);
    const sim_link lossy = {.delay_ms = 20, .loss = 0.2, .reorder = 0.2, .duplicate = 0.2};
    sim_set_link(input_log.master, lossy);
    sim_set_link(input_log.player, lossy);
    for (int i = 1; i <= 200; i++) {
        bt_client_add_motion(client, slot, 1000, -3);
        bt_client_add_wheel(client, slot, -1, 2);
        bt_client_set_axis(client, slot, i % BATON_AXES, -i);
        bt_client_set_vars(client, slot, &(aim){(float)i, 9});
        sim_run(world, 7);
    }
    sim_run(world, 2000);
    int32_t motion_x = 0, motion_y = 0, wheel_x = 0, wheel_y = 0;
    for (int i = 0; i < input_log.count; i++) {
        motion_x += input_log.inputs[i].motion_x;
        motion_y += input_log.inputs[i].motion_y;
        wheel_x += input_log.inputs[i].wheel_x;
        wheel_y += input_log.inputs[i].wheel_y;
        ck_assert(i == 0 || input_log.aims[i].angle >= input_log.aims[i - 1].angle);
    }
    ck_assert(motion_x == 200000 && motion_y == -600 && wheel_x == -200 && wheel_y == 400);
    ck_assert(get_newest_input()->axes[0] == -200 && get_newest_input()->axes[7] == -199);
    ck_assert(input_log.aims[input_log.count - 1].angle == 200 &&
              input_log.aims[input_log.count - 1].colour == 9);
}

SIM_TEST_EACH(all_keys_can_be_held_and_then_released_in_one_frame, KIND_COUNT) {
    enum { KEYS_PER_BATCH = 100 };
    int slot;
    bt_client *client = start_match(world, variant, &slot);
    for (int first = 0; first < BATON_KEYS; first += KEYS_PER_BATCH) {
        for (int key = first; key < first + KEYS_PER_BATCH && key < BATON_KEYS; key++)
            bt_client_set_key(client, slot, key, true);
        sim_run(world, SHORT_WAIT_MS);
    }
    for (int key = 0; key < BATON_KEYS; key++) {
        ck_assert(count_presses(key) == 1 && bt_bitset_test(get_newest_input()->held, (size_t)key));
        bt_client_set_key(client, slot, key, false);
    }
    sim_run(world, 1500);
    static const uint8_t no_keys[sizeof get_newest_input()->held];
    ck_assert_mem_eq(get_newest_input()->held, no_keys, sizeof no_keys);
}

SIM_TEST(non_master_reads_only_its_own_input) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    bt_client_set_key(client, slot, KEY, true);
    bt_client_set_key(input_log.master->client, slot, OTHER_KEY, true);
    SIM_WAIT_UNTIL(world, 40, bt_bitset_test(bt_client_get_input(client, 1)->pressed, KEY));
    sim_run(world, SHORT_WAIT_MS);
    ck_assert(!bt_bitset_test(bt_client_get_input(client, 0)->held, OTHER_KEY));
    ck_assert(!bt_client_get_input(client, 99)->changed);
}

SIM_TEST(stale_presses_are_dropped_and_counted_and_key_state_is_restored) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    sim_set_partitioned(input_log.player, true);
    tap_key(client, slot, OTHER_KEY);
    bt_client_set_key(client, slot, KEY, true);
    sim_run(world, 1500);
    sim_set_partitioned(input_log.player, false);
    SIM_WAIT_UNTIL(world, 1000, bt_bitset_test(get_newest_input()->held, KEY));
    ck_assert(count_presses(KEY) == 0 && count_presses(OTHER_KEY) == 0);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_uint_eq(sim_get_status(input_log.player).inputs_dropped, 3);
}

SIM_TEST(stalled_master_reads_presses_that_its_network_thread_received) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    input_log.master->network_thread = true;
    sim_run(world, SHORT_WAIT_MS);
    sim_stall(input_log.master, 2500);
    tap_key(client, slot, OTHER_KEY);
    sim_run(world, 2000);
    tap_key(client, slot, KEY);
    sim_run(world, 1000);
    ck_assert(count_presses(OTHER_KEY) == 1 && count_presses(KEY) == 1);
    ck_assert_uint_eq(sim_get_status(input_log.player).inputs_dropped, 0);
}

SIM_TEST(delivered_presses_are_not_counted_as_dropped_when_their_acks_are_lost) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    input_log.player->downlink.is_partitioned = true;
    tap_key(client, slot, KEY);
    sim_run(world, 2500);
    input_log.player->downlink.is_partitioned = false;
    sim_run(world, 2000);
    ck_assert_int_eq(count_presses(KEY), 1);
    ck_assert_uint_eq(sim_get_status(input_log.player).inputs_dropped, 0);
}

SIM_TEST(presses_queued_at_2_ticks_per_second_all_arrive) {
    enum { TAP_COUNT = 24 };
    baton_options options = sim_get_default_options();
    options.input = (baton_block){sizeof(aim), aim_vars};
    options.tick_rate = 2;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    input_log = (input_recording){.slot = 1};
    members[0]->game.on_tick = record_input;
    for (int i = 0; i < TAP_COUNT; i++) {
        tap_key(members[1]->client, BATON_SELF, KEY);
        sim_run(world, 200);
    }
    SIM_WAIT_UNTIL(world, 500 * TAP_COUNT, count_presses(KEY) == TAP_COUNT);
    sim_run(world, 1000);
    ck_assert_uint_eq(sim_get_status(members[1]).inputs_dropped, 0);
}

/* Variant 1 also loses a press in an outage, between two that wait for the master's next tick. */
SIM_TEST_EACH(presses_arrive_after_synchronised_room_waits_for_another_player, 2) {
    enum { LOST_KEY = 7 };
    int slot;
    bt_client *client = start_match(world, SYNCHRONISED, &slot);
    bt_client_return_to_lobby(input_log.master->client);
    sim_run(world, SHORT_WAIT_MS);
    baton_options options = sim_get_default_options();
    options.input = (baton_block){sizeof(aim), aim_vars};
    sim_member *stalled = sim_join_and_wait(world, &options);
    sim_run(world, SHORT_WAIT_MS);
    sim_stall(stalled, 5000);
    sim_run(world, 1000);
    tap_key(client, slot, KEY);
    sim_run(world, SHORT_WAIT_MS);
    sim_set_partitioned(input_log.player, variant == 1);
    bt_client_set_key(client, slot, LOST_KEY, true);
    sim_run(world, 1500);
    sim_set_partitioned(input_log.player, false);
    tap_key(client, slot, KEY);
    sim_run(world, 3000);
    ck_assert_int_eq(count_presses(KEY), 2);
    ck_assert_int_eq(count_presses(LOST_KEY), 1 - variant);
    ck_assert(bt_bitset_test(get_newest_input()->held, LOST_KEY));
    ck_assert_uint_eq(sim_get_status(input_log.player).inputs_dropped, (unsigned)variant);
}

SIM_TEST(outage_of_550_ms_loses_no_press) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    sim_member *const endpoints[] = {input_log.player, input_log.master};
    for (int i = 0; i < 2; i++) {
        sim_set_partitioned(endpoints[i], true);
        tap_key(client, slot, KEY);
        sim_run(world, 550);
        sim_set_partitioned(endpoints[i], false);
        SIM_WAIT_UNTIL(world, 400, count_presses(KEY) == i + 1);
        sim_run(world, 1000);
    }
    ck_assert_uint_eq(sim_get_status(input_log.player).inputs_dropped, 0);
}

SIM_TEST_EACH(idle_player_keys_are_released_within_600_ms_and_restored_as_held, 3) {
    baton_options options = sim_get_default_options();
    options.network_thread = variant == 1;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    bt_client_set_key(members[1]->client, BATON_SELF, KEY, true);
    bt_client_set_axis(members[1]->client, BATON_SELF, 0, 500);
    const baton_input *input = bt_client_get_input(members[0]->client, 1);
    sim_run(world, 3000);
    ck_assert(bt_bitset_test(input->held, KEY));

    if (variant == 2) sim_set_partitioned(members[1], true);
    else sim_stall(members[1], 2000);
    SIM_WAIT_UNTIL(world, 600, bt_bitset_test(input->released, KEY));
    ck_assert(!bt_bitset_test(input->held, KEY) && input->axes[0] == 0);
    sim_run(world, 1000);
    sim_set_partitioned(members[1], false);
    SIM_WAIT_UNTIL(world, 1200, bt_bitset_test(input->held, KEY));
    ck_assert(!bt_bitset_test(input->pressed, KEY) && input->axes[0] == 500);
}

SIM_TEST(taps_arrive_once_at_20_percent_loss_and_partition_releases_key) {
    int slot;
    bt_client *client = start_match(world, REMOTE, &slot);
    sim_set_link(input_log.master, (sim_link){.delay_ms = 20, .loss = 0.2});
    sim_set_link(input_log.player, (sim_link){.delay_ms = 20, .loss = 0.2});
    for (int batch = 0; batch < 20; batch++) {
        input_log.count = 0;
        for (int i = 0; i < 100; i++) {
            bt_client_set_key(client, slot, KEY, i % 2 == 0);
            for (const uint64_t frame = input_log.player->frames;
                 input_log.player->frames == frame;)
                sim_step(world, BT_NEVER - 1);
        }
        sim_run(world, 500);
        ck_assert_int_eq(count_presses(KEY), 50);
    }
    bt_client_set_key(client, slot, KEY, true);
    SIM_WAIT_UNTIL(world, 500, bt_bitset_test(get_newest_input()->held, KEY));
    sim_set_partitioned(input_log.player, true);
    SIM_WAIT_UNTIL(world, 600, !bt_bitset_test(get_newest_input()->held, KEY));
}

SIM_TEST(input_over_tcp_is_not_coalesced) {
    int slot;
    bt_client *client = start_match(world, OVER_TCP, &slot);
    input_log.player->frame_hz = 1000;
    sim_run(world, SHORT_WAIT_MS);
    for (int key = 0; key < 100; key++) {
        bt_client_set_key(client, slot, key, true);
        sim_run(world, 15);
    }
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_ge(input_log.count, 88);
    for (int i = 1; i < input_log.count; i++)
        ck_assert_uint_le(input_log.ticks[i] - input_log.ticks[i - 1], 2);
}

static void check_held(sim_member *member) {
    for (int slot = 0; bt_client_is_master(member->client) && slot < 3; slot++) {
        const baton_input *input = bt_client_get_input(member->client, slot);
        SIM_CHECK(member->world,
                  bt_bitset_test(input->held, KEY) && !bt_bitset_test(input->pressed, KEY),
                  "slot %d: KEY is not held, or was pressed again", slot);
    }
}

SIM_TEST(held_key_stays_held_across_handover) {
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    for (int i = 0; i < 3; i++) bt_client_set_key(members[i]->client, BATON_SELF, KEY, true);
    sim_run(world, SHORT_WAIT_MS);
    bt_client_hand_over(members[0]->client, 1);
    members[1]->game.on_tick = check_held;
    sim_run(world, 1000);
    ck_assert(bt_client_is_master(members[1]->client));
}

/* ---- Input latency ---- */

enum { PATH_MS = 40, MAX_LATENCY_MS = PATH_MS + 20, FRAME_US = 16667, PRESS_COUNT = 100000 };

static struct {
    bt_time pressed_at[BATON_KEYS];
    uint32_t sent_count, received_count, late_count;
} presses;

static void tap_in_every_third_frame(sim_member *player) {
    if (player->frames % 3 || presses.sent_count == PRESS_COUNT) return;
    presses.pressed_at[presses.sent_count % BATON_KEYS] = player->world->now;
    tap_key(player->client, BATON_SELF, (int)(presses.sent_count++ % BATON_KEYS));
}

/* The game sees a press only in a tick, so the player's frames are scheduled to make a tick fall
 * MAX_LATENCY_MS after each press. */
static void measure_press_latency(sim_member *master) {
    const bt_time now = master->world->now;
    sim_set_next_frame(master->user, now + 4 * (bt_time)FRAME_US - BT_MS(MAX_LATENCY_MS) + 10);
    const baton_input *input = bt_client_get_input(master->client, 1);
    for (; bt_bitset_test(input->pressed, presses.received_count % BATON_KEYS);
         presses.received_count++)
        presses.late_count +=
            now - presses.pressed_at[presses.received_count % BATON_KEYS] > BT_MS(MAX_LATENCY_MS);
}

SIM_TEST(press_p99_latency_is_within_20_ms_of_path_delay_at_5_percent_loss) {
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    for (int i = 0; i < 2; i++)
        sim_set_link(members[i], (sim_link){.delay_ms = PATH_MS / 2, .loss = 0.05});
    members[0]->frame_hz = SIM_EVENT_DRIVEN;
    members[0]->user = members[1];
    members[0]->game.on_tick = measure_press_latency;
    sim_run(world, 1000);
    members[1]->game.on_frame = tap_in_every_third_frame;
    SIM_WAIT_UNTIL(world, 51 * PRESS_COUNT, presses.received_count == PRESS_COUNT);
    sim_trace(world, "%u presses were late", presses.late_count);
    ck_assert_uint_le(presses.late_count, PRESS_COUNT / 100);
}
