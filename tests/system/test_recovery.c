/* Recovery of a match from master, player and relay failures, with real processes and signals. */
#include "tests/system/batond.h"
#include "tests/system/game.h"

enum { TAKEOVER_MS = 1500 };

typedef struct match {
    batond relay;
    game *master;    /* in a child process */
    game *player;    /* slot 1, over TCP, without can_lead */
    game *successor; /* in slot 2 */
} match;

static match start_match(uint32_t takeover_ms) {
    match m = {0};
    batond_start(&m.relay);
    m.master = SPAWN_HOST(.url = m.relay.url, .can_lead = true, .takeover_ms = takeover_ms,
                          .max_players = 3);
    m.player = JOIN(.url = m.master->invite, .transport = BATON_TCP);
    m.successor = JOIN(.url = m.master->invite, .can_lead = true);
    PLAY_UNTIL(m.player->status.phase == BATON_PLAYING &&
               m.successor->status.phase == BATON_PLAYING);
    game_check_play(m.player);
    return m;
}

static void end_games_and_stop_relay(batond *relay) {
    game_close_all();
    batond_stop(relay);
}

/* Asserts that the successor becomes master and continues with the same state and slots. */
static void assert_master_migration(const match *m) {
    const uint32_t step = m->player->step, presses = m->player->players[1].presses;
    const uint32_t successor = m->successor->status.player_id;
    PLAY_UNTIL(baton_is_master(m->successor->net) && m->player->status.master_id == successor);
    const uint64_t states = m->player->status.states_received;
    PLAY_UNTIL(m->player->status.states_received > states + 2);
    ck_assert_uint_gt(m->player->step, step);
    ck_assert_uint_eq(m->player->players[1].presses, presses);
    ck_assert(m->player->status.slot == 1 && m->successor->status.slot == 2);
    game_check_play(m->player);
    ck_assert_uint_eq(m->player->events[BATON_EVENT_MASTER], 1);
}

/* ---- The master ---- */

TEST(successor_continues_with_held_keys_when_master_is_killed) {
    match m = start_match(TAKEOVER_MS);
    m.successor->is_key_held = true;
    PLAY_UNTIL(m.successor->players[2].held);
    const uint32_t presses = m.successor->players[2].presses;
    game_kill(m.master);
    assert_master_migration(&m);
    ck_assert(m.player->players[2].held);
    ck_assert_uint_eq(m.player->players[2].presses, presses);
    end_games_and_stop_relay(&m.relay);
}

TEST(suspended_master_is_replaced_once_and_resumes_as_player) {
    match m = start_match(TAKEOVER_MS);
    kill(m.master->pid, SIGSTOP);
    assert_master_migration(&m);
    kill(m.master->pid, SIGCONT);
    PLAY_UNTIL(m.master->status.master_id == m.successor->status.player_id &&
               m.master->step >= m.player->step);
    game_check_play(m.master);
    ck_assert_int_eq(m.master->status.slot, 0);
    ck_assert_uint_eq(m.player->events[BATON_EVENT_MASTER], 1);
    end_games_and_stop_relay(&m.relay);
}

TEST_EACH(handover_or_leave_migrates_master_without_takeover_timeout, 2) {
    match m = {0};
    batond_start(&m.relay);
    m.master = HOST(.url = m.relay.url, .can_lead = true, .takeover_ms = 2 * WAIT_TIMEOUT_MS,
                    .timeout_ms = 4 * WAIT_TIMEOUT_MS);
    m.player = JOIN(.url = m.master->invite);
    m.successor = JOIN(.url = m.master->invite, .can_lead = true);
    game_check_play(m.player);
    if (_i) game_close(m.master);
    else ck_assert_int_eq(baton_hand_over(m.master->net, 2), BATON_OK);
    assert_master_migration(&m);
    if (_i) ck_assert_int_eq(m.player->last[BATON_EVENT_LEFT].reason, BATON_LEFT);
    else game_check_play(m.master);
    end_games_and_stop_relay(&m.relay);
}

/* ---- A player ---- */

TEST(crashed_player_regains_slot_with_saved_ticket) {
    batond relay = {0};
    batond_start(&relay);
    const game *host = HOST(.url = relay.url, .max_players = 2, .password = "not needed again");
    game *crashed = SPAWN_JOIN(.url = host->invite, .password = "not needed again");
    PLAY_UNTIL(crashed->status.phase == BATON_PLAYING);
    game_check_play(crashed);
    crashed->is_key_held = true;
    PLAY_UNTIL(host->players[1].held);
    game_kill(crashed);
    PLAY_UNTIL(!host->players[1].held);

    game *rejoined = JOIN(.url = crashed->ticket);
    ck_assert_uint_eq(rejoined->status.player_id, crashed->status.player_id);
    game_check_play(rejoined);
    ck_assert_uint_gt(rejoined->players[1].presses, crashed->players[1].presses);

    game_check_play(JOIN(.url = crashed->ticket));
    ck_assert_int_eq(game_wait_until_closed(rejoined), BATON_REPLACED);
    ck_assert_uint_eq(host->events[BATON_EVENT_LEFT], 0);
    end_games_and_stop_relay(&relay);
}

/* ---- The relay ---- */

static void terminate_relay(batond *relay, bool killed) {
    if (killed) batond_kill(relay);
    else batond_stop(relay);
}

TEST_EACH(match_continues_after_relay_restart, 2) {
    match m = start_match(0);
    for (int restarts = 0; restarts < 2; restarts++) {
        terminate_relay(&m.relay, _i);
        game_play_all();
        batond_start(&m.relay);
        game_check_play(m.player);
        game_check_play(m.successor);
    }
    ck_assert_uint_eq(m.player->events[BATON_EVENT_LEFT] + m.player->events[BATON_EVENT_MASTER], 0);
    end_games_and_stop_relay(&m.relay);
}

TEST_EACH(master_killed_during_relay_downtime_is_replaced_after_restart, 2) {
    match m = start_match(TAKEOVER_MS);
    PLAY_UNTIL(m.successor->step >= m.player->step);
    terminate_relay(&m.relay, _i);
    game_kill(m.master);
    PLAY_UNTIL(m.successor->status.interrupted);
    batond_start(&m.relay);
    assert_master_migration(&m);
    end_games_and_stop_relay(&m.relay);
}

TEST_EACH(restart_preserves_names_passwords_spectators_kicks_locks_and_ended_rooms, 2) {
    batond relay = {0};
    batond_start(&relay);
    const game *host =
        HOST(.url = relay.url, .room = "kept", .password = "pw", .max_spectators = 1);
    game *kicked = JOIN(.url = host->invite, .password = "pw");
    const game *spectator = JOIN(.url = host->invite, .password = "pw", .spectate = true);
    const game *locked = HOST(.url = relay.url);
    game *ended = HOST(.url = relay.url);
    const char *kicked_ticket = format_text("%s", kicked->ticket);
    const char *ended_ticket = format_text("%s", ended->ticket),
               *ended_invite = format_text("%s", ended->invite);
    PLAY_UNTIL(host->status.players == 2);
    ck_assert_int_eq(baton_kick(host->net, kicked->status.player_id, "rude"), BATON_OK);
    ck_assert_int_eq(baton_set_locked(locked->net, true), BATON_OK);
    ck_assert_int_eq(baton_end(ended->net, NULL), BATON_OK);
    ck_assert_int_eq(game_wait_until_closed(kicked), BATON_KICKED);
    ck_assert_int_eq(game_wait_until_closed(ended), BATON_ROOM_ENDED);
    PLAY_UNTIL(locked->status.locked);

    terminate_relay(&relay, _i);
    game *duplicate_host = game_start(true, (baton_options){.url = relay.url, .room = "kept"});
    batond_start(&relay);
    ck_assert_int_eq(game_wait_for_result(duplicate_host), BATON_NAME_TAKEN);
    ck_assert_int_eq(TRY_JOIN(.url = kicked_ticket), BATON_KICKED);
    ck_assert_int_eq(TRY_JOIN(.url = locked->invite), BATON_ROOM_LOCKED);
    ck_assert_int_eq(TRY_JOIN(.url = ended_invite), BATON_NO_SUCH_ROOM);
    ck_assert_int_eq(TRY_JOIN(.url = ended_ticket), BATON_ROOM_ENDED);
    ck_assert_int_eq(TRY_JOIN(.url = host->invite), BATON_WRONG_PASSWORD);
    game *new_player = JOIN(.url = host->invite, .password = "pw");
    ck_assert_uint_gt(new_player->status.player_id, spectator->status.player_id);
    game_check_play(new_player);
    PLAY_UNTIL(spectator->step >= new_player->step);
    end_games_and_stop_relay(&relay);
}

static const char *const corruptions[] = {
    "truncate -s 0 $record",
    "truncate -s -1 $record",
    "printf '\\125\\252\\125' | dd of=$record bs=1 seek=$(($(wc -c <$record) / 2)) conv=notrunc",
};

TEST_EACH(corrupt_record_loses_only_its_room, COUNT_OF(corruptions)) {
    batond relay = {0};
    batond_start(&relay);
    game *affected_host = HOST(.url = relay.url);
    const char *record = format_text("%s", run_shell("ls %s/*.room", relay.records));
    game *player = JOIN(.url = HOST(.url = relay.url)->invite);
    batond_kill(&relay);
    run_shell("record=%s%s", record, corruptions[_i]);
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "the record is corrupt"));
    game_check_play(player);
    ck_assert_int_eq(game_wait_until_closed(affected_host), BATON_ROOM_ENDED);
    end_games_and_stop_relay(&relay);
}
