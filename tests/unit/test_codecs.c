/* Property tests of the byte writer, the frame, input report and control codecs, and the control
 * stream. */
#include "common/netchan/control_stream.h"
#include "common/wire/control.h"
#include "common/wire/input_report.h"
#include "tests/harness.h"
#include "tests/random.h"

TEST(writer_encodes_little_endian_and_reader_round_trips) {
    uint8_t buffer[32];
    baton_writer w = baton_writer_on(buffer, sizeof buffer);
    baton_write_i16(&w, -2);
    baton_write_f32(&w, 1.5F);
    baton_write_varint(&w, 300);
    baton_write_text(&w, "hi");
    ck_assert_uint_eq(w.size, 11);
    ck_assert_mem_eq(buffer, "\xFE\xFF\x00\x00\xC0\x3F\xAC\x02\x02hi", w.size);

    char text[3];
    baton_reader r = baton_reader_on(buffer, w.size);
    ck_assert_int_eq(baton_read_i16(&r), -2);
    ck_assert_float_eq(baton_read_f32(&r), 1.5F);
    ck_assert_uint_eq(baton_read_varint(&r), 300);
    baton_read_text(&r, text, sizeof text);
    ck_assert_str_eq(text, "hi");
    ck_assert(!r.failed && r.left == 0);
}

TEST(overflow_sets_sticky_failed_flag) {
    uint8_t buffer[3] = {1, 2, 3};
    baton_writer w = baton_writer_on(buffer, sizeof buffer);
    baton_write_u32(&w, 0);
    baton_write_u8(&w, 0);
    ck_assert(w.failed && w.size == 0 && buffer[0] == 1);
    baton_reader r = baton_reader_on(buffer, sizeof buffer);
    ck_assert_uint_eq(baton_read_u32(&r), 0);
    ck_assert_uint_eq(baton_read_u8(&r), 0);
    ck_assert(r.failed);
}

TEST(reader_rejects_long_text_embedded_nul_and_varint_overflow) {
    char text[3];
    baton_reader r = baton_reader_on("\x03xyz", 4);
    baton_read_text(&r, text, sizeof text);
    ck_assert(r.failed && !text[0]);
    r = baton_reader_on("\x02x\0", 3);
    baton_read_text(&r, text, sizeof text);
    ck_assert(r.failed);
    r = baton_reader_on("\xFF\xFF\xFF\xFF\x10", 5);
    ck_assert(baton_read_varint(&r) == 0 && r.failed);
}

/* Prefers small values, so that lengths and counts are often valid. */
static void fill_small_values(uint64_t *seed, uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)random_below(seed, random_chance(seed, 0.8) ? 3 : 256);
}

typedef bool recode_fn(bt_span in, baton_writer *out);

static bool recode_frame(bt_span in, baton_writer *out) {
    baton_reader r = baton_reader_on(in.data, in.size);
    bt_frame frame;
    return bt_frame_read(&r, &frame) && bt_frame_write(out, &frame);
}

static bool recode_report(bt_span in, baton_writer *out) {
    bt_input_report report;
    if (!bt_input_report_read(in, &report)) return false;
    bt_input_report_write(out, &report);
    return true;
}

static bool recode_control(bt_span in, baton_writer *out) {
    bt_control message;
    if (!bt_control_read(in, &message)) return false;
    bt_control_write(out, &message);
    return true;
}

TEST_EACH(codecs_reencode_any_accepted_input_stably, 3) {
    static recode_fn *const codecs[] = {recode_frame, recode_report, recode_control};
    uint64_t seed = 3;
    size_t accepted_count = 0;
    for (int run = 0; run < 30000; run++) {
        uint8_t input[96];
        uint8_t first_encoding[BT_CONTROL_MAX_BYTES];
        uint8_t second_encoding[BT_CONTROL_MAX_BYTES];
        fill_small_values(&seed, input, sizeof input);
        input[0] = (uint8_t)(1 + random_below(&seed, BT_FRAME_TYPES));
        input[1] = (uint8_t)random_below(&seed, 40);
        baton_writer first = baton_writer_on(first_encoding, sizeof first_encoding);
        baton_writer second = baton_writer_on(second_encoding, sizeof second_encoding);
        if (!codecs[_i]((bt_span){input, random_below(&seed, sizeof input)}, &first)) continue;
        accepted_count++;
        if (!codecs[_i]((bt_span){first_encoding, first.size}, &second) ||
            first.size != second.size || memcmp(first_encoding, second_encoding, first.size) != 0)
            ck_abort_msg("encodings differ in run %d", run);
    }
    ck_assert_uint_gt(accepted_count, 1000);
}

TEST(frame_read_skips_unknown_types) {
    const uint8_t body[] = {100, 3, 9, 9, 9, BT_FRAME_PING, 5, 7, 0, 0, 0, 9, 128 + 100, 1};
    baton_reader r = baton_reader_on(body, sizeof body);
    bt_frame frame;
    ck_assert(bt_frame_read(&r, &frame));
    ck_assert(frame.type == BT_FRAME_PING && frame.ping.timestamp_us == 7);
    ck_assert(!bt_frame_read(&r, &frame) && !r.failed);
}

TEST(largest_frames_report_and_roster_fit_their_limits) {
    static const uint8_t data[BT_LAYOUT_MAX_BYTES];
    uint8_t buffer[BT_CONTROL_MAX_BYTES];
    bt_frame frames[] = {
        {BT_FRAME_STATE, .state = {.last_known_player_id = UINT32_MAX,
                                   BT_SLOTS,
                                   .data = {data, BT_STATE_MAX_BYTES}}},
        {BT_FRAME_PEER_PACKET,
         .peer_packet = {.incarnation = UINT32_MAX, .data = {data, BT_PEER_PACKET_MAX_BYTES}}}};
    memset(&frames[1].peer_packet.to, UINT8_MAX, sizeof(bt_member_mask));
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        baton_writer w = baton_writer_on(buffer, BT_BODY_MAX_BYTES);
        ck_assert(bt_frame_write(&w, &frames[i]));
    }

    bt_input_report report = {
        .tick = UINT32_MAX, .base_sequence = UINT32_MAX, .count = BT_INPUT_REPORT_MAX_EVENTS};
    memset(&report.key_state, 1, sizeof report.key_state);
    memset(&report.analog, 1, sizeof report.analog);
    for (size_t i = 0; i < report.count; i++)
        report.events[i] = (bt_key_event){.key = BT_FIRST_BUTTON, .view = {true, true, 1, 1, 1, 1}};
    report.view = report.events[0].view;
    report.change_count = BT_INPUT_REPORT_MAX_CHANGES;
    baton_writer w = baton_writer_on(buffer, BT_INPUT_REPORT_MAX_BYTES);
    bt_input_report_write(&w, &report);
    ck_assert(!w.failed);

    bt_control message = {.type = BT_CONTROL_ROSTER};
    memset(message.roster_update.roster.departures, 0x7F,
           sizeof message.roster_update.roster.departures);
    for (size_t member_index = 0; member_index < BT_MAX_MEMBERS; member_index++) {
        message.roster_update.roster.members[member_index] =
            (bt_roster_entry){.player_id = UINT32_MAX, .incarnation = UINT32_MAX};
        memset(message.roster_update.roster.members[member_index].name, 'x', BT_NAME_MAX_BYTES);
    }
    w = baton_writer_on(buffer, sizeof buffer);
    bt_control_write(&w, &message);
    ck_assert(!w.failed);
}

static void transfer_with_loss(bt_control_stream *sender, bt_control_stream *receiver,
                               uint64_t *seed, bt_time now) {
    enum { MAX_DATA_BYTES = 1184 };
    for (bt_frame frame;
         bt_control_stream_pop_ack(sender, &frame) ||
         bt_control_stream_next_frame(sender, &frame, MAX_DATA_BYTES, BT_MS(30), now);)
        for (uint32_t copies = random_below(seed, 3); copies > 0; copies--)
            bt_control_stream_receive(receiver, &frame);
}

TEST(control_stream_retransmits_only_gaps_and_before_timeout) {
    enum { SEGMENT_BYTES = 1000, SEGMENT_COUNT = 10, LOST_MASK = 1 << 2 | 1 << 6 };
    static const uint8_t message[(size_t)SEGMENT_COUNT * SEGMENT_BYTES - sizeof(uint16_t)];
    bt_control_stream sender = {0}, receiver = {0};
    bt_frame frame;
    ck_assert(bt_control_stream_push(&sender, (bt_span){message, sizeof message}));
    for (int i = 0; bt_control_stream_next_frame(&sender, &frame, SEGMENT_BYTES, BT_MS(30), 1); i++)
        if (!(LOST_MASK >> i & 1)) bt_control_stream_receive(&receiver, &frame);

    unsigned resent_mask = 0;
    ck_assert(bt_control_stream_pop_ack(&receiver, &frame));
    bt_control_stream_receive(&sender, &frame);
    while (bt_control_stream_next_frame(&sender, &frame, SEGMENT_BYTES, BT_MS(30), 2)) {
        resent_mask |= 1U << frame.stream.offset / SEGMENT_BYTES;
        bt_control_stream_receive(&receiver, &frame);
    }
    ck_assert_uint_eq(resent_mask, LOST_MASK);
    ck_assert_uint_eq(receiver.in.size, (size_t)SEGMENT_COUNT * SEGMENT_BYTES);
    bt_control_stream_clear(&sender);
    bt_control_stream_clear(&receiver);
}

TEST(control_stream_keeps_order_under_loss_duplication_and_offset_wrap) {
    enum { MESSAGE_COUNT = 300 };
    bt_control_stream sender = {.out.offset = UINT32_MAX - 5000};
    bt_control_stream receiver = {.in.offset = UINT32_MAX - 5000};
    uint8_t message[BT_CONTROL_MAX_BYTES];
    uint64_t seed = 4;
    size_t pushed_count = 0;
    size_t read_count = 0;
    for (bt_time now = 1; read_count < MESSAGE_COUNT && now < BT_MS(600000); now += BT_MS(10)) {
        memset(message, (int)pushed_count, sizeof message);
        if (pushed_count < MESSAGE_COUNT &&
            bt_control_stream_push(&sender, (bt_span){message, 1 + pushed_count * 17}))
            pushed_count++;
        transfer_with_loss(&sender, &receiver, &seed, now);
        transfer_with_loss(&receiver, &sender, &seed, now);
        size_t offset = 0;
        for (bt_span received; bt_control_stream_peek(&receiver, &offset, &received);
             read_count++) {
            memset(message, (int)read_count, sizeof message);
            ck_assert(received.size == 1 + read_count * 17 &&
                      memcmp(received.data, message, received.size) == 0);
        }
        bt_control_stream_consume(&receiver, offset);
    }
    ck_assert_uint_eq(read_count, MESSAGE_COUNT);
    bt_control_stream_clear(&sender);
    bt_control_stream_clear(&receiver);
}
