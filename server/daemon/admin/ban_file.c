/* Converts the operator's bans to and from JSON, and stores them in a file. */
#include "server/daemon/admin/ban_file.h"

#include "server/daemon/config/value.h"
#include "server/daemon/support/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool bt_ban_parse(const char *kind, const char *target, bt_ban *ban, bt_error *error) {
    *ban = (bt_ban){0};
    if (strcmp(kind, "address") == 0) return bt_value_parse_range(target, &ban->range, error);
    if (strcmp(kind, "account") != 0)
        return bt_error_set(error, "the kind of a ban must be account or address");
    const size_t size = strlen(target);
    if (size == 0 || size > BT_ACCOUNT_MAX_BYTES)
        return bt_error_set(error, "the account id has %zu bytes, but must have 1 to %d", size,
                            BT_ACCOUNT_MAX_BYTES);
    memcpy(ban->account, target, size + 1);
    return true;
}

static bool write_ban(FILE *out, const bt_ban *ban) {
    if (ban->account[0]) {
        json_auto_t *account = json_string(ban->account);
        return fputs("{\"kind\":\"account\",\"target\":", out) >= 0 &&
               json_dumpf(account, out, JSON_ENCODE_ANY) == 0 && fputc('}', out) >= 0;
    }
    char range[BT_RANGE_TEXT_BYTES];
    bt_value_format_range(&ban->range, range);
    return fprintf(out, "{\"kind\":\"address\",\"target\":\"%s\"}", range) >= 0;
}

/* A JSON tree of a full list would block the event loop for several ticks. */
char *bt_ban_list_format(const bt_ban_list *list) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) return NULL;
    bool succeeded = fputc('[', out) >= 0;
    for (size_t i = 0; succeeded && i < list->count; i++)
        succeeded = fputs(i ? ",\n" : "\n", out) >= 0 && write_ban(out, &list->bans[i]);
    succeeded = succeeded && fputs("\n]", out) >= 0;
    if (fclose(out) == 0 && succeeded) return text;
    free(text);
    return NULL;
}

static bool add_ban(bt_ban_list *list, const bt_ban *ban, bt_error *error) {
    const baton_result result = bt_ban_list_add(list, ban);
    if (result == BATON_TOO_LARGE)
        return bt_error_set(error, "too many bans: the maximum is %d", BT_RELAY_MAX_BANS);
    return result == BATON_OK || bt_error_set(error, "out of memory");
}

static bool decode_ban(json_t *object, bt_ban_list *list, bt_error *error) {
    const char *kind, *target;
    bt_ban ban;
    if (json_unpack(object, "{ss ss}", "kind", &kind, "target", &target) != 0)
        return bt_error_set(error, "expected an object with the strings kind and target");
    return bt_ban_parse(kind, target, &ban, error) && add_ban(list, &ban, error);
}

bool bt_ban_list_decode(const json_t *array, bt_ban_list *list, bt_error *error) {
    *list = (bt_ban_list){0};
    if (!json_is_array(array)) return bt_error_set(error, "expected a JSON array");
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (decode_ban(json_array_get(array, i), list, error)) continue;
        bt_ban_list_clear(list);
        return bt_error_set(error, "ban %zu: %s", i + 1, error->text);
    }
    return true;
}

bool bt_ban_file_load(bt_ban_file *file, bt_ban_list *list, bt_error *error) {
    const char *path = file->path;
    *list = (bt_ban_list){0};
    file->status = (struct stat){0};
    FILE *stream = fopen(path, "re");
    if (!stream)
        return errno == ENOENT || bt_error_set(error, "ban file %s: %s", path, strerror(errno));
    struct stat status = {0};
    fstat(fileno(stream), &status);
    json_error_t json_error;
    json_auto_t *array = json_loadf(stream, 0, &json_error);
    fclose(stream);
    if (!array)
        return bt_error_set(error, "ban file %s: invalid JSON in line %d", path, json_error.line);
    if (!bt_ban_list_decode(array, list, error))
        return bt_error_set(error, "ban file %s: %s", path, error->text);
    file->status = status;
    return true;
}

bool bt_ban_file_is_unchanged(const bt_ban_file *file) {
    const struct stat *known = &file->status;
    struct stat status;
    return stat(file->path, &status) == 0 && status.st_ino == known->st_ino &&
           status.st_size == known->st_size && status.st_mtim.tv_sec == known->st_mtim.tv_sec &&
           status.st_mtim.tv_nsec == known->st_mtim.tv_nsec;
}

static bool copy_list(const bt_ban_list *source, bt_ban_list *list, bt_error *error) {
    for (size_t i = 0; i < source->count; i++)
        if (!add_ban(list, &source->bans[i], error)) return false;
    return true;
}

static bool replace_file(const char *path, const char *text, bool is_durable, struct stat *status) {
    char temporary_file[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(temporary_file, sizeof temporary_file, "%s.XXXXXX", path);
    const int file = mkstemp(temporary_file);
    if (file < 0) return false;
    const bool is_replaced = bt_file_write(file, (bt_span){(const uint8_t *)text, strlen(text)}) &&
                             (!is_durable || fsync(file) == 0) && fstat(file, status) == 0 &&
                             rename(temporary_file, path) == 0;
    const int saved_errno = errno;
    close(file);
    if (!is_replaced) unlink(temporary_file);
    errno = saved_errno;
    return is_replaced;
}

static bool save_list(const char *path, const bt_ban_list *list, bool is_durable,
                      struct stat *status, bt_error *error) {
    char *text = bt_ban_list_format(list);
    const bool is_saved = (text && replace_file(path, text, is_durable, status)) ||
                          bt_error_set(error, "cannot write %s: %s", path, strerror(errno));
    free(text);
    return is_saved;
}

bool bt_ban_file_save_copy(const char *path, const bt_ban_list *list, bt_error *error) {
    return save_list(path, list, false, &(struct stat){0}, error);
}

static bool edit_list(bt_ban_list *list, const bt_ban *ban, bool is_banned, bt_error *error) {
    const bool was_banned = bt_ban_list_remove(list, ban);
    if (is_banned) return add_ban(list, ban, error);
    return was_banned || bt_error_set(error, "no such ban: see batonctl bans");
}

bool bt_ban_file_update(bt_ban_file *file, const bt_ban_list *current, const bt_ban *ban,
                        bool is_banned, bt_ban_list *list, bt_error *error) {
    *list = (bt_ban_list){0};
    const bool is_loaded = bt_ban_file_is_unchanged(file) ? copy_list(current, list, error)
                                                          : bt_ban_file_load(file, list, error);
    /* Unlike a room record, a ban must survive a power failure. */
    if (is_loaded && edit_list(list, ban, is_banned, error) &&
        save_list(file->path, list, true, &file->status, error))
        return true;
    file->status = (struct stat){0}; /* `current` may lack what was just loaded */
    bt_ban_list_clear(list);
    return false;
}
