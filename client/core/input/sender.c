/* Builds and retransmits input reports, and drops expired key events. */
#include "client/core/input/sender.h"

#define EVENT_EXPIRY_US BT_MS(1000)
/* While events are unresolved, an urgent report at this interval recovers from a lost input ack. */
#define ACK_REQUEST_INTERVAL_US BT_MS(200)
/* An analog change is not retransmitted on a timer, so the last one is sent this many more times.
 */
enum { ANALOG_REPEAT_COUNT = 2 };

static void remove_events(bt_input_sender *sender, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const bt_key_event *event = &sender->events[i].event;
        bt_bitset_assign(sender->base_key_state.bits, event->key, event->down);
    }
    sender->base_sequence += (uint32_t)count;
    sender->event_count -= count;
    sender->reported_count = sender->reported_count > count ? sender->reported_count - count : 0;
    memmove(sender->events, sender->events + count, sender->event_count * sizeof *sender->events);
}

void bt_input_sender_force_report(bt_input_sender *sender) {
    sender->dirty_priority = BT_INPUT_PRIORITY_URGENT;
}

static void drop_events(bt_input_sender *sender, size_t count) {
    remove_events(sender, count);
    bt_input_sender_force_report(sender);
}

void bt_input_sender_mark_dirty(bt_input_sender *sender, uint32_t tick) {
    sender->tick = tick;
    if (sender->dirty_priority == BT_INPUT_PRIORITY_NONE)
        sender->dirty_priority = BT_INPUT_PRIORITY_NORMAL;
}

void bt_input_sender_add_change(bt_input_sender *sender, const bt_analog_change *change) {
    if (sender->change_count == 0 || sender->changes[0].tick != change->tick) {
        if (sender->change_count < BT_INPUT_REPORT_MAX_CHANGES) sender->change_count++;
        memmove(sender->changes + 1, sender->changes, (sender->change_count - 1) * sizeof *change);
    }
    sender->changes[0] = *change;
    sender->analog_repeat_count = ANALOG_REPEAT_COUNT;
}

void bt_input_sender_expire_changes(bt_input_sender *sender, uint32_t min_tick) {
    while (sender->change_count > 0 &&
           bt_sequence_is_after(min_tick, sender->changes[sender->change_count - 1].tick))
        sender->change_count--;
}

void bt_input_sender_set_view(bt_input_sender *sender, const bt_view_stamp *view) {
    sender->view = *view;
}

void bt_input_sender_push(bt_input_sender *sender, bt_key_event event) {
    if (sender->event_count == BT_MAX_QUEUED_KEY_EVENTS) drop_events(sender, 1);
    sender->events[sender->event_count++] = (struct bt_retained_key_event){.event = event};
    sender->tick = event.tick;
    bt_input_sender_force_report(sender);
}

void bt_input_sender_set_timestamps(bt_input_sender *sender, bt_time now) {
    for (size_t i = sender->event_count; i > 0 && !sender->events[i - 1].timestamp; i--)
        sender->events[i - 1].timestamp = now;
}

static uint32_t count_unresolved_events(const bt_input_sender *sender) {
    return sender->base_sequence + (uint32_t)sender->event_count - sender->resolved_sequence;
}

void bt_input_sender_skip_events(bt_input_sender *sender, size_t dropped_count) {
    drop_events(sender, sender->event_count);
    sender->resolved_sequence = sender->base_sequence;
    sender->dropped_count += dropped_count;
}

void bt_input_sender_drop_unresolved(bt_input_sender *sender) {
    bt_input_sender_skip_events(sender, count_unresolved_events(sender));
}

void bt_input_sender_begin_generation(bt_input_sender *sender, uint8_t generation, uint32_t epoch) {
    drop_events(sender, sender->event_count);
    sender->generation = generation;
    sender->change_count = 0;
    if (epoch == sender->epoch) return;
    bt_input_sender_drop_unresolved(sender);
    sender->epoch = epoch;
    sender->applied_count = 0;
}

static void resolve_events(bt_input_sender *sender, const bt_input_progress *progress) {
    const uint32_t resolved_count =
        progress->received_sequence - progress->queued_count - sender->resolved_sequence;
    const uint32_t applied_count = progress->applied_count - sender->applied_count;
    if (resolved_count > count_unresolved_events(sender) || applied_count > resolved_count) return;
    sender->resolved_sequence += resolved_count;
    sender->applied_count += applied_count;
    sender->dropped_count += resolved_count - applied_count;
}

static bool has_unacked_urgent_report(const bt_input_sender *sender) {
    return sender->unacked_priority == BT_INPUT_PRIORITY_URGENT;
}

void bt_input_sender_handle_ack(bt_input_sender *sender, const bt_input_ack_frame *ack) {
    if (ack->sequence == sender->sequence) sender->unacked_priority = BT_INPUT_PRIORITY_NONE;
    else if (has_unacked_urgent_report(sender) &&
             !bt_sequence_is_after(sender->last_urgent_sequence, ack->sequence))
        sender->unacked_priority = BT_INPUT_PRIORITY_NORMAL;

    if (ack->progress.epoch != sender->epoch) return;
    resolve_events(sender, &ack->progress);
    const uint32_t received_count = ack->progress.received_sequence - sender->base_sequence;
    if (received_count == 0 || received_count > sender->event_count) return;
    /* Events that did not fit in the last report may fit now. */
    if (sender->reported_count < sender->event_count) bt_input_sender_force_report(sender);
    remove_events(sender, received_count);
}

static bt_time get_build_deadline(const bt_input_sender *sender, bt_time interval_us) {
    if (sender->dirty_priority != BT_INPUT_PRIORITY_NONE) return 0;
    bt_time deadline = interval_us ? sender->last_build_time + interval_us : BT_NEVER;
    if (sender->analog_repeat_count > 0)
        deadline = bt_min_u64(deadline, sender->last_build_time + BT_INPUT_RETRANSMIT_US);
    if (count_unresolved_events(sender) > 0)
        deadline = bt_min_u64(deadline, sender->last_build_time + ACK_REQUEST_INTERVAL_US);
    if (sender->event_count == 0) return deadline;
    return bt_min_u64(deadline, sender->events[0].timestamp + EVENT_EXPIRY_US);
}

bt_time bt_input_sender_get_deadline(const bt_input_sender *sender, bt_time interval_us,
                                     bool can_retransmit) {
    const bt_time deadline = get_build_deadline(sender, interval_us);
    if (!can_retransmit || !has_unacked_urgent_report(sender)) return deadline;
    return bt_min_u64(deadline, sender->last_send_time + BT_INPUT_RETRANSMIT_US);
}

static void drop_expired_events(bt_input_sender *sender, bt_time now) {
    size_t count = 0;
    while (count < sender->event_count && now >= sender->events[count].timestamp + EVENT_EXPIRY_US)
        count++;
    if (count > 0) drop_events(sender, count);
}

static void encode_report(bt_input_sender *sender, const bt_analog *analog) {
    sender->reported_count = sender->event_count < BT_INPUT_REPORT_MAX_EVENTS
                                 ? sender->event_count
                                 : BT_INPUT_REPORT_MAX_EVENTS;
    bt_input_report report = {.generation = sender->generation,
                              .tick = sender->tick,
                              .base_sequence = sender->base_sequence,
                              .key_state = sender->base_key_state,
                              .count = (uint8_t)sender->reported_count,
                              .analog = *analog,
                              .view = sender->view};
    for (size_t i = 0; i < sender->change_count; i++)
        if (sender->changes[i].tick != report.tick)
            report.changes[report.change_count++] = sender->changes[i];
    for (size_t i = 0; i < sender->reported_count; i++) report.events[i] = sender->events[i].event;
    baton_writer writer = baton_writer_on(sender->report, sizeof sender->report);
    bt_input_report_write(&writer, &report);
    sender->report_size = writer.size;
}

static bool is_ack_overdue(const bt_input_sender *sender, bt_time now) {
    return count_unresolved_events(sender) > 0 && !has_unacked_urgent_report(sender) &&
           now >= sender->last_urgent_time + ACK_REQUEST_INTERVAL_US;
}

static void build_report(bt_input_sender *sender, const bt_analog *analog, uint32_t tick,
                         bt_time now) {
    drop_expired_events(sender, now);
    if (bt_sequence_is_after(tick, sender->tick)) sender->tick = tick;
    encode_report(sender, analog);
    sender->sequence++;
    sender->last_build_time = now;
    if (sender->dirty_priority == BT_INPUT_PRIORITY_NONE && sender->analog_repeat_count > 0)
        sender->analog_repeat_count--;

    if (sender->dirty_priority == BT_INPUT_PRIORITY_URGENT || is_ack_overdue(sender, now)) {
        sender->unacked_priority = BT_INPUT_PRIORITY_URGENT;
        sender->last_urgent_sequence = sender->sequence;
        sender->last_urgent_time = now;
    } else if (sender->unacked_priority == BT_INPUT_PRIORITY_NONE) {
        sender->unacked_priority = BT_INPUT_PRIORITY_NORMAL;
    }
    sender->dirty_priority = BT_INPUT_PRIORITY_NONE;
}

bool bt_input_sender_make_frame(bt_input_sender *sender, const bt_analog *analog, uint32_t tick,
                                bt_time interval_us, bt_input_report_frame *frame, bt_time now) {
    if (get_build_deadline(sender, interval_us) <= now) build_report(sender, analog, tick, now);
    if (sender->unacked_priority == BT_INPUT_PRIORITY_NONE) return false;
    sender->last_send_time = now;
    *frame = (bt_input_report_frame){.sequence = sender->sequence,
                                     .urgent = has_unacked_urgent_report(sender),
                                     .data = {sender->report, sender->report_size}};
    return true;
}
