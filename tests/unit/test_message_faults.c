/* Unit tests of bt_messages with members that stall, leave, flood or send invalid packets. */
#include "tests/harness.h"
#include "tests/random.h"
#include "tests/unit/message_fixture.h"

/* ---- Stalled and departing members ---- */

TEST_EACH(unreachable_spectator_queue_is_abandoned_and_reported_at_both_ends, 2) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    fixture_add_member(f, FIXTURE_SPECTATOR, fast_link);
    fixture_member *spectator = &f->members[FIXTURE_SPECTATOR];
    const unsigned earlier_count = (unsigned)_i;
    if (earlier_count) fixture_send_ok(f, 0, BATON_EVERYONE, 0, 1);
    fixture_wait_until_acked(f, 1000);
    spectator->down.loss = 1;
    for (int i = 0; i < 4; i++) fixture_send_ok(f, 0, BATON_EVERYONE, i, MIB);
    fixture_wait_for_messages(f, 1, 4 + earlier_count);
    fixture_run(f, 50);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 600000);
    fixture_run(f, 500);
    const baton_event *undelivered = fixture_expect_single_event(f, 0, BATON_EVENT_UNDELIVERED,
                                                                 FIXTURE_SPECTATOR, BATON_TOO_SLOW);
    ck_assert_uint_eq(undelivered->id, 1 + earlier_count);

    spectator->down.loss = 0;
    fixture_wait_until_acked(f, 2000);
    fixture_expect_single_event(f, FIXTURE_SPECTATOR, BATON_EVENT_MISSED, 0, BATON_TOO_SLOW);
    ck_assert_uint_eq(spectator->bytes, 600000 + earlier_count);
    ck_assert_uint_eq(f->members[1].message_count, 5 + earlier_count);
    fixture_free(f);
}

TEST(receiver_without_poll_bounds_memory_and_loses_nothing) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    f->members[1].skips_poll = true;
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 3000; i++) fixture_send_ok(f, 0, fixture_get_player_id(1), 0, 1000);
        fixture_run(f, 3000);
    }
    ck_assert(bt_messages_is_draining(f->members[0].messages, f->now, 1, f->now));
    ck_assert_int_lt(f->members[1].peak_heap, 5LL * MIB);
    f->members[1].skips_poll = false;
    fixture_verify_and_free(f, 2000);
}

TEST(send_to_self_returns_queue_full_at_limit) {
    message_fixture *f = fixture_new(1, fast_link, 1);
    for (int i = 0; i < 4; i++) fixture_send_ok(f, 0, BATON_EVERYONE, 0, MIB);
    ck_assert_int_eq(fixture_send(f, 0, BATON_EVERYONE, 0, 1), BATON_QUEUE_FULL);
    fixture_run(f, 20);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 1);
    fixture_verify_and_free(f, 1);
}

TEST(leave_during_message_reports_undelivered_and_missed) {
    message_fixture *f = fixture_new(3, limited_link, 1);
    fixture_send_ok(f, 0, fixture_get_player_id(1), 2, 1);
    fixture_wait_until_acked(f, 1000);
    fixture_send_ok(f, 0, fixture_get_player_id(1), 1, MIB);
    fixture_send_ok(f, 0, fixture_get_player_id(1), 0, MIB);
    fixture_send_ok(f, 1, fixture_get_player_id(2), 0, MIB);
    fixture_run(f, 300);
    fixture_remove_member(f, 1, BATON_TIMED_OUT);
    fixture_run(f, 20);
    ck_assert_uint_eq(
        fixture_expect_single_event(f, 0, BATON_EVENT_UNDELIVERED, 1, BATON_TIMED_OUT)->id, 2);
    fixture_expect_single_event(f, 2, BATON_EVENT_MISSED, 1, BATON_TIMED_OUT);
    fixture_verify_and_free(f, 1);
}

TEST(close_reports_unacked_messages_and_pending_requests) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    uint32_t id;
    bt_messages *messages = f->members[0].messages;
    ck_assert_int_eq(bt_messages_request(messages, &(baton_message){.to = fixture_get_player_id(1)},
                                         0, 0, &id, f->now),
                     BATON_OK);
    bt_messages_close(messages, BATON_ROOM_ENDED);
    fixture_run(f, 20);
    const baton_event *events = f->members[0].events;
    ck_assert_uint_eq(f->members[0].event_count, 2);
    ck_assert(events[0].type == BATON_EVENT_UNDELIVERED && events[1].type == BATON_EVENT_REPLY);
    for (int i = 0; i < 2; i++)
        ck_assert(events[i].id == id && events[i].reason == BATON_ROOM_ENDED);
    fixture_free(f);
}

/* ---- Memory ---- */

TEST_EACH(sixteen_senders_of_large_messages_all_progress_within_4_mib, 2) {
    message_fixture *f = fixture_new(BT_DEDICATED_INDEX + 1,
                                     (fixture_link){.delay = BT_MS(2), .loss = 0.02 * _i}, 1);
    for (unsigned member_index = 1; member_index <= BT_DEDICATED_INDEX; member_index++)
        for (int channel = 0; channel < BATON_CHANNELS; channel++)
            fixture_send_ok(f, member_index, fixture_get_player_id(0), channel, MIB);
    fixture_wait_for_messages(f, 0, 48);
    for (unsigned member_index = 1; member_index <= BT_DEDICATED_INDEX; member_index++) {
        const uint32_t *counts = f->members[0].received[member_index];
        ck_assert_msg(counts[0] + counts[1] + counts[2] + counts[3] > 0,
                      "no message from member_index %u", member_index);
    }
    fixture_wait_until_acked(f, 60000);
    ck_assert_int_le(f->members[0].peak_heap, 4LL * MIB);
    fixture_verify_and_free(f, 1);
}

/* ---- Invalid packets ---- */

static void inject_packet(message_fixture *f, unsigned from, unsigned to,
                          bt_peer_packet peer_packet) {
    bt_outgoing_peer_packet out;
    bt_peer_packet_write(&out, peer_packet);
    bt_messages_receive(f->members[to].messages, (uint8_t)from, out.is_ack,
                        (bt_span){out.data, out.size}, f->now);
}

/* Injects a segment with the header of a message of `size` bytes. */
static void inject_header(message_fixture *f, unsigned from, unsigned to, bt_peer_packet segment,
                          uint32_t size) {
    uint8_t bytes[BT_MESSAGE_HEADER_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    bt_message_header_write(&w, &(bt_message_header){.size = size});
    segment.payload = (bt_span){bytes, w.size};
    inject_packet(f, from, to, segment);
}

TEST(segments_are_delivered_across_sequence_wrap) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    inject_packet(
        f, 1, 0,
        (bt_peer_packet){.kind = BT_PEER_PACKET_INIT, .initial_sequences = {UINT32_MAX - 1}});
    for (uint32_t back = 0; back < 4; back++)
        inject_header(f, 1, 0, (bt_peer_packet){.sequence = 1 - back}, 0);
    fixture_run(f, 20);
    ck_assert_uint_eq(f->members[0].event_count, 4);
    fixture_free(f);
}

TEST(oversized_message_header_is_rejected_without_allocation) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    const ptrdiff_t before = heap_stats.bytes;
    inject_packet(f, 1, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_INIT});
    inject_header(f, 1, 0, (bt_peer_packet){.sequence = 0}, MIB + 1);
    inject_header(f, 1, 0, (bt_peer_packet){.sequence = 1}, 0);
    ck_assert_int_lt(heap_stats.bytes - before, 4096);
    fixture_run(f, 20);
    fixture_expect_single_event(f, 0, BATON_EVENT_MISSED, 1, BATON_PROTOCOL_ERROR);
    fixture_free(f);
}

TEST(incomplete_messages_of_one_sender_do_not_block_others) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    inject_packet(f, 2, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_INIT});
    static const uint8_t filler[BT_SEGMENT_BYTES];
    for (unsigned lane = 0; lane < BT_LANES; lane++) {
        inject_header(f, 2, 0, (bt_peer_packet){.lane = lane}, MIB);
        for (uint32_t sequence = 2; sequence < 2 * BT_WINDOW_SEGMENTS; sequence++)
            inject_packet(f, 2, 0,
                          (bt_peer_packet){.lane = lane,
                                           .sequence = sequence,
                                           .payload = {filler, sizeof filler}});
    }
    f->members[1].up.loss = 0.05;
    fixture_send_ok(f, 1, fixture_get_player_id(0), 0, MIB);
    fixture_verify_and_free(f, 3000);
}

TEST(acks_of_unsent_segments_are_ignored) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    f->members[1].down.loss = 1;
    fixture_send_ok(f, 0, fixture_get_player_id(1), 0, MIB);
    fixture_run(f, 50);
    inject_packet(f, 1, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_ACK, .sequence = 500});
    inject_packet(f, 1, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_ACK, .sequence = UINT32_MAX});
    inject_packet(f, 1, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_INIT_ACK, .sequence = 1});
    f->members[1].down.loss = 0;
    fixture_verify_and_free(f, 5000);
}

TEST(messages_from_spectator_are_ignored) {
    message_fixture *f = fixture_new(1, fast_link, 1);
    fixture_add_member(f, FIXTURE_SPECTATOR, fast_link);
    inject_header(f, FIXTURE_SPECTATOR, 0, (bt_peer_packet){.kind = BT_PEER_PACKET_UNRELIABLE}, 0);
    const uint8_t disguised[] = {BT_PEER_PACKET_UNRELIABLE * BT_LANES, 0, 0, 0, 0};
    bt_messages_receive(f->members[0].messages, FIXTURE_SPECTATOR, true,
                        (bt_span){disguised, sizeof disguised}, f->now);
    ck_assert_uint_eq(bt_messages_get_poll_deadline(f->members[0].messages), BT_NEVER);
    fixture_free(f);
}

/* Injects a decodable packet with random fields, and sequences small enough to be in the window. */
static void inject_random_packet(message_fixture *f, unsigned from, unsigned to) {
    uint8_t payload[64];
    for (size_t i = 0; i < sizeof payload; i++)
        payload[i] = (uint8_t)random_below(&f->seed, random_chance(&f->seed, 0.8) ? 3 : 256);
    const bool is_out_of_range = random_chance(&f->seed, 0.5);
    inject_packet(
        f, from, to,
        (bt_peer_packet){
            .kind = (bt_peer_packet_kind)random_below(&f->seed, BT_PEER_PACKET_ACK_FULL + 2),
            .lane = random_below(&f->seed, BT_LANES),
            .sequence = random_below(&f->seed, is_out_of_range ? 900 : 3),
            .timestamp = (uint32_t)(is_out_of_range ? random_next(&f->seed) : f->now),
            .fence = random_below(&f->seed, 3),
            .delay = (uint32_t)random_next(&f->seed),
            .cost = (uint32_t)random_next(&f->seed),
            .payload = {payload, random_below(&f->seed, sizeof payload)}});
}

TEST_EACH(random_packets_from_one_peer_do_not_affect_others, 6) {
    message_fixture *f = fixture_new(3, limited_link, (uint64_t)_i);
    f->members[2].is_stalled = true;
    f->members[0].skips_poll = true;
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, MIB);
    for (int step = 0; step < 6000; step++) {
        inject_random_packet(f, 2, 0);
        for (baton_event event; bt_messages_poll(f->members[0].messages, &event, f->now);) continue;
        fixture_step(f);
    }
    ck_assert_uint_eq(f->members[1].message_count, 1);
    fixture_free(f);
}
