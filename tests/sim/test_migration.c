/* Master migration (host migration): handovers, takeovers and pauses. */
#include "tests/sim/match_fixture.h"

SIM_TEST_EACH(handover_or_master_leave_interrupts_state_for_at_most_100_ms, 2 * MODE_COUNT) {
    world->link.delay_ms = 0;
    invariant_checker *checker = new_checker(world, variant);
    checked_member *checked = start_match(checker, 4);
    const bool master_leaves = checked[0].may_be_removed = variant >= MODE_COUNT;
    if (master_leaves) sim_leave(checked[0].member);
    else ck_assert_int_eq(bt_client_hand_over(checked[0].member->client, 2), BATON_OK);
    sim_run(world, 1000);
    ck_assert(is_master(&checked[master_leaves ? 1 : 2]));
    for (int i = 0; i < 4; i++) ck_assert_uint_le(checked[i].max_state_gap_us, BT_MS(100));
    if (master_leaves)
        ck_assert(sim_find_event(checked[3].member, BATON_EVENT_MASTER) <
                  sim_find_event(checked[3].member, BATON_EVENT_LEFT));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(new_master_has_last_state_and_roster_after_master_crash, MODE_COUNT) {
    world->link.delay_ms = 0;
    invariant_checker *checker = new_checker(world, variant);
    checker->options.min_players = 4;
    checker->options.fill_virtual = true;
    checked_member *checked = start_match(checker, 3);
    ((checker_player *)bt_client_get_block(checked[0].member->client, 3))->presses = 42;
    bt_client_set_alive(checked[0].member->client, 2, false);
    sim_run(world, SHORT_WAIT_MS);
    checker_allow_input_drops(checker, TIMEOUT_MS);
    checker_crash_member(&checked[0]);
    sim_run(world, TAKEOVER_MS - 100);
    ck_assert(!is_master(&checked[1]));
    sim_run(world, 1000);
    bt_client *new_master = checked[1].member->client;
    ck_assert(is_master(&checked[1]) && sim_get_slot(checked[1].member) == 1 &&
              sim_get_slot(checked[2].member) == 2);
    ck_assert_uint_le(checked[2].max_state_gap_us, BT_MS(TAKEOVER_MS + 200));
    ck_assert_uint_ge(checked[2].seen_at, world->now - BT_MS(50));
    ck_assert_uint_eq(((checker_player *)bt_client_get_block(new_master, 3))->presses, 42);
    ck_assert_int_eq(bt_client_get_slot(new_master, 3).kind, BATON_VIRTUAL);
    ck_assert(!bt_client_get_slot(new_master, 2).alive);
    checked[0].may_be_removed = true;
    sim_run(world, TIMEOUT_MS - TAKEOVER_MS);
    checker_verify_convergence(checker);
}

SIM_TEST(new_master_receives_states_that_it_missed) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 3);
    checked[1].member->downlink.is_partitioned = true;
    sim_run(world, 100);
    bt_client_hand_over(checked[0].member->client, 1);
    SIM_EXPECT_EVENT(checked[2].member, SHORT_WAIT_MS, BATON_EVENT_MASTER);
    checked[1].member->downlink.is_partitioned = false;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, is_master(&checked[1]));
    checker_verify_convergence(checker);
}

SIM_TEST(demoted_master_states_are_dropped_before_new_master_is_notified) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, TAKEOVER_MS);
    checked[0].member->uplink.is_partitioned = true;
    sim_run(world, TAKEOVER_MS - 100);
    checked[0].member->downlink.is_partitioned = checked[1].member->downlink.is_partitioned = true;
    SIM_EXPECT_EVENT(checked[2].member, SHORT_WAIT_MS, BATON_EVENT_MASTER);
    checked[0].member->uplink.is_partitioned = false;
    const uint32_t sequence = checked[2].seen_sequence;
    sim_run(world, SHORT_WAIT_MS);
    ck_assert(is_master(&checked[0]) && checked[2].seen_sequence == sequence);
    for (int i = 0; i < 2; i++) sim_set_partitioned(checked[i].member, false);
    checker_verify_convergence(checker);
}

SIM_TEST(room_without_published_state_gets_new_master_and_first_state) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *host = checker_add_member(checker);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, bt_relay_get_stats(world->relay->core)->rooms);
    host->may_be_removed = true;
    checker_crash_member(host);
    checked_member *player = checker_add_member(checker);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 2 * SHORT_WAIT_MS,
                   is_master(player) && player->seen_sequence);
    ck_assert_uint_eq(sim_count_events(player->member, BATON_EVENT_JOINED), 4);
}

SIM_TEST_EACH(master_stalled_past_takeover_timeout_resumes_as_non_master, 2 * MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checker->options.network_thread = variant >= MODE_COUNT;
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 5000);
    sim_stall(checked[0].member, 5000);
    sim_run(world, 8000);
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(is_master(&checked[i]), i == 1);
        ck_assert_uint_eq(sim_count_events(checked[i].member, BATON_EVENT_MASTER), 1);
    }
    const uint32_t presses = checked[0].presses_seen;
    SIM_WAIT_UNTIL(world, 3000, checked[0].presses_seen > presses);
    checker_verify_convergence(checker);
}

SIM_TEST(takeover_selects_lowest_responsive_slot_with_can_lead) {
    invariant_checker *checker = new_checker(world, 0);
    for (int i = 0; i < 4; i++) {
        checker->options.can_lead = i != 1;
        const checked_member *checked = checker_add_member(checker);
        SIM_WAIT_UNTIL(world, 500, checker_is_in_room(checked));
    }
    checked_member *checked = checker->members;
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(bt_client_hand_over(checked[0].member->client, 1), BATON_CANNOT_LEAD);
    checker_crash_member(&checked[0]);
    sim_stall(checked[2].member, 2000);
    SIM_EXPECT_EVENT(checked[1].member, TAKEOVER_MS + SHORT_WAIT_MS, BATON_EVENT_MASTER);
    ck_assert_int_eq(sim_find_event(checked[1].member, BATON_EVENT_MASTER)->slot, 3);
}

SIM_TEST(loss_of_20_percent_for_10_minutes_causes_no_interruption_or_takeover) {
    world->link = (sim_link){.delay_ms = 40, .jitter_ms = 20, .loss = 0.2};
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    options.takeover_ms = 1000;
    sim_member *members[3];
    sim_fill_room(world, &options, members, 3);
    sim_run(world, 600000);
    for (int i = 0; i < 3; i++)
        ck_assert(!sim_find_event(members[i], BATON_EVENT_MASTER) &&
                  !sim_find_event(members[i], BATON_EVENT_INTERRUPTED));
}

SIM_TEST(outage_of_all_members_causes_no_takeover) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 11000);
    for (int i = 0; i < 3; i++) sim_set_partitioned(checked[i].member, true);
    sim_run(world, 10000);
    for (int i = 2; i >= 0; i--) {
        sim_set_partitioned(checked[i].member, false);
        sim_run(world, 500);
    }
    checker_verify_convergence(checker);
    ck_assert(is_master(&checked[0]));
}

SIM_TEST_EACH(pause_defers_takeover_for_its_duration, 2) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 2);
    ck_assert_int_eq(bt_client_pause(checked[0].member->client, BT_PAUSE_MAX_MS + 1),
                     BATON_BAD_ARGUMENT);
    ck_assert_int_eq(bt_client_pause(checked[0].member->client, 40000), BATON_OK);
    bt_client_flush(checked[0].member->client, world->now);
    sim_stall(checked[0].member, variant ? 50000 : 39000);
    sim_run(world, 38900);
    ck_assert(sim_get_status(checked[1].member).paused && !is_master(&checked[1]));
    checked[0].may_be_removed = variant;
    sim_run(world, 1100 + TAKEOVER_MS + SHORT_WAIT_MS);
    ck_assert_int_eq(is_master(&checked[1]), variant);
    ck_assert(!sim_get_status(checked[1].member).paused);
}

SIM_TEST_EACH(demoted_dedicated_host_becomes_master_when_last_candidate_leaves, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checker->options.dedicated = true;
    checked_member *checked = start_match(checker, 2);
    bt_client_hand_over(checked[0].member->client, 0);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, is_master(&checked[1]));
    sim_run(world, SHORT_WAIT_MS);
    checked[1].may_be_removed = true;
    sim_leave(checked[1].member);
    SIM_WAIT_UNTIL(world, 2 * SHORT_WAIT_MS, is_master(&checked[0]));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(pause_sent_with_start_defers_takeover, 2) {
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    options.sync = variant ? BATON_SYNC_ON : BATON_SYNC_OFF;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    bt_client_start(members[0]->client);
    bt_client_pause(members[0]->client, 10000);
    bt_client_flush(members[0]->client, world->now);
    sim_stall(members[0], 8000);
    SIM_EXPECT_EVENT(members[1], 8000 + SHORT_WAIT_MS, BATON_EVENT_STARTED);
    ck_assert_ptr_null(sim_find_event(members[1], BATON_EVENT_MASTER));
}

SIM_TEST(master_blocked_in_wait_is_not_demoted) {
    invariant_checker *checker = new_checker(world, 0);
    checker->options.network_thread = true;
    checked_member *checked = start_match(checker, 2);
    sim_stall(checked[0].member, 2 * TAKEOVER_MS);
    for (int ms = 0; ms < 2 * TAKEOVER_MS; ms += 100) {
        bt_client_mark_polled(checked[0].member->client, world->now);
        sim_run(world, 100);
    }
    ck_assert_ptr_null(sim_find_event(checked[1].member, BATON_EVENT_MASTER));
}

SIM_TEST(lobby_wait_timer_continues_across_migration) {
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    options.wait_ms = 10000;
    sim_member *host = sim_host_and_wait(world, &options);
    sim_run(world, 8000);
    const sim_member *player = sim_join_and_wait(world, &options);
    sim_run(world, 1000);
    sim_leave(host);
    sim_run(world, 800);
    ck_assert_int_eq(sim_get_status(player).phase, BATON_LOBBY);
    SIM_EXPECT_EVENT(player, SHORT_WAIT_MS, BATON_EVENT_STARTED);
}

SIM_TEST(new_master_continues_from_keyframe_tick_after_relay_restart) {
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    sim_member *host = sim_host_and_wait(world, &options);
    sim_run(world, SHORT_WAIT_MS);
    sim_crash(host);
    const sim_member *player = sim_join_and_wait(world, &options);
    restart_relay(world, 0);
    SIM_EXPECT_EVENT(player, TAKEOVER_MS + 1000, BATON_EVENT_MASTER);
    ck_assert_uint_le(bt_client_get_state_tick(player->client), 300);
}

SIM_TEST(idle_master_without_can_lead_keeps_role_until_room_ends) {
    baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    options.can_lead = true;
    sim_member *player = sim_join_and_wait(world, &options);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(bt_client_hand_over(host->client, 1), BATON_CANNOT_LEAD);
    sim_crash(host);
    sim_run(world, TIMEOUT_MS - SHORT_WAIT_MS);
    ck_assert(!player->closed && !sim_find_event(player, BATON_EVENT_MASTER));
    SIM_EXPECT_CLOSE(player, 2 * SHORT_WAIT_MS, BATON_MASTER_LEFT);
}

SIM_TEST(object_ids_stay_unique_across_migration) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 2);
    uint64_t newest = 0;
    for (int i = 0; i < 4; i++) {
        bt_client *master = checked[i % 2].member->client;
        ck_assert_uint_eq(bt_client_new_object(checked[!(i % 2)].member->client), 0);
        const uint64_t first = bt_client_new_object(master), second = bt_client_new_object(master);
        ck_assert(first > newest && second > first);
        newest = second;
        bt_client_hand_over(master, !(i % 2));
        sim_run(world, SHORT_WAIT_MS);
    }
}
