/* Any relay of a cluster takes any code, invite, ticket, search or quick match. */
#include "tests/sim/cluster_fixture.h"

#include <stdio.h>

static sim_member *host_via(sim_world *world, int relay_index, const char *room) {
    const baton_options options = get_options_via(relay_index, room);
    return sim_host(world, &options);
}

static sim_member *join_via(sim_world *world, int relay_index, const char *room) {
    const baton_options options = get_options_via(relay_index, room);
    return sim_join(world, &options);
}

static sim_member *wait_until_connected(sim_member *member) {
    SIM_EXPECT_EVENT(member, JOIN_MS, BATON_EVENT_CONNECTED);
    return member;
}

static uint64_t count_store_operations(const sim_cluster *cluster) {
    uint64_t count = 0;
    for (int i = 0; i < RELAYS; i++) count += sim_cluster_get_stats(cluster, i)->store_operations;
    return count;
}

/* ---- Codes, invites and tickets ---- */

SIM_TEST_EACH(join_through_another_relay_costs_one_redirect, 4) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    baton_options options = get_options_via(0, SIM_ROOM);
    options.transport = variant & 1 ? BATON_TCP : BATON_UDP;
    options.password = variant & 2 ? "secret" : NULL;
    options.max_spectators = 1;
    const sim_member *host = sim_host_and_wait(world, &options);
    for (int relay = 1; relay < RELAYS; relay++) {
        options.url = get_relay_url(relay);
        options.spectate = relay == 2;
        sim_join_and_wait(world, &options);
        ck_assert_uint_eq(sim_cluster_get_stats(cluster, relay)->redirects, 1);
    }
    ck_assert_uint_eq(sim_cluster_get_stats(cluster, 0)->redirects, 0);
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_status(host).players == 2);
    options.password = "guess";
    SIM_EXPECT_CLOSE(sim_join(world, &options), JOIN_MS, BATON_WRONG_PASSWORD);
}

SIM_TEST(redirect_keeps_the_address_family_and_falls_back_to_tcp) {
    sim_cluster_new(world, RELAYS);
    wait_until_connected(host_via(world, 0, SIM_ROOM));
    baton_options options = get_options_via(1, SIM_ROOM);
    options.url = "[fd00::2]";
    options.family = BATON_IPV6;
    sim_member *player = sim_join(world, &options);
    player->udp_blocked = true;
    SIM_EXPECT_EVENT(player, 2 * JOIN_MS, BATON_EVENT_CONNECTED);
    ck_assert_str_eq(sim_get_status(player).relay_address, "[fd00::1]:24816");
}

SIM_TEST(invite_and_ticket_work_after_their_room_has_moved) {
    sim_cluster_new(world, RELAYS);
    const sim_member *host = wait_until_connected(host_via(world, 0, SIM_ROOM));
    sim_member *crashed = wait_until_connected(join_via(world, 1, SIM_ROOM));
    const uint32_t player_id = sim_get_player_id(crashed);
    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(crashed->client));
    sim_crash(crashed);
    bt_relay_set_draining(world->relay->core, true);
    SIM_WAIT_UNTIL(world, JOIN_MS, find_owner(world, SIM_ROOM) > 0);

    baton_options options = get_options_via(0, NULL);
    options.url = ticket;
    ck_assert_uint_eq(sim_get_player_id(sim_join_and_wait(world, &options)), player_id);
    options.url = bt_client_get_invite(host->client);
    sim_join_and_wait(world, &options);
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_status(host).players == 3);

    bt_client_end(host->client, NULL);
    sim_run(world, 5000);
    options.url = ticket;
    SIM_EXPECT_CLOSE(sim_join(world, &options), JOIN_MS, BATON_ROOM_ENDED);
    SIM_EXPECT_CLOSE(join_via(world, 2, SIM_ROOM), JOIN_MS, BATON_NO_SUCH_ROOM);
}

SIM_TEST_EACH(simultaneous_hosts_of_one_name_get_one_room, 8) {
    sim_cluster_new(world, RELAYS);
    sim_member *hosts[2 * RELAYS];
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        hosts[i] = host_via(world, (int)i % RELAYS, i % 2 ? "ROOM" : "r00m");
    sim_run(world, JOIN_MS);
    size_t winner_count = 0;
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        if (sim_find_event(hosts[i], BATON_EVENT_CONNECTED)) winner_count++;
        else SIM_EXPECT_CLOSE(hosts[i], 0, BATON_NAME_TAKEN);
    }
    ck_assert_uint_eq(winner_count, 1);
}

SIM_TEST(ended_room_releases_its_name_on_every_relay) {
    sim_cluster_new(world, RELAYS);
    for (int relay = 0; relay < 2 * RELAYS; relay++) {
        sim_member *host = wait_until_connected(host_via(world, relay / 2, SIM_ROOM));
        bt_client_end(host->client, NULL);
        SIM_EXPECT_EVENT(host, JOIN_MS, BATON_EVENT_CLOSED);
    }
}

SIM_TEST(wrong_codes_are_rate_limited_before_the_store) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    world->relay->settings.limits.failed_attempts_per_address_per_min = 1;
    world->relay->settings.hosting = BT_HOSTING_RANGES;
    sim_configure_relay(world->relay);
    wait_until_connected(host_via(world, 1, SIM_ROOM));
    static const char *const codes[] = {"WRONG1", "WRONG2", SIM_ROOM};
    const sim_member *first = NULL;
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        sim_member *guesser = join_via(world, 0, codes[i]);
        if (!first) first = guesser;
        memmove(guesser->ipv4.ip, first->ipv4.ip, sizeof first->ipv4.ip);
        SIM_EXPECT_CLOSE(guesser, JOIN_MS, i < 2 ? BATON_NO_SUCH_ROOM : BATON_RATE_LIMITED);
    }
    SIM_EXPECT_CLOSE(host_via(world, 0, SIM_ROOM), JOIN_MS, BATON_HOSTING_DENIED);
    ck_assert_uint_eq(sim_cluster_get_stats(cluster, 0)->redirects, 0);
}

/* ---- Placement ---- */

SIM_TEST(new_rooms_go_to_the_least_loaded_relay_that_accepts_rooms) {
    sim_cluster_new(world, SIM_MAX_RELAYS);
    bt_relay_set_draining(world->relays[3].core, true);
    sim_run(world, BT_LEASE_MS);
    for (int i = 0; i < 30; i++) wait_until_connected(host_via(world, 3 * (i % 2), NULL));
    for (int relay = 0; relay < 3; relay++)
        ck_assert_msg(count_rooms(world, relay) >= 8, "relay %d has %u of 30 rooms", relay,
                      count_rooms(world, relay));
    ck_assert_uint_eq(count_rooms(world, 3), 0);

    for (int relay = 0; relay < 3; relay++) bt_relay_set_draining(world->relays[relay].core, true);
    SIM_EXPECT_CLOSE(host_via(world, 3, NULL), JOIN_MS, BATON_RELAY_DRAINING);
}

SIM_TEST(host_that_is_sent_to_a_dead_relay_gets_its_room_elsewhere) {
    sim_cluster_new(world, 2);
    wait_until_connected(host_via(world, 0, "FIRST"));
    destroy_relay(&world->relays[1]);
    const sim_member *host = host_via(world, 0, SIM_ROOM);
    SIM_EXPECT_EVENT(host, 2 * JOIN_MS, BATON_EVENT_CONNECTED);
}

/* ---- Quick match and search ---- */

static sim_member *match_via(sim_world *world, int relay_index, const char *match_key) {
    baton_options options = get_options_via(relay_index, NULL);
    options.max_players = 8;
    options.match_key = match_key;
    return sim_join_or_host(world, &options);
}

SIM_TEST_EACH(simultaneous_quick_matches_on_all_relays_fill_whole_rooms, 8) {
    sim_cluster_new(world, RELAYS);
    const int player_count = variant % 2 ? 8 : 40;
    for (int i = 0; i < player_count; i++) {
        world->link.delay_ms = random_below(&world->seed, 40);
        match_via(world, i % RELAYS, "duel");
    }
    const sim_member *other = match_via(world, 1, "other");
    sim_run(world, 2 * JOIN_MS);
    for (int i = 0; i < player_count; i++)
        ck_assert_int_eq(sim_get_status(world->members[i]).players, 8);
    ck_assert_int_eq(sim_get_status(other).players, 1);
}

SIM_TEST(quick_match_takes_the_fullest_room_of_the_cluster) {
    sim_cluster_new(world, RELAYS);
    sim_member *hosts[2];
    for (int i = 0; i < 2; i++) {
        hosts[i] = wait_until_connected(match_via(world, i, NULL));
        for (int extra = 0; extra < 1 + i; extra++) wait_until_connected(match_via(world, 2, NULL));
        bt_client_set_locked(hosts[i]->client, true);
        sim_run(world, 3000);
    }
    ck_assert(count_rooms(world, 0) == 1 && count_rooms(world, 1) == 1);
    for (int i = 0; i < 2; i++) bt_client_set_locked(hosts[i]->client, false);
    sim_run(world, SHORT_WAIT_MS);
    for (int relay = 0; relay < RELAYS; relay++)
        wait_until_connected(match_via(world, relay, NULL));
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_status(hosts[1]).players == 3 + RELAYS);
}

/* Returns the number of rooms on all pages, or -1 if the relay refuses. */
static int count_listed_rooms(sim_world *world, int relay_index, const char *game) {
    baton_search_options options = {.url = get_relay_url(relay_index), .game = game};
    for (int count = 0;;) {
        const bt_room_query *query = sim_query_rooms(world, &options)->room_query;
        SIM_WAIT_UNTIL(world, 2 * JOIN_MS, bt_room_query_get_result(query));
        const bt_room_query_result *response = bt_room_query_get_result(query);
        if (response->result == BATON_STORE_UNAVAILABLE) return -1;
        ck_assert_int_eq(response->result, BATON_OK);
        count += response->listing.count;
        options.page = response->listing.next_page;
        if (!options.page) return count;
    }
}

SIM_TEST(search_lists_each_listed_room_of_the_live_relays_once) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    for (int i = 0; i < 60; i++) {
        baton_options options = get_options_via(i % RELAYS, NULL);
        options.listed = i % 6 != 0;
        options.game = i % 2 ? "odd" : "even";
        sim_host_and_wait(world, &options);
    }
    ck_assert_int_eq(count_listed_rooms(world, 0, NULL), 50);
    ck_assert_int_eq(count_listed_rooms(world, 1, "odd"), 30);
    ck_assert_int_eq(count_listed_rooms(world, 2, "even"), 20);
    bt_client_end(world->members[1]->client, NULL);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_int_eq(count_listed_rooms(world, 0, "odd"), 29);
    sim_store_set_down(cluster, 0, true);
    ck_assert_int_eq(count_listed_rooms(world, 0, NULL), -1);
}

/* ---- The store ---- */

static bool contains_bytes(bt_span span, const void *bytes, size_t size) {
    return span.size && memmem(span.data, span.size, bytes, size);
}

SIM_TEST(store_holds_no_code_game_name_or_ticket_secret_in_the_clear) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    baton_options options = get_options_via(0, "SECRETC0DE");
    options.listed = true;
    options.game = options.name = options.password = "secret-text";
    bt_invite ticket;
    bt_invite_parse(bt_client_get_ticket(sim_host_and_wait(world, &options)->client), 0, &ticket);
    size_t value_count = 0;
    for (size_t i = 0; i < 2 * cluster->servers[0].entry_count; i++) {
        const bt_store_request *write = &cluster->servers[0].entries[i / 2].write;
        const bt_span span = i % 2 ? write->value : write->summary;
        value_count += write->value.size > 0;
        ck_assert(!contains_bytes(span, "SECRETC0DE", 10) && !contains_bytes(span, "secret", 6) &&
                  !contains_bytes(span, ticket.ticket.secret, BT_SECRET_BYTES));
    }
    ck_assert_uint_gt(value_count, 0);
}

SIM_TEST(running_match_adds_no_store_operation) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    const uint64_t start_count = count_store_operations(cluster);
    sim_run(world, 10000);
    const uint64_t idle_count = count_store_operations(cluster) - start_count;
    start_match(new_checker(world, 0), 4);
    const uint64_t joined_count = count_store_operations(cluster);
    sim_run(world, 10000);
    ck_assert_uint_le(count_store_operations(cluster) - joined_count, idle_count + 3ULL * RELAYS);
}

SIM_TEST_EACH(requests_that_need_the_store_are_refused_while_it_is_down, 2) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    wait_until_connected(host_via(world, 0, SIM_ROOM));
    if (variant) sim_store_set_down(cluster, 0, true);
    for (int relay = 0; relay < RELAYS; relay++) cluster->links[relay].is_partitioned = !variant;
    SIM_EXPECT_CLOSE(host_via(world, 0, "NEW"), 2500, BATON_STORE_UNAVAILABLE);
    SIM_EXPECT_CLOSE(join_via(world, 1, SIM_ROOM), 2500, BATON_STORE_UNAVAILABLE);
    SIM_EXPECT_CLOSE(match_via(world, 2, NULL), 2500, BATON_STORE_UNAVAILABLE);
    wait_until_connected(join_via(world, 0, SIM_ROOM));
}

SIM_TEST_EACH(emptied_store_neither_ends_a_room_nor_grants_its_name, 2) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    wait_until_connected(host_via(world, 0, SIM_ROOM));
    sim_member *crashed = wait_until_connected(join_via(world, 1, SIM_ROOM));
    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(crashed->client));
    sim_crash(crashed);

    cluster->links[0].is_partitioned = true; /* the owner is the last to notice */
    if (variant) sim_store_set_down(cluster, 0, false);
    sim_store_flush(cluster, 0);
    baton_options rejoin = get_options_via(1, NULL);
    rejoin.url = ticket;
    sim_member *rejoined = sim_join(world, &rejoin), *joiner = join_via(world, 2, SIM_ROOM);
    sim_member *rival = host_via(world, 2, SIM_ROOM);
    sim_run(world, BT_LEASE_MS / 2);
    cluster->links[0].is_partitioned = false;
    SIM_EXPECT_CLOSE(rival, 3000, BATON_NAME_TAKEN);
    wait_until_connected(rejoined);
    wait_until_connected(joiner);
}

SIM_TEST(relay_with_another_key_or_the_same_address_is_reported) {
    const sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    sim_kill_relay(&world->relays[2]);
    sim_start_relay(&world->relays[2]);
    sim_run(world, 5000);
    ck_assert_uint_eq(count_cluster_events(cluster, BT_CLUSTER_DUPLICATE_ADDRESS), 0);
    sim_kill_relay(&world->relays[2]);
    world->relays[2].ipv4 = world->relays[1].ipv4;
    sim_start_relay(&world->relays[2]);
    SIM_WAIT_UNTIL(world, 5000, count_cluster_events(cluster, BT_CLUSTER_DUPLICATE_ADDRESS));
    sim_kill_relay(&world->relays[2]);
    world->relays[2].secret_key[5] ^= 1;
    sim_start_relay(&world->relays[2]);
    SIM_WAIT_UNTIL(world, 1000, count_cluster_events(cluster, BT_CLUSTER_FOREIGN_KEY) == RELAYS);
}

/* ---- Bans ---- */

static void set_ban(sim_cluster *cluster, int relay_index, const bt_ban *ban, bool is_banned) {
    bt_relay *core = cluster->world->relays[relay_index].core;
    const bt_ban_list *current = bt_relay_get_bans(core);
    bt_ban_list list = {0};
    for (size_t i = 0; i < current->count; i++) bt_ban_list_add(&list, &current->bans[i]);
    if (is_banned) bt_ban_list_add(&list, ban);
    else bt_ban_list_remove(&list, ban);
    bt_relay_set_bans(core, &list, "cheating", cluster->world->now);
    bt_cluster_publish_ban(cluster->links[relay_index].layer, ban, is_banned, "cheating");
}

static bool has_ban_count(const sim_world *world, size_t count) {
    for (int i = 0; i < RELAYS; i++)
        if (bt_relay_get_bans(world->relays[i].core)->count != count) return false;
    return true;
}

SIM_TEST(bans_reach_every_relay_through_conflicts_outages_and_data_loss) {
    sim_cluster *cluster = sim_cluster_new(world, RELAYS);
    wait_until_connected(host_via(world, 0, SIM_ROOM));
    sim_member *cheater = wait_until_connected(join_via(world, 0, SIM_ROOM));
    const bt_ban address_ban = {.range = {cheater->ipv4, BT_ADDRESS_BITS}};
    set_ban(cluster, 1, &address_ban, true);
    set_ban(cluster, 2, &(bt_ban){.account = "eve"}, true);
    SIM_EXPECT_CLOSE(cheater, 2000, BATON_BANNED);
    ck_assert_str_eq(sim_find_event(cheater, BATON_EVENT_CLOSED)->text, "cheating");
    SIM_WAIT_UNTIL(world, 2000, has_ban_count(world, 2));

    sim_store_set_down(cluster, 0, true);
    sim_store_flush(cluster, 0);
    set_ban(cluster, 0, &address_ban, false);
    sim_kill_relay(&world->relays[1]);
    sim_start_relay(&world->relays[1]);
    sim_run(world, 1000);
    sim_store_set_down(cluster, 0, false);
    sim_run(world, 2000);
    ck_assert(has_ban_count(world, 1));
    ck_assert_str_eq(bt_relay_get_bans(world->relays[1].core)->bans[0].account, "eve");
}

SIM_TEST(refusal_after_redirect_selects_next_listed_relay) {
    sim_cluster *cluster = sim_cluster_new(world, 2);
    baton_options options = get_options_via(1, SIM_ROOM);
    sim_host_and_wait(world, &options);
    const int owner = find_owner(world, SIM_ROOM);
    world->relays[owner].settings.limits.sessions = 1;
    sim_configure_relay(&world->relays[owner]);
    /* The second item is in no cluster, and has a room with the same code. */
    world->cluster = NULL;
    sim_add_relay(world);
    world->cluster = cluster;
    options.url = get_relay_url(2);
    const sim_member *second_host = sim_host_and_wait(world, &options);

    char url[BT_INVITE_TEXT_BYTES];
    snprintf(url, sizeof url, "%s,%s", get_relay_url(!owner), get_relay_url(2));
    options.url = url;
    const uint64_t redirect_count = sim_cluster_get_stats(cluster, !owner)->redirects;
    sim_join_and_wait(world, &options);
    ck_assert_uint_gt(sim_cluster_get_stats(cluster, !owner)->redirects, redirect_count);
    SIM_WAIT_UNTIL(world, JOIN_MS, sim_get_status(second_host).players == 2);
}
