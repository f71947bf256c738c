/* Classifies the characters around pasted UTF-8 text, and trims them. */
#include "common/base/pasted_text.h"

#include <string.h>

/* Trimming one class also trims those before it. */
typedef enum character_class { INVISIBLE, SPACE, PUNCTUATION, CONTENT } character_class;

/* The first match applies. */
static const struct {
    uint16_t first, last;
    character_class type;
} unicode_ranges[] = {
    {0x00AD, 0x00AD, INVISIBLE},   /* soft hyphen */
    {0x200B, 0x200F, INVISIBLE},   /* zero-width space and joiners, direction marks */
    {0x202A, 0x202E, INVISIBLE},   /* direction embeddings */
    {0x2060, 0x206F, INVISIBLE},   /* word joiner, direction isolates */
    {0xFEFF, 0xFEFF, INVISIBLE},   /* byte order mark */
    {0x00A0, 0x00A0, SPACE},       /* no-break space */
    {0x2000, 0x200A, SPACE},       /* typographic spaces */
    {0x2028, 0x202F, SPACE},       /* line and paragraph separators, narrow no-break space */
    {0x3000, 0x3000, SPACE},       /* ideographic space */
    {0x00A1, 0x00BF, PUNCTUATION}, /* guillemets, inverted marks */
    {0x2010, 0x205F, PUNCTUATION}, /* curly quotes, dashes, ellipsis */
    {0x3001, 0x301F, PUNCTUATION}, /* CJK stops and brackets */
    {0xFF01, 0xFF0F, PUNCTUATION}, /* fullwidth forms */
    {0xFF1A, 0xFF1F, PUNCTUATION}};

static bool is_continuation_byte(char byte) {
    return ((uint8_t)byte & 0xC0) == 0x80;
}

/* Classifies the first character of the non-empty `text`, and sets *size to its length. */
static character_class classify_character(const char *text, size_t *size) {
    const unsigned lead = (uint8_t)text[0];
    *size = 1;
    if (strchr(" \t\n\v\f\r", text[0])) return SPACE;
    if (strchr(".,;!?\"'`()<>{}*~|", text[0])) return PUNCTUATION;
    if (lead < 0xC2 || lead > 0xEF) return CONTENT;

    const size_t encoded_size = lead < 0xE0 ? 2 : 3;
    unsigned code_point = lead & (lead < 0xE0 ? 0x1FU : 0x0FU);
    for (; *size < encoded_size; ++*size) {
        if (!is_continuation_byte(text[*size])) return CONTENT;
        code_point = code_point << 6 | ((uint8_t)text[*size] & 0x3FU);
    }
    for (size_t i = 0; i < sizeof unicode_ranges / sizeof unicode_ranges[0]; i++)
        if (code_point >= unicode_ranges[i].first && code_point <= unicode_ranges[i].last)
            return unicode_ranges[i].type;
    return CONTENT;
}

static void keep_range(char *text, size_t start, size_t end) {
    memmove(text, text + start, end - start);
    text[end - start] = '\0';
}

static void trim_class(char *text, character_class max_class) {
    size_t start = 0, end = 0;
    for (size_t offset = 0, size; text[offset]; offset += size) {
        if (classify_character(text + offset, &size) <= max_class) continue;
        if (end == 0) start = offset;
        end = offset + size;
    }
    keep_range(text, start, end);
}

void bt_pasted_text_trim_space(char *text) {
    trim_class(text, SPACE);
}

/* Removes one layer of the characters that can also be content. False if there is none. */
static bool trim_ambiguous_characters(char *text) {
    const size_t size = strlen(text);
    if (size < 2) return false;
    const char first = text[0], last = text[size - 1];
    const bool has_scheme = strstr(text, "://") != NULL;
    const bool is_ipv6_address = strchr(text, ':') && !strchr(text, '/');
    if ((first == '[' && last == ']' && !is_ipv6_address) ||
        (first == '_' && last == '_' && has_scheme))
        keep_range(text, 1, size - 1);
    else if (last == ':' && strchr(text, '#')) keep_range(text, 0, size - 1);
    else return false;
    return true;
}

bool bt_pasted_text_clean(const char *text, char *cleaned, size_t capacity) {
    if (strnlen(text, capacity) == capacity) return false;
    size_t cleaned_size = 0;
    for (size_t size; *text; text += size) {
        if (classify_character(text, &size) == INVISIBLE) continue;
        memcpy(cleaned + cleaned_size, text, size);
        cleaned_size += size;
    }
    cleaned[cleaned_size] = '\0';
    do trim_class(cleaned, PUNCTUATION);
    while (trim_ambiguous_characters(cleaned));
    return true;
}
