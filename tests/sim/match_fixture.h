/* Fixture for the tests of promise 5: a checked match on each transport and in each room mode. */
#ifndef TESTS_MATCH_FIXTURE_H
#define TESTS_MATCH_FIXTURE_H

#include "tests/sim/invariant_checker.h"

enum { TAKEOVER_MS = 3000, TIMEOUT_MS = 30000, SHORT_WAIT_MS = 300 };

/* Bit 0 of a mode selects TCP, and bit 1 a synchronised room. */
enum { MODE_COUNT = 4 };

static inline invariant_checker *new_checker(sim_world *world, int mode) {
    invariant_checker *checker = checker_new(world, 4, 100);
    checker->options.transport = mode & 1 ? BATON_TCP : BATON_UDP;
    checker->options.sync = mode & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    checker->messages_per_s = 2;
    return checker;
}

static inline void reset_state_gaps(invariant_checker *checker) {
    for (int i = 0; i < checker->member_count; i++) checker->members[i].max_state_gap_us = 0;
}

static inline checked_member *start_match(invariant_checker *checker, int player_count) {
    checker_start_match(checker, player_count);
    sim_run(checker->world, 500);
    reset_state_gaps(checker);
    return checker->members;
}

static inline bool is_master(const checked_member *checked) {
    return bt_client_is_master(checked->member->client);
}

static inline void restart_relay(sim_world *world, uint32_t downtime_ms) {
    sim_kill_relay(world->relay);
    sim_run(world, downtime_ms);
    sim_start_relay(world->relay);
}

#endif
