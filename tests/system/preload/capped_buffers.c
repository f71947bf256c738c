/* For LD_PRELOAD: caps one socket buffer as Linux's default sysctl does, which a test must not
 * change. CAPPED_SYSCTL is rmem_max or wmem_max. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int max_bytes = 212992;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int setsockopt(int socket, int level, int option, const void *value, socklen_t size) {
    const char *sysctl = getenv("CAPPED_SYSCTL");
    const int capped_option = sysctl && strcmp(sysctl, "rmem_max") == 0 ? SO_RCVBUF : SO_SNDBUF;
    if (level == SOL_SOCKET && option == capped_option && *(const int *)value > max_bytes)
        value = &max_bytes;
    return (int)syscall(SYS_setsockopt, socket, level, option, value, size);
}
