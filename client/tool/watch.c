/* baton watch: joins any room as a spectator and prints its variables, using the room's layout. */
#include "client/core/layout/format.h"
#include "client/core/layout/layout.h"
#include "client/lib/handle.h"
#include "client/tool/bandwidth_profile.h"
#include "client/tool/command.h"
#include "client/tool/output.h"
#include "common/os/system.h"

#include <float.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    WAIT_MS = 20,
    /* The longest text per packed byte is that of a bool: "false" and a space. */
    VALUE_TEXT_BYTES = 8 * BATON_MAX_LARGE_STATE,
    STRUCT_PATH_BYTES = 512
};

typedef struct watcher {
    baton *net;
    bool json, is_terminal;
    bool has_printed;
    bt_bandwidth_profile *profile;
} watcher;

/* The handle has no network thread, so reading its client needs no lock. */
static void visit_variables(baton *net, bt_variable_fn *callback, void *user) {
    bt_layout_visit_variables(bt_client_get_layout(net->client), baton_player(net, 0),
                              baton_slots(net), baton_common(net), callback, user);
}

/* ---- JSON output ---- */

static void write_element(bt_json *json, const char *key, const bt_variable *variable,
                          size_t index) {
    const size_t size = bt_var_get_element_size(variable->var);
    const uint8_t *address = variable->address + index * size;
    const unsigned type = bt_var_get_type(variable->var);
    switch (type) {
    case BATON_F32:
    case BATON_F64:
        bt_json_write_number(json, key, bt_number_to_double(address, type),
                             type == BATON_F32 ? FLT_DECIMAL_DIG : DBL_DECIMAL_DIG);
        break;
    case BATON_BOOL: bt_json_write_bool(json, key, *address != 0); break;
    case BATON_TEXT: bt_json_write_text(json, key, (const char *)address); break;
    case BATON_BYTES:
        bt_json_open(json, key, '[');
        for (size_t i = 0; i < size; i++) bt_json_write_unsigned(json, NULL, address[i]);
        bt_json_close(json, ']');
        break;
    default:
        if (bt_number_is_signed(type))
            bt_json_write_signed(json, key, (int64_t)bt_number_load(address, type));
        else bt_json_write_unsigned(json, key, bt_number_load(address, type));
    }
}

static void write_variable(const bt_variable *variable, void *user) {
    bt_json *json = user;
    const size_t count = bt_var_get_element_count(variable->var);
    if (count == 1) {
        write_element(json, variable->path, variable, 0);
        return;
    }
    bt_json_open(json, variable->path, '[');
    for (size_t i = 0; i < count; i++) write_element(json, NULL, variable, i);
    bt_json_close(json, ']');
}

static void write_room(const watcher *w, const baton_status *status) {
    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    bt_json_write_unsigned(&json, "tick", baton_state_tick(w->net));
    bt_json_write_unsigned(&json, "epoch", status->epoch);
    bt_json_write_text(&json, "phase", bt_output_get_phase_name(status->phase));
    bt_json_write_signed(&json, "master_slot", status->master_slot);
    bt_json_open(&json, "players", '[');
    for (int slot = 0; slot < baton_slots(w->net); slot++) {
        const baton_slot player = baton_slot_of(w->net, slot);
        if (player.kind == BATON_EMPTY) continue;
        bt_json_open(&json, NULL, '{');
        bt_json_write_signed(&json, "slot", slot);
        bt_json_write_text(&json, "name", player.name);
        bt_json_write_bool(&json, "virtual", player.kind == BATON_VIRTUAL);
        bt_json_write_bool(&json, "alive", player.alive);
        bt_json_write_bool(&json, "interrupted", player.interrupted);
        bt_json_close(&json, '}');
    }
    bt_json_close(&json, ']');
    bt_json_open(&json, "variables", '{');
    visit_variables(w->net, write_variable, &json);
    bt_json_close(&json, '}');
    bt_bandwidth_profile_write_json(w->profile, &json);
    bt_json_close(&json, '}');
}

/* ---- Text output ---- */

static void print_heading(const watcher *w, const baton_status *status) {
    printf("tick %lu, %s, %d of %d players:", (unsigned long)baton_state_tick(w->net),
           bt_output_get_phase_name(status->phase), status->players, baton_slots(w->net));
    for (int slot = 0; slot < baton_slots(w->net); slot++) {
        const baton_slot player = baton_slot_of(w->net, slot);
        if (player.kind == BATON_EMPTY) continue;
        printf(" %d \"%s\"%s", slot, BT_ESCAPE(player.name),
               slot == status->master_slot ? " (master)" : "");
    }
}

typedef struct screen {
    int next_row;
    char struct_path[STRUCT_PATH_BYTES]; /* of the struct on the current row */
} screen;

static void draw_variable(const bt_variable *variable, void *user) {
    screen *s = user;
    const char *name = variable->var->name;
    char struct_path[STRUCT_PATH_BYTES], value[VALUE_TEXT_BYTES];
    snprintf(struct_path, sizeof struct_path, "%.*s",
             (int)(strlen(variable->path) - strlen(".") - strlen(name)), variable->path);
    if (strcmp(struct_path, s->struct_path) != 0) {
        printf("\033[%d;1H\033[2K\033[1m%s\033[m", s->next_row++, struct_path);
        memcpy(s->struct_path, struct_path, sizeof struct_path);
    }
    bt_string_builder builder = bt_string_builder_make(value, sizeof value);
    bt_format_value(&builder, variable);
    printf("  \033[2m%s\033[m %s", name, value);
}

/* Draws one row per struct. Line wrapping is off, so the terminal clips what does not fit. */
static void draw_room(const watcher *w, const baton_status *status) {
    fputs("\033[?7l\033[H\033[2K", stdout);
    print_heading(w, status);
    fputs("\033[2;1H\033[2K", stdout);
    bt_bandwidth_profile_print(w->profile);
    screen s = {.next_row = 3};
    visit_variables(w->net, draw_variable, &s);
    printf("\033[%d;1H\033[J\033[?7h", s.next_row);
}

static bool print_dump(const watcher *w, const baton_status *status) {
    const size_t capacity = baton_dump(w->net, NULL, 0) + 1;
    char *dump = malloc(capacity);
    if (!dump) return false;
    baton_dump(w->net, dump, capacity);
    print_heading(w, status);
    putchar('\n');
    bt_bandwidth_profile_print(w->profile);
    printf("\n%s\n", dump);
    free(dump);
    return true;
}

static bool print_state(watcher *w) {
    const baton_status status = baton_status_of(w->net);
    bt_bandwidth_profile_begin_shares(w->profile);
    visit_variables(w->net, bt_bandwidth_profile_add_variable, w->profile);
    bt_bandwidth_profile_end_shares(w->profile);
    if (w->json) write_room(w, &status);
    else if (w->is_terminal) draw_room(w, &status);
    else if (!print_dump(w, &status)) return false;
    w->has_printed = true;
    return fflush(stdout) == 0;
}

/* Returns the error that ended the loop early, or BATON_OK. */
static baton_result watch_room(watcher *w, double seconds, int rate_hz, bool once) {
    bt_time deadline = BT_NEVER, next_print_time = BT_NEVER;
    uint32_t first_tick = 0;
    for (bt_time now = 0; now < deadline && !bt_command_should_stop();
         baton_wait(w->net, WAIT_MS)) {
        now = bt_os_get_time();
        for (baton_event event; baton_poll(w->net, &event);) {
            if (event.type == BATON_EVENT_CLOSED) return event.reason;
            if (event.type != BATON_EVENT_CONNECTED) continue;
            bt_client_set_state_observer(w->net->client, bt_bandwidth_profile_add_state,
                                         w->profile);
            deadline = bt_command_get_deadline(now, seconds);
            /* Print after this timeout even if the master has published no state. */
            next_print_time = now + BT_INTERRUPTION_TIMEOUT_US;
        }
        while (baton_tick(w->net)) continue;
        baton_flush(w->net);
        /* A new member may get the round's first state before the current one. */
        if (first_tick == 0) first_tick = baton_state_tick(w->net);
        const bool has_caught_up = !w->has_printed && baton_state_tick(w->net) != first_tick;
        if (now < next_print_time && !has_caught_up) continue;
        if (!print_state(w)) return BATON_SYSTEM_ERROR;
        if (once) break;
        next_print_time = now + BT_SECOND_US / (bt_time)rate_hz;
    }
    return BATON_OK;
}

static int run_watch(int argc, char **argv) {
    baton_options join_options = {.spectate = true, .name = "baton watch"};
    double seconds = 0;
    int rate_hz = 10;
    bool once = false, tcp = false;
    const bt_option options[] = {
        {"seconds", "S", "stop after this long (0: never)", .number = &seconds, .max = 1e9},
        {"once", .help = "print one state and stop", .flag = &once},
        {"rate", "HZ", "states printed per second (10)", .integer = &rate_hz, .min = 1,
         .max = BT_TICK_RATE_MAX_HZ},
        {"tcp", .help = "use TCP", .flag = &tcp},
        {"password", "P", "the room's password", .text = &join_options.password},
        {"auth-token", "T", "JWT for a relay that requires one", .text = &join_options.auth_token},
        {0}};
    const bt_arguments arguments =
        bt_command_parse_arguments(&bt_watch_command, options, argc, argv);
    join_options.url = arguments.url;
    /* The user chose both the relay and the token, so the invite's fingerprint is trusted. */
    bt_invite invite;
    char relay_url[BT_INVITE_TEXT_BYTES];
    if (join_options.auth_token && !bt_invite_parse(arguments.url, BT_DEFAULT_PORT, &invite) &&
        invite.kind == BT_INVITE_PLAIN && invite.pinned && invite.room[0]) {
        invite.room[0] = '\0';
        bt_invite_format(&invite, relay_url, sizeof relay_url);
        join_options.url = relay_url;
        join_options.room = arguments.url;
    }
    join_options.family = arguments.family;
    join_options.transport = tcp ? BATON_TCP : BATON_UDP_THEN_TCP;
    bt_command_catch_signals();

    static bt_bandwidth_profile profile;
    watcher w = {
        .profile = &profile, .json = arguments.json, .is_terminal = isatty(STDOUT_FILENO) && !once};
    baton_result result = baton_join(&join_options, &w.net);
    if (result == BATON_OK) result = watch_room(&w, seconds, rate_hz, once);
    const char *message = *baton_error(w.net) ? baton_error(w.net) : baton_result_text(result);
    if (result != BATON_OK && w.json) {
        bt_json json = {0};
        bt_json_open(&json, NULL, '{');
        bt_json_write_error(&json, result, message);
        bt_json_close(&json, '}');
    } else if (result != BATON_OK) {
        bt_command_print_error(&bt_watch_command, result, message);
    }
    const bool room_ended_normally =
        w.has_printed && (result == BATON_ROOM_ENDED || result == BATON_MASTER_LEFT);
    baton_close(w.net);
    return result == BATON_OK || room_ended_normally ? BT_EXIT_OK : BT_EXIT_FAILED;
}

const bt_subcommand bt_watch_command = {
    "watch", "INVITE", "Show a room's variables as they change, and their bandwidth", run_watch};
