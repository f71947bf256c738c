/* Runs the baton command against a real daemon. */
#include "client/tool/workload.h"
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/proxy.h"

static batond relay;

static pid_t start_tool(const char *name, const char *arguments) {
    return process_start(get_temp_path(name), "%s %s", get_program_path("baton"), arguments);
}

/* Asserts the exit status and returns the process's output. */
static const char *wait_for_tool(const char *name, pid_t pid, int expected_status) {
    const int exit_status = process_wait(pid);
    const char *output = format_text("%s", read_file(get_temp_path(name)));
    ck_assert_msg(exit_status == expected_status, "%s exited with status %d: %.2000s", name,
                  exit_status, output);
    write_file(get_temp_path(name), "");
    return output;
}

static const char *run_tool(const char *arguments, int expected_status) {
    return wait_for_tool("tool", start_tool("tool", arguments), expected_status);
}

static bool is_playing(const char *name) {
    return strstr(read_file(get_temp_path(name)), "Playing at") != NULL;
}

/* The bots run until SIGTERM. */
static pid_t start_bots(const char *name, const char *options) {
    const pid_t pid =
        start_tool(name, format_text("bots %s/room --json --seconds 0 %s", relay.url, options));
    WAIT_UNTIL(is_playing(name));
    return pid;
}

static const char *stop_bots(const char *name, pid_t pid, int expected_status) {
    kill(pid, SIGTERM);
    return wait_for_tool(name, pid, expected_status);
}

static double get_counter(const char *report, const char *prefix, const char *suffix) {
    return get_json_number(report, format_text("%s_%s", prefix, suffix));
}

static void assert_none_lost(const char *report) {
    for (int i = 0; i < 2; i++) {
        const char *prefix = i ? "messages" : "presses";
        ck_assert_msg(get_counter(report, prefix, "sent") ==
                          get_counter(report, prefix, "seen") +
                              get_counter(report, prefix, "excused"),
                      "%s", report);
    }
}

/* Tolerates stale presses, which the library drops by design if the machine stalls for a second. */
static void assert_all_seen(const char *report) {
    assert_none_lost(report);
    ck_assert_msg(
        get_counter(report, "presses", "sent") > 0 && get_counter(report, "messages", "sent") > 0 &&
            get_counter(report, "presses", "excused") <= get_json_number(report, "inputs_stale") &&
            get_counter(report, "messages", "excused") == 0,
        "%s", report);
}

TEST_EACH(bots_deliver_every_press_and_message_in_full_rooms, 3) {
    batond_start(&relay);
    const char *arguments = _i == 0
                                ? format_text("[::1]:%u --rooms 2 --password secret", relay.port)
                            : _i == 1 ? format_text("%s --tcp --workload noise", relay.url)
                                      : proxy_get_url(proxy_start(relay.port, 0.2, 1));
    const char *report =
        run_tool(format_text("bots --json --seconds 1 --messages 5 %s", arguments), 0);
    ck_assert_double_ge(get_json_number(report, "players"), 16);
    ck_assert_double_gt(get_json_number(report, "states_received"), 0);
    assert_all_seen(report);
    batond_stop(&relay);
}

static void wait_for_migration(void) {
    /* `watch` waits for a new state, so the new master has counted the change by then. */
    WAIT_UNTIL(get_json_number(run_tool(format_text("watch %s/room --once --json", relay.url), 0),
                               "epoch") > 1);
}

TEST(bots_deliver_everything_across_handovers) {
    batond_start(&relay);
    const char *report =
        run_tool(format_text("bots %s --json --seconds 2 --can-lead --hand-over 0.1 --messages 100",
                             relay.url),
                 0);
    ck_assert_double_gt(get_json_number(report, "master_changes"), 0);
    assert_all_seen(report);
    batond_stop(&relay);
}

TEST(bots_report_no_loss_when_master_is_killed) {
    batond_start(&relay);
    const pid_t master = start_bots("master", "--role master --can-lead");
    const pid_t players =
        start_bots("players", "--role players --players 4 --can-lead --messages 50");
    kill(master, SIGKILL);
    process_wait(master);
    wait_for_migration();
    const char *report = stop_bots("players", players, 0);
    assert_none_lost(report);
    ck_assert_double_gt(get_counter(report, "messages", "excused"), 0);
    batond_stop(&relay);
}

TEST(bots_join_named_room_when_another_process_hosts_it) {
    batond_start(&relay);
    const pid_t master = start_bots("master", "--role master");
    const char *command = format_text("bots %s/room --json --seconds 1 --messages 5", relay.url);
    assert_contains(run_tool(format_text("%s --role master", command), 1), "name_taken");
    const char *report = run_tool(format_text("%s --rooms 2", command), 0);
    ck_assert_double_eq(get_json_number(report, "players"), 15 + 16);
    assert_all_seen(report);
    stop_bots("master", master, 0);
    batond_stop(&relay);
}

TEST(bots_continue_after_relay_restart_and_master_exit) {
    batond_start(&relay);
    const pid_t master = start_bots("master", "--role master --can-lead");
    const pid_t players = start_bots("players", "--role players --players 4 --can-lead");
    batond_kill(&relay);
    batond_start(&relay);
    WAIT_UNTIL(batond_has_logged(&relay, "resumed"));
    stop_bots("master", master, 0);
    wait_for_migration();
    const char *report = stop_bots("players", players, 0);
    ck_assert_double_eq(get_json_number(report, "players"), 3);
    ck_assert_double_ge(get_json_number(report, "master_changes"), 1);
    assert_none_lost(report);
    batond_stop(&relay);
}

TEST(bots_master_without_successor_waits_for_remote_bots) {
    batond_start(&relay);
    const pid_t master = start_bots("master", "--role master");
    const pid_t players = start_bots("players", "--role players --players 3 --messages 50");
    const char *master_report = stop_bots("master", master, 0),
               *players_report = wait_for_tool("players", players, 0);
    ck_assert_double_eq(get_json_number(master_report, "messages_seen"),
                        get_json_number(players_report, "messages_sent"));
    batond_stop(&relay);
}

/* A client of the bots' game that does not follow the workload. */
static baton *connect_faulty_client(bool hosting) {
    baton_options options = {.url = relay.url, .room = "room", .late_join = true};
    bt_workload_describe(BT_WORKLOAD_ARENA, &options);
    baton *net = NULL;
    ck_assert_int_eq((hosting ? baton_host : baton_join)(&options, &net), BATON_OK);
    return net;
}

static void run_faulty_client(baton *net) {
    baton_wait(net, 10);
    while (baton_poll(net, NULL)) continue;
    if (baton_is_master(net) && baton_status_of(net).phase == BATON_LOBBY) baton_start(net);
    while (baton_tick(net))
        if (baton_is_master(net)) ((bt_workload_player *)baton_player(net, 0))->score++;
    baton_flush(net);
}

static bool is_any_key_held(baton *net) {
    bool pressed = false;
    for (int key = 0; key < BATON_KEYS; key++) pressed |= baton_held(baton_input_of(net, 1), key);
    return pressed;
}

TEST(bots_fail_when_master_sends_wrong_states) {
    batond_start(&relay);
    baton *net = connect_faulty_client(true);
    REPEAT_UNTIL(baton_status_of(net).phase == BATON_PLAYING, run_faulty_client(net));
    const pid_t bots = start_tool(
        "bots", format_text("bots %s/room --json --role players --players 2", relay.url));
    for (int presses = 0; presses < 2; presses++) {
        REPEAT_UNTIL(is_any_key_held(net), run_faulty_client(net));
        REPEAT_UNTIL(!is_any_key_held(net), run_faulty_client(net));
    }
    baton_close(net);
    const char *report = wait_for_tool("bots", bots, 1);
    ck_assert_double_gt(get_json_number(report, "states_wrong"), 0);
    ck_assert_double_eq(get_json_number(report, "players_dropped"), 1);
    assert_contains(report, "\"error\": \"master_left\"");
    batond_stop(&relay);
}

TEST(bots_fail_when_press_is_duplicated) {
    batond_start(&relay);
    const pid_t master = start_bots("master", "--role master");
    baton *net = connect_faulty_client(false);
    REPEAT_UNTIL(baton_status_of(net).states_received > 1, run_faulty_client(net));
    for (uint64_t changes = 0; changes < baton_status_of(net).inputs_dropped + 12; changes++) {
        const uint32_t tick = baton_state_tick(net);
        baton_set_key(net, BATON_SELF, 0, changes % 2 == 0);
        REPEAT_UNTIL(baton_state_tick(net) > tick + 2, run_faulty_client(net));
    }
    baton_close(net);
    ck_assert_double_gt(get_json_number(stop_bots("master", master, 1), "presses_wrong"), 0);
    batond_stop(&relay);
}

TEST(ping_reports_udp_and_tcp_separately) {
    batond_start(&relay);
    assert_contains(run_tool(format_text("ping --timeout 30 %s", relay.url), 0), relay.fingerprint);
    const char *udp_only = proxy_get_url(proxy_start(relay.port, 0, 1));
    assert_contains(run_tool(format_text("ping --json --udp --timeout 30 %s", udp_only), 0),
                    "{\"udp\": {\"ok\": true");
    assert_contains(run_tool(format_text("ping --json --tcp --timeout 0.2 %s", udp_only), 1),
                    "{\"tcp\": {\"ok\": false");
    batond_stop(&relay);
}

TEST(discover_lists_rooms_from_every_page) {
    batond_start(&relay);
    const pid_t bots = start_bots("bots", "--role master --rooms 20 --rate 10 --listed");
    const char *listing = run_tool(format_text("discover --json %s", relay.url), 0);
    for (int i = 2; i <= 20; i++) assert_contains(listing, format_text("\"code\": \"room-%d\"", i));
    assert_contains(run_tool(format_text("discover --game other/1 %s", relay.url), 0), "No room");
    stop_bots("bots", bots, 0);
    batond_stop(&relay);
}

TEST(watch_prints_unknown_layout_and_escapes_names) {
    batond_start(&relay);
    const game *host = SPAWN_HOST(.url = relay.url, .name = "\033[2J\"é", .max_spectators = 1);
    const char *text = run_tool(format_text("watch --once '%s'", host->invite), 0);
    ck_assert_ptr_null(strchr(text, '\033'));
    assert_contains(text, "player[0].presses u32 @0 = 0");
    const char *json = run_tool(format_text("watch --once --json '%s'", host->invite), 0);
    assert_contains(json, "\"name\": \"\\u001b[2J\\\"é\"");
    ck_assert_double_gt(get_json_number(json, "common.step"), 0);

    const char *profile = run_tool(format_text("watch --seconds 0.5 --json '%s'", host->invite), 0);
    const char *shares = strstr(profile, "\"shares\": ");
    ck_assert_ptr_nonnull(shares);
    const double noise_share = get_json_number(shares, "common.noise");
    ck_assert(noise_share > 0.5 && noise_share < 1);
    ck_assert_double_eq(get_json_number(shares, "player[].presses"), 0);
    assert_contains(text, "bandwidth: ");
    assert_contains(run_tool(format_text("watch %s/nowhere --json", relay.url), 1), "no_such_room");
    game_close_all();
    batond_stop(&relay);
}

TEST(usage_error_names_the_invalid_argument) {
    static const char *const cases[][2] = {
        {"play", "play: unknown command"},
        {"bots", "URL: missing operand"},
        {"bots 127.0.0.1 --players 17", "--players must be an integer from 1 to 16"},
        {"bots 127.0.0.1 --seconds nan", "--seconds must be a number"},
        {"bots 127.0.0.1 --workload are", "--workload must be one of quiet|arena|noise"},
        {"bots 127.0.0.1 --role players", "requires a room"},
        {"watch 127.0.0.1 --password", "--password: requires a value"},
        {"ping 127.0.0.1 --fast", "--fast: unknown option"},
        {"ping 127.0.0.1 ::1", "::1: unexpected operand"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_tool(cases[i][0], 2), cases[i][1]);
    assert_contains(run_tool("bots --help", 0), "--can-lead");
    assert_contains(run_tool("--version", 0), BATON_VERSION);
}
