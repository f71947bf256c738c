/* The master's receiver for one remote player: the newest input report and the key release
 * timer. */
#ifndef BT_INPUT_RECEIVER_H
#define BT_INPUT_RECEIVER_H

#include "client/core/input/input_queue.h"
#include "client/core/input/jitter_buffer.h"
#include "common/wire/frame.h"

/* Stores a report until it can be delivered. It may arrive before the roster that introduces its
 * sender, its generation, or this client as master. */
typedef struct bt_input_receiver {
    bool has_sequence, is_undelivered, is_ack_due;
    uint32_t sequence, incarnation;
    bt_time key_release_deadline; /* in the connection's active time */
    size_t report_size;
    uint8_t report[BT_INPUT_REPORT_MAX_BYTES];
    bt_jitter_buffer jitter_buffer;
} bt_input_receiver;

void bt_input_receiver_store_report(bt_input_receiver *receiver,
                                    const bt_input_report_frame *frame);
/* `idle_time` is in units of BT_IDLE_UNIT_MS, or BT_IDLE_UNKNOWN. */
void bt_input_receiver_set_idle_time(bt_input_receiver *receiver, uint8_t idle_time,
                                     bt_time active_time);
/* Report sequences restart with each session. */
void bt_input_receiver_begin_session(bt_input_receiver *receiver);
/* Call it when the slot has a new incarnation, or this client becomes master. */
void bt_input_receiver_reset_jitter_buffer(bt_input_receiver *receiver);
void bt_input_receiver_discard_report(bt_input_receiver *receiver);

/* Moves the stored report to `queue` if it is from `incarnation`, and from `generation` or
 * earlier. */
void bt_input_receiver_deliver_report(bt_input_receiver *receiver, bt_input_queue *queue,
                                      uint32_t incarnation, uint8_t generation, bool is_predicted,
                                      uint32_t next_tick);
/* Steps `queue` for the master's `tick`. If `predicted_rate_hz` is not 0, the jitter buffer selects
 * the input tick, which is returned as BT_LAST_INPUT_TICK. Otherwise returns 0. */
uint16_t bt_input_receiver_step(bt_input_receiver *receiver, bt_input_queue *queue, uint32_t tick,
                                int predicted_rate_hz, bt_time active_time);
/* Fills all of `ack` except its slot. Returns false if no ack is due. */
bool bt_input_receiver_make_ack(bt_input_receiver *receiver, const bt_input_queue *queue,
                                uint32_t incarnation, uint32_t epoch, bt_input_ack_frame *ack);

#endif
