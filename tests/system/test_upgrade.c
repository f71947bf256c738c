/* Opens the files in tests/system/release-0.1, which that release's batond and libbaton wrote.
 *
 * Its room is in a match, with the password "open sesame", a host in slot 0, a player in slot 1, a
 * virtual player in slot 2 and a spectator. Each member's token is its name and " token". The key
 * was generated for this test, and protects nothing. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#define FIXTURES "tests/system/release-0.1"

enum { HOST_ID = 1, PLAYER_ID = 2, SPECTATOR_ID = 3 };

static const char *read_ticket(const char *name) {
    return format_text("%s", read_file(format_text(FIXTURES "/%s.ticket", name)));
}

/* Polls the new master until an event carries the player's token. */
static void wait_for_player_token(baton *master) {
    baton_event event = {0};
    while (event.player_id != PLAYER_ID || event.token_size == 0)
        REPEAT_UNTIL(baton_poll(master, &event), baton_wait(master, 10));
    ck_assert_str_eq(format_text("%.*s", (int)event.token_size, (const char *)event.token),
                     "player token");
}

TEST(released_tickets_rejoin_released_record_under_released_key) {
    netns_enter("server"); /* the tickets name the default port */
    batond relay = {.port = 24816};
    batond_configure(&relay);
    run_shell("install -m 600 " FIXTURES "/relay.key %s", relay.key_file);
    run_shell("install -D -m 600 " FIXTURES "/*.room -t %s.rooms-24816", relay.key_file);
    batond_start(&relay);
    ck_assert(batond_has_logged(&relay, "restored 1 of 1 rooms"));
    assert_contains(read_ticket("host"), relay.fingerprint);

    const game *host = game_start(false, (baton_options){.url = read_ticket("host")});
    wait_for_player_token(host->net);
    run_shell("grep -q 'spectator token' %s/*.room", relay.records); /* rewritten by the rejoin */
    game *player = JOIN(.url = read_ticket("player"));
    ck_assert(player->status.player_id == PLAYER_ID && player->status.slot == 1);
    game_check_play(player);
    ck_assert_int_eq(player->status.phase, BATON_PLAYING);
    ck_assert_uint_eq(player->status.master_id, HOST_ID);
    ck_assert_int_eq(baton_slot_of(player->net, 2).kind, BATON_VIRTUAL);

    const game *spectator = JOIN(.url = read_ticket("spectator"), .spectate = true);
    ck_assert_uint_eq(spectator->status.player_id, SPECTATOR_ID);
    PLAY_UNTIL(spectator->step > 0);
    ck_assert_int_eq(TRY_JOIN(.url = player->invite), BATON_WRONG_PASSWORD);
    game_check_play(JOIN(.url = player->invite, .password = "open sesame"));
    game_close_all();
    batond_stop(&relay);
}
