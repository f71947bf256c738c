/* Drives the relay's sockets and timers from libev, and measures each loop iteration. */
#include "server/daemon/event_loop.h"

#include "common/os/system.h"

#include <stdlib.h>

#define FIRST_DELAY_BOUND_US 32U

enum { RESERVE_BYTES = 4 << 20, STACK_RESERVE_BYTES = 512 << 10 };

/* libev aborts if an allocation fails. On failure this block is freed and the allocation retried;
 * no new socket is watched until the block is reallocated. It is never written, so it is not
 * resident. */
static void *emergency_reserve;

static void *allocate_for_libev(void *old, long size) {
    if (size == 0) {
        free(old);
        return NULL;
    }
    void *resized = realloc(old, (size_t)size);
    if (resized) return resized;
    free(emergency_reserve);
    emergency_reserve = NULL;
    return realloc(old, (size_t)size);
}

static void on_socket(struct ev_loop *loop, ev_io *watcher, int events) {
    const bt_event_loop *event_loop = ev_userdata(loop);
    bt_io_handle_ready(event_loop->io, watcher->data,
                       (events & EV_READ ? BT_OS_READABLE : 0U) |
                           (events & EV_WRITE ? BT_OS_WRITABLE : 0U));
}

bool bt_event_loop_watch_socket(bt_event_loop *event_loop, bt_io_watch *watch) {
    ev_io *watcher = watch->user;
    if (watcher) ev_io_stop(event_loop->loop, watcher);
    if (!watch->events) {
        free(watcher);
        watch->user = NULL;
        return true;
    }
    if (!watcher) {
        if (!emergency_reserve) emergency_reserve = malloc(RESERVE_BYTES);
        watcher = watch->user = emergency_reserve ? malloc(sizeof *watcher) : NULL;
        if (!watcher) return false;
    }
    ev_io_init(watcher, on_socket, (int)watch->socket,
               (watch->events & BT_OS_READABLE ? EV_READ : 0) |
                   (watch->events & BT_OS_WRITABLE ? EV_WRITE : 0));
    watcher->data = watch;
    ev_io_start(event_loop->loop, watcher);
    return true;
}

static void on_check(struct ev_loop *loop, ev_check *watcher, int events) {
    (void)watcher, (void)events;
    bt_event_loop *event_loop = ev_userdata(loop);
    event_loop->wake_time = bt_os_get_time();
}

/* The timer only wakes the loop: on_prepare runs the expired work. */
static void on_timer(struct ev_loop *loop, ev_timer *watcher, int events) {
    (void)watcher, (void)events;
    bt_event_loop *event_loop = ev_userdata(loop);
    event_loop->timer_deadline = BT_NEVER;
}

static void set_timer(bt_event_loop *event_loop, bt_time deadline, bt_time now) {
    if (deadline == event_loop->timer_deadline) return;
    event_loop->timer_deadline = deadline;
    ev_timer_stop(event_loop->loop, &event_loop->timer);
    if (deadline == BT_NEVER) return;
    ev_now_update(event_loop->loop); /* a stale cached time would fire the timer early */
    ev_timer_set(&event_loop->timer, bt_time_to_seconds(bt_max_u64(deadline, now) - now), 0);
    ev_timer_start(event_loop->loop, &event_loop->timer);
}

static void on_prepare(struct ev_loop *loop, ev_prepare *watcher, int events) {
    (void)watcher, (void)events;
    bt_event_loop *event_loop = ev_userdata(loop);
    const bt_time deadline = bt_io_flush(event_loop->io), now = bt_os_get_time();
    bt_histogram_add_sample(event_loop->delay, now - event_loop->wake_time);
    set_timer(event_loop, deadline, now);
}

void bt_event_loop_open(bt_event_loop *event_loop, bt_histogram *delay) {
    ev_set_allocator(allocate_for_libev);
    for (size_t i = 0; i < BT_HISTOGRAM_BOUNDS; i++) delay->bounds[i] = FIRST_DELAY_BOUND_US << i;
    *event_loop = (bt_event_loop){.loop = ev_loop_new(EVBACKEND_EPOLL | EVFLAG_NOENV),
                                  .delay = delay,
                                  .timer_deadline = BT_NEVER};
    if (!event_loop->loop) return;
    ev_set_userdata(event_loop->loop, event_loop);
    ev_timer_init(&event_loop->timer, on_timer, 0, 0);
    ev_check_init(&event_loop->check_watcher, on_check);
    ev_set_priority(&event_loop->check_watcher, EV_MAXPRI);
    ev_check_start(event_loop->loop, &event_loop->check_watcher);
    ev_prepare_init(&event_loop->prepare_watcher, on_prepare);
    ev_prepare_start(event_loop->loop, &event_loop->prepare_watcher);
}

/* Growing the stack while the address space is exhausted raises SIGSEGV, so it grows now. */
__attribute__((noinline)) static void reserve_stack(void) {
    volatile char reserve[STACK_RESERVE_BYTES];
    for (size_t i = 0; i < sizeof reserve; i++) reserve[i] = 0;
    (void)reserve[0];
}

void bt_event_loop_run(bt_event_loop *event_loop, bt_io *io) {
    reserve_stack();
    event_loop->io = io;
    event_loop->wake_time = bt_os_get_time();
    ev_run(event_loop->loop, 0);
    bt_io_flush(io);
}

void bt_event_loop_close(bt_event_loop *event_loop) {
    if (event_loop->loop) ev_loop_destroy(event_loop->loop);
    free(emergency_reserve);
    emergency_reserve = NULL;
}
