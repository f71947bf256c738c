/* States of up to 16 KiB: their limits, and their rate over a lossy link. */
#include "tests/sim/sim.h"

#include <math.h>
#include <string.h>

enum { ENTITY_COUNT = 1000, MOVING_COUNT = 300, MEMBER_COUNT = 3 };

typedef struct entity {
    float x, y;
    uint16_t heading, health;
} entity;

typedef struct entities {
    entity all[ENTITY_COUNT];
} entities;

static const baton_var entity_vars[] = {
    BATON_VAR(entity, x, BATON_F32 | BATON_LINEAR), BATON_VAR(entity, y, BATON_F32 | BATON_LINEAR),
    BATON_VAR(entity, heading, BATON_U16), BATON_VAR(entity, health, BATON_U16), BATON_END};
static const baton_var entities_vars[] = {BATON_STRUCT_ARRAY(entities, all, entity_vars),
                                          BATON_END};

static entities *get_entities(const sim_member *member) {
    return bt_client_get_block(member->client, BATON_COMMON);
}

typedef enum motion { MOTION_SMOOTH, MOTION_ERRATIC, MOTION_NOISE, MOTION_COUNT } motion;

/* MOTION_NOISE rewrites the whole state, so that nothing compresses. */
static void move_entities(sim_member *member) {
    const motion kind = *(const motion *)member->world->user;
    uint64_t *seed = &member->world->seed;
    if (!bt_client_is_master(member->client)) return;
    if (kind == MOTION_NOISE) {
        random_fill(seed, get_entities(member), sizeof(entities));
        return;
    }
    for (size_t i = 0; i < MOVING_COUNT; i++) {
        entity *e = &get_entities(member)->all[i * ENTITY_COUNT / MOVING_COUNT];
        if (kind == MOTION_ERRATIC || random_chance(seed, 0.02))
            e->heading = (uint16_t)random_next(seed);
        e->x += cosf(e->heading) / 3;
        e->y += sinf(e->heading) / 3;
    }
}

static baton_options make_options(void) {
    baton_options options = sim_get_default_options();
    options.common = (baton_block){sizeof(entities), entities_vars};
    options.large_state = options.can_lead = options.late_join = true;
    return options;
}

static void expect_convergence(sim_member *master, sim_member *member) {
    master->game.on_tick = NULL;
    const uint8_t *expected = (const uint8_t *)get_entities(master);
    SIM_WAIT_UNTIL(master->world, 2000,
                   !memcmp((uint8_t *)get_entities(member), expected, sizeof(entities)));
}

SIM_TEST_EACH(thousand_entities_arrive_50_times_a_second_at_80_ms_and_3_percent_loss,
              MOTION_COUNT) {
    enum { DURATION_S = 8 };
    motion kind = (motion)variant;
    const baton_options options = make_options();
    sim_member *members[MEMBER_COUNT];
    world->user = &kind;
    world->game.on_tick = move_entities;
    world->link = (sim_link){.delay_ms = 40, .loss = 0.03};
    sim_start_match(world, &options, members, MEMBER_COUNT);
    sim_run(world, 1000);
    const baton_status before = sim_get_status(members[1]);
    sim_run(world, DURATION_S * 1000);
    const baton_status after = sim_get_status(members[1]);
    const uint64_t state_count = after.states_received - before.states_received;
    sim_trace(world, "%.1f states a second, of %.0f bytes", (double)state_count / DURATION_S,
              (double)(after.bytes_received - before.bytes_received) / (double)state_count);
    ck_assert_uint_ge(state_count, (uint64_t)50 * DURATION_S);
    expect_convergence(members[0], members[1]);
}

/* Bit 0 of a variant selects TCP, and bit 1 a synchronised room. */
SIM_TEST_EACH(large_state_survives_late_join_migration_and_relay_restart, 4) {
    motion kind = MOTION_SMOOTH;
    baton_options options = make_options();
    options.transport = variant & 1 ? BATON_TCP : BATON_UDP;
    options.sync = variant & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    options.takeover_ms = 1000;
    sim_member *members[MEMBER_COUNT];
    world->user = &kind;
    world->game.on_tick = move_entities;
    world->link = (sim_link){.delay_ms = 20, .loss = 0.02, .reorder = 0.02};
    sim_start_match(world, &options, members, 2);
    get_entities(members[0])->all[ENTITY_COUNT - 1].health = 77;
    options.can_lead = false;
    members[2] = sim_join_and_wait(world, &options);
    SIM_EXPECT_EVENT(members[2], 2000, BATON_EVENT_STARTED);

    sim_kill_relay(world->relay);
    sim_crash(members[0]);
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, 5000, bt_client_is_master(members[1]->client));
    sim_run(world, 500);
    expect_convergence(members[1], members[2]);
    ck_assert_uint_eq(get_entities(members[2])->all[ENTITY_COUNT - 1].health, 77);
}

SIM_TEST(large_state_joins_and_stays_fresh_on_400_kbit_link) {
    motion kind = MOTION_ERRATIC;
    const baton_options options = make_options();
    world->user = &kind;
    world->game.on_tick = move_entities;
    sim_member *host = sim_host_and_wait(world, &options), *player = sim_join(world, &options);
    player->downlink = (sim_link){.delay_ms = 20, .bytes_per_s = 50000, .queue_bytes = 100000};
    sim_run(world, 8000);
    for (int sample = 0; sample < 50; sample++) {
        sim_run(world, 100);
        ck_assert_uint_lt(
            bt_client_get_state_tick(host->client) - bt_client_get_state_tick(player->client), 30);
    }
    ck_assert_float_gt(sim_get_status(player).state_rate, 10);
    ck_assert_ptr_null(sim_find_event(player, BATON_EVENT_INTERRUPTED));
}

/* Bit 0 of a variant selects 20% loss over 3%. */
SIM_TEST_EACH(large_keyframe_reaches_late_joiner_promptly_under_loss, 2) {
    enum { JOIN_COUNT = 12 };
    motion kind = MOTION_SMOOTH;
    const baton_options options = make_options();
    world->user = &kind;
    world->link.delay_ms = 40;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    random_fill(&world->seed, get_entities(members[0]), sizeof(entities));
    world->link.loss = variant ? 0.2 : 0.03;
    bt_time total_us = 0;
    for (int i = 0; i < JOIN_COUNT; i++) {
        sim_member *joiner = sim_join(world, &options);
        SIM_WAIT_UNTIL(world, 5000, joiner->received.bytes > 1000);
        const bt_time start_time = world->now;
        SIM_WAIT_UNTIL(world, 10000, bt_client_get_state_tick(joiner->client) > 0);
        total_us += world->now - start_time;
        sim_leave(joiner);
    }
    ck_assert_uint_lt(total_us / JOIN_COUNT, BT_MS(variant ? 400 : 120));
}

/* ---- Limits ---- */

static sim_member *host_with_state_bytes(sim_world *world, size_t size, bool large_state) {
    const baton_var vars[] = {{"bytes", BATON_BYTES, 0, size, 0, NULL}, BATON_END};
    baton_options options = sim_get_default_options();
    options.room = NULL;
    options.player = (baton_block){0};
    options.common = (baton_block){size, vars};
    options.large_state = large_state;
    options.max_spectators = 1;
    return sim_host(world, &options);
}

static void expect_error(sim_member *host, baton_result reason, const char *expected) {
    SIM_EXPECT_CLOSE(host, 1000, reason);
    const char *error = bt_client_get_error(host->client);
    ck_assert_msg(strstr(error, expected), "no \"%s\" in: %s", expected, error);
}

SIM_TEST(limits_are_exact_and_errors_name_the_option) {
    sim_member *host = host_with_state_bytes(world, BATON_MAX_STATE, false);
    SIM_EXPECT_EVENT(host, 1000, BATON_EVENT_CONNECTED);
    expect_error(host_with_state_bytes(world, BATON_MAX_STATE + 1, false), BATON_BAD_LAYOUT,
                 "1153 bytes, but the maximum is 1152, or 16384 with options.large_state");
    expect_error(host_with_state_bytes(world, BATON_MAX_LARGE_STATE + 1, true), BATON_BAD_LAYOUT,
                 "16385 bytes");
}

SIM_TEST_EACH(largest_state_reaches_spectator_without_layout, 2) {
    world->link.max_datagram_bytes = variant ? BT_PACKET_MIN_BYTES : 0;
    sim_member *host = host_with_state_bytes(world, BATON_MAX_LARGE_STATE, true);
    SIM_EXPECT_EVENT(host, 1000, BATON_EVENT_CONNECTED);
    const baton_options options = {
        .url = bt_client_get_invite(host->client), .spectate = true, .transport = BATON_UDP};
    sim_member *spectator = sim_join_and_wait(world, &options);
    uint8_t *state = bt_client_get_block(host->client, BATON_COMMON);
    for (int i = 0; i < 3; i++) {
        random_fill(&world->seed, state, BATON_MAX_LARGE_STATE);
        SIM_WAIT_UNTIL(world, 8000,
                       !memcmp(bt_client_get_block(spectator->client, BATON_COMMON), state,
                               BATON_MAX_LARGE_STATE));
    }
}

SIM_TEST(relay_refuses_state_above_max_state_bytes) {
    world->relay->settings.limits.max_state_bytes = 2000;
    sim_configure_relay(world->relay);
    sim_member *host = host_with_state_bytes(world, 2000, true);
    SIM_EXPECT_EVENT(host, 1000, BATON_EVENT_CONNECTED);
    expect_error(host_with_state_bytes(world, 2001, true), BATON_STATE_TOO_LARGE,
                 "the state is 2001 bytes, and max_state_bytes is 2000");
}
