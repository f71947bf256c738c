/* batond's admin interfaces: batonctl, the control socket, /metrics and /healthz. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sysexits.h>
#include <unistd.h>

#define METRICS_ADDRESS "127.0.0.1:24818"

enum { METRICS_PORT = 24818 };

static void assert_batonctl_fails(const batond *relay, const char *arguments, int status,
                                  const char *message) {
    const char *output = get_temp_path("refusal");
    remove(output);
    const pid_t pid = process_start(output, "%s --socket %s %s", get_program_path("batonctl"),
                                    relay->control_socket, arguments);
    ck_assert_int_eq(process_wait(pid), status);
    assert_contains(read_file(output), message);
}

static const char *query_json(const batond *relay, const char *command, const char *filter) {
    return run_batonctl(relay, format_text("--json %s | jq -cj '%s'", command, filter));
}

/* Returns the response body followed by the status code. */
static const char *http_get(const char *path) {
    return run_shell("curl -sS --noproxy '*' -w '%%{http_code}' http://" METRICS_ADDRESS "%s",
                     path);
}

static void send_partial_http_request(void) {
    const struct sockaddr_in address = {
        AF_INET, htons(METRICS_PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    const int connection = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(connection, &address, sizeof address), 0);
    ck_assert_int_gt(dprintf(connection, "GET /metr"), 0);
}

static int send_to_control(const batond *relay, const char *text) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", relay->control_socket);
    const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(connect(connection, &address, sizeof address), 0);
    ck_assert_int_eq(send(connection, text, strlen(text), MSG_NOSIGNAL), (ssize_t)strlen(text));
    return connection;
}

/* ---- batonctl ---- */

TEST(batonctl_lists_rooms_and_players_as_text_and_json) {
    batond relay = {0};
    batond_start(&relay);
    ck_assert_str_eq(run_batonctl(&relay, "--json rooms"), "{\"rooms\": []}\n");
    const game *host = HOST(.url = relay.url, .room = "den", .name = "Zo\u00eb", .max_players = 4);
    game_check_play(
        JOIN(.url = host->invite, .name = "\xff\u00e9\"\x1b[2J", .transport = BATON_TCP));

    ck_assert_str_eq(query_json(&relay, "status", "[.rooms, .sessions, .health]"), "[1,2,\"ok\"]");
    assert_contains(run_batonctl(&relay, "status"), relay.fingerprint);
    ck_assert_str_eq(query_json(&relay, "rooms", ".rooms[] | [.code, .players, .max_players]"),
                     "[\"den\",2,4]");
    assert_contains(run_batonctl(&relay, "rooms"), "\nden   lobby  2        4  ");

    ck_assert_str_eq(
        query_json(&relay, "players DEN", ".players[] | [.slot, .role, .transport, .name]"),
        "[0,\"master\",\"udp\",\"Zo\u00eb\"][1,\"player\",\"tcp\",\"\ufffd\u00e9\\\"\\u001b[2J\"]");
    PLAY_UNTIL(*query_json(&relay, "players den",
                           "all(.players[]; .round_trip_ms > 0 and .loss_percent >= 0)") == 't');
    assert_contains(run_batonctl(&relay, "players den"), "  \ufffd\u00e9\\\"\\x1b[2J\n");
    game_close_all();
    batond_stop(&relay);
}

TEST(kick_and_close_deliver_reason_to_members) {
    batond relay = {0};
    batond_start(&relay);
    game *host = HOST(.url = relay.url, .room = "den"), *player = JOIN(.url = host->invite);
    run_batonctl(&relay, format_text("kick den %u 'no camping'", player->status.player_id));
    ck_assert_int_eq(game_wait_until_closed(player), BATON_KICKED);
    assert_contains(player->error, "no camping");

    run_batonctl(&relay, "close den");
    ck_assert_int_eq(game_wait_until_closed(host), BATON_CLOSED_BY_OPERATOR);
    game_close_all();
    batond_stop(&relay);
}

TEST(invalid_command_reports_error_and_changes_nothing) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .room = "den");
    assert_batonctl_fails(&relay, "--json close attic", EXIT_FAILURE,
                          "\"error\": \"no_such_room\"");
    assert_batonctl_fails(&relay,
                          format_text("kick den %llu", host->status.player_id + (1ULL << 32)),
                          EXIT_FAILURE, "the room has no member with id");
    assert_batonctl_fails(&relay, format_text("close den %0200d", 0), EXIT_FAILURE,
                          "at most 127 bytes");
    assert_batonctl_fails(&relay, "kick den bob", EX_USAGE, "kick needs a member's id");
    assert_batonctl_fails(&relay, "players", EX_USAGE, "players needs a room's code");
    assert_batonctl_fails(&relay, "drain now", EX_USAGE, "drain needs on or off");
    assert_batonctl_fails(&relay, "rooms den", EX_USAGE, "too many arguments");
    assert_batonctl_fails(&relay, "stop", EX_USAGE, "unknown command");
    ck_assert_str_eq(query_json(&relay, "status", "[.sessions, .draining]"), "[1,false]");
    game_close_all();
    batond_stop(&relay);
    assert_batonctl_fails(&relay, "status", EXIT_FAILURE, "is batond running?");
}

TEST(reload_reports_changed_settings_or_config_error) {
    batond relay = {0};
    batond_start(&relay);
    relay.settings = "name = new"; /* the rewrite also changes port from 0 to the bound port */
    batond_configure(&relay);
    ck_assert_str_eq(run_batonctl(&relay, "reload"),
                     "Reloaded.\nChanged: [relay] name\nNeeds a restart: [relay] port\n");
    relay.settings = "nane = newer";
    batond_configure(&relay);
    assert_batonctl_fails(&relay, "reload", EXIT_FAILURE, ".ini:6: unknown key nane");
    batond_stop(&relay);
}

TEST(paginated_room_list_contains_each_room_once) {
    batond relay = {0};
    batond_start(&relay);
    const pid_t bots = process_start(get_temp_path("bots.log"),
                                     "%s bots %s --rooms 70 --players 2 --rate 2 --seconds 300",
                                     get_program_path("baton"), relay.url);
    WAIT_UNTIL(get_json_number(run_batonctl(&relay, "--json status"), "rooms") == 70);
    ck_assert_str_eq(query_json(&relay, "rooms", "[.rooms[].code] | [length, (unique | length)]"),
                     "[70,70]");
    kill(bots, SIGKILL);
    process_wait(bots);
    batond_stop(&relay);
}

/* ---- The control socket ---- */

TEST(control_socket_has_mode_0600_and_replaces_no_existing_file) {
    batond relay = {0}, other = {0};
    batond_start(&relay);
    struct stat status;
    ck_assert(stat(relay.control_socket, &status) == 0 && (status.st_mode & ALLPERMS) == 0600);

    batond_configure(&other);
    const char *existing_paths[] = {relay.control_socket, relay.key_file};
    for (size_t i = 0; i < COUNT_OF(existing_paths); i++) {
        other.control_socket = existing_paths[i];
        batond_configure(&other);
        const pid_t pid =
            process_start(other.log, "%s -c %s", get_program_path("batond"), other.config);
        ck_assert_int_eq(process_wait(pid), EX_CONFIG);
    }
    assert_contains(read_file(relay.key_file), relay.fingerprint);
    ck_assert_double_eq(get_json_number(run_batonctl(&relay, "--json status"), "pid"), relay.pid);
    batond_stop(&relay);
}

TEST(control_server_rejects_malformed_requests_and_evicts_idle_clients) {
    batond relay = {0};
    batond_start(&relay);
    const char *malformed_requests[] = {"status\n",
                                        "[]\n",
                                        "{\"command\":7}\n",
                                        "{\"command\":\"stop\"}\n",
                                        "{\"command\":\"drain\",\"of\":true}\n",
                                        format_text("%*s", 5000, "")};
    for (size_t i = 0; i < COUNT_OF(malformed_requests); i++) {
        const int connection = send_to_control(&relay, malformed_requests[i]);
        char response[256] = "";
        ck_assert_int_gt(read(connection, response, sizeof response - 1), 0);
        assert_contains(response, "{\"error\":\"bad_argument\"");
        close(connection);
    }
    close(send_to_control(&relay, "{\"command\":\"metrics\"}\n"));
    for (int i = 0; i < 200; i++) send_to_control(&relay, "{\"comm");
    ck_assert_str_eq(query_json(&relay, "status", ".health"), "ok");
    batond_stop(&relay);
}

/* ---- HTTP ---- */

TEST(metrics_count_events_and_pass_promtool) {
    netns_enter("server");
    batond relay = {.settings =
                        "[metrics]\nlisten = " METRICS_ADDRESS "\n[limits]\ntimeout = 20500ms"};
    batond_start(&relay);
    game *host = HOST(.url = relay.url, .can_lead = true);
    game *player = JOIN(.url = host->invite, .can_lead = true);
    ck_assert_int_eq(TRY_JOIN(.url = relay.url, .room = "attic"), BATON_NO_SUCH_ROOM);
    game_check_play(player);
    game_close(host);
    PLAY_UNTIL(player->status.master_id == player->status.player_id);

    const char *metrics = format_text("%s", http_get("/metrics"));
    const char *expected_lines[] = {"baton_rooms 1\n",
                                    "baton_sessions 1\n",
                                    "baton_joins_total 2\n",
                                    "baton_takeovers_total 1\n",
                                    "baton_resumes_total 0\n",
                                    "baton_refusals_total{reason=\"no_such_room\"} 1\n",
                                    "baton_departures_total{reason=\"left\"} 1\n",
                                    "baton_drops_total{reason=\"forged\"} 0\n",
                                    "baton_limit{setting=\"timeout\"} 20.5\n"};
    for (size_t i = 0; i < COUNT_OF(expected_lines); i++)
        assert_contains(metrics, format_text("\n%s", expected_lines[i]));
    ck_assert(!strstr(metrics, "_bytes_total 0\n") && !strstr(metrics, "delay_seconds_count 0\n"));

    write_file(get_temp_path("metrics"),
               format_text("%.*s", (int)(strlen(metrics) - strlen("200")), metrics));
    run_shell("%s check metrics <%s", get_program_path("promtool"), get_temp_path("metrics"));
    assert_contains(http_get("/"), "404");
    ck_assert_str_eq(query_json(&relay, "metrics", ".metrics.baton_joins_total"), "2");
    ck_assert_str_eq(
        query_json(&relay, "metrics", ".metrics[\"baton_limit{setting=\\\"timeout\\\"}\"]"),
        "20.5");
    game_close_all();
    batond_stop(&relay);
}

TEST(draining_or_full_relay_refuses_new_rooms_keeps_matches_and_fails_healthz) {
    netns_enter("server");
    batond relay = {.settings = "[metrics]\nlisten = " METRICS_ADDRESS "\n[limits]\nrooms = 2"};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    send_partial_http_request();
    ck_assert_str_eq(http_get("/healthz"), "ok\n200");

    run_batonctl(&relay, "drain");
    ck_assert_str_eq(http_get("/healthz"), "draining\n503");
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_RELAY_DRAINING);
    game *player = JOIN(.url = host->invite);

    run_batonctl(&relay, "drain off");
    HOST(.url = relay.url);
    ck_assert_str_eq(http_get("/healthz"), "full\n503");
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_RELAY_FULL);
    game_check_play(player);
    game_close_all();
    batond_stop(&relay);
}

TEST(host_tries_each_resolved_address_and_invite_names_accepting_relay) {
    netns_enter("server");
    netns_replace_file("/etc/hosts", "127.0.0.2 pool two\n127.0.0.3 pool three\n");
    netns_replace_file("/etc/host.conf", "multi on\n");
    batond relays[] = {{.listen = "127.0.0.2", .port = 4000, .settings = "public_address = two"},
                       {.listen = "127.0.0.3", .port = 4000, .settings = "public_address = three"}};
    for (size_t i = 0; i < COUNT_OF(relays); i++) batond_start(&relays[i]);

    run_batonctl(&relays[0], "drain");
    assert_contains(HOST(.url = "pool:4000")->invite, "baton://three:4000/");
    run_batonctl(&relays[0], "drain off");
    run_batonctl(&relays[1], "drain");
    const game *host = HOST(.url = "pool:4000");
    assert_contains(host->invite, "baton://two:4000/");
    game_check_play(JOIN(.url = host->invite));
    game_close_all();
    for (size_t i = 0; i < COUNT_OF(relays); i++) batond_stop(&relays[i]);
}
