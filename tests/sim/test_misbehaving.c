/* Protocol violations affect only their sender, and never overrun client buffers. */
#include "client/core/messages/peer_packet.h"
#include "common/wire/input_report.h"
#include "tests/sim/frame_injector.h"

#include <stdio.h>

enum { MASTER, HONEST, FAULTY, MEMBER_COUNT, KEY = 7, MAX_STATE_GAP_MS = 35 };

#define UPLINK true
#define DOWNLINK false

typedef struct text_input {
    char word[4];
} text_input;

/* The master counts ticks, and each slot's presses in x. */
typedef struct test_fixture {
    sim_member *members[MEMBER_COUNT];
    baton_options options;
    uint32_t last_count; /* as last seen by HONEST */
    bt_time counted_at, max_state_gap_us;
    uint32_t message_from;
    char word[sizeof(text_input)];
} test_fixture;

static void on_tick(sim_member *member) {
    test_fixture *fixture = member->world->user;
    if (!bt_client_is_master(member->client)) return;
    sim_get_common(member)->count++;
    for (int slot = 0; slot < MEMBER_COUNT; slot++) {
        const baton_input *input = bt_client_get_input(member->client, slot);
        if (bt_bitset_test(input->pressed, KEY))
            ((sim_player *)bt_client_get_block(member->client, slot))->x++;
        if (slot == FAULTY) memcpy(fixture->word, input->vars, sizeof fixture->word);
    }
}

static void on_draw(sim_member *member) {
    test_fixture *fixture = member->world->user;
    if (member != fixture->members[HONEST]) return;
    const uint32_t count = sim_get_common(member)->count;
    if (count == fixture->last_count) return;
    if (fixture->counted_at)
        fixture->max_state_gap_us =
            bt_max_u64(fixture->max_state_gap_us, member->world->now - fixture->counted_at);
    fixture->counted_at = member->world->now;
    fixture->last_count = count;
}

static void on_event(sim_member *member, const baton_event *event) {
    test_fixture *fixture = member->world->user;
    if (event->type == BATON_EVENT_MESSAGE) fixture->message_from = event->player_id;
}

static test_fixture *start_match(sim_world *world, baton_sync sync) {
    static const baton_var input_vars[] = {BATON_VAR(text_input, word, BATON_TEXT), BATON_END};
    static test_fixture fixture;
    fixture = (test_fixture){.options = sim_get_default_options()};
    fixture.options.input = (baton_block){sizeof(text_input), input_vars};
    fixture.options.sync = sync;
    fixture.options.late_join = true;
    world->user = &fixture;
    world->game = (sim_game){.on_event = on_event, .on_tick = on_tick, .on_draw = on_draw};
    sim_start_match(world, &fixture.options, fixture.members, MEMBER_COUNT);
    sim_run(world, 200);
    fixture.max_state_gap_us = 0;
    return &fixture;
}

static int get_press_count(const test_fixture *fixture, int slot) {
    return ((const sim_player *)bt_client_get_block(fixture->members[HONEST]->client, slot))->x;
}

static void tap_key(const sim_member *member) {
    bt_client_set_key(member->client, BATON_SELF, KEY, true);
    bt_client_set_key(member->client, BATON_SELF, KEY, false);
}

static void assert_others_unaffected(const test_fixture *fixture) {
    const sim_member *master = fixture->members[MASTER], *honest = fixture->members[HONEST];
    const int presses = get_press_count(fixture, HONEST);
    tap_key(honest);
    SIM_WAIT_UNTIL(honest->world, 150, get_press_count(fixture, HONEST) == presses + 1);
    ck_assert(bt_client_is_master(master->client) && !master->closed && !honest->closed);
    ck_assert_uint_le(sim_get_common(master)->count - fixture->last_count, 3);
    ck_assert_uint_le(fixture->max_state_gap_us, BT_MS(MAX_STATE_GAP_MS));
}

static const bt_relay_stats *get_stats(const sim_world *world) {
    return bt_relay_get_stats(world->relay->core);
}

static bt_span make_filled_state(const test_fixture *fixture, uint8_t byte) {
    static uint8_t state[BATON_MAX_PLAYERS * sizeof(sim_player) + sizeof(sim_common)];
    ck_assert_int_eq(bt_client_get_slot_count(fixture->members[MASTER]->client), BATON_MAX_PLAYERS);
    return (bt_span){memset(state, byte, sizeof state), sizeof state};
}

enum { PLAYING_GENERATION = 2, PLAYING_ROUND = 3 };

static bt_frame make_state_frame(const test_fixture *fixture, uint32_t ticks_ahead, bt_span state) {
    const uint32_t tick = bt_client_get_state_tick(fixture->members[MASTER]->client) + ticks_ahead;
    return (bt_frame){BT_FRAME_STATE, .state = {PLAYING_GENERATION, .tick = tick, .data = state}};
}

static void inject_report(sim_member *member, bt_input_report_frame frame,
                          const bt_input_report *report) {
    uint8_t bytes[BT_INPUT_REPORT_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_input_report_write(&w, report);
    frame.data = (bt_span){bytes, w.size};
    sim_inject_frame(member, UPLINK, &(bt_frame){BT_FRAME_INPUT_REPORT, .input_report = frame});
}

/* Injects an unreliable message to every member index, with HONEST as the claimed sender. */
static void inject_peer_packet(sim_member *member) {
    uint8_t record[BT_MESSAGE_HEADER_MAX_BYTES];
    baton_writer w = baton_writer_on(record, sizeof record);
    bt_message_header_write(&w, &(bt_message_header){.type = 1});
    bt_outgoing_peer_packet peer_packet;
    bt_peer_packet_write(&peer_packet,
                         (bt_peer_packet){BT_PEER_PACKET_UNRELIABLE, .payload = {record, w.size}});
    bt_frame frame = {
        BT_FRAME_PEER_PACKET,
        .peer_packet = {HONEST, UINT32_MAX, .data = {peer_packet.data, peer_packet.size}}};
    memset(&frame.peer_packet.to, UINT8_MAX, sizeof frame.peer_packet.to);
    sim_inject_frame(member, UPLINK, &frame);
}

/* ---- Players ---- */

SIM_TEST(state_from_non_master_is_not_forwarded) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    const bt_frame frame = make_state_frame(fixture, 1000, make_filled_state(fixture, 1));
    const bt_keyframe keyframe = {PLAYING_GENERATION, PLAYING_ROUND, frame.state.tick,
                                  .state = frame.state.data};
    sim_inject_frame(fixture->members[FAULTY], UPLINK, &frame);
    sim_inject_control(fixture->members[FAULTY], UPLINK,
                       &(bt_control){BT_CONTROL_KEYFRAME, .keyframe = keyframe});
    sim_run(world, 100);
    ck_assert_uint_eq(get_stats(world)->drops[BT_DROP_FORBIDDEN], 2);
    assert_others_unaffected(fixture);
}

SIM_TEST(master_commands_from_non_master_have_no_effect) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    const size_t events = fixture->members[HONEST]->event_count;
    for (bt_command_type type = BT_COMMAND_START; type <= BT_COMMAND_SET_PROPERTY; type++) {
        const bt_command command = {type, type, sim_get_player_id(fixture->members[HONEST]),
                                    .value = type != BT_COMMAND_SET_ALIVE};
        sim_inject_control(fixture->members[FAULTY], UPLINK,
                           &(bt_control){BT_CONTROL_COMMAND, .command = command});
    }
    SIM_WAIT_UNTIL(world, 200,
                   sim_count_events(fixture->members[FAULTY], BATON_EVENT_REFUSED) ==
                       BT_COMMAND_SET_PROPERTY);
    ck_assert_int_eq(sim_find_event(fixture->members[FAULTY], BATON_EVENT_REFUSED)->reason,
                     BATON_NOT_MASTER);
    assert_others_unaffected(fixture);
    ck_assert_uint_eq(fixture->members[HONEST]->event_count, events);
}

SIM_TEST(spoofed_input_and_messages_are_attributed_to_real_sender) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    inject_report(
        fixture->members[FAULTY],
        (bt_input_report_frame){1000, true, HONEST, .incarnation = HONEST + 1},
        &(bt_input_report){PLAYING_GENERATION, .count = 1, .events = {{.key = KEY, .down = true}}});
    inject_peer_packet(fixture->members[FAULTY]);
    SIM_WAIT_UNTIL(world, 200, get_press_count(fixture, FAULTY) == 1 && fixture->message_from);
    ck_assert_int_eq(get_press_count(fixture, HONEST), 0);
    ck_assert_uint_eq(fixture->message_from, sim_get_player_id(fixture->members[FAULTY]));
    assert_others_unaffected(fixture);
}

SIM_TEST(message_to_all_member_indexes_stays_in_its_room) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    baton_options other = fixture->options;
    other.room = "OTHER";
    inject_peer_packet(sim_host_and_wait(world, &other));
    sim_run(world, 200);
    ck_assert_uint_eq(fixture->message_from, 0);
}

SIM_TEST_EACH(false_acks_withhold_states_only_from_their_sender, 2) {
    const test_fixture *fixture = start_match(world, variant ? BATON_SYNC_ON : BATON_SYNC_OFF);
    sim_member *faulty = fixture->members[FAULTY];
    const uint32_t seen = sim_get_common(faulty)->count;
    const bt_frame false_acks[] = {
        {BT_FRAME_ACK,
         .ack = {PLAYING_GENERATION, bt_client_get_state_tick(faulty->client) + 100000}},
        {BT_FRAME_STREAM_ACK, .stream_ack.offset = 100000},
        {BT_FRAME_INPUT_ACK, .input_ack = {HONEST, 100000, {1, 100000, 0, 100000}}},
        {BT_FRAME_PONG, .ping = {(uint32_t)(world->now - BT_MS(4000)), 0, UINT32_MAX}}};
    for (int frame = 0; frame < 120; frame++) {
        for (size_t i = 0; i < COUNT_OF(false_acks); i++)
            sim_inject_frame(faulty, UPLINK, &false_acks[i]);
        sim_run(world, 16);
    }
    ck_assert_uint_le(sim_get_common(faulty)->count, seen + 3);
    assert_others_unaffected(fixture);
}

SIM_TEST(ticket_with_any_digit_changed_is_refused) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    char ticket[BT_TICKET_TEXT_BYTES];
    baton_options options = fixture->options;
    options.url = ticket;
    snprintf(ticket, sizeof ticket, "%s", bt_client_get_ticket(fixture->members[FAULTY]->client));
    for (char *digit = strrchr(ticket, '/') + 1; *digit; digit++) {
        const char original = *digit;
        *digit = original == '2' ? '3' : '2'; /* also covers HONEST's player id */
        const sim_member *joiner = sim_join(world, &options);
        SIM_EXPECT_EVENT(joiner, 500, BATON_EVENT_CLOSED);
        ck_assert_uint_eq(joiner->event_count, 1);
        *digit = original;
    }
    ck_assert(!fixture->members[FAULTY]->closed);
    assert_others_unaffected(fixture);
    sim_join_and_wait(world, &options);
}

typedef enum flood_kind { REPORTS, ACKS, COMMANDS, PEER_PACKETS, FLOOD_KIND_COUNT } flood_kind;

SIM_TEST_EACH(flood_from_one_player_delays_no_other, FLOOD_KIND_COUNT) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    sim_member *faulty = fixture->members[FAULTY];
    const uint64_t to_master = fixture->members[MASTER]->received.packets;
    for (uint32_t i = 1; i <= 10000; i++) {
        const bt_control clear_alive = {BT_CONTROL_COMMAND,
                                        .command = {i, BT_COMMAND_SET_ALIVE, FAULTY + 1}};
        if (variant == REPORTS)
            inject_report(
                faulty, (bt_input_report_frame){1000 + i, .urgent = true},
                &(bt_input_report){PLAYING_GENERATION, .base_sequence = 48 * i, .count = 48});
        if (variant == ACKS)
            sim_inject_frame(faulty, UPLINK,
                             &(bt_frame){BT_FRAME_ACK, .ack.requests_response = true});
        if (variant == COMMANDS) sim_inject_control(faulty, UPLINK, &clear_alive);
        if (variant == PEER_PACKETS) inject_peer_packet(faulty);
        if (i % 200 == 0) tap_key(fixture->members[HONEST]);
        if (i % 10 == 0) sim_run(world, 1);
    }
    SIM_WAIT_UNTIL(world, 200, get_press_count(fixture, HONEST) == 50);
    if (variant != PEER_PACKETS)
        ck_assert_uint_le(fixture->members[MASTER]->received.packets - to_master, 1500);
    assert_others_unaffected(fixture);
}

SIM_TEST(malformed_control_message_removes_its_sender) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    sim_inject_message(fixture->members[FAULTY], UPLINK,
                       (bt_span){(const uint8_t[]){BT_CONTROL_COMMAND}, 1});
    SIM_EXPECT_CLOSE(fixture->members[FAULTY], 200, BATON_PROTOCOL_ERROR);
    assert_others_unaffected(fixture);
}

/* ---- Masters and relays ---- */

SIM_TEST(text_in_input_and_state_is_nul_terminated) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    inject_report(fixture->members[FAULTY], (bt_input_report_frame){1000, .urgent = true},
                  &(bt_input_report){PLAYING_GENERATION, .analog.vars = "xxxxxxxx"});
    SIM_WAIT_UNTIL(world, 200, fixture->word[0]);
    ck_assert_mem_eq(fixture->word, "xxx", sizeof fixture->word);

    const bt_frame frame = make_state_frame(fixture, 10, make_filled_state(fixture, 'x'));
    const sim_common *seen = sim_get_common(fixture->members[HONEST]);
    sim_inject_frame(fixture->members[MASTER], UPLINK, &frame);
    SIM_WAIT_UNTIL(world, 100, seen->banner[0]);
    ck_assert_mem_eq(seen->banner, "xxxxxxxxxxxxxxx", sizeof seen->banner);
}

SIM_TEST_EACH(wrong_size_state_or_invalid_delta_is_dropped, 2) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    static uint8_t ones[BT_STATE_MAX_BYTES];
    const size_t valid_size = make_filled_state(fixture, 0).size,
                 sizes[] = {0, 1, valid_size - 1, valid_size + 1, sizeof ones};
    memset(ones, UINT8_MAX, sizeof ones);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        bt_frame frame = make_state_frame(fixture, 2, (bt_span){ones, sizes[i / 2]});
        frame.state.baseline_distance = i % 2 ? 5 : 0;
        sim_inject_frame(fixture->members[variant ? MASTER : HONEST], variant ? UPLINK : DOWNLINK,
                         &frame);
    }
    sim_run(world, 100);
    ck_assert_str_eq(sim_get_common(fixture->members[HONEST])->banner, "");
    assert_others_unaffected(fixture);
}

SIM_TEST_EACH(invalid_roster_closes_client, 4) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    bt_control message = {
        BT_CONTROL_ROSTER,
        .roster_update.roster = {1, PLAYING_ROUND, PLAYING_GENERATION, MEMBER_COUNT}};
    bt_roster *roster = &message.roster_update.roster;
    roster->revision = 1000;
    for (uint32_t member_index = 0; member_index < MEMBER_COUNT; member_index++)
        roster->members[member_index] =
            (bt_roster_entry){BT_FIRST_PLAYER_ID + member_index, member_index + 1, .alive = true};
    sim_inject_control(fixture->members[HONEST], DOWNLINK, &message);
    assert_others_unaffected(fixture);

    if (variant == 0) roster->members[HONEST].player_id = 0;
    if (variant == 1) roster->members[BT_MAX_MEMBERS - 1].player_id = 9;
    if (variant == 2) roster->master_index = MEMBER_COUNT;
    if (variant == 3) roster->generation--;
    sim_inject_control(fixture->members[HONEST], DOWNLINK, &message);
    SIM_EXPECT_CLOSE(fixture->members[HONEST], 100, BATON_PROTOCOL_ERROR);
}

/* ---- Relay resource use ---- */

SIM_TEST(state_fanout_is_rate_limited) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    const bt_span state = make_filled_state(fixture, 0);
    const uint64_t packets = fixture->members[HONEST]->received.packets;
    for (uint32_t i = 1; i <= 10000; i++) {
        const bt_frame frame = make_state_frame(fixture, i, state);
        sim_inject_frame(fixture->members[MASTER], UPLINK, &frame);
        if (i % 10 == 0) sim_run(world, 1);
    }
    ck_assert_uint_le(fixture->members[HONEST]->received.packets - packets, 2100);
    ck_assert_uint_gt(get_stats(world)->drops[BT_DROP_SESSION_PACKET_RATE], 0);
}

static void inject_packet_of_copies(sim_member *member, const bt_frame *frame) {
    uint8_t body[BT_BODY_MAX_BYTES];
    baton_writer w = baton_writer_on(body, sizeof body);
    while (bt_frame_write(&w, frame)) continue;
    sim_inject_body(member, UPLINK, (bt_span){body, w.size});
}

SIM_TEST(invalid_deltas_are_rate_limited) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    bt_frame frame = make_state_frame(fixture, 2, (bt_span){(const uint8_t[]){0, 0}, 2});
    frame.state.baseline_distance = 5;
    for (int i = 0; i < 100; i++) inject_packet_of_copies(fixture->members[MASTER], &frame);
    sim_run(world, 50);
    ck_assert_uint_gt(get_stats(world)->drops[BT_DROP_SESSION_PACKET_RATE], 0);
}

/* Each stream frame retries the command, which must not parse the later messages again. */
SIM_TEST(deferred_command_runs_when_its_keyframe_follows_many_messages) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    sim_member *master = fixture->members[MASTER];
    const bt_keyframe keyframe = {PLAYING_GENERATION, PLAYING_ROUND,
                                  bt_client_get_state_tick(master->client) + 1000,
                                  .state = make_filled_state(fixture, 0)};
    const bt_command command = {.type = BT_COMMAND_SET_LOCKED,
                                .value = 1,
                                .number = 100,
                                .state = bt_keyframe_get_id(&keyframe)};
    sim_inject_control(master, UPLINK, &(bt_control){BT_CONTROL_COMMAND, .command = command});
    bt_control_stream *stream = &sim_get_netchan(master, UPLINK)->stream;
    for (int i = 0; i < 4000; i++)
        bt_control_stream_push(stream, (bt_span){(const uint8_t[]){UINT8_MAX}, 1});
    SIM_WAIT_UNTIL(world, 500, stream->out.size == 0);
    for (int i = 0; i < 100; i++)
        inject_packet_of_copies(master, &(bt_frame){.type = BT_FRAME_STREAM});
    sim_run(world, 100);
    ck_assert(!sim_get_status(fixture->members[HONEST]).locked);

    sim_inject_control(master, UPLINK, &(bt_control){BT_CONTROL_KEYFRAME, .keyframe = keyframe});
    SIM_WAIT_UNTIL(world, 500, sim_get_status(fixture->members[HONEST]).locked);
}

SIM_TEST(control_message_in_one_byte_frames_causes_few_allocations) {
    const test_fixture *fixture = start_match(world, BATON_SYNC_OFF);
    const bt_control_stream_buffer *out =
        &sim_get_netchan(fixture->members[FAULTY], UPLINK)->stream.out;
    const uint64_t allocations = sim_get_allocation_count();
    for (uint32_t i = 0; i < BT_CONTROL_MAX_BYTES; i++) {
        const bt_stream_frame byte = {out->offset + i, {(const uint8_t[]){UINT8_MAX}, 1}};
        sim_inject_frame(fixture->members[FAULTY], UPLINK,
                         &(bt_frame){BT_FRAME_STREAM, .stream = byte});
    }
    SIM_WAIT_UNTIL(world, 100,
                   sim_get_netchan(fixture->members[FAULTY], DOWNLINK)->stream.in.size ==
                       BT_CONTROL_MAX_BYTES);
    ck_assert_uint_le(sim_get_allocation_count() - allocations, 20);
}

SIM_TEST(resume_from_new_address_still_counts_against_original_address) {
    world->relay->settings.limits.sessions_per_address = 1;
    sim_configure_relay(world->relay);
    baton_options options = sim_get_default_options();
    options.transport = BATON_TCP;
    sim_member *host = sim_host_and_wait(world, &options);
    const bt_address first = host->ipv4;
    sim_change_address(host, true);
    SIM_WAIT_UNTIL(world, 3000, get_stats(world)->resumes == 1);

    sim_member *second = sim_join(world, &options);
    memcpy(second->ipv4.ip, first.ip, sizeof first.ip);
    SIM_EXPECT_CLOSE(second, 500, BATON_ADDRESS_FULL);
}

static bool respond_to_cookie(sim_member *member, bool is_uplink, bt_span bytes) {
    uint8_t key[BT_KEY_BYTES] = {0}, packet[BT_HANDSHAKE_INIT_BYTES];
    bt_packet cookie;
    if (is_uplink || member->client || !bt_packet_read(bytes.data, bytes.size, &cookie) ||
        cookie.type != BT_PACKET_COOKIE_REPLY)
        return true;
    memcpy(key, cookie.ephemeral, BT_ECHO_BYTES);
    const bt_packet init = {BT_PACKET_HANDSHAKE_INIT, BT_PROTOCOL_VERSION, key,
                            .cookie = cookie.cookie};
    sim_send(member, &(bt_path){.remote = member->world->relay->ipv4}, packet,
             bt_packet_write(&init, packet));
    return true;
}

SIM_TEST(handshake_flood_from_few_addresses_does_not_block_others) {
    bt_relay_limits *limits = &world->relay->settings.limits;
    limits->handshakes_per_s = 100;
    limits->handshakes_per_address_per_s = 50;
    sim_configure_relay(world->relay);
    world->packet_filter = respond_to_cookie;
    const baton_options options = sim_get_default_options();
    sim_member *raw_peers[4];
    const sim_member *host = sim_host_and_wait(world, &options);
    for (size_t i = 0; i < COUNT_OF(raw_peers); i++) raw_peers[i] = sim_add_raw_peer(world);
    for (uint32_t ms = 0; ms < 2400; ms++) {
        uint8_t key[BT_KEY_BYTES] = {0}, packet[BT_HANDSHAKE_INIT_BYTES];
        const bt_packet init = {BT_PACKET_HANDSHAKE_INIT, BT_PROTOCOL_VERSION, key, .cookie = key};
        random_fill(&world->seed, key, BT_ECHO_BYTES);
        sim_send(raw_peers[ms % COUNT_OF(raw_peers)], &(bt_path){.remote = world->relay->ipv4},
                 packet, bt_packet_write(&init, packet));
        if (ms >= 2000 && ms <= 2250 && ms % 25 == 0) sim_join(world, &options);
        sim_run(world, 1);
    }
    ck_assert_uint_gt(get_stats(world)->drops[BT_DROP_HANDSHAKE_RATE], 0);
    ck_assert_int_eq(sim_get_status(host).players, 12);
}
