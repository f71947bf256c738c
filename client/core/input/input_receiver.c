/* Delivers a remote player's input reports to its input queue, and acknowledges them. */
#include "client/core/input/input_receiver.h"

void bt_input_receiver_store_report(bt_input_receiver *receiver,
                                    const bt_input_report_frame *frame) {
    receiver->is_ack_due = true;
    if (receiver->has_sequence && !bt_sequence_is_after(frame->sequence, receiver->sequence))
        return;
    receiver->has_sequence = receiver->is_undelivered = true;
    receiver->sequence = frame->sequence;
    receiver->incarnation = frame->incarnation;
    receiver->report_size = frame->data.size;
    memcpy(receiver->report, frame->data.data, frame->data.size);
}

void bt_input_receiver_set_idle_time(bt_input_receiver *receiver, uint8_t idle_time,
                                     bt_time active_time) {
    const bt_time idle_us = BT_MS(idle_time * BT_IDLE_UNIT_MS);
    if (idle_time != BT_IDLE_UNKNOWN)
        receiver->key_release_deadline = idle_us < BT_KEY_RELEASE_TIMEOUT_US
                                             ? active_time + BT_KEY_RELEASE_TIMEOUT_US - idle_us
                                             : 0;
}

void bt_input_receiver_begin_session(bt_input_receiver *receiver) {
    receiver->has_sequence = receiver->is_ack_due = false;
}

void bt_input_receiver_reset_jitter_buffer(bt_input_receiver *receiver) {
    receiver->jitter_buffer = (bt_jitter_buffer){0};
}

void bt_input_receiver_discard_report(bt_input_receiver *receiver) {
    receiver->has_sequence = receiver->is_undelivered = receiver->is_ack_due = false;
}

void bt_input_receiver_deliver_report(bt_input_receiver *receiver, bt_input_queue *queue,
                                      uint32_t incarnation, uint8_t generation, bool is_predicted,
                                      uint32_t next_tick) {
    bt_input_report report;
    if (!receiver->is_undelivered || receiver->incarnation != incarnation) return;
    receiver->is_undelivered = false;
    if (!bt_input_report_read((bt_span){receiver->report, receiver->report_size}, &report)) return;

    const uint8_t generations_ahead = (uint8_t)(report.generation - generation);
    if (generations_ahead > INT8_MAX) bt_input_queue_apply_key_state(queue, &report);
    else if (generations_ahead > 0) receiver->is_undelivered = true;
    else if (!is_predicted) bt_input_queue_add_report(queue, &report);
    else {
        bt_jitter_buffer_record_arrival(&receiver->jitter_buffer,
                                        bt_input_queue_find_new_analog_tick(queue, &report),
                                        next_tick);
        for (size_t new_count = bt_input_queue_add_report(queue, &report); new_count > 0;
             new_count--)
            bt_jitter_buffer_record_arrival(&receiver->jitter_buffer,
                                            queue->events[queue->event_count - new_count].tick,
                                            next_tick);
        bt_jitter_buffer_record_arrival(&receiver->jitter_buffer, report.tick, next_tick);
    }
}

uint16_t bt_input_receiver_step(bt_input_receiver *receiver, bt_input_queue *queue, uint32_t tick,
                                int predicted_rate_hz, bt_time active_time) {
    const uint32_t old_applied_count = queue->applied_count;
    bt_input_step step = {.is_timed_out = active_time >= receiver->key_release_deadline};
    step.has_tick_limit = predicted_rate_hz &&
                          bt_jitter_buffer_step(&receiver->jitter_buffer, tick, predicted_rate_hz,
                                                bt_input_queue_is_idle(queue), &step.tick);
    bt_input_queue_step(queue, step);
    receiver->is_ack_due |= queue->applied_count != old_applied_count && receiver->has_sequence;
    return step.has_tick_limit ? BT_LAST_INPUT_TICK(step.tick) : 0;
}

bool bt_input_receiver_make_ack(bt_input_receiver *receiver, const bt_input_queue *queue,
                                uint32_t incarnation, uint32_t epoch, bt_input_ack_frame *ack) {
    if (!receiver->is_ack_due) return false;
    receiver->is_ack_due = false;
    ack->sequence = receiver->sequence;
    ack->progress = (bt_input_progress){0};
    if (receiver->incarnation == incarnation && queue->is_sequence_known)
        ack->progress = (bt_input_progress){epoch, queue->received_sequence,
                                            (uint32_t)(queue->event_count - queue->resync_count),
                                            queue->applied_count};
    return true;
}
