/* Connects to a control socket: for batonctl's requests, and for batond's in-use probe. */
#include "server/daemon/support/control_socket.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

bool bt_control_socket_make_address(const char *path, struct sockaddr_un *address) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length = snprintf(address->sun_path, sizeof address->sun_path, "%s", path);
    errno = length ? ENAMETOOLONG : ENOENT;
    return length > 0 && (size_t)length < sizeof address->sun_path;
}

int bt_control_socket_connect(const char *path, int timeout_s) {
    struct sockaddr_un address;
    if (!bt_control_socket_make_address(path, &address)) return -1;
    const int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0) return -1;
    const struct timeval timeout = {.tv_sec = timeout_s};
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) == 0) return connection;
    close(connection);
    return -1;
}
