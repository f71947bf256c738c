/* A member that is behind, while the master, the round or the relay's process changes. The
 * invariant checker verifies the order of what it then reads. */
#include "tests/sim/frame_injector.h"
#include "tests/sim/match_fixture.h"

enum { MASTER, FIRST, SECOND, THIRD };
enum { PLAIN_MODE = 0, SYNCHRONISED_MODE = 2, KEY = 7 };

static void set_downlink_partitioned(const checked_member *checked, bool is_partitioned) {
    checked->member->downlink.is_partitioned = is_partitioned;
}

static void crash_master_and_relay(checked_member *master) {
    master->may_be_removed = true;
    checker_crash_member(master);
    restart_relay(master->checker->world, 0);
}

static void wait_for_100_steps(const checked_member *checked) {
    const uint32_t step_count = checker_get_common(checked)->step_count;
    SIM_WAIT_UNTIL(checked->checker->world, TIMEOUT_MS + 2 * TAKEOVER_MS,
                   checker_get_common(checked)->step_count > step_count + 100);
}

SIM_TEST_EACH(master_that_is_demoted_while_leaving_a_synchronised_room_completes_its_leave, 2) {
    checked_member *members = start_match(new_checker(world, SYNCHRONISED_MODE | variant), 3);
    members[MASTER].may_be_removed = true;
    members[MASTER].checker->deaths_per_s = 4; /* so that each roster requires a new state */
    members[MASTER].checker->messages_per_s = 30;
    sim_set_partitioned(members[MASTER].member, true);
    sim_run(world, SHORT_WAIT_MS);
    sim_leave(members[MASTER].member);
    sim_run(world, TAKEOVER_MS + 1000);
    sim_set_partitioned(members[MASTER].member, false);
    SIM_EXPECT_CLOSE(members[MASTER].member, 3000, BATON_LEFT);
}

SIM_TEST(member_without_a_state_gets_the_state_that_precedes_a_missed_kick) {
    invariant_checker *checker = checker_new(world, 4, 5000);
    checker->options.late_join = true;
    checker->options.sync = BATON_SYNC_OFF;
    checker->options.transport = BATON_TCP; /* whose outage ends the session */
    checked_member *members = start_match(checker, 2);
    sim_member *joiner = checker_add_member(checker)->member;
    /* The roster passes, but not the whole keyframe. */
    joiner->downlink = (sim_link){.delay_ms = 10, .bytes_per_s = 20000, .queue_bytes = 1500};
    SIM_EXPECT_EVENT(joiner, 1000, BATON_EVENT_CONNECTED);
    sim_set_link(joiner, (sim_link){.delay_ms = 10, .is_partitioned = true});
    members[FIRST].may_be_removed = true;
    bt_client_kick(members[MASTER].member->client, members[FIRST].player_id, CHECKER_SECRET);
    bt_client_return_to_lobby(members[MASTER].member->client);
    sim_run(world, 1500);
    sim_set_partitioned(joiner, false);
    SIM_EXPECT_EVENT(joiner, 2000, BATON_EVENT_LEFT);
    SIM_EXPECT_EVENT(joiner, 2000, BATON_EVENT_LOBBY);
}

SIM_TEST(successor_without_a_state_waits_for_the_recorded_master_to_resume) {
    invariant_checker *checker = new_checker(world, PLAIN_MODE);
    checker->options.late_join = true;
    checker->options.takeover_ms = 500;
    checked_member *master = start_match(checker, 1);
    const uint32_t step_count = checker_get_common(master)->step_count;
    sim_set_partitioned(master->member, true);
    restart_relay(world, 0);
    const checked_member *joiner = checker_add_member(checker);
    SIM_WAIT_UNTIL(world, 1500, world->relay->log_event_counts[BT_LOG_EVENT_NEW_MASTER] > 0);
    sim_set_partitioned(master->member, false);
    SIM_WAIT_UNTIL(world, 2000, is_master(joiner));
    ck_assert_uint_ge(checker_get_common(joiner)->step_count, step_count);
}

/* In variant 1 the slow player also lacks the ticks that replaced the demoted master's own. */
SIM_TEST_EACH(demoted_master_supplies_every_tick_that_a_slow_player_lacks, 2) {
    checked_member *members = start_match(new_checker(world, SYNCHRONISED_MODE), 3);
    sim_set_partitioned(members[MASTER].member, true);
    sim_run(world, 50);
    set_downlink_partitioned(&members[SECOND], variant == 1);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000, is_master(&members[FIRST]));
    sim_run(world, 1000);
    set_downlink_partitioned(&members[SECOND], true);
    sim_run(world, SHORT_WAIT_MS);
    sim_set_partitioned(members[MASTER].member, false);
    sim_run(world, 1500);
    crash_master_and_relay(&members[FIRST]);
    set_downlink_partitioned(&members[SECOND], false);
    wait_for_100_steps(&members[SECOND]);
}

SIM_TEST(rejoined_master_supplies_the_ticks_of_an_ended_round) {
    checked_member *members = start_match(new_checker(world, SYNCHRONISED_MODE), 3);
    set_downlink_partitioned(&members[SECOND], true);
    sim_run(world, 600);
    bt_client_return_to_lobby(members[MASTER].member->client);
    sim_run(world, SHORT_WAIT_MS);
    checker_crash_member(&members[FIRST]);
    checker_rejoin_member(&members[FIRST]);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_ptr_null(sim_find_event(members[FIRST].member, BATON_EVENT_STARTED));
    bt_client_hand_over(members[MASTER].member->client, FIRST);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert(is_master(&members[FIRST]));
    restart_relay(world, 0);
    set_downlink_partitioned(&members[SECOND], false);
    wait_for_100_steps(&members[SECOND]);
}

SIM_TEST(member_gets_the_first_state_of_a_round_that_starts_again_from_no_state) {
    invariant_checker *checker = new_checker(world, PLAIN_MODE);
    checker->options.late_join = true;
    checked_member *master = start_match(checker, 1);
    crash_master_and_relay(master);
    const checked_member *successor = checker_add_member(checker);
    SIM_EXPECT_EVENT(successor->member, 1000, BATON_EVENT_CONNECTED);
    checker->options.can_lead = false;
    const checked_member *joiner = checker_add_member(checker);
    SIM_EXPECT_EVENT(joiner->member, 1000, BATON_EVENT_CONNECTED);
    ck_assert_ptr_null(sim_find_event(joiner->member, BATON_EVENT_STARTED));
    sim_set_partitioned(joiner->member, true);
    SIM_WAIT_UNTIL(world, 2 * TAKEOVER_MS, is_master(successor));
    sim_run(world, 1000);
    sim_set_partitioned(joiner->member, false);
    SIM_EXPECT_EVENT(joiner->member, 2000, BATON_EVENT_STARTED);
    const checker_common *common = checker_get_common(joiner);
    ck_assert_uint_eq(common->sequence, common->round_sequence);
}

SIM_TEST(ticks_are_recovered_from_two_players_if_neither_holds_all) {
    checked_member *members = start_match(new_checker(world, SYNCHRONISED_MODE), 4);
    set_downlink_partitioned(&members[SECOND], true);
    sim_run(world, 50);
    sim_set_partitioned(members[MASTER].member, true); /* the successor replaces its last ticks */
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000, is_master(&members[FIRST]));
    sim_run(world, 50);
    set_downlink_partitioned(&members[THIRD], true);
    sim_set_partitioned(members[MASTER].member, false);
    sim_run(world, 1500);
    crash_master_and_relay(&members[FIRST]);
    set_downlink_partitioned(&members[SECOND], false);
    set_downlink_partitioned(&members[THIRD], false);
    wait_for_100_steps(&members[SECOND]);
}

static void press_at_round_start(sim_member *member, const baton_event *event) {
    if (event->type == BATON_EVENT_LOBBY) bt_client_set_key(member->client, BATON_SELF, KEY, true);
}

static void count_presses(sim_member *master) {
    sim_get_common(master)->count +=
        bt_bitset_test(bt_client_get_input(master->client, FIRST)->pressed, KEY);
}

SIM_TEST(press_after_a_round_event_arrives_although_the_roster_comes_later) {
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    members[MASTER]->game.on_tick = count_presses;
    members[FIRST]->game.on_event = press_at_round_start;
    sim_set_partitioned(members[FIRST], true);
    bt_client_return_to_lobby(members[MASTER]->client);
    sim_run(world, 1000);
    bt_client_set_locked(members[MASTER]->client, true); /* the roster now needs a later state */
    sim_run(world, SHORT_WAIT_MS);
    restart_relay(world, 0);
    sim_run(world, 1000);
    sim_set_partitioned(members[FIRST], false);
    SIM_WAIT_UNTIL(world, 3000, sim_get_common(members[MASTER])->count == 1);
}

/* The variants are network seeds. In some, a player buffers a tick that none can read yet. */
SIM_TEST_EACH(tick_behind_a_lost_one_is_not_read_if_a_recovery_ends_before_it, 12) {
    invariant_checker *checker = checker_new(world, 3, BATON_MAX_STATE);
    checker->options.sync = BATON_SYNC_ON;
    checker->noise_changes = checker->noise_bytes; /* so that no state needs a baseline */
    checked_member *members = start_match(checker, 3);
    for (int i = FIRST; i <= SECOND; i++) members[i].member->downlink.loss = 0.4;
    sim_run(world, SHORT_WAIT_MS);
    for (int i = FIRST; i <= SECOND; i++) members[i].member->downlink.loss = 0;
    crash_master_and_relay(&members[MASTER]);
    wait_for_100_steps(&members[SECOND]);
}

SIM_TEST(master_that_is_promoted_again_before_it_polls_keeps_a_players_held_key) {
    invariant_checker *checker = new_checker(world, PLAIN_MODE);
    checker->presses_per_s = 0;
    checker->options.network_thread = true;
    checked_member *members = start_match(checker, 3);
    sim_member *master = members[MASTER].member;
    master->game.on_tick = NULL; /* the checker knows only its own presses */
    members[FIRST].member->game.on_tick = NULL;
    bt_client_set_key(members[SECOND].member->client, BATON_SELF, KEY, true);
    bt_client_hand_over(master->client, FIRST);
    sim_run(world, 20);
    sim_stall(master, SHORT_WAIT_MS);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, is_master(&members[FIRST]));
    bt_client_hand_over(members[FIRST].member->client, MASTER);
    sim_run(world, 1000);
    ck_assert(is_master(&members[MASTER]));
    ck_assert(bt_bitset_test(bt_client_get_input(master->client, SECOND)->held, KEY));
}

SIM_TEST(successor_that_never_led_skips_no_tick_when_it_is_demoted_after_a_restart) {
    checked_member *members = start_match(new_checker(world, SYNCHRONISED_MODE), 2);
    set_downlink_partitioned(&members[FIRST], true);
    bt_client_hand_over(members[MASTER].member->client, FIRST);
    SIM_EXPECT_EVENT(members[MASTER].member, SHORT_WAIT_MS, BATON_EVENT_MASTER);
    sim_set_partitioned(members[FIRST].member, true);
    restart_relay(world, 0);
    sim_run(world, TAKEOVER_MS + 2000);
    ck_assert(is_master(&members[MASTER]));
    sim_set_partitioned(members[FIRST].member, false);
    wait_for_100_steps(&members[FIRST]);
}

SIM_TEST(synchronised_room_is_not_recovered_from_a_demoted_dedicated_host_that_skipped_ticks) {
    enum { HOST, SUCCESSOR, PLAYER };
    invariant_checker *checker = new_checker(world, SYNCHRONISED_MODE);
    checker->options.dedicated = true;
    checker_add_member(checker);
    SIM_EXPECT_EVENT(checker->members[HOST].member, 1000, BATON_EVENT_CONNECTED);
    checker->options.dedicated = false;
    checked_member *members = checker->members;
    for (int i = SUCCESSOR; i <= PLAYER; i++) {
        checker_add_member(checker);
        SIM_EXPECT_EVENT(members[i].member, 1000, BATON_EVENT_CONNECTED);
    }
    sim_run(world, SHORT_WAIT_MS);
    bt_client_hand_over(members[HOST].member->client, sim_get_slot(members[SUCCESSOR].member));
    sim_run(world, 1000);
    set_downlink_partitioned(&members[HOST], true);
    set_downlink_partitioned(&members[PLAYER], true);
    sim_run(world, 500);
    set_downlink_partitioned(&members[HOST], false);
    sim_run(world, SHORT_WAIT_MS);
    crash_master_and_relay(&members[SUCCESSOR]);
    set_downlink_partitioned(&members[PLAYER], false);
    wait_for_100_steps(&members[PLAYER]);
}

SIM_TEST(player_that_joins_during_a_recovery_starts_at_the_slowest_players_tick) {
    invariant_checker *checker = new_checker(world, SYNCHRONISED_MODE);
    checker->options.late_join = true;
    checked_member *members = start_match(checker, 2);
    crash_master_and_relay(&members[MASTER]);
    const checked_member *joiner = checker_add_member(checker);
    sim_run(world, 1000);
    const uint32_t tick = bt_client_get_state_tick(members[FIRST].member->client);
    SIM_EXPECT_EVENT(joiner->member, 2 * TAKEOVER_MS, BATON_EVENT_STARTED);
    ck_assert_uint_ge(bt_client_get_state_tick(joiner->member->client), tick);
}

/* As from a master that was demoted and promoted again while its command was delayed. */
SIM_TEST(event_of_a_command_from_an_earlier_epoch_has_no_tick_of_that_epoch) {
    checked_member *members = start_match(new_checker(world, PLAIN_MODE), 3);
    bt_client_hand_over(members[MASTER].member->client, FIRST);
    sim_run(world, SHORT_WAIT_MS);
    const bt_control message = {BT_CONTROL_COMMAND, .command = {.type = BT_COMMAND_SET_ALIVE,
                                                                .target = members[SECOND].player_id,
                                                                .number = 1,
                                                                .state = {1, 100000}}};
    sim_inject_control(members[FIRST].member, true, &message);
    SIM_EXPECT_EVENT(members[SECOND].member, SHORT_WAIT_MS, BATON_EVENT_DIED);
}

static bool drop_rosters_to_master(sim_member *member, bool is_uplink, bt_span packet) {
    enum { MASTER_ACK_PACKET_MAX_BYTES = 100 };
    return is_uplink || member->index != MASTER || packet.size <= MASTER_ACK_PACKET_MAX_BYTES;
}

SIM_TEST(rejoined_process_that_has_sent_no_input_restores_no_key_of_the_crashed_one) {
    invariant_checker *checker = checker_new(world, 4, 5000);
    checker->options.sync = BATON_SYNC_OFF;
    checker->max_hold_ms = UINT16_MAX;
    checked_member *members = start_match(checker, 2);
    const uint8_t *held = members[MASTER].held[FIRST];
    SIM_WAIT_UNTIL(world, 2000, held[0]);
    checker_crash_member(&members[FIRST]);
    sim_run(world, 1500);
    world->packet_filter = drop_rosters_to_master;
    checker_rejoin_member(&members[FIRST]);
    /* Its input waits for the round's first state, which takes a second. */
    members[FIRST].member->downlink = (sim_link){10, .bytes_per_s = 5000, .queue_bytes = 8000};
    for (int ms = 0; ms < 800; ms++) {
        sim_run(world, 1);
        SIM_CHECK(world, !held[0], "a key of the crashed process is held again");
    }
}
