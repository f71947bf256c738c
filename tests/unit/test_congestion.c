/* Unit tests of bt_messages: uplink sharing and congestion control. */
#include "tests/harness.h"
#include "tests/unit/message_fixture.h"

/* Member 0 sends `count` messages of 1 MiB. Returns the milliseconds until member 1 has them. */
static unsigned run_stream(message_fixture *f, uint32_t to, size_t count) {
    const bt_time start_time = f->now;
    for (size_t sent = 0; f->members[1].message_count < count; fixture_step(f)) {
        const bool is_send_time = (f->now - start_time) % BT_MS(100) == 0;
        while (is_send_time && sent < count && fixture_send(f, 0, to, 0, MIB) == BATON_OK) sent++;
        if (f->now - start_time == BT_MS(1000)) f->delay_count = 0;
        if (f->now - start_time > BT_MS(60000))
            ck_abort_msg("run_stream timed out after 60 s with count = %zu", count);
    }
    return (unsigned)((f->now - start_time) / 1000);
}

/* ---- Sharing the uplink ---- */

TEST_EACH(broadcast_is_uploaded_once_despite_differing_latencies, 3) {
    message_fixture *f = fixture_new(16, (fixture_link){.delay = BT_MS(10)}, (uint64_t)_i);
    f->members[0].up.bits_per_second = 10 * MBIT;
    for (unsigned member_index = 1; member_index < 16; member_index++)
        f->members[member_index].up.delay += BT_MS(4 * member_index * (unsigned)_i);
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, MIB);
    fixture_wait_until_acked(f, 2000);
    ck_assert_uint_lt(f->members[0].up.bytes, MIB * 11 / 10);
    fixture_verify_and_free(f, 1);
}

TEST(interleaved_unicasts_stay_private_and_do_not_duplicate_broadcasts) {
    message_fixture *f = fixture_new(16, fast_link, 1);
    for (int frame = 0; frame < 100; frame++) {
        for (unsigned member_index = 2; member_index < 16; member_index++)
            fixture_send_ok(f, 0, fixture_get_player_id(member_index), 0, 100);
        fixture_send_ok(f, 0, BATON_EVERYONE, 0, 1000);
        fixture_run(f, 17);
    }
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_lt(f->members[1].segment_bytes, 105000);
    ck_assert_uint_lt(f->members[0].up.bytes, 600000); /* a third of one copy per recipient */
    fixture_verify_and_free(f, 1);
}

TEST(retransmission_goes_only_to_recipient_that_lost_segment) {
    message_fixture *f = fixture_new(3, fast_link, 1);
    f->members[2].down.loss = 0.2;
    fixture_send_ok(f, 0, BATON_EVERYONE, 0, MIB);
    fixture_wait_until_acked(f, 10000);
    ck_assert_uint_lt(f->members[1].segment_bytes, MIB * 102 / 100);
    fixture_verify_and_free(f, 1);
}

TEST(short_messages_share_segments) {
    message_fixture *f = fixture_new(2, fast_link, 1);
    for (int i = 0; i < 10000; i++) fixture_send_ok(f, 0, fixture_get_player_id(1), 0, 0);
    fixture_wait_until_acked(f, 1000);
    ck_assert_uint_lt(f->members[0].up.bytes, 80000);
    fixture_verify_and_free(f, 1);
}

TEST_EACH(bulk_transfer_does_not_delay_other_channel, 2) {
    message_fixture *f = fixture_new(3, limited_link, 1);
    for (int i = 0; i < 4; i++)
        fixture_send_ok(f, 0, _i ? BATON_EVERYONE : fixture_get_player_id(1), 0, MIB);
    while (fixture_send(f, 0, fixture_get_player_id(1), 0, 5000) == BATON_OK) continue;
    fixture_run(f, 900);
    fixture_send_ok(f, 0, fixture_get_player_id(1), 1, 20);
    const bt_time sent_at = f->now;
    while (f->members[1].received[0][1] == 0) fixture_step(f);
    ck_assert_uint_lt(f->now - sent_at, BT_MS(40 + 3 * 17));
    fixture_verify_and_free(f, 10000);
}

TEST(busy_channels_get_equal_bandwidth) {
    message_fixture *f = fixture_new(2, limited_link, 1);
    for (int channel = 0; channel < BATON_CHANNELS; channel++)
        for (int i = 0; i < 100; i++)
            fixture_send_ok(f, 0, fixture_get_player_id(1), channel, 10000);
    fixture_wait_for_messages(f, 1, 200);
    for (int channel = 0; channel < BATON_CHANNELS; channel++)
        ck_assert_uint_ge(f->members[1].received[0][channel], 48);
    fixture_verify_and_free(f, 10000);
}

/* ---- Congestion ---- */

TEST_EACH(stream_fills_link_with_queueing_delay_under_one_frame, 8) {
    message_fixture *f = fixture_new(_i & 4 ? 8 : 2, limited_link, (uint64_t)_i);
    if (_i & 1) f->members[0].frame_interval = 0;
    if (_i & 2) f->members[1].frame_interval = 0;
    const unsigned elapsed_ms = run_stream(f, BATON_EVERYONE, 8);
    ck_assert_uint_lt(elapsed_ms, 8ULL * MIB * 8 * 1000 / (10 * MBIT) * 10 / 8);
    ck_assert_uint_lt(fixture_get_delay_p99(f), 16667);
    fixture_verify_and_free(f, 1000);
}

TEST(rate_is_reduced_on_path_with_shallow_buffer) {
    message_fixture *f = fixture_new(2, (fixture_link){.delay = BT_MS(20)}, 1);
    f->members[0].frame_interval = 0;
    f->members[1].down = limited_link;
    f->members[1].down.queue_limit = BT_MS(3);
    ck_assert_uint_lt(run_stream(f, fixture_get_player_id(1), 8), 11000);
    ck_assert_uint_lt(f->members[0].up.bytes, 8 * MIB * 125 / 100);
    fixture_verify_and_free(f, 1000);
}

TEST_EACH(random_loss_is_not_treated_as_congestion, 4) {
    message_fixture *f = fixture_new(2, lossy_link, (uint64_t)_i);
    ck_assert_uint_lt(run_stream(f, fixture_get_player_id(1), 1), 10000);
    fixture_verify_and_free(f, 5000);
}

TEST(rate_tracks_bandwidth_decrease_and_increase) {
    message_fixture *f = fixture_new(2, limited_link, 1);
    run_stream(f, fixture_get_player_id(1), 2);
    f->members[1].down.bits_per_second = 2 * MBIT;
    run_stream(f, fixture_get_player_id(1), 2 + 1);
    fixture_wait_until_acked(f, 10000);
    f->members[1].message_count = 0;
    ck_assert_uint_lt(run_stream(f, fixture_get_player_id(1), 1), 6000);
    ck_assert_uint_lt(fixture_get_delay_p99(f), BT_MS(40));
    f->members[1].down.bits_per_second = 10 * MBIT;
    f->members[1].message_count = 0;
    ck_assert_uint_lt(run_stream(f, fixture_get_player_id(1), 8), 12000);
    fixture_verify_and_free(f, 1000);
}

TEST(brief_recipient_stalls_do_not_reduce_rate) {
    message_fixture *f = fixture_new(2, limited_link, 1);
    for (int i = 0; i < 4; i++) fixture_send_ok(f, 0, fixture_get_player_id(1), 0, MIB);
    for (int i = 0; i < 10; i++) {
        fixture_run(f, 420);
        f->members[1].is_stalled = true;
        fixture_run(f, 80);
        f->members[1].is_stalled = false;
    }
    fixture_verify_and_free(f, 500);
}

TEST_EACH(stalled_or_slow_member_does_not_delay_others, 3) {
    message_fixture *f = fixture_new(3, limited_link, 1);
    f->members[2].is_stalled = _i == 0;
    f->members[2].skips_poll = _i == 1;
    if (_i == 2) f->members[2].down.bits_per_second = MBIT / 2;
    ck_assert_uint_lt(run_stream(f, BATON_EVERYONE, 4), 4400);
    f->members[2].is_stalled = f->members[2].skips_poll = false;
    fixture_verify_and_free(f, 150000);
}
