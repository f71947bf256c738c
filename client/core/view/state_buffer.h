/* A ring of recent packed states, from which the view and lag compensation interpolate. */
#ifndef BT_STATE_BUFFER_H
#define BT_STATE_BUFFER_H

#include "client/core/view/world.h"

/* `tick` and `start_tick` are the playout clock's, and do not wrap. */
typedef struct bt_buffered_state {
    double tick;
    double start_tick; /* at which interpolation toward this state starts */
    uint32_t wire_tick;
    uint8_t *packed;
} bt_buffered_state;

typedef struct bt_state_buffer {
    size_t state_size, capacity, count, newest_index;
    bt_buffered_state *states;
    uint8_t *memory;
} bt_state_buffer;

/* Two buffered states, which may be the same, and a position from 0 to 1 between them. */
typedef struct bt_state_interval {
    const bt_buffered_state *from, *to;
    double fraction;
} bt_state_interval;

/* Returns false if out of memory. */
bool bt_state_buffer_init(bt_state_buffer *buffer, size_t capacity, size_t state_size);
void bt_state_buffer_clear(bt_state_buffer *buffer);

/* Keeps only the `count` newest states. */
void bt_state_buffer_truncate(bt_state_buffer *buffer, size_t count);
/* Prefetches the newest state. */
void bt_state_buffer_prefetch(const bt_state_buffer *buffer);
/* Copies `packed`. A state that is not later than the newest replaces that one's bytes. */
void bt_state_buffer_add(bt_state_buffer *buffer, double tick, double start_tick,
                         uint32_t wire_tick, const uint8_t *packed);
/* Overwrites a byte range of every state with that of the newest. */
void bt_state_buffer_backfill(bt_state_buffer *buffer, size_t offset, size_t size);

/* These require count > 0. */
const bt_buffered_state *bt_state_buffer_get_newest(const bt_state_buffer *buffer);
/* The states around `tick`, or the oldest or newest if it is outside the buffer. */
bt_state_interval bt_state_buffer_find_interval(const bt_state_buffer *buffer, double tick);

static inline bt_state_pair bt_state_interval_get_pair(const bt_state_interval *interval) {
    return (bt_state_pair){interval->from->packed, interval->to->packed, interval->fraction};
}

#endif
