/* State replication and ticks: tick rate, bandwidth, long runs and synchronised rooms. */
#include "client/tool/workload.h"
#include "common/wire/packet.h"
#include "tests/sim/invariant_checker.h"

#include <stdio.h>
#include <string.h>

enum { IP_AND_UDP_HEADER_BYTES = 28, ENET_STATE_BYTES = 1188 };

SIM_TEST(tick_rate_is_independent_of_frame_rate) {
    static const uint32_t rates_hz[] = {30, 60, 144, SIM_EVENT_DRIVEN};
    baton_options options = sim_get_default_options();
    options.room = NULL;
    for (size_t i = 0; i < 2 * COUNT_OF(rates_hz); i += 2) {
        world->frame_hz = rates_hz[i / 2];
        options.url = SIM_RELAY_IPV4;
        options.url = bt_client_get_invite(sim_host_and_wait(world, &options)->client);
        sim_join_and_wait(world, &options)->frame_jitter_us = 3000;
    }
    sim_run(world, 1000);
    for (int i = 0; i < world->member_count; i++) world->members[i]->ticks = 0;
    sim_run(world, 20000);
    for (int i = 0; i < world->member_count; i++)
        ck_assert_msg(world->members[i]->ticks >= 1198 && world->members[i]->ticks <= 1202,
                      "member %d ran %d ticks", i, (int)world->members[i]->ticks);
}

SIM_TEST(catch_up_ticks_after_stall_are_bounded) {
    const baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    sim_stall(host, 10000);
    host->ticks = 0;
    sim_run(world, 10100);
    ck_assert(host->ticks >= 6 && host->ticks <= 40);
}

SIM_TEST(tick_loop_terminates_when_steps_exceed_tick_period) {
    const baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    int ticks = 0;
    for (bt_time now = world->now + BT_MS(20); ticks < 100 && bt_client_tick(host->client, now);
         ticks++)
        now += BT_MS(18);
    ck_assert(ticks > 0 && ticks < 20);
}

SIM_TEST(unconsumed_tick_ends_only_one_wait) {
    const baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    sim_stall(host, 1000);
    sim_run(world, 100);
    ck_assert_uint_le(bt_client_get_game_deadline(host->client), world->now);
    bt_client_end_wait(host->client, world->now);
    ck_assert_uint_eq(bt_client_get_game_deadline(host->client), world->now + BT_SECOND_US / 60);
}

SIM_TEST(event_driven_game_has_bounded_wakeups_per_tick) {
    world->frame_hz = SIM_EVENT_DRIVEN;
    baton_options options = sim_get_default_options();
    options.tick_rate = 10;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    members[0]->frames = members[1]->frames = 0;
    sim_run(world, 10000);
    ck_assert_uint_le(members[0]->frames + members[1]->frames, 600);
}

SIM_TEST(status_reports_round_trip_loss_and_bytes) {
    invariant_checker *checker = checker_new(world, 2, 8);
    checker_start_match(checker, 2);
    sim_member *player = checker->members[1].member;
    player->frame_hz = SIM_EVENT_DRIVEN;
    player->uplink.delay_ms = 30;
    player->downlink = (sim_link){.delay_ms = 50, .loss = 0.1};
    sim_run(world, 3000);
    ck_assert_float_eq_tol(sim_get_status(player).round_trip_ms, 80, 25);
    sim_run(world, 17000);
    const baton_status status = sim_get_status(player);
    ck_assert_float_eq_tol(status.round_trip_ms, 80, 3);
    ck_assert_float_eq_tol(status.loss, 0.1F, 0.08F);
    const uint64_t handshake_packets = player->sent.packets - status.packets_sent;
    ck_assert(handshake_packets == 2 &&
              status.bytes_sent + handshake_packets * BT_HANDSHAKE_INIT_BYTES ==
                  player->sent.bytes);
    ck_assert(status.bytes_received < player->received.bytes && status.states_received > 500);
}

/* ---- Bytes on the wire ---- */

static void step_workload(sim_member *member) {
    bt_workload *workload = member->world->user;
    if (!bt_client_is_master(member->client)) return;
    bt_workload_step(workload);
    for (int slot = 0; slot < BATON_MAX_PLAYERS; slot++)
        memcpy(bt_client_get_block(member->client, slot), &workload->state.players[slot],
               sizeof(bt_workload_player));
    memcpy(bt_client_get_block(member->client, BATON_COMMON), &workload->state.common,
           sizeof(bt_workload_common));
}

static void apply_scripted_input(sim_member *member) {
    const bt_scripted_input scripted =
        bt_workload_get_input(1, member->index, (uint32_t)member->frames, 60);
    const bool held =
        bt_bitset_test(bt_client_get_input(member->client, sim_get_slot(member))->held, 1);
    if (scripted.toggles_key) bt_client_set_key(member->client, BATON_SELF, 1, !held);
    if (scripted.moves_mouse)
        bt_client_set_mouse(member->client, BATON_SELF, scripted.mouse_x, scripted.mouse_y, true);
}

SIM_TEST_EACH(workload_meets_byte_target_without_allocating, BT_WORKLOAD_KINDS) {
    static const double max_bytes[] = {[BT_WORKLOAD_QUIET] = ENET_STATE_BYTES / 11.0,
                                       [BT_WORKLOAD_ARENA] = ENET_STATE_BYTES / 5.0,
                                       [BT_WORKLOAD_NOISE] = ENET_STATE_BYTES * 1.04};
    bt_workload workload;
    bt_workload_start(&workload, (bt_workload_kind)variant, 1);
    world->user = &workload;
    world->link.delay_ms = 40;
    world->game = (sim_game){.on_frame = apply_scripted_input, .on_tick = step_workload};
    baton_options options = sim_get_default_options();
    bt_workload_describe(workload.kind, &options);
    sim_member *members[BATON_MAX_PLAYERS];
    sim_start_match(world, &options, members, BATON_MAX_PLAYERS);
    sim_run(world, 1000);

    for (int i = 0; i < BATON_MAX_PLAYERS; i++)
        members[i]->received.bytes = members[i]->received.packets = 0;
    const uint64_t first_clock = workload.clock, allocations = sim_get_allocation_count();
    sim_run(world, 10000);
    const uint64_t allocated = sim_get_allocation_count() - allocations;
    uint64_t bytes = 0;
    for (int i = 1; i < BATON_MAX_PLAYERS; i++)
        bytes +=
            members[i]->received.bytes + IP_AND_UDP_HEADER_BYTES * members[i]->received.packets;
    const double bytes_per_state =
        (double)bytes / (double)(workload.clock - first_clock) / (BATON_MAX_PLAYERS - 1);
    sim_trace(world, "%s: %.1f bytes a state", bt_workload_get_name(workload.kind),
              bytes_per_state);
    ck_assert_double_le(bytes_per_state, max_bytes[variant]);
    ck_assert_uint_eq(allocated, 0);
}

/* ---- With the invariant checker ---- */

SIM_TEST_EACH(max_size_random_states_replicate_at_20_percent_loss, 2) {
    world->link = (sim_link){.delay_ms = 20, .jitter_ms = 10, .loss = 0.2, .tamper = 0.05};
    invariant_checker *checker = checker_new(world, BATON_MAX_PLAYERS, BATON_MAX_STATE);
    checker->options.sync = variant ? BATON_SYNC_ON : BATON_SYNC_OFF;
    checker->noise_changes = BATON_MAX_STATE;
    checker->non_masters_write = true;
    checker_start_match(checker, BATON_MAX_PLAYERS);
    sim_run(world, 6000);
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(state_never_stalls_or_regresses_in_200000_ticks, 2) {
    world->link = (sim_link){.delay_ms = 5, .loss = 0.1, .reorder = 0.05, .duplicate = 0.02};
    world->frame_hz = 240;
    invariant_checker *checker = checker_new(world, 2, 8);
    checker->options.tick_rate = 240;
    checker->options.sync = variant ? BATON_SYNC_ON : BATON_SYNC_OFF;
    checker->options.sync_window = BT_SYNC_WINDOW_MAX_TICKS;
    checker->presses_per_s = 100; /* key event sequence numbers wrap too */
    checker->max_hold_ms = 10;
    checker_start_match(checker, 2);
    SIM_WAIT_UNTIL(world, 1500000, checker->sequence > (variant ? 70000U : 200000U));
    ck_assert_uint_le(checker->members[1].max_state_gap_us, BT_MS(400));
    checker_verify_convergence(checker);
}

SIM_TEST(room_mixes_udp_tcp_ipv4_and_ipv6_members) {
    invariant_checker *checker = checker_new(world, 4, 100);
    checker->messages_per_s = 5;
    for (int i = 0; i < 4; i++) {
        checker->options.url = i & 1 ? SIM_RELAY_IPV6 : SIM_RELAY_IPV4;
        checker->options.transport = i & 2 ? BATON_TCP : BATON_UDP;
        const checked_member *checked = checker_add_member(checker);
        SIM_WAIT_UNTIL(world, 500, checker_is_in_room(checked));
        ck_assert_int_eq(sim_get_status(checked->member).transport, checker->options.transport);
    }
    sim_run(world, 5000);
    checker_verify_convergence(checker);
}

SIM_TEST(low_bandwidth_member_gets_fewer_states_and_delays_no_other) {
    invariant_checker *checker = checker_new(world, 3, BATON_MAX_STATE);
    checker->noise_changes = BATON_MAX_STATE;
    checker_start_match(checker, 3);
    checked_member *limited = &checker->members[2];
    limited->member->downlink.bytes_per_s = 20000;
    limited->member->downlink.queue_bytes = 4000;
    checker->members[1].max_state_gap_us = 0;
    sim_run(world, 5000);
    ck_assert_uint_le(checker->members[1].max_state_gap_us, BT_MS(35));
    ck_assert_uint_ge(limited->seen_sequence + 30, checker->sequence);
    checker_verify_convergence(checker);
}

/* ---- Synchronised rooms ---- */

static invariant_checker *start_synchronised_match(sim_world *world, baton_transport transport,
                                                   int window) {
    invariant_checker *checker = checker_new(world, 4, 100);
    checker->options.sync = BATON_SYNC_ON;
    checker->options.sync_window = window;
    checker->options.transport = transport;
    checker->options.max_spectators = 1;
    checker->options.timeout_ms = 8000;
    checker_start_match(checker, 3);
    sim_run(world, 500);
    return checker;
}

SIM_TEST_EACH(synchronised_room_waits_for_stalled_player_and_reports_waiting_for, 6) {
    static const int windows[] = {1, 16, 32};
    const int window = windows[variant / 2];
    invariant_checker *checker =
        start_synchronised_match(world, variant % 2 ? BATON_TCP : BATON_UDP, window);
    const sim_member *master = checker->members[0].member;
    sim_member *slow = checker->members[2].member;
    checker_allow_input_drops(checker, 5000);
    sim_stall(slow, 5000);
    sim_run(world, 4900);
    ck_assert_uint_eq(bt_client_get_state_tick(master->client),
                      bt_client_get_state_tick(slow->client) + (uint32_t)window);
    ck_assert_uint_eq(bt_client_get_state_tick(checker->members[1].member->client),
                      bt_client_get_state_tick(master->client));
    ck_assert_uint_eq(sim_get_status(master).waiting_for, 1U << 2);
    ck_assert_msg(bt_client_is_master(master->client),
                  "the master was demoted while it waited for a player");
    sim_run(world, 2000);
    checker_verify_convergence(checker);
}

static void check_consecutive_tick(sim_member *member) {
    uint32_t *last = member->user;
    const uint32_t tick = bt_client_get_state_tick(member->client);
    SIM_CHECK(member->world, !*last || tick == *last + 1, "tick %u was delivered after tick %u",
              tick, *last);
    *last = tick;
}

SIM_TEST(handover_in_synchronised_room_skips_no_tick) {
    baton_options options = sim_get_default_options();
    options.sync = BATON_SYNC_ON;
    options.can_lead = true;
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    uint32_t last = 0;
    members[2]->user = &last;
    members[2]->game.on_tick = check_consecutive_tick;
    members[2]->frame_hz = 6;
    for (int i = 0; i < 20; i++) {
        ck_assert_int_eq(bt_client_hand_over(members[i % 2]->client, !(i % 2)), BATON_OK);
        sim_run(world, 510);
    }
    ck_assert_uint_gt(last, 400);
}

SIM_TEST(synchronised_room_runs_560_of_600_ticks_at_5_percent_loss) {
    world->link = (sim_link){.delay_ms = 20, .loss = 0.05};
    invariant_checker *checker = start_synchronised_match(world, BATON_UDP, 0);
    const uint32_t sequence = checker->sequence;
    sim_run(world, 10000);
    ck_assert_uint_ge(checker->sequence - sequence, 560);
}

SIM_TEST_EACH(spectator_stall_and_crash_do_not_affect_tick_rate, 2) {
    invariant_checker *checker =
        start_synchronised_match(world, variant ? BATON_TCP : BATON_UDP, 0);
    checker->options.spectate = true;
    checked_member *spectator = checker_add_member(checker);
    SIM_WAIT_UNTIL(world, 1000, spectator->seen_sequence);
    const sim_member *player = checker->members[1].member;
    const uint64_t ticks = player->ticks;
    sim_stall(spectator->member, 2000);
    sim_run(world, 2200);
    ck_assert_uint_ge(spectator->seen_sequence + 10, checker->sequence);
    spectator->may_be_removed = true;
    checker_crash_member(spectator);
    sim_run(world, 9800);
    ck_assert_uint_ge(player->ticks - ticks, 719);
    ck_assert_int_eq(sim_get_status(player).spectators, 0);
}

SIM_TEST_EACH(tcp_member_not_reading_socket_or_ticks_is_reported_and_removed, 2) {
    invariant_checker *checker = start_synchronised_match(world, BATON_TCP, 0),
                      *other = checker_new(world, 2, 8);
    other->options.room = "OTHER";
    checker_start_match(other, 2);
    checked_member *blocked = &checker->members[1];
    const sim_member *master = checker->members[0].member;
    checker->noise_changes = BATON_MAX_STATE;
    blocked->member->network_thread = blocked->may_be_removed = true;
    if (variant) sim_stall(blocked->member, 10000);
    else blocked->member->not_reading = true;
    other->members[1].max_state_gap_us = 0;
    checker_allow_input_drops(checker, 9000);
    const int64_t heap_bytes = sim_get_heap_bytes();
    sim_run(world, 7500);
    ck_assert_int_le(sim_get_heap_bytes() - heap_bytes, 65536);
    ck_assert_uint_eq(sim_get_status(master).waiting_for, 1U << 1);
    SIM_EXPECT_PLAYER_EVENT(master, 1800, BATON_EVENT_LEFT, blocked->player_id);
    ck_assert_int_eq(sim_find_event(master, BATON_EVENT_LEFT)->reason,
                     variant ? BATON_TOO_SLOW : BATON_TIMED_OUT);
    ck_assert_uint_le(other->members[1].max_state_gap_us, BT_MS(35));
    checker_verify_convergence(checker);
}

static size_t low_priority_packets;

static bool count_low_priority(sim_member *member, bool is_uplink, bt_span packet) {
    (void)member;
    low_priority_packets += is_uplink && packet.data[0] == BT_PACKET_LOW_PRIORITY_DATA;
    return true;
}

SIM_TEST_EACH(acks_are_low_priority_only_with_large_sync_window, 2) {
    baton_options options = sim_get_default_options();
    options.sync = BATON_SYNC_ON;
    options.sync_window = variant ? 16 : 2;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    world->packet_filter = count_low_priority;
    sim_run(world, 1000);
    ck_assert(variant ? low_priority_packets > 30 : low_priority_packets == 0);
}
