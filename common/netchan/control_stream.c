/* A byte stream of length-prefixed messages, with selective acknowledgement. Only a bulk transfer
 * has a window, which shrinks at a timeout, so that retransmissions cannot flood a slow link. */
#include "common/netchan/control_stream.h"

#include <sodium.h>
#include <stdlib.h>

enum { LENGTH_BYTES = 2 };
enum { SEND_MAX_BYTES = BT_CONTROL_STREAM_MAX_BYTES + BT_PACKED_STATE_MAX_BYTES };
enum { MIN_WINDOW_BYTES = 4096, MAX_WINDOW_BYTES = 20480 };
enum { MAX_SEGMENT_COUNT = 48 };
/* One lost acknowledgement would cost a bulk transfer a timeout, so that of a long segment repeats.
 */
enum { LONG_SEGMENT_BYTES = 400, ACK_REPEAT_COUNT = 2 };

struct bt_control_stream_segment {
    bt_control_stream_segment *next;
    uint32_t offset, size;
    uint8_t data[];
};

/* Avoids realloc, which would free tickets and password keys without wiping them. */
static bool grow_buffer(bt_control_stream_buffer *buffer, size_t min_capacity, size_t limit) {
    const size_t capacity = (size_t)bt_min_u64(bt_max_u64(min_capacity, 2 * buffer->size), limit);
    uint8_t *data = min_capacity <= capacity ? malloc(capacity) : NULL;
    if (!data) return false;
    if (buffer->data) {
        memcpy(data, buffer->data, buffer->size);
        sodium_memzero(buffer->data, buffer->size);
        free(buffer->data);
    }
    buffer->data = data;
    buffer->capacity = (uint32_t)capacity;
    return true;
}

static uint8_t *extend_buffer(bt_control_stream_buffer *buffer, size_t added_size, size_t limit) {
    if (buffer->size + added_size > buffer->capacity &&
        !grow_buffer(buffer, buffer->size + added_size, limit))
        return NULL;
    buffer->size += added_size;
    return buffer->data + buffer->size - added_size;
}

static void discard_prefix(bt_control_stream_buffer *buffer, size_t size) {
    if (size == 0) return;
    buffer->size -= size;
    buffer->offset += (uint32_t)size;
    memmove(buffer->data, buffer->data + size, buffer->size);
    sodium_memzero(buffer->data + buffer->size, size);
    if (buffer->size > 0) return;
    free(buffer->data);
    buffer->data = NULL;
    buffer->capacity = 0;
}

static void discard_first_segment(bt_control_stream *stream) {
    bt_control_stream_segment *segment = stream->out_of_order;
    stream->out_of_order = segment->next;
    sodium_memzero(segment->data, segment->size);
    free(segment);
}

void bt_control_stream_clear(bt_control_stream *stream) {
    while (stream->out_of_order) discard_first_segment(stream);
    discard_prefix(&stream->out, stream->out.size);
    discard_prefix(&stream->in, stream->in.size);
    *stream = (bt_control_stream){0};
}

void bt_control_stream_raise_limit(bt_control_stream *stream, size_t extra_bytes) {
    stream->extra_limit_bytes = (uint32_t)extra_bytes;
}

/* ---- Sending ---- */

bool bt_control_stream_push(bt_control_stream *stream, bt_span message) {
    uint8_t *destination = extend_buffer(&stream->out, LENGTH_BYTES + message.size, SEND_MAX_BYTES);
    if (!destination) return false;
    baton_writer w = baton_writer_on(destination, LENGTH_BYTES + message.size);
    baton_write_u16(&w, (uint16_t)message.size);
    baton_write_bytes(&w, message.data, message.size);
    if (stream->out.size > MIN_WINDOW_BYTES && !bt_control_stream_is_bulk(stream))
        stream->window_size = MAX_WINDOW_BYTES;
    return true;
}

/* Of the first `size` bytes of `out`. */
static uint32_t count_unacked_bytes(const bt_control_stream *stream, uint32_t size) {
    uint32_t count = size;
    for (size_t i = 0; i < stream->last_ack.range_count; i++) {
        const bt_stream_range range = stream->last_ack.ranges[i];
        if (range.start < size) count -= (uint32_t)bt_min_u64(range.end, size) - range.start;
    }
    return count;
}

static uint32_t count_lost_bytes(const bt_control_stream *stream) {
    return count_unacked_bytes(stream, stream->lost_size) -
           count_unacked_bytes(stream, stream->resent_size);
}

static bool has_pending_data(const bt_control_stream *stream) {
    return stream->sent_size < stream->out.size || count_lost_bytes(stream) > 0;
}

bool bt_control_stream_is_window_full(const bt_control_stream *stream) {
    if (!bt_control_stream_is_bulk(stream) || !has_pending_data(stream)) return false;
    const uint32_t lost_bytes = count_lost_bytes(stream);
    /* The second limit keeps new data within what the receiver buffers after a gap. */
    return count_unacked_bytes(stream, stream->sent_size) - lost_bytes >= stream->window_size ||
           (lost_bytes == 0 && stream->sent_size >= MAX_WINDOW_BYTES);
}

void bt_control_stream_limit_window(bt_control_stream *stream, uint64_t max_bytes) {
    stream->window_size =
        (uint32_t)bt_min_u64(stream->window_size, bt_max_u64(max_bytes, MIN_WINDOW_BYTES));
}

static bool has_sendable_data(const bt_control_stream *stream) {
    return has_pending_data(stream) && !bt_control_stream_is_window_full(stream);
}

/* Advances resent_size to the next lost byte, and returns the end of its gap. */
static uint32_t seek_lost_bytes(bt_control_stream *stream) {
    for (size_t i = 0; i < stream->last_ack.range_count; i++) {
        const bt_stream_range range = stream->last_ack.ranges[i];
        if (stream->resent_size < range.start) return range.start;
        stream->resent_size = (uint32_t)bt_max_u64(stream->resent_size, range.end);
    }
    return (uint32_t)stream->out.size; /* new data may fill the frame */
}

static void handle_timeout(bt_control_stream *stream) {
    stream->resent_size = 0;
    stream->lost_size = stream->sent_size;
    /* A reported gap shows that the path still delivers. */
    bt_control_stream_limit_window(stream,
                                   bt_control_stream_has_gap(stream) ? stream->window_size / 2 : 0);
}

bool bt_control_stream_next_frame(bt_control_stream *stream, bt_frame *frame, size_t max_data_bytes,
                                  bt_time timeout_us, bt_time now) {
    if (stream->retransmit_at == 0 || stream->sent_size == 0) {
        stream->retransmit_at = now + timeout_us;
    } else if (now >= stream->retransmit_at) {
        stream->retransmit_at = now + timeout_us;
        handle_timeout(stream);
    }
    if (!has_sendable_data(stream)) return false;

    const bool is_retransmission = count_lost_bytes(stream) > 0;
    const size_t max_end = is_retransmission ? seek_lost_bytes(stream) : stream->out.size;
    const uint32_t start = is_retransmission ? stream->resent_size : stream->sent_size;
    const uint32_t end = (uint32_t)bt_min_u64(start + max_data_bytes, max_end);
    if (is_retransmission) stream->resent_size = (uint32_t)bt_min_u64(end, stream->lost_size);
    stream->sent_size = (uint32_t)bt_max_u64(stream->sent_size, end);
    frame->type = BT_FRAME_STREAM;
    frame->stream =
        (bt_stream_frame){stream->out.offset + start, {stream->out.data + start, end - start}};
    return true;
}

bt_time bt_control_stream_get_deadline(const bt_control_stream *stream) {
    if (stream->ack_due) return 0;
    if (stream->out.size == 0) return BT_NEVER;
    return has_sendable_data(stream) ? 0 : stream->retransmit_at;
}

static uint32_t subtract_clamped(uint32_t a, uint32_t b) {
    return a > b ? a - b : 0;
}

/* Each acknowledgement replaces the ranges of the last, since a receiver may discard them. */
static void receive_ack(bt_control_stream *stream, const bt_stream_ack_frame *ack) {
    const uint32_t size = ack->offset - stream->out.offset;
    const uint32_t ranges_end = ack->range_count ? ack->ranges[ack->range_count - 1].end : 0;
    if (size > stream->out.size || ranges_end > subtract_clamped(stream->sent_size, size)) return;
    const uint32_t old_unacked_bytes = count_unacked_bytes(stream, stream->sent_size);
    discard_prefix(&stream->out, size);
    stream->last_ack = *ack;
    stream->sent_size = subtract_clamped(stream->sent_size, size);
    stream->resent_size = subtract_clamped(stream->resent_size, size);
    stream->lost_size = (uint32_t)bt_max_u64(subtract_clamped(stream->lost_size, size), ranges_end);

    const uint32_t acked_bytes =
        subtract_clamped(old_unacked_bytes, count_unacked_bytes(stream, stream->sent_size));
    if (stream->out.size == 0) stream->window_size = 0;
    if (!bt_control_stream_is_bulk(stream) || acked_bytes == 0) return;
    stream->window_size = (uint32_t)bt_min_u64(stream->window_size + acked_bytes, MAX_WINDOW_BYTES);
    stream->retransmit_at = 0; /* progress restarts the timer */
}

/* ---- Receiving ---- */

static size_t get_receive_limit(const bt_control_stream *stream) {
    return BT_CONTROL_STREAM_MAX_BYTES + stream->extra_limit_bytes;
}

/* The bytes missing before `offset`, modulo 2^32. */
static uint32_t get_gap_size(const bt_control_stream *stream, uint32_t offset) {
    return offset - stream->in.offset - (uint32_t)stream->in.size;
}

static bool is_after_gap(const bt_control_stream *stream, uint32_t offset) {
    const uint32_t gap_size = get_gap_size(stream, offset);
    return gap_size > 0 && gap_size < get_receive_limit(stream);
}

/* Drops a duplicate, and a segment over the limits: the sender retransmits it. */
static void store_segment(bt_control_stream *stream, const bt_stream_frame *frame) {
    bt_control_stream_segment **link = &stream->out_of_order;
    size_t segment_count = 0, total_size = stream->in.size + frame->data.size;
    for (bt_control_stream_segment *other = stream->out_of_order; other; other = other->next) {
        if (other->offset == frame->offset && other->size >= frame->data.size) return;
        if (get_gap_size(stream, other->offset) < get_gap_size(stream, frame->offset))
            link = &other->next;
        segment_count++;
        total_size += other->size;
    }
    if (segment_count == MAX_SEGMENT_COUNT || total_size > get_receive_limit(stream)) return;
    bt_control_stream_segment *segment = malloc(sizeof *segment + frame->data.size);
    if (!segment) return;
    segment->next = *link;
    segment->offset = frame->offset;
    segment->size = (uint32_t)frame->data.size;
    memcpy(segment->data, frame->data.data, frame->data.size);
    *link = segment;
}

static void append_data(bt_control_stream *stream, uint32_t offset, bt_span data) {
    const size_t duplicate_size = (uint32_t)(stream->in.offset + stream->in.size - offset);
    if (duplicate_size >= data.size) return; /* a duplicate, or beyond the limit */
    uint8_t *destination =
        extend_buffer(&stream->in, data.size - duplicate_size, get_receive_limit(stream));
    if (destination) memcpy(destination, data.data + duplicate_size, data.size - duplicate_size);
}

static void receive_data(bt_control_stream *stream, const bt_stream_frame *frame) {
    stream->ack_due = true;
    if (frame->data.size == 0) return;
    if (frame->data.size >= LONG_SEGMENT_BYTES || stream->out_of_order)
        stream->ack_repeat_count = ACK_REPEAT_COUNT;
    if (is_after_gap(stream, frame->offset)) store_segment(stream, frame);
    else append_data(stream, frame->offset, frame->data);
    while (stream->out_of_order && !is_after_gap(stream, stream->out_of_order->offset)) {
        const bt_control_stream_segment *segment = stream->out_of_order;
        append_data(stream, segment->offset, (bt_span){segment->data, segment->size});
        discard_first_segment(stream);
    }
}

static bt_stream_ack_frame make_ack(const bt_control_stream *stream) {
    bt_stream_ack_frame ack = {.offset = stream->in.offset + (uint32_t)stream->in.size};
    bt_stream_range *last = NULL;
    for (const bt_control_stream_segment *segment = stream->out_of_order; segment;
         segment = segment->next) {
        const uint32_t start = get_gap_size(stream, segment->offset), end = start + segment->size;
        if (end > UINT16_MAX) break;
        if (!last || start > last->end) {
            if (ack.range_count == BT_STREAM_ACK_MAX_RANGES) break;
            last = &ack.ranges[ack.range_count++];
            last->start = (uint16_t)start;
        }
        last->end = (uint16_t)bt_max_u64(last->end, end);
    }
    return ack;
}

bool bt_control_stream_pop_ack(bt_control_stream *stream, bt_frame *frame) {
    if (!stream->ack_due && stream->ack_repeat_count == 0) return false;
    if (!stream->ack_due) stream->ack_repeat_count--;
    stream->ack_due = false;
    frame->type = BT_FRAME_STREAM_ACK;
    frame->stream_ack = make_ack(stream);
    return true;
}

void bt_control_stream_receive(bt_control_stream *stream, const bt_frame *frame) {
    if (frame->type == BT_FRAME_STREAM) receive_data(stream, &frame->stream);
    else receive_ack(stream, &frame->stream_ack);
}

bool bt_control_stream_peek(const bt_control_stream *stream, size_t *offset, bt_span *message) {
    if (*offset >= stream->in.size) return false;
    baton_reader r = baton_reader_on(stream->in.data + *offset, stream->in.size - *offset);
    message->size = baton_read_u16(&r);
    message->data = baton_read_span(&r, message->size);
    if (!r.failed) *offset += LENGTH_BYTES + message->size;
    return !r.failed;
}

void bt_control_stream_consume(bt_control_stream *stream, size_t size) {
    discard_prefix(&stream->in, size);
}
