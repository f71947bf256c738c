/* Delivers each press and release once and in order, at most one press per key per tick. */
#include "client/core/input/input_queue.h"

static const bt_key_state no_keys;
static const int16_t centred_axes[BT_AXES];

bool bt_input_is_held(const bt_key_state *key_state, const bt_analog *analog) {
    return memcmp(key_state, &no_keys, sizeof no_keys) != 0 ||
           memcmp(analog->axes, centred_axes, sizeof centred_axes) != 0;
}

bool bt_input_queue_is_idle(const bt_input_queue *queue) {
    return queue->event_count == 0 &&
           !bt_input_is_held(&queue->sample.key_state, &queue->sample.analog);
}

void bt_input_queue_reset(bt_input_queue *queue, bool is_new_player) {
    memset(queue, 0, offsetof(bt_input_queue, analog_updates));
    queue->is_sequence_known = is_new_player;
}

static void apply_analog_updates(bt_input_queue *queue, size_t count) {
    if (count == 0) return;
    const struct bt_analog_update *newest = &queue->analog_updates[count - 1];
    queue->sample.analog = newest->analog;
    if (!bt_view_stamp_is_equal(&newest->view, &queue->previous_analog_view)) {
        queue->analog_view = queue->previous_analog_view = newest->view;
        queue->analog_view_tick = newest->tick;
    }
    queue->analog_count -= count;
    memmove(queue->analog_updates, queue->analog_updates + count,
            queue->analog_count * sizeof *queue->analog_updates);
}

static void consume_events(bt_input_queue *queue, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (queue->events[i].is_resync) queue->resync_count--;
        else queue->applied_count++;
    }
    queue->event_count -= count;
    memmove(queue->events, queue->events + count, queue->event_count * sizeof *queue->events);
}

static void apply_to_key_state(bt_key_state *key_state, const bt_key_event *events, size_t count) {
    for (size_t i = 0; i < count; i++)
        bt_bitset_assign(key_state->bits, events[i].key, events[i].down);
}

static void discard_pending_analog(bt_input_queue *queue) {
    bt_input_sample *sample = &queue->sample;
    queue->is_unchanged = false;
    apply_analog_updates(queue, queue->analog_count);
    memcpy(sample->last_analog.accumulators, sample->analog.accumulators,
           sizeof sample->analog.accumulators);
}

void bt_input_queue_discard_pending(bt_input_queue *queue) {
    apply_to_key_state(&queue->sample.key_state, queue->events, queue->event_count);
    queue->event_count = queue->resync_count = 0;
    discard_pending_analog(queue);
}

size_t bt_input_queue_push(bt_input_queue *queue, bt_key_event event) {
    const size_t lost_count =
        queue->event_count == BT_MAX_QUEUED_KEY_EVENTS ? queue->event_count : 0;
    if (lost_count) bt_input_queue_discard_pending(queue);
    queue->events[queue->event_count++] = event;
    queue->is_unchanged = false;
    return lost_count;
}

void bt_input_queue_set_analog(bt_input_queue *queue, const bt_analog *analog) {
    queue->sample.analog = *analog;
    queue->is_unchanged = false;
}

void bt_input_queue_set_view(bt_input_queue *queue, const bt_view_stamp *view) {
    queue->analog_view = *view;
}

/* Makes `target` the key state that follows the queued events, without generating presses. Returns
 * false if the queue lacks the capacity. */
static bool resync_keys(bt_input_queue *queue, const bt_key_state *target) {
    if (queue->event_count == 0) {
        queue->sample.key_state = *target;
        return true;
    }
    if (queue->event_count + BT_KEYS > BT_MAX_QUEUED_KEY_EVENTS) return false;
    bt_key_state keys = queue->sample.key_state;
    apply_to_key_state(&keys, queue->events, queue->event_count);
    const uint32_t tick = queue->events[queue->event_count - 1].tick;
    for (size_t key = 0; key < BT_KEYS; key++) {
        const bool down = bt_bitset_test(target->bits, key);
        if (down == bt_bitset_test(keys.bits, key)) continue;
        queue->events[queue->event_count++] =
            (bt_key_event){.tick = tick, .key = (uint16_t)key, .down = down, .is_resync = true};
        queue->resync_count++;
    }
    return true;
}

/* Skips to report->base_sequence. Key events before it that were not received are lost. */
static void resync_to_report(bt_input_queue *queue, const bt_input_report *report) {
    if (!resync_keys(queue, &report->key_state)) return;
    queue->analog_count = 0;
    queue->sample.analog = report->analog;
    queue->received_analog_tick = report->tick;
    discard_pending_analog(queue);
    queue->received_sequence = report->base_sequence;
    queue->is_sequence_known = true;
}

void bt_input_queue_apply_key_state(bt_input_queue *queue, const bt_input_report *report) {
    bt_input_queue_discard_pending(queue);
    resync_to_report(queue, report);
    apply_to_key_state(&queue->sample.key_state, report->events, report->count);
    queue->received_sequence += report->count;
}

/* A report can precede its tick, so a later one may revise the value for the same tick. */
static bool is_new_change(const bt_input_queue *queue, const bt_analog_change *change) {
    if (change->tick != queue->received_analog_tick)
        return bt_sequence_is_after(change->tick, queue->received_analog_tick);
    const bt_analog *newest = queue->analog_count
                                  ? &queue->analog_updates[queue->analog_count - 1].analog
                                  : &queue->sample.analog;
    return memcmp(newest, &change->analog, sizeof *newest) != 0;
}

uint32_t bt_input_queue_find_new_analog_tick(const bt_input_queue *queue,
                                             const bt_input_report *report) {
    for (size_t i = report->change_count; queue->is_sequence_known && i-- > 0;)
        if (is_new_change(queue, &report->changes[i])) return report->changes[i].tick;
    return report->tick;
}

static void push_analog_update(bt_input_queue *queue, const struct bt_analog_update *update) {
    if (queue->analog_count > 0 &&
        queue->analog_updates[queue->analog_count - 1].tick == update->tick)
        queue->analog_count--;
    if (queue->analog_count == BT_MAX_QUEUED_ANALOG_UPDATES) apply_analog_updates(queue, 1);
    queue->analog_updates[queue->analog_count++] = *update;
    queue->received_analog_tick = update->tick;
}

size_t bt_input_queue_add_report(bt_input_queue *queue, const bt_input_report *report) {
    if (!queue->is_sequence_known ||
        bt_sequence_is_after(report->base_sequence, queue->received_sequence))
        resync_to_report(queue, report);
    const size_t old_count = queue->event_count;
    /* Events that do not fit stay unacknowledged, so the sender repeats them. */
    for (size_t i = queue->received_sequence - report->base_sequence;
         i < report->count && queue->event_count < BT_MAX_QUEUED_KEY_EVENTS;
         i++, queue->received_sequence++)
        queue->events[queue->event_count++] = report->events[i];

    for (size_t i = report->change_count; i-- > 0;) {
        const bt_analog_change *change = &report->changes[i];
        if (is_new_change(queue, change))
            push_analog_update(queue,
                               &(struct bt_analog_update){change->tick, .analog = change->analog});
    }
    push_analog_update(queue,
                       &(struct bt_analog_update){report->tick, report->view, report->analog});
    queue->is_unchanged = false;
    return queue->event_count - old_count;
}

/* Returns the number of events that fit in this tick. Sets `click` to the last mouse button
 * event. */
static size_t apply_due_events(bt_input_sample *sample, const bt_input_queue *queue,
                               bt_input_step step, const bt_key_event **click) {
    baton_input *input = &sample->input;
    size_t consumed_count = 0;
    for (; consumed_count < queue->event_count; consumed_count++) {
        const bt_key_event *event = &queue->events[consumed_count];
        const bool is_click = event->key >= BT_FIRST_BUTTON && !event->is_resync;
        if ((step.has_tick_limit && bt_sequence_is_after(event->tick, step.tick)) ||
            bt_bitset_test(input->released, event->key) ||
            (event->down && bt_bitset_test(input->pressed, event->key)) ||
            (is_click && *click && ((*click)->x != event->x || (*click)->y != event->y)))
            break;
        if (is_click) *click = event;
        bt_bitset_assign(sample->key_state.bits, event->key, event->down);
        if (event->down) bt_bitset_assign(input->pressed, event->key, !event->is_resync);
        else if (bt_bitset_test(input->pressed, event->key) ||
                 bt_bitset_test(sample->visible_keys.bits, event->key))
            bt_bitset_assign(input->released, event->key, true);
    }
    return consumed_count;
}

static int32_t get_accumulator_delta(const bt_input_sample *sample, size_t index) {
    const uint32_t difference =
        sample->analog.accumulators[index] - sample->last_analog.accumulators[index];
    int32_t value;
    memcpy(&value, &difference, sizeof value);
    return value;
}

static size_t update_keys(bt_input_sample *sample, const bt_input_queue *queue, bt_input_step step,
                          const bt_key_event **click) {
    baton_input *input = &sample->input;
    const bt_key_state *target_keys = step.is_timed_out ? &no_keys : &sample->key_state;
    if (!sample->keys_changed && queue->event_count == 0 &&
        memcmp(target_keys, &sample->visible_keys, sizeof *target_keys) == 0)
        return 0;
    memset(input->pressed, 0, sizeof input->pressed);
    memset(input->released, 0, sizeof input->released);
    const size_t consumed_count = apply_due_events(sample, queue, step, click);

    unsigned edges = 0;
    for (size_t i = 0; i < sizeof target_keys->bits; i++) {
        /* A key that is pressed and released within one tick is held, pressed and released in
         * it. */
        const uint8_t held = target_keys->bits[i] | input->pressed[i];
        input->released[i] |=
            (uint8_t)((sample->visible_keys.bits[i] | held) & ~target_keys->bits[i]);
        edges |= (unsigned)(input->pressed[i] | input->released[i] | (held ^ input->held[i]));
        input->held[i] = held;
    }
    sample->visible_keys = *target_keys;
    sample->keys_changed = edges != 0;
    return consumed_count;
}

static size_t compute_sample(bt_input_sample *sample, const bt_input_queue *queue,
                             bt_input_step step) {
    baton_input *input = &sample->input;
    const bt_key_event *click = NULL;
    const size_t consumed_count = update_keys(sample, queue, step, &click);
    const int16_t x = *(click ? &click->x : &sample->analog.x);
    const int16_t y = *(click ? &click->y : &sample->analog.y);
    const int16_t *axes = step.is_timed_out ? centred_axes : sample->analog.axes;
    input->changed = sample->keys_changed || x != input->mouse_x || y != input->mouse_y ||
                     memcmp(&sample->analog, &sample->last_analog, sizeof sample->analog) != 0 ||
                     memcmp(axes, input->axes, sizeof input->axes) != 0;

    input->in_window = sample->analog.in_window != 0;
    input->mouse_x = x;
    input->mouse_y = y;
    input->motion_x = get_accumulator_delta(sample, BT_MOTION_X);
    input->motion_y = get_accumulator_delta(sample, BT_MOTION_Y);
    input->wheel_x = get_accumulator_delta(sample, BT_WHEEL_X);
    input->wheel_y = get_accumulator_delta(sample, BT_WHEEL_Y);
    memcpy(input->axes, axes, sizeof input->axes);
    sample->last_analog = sample->analog;
    return consumed_count;
}

static bool is_positioned_click(const bt_key_event *event) {
    return event->key >= BT_FIRST_BUTTON && (event->x != 0 || event->y != 0);
}

/* Axes are excluded: they usually steer, and their noise would count as aiming. */
static bool has_aim_changed(const bt_input_sample *sample) {
    bt_analog analog = sample->analog;
    memcpy(analog.axes, sample->last_analog.axes, sizeof analog.axes);
    return memcmp(&analog, &sample->last_analog, sizeof analog) != 0;
}

/* A click that has a position is exact. Otherwise a press is more likely a shot than a release. */
static int get_view_priority(const bt_key_event *event) {
    return (is_positioned_click(event) ? 2 : 0) + event->down;
}

/* Selects the stamp of the input that aimed this tick, whose events are the first `event_count`. */
static void update_view(bt_input_queue *queue, bt_input_step step, size_t event_count,
                        bool is_new_aim) {
    const bt_key_event *event = NULL;
    for (const bt_key_event *next = queue->events; next < queue->events + event_count; next++)
        if (next->view.is_set && (!event || get_view_priority(next) >= get_view_priority(event)))
            event = next;
    if (event && (is_positioned_click(event) || !is_new_aim || !queue->analog_view.is_set)) {
        queue->view = event->view;
        queue->view_age_ticks = 0;
        queue->is_view_of_aim = is_new_aim;
    } else if (queue->analog_view.is_set) {
        const bool is_late = step.has_tick_limit && !is_new_aim &&
                             bt_sequence_is_after(step.tick, queue->analog_view_tick);
        queue->view = queue->analog_view;
        queue->is_view_of_aim = is_new_aim;
        queue->view_age_ticks = is_late ? step.tick - queue->analog_view_tick : 0;
    } else {
        queue->view_age_ticks++;
    }
    queue->analog_view.is_set = false;
}

void bt_input_queue_step(bt_input_queue *queue, bt_input_step step) {
    if (queue->is_unchanged && step.is_timed_out == queue->was_timed_out) {
        update_view(queue, step, 0, false);
        return;
    }
    size_t due_count = 0;
    while (due_count < queue->analog_count &&
           !(step.has_tick_limit &&
             bt_sequence_is_after(queue->analog_updates[due_count].tick, step.tick)))
        due_count++;
    apply_analog_updates(queue, due_count);

    const bool is_new_aim = has_aim_changed(&queue->sample);
    const size_t consumed_count = compute_sample(&queue->sample, queue, step);
    update_view(queue, step, consumed_count, is_new_aim);
    if (consumed_count > 0) consume_events(queue, consumed_count);
    queue->was_timed_out = step.is_timed_out;
    queue->is_unchanged = !queue->sample.input.changed &&
                          consumed_count + queue->event_count + queue->analog_count == 0;
}

bt_input_sample bt_input_queue_peek(const bt_input_queue *queue) {
    bt_input_sample sample = queue->sample;
    compute_sample(&sample, queue, (bt_input_step){0});
    return sample;
}
