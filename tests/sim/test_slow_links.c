/* Promise 9: a slow link gets fewer states, not older ones. SLOW_LINK_METRICS=1 prints the figures.
 */
#include "tests/sim/sim.h"

#include <stdio.h>

enum { MASTER, SLOW, FAST, MEMBER_COUNT };
enum { NOISE_BYTES = 1020, SLOW_BYTES_PER_S = 50000, DELAY_MS = 20, MESSAGE_BYTES = 1000 };

/* At 60 Hz this takes 520 kbit/s, because noise does not compress. */
typedef struct timed_state {
    uint32_t time_ms;
    uint8_t noise[BT_LARGE_STATE_MAX_BYTES - sizeof(uint32_t)];
} timed_state;

typedef struct link_metrics {
    double states_per_s, message_bytes_per_s;
    uint32_t max_age_ms; /* of the state that the game reads */
    double mean_age_ms;
} link_metrics;

typedef struct test_fixture {
    sim_world *world;
    sim_member *members[MEMBER_COUNT];
    baton_var vars[3];
    link_metrics metrics[MEMBER_COUNT];
    bool is_sending_messages;
} test_fixture;

static test_fixture fixture;

static timed_state *get_state(const sim_member *member) {
    return bt_client_get_block(member->client, BATON_COMMON);
}

static void write_state(sim_member *member) {
    if (!bt_client_is_master(member->client)) return;
    get_state(member)->time_ms = (uint32_t)(member->world->now / BT_MS(1));
    random_fill(&member->world->seed, get_state(member)->noise, fixture.vars[1].size);
}

static void measure_age(sim_member *member) {
    link_metrics *metrics = &fixture.metrics[member->index];
    const uint32_t age_ms = (uint32_t)(member->world->now / BT_MS(1)) - get_state(member)->time_ms;
    if (age_ms > metrics->max_age_ms) metrics->max_age_ms = age_ms;
    metrics->mean_age_ms += age_ms;
}

static void send_messages(sim_member *member) {
    static const uint8_t body[MESSAGE_BYTES];
    if (!fixture.is_sending_messages || member->index != MASTER) return;
    const baton_message message = {sim_get_player_id(fixture.members[SLOW]), .data = body,
                                   .size = sizeof body};
    for (int i = 0; i < 20; i++) bt_client_send(member->client, &message, NULL, member->world->now);
}

static void count_message(sim_member *member, const baton_event *event) {
    if (event->type == BATON_EVENT_MESSAGE)
        fixture.metrics[member->index].message_bytes_per_s += (double)event->message.size;
}

static void start_match(sim_world *world, bool is_tcp, baton_sync sync, size_t noise_bytes) {
    fixture = (test_fixture){world, .vars = {BATON_VAR(timed_state, time_ms, BATON_U32),
                                             {"noise", BATON_BYTES, offsetof(timed_state, noise),
                                              noise_bytes, 0, NULL}}};
    baton_options options = sim_get_default_options();
    options.common = (baton_block){sizeof(timed_state), fixture.vars};
    options.max_players = MEMBER_COUNT;
    options.transport = is_tcp ? BATON_TCP : BATON_UDP;
    options.sync = sync;
    options.large_state = noise_bytes > NOISE_BYTES;
    world->link.delay_ms = DELAY_MS;
    world->game = (sim_game){count_message, send_messages, write_state, measure_age};
    sim_start_match(world, &options, fixture.members, MEMBER_COUNT);
    sim_run(world, 1000);
}

static void set_bottleneck(sim_link *link, uint32_t bytes_per_s, uint32_t queue_ms) {
    link->bytes_per_s = bytes_per_s;
    link->queue_bytes = (uint32_t)((uint64_t)bytes_per_s * queue_ms / 1000);
}

/* Returns SLOW's metrics. */
static const link_metrics *measure(uint32_t duration_ms) {
    uint64_t old_states[MEMBER_COUNT];
    for (int i = 0; i < MEMBER_COUNT; i++) {
        fixture.metrics[i] = (link_metrics){0};
        fixture.members[i]->frames = 0;
        old_states[i] = sim_get_status(fixture.members[i]).states_received;
    }
    sim_run(fixture.world, duration_ms);
    for (int i = 0; i < MEMBER_COUNT; i++) {
        link_metrics *metrics = &fixture.metrics[i];
        const uint64_t states = sim_get_status(fixture.members[i]).states_received - old_states[i];
        metrics->states_per_s = (double)states * 1000 / duration_ms;
        metrics->message_bytes_per_s *= 1000.0 / duration_ms;
        metrics->mean_age_ms /= (double)fixture.members[i]->frames;
    }
    const link_metrics *metrics = &fixture.metrics[SLOW];
    if (sim_get_env_number("SLOW_LINK_METRICS", 0))
        fprintf(stderr, "%s: %.1f states/s, %.0f ms old, at most %u; %.0f message bytes/s\n",
                tcase_name(), metrics->states_per_s, metrics->mean_age_ms, metrics->max_age_ms,
                metrics->message_bytes_per_s);
    return metrics;
}

/* Bit 0 of a variant selects TCP, and bit 1 the master's hop. */
static sim_link *get_slow_link(int variant) {
    return variant & 2 ? &fixture.members[MASTER]->uplink : &fixture.members[SLOW]->downlink;
}

SIM_TEST_EACH(slow_link_gets_fresh_states_and_recovers_full_rate, 4) {
    start_match(world, variant & 1, BATON_SYNC_OFF, NOISE_BYTES);
    set_bottleneck(get_slow_link(variant), SLOW_BYTES_PER_S, 2000);
    const link_metrics *metrics = measure(30000);
    ck_assert_uint_lt(metrics->max_age_ms, 400);
    ck_assert_double_lt(metrics->mean_age_ms, 150);
    ck_assert_double_gt(metrics->states_per_s, 38);
    const sim_member *limited = fixture.members[variant & 2 ? MASTER : SLOW];
    ck_assert_float_eq_tol(sim_get_status(limited).state_rate, 42, 9);
    if (!(variant & 2)) {
        ck_assert_double_gt(fixture.metrics[FAST].states_per_s, 59.9);
        ck_assert_float_eq_tol(sim_get_status(fixture.members[FAST]).state_rate, 60, 2);
    }

    set_bottleneck(get_slow_link(variant), 0, 0);
    sim_run(world, 5000);
    ck_assert_double_gt(measure(2000)->states_per_s, 59);
}

SIM_TEST_EACH(link_that_is_five_times_too_slow_drains_its_queue, 4) {
    start_match(world, variant & 1, BATON_SYNC_OFF, NOISE_BYTES);
    set_bottleneck(get_slow_link(variant), 13000, 2000);
    sim_run(world, 6000);
    const link_metrics *metrics = measure(20000);
    ck_assert_uint_lt(metrics->max_age_ms, 500);
    ck_assert_double_gt(metrics->states_per_s, 8);
}

SIM_TEST_EACH(short_queue_overflows_rarely, 2) {
    start_match(world, false, BATON_SYNC_OFF, NOISE_BYTES);
    set_bottleneck(get_slow_link(2 * variant), 30000, 50);
    const sim_traffic *traffic =
        variant ? &fixture.members[MASTER]->sent : &fixture.members[SLOW]->received;
    sim_run(world, 5000);
    const sim_traffic before = *traffic;
    ck_assert_double_gt(measure(30000)->states_per_s, 20);
    ck_assert_uint_lt(traffic->overflows - before.overflows,
                      (traffic->packets - before.packets) / 6);
}

SIM_TEST_EACH(random_loss_does_not_lower_send_rate, 8) {
    const double loss = (const double[]){0.01, 0.03, 0.1, 0.25}[variant / 2];
    start_match(world, false, BATON_SYNC_OFF, NOISE_BYTES);
    get_slow_link(variant % 2 * 2)->loss = loss;
    ck_assert_double_gt(measure(40000)->states_per_s, 0.96 * 60 * (1 - loss));
}

SIM_TEST_EACH(longer_route_jitter_or_stall_does_not_lower_send_rate, 4) {
    start_match(world, false, BATON_SYNC_OFF, NOISE_BYTES);
    sim_member *slow = fixture.members[SLOW];
    if (variant == 0) slow->downlink.delay_ms += 150;
    if (variant == 1) slow->downlink.jitter_ms = 100;
    if (variant == 2) slow->frame_hz = 7;
    if (variant == 3) sim_stall(slow, 800);
    sim_run(world, 2000);
    ck_assert_double_gt(measure(20000)->states_per_s, 59);
}

SIM_TEST_EACH(synchronised_room_slows_its_master, 4) {
    start_match(world, variant & 1, BATON_SYNC_ON, NOISE_BYTES);
    set_bottleneck(get_slow_link(variant), 30000, 2000);
    sim_run(world, 3000);
    for (int i = 0; i < MEMBER_COUNT; i++) fixture.members[i]->ticks = 0;
    ck_assert_uint_lt(measure(20000)->max_age_ms, 900);
    ck_assert_double_eq_tol((double)fixture.members[MASTER]->ticks / 20, 24, 4);
    ck_assert_double_eq_tol((double)fixture.members[SLOW]->ticks,
                            (double)fixture.members[MASTER]->ticks, 17);
}

SIM_TEST_EACH(transfer_that_starts_as_link_slows_ages_states_briefly, 4) {
    start_match(world, variant & 1, BATON_SYNC_OFF, NOISE_BYTES);
    set_bottleneck(get_slow_link(variant), SLOW_BYTES_PER_S, 2000);
    fixture.is_sending_messages = true;
    ck_assert_uint_lt(measure(3000)->max_age_ms, 1700); /* the initial window alone takes 770 */
    ck_assert_uint_lt(measure(3000)->max_age_ms, 400);
}

SIM_TEST_EACH(states_and_messages_share_slow_link, 4) {
    start_match(world, variant & 1, BATON_SYNC_OFF, NOISE_BYTES);
    set_bottleneck(get_slow_link(variant), SLOW_BYTES_PER_S, 2000);
    fixture.is_sending_messages = true;
    sim_run(world, 5000);
    const link_metrics *metrics = measure(30000);
    ck_assert_uint_lt(metrics->max_age_ms, 500);
    ck_assert_double_gt(metrics->states_per_s * NOISE_BYTES, SLOW_BYTES_PER_S / 5.0);
    ck_assert_double_gt(metrics->message_bytes_per_s, SLOW_BYTES_PER_S / 5.0);
}
