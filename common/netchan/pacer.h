/* The sender's half of congestion control: spaces states to the rate that the receiver allows. */
#ifndef BT_PACER_H
#define BT_PACER_H

#include "common/wire/frame.h"

/* Rates count this much for each packet's IP and UDP headers. */
enum { BT_IP_OVERHEAD_BYTES = 28 };

/* A zeroed pacer has no limit. */
typedef struct bt_pacer {
    bt_feedback_frame feedback; /* the newest; it applies until `feedback_expiry` */
    bt_time feedback_expiry;
    bt_time send_time;     /* when the bytes sent so far will have drained at the limit */
    bt_time max_send_time; /* other traffic delays the next state no further than this */
    bt_time next_timestamp_time;
    bt_time peer_send_time; /* as send_time, for peer packets at half the limit */
    uint32_t bytes_since_timestamp;
} bt_pacer;

void bt_pacer_handle_feedback(bt_pacer *pacer, const bt_feedback_frame *feedback, bt_time now);
/* The earliest time at which to send the next state. */
bt_time bt_pacer_get_deadline(const bt_pacer *pacer);
/* The bytes that the limit allows in `duration_us`, or UINT64_MAX if there is no limit. */
uint64_t bt_pacer_get_allowed_bytes(const bt_pacer *pacer, bt_time duration_us, bt_time now);
/* Call before sending a state, with the approximate size of its packets. Returns true if
 * `timestamp` must precede it. */
bool bt_pacer_begin_state(bt_pacer *pacer, size_t size, bt_timestamp_frame *timestamp, bt_time now);
/* Returns false if a peer packet of `size` bytes must be dropped, so that a queue can drain. */
bool bt_pacer_admit_peer_packet(bt_pacer *pacer, size_t size, bt_time now);
/* Returns true if `timestamp` must precede a peer packet that was admitted. */
bool bt_pacer_begin_peer_packet(bt_pacer *pacer, bt_timestamp_frame *timestamp, bt_time now);
/* Call for every packet. */
void bt_pacer_record_packet(bt_pacer *pacer, size_t size);
/* True if the receiver's packet loss makes parity worth its bytes. */
bool bt_pacer_needs_parity(const bt_pacer *pacer, size_t fragment_count, bt_time now);

#endif
