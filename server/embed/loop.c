/* An event loop for bt_io on poll. A watch's `user` points to its entry in the loop. */
#include "server/embed/loop.h"

static bool update_watch(void *context, bt_io_watch *watch) {
    bt_loop *loop = context;
    bt_io_watch **entry = watch->user;
    if (watch->events && !entry) {
        if (loop->count == BT_LOOP_MAX_WATCHES) return false;
        watch->user = &loop->watches[loop->count];
        loop->watches[loop->count++] = watch;
    } else if (!watch->events) {
        *entry = loop->watches[--loop->count];
        (*entry)->user = entry;
        watch->user = NULL;
    }
    return true;
}

bt_io_hooks bt_loop_get_hooks(bt_loop *loop) {
    return (bt_io_hooks){.context = loop, .watch = update_watch};
}

bool bt_loop_run_once(bt_loop *loop, bt_io *io, bt_os_socket wakeup_socket, bt_time max_deadline) {
    bt_os_watch polled[BT_OS_POLL_MAX_SOCKETS];
    const bt_time deadline = bt_min_u64(bt_io_flush(io), max_deadline);
    const size_t count = loop->count; /* watches are removed only by the next flush */
    for (size_t i = 0; i < count; i++)
        polled[i] = (bt_os_watch){loop->watches[i]->socket, loop->watches[i]->events, 0};
    polled[count] = (bt_os_watch){wakeup_socket, BT_OS_READABLE, 0};

    bt_os_poll(polled, count + 1, deadline);
    for (size_t i = 0; i < count; i++)
        if (polled[i].ready) bt_io_handle_ready(io, loop->watches[i], polled[i].ready);
    return polled[count].ready != 0;
}
