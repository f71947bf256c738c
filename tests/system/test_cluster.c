/* A cluster of real relays on a real Redis. The simulator's tests assert the time limits. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"
#include "tests/system/redis.h"

enum { RELAYS = 3, PLAYERS = 3 };

typedef struct cluster {
    redis store;
    batond relays[RELAYS];
    game *players[PLAYERS]; /* the host first */
} cluster;

static bool has_store_status(const batond *relay, const char *status) {
    return strstr(run_batonctl(relay, "--json status"), format_text("\"store\": \"%s\"", status));
}

static unsigned count_rooms(const batond *relay) {
    return relay->pid ? (unsigned)get_json_number(run_batonctl(relay, "--json status"), "rooms")
                      : 0;
}

static size_t count_occurrences(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

/* `key_owner` may be `relay` itself. */
static void start_relay(batond *relay, const batond *key_owner, const char *settings) {
    relay->settings = format_text("[cluster]\n%s", settings);
    batond_configure(relay);
    relay->key_file = key_owner->key_file;
    batond_start(relay);
}

static void start_relays(cluster *c, const char *url) {
    for (int i = 0; i < RELAYS; i++)
        start_relay(&c->relays[i], c->relays, format_text("store = %s", url));
    WAIT_UNTIL(has_store_status(c->relays, "up") &&
               count_occurrences(run_batonctl(c->relays, "relays"), " ok ") == RELAYS);
}

static void start_cluster(cluster *c) {
    redis_start(&c->store);
    start_relays(c, format_text("redis://127.0.0.1:%u", c->store.port));
}

/* Each player enters through another relay, and the last one uses TCP. */
static void start_match(cluster *c) {
    c->players[0] = HOST(.url = c->relays[0].url, .room = "MATCH", .manual_start = true,
                         .listed = true, .takeover_ms = WAIT_TIMEOUT_MS);
    for (int i = 1; i < PLAYERS; i++)
        c->players[i] = JOIN(.url = c->relays[i].url, .room = "MATCH",
                             .transport = i == PLAYERS - 1 ? BATON_TCP : BATON_UDP);
}

static batond *find_owner(cluster *c) {
    for (int i = 0; i < RELAYS; i++)
        if (count_rooms(&c->relays[i])) return &c->relays[i];
    return NULL;
}

static void check_match(cluster *c) {
    for (int i = 0; i < PLAYERS; i++) {
        PLAY_UNTIL(!c->players[i]->status.interrupted);
        game_check_play(c->players[i]);
        ck_assert_uint_eq(c->players[i]->events[BATON_EVENT_LEFT], 0);
    }
}

/* Plays until the relay serves every player: input that is sent during an outage may expire. */
static void play_until_all_use(cluster *c, const batond *relay) {
    for (int i = 0; i < PLAYERS; i++)
        PLAY_UNTIL(strstr(c->players[i]->status.relay_address, format_text(":%u", relay->port)));
}

static void stop_cluster(cluster *c) {
    game_close_all();
    if (c->store.pid) redis_kill(&c->store);
    for (int i = 0; i < RELAYS; i++)
        if (c->relays[i].pid) batond_stop(&c->relays[i]);
}

/* ---- The three events ---- */

TEST(drain_and_sigterm_move_a_live_match) {
    cluster c = {0};
    start_cluster(&c);
    start_match(&c);
    batond *drained = find_owner(&c), *terminated;
    assert_contains(run_batonctl(drained, "drain"), "rooms move to other relays");
    PLAY_UNTIL((terminated = find_owner(&c)) && terminated != drained);
    play_until_all_use(&c, terminated);
    check_match(&c);

    kill(terminated->pid, SIGTERM);
    PLAY_UNTIL(process_has_exited(terminated->pid));
    ck_assert_int_eq(process_wait(terminated->pid), 0);
    terminated->pid = 0;
    ck_assert(batond_has_logged(terminated, "stopping, with 0 rooms"));
    check_match(&c);
    ck_assert_ptr_ne(find_owner(&c), drained);
    game_check_play(JOIN(.url = drained->url, .room = "MATCH"));
    stop_cluster(&c);
}

TEST(match_is_adopted_when_its_relay_is_killed) {
    cluster c = {0};
    netns_enter("cluster"); /* so that no other test takes the killed relay's port */
    start_cluster(&c);
    start_match(&c);
    check_match(&c);
    batond *killed = find_owner(&c), *adopter;
    batond_kill(killed);
    PLAY_UNTIL((adopter = find_owner(&c)));
    play_until_all_use(&c, adopter);
    check_match(&c);
    ck_assert(batond_has_logged(adopter, "adopted"));

    batond_start(killed); /* with the room's old record */
    PLAY_UNTIL(count_rooms(killed) == 0);
    game_check_play(JOIN(.url = killed->url, .room = "MATCH"));
    stop_cluster(&c);
}

TEST_EACH(match_continues_while_the_store_is_killed_or_frozen_and_returns_empty, 2) {
    cluster c = {0};
    start_cluster(&c);
    start_match(&c);
    const batond *owner = find_owner(&c), *other = &c.relays[owner == c.relays];
    if (_i) kill(c.store.pid, SIGSTOP);
    else redis_kill(&c.store);
    check_match(&c);
    ck_assert_int_eq(TRY_HOST(.url = other->url), BATON_STORE_UNAVAILABLE);
    ck_assert_int_eq(TRY_JOIN(.url = other->url, .room = "MATCH"), BATON_STORE_UNAVAILABLE);
    ck_assert(has_store_status(other, "down"));
    check_match(&c);

    if (_i) redis_kill(&c.store);
    redis_start(&c.store);
    PLAY_UNTIL(has_store_status(other, "up"));
    ck_assert_int_eq(TRY_HOST(.url = other->url, .room = "MATCH"), BATON_NAME_TAKEN);
    redis_run_command(&c.store, "FLUSHALL");
    game_check_play(JOIN(.url = other->url, .room = "MATCH"));
    check_match(&c);
    stop_cluster(&c);
}

TEST(relays_follow_a_sentinel_failover) {
    cluster c = {.store.settings = "repl-diskless-sync-delay 0"};
    redis_start(&c.store);
    redis replica = {.settings = format_text("replicaof 127.0.0.1 %u", c.store.port)};
    redis_start(&replica);
    WAIT_UNTIL(strstr(redis_run_command(&replica, "INFO replication"), "master_link_status:up"));
    redis sentinel = {format_text("sentinel monitor baton 127.0.0.1 %u 1\n"
                                  "sentinel down-after-milliseconds baton 2000",
                                  c.store.port),
                      .is_sentinel = true};
    redis dead_sentinel = {.is_sentinel = true};
    redis_start(&sentinel);
    redis_start(&dead_sentinel);
    redis_kill(&dead_sentinel);
    start_relays(&c, format_text("redis+sentinel://127.0.0.1:%u,127.0.0.1:%u/baton",
                                 dead_sentinel.port, sentinel.port));
    start_match(&c);

    redis_kill(&c.store);
    check_match(&c);
    for (int i = 0; i < RELAYS; i++)
        PLAY_UNTIL(
            batond_has_logged(&c.relays[i], format_text("port %u: connected", replica.port)));
    for (int i = 0; i < RELAYS; i++) game_check_play(JOIN(.url = c.relays[i].url, .room = "MATCH"));
    check_match(&c);
    redis_kill(&sentinel);
    redis_kill(&replica);
    stop_cluster(&c);
}

/* ---- Connecting to the store ---- */

TEST(relays_reach_the_store_by_name_or_socket_with_a_password) {
    cluster c = {.store.settings = "requirepass p@ss/word\nuser game on >other ~* +@all"};
    redis_start(&c.store);
    write_file(get_temp_path("password"), "p@ss/word\n");
    start_relay(&c.relays[0], c.relays,
                format_text("store = redis://:p%%40ss%%2Fword@localhost:%u/2", c.store.port));
    start_relay(&c.relays[1], c.relays,
                format_text("store = redis+unix://%s?db=2\nstore_password_file = %s",
                            c.store.socket_path, get_temp_path("password")));
    start_relay(&c.relays[2], c.relays,
                format_text("store = valkey://game:other@127.0.0.1:%u/2", c.store.port));
    for (int i = 0; i < RELAYS; i++) WAIT_UNTIL(has_store_status(&c.relays[i], "up"));
    start_match(&c);
    check_match(&c);

    batond refused = {0};
    start_relay(&refused, c.relays,
                format_text("store = redis://:hunter2@127.0.0.1:%u", c.store.port));
    PLAY_UNTIL(batond_has_logged(&refused, "WRONGPASS"));
    ck_assert(!batond_has_logged(&refused, "hunter2") && has_store_status(&refused, "down"));
    ck_assert(
        !strstr(run_shell("%s --config %s --check", get_program_path("batond"), refused.config),
                "hunter2"));
    batond_stop(&refused);
    stop_cluster(&c);
}

/* ---- The script's indexes, and batonctl ---- */

/* True once every player is in a room of `count`. */
static bool poll_and_check_full(baton *const *players, int count) {
    bool is_full = true;
    for (int i = 0; i < count; i++) {
        for (baton_event event; baton_poll(players[i], &event);)
            ck_assert_int_ne(event.type, BATON_EVENT_CLOSED);
        baton_flush(players[i]);
        is_full &= baton_status_of(players[i]).players == count;
    }
    return is_full;
}

TEST(search_and_quick_match_span_the_cluster) {
    enum { LISTED_ROOMS = 40, MATCHED_PLAYERS = 6 };
    cluster c = {0};
    start_cluster(&c);
    for (int i = 0; i < LISTED_ROOMS; i++) HOST(.url = c.relays[0].url, .listed = true);
    for (int i = 0; i < RELAYS; i++) ck_assert_uint_gt(count_rooms(&c.relays[i]), 0);
    const char *search = format_text("%s discover %s", get_program_path("baton"), c.relays[1].url);
    const char *game_name = game_complete_options((baton_options){0}).game;
    ck_assert_uint_eq(count_occurrences(run_shell("%s", search), game_name), LISTED_ROOMS);
    game_close_all();
    WAIT_UNTIL(!strstr(run_shell("%s || true", search), game_name));

    baton *players[MATCHED_PLAYERS];
    for (int i = 0; i < MATCHED_PLAYERS; i++) {
        const baton_options options = game_complete_options(
            (baton_options){.url = c.relays[i % RELAYS].url, .max_players = MATCHED_PLAYERS});
        ck_assert_int_eq(baton_join_or_host(&options, &players[i]), BATON_OK);
    }
    WAIT_UNTIL(poll_and_check_full(players, MATCHED_PLAYERS));
    for (int i = 0; i < MATCHED_PLAYERS; i++) baton_close(players[i]);
    stop_cluster(&c);
}

TEST(batonctl_finds_rooms_and_bans_across_relays_and_the_store_holds_no_secret) {
    cluster c = {.store.settings = "rdbcompression no"};
    start_cluster(&c);
    start_match(&c);
    const batond *owner = find_owner(&c), *other = &c.relays[owner == c.relays];
    const char *report = format_text("%s", run_batonctl(other, "--json find match"));
    assert_contains(report, owner->url);
    assert_contains(report, "\"self\": false");
    assert_contains(run_batonctl(other, "find nowhere 2>&1 || true"), "no relay of the cluster");
    assert_contains(run_batonctl(other, "metrics"), "baton_store_up 1");

    run_batonctl(other, "ban account banned-account");
    PLAY_UNTIL(strstr(run_batonctl(owner, "bans"), "banned-account"));
    redis_run_command(&c.store, "SAVE");
    ck_assert_str_eq(run_shell("grep -caE 'MATCH|banned-account|127\\.0' %s/dump.rdb || true; "
                               "grep -ca baton:created %s/dump.rdb",
                               c.store.directory, c.store.directory),
                     "0\n1\n");
    run_batonctl(other, "ban address 127.0.0.0/8");
    ck_assert_int_eq(game_wait_until_closed(c.players[1]), BATON_BANNED);
    stop_cluster(&c);
}
