/* Strips quotes and inline comments from a value. inih supports neither quotes nor inline #. */
#include "server/daemon/config/quoting.h"

#include <ctype.h>
#include <string.h>

#define NO_BREAK_SPACE "\u00a0" /* common in text copied from a web page */

size_t bt_quoting_get_space_length(const char *text) {
    if (isspace((unsigned char)*text)) return 1;
    return strncmp(text, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE)) ? 0 : strlen(NO_BREAK_SPACE);
}

static char *skip_space(char *text) {
    for (size_t size; (size = bt_quoting_get_space_length(text));) text += size;
    return text;
}

char *bt_quoting_trim(char *text) {
    char *start = skip_space(text), *end = start;
    for (char *c = start; *c; c = skip_space(end)) end = c + 1;
    *end = '\0';
    return start;
}

static bool is_comment_or_end(char c) {
    return strchr(BT_COMMENT_PREFIXES, c) != NULL;
}

static bool starts_with_curly_quote(const char *text) {
    static const char *const quotes[] = {"\u201c", "\u201d", "\u201e", "\u2018", "\u2019"};
    for (size_t i = 0; i < sizeof quotes / sizeof *quotes; i++)
        if (strncmp(text, quotes[i], strlen(quotes[i])) == 0) return true;
    return false;
}

/* Tokens never contain quotes, so all are removed, and list items may be quoted separately. */
static void strip_tokens(char **text) {
    (*text)[strcspn(*text, BT_COMMENT_PREFIXES)] = '\0';
    for (char *quote = *text; (quote = strpbrk(quote, "\"'"));) *quote = ' ';
    *text = bt_quoting_trim(*text);
}

static bool strip_quoted(char **text, bt_syntax syntax, bt_error *error) {
    const char quote = **text;
    char *value = *text + 1, *closing = strchr(value, quote);
    if (!closing) return bt_error_set(error, "the closing quote is missing");
    const char *rest = skip_space(closing + 1);
    const bool ends_with_quote = *rest && rest[strlen(rest) - 1] == quote;
    if (!is_comment_or_end(*rest) || (syntax == BT_SYNTAX_SECRET && ends_with_quote))
        return bt_error_set(error, "text follows the closing quote: enclose a value that contains "
                                   "a quote in the other quote character");
    *closing = '\0';
    *text = value;
    return true;
}

static bool strip_unquoted(char **text, bt_syntax syntax, bt_error *error) {
    char *value = *text, *comment = value + strcspn(value, BT_COMMENT_PREFIXES);
    const char prefix = *comment;
    *comment = '\0';
    *text = bt_quoting_trim(value);

    const bool is_adjacent_to_value = **text && *text + strlen(*text) == comment;
    const bool is_number_sign = prefix == '#' && isdigit((unsigned char)comment[1]);
    if (prefix && (syntax == BT_SYNTAX_SECRET || is_adjacent_to_value || is_number_sign))
        return bt_error_set(error,
                            "%c could start a comment or be part of the value: put the value "
                            "in quotes",
                            prefix);
    if (syntax != BT_SYNTAX_TEXT && !**text)
        return bt_error_set(
            error, "the value is empty: to disable the setting, remove the line or write \"\"");
    return true;
}

bool bt_quoting_strip(char **text, bt_syntax syntax, bt_error *error) {
    *text = bt_quoting_trim(*text);
    if (starts_with_curly_quote(*text))
        return bt_error_set(error, "typographic quotes are not supported: use straight quotes");
    if (syntax == BT_SYNTAX_TOKENS) {
        strip_tokens(text);
        return true;
    }
    const bool quoted = **text == '"' || **text == '\'';
    return quoted ? strip_quoted(text, syntax, error) : strip_unquoted(text, syntax, error);
}

static bool ends_with_space(const char *text) {
    for (; *text; text++)
        if (text[bt_quoting_get_space_length(text)] == '\0') return true;
    return false;
}

bool bt_quoting_is_required(const char *text) {
    return !*text || strchr("\"'", *text) || starts_with_curly_quote(text) ||
           bt_quoting_get_space_length(text) > 0 || ends_with_space(text) ||
           strpbrk(text, BT_COMMENT_PREFIXES);
}
