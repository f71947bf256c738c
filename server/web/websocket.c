/* The server side of one WebSocket: the HTTP upgrade, then wslay's framing. Each binary message is
 * one packet. */
#include "server/web/websocket.h"

#include <stdlib.h>
#include <wslay/wslay.h>

#define REQUEST_TERMINATOR "\r\n\r\n"

/* A peer that sends pings without reading the pongs is closed at this limit. */
enum { MAX_QUEUED_FRAMES = 16 };

/* ---- Callbacks of wslay ---- */

static ssize_t read_input(wslay_event_context_ptr framer, uint8_t *buffer, size_t capacity,
                          int flags, void *context) {
    bt_websocket *ws = context;
    const size_t size = (size_t)bt_min_u64(ws->input.left, capacity);
    (void)flags;
    baton_read_bytes(&ws->input, buffer, size);
    if (size > 0) return (ssize_t)size;
    wslay_event_set_error(framer, WSLAY_ERR_WOULDBLOCK);
    return -1;
}

static ssize_t write_output(wslay_event_context_ptr framer, const uint8_t *data, size_t size,
                            int flags, void *context) {
    bt_websocket *ws = context;
    (void)flags;
    if (size > sizeof ws->output - ws->output_size) {
        wslay_event_set_error(framer, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    if (size > 0) memcpy(ws->output + ws->output_size, data, size);
    ws->output_size += size;
    return (ssize_t)size;
}

static void on_message(wslay_event_context_ptr framer,
                       const struct wslay_event_on_msg_recv_arg *message, void *context) {
    bt_websocket *ws = context;
    if (message->opcode == WSLAY_TEXT_FRAME) {
        wslay_event_queue_close(framer, WSLAY_CODE_UNSUPPORTED_DATA, NULL, 0);
        wslay_event_shutdown_read(framer);
    } else if (message->opcode == WSLAY_BINARY_FRAME && message->msg_length > 0) {
        uint8_t packet[BT_PACKET_MAX_BYTES];
        memcpy(packet, message->msg, message->msg_length);
        ws->events->on_packet(ws->events->context, packet, message->msg_length);
    }
}

/* ---- Receiving ---- */

static bool start_framing(bt_websocket *ws) {
    static const struct wslay_event_callbacks callbacks = {read_input, write_output,
                                                           .on_msg_recv_callback = on_message};
    wslay_event_context_ptr framer;
    if (wslay_event_context_server_init(&framer, &callbacks, ws) != 0) return false;
    ws->framer = framer;
    wslay_event_config_set_max_recv_msg_length(framer, BT_PACKET_MAX_BYTES);
    ws->events->on_address(ws->events->context, &ws->address);
    return true;
}

/* Consumes the input up to the end of the request, and returns the next state. */
static bt_websocket_state receive_request(bt_websocket *ws) {
    const size_t terminator_size = strlen(REQUEST_TERMINATOR);
    if (!ws->request) ws->request = malloc(BT_UPGRADE_REQUEST_MAX_BYTES);
    if (!ws->request) return BT_WEBSOCKET_CLOSED;
    bool is_complete = false;
    while (!is_complete && ws->request_size < BT_UPGRADE_REQUEST_MAX_BYTES) {
        if (ws->input.left == 0) return BT_WEBSOCKET_UPGRADING;
        ws->request[ws->request_size++] = baton_read_u8(&ws->input);
        is_complete = ws->request_size >= terminator_size &&
                      memcmp(ws->request + ws->request_size - terminator_size, REQUEST_TERMINATOR,
                             terminator_size) == 0;
    }

    baton_writer response = baton_writer_on(ws->output, sizeof ws->output);
    bt_upgrade_result result = BT_UPGRADE_TOO_LARGE;
    if (is_complete)
        result = bt_http_upgrade_respond(ws->settings, (bt_span){ws->request, ws->request_size},
                                         &ws->address, &response);
    else bt_http_upgrade_write_refusal(result, &response);
    ws->output_size = response.size;
    free(ws->request);
    ws->request = NULL;
    if (result == BT_UPGRADE_ACCEPTED)
        return start_framing(ws) ? BT_WEBSOCKET_OPEN : BT_WEBSOCKET_CLOSED;
    ws->stats->drops[result == BT_UPGRADE_ORIGIN_DENIED ? BT_WEB_DROP_WEBSOCKET_ORIGIN
                                                        : BT_WEB_DROP_WEBSOCKET_REQUEST]++;
    return BT_WEBSOCKET_CLOSED;
}

static bool receive_frames(const bt_websocket *ws) {
    return wslay_event_recv(ws->framer) == 0 && wslay_event_send(ws->framer) == 0 &&
           wslay_event_want_read(ws->framer) &&
           wslay_event_get_queued_msg_count(ws->framer) <= MAX_QUEUED_FRAMES;
}

bool bt_websocket_receive(bt_websocket *ws, bt_span bytes, const bt_stream_events *events) {
    ws->input = baton_reader_on(bytes.data, bytes.size);
    ws->events = events;
    if (ws->state == BT_WEBSOCKET_UPGRADING) ws->state = receive_request(ws);
    if (ws->state == BT_WEBSOCKET_OPEN && !receive_frames(ws)) ws->state = BT_WEBSOCKET_CLOSED;
    ws->events = NULL;
    return ws->state != BT_WEBSOCKET_CLOSED;
}

/* ---- Sending ---- */

bool bt_websocket_queue_packet(bt_websocket *ws, bt_span packet) {
    const struct wslay_event_msg message = {WSLAY_BINARY_FRAME, packet.data, packet.size};
    return ws->state == BT_WEBSOCKET_OPEN && wslay_event_send(ws->framer) == 0 &&
           !wslay_event_want_write(ws->framer) &&
           BT_WEBSOCKET_FRAME_HEADER_BYTES + packet.size <= sizeof ws->output - ws->output_size &&
           wslay_event_queue_msg(ws->framer, &message) == 0 && wslay_event_send(ws->framer) == 0;
}

void bt_websocket_queue_close(bt_websocket *ws) {
    if (ws->state == BT_WEBSOCKET_OPEN &&
        wslay_event_queue_close(ws->framer, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0) == 0)
        wslay_event_send(ws->framer);
    ws->state = BT_WEBSOCKET_CLOSED;
}

void bt_websocket_consume_output(bt_websocket *ws, size_t size) {
    ws->output_size -= size;
    memmove(ws->output, ws->output + size, ws->output_size);
    if (ws->state == BT_WEBSOCKET_OPEN) wslay_event_send(ws->framer); /* pongs that did not fit */
}

/* ---- Lifecycle ---- */

void bt_websocket_init(bt_websocket *ws, const bt_web_settings *settings, bt_web_stats *stats,
                       const bt_address *peer) {
    *ws = (bt_websocket){settings, stats, .address = *peer};
    ws->address.is_browser = true;
}

void bt_websocket_clear(bt_websocket *ws) {
    free(ws->request);
    if (ws->framer) wslay_event_context_free(ws->framer);
}
