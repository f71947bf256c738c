/* Terminal escaping of untrusted text, and a streaming JSON writer on stdout. */
#include "client/tool/output.h"

#include <inttypes.h>
#include <math.h>

const char *bt_output_get_phase_name(baton_phase phase) {
    static const char *const names[] = {[BATON_CONNECTING] = "connecting",
                                        [BATON_LOBBY] = "lobby",
                                        [BATON_PLAYING] = "playing",
                                        [BATON_CLOSED] = "closed"};
    return names[phase];
}

/* JSON has no \xNN escape: an ASCII control keeps its value; other escaped bytes become U+FFFD. */
static void put_text(const char *text) {
    char escaped[BT_ESCAPE_BUFFER_BYTES]; /* BT_ESCAPE would zero it for each key */
    putchar('"');
    for (const char *next = bt_escape_text(text, escaped, sizeof escaped); *next; next++) {
        if (*next != '\\') {
            putchar(*next);
        } else if (*++next != 'x') {
            printf("\\%c", *next);
        } else {
            if (next[1] < '8') printf("\\u00%.2s", next + 1);
            else fputs("\\ufffd", stdout);
            next += 2;
        }
    }
    putchar('"');
}

static void put_key(bt_json *json, const char *key) {
    if (json->needs_comma) fputs(", ", stdout);
    json->needs_comma = true;
    if (!key) return;
    put_text(key);
    fputs(": ", stdout);
}

void bt_json_open(bt_json *json, const char *key, char bracket) {
    put_key(json, key);
    putchar(bracket);
    *json = (bt_json){.depth = json->depth + 1};
}

void bt_json_close(bt_json *json, char bracket) {
    putchar(bracket);
    json->needs_comma = --json->depth > 0;
    if (json->depth == 0) putchar('\n');
}

void bt_json_write_text(bt_json *json, const char *key, const char *text) {
    put_key(json, key);
    put_text(text);
}

void bt_json_write_bool(bt_json *json, const char *key, bool value) {
    put_key(json, key);
    fputs(value ? "true" : "false", stdout);
}

void bt_json_write_signed(bt_json *json, const char *key, int64_t value) {
    put_key(json, key);
    printf("%" PRId64, value);
}

void bt_json_write_unsigned(bt_json *json, const char *key, uint64_t value) {
    put_key(json, key);
    printf("%" PRIu64, value);
}

void bt_json_write_number(bt_json *json, const char *key, double value, int digits) {
    put_key(json, key);
    if (isfinite(value)) printf("%.*g", digits, value);
    else fputs("null", stdout);
}

void bt_json_write_error(bt_json *json, baton_result result, const char *message) {
    if (result == BATON_OK) return;
    bt_json_write_text(json, "error", baton_result_name(result));
    bt_json_write_text(json, "message", message);
}
