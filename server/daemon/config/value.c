/* Parses and prints booleans, log levels, quantities with units, and strings. */
#include "server/daemon/config/value.h"

#include "common/base/escape.h"
#include "server/daemon/config/quoting.h"
#include "server/daemon/support/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum { QUANTITY_TEXT_BYTES = 24, FRACTION_MAX_DIGITS = 3 };

/* A table of keywords ends with a NULL `name`. The first name for a value is the one printed. */
typedef struct keyword {
    const char *name;
    uint32_t value;
} keyword;

static const keyword booleans[] = {{"yes", 1},   {"no", 0}, {"on", 1}, {"off", 0}, {"true", 1},
                                   {"false", 0}, {"1", 1},  {"0", 0},  {0}};
static const keyword levels[] = {
    {"error", LOG_ERR}, {"warning", LOG_WARNING}, {"notice", LOG_NOTICE}, {"info", LOG_INFO}, {0}};
static const keyword log_formats[] = {
    {"text", BT_LOG_FORMAT_TEXT}, {"json", BT_LOG_FORMAT_JSON}, {0}};

/* Units, largest first. */
static const keyword no_units[] = {{"", 1}, {0}};
static const keyword byte_units[] = {{"MiB", 1 << 20}, {"KiB", 1 << 10}, {"", 1}, {0}};
static const keyword time_units[] = {{"h", 3600000},
                                     {"hour", 3600000},
                                     {"hours", 3600000},
                                     {"min", 60000},
                                     {"m", 60000},
                                     {"minute", 60000},
                                     {"minutes", 60000},
                                     {"s", 1000},
                                     {"sec", 1000},
                                     {"second", 1000},
                                     {"seconds", 1000},
                                     {"ms", 1},
                                     {0}};

static const keyword *find_keyword(const keyword *keywords, const char *text) {
    for (; keywords->name; keywords++)
        if (strcasecmp(keywords->name, text) == 0) return keywords;
    return NULL;
}

static void print_keyword(const keyword *keywords, uint32_t value, FILE *out) {
    while (keywords->value != value) keywords++;
    fputs(keywords->name, out);
}

/* ---- Enumerations ---- */

static bool parse_boolean(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    const keyword *found = find_keyword(booleans, text);
    if (!found) return bt_error_set(error, "expected yes or no");
    *(bool *)field = found->value;
    return true;
}

static void print_boolean(const void *field, FILE *out) {
    print_keyword(booleans, *(const bool *)field, out);
}

static bool parse_level(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    const keyword *found = find_keyword(levels, text);
    if (!found) return bt_error_set(error, "expected error, warning, notice or info");
    *(int *)field = (int)found->value;
    return true;
}

static void print_level(const void *field, FILE *out) {
    print_keyword(levels, (uint32_t) * (const int *)field, out);
}

static bool parse_log_format(const bt_setting *setting, char *text, void *field, bt_error *error) {
    (void)setting;
    const keyword *found = find_keyword(log_formats, text);
    if (!found) return bt_error_set(error, "expected text or json");
    *(bt_log_format *)field = (bt_log_format)found->value;
    return true;
}

static void print_log_format(const void *field, FILE *out) {
    print_keyword(log_formats, *(const bt_log_format *)field, out);
}

/* ---- Quantities ---- */

bool bt_value_parse_unsigned(const char *text, uint32_t max, uint32_t *number) {
    if (!*text || text[strspn(text, DIGITS)]) return false;
    const unsigned long long value = strtoull(text, NULL, 10);
    *number = (uint32_t)value;
    return value <= max;
}

static char *format_quantity(const keyword *units, uint32_t quantity,
                             char text[QUANTITY_TEXT_BYTES]) {
    while (quantity % units->value) units++;
    snprintf(text, QUANTITY_TEXT_BYTES, "%" PRIu32 "%s", quantity / units->value, units->name);
    return text;
}

/* Accepts "30", "30 s" or "1.5s". A fraction requires a unit, because "10.000" means ten thousand
 * in many locales. */
static bool scan_quantity(const keyword *units, const char *text, uint64_t *quantity) {
    const char *end = text + strspn(text, DIGITS);
    if (end == text) return false;
    uint64_t fraction = 0, scale = 1;
    if (*end == '.') {
        const size_t digits = strspn(++end, DIGITS);
        if (digits == 0 || digits > FRACTION_MAX_DIGITS) return false;
        for (size_t i = 0; i < digits; i++, scale *= 10)
            fraction = fraction * 10 + (uint64_t)(*end++ - '0');
    }
    const keyword *unit = find_keyword(units, end + strspn(end, " \t"));
    if (!unit || (scale > 1 && unit->value == 1)) return false;

    const uint64_t integer_part = strtoull(text, NULL, 10);
    *quantity = integer_part > UINT32_MAX
                    ? integer_part
                    : integer_part * unit->value + fraction * unit->value / scale;
    return true;
}

static bool parse_quantity(const keyword *units, const char *syntax_error,
                           const bt_setting *setting, const char *text, uint32_t *field,
                           bt_error *error) {
    uint64_t quantity;
    if (!scan_quantity(units, text, &quantity)) return bt_error_set(error, "%s", syntax_error);
    if (quantity < setting->min || quantity > setting->max) {
        char min[QUANTITY_TEXT_BYTES], max[QUANTITY_TEXT_BYTES];
        return bt_error_set(error, "out of range: it must be from %s to %s",
                            format_quantity(units, setting->min, min),
                            format_quantity(units, setting->max, max));
    }
    *field = (uint32_t)quantity;
    return true;
}

static void print_quantity(const keyword *units, const uint32_t *field, FILE *out) {
    char text[QUANTITY_TEXT_BYTES];
    fputs(format_quantity(units, *field, text), out);
}

static bool parse_number(const bt_setting *setting, char *text, void *field, bt_error *error) {
    return parse_quantity(no_units, "expected an unsigned decimal integer", setting, text, field,
                          error);
}

static void print_number(const void *field, FILE *out) {
    print_quantity(no_units, field, out);
}

static bool parse_bytes(const bt_setting *setting, char *text, void *field, bt_error *error) {
    return parse_quantity(byte_units, "expected a size in bytes, such as 65536, 64KiB or 2MiB",
                          setting, text, field, error);
}

static void print_bytes(const void *field, FILE *out) {
    print_quantity(byte_units, field, out);
}

static bool parse_duration(const bt_setting *setting, char *text, void *field, bt_error *error) {
    return parse_quantity(time_units, "expected a duration with a unit, such as 500ms, 30s or 2min",
                          setting, text, field, error);
}

static void print_duration(const void *field, FILE *out) {
    print_quantity(time_units, field, out);
}

/* ---- Strings ---- */

/* bt_escape_text adds one byte per backslash or quote, and more per unprintable byte. */
static bool is_printable(const char *text) {
    char escaped[BT_ESCAPED_BYTES(PATH_MAX)];
    size_t length = 0;
    for (const char *c = text; *c; c++) length += *c == '\\' || *c == '"' ? 2 : 1;
    return strlen(bt_escape_text(text, escaped, sizeof escaped)) == length;
}

static bool parse_text(const bt_setting *setting, char *text, void *field, bt_error *error) {
    const size_t length = strlen(text);
    if (length >= setting->size)
        return bt_error_set(error, "the value has %zu bytes, and the maximum is %zu bytes", length,
                            setting->size - 1);
    if (!is_printable(text))
        return bt_error_set(error, "the value contains a control character or invalid UTF-8");
    memcpy(field, text, length + 1);
    return true;
}

static void print_text(const void *field, FILE *out) {
    const char *text = field;
    const char *quote = !bt_quoting_is_required(text) ? "" : strchr(text, '"') ? "'" : "\"";
    fprintf(out, "%s%s%s", quote, text, quote);
}

static bool parse_path(const bt_setting *setting, char *text, void *field, bt_error *error) {
    if (*text == '~' || *text == '$')
        return bt_error_set(error, "~ and $ are not expanded: use an absolute path");
    return parse_text(setting, text, field, error);
}

static void print_secret(const void *field, FILE *out) {
    fputs(*(const char *)field ? "********" : "\"\"", out);
}

const bt_value_type bt_value_boolean = {BT_SYNTAX_TOKENS, parse_boolean, print_boolean};
const bt_value_type bt_value_level = {BT_SYNTAX_TOKENS, parse_level, print_level};
const bt_value_type bt_value_log_format = {BT_SYNTAX_TOKENS, parse_log_format, print_log_format};
const bt_value_type bt_value_number = {BT_SYNTAX_TOKENS, parse_number, print_number};
const bt_value_type bt_value_bytes = {BT_SYNTAX_TOKENS, parse_bytes, print_bytes};
const bt_value_type bt_value_duration = {BT_SYNTAX_TOKENS, parse_duration, print_duration};
const bt_value_type bt_value_text = {BT_SYNTAX_TEXT, parse_text, print_text};
const bt_value_type bt_value_path = {BT_SYNTAX_TEXT, parse_path, print_text};
const bt_value_type bt_value_secret = {BT_SYNTAX_SECRET, parse_text, print_secret};
const bt_value_type bt_value_secret_path = {BT_SYNTAX_NONEMPTY_TEXT, parse_path, print_text};
