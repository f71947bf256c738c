/* Session logic that the client and the relay share: pings, RTT smoothing and control messages. */
#include "common/netchan/netchan.h"

#include <sodium.h>

#define PING_INTERVAL_US BT_MS(1000)
#define ROUND_TRIP_MAX_US BT_MS(5000)
#define FRAME_JITTER_US BT_MS(17)     /* a game reads a pong only once per frame */
#define STREAM_ACK_DELAY_US BT_MS(30) /* the peer may acknowledge only once per frame */
#define BULK_ACK_DELAY_US BT_MS(100)  /* also allows for the queue that a window causes */
#define FEEDBACK_INTERVAL_US BT_MS(40)

void bt_netchan_start(bt_netchan *netchan, bt_endpoint endpoint, uint32_t session_id,
                      const bt_noise_keys *keys, bt_time round_trip_us, bt_time now) {
    *netchan =
        (bt_netchan){.last_receive_time = now,
                     .round_trip_us = round_trip_us,
                     .protection = {.endpoint = endpoint, .session_id = session_id, .keys = *keys}};
}

void bt_netchan_enable_mtu_detection(bt_netchan *netchan) {
    bt_path_mtu_enable(&netchan->mtu);
}

void bt_netchan_clear(bt_netchan *netchan) {
    bt_control_stream_clear(&netchan->stream);
    bt_reassembly_clear(&netchan->reassembly);
    sodium_memzero(netchan, sizeof *netchan);
}

void bt_netchan_allow_large_states(bt_netchan *netchan, size_t state_bytes) {
    if (state_bytes <= BT_STATE_MAX_BYTES) return;
    netchan->max_state_bytes = (uint16_t)state_bytes;
    bt_reassembly_clear(&netchan->reassembly);
    bt_control_stream_raise_limit(&netchan->stream, 2 * state_bytes);
}

bt_open_result bt_netchan_open_packet(bt_netchan *netchan, const bt_packet *header, uint8_t *packet,
                                      size_t size, bt_span *body, bt_time now) {
    const int64_t expected_counter = netchan->protection.next_in;
    const bt_open_result result =
        bt_packet_protection_open(&netchan->protection, header, packet, size, body);
    if (result != BT_OPEN_NEWEST && result != BT_OPEN_REORDERED) return result;
    netchan->last_receive_time = now;
    bt_path_mtu_record_received(&netchan->mtu, size, now);
    bt_rate_estimator_record_packet(&netchan->estimator, size,
                                    netchan->protection.next_in - expected_counter - 1, now);
    return result;
}

size_t bt_netchan_seal_packet(bt_netchan *netchan, bool low_priority, uint8_t *packet,
                              size_t body_size, bt_time now) {
    netchan->sent_at = now;
    const size_t size =
        bt_packet_protection_seal(&netchan->protection, low_priority, packet, body_size);
    bt_path_mtu_record_sent(&netchan->mtu, size, netchan->round_trip_us, now);
    bt_pacer_record_packet(&netchan->pacer, size);
    return size;
}

bool bt_netchan_read_frame(bt_netchan *netchan, baton_reader *r, bt_frame *frame) {
    const size_t max_frame_bytes =
        (size_t)bt_max_u64(netchan->max_state_bytes, BT_STATE_MAX_BYTES) +
        BT_FRAME_OVERHEAD_MAX_BYTES;
    while (bt_frame_read(r, frame)) {
        if (frame->type != BT_FRAME_FRAGMENT) return true;
        const bt_span encoded =
            bt_reassembly_add_fragment(&netchan->reassembly, &frame->fragment, max_frame_bytes);
        baton_reader whole = baton_reader_on(encoded.data, encoded.size);
        if (bt_frame_read(&whole, frame) && frame->type != BT_FRAME_FRAGMENT) return true;
    }
    return false;
}

bt_time bt_netchan_get_pong_round_trip(const bt_ping_frame *pong, bt_time now) {
    const bt_time sample_us = (uint32_t)((uint32_t)now - pong->timestamp_us - pong->ack_delay_us);
    return sample_us <= ROUND_TRIP_MAX_US ? sample_us : BT_NEVER;
}

void bt_netchan_request_ping(bt_netchan *netchan) {
    netchan->ping_at = 0;
}

static void handle_pong(bt_netchan *netchan, const bt_ping_frame *pong, bt_time now) {
    bt_time sample_us = bt_netchan_get_pong_round_trip(pong, now);
    if (sample_us == BT_NEVER) return;
    if (netchan->has_rtt_sample) {
        const bt_time rtt_us = netchan->round_trip_us;
        /* Clamp the sample: a pong that was queued during a local stall overstates the RTT. */
        sample_us = bt_min_u64(sample_us, 2 * rtt_us + BT_RETRANSMIT_INTERVAL_US);
        const bt_time deviation_us = bt_max_u64(sample_us, rtt_us) - bt_min_u64(sample_us, rtt_us);
        /* A large deviation may be a path change, so sample again immediately. */
        if (deviation_us > rtt_us / 8 + FRAME_JITTER_US) netchan->ping_at = now;
        sample_us = sample_us < rtt_us ? (rtt_us + sample_us) / 2 : (3 * rtt_us + sample_us) / 4;
    }
    netchan->round_trip_us = sample_us;
    netchan->has_rtt_sample = true;
    netchan->master_delay_us = (uint32_t)bt_min_u64(pong->master_delay_us, ROUND_TRIP_MAX_US);
}

static void handle_size_report(bt_netchan *netchan, const bt_size_report_frame *report,
                               bt_time now) {
    const bool was_lowered = bt_path_mtu_is_lowered(&netchan->mtu);
    bt_path_mtu_handle_report(&netchan->mtu, report, netchan->round_trip_us, now);
    /* The loss so far was due to packet size, not to congestion. */
    if (!was_lowered && bt_path_mtu_is_lowered(&netchan->mtu))
        bt_rate_estimator_remove_limit(&netchan->estimator, now);
}

bool bt_netchan_handle_frame(bt_netchan *netchan, const bt_frame *frame, bt_time now) {
    switch (frame->type) {
    case BT_FRAME_STREAM:
    case BT_FRAME_STREAM_ACK: bt_control_stream_receive(&netchan->stream, frame); return true;
    case BT_FRAME_PING:
        netchan->ping_timestamp_us = frame->ping.timestamp_us;
        netchan->pinged_at = now;
        return true;
    case BT_FRAME_PONG: handle_pong(netchan, &frame->ping, now); return true;
    case BT_FRAME_TIMESTAMP:
        bt_rate_estimator_handle_timestamp(&netchan->estimator, &frame->timestamp, now);
        return true;
    case BT_FRAME_FEEDBACK:
        bt_pacer_handle_feedback(&netchan->pacer, &frame->feedback, now);
        if (frame->feedback.limits_peer_packets) bt_path_mtu_postpone_probes(&netchan->mtu, now);
        return true;
    case BT_FRAME_SIZE_REPORT: handle_size_report(netchan, &frame->size_report, now); return true;
    default: return false;
    }
}

bool bt_netchan_make_ping(const bt_netchan *netchan, bt_frame *frame, bt_time now) {
    if (now < netchan->ping_at) return false;
    frame->type = BT_FRAME_PING;
    frame->ping = (bt_ping_frame){.timestamp_us = (uint32_t)now};
    return true;
}

bool bt_netchan_make_pong(const bt_netchan *netchan, uint32_t master_delay_us, bt_frame *frame,
                          bt_time now) {
    if (!bt_netchan_is_pong_due(netchan)) return false;
    frame->type = BT_FRAME_PONG;
    frame->ping = (bt_ping_frame){netchan->ping_timestamp_us, (uint32_t)(now - netchan->pinged_at),
                                  master_delay_us};
    return true;
}

/* Loss is reported only to a peer that has sent fragments, which decides on parity by it. */
bool bt_netchan_make_feedback(const bt_netchan *netchan, bt_frame *frame, bt_time now) {
    if (now < netchan->feedback_at) return false;
    const float loss =
        netchan->reassembly.buffers ? bt_packet_protection_get_loss(&netchan->protection) : 0;
    frame->type = BT_FRAME_FEEDBACK;
    frame->feedback = bt_rate_estimator_make_feedback(&netchan->estimator, now);
    frame->feedback.loss_permille = (uint32_t)(loss * 1000);
    return frame->feedback.loss_permille ||
           bt_rate_estimator_has_feedback(&netchan->estimator, now);
}

void bt_netchan_mark_ping_sent(bt_netchan *netchan, bt_time now) {
    netchan->ping_at =
        now + (netchan->has_rtt_sample ? PING_INTERVAL_US : BT_RETRANSMIT_INTERVAL_US);
}

void bt_netchan_mark_pong_sent(bt_netchan *netchan) {
    netchan->pinged_at = 0;
}

void bt_netchan_mark_feedback_sent(bt_netchan *netchan, bt_time now) {
    netchan->feedback_at = now + FEEDBACK_INTERVAL_US;
}

bt_fragment_frame bt_netchan_split_frame(bt_netchan *netchan, size_t frame_size,
                                         size_t max_data_bytes) {
    return bt_fragment_split(netchan->next_fragment_id++, frame_size, max_data_bytes);
}

bool bt_netchan_send_control(bt_netchan *netchan, const bt_control *message) {
    uint8_t buffer[BT_CONTROL_WITH_STATE_MAX_BYTES];
    baton_writer w = baton_writer_on(buffer, sizeof buffer);
    bt_control_write(&w, message);
    const bool queued =
        !w.failed && bt_control_stream_push(&netchan->stream, (bt_span){buffer, w.size});
    sodium_memzero(buffer, w.size);
    return queued;
}

void bt_netchan_mark_leaving(bt_netchan *netchan) {
    netchan->is_leaving = true;
}

bool bt_netchan_pop_stream_ack(bt_netchan *netchan, bt_frame *frame) {
    return bt_control_stream_pop_ack(&netchan->stream, frame);
}

static bt_time get_stream_timeout(const bt_netchan *netchan) {
    const bt_time timeout_us = netchan->round_trip_us + STREAM_ACK_DELAY_US;
    if (!bt_control_stream_is_bulk(&netchan->stream))
        return bt_min_u64(timeout_us,
                          netchan->is_leaving ? BT_LEAVE_RETRANSMIT_US : BT_RETRANSMIT_INTERVAL_US);
    return bt_control_stream_has_gap(&netchan->stream) ? timeout_us
                                                       : netchan->round_trip_us + BULK_ACK_DELAY_US;
}

bool bt_netchan_next_stream_frame(bt_netchan *netchan, bt_frame *frame, size_t max_data_bytes,
                                  bt_time now) {
    bt_control_stream_limit_window(
        &netchan->stream, bt_pacer_get_allowed_bytes(
                              &netchan->pacer, netchan->round_trip_us + BULK_ACK_DELAY_US, now));
    return bt_control_stream_next_frame(&netchan->stream, frame, max_data_bytes,
                                        get_stream_timeout(netchan), now);
}

/* Retransmission stops BT_RETRANSMIT_DURATION_US after last_receive_time, and resumes with the
 * next packet from the peer. */
bt_time bt_netchan_get_deadline(const bt_netchan *netchan) {
    const bt_time deadline = bt_min_u64(bt_control_stream_get_deadline(&netchan->stream),
                                        bt_path_mtu_get_deadline(&netchan->mtu));
    return deadline > netchan->last_receive_time + BT_RETRANSMIT_DURATION_US ? BT_NEVER : deadline;
}

/* States would only compete with a keyframe that is waiting for the stream's window. */
bt_time bt_netchan_get_state_deadline(const bt_netchan *netchan) {
    return bt_control_stream_is_window_full(&netchan->stream)
               ? BT_NEVER
               : bt_pacer_get_deadline(&netchan->pacer);
}
