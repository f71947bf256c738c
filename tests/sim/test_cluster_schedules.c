/* Random schedules of drains, relay failures, store failures and partitions, under the invariant
 * checker. FIRST and SEEDS select the seeds. */
#include "tests/sim/cluster_fixture.h"

enum { DEFAULT_SEEDS = 60, FAULTS_PER_SCHEDULE = 8, FAULT_MAX_MS = 3000, RECOVERY_MS = 15000 };

typedef enum fault {
    DRAIN,
    KILL,
    DESTROY,
    RESTART,
    STORE_LINK,
    STORE_DOWN,
    STORE_FLUSH,
    STORE_ROLLBACK,
    MEMBER_PARTITION,
    OWNER_ISOLATION,
    FAULT_KINDS
} fault;

typedef struct schedule {
    sim_world *world;
    sim_cluster *cluster;
    invariant_checker *checker;
    size_t primary_index;
} schedule;

static uint32_t draw_below(const schedule *s, uint32_t bound) {
    return random_below(&s->world->seed, bound);
}

static void restart_stopped_relays(const schedule *s) {
    for (int i = 0; i < RELAYS; i++) {
        if (s->world->relays[i].core) bt_relay_set_draining(s->world->relays[i].core, false);
        else sim_start_relay(&s->world->relays[i]);
    }
}

static void apply_fault(schedule *s, fault kind) {
    const int owner = find_owner(s->world, SIM_ROOM);
    const int index = owner != NO_RELAY && draw_below(s, 3) ? owner : (int)draw_below(s, RELAYS);
    sim_relay *relay = &s->world->relays[index];
    sim_store_link *link = &s->cluster->links[index];
    invariant_checker *checker = s->checker;
    sim_trace(s->world, "fault %d at relay %d", kind, index);
    switch (kind) {
    case DRAIN:
        if (relay->core) bt_relay_set_draining(relay->core, true);
        break;
    case KILL: sim_kill_relay(relay); break;
    case DESTROY: destroy_relay(relay); break;
    case RESTART: restart_stopped_relays(s); break;
    case STORE_LINK: link->is_partitioned = !link->is_partitioned; break;
    case STORE_DOWN:
        sim_store_set_down(s->cluster, s->primary_index,
                           !s->cluster->servers[s->primary_index].is_down);
        break;
    case STORE_FLUSH: sim_store_flush(s->cluster, s->primary_index); break;
    case STORE_ROLLBACK:
        s->primary_index = !s->primary_index; /* a replica as of the previous failover */
        sim_store_fail_over(s->cluster, s->primary_index);
        break;
    case MEMBER_PARTITION:
        checker->members[draw_below(s, (uint32_t)checker->member_count)]
            .member->unreachable_relays = draw_below(s, 1 << RELAYS);
        break;
    case OWNER_ISOLATION:
        link->is_partitioned = true;
        for (int i = 0; i < checker->member_count; i++)
            checker->members[i].member->unreachable_relays = 1U << index;
        break;
    case FAULT_KINDS: break;
    }
}

static void end_faults(const schedule *s) {
    restart_stopped_relays(s);
    sim_store_set_down(s->cluster, s->primary_index, false);
    for (int i = 0; i < RELAYS; i++) s->cluster->links[i].is_partitioned = false;
    for (int i = 0; i < s->checker->member_count; i++)
        s->checker->members[i].member->unreachable_relays = 0;
}

static void run_schedule(uint64_t seed) {
    sim_world *world = sim_new(seed);
    world->repro_hint = "rerun with FIRST=seed SEEDS=1 SIM_TRACE=1";
    schedule s = {world, .cluster = sim_cluster_new(world, RELAYS)};
    world->link = (sim_link){.delay_ms = draw_below(&s, 50), .loss = draw_below(&s, 3) * 0.01};
    invariant_checker *checker = s.checker = new_checker(world, (int)draw_below(&s, MODE_COUNT));
    /* No fault lasts as long as these, so that nobody may be dropped and there is one master. */
    checker->options.timeout_ms = 120000;
    checker->options.can_lead = false;
    checker->convergence_timeout_ms = RECOVERY_MS;
    start_match(checker, 2 + (int)draw_below(&s, 3));
    sim_store_copy(s.cluster, 0, 1);
    checker_allow_input_drops(checker, FAULTS_PER_SCHEDULE * FAULT_MAX_MS + RECOVERY_MS);

    for (int i = 0; i < FAULTS_PER_SCHEDULE; i++) {
        apply_fault(&s, (fault)draw_below(&s, FAULT_KINDS));
        sim_run(world, draw_below(&s, 4) ? draw_below(&s, FAULT_MAX_MS) : draw_below(&s, 100));
    }
    end_faults(&s);
    checker_verify_convergence(checker);
    SIM_WAIT_UNTIL(world, RECOVERY_MS, find_owner(world, SIM_ROOM) != NO_RELAY);
    for (int i = 0; i < checker->member_count; i++)
        SIM_CHECK(world, checker_is_in_room(&checker->members[i]), "member %d was dropped", i);
    sim_free(world);
}

TEST(random_cluster_faults_keep_the_promises_and_converge_on_one_owner) {
    const uint64_t first = sim_get_env_number("FIRST", 1);
    for (uint64_t i = 0; i < sim_get_env_number("SEEDS", DEFAULT_SEEDS); i++)
        run_schedule(first + i);
}
