/* Matches continue across a drain, the loss of a relay or of the store, and partitions. */
#include "tests/sim/cluster_fixture.h"

#include <stdio.h>

static void assert_all_receive_states(invariant_checker *checker, uint32_t max_gap_ms) {
    for (int i = 0; i < checker->member_count; i++) {
        const checked_member *checked = &checker->members[i];
        SIM_CHECK(checker->world,
                  is_receiving_states(checked) && checked->max_state_gap_us <= BT_MS(max_gap_ms) &&
                      !sim_find_event(checked->member, BATON_EVENT_LEFT),
                  "member %d: dropped, or a state gap of %u ms exceeds %u ms",
                  checked->member->index, (unsigned)(checked->max_state_gap_us / 1000), max_gap_ms);
    }
}

/* ---- The three events, with 32 full rooms ---- */

enum { FULL_ROOMS = 32 };
typedef enum event { DRAIN, KILL, STORE_FAULTS, EVENT_COUNT } event;

static void play_store_faults(sim_cluster *cluster) {
    sim_store_copy(cluster, 0, 1);
    sim_store_set_down(cluster, 0, true);
    sim_run(cluster->world, 300);
    sim_store_fail_over(cluster, 1);
    sim_run(cluster->world, 600);
    sim_store_flush(cluster, 1);
    SIM_WAIT_UNTIL(cluster->world, 600, cluster->servers[1].entry_count == FULL_ROOMS + RELAYS);
}

SIM_TEST_EACH(gap_between_states_in_32_full_rooms_stays_within_its_limit, EVENT_COUNT) {
    static const uint32_t max_gaps_ms[] = {[DRAIN] = 500, [KILL] = 5000, [STORE_FAULTS] = 100};
    sim_cluster *cluster = sim_cluster_new(world, 1);
    invariant_checker *rooms[FULL_ROOMS];
    char names[FULL_ROOMS][16];
    world->link.delay_ms = 25;
    for (int i = 0; i < FULL_ROOMS; i++) {
        rooms[i] = checker_new(world, BATON_MAX_PLAYERS, 8);
        snprintf(names[i], sizeof names[i], "R%d", i);
        rooms[i]->options.room = names[i];
        rooms[i]->presses_per_s = 1;
        checker_add_member(rooms[i]);
    }
    sim_run(world, 250);
    for (int i = 0; i < FULL_ROOMS * (BATON_MAX_PLAYERS - 1); i++)
        checker_add_member(rooms[i % FULL_ROOMS]);
    while (world->relay_count < RELAYS) sim_add_relay(world);
    sim_run(world, 700);
    for (int i = 0; i < FULL_ROOMS; i++) reset_state_gaps(rooms[i]);

    if (variant == DRAIN) bt_relay_set_draining(world->relay->core, true);
    else if (variant == KILL) destroy_relay(world->relay);
    else play_store_faults(cluster);
    if (variant != STORE_FAULTS)
        SIM_WAIT_UNTIL(world, ADOPTION_MS,
                       count_rooms(world, 1) + count_rooms(world, 2) == FULL_ROOMS);
    sim_run(world, 500);
    for (int i = 0; i < FULL_ROOMS; i++) assert_all_receive_states(rooms[i], max_gaps_ms[variant]);
    if (variant == DRAIN)
        ck_assert(count_rooms(world, 1) > FULL_ROOMS / 3 && count_rooms(world, 2) > FULL_ROOMS / 3);
}

/* ---- Drain ---- */

SIM_TEST_EACH(rolling_restart_interrupts_nobody, MODE_COUNT) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, variant);
    const checked_member *checked = start_match(checker, 4);
    for (int i = 0; i < 2 * RELAYS; i++) {
        sim_relay *relay = &world->relays[i % RELAYS];
        bt_relay_set_draining(relay->core, true);
        SIM_WAIT_UNTIL(
            world, 2000,
            !bt_cluster_is_drain_in_progress(cluster->links[i % RELAYS].layer, world->now));
        ck_assert_uint_eq(count_rooms(world, i % RELAYS) + relay->record_count, 0);
        sim_kill_relay(relay);
        sim_start_relay(relay);
    }
    assert_all_receive_states(checker, 500);
    for (int i = 0; i < 4; i++)
        ck_assert(!sim_find_event(checked[i].member, BATON_EVENT_INTERRUPTED));
    checker_verify_convergence(checker);
}

SIM_TEST(drain_without_a_target_or_with_a_slow_store_never_stalls_a_room) {
    sim_cluster *cluster = sim_cluster_new(world, 1);
    invariant_checker *checker = new_checker(world, 0);
    start_match(checker, 3);
    bt_relay_set_draining(world->relay->core, true);
    sim_run(world, 100);
    ck_assert(!bt_cluster_is_drain_in_progress(cluster->links[0].layer, world->now));
    cluster->links[0].delay_us = BT_MS(300);
    sim_add_relay(world);
    SIM_WAIT_UNTIL(world, 5000, find_owner(world, SIM_ROOM) == 1);
    sim_run(world, 500);
    assert_all_receive_states(checker, 200);
}

/* ---- A lost relay ---- */

SIM_TEST_EACH(match_outlives_two_relays_in_turn, MODE_COUNT) {
    sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, variant);
    const checked_member *checked = start_match(checker, 4);
    checker_allow_input_drops(checker, 2 * ADOPTION_MS);
    for (int i = 0; i < 2; i++) {
        destroy_relay(&world->relays[find_owner(world, SIM_ROOM)]);
        sim_run(world, ADOPTION_MS);
        assert_all_receive_states(checker, ADOPTION_MS);
    }
    ck_assert(is_master(&checked[0]));
    checker_verify_convergence(checker);
}

SIM_TEST_EACH(restarted_relay_keeps_its_room_with_or_without_local_records, 3) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, 0);
    start_match(checker, 3);
    if (variant == 1) sim_discard_records(world->relay);
    if (variant == 2) sim_store_set_down(cluster, 0, true);
    restart_relay(world, 20);
    sim_run(world, 1000);
    assert_all_receive_states(checker, 500);
    ck_assert_int_eq(find_owner(world, SIM_ROOM), 0);
}

SIM_TEST(relay_that_returns_with_an_adopted_room_yields_it) {
    sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, 0);
    start_match(checker, 3);
    checker_allow_input_drops(checker, ADOPTION_MS);
    restart_relay(world, ADOPTION_MS);
    const checked_member *joiner = checker_add_member(checker);
    joiner->checker->members[3].may_be_refused = true;
    SIM_EXPECT_CLOSE(joiner->member, 3000, BATON_ALREADY_STARTED);
    ck_assert_int_gt(find_owner(world, SIM_ROOM), 0);
    ck_assert_uint_eq(world->relay->record_count, 0);
}

/* Members whose bit is set in `variant` survive with the relay's loss. */
SIM_TEST_EACH(adoption_needs_a_majority_or_half_with_the_master, 16) {
    sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, 0);
    checker->options.timeout_ms = 8000;
    checked_member *checked = start_match(checker, 4);
    checker_allow_input_drops(checker, 20000);
    destroy_relay(world->relay);
    int survivor_count = 0;
    for (int i = 0; i < 4; i++) {
        checked[i].may_be_removed = true;
        if (variant >> i & 1) survivor_count++;
        else checker_crash_member(&checked[i]);
    }
    const bool is_adopted = 2 * survivor_count + (variant & 1) > 4;
    sim_run(world, 7000);
    ck_assert_int_eq(get_owner_mask(world, SIM_ROOM) != 0, is_adopted);
    for (int i = 0; i < 4; i++) {
        if (!(variant >> i & 1)) continue;
        if (is_adopted) ck_assert(is_receiving_states(&checked[i]));
        else SIM_EXPECT_CLOSE(checked[i].member, 1500, BATON_TIMED_OUT);
    }
    if (is_adopted) return;
    sim_run(world, 2 * BT_LEASE_MS);
    const baton_options options = get_options_via(1, SIM_ROOM);
    sim_host_and_wait(world, &options);
}

SIM_TEST(members_that_reach_different_relays_meet_at_one) {
    sim_cluster_new(world, SIM_MAX_RELAYS);
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 4);
    checker_allow_input_drops(checker, 20000);
    for (int i = 0; i < 4; i++) checked[i].member->unreachable_relays = i % 2 ? 1 << 1 : 1 << 2;
    checked[0].member->unreachable_relays = 0;
    destroy_relay(world->relay);
    SIM_WAIT_UNTIL(world, 3 * ADOPTION_MS, find_owner(world, SIM_ROOM) != NO_RELAY);
    for (int i = 0; i < 4; i++) checked[i].member->unreachable_relays = 0;
    checker_verify_convergence(checker);
}

/* The store has missed a join, a kick, a start and a migration. With large tokens, members get
 * checkpoints without the record. In variant 2 the store has lost the room altogether. */
SIM_TEST_EACH(adopter_continues_from_changes_that_the_store_missed, 3) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    static const uint8_t token[BATON_MAX_TOKEN];
    const bool has_large_record = variant == 1;
    const int count = has_large_record ? BATON_MAX_PLAYERS : 4;
    baton_options options = sim_get_default_options();
    options.can_lead = options.manual_start = true;
    options.max_players = BATON_MAX_PLAYERS;
    options.token = token;
    options.token_size = has_large_record ? sizeof token : 1;
    sim_member *members[BATON_MAX_PLAYERS];
    sim_fill_room(world, &options, members, count);

    cluster->links[0].is_partitioned = true;
    const sim_member *late = has_large_record ? members[3] : sim_join_and_wait(world, &options);
    if (!has_large_record) bt_client_kick(members[0]->client, sim_get_player_id(members[2]), NULL);
    bt_client_start(members[0]->client);
    bt_client_hand_over(members[0]->client, 1);
    SIM_WAIT_UNTIL(world, JOIN_MS, bt_client_is_master(members[1]->client));
    sim_get_common(members[1])->count = 7;
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_common(late)->count == 7);
    const size_t event_count = sim_count_events(late, BATON_EVENT_JOINED);
    destroy_relay(world->relay);
    if (variant == 2) sim_store_flush(cluster, 0);

    sim_run(world, ADOPTION_MS);
    sim_member *master = members[!has_large_record];
    ck_assert(bt_client_is_master(master->client) && sim_get_common(master)->count == 7);
    sim_get_common(master)->count = 8;
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_common(late)->count == 8);
    ck_assert_int_eq(sim_get_status(late).phase, BATON_PLAYING);
    ck_assert_int_eq(sim_get_status(late).players, count);
    ck_assert_uint_eq(sim_count_events(late, BATON_EVENT_JOINED), event_count);
    ck_assert_uint_eq(sim_count_events(late, BATON_EVENT_STARTED), 1);
}

/* ---- The store and partitions ---- */

SIM_TEST_EACH(match_resumes_and_migrates_while_the_store_is_down, MODE_COUNT) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, variant);
    checked_member *checked = start_match(checker, 4);
    checker_allow_input_drops(checker, 20000);
    sim_store_set_down(cluster, 0, true);
    checked[2].member->unreachable_relays = 1; /* the other relays cannot help it */
    sim_run(world, 4000);
    checked[2].member->unreachable_relays = 0;
    checker_crash_member(&checked[0]);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 2000, is_master(&checked[1]));
    checker_rejoin_member(&checked[0]);
    checker_verify_convergence(checker);
}

SIM_TEST(relay_that_loses_only_the_store_keeps_its_room) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, 0);
    checked_member *checked = start_match(checker, 4);
    checker_allow_input_drops(checker, 60000);
    cluster->links[0].is_partitioned = true;
    sim_run(world, TIMEOUT_MS + 5000);
    checked[3].member->unreachable_relays = 1;
    sim_run(world, 8000);
    checked[3].member->unreachable_relays = 0;
    SIM_WAIT_UNTIL(world, 4000, is_receiving_states(&checked[3]));
    cluster->links[0].is_partitioned = false;
    checker_verify_convergence(checker);
    ck_assert_int_eq(find_owner(world, SIM_ROOM), 0);
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(100));
}

/* TCP delivers the members' old packets when the partition ends, which count as votes. The variant
 * sets how long before that the old owner reaches the store again. */
SIM_TEST_EACH(old_owner_yields_although_delayed_packets_give_it_a_majority, 8) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    invariant_checker *checker = new_checker(world, 1);
    checked_member *checked = start_match(checker, 2);
    checker_allow_input_drops(checker, TIMEOUT_MS);
    cluster->links[0].is_partitioned = true;
    for (int i = 0; i < 2; i++) checked[i].member->unreachable_relays = 1;
    sim_run(world, ADOPTION_MS);
    cluster->links[0].is_partitioned = false;
    sim_run(world, (uint32_t)variant * 250);
    for (int i = 0; i < 2; i++) checked[i].member->unreachable_relays = 0;
    SIM_WAIT_UNTIL(world, 15000, find_owner(world, SIM_ROOM) > 0);
    checker_verify_convergence(checker);
}

/* The majority's relay and master fail together. The minority returns during the adoption, with a
 * later generation than the majority's. */
SIM_TEST(minority_never_supplies_the_state_of_an_adopted_room) {
    enum { MEMBERS = 7, MINORITY = 2 };
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    options.max_players = MEMBERS;
    sim_member *members[MEMBERS];
    sim_start_match(world, &options, members, MEMBERS);
    cluster->links[0].is_partitioned = true;
    for (int i = 0; i < MEMBERS; i++) members[i]->unreachable_relays = i < MINORITY ? ~1U : 1;
    for (int i = 0; i < 3; i++) {
        sim_run(world, 1500);
        bt_client_hand_over(members[i % 2]->client, (i + 1) % 2);
    }
    SIM_WAIT_UNTIL(world, ADOPTION_MS, bt_client_is_master(members[MINORITY]->client));
    sim_get_common(members[MINORITY])->count = 2;
    sim_get_common(members[1])->count = 1;
    sim_run(world, SHORT_WAIT_MS);

    const int owner = count_rooms(world, 1) ? 1 : 2;
    sim_crash(members[MINORITY]);
    destroy_relay(&world->relays[owner]);
    SIM_WAIT_UNTIL(world, ADOPTION_MS, count_rooms(world, 3 - owner));
    destroy_relay(world->relay);
    for (int i = 0; i < MEMBERS; i++) members[i]->unreachable_relays = 0;
    sim_run(world, TAKEOVER_MS + ADOPTION_MS);
    for (int i = 0; i < MEMBERS; i++)
        if (i != MINORITY) ck_assert_uint_eq(sim_get_common(members[i])->count, 2);
}

/* Relay 0 and server 0 are on one side, with two of five members, and the rest on the other. Bit 0
 * of the variant puts the master in the minority, bit 1 makes the minority migrate too, and bit 2
 * lets the minority's server survive. */
SIM_TEST_EACH(majority_keeps_its_progress_when_two_primaries_merge, 8) {
    enum { MEMBERS = 5 };
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    baton_options options = sim_get_default_options();
    options.can_lead = true;
    options.max_players = MEMBERS;
    sim_member *members[MEMBERS];
    sim_start_match(world, &options, members, MEMBERS);
    sim_member **minority = members + (variant & 1 ? 0 : 3),
               **majority = members + (variant & 1 ? 2 : 0);
    sim_store_copy(cluster, 0, 1);
    for (int i = 1; i < RELAYS; i++) cluster->links[i].server_index = 1;
    for (int i = 0; i < 2; i++) minority[i]->unreachable_relays = ~1U;
    for (int i = 0; i < 3; i++) majority[i]->unreachable_relays = 1;
    for (int i = 0; i < (variant & 2 ? 3 : 0); i++) {
        sim_run(world, 1500);
        bt_client_hand_over(minority[i % 2]->client, sim_get_slot(minority[(i + 1) % 2]));
    }
    sim_run(world, ADOPTION_MS + TAKEOVER_MS);
    sim_member *master = NULL;
    for (int i = 0; i < 3; i++)
        if (bt_client_is_master(majority[i]->client)) master = majority[i];
    ck_assert(master && find_owner(world, SIM_ROOM) == NO_RELAY);
    for (int i = 0; i < 2; i++) sim_get_common(minority[i])->count = 1;
    sim_get_common(master)->count = 2;
    sim_run(world, SHORT_WAIT_MS);

    sim_store_fail_over(cluster, variant & 4 ? 0 : 1);
    for (int i = 0; i < MEMBERS; i++) members[i]->unreachable_relays = 0;
    sim_run(world, 5000);
    ck_assert_int_gt(find_owner(world, SIM_ROOM), 0);
    for (int i = 0; i < MEMBERS; i++) {
        const baton_status status = sim_get_status(members[i]);
        ck_assert(!members[i]->closed && !status.interrupted && status.players == MEMBERS);
        ck_assert_uint_eq(status.master_id, sim_get_player_id(master));
        ck_assert_uint_eq(sim_get_common(members[i])->count, 2);
    }
}

/* A resume holds the player's private row and the room's checkpoint. */
SIM_TEST_EACH(player_with_largest_private_block_follows_its_room, 2) {
    enum { PRIVATE_BYTES = 8150 };
    static const baton_var vars[] = {{"bytes", BATON_BYTES, 0, PRIVATE_BYTES, 0, NULL}, BATON_END};
    sim_cluster_new(world, 2);
    baton_options options = get_options_via(0, SIM_ROOM);
    options.max_players = 2;
    options.large_state = true;
    options.private_player = (baton_block){PRIVATE_BYTES, vars};
    char value[BATON_MAX_PROPERTY_VALUE + 1] = "";
    memset(value, 'v', BATON_MAX_PROPERTY_VALUE);
    const baton_property properties[] = {{"a", value}, {"b", value}, {"c", value}, {0}};
    const baton_extra_options extra = {sizeof extra, .player_properties = properties};
    options.extra = &extra; /* to enlarge the checkpoint */
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    sim_run(world, 2000);
    const int owner = find_owner(world, SIM_ROOM);
    if (variant == DRAIN) bt_relay_set_draining(world->relays[owner].core, true);
    else destroy_relay(&world->relays[owner]);
    SIM_WAIT_UNTIL(world, 2 * ADOPTION_MS,
                   bt_relay_get_stats(world->relays[!owner].core)->resumes >= 2);
    ck_assert(!members[0]->closed && !members[1]->closed);
}
