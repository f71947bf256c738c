/* The socket type and status codes. Every socket is non-blocking, close-on-exec and never raises
 * SIGPIPE. */
#ifndef BT_OS_SOCKET_H
#define BT_OS_SOCKET_H

#include "baton_result.h"
#include "common/base/address.h"
#include "common/wire/protocol.h"

typedef intptr_t bt_os_socket; /* on POSIX, the descriptor */

#define BT_OS_NO_SOCKET ((bt_os_socket)-1)

typedef enum bt_os_status {
    BT_OS_OK,
    BT_OS_WOULD_BLOCK,
    BT_OS_IN_USE,
    BT_OS_NO_FAMILY, /* the address family is not supported */
    BT_OS_EXHAUSTED, /* out of descriptors or memory */
    BT_OS_FAILED
} bt_os_status;

/* Ignores BT_OS_NO_SOCKET. */
void bt_os_socket_close(bt_os_socket socket);
/* Gets the bound address and port. */
bool bt_os_socket_get_address(bt_os_socket socket, bt_address *address);

#endif
