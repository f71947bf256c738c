/* The operator's bans as JSON, and the file that keeps them across restarts. */
#ifndef BT_BAN_FILE_H
#define BT_BAN_FILE_H

#include "server/core/bans.h"
#include "server/daemon/support/error.h"

#include <jansson.h>
#include <limits.h>
#include <sys/stat.h>

typedef struct bt_ban_file {
    char path[PATH_MAX];
    struct stat status; /* at the last load or update; zero if the file was missing */
} bt_ban_file;

/* `kind` is "account" or "address"; `target` is an account id, an address or a CIDR range. */
bool bt_ban_parse(const char *kind, const char *target, bt_ban *ban, bt_error *error);
/* A JSON array of {"kind": ..., "target": ...}, which the caller frees. NULL if allocation fails.
 */
char *bt_ban_list_format(const bt_ban_list *list);
/* *list is empty on failure. */
bool bt_ban_list_decode(const json_t *array, bt_ban_list *list, bt_error *error);

/* A missing file is an empty list. *list is empty on failure. */
bool bt_ban_file_load(bt_ban_file *file, bt_ban_list *list, bt_error *error);
/* True if the file exists, and has not been written since the last load or update. */
bool bt_ban_file_is_unchanged(const bt_ban_file *file);
/* For a list that a cluster's store holds too, so it does not wait for the disk. */
bool bt_ban_file_save_copy(const char *path, const bt_ban_list *list, bt_error *error);
/* Adds `ban` to the file or removes it, and sets *list to the file's new content. Relays that share
 * a key share the file, so it is loaded first if it has changed; otherwise its content is
 * `current`. On failure it is unchanged, and *list is empty. */
bool bt_ban_file_update(bt_ban_file *file, const bt_ban_list *current, const bt_ban *ban,
                        bool is_banned, bt_ban_list *list, bt_error *error);

#endif
