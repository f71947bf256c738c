/* Reads and writes small files in one call, and creates their parent directories. */
#include "server/daemon/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ssize_t bt_file_read(int directory, const char *path, void *bytes, size_t capacity) {
    const int file = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return -1;
    size_t size = 0;
    ssize_t count = 0;
    while (size < capacity && (count = read(file, (char *)bytes + size, capacity - size)) > 0)
        size += (size_t)count;
    const int saved_errno = count < 0 ? errno : EFBIG;
    close(file);
    errno = saved_errno;
    return count == 0 ? (ssize_t)size : -1;
}

bool bt_file_write(int file, bt_span bytes) {
    errno = ENOSPC;
    return write(file, bytes.data, bytes.size) == (ssize_t)bytes.size;
}

bool bt_file_create_parents(const char *path) {
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char directory[PATH_MAX];
        snprintf(directory, sizeof directory, "%.*s", (int)(slash - path), path);
        if (mkdir(directory, S_IRWXU) != 0 && errno != EEXIST) return false;
    }
    return true;
}
