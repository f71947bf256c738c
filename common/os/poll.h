/* Waits for socket readiness, a deadline, or a wake-up from another thread. */
#ifndef BT_OS_POLL_H
#define BT_OS_POLL_H

#include "common/os/socket.h"

enum { BT_OS_READABLE = 1, BT_OS_WRITABLE = 2 };
enum { BT_OS_POLL_MAX_SOCKETS = 1024 };

typedef struct bt_os_watch {
    bt_os_socket socket; /* BT_OS_NO_SOCKET is skipped */
    unsigned events;
    unsigned ready; /* an error or a closed connection is reported as BT_OS_READABLE */
} bt_os_watch;

/* Watch `socket` for reading. It stays readable from bt_os_waker_wake until bt_os_waker_clear. */
typedef struct bt_os_waker {
    bt_os_socket socket, sender;
} bt_os_waker;

/* `deadline` may be in the past, or BT_NEVER. A signal ends the wait early. Returns true if any
 * socket is ready. */
bool bt_os_poll(bt_os_watch *watches, size_t count, bt_time deadline);

/* bt_os_waker_close is safe after bt_os_waker_open fails. */
bool bt_os_waker_open(bt_os_waker *waker);
void bt_os_waker_close(bt_os_waker *waker);
/* Thread-safe. */
void bt_os_waker_wake(const bt_os_waker *waker);
void bt_os_waker_clear(const bt_os_waker *waker);

#endif
