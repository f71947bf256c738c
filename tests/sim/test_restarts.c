/* Matches continue across a restart of the relay process. */
#include "client/core/client_internal.h"
#include "tests/sim/match_fixture.h"

#include <stdio.h>

SIM_TEST(restart_interrupts_32_full_rooms_for_at_most_500_ms) {
    enum { ROOMS = 32 };
    world->link.delay_ms = 0;
    invariant_checker *rooms[ROOMS];
    char names[ROOMS][16];
    for (int i = 0; i < ROOMS; i++) {
        rooms[i] = checker_new(world, BATON_MAX_PLAYERS, 8);
        snprintf(names[i], sizeof names[i], "R%d", i);
        rooms[i]->options.room = names[i];
        checker_add_member(rooms[i]);
    }
    sim_run(world, 200);
    for (int i = 0; i < ROOMS * (BATON_MAX_PLAYERS - 1); i++) checker_add_member(rooms[i % ROOMS]);
    sim_run(world, 600);
    for (int i = 0; i < ROOMS; i++) reset_state_gaps(rooms[i]);
    restart_relay(world, 20);
    sim_run(world, 600);
    for (int i = 0; i < world->member_count; i++) {
        const checked_member *checked = world->members[i]->user;
        SIM_CHECK(world,
                  checked->max_state_gap_us <= BT_MS(500) &&
                      checked->seen_at > world->now - BT_MS(50),
                  "member %d: state gap exceeds 500 ms, or no state in the last 50 ms", i);
    }
}

SIM_TEST_EACH(match_continues_after_downtime_longer_than_takeover_timeout, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checked_member *checked = start_match(checker, 3);
    checker_allow_input_drops(checker, 20000);
    restart_relay(world, 20000);
    sim_run(world, 1000);
    ck_assert(is_master(&checked[0]) && checked[2].seen_at > world->now - BT_MS(50));
    sim_run(world, 2000);
    checker_verify_convergence(checker);
}

SIM_TEST(restart_preserves_passwords_locks_kicks_names_spectators_and_ended_rooms) {
    baton_options options = sim_get_default_options(), ended = sim_get_default_options();
    options.password = "secret";
    options.max_spectators = 1;
    sim_member *members[3];
    sim_fill_room(world, &options, members, 3);
    baton_options spectating = options, kicked = sim_get_default_options();
    spectating.spectate = true;
    const sim_member *spectator = sim_join_and_wait(world, &spectating);
    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(members[2]->client));
    kicked.url = ticket;
    kicked.room = NULL;
    ended.room = "ENDED";
    bt_client_end(sim_host_and_wait(world, &ended)->client, NULL);
    bt_client_kick(members[0]->client, sim_get_player_id(members[2]), NULL);
    bt_client_set_locked(members[0]->client, true);
    sim_run(world, SHORT_WAIT_MS);

    for (int i = 0; i < 2; i++) sim_stall(members[i], 2000);
    restart_relay(world, 100);
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_NAME_TAKEN);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_ROOM_LOCKED);
    SIM_EXPECT_CLOSE(sim_join(world, &kicked), 500, BATON_KICKED);
    SIM_EXPECT_CLOSE(sim_join(world, &ended), 500, BATON_NO_SUCH_ROOM);
    sim_get_common(members[0])->count = 5;
    bt_client_set_locked(members[0]->client, false);
    SIM_WAIT_UNTIL(world, 2500,
                   sim_get_common(spectator)->count == 5 && !sim_get_status(spectator).locked);
    ck_assert_uint_gt(sim_get_player_id(sim_join_and_wait(world, &options)),
                      sim_get_player_id(spectator));
    options.password = "guess";
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_WRONG_PASSWORD);
}

SIM_TEST_EACH(match_continues_when_master_crashes_during_relay_downtime, MODE_COUNT) {
    invariant_checker *checker = new_checker(world, variant);
    checked_member *checked = start_match(checker, 3);
    sim_kill_relay(world->relay);
    checker_crash_member(&checked[0]);
    sim_run(world, 2000);
    const uint32_t round_sequence = checker_get_common(&checked[1])->round_sequence;
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000, checked[2].seen_epoch > checked[0].seen_epoch);
    ck_assert(is_master(&checked[1]) != is_master(&checked[2])); /* whichever resumed first */
    ck_assert_uint_eq(checker_get_common(&checked[2])->round_sequence, round_sequence);
}

SIM_TEST(corrupt_record_ends_only_its_room) {
    invariant_checker *intact = new_checker(world, 0);
    start_match(intact, 2);
    baton_options options = sim_get_default_options();
    options.room = "DAMAGED";
    sim_member *host = sim_host_and_wait(world, &options);
    sim_kill_relay(world->relay);
    const sim_record *record = &world->relay->records[1];
    record->data[record->size / 2] ^= 1;
    sim_start_relay(world->relay);
    ck_assert_uint_eq(world->relay->rejected_record_count, 1);
    SIM_EXPECT_CLOSE(host, 1000, BATON_ROOM_ENDED);
    checker_verify_convergence(intact);
}

SIM_TEST(restore_rejects_truncated_expired_and_foreign_records) {
    const baton_options options = sim_get_default_options();
    sim_host_and_wait(world, &options);
    bt_relay *other = sim_add_relay(world)->core;
    const sim_record *intact = &world->relay->records[0];
    const bt_span record = {intact->data, intact->size};
    ck_assert_int_eq(bt_relay_restore(other, record, 0, world->now), BATON_WRONG_KEY);
    for (size_t size = 0; size < record.size; size++)
        ck_assert_int_eq(bt_relay_restore(other, (bt_span){record.data, size}, 0, world->now),
                         BATON_PROTOCOL_ERROR);
    restart_relay(world, TIMEOUT_MS + 1000);
    ck_assert(world->relay->rejected_record_count == 1 &&
              !bt_relay_get_stats(world->relay->core)->rooms);
}

SIM_TEST(resume_fails_when_relay_key_changes) {
    const baton_options options = sim_get_default_options();
    sim_member *host = sim_host_and_wait(world, &options);
    world->relay->secret_key[5] ^= 1;
    restart_relay(world, 0);
    SIM_EXPECT_CLOSE(host, TIMEOUT_MS + 2000, BATON_WRONG_KEY);
    ck_assert_uint_eq(world->relay->log_event_counts[BT_LOG_EVENT_REFUSED], 0);
}

SIM_TEST(resume_cannot_raise_player_ids_of_room_that_was_never_restored) {
    baton_options options = sim_get_default_options();
    options.transport = BATON_TCP;
    sim_member *members[2];
    sim_fill_room(world, &options, members, 2);
    bt_roster *reported = &members[1]->client->membership.roster;
    reported->revision += 1000;
    reported->members[0].player_id += 1000;
    sim_reset_tcp(members[1]);
    SIM_WAIT_UNTIL(world, 3000, bt_relay_get_stats(world->relay->core)->resumes == 1);
    ck_assert_uint_eq(sim_get_player_id(sim_join_and_wait(world, &options)),
                      sim_get_player_id(members[1]) + 1);
}
