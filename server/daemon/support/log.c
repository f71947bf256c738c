/* Non-blocking, rate-limited logging to standard error, as text or JSON. */
#include "server/daemon/support/log.h"

#include "common/base/escape.h"
#include "common/base/string_builder.h"
#include "common/os/system.h"
#include "server/daemon/support/json_text.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define BURST_US BT_MS(10000)

enum { TEXT_BYTES = 1536, PREFIX_BYTES = 48, LINE_BYTES = PIPE_BUF /* each write is atomic */ };

void bt_log_init(bt_log *log) {
    *log = (bt_log){.settings.level = LOG_INFO};
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat stream;
    if (!journal || fstat(STDERR_FILENO, &stream) != 0) return;
    char stderr_id[PREFIX_BYTES];
    snprintf(stderr_id, sizeof stderr_id, "%ju:%ju", (uintmax_t)stream.st_dev,
             (uintmax_t)stream.st_ino);
    log->to_journal = strcmp(journal, stderr_id) == 0;
}

void bt_log_configure(bt_log *log, const bt_log_settings *settings) {
    log->settings = *settings;
}

/* ---- Lines ---- */

static const char *get_level_name(int priority) {
    static const char *const names[] = {[LOG_ERR] = "error",
                                        [LOG_WARNING] = "warning",
                                        [LOG_NOTICE] = "notice",
                                        [LOG_INFO] = "info"};
    return names[priority];
}

static void append_time(bt_string_builder *line, bool has_milliseconds) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    char text[PREFIX_BYTES];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&now.tv_sec, &(struct tm){0}));
    if (has_milliseconds) bt_string_builder_append(line, "%s.%03ldZ", text, now.tv_nsec / 1000000);
    else bt_string_builder_append(line, "%sZ", text);
}

static void append_text(bt_string_builder *line, const bt_log *log, int priority,
                        const char *message) {
    if (!log->to_journal) {
        append_time(line, false);
        bt_string_builder_append(line, " ");
        if (priority <= LOG_WARNING)
            bt_string_builder_append(line, "%s: ", get_level_name(priority));
    }
    bt_string_builder_append(line, "%s\n", message);
}

/* Escaping can multiply the size of `message`, which is then truncated until the line fits. */
static bool append_json(bt_string_builder *line, int priority, char *message, json_t *fields) {
    char time_text[PREFIX_BYTES], text[LINE_BYTES - PREFIX_BYTES];
    bt_string_builder time_builder = bt_string_builder_make(time_text, sizeof time_text);
    append_time(&time_builder, true);
    for (;; message[strlen(message) / 2] = '\0') {
        json_auto_t *object =
            json_pack("{ss ss so}", "time", time_text, "level", get_level_name(priority), "message",
                      bt_json_make_string(message));
        if (fields) json_object_update(object, fields);
        const size_t size = json_dumpb(object, text, sizeof text, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (size > sizeof text && message[0]) continue;
        if (size == 0 || size > sizeof text) return false;
        bt_string_builder_append(line, "%.*s\n", (int)size, text);
        return true;
    }
}

/* Polls before writing, since O_NONBLOCK would affect every process that shares the stream.
 * `fields` is NULL, or further members of a JSON line. */
static bool try_write_line(const bt_log *log, int priority, char *message, json_t *fields) {
    struct pollfd stream = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (poll(&stream, 1, 0) != 1) return false;
    char text[LINE_BYTES];
    bt_string_builder line = bt_string_builder_make(text, sizeof text);
    if (log->to_journal) bt_string_builder_append(&line, "<%d>", priority);
    if (log->settings.format == BT_LOG_FORMAT_TEXT) append_text(&line, log, priority, message);
    else if (!append_json(&line, priority, message, fields)) return false;
    return write(STDERR_FILENO, text, strlen(text)) > 0;
}

static void report_dropped_lines(bt_log *log) {
    if (log->dropped_count == log->reported_dropped_count) return;
    char text[TEXT_BYTES];
    snprintf(text, sizeof text,
             "%" PRIu64
             " log lines dropped: lines_per_second was exceeded, or stderr was not writable",
             log->dropped_count - log->reported_dropped_count);
    if (try_write_line(log, LOG_WARNING, text, NULL))
        log->reported_dropped_count = log->dropped_count;
}

static void write_line(bt_log *log, int priority, char *message, json_t *fields) {
    report_dropped_lines(log);
    if (!try_write_line(log, priority, message, fields)) log->dropped_count++;
}

__attribute__((format(printf, 3, 0))) static void
write_formatted(bt_log *log, int priority, const char *format, va_list arguments) {
    char text[TEXT_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    write_line(log, priority, text, NULL);
}

static bool try_consume_token(bt_log *log, int priority) {
    if (bt_token_bucket_try_consume(&log->rate_limits[priority], 1, log->settings.lines_per_s,
                                    BURST_US, bt_os_get_time()))
        return true;
    log->dropped_count++;
    return false;
}

void bt_log_write(bt_log *log, int priority, const char *format, ...) {
    if (priority > log->settings.level) return;
    va_list arguments;
    va_start(arguments, format);
    write_formatted(log, priority, format, arguments);
    va_end(arguments);
}

void bt_log_write_limited(bt_log *log, int priority, const char *format, ...) {
    if (priority > log->settings.level || !try_consume_token(log, priority)) return;
    va_list arguments;
    va_start(arguments, format);
    write_formatted(log, priority, format, arguments);
    va_end(arguments);
}

/* ---- Relay events ---- */

_Static_assert(BT_ROOM_TAG_KEY_BYTES == crypto_shorthash_KEYBYTES, "tag_key is a SipHash key");

void bt_log_derive_tag_key(bt_log *log, const uint8_t secret_key[BT_KEY_BYTES]) {
    crypto_kdf_derive_from_key(log->tag_key, sizeof log->tag_key, 0, "roomtags", secret_key);
}

void bt_log_format_room_tag(const bt_log *log, const char *code, char tag[BT_ROOM_TAG_DIGITS + 1]) {
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const uint8_t *)code, strlen(code), log->tag_key);
    sodium_bin2hex(tag, BT_ROOM_TAG_DIGITS + 1, hash, BT_ROOM_TAG_DIGITS / 2);
}

/* An event's fields: " key=value" after the message of a text line, or members of a JSON line. */
typedef struct field_writer {
    bt_string_builder message;
    json_t *object; /* NULL for a text line */
} field_writer;

static void add_token(field_writer *writer, const char *key, const char *value) {
    if (writer->object) json_object_set_new(writer->object, key, bt_json_make_string(value));
    else bt_string_builder_append(&writer->message, " %s=%s", key, value);
}

static void add_user_text(field_writer *writer, const char *key, const char *value) {
    char escaped[BT_ESCAPED_BYTES(BT_NAME_MAX_BYTES)];
    if (!*value) return;
    if (writer->object) add_token(writer, key, value);
    else
        bt_string_builder_append(&writer->message, " %s=\"%s\"", key,
                                 bt_escape_text(value, escaped, sizeof escaped));
}

static void add_number(field_writer *writer, const char *key, uint32_t value) {
    if (writer->object) json_object_set_new(writer->object, key, json_integer(value));
    else bt_string_builder_append(&writer->message, " %s=%" PRIu32, key, value);
}

void bt_log_write_event(bt_log *log, const bt_log_event *event) {
    static const char *const event_names[] = {
        [BT_LOG_EVENT_ROOM_OPENED] = "room opened", [BT_LOG_EVENT_ROOM_ENDED] = "room ended",
        [BT_LOG_EVENT_JOINED] = "joined",           [BT_LOG_EVENT_LEFT] = "left",
        [BT_LOG_EVENT_INTERRUPTED] = "interrupted", [BT_LOG_EVENT_RESUMED] = "resumed",
        [BT_LOG_EVENT_NEW_MASTER] = "new master",   [BT_LOG_EVENT_REFUSED] = "refused"};
    const int priority = event->kind == BT_LOG_EVENT_REFUSED ? LOG_NOTICE : LOG_INFO;
    if (priority > log->settings.level || !try_consume_token(log, priority)) return;

    char text[TEXT_BYTES];
    json_auto_t *object = log->settings.format == BT_LOG_FORMAT_JSON ? json_object() : NULL;
    field_writer writer = {bt_string_builder_make(text, sizeof text), object};
    bt_string_builder_append(&writer.message, "%s%s", event_names[event->kind], object ? "" : ":");
    if (event->code[0]) {
        char tag[BT_ROOM_TAG_DIGITS + 1];
        bt_log_format_room_tag(log, event->code, tag);
        add_token(&writer, "room", tag);
    }
    add_user_text(&writer, "game", event->game);
    if (event->player_id) add_number(&writer, "player", event->player_id);
    add_user_text(&writer, "name", event->name);
    if (event->address) {
        char address[BT_ADDRESS_TEXT_BYTES];
        bt_address_format(event->address, address);
        add_token(&writer, "address", address);
    }
    if (event->reason != BATON_OK) add_token(&writer, "reason", baton_result_name(event->reason));
    write_line(log, priority, text, object);
}
