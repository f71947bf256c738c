/* Promise 3 when a member leaves, stalls or is unreachable: who gets the message, and who is
 * notified.
 */
#include "common/wire/packet.h"
#include "tests/sim/sim.h"

enum { MASTER, SENDER, RECIPIENT, MEMBER_COUNT };
enum { TIMEOUT_MS = 8000, SHORT_WAIT_MS = 300, SHORT_BYTES = 100 };

static sim_member *members[MEMBER_COUNT];
static size_t message_counts[SIM_MAX_MEMBERS]; /* by sim_member.index */
static const uint8_t body[BATON_MAX_MESSAGE];

static void count_message(sim_member *member, const baton_event *event) {
    message_counts[member->index] += event->type == BATON_EVENT_MESSAGE;
}

static baton_options get_options(baton_transport transport) {
    baton_options options = sim_get_default_options();
    options.transport = transport;
    options.timeout_ms = TIMEOUT_MS;
    options.late_join = true;
    return options;
}

/* The round trip between two members is 80 ms. */
static void start_match(sim_world *world, baton_options options) {
    memset(message_counts, 0, sizeof message_counts);
    world->game.on_event = count_message;
    world->link.delay_ms = 20;
    sim_start_match(world, &options, members, MEMBER_COUNT);
    sim_run(world, SHORT_WAIT_MS);
}

static baton_result send_message(int from, uint32_t to, size_t size) {
    const baton_message message = {.to = to, .data = body, .size = size};
    return bt_client_send(members[from]->client, &message, NULL, sim_get_clock(members[from]));
}

static void send_to_recipient(int from, size_t size) {
    ck_assert_int_eq(send_message(from, sim_get_player_id(members[RECIPIENT]), size), BATON_OK);
}

static void run_outage(int index, uint32_t duration_ms) {
    sim_set_partitioned(members[index], true);
    sim_run(members[index]->world, duration_ms);
    sim_set_partitioned(members[index], false);
}

static void assert_no_loss_reported(void) {
    for (int i = 0; i < MEMBER_COUNT; i++) {
        ck_assert_ptr_null(sim_find_event(members[i], BATON_EVENT_UNDELIVERED));
        ck_assert_ptr_null(sim_find_event(members[i], BATON_EVENT_MISSED));
    }
}

/* ---- Leaving ---- */

SIM_TEST(close_delivers_512_kib_within_its_second) {
    start_match(world, get_options(BATON_UDP));
    send_to_recipient(SENDER, 512 << 10);
    sim_close(members[SENDER]);
    SIM_EXPECT_CLOSE(members[SENDER], 1000, BATON_LEFT);
    SIM_EXPECT_EVENT(members[RECIPIENT], SHORT_WAIT_MS, BATON_EVENT_LEFT);
    ck_assert_uint_eq(message_counts[RECIPIENT], 1);
    assert_no_loss_reported();
}

SIM_TEST_EACH(close_delivers_message_across_outage_of_800_ms_at_either_end, 2) {
    start_match(world, get_options(BATON_UDP));
    send_to_recipient(SENDER, SHORT_BYTES);
    sim_close(members[SENDER]);
    run_outage(SENDER + variant, 800);
    SIM_EXPECT_CLOSE(members[SENDER], 200, BATON_LEFT);
    SIM_EXPECT_EVENT(members[RECIPIENT], SHORT_WAIT_MS, BATON_EVENT_LEFT);
    ck_assert_uint_eq(message_counts[RECIPIENT], 1);
}

/* TCP's own retransmission backoff outlasts the second that a close waits. */
SIM_TEST_EACH(close_across_outage_on_tcp_delivers_message_or_reports_missed, 4) {
    baton_options options = get_options(BATON_TCP);
    options.sync = variant & 2 ? BATON_SYNC_ON : BATON_SYNC_OFF;
    start_match(world, options);
    send_to_recipient(SENDER, SHORT_BYTES);
    sim_close(members[SENDER]);
    run_outage(SENDER + variant % 2, 800);
    SIM_WAIT_UNTIL(world, TIMEOUT_MS + 1000,
                   message_counts[RECIPIENT] == 1 ||
                       sim_find_event(members[RECIPIENT], BATON_EVENT_MISSED));
}

SIM_TEST(close_during_longer_outage_reports_missed_to_that_recipient_only) {
    start_match(world, get_options(BATON_UDP));
    ck_assert_int_eq(send_message(SENDER, BATON_EVERYONE, SHORT_BYTES), BATON_OK);
    sim_close(members[SENDER]);
    run_outage(RECIPIENT, 2000);
    SIM_EXPECT_PLAYER_EVENT(members[RECIPIENT], 2000, BATON_EVENT_MISSED,
                            sim_get_player_id(members[SENDER]));
    ck_assert_ptr_null(sim_find_event(members[MASTER], BATON_EVENT_MISSED));
}

SIM_TEST_EACH(leave_waits_for_outage_at_either_end_on_each_transport, 4) {
    start_match(world, get_options(variant / 2 ? BATON_TCP : BATON_UDP));
    send_to_recipient(SENDER, 100000);
    sim_leave(members[SENDER]);
    run_outage(SENDER + variant % 2, 4000);
    SIM_EXPECT_CLOSE(members[SENDER], 4000, BATON_LEFT);
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_uint_eq(message_counts[RECIPIENT], 1);
    assert_no_loss_reported();
}

static struct {
    bt_time last_time, max_interval_us;
    size_t count;
} handshakes;

static bool record_handshake(sim_member *member, bool is_uplink, bt_span packet) {
    if (!is_uplink || member != members[SENDER] || packet.data[0] != BT_PACKET_HANDSHAKE_INIT)
        return true;
    const bt_time now = member->world->now;
    if (handshakes.count++ > 0)
        handshakes.max_interval_us =
            bt_max_u64(handshakes.max_interval_us, now - handshakes.last_time);
    handshakes.last_time = now;
    return true;
}

SIM_TEST(leaving_member_repeats_handshake_at_least_every_50_ms) {
    start_match(world, get_options(BATON_UDP));
    send_to_recipient(SENDER, 100000);
    sim_leave(members[SENDER]);
    world->packet_filter = record_handshake;
    run_outage(SENDER, 4000);
    ck_assert_uint_gt(handshakes.count, 10);
    ck_assert_uint_le(handshakes.max_interval_us, BT_MS(50));
}

SIM_TEST(leave_reports_undelivered_when_recipient_times_out_and_blocks_no_tick) {
    baton_options options = get_options(BATON_UDP);
    options.sync = BATON_SYNC_ON;
    options.max_spectators = 1;
    start_match(world, options);
    options.spectate = true;
    sim_member *spectator = sim_join_and_wait(world, &options);
    sim_run(world, SHORT_WAIT_MS);
    sim_crash(spectator);
    ck_assert_int_eq(send_message(SENDER, BATON_EVERYONE, SHORT_BYTES), BATON_OK);
    sim_leave(members[SENDER]);
    const uint64_t tick_count = members[MASTER]->ticks;
    SIM_EXPECT_CLOSE(members[SENDER], TIMEOUT_MS + 1000, BATON_LEFT);
    ck_assert_ptr_nonnull(sim_find_event(members[SENDER], BATON_EVENT_UNDELIVERED));
    ck_assert_uint_ge(members[MASTER]->ticks - tick_count, TIMEOUT_MS / 1000 * UINT64_C(55));
}

SIM_TEST(two_leaving_members_receive_each_others_messages) {
    start_match(world, get_options(BATON_UDP));
    for (int i = SENDER; i <= RECIPIENT; i++) {
        ck_assert_int_eq(send_message(i, BATON_EVERYONE, SHORT_BYTES), BATON_OK);
        sim_leave(members[i]);
    }
    for (int i = SENDER; i <= RECIPIENT; i++) {
        SIM_EXPECT_CLOSE(members[i], 1000, BATON_LEFT);
        ck_assert_uint_eq(message_counts[i], 2);
    }
}

SIM_TEST_EACH(end_delivers_message_across_outage_or_reports_it_at_both_ends, 2) {
    start_match(world, get_options(BATON_UDP));
    send_to_recipient(MASTER, SHORT_BYTES);
    bt_client_end(members[MASTER]->client, "");
    run_outage(RECIPIENT, variant ? 3500 : 1500);
    SIM_EXPECT_CLOSE(members[RECIPIENT], 2000, BATON_ROOM_ENDED);
    SIM_EXPECT_CLOSE(members[MASTER], 2000, BATON_ROOM_ENDED);
    ck_assert_uint_eq(message_counts[RECIPIENT], !variant);
    ck_assert_uint_eq(sim_count_events(members[MASTER], BATON_EVENT_UNDELIVERED), (size_t)variant);
    ck_assert_uint_eq(sim_count_events(members[RECIPIENT], BATON_EVENT_MISSED), (size_t)variant);
}

/* ---- Losses that both ends must learn of ---- */

SIM_TEST(sender_that_times_out_is_reported_to_recipient_that_received_no_byte) {
    start_match(world, get_options(BATON_UDP));
    sim_set_partitioned(members[SENDER], true);
    send_to_recipient(SENDER, SHORT_BYTES);
    SIM_EXPECT_EVENT(members[SENDER], TIMEOUT_MS + 1000, BATON_EVENT_UNDELIVERED);
    SIM_EXPECT_PLAYER_EVENT(members[RECIPIENT], 1000, BATON_EVENT_MISSED,
                            sim_get_player_id(members[SENDER]));
}

SIM_TEST(rejoined_recipient_is_told_of_messages_for_its_previous_process) {
    baton_options options = get_options(BATON_UDP);
    start_match(world, options);
    char ticket[BT_TICKET_TEXT_BYTES];
    memcpy(ticket, bt_client_get_ticket(members[RECIPIENT]->client), sizeof ticket);
    send_to_recipient(SENDER, SHORT_BYTES);
    sim_crash(members[RECIPIENT]);
    options.url = ticket;
    const sim_member *rejoined = sim_join_and_wait(world, &options);
    SIM_EXPECT_EVENT(members[SENDER], 1000, BATON_EVENT_UNDELIVERED);
    SIM_EXPECT_EVENT(rejoined, 1000, BATON_EVENT_MISSED);
    ck_assert_int_eq(sim_find_event(rejoined, BATON_EVENT_MISSED)->reason, BATON_REPLACED);
}

/* ---- Full queues ---- */

SIM_TEST(messages_retried_on_queue_full_all_arrive_across_outage) {
    enum { MESSAGE_COUNT = 20 };
    start_match(world, get_options(BATON_UDP));
    const bt_time outage_end = world->now + BT_MS(1500);
    for (int sent_count = 0; sent_count < MESSAGE_COUNT; sim_run(world, 10)) {
        sim_set_partitioned(members[RECIPIENT], world->now < outage_end);
        sent_count += send_message(SENDER, sim_get_player_id(members[RECIPIENT]),
                                   sent_count % 2 ? SHORT_BYTES : BATON_MAX_MESSAGE) == BATON_OK;
    }
    SIM_WAIT_UNTIL(world, 10000, message_counts[RECIPIENT] == MESSAGE_COUNT);
    assert_no_loss_reported();
}

/* In variant 1, the sender joins after the game has stalled. */
SIM_TEST_EACH(stalled_game_with_network_thread_holds_broadcasts_only_until_timeout, 2) {
    baton_options options = get_options(BATON_UDP);
    options.network_thread = true;
    start_match(world, options);
    sim_stall(members[RECIPIENT], 2 * TIMEOUT_MS);
    if (variant) members[SENDER] = sim_join_and_wait(world, &options);
    for (int i = 0; i < 20; i++, sim_run(world, SHORT_WAIT_MS))
        send_message(SENDER, BATON_EVERYONE, BATON_MAX_MESSAGE);
    ck_assert_int_eq(send_message(SENDER, BATON_EVERYONE, BATON_MAX_MESSAGE), BATON_QUEUE_FULL);
    SIM_EXPECT_EVENT(members[SENDER], TIMEOUT_MS, BATON_EVENT_UNDELIVERED);
    ck_assert_int_eq(send_message(SENDER, BATON_EVERYONE, BATON_MAX_MESSAGE), BATON_OK);
    SIM_EXPECT_CLOSE(members[RECIPIENT], TIMEOUT_MS, BATON_TOO_SLOW);
}

/* ---- Unreliable floods ---- */

enum { TICK_TIMES = 1024, FLOOD_TYPE = 1 };

static struct {
    int messages_per_frame;
    bt_time tick_times[TICK_TIMES], age_sum_us, max_age_us;
    size_t frame_count, flood_count, other_count;
} flood;

static void record_tick_time(sim_member *master) {
    flood.tick_times[++sim_get_common(master)->count % TICK_TIMES] = master->world->now;
}

static void send_unreliable(sim_member *member) {
    const bool is_flood = member == members[SENDER];
    const baton_message message = {.to = sim_get_player_id(members[RECIPIENT]),
                                   .type = is_flood ? FLOOD_TYPE : 0,
                                   .data = body,
                                   .size = is_flood ? BATON_MAX_UNRELIABLE : SHORT_BYTES,
                                   .unreliable = true};
    for (int i = 0; i < (is_flood ? flood.messages_per_frame : 1); i++)
        bt_client_send(member->client, &message, NULL, sim_get_clock(member));
}

static void count_unreliable(sim_member *member, const baton_event *event) {
    (void)member;
    if (event->type == BATON_EVENT_MESSAGE)
        ++*(event->message.type == FLOOD_TYPE ? &flood.flood_count : &flood.other_count);
}

static void measure_state_age(sim_member *member) {
    const bt_time age_us =
        member->world->now - flood.tick_times[sim_get_common(member)->count % TICK_TIMES];
    flood.age_sum_us += age_us;
    flood.max_age_us = bt_max_u64(flood.max_age_us, age_us);
    flood.frame_count++;
}

/* The last variant has an unlimited link, where nothing may be dropped. */
SIM_TEST_EACH(unreliable_flood_does_not_age_states_or_starve_other_senders, 4) {
    enum { DURATION_S = 15, LINK_BYTES_PER_S = 2000000 / 8 };
    const bool is_limited = variant < 3;
    start_match(world, get_options(BATON_UDP));
    flood.messages_per_frame = (const int[]){5, 20, 100, 20}[variant];
    members[RECIPIENT]->downlink.bytes_per_s = is_limited ? LINK_BYTES_PER_S : 0;
    members[RECIPIENT]->downlink.queue_bytes = LINK_BYTES_PER_S / 5;
    members[MASTER]->game.on_tick = record_tick_time;
    members[MASTER]->game.on_frame = members[SENDER]->game.on_frame = send_unreliable;
    sim_run(world, 2000);
    flood.age_sum_us = flood.max_age_us = 0;
    flood.frame_count = flood.flood_count = flood.other_count = 0;
    members[RECIPIENT]->game = (sim_game){count_unreliable, .on_draw = measure_state_age};
    sim_run(world, DURATION_S * 1000);
    sim_trace(world, "state age: mean %.0f ms, max %.0f ms; %zu flood and %zu other messages",
              (double)flood.age_sum_us / 1000 / (double)flood.frame_count,
              (double)flood.max_age_us / 1000, flood.flood_count, flood.other_count);
    ck_assert_uint_le(flood.age_sum_us / flood.frame_count, BT_MS(80));
    ck_assert_uint_le(flood.max_age_us, BT_MS(200));
    ck_assert_uint_ge(flood.other_count, DURATION_S * UINT64_C(58));
    ck_assert_uint_ge(flood.flood_count, is_limited ? DURATION_S * 80 : DURATION_S * 59 * 20);
}

/* ---- Slow masters and slot numbers ---- */

static void count_ticks_and_presses(sim_member *master) {
    sim_get_common(master)->count++;
    sim_player *player = bt_client_get_block(master->client, SENDER);
    if (bt_bitset_test(bt_client_get_input(master->client, SENDER)->pressed, 0)) player->x++;
}

SIM_TEST_EACH(master_with_18_ms_ticks_at_60_hz_sends_every_state_and_reads_fresh_input, 2) {
    enum { DURATION_S = 4, MAX_INPUT_DELAY_MS = 100 };
    start_match(world, get_options(variant ? BATON_TCP : BATON_UDP));
    members[MASTER]->tick_cost_us = 18000;
    members[MASTER]->game.on_tick = count_ticks_and_presses;
    sim_run(world, 5000); /* for the backlog of ticks to reach its limit */
    const uint64_t old_count = sim_get_status(members[SENDER]).states_received;
    sim_run(world, DURATION_S * 1000);
    ck_assert_uint_ge(sim_get_status(members[SENDER]).states_received - old_count,
                      DURATION_S * UINT64_C(50));

    const sim_player *player = bt_client_get_block(members[MASTER]->client, SENDER);
    for (int press_count = 1; press_count <= 20; press_count++) {
        bt_client_set_key(members[SENDER]->client, BATON_SELF, 0, true);
        bt_client_set_key(members[SENDER]->client, BATON_SELF, 0, false);
        SIM_WAIT_UNTIL(world, MAX_INPUT_DELAY_MS, player->x == press_count);
        sim_run(world, 37);
    }
}

SIM_TEST(slot_number_is_refused_as_a_player_id) {
    start_match(world, get_options(BATON_UDP));
    for (uint32_t slot = 1; slot < BATON_MAX_PLAYERS; slot++) {
        ck_assert_int_eq(send_message(SENDER, slot, SHORT_BYTES), BATON_NO_SUCH_PLAYER);
        ck_assert_int_eq(bt_client_kick(members[MASTER]->client, slot, NULL), BATON_NO_SUCH_PLAYER);
    }
}
