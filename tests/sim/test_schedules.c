/* Random fault schedules, run under the invariant checker.
 *
 * SEEDS and FIRST select the seeds; `make soak` runs many. */
#include "tests/sim/faults.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEFAULT_SEED_COUNT = 150,
    LARGE_CATCH_UP_MS = 10000, /* for a sync window of 16 KiB keyframes under loss */
    MEMBER_MAX_BYTES = 700000, /* client and session together */
    MEMBER_MAX_STATES = 400,   /* in addition, for a large state: histories, view and buffers */
    RELAY_MAX_BYTES = 2000000
};

static void check_memory(sim_world *world) {
    const fault_schedule *schedule = world->user;
    const int64_t bytes = sim_get_heap_bytes() - schedule->heap_before;
    const int64_t member_bytes =
        MEMBER_MAX_BYTES + (int64_t)MEMBER_MAX_STATES * schedule->large_noise_bytes;
    SIM_CHECK(world, bytes < RELAY_MAX_BYTES + world->member_count * member_bytes,
              "promise 8: %" PRId64 " bytes are in use", bytes);
}

static void wait_until_joined(const checked_member *checked) {
    SIM_WAIT_UNTIL(checked->checker->world, 10000, checker_is_in_room(checked));
}

static void populate_rooms(fault_schedule *schedule) {
    const int players = (int)PICK_ONE(schedule, 1, 2, 2, 2, 3, 3, 3, 4, 4, 6);
    schedule->room =
        schedule_create_room(schedule, SIM_ROOM, players + (int)PICK_ONE(schedule, 0, 1, 1, 2, 10));
    const bool allows_migration = pick_bool(schedule, 0.9);
    const bool dedicated = schedule->room->options.dedicated =
        players > 1 && pick_bool(schedule, 0.15);
    const int survivor =
        allows_migration ? dedicated + (int)pick_below(schedule, (uint32_t)(players - dedicated))
                         : 0;
    wait_until_joined(schedule_add_member(schedule, schedule->room, allows_migration, false));
    for (int i = 1; i < players; i++)
        schedule_add_member(schedule, schedule->room, i == survivor || pick_bool(schedule, 0.7),
                            false);
    for (int i = 1; i < players; i++) wait_until_joined(&schedule->room->members[i]);
    schedule->survivor = &schedule->room->members[survivor];

    if (!pick_bool(schedule, 0.1)) return;
    schedule->other_room = schedule_create_room(schedule, "OTHER", 2);
    for (int i = 0; i < 2; i++)
        wait_until_joined(schedule_add_member(schedule, schedule->other_room, true, false));
}

static void inject_faults(fault_schedule *schedule) {
    const uint32_t max_interval_ms = PICK_ONE(schedule, 30, 150, 500, 1200, 2500);
    for (uint32_t remaining = 1 + pick_below(schedule, MAX_FAULTS); remaining > 0; remaining--) {
        schedule_run_until(schedule,
                           schedule->world->now + pick_below(schedule, max_interval_ms * 1000));
        checked_member *checked =
            &schedule->room->members[pick_below(schedule, (uint32_t)schedule->room->member_count)];
        checked_member *master = checker_find_master(schedule->room);
        if (master && pick_bool(schedule, 0.3)) checked = master;
        if (checker_is_in_room(checked)) faults_inject_random(schedule, checked);
    }
    bt_time recovered_at = schedule->world->now + BT_MS(300);
    for (int i = 0; i < schedule->recovery_count; i++)
        recovered_at = bt_max_u64(recovered_at, schedule->recoveries[i].at);
    for (int i = 0; i < schedule->room->member_count; i++)
        recovered_at = bt_max_u64(recovered_at, schedule->room->members[i].member->stalled_until);
    for (int i = 0; i < schedule->room->member_count; i++)
        recovered_at = bt_max_u64(recovered_at, schedule->room->members[i].last_outage_end);
    schedule_run_until(schedule, recovered_at);
    schedule->room->master_writes = true;
    /* A member that disappeared without closing stays in the roster until timeout_ms. */
    for (int i = 0; i < schedule->room->member_count; i++)
        if (schedule->room->members[i].may_be_removed)
            schedule->room->convergence_timeout_ms = schedule->timeout_ms + 4000;
    /* Each step of a recovery takes round trips, and each key event takes a tick. */
    const bool resends_ticks =
        schedule->room->options.sync == BATON_SYNC_ON && schedule->max_loss > 0;
    if (schedule->has_long_routes || schedule->room->options.tick_rate < 10 || resends_ticks)
        schedule->room->convergence_timeout_ms += 4000;
    /* A path's size limit shows only in the first large packet, and a message crosses two paths. */
    if (schedule->has_size_limit) schedule->room->convergence_timeout_ms += 2 * PATH_PROBE_MS;
    if (schedule->room->options.large_state)
        schedule->room->convergence_timeout_ms += LARGE_CATCH_UP_MS;
}

static bool are_all_closed(const invariant_checker *room) {
    for (int i = 0; i < room->member_count; i++)
        if (checker_is_in_room(&room->members[i])) return false;
    return true;
}

/* The master writes a final state and ends the room, while some members have an outage. Every
 * member must close with that state and the text. */
static void end_room(fault_schedule *schedule, invariant_checker *room) {
    checker_verify_convergence(room);
    checked_member *master = checker_find_master(room);
    bool present[CHECKER_MAX_MEMBERS] = {false};
    for (int i = 0; i < room->member_count; i++) {
        present[i] = checker_is_in_room(&room->members[i]) && !room->members[i].is_leaving;
        room->members[i].may_be_removed = true;
    }
    master->member->uplink.max_datagram_bytes = 0; /* its last keyframe could cause a takeover */
    checker_write_state(master, false);
    const uint32_t final_sequence = master->seen_sequence;
    const uint32_t outage_ms = pick_below(schedule, schedule->timeout_ms - RECOVERY_MS);
    for (checked_member *checked = room->members; checked < room->members + room->member_count;
         checked++) {
        if (checked == master || !present[checked->index] || !pick_bool(schedule, 0.3)) continue;
        const uint32_t directions = PICK_ONE(schedule, 1, 2, 3);
        checked->member->uplink.is_partitioned = directions & 1;
        checked->member->downlink.is_partitioned = directions & 2;
        schedule_add_recovery(schedule, outage_ms, faults_end_partition, checked);
    }
    schedule_trace_command(schedule, "end", master,
                           bt_client_end(master->member->client, CHECKER_SECRET));
    schedule_run_until(schedule, schedule->world->now + BT_MS(outage_ms));
    SIM_WAIT_UNTIL(room->world, 10000 + (room->options.large_state ? LARGE_CATCH_UP_MS : 0),
                   are_all_closed(room));
    for (int i = 0; i < room->member_count; i++) {
        const checked_member *checked = &room->members[i];
        if (!present[i]) continue;
        CHECKER_ASSERT(checked, bt_client_get_result(checked->member->client) == BATON_ROOM_ENDED,
                       "expected BATON_ROOM_ENDED, got: %s",
                       bt_client_get_error(checked->member->client));
        const char *text = sim_find_event(checked->member, BATON_EVENT_CLOSED)->text;
        CHECKER_ASSERT(checked, !strcmp(text, CHECKER_SECRET), "promise 1: closed with text \"%s\"",
                       text);
        const uint32_t read_tick = checked->continuity.read_tick,
                       final_tick = bt_client_get_state_tick(checked->member->client);
        CHECKER_ASSERT(checked, checked == master || !read_tick || read_tick == final_tick,
                       "promise 1: closed after tick %u, expected final tick %u", read_tick,
                       final_tick);
        /* The checker has verified the state's content on receipt. */
        const uint32_t sequence = checker_get_common(checked)->sequence;
        CHECKER_ASSERT(checked, sequence >= final_sequence && sequence == master->seen_sequence,
                       "promise 1: closed with sequence %u, expected final sequence %u", sequence,
                       master->seen_sequence);
    }
}

static void run_seed(uint64_t seed) {
    char repro_hint[96];
    snprintf(repro_hint, sizeof repro_hint,
             "repeat with: SIM_TRACE=1 make soak FIRST=%" PRIu64 " SEEDS=1", seed);
    fault_schedule schedule = {.heap_before = sim_get_heap_bytes()};
    sim_world *world = schedule.world = sim_new(seed);
    world->repro_hint = repro_hint;
    world->user = &schedule;
    world->after_step = check_memory;
    schedule.timeout_ms = PICK_ONE(&schedule, 5200, 5200, 7000);
    schedule.tcp_probability = PICK_ONE(&schedule, 0, 0, 1, 2) / 2.0;
    schedule.has_long_routes = pick_bool(&schedule, 0.15);
    schedule.max_loss =
        (schedule.has_long_routes ? PICK_ONE(&schedule, 0, 5) : PICK_ONE(&schedule, 0, 5, 20)) /
        100.0;

    populate_rooms(&schedule);
    inject_faults(&schedule);
    end_room(&schedule, schedule.room);
    if (schedule.other_room) end_room(&schedule, schedule.other_room);

    const bt_relay_stats *stats = bt_relay_get_stats(world->relay->core);
    SIM_WAIT_UNTIL(world, 20000, !stats->rooms && !stats->sessions && !stats->handshakes);
    SIM_CHECK(world, !world->relay->record_count, "record_count is not 0 after all rooms ended");
    const int64_t heap_before_free = sim_get_heap_bytes();
    sim_free(world);
    if (sim_get_heap_bytes() != schedule.heap_before)
        ck_abort_msg("promise 8: of %" PRId64 " bytes, %" PRId64 " were never freed (%s)",
                     heap_before_free - schedule.heap_before,
                     sim_get_heap_bytes() - schedule.heap_before, repro_hint);
}

TEST(invariants_hold_on_random_fault_schedules) {
    const uint64_t first = sim_get_env_number("FIRST", 1),
                   count = sim_get_env_number("SEEDS", DEFAULT_SEED_COUNT);
    for (uint64_t seed = first; seed < first + count; seed++) run_seed(seed);
}
