/* Fuzzes what browsers send: STUN and DTLS before address validation, SCTP, and WebSocket. */
#include "server/web/dtls.h"
#include "server/web/sctp.h"
#include "server/web/stun.h"
#include "server/web/websocket.h"
#include "tests/fuzz/fuzz.h"
#include "tests/web_messages.h"

enum { LOCAL_TAG = 1, FIRST_TSN = 100 };

static const uint8_t zeros[BT_PACKET_MAX_BYTES];

/* ---- STUN and DTLS hellos ---- */

static void check_response_is_shorter(void *context, bt_span response) {
    const bt_span *request = context;
    FUZZ_CHECK(response.size < request->size);
}

static void run_stun(bt_span input) {
    static const bt_crc32_table crc_table;
    static const bt_dtls_server server;
    for (int is_ipv4 = 0; is_ipv4 < 2; is_ipv4++) {
        const bt_address source = bt_address_loopback(is_ipv4);
        uint8_t response[BT_STUN_RESPONSE_MAX_BYTES];
        const size_t size = bt_stun_write_response(&crc_table, input, &source, response);
        FUZZ_CHECK(size == 0 || size < input.size);
        bt_dtls_hello hello;
        const bt_dtls_callbacks callbacks = {&input, .send_datagram = check_response_is_shorter};
        if (bt_dtls_read_hello(input, &hello))
            FUZZ_CHECK(!bt_dtls_check_cookie(&server, &hello, &source, &callbacks, 1));
    }
}

static void make_stun_seeds(fuzz_input_fn *emit) {
    uint8_t bytes[BT_PACKET_MAX_BYTES];
    baton_writer w = baton_writer_on(bytes, sizeof bytes);
    write_stun_request(&w, BT_WEBRTC_ICE_UFRAG ":peer", 56);
    emit(get_written(&w));
    w.size = 0;
    write_dtls_hello(&w, 1500, 64);
    emit(get_written(&w));
}

/* ---- SCTP: each step is a packet, and each message is echoed ---- */

static void check_sctp_packet(void *context, bt_span packet) {
    (void)context;
    FUZZ_CHECK(packet.size <= BT_SCTP_PACKET_MAX_BYTES && packet.size % 4 == 0);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the callback's type
static void echo_sctp_message(void *context, uint8_t *message, size_t size) {
    FUZZ_CHECK(size > 0 && size <= BT_PACKET_MAX_BYTES);
    bt_sctp_send_message(context, (bt_span){message, size});
}

static void run_sctp(bt_span input) {
    static const bt_crc32_table crc_table;
    bt_sctp sctp;
    bt_sctp_init(&sctp, &crc_table, LOCAL_TAG,
                 &(bt_sctp_callbacks){&sctp, check_sctp_packet, echo_sctp_message});
    for (fuzz_step step; fuzz_next_step(&input, &step);) {
        bt_sctp_receive(&sctp, step.bytes);
        if (step.kind % 2) bt_sctp_send_ack(&sctp);
    }
}

static void move_to_script(baton_writer *script, baton_writer *w) {
    fuzz_write_step(script, (fuzz_step){.bytes = get_written(w)});
    w->size = 0;
}

static void make_sctp_seeds(fuzz_input_fn *emit) {
    uint8_t script_bytes[FUZZ_INPUT_MAX_BYTES], bytes[2 * BT_PACKET_MAX_BYTES];
    baton_writer script = baton_writer_on(script_bytes, sizeof script_bytes),
                 w = baton_writer_on(bytes, sizeof bytes);
    write_sctp_init(&w, 2, FIRST_TSN);
    move_to_script(&script, &w);
    write_sctp_cookie_echo(&w, LOCAL_TAG);
    write_sctp_data(&w, FIRST_TSN, SCTP_WHOLE, (bt_span){zeros, 5});
    write_sctp_data(&w, FIRST_TSN + 3, SCTP_LAST, (bt_span){zeros, 80});
    write_sctp_data(&w, FIRST_TSN + 2, SCTP_MIDDLE, (bt_span){zeros, 8});
    move_to_script(&script, &w);
    write_sctp_header(&w, LOCAL_TAG);
    write_sctp_chunk(&w, SCTP_HEARTBEAT, 0, NULL, 0, (bt_span){zeros, 8});
    write_sctp_chunk(&w, SCTP_SACK, 0, (uint32_t[]){0, 1, 1 << 16, 0x10001}, 4, (bt_span){0});
    write_sctp_chunk(&w, SCTP_FORWARD_TSN, 0, (uint32_t[]){FIRST_TSN}, 1, (bt_span){0});
    write_sctp_data(&w, FIRST_TSN + 1, SCTP_FIRST, (bt_span){zeros, BT_WEBRTC_PACKET_MAX_BYTES});
    move_to_script(&script, &w);
    emit(get_written(&script));
}

/* ---- WebSocket: each step is a read, after which the peer accepts part of the output ---- */

static void check_address(void *context, const bt_address *remote) {
    (void)context;
    FUZZ_CHECK(remote->is_browser && !bt_address_is_local(remote));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the callback's type
static void echo_websocket_packet(void *context, uint8_t *packet, size_t size) {
    FUZZ_CHECK(size > 0 && size <= BT_PACKET_MAX_BYTES);
    bt_websocket_queue_packet(context, (bt_span){packet, size});
}

static void run_websocket(bt_span input) {
    const bt_address proxy = bt_address_loopback(true);
    const bt_web_settings settings = {.proxies = {{{proxy, BT_ADDRESS_BITS}}, 1},
                                      .origins = "https://a.example, http://b.example:81"};
    bt_web_stats stats = {0};
    bt_websocket ws;
    bt_websocket_init(&ws, &settings, &stats, &proxy);
    const bt_stream_events events = {&ws, check_address, echo_websocket_packet};
    for (fuzz_step step;
         fuzz_next_step(&input, &step) && bt_websocket_receive(&ws, step.bytes, &events);)
        bt_websocket_consume_output(&ws, ws.output_size * step.kind / UINT8_MAX);
    bt_websocket_queue_close(&ws);
    bt_websocket_clear(&ws);
}

static void make_websocket_seeds(fuzz_input_fn *emit) {
    static const char request[] = UPGRADE_REQUEST "Origin: https://a.example\r\nX-Forwarded-For: "
                                                  "192.0.2.1:5, [2001:db8::1], 127.0.0.1\r\n\r\n";
    uint8_t script_bytes[FUZZ_INPUT_MAX_BYTES], bytes[2 * BT_PACKET_MAX_BYTES];
    baton_writer script = baton_writer_on(script_bytes, sizeof script_bytes),
                 w = baton_writer_on(bytes, sizeof bytes);
    baton_write_bytes(&w, request, strlen(request));
    move_to_script(&script, &w);
    for (int i = 0; i < 4; i++) {
        write_websocket_frame(&w, FRAME_BINARY, (bt_span){zeros, BT_PACKET_MAX_BYTES - 2});
        write_websocket_frame(&w, FRAME_FINAL | FRAME_PING, (bt_span){zeros, 3});
        write_websocket_frame(&w, FRAME_FINAL | FRAME_CONTINUATION, (bt_span){zeros, 2});
        move_to_script(&script, &w);
    }
    write_websocket_frame(&w, FRAME_FINAL | FRAME_CLOSE, (bt_span){0});
    move_to_script(&script, &w);
    emit(get_written(&script));
}

const fuzz_target fuzz_stun = {"stun", run_stun, make_stun_seeds};
const fuzz_target fuzz_sctp = {"sctp", run_sctp, make_sctp_seeds};
const fuzz_target fuzz_websocket = {"websocket", run_websocket, make_websocket_seeds};
