/* Runs batond with its settings, key, records and log in the test's temporary directory. */
#include "tests/system/batond.h"

#include "common/wire/invite.h"

#include <stdio.h>
#include <stdlib.h>

#define READY_PREFIX "ready at "

void batond_configure(batond *relay) {
    static int count;
    if (!relay->config) {
        const char *stem = get_temp_path(format_text("relay%d", ++count));
        relay->config = format_text("%s.ini", stem);
        relay->key_file = format_text("%s.key", stem);
        relay->control_socket = format_text("%s.socket", stem);
        relay->log = format_text("%s.log", stem);
    }
    write_file(
        relay->config,
        format_text("[relay]\nlisten = %s\nport = %u\nkey_file = %s\ncontrol_socket = %s\n%s\n",
                    relay->listen ? relay->listen : "127.0.0.1, ::1", relay->port, relay->key_file,
                    relay->control_socket, relay->settings ? relay->settings : ""));
}

/* Returns the rest of the first log line that contains `prefix`, or NULL until that line is
 * complete. */
static const char *find_log_suffix(const batond *relay, const char *prefix) {
    const char *line = strstr(read_file(relay->log), prefix);
    if (!line || !strchr(line, '\n')) return NULL;
    line += strlen(prefix);
    return format_text("%.*s", (int)strcspn(line, "\n"), line);
}

void batond_start(batond *relay) {
    batond_configure(relay);
    rename(relay->log, format_text("%s.before", relay->log));
    relay->pid = process_start(
        relay->log, "env -u RUNTIME_DIRECTORY -u NOTIFY_SOCKET %s %s --config %s",
        relay->environment ? relay->environment : "", get_program_path("batond"), relay->config);
    WAIT_UNTIL(find_log_suffix(relay, READY_PREFIX) || process_has_exited(relay->pid));
    const char *address = find_log_suffix(relay, READY_PREFIX),
               *listen_address = find_log_suffix(relay, "listening on ");
    ck_assert_msg(address && listen_address, "batond did not start: %.2000s",
                  read_file(relay->log));
    relay->fingerprint = format_text("%.*s", 2 * BT_FINGERPRINT_BYTES, strchr(address, '#') + 1);
    relay->port = (unsigned)strtoul(strrchr(listen_address, ':') + 1, NULL, 10);
    relay->url = format_text("127.0.0.1:%u", relay->port);
    relay->records = format_text("%s.rooms-%u", relay->key_file, relay->port);
}

static void terminate_with_signal(batond *relay, int signal, int expected_status) {
    ck_assert_int_gt(relay->pid, 0);
    kill(relay->pid, signal);
    const int status = process_wait(relay->pid);
    relay->pid = 0;
    ck_assert_msg(status == expected_status, "batond exited with %d, expected %d: see %s", status,
                  expected_status, relay->log);
}

void batond_stop(batond *relay) {
    terminate_with_signal(relay, SIGTERM, EXIT_SUCCESS);
}

void batond_kill(batond *relay) {
    terminate_with_signal(relay, SIGKILL, 128 + SIGKILL);
}

bool batond_has_logged(const batond *relay, const char *text) {
    return strstr(read_file(relay->log), text) != NULL;
}

const char *run_batonctl(const batond *relay, const char *arguments) {
    return run_shell("%s --socket %s %s", get_program_path("batonctl"), relay->control_socket,
                     arguments);
}

double get_json_number(const char *json, const char *name) {
    const char *key = format_text("\"%s\":", name), *match = strstr(json, key);
    ck_assert_msg(match, "no %s in %.2000s", key, json);
    return strtod(match + strlen(key), NULL);
}
