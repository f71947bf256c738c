/* Connects to a control socket: for batonctl's requests, and for batond's in-use probe. */
#ifndef BT_CONTROL_SOCKET_H
#define BT_CONTROL_SOCKET_H

#include <stdbool.h>
#include <sys/un.h>

/* Both functions set errno on failure. */
bool bt_control_socket_make_address(const char *path, struct sockaddr_un *address);
/* Returns a blocking descriptor with send and receive timeouts of `timeout_s`, or -1. */
int bt_control_socket_connect(const char *path, int timeout_s);

#endif
