/* batond as a container runs it: hosting, JSON logs, probes, and the metrics of the dashboard. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"
#include "tests/system/redis.h"

#include <stdlib.h>
#include <sysexits.h>

#define METRICS_SETTINGS "[metrics]\nlisten = 127.0.0.1:24818\n"
#define CURL "curl -sS --noproxy '*' http://127.0.0.1:24818"

static bool has_metric_line(const batond *relay, const char *line) {
    return strstr(run_batonctl(relay, "metrics"), format_text("\n%s\n", line)) != NULL;
}

static double get_metric(const batond *relay, const char *name) {
    return get_json_number(run_batonctl(relay, "--json metrics"), name);
}

static const char *get_http_status(const char *path) {
    return run_shell(CURL "%s -o /dev/null -w '%%{http_code}'", path);
}

TEST(container_admits_no_host_until_hosting_or_password_is_set) {
    batond relay = {.environment = "BATON_CONTAINER=1"};
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "no address may host"));
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_HOSTING_DENIED);

    relay.settings = "[access]\npassword = p";
    batond_configure(&relay);
    run_batonctl(&relay, "reload");
    ck_assert_int_ne(TRY_HOST(.url = relay.url), BATON_OK);
    HOST(.url = relay.url, .relay_password = "p");

    relay.settings = "[access]\nhosting = local";
    batond_configure(&relay);
    run_batonctl(&relay, "reload");
    HOST(.url = relay.url);
    game_close_all();
    batond_stop(&relay);
}

TEST(generated_key_is_accepted_as_key_file) {
    batond relay = {0};
    batond_configure(&relay);
    run_shell("%s --generate-key | tee %s", get_program_path("batond"), relay.key_file);
    batond_start(&relay);
    ck_assert(!batond_has_logged(&relay, "generated a new key"));
    batond_stop(&relay);
}

TEST(json_log_has_one_object_per_line_with_event_fields) {
    batond relay = {0};
    batond_start(&relay);
    relay.settings = "[log]\nformat = json";
    batond_configure(&relay);
    run_batonctl(&relay, "reload");
    // NOLINTNEXTLINE(misc-misleading-bidirectional): the input under test
    JOIN(.url = HOST(.url = relay.url)->invite, .name = "\xff\"}\n\u202e");
    game_close_all();
    batond_stop(&relay);
    ck_assert_str_eq(run_shell("sed -n '/^{/,$p' %s | jq -acj 'select(.message == \"joined\" and "
                               ".player == 101) | [.level, .name]'",
                               relay.log),
                     "[\"info\",\"\\ufffd\\\"}\\n\\u202e\"]");
}

TEST(oversized_startup_error_is_valid_json) {
    const char *log = get_temp_path("log");
    const pid_t pid =
        process_start(log, "env BATON_LOG_FORMAT=json %s -c $(printf %%01000d 0 | tr 0 '\\002')",
                      get_program_path("batond"));
    ck_assert_int_eq(process_wait(pid), EX_CONFIG);
    ck_assert_str_eq(run_shell("jq -j .level %s", log), "error");
}

TEST(game_names_are_escaped_and_counted_in_metrics) {
    netns_enter("server");
    batond relay = {.settings = METRICS_SETTINGS};
    batond_start(&relay);
    JOIN(.url = HOST(.url = relay.url, .game = "a\"} 1\n\xff\\")->invite, .game = "a\"} 1\n\xff\\");
    HOST(.url = relay.url, .game = "(other)");
    const char *series = "baton_game_players{game=\"a\\\"} 1\\\\x0a\\\\xff\\\\\"}";
    PLAY_UNTIL(has_metric_line(&relay, format_text("%s 2", series)) &&
               has_metric_line(&relay, "baton_game_rooms{game=\"(other)\"} 1"));
    run_shell(CURL "/metrics | %s check metrics", get_program_path("promtool"));
    game_close_all();
    WAIT_UNTIL(has_metric_line(&relay, format_text("%s 0", series)));
    batond_stop(&relay);
}

TEST(histograms_show_members_round_trip_and_loss) {
    batond relay = {0};
    batond_start(&relay);
    ck_assert_int_eq(baton_simulate(HOST(.url = relay.url)->net, 60, 0, 0.2F), BATON_OK);
    PLAY_UNTIL(get_metric(&relay, "baton_packet_loss_ratio_sum") > 0.05 &&
               get_metric(&relay, "baton_round_trip_seconds_count") >
                   get_metric(&relay, "baton_round_trip_seconds_bucket{le=\\\"0.100000\\\"}"));
    game_close_all();
    batond_stop(&relay);
}

TEST(readyz_requires_store_and_livez_ignores_drain) {
    netns_enter("server");
    redis store = {0};
    redis_start(&store);
    redis_kill(&store);
    batond relay = {.settings = format_text(
                        METRICS_SETTINGS "[cluster]\nstore = redis://127.0.0.1:%u", store.port)};
    batond_start(&relay);
    ck_assert_str_eq(get_http_status("/readyz"), "503");
    ck_assert_str_eq(get_http_status("/healthz"), "200");
    redis_start(&store);
    WAIT_UNTIL(strcmp(get_http_status("/readyz"), "200") == 0);
    run_batonctl(&relay, "drain");
    ck_assert_str_eq(get_http_status("/readyz"), "503");
    ck_assert_str_eq(get_http_status("/livez"), "200");
    batond_stop(&relay);
    redis_kill(&store);
}

TEST_EACH(the_log_names_each_sysctl_that_caps_a_socket_buffer, 2) {
    static const char *const names[] = {"rmem_max", "wmem_max"};
    batond relay = {.environment =
                        format_text("CAPPED_SYSCTL=%s LD_PRELOAD=%s "
                                    "ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0",
                                    names[_i], get_program_path("tests/system/capped_buffers.so"))};
    batond_start(&relay);
    batond_stop(&relay);
    for (int i = 0; i < 2; i++) {
        const long max_bytes = strtol(run_shell("cat /proc/sys/net/core/%s", names[i]), NULL, 10);
        const char *advice = format_text("set the sysctl net.core.%s to 4194304", names[i]);
        ck_assert_int_eq(batond_has_logged(&relay, advice), i == _i || max_bytes < 4194304);
    }
}

TEST(dashboard_and_alerts_use_only_exported_metrics_in_valid_queries) {
    batond relay = {.settings = "[cluster]\nstore = redis+unix:///dev/null"};
    batond_start(&relay);
    const char *metrics = format_text("%s", run_batonctl(&relay, "metrics"));
    batond_kill(&relay);

    char *names = (char *)format_text(
        "%s", run_shell("grep -ohE '(baton|process)_[a-z_]+' packaging/monitoring/*"));
    for (const char *name; (name = strtok_r(names, "\n", &names));)
        ck_assert_msg(strstr(metrics, format_text("\n%s ", name)) ||
                          strstr(metrics, format_text("\n%s{", name)),
                      "batond does not export %s", name);

    char *values = (char *)format_text(
        "%s", run_shell("grep -oP '\\w=~?\"\\K[^\"]+' packaging/monitoring/alerts.yml"));
    for (const char *value; (value = strtok_r(values, "|\n", &values));)
        assert_contains(metrics, format_text("=\"%s\"}", value));

    /* promtool parses queries only as rules, and JSON is valid YAML. */
    const char *rules = get_temp_path("rules.yml");
    write_file(rules, run_shell("jq '{groups: [{name: \"g\", rules: [.panels[].targets[] | "
                                "{record: \"r\", expr: (.expr | gsub(\"[$]__rate_interval\"; "
                                "\"1m\"))}]}]}' packaging/monitoring/dashboard.json"));
    run_shell("%s check rules --lint none %s packaging/monitoring/alerts.yml",
              get_program_path("promtool"), rules);
}
