/* Encodes and decodes input reports. Analog fields that are zero are omitted. */
#include "common/wire/input_report.h"

enum { KEY_DOWN = 0x8000, KEY_HAS_VIEW = 0x4000 };
enum { HAS_POSITION = 0x10, IN_WINDOW = 0x20, HAS_VIEW = 0x40, HAS_CHANGES = 0x80 };

static void write_key_event(baton_writer *w, const bt_key_event *event, uint32_t report_tick,
                            bool has_view) {
    const uint32_t age = report_tick - event->tick;
    baton_write_u16(
        w, (uint16_t)(event->key | (event->down ? KEY_DOWN : 0) | (has_view ? KEY_HAS_VIEW : 0)));
    baton_write_u8(w, age < UINT8_MAX ? (uint8_t)age : UINT8_MAX);
    if (has_view) bt_view_stamp_write(w, &event->view);
    if (event->key < BT_FIRST_BUTTON) return;
    baton_write_i16(w, event->x);
    baton_write_i16(w, event->y);
}

static void read_key_event(baton_reader *r, bt_key_event *event, uint32_t report_tick) {
    const uint16_t word = baton_read_u16(r);
    *event = (bt_key_event){.key = word & (KEY_HAS_VIEW - 1), .down = word & KEY_DOWN};
    event->tick = report_tick - baton_read_u8(r);
    if (word & KEY_HAS_VIEW) event->view = bt_view_stamp_read(r);
    r->failed |= event->key >= BT_KEYS;
    if (event->key < BT_FIRST_BUTTON) return;
    event->x = baton_read_i16(r);
    event->y = baton_read_i16(r);
}

static void write_key_state(baton_writer *w, const bt_key_state *keys) {
    uint8_t count = 0;
    for (size_t i = 0; i < sizeof keys->bits; i++)
        if (keys->bits[i]) count++;
    baton_write_u8(w, count);
    for (size_t i = 0; i < sizeof keys->bits; i++) {
        if (!keys->bits[i]) continue;
        baton_write_u8(w, (uint8_t)i);
        baton_write_u8(w, keys->bits[i]);
    }
}

static void read_key_state(baton_reader *r, bt_key_state *keys) {
    *keys = (bt_key_state){{0}};
    for (size_t count = baton_read_u8(r); count > 0 && !r->failed; count--) {
        const uint8_t index = baton_read_u8(r);
        if (index < sizeof keys->bits) keys->bits[index] = baton_read_u8(r);
        else r->failed = true;
    }
}

static void write_analog(baton_writer *w, const bt_analog *analog, uint8_t flags) {
    flags |= (uint8_t)((analog->x || analog->y ? HAS_POSITION : 0) |
                       (analog->in_window ? IN_WINDOW : 0));
    uint8_t axes = 0;
    uint8_t vars_size = BT_VARS_MAX_BYTES;
    for (size_t i = 0; i < BT_ACCUMULATORS; i++)
        bt_bitset_assign(&flags, i, analog->accumulators[i] != 0);
    for (size_t i = 0; i < BT_AXES; i++) bt_bitset_assign(&axes, i, analog->axes[i] != 0);
    while (vars_size > 0 && analog->vars[vars_size - 1] == 0) vars_size--;

    baton_write_u8(w, flags);
    for (size_t i = 0; i < BT_ACCUMULATORS; i++)
        if (analog->accumulators[i]) baton_write_u32(w, analog->accumulators[i]);
    if (flags & HAS_POSITION) {
        baton_write_i16(w, analog->x);
        baton_write_i16(w, analog->y);
    }
    baton_write_u8(w, axes);
    for (size_t i = 0; i < BT_AXES; i++)
        if (analog->axes[i]) baton_write_i16(w, analog->axes[i]);
    baton_write_u8(w, vars_size);
    baton_write_bytes(w, analog->vars, vars_size);
}

/* Returns the flags. */
static uint8_t read_analog(baton_reader *r, bt_analog *analog) {
    const uint8_t flags = baton_read_u8(r);
    *analog = (bt_analog){.in_window = (flags & IN_WINDOW) != 0};
    for (size_t i = 0; i < BT_ACCUMULATORS; i++)
        if (bt_bitset_test(&flags, i)) analog->accumulators[i] = baton_read_u32(r);
    if (flags & HAS_POSITION) {
        analog->x = baton_read_i16(r);
        analog->y = baton_read_i16(r);
    }
    const uint8_t axes = baton_read_u8(r);
    for (size_t i = 0; i < BT_AXES; i++)
        if (bt_bitset_test(&axes, i)) analog->axes[i] = baton_read_i16(r);
    const uint8_t vars_size = baton_read_u8(r);
    if (vars_size <= BT_VARS_MAX_BYTES) baton_read_bytes(r, analog->vars, vars_size);
    else r->failed = true;
    return flags;
}

/* Writes as many changes as fit in `capacity` bytes, which includes their count. */
static void write_changes(baton_writer *w, const bt_input_report *report, size_t capacity) {
    uint8_t bytes[BT_INPUT_REPORT_MAX_BYTES];
    baton_writer changes = baton_writer_on(bytes, capacity - 1);
    const bt_analog *newer = &report->analog;
    uint8_t count = 0;
    size_t size = 0;
    for (; count < report->change_count; count++, size = changes.size) {
        const bt_analog_change *change = &report->changes[count];
        baton_write_u8(&changes, (uint8_t)(report->tick - change->tick));
        bt_analog_write_difference(&changes, newer, &change->analog);
        if (changes.failed) break;
        newer = &change->analog;
    }
    baton_write_u8(w, count);
    baton_write_bytes(w, bytes, size);
}

static void read_changes(baton_reader *r, bt_input_report *report) {
    report->change_count = baton_read_u8(r);
    r->failed |= report->change_count > BT_INPUT_REPORT_MAX_CHANGES;
    const bt_analog *newer = &report->analog;
    for (size_t i = 0; i < report->change_count && !r->failed; i++) {
        report->changes[i].tick = report->tick - baton_read_u8(r);
        bt_analog_read_difference(r, newer, &report->changes[i].analog);
        newer = &report->changes[i].analog;
    }
}

void bt_input_report_write(baton_writer *w, const bt_input_report *report) {
    const size_t start = w->size;
    baton_write_u8(w, report->generation);
    baton_write_varint(w, report->tick);
    baton_write_varint(w, report->base_sequence);
    write_key_state(w, &report->key_state);
    baton_write_u8(w, report->count);
    for (size_t i = 0; i < report->count; i++)
        write_key_event(w, &report->events[i], report->tick,
                        report->events[i].view.is_set &&
                            report->count - i <= BT_INPUT_REPORT_MAX_STAMPED_EVENTS);
    write_analog(w, &report->analog,
                 (report->view.is_set ? HAS_VIEW : 0) | (report->change_count ? HAS_CHANGES : 0));
    if (report->view.is_set) bt_view_stamp_write(w, &report->view);
    if (report->change_count)
        write_changes(w, report, BT_INPUT_REPORT_MAX_BYTES - (w->size - start));
}

bool bt_input_report_read(bt_span bytes, bt_input_report *report) {
    baton_reader r = baton_reader_on(bytes.data, bytes.size);
    report->generation = baton_read_u8(&r);
    report->tick = baton_read_varint(&r);
    report->base_sequence = baton_read_varint(&r);
    read_key_state(&r, &report->key_state);
    report->count = baton_read_u8(&r);
    if (report->count > BT_INPUT_REPORT_MAX_EVENTS) return false;
    for (size_t i = 0; i < report->count; i++) read_key_event(&r, &report->events[i], report->tick);
    const uint8_t flags = read_analog(&r, &report->analog);
    report->view = flags & HAS_VIEW ? bt_view_stamp_read(&r) : (bt_view_stamp){0};
    report->change_count = 0;
    if (flags & HAS_CHANGES) read_changes(&r, report);
    return !r.failed;
}
