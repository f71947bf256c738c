/* A session's reliable, ordered stream of control messages. An empty stream holds no memory. */
#ifndef BT_CONTROL_STREAM_H
#define BT_CONTROL_STREAM_H

#include "common/wire/frame.h"

enum { BT_CONTROL_STREAM_MAX_BYTES = 16384 }; /* received and unread, by default */

typedef struct bt_control_stream_buffer {
    uint8_t *data;
    size_t size;
    uint32_t offset; /* stream offset of data[0] */
    uint32_t capacity;
} bt_control_stream_buffer;

typedef struct bt_control_stream_segment bt_control_stream_segment;

typedef struct bt_control_stream {
    bt_control_stream_buffer out, in;
    bt_control_stream_segment *out_of_order; /* received after a gap; sorted by offset */
    /* Prefixes of `out`, with resent_size <= lost_size <= sent_size. The bytes between the first
     * two await retransmission, unless last_ack covers them. */
    uint32_t resent_size, lost_size, sent_size;
    uint32_t window_size; /* limits the bytes in flight; 0 unless a bulk transfer is in progress */
    bt_time retransmit_at;
    bt_stream_ack_frame last_ack; /* its ranges are relative to out.data */
    uint32_t extra_limit_bytes;
    bool ack_due;
    uint8_t ack_repeat_count; /* how many more packets may repeat the acknowledgement */
} bt_control_stream;

void bt_control_stream_clear(bt_control_stream *stream);
/* Allows `extra_bytes` of unread data above BT_CONTROL_STREAM_MAX_BYTES. */
void bt_control_stream_raise_limit(bt_control_stream *stream, size_t extra_bytes);

/* True from when several packets' worth is queued, such as a large keyframe, until all of it is
 * acknowledged. */
static inline bool bt_control_stream_is_bulk(const bt_control_stream *stream) {
    return stream->window_size > 0;
}

/* True if the peer has reported a gap. */
static inline bool bt_control_stream_has_gap(const bt_control_stream *stream) {
    return stream->last_ack.range_count > 0;
}

/* True if queued data is waiting for acknowledgements. */
bool bt_control_stream_is_window_full(const bt_control_stream *stream);
/* Lowers a bulk transfer's window to `max_bytes`, but not below its minimum. */
void bt_control_stream_limit_window(bt_control_stream *stream, uint64_t max_bytes);

/* Returns false if `message` would exceed the limit, or allocation fails. */
bool bt_control_stream_push(bt_control_stream *stream, bt_span message);
/* Returns the STREAM_ACK to send, if any. Call it once per burst of packets. */
bool bt_control_stream_pop_ack(bt_control_stream *stream, bt_frame *frame);
/* Returns the next STREAM frame that is due, if any. Retransmits a gap when it is first reported,
 * and all unacknowledged bytes after `timeout_us`. */
bool bt_control_stream_next_frame(bt_control_stream *stream, bt_frame *frame, size_t max_data_bytes,
                                  bt_time timeout_us, bt_time now);
bt_time bt_control_stream_get_deadline(const bt_control_stream *stream);
void bt_control_stream_receive(bt_control_stream *stream, const bt_frame *frame);

/* Returns the complete message at *offset in the receive buffer, if any, and advances *offset past
 * it. */
bool bt_control_stream_peek(const bt_control_stream *stream, size_t *offset, bt_span *message);
void bt_control_stream_consume(bt_control_stream *stream, size_t size);

#endif
