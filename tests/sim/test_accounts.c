/* Accounts, bans and room limits in the cores. test_daemon_jwt.c covers real tokens. */
#include "tests/sim/store.h"

#include <stdio.h>
#include <string.h>

typedef struct fake_verifier {
    baton_result result;
    bt_claims claims; /* except the account, which is the token's text */
} fake_verifier;

static fake_verifier verifier;
static unsigned verified_count;
static char pinned_url[BT_INVITE_TEXT_BYTES];

static baton_result verify_token(const void *context, bt_span token, bt_claims *claims,
                                 const char **error_text) {
    const fake_verifier *fake = context;
    verified_count++;
    *claims = fake->claims;
    snprintf(claims->account, sizeof claims->account, "%.*s", (int)token.size,
             (const char *)token.data);
    *error_text = "refused by the test";
    return fake->result;
}

static void require_tokens(sim_world *world) {
    verifier = (fake_verifier){0};
    verified_count = 0;
    world->relay->settings.token_verifier = (bt_token_verifier){&verifier, verify_token};
    sim_configure_relay(world->relay);
}

/* `account` is NULL for no token. */
static const baton_options *get_options(const sim_world *world, const char *account) {
    static baton_options options;
    bt_invite relay = {.host = SIM_RELAY_IPV4, .port = BT_DEFAULT_PORT, .pinned = true};
    bt_compute_fingerprint(bt_relay_get_public_key(world->relay->core), relay.fingerprint);
    bt_invite_format(&relay, pinned_url, sizeof pinned_url);
    options = sim_get_default_options();
    options.url = pinned_url;
    options.can_lead = true;
    options.auth_token = account;
    return &options;
}

static baton_options get_unnamed_options(const sim_world *world, const char *account) {
    baton_options options = *get_options(world, account);
    options.room = NULL;
    return options;
}

static void restart_relay(sim_world *world, uint32_t member_count) {
    sim_kill_relay(world->relay);
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, 3000, bt_relay_get_stats(world->relay->core)->resumes == member_count);
}

static sim_member *copy_address(sim_member *member, const sim_member *source) {
    memcpy(member->ipv4.ip, source->ipv4.ip, sizeof member->ipv4.ip);
    return member;
}

static void check_account_at_join(sim_member *member, const baton_event *event) {
    if (event->type == BATON_EVENT_JOINED)
        ck_assert_int_eq(bt_client_get_account(member->client, event->player_id) != NULL,
                         bt_client_is_master(member->client));
}

SIM_TEST(each_master_reads_accounts_and_expiry_breaks_no_resume_or_rejoin) {
    require_tokens(world);
    world->game.on_event = check_account_at_join;
    sim_member *host = sim_host_and_wait(world, get_options(world, "ada"));
    const sim_member *successor = sim_join_and_wait(world, get_options(world, "bob"));
    sim_member *player = sim_join_and_wait(world, get_options(world, "bob"));
    const uint32_t id = sim_get_player_id(player);
    SIM_EXPECT_PLAYER_EVENT(host, 100, BATON_EVENT_JOINED, id);
    ck_assert_str_eq(bt_client_get_account(host->client, id), "bob");

    verifier.result = BATON_AUTH_EXPIRED;
    restart_relay(world, 3);
    baton_options options = *get_options(world, "bob");
    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(player->client));
    options.url = ticket;
    sim_crash(player);
    sim_join_and_wait(world, &options);
    sim_leave(host);
    SIM_WAIT_UNTIL(world, 2000, bt_client_is_master(successor->client));
    ck_assert_str_eq(bt_client_get_account(successor->client, id), "bob");
    ck_assert_uint_eq(verified_count, 3);
    SIM_EXPECT_CLOSE(sim_join(world, get_options(world, "bob")), 500, BATON_AUTH_EXPIRED);
}

SIM_TEST(token_is_required_in_every_join_mode_and_withheld_from_unpinned_relay) {
    require_tokens(world);
    baton_options options = get_unnamed_options(world, NULL);
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_AUTH_REFUSED);
    SIM_EXPECT_CLOSE(sim_join_or_host(world, &options), 500, BATON_AUTH_REFUSED);
    options.room = SIM_ROOM;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_AUTH_REFUSED);
    options.spectate = true;
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_AUTH_REFUSED);

    options = sim_get_default_options();
    options.auth_token = "ada";
    sim_member *unpinned = sim_host(world, &options);
    SIM_EXPECT_CLOSE(unpinned, 500, BATON_AUTH_REFUSED);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(unpinned->client), "#fingerprint"));
    ck_assert_uint_eq(verified_count, 0);
}

SIM_TEST_EACH(token_is_withheld_from_relay_that_only_an_invite_pins, 2) {
    require_tokens(world);
    baton_options options = *get_options(world, "ada");
    options.max_spectators = 1;
    const sim_member *host = sim_host_and_wait(world, &options);
    const char *invite = bt_client_get_invite(host->client);
    options.spectate = variant;
    options.url = invite;
    options.room = NULL;
    sim_member *invited = sim_join(world, &options);
    SIM_EXPECT_CLOSE(invited, 500, BATON_AUTH_REFUSED);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(invited->client), "options.room"));
    ck_assert_uint_eq(verified_count, 1);

    options.url = pinned_url;
    options.room = invite;
    sim_join_and_wait(world, &options);
}

SIM_TEST(invite_in_room_option_does_not_select_the_relay) {
    require_tokens(world);
    baton_options options = *get_options(world, "ada");
    sim_host_and_wait(world, &options);
    options.room = "baton://10.0.0.9/" SIM_ROOM "#0123456789abcdef0123456789abcdef";
    sim_join_and_wait(world, &options);
}

SIM_TEST(token_is_withheld_from_loopback_address_that_an_unpinned_relay_redirects_to) {
    const sim_cluster *cluster = sim_cluster_new(world, 2);
    sim_relay *owner = &world->relays[1];
    sim_kill_relay(owner);
    owner->ipv4 = bt_address_loopback(true);
    owner->ipv4.port = BT_DEFAULT_PORT;
    owner->settings.token_verifier = (bt_token_verifier){&verifier, verify_token};
    sim_start_relay(owner);
    sim_run(world, BT_LEASE_MS + BT_LEASE_RENEWAL_MS);
    baton_options options = *get_options(world, "ada");
    options.url = "127.0.0.1";
    sim_host_and_wait(world, &options);

    verified_count = 0;
    options.url = SIM_RELAY_IPV4;
    sim_member *player = sim_join(world, &options);
    SIM_EXPECT_CLOSE(player, 2000, BATON_AUTH_REFUSED);
    ck_assert_uint_eq(sim_cluster_get_stats(cluster, 0)->redirects, 1);
    ck_assert_uint_eq(verified_count, 0);
}

SIM_TEST(token_is_withheld_from_unpinned_relay_that_is_listed_after_a_pinned_cluster) {
    const sim_cluster *cluster = sim_cluster_new(world, 2);
    sim_relay *owner = &world->relays[1];
    baton_options options = *get_options(world, "ada");
    options.url = "10.0.0.2";
    sim_host_and_wait(world, &options);
    sim_relay *unpinned = sim_add_relay(world);
    sim_kill_relay(unpinned);

    char url[2 * BT_INVITE_TEXT_BYTES];
    snprintf(url, sizeof url, "%s,10.0.0.3", pinned_url);
    options.url = url;
    sim_member *player = sim_join(world, &options);
    SIM_WAIT_UNTIL(world, 500, sim_cluster_get_stats(cluster, 0)->redirects == 1);
    /* The redirect's target now has another key, so the player moves on to the second item. */
    sim_kill_relay(owner);
    owner->secret_key[1] ^= 1;
    sim_start_relay(owner);
    unpinned->settings.token_verifier = (bt_token_verifier){&verifier, verify_token};
    sim_start_relay(unpinned);
    verified_count = 0;
    sim_run(world, 25);
    player->unreachable_relays = 1;
    SIM_WAIT_UNTIL(world, 3000, !bt_client_get_target(player->client)->pinned);
    player->unreachable_relays = 1 | 2;
    SIM_WAIT_UNTIL(world, 3000, verified_count > 0 || player->closed);
    ck_assert_uint_eq(verified_count, 0);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(player->client), "#fingerprint"));
}

SIM_TEST(game_and_room_claims_bind_players_and_spectators) {
    require_tokens(world);
    baton_options options = *get_options(world, "ada");
    options.max_spectators = 1;
    sim_host_and_wait(world, &options);
    const baton_options spectator = {options.url, .room = SIM_ROOM, .spectate = true,
                                     .auth_token = "bob"};
    verifier.claims = (bt_claims){.game = "other/1"};
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_AUTH_REFUSED);
    SIM_EXPECT_CLOSE(sim_join(world, &spectator), 500, BATON_AUTH_REFUSED);
    verifier.claims = (bt_claims){.room = "OTHER"};
    SIM_EXPECT_CLOSE(sim_join(world, &options), 500, BATON_AUTH_REFUSED);

    verifier.claims = (bt_claims){.room = "room"};
    snprintf(verifier.claims.game, sizeof verifier.claims.game, "%s", options.game);
    sim_join_and_wait(world, &options);
    sim_join_and_wait(world, &spectator);
    options.room = NULL;
    SIM_EXPECT_CLOSE(sim_join_or_host(world, &options), 500, BATON_AUTH_REFUSED);
}

SIM_TEST(host_claim_overrides_hosting_setting) {
    require_tokens(world);
    verifier.claims.host = BT_HOST_CLAIM_DENIED;
    SIM_EXPECT_CLOSE(sim_host(world, get_options(world, "ada")), 500, BATON_HOSTING_DENIED);
    world->relay->settings.hosting = BT_HOSTING_RANGES;
    sim_configure_relay(world->relay);
    verifier.claims.host = BT_HOST_CLAIM_ABSENT;
    SIM_EXPECT_CLOSE(sim_host(world, get_options(world, "ada")), 500, BATON_HOSTING_DENIED);
    verifier.claims.host = BT_HOST_CLAIM_ALLOWED;
    sim_host_and_wait(world, get_options(world, "ada"));
}

SIM_TEST_EACH(room_ban_holds_across_migration_restart_and_quick_match, 2) {
    const bool has_accounts = variant;
    if (has_accounts) require_tokens(world);
    baton_options options = get_unnamed_options(world, "ada");
    sim_member *members[3];
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        options.auth_token = i == 2 ? "eve" : "ada";
        members[i] = sim_join_or_host(world, &options);
        SIM_EXPECT_EVENT(members[i], 500, BATON_EVENT_CONNECTED);
    }
    sim_run(world, 100);
    const uint32_t id = sim_get_player_id(members[2]);
    ck_assert_int_eq(bt_client_ban(members[1]->client, id, NULL), BATON_NOT_MASTER);
    ck_assert_int_eq(bt_client_ban(members[0]->client, id, "cheating"), BATON_OK);
    SIM_EXPECT_CLOSE(members[2], 500, BATON_BANNED);
    ck_assert_str_eq(sim_find_event(members[2], BATON_EVENT_CLOSED)->text, "cheating");
    sim_leave(members[0]);
    SIM_WAIT_UNTIL(world, 2000, bt_client_is_master(members[1]->client));
    restart_relay(world, 1);

    /* An account's ban follows it to any address, and spares others at its old one. */
    const sim_member *matched = sim_join_or_host(world, &options);
    if (!has_accounts) copy_address(world->members[matched->index], members[2]);
    SIM_EXPECT_EVENT(matched, 500, BATON_EVENT_CONNECTED);
    ck_assert(bt_client_is_master(matched->client));
    options.room = bt_client_get_invite(members[1]->client);
    sim_member *banned = sim_join(world, &options);
    if (!has_accounts) copy_address(banned, members[2]);
    SIM_EXPECT_CLOSE(banned, 500, BATON_BANNED);
    options.auth_token = "bob";
    sim_member *other = sim_join(world, &options);
    if (has_accounts) copy_address(other, members[2]);
    SIM_EXPECT_EVENT(other, 500, BATON_EVENT_CONNECTED);
}

SIM_TEST_EACH(operator_ban_removes_members_and_refuses_joins_until_lifted, 2) {
    require_tokens(world);
    sim_member *host = sim_host_and_wait(world, get_options(world, "eve"));
    const sim_member *player = sim_join_and_wait(world, get_options(world, "ada"));
    sim_run(world, 100);
    const bt_ban ban =
        variant ? (bt_ban){.account = "eve"} : (bt_ban){.range = {host->ipv4, BT_ADDRESS_BITS}};
    bt_ban_list bans = {0};
    bt_ban_list_add(&bans, &ban);
    bt_relay_set_bans(world->relay->core, &bans, "", world->now);
    SIM_EXPECT_CLOSE(host, 500, BATON_BANNED);
    SIM_WAIT_UNTIL(world, 500, bt_client_is_master(player->client));
    SIM_EXPECT_CLOSE(copy_address(sim_join(world, get_options(world, "eve")), host), 500,
                     BATON_BANNED);
    bt_relay_set_bans(world->relay->core, &bans, "", world->now);
    const sim_member *returned = copy_address(sim_join(world, get_options(world, "eve")), host);
    SIM_EXPECT_EVENT(returned, 500, BATON_EVENT_CONNECTED);
}

SIM_TEST_EACH(default_room_limit_holds_across_restart_until_a_room_ends, 2) {
    const bool is_per_account = variant;
    if (is_per_account) require_tokens(world);
    const bt_relay_limits *limits = &world->relay->settings.limits;
    const uint32_t limit = is_per_account ? limits->rooms_per_account : limits->rooms_per_address;
    const baton_options options = get_unnamed_options(world, "ada");
    for (uint32_t i = 0; i < limit + 2; i++) {
        if (i == limit) restart_relay(world, limit);
        if (i == limit + 1) {
            sim_leave(world->members[0]);
            SIM_EXPECT_CLOSE(world->members[0], 1000, BATON_LEFT);
        }
        sim_member *host = sim_host(world, &options);
        if (!is_per_account) copy_address(host, world->members[0]);
        if (i == limit) SIM_EXPECT_CLOSE(host, 3000, BATON_TOO_MANY_ROOMS);
        else SIM_EXPECT_EVENT(host, 3000, BATON_EVENT_CONNECTED);
    }
}

SIM_TEST(room_counts_against_its_current_master) {
    world->relay->settings.limits.rooms_per_account = 1;
    require_tokens(world);
    sim_member *host = sim_host_and_wait(world, get_options(world, "ada"));
    const sim_member *player = sim_join_and_wait(world, get_options(world, "bob"));
    sim_leave(host);
    SIM_WAIT_UNTIL(world, 2000, bt_client_is_master(player->client));
    baton_options options = get_unnamed_options(world, "bob");
    SIM_EXPECT_CLOSE(sim_host(world, &options), 500, BATON_TOO_MANY_ROOMS);
    options.auth_token = "ada";
    sim_host_and_wait(world, &options);
}
