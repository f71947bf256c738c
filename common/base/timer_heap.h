/* A min-heap of timers. A timer stays in the heap from add to remove, so setting its deadline never
 * allocates. */
#ifndef BT_TIMER_HEAP_H
#define BT_TIMER_HEAP_H

#include "common/base/types.h"

typedef struct bt_timer {
    bt_time at; /* the deadline */
    size_t index;
    void *owner;
} bt_timer;

/* Holds a copy of timer->at, so that a comparison has no cache miss in another timer's owner. */
typedef struct bt_timer_entry {
    bt_time deadline;
    bt_timer *timer;
} bt_timer_entry;

typedef struct bt_timer_heap {
    bt_timer_entry *heap;
    size_t count, capacity;
} bt_timer_heap;

void bt_timer_heap_clear(bt_timer_heap *timers);
/* The timer's deadline starts as BT_NEVER. Returns false if allocation fails. */
bool bt_timer_heap_add(bt_timer_heap *timers, bt_timer *timer, void *owner);
void bt_timer_heap_remove(bt_timer_heap *timers, const bt_timer *timer);
void bt_timer_heap_set(bt_timer_heap *timers, bt_timer *timer, bt_time deadline);
bt_time bt_timer_heap_get_deadline(const bt_timer_heap *timers);
/* Returns the earliest timer's `owner` if its deadline is at or before `now`, else NULL. */
void *bt_timer_heap_get_expired(const bt_timer_heap *timers, bt_time now);

#endif
