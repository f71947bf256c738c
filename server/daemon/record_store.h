/* Stores one record file per room, from which the next process restores the rooms.
 *
 * A record is rewritten only when its room changes, so its mtime does not measure downtime. The
 * directory's mtime does: it is updated periodically while there are rooms. */
#ifndef BT_RECORD_STORE_H
#define BT_RECORD_STORE_H

#include "server/daemon/support/log.h"

#include <limits.h>

enum { BT_RECORD_STORE_MTIME_INTERVAL_MS = 1000 };

typedef struct bt_record_store {
    char path[PATH_MAX];
    int directory;        /* locked with flock; -1 while closed, which disables writes */
    int spare_descriptor; /* closed on EMFILE to free a descriptor */
} bt_record_store;

#define BT_RECORD_STORE_CLOSED ((bt_record_store){.directory = -1, .spare_descriptor = -1})

/* Sets errno on failure: EWOULDBLOCK if another relay has locked the directory. */
bool bt_record_store_open(bt_record_store *store, const char *path);
/* Removes the directory if it is empty, and otherwise updates its mtime. */
void bt_record_store_close(bt_record_store *store);
/* Passes every record to bt_relay_restore, and deletes those that it rejects. */
void bt_record_store_restore_rooms(bt_record_store *store, bt_relay *relay, bt_log *log);
/* An empty `record` deletes the room's file. On failure, deletes the file and sets errno. */
bool bt_record_store_write_record(bt_record_store *store, uint64_t room_id, bt_span record);
/* Call every BT_RECORD_STORE_MTIME_INTERVAL_MS while there are rooms. */
void bt_record_store_update_mtime(const bt_record_store *store);

#endif
