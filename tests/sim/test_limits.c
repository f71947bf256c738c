/* Relay limits, memory use, and allocation failure in either core. */
#include "tests/sim/invariant_checker.h"

#include <stdio.h>
#include <string.h>

static bt_relay_limits *get_limits(sim_world *world) {
    return &world->relay->settings.limits;
}

static const bt_relay_stats *get_stats(const sim_world *world) {
    return bt_relay_get_stats(world->relay->core);
}

static sim_member *move_behind_nat(sim_member *member) {
    member->ipv4.ip[14] = member->ipv4.ip[15] = 99;
    return member;
}

SIM_TEST(room_and_session_limits_refuse_joins_but_not_resumes) {
    get_limits(world)->rooms = 1;
    get_limits(world)->sessions = 3;
    sim_configure_relay(world->relay);
    baton_options options = sim_get_default_options(), other = sim_get_default_options();
    sim_member *members[3];
    sim_fill_room(world, &options, members, 2);
    other.room = "OTHER";
    SIM_EXPECT_CLOSE(sim_host(world, &other), 500, BATON_RELAY_FULL);
    ck_assert_int_eq(bt_relay_get_health(world->relay->core), BATON_RELAY_FULL);
    members[2] = sim_join_and_wait(world, &options);
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_RELAY_FULL);
    ck_assert_uint_eq(get_stats(world)->refusals[BATON_RELAY_FULL], 2);

    get_limits(world)->sessions = get_limits(world)->sessions_per_address = 1;
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, 1000, get_stats(world)->resumes == 3);
}

SIM_TEST_EACH(session_limit_applies_per_ipv4_address_and_ipv6_prefix, 2) {
    get_limits(world)->sessions_per_address = 2;
    sim_configure_relay(world->relay);
    baton_options options = sim_get_default_options();
    options.url = variant ? SIM_RELAY_IPV6 : SIM_RELAY_IPV4;
    sim_host_and_wait(world, &options);
    sim_member *same_prefix[4];
    for (int i = 0; i < 4; i++) {
        same_prefix[i] = move_behind_nat(sim_join(world, &options));
        same_prefix[i]->ipv6.ip[6] = same_prefix[i]->ipv6.ip[7] = 99;
        same_prefix[i]->ipv6.ip[15] = (uint8_t)i;
        if (i != 2) {
            SIM_EXPECT_EVENT(same_prefix[i], 500, BATON_EVENT_CONNECTED);
            continue;
        }
        SIM_EXPECT_CLOSE(same_prefix[i], 500, BATON_ADDRESS_FULL);
        sim_leave(same_prefix[0]);
        sim_run(world, 200);
    }
    sim_join_and_wait(world, &options);
}

SIM_TEST_EACH(loopback_is_exempt_from_address_limits_unless_limit_loopback, 2) {
    static const uint8_t loopback[] = {127, 0, 0, 1};
    get_limits(world)->sessions_per_address = 1;
    get_limits(world)->limit_loopback = variant;
    sim_configure_relay(world->relay);
    const baton_options options = sim_get_default_options();
    sim_host_and_wait(world, &options);
    for (int i = 0; i < 2; i++) {
        sim_member *local = sim_join(world, &options);
        memcpy(local->ipv4.ip + 12, loopback, sizeof loopback);
        if (i && variant) SIM_EXPECT_CLOSE(local, 500, BATON_ADDRESS_FULL);
        else SIM_EXPECT_EVENT(local, 500, BATON_EVENT_CONNECTED);
    }
}

SIM_TEST(wrong_codes_and_passwords_are_rate_limited_by_address) {
    get_limits(world)->failed_attempts_per_address_per_min = 4;
    sim_configure_relay(world->relay);
    baton_options options = sim_get_default_options();
    options.password = "right";
    sim_host_and_wait(world, &options);
    for (int i = 0; i < 5; i++) { /* the burst, plus one refilled token */
        baton_options wrong_options = options;
        *(i % 2 ? &wrong_options.room : &wrong_options.password) = i < 2 ? "wrong" : "other";
        SIM_EXPECT_CLOSE(move_behind_nat(sim_join(world, &wrong_options)), 500,
                         i % 2 ? BATON_NO_SUCH_ROOM : BATON_WRONG_PASSWORD);
    }
    SIM_EXPECT_CLOSE(move_behind_nat(sim_join(world, &options)), 500, BATON_RATE_LIMITED);
    sim_join_and_wait(world, &options);
    sim_run(world, 16000);
    const sim_member *after_refill = move_behind_nat(sim_join(world, &options));
    SIM_EXPECT_EVENT(after_refill, 500, BATON_EVENT_CONNECTED);
}

SIM_TEST_EACH(handshakes_over_limit_are_dropped_and_succeed_on_retry, 3) {
    static const bt_drop drops[] = {BT_DROP_HANDSHAKES, BT_DROP_HANDSHAKE_RATE,
                                    BT_DROP_ADDRESS_HANDSHAKE_RATE};
    bt_relay_limits *limits = get_limits(world);
    uint32_t *const limit[] = {&limits->handshakes, &limits->handshakes_per_s,
                               &limits->handshakes_per_address_per_s};
    *limit[variant] = variant == 1 ? 5 : 2;
    sim_configure_relay(world->relay);
    const baton_options options = sim_get_default_options();
    const sim_member *host = sim_host_and_wait(world, &options);
    for (int i = 0; i < 12; i++) move_behind_nat(sim_join(world, &options));
    SIM_WAIT_UNTIL(world, 5000, sim_get_status(host).players == 13);
    ck_assert_msg(get_stats(world)->drops[drops[variant]] > 0, "drop counter %s is 0",
                  bt_drop_get_name(drops[variant]));
}

static bool drop_uplink_after_handshake(sim_member *member, bool is_uplink, bt_span packet) {
    (void)packet;
    return !is_uplink || get_stats(member->world)->handshakes == 0;
}

SIM_TEST(unfinished_handshake_is_removed_at_timeout) {
    const baton_options options = sim_get_default_options();
    world->packet_filter = drop_uplink_after_handshake;
    sim_member *host = sim_host(world, &options);
    SIM_WAIT_UNTIL(world, 500, get_stats(world)->handshakes == 1);
    sim_crash(host);
    SIM_WAIT_UNTIL(world, get_limits(world)->handshake_timeout_ms + 100,
                   !get_stats(world)->handshakes);
}

SIM_TEST_EACH(traffic_over_rate_limit_is_dropped_without_delaying_other_rooms, 4) {
    static const bt_drop drops[] = {BT_DROP_SESSION_PACKET_RATE, BT_DROP_SESSION_BYTE_RATE,
                                    BT_DROP_ROOM_PACKET_RATE, BT_DROP_ROOM_BYTE_RATE};
    bt_relay_limits *limits = get_limits(world);
    uint32_t *const limit[] = {&limits->session_packets_per_s, &limits->session_bytes_per_s,
                               &limits->room_packets_per_s, &limits->room_bytes_per_s};
    *limit[variant] = variant % 2 ? 50000 : 150;
    sim_configure_relay(world->relay);
    invariant_checker *other = checker_new(world, 2, 8);
    other->options.room = "OTHER";
    checker_start_match(other, 2);
    const baton_options options = sim_get_default_options();
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);

    static const uint8_t body[BATON_MAX_UNRELIABLE];
    const baton_message flood = {
        .to = BATON_MASTER, .data = body, .size = sizeof body, .unreliable = true};
    other->members[1].max_state_gap_us = members[0]->received.bytes = 0;
    for (int ms = 0; ms < 4000; ms++) {
        bt_client_send(members[1]->client, &flood, NULL, world->now);
        sim_run(world, 1);
    }
    ck_assert_msg(get_stats(world)->drops[drops[variant]] > 0, "drop counter %s is 0",
                  bt_drop_get_name(drops[variant]));
    ck_assert_uint_le(members[0]->received.bytes,
                      5 * *limit[variant] * (variant % 2 ? 1 : 1200) + 20000);
    ck_assert_uint_le(other->members[1].max_state_gap_us, BT_MS(35));
    ck_assert(!members[0]->closed);
}

SIM_TEST(room_timeout_is_clamped_to_max_timeout_ms) {
    get_limits(world)->max_timeout_ms = get_limits(world)->timeout_ms = 2000;
    sim_configure_relay(world->relay);
    baton_options options = sim_get_default_options();
    options.timeout_ms = 60000;
    sim_crash(sim_host_and_wait(world, &options));
    SIM_WAIT_UNTIL(world, 2200, !get_stats(world)->rooms);
}

SIM_TEST(default_limits_let_200_members_behind_one_nat_resume_after_restart) {
    enum { ROOMS = 20, MEMBERS = 200 };
    world->frame_hz = 30;
    baton_options options = sim_get_default_options();
    options.tick_rate = 10;
    options.can_lead = true;
    for (int i = 0; i < MEMBERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "R%d", i % ROOMS);
        options.room = name;
        move_behind_nat(i < ROOMS ? sim_host(world, &options) : sim_join(world, &options));
        if (i % ROOMS == ROOMS - 1)
            SIM_WAIT_UNTIL(world, 5000, get_stats(world)->sessions == (uint32_t)i + 1);
    }
    sim_run(world, 300);
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, 1000, get_stats(world)->resumes == MEMBERS);
    sim_run(world, 3500);
    ck_assert_uint_eq(get_stats(world)->takeovers, 0);
    for (int i = 0; i < MEMBERS; i++) ck_assert(!world->members[i]->closed);
}

static int64_t fill_room_and_crash_members(sim_world *world, baton_sync sync) {
    invariant_checker *checker = checker_new(world, BATON_MAX_PLAYERS, BATON_MAX_STATE);
    checker->options.sync = sync;
    checker->messages_per_s = 2;
    checker_start_match(checker, BATON_MAX_PLAYERS);
    sim_run(world, 1000);
    for (int i = 0; i < BATON_MAX_PLAYERS; i++) sim_crash(checker->members[i].member);
    return sim_get_heap_bytes();
}

SIM_TEST_EACH(full_room_fits_128_kib_and_is_freed_after_all_members_crash, 2) {
    int64_t baseline = sim_get_heap_bytes();
    for (int round = 0; round < 2; round++) {
        const int64_t room_bytes =
            fill_room_and_crash_members(world, variant ? BATON_SYNC_ON : BATON_SYNC_OFF) - baseline;
        sim_run(world, get_limits(world)->timeout_ms + 3000);
        const int64_t remaining_bytes = sim_get_heap_bytes() - baseline;
        sim_trace(world, "a full room takes %d bytes", (int)room_bytes);
        ck_assert_int_le(room_bytes, 128 << 10);
        ck_assert_int_le(remaining_bytes, round ? 0 : 4096); /* hash tables do not shrink */
        ck_assert(!get_stats(world)->rooms && !get_stats(world)->sessions &&
                  !world->relay->record_count);
        ck_assert_uint_eq(bt_relay_get_deadline(world->relay->core), BT_NEVER);
        baseline = sim_get_heap_bytes();
    }
}

SIM_TEST(idle_room_fits_16_kib) {
    enum { ROOM_COUNT = 8 };
    sim_member *hosts[ROOM_COUNT];
    baton_options options = sim_get_default_options();
    static const baton_var vars[] = {{"v", BATON_U32, 0, BATON_MAX_STATE, sizeof(uint32_t), NULL},
                                     BATON_END};
    options.player = (baton_block){0};
    options.common = (baton_block){BATON_MAX_STATE, vars};
    options.room = NULL;
    const int64_t baseline = sim_get_heap_bytes();
    for (int i = 0; i < ROOM_COUNT; i++) {
        hosts[i] = sim_host_and_wait(world, &options);
        sim_run(world, 100);
        ++*(uint8_t *)bt_client_get_block(hosts[i]->client, BATON_COMMON);
    }
    sim_run(world, 3000);
    for (int i = 0; i < ROOM_COUNT; i++) sim_crash(hosts[i]);
    const int64_t room_bytes = (sim_get_heap_bytes() - baseline) / ROOM_COUNT;
    sim_trace(world, "an idle room takes %d bytes", (int)room_bytes);
    ck_assert_int_le(room_bytes, 16 << 10);
}

/* ---- Allocation failure ---- */

static bool is_open(const sim_member *member) {
    return member->client && bt_client_get_result(member->client) == BATON_OK;
}

/* Runs a full session, skipping the steps of clients that have failed. */
static void run_session(sim_world *world) {
    static const uint8_t body[3000];
    baton_options options = sim_get_default_options();
    options.can_lead = options.listed = true;
    options.max_spectators = 1;
    options.token = body;
    options.token_size = 16;
    options.tick_rate = 20;
    options.sync = BATON_SYNC_ON;
    options.timeout_ms = options.connect_timeout_ms = 1000;
    world->frame_hz = SIM_EVENT_DRIVEN;
    world->link.delay_ms = 1;
    sim_member *host = sim_host(world, &options);
    sim_run(world, 150);
    sim_member *player = sim_join(world, &options);
    sim_join(world, &(baton_options){.url = SIM_RELAY_IPV4 "/" SIM_ROOM, .spectate = true});
    sim_query_rooms(world, &(baton_search_options){.url = SIM_RELAY_IPV4});
    sim_run(world, 150);
    if (is_open(host)) {
        bt_client_start(host->client);
        const baton_message message = {.to = BATON_EVERYONE, .data = body, .size = sizeof body};
        bt_client_send(host->client, &message, NULL, world->now);
    }
    sim_run(world, 150);
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    sim_run(world, 500);
    if (is_open(host)) sim_leave(host);
    sim_run(world, 1500);
    if (is_open(player)) bt_client_end(player->client, NULL);
    sim_run(world, 5000);
}

/* Fails allocation number `allocation` (0 for none). Returns the attempted allocation count. */
static uint64_t run_with_failed_allocation(uint64_t allocation) {
    const int64_t heap_bytes = sim_get_heap_bytes();
    const uint64_t before = sim_get_allocation_count();
    sim_fail_allocation(allocation ? before + allocation : 0);
    sim_world *world = sim_new(1);
    char description[64];
    snprintf(description, sizeof description, "allocation %d failed", (int)allocation);
    world->repro_hint = description;
    run_session(world);
    for (int i = 0; i < world->member_count; i++) {
        const sim_member *member = world->members[i];
        SIM_CHECK(world, !member->client || member->closed, "member %d did not close", i);
        SIM_CHECK(world, !member->room_query || bt_room_query_get_result(member->room_query),
                  "the room query did not finish");
    }
    if (!allocation)
        SIM_CHECK(world, bt_client_get_result(world->members[2]->client) == BATON_ROOM_ENDED,
                  "the spectator did not close with BATON_ROOM_ENDED");
    sim_free(world);
    const uint64_t count = sim_get_allocation_count() - before;
    const int64_t leaked = sim_get_heap_bytes() - heap_bytes;
    sim_fail_allocation(0);
    ck_assert_msg(leaked == 0, "%d bytes leak when %s", (int)leaked, description);
    return count;
}

TEST(single_allocation_failure_causes_no_crash_hang_or_leak) {
    const uint64_t allocations = run_with_failed_allocation(0);
    for (uint64_t allocation = 1; allocation <= allocations; allocation++)
        run_with_failed_allocation(allocation);
}
