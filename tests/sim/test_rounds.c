/* Promise 1 and join tokens across outages, migrations and restarts, through the game's calls. */
#include "tests/sim/sim.h"

#include <stdio.h>
#include <string.h>

enum { MASTER, FIRST, SECOND, PLAYER_COUNT, SHORT_WAIT_MS = 300, TAKEOVER_MS = 3000 };
enum { MAX_ROUNDS = 16, RETAINED_ROUNDS = 8, KEY = 7 };

/* Bit 0 of a variant selects TCP. */
static baton_options make_options(int variant, baton_sync sync) {
    baton_options options = sim_get_default_options();
    options.transport = variant & 1 ? BATON_TCP : BATON_UDP;
    options.sync = sync;
    options.can_lead = options.late_join = true;
    options.max_spectators = 1;
    return options;
}

static sim_member *add_spectator(sim_world *world, baton_options options) {
    options.spectate = true;
    return sim_join_and_wait(world, &options);
}

static bool is_master(const sim_member *member) {
    return bt_client_is_master(member->client);
}

static void restart_relay(sim_world *world) {
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
}

/* What each member's game has observed. */
static struct observer {
    uint32_t count, tick; /* at its last tick */
    uint32_t round_counts[MAX_ROUNDS];
    size_t round_count;
    uint32_t died_count, died_tick;
    baton_event_type token_event;
    char token[8];
    size_t rejoined_token_size;
} observers[8];

static void count_ticks(sim_member *member) {
    if (is_master(member)) sim_get_common(member)->count++;
}

static void observe_event(sim_member *member, const baton_event *event) {
    struct observer *observer = &observers[member->index];
    if (event->type == BATON_EVENT_STARTED || event->type == BATON_EVENT_LOBBY) {
        if (is_master(member)) sim_get_common(member)->count += 1000;
        observer->round_counts[observer->round_count++] = sim_get_common(member)->count;
    }
    if (event->type == BATON_EVENT_DIED) {
        observer->died_count = sim_get_common(member)->count;
        observer->died_tick = event->tick;
    }
    if (event->type == BATON_EVENT_REJOINED) observer->rejoined_token_size = event->token_size;
    if (event->token_size == 0) return;
    observer->token_event = event->type;
    snprintf(observer->token, sizeof observer->token, "%.*s", (int)event->token_size,
             (const char *)event->token);
}

static void start_match(sim_world *world, const baton_options *options,
                        sim_member *members[PLAYER_COUNT]) {
    memset(observers, 0, sizeof observers);
    world->game = (sim_game){.on_event = observe_event, .on_tick = count_ticks};
    sim_start_match(world, options, members, PLAYER_COUNT);
    sim_run(world, SHORT_WAIT_MS);
}

/* ---- The end of a room or a membership ---- */

SIM_TEST_EACH(final_state_and_close_text_outlast_an_outage, 2 * 2 * 4 * 2) {
    enum { END, KICK, BAN, OPERATOR_CLOSE };
    static const baton_result reasons[] = {BATON_ROOM_ENDED, BATON_KICKED, BATON_BANNED,
                                           BATON_CLOSED_BY_OPERATOR};
    const int cause = variant / 4 % 4;
    const baton_options options =
        make_options(variant, variant >= 16 ? BATON_SYNC_ON : BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_member *absent = variant & 2 ? add_spectator(world, options) : members[FIRST];
    sim_set_partitioned(absent, true);
    sim_run(world, 100);

    strcpy(sim_get_common(members[MASTER])->banner, "3-2");
    if (cause == END) bt_client_end(members[MASTER]->client, "red wins");
    if (cause == KICK)
        bt_client_kick(members[MASTER]->client, sim_get_player_id(absent), "red wins");
    if (cause == BAN) bt_client_ban(members[MASTER]->client, sim_get_player_id(absent), "red wins");
    sim_run(world, SHORT_WAIT_MS);
    if (cause == OPERATOR_CLOSE)
        bt_relay_close_room(world->relay->core, SIM_ROOM, "red wins", world->now);
    if (cause == END || cause == OPERATOR_CLOSE)
        sim_host_and_wait(world, &options); /* the name is free at once */
    sim_run(world, 25000);

    sim_set_partitioned(absent, false);
    SIM_EXPECT_CLOSE(absent, 4000, reasons[cause]);
    ck_assert_str_eq(sim_find_event(absent, BATON_EVENT_CLOSED)->text, "red wins");
    ck_assert_str_eq(sim_get_common(absent)->banner, "3-2");
}

SIM_TEST(undelivered_close_is_freed_after_the_timeout) {
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_crash(members[FIRST]);
    bt_client_end(members[MASTER]->client, NULL);
    sim_run(world, 5000);
    const int64_t heap_bytes = sim_get_heap_bytes();
    sim_run(world, 26000);
    ck_assert_int_lt(sim_get_heap_bytes(), heap_bytes);
    ck_assert_uint_eq(bt_relay_get_deadline(world->relay->core), BT_NEVER);
}

/* ---- Rounds ---- */

static void change_round(sim_member *master) {
    const baton_phase phase = sim_get_status(master).phase;
    (phase == BATON_LOBBY ? bt_client_start : bt_client_return_to_lobby)(master->client);
    SIM_WAIT_UNTIL(master->world, SHORT_WAIT_MS, sim_get_status(master).phase != phase);
    sim_run(master->world, 100);
}

SIM_TEST_EACH(eight_missed_rounds_arrive_in_order_and_nine_are_too_slow, 8) {
    const baton_options options = make_options(variant, BATON_SYNC_OFF);
    const size_t missed_count = RETAINED_ROUNDS + (variant >= 4);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_member *absent = variant & 2 ? add_spectator(world, options) : members[FIRST];
    sim_run(world, SHORT_WAIT_MS);
    sim_set_partitioned(absent, true);
    sim_run(world, 1100);
    for (size_t i = 0; i < missed_count; i++) change_round(members[MASTER]);
    sim_set_partitioned(absent, false);
    if (missed_count > RETAINED_ROUNDS) {
        SIM_EXPECT_CLOSE(absent, 3000, BATON_TOO_SLOW);
        return;
    }
    const struct observer *observer = &observers[absent->index];
    SIM_WAIT_UNTIL(world, 3000, observer->round_count == 1 + missed_count);
    ck_assert_mem_eq(observer->round_counts + 1, observers[MASTER].round_counts + 1,
                     missed_count * sizeof(uint32_t));
    ck_assert_uint_eq(sim_count_events(absent, BATON_EVENT_LOBBY), missed_count / 2);
}

SIM_TEST(round_events_stay_in_order_when_a_restart_loses_their_states) {
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_set_partitioned(members[FIRST], true);
    for (int i = 0; i < 2; i++) change_round(members[MASTER]);
    restart_relay(world);
    sim_set_partitioned(members[FIRST], false);
    SIM_WAIT_UNTIL(world, 3000, sim_count_events(members[FIRST], BATON_EVENT_STARTED) == 2);
    ck_assert_uint_eq(sim_count_events(members[FIRST], BATON_EVENT_LOBBY), 1);
    ck_assert_uint_eq(observers[FIRST].round_counts[2], observers[MASTER].round_counts[2]);
}

/* ---- Events follow their state ---- */

static struct {
    bool is_due;
    uint32_t count, tick;
} death;

static void kill_in_tick(sim_member *member) {
    count_ticks(member);
    if (!death.is_due) return;
    death.is_due = false;
    death.count = sim_get_common(member)->count;
    death.tick = bt_client_get_state_tick(member->client);
    bt_client_set_alive(member->client, SECOND, false);
}

SIM_TEST_EACH(died_event_follows_the_state_of_its_tick, 6) {
    baton_options options =
        make_options(variant, variant / 2 == 1 ? BATON_SYNC_ON : BATON_SYNC_OFF);
    options.state_rate = variant / 2 == 2 ? 10 : 0;
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    members[MASTER]->game.on_tick = kill_in_tick;
    members[MASTER]->frame_hz = 25; /* several ticks in a frame */
    for (int i = 0; i < PLAYER_COUNT; i++) sim_set_link(members[i], (sim_link){10, .loss = 0.2});
    for (size_t i = 1; i <= 20; i++) {
        death.is_due = true;
        SIM_WAIT_UNTIL(world, 3000, sim_count_events(members[FIRST], BATON_EVENT_DIED) == i);
        ck_assert_uint_ge(observers[FIRST].died_count, death.count);
        ck_assert_uint_eq(observers[FIRST].died_tick, death.tick);
        bt_client_set_alive(members[MASTER]->client, SECOND, true);
        SIM_WAIT_UNTIL(world, 3000,
                       sim_count_events(members[FIRST], BATON_EVENT_REVIVED) == i &&
                           sim_count_events(members[MASTER], BATON_EVENT_REVIVED) == i);
    }
}

SIM_TEST(died_event_follows_a_write_between_ticks) {
    baton_options options = make_options(0, BATON_SYNC_OFF);
    options.tick_rate = 5;
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_get_common(members[MASTER])->count = 5000;
    bt_client_set_alive(members[MASTER]->client, SECOND, false);
    SIM_EXPECT_EVENT(members[FIRST], 1000, BATON_EVENT_DIED);
    ck_assert_uint_ge(observers[FIRST].died_count, 5000);
}

/* ---- Master migration ---- */

static void check_progress(sim_member *member) {
    struct observer *observer = &observers[member->index];
    const uint32_t count = sim_get_common(member)->count;
    SIM_CHECK(member->world, count >= observer->count, "count went back from %u to %u",
              observer->count, count);
    observer->count = count;
}

SIM_TEST_EACH(successor_continues_from_newest_state_of_any_player, 4) {
    baton_options options = make_options(variant, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    members[MASTER] = sim_host_and_wait(world, &options);
    members[FIRST] = sim_join_and_wait(world, &options);
    options.can_lead = variant & 2;
    members[SECOND] = sim_join_and_wait(world, &options);
    memset(observers, 0, sizeof observers);
    for (int i = 0; i < PLAYER_COUNT; i++)
        members[i]->game = (sim_game){.on_frame = check_progress, .on_tick = count_ticks};
    sim_run(world, SHORT_WAIT_MS);
    sim_set_partitioned(members[FIRST], true);
    sim_run(world, 3000);
    sim_crash(members[MASTER]);
    restart_relay(world);
    sim_set_partitioned(members[FIRST], false);
    const uint32_t count = sim_get_common(members[SECOND])->count;
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 3000,
                   observers[SECOND].count > count + 10 && observers[FIRST].count > count + 10);
}

SIM_TEST(state_is_not_recovered_from_a_spectator) {
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    const sim_member *spectator = add_spectator(world, options);
    for (int i = FIRST; i < PLAYER_COUNT; i++) members[i]->downlink.is_partitioned = true;
    strcpy(sim_get_common(members[MASTER])->banner, "spectated");
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, sim_get_common(spectator)->banner[0]);
    sim_crash(members[MASTER]);
    restart_relay(world);
    for (int i = FIRST; i < PLAYER_COUNT; i++) members[i]->downlink.is_partitioned = false;
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 2000, !sim_get_common(spectator)->banner[0]);
}

static void check_tick_rises(sim_member *member) {
    struct observer *observer = &observers[member->index];
    const uint32_t tick = bt_client_get_state_tick(member->client);
    SIM_CHECK(member->world, tick >= observer->tick, "tick went back from %u to %u", observer->tick,
              tick);
    observer->tick = tick;
}

SIM_TEST(demoted_master_continues_under_a_later_tick) {
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    members[MASTER]->game.on_frame = check_tick_rises;
    sim_set_partitioned(members[MASTER], true);
    sim_run(world, TAKEOVER_MS + 1000);
    sim_set_partitioned(members[MASTER], false);
    SIM_EXPECT_EVENT(members[MASTER], 1000, BATON_EVENT_MASTER);
    const uint32_t tick = observers[MASTER].tick;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, observers[MASTER].tick > tick);
    ck_assert_uint_le(sim_get_common(members[MASTER])->count,
                      sim_get_common(members[FIRST])->count);
}

static void check_every_tick(sim_member *member) {
    struct observer *observer = &observers[member->index];
    count_ticks(member);
    const uint32_t count = sim_get_common(member)->count;
    SIM_CHECK(member->world, !observer->count || count - observer->count <= 1,
              "member %d read count %u after %u", member->index, count, observer->count);
    observer->count = count;
}

SIM_TEST_EACH(synchronised_room_skips_no_tick_when_master_changes_during_an_outage, 2 * 2 * 5 * 2) {
    enum { HAND_OVER, LEAVE, CRASH, HAND_OVER_AND_RESTART, CRASH_AND_RESTART };
    const int cause = variant / 4 % 5;
    const uint32_t outage_ms = variant < 20 ? 500 : 1500; /* the longer one forces a resume */
    const baton_options options = make_options(variant, BATON_SYNC_ON);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    for (int i = 0; i < PLAYER_COUNT; i++) members[i]->game.on_tick = check_every_tick;
    sim_member *absent = members[variant & 2 ? FIRST : SECOND];
    absent->downlink.is_partitioned = true;
    sim_run(world, 120);

    if (cause == HAND_OVER || cause == HAND_OVER_AND_RESTART)
        bt_client_hand_over(members[MASTER]->client, FIRST);
    else if (cause == LEAVE) sim_leave(members[MASTER]);
    else sim_crash(members[MASTER]);
    sim_run(world, cause == CRASH ? TAKEOVER_MS + outage_ms : outage_ms);
    if (cause >= HAND_OVER_AND_RESTART) restart_relay(world);
    absent->downlink.is_partitioned = false;
    const uint32_t count = observers[absent->index].count + 100;
    SIM_WAIT_UNTIL(world, 35000, observers[absent->index].count > count);
}

SIM_TEST_EACH(successor_inherits_held_input_of_virtual_player, 2) {
    enum { VIRTUAL_SLOT = PLAYER_COUNT };
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    bt_client *master = members[MASTER]->client, *successor = members[FIRST]->client;
    bt_client_set_virtual(master, VIRTUAL_SLOT, true);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS,
                   bt_client_get_slot(master, VIRTUAL_SLOT).kind == BATON_VIRTUAL);
    bt_client_set_key(master, VIRTUAL_SLOT, KEY, true);
    bt_client_set_axis(master, VIRTUAL_SLOT, 1, -200);
    if (variant) {
        sim_run(world, SHORT_WAIT_MS);
        sim_crash(members[MASTER]);
    } else bt_client_hand_over(master, FIRST);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + SHORT_WAIT_MS, is_master(members[FIRST]));
    const uint64_t ticks = members[FIRST]->ticks;
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, members[FIRST]->ticks > ticks);
    const baton_input *input = bt_client_get_input(successor, VIRTUAL_SLOT);
    ck_assert(bt_bitset_test(input->held, KEY) && !bt_bitset_test(input->pressed, KEY));
    ck_assert_int_eq(input->axes[1], -200);
    bt_client_set_key(successor, VIRTUAL_SLOT, KEY, false);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, !bt_bitset_test(input->held, KEY));
}

/* ---- Join tokens ---- */

static sim_member *rejoin(sim_member *member, baton_options options, const char *token) {
    static char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(member->client));
    sim_crash(member);
    options.url = ticket;
    options.room = NULL;
    options.token = token;
    options.token_size = token ? strlen(token) : 0;
    return sim_join_and_wait(member->world, &options);
}

SIM_TEST_EACH(successor_sees_token_presented_while_master_is_dead, 2 * 3) {
    static const baton_event_type types[] = {BATON_EVENT_JOINED, BATON_EVENT_SPECTATOR_JOINED,
                                             BATON_EVENT_REJOINED};
    const baton_event_type type = types[variant / 2];
    baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_crash(members[MASTER]);
    options.can_lead = false;
    options.token = "bad";
    options.token_size = 3;
    options.spectate = type == BATON_EVENT_SPECTATOR_JOINED;
    if (type == BATON_EVENT_REJOINED) rejoin(members[SECOND], options, "bad");
    else sim_join_and_wait(world, &options);
    sim_run(world, SHORT_WAIT_MS);
    if (variant % 2) restart_relay(world);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000,
                   observers[FIRST].token[0] || observers[SECOND].token[0]);
    const struct observer *observer = &observers[is_master(members[FIRST]) ? FIRST : SECOND];
    ck_assert_str_eq(observer->token, "bad");
    ck_assert_int_eq(observer->token_event, type);
}

SIM_TEST_EACH(player_whose_token_no_master_has_seen_is_last_choice_of_successor, 3) {
    enum { CRASH_AND_RESTART, LEAVE, NO_OTHER_CANDIDATE };
    baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    sim_leave(members[FIRST]);                                 /* frees the lowest slot */
    sim_set_link(members[SECOND], (sim_link){.delay_ms = 50}); /* so that it resumes last */
    sim_run(world, SHORT_WAIT_MS);
    if (variant == LEAVE) members[MASTER]->downlink.is_partitioned = true;
    else sim_crash(members[MASTER]);
    if (variant == NO_OTHER_CANDIDATE) sim_crash(members[SECOND]);
    options.token = "bad";
    options.token_size = 3;
    const sim_member *joiner = sim_join_and_wait(world, &options);
    sim_run(world, 100);
    if (variant == LEAVE) sim_close(members[MASTER]);
    else restart_relay(world);
    const sim_member *expected = variant == NO_OTHER_CANDIDATE ? joiner : members[SECOND];
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000, sim_find_event(joiner, BATON_EVENT_MASTER));
    ck_assert_int_eq(sim_get_status(joiner).master_slot, sim_get_slot(expected));
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, !strcmp(observers[expected->index].token, "bad"));
}

SIM_TEST(successor_gets_no_event_for_joins_that_a_master_has_seen) {
    const baton_options options = make_options(0, BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    add_spectator(world, options);
    sim_run(world, SHORT_WAIT_MS);
    sim_crash(members[MASTER]);
    sim_crash(members[SECOND]);
    restart_relay(world);
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 1000, is_master(members[FIRST]));
    ck_assert_uint_eq(sim_count_events(members[FIRST], BATON_EVENT_SPECTATOR_JOINED), 1);
    ck_assert_uint_eq(sim_count_events(members[FIRST], BATON_EVENT_JOINED), PLAYER_COUNT);
}

SIM_TEST(rejoin_without_token_carries_no_token) {
    baton_options options = make_options(0, BATON_SYNC_OFF);
    options.token = "first";
    options.token_size = 5;
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    rejoin(members[FIRST], options, NULL);
    SIM_EXPECT_EVENT(members[MASTER], SHORT_WAIT_MS, BATON_EVENT_REJOINED);
    ck_assert_uint_eq(observers[MASTER].rejoined_token_size, 0);
}

/* ---- Stale room records ---- */

SIM_TEST_EACH(match_continues_after_restart_from_stale_record, 2 * 2 * 3) {
    enum { SAME_MASTER, NEW_MASTER, DEAD_MASTER };
    const int change = variant / 4;
    const baton_options options =
        make_options(variant, variant & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF);
    sim_member *members[PLAYER_COUNT];
    start_match(world, &options, members);
    world->relay->is_storage_read_only = true;
    for (int i = 0; i < 2; i++) change_round(members[MASTER]);
    bt_client_set_alive(members[MASTER]->client, SECOND, false);
    if (change == NEW_MASTER) bt_client_hand_over(members[MASTER]->client, FIRST);
    sim_member *unrecorded = add_spectator(world, options);
    sim_run(world, SHORT_WAIT_MS);
    world->relay->is_storage_read_only = false;
    if (change == DEAD_MASTER) sim_crash(members[MASTER]);
    members[SECOND]->game.on_frame = check_progress;
    restart_relay(world);

    const uint32_t count = sim_get_common(members[SECOND])->count;
    SIM_WAIT_UNTIL(world, TAKEOVER_MS + 2000, observers[SECOND].count > count + 10);
    SIM_EXPECT_CLOSE(unrecorded, 2000, BATON_TICKET_REFUSED);
    sim_run(world, 5000);
    ck_assert(!members[FIRST]->closed && !members[SECOND]->closed);
    ck_assert_uint_eq(observers[SECOND].round_count, 3);
    if (change == DEAD_MASTER) return;
    ck_assert(is_master(members[change == NEW_MASTER ? FIRST : MASTER]));
    ck_assert(!bt_client_get_slot(members[SECOND]->client, SECOND).alive);
}
