/* Formats each frame as its type and a list of name=value fields. */
#include "common/wire/frame_trace.h"

#include "common/base/string_builder.h"

#include <inttypes.h>

static void append_field(bt_string_builder *line, const char *name, size_t value) {
    bt_string_builder_append(line, " %s=%" PRIu32, name, (uint32_t)value);
}

static void append_fields(bt_string_builder *line, const bt_frame *frame) {
    switch (frame->type) {
    case BT_FRAME_ACK:
        append_field(line, "generation", frame->ack.generation);
        append_field(line, "received_tick", frame->ack.received_tick);
        append_field(line, "unconsumed_ticks", frame->ack.unconsumed_ticks);
        break;
    case BT_FRAME_MASTER_ACK:
        append_field(line, "generation", frame->master_ack.generation);
        append_field(line, "received_tick", frame->master_ack.received_tick);
        append_field(line, "unconsumed_ticks", frame->master_ack.unconsumed_ticks);
        break;
    case BT_FRAME_STATE:
        append_field(line, "tick", frame->state.tick);
        append_field(line, "baseline_distance", frame->state.baseline_distance);
        append_field(line, "bytes", frame->state.data.size);
        break;
    case BT_FRAME_INPUT_REPORT:
        append_field(line, "slot", frame->input_report.slot);
        append_field(line, "sequence", frame->input_report.sequence);
        append_field(line, "urgent", frame->input_report.urgent);
        break;
    case BT_FRAME_INPUT_ACK:
        append_field(line, "slot", frame->input_ack.slot);
        append_field(line, "sequence", frame->input_ack.sequence);
        append_field(line, "received_sequence", frame->input_ack.progress.received_sequence);
        append_field(line, "applied_count", frame->input_ack.progress.applied_count);
        break;
    case BT_FRAME_STREAM:
        append_field(line, "offset", frame->stream.offset);
        append_field(line, "bytes", frame->stream.data.size);
        break;
    case BT_FRAME_STREAM_ACK:
        append_field(line, "offset", frame->stream_ack.offset);
        append_field(line, "ranges", frame->stream_ack.range_count);
        break;
    case BT_FRAME_PEER_PACKET:
    case BT_FRAME_PEER_ACK:
        append_field(line, "member_index", frame->peer_packet.member_index);
        append_field(line, "incarnation", frame->peer_packet.incarnation);
        append_field(line, "bytes", frame->peer_packet.data.size);
        break;
    case BT_FRAME_SIZE_REPORT:
        append_field(line, "received_bytes", frame->size_report.received_bytes);
        append_field(line, "is_lowered", frame->size_report.is_lowered);
        break;
    case BT_FRAME_FRAGMENT:
        append_field(line, "id", frame->fragment.id);
        append_field(line, "index", frame->fragment.index);
        append_field(line, "count", frame->fragment.count);
        break;
    case BT_FRAME_FEEDBACK:
        append_field(line, "max_bytes_per_s", frame->feedback.max_bytes_per_s);
        append_field(line, "loss_permille", frame->feedback.loss_permille);
        break;
    default: break;
    }
}

void bt_frame_describe(const bt_frame *frame, char *text, size_t capacity) {
    static const char names[BT_FRAME_TYPES][16] = {[BT_FRAME_ACK] = "ack",
                                                   [BT_FRAME_MASTER_ACK] = "master_ack",
                                                   [BT_FRAME_STATE] = "state",
                                                   [BT_FRAME_INPUT_REPORT] = "input_report",
                                                   [BT_FRAME_INPUT_ACK] = "input_ack",
                                                   [BT_FRAME_STREAM] = "stream",
                                                   [BT_FRAME_STREAM_ACK] = "stream_ack",
                                                   [BT_FRAME_PING] = "ping",
                                                   [BT_FRAME_PONG] = "pong",
                                                   [BT_FRAME_PATH_CHALLENGE] = "path_challenge",
                                                   [BT_FRAME_PATH_RESPONSE] = "path_response",
                                                   [BT_FRAME_PEER_PACKET] = "peer_packet",
                                                   [BT_FRAME_LATENCIES] = "latencies",
                                                   [BT_FRAME_PEER_ACK] = "peer_ack",
                                                   [BT_FRAME_FRAGMENT] = "fragment",
                                                   [BT_FRAME_TIMESTAMP] = "timestamp",
                                                   [BT_FRAME_FEEDBACK] = "feedback",
                                                   [BT_FRAME_SIZE_REPORT] = "size_report"};
    bt_string_builder line = bt_string_builder_make(text, capacity);
    bt_string_builder_append(&line, "%s", names[frame->type]);
    append_fields(&line, frame);
}
