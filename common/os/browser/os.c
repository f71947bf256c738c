/* The part of common/os that libbaton calls, for a page: no threads, descriptors or resolver. */
#include "common/os/poll.h"
#include "common/os/resolve.h"
#include "common/os/thread.h"
#include "common/os/udp.h"

#include <arpa/inet.h>

bool bt_os_parse_address(const char *text, bt_address *address) {
    uint8_t ipv4[BT_IPV4_BYTES];
    *address = (bt_address){0};
    if (inet_pton(AF_INET, text, ipv4) != 1) return inet_pton(AF_INET6, text, address->ip) == 1;
    *address = bt_address_from_ipv4(ipv4);
    return true;
}

/* The wildcard address stands for the host name, which only a WebSocket can resolve. */
size_t bt_os_resolve(const char *host, uint16_t port, bt_os_family family, bt_address *addresses,
                     size_t capacity) {
    (void)host;
    (void)capacity;
    addresses[0] = bt_address_any(family != BT_OS_IPV6);
    addresses[0].port = port;
    return 1;
}

bool bt_os_udp_get_source_address(const bt_address *remote, bt_address *source) {
    (void)remote;
    (void)source;
    return false;
}

/* Packets arrive only after the caller has returned to the page's event loop. */
bool bt_os_poll(bt_os_watch *watches, size_t count, bt_time deadline) {
    (void)watches;
    (void)count;
    (void)deadline;
    return false;
}

bt_os_thread *bt_os_thread_start(void (*run)(void *argument), void *argument) {
    (void)run;
    (void)argument;
    return NULL;
}

void bt_os_thread_join(bt_os_thread *thread) {
    (void)thread;
}

void bt_os_thread_detach(bt_os_thread *thread) {
    (void)thread;
}

bt_os_mutex *bt_os_mutex_new(void) {
    return NULL;
}

void bt_os_mutex_free(bt_os_mutex *mutex) {
    (void)mutex;
}

void bt_os_mutex_lock(bt_os_mutex *mutex) {
    (void)mutex;
}

void bt_os_mutex_unlock(bt_os_mutex *mutex) {
    (void)mutex;
}
