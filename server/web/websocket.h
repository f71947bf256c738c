/* The server side of one WebSocket, with bytes passed in and out by the caller. */
#ifndef BT_WEBSOCKET_H
#define BT_WEBSOCKET_H

#include "server/web/http_upgrade.h"

/* Small, because a queued state arrives stale. A frame's header takes up to 4 bytes. */
enum {
    BT_WEBSOCKET_FRAME_HEADER_BYTES = 4,
    BT_WEBSOCKET_OUTPUT_BYTES = 4 * (BT_WEBSOCKET_FRAME_HEADER_BYTES + BT_PACKET_MAX_BYTES)
};

typedef enum bt_websocket_state {
    BT_WEBSOCKET_UPGRADING,
    BT_WEBSOCKET_OPEN,
    BT_WEBSOCKET_CLOSED
} bt_websocket_state;

/* Callers may read `output` and `output_size`. */
typedef struct bt_websocket {
    const bt_web_settings *settings;
    bt_web_stats *stats;
    bt_address address;
    bt_websocket_state state;
    uint8_t *request; /* only while upgrading */
    size_t request_size;
    struct wslay_event_context *framer;
    baton_reader input;             /* during bt_websocket_receive */
    const bt_stream_events *events; /* the same */
    size_t output_size;
    uint8_t output[BT_WEBSOCKET_OUTPUT_BYTES];
} bt_websocket;

/* `settings` and `stats` must outlive `ws`, which must not move. */
void bt_websocket_init(bt_websocket *ws, const bt_web_settings *settings, bt_web_stats *stats,
                       const bt_address *peer);
void bt_websocket_clear(bt_websocket *ws);
/* False if the connection has ended. The output may then hold a refusal or a close frame. */
bool bt_websocket_receive(bt_websocket *ws, bt_span bytes, const bt_stream_events *events);
/* False, dropping the whole packet, if the output is full. */
bool bt_websocket_queue_packet(bt_websocket *ws, bt_span packet);
void bt_websocket_queue_close(bt_websocket *ws);
/* Removes the first `size` bytes of the output. */
void bt_websocket_consume_output(bt_websocket *ws, size_t size);

#endif
