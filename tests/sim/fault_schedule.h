/* One seed's rooms, members and pending recoveries, for test_schedules.c. */
#ifndef TESTS_FAULT_SCHEDULE_H
#define TESTS_FAULT_SCHEDULE_H

#include "tests/sim/invariant_checker.h"

enum {
    MAX_FAULTS = 16,
    MAX_RECOVERIES = 4 * MAX_FAULTS,
    RECOVERY_MS = 3500,  /* time to reconnect after a fault, over any link generated here */
    PATH_PROBE_MS = 1500 /* to detect that large datagrams are lost */
};

typedef struct fault_schedule fault_schedule;

typedef struct recovery {
    bt_time at;
    void (*apply)(fault_schedule *schedule, checked_member *checked);
    checked_member *checked;
} recovery;

struct fault_schedule {
    sim_world *world;
    invariant_checker *room, *other_room;
    checked_member *survivor; /* has can_lead and is never removed, so the room must survive */
    uint32_t timeout_ms;
    double tcp_probability, max_loss;
    bool has_long_routes, has_size_limit;
    int round_change_count;
    checker_interval outages[CHECKER_MAX_MEMBERS]; /* each member's latest continuous outage */
    recovery recoveries[MAX_RECOVERIES];
    int recovery_count;
    int64_t heap_before;
    uint32_t large_noise_bytes; /* of all rooms with a large state */
};

static inline uint32_t pick_below(fault_schedule *schedule, uint32_t bound) {
    return random_below(&schedule->world->seed, bound);
}

static inline bool pick_bool(fault_schedule *schedule, double probability) {
    return random_chance(&schedule->world->seed, probability);
}

#define PICK_ONE(schedule, ...)                                                                    \
    ((const uint32_t[]){                                                                           \
        __VA_ARGS__})[pick_below(schedule, COUNT_OF(((const uint32_t[]){__VA_ARGS__})))]

invariant_checker *schedule_create_room(fault_schedule *schedule, const char *name,
                                        int max_players);
checked_member *schedule_add_member(fault_schedule *schedule, invariant_checker *room,
                                    bool can_lead, bool spectate);
/* Picks the member's links, frame rate, tick cost and clock drift. */
void schedule_randomize_member(fault_schedule *schedule, const checked_member *checked);

/* Makes schedule_run_until call `apply` after `ms`. */
void schedule_add_recovery(fault_schedule *schedule, uint32_t ms,
                           void (*apply)(fault_schedule *, checked_member *),
                           checked_member *checked);
void schedule_run_until(fault_schedule *schedule, bt_time until);
void schedule_trace_command(const fault_schedule *schedule, const char *call,
                            const checked_member *checked, baton_result result);

#endif
