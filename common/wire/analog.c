/* Encodes one analog input as its difference from another. */
#include "common/wire/analog.h"

/* Bits of the change mask. Those that change most often fit in its first byte. */
enum {
    MOTION = 0,
    POSITION = 2,
    AXES = 4,
    WHEEL = AXES + BT_AXES,
    IN_WINDOW = WHEEL + 2,
    NUMBER_COUNT,
    VARS = NUMBER_COUNT
};

static void get_numbers(const bt_analog *analog, uint32_t numbers[NUMBER_COUNT]) {
    for (size_t i = 0; i < 2; i++) {
        numbers[MOTION + i] = analog->accumulators[BT_MOTION_X + i];
        numbers[WHEEL + i] = analog->accumulators[BT_WHEEL_X + i];
    }
    numbers[POSITION] = (uint32_t)analog->x;
    numbers[POSITION + 1] = (uint32_t)analog->y;
    for (size_t i = 0; i < BT_AXES; i++) numbers[AXES + i] = (uint32_t)analog->axes[i];
    numbers[IN_WINDOW] = analog->in_window;
}

static void set_numbers(bt_analog *analog, const uint32_t numbers[NUMBER_COUNT]) {
    for (size_t i = 0; i < 2; i++) {
        analog->accumulators[BT_MOTION_X + i] = numbers[MOTION + i];
        analog->accumulators[BT_WHEEL_X + i] = numbers[WHEEL + i];
    }
    analog->x = (int16_t)numbers[POSITION];
    analog->y = (int16_t)numbers[POSITION + 1];
    for (size_t i = 0; i < BT_AXES; i++) analog->axes[i] = (int16_t)numbers[AXES + i];
    analog->in_window = numbers[IN_WINDOW] & 1;
}

void bt_analog_write_difference(baton_writer *w, const bt_analog *base, const bt_analog *analog) {
    uint32_t base_numbers[NUMBER_COUNT], numbers[NUMBER_COUNT];
    get_numbers(base, base_numbers);
    get_numbers(analog, numbers);
    uint8_t vars_start = 0, vars_end = BT_VARS_MAX_BYTES;
    while (vars_end > 0 && analog->vars[vars_end - 1] == base->vars[vars_end - 1]) vars_end--;
    while (vars_start < vars_end && analog->vars[vars_start] == base->vars[vars_start])
        vars_start++;

    uint32_t mask = vars_end ? 1U << VARS : 0;
    for (size_t i = 0; i < NUMBER_COUNT; i++)
        mask |= (uint32_t)(numbers[i] != base_numbers[i]) << i;
    baton_write_varint(w, mask);
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        const uint32_t difference = numbers[i] - base_numbers[i];
        if (difference) baton_write_varint(w, difference << 1 ^ (0 - (difference >> 31)));
    }
    if (!vars_end) return;
    baton_write_u8(w, vars_start);
    baton_write_u8(w, vars_end);
    baton_write_bytes(w, analog->vars + vars_start, (size_t)(vars_end - vars_start));
}

void bt_analog_read_difference(baton_reader *r, const bt_analog *base, bt_analog *analog) {
    uint32_t numbers[NUMBER_COUNT];
    get_numbers(base, numbers);
    const uint32_t mask = baton_read_varint(r);
    for (size_t i = 0; i < NUMBER_COUNT; i++) {
        const uint32_t zigzag = mask >> i & 1 ? baton_read_varint(r) : 0;
        numbers[i] += zigzag >> 1 ^ (0 - (zigzag & 1));
    }
    *analog = *base;
    set_numbers(analog, numbers);
    if (!(mask >> VARS & 1)) return;
    const uint8_t vars_start = baton_read_u8(r);
    const uint8_t vars_end = baton_read_u8(r);
    if (vars_start > vars_end || vars_end > BT_VARS_MAX_BYTES) r->failed = true;
    else baton_read_bytes(r, analog->vars + vars_start, (size_t)(vars_end - vars_start));
}
