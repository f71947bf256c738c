/* Terminal escaping of untrusted text, and a streaming JSON writer on stdout. */
#ifndef BT_OUTPUT_H
#define BT_OUTPUT_H

#include "baton.h"
#include "common/base/escape.h"

#include <stdio.h>

enum { BT_ESCAPE_BUFFER_BYTES = BT_ESCAPED_BYTES(BATON_MAX_LARGE_STATE) };

/* Escapes `text` for a terminal. The result is valid until the end of the enclosing block. */
#define BT_ESCAPE(text)                                                                            \
    bt_escape_text(text, (char[BT_ESCAPE_BUFFER_BYTES]){0}, BT_ESCAPE_BUFFER_BYTES)

const char *bt_output_get_phase_name(baton_phase phase);

/* Writes one JSON value on one line. Zero-initialize it. Inside an array, `key` is NULL. */
typedef struct bt_json {
    int depth;
    bool needs_comma;
} bt_json;

/* `bracket` is '{' or '[' to open, and '}' or ']' to close. */
void bt_json_open(bt_json *json, const char *key, char bracket);
void bt_json_close(bt_json *json, char bracket);
void bt_json_write_text(bt_json *json, const char *key, const char *text);
void bt_json_write_bool(bt_json *json, const char *key, bool value);
void bt_json_write_signed(bt_json *json, const char *key, int64_t value);
void bt_json_write_unsigned(bt_json *json, const char *key, uint64_t value);
/* Writes null if `value` is not finite. */
void bt_json_write_number(bt_json *json, const char *key, double value, int digits);
/* Writes the keys "error" and "message", unless `result` is BATON_OK. */
void bt_json_write_error(bt_json *json, baton_result result, const char *message);

#endif
