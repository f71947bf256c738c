/* batonctl's command line. */
#include "baton_result.h"
#include "common/base/room_code.h"
#include "server/ctl/control_client.h"
#include "server/ctl/print.h"

#include <float.h>
#include <getopt.h>
#include <locale.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

static const char usage[] =
    "Usage: batonctl [--socket PATH] [--json] COMMAND\n"
    "Monitors and controls a running batond.\n"
    "\n"
    "  status                 the relay's address, health and load\n"
    "  rooms                  every room, with its log tag\n"
    "  players CODE           a room's members, with their ids, RTT and packet loss\n"
    "  kick CODE ID [REASON]  remove a member\n"
    "  close CODE [REASON]    end a room\n"
    "  ban KIND WHO [REASON]  remove and refuse `account ID` or `address RANGE`\n"
    "  unban KIND WHO         lift such a ban\n"
    "  bans                   every ban\n"
    "  relays                 the cluster's relays, with their health and load\n"
    "  find CODE              the relay of the cluster that has a room\n"
    "  drain [on|off]         refuse new rooms; in a cluster, also move rooms away\n"
    "  reload                 reload the settings file\n"
    "  metrics                all counters, in Prometheus's format\n"
    "\n"
    "  -s, --socket PATH      the relay's control socket, if not at a default path\n"
    "  -j, --json             print one JSON object, for scripts\n"
    "  -h, --help             print this help\n"
    "  -V, --version          print the version\n";

enum { MAX_ARGUMENTS = 3 };

typedef struct argument {
    const char *key, *expected;
    json_t *(*parse)(const char *text); /* returns NULL if `text` is invalid */
} argument;

typedef struct command {
    const char *name;
    void (*print)(json_t *response); /* NULL if success prints nothing */
    int required_count;
    const argument *arguments[MAX_ARGUMENTS + 1];
} command;

static json_t *parse_id(const char *text) {
    if (!*text || text[strspn(text, "0123456789")]) return NULL;
    return json_integer(strtoll(text, NULL, 10));
}

static json_t *parse_on_or_off(const char *text) {
    return strcmp(text, "on") == 0 ? json_true() : strcmp(text, "off") == 0 ? json_false() : NULL;
}

static json_t *parse_ban_kind(const char *text) {
    return strcmp(text, "account") == 0 || strcmp(text, "address") == 0 ? json_string(text) : NULL;
}

/* An invalid code is sent unchanged, for the relay to report. */
static json_t *parse_code(const char *text) {
    char code[BT_ROOM_CODE_MAX_BYTES + 1];
    return json_string(bt_room_code_parse(text, code) ? code : text);
}

static const argument code = {"code", "a room's code", parse_code},
                      player = {"player", "a member's id, from batonctl players", parse_id},
                      reason = {"reason", "a reason in UTF-8", json_string},
                      ban_kind = {"kind", "the word account or address", parse_ban_kind},
                      ban_target = {"target", "an account id, an address or a range", json_string},
                      draining = {"draining", "on or off", parse_on_or_off};

static const command commands[] = {
    {"status", bt_print_status, 0, {0}},
    {"rooms", bt_print_rooms, 0, {0}},
    {"players", bt_print_players, 1, {&code}},
    {"kick", NULL, 2, {&code, &player, &reason}},
    {"close", NULL, 1, {&code, &reason}},
    {"ban", NULL, 2, {&ban_kind, &ban_target, &reason}},
    {"unban", NULL, 2, {&ban_kind, &ban_target}},
    {"bans", bt_print_bans, 0, {0}},
    {"relays", bt_print_relays, 0, {0}},
    {"find", bt_print_relays, 1, {&code}},
    {"drain", bt_print_drain, 0, {&draining}},
    {"reload", bt_print_reload, 0, {0}},
    {"metrics", bt_print_metrics, 0, {0}},
    {0},
};

static int report_usage_error(void) {
    fputs("Try 'batonctl --help'.\n", stderr);
    return EX_USAGE;
}

/* `arguments` is NULL-terminated. */
static bool add_arguments(json_t *request, const command *c, char **arguments) {
    for (int i = 0; arguments[i] || i < c->required_count; i++) {
        const argument *a = c->arguments[i];
        if (!a) {
            fprintf(stderr, "batonctl: too many arguments for %s: '%s'\n", c->name, arguments[i]);
            return false;
        }
        if (!arguments[i] || json_object_set_new(request, a->key, a->parse(arguments[i])) != 0) {
            fprintf(stderr, "batonctl: %s needs %s\n", c->name, a->expected);
            return false;
        }
    }
    return true;
}

static int print_response(const command *c, json_t *response, bool as_json) {
    const bool failed = !response || json_object_get(response, "error");
    const char *message = json_string_value(json_object_get(response, "message"));
    if (failed) fprintf(stderr, "batonctl: %s\n", message ? message : "out of memory");
    if (as_json) {
        json_dumpf(response, stdout, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(DBL_DIG));
        putchar('\n');
    } else if (!failed && c->print) {
        c->print(response);
    }
    return fflush(stdout) == 0 && !failed ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_command(char **arguments, const char *socket_path, bool as_json) {
    const command *c = commands;
    while (c->name && strcmp(c->name, arguments[0]) != 0) c++;
    if (!c->name) {
        fprintf(stderr, "batonctl: unknown command '%s'\n", arguments[0]);
        return report_usage_error();
    }
    json_auto_t *request = json_pack("{ss}", "command", c->name);
    if (!add_arguments(request, c, arguments + 1)) return report_usage_error();
    signal(SIGPIPE, SIG_IGN); /* a closed connection is reported as an error */
    json_auto_t *response = bt_control_client_send_request(socket_path, request);
    return print_response(c, response, as_json);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"socket", required_argument, NULL, 's'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    setlocale(LC_CTYPE, "C.UTF-8"); /* for wcswidth */
    const char *socket_path = NULL;
    bool as_json = false;
    for (int option; (option = getopt_long(argc, argv, "s:jhV", options, NULL)) != -1;) {
        switch (option) {
        case 's': socket_path = optarg; break;
        case 'j': as_json = true; break;
        case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
        case 'V': puts("batonctl " BATON_VERSION); return EXIT_SUCCESS;
        default: return report_usage_error();
        }
    }
    if (optind < argc) return run_command(argv + optind, socket_path, as_json);
    fputs(usage, stderr);
    return EX_USAGE;
}
