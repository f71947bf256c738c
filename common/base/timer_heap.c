/* A binary min-heap. Each timer stores its own index, for removal in O(log n). */
#include "common/base/timer_heap.h"

#include <stdlib.h>

enum { INITIAL_CAPACITY = 16 };

void bt_timer_heap_clear(bt_timer_heap *timers) {
    free(timers->heap);
    *timers = (bt_timer_heap){0};
}

static void store_entry(bt_timer_heap *timers, bt_timer_entry entry, size_t index) {
    timers->heap[index] = entry;
    entry.timer->index = index;
}

/* Sifts `entry` up or down from `index` until the heap order holds. */
static void sift_entry(bt_timer_heap *timers, bt_timer_entry entry, size_t index) {
    const bt_timer_entry *heap = timers->heap;
    for (; index > 0 && entry.deadline < heap[(index - 1) / 2].deadline; index = (index - 1) / 2)
        store_entry(timers, heap[(index - 1) / 2], index);
    for (size_t child; (child = 2 * index + 1) < timers->count; index = child) {
        if (child + 1 < timers->count && heap[child + 1].deadline < heap[child].deadline) child++;
        if (entry.deadline <= heap[child].deadline) break;
        store_entry(timers, heap[child], index);
    }
    store_entry(timers, entry, index);
}

bool bt_timer_heap_add(bt_timer_heap *timers, bt_timer *timer, void *owner) {
    if (timers->count == timers->capacity) {
        const size_t capacity = timers->capacity ? 2 * timers->capacity : INITIAL_CAPACITY;
        bt_timer_entry *heap = realloc(timers->heap, capacity * sizeof *heap);
        if (!heap) return false;
        timers->heap = heap;
        timers->capacity = capacity;
    }
    *timer = (bt_timer){.at = BT_NEVER, .owner = owner};
    store_entry(timers, (bt_timer_entry){BT_NEVER, timer}, timers->count++);
    return true;
}

void bt_timer_heap_remove(bt_timer_heap *timers, const bt_timer *timer) {
    const bt_timer_entry last = timers->heap[--timers->count];
    if (last.timer != timer) sift_entry(timers, last, timer->index);
}

void bt_timer_heap_set(bt_timer_heap *timers, bt_timer *timer, bt_time deadline) {
    if (timer->at == deadline) return;
    timer->at = deadline;
    sift_entry(timers, (bt_timer_entry){deadline, timer}, timer->index);
}

bt_time bt_timer_heap_get_deadline(const bt_timer_heap *timers) {
    return timers->count ? timers->heap[0].deadline : BT_NEVER;
}

void *bt_timer_heap_get_expired(const bt_timer_heap *timers, bt_time now) {
    return timers->count && timers->heap[0].deadline <= now ? timers->heap[0].timer->owner : NULL;
}
