/* Promise 4: a private block reaches only its owner and the master. Every test decrypts each packet
 * that the relay sends, and fails if it holds another member's hand. */
#include "client/core/client_internal.h"
#include "tests/sim/frame_injector.h"

#include <stdio.h>
#include <string.h>

enum { PLAYER_COUNT = 4, HAND_BYTES = 24, MATCH_BYTES = 6, MAX_DEALS = 16 };

typedef struct hand {
    uint8_t cards[HAND_BYTES];
    uint32_t tick_count;
} hand;

static const baton_var hand_vars[] = {BATON_ARRAY(hand, cards, BATON_U8),
                                      BATON_VAR(hand, tick_count, BATON_U32), BATON_END};

typedef struct deal {
    uint32_t player_id;
    uint8_t cards[HAND_BYTES];
    uint32_t recipient_mask; /* the non-masters that were sent a part of it */
} deal;

static struct {
    baton_options options;
    sim_member *members[PLAYER_COUNT];
    deal deals[MAX_DEALS];
    size_t deal_count;
    uint32_t master_mask; /* members that the test expects to be master at some time */
} fixture;

static hand *get_hand(const sim_member *member, int slot) {
    return bt_client_get_private_block(member->client, slot);
}

static const deal *find_newest_deal(uint32_t player_id) {
    for (size_t i = fixture.deal_count; i-- > 0;)
        if (fixture.deals[i].player_id == player_id) return &fixture.deals[i];
    return NULL;
}

static bool has_own_hand(const sim_member *member, const sim_member *reader) {
    const deal *dealt = find_newest_deal(sim_get_player_id(member));
    return dealt &&
           !memcmp(get_hand(reader, sim_get_slot(member))->cards, dealt->cards, HAND_BYTES);
}

static void deal_on_join(sim_member *member, const baton_event *event) {
    static const hand empty_hand;
    if (event->type != BATON_EVENT_JOINED || !bt_client_is_master(member->client)) return;
    hand *dealt = get_hand(member, event->slot);
    SIM_CHECK(member->world, !memcmp(dealt, &empty_hand, sizeof empty_hand),
              "the private block of slot %d is not zeroed at JOINED", event->slot);
    deal *next = &fixture.deals[fixture.deal_count++];
    next->player_id = event->player_id;
    random_fill(&member->world->seed, next->cards, HAND_BYTES);
    memcpy(dealt->cards, next->cards, HAND_BYTES);
}

static void count_tick(sim_member *member) {
    if (!bt_client_is_master(member->client)) return;
    for (int slot = 0; slot < PLAYER_COUNT; slot++) get_hand(member, slot)->tick_count++;
}

static void check_readable_blocks(sim_member *member) {
    if (bt_client_is_master(member->client) || member->closed || !sim_get_player_id(member)) return;
    for (int slot = 0; slot < BATON_MAX_PLAYERS; slot++)
        SIM_CHECK(member->world, !get_hand(member, slot) == (slot != sim_get_slot(member)),
                  "member %d has the wrong access to slot %d", member->index, slot);
    const hand *own = get_hand(member, BATON_SELF);
    for (size_t i = 0; own && i < fixture.deal_count; i++)
        SIM_CHECK(member->world,
                  fixture.deals[i].player_id == sim_get_player_id(member) ||
                      memcmp(own->cards, fixture.deals[i].cards, HAND_BYTES) != 0,
                  "member %d reads the hand of player %u", member->index,
                  fixture.deals[i].player_id);
}

static bool contains_part_of_hand(bt_span body, const deal *dealt) {
    for (size_t start = 0; start < HAND_BYTES; start += MATCH_BYTES)
        for (size_t i = 0; i + MATCH_BYTES <= body.size; i++)
            if (!memcmp(body.data + i, dealt->cards + start, MATCH_BYTES)) return true;
    return false;
}

static bool check_packet(sim_member *member, bool is_uplink, bt_span packet) {
    uint8_t buffer[BT_PACKET_MAX_BYTES];
    if (is_uplink || !member->client || fixture.master_mask >> member->index & 1) return true;
    const bt_span body = sim_decrypt_packet(member, false, packet, buffer);
    for (deal *dealt = fixture.deals; dealt < fixture.deals + fixture.deal_count; dealt++)
        if (contains_part_of_hand(body, dealt)) dealt->recipient_mask |= 1U << member->index;
    return true;
}

/* A member learns its player id after its first packets, so they are attributed afterwards. */
static void verify_recipients(const sim_world *world) {
    int count = 0;
    for (const deal *dealt = fixture.deals; dealt < fixture.deals + fixture.deal_count; dealt++)
        for (int i = 0; i < world->member_count; i++) {
            if (!(dealt->recipient_mask >> i & 1)) continue;
            ck_assert_uint_eq(sim_find_event(world->members[i], BATON_EVENT_CONNECTED)->player_id,
                              dealt->player_id);
            count++;
        }
    ck_assert_int_gt(count, 0); /* so the search does find hands */
}

/* Bit 0 of a mode selects TCP, and bit 1 a synchronised room. */
static sim_member **start_match(sim_world *world, int mode) {
    memset(&fixture, 0, sizeof fixture);
    baton_options *options = &fixture.options;
    *options = sim_get_default_options();
    options->private_player = (baton_block){sizeof(hand), hand_vars};
    options->max_players = PLAYER_COUNT;
    options->max_spectators = 1;
    options->can_lead = options->late_join = true;
    options->takeover_ms = 1000;
    options->transport = mode & 1 ? BATON_TCP : BATON_UDP;
    options->sync = mode & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    fixture.master_mask = 1;
    world->game = (sim_game){deal_on_join, check_readable_blocks, count_tick, NULL};
    world->packet_filter = check_packet;
    world->link.loss = 0.03;
    sim_fill_room(world, options, fixture.members, 2);
    options->can_lead = false; /* so member 1 is the only successor */
    for (int i = 2; i < PLAYER_COUNT; i++) fixture.members[i] = sim_join_and_wait(world, options);
    sim_join_and_wait(world,
                      &(baton_options){.url = options->url, .room = SIM_ROOM, .spectate = true});
    sim_run(world, 300);
    return fixture.members;
}

/* Members from `master_index` on must hold their original hands, and the master all of them. */
static void verify_hands(sim_world *world, int master_index) {
    const sim_member *master = fixture.members[master_index];
    SIM_WAIT_UNTIL(world, 6000, bt_client_is_master(master->client));
    const uint32_t tick_count = get_hand(fixture.members[3], BATON_SELF)->tick_count;
    SIM_WAIT_UNTIL(world, 40000,
                   get_hand(fixture.members[3], BATON_SELF)->tick_count > tick_count + 30);
    for (int i = master_index; i < PLAYER_COUNT; i++)
        ck_assert(has_own_hand(fixture.members[i], fixture.members[i]) &&
                  has_own_hand(fixture.members[i], master));
    verify_recipients(world);
}

enum { NO_FAULT, HANDOVER, LEAVE, CRASH, STALL, RESTART, RESTART_AND_CRASH, FAULT_COUNT };

SIM_TEST_EACH(hand_survives_fault_and_reaches_only_owner_and_master, 4 * FAULT_COUNT) {
    sim_member *host = start_match(world, variant % 4)[0];
    const int fault = variant / 4, master_index = fault != NO_FAULT && fault != RESTART;
    fixture.master_mask |= 1U << master_index;
    if (fault == HANDOVER) bt_client_hand_over(host->client, 1);
    if (fault == LEAVE) sim_leave(host);
    if (fault == STALL) sim_stall(host, 2000);
    if (fault >= RESTART) sim_kill_relay(world->relay);
    if (fault == CRASH || fault == RESTART_AND_CRASH) sim_crash(host);
    if (fault >= RESTART) sim_start_relay(world->relay);
    verify_hands(world, master_index);
    /* Only the crashed master could not supply its block in a recovery. */
    ck_assert_uint_eq(fixture.deal_count, PLAYER_COUNT + (fault == RESTART_AND_CRASH));
    if (fault == HANDOVER || fault == STALL)
        SIM_WAIT_UNTIL(world, 3000, !bt_client_is_master(host->client) && has_own_hand(host, host));
}

SIM_TEST(owner_that_is_unreachable_during_recovery_is_joined_again) {
    sim_member **members = start_match(world, 0);
    fixture.master_mask |= 1U << 1;
    const deal *old_deal = find_newest_deal(sim_get_player_id(members[2]));
    sim_kill_relay(world->relay);
    sim_crash(members[0]);
    sim_set_partitioned(members[2], true);
    sim_start_relay(world->relay);
    SIM_WAIT_UNTIL(world, 6000, bt_client_is_master(members[1]->client));
    sim_set_partitioned(members[2], false);
    SIM_WAIT_UNTIL(world, 6000, has_own_hand(members[2], members[2]));
    ck_assert_ptr_ne(find_newest_deal(sim_get_player_id(members[2])), old_deal);
    ck_assert_uint_eq(fixture.deal_count, PLAYER_COUNT + 2);
    verify_hands(world, 1);
}

/* The master is stalled, so the relay's state still has the previous occupant's hand. */
SIM_TEST_EACH(next_occupant_of_slot_never_receives_previous_hand, 8) {
    sim_member **members = start_match(world, variant % 4);
    if (variant & 4) fixture.master_mask |= 1U << 1;
    sim_stall(members[0], variant & 4 ? 3000 : 900);
    sim_leave(members[2]);
    SIM_EXPECT_CLOSE(members[2], 1000, BATON_LEFT);
    members[2] = sim_join_and_wait(world, &fixture.options);
    ck_assert_int_eq(sim_get_slot(members[2]), 2);
    verify_hands(world, variant / 4);
}

SIM_TEST(successor_that_is_closed_before_its_promotion_gets_no_private_rows) {
    sim_member **members = start_match(world, 1), *successor = members[1];
    sim_set_partitioned(successor, true);
    bt_client_hand_over(members[0]->client, 1);
    SIM_WAIT_UNTIL(world, 900, !bt_client_is_master(members[0]->client));
    sim_run(world, 100);
    ck_assert_int_eq(bt_relay_close_room(world->relay->core, SIM_ROOM, "", world->now), BATON_OK);
    sim_reset_tcp(successor);
    sim_set_partitioned(successor, false);
    SIM_EXPECT_EVENT(successor, 5000, BATON_EVENT_CLOSED);
    const bt_game_state *state = &successor->client->game_state;
    const bt_span inherited = {state->private_state.inherited, state->history.dimensions.size};
    for (size_t i = 0; i < fixture.deal_count; i++)
        ck_assert(!contains_part_of_hand(inherited, &fixture.deals[i]));
}

SIM_TEST(human_does_not_inherit_block_of_virtual_player) {
    sim_member **members = start_match(world, 0);
    sim_leave(members[2]);
    SIM_EXPECT_EVENT(members[0], 1000, BATON_EVENT_LEFT);
    sim_run(world, 100);
    ck_assert_int_eq(bt_client_set_virtual(members[0]->client, 2, true), BATON_OK);
    SIM_WAIT_UNTIL(world, 1000, fixture.deal_count == PLAYER_COUNT + 1);
    sim_run(world, 200);
    members[2] = sim_join_and_wait(world, &fixture.options);
    verify_hands(world, 0);
}

SIM_TEST(rejoined_process_gets_its_hand) {
    sim_member **members = start_match(world, 0);
    char ticket[BT_TICKET_TEXT_BYTES];
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(members[2]->client));
    sim_crash(members[2]);
    fixture.options.url = ticket;
    members[2] = sim_join_and_wait(world, &fixture.options);
    verify_hands(world, 0);
    ck_assert_uint_eq(fixture.deal_count, PLAYER_COUNT);
}

/* Moves by the first card, and counts the tick in the private block. */
static void step_with_hand(const baton_step *step) {
    for (int slot = 0; slot < step->slots; slot++) {
        hand *own = step->private_players[slot];
        if (!step->inputs[slot]) continue;
        sim_player *player = step->players[slot];
        player->x = own->cards[0];
        player->y = (int16_t)++own->tick_count;
    }
}

static void run_master_step(sim_member *member) {
    baton_step step;
    if (bt_client_make_step(member->client, &step)) bt_client_run_step(member->client, &step);
}

SIM_TEST(prediction_steps_copy_of_own_private_block) {
    baton_options options = sim_get_default_options();
    options.private_player = (baton_block){sizeof(hand), hand_vars};
    options.predict = step_with_hand;
    world->game.on_tick = run_master_step;
    world->link.delay_ms = 50;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    get_hand(members[0], 1)->cards[0] = 7;
    const sim_player *view = NULL;
    for (int frame = 0; frame < 120; frame++) {
        sim_run(world, 17);
        view = bt_client_get_view(members[1]->client, 1, sim_get_clock(members[1]));
    }
    const sim_player *confirmed = bt_client_get_block(members[1]->client, 1);
    ck_assert_int_eq(view->x, 7);
    ck_assert_int_gt(view->y, confirmed->y + 5);
    ck_assert_int_eq(get_hand(members[1], BATON_SELF)->tick_count, confirmed->y);
}

SIM_TEST(private_blocks_count_toward_state_limit) {
    static const baton_var vars[] = {{"bytes", BATON_BYTES, 0, 100, 0, NULL}, BATON_END};
    baton_options options = sim_get_default_options();
    options.private_player = (baton_block){100, vars};
    sim_member *host = sim_host(world, &options);
    SIM_EXPECT_CLOSE(host, 100, BATON_BAD_LAYOUT);
    ck_assert_ptr_nonnull(strstr(bt_client_get_error(host->client), "16 x 100 (private_player)"));
}
