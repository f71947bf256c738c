/* Messages between real clients, through the real relay. */
#include "tests/sim/sim.h"

#include <stdlib.h>

enum {
    PLAYERS = BATON_MAX_PLAYERS,
    MIB = BATON_MAX_MESSAGE,
    PATTERN_OFFSETS = 251,
    FRAME_US = 16667,
    LINK_BYTES_PER_S = 10000000 / 8,
    TICKS_MAX = 2048
};

/* Per-member send and receive counts. message.object carries the sender's sequence number. */
typedef struct message_counts {
    uint64_t sequence;
    uint32_t sent[PLAYERS][BATON_CHANNELS], received[PLAYERS][BATON_CHANNELS];
    uint64_t last_sequence[PLAYERS][BATON_CHANNELS];
    size_t messages;
    size_t bulk_remaining; /* maximum-size messages left for send_bulk to send */
    uint32_t bulk_destination;
    baton_event reply;
} message_counts;

typedef struct latency_samples {
    size_t count;
    bt_time values[TICKS_MAX];
} latency_samples;

typedef struct test_fixture {
    int count;
    sim_member *members[PLAYERS];
    message_counts counts[PLAYERS + 1];
    size_t expected, delivered, random_remaining;
    uint8_t pattern[MIB + PATTERN_OFFSETS];
    bt_time start_time, published_at[TICKS_MAX], pressed_at;
    uint32_t seen_tick;
    latency_samples state_latency, input_latency;
} test_fixture;

static test_fixture fixture;

static void on_event(sim_member *member, const baton_event *event) {
    message_counts *counts = member->user;
    const baton_message *message = &event->message;
    if (event->type == BATON_EVENT_REPLY) counts->reply = *event;
    if (event->type != BATON_EVENT_MESSAGE) return;
    if (event->id) {
        const baton_message reply = {.to = event->player_id, .type = (uint16_t)(message->type + 1)};
        SIM_CHECK(member->world,
                  bt_client_reply(member->client, event->id, &reply, member->world->now) ==
                      BATON_OK,
                  "bt_client_reply failed");
        return;
    }
    uint64_t *last = &counts->last_sequence[event->slot][message->channel];
    SIM_CHECK(member->world, message->object > *last, "a message is duplicated or out of order");
    SIM_CHECK(member->world,
              message->type == (uint16_t)message->size &&
                  memcmp(message->data, fixture.pattern + message->object % PATTERN_OFFSETS,
                         message->size) == 0,
              "a message is corrupted");
    *last = message->object;
    counts->received[event->slot][message->channel]++;
    counts->messages++;
    fixture.delivered++;
}

static baton_result send_to(sim_member *member, uint32_t to, int channel, size_t size) {
    message_counts *counts = member->user;
    const baton_message message = {.to = to,
                                   .type = (uint16_t)size,
                                   .data =
                                       fixture.pattern + (counts->sequence + 1) % PATTERN_OFFSETS,
                                   .size = size,
                                   .object = counts->sequence + 1,
                                   .channel = channel};
    const baton_result result = bt_client_send(member->client, &message, NULL, member->world->now);
    if (result != BATON_OK) return result;
    counts->sequence++;
    for (int slot = 0; slot < fixture.count; slot++) {
        if (to != BATON_EVERYONE && to != bt_client_get_slot(member->client, slot).player_id)
            continue;
        counts->sent[slot][channel]++;
        fixture.expected++;
    }
    return BATON_OK;
}

static void send_bulk(sim_member *member) {
    message_counts *counts = member->user;
    while (counts->bulk_remaining > 0 &&
           send_to(member, counts->bulk_destination, 0, MIB) == BATON_OK)
        counts->bulk_remaining--;
}

static void start_bulk_transfer(int from, uint32_t to, size_t message_count) {
    fixture.counts[from].bulk_destination = to;
    fixture.counts[from].bulk_remaining = message_count;
    fixture.start_time = fixture.members[from]->world->now;
}

static sim_member **start_match(sim_world *world, int count) {
    memset(&fixture, 0, sizeof fixture);
    random_fill(&world->seed, fixture.pattern, sizeof fixture.pattern);
    baton_options options = sim_get_default_options();
    options.max_spectators = 1;
    options.can_lead = true;
    sim_start_match(world, &options, fixture.members, count);
    fixture.count = count;
    for (int slot = 0; slot < count; slot++) {
        fixture.members[slot]->user = &fixture.counts[slot];
        fixture.members[slot]->game = (sim_game){.on_event = on_event, .on_frame = send_bulk};
    }
    return fixture.members;
}

static void wait_until_delivered(sim_world *world, uint32_t timeout_ms) {
    SIM_WAIT_UNTIL(world, timeout_ms, fixture.delivered >= fixture.expected);
    sim_run(world, 500);
    for (int from = 0; from < fixture.count; from++) {
        ck_assert_uint_eq(sim_count_events(fixture.members[from], BATON_EVENT_UNDELIVERED), 0);
        for (int to = 0; to < fixture.count; to++)
            ck_assert_mem_eq(fixture.counts[from].sent[to], fixture.counts[to].received[from],
                             sizeof fixture.counts[0].sent[0]);
    }
}

/* ---- Loss ---- */

static void impair_links(void) {
    const sim_link lossy = {
        .delay_ms = 10, .jitter_ms = 10, .loss = 0.25, .reorder = 0.1, .duplicate = 0.05};
    for (int slot = 0; slot < fixture.count; slot++) sim_set_link(fixture.members[slot], lossy);
}

static size_t random_size(uint64_t *seed) {
    const uint32_t permille = random_below(seed, 1000);
    return random_below(seed, permille < 900   ? 64
                              : permille < 990 ? 1500
                              : permille < 999 ? 6000
                                               : 60000);
}

static void send_random_messages(sim_member *member) {
    uint64_t *seed = &member->world->seed;
    for (int i = 0; i < 12 && fixture.random_remaining > 0; i++) {
        const uint32_t slot = random_below(seed, PLAYERS + 1);
        const uint32_t to = slot < PLAYERS ? bt_client_get_slot(member->client, (int)slot).player_id
                                           : BATON_EVERYONE;
        const int channel = (int)random_below(seed, BATON_CHANNELS);
        if (send_to(member, to, channel, random_size(seed)) == BATON_OK) fixture.random_remaining--;
    }
}

SIM_TEST(messages_arrive_once_and_in_order_at_25_percent_loss) {
    sim_member **members = start_match(world, PLAYERS);
    impair_links();
    fixture.random_remaining = 100000;
    for (int slot = 0; slot < PLAYERS; slot++) members[slot]->game.on_frame = send_random_messages;
    SIM_WAIT_UNTIL(world, 20000, fixture.random_remaining == 0);
    wait_until_delivered(world, 60000);
}

static bool drop_over_1232_bytes(sim_member *member, bool is_uplink, bt_span packet) {
    (void)member, (void)is_uplink;
    return packet.size <= 1232;
}

SIM_TEST(max_size_broadcast_arrives_under_loss_with_1232_byte_packet_limit) {
    sim_member **members = start_match(world, PLAYERS);
    impair_links();
    world->packet_filter = drop_over_1232_bytes;
    ck_assert_int_eq(send_to(members[3], BATON_EVERYONE, 0, MIB), BATON_OK);
    wait_until_delivered(world, 30000);
}

SIM_TEST_EACH(messages_arrive_after_partition_or_relay_restart, 2) {
    sim_member **members = start_match(world, 3);
    for (int slot = 0; slot < 3; slot++) send_to(members[slot], BATON_EVERYONE, slot, MIB);
    sim_run(world, 100);
    ck_assert_uint_lt(fixture.delivered, fixture.expected);
    if (variant) sim_kill_relay(world->relay);
    else sim_set_partitioned(members[1], true);
    sim_run(world, 20000);
    for (int slot = 0; slot < 3; slot++) send_to(members[slot], BATON_EVERYONE, slot, 10);
    if (variant) sim_start_relay(world->relay);
    else sim_set_partitioned(members[1], false);
    wait_until_delivered(world, 10000);
    ck_assert_uint_eq(fixture.expected, 18);
}

/* ---- A link of 10 Mbit/s with a round trip of 80 ms between two players ---- */

static void limit_bandwidth(void) {
    const sim_link bottleneck = {
        .delay_ms = 20, .bytes_per_s = LINK_BYTES_PER_S, .queue_bytes = 1 << 20};
    for (int slot = 0; slot < fixture.count; slot++)
        sim_set_link(fixture.members[slot], bottleneck);
}

SIM_TEST_EACH(max_size_broadcast_arrives_within_2_s_and_is_uploaded_once, 2) {
    sim_member **members = start_match(world, variant ? PLAYERS : 2);
    limit_bandwidth();
    const uint64_t before = members[1]->sent.bytes;
    const bt_time start_time = world->now;
    ck_assert_int_eq(send_to(members[1], BATON_EVERYONE, 0, MIB), BATON_OK);
    SIM_WAIT_UNTIL(world, 2000, fixture.delivered == fixture.expected);
    sim_trace(world, "1 MiB crossed the link in %.2f s", (double)(world->now - start_time) / 1e6);
    wait_until_delivered(world, 0);
    ck_assert_uint_lt(members[1]->sent.bytes - before, MIB * 11 / 10);
}

static void record_latency(latency_samples *samples, bt_time since, bt_time now) {
    if (since >= fixture.start_time + BT_MS(1000) && samples->count < TICKS_MAX)
        samples->values[samples->count++] = now - since;
}

static void on_master_tick(sim_member *master) {
    sim_get_common(master)->count++;
    fixture.published_at[sim_get_common(master)->count % TICKS_MAX] = master->world->now;
    if (!baton_pressed(bt_client_get_input(master->client, 1), 1)) return;
    record_latency(&fixture.input_latency, fixture.pressed_at, master->world->now);
    fixture.pressed_at = 0;
}

static void on_player_draw(sim_member *player) {
    const bt_time now = player->world->now;
    while (fixture.seen_tick < sim_get_common(player)->count)
        record_latency(&fixture.state_latency,
                       fixture.published_at[++fixture.seen_tick % TICKS_MAX], now);
}

static void on_player_frame(sim_member *player) {
    send_bulk(player);
    if (fixture.pressed_at) return;
    bt_client_set_key(player->client, BATON_SELF, 1, true);
    bt_client_set_key(player->client, BATON_SELF, 1, false);
    fixture.pressed_at = player->world->now;
}

static int compare_times(const void *a, const void *b) {
    const bt_time x = *(const bt_time *)a, y = *(const bt_time *)b;
    return (x > y) - (x < y);
}

static bt_time consume_p99(latency_samples *samples) {
    ck_assert_uint_ge(samples->count, 50);
    qsort(samples->values, samples->count, sizeof samples->values[0], compare_times);
    const bt_time p99 = samples->values[samples->count * 99 / 100];
    samples->count = 0;
    return p99;
}

/* A bulk transfer from the master shares the links with state; one to the master, with input. */
SIM_TEST_EACH(bulk_transfer_fills_link_and_delays_state_and_input_under_one_frame, 4) {
    sim_member **members = start_match(world, 2);
    limit_bandwidth();
    members[0]->game.on_tick = on_master_tick;
    members[1]->game.on_frame = on_player_frame;
    members[1]->game.on_draw = on_player_draw;
    /* Different frame rates make the test cover every relative frame phase. */
    members[1]->frame_hz = 61;
    fixture.start_time = world->now;
    sim_run(world, 10000);
    const bt_time idle_state = consume_p99(&fixture.state_latency),
                  idle_input = consume_p99(&fixture.input_latency);

    const int from = variant % 2, to = 1 - from;
    start_bulk_transfer(from, sim_get_player_id(members[to]), 16);
    SIM_WAIT_UNTIL(world, 16ULL * MIB * 1000 / LINK_BYTES_PER_S * 10 / 7,
                   fixture.counts[to].messages == 16);
    const bt_time state = consume_p99(&fixture.state_latency),
                  input = consume_p99(&fixture.input_latency);
    sim_trace(world, "%.0f%% of the link; p99 of state %.1f to %.1f ms, of input %.1f to %.1f ms",
              16e8 * MIB / LINK_BYTES_PER_S / (double)(world->now - fixture.start_time),
              (double)idle_state / 1e3, (double)state / 1e3, (double)idle_input / 1e3,
              (double)input / 1e3);
    ck_assert_uint_lt(state, idle_state + FRAME_US);
    ck_assert_uint_lt(input, idle_input + FRAME_US);
}

/* ---- Stalls, spectators and departures ---- */

SIM_TEST(stalled_receiver_holds_broadcasts_but_not_unicasts_and_loses_nothing) {
    sim_member **members = start_match(world, 4);
    sim_stall(members[3], 12000);
    start_bulk_transfer(0, BATON_EVERYONE, 8);
    sim_run(world, 5000);
    ck_assert_int_eq(send_to(members[0], BATON_EVERYONE, 0, MIB), BATON_QUEUE_FULL);
    ck_assert_int_eq(send_to(members[0], sim_get_player_id(members[1]), 1, MIB), BATON_OK);
    SIM_WAIT_UNTIL(world, 2000, fixture.counts[1].received[0][1] == 1);
    SIM_WAIT_UNTIL(world, 20000, fixture.counts[3].messages == 8);
    ck_assert_ptr_null(sim_find_event(members[0], BATON_EVENT_UNDELIVERED));
}

SIM_TEST(spectator_receives_broadcasts_and_cannot_send) {
    sim_member **members = start_match(world, 2);
    baton_options options = sim_get_default_options();
    options.spectate = true;
    sim_member *spectator = sim_join_and_wait(world, &options);
    spectator->user = &fixture.counts[PLAYERS];
    spectator->game.on_event = on_event;
    sim_run(world, 200);
    send_to(members[1], sim_get_player_id(members[0]), 0, 10);
    send_to(members[1], BATON_EVERYONE, 0, 300000);
    ck_assert_int_eq(send_to(spectator, BATON_EVERYONE, 0, 1), BATON_ONLY_WATCHING);
    sim_run(world, 2000);
    ck_assert_uint_eq(fixture.counts[PLAYERS].messages, 1);
    ck_assert_uint_eq(fixture.counts[PLAYERS].last_sequence[1][0], 2);
}

SIM_TEST(request_to_master_gets_reply_or_fails_when_master_leaves) {
    sim_member **members = start_match(world, 3);
    const baton_message request = {.to = BATON_MASTER, .type = 7};
    const baton_event *reply = &fixture.counts[2].reply;
    uint32_t id;
    ck_assert_int_eq(bt_client_request(members[2]->client, &request, 0, &id, world->now), BATON_OK);
    SIM_WAIT_UNTIL(world, 500, reply->id == id);
    ck_assert(reply->reason == BATON_OK && reply->message.type == 8 && reply->slot == 0);

    members[0]->game.on_event = NULL;
    ck_assert_int_eq(bt_client_request(members[2]->client, &request, 0, &id, world->now), BATON_OK);
    sim_leave(members[0]);
    SIM_WAIT_UNTIL(world, 2000, reply->id == id);
    ck_assert_int_eq(reply->reason, BATON_LEFT);
}

SIM_TEST(message_sent_before_leave_is_delivered) {
    sim_member **members = start_match(world, 2);
    send_to(members[1], sim_get_player_id(members[0]), 0, 100000);
    sim_leave(members[1]);
    SIM_EXPECT_EVENT(members[0], 2000, BATON_EVENT_LEFT);
    ck_assert_uint_eq(fixture.counts[0].messages, 1);
}

SIM_TEST(stalled_sender_gets_queue_full_and_loses_no_message) {
    sim_member **members = start_match(world, 2);
    baton_result result = BATON_OK;
    size_t sent = 0;
    sim_stall(members[0], 3000);
    for (int i = 0; i < 8; i++) {
        result = send_to(members[0], sim_get_player_id(members[1]), 0, BATON_MAX_MESSAGE);
        sent += result == BATON_OK;
        sim_run(world, 300);
    }
    ck_assert_int_eq(result, BATON_QUEUE_FULL);
    SIM_WAIT_UNTIL(world, 20000, fixture.counts[1].messages == sent);
}
