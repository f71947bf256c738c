/* One end of an encrypted session: packet protection, the control stream and RTT measurement. */
#ifndef BT_NETCHAN_H
#define BT_NETCHAN_H

#include "common/netchan/control_stream.h"
#include "common/netchan/fragmentation.h"
#include "common/netchan/pacer.h"
#include "common/netchan/packet_protection.h"
#include "common/netchan/path_mtu.h"
#include "common/netchan/rate_estimator.h"
#include "common/wire/control.h"

typedef struct bt_netchan {
    bt_time last_receive_time, sent_at;
    bt_time round_trip_us;      /* smoothed */
    bt_time ping_at;            /* when the next ping is due */
    bt_time pinged_at;          /* when the unanswered ping from the peer arrived, or 0 */
    uint32_t ping_timestamp_us; /* of that ping; the pong echoes it */
    uint32_t master_delay_us;   /* master-to-relay latency, from the relay's last pong */
    bool has_rtt_sample;        /* round_trip_us comes from a pong, not from the initial estimate */
    bool is_leaving;            /* retransmit after BT_LEAVE_RETRANSMIT_US */
    bt_control_stream stream;
    bt_pacer pacer;
    bt_rate_estimator estimator;
    bt_time feedback_at; /* when the next feedback frame may be sent */
    uint32_t next_fragment_id;
    uint16_t max_state_bytes; /* 0 unless states exceed a packet */
    bt_packet_protection protection;
    bt_reassembly reassembly;
    bt_path_mtu mtu;
} bt_netchan;

/* `round_trip_us` is the initial estimate, used until the first pong. */
void bt_netchan_start(bt_netchan *netchan, bt_endpoint endpoint, uint32_t session_id,
                      const bt_noise_keys *keys, bt_time round_trip_us, bt_time now);
/* Starts path MTU detection. Call it after bt_netchan_start unless the transport is_reliable. */
void bt_netchan_enable_mtu_detection(bt_netchan *netchan);
/* BT_PACKET_MAX_BYTES, or less once the path is known to drop large packets. */
static inline size_t bt_netchan_get_max_packet_bytes(const bt_netchan *netchan) {
    return bt_path_mtu_is_lowered(&netchan->mtu) ? BT_PACKET_MIN_BYTES : BT_PACKET_MAX_BYTES;
}
/* Frees the control stream and wipes the keys. */
void bt_netchan_clear(bt_netchan *netchan);
/* Raises the limits of reassembly and of the control stream, for states of `state_bytes`. */
void bt_netchan_allow_large_states(bt_netchan *netchan, size_t state_bytes);

/* As bt_packet_protection_open. Updates last_receive_time if the packet is accepted. */
bt_open_result bt_netchan_open_packet(bt_netchan *netchan, const bt_packet *header, uint8_t *packet,
                                      size_t size, bt_span *body, bt_time now);
/* As bt_frame_read, but consumes fragments, and returns a frame in place of its last one. */
bool bt_netchan_read_frame(bt_netchan *netchan, baton_reader *r, bt_frame *frame);
/* Handles the frames of the control stream, RTT measurement, MTU detection and congestion control.
 * Returns false for any other frame type. */
bool bt_netchan_handle_frame(bt_netchan *netchan, const bt_frame *frame, bt_time now);
/* Queues a control message. Returns false if the control stream is full. */
bool bt_netchan_send_control(bt_netchan *netchan, const bt_control *message);
/* The unsmoothed round trip that `pong` measures, or BT_NEVER if it is implausible. */
bt_time bt_netchan_get_pong_round_trip(const bt_ping_frame *pong, bt_time now);
static inline bool bt_netchan_is_pong_due(const bt_netchan *netchan) {
    return netchan->pinged_at != 0;
}
/* Makes a ping due in the next packet. */
void bt_netchan_request_ping(bt_netchan *netchan);
void bt_netchan_mark_leaving(bt_netchan *netchan);
/* When the control stream or MTU detection next has a frame to send. */
bt_time bt_netchan_get_deadline(const bt_netchan *netchan);
/* The earliest time at which congestion control allows a state frame. */
bt_time bt_netchan_get_state_deadline(const bt_netchan *netchan);

/* The rest is for packet_builder. */

/* As bt_packet_protection_seal. Sets sent_at. */
size_t bt_netchan_seal_packet(bt_netchan *netchan, bool low_priority, uint8_t *packet,
                              size_t body_size, bt_time now);
/* As bt_control_stream_pop_ack. */
bool bt_netchan_pop_stream_ack(bt_netchan *netchan, bt_frame *frame);
/* As bt_control_stream_next_frame, with a timeout and a window derived from the RTT and the pacer.
 */
bool bt_netchan_next_stream_frame(bt_netchan *netchan, bt_frame *frame, size_t max_data_bytes,
                                  bt_time now);
/* Each returns false if no such frame is due. A frame stays due until it is marked as sent. */
bool bt_netchan_make_ping(const bt_netchan *netchan, bt_frame *frame, bt_time now);
bool bt_netchan_make_pong(const bt_netchan *netchan, uint32_t master_delay_us, bt_frame *frame,
                          bt_time now);
bool bt_netchan_make_feedback(const bt_netchan *netchan, bt_frame *frame, bt_time now);
void bt_netchan_mark_ping_sent(bt_netchan *netchan, bt_time now);
void bt_netchan_mark_pong_sent(bt_netchan *netchan);
void bt_netchan_mark_feedback_sent(bt_netchan *netchan, bt_time now);
/* As bt_fragment_split, with the next id. */
bt_fragment_frame bt_netchan_split_frame(bt_netchan *netchan, size_t frame_size,
                                         size_t max_data_bytes);

#endif
