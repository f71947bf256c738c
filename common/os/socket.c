/* Opens, binds and closes sockets, and converts their addresses. */
#include "common/os/native.h"

#include <string.h>
#ifndef _WIN32
#include <fcntl.h>
#include <unistd.h>
#endif

#ifndef SOCK_CLOEXEC
#define SOCK_CLOEXEC 0
#endif

socklen_t bt_os_to_native(const bt_address *address, bt_native_address *native) {
    memset(native, 0, sizeof *native);
    if (bt_address_is_ipv4(address)) {
        native->ipv4.sin_family = AF_INET;
        native->ipv4.sin_port = htons(address->port);
        memcpy(&native->ipv4.sin_addr, address->ip + BT_IPV4_OFFSET_BYTES, BT_IPV4_BYTES);
        return sizeof native->ipv4;
    }
    native->ipv6.sin6_family = AF_INET6;
    native->ipv6.sin6_port = htons(address->port);
    native->ipv6.sin6_scope_id = address->scope;
    memcpy(&native->ipv6.sin6_addr, address->ip, sizeof address->ip);
    return sizeof native->ipv6;
}

bool bt_os_from_native(const struct sockaddr *native, bt_address *address) {
    const bt_native_address *typed = (const bt_native_address *)native;
    *address = (bt_address){0};
    if (native->sa_family == AF_INET) {
        *address = bt_address_from_ipv4((const uint8_t *)&typed->ipv4.sin_addr);
        address->port = ntohs(typed->ipv4.sin_port);
        return true;
    }
    if (native->sa_family != AF_INET6) return false;
    memcpy(address->ip, &typed->ipv6.sin6_addr, sizeof address->ip);
    address->port = ntohs(typed->ipv6.sin6_port);
    address->scope = typed->ipv6.sin6_scope_id;
    return true;
}

bt_os_status bt_os_socket_get_error(void) {
    switch (BT_SOCKET_ERROR) {
    case BT_ERROR(EWOULDBLOCK):
    case BT_ERROR(EINPROGRESS):
    case BT_ERROR(EINTR): return BT_OS_WOULD_BLOCK;
    case BT_ERROR(EADDRINUSE): return BT_OS_IN_USE;
    case BT_ERROR(EAFNOSUPPORT): return BT_OS_NO_FAMILY;
#ifndef _WIN32
    case ENFILE:
    case ENOMEM:
#endif
    case BT_ERROR(EMFILE):
    case BT_ERROR(ENOBUFS): return BT_OS_EXHAUSTED;
    default: return BT_OS_FAILED;
    }
}

bool bt_os_socket_prepare(bt_os_socket socket) {
#ifdef _WIN32
    u_long on = 1;
    SetHandleInformation((HANDLE)socket, HANDLE_FLAG_INHERIT, 0);
    return ioctlsocket((SOCKET)socket, (long)FIONBIO, &on) == 0;
#else
    return fcntl((int)socket, F_SETFD, FD_CLOEXEC) == 0 &&
           fcntl((int)socket, F_SETFL, O_NONBLOCK) == 0;
#endif
}

bt_os_status bt_os_socket_open(const bt_address *address, int type, bt_os_socket *opened) {
    const bool ipv4 = bt_address_is_ipv4(address);
    *opened = (bt_os_socket)socket(ipv4 ? AF_INET : AF_INET6, type | SOCK_CLOEXEC, 0);
    if (*opened == BT_OS_NO_SOCKET) return bt_os_socket_get_error();
    const bool ready = bt_os_socket_prepare(*opened) &&
                       (ipv4 || bt_os_socket_set_option(*opened, IPPROTO_IPV6, IPV6_V6ONLY, 1));
    return ready ? BT_OS_OK : bt_os_socket_close_on_error(opened);
}

void bt_os_socket_close(bt_os_socket socket) {
    if (socket == BT_OS_NO_SOCKET) return;
#ifdef _WIN32
    closesocket((SOCKET)socket);
#else
    close((int)socket);
#endif
}

bt_os_status bt_os_socket_close_on_error(bt_os_socket *socket) {
    const bt_os_status status = bt_os_socket_get_error();
    bt_os_socket_close(*socket);
    *socket = BT_OS_NO_SOCKET;
    return status;
}

bool bt_os_socket_set_option(bt_os_socket socket, int level, int option, int value) {
    return setsockopt((bt_native_socket)socket, level, option, (const char *)&value,
                      sizeof value) == 0;
}

bool bt_os_socket_bind(bt_os_socket socket, const bt_address *local, bool free_bind) {
    bt_native_address native;
    const socklen_t size = bt_os_to_native(local, &native);
#ifdef IP_FREEBIND
    if (free_bind) bt_os_socket_set_option(socket, IPPROTO_IP, IP_FREEBIND, 1); /* for IPv6 too */
#else
    (void)free_bind;
#endif
    return bind((bt_native_socket)socket, &native.any, size) == 0;
}

bool bt_os_socket_connect(bt_os_socket socket, const bt_address *remote) {
    bt_native_address native;
    const socklen_t size = bt_os_to_native(remote, &native);
    return connect((bt_native_socket)socket, &native.any, size) == 0 ||
           bt_os_socket_get_error() == BT_OS_WOULD_BLOCK;
}

bool bt_os_socket_get_address(bt_os_socket socket, bt_address *address) {
    bt_native_address native = {0};
    socklen_t size = sizeof native;
    return getsockname((bt_native_socket)socket, &native.any, &size) == 0 &&
           bt_os_from_native(&native.any, address);
}
