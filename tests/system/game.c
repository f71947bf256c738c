/* A minimal game on the public API that verifies every state it receives. */
#include "tests/system/game.h"

#include "tests/random.h"
#include "tests/system/netns.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_GAMES = 128, CHECK_TAPS = 3, CHECK_STEPS = 6, SPAWNED_WAIT_MS = 20, ERROR_BYTES = 128 };

static game *games[MAX_GAMES];
static size_t game_count;
static char *shared_error; /* in shared memory, so that a spawned game can fail the test */

baton_options game_complete_options(baton_options options) {
    static const baton_var player[] = {BATON_VAR(game_player, presses, BATON_U32),
                                       BATON_VAR(game_player, held, BATON_BOOL), BATON_END};
    static const baton_var common[] = {BATON_VAR(game_common, step, BATON_U32),
                                       BATON_VAR(game_common, noise, BATON_BYTES), BATON_END};
    if (!options.game) options.game = "test/1";
    options.player = (baton_block){sizeof(game_player), player};
    options.common = (baton_block){sizeof(game_common), common};
    return options;
}

/* ---- Frames ---- */

static game_common get_expected_common(uint32_t step) {
    game_common common = {.step = step};
    uint64_t seed = step;
    if (step > 0) random_fill(&seed, common.noise, sizeof common.noise);
    return common;
}

static void run_step(baton *net) {
    game_common *common = baton_common(net);
    *common = get_expected_common(common->step + 1);
    for (int slot = 0; slot < baton_slots(net); slot++) {
        game_player *player = baton_player(net, slot);
        player->presses += baton_pressed(baton_input_of(net, slot), GAME_KEY);
        player->held = baton_held(baton_input_of(net, slot), GAME_KEY);
    }
}

static void check_state(game *instance, baton *net) {
    const game_common *common = baton_common(net);
    if (!common || common->step == instance->step) return;
    const game_common expected = get_expected_common(common->step);
    if (memcmp(common->noise, expected.noise, sizeof expected.noise) != 0)
        snprintf(shared_error, ERROR_BYTES, "common.noise is corrupt at step %u", common->step);
    /* A master migration may roll back steps that the old master never delivered. */
    if (common->step < instance->step && instance->events[BATON_EVENT_MASTER] == 0)
        snprintf(shared_error, ERROR_BYTES, "common.step decreased from %u to %u", instance->step,
                 common->step);
    for (int slot = 0; slot < baton_slots(net); slot++)
        instance->players[slot] = *(const game_player *)baton_player(net, slot);
    instance->step = common->step;
}

static void play_frame(game *instance, baton *net) {
    unsigned events[GAME_EVENT_TYPES] = {0};
    for (baton_event event; baton_poll(net, &event);) {
        instance->last[event.type] = event;
        events[event.type]++;
    }
    if (instance->pending_taps > 0) {
        instance->pending_taps--;
        baton_set_key(net, BATON_SELF, GAME_KEY, true);
    }
    baton_set_key(net, BATON_SELF, GAME_KEY, instance->is_key_held);
    while (baton_tick(net))
        if (baton_is_master(net)) run_step(net);
    baton_flush(net);

    instance->status = baton_status_of(net);
    snprintf(instance->invite, sizeof instance->invite, "%s", baton_invite(net));
    snprintf(instance->ticket, sizeof instance->ticket, "%s", baton_ticket(net));
    snprintf(instance->error, sizeof instance->error, "%s", baton_error(net));
    /* Publish the event counts last: the test process reads the other fields once they change. */
    atomic_thread_fence(memory_order_release);
    for (size_t type = 0; type < GAME_EVENT_TYPES; type++) instance->events[type] += events[type];
    check_state(instance, net);
}

void game_play_all(void) {
    const char *netns = netns_get_current();
    for (size_t i = 0; i < game_count; i++) {
        game *instance = games[i];
        if (instance->pid && process_has_exited(instance->pid))
            ck_abort_msg("the process of game %zu exited", i);
        if (!instance->net || instance->is_stalled) continue;
        if (instance->netns) netns_enter(instance->netns);
        play_frame(instance, instance->net);
    }
    if (netns) netns_enter(netns);
    if (shared_error && shared_error[0]) ck_abort_msg("%s", shared_error);
    sleep_poll_interval();
}

/* ---- Lifecycle ---- */

static game *new_game(void) {
    if (!shared_error) shared_error = allocate_shared_memory(ERROR_BYTES);
    ck_assert_uint_lt(game_count, MAX_GAMES);
    game *instance = games[game_count++] = allocate_shared_memory(sizeof(game));
    instance->netns = netns_get_current();
    return instance;
}

static baton *open_handle(game_open_fn *open, baton_options options) {
    baton *net;
    options = game_complete_options(options);
    if (!options.connect_timeout_ms) options.connect_timeout_ms = WAIT_TIMEOUT_MS / 2;
    open(&options, &net);
    return net;
}

game *game_start_with(game_open_fn *open, baton_options options) {
    ck_assert_msg(options.url || netns_get_current(),
                  "options.url is NULL outside a network namespace");
    game *instance = new_game();
    instance->net = open_handle(open, options);
    return instance;
}

game *game_start(bool is_host, baton_options options) {
    return game_start_with(is_host ? baton_host : baton_join, options);
}

game *game_spawn(bool is_host, baton_options options) {
    ck_assert_msg(options.url || netns_get_current(),
                  "options.url is NULL outside a network namespace");
    game *instance = new_game();
    const pid_t pid = process_fork();
    if (pid > 0) {
        instance->pid = pid;
        return instance;
    }
    for (baton *net = open_handle(is_host ? baton_host : baton_join, options);;
         baton_wait(net, SPAWNED_WAIT_MS)) {
        while (instance->is_stalled) sleep_poll_interval();
        play_frame(instance, net);
    }
}

baton_result game_wait_for_result(game *instance) {
    PLAY_UNTIL(instance->events[BATON_EVENT_CONNECTED] || instance->events[BATON_EVENT_CLOSED]);
    return instance->last[BATON_EVENT_CLOSED].reason;
}

game *game_wait_until_joined(game *instance) {
    const baton_result result = game_wait_for_result(instance);
    ck_assert_msg(result == BATON_OK, "%s: %s", baton_result_name(result), instance->error);
    return instance;
}

static void play_while_open(const game *instance) {
    if (instance->events[BATON_EVENT_CLOSED])
        ck_abort_msg("closed while playing: %s", instance->error);
    game_play_all();
}

static void wait_for_steps(game *instance) {
    const uint32_t step = instance->step;
    REPEAT_UNTIL(instance->step > step + CHECK_STEPS, play_while_open(instance));
}

void game_check_play(game *instance) {
    wait_for_steps(instance);
    const game_player *self = &instance->players[instance->status.slot];
    for (const uint32_t expected_presses = self->presses + CHECK_TAPS;
         self->presses < expected_presses;) {
        /* A scheduling stall can expire a tap. It then counts in inputs_dropped, and is repeated.
         */
        const uint32_t previous_presses = self->presses;
        const uint64_t dropped = instance->status.inputs_dropped;
        instance->pending_taps = 1;
        REPEAT_UNTIL(self->presses != previous_presses ||
                         instance->status.inputs_dropped != dropped,
                     play_while_open(instance));
        ck_assert_uint_le(self->presses, previous_presses + 1);
    }
    const uint32_t presses = self->presses;
    wait_for_steps(instance);
    ck_assert_uint_eq(self->presses, presses);
}

baton_result game_wait_until_closed(game *instance) {
    PLAY_UNTIL(instance->events[BATON_EVENT_CLOSED]);
    return instance->last[BATON_EVENT_CLOSED].reason;
}

void game_close(game *instance) {
    baton_close(instance->net);
    instance->net = NULL;
}

void game_kill(game *instance) {
    ck_assert_int_gt(instance->pid, 0);
    kill(instance->pid, SIGKILL);
    ck_assert_int_eq(process_wait(instance->pid), 128 + SIGKILL);
    instance->pid = 0;
}

void game_close_all(void) {
    for (size_t i = game_count; i-- > 0;) {
        if (games[i]->pid) game_kill(games[i]);
        else game_close(games[i]);
    }
}
