/* Stores one record file per room, from which the next process restores the rooms. */
#include "server/daemon/record_store.h"

#include "common/os/system.h"
#include "server/daemon/support/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TEMPORARY_FILE_NAME "draft"
#define RECORD_SUFFIX ".room"

enum { ID_DIGITS = 16 };
enum { RENAME_EXCHANGE_FLAG = 2 }; /* musl has neither RENAME_EXCHANGE nor renameat2 */

static int reserve_descriptor(const bt_record_store *store) {
    return fcntl(store->directory, F_DUPFD_CLOEXEC, 0);
}

/* Whoever can write a record can enter a room, so the effective user must own the directory. */
static bool restrict_to_owner(int directory) {
    struct stat status;
    errno = EPERM;
    return fstat(directory, &status) == 0 && status.st_uid == geteuid() &&
           !fchmod(directory, S_IRWXU);
}

bool bt_record_store_open(bt_record_store *store, const char *path) {
    *store = BT_RECORD_STORE_CLOSED;
    if (mkdir(path, S_IRWXU) != 0 && errno != EEXIST) return false;
    const int directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0) return false;
    if (flock(directory, LOCK_EX | LOCK_NB) != 0 || !restrict_to_owner(directory)) {
        close(directory);
        return false;
    }
    snprintf(store->path, sizeof store->path, "%s", path);
    store->directory = directory;
    store->spare_descriptor = reserve_descriptor(store);
    return true;
}

void bt_record_store_close(bt_record_store *store) {
    if (store->directory < 0) return;
    if (rmdir(store->path) != 0) bt_record_store_update_mtime(store);
    close(store->spare_descriptor);
    close(store->directory);
    *store = BT_RECORD_STORE_CLOSED;
}

void bt_record_store_update_mtime(const bt_record_store *store) {
    if (store->directory >= 0) futimens(store->directory, NULL);
}

/* ---- Writing ---- */

/* No fsync: records must survive a process restart, but no match survives a reboot. The replaced
 * file becomes the next temporary file, which saves creating and deleting an inode per write. */
static bool replace_file(int directory, const char *name, bt_span record) {
    const int file =
        openat(directory, TEMPORARY_FILE_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0) return false;
    const bool written = bt_file_write(file, record) && ftruncate(file, (off_t)record.size) == 0;
    close(file);
    if (!written) return false;
    /* On ext4, renaming over a file forces a synchronous write, which can take milliseconds. */
    return syscall(SYS_renameat2, directory, TEMPORARY_FILE_NAME, directory, name,
                   RENAME_EXCHANGE_FLAG) == 0 ||
           renameat(directory, TEMPORARY_FILE_NAME, directory, name) == 0;
}

/* A restart must not restore a stale record. Truncation works even in a read-only directory. */
static bool delete_file(int directory, const char *name) {
    if (unlinkat(directory, name, 0) == 0 || errno == ENOENT) return true;
    const int saved_errno = errno;
    const int file = openat(directory, name, O_WRONLY | O_TRUNC | O_CLOEXEC);
    if (file >= 0) close(file);
    errno = saved_errno;
    return false;
}

bool bt_record_store_write_record(bt_record_store *store, uint64_t room_id, bt_span record) {
    if (store->directory < 0) return true;
    char name[ID_DIGITS + sizeof RECORD_SUFFIX];
    snprintf(name, sizeof name, "%0*" PRIx64 RECORD_SUFFIX, ID_DIGITS, room_id);
    if (record.size == 0) {
        unlinkat(store->directory, TEMPORARY_FILE_NAME, 0); /* it may hold this room's secrets */
        return delete_file(store->directory, name);
    }

    bool stored = replace_file(store->directory, name, record);
    if (!stored && errno == EMFILE) {
        close(store->spare_descriptor);
        stored = replace_file(store->directory, name, record);
        store->spare_descriptor = reserve_descriptor(store);
    }
    if (stored) return true;

    const int saved_errno = errno;
    delete_file(store->directory, name);
    unlinkat(store->directory, TEMPORARY_FILE_NAME, 0);
    errno = saved_errno;
    return false;
}

/* ---- Reading ---- */

static int64_t convert_to_ms(struct timespec time) {
    return (int64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* Returns a lower bound: the relay may have run for one more interval after the last mtime update.
 */
static uint64_t get_downtime_ms(int directory) {
    struct stat status;
    struct timespec now;
    if (fstat(directory, &status) != 0 || clock_gettime(CLOCK_REALTIME, &now) != 0) return 0;
    const int64_t downtime_ms =
        convert_to_ms(now) - convert_to_ms(status.st_mtim) - BT_RECORD_STORE_MTIME_INTERVAL_MS;
    return downtime_ms > 0 ? (uint64_t)downtime_ms : 0;
}

static int is_record_file(const struct dirent *entry) {
    return strspn(entry->d_name, "0123456789abcdef") == ID_DIGITS &&
           strcmp(entry->d_name + ID_DIGITS, RECORD_SUFFIX) == 0;
}

/* Returns NULL on success, or the error text. */
static const char *restore_room(int directory, const char *name, bt_relay *relay,
                                uint64_t downtime_ms) {
    uint8_t bytes[BT_RECORD_MAX_BYTES + 1];
    const ssize_t size = bt_file_read(directory, name, bytes, sizeof bytes);
    if (size < 0) return strerror(errno);
    const baton_result result =
        bt_relay_restore(relay, (bt_span){bytes, (size_t)size}, downtime_ms, bt_os_get_time());
    switch (result) {
    case BATON_OK: return NULL;
    case BATON_PROTOCOL_ERROR: return "the record is corrupt";
    case BATON_WRONG_KEY: return "the record was written with a different key";
    case BATON_TIMED_OUT: return "the downtime exceeded the room's timeout";
    default: return baton_result_name(result);
    }
}

void bt_record_store_restore_rooms(bt_record_store *store, bt_relay *relay, bt_log *log) {
    if (store->directory < 0) return;
    const uint64_t downtime_ms = get_downtime_ms(store->directory);
    unlinkat(store->directory, TEMPORARY_FILE_NAME, 0);
    struct dirent **entries = NULL;
    const int count = scandir(store->path, &entries, is_record_file, NULL);
    if (count < 0) bt_log_write(log, LOG_ERR, "cannot list %s: %s", store->path, strerror(errno));

    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        const char *error_text = restore_room(store->directory, name, relay, downtime_ms);
        if (error_text) {
            bt_log_write_limited(log, LOG_WARNING, "room record %s dropped: %s", name, error_text);
            unlinkat(store->directory, name, 0);
        }
        free(entries[i]);
    }
    free(entries);
    if (count > 0)
        bt_log_write(log, LOG_NOTICE, "restored %" PRIu32 " of %d rooms",
                     bt_relay_get_stats(relay)->rooms, count);
}
