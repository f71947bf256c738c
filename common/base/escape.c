/* Validates UTF-8 and escapes what is not printable. */
#include "common/base/escape.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static bool is_printable(uint32_t code_point) {
    static const struct {
        uint32_t first, last;
    } unsafe[] = {
        {0x0000, 0x001F},      /* C0 controls */
        {0x007F, 0x009F},      /* delete, and C1 controls */
        {0x061C, 0x061C},      /* Arabic letter mark */
        {0x200E, 0x200F},      /* direction marks */
        {0x2028, 0x202E},      /* line and paragraph separators, embeddings and overrides */
        {0x2066, 0x2069},      /* isolates */
        {0xD800, 0xDFFF},      /* surrogates */
        {0x110000, UINT32_MAX} /* beyond Unicode */
    };
    for (size_t i = 0; i < sizeof unsafe / sizeof unsafe[0]; i++)
        if (code_point >= unsafe[i].first && code_point <= unsafe[i].last) return false;
    return true;
}

/* Returns the byte length of the character at `text`, or 0 if it is invalid or not printable. */
static size_t get_printable_length(const uint8_t *text) {
    static const uint32_t min_code_points[] = {[2] = 0x80, 0x800, 0x10000};
    if (text[0] < 0x80) return is_printable(text[0]) ? 1 : 0;
    if (text[0] < 0xC0 || text[0] >= 0xF8) return 0;

    const size_t length = text[0] < 0xE0 ? 2 : text[0] < 0xF0 ? 3 : 4;
    uint32_t code_point = text[0] & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xC0) != 0x80) return 0;
        code_point = code_point << 6 | (text[i] & 0x3FU);
    }
    return code_point >= min_code_points[length] && is_printable(code_point) ? length : 0;
}

char *bt_escape_text(const char *text, char *out, size_t capacity) {
    size_t size = 0;
    if (capacity == 0) return out;
    while (*text) {
        char escaped[BT_ESCAPED_BYTES(1)] = "";
        const size_t length = get_printable_length((const uint8_t *)text);
        if (length == 0) snprintf(escaped, sizeof escaped, "\\x%02x", (unsigned)(uint8_t)*text);
        else if (*text == '\\' || *text == '"') snprintf(escaped, sizeof escaped, "\\%c", *text);
        else memcpy(escaped, text, length);

        const size_t escaped_size = strlen(escaped);
        if (escaped_size >= capacity - size) break;
        memcpy(out + size, escaped, escaped_size);
        size += escaped_size;
        text += length ? length : 1;
    }
    out[size] = '\0';
    return out;
}
