/* The SCTP association, driven by packets that the test writes. */
#include "server/web/sctp.h"
#include "tests/harness.h"
#include "tests/random.h"
#include "tests/web_messages.h"

#define FIRST_TSN (UINT32_MAX - 1) /* so that TSNs wrap */

enum { LOCAL_TAG = 1000, REMOTE_TAG = 2000, MAX_CAPTURED = 8, BUFFER_BYTES = 1500 };

typedef struct capture {
    size_t count, sizes[MAX_CAPTURED];
    uint8_t bytes[MAX_CAPTURED][BUFFER_BYTES];
} capture;

static bt_crc32_table crc_table;
static bt_sctp sctp;
static capture packets, messages;
static uint8_t payload[BUFFER_BYTES], input_bytes[BUFFER_BYTES];
static baton_writer input;

static void append_capture(capture *list, bt_span bytes) {
    ck_assert_uint_lt(list->count, MAX_CAPTURED);
    memcpy(list->bytes[list->count], bytes.data, bytes.size);
    list->sizes[list->count++] = bytes.size;
}

static void on_packet(void *context, bt_span packet) {
    (void)context;
    ck_assert_uint_le(packet.size, BT_SCTP_PACKET_MAX_BYTES);
    append_capture(&packets, packet);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the callback's type
static void on_message(void *context, uint8_t *message, size_t size) {
    (void)context;
    append_capture(&messages, (bt_span){message, size});
}

/* Passes `input` to the association, and begins the next packet. */
static void deliver_input(void) {
    bt_sctp_receive(&sctp, get_written(&input));
    input.size = 0;
    write_sctp_header(&input, LOCAL_TAG);
}

static void deliver_data(uint32_t tsn, uint8_t flags, size_t offset, size_t size) {
    write_sctp_data(&input, tsn, flags, (bt_span){payload + offset, size});
    deliver_input();
}

/* Returns the value of the first chunk of `type` in packet `index`. It has failed if there is none.
 */
static baton_reader find_chunk(size_t index, uint8_t type) {
    ck_assert_uint_lt(index, packets.count);
    baton_reader r = baton_reader_on(packets.bytes[index], packets.sizes[index]);
    baton_read_span(&r, SCTP_HEADER_BYTES);
    while (r.left > 0 && !r.failed) {
        const bool is_match = bt_read_be16(&r) >> 8 == type;
        const size_t size = bt_read_be16(&r) - 4U;
        const uint8_t *value = baton_read_span(&r, size);
        if (is_match) return baton_reader_on(value, size);
        bt_skip_padding(&r, size);
    }
    return (baton_reader){.failed = true};
}

static uint32_t get_first_word(size_t index, uint8_t type) {
    baton_reader value = find_chunk(index, type);
    ck_assert_msg(!value.failed, "packet %zu has no chunk of type %d", index, type);
    return bt_read_be32(&value);
}

static void start_association(void) {
    uint64_t seed = 1;
    random_fill(&seed, payload, sizeof payload);
    input = baton_writer_on(input_bytes, sizeof input_bytes);
    bt_crc32_table_init(&crc_table, BT_CRC32_CASTAGNOLI);
    bt_sctp_init(&sctp, &crc_table, LOCAL_TAG, &(bt_sctp_callbacks){NULL, on_packet, on_message});
    packets.count = messages.count = 0;
    write_sctp_init(&input, REMOTE_TAG, FIRST_TSN);
    deliver_input();
}

static void establish_association(void) {
    start_association();
    write_sctp_chunk(&input, SCTP_COOKIE_ECHO, 0, NULL, 0, (bt_span){0});
    deliver_input();
    packets.count = 0;
}

static void assert_only_message(size_t size) {
    ck_assert_uint_eq(messages.count, 1);
    ck_assert_uint_eq(messages.sizes[0], size);
    ck_assert_mem_eq(messages.bytes[0], payload, size);
}

TEST(crc32c_matches_rfc_3720_vector) {
    uint8_t ascending[32];
    for (size_t i = 0; i < sizeof ascending; i++) ascending[i] = (uint8_t)i;
    bt_crc32_table_init(&crc_table, BT_CRC32_CASTAGNOLI);
    ck_assert_uint_eq(bt_crc32_compute(&crc_table, (bt_span){ascending, 32}), 0x46DD794E);
}

TEST(data_passes_only_after_cookie_echo) {
    start_association();
    ck_assert_uint_eq(get_first_word(0, SCTP_INIT_ACK), LOCAL_TAG);
    deliver_data(FIRST_TSN, SCTP_WHOLE, 0, 9);
    bt_sctp_send_message(&sctp, (bt_span){payload, 9});
    ck_assert_uint_eq(messages.count, 0);
    ck_assert_uint_eq(packets.count, 1);

    write_sctp_chunk(&input, SCTP_COOKIE_ECHO, 0, NULL, 0, (bt_span){0});
    deliver_data(FIRST_TSN, SCTP_WHOLE, 0, 9);
    ck_assert(!find_chunk(1, SCTP_COOKIE_ACK).failed);
    assert_only_message(9);
}

TEST(late_init_and_wrong_tag_are_ignored_and_abort_closes) {
    establish_association();
    input.size = 0;
    write_sctp_init(&input, REMOTE_TAG + 1, 1);
    deliver_input();
    input.size = 0;
    write_sctp_header(&input, LOCAL_TAG + 1);
    deliver_data(FIRST_TSN, SCTP_WHOLE, 0, 9);
    ck_assert_uint_eq(packets.count + messages.count, 0);
    ck_assert_int_eq(sctp.state, BT_SCTP_ESTABLISHED);
    write_sctp_chunk(&input, SCTP_ABORT, 0, NULL, 0, (bt_span){0});
    deliver_input();
    ck_assert_int_eq(sctp.state, BT_SCTP_CLOSED);
}

TEST(many_heartbeats_in_one_packet_draw_one_response) {
    establish_association();
    for (int i = 0; i < 20; i++)
        write_sctp_chunk(&input, SCTP_HEARTBEAT, 0, (uint32_t[]){77}, 1, (bt_span){0});
    deliver_input();
    ck_assert_uint_eq(packets.count, 1);
    ck_assert_uint_eq(get_first_word(0, SCTP_HEARTBEAT_ACK), 77);
}

TEST(ack_covers_lost_chunks_and_is_piggybacked) {
    establish_association();
    deliver_data(FIRST_TSN + 5, SCTP_WHOLE, 0, 9);
    deliver_data(FIRST_TSN + 1, SCTP_WHOLE, 0, 9);
    ck_assert_uint_eq(messages.count, 2);
    ck_assert_uint_eq(packets.count, 0);
    bt_sctp_send_message(&sctp, (bt_span){payload, BT_WEBRTC_PACKET_MAX_BYTES});
    bt_sctp_send_ack(&sctp);
    ck_assert_uint_eq(packets.count, 1);
    ck_assert_uint_eq(get_first_word(0, SCTP_SACK), FIRST_TSN + 5);
    ck_assert_uint_eq(get_first_word(0, SCTP_DATA), LOCAL_TAG);
}

TEST(two_large_messages_are_acknowledged_immediately) {
    establish_association();
    deliver_data(FIRST_TSN, SCTP_WHOLE, 0, 1000);
    deliver_data(FIRST_TSN + 1, SCTP_WHOLE, 0, 1000);
    ck_assert_uint_eq(get_first_word(0, SCTP_SACK), FIRST_TSN + 1);
}

TEST(gap_in_sack_is_abandoned_and_not_retransmitted) {
    establish_association();
    for (int i = 0; i < 6; i++) bt_sctp_send_message(&sctp, (bt_span){payload, 9});
    packets.count = 0;
    const uint32_t sack[] = {LOCAL_TAG - 1, 1 << 20, 2 << 16, 0x20002, 0x40005};
    write_sctp_chunk(&input, SCTP_SACK, 0, sack, COUNT_OF(sack), (bt_span){0});
    deliver_input();
    bt_sctp_send_message(&sctp, (bt_span){payload, 9});
    ck_assert_uint_eq(packets.count, 1);
    ck_assert_uint_eq(get_first_word(0, SCTP_FORWARD_TSN), LOCAL_TAG + 4);
    ck_assert_uint_eq(get_first_word(0, SCTP_DATA), LOCAL_TAG + 6);
}

TEST_EACH(fragments_reassemble_once_in_any_order, 6) {
    static const char *const orders[] = {"012", "021", "102", "120", "201", "210"};
    static const uint8_t flags[] = {SCTP_FIRST, SCTP_MIDDLE, SCTP_LAST};
    establish_association();
    for (size_t i = 0; i < 4; i++) { /* the fourth is a duplicate */
        const size_t index = (size_t)(orders[_i][i % 3] - '0');
        deliver_data(FIRST_TSN + (uint32_t)index, flags[index], 500 * index,
                     index == 2 ? 232 : 500);
    }
    assert_only_message(BT_PACKET_MAX_BYTES);
}

TEST(incomplete_and_oversized_messages_are_dropped) {
    establish_association();
    deliver_data(1, SCTP_FIRST, 7, 100);
    deliver_data(4, SCTP_LAST, 7, 100); /* of the next message */
    deliver_data(5, SCTP_FIRST, 0, 1000);
    deliver_data(6, SCTP_LAST, 0, 233);
    deliver_data(7, SCTP_WHOLE, 0, BT_PACKET_MAX_BYTES + 1);
    for (uint32_t tsn = 8; tsn < 16; tsn++) deliver_data(tsn, SCTP_MIDDLE, 0, 10);
    deliver_data(16, SCTP_FIRST, 0, 100);
    deliver_data(17, SCTP_LAST, 100, 1);
    assert_only_message(101);
}

TEST(message_of_every_size_survives_fragmentation) {
    for (size_t size = 1; size <= BT_PACKET_MAX_BYTES; size++) {
        establish_association();
        deliver_data(FIRST_TSN, SCTP_FIRST, 0, 1); /* leaves an ack pending */
        bt_sctp_send_message(&sctp, (bt_span){payload, size});
        const capture sent = packets;
        ck_assert(size > BT_WEBRTC_PACKET_MAX_BYTES || sent.count == 1);
        for (size_t i = 0; i < sent.count; i++) {
            baton_write_bytes(&input, sent.bytes[i] + SCTP_HEADER_BYTES,
                              sent.sizes[i] - SCTP_HEADER_BYTES);
            deliver_input();
        }
        assert_only_message(size);
    }
}
