/* Tests the network thread. `make check` also runs this program under ThreadSanitizer. */
#include "baton_relay.h"
#include "tests/system/game.h"

#include <pthread.h>
#include <stdatomic.h>

enum { SENDERS = 3, MESSAGES = 200, ECHO = 100 };

static baton_relay *relay;

static const char *start_relay(void) {
    const baton_relay_options options = {.listen = "127.0.0.1"};
    ck_assert_int_eq(baton_relay_start(&options, &relay), BATON_OK);
    return baton_relay_url(relay);
}

static void tear_down(void) {
    game_close_all();
    baton_relay_stop(relay);
}

TEST_EACH(network_thread_keeps_slot_and_sends_message_while_game_is_stalled, 2) {
    static const uint8_t map[BATON_MAX_MESSAGE / 4];
    const game *host = HOST(.url = start_relay(), .timeout_ms = 3000, .password = "pw");
    game *threaded = game_start(false, (baton_options){.url = host->invite,
                                                       .password = "pw",
                                                       .network_thread = true,
                                                       .transport = _i ? BATON_TCP : BATON_UDP});
    threaded->is_stalled = true;
    PLAY_UNTIL(host->status.players == 2);
    threaded->is_stalled = false;
    game_check_play(game_wait_until_joined(threaded));

    const baton_message message = {.to = BATON_MASTER, .data = map, .size = sizeof map};
    ck_assert_int_eq(baton_send(threaded->net, &message, NULL), BATON_OK);
    baton_flush(threaded->net);
    threaded->is_stalled = true;
    game *threadless = JOIN(.url = host->invite, .password = "pw");
    threadless->is_stalled = true;
    PLAY_UNTIL(host->events[BATON_EVENT_MESSAGE] && host->events[BATON_EVENT_LEFT]);
    ck_assert_uint_eq(host->events[BATON_EVENT_LEFT], 1);
    ck_assert_uint_eq(host->last[BATON_EVENT_LEFT].player_id, threadless->status.player_id);
    threaded->is_stalled = false;
    game_check_play(threaded);
    tear_down();
}

typedef struct sender {
    pthread_t thread, game_thread;
    baton *net;
    uint16_t type;
    uint32_t received;
    atomic_bool failed;
} sender;

static void *run_sender(void *argument) {
    sender *state = argument;
    for (uint32_t number = 0; number < MESSAGES;) {
        const baton_message message = {
            .to = BATON_MASTER, .type = state->type, .data = &number, .size = sizeof number};
        const baton_result result = baton_send(state->net, &message, NULL);
        number += result == BATON_OK;
        baton_add_motion(state->net, BATON_SELF, 1, 1);
        baton_simulate(state->net, number % 3, 0, 0);
        baton_flush(state->net);
        baton_wait(state->net, 2);
        if ((result != BATON_OK && result != BATON_QUEUE_FULL) ||
            baton_status_of(state->net).players != 2 ||
            baton_slot_of(state->net, 0).kind != BATON_HUMAN || baton_clock(state->net) < 0) {
            state->failed = true;
            break;
        }
    }
    return NULL;
}

/* Calling the library here would deadlock if the lock were held. */
static void echo_message(baton *net, const baton_event *event, void *argument) {
    sender *state = argument;
    ck_assert(pthread_equal(pthread_self(), state->game_thread));
    ck_assert_mem_eq(event->message.data, &state->received, sizeof state->received);
    state->received++;
    const baton_message response = {.to = event->player_id, .type = ECHO};
    ck_assert_int_eq(baton_send(net, &response, NULL), BATON_OK);
}

TEST(api_is_thread_safe_and_handlers_run_in_polling_thread) {
    game *host = HOST(.url = start_relay(), .network_thread = true);
    game *player = JOIN(.url = host->invite, .network_thread = true);
    game_check_play(player);
    sender senders[SENDERS] = {0};
    for (size_t i = 0; i < SENDERS; i++) {
        senders[i] =
            (sender){.game_thread = pthread_self(), .net = player->net, .type = (uint16_t)i};
        ck_assert_int_eq(baton_on_message(host->net, senders[i].type, echo_message, &senders[i]),
                         BATON_OK);
        ck_assert_int_eq(pthread_create(&senders[i].thread, NULL, run_sender, &senders[i]), 0);
    }
    /* The games stall alternately, so that their network threads take over. */
    for (unsigned frame = 0; player->events[BATON_EVENT_MESSAGE] < SENDERS * MESSAGES; frame++) {
        host->is_stalled = frame / 10 % 2;
        player->is_stalled = frame / 15 % 2;
        game_play_all();
        for (size_t i = 0; i < SENDERS; i++) ck_assert(!senders[i].failed);
    }
    for (size_t i = 0; i < SENDERS; i++) {
        ck_assert_int_eq(pthread_join(senders[i].thread, NULL), 0);
        ck_assert_uint_eq(senders[i].received, MESSAGES);
    }
    tear_down();
}
