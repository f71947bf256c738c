/* The HTTP upgrade and WebSocket framing, without sockets. */
#include "common/os/resolve.h"
#include "server/web/websocket.h"
#include "tests/harness.h"
#include "tests/web_messages.h"

#include <stdio.h>
#include <stdlib.h>

static const uint8_t zeros[BT_PACKET_MAX_BYTES + 1];
static bt_web_settings settings;
static bt_web_stats stats;
static bt_websocket ws;
static char client_ip[BT_ADDRESS_TEXT_BYTES];
static size_t packet_count, packet_size;

static void on_address(void *context, const bt_address *remote) {
    (void)context;
    ck_assert(remote->is_browser);
    bt_address_format_ip(remote, client_ip);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the callback's type
static void on_packet(void *context, uint8_t *packet, size_t size) {
    (void)context;
    ck_assert_mem_eq(packet, zeros, size);
    packet_count++;
    packet_size = size;
}

static bool receive_bytes(bt_span bytes) {
    return bt_websocket_receive(&ws, bytes, &(bt_stream_events){NULL, on_address, on_packet});
}

static bool receive_frame(uint8_t first_byte, size_t size) {
    uint8_t bytes[2 * BT_PACKET_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    write_websocket_frame(&w, first_byte, (bt_span){zeros, size});
    return receive_bytes(get_written(&w));
}

/* Sends `request` one byte at a time, and returns the response's status code. */
static int send_request(const char *peer_ip, const char *request) {
    bt_address peer;
    ck_assert(bt_os_parse_address(peer_ip, &peer));
    bt_websocket_clear(&ws);
    bt_websocket_init(&ws, &settings, &stats, &peer);
    while (*request && receive_bytes((bt_span){(const uint8_t *)request, 1})) request++;
    return (int)strtol((const char *)ws.output + strlen("HTTP/1.1"), NULL, 10);
}

static void open_websocket(void) {
    ck_assert_int_eq(send_request("192.0.2.1", UPGRADE_REQUEST "\r\n"), 101);
    ck_assert(strstr((const char *)ws.output, "Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n"));
    bt_websocket_consume_output(&ws, ws.output_size);
}

TEST(invalid_requests_get_their_status_codes) {
    static char oversized[BT_UPGRADE_REQUEST_MAX_BYTES + 2];
    memset(oversized, 'G', sizeof oversized - 1);
    ck_assert_int_eq(send_request("::1", oversized), 431);
    ck_assert_int_eq(send_request("::1", "GARBAGE\r\n\r\n"), 400);
    ck_assert_int_eq(send_request("::1", "GET / HTTP/1.1\r\nHost: a\r\n\r\n"), 426);
    static const char *const required[] = {"Upgrade:", "Upgrade\r", "Key", "13", "baton\r"};
    for (size_t i = 0; i < COUNT_OF(required); i++) {
        char request[] = UPGRADE_REQUEST "\r\n";
        *strstr(request, required[i]) = 'x';
        ck_assert_int_eq(send_request("::1", request), 426);
    }
    ck_assert_uint_eq(stats.drops[BT_WEB_DROP_WEBSOCKET_REQUEST], 3 + COUNT_OF(required));
}

TEST(origin_must_equal_a_listed_one) {
    snprintf(settings.origins, sizeof settings.origins, "https://a.example, http://b.example:81");
    ck_assert_int_eq(send_request("::1", UPGRADE_REQUEST "Origin: http://B.example:81\r\n\r\n"),
                     101);
    ck_assert_int_eq(send_request("::1", UPGRADE_REQUEST "Origin: http://b.example\r\n\r\n"), 403);
    ck_assert_int_eq(send_request("::1", UPGRADE_REQUEST "Origin: https://a.example.x\r\n\r\n"),
                     403);
    ck_assert_int_eq(send_request("::1", UPGRADE_REQUEST "Origin:\r\n\r\n"), 403);
    ck_assert_int_eq(send_request("::1", UPGRADE_REQUEST "\r\n"), 403);
}

TEST(forwarded_address_counts_only_from_a_listed_proxy) {
    static const struct {
        const char *peer, *forwarded, *expected; /* NULL for status 400 */
    } cases[] = {{"192.0.2.9", "192.0.2.1", "192.0.2.9"},
                 {"192.0.2.9", "junk", "192.0.2.9"},
                 {"10.0.0.1", "192.0.2.1", "192.0.2.1"},
                 {"10.0.0.1", "junk, 192.0.2.7, 192.0.2.1:4000, 10.0.0.2", "192.0.2.1"},
                 {"10.0.0.1", "192.0.2.7\r\nx-forwarded-for: [2001:db8::1]:4000", "2001:db8::1"},
                 {"10.0.0.1", "2001:db8::2", "2001:db8::2"},
                 {"10.0.0.1", "10.0.0.3", "10.0.0.3"},
                 {"10.0.0.1", "", "10.0.0.1"},
                 {"10.0.0.1", "192.0.2.7, unknown", NULL}};
    ck_assert(bt_os_parse_range("10.0.0.0/8", &settings.proxies.ranges[settings.proxies.count++]));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char request[512];
        snprintf(request, sizeof request, UPGRADE_REQUEST "X-Forwarded-For: %s\r\n\r\n",
                 cases[i].forwarded);
        ck_assert_int_eq(send_request(cases[i].peer, request), cases[i].expected ? 101 : 400);
        if (cases[i].expected) ck_assert_str_eq(client_ip, cases[i].expected);
    }
}

TEST(fragmented_message_is_one_packet_and_ping_is_answered) {
    open_websocket();
    ck_assert(receive_frame(FRAME_BINARY, 1000));
    ck_assert(receive_frame(FRAME_FINAL | FRAME_PING, 3));
    ck_assert(receive_frame(FRAME_FINAL | FRAME_CONTINUATION, 232));
    ck_assert_uint_eq(packet_count, 1);
    ck_assert_uint_eq(packet_size, BT_PACKET_MAX_BYTES);
    ck_assert_uint_eq(ws.output[0], FRAME_FINAL | FRAME_PONG);
}

TEST_EACH(text_oversized_or_close_frame_ends_the_connection, 3) {
    static const uint8_t opcodes[] = {FRAME_TEXT, FRAME_BINARY, FRAME_CLOSE};
    static const size_t sizes[] = {1, BT_PACKET_MAX_BYTES + 1, 0};
    open_websocket();
    ck_assert(!receive_frame(FRAME_FINAL | opcodes[_i], sizes[_i]));
    ck_assert_uint_eq(packet_count, 0);
    ck_assert_uint_eq(ws.output[0], FRAME_FINAL | FRAME_CLOSE);
}

TEST(full_output_drops_whole_packets_and_bounds_pongs) {
    const bt_span packet = {zeros, BT_PACKET_MAX_BYTES};
    open_websocket();
    for (int i = 0; i < 4; i++) ck_assert(bt_websocket_queue_packet(&ws, packet));
    ck_assert(!bt_websocket_queue_packet(&ws, (bt_span){zeros, 1}));
    bt_websocket_consume_output(&ws, BT_PACKET_MAX_BYTES + BT_WEBSOCKET_FRAME_HEADER_BYTES);
    ck_assert(bt_websocket_queue_packet(&ws, packet));
    int ping_count = 0;
    while (receive_frame(FRAME_FINAL | FRAME_PING, 0)) ck_assert_int_lt(++ping_count, 20);
}
