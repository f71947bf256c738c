/* Replicates a history over one hop: master to relay, or relay to member. */
#ifndef BT_STATE_SENDER_H
#define BT_STATE_SENDER_H

#include "common/state/delta_cache.h"
#include "common/state/private_blocks.h"

/* Must be zeroed before its first start. */
typedef struct bt_state_sender {
    uint32_t generation;  /* of the receiver's state or of the keyframe sent to it; 0 for none */
    uint32_t acked, sent; /* ticks */
    bool every_tick;      /* send each tick in order, not only the newest */
    bt_time retransmit_at;
    bt_time optimistic_until;    /* after this, only acknowledged baselines are used */
    bt_time ignore_stalls_until; /* earlier reports have a known cause */
    bt_time last_send_time, last_interval_us;
    bt_baseline_selector selector;
} bt_state_sender;

/* The receiver must have `tick`, or get it in a keyframe before it can use a later state. */
void bt_state_sender_start(bt_state_sender *sender, uint32_t generation, uint32_t tick,
                           bool every_tick);
void bt_state_sender_acknowledge(bt_state_sender *sender, uint8_t generation,
                                 uint32_t received_tick, const bt_state_report *report,
                                 bt_time round_trip_us, bt_time now);
bool bt_state_sender_is_behind(const bt_state_sender *sender, const bt_history *history);
bt_time bt_state_sender_get_deadline(const bt_state_sender *sender, const bt_history *history);
/* Returns the next state frame that is due, if any. The caller fills in last_input_ticks and
 * last_known_player_id. `is_reliable` is the transport's property. */
bool bt_state_sender_next_frame(bt_state_sender *sender, const bt_history *history,
                                bt_delta_cache *cache, bt_state_frame *frame, bool is_reliable,
                                bt_time round_trip_us, bt_time now);
/* Sets frame->private_data, in `buffer`, for a frame from bt_state_sender_next_frame. */
void bt_state_sender_add_private_data(const bt_history *history, const bt_private_reader *reader,
                                      bt_state_frame *frame,
                                      uint8_t buffer[BT_PRIVATE_DATA_MAX_BYTES]);

#endif
