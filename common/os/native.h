/* A portability layer over BSD sockets and Winsock. Private to common/os. */
#ifndef BT_OS_NATIVE_H
#define BT_OS_NATIVE_H

#ifdef __APPLE__
#define __APPLE_USE_RFC_3542 /* for IPV6_PKTINFO; it must precede <netinet/in.h> */
#endif

#ifdef _WIN32
#include <winsock2.h>

#include <iphlpapi.h>
#include <mswsock.h>
#include <ws2tcpip.h>

typedef SOCKET bt_native_socket;
typedef int bt_native_size;
#define BT_SOCKET_ERROR WSAGetLastError()
#define BT_ERROR(name) WSA##name
#else
#include <arpa/inet.h>
#include <errno.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

typedef int bt_native_socket;
typedef size_t bt_native_size;
#define BT_SOCKET_ERROR errno
#define BT_ERROR(name) name
#endif

#include "common/os/socket.h"

typedef union bt_native_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} bt_native_address;

/* Returns the size of `native`. */
socklen_t bt_os_to_native(const bt_address *address, bt_native_address *native);
/* Returns false, with `address` zeroed, if `native` is neither IPv4 nor IPv6. */
bool bt_os_from_native(const struct sockaddr *native, bt_address *address);

/* Maps errno or WSAGetLastError to a status. */
bt_os_status bt_os_socket_get_error(void);
bt_os_status bt_os_socket_open(const bt_address *address, int type, bt_os_socket *opened);
/* Makes `socket` non-blocking and close-on-exec. */
bool bt_os_socket_prepare(bt_os_socket socket);
/* Closes `socket` after a failed call, and returns that call's status. */
bt_os_status bt_os_socket_close_on_error(bt_os_socket *socket);
bool bt_os_socket_set_option(bt_os_socket socket, int level, int option, int value);
/* With `free_bind`, `local` need not be assigned to an interface yet (Linux only). */
bool bt_os_socket_bind(bt_os_socket socket, const bt_address *local, bool free_bind);
bool bt_os_socket_connect(bt_os_socket socket, const bt_address *remote);

#endif
