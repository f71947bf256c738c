/* Membership survives an address change, an outage, a stall and a client crash. */
#include "tests/sim/match_fixture.h"

#include <string.h>

SIM_TEST_EACH(port_or_address_change_interrupts_state_for_at_most_150_ms, 2) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 2);
    for (int new_ip = 0; new_ip < 2; new_ip++) {
        sim_change_address(checked[variant].member, new_ip);
        sim_run(world, 1000);
    }
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(150));
    ck_assert_ptr_null(sim_find_event(checked[!variant].member, BATON_EVENT_INTERRUPTED));
    checker_verify_convergence(checker);
}

typedef struct captured_packet {
    uint8_t packet[BT_PACKET_MAX_BYTES];
    size_t size;
} captured_packet;

static bool capture_uplink(sim_member *member, bool is_uplink, bt_span packet) {
    captured_packet *last = member->world->user;
    if (!is_uplink || member->index != 1) return true;
    memcpy(last->packet, packet.data, last->size = packet.size);
    return true;
}

SIM_TEST_EACH(packet_replayed_from_other_address_does_not_migrate_path, 2) {
    captured_packet last = {0};
    world->user = &last;
    world->packet_filter = capture_uplink;
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 2);
    sim_member *replayer = sim_add_raw_peer(world);
    replayer->uplink.delay_ms = variant ? 0 : 100;
    for (int i = 0; i < 20; i++) {
        last.size = 0;
        SIM_WAIT_UNTIL(world, 1000, last.size);
        sim_send(replayer, &(bt_path){.remote = world->relay->ipv4}, last.packet, last.size);
    }
    sim_run(world, 1000);
    ck_assert(variant || replayer->received.packets == 0);
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(35));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(partition_produces_interrupted_then_resumed_and_keeps_slot, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 25000);
    sim_set_partitioned(checked[2].member, true);
    SIM_EXPECT_PLAYER_EVENT(checked[1].member, 1200, BATON_EVENT_INTERRUPTED, checked[2].player_id);
    SIM_EXPECT_PLAYER_EVENT(checked[2].member, 500, BATON_EVENT_INTERRUPTED, checked[2].player_id);
    ck_assert(bt_client_get_slot(checked[1].member->client, 2).interrupted);
    sim_run(world, 24000);
    sim_change_address(checked[2].member, true);
    sim_set_partitioned(checked[2].member, false);
    SIM_EXPECT_PLAYER_EVENT(checked[1].member, variant & 1 ? 2300 : 500, BATON_EVENT_RESUMED,
                            checked[2].player_id);
    SIM_EXPECT_PLAYER_EVENT(checked[2].member, SHORT_WAIT_MS, BATON_EVENT_RESUMED,
                            checked[2].player_id);
    ck_assert(sim_get_slot(checked[2].member) == 2 &&
              sim_get_player_id(checked[2].member) == checked[2].player_id);
    checker_verify_convergence(checker);
}

SIM_TEST(idle_member_is_removed_at_timeout) {
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 2);
    sim_set_partitioned(checked[1].member, true);
    sim_run(world, TIMEOUT_MS - SHORT_WAIT_MS);
    checked[1].may_be_removed = true;
    SIM_EXPECT_PLAYER_EVENT(checked[0].member, 2 * SHORT_WAIT_MS, BATON_EVENT_LEFT,
                            checked[1].player_id);
    ck_assert_int_eq(sim_find_event(checked[0].member, BATON_EVENT_LEFT)->reason, BATON_TIMED_OUT);
    SIM_EXPECT_CLOSE(checked[1].member, 2000, BATON_TIMED_OUT);
}

SIM_TEST_EACH(player_and_sole_master_survive_20_s_stall, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checker->options.can_lead = false;
    checked_member *checked = start_match(checker, 2);
    for (int i = 1; i >= 0; i--) {
        checker_allow_input_drops(checker, 20000);
        sim_stall(checked[i].member, 20000);
        sim_run(world, 22000);
    }
    ck_assert(is_master(&checked[0]) && sim_get_slot(checked[1].member) == 1);
    checker_verify_convergence(checker);
}

SIM_TEST(network_thread_keeps_membership_during_stall_past_timeout) {
    invariant_checker *checker = new_checker(world, 0);
    checker->options.network_thread = true;
    checker->options.can_lead = false;
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 2 * TIMEOUT_MS);
    for (int i = 0; i < 2; i++) sim_stall(checked[i].member, 2 * TIMEOUT_MS);
    sim_run(world, 2 * TIMEOUT_MS);
    ck_assert_ptr_null(sim_find_event(checked[2].member, BATON_EVENT_INTERRUPTED));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(member_resumes_after_each_tcp_reset, 2) {
    invariant_checker *checker = new_checker(world, 1 + 2 * variant);
    checked_member *checked = start_match(checker, 3);
    for (int i = 0; i < 12; i++) {
        sim_reset_tcp(checked[i % 3].member);
        sim_run(world, 500);
    }
    ck_assert_uint_le(checked[2].max_state_gap_us, BT_MS(400));
    ck_assert(is_master(&checked[0]));
    checker_verify_convergence(checker);
}

SIM_TEST(member_falls_back_to_tcp_when_udp_is_blocked_mid_match) {
    invariant_checker *checker = new_checker(world, 0);
    checker->options.transport = BATON_UDP_THEN_TCP;
    checked_member *checked = start_match(checker, 2);
    checker_allow_input_drops(checker, 3000);
    checked[1].member->udp_blocked = true;
    SIM_WAIT_UNTIL(world, 3000, sim_get_status(checked[1].member).transport == BATON_TCP);
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(crashed_client_rejoins_its_slot_with_ticket, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checker->options.password = "secret";
    checked_member *checked = start_match(checker, 3);
    bt_client_set_locked(checked[0].member->client, true);
    checker_allow_input_drops(checker, 5000);
    checker_crash_member(&checked[1]);
    sim_run(world, 5000);
    checked[1].options.password = NULL;
    checker_rejoin_member(&checked[1]);
    SIM_EXPECT_EVENT(checked[1].member, 500, BATON_EVENT_STARTED);
    ck_assert_int_eq(sim_get_slot(checked[1].member), 1);
    sim_run(world, 3000);
    for (int i = 0; i < 3; i++)
        ck_assert_uint_eq(sim_count_events(checked[i].member, BATON_EVENT_REJOINED), i != 1);
    checker_verify_convergence(checker);
}

SIM_TEST(rejoin_replaces_previous_process) {
    baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    options.url = bt_client_get_ticket(members[1]->client);
    options.room = NULL;
    const sim_member *second = sim_join_and_wait(world, &options);
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_REPLACED);
    sim_run(world, 3000);
    ck_assert(!second->closed && sim_get_status(members[0]).players == 2);
}

SIM_TEST_EACH(master_rejoin_migrates_to_candidate_or_back_to_itself, 4) {
    enum { WITH_CANDIDATE, ALONE, CANNOT_LEAD, DEDICATED };
    invariant_checker *checker = new_checker(world, 0);
    checker->options.can_lead = variant < CANNOT_LEAD;
    checker->options.dedicated = variant == DEDICATED;
    checked_member *checked = start_match(checker, variant == ALONE ? 1 : 2);
    const uint32_t epoch = sim_get_status(checked[0].member).epoch;
    ((checker_player *)bt_client_get_block(checked[0].member->client, 0))->presses = 42;
    sim_run(world, SHORT_WAIT_MS);
    checker_crash_member(&checked[0]);
    checker_rejoin_member(&checked[0]);

    sim_run(world, 500);
    ck_assert(is_master(&checked[variant == WITH_CANDIDATE]) &&
              sim_get_status(checked[0].member).epoch == epoch + 1);
    ck_assert_uint_gt(checker_get_common(&checked[0])->round_sequence, 0);
    ck_assert_uint_eq(
        ((checker_player *)bt_client_get_block(checked[0].member->client, 0))->presses, 42);
    checker_verify_convergence(checker);
}
