/* Reads and writes small files in one call, and creates their parent directories. */
#ifndef BT_FILES_H
#define BT_FILES_H

#include "common/wire/protocol.h"

#include <limits.h>
#include <sys/types.h>

/* All functions set errno on failure. */

/* Returns the size, or -1. A file of `capacity` bytes or more fails with EFBIG. `directory` is the
 * dirfd of openat. */
ssize_t bt_file_read(int directory, const char *path, void *bytes, size_t capacity);
/* A short write fails with ENOSPC, since it is the first symptom of a full disk. */
bool bt_file_write(int file, bt_span bytes);
/* Creates the missing parent directories of `path`, with mode 0700. */
bool bt_file_create_parents(const char *path);

#endif
