/* Non-blocking, rate-limited logging to standard error, as text or JSON. */
#ifndef BT_LOG_H
#define BT_LOG_H

#include "common/base/token_bucket.h"
#include "server/core/relay.h"
#include "server/daemon/support/error.h"

#include <syslog.h>

enum { BT_ROOM_TAG_DIGITS = 10, BT_ROOM_TAG_KEY_BYTES = 16 };

typedef enum bt_log_format { BT_LOG_FORMAT_TEXT, BT_LOG_FORMAT_JSON } bt_log_format;

typedef struct bt_log_settings {
    int level; /* a syslog priority */
    bt_log_format format;
    uint32_t lines_per_s;
} bt_log_settings;

typedef struct bt_log {
    bool to_journal;
    bt_log_settings settings;
    bt_token_bucket
        rate_limits[LOG_INFO + 1]; /* per priority, so refusals cannot suppress errors */
    uint64_t dropped_count, reported_dropped_count;
    uint8_t tag_key[BT_ROOM_TAG_KEY_BYTES];
} bt_log;

void bt_log_init(bt_log *log);
void bt_log_configure(bt_log *log, const bt_log_settings *settings);
/* Not rate-limited: for lines that only the operator can trigger. */
BT_PRINTF(3) void bt_log_write(bt_log *log, int priority, const char *format, ...);
/* Limited to `lines_per_s`: for lines that network traffic can trigger. */
BT_PRINTF(3) void bt_log_write_limited(bt_log *log, int priority, const char *format, ...);
void bt_log_write_event(bt_log *log, const bt_log_event *event);

/* A room code grants access, so the log identifies a room by a tag: a keyed hash of the code.
 * `tag_key` is derived from the relay's key, so tags are stable across restarts. */
void bt_log_derive_tag_key(bt_log *log, const uint8_t secret_key[BT_KEY_BYTES]);
void bt_log_format_room_tag(const bt_log *log, const char *code, char tag[BT_ROOM_TAG_DIGITS + 1]);

#endif
