/* batond as a process: startup, key file, reload, room records, logging and sd_notify. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

static void assert_start_fails(batond *relay, const char *message) {
    batond_configure(relay);
    const char *log = get_temp_path("failure.log");
    remove(log);
    const pid_t pid =
        process_start(log, "env %s %s --config %s", relay->environment ? relay->environment : "",
                      get_program_path("batond"), relay->config);
    ck_assert_int_eq(process_wait(pid), EX_CONFIG);
    assert_contains(read_file(log), message);
}

static struct stat get_file_status(const char *path) {
    struct stat status;
    ck_assert_msg(stat(path, &status) == 0, "cannot stat %s", path);
    return status;
}

static const char *get_single_record_path(const batond *relay) {
    return format_text("%s", run_shell("printf %%s %s/*.room", relay->records));
}

/* ---- Startup ---- */

TEST(startup_logs_pinned_address_and_hosting_rule) {
    batond relay = {.settings = "public_address = relay.example\n[access]\nhosting = 10.0.0.0/8"};
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, format_text("ready at baton://relay.example:%u#%s\n",
                                                    relay.port, relay.fingerprint)));
    ck_assert(batond_has_logged(&relay, "may host, with no password (hosting = 10.0.0.0/8)"));
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_HOSTING_DENIED);
    game_close_all();
    batond_stop(&relay);
}

TEST(pinned_address_updates_when_interface_comes_up) {
    netns_enter("server");
    batond relay = {.listen = "all"};
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "ready at baton://127.0.0.1:"));

    netns_create_link("lan", "server", "10.0.0.1/24", "player", "10.0.0.2/24");
    const char *address = format_text("baton://10.0.0.1:%u#%s", relay.port, relay.fingerprint);
    WAIT_UNTIL(batond_has_logged(&relay, address));
    assert_contains(run_batonctl(&relay, "status"), address);
    batond_stop(&relay);
}

TEST_EACH(hosting_accepts_local_and_listed_range_together, 3) {
    static const char *const destinations[] = {"127.0.0.1", "192.0.2.1", "198.51.100.1"};
    netns_enter("server");
    run_shell("ip address add 192.0.2.1/32 dev lo && ip address add 198.51.100.1/32 dev lo");
    batond relay = {.listen = destinations[_i],
                    .settings = "[access]\nhosting = local, 192.0.2.0/24"};
    batond_start(&relay);
    ck_assert_int_eq(TRY_HOST(.url = format_text("%s:%u", destinations[_i], relay.port)),
                     _i < 2 ? BATON_OK : BATON_HOSTING_DENIED);
    game_close_all();
    batond_stop(&relay);
}

TEST(check_masks_password_and_creates_no_socket_or_file) {
    batond running = {0};
    batond_start(&running);
    batond relay = {.port = running.port, .settings = "[access]\npassword = hunter2"};
    batond_configure(&relay);
    const char *printed =
        run_shell("%s --check --config %s", get_program_path("batond"), relay.config);
    assert_contains(printed, "\npassword = ********\n");
    assert_contains(printed, format_text("\nport = %u\n", relay.port));
    ck_assert(access(relay.key_file, F_OK) != 0 && access(relay.control_socket, F_OK) != 0);
    batond_stop(&running);
}

TEST(startup_fails_on_invalid_config_or_port_in_use) {
    batond misspelled = {.settings = "[access]\npasword = x"};
    assert_start_fails(&misspelled, ".ini:7: unknown key pasword");

    batond running = {0};
    batond_start(&running);
    assert_start_fails(&(batond){.port = running.port},
                       format_text("cannot listen on 127.0.0.1:%u", running.port));
    batond_stop(&running);
}

TEST(unprivileged_relays_get_separate_default_control_sockets) {
    netns_enter("desk");
    run_shell("[ ! -d /etc/baton ] || mount -t tmpfs none /etc/baton");
    const char *as_user =
        format_text("env -i HOME=%s unshare --map-user=1000", get_temp_path("home"));
    const char *status = format_text("%s %s --json status", as_user, get_program_path("batonctl"));
    const char *logs[] = {get_temp_path("first.log"), get_temp_path("second.log")};
    write_file(get_temp_path("second.ini"), "[relay]\nport = 4000");

    const pid_t first = process_start(logs[0], "%s %s", as_user, get_program_path("batond"));
    WAIT_UNTIL(strstr(read_file(logs[0]), "ready at baton://127.0.0.1:24816#"));
    const pid_t second = process_start(logs[1], "%s %s -c %s", as_user, get_program_path("batond"),
                                       get_temp_path("second.ini"));
    WAIT_UNTIL(strstr(read_file(logs[1]), "ready at"));
    ck_assert_int_eq(access(get_temp_path("home/.local/state/baton/key"), F_OK), 0);
    ck_assert_double_eq(get_json_number(run_shell("%s", status), "port"), 24816);

    kill(first, SIGKILL);
    process_wait(first);
    ck_assert_double_eq(get_json_number(run_shell("%s", status), "port"), 4000);
    kill(second, SIGINT);
    ck_assert_int_eq(process_wait(second), EXIT_SUCCESS);
}

TEST(startup_raises_descriptor_limit_for_session_limit) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = 64;
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &limit), 0);
    batond relay = {.settings = "[limits]\nsessions = 500\nunfinished_connections = 100"};
    batond_start(&relay);
    ck_assert_int_eq(prlimit(relay.pid, RLIMIT_NOFILE, NULL, &limit), 0);
    ck_assert_uint_gt(limit.rlim_cur, 600);
    batond_stop(&relay);
}

/* ---- The key and the password ---- */

TEST(key_file_has_mode_0600_and_persists_across_restart) {
    batond relay = {0};
    batond_start(&relay);
    const char *fingerprint = relay.fingerprint;
    ck_assert_uint_eq(get_file_status(relay.key_file).st_mode & ALLPERMS, 0600);
    batond_stop(&relay);
    batond_start(&relay);
    ck_assert_str_eq(relay.fingerprint, fingerprint);
    batond_stop(&relay);
}

/* Alice's private key from RFC 7748. Key files are permanent, so this format must always load. */
#define SECRET "77076d0a7318a57d3c16c17251b26645df4c2f87ebc0992ab177fba51db92c2a"
#define FINGERPRINT "300c9c9603b92a4b39ed3958bf924011"

TEST_EACH(key_file_in_format_1_loads, 4) {
    static const char *const prefixes[] = {"", "\ufeff", " ", "\r\n\t"};
    batond relay = {0};
    batond_configure(&relay);
    write_file(relay.key_file,
               format_text("%sbaton-relay-key-1 " SECRET " " FINGERPRINT "\r\n", prefixes[_i]));
    chmod(relay.key_file, 0644);
    batond_start(&relay);
    ck_assert_str_eq(relay.fingerprint, FINGERPRINT);
    ck_assert(batond_has_logged(
        &relay, format_text("warning: the key in %s is world-readable", relay.key_file)));
    batond_stop(&relay);
}

TEST(corrupt_key_file_fails_startup_and_is_not_modified) {
    const char *corrupt_keys[] = {"", "baton-relay-key-1 " SECRET,
                                  format_text("baton-relay-key-1 6%s " FINGERPRINT, &SECRET[1])};
    batond relay = {0};
    batond_configure(&relay);
    for (size_t i = 0; i < COUNT_OF(corrupt_keys); i++) {
        write_file(relay.key_file, corrupt_keys[i]);
        assert_start_fails(&relay, "is corrupt");
        ck_assert_str_eq(read_file(relay.key_file), corrupt_keys[i]);
    }
}

TEST(credential_directory_of_console_login_requires_no_password) {
    batond relay = {.environment = "CREDENTIALS_DIRECTORY=/run/credentials/getty@tty1.service"};
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "with no password"));
    batond_stop(&relay);
}

TEST_EACH(password_loads_from_file_or_credential, 2) {
    batond relay = {0};
    if (_i == 0) relay.settings = "[access]\npassword_file = password";
    else relay.environment = format_text("CREDENTIALS_DIRECTORY=%s", get_temp_path(""));
    assert_start_fails(&relay, "password: No such file");
    write_file(get_temp_path("password"), "\n");
    assert_start_fails(&relay, "expected one line");

    write_file(get_temp_path("password"), "\ufeffopen ;sesame \t\r\n");
    batond_start(&relay);
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_WRONG_RELAY_PASSWORD);
    HOST(.url = relay.url, .relay_password = "open ;sesame");
    ck_assert(!batond_has_logged(&relay, "sesame"));
    game_close_all();
    batond_stop(&relay);
}

/* ---- Reloading ---- */

static void reload_with(batond *relay, const char *settings, const char *expected_log_text) {
    relay->settings = settings;
    batond_configure(relay);
    kill(relay->pid, SIGHUP);
    PLAY_UNTIL(batond_has_logged(relay, expected_log_text));
}

TEST(reload_applies_changes_logs_restart_settings_and_keeps_matches) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    game *player = JOIN(.url = host->invite);

    reload_with(&relay,
                "[access]\npassword = new\n[metrics]\nlisten = 127.0.0.1:9\n"
                "[limits]\nsessions_per_address = 1",
                "settings reloaded");
    ck_assert(batond_has_logged(&relay, "[access] password changed"));
    ck_assert(batond_has_logged(&relay, "warning: [metrics] listen needs a restart"));
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_WRONG_RELAY_PASSWORD);
    game_check_play(player);

    reload_with(&relay, "[access]\nhosting = anyone\npassword = #new", "old settings remain");
    write_file(relay.config, "");
    kill(relay.pid, SIGHUP);
    PLAY_UNTIL(batond_has_logged(&relay, ".ini is empty"));
    assert_contains(run_batonctl(&relay, "--json status"), "\"hosting\": \"local\"");
    assert_contains(run_batonctl(&relay, "metrics"), "\nbaton_last_reload_failed 1\n");
    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_WRONG_RELAY_PASSWORD);
    HOST(.url = relay.url, .relay_password = "new");
    game_check_play(player);
    game_close_all();
    batond_stop(&relay);
}

TEST(discovery_port_in_use_fails_reload_atomically_and_fails_startup) {
    netns_enter("desk");
    batond relay = {0};
    batond_start(&relay);
    const struct sockaddr_in bound_address = {.sin_family = AF_INET, .sin_port = htons(4000)};
    ck_assert_int_eq(bind(socket(AF_INET, SOCK_DGRAM, 0), &bound_address, sizeof bound_address), 0);
    reload_with(&relay, "[access]\nhosting = 10.0.0.0/8\n[discovery]\nenabled = yes\nport = 4000",
                "for discovery: Address already in use; the old settings remain");
    HOST(.url = relay.url);
    game_close_all();
    batond_stop(&relay);
    assert_start_fails(&relay, "cannot listen on 0.0.0.0:4000 for discovery");
}

/* ---- Room records ---- */

static void set_mtime_one_hour_ago(const char *path) {
    run_shell("touch -d '1 hour ago' %s", path);
}

TEST(room_with_old_record_is_restored_after_crash) {
    batond relay = {0};
    batond_start(&relay);
    game *host = HOST(.url = relay.url);
    ck_assert_uint_eq(get_file_status(get_single_record_path(&relay)).st_mode & ALLPERMS, 0600);
    set_mtime_one_hour_ago(get_single_record_path(&relay));
    set_mtime_one_hour_ago(relay.records);
    PLAY_UNTIL(get_file_status(relay.records).st_mtime > time(NULL) - 60);

    batond_kill(&relay);
    batond_start(&relay);
    game_check_play(JOIN(.url = host->invite));
    game_close_all();
    batond_stop(&relay);
}

TEST(room_is_not_restored_when_downtime_exceeds_timeout) {
    batond relay = {0};
    batond_start(&relay);
    HOST(.url = relay.url);
    const char *record = get_single_record_path(&relay);
    batond_stop(&relay);
    set_mtime_one_hour_ago(relay.records);
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "restored 0 of 1 rooms"));
    ck_assert_int_ne(access(record, F_OK), 0);
    game_close_all();
    batond_stop(&relay);
}

TEST(record_write_failure_deletes_record_and_match_continues) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    const char *record = get_single_record_path(&relay);
    run_shell("cd %s && rm -f draft && mkdir draft", relay.records);
    game_check_play(JOIN(.url = host->invite));
    ck_assert(batond_has_logged(&relay, "error: cannot write a room record"));
    ck_assert_int_ne(access(record, F_OK), 0);
    game_close_all();
    batond_stop(&relay);
}

TEST(failed_record_write_is_retried_and_match_survives_restart) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url);
    const char *record = get_single_record_path(&relay);
    run_shell("cd %s && rm -f draft && mkdir draft", relay.records);
    game *player = JOIN(.url = host->invite);
    game_check_play(player);
    run_shell("rmdir %s/draft", relay.records);
    PLAY_UNTIL(access(record, F_OK) == 0);
    batond_kill(&relay);
    batond_start(&relay);
    game_check_play(player);
    game_close_all();
    batond_stop(&relay);
}

TEST(match_continues_after_restart_from_stale_record) {
    batond relay = {0};
    batond_start(&relay);
    game *host = HOST(.url = relay.url, .manual_start = true);
    const char *record = get_single_record_path(&relay);
    run_shell("cp %s %s", record, get_temp_path("stale"));
    ck_assert_int_eq(baton_start(host->net), BATON_OK);
    PLAY_UNTIL(host->status.phase == BATON_PLAYING);
    game_check_play(host);
    batond_kill(&relay);
    run_shell("cp %s %s", get_temp_path("stale"), record);
    batond_start(&relay);
    ck_assert_int_eq(baton_set_locked(host->net, true), BATON_OK);
    PLAY_UNTIL(host->status.locked);
    ck_assert_int_eq(host->status.phase, BATON_PLAYING);
    game_close_all();
    batond_stop(&relay);
}

#ifndef __SANITIZE_ADDRESS__ /* its allocator reserves address space in advance */
TEST(health_is_full_while_memory_is_exhausted) {
    batond relay = {0};
    batond_start(&relay);
    struct rlimit original_limit;
    prlimit(relay.pid, RLIMIT_AS, NULL, &original_limit);
    assert_contains(run_batonctl(&relay, "--json status"), "\"ok\"");
    ck_assert_int_eq(
        prlimit(relay.pid, RLIMIT_AS, &(struct rlimit){0, original_limit.rlim_max}, NULL), 0);
    while (TRY_HOST(.url = relay.url) == BATON_OK) continue;
    assert_contains(run_batonctl(&relay, "--json status"), "\"full\"");
    prlimit(relay.pid, RLIMIT_AS, &original_limit, NULL);
    assert_contains(run_batonctl(&relay, "--json status"), "\"ok\"");
    game_close_all();
    batond_stop(&relay);
}
#endif

TEST(record_is_written_and_batonctl_responds_when_descriptors_are_exhausted) {
    netns_enter("relay"); /* batond is not dumpable, so only a namespace's root can inspect it */
    batond relay = {0};
    batond_start(&relay);
    struct rlimit original_limit;
    prlimit(relay.pid, RLIMIT_NOFILE, NULL, &original_limit);
    const struct rlimit exhausted = {process_count_descriptors(relay.pid), original_limit.rlim_max};
    ck_assert_int_eq(prlimit(relay.pid, RLIMIT_NOFILE, &exhausted, NULL), 0);
    HOST(.url = relay.url);
    ck_assert_int_gt(get_file_status(get_single_record_path(&relay)).st_size, 0);
    for (int i = 0; i < 3; i++) assert_contains(run_batonctl(&relay, "--json status"), "health");

    prlimit(relay.pid, RLIMIT_NOFILE, &original_limit, NULL);
    game_close_all();
    batond_stop(&relay);
}

TEST(startup_fails_when_record_directory_is_locked) {
    batond first = {.listen = "127.0.0.1"};
    batond_start(&first);
    batond second = {.listen = "127.0.0.2", .port = first.port};
    batond_configure(&second);
    second.key_file = first.key_file;
    assert_start_fails(&second, "another relay has locked the record directory");
    batond_stop(&first);
}

/* ---- The log ---- */

static const char *get_first_room_tag(const batond *relay) {
    return format_text("%s", run_batonctl(relay, "--json rooms | jq -j '.rooms[0].tag'"));
}

TEST(log_identifies_room_by_stable_tag_without_its_code) {
    batond relay = {0}, other = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .room = "hideout");
    const char *tag = get_first_room_tag(&relay);
    ck_assert(batond_has_logged(&relay, format_text("room opened: room=%s ", tag)));
    ck_assert(!batond_has_logged(&relay, "hideout"));

    batond_kill(&relay);
    batond_start(&relay);
    JOIN(.url = host->invite);
    ck_assert(batond_has_logged(&relay, format_text("joined: room=%s ", tag)));
    assert_contains(run_batonctl(&relay, "rooms"), tag);

    batond_start(&other);
    HOST(.url = other.url, .room = "hideout");
    ck_assert_str_ne(get_first_room_tag(&other), tag);
    game_close_all();
    batond_stop(&relay);
    batond_stop(&other);
}

TEST(log_escapes_player_text_and_limits_line_rate) {
    batond relay = {.settings = "[log]\nlines_per_second = 1"};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .name = "a\n<0>\"\x1b[2J");
    ck_assert(batond_has_logged(&relay, " name=\"a\\x0a<0>\\\"\\x1b[2J\""));
    while (strstr(run_batonctl(&relay, "metrics"), "\nbaton_log_dropped_lines_total 0\n"))
        for (int i = 0; i < 3; i++) game_close(JOIN(.url = host->invite));
    game_close_all();
    batond_stop(&relay);
    ck_assert(batond_has_logged(&relay, "log lines dropped"));
}

TEST(full_log_pipe_does_not_block_relay) {
    const char *path = get_temp_path("pipe");
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    const int pipe = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    static const char filler[PIPE_BUF];
    while (write(pipe, filler, sizeof filler) > 0) continue;

    batond relay = {0};
    batond_configure(&relay);
    relay.pid = process_start(path, "%s --config %s", get_program_path("batond"), relay.config);
    WAIT_UNTIL(access(relay.control_socket, F_OK) == 0);
    const int port = (int)get_json_number(run_batonctl(&relay, "--json status"), "port");
    const game *host = HOST(.url = format_text("127.0.0.1:%d", port));
    close(pipe); /* a closed pipe must not terminate batond */
    game_check_play(JOIN(.url = host->invite));
    game_close_all();
    batond_stop(&relay);
}

/* ---- sd_notify ---- */

/* Discards messages until one starts with `prefix`. */
static bool receive_notification(int notify_socket, const char *prefix) {
    char message[1024];
    for (ssize_t size;
         (size = recv(notify_socket, message, sizeof message - 1, MSG_DONTWAIT)) > 0;) {
        message[size] = '\0';
        if (strncmp(message, prefix, strlen(prefix)) == 0) return true;
    }
    return false;
}

TEST(sd_notify_reports_each_lifecycle_state) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", get_temp_path("notify"));
    const int notify_socket = socket(AF_UNIX, SOCK_DGRAM, 0);
    ck_assert_int_eq(bind(notify_socket, &address, sizeof address), 0);
    batond relay = {.environment =
                        format_text("NOTIFY_SOCKET=%s WATCHDOG_USEC=900000", address.sun_path)};
    batond_start(&relay);
    WAIT_UNTIL(receive_notification(notify_socket, "READY=1"));
    for (int i = 0; i < 2; i++) WAIT_UNTIL(receive_notification(notify_socket, "WATCHDOG=1"));

    kill(relay.pid, SIGHUP);
    WAIT_UNTIL(receive_notification(notify_socket, "RELOADING=1"));
    WAIT_UNTIL(receive_notification(notify_socket, "READY=1"));
    HOST(.url = relay.url);
    PLAY_UNTIL(receive_notification(notify_socket, "STATUS=ok: 1 rooms, 1 sessions, at baton://"));
    game_close_all();
    kill(relay.pid, SIGTERM);
    WAIT_UNTIL(receive_notification(notify_socket, "STOPPING=1"));
    ck_assert_int_eq(process_wait(relay.pid), EXIT_SUCCESS);
    ck_assert_int_ne(access(relay.control_socket, F_OK), 0);
}
