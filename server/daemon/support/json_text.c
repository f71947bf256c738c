/* Converts untrusted text to a JSON string. */
#include "server/daemon/support/json_text.h"

#include <stdlib.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\ufffd"

enum { UTF8_MAX_BYTES = 4 };

/* Returns the length in bytes of the UTF-8 sequence at `text`, or 0 if it is invalid. */
static size_t get_utf8_length(const char *text) {
    for (size_t length = 1; length <= UTF8_MAX_BYTES && text[length - 1]; length++) {
        json_auto_t *character = json_stringn(text, length);
        if (character) return length;
    }
    return 0;
}

json_t *bt_json_make_string(const char *text) {
    json_t *string = json_string(text);
    if (string) return string;
    char *sanitized = malloc((strlen(text) + 1) * sizeof REPLACEMENT_CHARACTER), *end = sanitized;
    if (!sanitized) return NULL;
    while (*text) {
        const size_t length = get_utf8_length(text);
        end = length ? mempcpy(end, text, length) : stpcpy(end, REPLACEMENT_CHARACTER);
        text += length ? length : 1;
    }
    string = json_stringn(sanitized, (size_t)(end - sanitized));
    free(sanitized);
    return string;
}
