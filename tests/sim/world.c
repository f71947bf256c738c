/* The event loop: advances virtual time through the timer queue and the relays' deadlines. */
#include "tests/sim/sim_internal.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define START_TIME_US BT_MS(100000)
enum { MAX_STEPS_PER_TIMESTAMP = 100000 };

sim_world *sim_new(uint64_t seed) {
    sim_world *world = sim_realloc(NULL, sizeof *world);
    *world = (sim_world){.now = START_TIME_US,
                         .seed = seed,
                         .initial_seed = seed,
                         .link = {.delay_ms = 10},
                         .frame_hz = 60,
                         .repro_hint = "set SIM_TRACE=1 for a trace",
                         .tracing = getenv("SIM_TRACE") != NULL};
    world->network_seed = random_next(&world->seed);
    world->relay = sim_add_relay(world);
    return world;
}

void sim_free(sim_world *world) {
    for (int i = 0; i < world->relay_count; i++) sim_free_relay(&world->relays[i]);
    for (int i = 0; i < world->member_count; i++) sim_free_member(world->members[i]);
    for (size_t i = 0; i < world->timer_count; i++)
        if (world->timers[i].destroy) world->timers[i].destroy(world->timers[i].context);
    if (world->cluster) sim_cluster_free(world->cluster);
    sim_free_memory(world->timers);
    sim_free_memory(world);
}

uint64_t sim_get_env_number(const char *variable, uint64_t default_value) {
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : default_value;
}

void sim_run_test(void (*test)(sim_world *world, int variant), int variant) {
    sim_world *world = sim_new(sim_get_env_number("SIM_SEED", 1) + (uint64_t)variant);
    test(world, variant);
    sim_free(world);
}

/* ---- Timer queue: a binary min-heap ordered by (at, sequence) ---- */

static bool is_before(const sim_timer *a, const sim_timer *b) {
    return a->at != b->at ? a->at < b->at : a->sequence < b->sequence;
}

void sim_schedule_timer(sim_world *world, sim_timer timer) {
    if (world->timer_count == world->timer_capacity) {
        world->timer_capacity = 2 * world->timer_capacity + 64;
        world->timers = sim_realloc(world->timers, world->timer_capacity * sizeof timer);
    }
    timer.sequence = world->next_timer_sequence++;
    size_t index = world->timer_count++;
    for (; index > 0 && is_before(&timer, &world->timers[(index - 1) / 2]); index = (index - 1) / 2)
        world->timers[index] = world->timers[(index - 1) / 2];
    world->timers[index] = timer;
}

static sim_timer pop_timer(sim_world *world) {
    sim_timer *heap = world->timers;
    const sim_timer first = heap[0], last = heap[--world->timer_count];
    size_t index = 0;
    for (size_t child = 1; child < world->timer_count; index = child, child = 2 * index + 1) {
        if (child + 1 < world->timer_count && is_before(&heap[child + 1], &heap[child])) child++;
        if (!is_before(&heap[child], &last)) break;
        heap[index] = heap[child];
    }
    heap[index] = last;
    return first;
}

bool sim_step(sim_world *world, bt_time until) {
    bt_time at = world->timer_count ? world->timers[0].at : BT_NEVER;
    bt_relay *due_relay = NULL;
    for (int i = 0; i < world->relay_count; i++) {
        bt_relay *relay = world->relays[i].core;
        const bt_time deadline = relay ? bt_relay_get_deadline(relay) : BT_NEVER;
        if (deadline >= at) continue;
        at = deadline;
        due_relay = relay;
    }
    if (at > until) {
        world->now = bt_max_u64(world->now, until);
        return false;
    }
    if (at > world->now) {
        world->now = at;
        world->steps_at_current_time = 0;
    }
    SIM_CHECK(world, ++world->steps_at_current_time < MAX_STEPS_PER_TIMESTAMP,
              "busy loop: the deadline of %s does not advance", due_relay ? "a relay" : "a member");
    if (due_relay) {
        bt_relay_advance(due_relay, world->now);
    } else {
        const sim_timer next = pop_timer(world);
        next.callback(next.context);
    }
    if (world->after_step) world->after_step(world);
    return true;
}

void sim_run(sim_world *world, uint32_t duration_ms) {
    const bt_time until = world->now + BT_MS(duration_ms);
    while (sim_step(world, until)) continue;
}

static double get_elapsed_ms(const sim_world *world) {
    return (double)(world->now - START_TIME_US) / 1000;
}

void sim_fail(const sim_world *world, const char *file, int line, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sim_fail_allocation(0);
    ck_abort_msg("%s:%d: seed %" PRIu64 ", at %.3f ms: %s (%s)", file, line, world->initial_seed,
                 get_elapsed_ms(world), text, world->repro_hint);
    abort();
}

void sim_trace(const sim_world *world, const char *format, ...) {
    if (!world->tracing) return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%10.3f ", get_elapsed_ms(world));
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}
