/* Chooses the next state to send and when to retransmit. */
#include "common/state/state_sender.h"

#include "common/state/stall_detector.h"

/* The receiver's maximum acknowledgement delay, plus a margin. */
#define EVERY_TICK_ACK_DELAY_US BT_MS(40)
#define NEWEST_TICK_ACK_DELAY_US BT_MS(150)
/* A receiver that is blocked on a missing tick acknowledges it in its next frame. */
#define MISSING_TICK_ACK_DELAY_US BT_MS(20)
/* Added to the round trip: without acknowledgements for this long, a loss would go unreported. */
#define OPTIMISTIC_TIMEOUT_US BT_MS(250)
#define STALL_REPORT_MARGIN_US BT_MS(20)

static bt_time get_retransmit_timeout(const bt_state_sender *sender, bt_time round_trip_us) {
    return round_trip_us +
           (sender->every_tick ? EVERY_TICK_ACK_DELAY_US : NEWEST_TICK_ACK_DELAY_US);
}

void bt_state_sender_start(bt_state_sender *sender, uint32_t generation, uint32_t tick,
                           bool every_tick) {
    *sender = (bt_state_sender){.generation = generation,
                                .acked = tick,
                                .sent = tick,
                                .every_tick = every_tick,
                                .selector = sender->selector};
    bt_baseline_selector_start(&sender->selector);
}

static void set_sent_tick(bt_state_sender *sender, uint32_t tick) {
    bt_baseline_selector_move(&sender->selector, (int32_t)(tick - sender->sent));
    sender->sent = tick;
}

/* Until the receiver can have seen what is sent now. */
static void ignore_stalls(bt_state_sender *sender, bt_time round_trip_us, bt_time now) {
    sender->ignore_stalls_until = now + round_trip_us + STALL_REPORT_MARGIN_US;
}

/* After the sender's own pause, every receiver reports overdue states although none was lost. */
static void record_send_time(bt_state_sender *sender, bt_time round_trip_us, bt_time now) {
    const bt_time interval_us = now - sender->last_send_time;
    if (interval_us >= 2 * bt_max_u64(sender->last_interval_us, BT_STALL_MIN_INTERVAL_US))
        ignore_stalls(sender, round_trip_us, now);
    sender->last_interval_us = interval_us;
    sender->last_send_time = now;
}

static void handle_stall(bt_state_sender *sender, bt_time round_trip_us, bt_time now) {
    if (now < sender->ignore_stalls_until || !sender->selector.optimistic) return;
    ignore_stalls(sender, round_trip_us, now);
    sender->retransmit_at = now;
    bt_baseline_selector_reset_chains(&sender->selector);
}

/* `received_tick` may exceed `sent` after a relay restart. A false value only withholds states from
 * the peer that reported it. */
void bt_state_sender_acknowledge(bt_state_sender *sender, uint8_t generation,
                                 uint32_t received_tick, const bt_state_report *report,
                                 bt_time round_trip_us, bt_time now) {
    if (generation != (uint8_t)sender->generation) return;
    if (bt_sequence_is_after(received_tick, sender->acked)) {
        sender->acked = received_tick;
        if (bt_sequence_is_after(received_tick, sender->sent)) set_sent_tick(sender, received_tick);
        sender->optimistic_until = now + round_trip_us + OPTIMISTIC_TIMEOUT_US;
        if (sender->every_tick)
            sender->retransmit_at = now + get_retransmit_timeout(sender, round_trip_us);
        if (bt_baseline_selector_acknowledge(&sender->selector, sender->sent - received_tick,
                                             report->older_ticks))
            ignore_stalls(sender, round_trip_us, now);
    }
    if (report->is_stalled) handle_stall(sender, round_trip_us, now);
}

bool bt_state_sender_is_behind(const bt_state_sender *sender, const bt_history *history) {
    return sender->generation != history->generation ||
           bt_sequence_is_after(history->newest, sender->acked);
}

bt_time bt_state_sender_get_deadline(const bt_state_sender *sender, const bt_history *history) {
    if (history->generation == 0 || sender->generation != history->generation ||
        !bt_sequence_is_after(history->newest, sender->acked))
        return BT_NEVER;
    return bt_sequence_is_after(history->newest, sender->sent) ? 0 : sender->retransmit_at;
}

/* Moves sender->sent to the tick to send. */
static void advance_sent_tick(bt_state_sender *sender, const bt_history *history,
                              bt_time round_trip_us, bt_time now) {
    const bool goes_back =
        sender->every_tick && now >= sender->retransmit_at && sender->sent != sender->acked;
    if (goes_back) {
        bt_baseline_selector_record_retransmission(&sender->selector);
        set_sent_tick(sender, sender->acked);
    }
    const bool sends_next = sender->every_tick && bt_history_get_state(history, sender->sent + 1);
    const uint32_t tick = sends_next ? sender->sent + 1 : history->newest;
    if (goes_back) sender->retransmit_at = now + round_trip_us + MISSING_TICK_ACK_DELAY_US;
    else if (!sender->every_tick || sender->sent == sender->acked)
        sender->retransmit_at = now + get_retransmit_timeout(sender, round_trip_us);
    if (tick == sender->sent) bt_baseline_selector_reset_chains(&sender->selector);
    set_sent_tick(sender, tick);
}

bool bt_state_sender_next_frame(bt_state_sender *sender, const bt_history *history,
                                bt_delta_cache *cache, bt_state_frame *frame, bool is_reliable,
                                bt_time round_trip_us, bt_time now) {
    if (bt_state_sender_get_deadline(sender, history) > now) return false;
    advance_sent_tick(sender, history, round_trip_us, now);
    record_send_time(sender, round_trip_us, now);
    *frame = (bt_state_frame){
        .generation = (uint8_t)history->generation,
        .tick = sender->sent,
        .data = {bt_history_get_state(history, sender->sent), history->dimensions.public_size}};

    bt_baseline_selector *selector = &sender->selector;
    const bt_baseline_mode mode =
        now < sender->optimistic_until
            ? bt_baseline_selector_get_mode(selector, is_reliable || sender->every_tick)
            : BT_BASELINES_ACKNOWLEDGED;
    const bt_tick_set baselines = bt_baseline_selector_select(selector, mode, history->depth - 1);
    const bt_cached_delta *delta =
        bt_delta_cache_get(cache, history, sender->sent, baselines, selector->confirmed);
    if (delta && delta->data.size > 0) {
        frame->baseline_distance = (uint8_t)bt_count_trailing_zeros(delta->baselines);
        frame->data = delta->data;
    }
    return true;
}

void bt_state_sender_add_private_data(const bt_history *history, const bt_private_reader *reader,
                                      bt_state_frame *frame,
                                      uint8_t buffer[BT_PRIVATE_DATA_MAX_BYTES]) {
    if (!bt_private_blocks_exist(&history->dimensions)) return;
    const uint8_t *baseline =
        frame->baseline_distance
            ? bt_history_get_state(history, frame->tick - frame->baseline_distance)
            : NULL;
    frame->private_data = bt_private_blocks_encode(
        &history->dimensions, reader, baseline, bt_history_get_state(history, frame->tick), buffer);
}
