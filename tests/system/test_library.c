/* Tests client/lib: invalid handles, handlers, waiting, network simulation and per-frame cost. */
#include "tests/system/batond.h"
#include "tests/system/game.h"

#include <math.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

/* system.mk links the library's calls to these wrappers with --wrap. */
static atomic_uint allocations, receives;

#define COUNTED(counter, type, name, parameters, arguments)                                        \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        (counter)++;                                                                               \
        return __real_##name arguments;                                                            \
    }
COUNTED(allocations, void *, malloc, (size_t size), (size))
COUNTED(allocations, void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(allocations, void *, realloc, (void *old, size_t size), (old, size))
COUNTED(receives, ssize_t, recv, (int fd, void *bytes, size_t size, int flags),
        (fd, bytes, size, flags))
COUNTED(receives, int, recvmmsg,
        (int fd, struct mmsghdr *list, unsigned count, int flags, struct timespec *t),
        (fd, list, count, flags, t))

static batond relay;
static game *host, *player;

static void start_pair(baton_transport transport) {
    batond_start(&relay);
    host = HOST(.url = relay.url);
    player = JOIN(.url = host->invite, .transport = transport);
    game_check_play(player);
}

static void tear_down(void) {
    game_close_all();
    batond_stop(&relay);
}

static void send_to_master(uint16_t type) {
    const baton_message message = {.to = BATON_MASTER, .type = type};
    ck_assert_int_eq(baton_send(player->net, &message, NULL), BATON_OK);
}

/* ---- Invalid handles and arguments ---- */

static void check_calls_on_closed_handle(baton *net) {
    const baton_message message = {.to = BATON_MASTER};
    baton_value value;
    char text[] = "unset";
    baton_set_key(net, BATON_SELF, 1, true);
    baton_set_mouse(net, BATON_SELF, 1, 1, true);
    baton_add_motion(net, BATON_SELF, 1, 1);
    baton_add_wheel(net, BATON_SELF, 1, 1);
    baton_set_axis(net, BATON_SELF, 1, 1);
    baton_set_vars(net, BATON_SELF, NULL);
    baton_flush(net);
    baton_wait(net, 1);
    baton_dump(net, text, sizeof text);
    ck_assert_str_ne(text, "unset");
    ck_assert(!baton_poll(net, NULL) && !baton_tick(net) && !baton_is_master(net));
    ck_assert(!baton_slots(net) && !baton_state_tick(net) && !baton_new_object(net));
    ck_assert(!baton_player(net, BATON_COMMON) && !baton_view_player(net, BATON_MAX_PLAYERS));
    ck_assert(!baton_find(net, 0, "nothing", &value) && !baton_find(net, 0, NULL, NULL));
    ck_assert(!baton_held(baton_input_of(net, 0), 1) && baton_clock(net) == 0);
    ck_assert(!baton_invite(net)[0] && !baton_ticket(net)[0] && baton_error(net)[0]);
    ck_assert_int_eq(baton_status_of(net).phase, BATON_CLOSED);
    ck_assert_int_eq(baton_slot_of(net, 0).kind, BATON_EMPTY);
    const baton_result results[] = {baton_start(net),
                                    baton_return_to_lobby(net),
                                    baton_set_alive(net, 0, true),
                                    baton_set_virtual(net, 0, true),
                                    baton_set_locked(net, true),
                                    baton_kick(net, 1, NULL),
                                    baton_hand_over(net, 0),
                                    baton_pause(net, 1),
                                    baton_end(net, NULL),
                                    baton_send(net, &message, NULL),
                                    baton_request(net, &message, 1, NULL),
                                    baton_reply(net, 1, &message)};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        ck_assert_int_eq(results[i], BATON_NOT_CONNECTED);
    baton_close(net);
}

TEST(api_accepts_null_handle) {
    ck_assert(!baton_common(NULL) && !baton_view_common(NULL) && !baton_player(NULL, 0));
    ck_assert_int_eq(baton_on_message(NULL, 1, NULL, NULL), BATON_NOT_CONNECTED);
    ck_assert_int_eq(baton_simulate(NULL, 0, 0, 0), BATON_NOT_CONNECTED);
    ck_assert_int_eq(baton_join(NULL, NULL), BATON_BAD_ARGUMENT);
    ck_assert(!baton_search_poll(NULL, &(baton_found){0}));
    baton_search_wait(NULL, 1);
    baton_search_close(NULL);
    check_calls_on_closed_handle(NULL);
}

TEST(handle_reports_reason_and_accepts_calls_after_immediate_failure) {
    const baton_options invalid_options[] = {
        game_complete_options((baton_options){.url = "127.0.0.1/room#cut"}),
        game_complete_options((baton_options){.network_thread = true})};
    for (size_t i = 0; i <= COUNT_OF(invalid_options); i++) {
        baton *net;
        baton_event event;
        const baton_result result =
            baton_host(i < COUNT_OF(invalid_options) ? &invalid_options[i] : NULL, &net);
        ck_assert(result == BATON_BAD_URL || (i > 0 && result == BATON_BAD_ARGUMENT));
        ck_assert(baton_poll(net, &event) && event.type == BATON_EVENT_CLOSED);
        ck_assert_int_eq(event.reason, result);
        check_calls_on_closed_handle(net);
    }
}

TEST(key_queries_return_false_for_out_of_range_keys) {
    baton_input input;
    memset(&input, 1, sizeof input);
    ck_assert(baton_held(&input, 0) && baton_pressed(&input, 8) &&
              baton_released(&input, BATON_BUTTON(0)));
    ck_assert(!baton_held(&input, -8) && !baton_held(&input, BATON_BUTTON(BATON_BUTTONS)));
    ck_assert(!baton_held(NULL, 0));
}

TEST(join_returns_system_error_when_descriptors_are_exhausted) {
    struct rlimit limit;
    baton *net;
    const baton_options options = game_complete_options((baton_options){.url = "127.0.0.1:9/room"});
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    const baton_result result = baton_join(&options, &net);
    setrlimit(RLIMIT_NOFILE, &limit);
    ck_assert_int_eq(result, BATON_SYSTEM_ERROR);
    baton_close(net);
}

TEST(search_reports_invalid_options_and_timeout) {
    baton_search *search;
    baton_search_options options = {.url = "127.0.0.1#cut", .timeout_ms = 200};
    ck_assert_int_eq(baton_search_start(&options, &search), BATON_BAD_URL);
    ck_assert_ptr_null(search);
    batond_start(&relay);
    kill(relay.pid, SIGSTOP);
    options.url = relay.url;
    options.game = format_text("%0*d", BATON_MAX_NAME + 1, 0);
    ck_assert_int_eq(baton_search_start(&options, &search), BATON_BAD_ARGUMENT);
    options.game = NULL;
    ck_assert_int_eq(baton_search_start(&options, &search), BATON_OK);
    baton_found found;
    REPEAT_UNTIL(baton_search_poll(search, &found), baton_search_wait(search, 2 * WAIT_TIMEOUT_MS));
    ck_assert(found.type == BATON_FOUND_END && found.reason == BATON_NO_ANSWER);
    baton_search_close(search);
    batond_kill(&relay);
}

/* ---- Handlers ---- */

static void count_message(baton *net, const baton_event *event, void *count) {
    ck_assert(baton_is_master(net) && event->player_id == player->status.player_id);
    ++*(int *)count;
}

TEST(handler_receives_its_message_type_until_unregistered) {
    int handled = 0;
    start_pair(BATON_UDP);
    ck_assert_int_eq(baton_on_message(host->net, UINT16_MAX, count_message, &handled), BATON_OK);
    send_to_master(UINT16_MAX);
    send_to_master(UINT16_MAX);
    send_to_master(UINT16_MAX - 1);
    PLAY_UNTIL(host->events[BATON_EVENT_MESSAGE]);
    ck_assert_int_eq(handled, 2);
    ck_assert_uint_eq(host->last[BATON_EVENT_MESSAGE].message.type, UINT16_MAX - 1);

    ck_assert_int_eq(baton_on_message(host->net, UINT16_MAX, NULL, NULL), BATON_OK);
    send_to_master(UINT16_MAX);
    PLAY_UNTIL(host->events[BATON_EVENT_MESSAGE] == 2);
    ck_assert_int_eq(handled, 2);
    tear_down();
}

static void close_handle(baton *net, const baton_event *event, void *variable) {
    (void)event;
    baton_close(net);
    *(baton **)variable = NULL;
}

TEST(handler_can_close_its_own_handle) {
    start_pair(BATON_UDP);
    host->is_stalled = true;
    baton_on_message(host->net, 1, close_handle, &host->net);
    send_to_master(1);
    send_to_master(1);
    PLAY_UNTIL(!baton_poll(host->net, NULL) && !host->net);
    ck_assert_int_eq(game_wait_until_closed(player), BATON_MASTER_LEFT);
    tear_down();
}

/* ---- Waiting and closing ---- */

TEST(wait_wakes_for_each_tick_without_spinning) {
    enum { TICKS = 30, MAX_WAKES_PER_TICK = 4 };
    batond_start(&relay);
    host = SPAWN_HOST(.url = relay.url);
    player = JOIN(.url = host->invite);
    int wake_count = 0;
    for (int ticks = 0; ticks < TICKS; wake_count++) {
        baton_wait(player->net, UINT32_MAX);
        while (baton_poll(player->net, NULL)) continue;
        while (baton_tick(player->net)) ticks++;
        baton_flush(player->net);
    }
    ck_assert_int_lt(wake_count / TICKS, MAX_WAKES_PER_TICK);
    tear_down();
}

TEST(close_sends_pending_messages_first) {
    batond_start(&relay);
    host = SPAWN_HOST(.url = relay.url);
    player = JOIN(.url = host->invite);
    send_to_master(1);
    game_close(player);
    PLAY_UNTIL(host->events[BATON_EVENT_LEFT] && host->events[BATON_EVENT_MESSAGE]);
    ck_assert_int_eq(host->last[BATON_EVENT_LEFT].reason, BATON_LEFT);
    tear_down();
}

TEST(close_times_out_on_stopped_relay_and_leaks_no_descriptor) {
    const size_t descriptors = process_count_descriptors(getpid());
    start_pair(BATON_TCP);
    kill(relay.pid, SIGSTOP);
    send_to_master(1);
    game_close_all();
    ck_assert_uint_eq(process_count_descriptors(getpid()), descriptors);
    batond_kill(&relay);
}

/* ---- Network simulation ---- */

TEST_EACH(simulate_delays_and_drops_packets_until_disabled, 2) {
    enum { DELAY_MS = 60 };
    start_pair(_i ? BATON_TCP : BATON_UDP);
    ck_assert_int_eq(baton_simulate(player->net, 0, 0, NAN), BATON_BAD_ARGUMENT);
    ck_assert_int_eq(baton_simulate(player->net, 0, 0, 20), BATON_BAD_ARGUMENT);
    ck_assert_int_eq(baton_simulate(player->net, DELAY_MS, 10, 0.1F), BATON_OK);
    const uint64_t press_time = get_time_ms();
    player->is_key_held = true;
    PLAY_UNTIL(player->players[1].held);
    ck_assert_uint_ge(get_time_ms() - press_time, (uint64_t)2 * DELAY_MS);
    player->is_key_held = false;
    PLAY_UNTIL(!player->players[1].held && (_i || player->status.loss > 0));

    ck_assert_int_eq(baton_simulate(player->net, 0, 0, 1), BATON_OK);
    PLAY_UNTIL(player->status.interrupted && host->events[BATON_EVENT_INTERRUPTED]);
    ck_assert_int_eq(baton_simulate(player->net, 0, 0, 0), BATON_OK);
    game_check_play(player);
    tear_down();
}

/* ---- Per-frame cost ---- */

TEST_EACH(frame_allocates_nothing_and_reads_once_for_many_events, 2) {
    enum { MESSAGES = 50 };
    start_pair(_i ? BATON_TCP : BATON_UDP);
    const uint32_t presses = player->players[1].presses, step = player->step;
    allocations = 0; /* Check's assertions allocate, so none may run while it counts */
    player->pending_taps = 5;
    PLAY_UNTIL(player->players[1].presses > presses && player->step > step + 30);
    ck_assert_uint_eq(allocations, 0);

    unsigned frames = 0;
    for (int i = 0; i < MESSAGES; i++) send_to_master(1);
    receives = 0;
    REPEAT_UNTIL(host->events[BATON_EVENT_MESSAGE] == MESSAGES, (game_play_all(), frames += 2));
    ck_assert_uint_gt(receives, 0);
    ck_assert_uint_le(receives, frames + MESSAGES / 10); /* a full batch or a stall adds one */
    tear_down();
}
