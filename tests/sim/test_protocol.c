/* Packets that only a modified or newer client sends, and counter wraparound. These tests use the
 * client's internals. */
#include "client/core/client_internal.h"
#include "tests/sim/invariant_checker.h"

#include <stdio.h>
#include <string.h>

enum { SHORT_WAIT_MS = 300, LOG_BYTES = 65536 };

static uint64_t get_drop_count(const sim_world *world, bt_drop kind) {
    return bt_relay_get_stats(world->relay->core)->drops[kind];
}

static checked_member *start_match(sim_world *world) {
    invariant_checker *checker = checker_new(world, 3, 8);

    checker_start_match(checker, 3);
    sim_run(world, SHORT_WAIT_MS);
    return checker->members;
}

static void send_body(const sim_member *member, bt_span body) {
    bt_client *client = member->client;
    bt_packet_builder builder;
    bt_connection_begin_packet(&client->connection, &builder, member->world->now);
    baton_write_bytes(&builder.body, body.data, body.size);
    bt_packet_builder_send(&builder);
}

static void send_frame(const sim_member *member, const bt_frame *frame) {
    uint8_t body[BT_BODY_MAX_BYTES];
    baton_writer w = baton_writer_on(body, sizeof body);
    bt_frame_write(&w, frame);
    send_body(member, (bt_span){body, w.size});
}

static void send_control(const checked_member *checked, const bt_control *message) {
    ck_assert(
        bt_netchan_send_control(&checked->member->client->connection.session.netchan, message));
}

SIM_TEST(state_from_non_master_is_dropped) {
    static const uint8_t forged[BT_STATE_MAX_BYTES] = {1};
    checked_member *checked = start_match(world);
    const bt_history *history = &checked[0].member->client->game_state.history;
    const bt_span state = {forged, history->dimensions.size};
    const uint32_t tick = history->newest + 9;
    const uint64_t before = get_drop_count(world, BT_DROP_FORBIDDEN);
    send_frame(checked[1].member,
               &(bt_frame){BT_FRAME_STATE,
                           .state = {(uint8_t)history->generation, .tick = tick, .data = state}});
    send_control(&checked[1], &(bt_control){BT_CONTROL_KEYFRAME,
                                            .keyframe = {history->generation, history->round, tick,
                                                         .state = state}});
    sim_run(world, SHORT_WAIT_MS);
    ck_assert_uint_eq(get_drop_count(world, BT_DROP_FORBIDDEN) - before, 2);
    checker_verify_convergence(checked->checker);
}

SIM_TEST(master_commands_from_non_master_are_refused) {
    checked_member *checked = start_match(world);
    uint32_t number = 0;
    for (bt_command_type type = BT_COMMAND_START; type <= BT_COMMAND_END; type++)
        send_control(&checked[1],
                     &(bt_control){BT_CONTROL_COMMAND,
                                   .command = {++number, type, checked[2].player_id, 1, ""}});
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS,
                   sim_count_events(checked[1].member, BATON_EVENT_REFUSED) == number);
    ck_assert_int_eq(sim_find_event(checked[1].member, BATON_EVENT_REFUSED)->reason,
                     BATON_NOT_MASTER);
    const baton_status status = sim_get_status(checked[2].member);
    ck_assert(status.phase == BATON_PLAYING && status.master_slot == 0 && !status.locked &&
              !status.paused);
    checker_verify_convergence(checked->checker);
}

SIM_TEST(input_report_is_attributed_to_sender_regardless_of_slot_field) {
    const baton_options options = sim_get_default_options();
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    sim_run(world, SHORT_WAIT_MS);
    const bt_client *other_client = members[2]->client;
    uint8_t bytes[BT_INPUT_REPORT_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_input_report_write(&w, &(bt_input_report){(uint8_t)other_client->inputs.generation,
                                                 .base_sequence = 9, .key_state = {{1}}});
    send_frame(members[1],
               &(bt_frame){BT_FRAME_INPUT_REPORT,
                           .input_report = {1000,
                                            true,
                                            2,
                                            other_client->membership.roster.members[2].incarnation,
                                            {bytes, w.size}}});
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS,
                   bt_bitset_test(bt_client_get_input(members[0]->client, 1)->held, 0));
    ck_assert(!bt_bitset_test(bt_client_get_input(members[0]->client, 2)->held, 0));
}

SIM_TEST(unknown_frames_and_control_messages_are_skipped) {
    static const uint8_t unknown[] = {200, 3, 1, 2, 3};
    checked_member *checked = start_match(world);
    for (int i = 0; i < 3; i++) {
        send_body(checked[i].member, (bt_span){unknown, sizeof unknown});
        ck_assert(
            bt_control_stream_push(&checked[i].member->client->connection.session.netchan.stream,
                                   (bt_span){unknown, sizeof unknown}));
    }
    bt_client_set_locked(checked[0].member->client, true);
    SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, sim_get_status(checked[1].member).locked);
    ck_assert_uint_eq(get_drop_count(world, BT_DROP_MALFORMED), 0);
}

SIM_TEST(malformed_control_message_closes_only_its_sender) {
    static const uint8_t truncated[] = {BT_CONTROL_COMMAND, 1};
    const baton_options options = sim_get_default_options();
    sim_member *members[3];
    sim_start_match(world, &options, members, 3);
    bt_control_stream_push(&members[1]->client->connection.session.netchan.stream,
                           (bt_span){truncated, sizeof truncated});
    SIM_EXPECT_CLOSE(members[1], SHORT_WAIT_MS, BATON_PROTOCOL_ERROR);
    SIM_EXPECT_EVENT(members[2], SHORT_WAIT_MS, BATON_EVENT_LEFT);
    ck_assert(!members[0]->closed && !members[2]->closed);
}

SIM_TEST(forged_unknown_session_packet_does_not_interrupt_match) {
    checked_member *checked = start_match(world);
    checked[1].max_state_gap_us = 0;
    for (int i = 0; i < 50; i++) {
        bt_client *client = checked[i % 2].member->client;
        uint8_t bytes[BT_HANDSHAKE_INIT_BYTES];
        const bt_packet packet = {BT_PACKET_UNKNOWN_SESSION,
                                  .session_id =
                                      client->connection.session.netchan.protection.session_id};
        bt_client_receive(client, &client->connection.session.path, bytes,
                          bt_packet_write(&packet, bytes), world->now);
        sim_run(world, 50);
    }
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(100));
    checker_verify_convergence(checked->checker);
}

SIM_TEST(client_rekeys_before_packet_counter_wraps) {
    checked_member *checked = start_match(world);
    checked[1].max_state_gap_us = 0;
    for (int i = 0; i < 2; i++) {
        bt_packet_protection *protection =
            &checked[i].member->client->connection.session.netchan.protection;
        protection->next_out = UINT32_MAX - 1000;
        SIM_WAIT_UNTIL(world, SHORT_WAIT_MS, protection->next_out < 1000);
        sim_run(world, SHORT_WAIT_MS);
    }
    ck_assert_uint_le(checked[1].max_state_gap_us, BT_MS(150));
    checker_verify_convergence(checked->checker);
}

SIM_TEST_EACH(partitioned_player_recovers_after_generation_wraps, 2) {
    enum { GENERATION_COUNT = 256 };
    checked_member *checked = start_match(world);
    checker_allow_input_drops(checked->checker, 30000);
    sim_set_partitioned(checked[2].member, true);
    for (int generation = 0; generation < (variant ? GENERATION_COUNT : GENERATION_COUNT / 2);
         generation++) {
        const int successor = !(generation % 2);
        bt_client_hand_over(checked[!successor].member->client, successor);
        SIM_WAIT_UNTIL(world, SHORT_WAIT_MS,
                       bt_client_is_master(checked[successor].member->client));
    }
    sim_run(world, SHORT_WAIT_MS);
    sim_set_partitioned(checked[2].member, false);
    checker_verify_convergence(checked->checker);
}

static bool increment_protocol_version(sim_member *member, bool is_uplink, bt_span packet) {
    if (!is_uplink || packet.data[1] != BT_PROTOCOL_VERSION) return true;
    uint8_t init[BT_HANDSHAKE_INIT_BYTES];
    memcpy(init, packet.data, sizeof init);
    init[1]++;
    sim_send(member, &(bt_path){.remote = member->world->relay->ipv4}, init, sizeof init);
    return false;
}

SIM_TEST(different_protocol_version_is_rejected_with_version_differs) {
    world->packet_filter = increment_protocol_version;
    const baton_options options = sim_get_default_options();
    SIM_EXPECT_CLOSE(sim_host(world, &options), SHORT_WAIT_MS, BATON_VERSION_DIFFERS);
}

static void append_log_line(const char *line, void *log) {
    const size_t length = strlen(log);
    snprintf((char *)log + length, LOG_BYTES - length, "%s\n", line);
}

SIM_TEST(frame_log_level_prints_decoded_frames) {
    static char log[LOG_BYTES];
    baton_options options = sim_get_default_options();
    options.log = append_log_line;
    options.log_level = BATON_LOG_FRAMES;
    options.user = log;
    sim_member *members[2];
    sim_start_match(world, &options, members, 2);
    bt_client_send(members[0]->client, &(baton_message){.to = BATON_EVERYONE}, NULL, world->now);
    sim_run(world, SHORT_WAIT_MS);
    static const char *const lines[] = {"connected by UDP",
                                        "> state tick=",
                                        "< state tick=",
                                        "> input_report slot=",
                                        "< input_ack",
                                        "< master_ack",
                                        "< peer_packet member_index=0"};
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        ck_assert_msg(strstr(log, lines[i]), "the log does not contain \"%s\"", lines[i]);
}
