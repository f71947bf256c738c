/* baton ping: checks a relay's reachability and latency over UDP and TCP. */
#include "client/tool/command.h"
#include "client/tool/output.h"

enum { WAIT_MS = 100, DIGITS = 4 };

typedef struct probe {
    const char *name;
    baton_transport transport;
    bool is_selected;
    int attempt_count, response_count;
    double min_ms, total_ms, max_ms;
    baton_result failure; /* of the last failed attempt */
} probe;

/* A room query includes a full handshake, so a response shows that a game could connect too. */
static baton_result query_relay(const baton_search_options *options, baton_found *relay) {
    baton_search *search = NULL;
    const baton_result started = baton_search_start(options, &search);
    if (started != BATON_OK) return started;
    baton_found found;
    while (!baton_search_poll(search, &found)) baton_search_wait(search, WAIT_MS);
    baton_search_close(search);
    if (found.type != BATON_FOUND_RELAY) return found.reason;
    *relay = found;
    return BATON_OK;
}

/* Stops early if the first attempt fails. */
static void run_probe(probe *p, baton_search_options options, int count, baton_found *relay) {
    options.transport = p->transport;
    do {
        const baton_result result = query_relay(&options, relay);
        p->attempt_count++;
        if (result != BATON_OK) {
            p->failure = result;
            continue;
        }
        const double ms = relay->round_trip_ms;
        if (p->response_count++ == 0 || ms < p->min_ms) p->min_ms = ms;
        if (ms > p->max_ms) p->max_ms = ms;
        p->total_ms += ms;
    } while (p->attempt_count < count && p->response_count > 0);
}

static void print_probe(const probe *p) {
    if (p->response_count == 0) printf("%s: %s\n", p->name, baton_result_text(p->failure));
    else
        printf("%s: %d of %d answered, round trip %.2f ms (%.2f to %.2f)\n", p->name,
               p->response_count, p->attempt_count, p->total_ms / p->response_count, p->min_ms,
               p->max_ms);
}

static void write_probe(bt_json *json, const probe *p) {
    bt_json_open(json, p->name, '{');
    bt_json_write_bool(json, "ok", p->response_count > 0);
    bt_json_write_signed(json, "tries", p->attempt_count);
    bt_json_write_signed(json, "answers", p->response_count);
    if (p->response_count > 0) {
        bt_json_write_number(json, "round_trip_ms", p->total_ms / p->response_count, DIGITS);
        bt_json_write_number(json, "least_ms", p->min_ms, DIGITS);
        bt_json_write_number(json, "most_ms", p->max_ms, DIGITS);
    }
    bt_json_write_error(json, p->failure, baton_result_text(p->failure));
    bt_json_close(json, '}');
}

static int run_ping(int argc, char **argv) {
    probe probes[] = {{.name = "udp", .transport = BATON_UDP},
                      {.name = "tcp", .transport = BATON_TCP}};
    int count = 3;
    double timeout_s = 2;
    const bt_option options[] = {
        {"count", "N", "attempts per transport (3)", .integer = &count, .min = 1, .max = 1000},
        {"timeout", "S", "timeout per attempt, in seconds (2)", .number = &timeout_s, .min = 0.01,
         .max = 60},
        {"udp", .help = "try only UDP", .flag = &probes[0].is_selected},
        {"tcp", .help = "try only TCP", .flag = &probes[1].is_selected},
        {0}};
    const bt_arguments arguments =
        bt_command_parse_arguments(&bt_ping_command, options, argc, argv);
    const baton_search_options search = {.url = arguments.url,
                                         .family = arguments.family,
                                         .timeout_ms = (uint32_t)(timeout_s * 1e3)};
    const bool both = probes[0].is_selected == probes[1].is_selected;

    baton_found relay = {0};
    bt_json json = {0};
    bool ok = true;
    if (arguments.json) bt_json_open(&json, NULL, '{');
    for (probe *p = probes; p < probes + 2; p++) {
        if (!both && !p->is_selected) continue;
        run_probe(p, search, count, &relay);
        ok = ok && p->response_count > 0;
        if (arguments.json) write_probe(&json, p);
        else print_probe(p);
    }
    if (arguments.json) {
        bt_json_write_text(&json, "name", relay.relay);
        bt_json_write_text(&json, "invite", relay.invite);
        bt_json_write_bool(&json, "ok", ok);
        bt_json_close(&json, '}');
    } else if (relay.type == BATON_FOUND_RELAY) {
        printf("relay \"%s\" at %s\n", BT_ESCAPE(relay.relay), BT_ESCAPE(relay.invite));
    }
    return ok ? BT_EXIT_OK : BT_EXIT_FAILED;
}

const bt_subcommand bt_ping_command = {"ping", "URL", "Try a relay over UDP and over TCP",
                                       run_ping};
