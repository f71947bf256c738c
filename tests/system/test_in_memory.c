/* The in-memory relay, and the parts of the public API that its virtual time makes testable. */
#include "baton.h"
#include "baton_relay.h"
#include "tests/harness.h"

#include <stdio.h>
#include <sys/resource.h>

enum { FRAME_US = 16667, KEY = 5, LOG_BYTES = 4096 };

typedef struct player {
    int32_t x;
    uint32_t press_count;
    int unlisted;
} player;

typedef struct match {
    baton_relay *relay;
    baton_extra_options extra;
    baton_options options;
    baton *members[BATON_MAX_PLAYERS];
    int member_count;
    size_t event_counts[BATON_MAX_PLAYERS][BATON_EVENT_MISSED + 1];
    char log[LOG_BYTES];
} match;

static void append_misuse(const char *line, void *user) {
    char *log = user;
    const size_t length = strlen(log);
    if (strstr(line, "misuse")) snprintf(log + length, LOG_BYTES - length, "%s\n", line);
}

static void start_relay(match *m, uintptr_t seed) {
    static const baton_var vars[] = {BATON_VAR(player, x, BATON_I32),
                                     BATON_VAR(player, press_count, BATON_U32), BATON_END};
    *m = (match){0};
    const baton_relay_options relay_options = {.in_memory = true, .seed = seed};
    ck_assert_int_eq(baton_relay_start(&relay_options, &m->relay), BATON_OK);
    m->extra = (baton_extra_options){.size = sizeof m->extra, .relay = m->relay};
    m->options = (baton_options){.game = "test/1",
                                 .room = "TEST",
                                 .player = {sizeof(player), vars},
                                 .can_lead = true,
                                 .user = m->log,
                                 .extra = &m->extra};
}

static void run_tick(baton *net) {
    for (int slot = 0; baton_is_master(net) && slot < baton_slots(net); slot++) {
        player *block = baton_player(net, slot);
        block->x += 1 + baton_held(baton_input_of(net, slot), KEY);
        block->press_count += baton_pressed(baton_input_of(net, slot), KEY);
    }
}

static void run_frame(match *m, int index) {
    baton *net = m->members[index];
    for (baton_event event; baton_poll(net, &event);)
        if (event.type <= BATON_EVENT_MISSED) m->event_counts[index][event.type]++;
    while (baton_tick(net)) run_tick(net);
    baton_flush(net);
}

static void run_frames(match *m, int frame_count) {
    for (int frame = 0; frame < frame_count; frame++) {
        for (int i = 0; i < m->member_count; i++) run_frame(m, i);
        baton_relay_advance_time(m->relay, FRAME_US);
    }
}

static void add_members(match *m, int count) {
    for (int i = 0; i < count; i++) {
        ck_assert_int_eq((i ? baton_join : baton_host)(&m->options, &m->members[i]), BATON_OK);
        m->member_count++;
        run_frames(m, 10);
        ck_assert_int_eq(baton_status_of(m->members[i]).slot, i);
    }
}

/* Stops the relay first: its clients may outlive it. */
static void end_match(match *m) {
    baton_relay_stop(m->relay);
    for (int i = 0; i < m->member_count; i++) baton_close(m->members[i]);
}

/* ---- The relay ---- */

/* Returns a hash of what every member saw in every frame. */
static uint64_t play_lossy_match(uintptr_t seed, const char *password) {
    enum { FRAME_COUNT = 600, MEMBER_COUNT = 4 };
    match m;
    start_relay(&m, seed);
    m.options.password = password;
    add_members(&m, MEMBER_COUNT);
    uint64_t hash = 0;
    for (int i = 0; i < MEMBER_COUNT; i++) baton_simulate(m.members[i], 40, 20, 0.1F);
    for (int frame = 0; frame < FRAME_COUNT; frame++) {
        for (int i = 0; i < MEMBER_COUNT; i++) {
            baton_set_key(m.members[i], BATON_SELF, KEY, frame % 10 < 5);
            hash = hash * 31 + (uint32_t)((player *)baton_player(m.members[i], 1))->x +
                   baton_status_of(m.members[i]).bytes_received;
        }
        run_frames(&m, 1);
    }
    run_frames(&m, 60);
    for (int i = 0; i < MEMBER_COUNT; i++)
        ck_assert_uint_eq(((player *)baton_player(m.members[1], i))->press_count, FRAME_COUNT / 10);
    end_match(&m);
    return hash;
}

TEST_EACH(virtual_time_repeats_lossy_match_exactly_for_each_seed, 2) {
    const char *password = _i ? "secret" : NULL;
    const uint64_t hash = play_lossy_match(1, password);
    ck_assert_uint_eq(play_lossy_match(1, password), hash);
    ck_assert_uint_ne(play_lossy_match(2, NULL), hash);
}

TEST_EACH(single_player_runs_in_real_time_without_any_descriptor, 2) {
    struct rlimit old_limit;
    getrlimit(RLIMIT_NOFILE, &old_limit);
    match m;
    start_relay(&m, 0);
    m.options.network_thread = _i == 1;
    m.options.max_players = 1;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, old_limit.rlim_max});
    baton_host(&m.options, &m.members[m.member_count++]);
    while (baton_state_tick(m.members[0]) < 10 && !baton_error(m.members[0])[0]) {
        run_frame(&m, 0);
        if (_i == 1) baton_wait(m.members[0], 100);
    }
    const baton_phase phase = baton_status_of(m.members[0]).phase;
    setrlimit(RLIMIT_NOFILE, &old_limit);
    ck_assert_int_eq(phase, BATON_PLAYING);
    end_match(&m);
}

TEST(stopped_relay_closes_its_clients) {
    match m;
    start_relay(&m, 0);
    add_members(&m, 1);
    baton_relay_stop(m.relay);
    run_frame(&m, 0);
    ck_assert_str_eq(baton_error(m.members[0]), baton_result_text(BATON_RELAY_STOPPED));
    baton_close(m.members[0]);
}

TEST(in_memory_options_are_refused_together_with_sockets) {
    match m;
    start_relay(&m, 0);
    baton_relay *relay;
    baton_relay_options options = {.listen = "127.0.0.1", .in_memory = true};
    ck_assert_int_eq(baton_relay_start(&options, &relay), BATON_BAD_ARGUMENT);
    options.in_memory = false;
    ck_assert_int_eq(baton_relay_start(&options, &relay), BATON_OK);
    ck_assert_int_eq(baton_relay_advance_time(relay, 1), BATON_BAD_ARGUMENT);
    m.extra.relay = relay;
    ck_assert_int_eq(baton_host(&m.options, &m.members[m.member_count++]), BATON_BAD_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(baton_error(m.members[0]), "in_memory"));
    baton_relay_stop(relay);
    end_match(&m);
}

TEST_EACH(extra_options_with_a_wrong_size_are_refused, 2) {
    match m;
    start_relay(&m, 0);
    m.extra.size = _i ? sizeof(void *) : 0;
    ck_assert_int_eq(baton_host(&m.options, &m.members[m.member_count++]), BATON_BAD_ARGUMENT);
    ck_assert_ptr_nonnull(strstr(baton_error(m.members[0]), "options.extra->size"));
    end_match(&m);
}

TEST(in_memory_url_without_the_relay_option_is_refused) {
    match m;
    start_relay(&m, 0);
    m.options.url = baton_relay_url(m.relay);
    m.options.extra = NULL;
    ck_assert_int_eq(baton_host(&m.options, &m.members[m.member_count++]), BATON_BAD_URL);
    ck_assert_ptr_nonnull(strstr(baton_error(m.members[0]), "options.extra->relay"));
    end_match(&m);
}

/* Jitter reorders the packets of the keyframe that the successor needs. */
TEST_EACH(successor_takes_over_a_large_state_promptly_despite_reordering, 4) {
    enum { MAX_TAKEOVER_FRAMES = 15 };
    typedef struct terrain {
        uint8_t cells[8000];
    } terrain;
    static const baton_var vars[] = {BATON_VAR(terrain, cells, BATON_BYTES), BATON_END};
    match m;
    start_relay(&m, (uintptr_t)_i);
    m.options.common = (baton_block){sizeof(terrain), vars};
    m.options.large_state = true;
    add_members(&m, 2);
    terrain *expected = baton_common(m.members[0]);
    for (size_t i = 0; i < sizeof expected->cells; i++) expected->cells[i] = (uint8_t)(i * i / 7);
    baton_simulate(m.members[1], 40, 10, 0);
    run_frames(&m, 120);

    baton_leave(m.members[0]);
    run_frames(&m, MAX_TAKEOVER_FRAMES);
    ck_assert(baton_is_master(m.members[1]));
    ck_assert_mem_eq(baton_common(m.members[1]), expected, sizeof *expected);
    end_match(&m);
}

/* ---- The game loop ---- */

/* Each tick costs the master 18 ms, during which the player runs. The variants add no time and
 * 8 ms for the rest of its frame. */
TEST_EACH(master_over_its_tick_budget_publishes_every_tick_and_reads_fresh_input, 2) {
    enum { TICK_COST_US = 18000, TICK_COUNT = 300 };
    match m;
    start_relay(&m, 0);
    add_members(&m, 2);
    baton *master = m.members[0], *guest = m.members[1];
    const uint64_t old_state_count = baton_status_of(guest).states_received;
    uint32_t tick_count = 0, frame_count = 0;
    for (; tick_count < TICK_COUNT; frame_count++) {
        while (baton_poll(master, NULL)) continue;
        while (baton_tick(master)) {
            run_tick(master);
            ck_assert_uint_eq(((player *)baton_player(master, 1))->press_count, tick_count++);
            baton_relay_advance_time(m.relay, TICK_COST_US);
            baton_set_key(guest, BATON_SELF, KEY, true);
            baton_set_key(guest, BATON_SELF, KEY, false);
            run_frame(&m, 1);
        }
        baton_flush(master);
        baton_relay_advance_time(m.relay, _i ? 8000 : 100);
    }
    ck_assert_uint_ge(baton_status_of(guest).states_received - old_state_count, TICK_COUNT - 2);
    ck_assert_uint_ge(frame_count, TICK_COUNT / 3);
    end_match(&m);
}

TEST(leave_needs_only_polling_and_closes_after_delivery) {
    static const uint8_t body[100000];
    match m;
    start_relay(&m, 0);
    add_members(&m, 2);
    baton_simulate(m.members[0], 0, 0, 1);
    const baton_message message = {.to = BATON_MASTER, .data = body, .size = sizeof body};
    ck_assert_int_eq(baton_send(m.members[1], &message, NULL), BATON_OK);
    baton_leave(m.members[1]);
    m.member_count = 1;
    for (int frame = 0; !baton_error(m.members[1])[0]; frame++) {
        ck_assert_int_lt(frame, 600);
        if (frame == 120) baton_simulate(m.members[0], 0, 0, 0);
        while (baton_poll(m.members[1], NULL)) continue;
        run_frames(&m, 1);
    }
    ck_assert_uint_eq(m.event_counts[0][BATON_EVENT_MESSAGE], 1);
    ck_assert_uint_eq(m.event_counts[0][BATON_EVENT_MISSED], 0);
    baton_close(m.members[1]);
    end_match(&m);
}

TEST(every_member_sees_each_slots_round_trip_to_the_current_master) {
    enum { MEMBER_COUNT = 3, FRAME_ALLOWANCE_MS = 70 };
    static const int delays_ms[MEMBER_COUNT] = {10, 60, 150};
    match m;
    start_relay(&m, 0);
    add_members(&m, MEMBER_COUNT);
    for (int i = 0; i < MEMBER_COUNT; i++)
        baton_simulate(m.members[i], (uint32_t)delays_ms[i], 0, 0);
    for (int master = 0; master < 2; master++) {
        run_frames(&m, 600);
        for (int i = 0; i < MEMBER_COUNT * MEMBER_COUNT; i++) {
            const int slot = i % MEMBER_COUNT;
            const int actual_ms =
                (int)baton_slot_of(m.members[i / MEMBER_COUNT], slot).round_trip_ms;
            const int path_ms = slot == master ? 0 : 2 * (delays_ms[slot] + delays_ms[master]);
            ck_assert_int_ge(actual_ms, path_ms * 9 / 10);
            ck_assert_int_le(actual_ms, slot == master ? 0 : path_ms + FRAME_ALLOWANCE_MS);
        }
        baton_hand_over(m.members[0], 1);
    }
    end_match(&m);
}

/* ---- Misuse ---- */

TEST_EACH(each_misuse_is_logged_once_with_its_value, 10) {
    static const char *const expected[] = {"key 1073741903",
                                           "axis 8",
                                           "baton_player got slot 101",
                                           "baton_add_motion ignores slot 0",
                                           "baton_send got player id 2",
                                           "baton_kick got player id 3",
                                           "player[1].x was set to -7",
                                           "baton_ban got player id 3",
                                           "baton_get_player_property got slot 101",
                                           "baton_get_private_player got slot 101"};
    match m;
    start_relay(&m, 0);
    m.options.log = append_misuse;
    add_members(&m, 4);
    baton *guest = m.members[1];
    ((player *)baton_player(guest, 1))->unlisted++;
    run_frames(&m, 2);
    ck_assert_str_eq(m.log, "");
    for (int repeat = 0; repeat < 2; repeat++) {
        if (_i == 0) baton_set_key(guest, BATON_SELF, 1073741903, true);
        if (_i == 1) baton_set_axis(guest, BATON_SELF, BATON_AXES, 1);
        if (_i == 2) ck_assert_ptr_null(baton_player(guest, 101));
        if (_i == 3) baton_add_motion(guest, 0, 1, 1);
        if (_i == 4)
            ck_assert_int_eq(baton_send(guest, &(baton_message){.to = 2}, NULL),
                             BATON_NO_SUCH_PLAYER);
        if (_i == 5) ck_assert_int_eq(baton_kick(m.members[0], 3, ""), BATON_NO_SUCH_PLAYER);
        if (_i == 6) ((player *)baton_player(guest, 1))->x = -7;
        if (_i == 7) ck_assert_int_eq(baton_ban(m.members[0], 3, ""), BATON_NO_SUCH_PLAYER);
        if (_i == 8) ck_assert_ptr_null(baton_get_player_property(guest, 101, "team"));
        if (_i == 9) ck_assert_ptr_null(baton_get_private_player(guest, 101));
        run_frames(&m, 2);
    }
    ck_assert_ptr_nonnull(strstr(m.log, expected[_i]));
    ck_assert_ptr_eq(strchr(m.log, '\n'), strrchr(m.log, '\n'));
    end_match(&m);
}
