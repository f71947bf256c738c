/* Golden bytes for every packet, frame, control message and peer packet of protocol version 2,
 * written field by field from the specification. A failure means a wire format change that would
 * break shipped games. */
#include "client/core/messages/peer_packet.h"
#include "common/wire/control.h"
#include "common/wire/discovery.h"
#include "common/wire/frame.h"
#include "common/wire/input_report.h"
#include "common/wire/packet.h"
#include "tests/harness.h"

#include <sodium.h>

#define BYTES(text) ((const uint8_t *)(text))
#define SPAN(text)                                                                                 \
    { BYTES(text), sizeof(text) - 1 }

#define KEY16 "0123456789abcdef"
#define KEY32 KEY16 KEY16
#define HEX16 " 30313233343536373839616263646566 "
#define HEX32 HEX16 HEX16
#define ZEROS13 "00000000000000000000000000"

static uint8_t written[BT_CONTROL_MAX_BYTES];

static bt_span decode_hex(const char *hex) {
    static uint8_t bytes[sizeof written];
    size_t size;
    ck_assert_int_eq(sodium_hex2bin(bytes, sizeof bytes, hex, strlen(hex), " ", &size, NULL), 0);
    return (bt_span){bytes, size};
}

static void expect_written(size_t size, const char *hex) {
    const bt_span expected = decode_hex(hex);
    ck_assert_uint_eq(size, expected.size);
    ck_assert_mem_eq(written, expected.data, size);
}

/* Each test encodes a value, then decodes the golden bytes and encodes the result again. */

/* clang-format off */
static const struct { bt_packet value; const char *hex; } packets[] = {
    {{BT_PACKET_HANDSHAKE_INIT, 2, BYTES(KEY32), .cookie = BYTES(KEY16)},
     "01 02" HEX32 HEX16 ZEROS13 ZEROS13 ZEROS13 ZEROS13 ZEROS13 ZEROS13},
    {{BT_PACKET_COOKIE_REPLY, .ephemeral = BYTES(KEY32), .cookie = BYTES(KEY16)}, "02 3031323334353637" HEX16},
    {{BT_PACKET_HANDSHAKE_RESPONSE, .reply = BYTES(KEY32 KEY32 KEY32 "wxyz")}, "03" HEX32 HEX32 HEX32 "7778797a"},
    {{BT_PACKET_DATA, .session_id = 0x01020304, .counter = 5}, "04 04030201 05000000"},
    {{BT_PACKET_LOW_PRIORITY_DATA, .session_id = 0x01020304, .counter = 5}, "05 04030201 05000000"},
    {{BT_PACKET_RELAY_DATA, .counter = 0x2345}, "a3 45"},
    {{BT_PACKET_HANDSHAKE_REJECT, .ephemeral = BYTES(KEY32), .reason = BATON_RATE_LIMITED}, "06 3031323334353637 0d"},
    {{BT_PACKET_UNKNOWN_SESSION, .session_id = 0x01020304}, "07 04030201"}};

static const struct { bt_frame value; const char *hex; } frames[] = {
    {{BT_FRAME_ACK, .ack = {2, 0x01020304, 3, 300, true, .states = {0x7FFFFFFD, true}}}, "01 0a 02 04030201 03 ac02 01 05"},
    {{BT_FRAME_MASTER_ACK, .master_ack = {2, 0x01020304, 3, 0x8001, KEY16, {0x7FFFFFFF}}}, "02 19 02 04030201 03 0180" HEX16 "00"},
    {{BT_FRAME_STATE, .state = {2, 0, 0x01020304, .data = SPAN("ab")}}, "03 08 02 00 04030201 6162"},
    {{BT_FRAME_STATE, .state = {2, 5, 0x01020304, 300, 2, {0x8007, 0}, SPAN("ab")}},
     "03 0d 02 c5 0403 ac02 02 0780 0000 6162"},
    {{BT_FRAME_STATE, .state = {2, 5, 0x01020304, .data = SPAN("ab"), SPAN("\4\1c")}}, "03 0b 02 45 0403 80 03 040163 6162"},
    {{BT_FRAME_FRAGMENT, .fragment = {300, 4, 2, 1, SPAN("ab")}}, "0f 08 ac02 0400 02 01 6162"},
    {{BT_FRAME_TIMESTAMP, .timestamp = {0x0102}}, "10 02 0201"},
    {{BT_FRAME_TIMESTAMP, .timestamp = {0x0102, 3}}, "10 03 0201 03"},
    {{BT_FRAME_FEEDBACK, .feedback = {300, 15, 3, true}}, "11 05 ac02 0f 03 01"},
    {{BT_FRAME_INPUT_REPORT, .input_report = {300, true, 15, 4, SPAN("ab")}}, "04 06 ac02 8f 04 6162"},
    {{BT_FRAME_LATENCIES, .latencies = {{0, 300, 9}}}, "12 05 03 00 ac02 09"},
    {{BT_FRAME_INPUT_ACK, .input_ack = {15, 300, {2, 9, 1, 4}}}, "05 07 0f ac02 02 09 01 04"},
    {{BT_FRAME_STREAM, .stream = {0x01020304, SPAN("ab")}}, "06 06 04030201 6162"},
    {{BT_FRAME_STREAM_ACK, .stream_ack.offset = 0x01020304}, "07 04 04030201"},
    {{BT_FRAME_STREAM_ACK, .stream_ack = {1, 2, {{2, 3}, {4, 0x0105}}}},
     "07 0d 01000000 02 0200 0300 0400 0501"},
    {{BT_FRAME_PING, .ping.timestamp_us = 0x01020304}, "08 04 04030201"},
    {{BT_FRAME_PONG, .ping = {0x01020304, 300, 4}}, "09 07 04030201 ac02 04"},
    {{BT_FRAME_PATH_CHALLENGE, .challenge = 0x0102030405060708}, "0a 08 0807060504030201"},
    {{BT_FRAME_PATH_RESPONSE, .challenge = 0x0102030405060708}, "0b 08 0807060504030201"},
    {{BT_FRAME_PEER_PACKET, .peer_packet = {0, 300, {{1, 0, 2}}, SPAN("ab")}}, "0c 09 00 ac02 03 010002 6162"},
    {{BT_FRAME_PEER_PACKET, .peer_packet = {1, 4, .data = SPAN("ab"), true}}, "0c 05 81 04 00 6162"},
    {{BT_FRAME_SIZE_REPORT, .size_report = {1232, true, false, true}}, "0e 03 d004 05"},
    {{BT_FRAME_PEER_ACK, .peer_packet = {80, 4, .data = SPAN("ab")}}, "0d 05 50 04 00 6162"}};

#define SETTINGS {"g", 2, 16, 64, 240, 32, 70, 31, 1, 500, 1000, .can_lead = true, .fill_virtual = true, \
                  .late_join = true, .predicted = true}
#define SETTINGS_HEX " 0167 02 10 40 f0 20 4600 1f00 01000000 f4010000 e8030000 4d 00 "
#define LISTING {"r", 300, 2, {{"A", "g", 1, 16, .playing = true}, {"B", "h", 2, 3, .needs_password = true}}}
#define LISTING_HEX " 0172 ac02 02 0141 0167 01 10 01 00 0142 0168 02 03 02 00 "

static const struct { bt_control value; const char *hex; } messages[] = {
    {{BT_CONTROL_JOIN_REQUEST, .join_request = {BT_JOIN_REJOIN, "A", "g", "n", true, {0x0102030405060708, 300, KEY16},
                                  9, 3, 4, 5, SPAN(KEY32), SPAN(KEY16), .token = SPAN("t")}},
     "01 04 0141 0167 016e 01 0807060504030201 ac02" HEX16 "0900000000000000 03 04 05000000"
     "20" HEX32 "10" HEX16 "0174 00"},
    {{BT_CONTROL_JOIN_REQUEST, .join_request = {BT_JOIN_HOST, "A", .ticket.secret = KEY16, .settings = SETTINGS,
                                  SPAN("ab"), SPAN(KEY32)}},
     "01 00 0141 00 00 00 0000000000000000 00" HEX16 "0000000000000000 00 00 00000000 00 00 00 00"
     SETTINGS_HEX "026162 20" HEX32},
    {{BT_CONTROL_JOIN_ACCEPT, .join_accept = {0x0102030405060708, 300, 17, "A", "h", 24816, SETTINGS, SPAN("ab")}},
     "02 0807060504030201 ac02 11 0141 0168 f060" SETTINGS_HEX "026162 00"},
    {{BT_CONTROL_CLOSED, .closed = {BATON_LAYOUT_DIFFERS, "w", SPAN("ab")}}, "03 19 0177 026162"},
    {{BT_CONTROL_ROSTER,
      .roster_update = {{1, 3, 4, 300, 2, .paused = true,
                .members = {[2] = {7, 8, true, false, true, "n"}, [80] = {9, 10, .interrupted = true}},
                .departures = {{6, BATON_KICKED}}, 13}, 11, 0, {12, 5}, 6, 7, {8, 9}}},
     "04 01 03 04 ac02 02 02  02 02 07 08 05 016e 00 50 09 0a 02 00 00  01 06 1c 08010d 00"
     "0b 0c 05000000 020106 030107 040108 050109 00"},
    {{BT_CONTROL_ROSTER, .roster_update = {{1, 2, 1, .master_index = BT_NO_MEMBER}, .waited_ms = 300}},
     "04 01 02 01 00 ff 00  00  00 00  00 00 00000000 0102ac02 00"},
    {{BT_CONTROL_KEYFRAME, .keyframe = {300, 3, 0x01020304, 4, SPAN("ab")}},
     "05 ac02 03 04030201 04 026162"},
    {{BT_CONTROL_TOKEN, .token = {17, 300, SPAN("t"), true}}, "06 11 ac02 0174 01"},
    {{BT_CONTROL_COMMAND, .command = {300, BT_COMMAND_KICK, 3, 4, "w", {5, 6}}}, "07 ac02 06 03 04 0177 05 06000000"},
    {{.type = BT_CONTROL_STATE_REQUEST}, "10"},
    {{BT_CONTROL_JOINS_SEEN, .joins_seen = {300, 2}}, "11 ac02 02"},
    {{BT_CONTROL_VIRTUAL_INPUT, .virtual_input = SPAN("ab")}, "12 026162"},
    {{BT_CONTROL_PRIVATE_ROWS, .private_rows = SPAN("ab")}, "13 026162"},
    {{BT_CONTROL_JOIN_REQUEST, .join_request = {BT_JOIN_RESUME, "A", .ticket.secret = KEY16, .state_age_ms = 300,
                                  SPAN("r"), SPAN("ab")}},
     "01 03 0141 00 00 00 0000000000000000 00" HEX16 "0000000000000000 00 00 00000000 00 00 00 08 02ac02 09 0172 0a 026162 00"},
    {{BT_CONTROL_JOIN_ACCEPT, .join_accept = {1, 2, 3, "A", .settings = {"g", 1, 2, 0, 60, 0, 70, 31, 0, 500, 1000, .state_rate = 20,
                                  .private_bytes = 300, .quick_match = true, .match_key = "k"}, .lan_port = 300, KEY16}},
     "02 0100000000000000 02 03 0141 00 0000  0167 01 02 00 3c 00 4600 1f00 00000000 f4010000 e8030000 00"
     "01 0114 02 02ac02 10 0101 11 016b 00  00  01 02ac02 02 10" HEX16 "00"},
    {{BT_CONTROL_REFUSED, .refused = BATON_NOT_MASTER}, "08 27"},
    {{BT_CONTROL_LIST_REQUEST, .list_request = {"g", 300}}, "09 0167 ac02"},
    {{BT_CONTROL_LIST_REQUEST, .list_request = {"g", 0, {4, "k\0v"}}}, "09 0167 00 04 6b007600"},
    {{BT_CONTROL_PROPERTIES, .property_update = {2, 300, {4, "k\0v"}}}, "14 02 ac02 04 6b007600"},
    {{BT_CONTROL_ACCOUNT, .account = {17, 300, "a"}}, "15 11 ac02 0161"},
    {{BT_CONTROL_COMMAND, .command = {1, BT_COMMAND_SET_PROPERTY, .text = "v", .key = "k"}}, "07 01 0b 00 00 0176 00 00000000 016b"},
    {{BT_CONTROL_JOIN_REQUEST, .join_request = {BT_JOIN_MATCH, "A", .ticket.secret = KEY16, .auth_token = SPAN("t"),
                                  .player_properties = {4, "p\0v"}, .settings = SETTINGS, .room_properties = {4, "r\0v"}}},
     "01 05 0141 00 00 00 0000000000000000 00" HEX16 "0000000000000000 00 00 00000000 00 00 00"
     "10 0174 11 04 70007600 12 04 72007600 00" SETTINGS_HEX "00 00"},
    {{BT_CONTROL_REDIRECT, .redirect = {{1, {{.ip = {0xFD, [15] = 1}, .port = 24816}}, "w"}, 300}},
     "18 01 fd000000000000000000000000000001 f060 0177 00 ac02"},
    {{BT_CONTROL_FALLBACKS, .fallbacks = {2, {{.websocket_url = "a"}, {.websocket_url = "b"}}}}, "19 02 00 0161 00 00 0162 00"},
    {{BT_CONTROL_CHECKPOINT, .checkpoint = SPAN("ab")}, "1a 026162"},
    {{BT_CONTROL_JOIN_REQUEST, .join_request = {BT_JOIN_RESUME, "A", .ticket.secret = KEY16, .redirect_context = 300,
                                  .checkpoint = SPAN("ab")}},
     "01 03 0141 00 00 00 0000000000000000 00" HEX16 "0000000000000000 00 00 00000000 00 00 00 18 02ac02 19 026162 00"},
    {{BT_CONTROL_LISTING, .listing = LISTING}, "0a" LISTING_HEX}};

static const struct { bt_peer_packet value; const char *hex; } peer_packets[] = {
    {{BT_PEER_PACKET_SEGMENT, 7, 1, 2, .payload = SPAN("ab")}, "07 01000000 02000000 6162"},
    {{BT_PEER_PACKET_FENCED_SEGMENT, 2, 1, 2, 3, .payload = SPAN("ab")}, "0a 01000000 02000000 03000000 6162"},
    {{BT_PEER_PACKET_UNRELIABLE, 1, .payload = SPAN("ab")}, "11 6162"},
    {{BT_PEER_PACKET_INIT, 0, 9, .initial_sequences = {1, 2, 3, 4, 5, 6, 7, 8}, 10, 11},
     "18 09000000 01000000 02000000 03000000 04000000 05000000 06000000 07000000 08000000"
     "0a000000 0b000000"},
    {{BT_PEER_PACKET_INIT_ACK, .sequence = 9}, "20 09000000"},
    {{BT_PEER_PACKET_ACK, 1, 1, 2, .delay = 3, 4, 880, .payload = SPAN("a")}, "29 01000000 02000000 03000000 04000000 dc 61"},
    {{BT_PEER_PACKET_ACK_WAITING, .receive_window = 4}, "30 00000000 00000000 00000000 00000000 01"},
    {{BT_PEER_PACKET_ACK_FULL, .receive_window = 4}, "38 00000000 00000000 00000000 00000000 01"}};

static const bt_input_report report = {
    2, 300, 4, {{[1] = 0x81}}, 2, {{299, 511, .down = true}, {297, 513, .x = -2, 3}},
    .analog = {{1, 0, 0, 4}, {[7] = -1}, 5, 6, true, "ab"}};
static const char report_hex[] = "02 ac02 04  01 0181  02 ff81 01 0102 03 feff 0300"
                                 "39 01000000 04000000 0500 0600  80 ffff  02 6162";

static const bt_discovery_response response = {0x0102030405060708, KEY16, 24816, LISTING};
static const char response_hex[] = "11 02 0807060504030201" HEX16 "f060" LISTING_HEX;
/* clang-format on */

TEST_EACH(packet_matches_golden_bytes, COUNT_OF(packets)) {
    bt_packet value = packets[_i].value;
    expect_written(bt_packet_write(&value, written), packets[_i].hex);
    const bt_span bytes = decode_hex(packets[_i].hex);
    ck_assert(bt_packet_read(bytes.data, bytes.size + (value.counter ? BT_TAG_BYTES : 0), &value));
    expect_written(bt_packet_write(&value, written), packets[_i].hex);
}

TEST_EACH(frame_matches_golden_bytes, COUNT_OF(frames)) {
    bt_frame value = frames[_i].value;
    const bt_span bytes = decode_hex(frames[_i].hex);
    for (int pass = 0; pass < 2; pass++) {
        baton_writer w = baton_writer_on(written, sizeof written);
        baton_reader r = baton_reader_on(bytes.data, bytes.size);
        bt_frame_write(&w, &value);
        expect_written(w.size, frames[_i].hex);
        value = (bt_frame){0};
        ck_assert(bt_frame_read(&r, &value));
    }
}

TEST_EACH(control_message_matches_golden_bytes, COUNT_OF(messages)) {
    bt_control value = messages[_i].value;
    for (int pass = 0; pass < 2; pass++) {
        baton_writer w = baton_writer_on(written, sizeof written);
        bt_control_write(&w, &value);
        expect_written(w.size, messages[_i].hex);
        memset(&value, 0, sizeof value);
        ck_assert(bt_control_read(decode_hex(messages[_i].hex), &value));
    }
}

TEST_EACH(peer_packet_matches_golden_bytes, COUNT_OF(peer_packets)) {
    bt_peer_packet value = peer_packets[_i].value;
    for (int pass = 0; pass < 2; pass++) {
        bt_outgoing_peer_packet out;
        bt_peer_packet_write(&out, value);
        memcpy(written, out.data, out.size);
        expect_written(out.size, peer_packets[_i].hex);
        value = (bt_peer_packet){0};
        ck_assert(bt_peer_packet_read(decode_hex(peer_packets[_i].hex), out.is_ack, &value));
    }
}

TEST(extension_block_omits_zero_values_and_skips_unknown_tags) {
    baton_writer w = baton_writer_on(written, sizeof written);
    bt_extension_write_span(&w, 200, (bt_span)SPAN("ab"));
    bt_extension_write_varint(&w, 1, 0);
    bt_extension_write_varint(&w, 2, 300);
    bt_extension_end_block(&w);
    baton_write_u8(&w, 9);
    expect_written(w.size, "c801 02 6162  02 02 ac02  00  09");

    baton_reader r = baton_reader_on(written, w.size);
    const bt_span block = bt_extension_read_block(&r, BT_WITH_EXTENSIONS);
    ck_assert_uint_eq(baton_read_u8(&r), 9);
    ck_assert_uint_eq(bt_extension_get_varint(block, 1), 0);
    ck_assert_uint_eq(bt_extension_get_varint(block, 2), 300);
    ck_assert_mem_eq(bt_extension_get_span(block, 200).data, "ab", 2);

    r = baton_reader_on(written, block.size - 1);
    ck_assert(bt_extension_read_block(&r, BT_WITH_EXTENSIONS).size == 0 && r.failed);
}

TEST(input_report_matches_golden_bytes) {
    bt_input_report value = report;
    for (int pass = 0; pass < 2; pass++) {
        baton_writer w = baton_writer_on(written, sizeof written);
        bt_input_report_write(&w, &value);
        expect_written(w.size, report_hex);
        value = (bt_input_report){0};
        ck_assert(bt_input_report_read(decode_hex(report_hex), &value));
    }
}

TEST(input_report_with_view_stamps_and_analog_changes_matches_golden_bytes) {
    bt_input_report value = {
        .tick = 9,
        .count = 1,
        .events = {{8, 1, .down = true, .view = {true, .tick = 0x0102}}},
        .analog.axes = {5},
        .view = {true, true, 0x0103, 3, 0x80, 0x10},
        .change_count = 2,
        .changes = {{8, {.axes = {4}}}, {6, {.axes = {4}, .in_window = true, .vars = {0, 7}}}}};
    for (int pass = 0; pass < 2; pass++) {
        const char *hex = "00 09 00 00  01 01c0 01 0201 00  c0 01 0500 00  0301 43 80 10"
                          "02  01 10 01  03 808003 02 01 02 07";
        baton_writer w = baton_writer_on(written, sizeof written);
        bt_input_report_write(&w, &value);
        expect_written(w.size, hex);
        value = (bt_input_report){0};
        ck_assert(bt_input_report_read(decode_hex(hex), &value));
    }
}

TEST(discovery_response_matches_golden_bytes) {
    bt_discovery_response value = {0};
    expect_written(bt_discovery_response_encode(&response, written), response_hex);
    ck_assert(bt_discovery_response_decode(decode_hex(response_hex), &value));
    expect_written(bt_discovery_response_encode(&value, written), response_hex);
}

#define ASSERT_WIRE_VALUE(name, number)                                                            \
    _Static_assert((name) == (number), #name " is a wire value and must not change")
ASSERT_WIRE_VALUE(BT_JOIN_PLAY, 1);
ASSERT_WIRE_VALUE(BT_JOIN_SPECTATE, 2);
ASSERT_WIRE_VALUE(BT_JOIN_RESUME, 3);
ASSERT_WIRE_VALUE(BT_COMMAND_LEAVE, 0);
ASSERT_WIRE_VALUE(BT_COMMAND_START, 1);
ASSERT_WIRE_VALUE(BT_COMMAND_RETURN, 2);
ASSERT_WIRE_VALUE(BT_COMMAND_SET_ALIVE, 3);
ASSERT_WIRE_VALUE(BT_COMMAND_SET_VIRTUAL, 4);
ASSERT_WIRE_VALUE(BT_COMMAND_SET_LOCKED, 5);
ASSERT_WIRE_VALUE(BT_COMMAND_HAND_OVER, 7);
ASSERT_WIRE_VALUE(BT_COMMAND_PAUSE, 8);
ASSERT_WIRE_VALUE(BT_COMMAND_END, 9);
ASSERT_WIRE_VALUE(BT_COMMAND_BAN, 10);
