/* baton bots: rooms of self-checking bots, as a smoke test and a load test of a relay. */
#include "client/tool/bot.h"
#include "client/tool/command.h"
#include "client/tool/output.h"
#include "common/os/poll.h"
#include "common/os/system.h"
#include "common/wire/invite.h"

#include <inttypes.h>
#include <stdlib.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

enum { ROLE_ALL, ROLE_MASTER, ROLE_PLAYERS };

enum {
    MAX_ROOMS = 10000,
    MAX_MESSAGES_PER_S = 10000,
    MAX_CONNECTING = 48,        /* concurrent connection attempts */
    MAX_HASHING = 4,            /* the limit with a password, whose hash uses 19 MiB */
    MIN_PASS_INTERVAL_US = 500, /* minimum time between passes over all bots */
    CLOSE_TIMEOUT_MS = 3000     /* in total: each baton_close may block 1 s on a dead relay */
};

static const char *const counter_names[BT_COUNTER_COUNT] = {
    [BT_TICKS] = "ticks",
    [BT_STATES_RECEIVED] = "states_received",
    [BT_PRESSES_SENT] = "presses_sent",
    [BT_PRESSES_SEEN] = "presses_seen",
    [BT_PRESSES_EXCUSED] = "presses_excused",
    [BT_INPUTS_STALE] = "inputs_stale",
    [BT_MESSAGES_SENT] = "messages_sent",
    [BT_MESSAGES_SEEN] = "messages_seen",
    [BT_MESSAGES_EXCUSED] = "messages_excused",
    [BT_LONGEST_GAP_MS] = "longest_gap_ms",
    [BT_MASTER_CHANGES] = "master_changes",
    [BT_STATES_WRONG] = "states_wrong",
    [BT_PRESSES_WRONG] = "presses_wrong",
    [BT_PRESSES_LOST] = "presses_lost",
    [BT_KEYS_STUCK] = "keys_stuck",
    [BT_MESSAGES_WRONG] = "messages_wrong",
    [BT_MESSAGES_LOST] = "messages_lost",
    [BT_PLAYERS_STARVED] = "players_starved",
    [BT_PLAYERS_UNANSWERED] = "players_unanswered",
    [BT_PLAYERS_DROPPED] = "players_dropped"};

typedef struct bot_pool {
    bt_match match;
    int role, room_count, bots_per_room, bot_count;
    double seconds;
    bool json;
    bt_invite relay;
    char relay_url[BT_INVITE_TEXT_BYTES]; /* without the room */
    bt_bot_room *rooms;
    bt_bot *bots;
    char invite[BT_INVITE_TEXT_BYTES]; /* of the first room */
} bot_pool;

static void parse_arguments(bot_pool *pool, int argc, char **argv) {
    baton_options *client_options = &pool->match.options;
    int players = BATON_MAX_PLAYERS, workload = BT_WORKLOAD_ARENA;
    bool tcp = false;
    const bt_option options[] = {
        {"players", "N", "in each room, the master included (16)", .integer = &players, .min = 1,
         .max = BATON_MAX_PLAYERS},
        {"rooms", "N", "named ROOM, ROOM-2 and so on, if the URL has one (1)",
         .integer = &pool->room_count, .min = 1, .max = MAX_ROOMS},
        {"seconds", "S", "duration after all bots have joined (10; 0 until interrupted)",
         .number = &pool->seconds, .max = 1e9},
        {"rate", "HZ", "ticks per second (60)", .integer = &client_options->tick_rate, .min = 1,
         .max = BT_TICK_RATE_MAX_HZ},
        {"workload", "quiet|arena|noise", "how the state changes (arena)", .choice = &workload},
        {"role", "all|master|players", "which of a room's bots run here (all)",
         .choice = &pool->role},
        {"messages", "N", "reliable messages per second from each bot (0)",
         .integer = &pool->match.messages_per_s, .max = MAX_MESSAGES_PER_S},
        {"can-lead", .help = "enable host migration", .flag = &client_options->can_lead},
        {"hand-over", "S", "with --can-lead, the interval between handovers",
         .number = &pool->match.handover_interval_s, .max = 1e9},
        {"tcp", .help = "use TCP, and host synchronised rooms", .flag = &tcp},
        {"listed", .help = "include the rooms in search results", .flag = &client_options->listed},
        {"password", "P", "room password, also the default relay password",
         .text = &client_options->password},
        {"relay-password", "P", "relay password", .text = &client_options->relay_password},
        {"auth-token", "T", "JWT for a relay that requires one",
         .text = &client_options->auth_token},
        {0}};
    const bt_arguments arguments =
        bt_command_parse_arguments(&bt_bots_command, options, argc, argv);

    const char *error = bt_invite_parse(arguments.url, BT_DEFAULT_PORT, &pool->relay);
    if (!error && pool->relay.kind != BT_INVITE_PLAIN)
        error = "URL must be an address or an invite";
    if (!error && pool->role == ROLE_PLAYERS && !pool->relay.room[0])
        error = "--role players requires a room in URL, as in host/ROOM";
    if (!error && pool->room_count > 1 &&
        strlen(pool->relay.room) + sizeof "-10000" > sizeof pool->relay.room)
        error = "the room name is too long for the suffix that --rooms appends";
    if (error) bt_command_fail_usage(&bt_bots_command, arguments.url, error);
    if (pool->match.handover_interval_s > 0 && !client_options->can_lead)
        bt_command_fail_usage(&bt_bots_command, "--hand-over", "requires --can-lead");
    bt_invite relay_only = pool->relay;
    relay_only.room[0] = '\0';
    bt_invite_format(&relay_only, pool->relay_url, sizeof pool->relay_url);

    pool->json = arguments.json;
    pool->bots_per_room =
        pool->role == ROLE_MASTER ? 1 : players - (pool->role == ROLE_PLAYERS && players > 1);
    pool->bot_count = pool->room_count * pool->bots_per_room;
    pool->match.joins_if_taken = pool->role == ROLE_ALL && pool->relay.room[0];
    pool->match.workload = (bt_workload_kind)workload;
    bt_workload_describe(pool->match.workload, client_options);
    client_options->url = pool->relay_url;
    client_options->family = arguments.family;
    client_options->transport = tcp ? BATON_TCP : BATON_UDP_THEN_TCP;
    if (!client_options->relay_password) client_options->relay_password = client_options->password;
}

static bool create_rooms(bot_pool *pool) {
    pool->rooms = calloc((size_t)pool->room_count, sizeof *pool->rooms);
    pool->bots = calloc((size_t)pool->bot_count, sizeof *pool->bots);
    if (!pool->rooms || !pool->bots) return false;
    bt_bot *bots = pool->bots;
    for (int i = 0; i < pool->room_count; i++, bots += pool->bots_per_room) {
        bt_bot_room *room = &pool->rooms[i];
        *room = (bt_bot_room){.match = &pool->match,
                              .is_hosted_here = pool->role != ROLE_PLAYERS,
                              .bots = bots,
                              .bot_count = pool->bots_per_room};
        if (i == 0 || !pool->relay.room[0]) memcpy(room->code, pool->relay.room, sizeof room->code);
        else
            snprintf(room->code, sizeof room->code, "%.26s-%hu", pool->relay.room,
                     (uint16_t)(i + 1));
    }
    return true;
}

/* Each bot uses its own socket. */
static void raise_file_limit(void) {
#ifndef _WIN32
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
#endif
}

static int count_bots(const bot_pool *pool, bt_bot_run_state from, bt_bot_run_state to) {
    int count = 0;
    for (int i = 0; i < pool->bot_count; i++)
        count += pool->bots[i].run_state >= from && pool->bots[i].run_state <= to;
    return count;
}

/* Less than bot_count if another process already hosts one of the rooms. */
static int count_players(const bot_pool *pool) {
    int count = 0;
    for (int i = 0; i < pool->room_count; i++) count += pool->rooms[i].bot_count;
    return count;
}

/* Runs the frames that are due, sleeps until the next one, and returns the current time. */
static bt_time run_frames(bot_pool *pool) {
    const bt_time start = bt_os_get_time();
    bt_time next = start + BT_RETRANSMIT_INTERVAL_US;
    for (bt_bot *bot = pool->bots; bot < pool->bots + pool->bot_count; bot++) {
        if (bot->run_state == BT_BOT_IDLE) continue;
        if (bot->next_frame_time <= start) bt_bot_run_frame(bot, bt_os_get_time());
        next = bt_min_u64(next, bot->next_frame_time);
    }
    bt_os_poll(NULL, 0, bt_max_u64(next, start + MIN_PASS_INTERVAL_US));
    return bt_os_get_time();
}

static void connect_next_bots(bot_pool *pool, bt_time now) {
    const baton_options *client_options = &pool->match.options;
    int connecting = count_bots(pool, BT_BOT_CONNECTING, BT_BOT_CONNECTING);
    for (int i = 0; i < pool->bot_count; i++) {
        bt_bot_room *room = &pool->rooms[i / pool->bots_per_room];
        const int index = i % pool->bots_per_room;
        const bool hosts = room->is_hosted_here && index == 0;
        const bool room_exists = !room->is_hosted_here || room->bots[0].run_state == BT_BOT_READY;
        if (pool->bots[i].run_state != BT_BOT_IDLE || index >= room->bot_count ||
            !(hosts || room_exists))
            continue;
        const bool hashes = client_options->password || (hosts && client_options->relay_password);
        if (connecting++ >= (hashes ? MAX_HASHING : MAX_CONNECTING)) return;
        const double phase =
            i * 0.618034; /* golden ratio: spreads phases evenly for any bot_count */
        bt_bot_connect(&pool->bots[i], room, phase - (int)phase, now);
    }
}

static bool connect_all_bots(bot_pool *pool) {
    for (bt_time now = bt_os_get_time();
         count_bots(pool, BT_BOT_READY, BT_BOT_READY) < count_players(pool);) {
        if (pool->match.failure != BATON_OK || bt_command_should_stop()) return false;
        connect_next_bots(pool, now);
        now = run_frames(pool);
    }
    snprintf(pool->invite, sizeof pool->invite, "%s", baton_invite(pool->bots[0].net));
    fprintf(stderr, "Playing at %s\n", BT_ESCAPE(pool->invite));
    return true;
}

static void run_match(bot_pool *pool) {
    bt_time now = bt_os_get_time();
    const bt_time deadline = bt_command_get_deadline(now, pool->seconds);
    for (int i = 0; i < pool->bot_count; i++) bt_bot_start_playing(&pool->bots[i], now);
    while (now < deadline && !bt_command_should_stop() &&
           count_bots(pool, BT_BOT_PLAYING, BT_BOT_PLAYING))
        now = run_frames(pool);
    for (int i = 0; i < pool->bot_count; i++) bt_bot_start_finalizing(&pool->bots[i], now);
    for (bool waiting = true; waiting;) {
        now = run_frames(pool);
        waiting = count_bots(pool, BT_BOT_FINALIZING, BT_BOT_FINALIZING) > 0;
        for (int i = 0; i < pool->bot_count; i++)
            waiting |= bt_bot_defer_close(&pool->bots[i], now);
    }
}

/* Masters close last, so that no bot becomes master just before it closes. */
static void close_bots(bot_pool *pool) {
    const bt_time deadline = bt_os_get_time() + BT_MS(CLOSE_TIMEOUT_MS);
    for (int masters = 0; masters <= 1; masters++)
        for (bt_bot *bot = pool->bots;
             bot < pool->bots + pool->bot_count && bt_os_get_time() < deadline; bot++)
            if (bot->is_master == masters) baton_close(bot->net);
}

static void write_report(const bot_pool *pool, bool ok) {
    bt_json json = {0};
    bt_json_open(&json, NULL, '{');
    bt_json_write_bool(&json, "ok", ok);
    bt_json_write_signed(&json, "players", count_players(pool));
    bt_json_write_signed(&json, "rooms", pool->room_count);
    for (int i = 0; i < BT_COUNTER_COUNT; i++)
        bt_json_write_unsigned(&json, counter_names[i], pool->match.counts[i]);
    bt_json_write_text(&json, "invite", pool->invite);
    bt_json_write_error(&json, pool->match.failure, pool->match.failure_text);
    bt_json_close(&json, '}');
}

static void print_report(const bot_pool *pool, bool ok) {
    printf("%-20s %d\n%-20s %d\n", "players", count_players(pool), "rooms", pool->room_count);
    for (int i = 0; i < BT_COUNTER_COUNT; i++)
        if (i < BT_FIRST_ERROR_COUNTER || pool->match.counts[i] > 0)
            printf("%-20s %" PRIu64 "\n", counter_names[i], pool->match.counts[i]);
    if (pool->match.counts[BT_PRESSES_EXCUSED] || pool->match.counts[BT_MESSAGES_EXCUSED])
        puts("Excused: the library reported possible loss to the sender, or the master left before "
             "it confirmed receipt.");
    puts(ok ? "All checks passed." : "FAILED");
}

static int run_bots(int argc, char **argv) {
    static bot_pool pool = {.room_count = 1,
                            .seconds = 10,
                            .match.options = {.tick_rate = 60,
                                              .late_join = true,
                                              .max_spectators = BATON_MAX_SPECTATORS}};
    parse_arguments(&pool, argc, argv);
    if (!create_rooms(&pool)) {
        fprintf(stderr, "baton bots: %s\n", baton_result_text(BATON_NO_MEMORY));
        return BT_EXIT_FAILED;
    }
    raise_file_limit();
    bt_command_catch_signals();

    const bool played = connect_all_bots(&pool);
    if (played) run_match(&pool);
    bool ok = played && pool.match.failure == BATON_OK;
    for (int i = BT_FIRST_ERROR_COUNTER; i < BT_COUNTER_COUNT; i++)
        ok = ok && pool.match.counts[i] == 0;
    close_bots(&pool);

    if (pool.match.failure != BATON_OK)
        bt_command_print_error(&bt_bots_command, pool.match.failure, pool.match.failure_text);
    if (pool.json) write_report(&pool, ok);
    else if (played) print_report(&pool, ok);
    return ok ? BT_EXIT_OK : BT_EXIT_FAILED;
}

const bt_subcommand bt_bots_command = {"bots", "URL", "Play self-checking matches on a relay",
                                       run_bots};
