/* An event loop for bt_io on poll, which is portable and sufficient for a few rooms. */
#ifndef BT_LOOP_H
#define BT_LOOP_H

#include "server/io/io.h"

enum { BT_LOOP_MAX_WATCHES = BT_OS_POLL_MAX_SOCKETS - 1 }; /* one is for wakeup_socket */

/* Zero-initialise it. */
typedef struct bt_loop {
    bt_io_watch *watches[BT_LOOP_MAX_WATCHES];
    size_t count;
} bt_loop;

bt_io_hooks bt_loop_get_hooks(bt_loop *loop);
/* Flushes `io`, sleeps until a socket is ready or a deadline passes, at most until max_deadline,
 * and handles the ready sockets. True if wakeup_socket, which may be BT_OS_NO_SOCKET, is readable.
 */
bool bt_loop_run_once(bt_loop *loop, bt_io *io, bt_os_socket wakeup_socket, bt_time max_deadline);

#endif
