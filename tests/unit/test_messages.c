/* Unit tests of bt_messages: addressing, ordering and requests. */
#include "tests/harness.h"
#include "tests/random.h"
#include "tests/unit/message_fixture.h"

/* ---- Addressing ---- */

TEST_EACH(message_arrives_with_all_fields, 2) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    fixture_add_member(f, BT_DEDICATED_INDEX, fast_link);
    f->members[1].skips_poll = true;
    const baton_message message = {.to = fixture_get_player_id(1),
                                   .type = 65535,
                                   .data = "hello",
                                   .size = 5,
                                   .object = 1ULL << 40,
                                   .channel = 3,
                                   .unreliable = _i};
    ck_assert_int_eq(
        bt_messages_send(f->members[BT_DEDICATED_INDEX].messages, &message, 77, NULL, f->now),
        BATON_OK);
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_eq(bt_messages_get_poll_deadline(f->members[1].messages), 0);
    baton_event event;
    ck_assert(bt_messages_poll(f->members[1].messages, &event, f->now));
    ck_assert(event.type == BATON_EVENT_MESSAGE && event.id == 0 && event.tick == 77);
    ck_assert(event.slot == -1 && event.player_id == fixture_get_player_id(BT_DEDICATED_INDEX));
    ck_assert(event.message.to == message.to && event.message.type == message.type);
    ck_assert(event.message.object == message.object && event.message.channel == 3);
    ck_assert(event.message.unreliable == message.unreliable && event.message.size == 5);
    ck_assert_str_eq(event.message.data, "hello");
    ck_assert(!bt_messages_poll(f->members[1].messages, &event, f->now));
    fixture_free(f);
}

TEST(send_to_master_resolves_recipient_at_send_time) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    fixture_send_ok(f, 0, BATON_MASTER, 0, 1);
    fixture_send_ok(f, 1, BATON_MASTER, 0, 1);
    f->roster.master_index = UINT8_MAX;
    fixture_remove_member(f, 2, BATON_LEFT);
    ck_assert_int_eq(fixture_send(f, 1, BATON_MASTER, 0, 1), BATON_NO_SUCH_PLAYER);
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_eq(f->members[0].message_count, 2);
    ck_assert_uint_eq(f->members[1].message_count, 0);
    fixture_free(f);
}

TEST(send_rejects_invalid_arguments_and_states) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    fixture_add_member(f, FIXTURE_SPECTATOR, fast_link);
    const struct {
        baton_message message;
        baton_result result;
    } cases[] = {
        {{.to = fixture_get_player_id(1), .size = 1}, BATON_BAD_ARGUMENT},
        {{.to = fixture_get_player_id(1), .channel = -1}, BATON_BAD_ARGUMENT},
        {{.to = fixture_get_player_id(1), .channel = BATON_CHANNELS}, BATON_BAD_ARGUMENT},
        {{.to = fixture_get_player_id(1), .data = "", .size = MIB + 1}, BATON_TOO_LARGE},
        {{.to = fixture_get_player_id(1),
          .data = "",
          .size = BATON_MAX_UNRELIABLE + 1,
          .unreliable = true},
         BATON_TOO_LARGE},
        {{.to = 0}, BATON_NO_SUCH_PLAYER},
        {{.to = fixture_get_player_id(2)}, BATON_NO_SUCH_PLAYER},
        {{.to = fixture_get_player_id(FIXTURE_SPECTATOR)}, BATON_NO_SUCH_PLAYER},
    };
    bt_messages *messages = f->members[0].messages;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ck_assert_int_eq(bt_messages_send(messages, &cases[i].message, 0, NULL, f->now),
                         cases[i].result);
        ck_assert_int_eq(bt_messages_request(messages, &cases[i].message, 0, 0, NULL, f->now),
                         cases[i].result);
        ck_assert_int_eq(bt_messages_reply(messages, &cases[i].message, 0, 1, f->now),
                         cases[i].result);
    }
    const baton_message to_all = {.to = BATON_EVERYONE};
    ck_assert_int_eq(bt_messages_request(messages, &to_all, 0, 0, NULL, f->now),
                     BATON_BAD_ARGUMENT);
    ck_assert_int_eq(
        bt_messages_reply(messages, &(baton_message){.to = fixture_get_player_id(1)}, 0, 0, f->now),
        BATON_BAD_ARGUMENT);
    ck_assert_int_eq(fixture_send(f, FIXTURE_SPECTATOR, BATON_EVERYONE, 0, 1), BATON_ONLY_WATCHING);
    bt_messages_close(messages, BATON_KICKED);
    ck_assert_int_eq(fixture_send(f, 0, BATON_EVERYONE, 0, 1), BATON_NOT_CONNECTED);
    fixture_free(f);
}

TEST(idle_messages_have_no_deadline_and_allocate_nothing) {
    message_fixture *f = fixture_new(4, fast_link, 1);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 5000);
    fixture_wait_until_acked(f, 1000);
    const size_t allocations = heap_stats.allocations;
    fixture_run(f, 2000);
    ck_assert_uint_eq(heap_stats.allocations, allocations);
    for (unsigned member_index = 0; member_index < 4; member_index++) {
        ck_assert_uint_eq(bt_messages_get_deadline(f->members[member_index].messages), BT_NEVER);
        ck_assert_uint_eq(bt_messages_get_poll_deadline(f->members[member_index].messages),
                          BT_NEVER);
    }
    fixture_free(f);
}

/* ---- Exactly-once, ordered delivery ---- */

TEST(sizes_around_segment_boundary_are_delivered) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    for (size_t segment_count = 1; segment_count <= 2; segment_count++)
        for (size_t size = segment_count * BT_SEGMENT_BYTES - 30;
             size <= segment_count * BT_SEGMENT_BYTES; size++) {
            fixture_send_ok(f, 0, fixture_get_player_id(1), 0, size);
            fixture_send_ok(f, 0, fixture_get_player_id(1), 0, 0);
        }
    fixture_verify_and_free(f, 2000);
}

/* Sends one random message per step between random members. Rejected sends are not counted. */
static void send_random_messages(message_fixture *f, unsigned players, unsigned steps) {
    static const uint32_t sizes[] = {1, 30, 30, 200, 1300, 15000};
    for (unsigned i = 0; i < steps; i++) {
        const uint32_t to = random_below(&f->seed, players + 2);
        const uint32_t bound = sizes[random_below(&f->seed, COUNT_OF(sizes))];
        fixture_send(f, random_below(&f->seed, players),
                     to < players ? fixture_get_player_id(to) : BATON_EVERYONE,
                     (int)random_below(&f->seed, BATON_CHANNELS), random_below(&f->seed, bound));
        fixture_step(f);
    }
}

TEST_EACH(unicast_and_broadcast_stay_ordered_under_heavy_loss, 6) {
    message_fixture *f = fixture_new(5, lossy_link, (uint64_t)_i);
    fixture_add_member(f, FIXTURE_SPECTATOR, lossy_link);
    f->members[1].frame_interval = 0;
    f->members[2].frame_interval = BT_MS(50);
    send_random_messages(f, 5, 3000);
    ck_assert_uint_eq(f->members[0].sequence + f->members[1].sequence + f->members[2].sequence +
                          f->members[3].sequence + f->members[4].sequence,
                      3000);
    fixture_wait_until_acked(f, 40000);
    fixture_verify_and_free(f, 1);
}

TEST_EACH(accepted_messages_are_delivered_despite_allocation_failures, 4) {
    message_fixture *f = fixture_new(4, fast_link, (uint64_t)_i);
    const ptrdiff_t initial_bytes = heap_stats.bytes;
    heap_stats.seed = (uint64_t)_i;
    heap_stats.failure_rate = 0.2;
    send_random_messages(f, 4, 2000);
    fixture_run(f, 500);
    heap_stats.failure_rate = 0;
    ck_assert_uint_gt(f->members[0].message_count, 200);
    fixture_verify_and_free(f, 20000);
    ck_assert_int_lt(heap_stats.bytes, initial_bytes);
}

TEST_EACH(short_messages_are_sent_redundantly_only_on_lossy_path, 2) {
    message_fixture *f = fixture_new(8, (fixture_link){.delay = BT_MS(20), .loss = 0.05 * _i}, 1);
    unsigned late_count = 0;
    for (size_t count = 1; count <= 300; count++) {
        fixture_send_ok(f, 2, BATON_EVERYONE, 0, 64);
        late_count += fixture_wait_for_messages(f, 1, count) > 120;
        fixture_run(f, 50);
    }
    ck_assert_uint_le(late_count, 3); /* of about 30 whose first transmission is lost */
    ck_assert_uint_lt(f->members[2].up.bytes, _i ? 200000 : 50000);
    fixture_verify_and_free(f, 2000);
}

TEST(messages_are_delivered_after_30_second_outage) {
    message_fixture *f = fixture_new(3, limited_link, 1);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, MIB);
    fixture_run(f, 400);
    f->members[0].up.loss = f->members[0].down.loss = 1;
    fixture_send_ok(f, 0, fixture_get_player_id(1), 1, 10);
    fixture_run(f, 30000);
    f->members[0].up.loss = f->members[0].down.loss = 0;
    ck_assert_uint_lt(fixture_wait_for_messages(f, 1, 1), 400);
    fixture_verify_and_free(f, 2000);
}

TEST(acks_delayed_by_stall_do_not_slow_retransmission) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    f->members[1].is_stalled = true;
    fixture_send_ok(f, 0, fixture_get_player_id(1), 0, 10);
    fixture_run(f, 50);
    f->members[1].down.loss = 1;
    fixture_run(f, 4000);
    f->members[1].is_stalled = false;
    fixture_wait_until_acked(f, 100);
    fixture_send_ok(f, 0, fixture_get_player_id(1), 0, 10);
    fixture_run(f, 50);
    f->members[1].down.loss = 0;
    fixture_verify_and_free(f, 700);
}

TEST(new_incarnation_receives_only_messages_sent_after_join) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 50000);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 1);
    fixture_add_member(f, 2, fast_link);
    fixture_add_member(f, 3, fast_link);
    f->members[3].down.loss = 1; /* its roster does not list member 0 yet */
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, 2);
    fixture_run(f, 300);
    f->members[3].down.loss = 0;
    fixture_wait_until_acked(f, 1000);
    const baton_event *events = f->members[0].events;
    ck_assert_uint_eq(f->members[0].event_count, 2);
    ck_assert(events[0].type == BATON_EVENT_UNDELIVERED && events[0].id == 1 &&
              events[0].reason == BATON_REPLACED && events[1].type == BATON_EVENT_MISSED);
    fixture_expect_single_event(f, 2, BATON_EVENT_MISSED, 0, BATON_REPLACED);
    ck_assert(f->members[2].bytes == 2 && f->members[3].bytes == 2);
    fixture_verify_and_free(f, 1);
}

TEST(unreliable_messages_are_delivered_at_most_once) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    static const uint8_t body[BATON_MAX_UNRELIABLE];
    const baton_message message = {
        .to = BATON_EVERYONE, .data = body, .size = sizeof body, .unreliable = true};
    bt_messages *messages = f->members[0].messages;
    f->members[1].down.loss = 0.5;
    for (int i = 0; i < 40; i++)
        ck_assert_int_eq(bt_messages_send(messages, &message, 0, NULL, f->now), BATON_OK);
    fixture_add_member(f, 2, fast_link);
    fixture_run(f, 2000);
    ck_assert_uint_eq(f->members[0].event_count, 40 + 1); /* MISSED for the rejoin */
    ck_assert(f->members[1].event_count > 10 && f->members[1].event_count < 30);
    ck_assert_uint_eq(f->members[2].event_count, 0);

    baton_result result;
    while ((result = bt_messages_send(messages, &message, 0, NULL, f->now)) == BATON_OK) continue;
    ck_assert_int_eq(result, BATON_QUEUE_FULL);
    bt_outgoing_peer_packet peer_packet;
    ck_assert_msg(!bt_messages_next_packet(messages, &peer_packet, f->now + BT_MS(1000)),
                  "an unreliable message was sent after its 1000 ms timeout");
    fixture_free(f);
}

/* ---- Requests ---- */

static uint32_t send_request(message_fixture *f, unsigned from, uint32_t to, uint32_t timeout_ms) {
    uint32_t id = 0;
    const baton_message request = {.to = to, .type = 7};
    ck_assert_int_eq(
        bt_messages_request(f->members[from].messages, &request, 0, timeout_ms, &id, f->now),
        BATON_OK);
    return id;
}

static void send_reply(message_fixture *f, unsigned from, unsigned to, uint32_t request_id,
                       uint16_t type) {
    const baton_message reply = {.to = fixture_get_player_id(to), .type = type};
    ck_assert_int_eq(bt_messages_reply(f->members[from].messages, &reply, 0, request_id, f->now),
                     BATON_OK);
}

TEST(reply_is_accepted_once_and_only_from_request_recipient) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    send_request(f, 1, BATON_MASTER, 0);
    const uint32_t second = send_request(f, 1, BATON_MASTER, 0);
    fixture_wait_until_acked(f, 1000);
    const uint32_t correlation_id = f->members[0].events[1].id;
    send_reply(f, 2, 1, correlation_id, 1);
    fixture_wait_until_acked(f, 1000);
    send_reply(f, 0, 1, correlation_id, 2);
    send_reply(f, 0, 1, correlation_id, 3);
    fixture_wait_until_acked(f, 1000);
    const baton_event *reply = fixture_expect_single_event(f, 1, BATON_EVENT_REPLY, 0, BATON_OK);
    ck_assert(reply->id == second && reply->message.type == 2);
    fixture_free(f);
}

TEST(master_request_to_itself_gets_reply) {
    message_fixture *f = fixture_new(1, fast_link, 1);
    const uint32_t id = send_request(f, 0, BATON_MASTER, 0);
    fixture_run(f, 20);
    send_reply(f, 0, 0, fixture_expect_single_event(f, 0, BATON_EVENT_MESSAGE, 0, BATON_OK)->id, 1);
    f->members[0].event_count = 0;
    fixture_run(f, 20);
    ck_assert_uint_eq(fixture_expect_single_event(f, 0, BATON_EVENT_REPLY, 0, BATON_OK)->id, id);
    fixture_free(f);
}

TEST(request_fails_on_timeout_or_when_recipient_leaves) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    const uint32_t long_timeout_id = send_request(f, 0, fixture_get_player_id(1), 10000),
                   short_timeout_id = send_request(f, 0, fixture_get_player_id(1), 200);
    ck_assert_uint_eq(bt_messages_get_poll_deadline(f->members[0].messages), f->now + BT_MS(200));
    fixture_run(f, 220);
    send_reply(f, 1, 0, f->members[1].events[1].id, 1);
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_eq(fixture_expect_single_event(f, 0, BATON_EVENT_REPLY, 1, BATON_NO_REPLY)->id,
                      short_timeout_id);
    f->members[0].event_count = 0;
    fixture_remove_member(f, 1, BATON_KICKED);
    fixture_run(f, 20);
    ck_assert_uint_eq(fixture_expect_single_event(f, 0, BATON_EVENT_REPLY, 1, BATON_KICKED)->id,
                      long_timeout_id);
    fixture_free(f);
}

TEST(reply_to_previous_incarnation_is_dropped) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    send_request(f, 1, fixture_get_player_id(0), 0);
    fixture_wait_until_acked(f, 1000);
    fixture_add_member(f, 1, fast_link);
    send_request(f, 1, fixture_get_player_id(0), 0);
    send_reply(f, 0, 1, f->members[0].events[0].id, 1);
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_eq(f->members[1].event_count, 0);
    fixture_free(f);
}

TEST(request_returns_queue_full_at_1024_pending) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    for (int i = 0; i < 1024; i++) send_request(f, 0, fixture_get_player_id(1), 0);
    ck_assert_int_eq(bt_messages_request(f->members[0].messages,
                                         &(baton_message){.to = fixture_get_player_id(1)}, 0, 0,
                                         NULL, f->now),
                     BATON_QUEUE_FULL);
    fixture_free(f);
}
