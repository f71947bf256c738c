/* Wraps ppoll, poll and WSAPoll. */
#include "common/os/poll.h"

#include "common/os/native.h"
#include "common/os/system.h"
#include "common/os/udp.h"

#ifndef _WIN32
#include <poll.h>
#endif

#define MAX_TIMEOUT_US BT_MS(3600 * 1000) /* fits the timeout type on every platform */

/* WSAPoll fails on an empty set, so Windows uses Sleep for that. */
static int poll_sockets(struct pollfd *polled, size_t count, bt_time timeout_us) {
#ifdef __linux__
    const struct timespec timeout = {(time_t)(timeout_us / BT_SECOND_US),
                                     (long)(timeout_us % BT_SECOND_US * 1000)};
    return ppoll(polled, count, &timeout, NULL);
#else
    const int timeout_ms = (int)((timeout_us + BT_MS(1) - 1) / BT_MS(1));
#ifdef _WIN32
    if (count > 0) return WSAPoll(polled, (ULONG)count, timeout_ms);
    Sleep((DWORD)timeout_ms);
    return 0;
#else
    return poll(polled, (nfds_t)count, timeout_ms);
#endif
#endif
}

bool bt_os_poll(bt_os_watch *watches, size_t count, bt_time deadline) {
    struct pollfd polled[BT_OS_POLL_MAX_SOCKETS];
    bt_os_watch *owners[BT_OS_POLL_MAX_SOCKETS];
    size_t polled_count = 0;
    for (bt_os_watch *watch = watches; count > 0; watch++, count--) {
        watch->ready = 0;
        if (watch->socket == BT_OS_NO_SOCKET || polled_count == BT_OS_POLL_MAX_SOCKETS) continue;
        const int events = (watch->events & BT_OS_READABLE ? POLLIN : 0) |
                           (watch->events & BT_OS_WRITABLE ? POLLOUT : 0);
        owners[polled_count] = watch;
        polled[polled_count++] =
            (struct pollfd){.fd = (bt_native_socket)watch->socket, .events = (short)events};
    }

    const bt_time now = bt_os_get_time();
    const bt_time timeout_us = bt_min_u64(bt_max_u64(deadline, now) - now, MAX_TIMEOUT_US);
    if (poll_sockets(polled, polled_count, timeout_us) <= 0) return false;
    for (size_t i = 0; i < polled_count; i++)
        owners[i]->ready = (polled[i].revents & ~POLLOUT ? BT_OS_READABLE : 0U) |
                           (polled[i].revents & POLLOUT ? BT_OS_WRITABLE : 0U);
    return true;
}

/* WSAPoll accepts only network sockets, so on Windows the waker is a UDP socket connected to
 * itself. */
bool bt_os_waker_open(bt_os_waker *waker) {
    waker->socket = waker->sender = BT_OS_NO_SOCKET;
#ifdef _WIN32
    bt_address self = bt_address_loopback(true);
    if (bt_os_udp_open(&self, 0, &waker->socket) != BT_OS_OK) return false;
    waker->sender = waker->socket;
    return bt_os_socket_get_address(waker->socket, &self) &&
           bt_os_socket_connect(waker->socket, &self);
#else
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, pair) != 0) return false;
    *waker = (bt_os_waker){pair[0], pair[1]};
    return bt_os_socket_prepare(waker->socket) && bt_os_socket_prepare(waker->sender);
#endif
}

void bt_os_waker_close(bt_os_waker *waker) {
    if (waker->sender != waker->socket) bt_os_socket_close(waker->sender);
    bt_os_socket_close(waker->socket);
    waker->socket = waker->sender = BT_OS_NO_SOCKET;
}

/* send fails only if the buffer is full, and the socket is then already readable. */
void bt_os_waker_wake(const bt_os_waker *waker) {
    send((bt_native_socket)waker->sender, "", 1, 0);
}

void bt_os_waker_clear(const bt_os_waker *waker) {
    char byte;
    while (recv((bt_native_socket)waker->socket, &byte, 1, 0) > 0) continue;
}
