/* Stores recent states, and finds the two around a fractional tick. */
#include "client/core/view/state_buffer.h"

#include <stdlib.h>

bool bt_state_buffer_init(bt_state_buffer *buffer, size_t capacity, size_t state_size) {
    *buffer = (bt_state_buffer){.state_size = state_size,
                                .capacity = capacity,
                                .states = calloc(capacity, sizeof *buffer->states),
                                .memory = malloc(capacity * state_size + 1)};
    if (!buffer->states || !buffer->memory) return false;
    for (size_t i = 0; i < capacity; i++)
        buffer->states[i].packed = buffer->memory + i * state_size;
    return true;
}

void bt_state_buffer_clear(bt_state_buffer *buffer) {
    free(buffer->states);
    free(buffer->memory);
}

static bt_buffered_state *get_state(const bt_state_buffer *buffer, size_t age) {
    const size_t newest = buffer->newest_index;
    return &buffer->states[age <= newest ? newest - age : newest + buffer->capacity - age];
}

void bt_state_buffer_truncate(bt_state_buffer *buffer, size_t count) {
    if (buffer->count > count) buffer->count = count;
}

void bt_state_buffer_prefetch(const bt_state_buffer *buffer) {
    bt_prefetch(get_state(buffer, 0), sizeof(bt_buffered_state));
    bt_prefetch(buffer->memory + buffer->newest_index * buffer->state_size, buffer->state_size);
}

void bt_state_buffer_add(bt_state_buffer *buffer, double tick, double start_tick,
                         uint32_t wire_tick, const uint8_t *packed) {
    if (buffer->count == 0 || tick > get_state(buffer, 0)->tick) {
        /* An empty buffer reuses its entry, which is still in the CPU cache. */
        if (buffer->count > 0 && ++buffer->newest_index == buffer->capacity)
            buffer->newest_index = 0;
        if (buffer->count < buffer->capacity) buffer->count++;
        bt_buffered_state *state = get_state(buffer, 0);
        *state = (bt_buffered_state){tick, start_tick, wire_tick, state->packed};
    }
    memcpy(get_state(buffer, 0)->packed, packed, buffer->state_size);
}

void bt_state_buffer_backfill(bt_state_buffer *buffer, size_t offset, size_t size) {
    for (size_t age = 1; age < buffer->count; age++)
        memcpy(get_state(buffer, age)->packed + offset, get_state(buffer, 0)->packed + offset,
               size);
}

const bt_buffered_state *bt_state_buffer_get_newest(const bt_state_buffer *buffer) {
    return get_state(buffer, 0);
}

bt_state_interval bt_state_buffer_find_interval(const bt_state_buffer *buffer, double tick) {
    size_t age = 0;
    while (age + 1 < buffer->count && get_state(buffer, age)->tick > tick) age++;
    const bt_buffered_state *from = get_state(buffer, age);
    const bt_buffered_state *to = age ? get_state(buffer, age - 1) : from;
    if (to == from || tick <= to->start_tick) return (bt_state_interval){from, from, 0};
    return (bt_state_interval){from, to, (tick - to->start_tick) / (to->tick - to->start_tick)};
}
