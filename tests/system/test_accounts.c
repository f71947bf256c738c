/* Accounts, bans and matchmaking through the public API and batond, with tokens from npm's jose. */
#include "tests/system/batond.h"
#include "tests/system/expect.h"
#include "tests/system/game.h"
#include "tests/system/netns.h"

#include <stdio.h>

#define SECRET "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef01"

static const char *run_backend(const char *arguments) {
    return format_text("%s",
                       run_shell("node %s %s", get_program_path("tokens/backend.mjs"), arguments));
}

static const char *sign_token(const char *algorithm, const char *key_name, const char *claims) {
    return run_backend(format_text("sign %s %s '%s'", algorithm, get_temp_path(key_name), claims));
}

static const char *sign_account(const char *account) {
    return sign_token("HS256", "secret", format_text("{\"sub\":\"%s\"}", account));
}

static void start_with_secret(batond *relay) {
    write_file(get_temp_path("secret"), SECRET "\n");
    *relay = (batond){.settings = "[access]\ntoken_secret_file = secret"};
    batond_start(relay);
}

static uint32_t get_player_id(const game *instance) {
    return instance->status.player_id;
}

TEST_EACH(public_key_in_each_format_admits_only_its_tokens, 4) {
    static const char *const files[] = {"key.pem", "key.jwk", "key.jwks", "openssl.pem"};
    run_backend(format_text("keygen %s", get_temp_path("key")));
    run_shell("cd %s && openssl genpkey -algorithm ed25519 -out openssl.private && "
              "openssl pkey -in openssl.private -pubout -text -out openssl.pem",
              get_temp_path(""));
    batond relay = {.settings = format_text("[access]\ntoken_public_key_file = %s", files[_i])};
    batond_start(&relay);
    const char *signers[] = {"key.private", "openssl.private"}, *claims = "{\"sub\":\"ada\"}";
    const char *valid = sign_token(_i % 2 ? "EdDSA" : "Ed25519", signers[_i == 3], claims);
    const char *other_signer = sign_token("EdDSA", signers[_i != 3], claims);
    const char *public_key_as_secret = sign_token("HS256", files[_i], claims);

    ck_assert_int_eq(TRY_HOST(.url = relay.url), BATON_AUTH_REFUSED);
    ck_assert_int_eq(TRY_HOST(relay.url, .auth_token = other_signer), BATON_AUTH_REFUSED);
    ck_assert_int_eq(TRY_HOST(relay.url, .auth_token = public_key_as_secret), BATON_AUTH_REFUSED);
    const game *host =
        HOST(relay.url, .auth_token = format_text("%s\n", valid)); /* as from a file */
    ck_assert_str_eq(baton_get_account(host->net, get_player_id(host)), "ada");
    game_close_all();
    batond_stop(&relay);
}

TEST(secret_rotates_on_reload_and_members_still_resume) {
    batond relay;
    start_with_secret(&relay);
    const char *old_token = sign_account("ada");
    const char *expired = sign_token("HS256", "secret", "{\"sub\":\"ada\",\"exp\":1700000000}");
    ck_assert_int_eq(TRY_HOST(relay.url, .auth_token = expired), BATON_AUTH_EXPIRED);
    write_file(get_temp_path("secret"), "new " SECRET);
    const char *new_token = sign_account("bob");
    const game *host = HOST(relay.url, .room = "A", .auth_token = old_token);
    game *player = JOIN(host->invite, .auth_token = old_token);

    run_batonctl(&relay, "reload");
    ck_assert_int_eq(TRY_JOIN(host->invite, .auth_token = old_token), BATON_AUTH_REFUSED);
    JOIN(host->invite, .auth_token = new_token);
    batond_kill(&relay);
    batond_start(&relay);
    game_check_play(player);
    ck_assert_str_eq(run_batonctl(&relay, "--json players A | jq -j '.players[].account'"),
                     "adaadabob");

    write_file(get_temp_path("secret"), "");
    kill(relay.pid, SIGHUP);
    PLAY_UNTIL(batond_has_logged(&relay, "the secret has 0 bytes"));
    ck_assert_int_eq(TRY_JOIN(.url = host->invite), BATON_AUTH_REFUSED);
    JOIN(host->invite, .auth_token = new_token);
    game_close_all();
    batond_stop(&relay);
}

TEST_EACH(operator_ban_survives_restart_until_lifted, 2) {
    const char *ban = _i ? "account eve" : "address 127.0.0.0/8";
    batond relay;
    start_with_secret(&relay);
    const char *token = sign_account("eve"), *other_token = sign_account("ada");
    game *host = HOST(relay.url, .auth_token = token);
    run_batonctl(&relay, format_text("ban %s cheating", ban));
    ck_assert_int_eq(game_wait_until_closed(host), BATON_BANNED);
    assert_contains(host->error, "cheating");

    batond_kill(&relay);
    batond_start(&relay);
    assert_contains(run_batonctl(&relay, "bans"), strchr(ban, ' '));
    ck_assert_int_eq(TRY_HOST(relay.url, .auth_token = token), BATON_BANNED);
    HOST(format_text("[::1]:%u", relay.port), .auth_token = other_token);
    run_batonctl(&relay, format_text("unban %s", ban));
    HOST(relay.url, .auth_token = token);
    game_close_all();
    batond_stop(&relay);
}

TEST(invite_alone_authorizes_token_only_on_the_machine_of_the_relay) {
    netns_create_link("lan", "server", "10.0.0.1/24", "client", "10.0.0.2/24");
    netns_enter("server");
    write_file(get_temp_path("secret"), SECRET);
    batond relay = {.listen = "0.0.0.0", .settings = "[access]\ntoken_secret_file = secret"};
    batond_start(&relay);
    const char *token = sign_account("ada");
    const game *host = HOST(relay.url, .auth_token = token, .max_spectators = 1);
    assert_contains(host->invite, "//10.0.0.1:");
    JOIN(host->invite, .auth_token = token);
    JOIN(host->invite, .auth_token = token, .transport = BATON_TCP);

    netns_enter("client");
    ck_assert_int_eq(TRY_JOIN(host->invite, .auth_token = token), BATON_AUTH_REFUSED);
    JOIN(format_text("10.0.0.1:%u#%s", relay.port, relay.fingerprint), .room = host->invite,
         .auth_token = token);
    run_shell("%s watch --once --auth-token %s '%s'", get_program_path("baton"), token,
              host->invite);
    game_close_all();
    batond_stop(&relay);
}

TEST(ban_and_reload_read_the_changes_of_another_writer_to_the_ban_file) {
    batond relay = {0};
    batond_start(&relay);
    run_batonctl(&relay, "ban account eve");
    write_file(format_text("%s.bans", relay.key_file),
               "[{\"kind\": \"account\", \"target\": \"zed\"}]");
    run_batonctl(&relay, "ban account 'a\"b'");
    run_batonctl(&relay, "ban account bob");
    batond_kill(&relay);
    batond_start(&relay);
    ck_assert_str_eq(run_batonctl(&relay, "--json bans | jq -j '.bans[].target'"), "a\"bbobzed");
    write_file(format_text("%s.bans", relay.key_file), "[]");
    run_batonctl(&relay, "reload");
    ck_assert_str_eq(run_batonctl(&relay, "--json bans | jq -j '.bans | length'"), "0");
    batond_stop(&relay);
}

TEST(bots_play_with_auth_token) {
    batond relay;
    start_with_secret(&relay);
    run_shell("%s bots --players 3 --seconds 0.3 --auth-token %s %s", get_program_path("baton"),
              sign_account("bot"), relay.url);
    batond_stop(&relay);
}

static game *start_quick_match(baton_options options) {
    return game_start_with(baton_join_or_host, options);
}

TEST(quick_match_room_is_found_by_its_properties) {
    enum { PLAYERS = 8 };
    batond relay = {0};
    batond_start(&relay);
    const baton_property properties[] = {{"map", "dust"}, {"mode", "duel"}, {0}};
    const baton_extra_options extra = {sizeof extra, .room_properties = properties};
    game *players[PLAYERS];
    for (int i = 0; i < PLAYERS; i++)
        players[i] = start_quick_match((baton_options){relay.url, .listed = true, .extra = &extra});
    HOST(relay.url, .listed = true);
    for (int i = 0; i < PLAYERS; i++) PLAY_UNTIL(players[i]->status.players == PLAYERS);
    ck_assert_int_eq(baton_set_player_property(players[3]->net, BATON_SELF, "skin", "red"),
                     BATON_OK);
    PLAY_UNTIL(players[5]->events[BATON_EVENT_PROPERTIES]);
    ck_assert_str_eq(baton_get_player_property(players[5]->net, players[3]->status.slot, "skin"),
                     "red");
    ck_assert_str_eq(baton_get_room_property(players[5]->net, "map"), "dust");

    baton_search *search;
    baton_found found = {0}, room = {0};
    baton_search_start(&(baton_search_options){relay.url, .filter = properties + 1}, &search);
    while (found.type != BATON_FOUND_END) {
        PLAY_UNTIL(baton_search_poll(search, &found));
        if (found.type != BATON_FOUND_ROOM) continue;
        ck_assert_int_eq(room.type, 0);
        room = found;
    }
    ck_assert_str_eq(baton_get_found_property(&room, "map"), "dust");
    ck_assert_ptr_null(baton_get_found_property(&room, "skin"));
    baton_search_close(search);
    game_close_all();
    batond_stop(&relay);
}
