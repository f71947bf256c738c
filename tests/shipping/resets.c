/* Windows fails a receive with WSAECONNRESET after an earlier datagram reached a closed port. Wine
 * does not, so this program wraps WSARecvMsg and injects that error before every datagram. */
#ifdef _WIN32
#include "common/os/native.h"
#include "common/os/poll.h"
#include "common/os/system.h"
#include "common/os/udp.h"

#include <stdio.h>

enum { DATAGRAMS = 3 };

static LPFN_WSARECVMSG real_receive;
static int resets;

static int WINAPI receive_after_reset(SOCKET socket, WSAMSG *message, DWORD *size,
                                      WSAOVERLAPPED *overlapped,
                                      LPWSAOVERLAPPED_COMPLETION_ROUTINE done) {
    static bool reset;
    reset = !reset;
    if (!reset) return real_receive(socket, message, size, overlapped, done);
    resets++;
    WSASetLastError(WSAECONNRESET);
    return SOCKET_ERROR;
}

/* These names are defined by the linker's --wrap. */
extern __typeof__(WSAIoctl) *__real___imp_WSAIoctl;

static int WINAPI wrap_ioctl(SOCKET socket, DWORD code, void *in, DWORD in_size, void *out,
                             DWORD out_size, DWORD *size, WSAOVERLAPPED *overlapped,
                             LPWSAOVERLAPPED_COMPLETION_ROUTINE done) {
    *(LPFN_WSARECVMSG *)out = receive_after_reset;
    return __real___imp_WSAIoctl(socket, code, in, in_size, &real_receive, out_size, size,
                                 overlapped, done);
}

__typeof__(WSAIoctl) *__wrap___imp_WSAIoctl = wrap_ioctl;

int main(void) {
    static bt_os_datagram datagrams[BT_OS_BATCH_DATAGRAMS];
    bt_address self = bt_address_loopback(true);
    bt_os_watch watch = {.events = BT_OS_READABLE};
    if (!bt_os_init() || bt_os_udp_open(&self, 0, &watch.socket) != BT_OS_OK ||
        !bt_os_socket_get_address(watch.socket, &self))
        return 1;
    for (uint8_t i = 0; i < DATAGRAMS; i++) bt_os_udp_send(watch.socket, &self, &i, 1);
    bt_os_poll(&watch, 1, bt_os_get_time() + BT_MS(60000));

    const size_t count = bt_os_udp_receive(watch.socket, datagrams, BT_OS_BATCH_DATAGRAMS);
    int received = 0;
    for (size_t i = 0; i < count; i++)
        received += datagrams[i].size == 1 && datagrams[i].data[0] == received;
    if (received == DATAGRAMS && resets >= DATAGRAMS) return 0;
    fprintf(stderr, "%d of %d datagrams were received despite %d resets\n", received, DATAGRAMS,
            resets);
    return 1;
}
#endif
