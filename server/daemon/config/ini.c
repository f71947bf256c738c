/* Parses batond.ini with inih.
 *
 * inih parses comment lines, sections and keys, and reports syntax errors. In its default build it
 * also misreads some input without an error, and only Debian's build can be configured at run time:
 *
 *   - It splits a line at 199 bytes, and appends an indented line to the previous key. read_line
 *     passes each line once, without indentation.
 *   - It ignores text after "]", and never reports a section that has no keys. See check_header.
 *   - It ends a value at " ;", even inside quotes. set_value reads the value from `parser.line`.
 *   - It accepts duplicate keys and NUL bytes. See set_key and bt_ini_parse. */
#include "server/daemon/config/ini.h"

#include "server/daemon/config/quoting.h"

#include <ctype.h>
#include <ini.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_"
#define SYNTAX_ERROR "expected key = value, or a [section]"

enum { NAME_BUFFER_BYTES = 200 };

typedef struct parser {
    char *unread; /* NULL after the last line */
    char *line;   /* the current line: trimmed, but not truncated */
    unsigned line_number;
    unsigned setting_line_numbers[BT_SETTINGS_MAX]; /* by table index; 0 if not set */
    bt_settings *settings;
    bt_error *error;
    bool failed;
} parser;

static char *skip_byte_order_mark(char *text) {
    const size_t size = strlen(BT_BYTE_ORDER_MARK);
    return strncmp(text, BT_BYTE_ORDER_MARK, size) == 0 ? text + size : text;
}

/* Returns the first `length` bytes of `text`, trimmed, in lower case and with '-' as '_'. Returns
 * NULL if that is not a valid name; it may then be a misplaced secret, and must not be printed. */
static const char *normalize_name(const char *text, size_t length, char buffer[NAME_BUFFER_BYTES]) {
    snprintf(buffer, NAME_BUFFER_BYTES, "%.*s", (int)length, text);
    char *name = bt_quoting_trim(buffer);
    for (char *c = name; *c; c++) *c = (char)(*c == '-' ? '_' : tolower((unsigned char)*c));
    const size_t valid_length = strspn(name, NAME_CHARACTERS);
    return valid_length && valid_length <= BT_SETTING_NAME_MAX_BYTES && !name[valid_length] ? name
                                                                                            : NULL;
}

/* ---- inih's reader ---- */

/* Lines end with LF, CRLF or CR. */
static void advance_line(parser *p) {
    char *line = p->unread, *end = strpbrk(line, "\r\n");
    p->unread = end ? end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1) : NULL;
    if (end) *end = '\0';
    p->line_number++;
    p->line = bt_quoting_trim(skip_byte_order_mark(line));
}

/* Copies at most `max_length` bytes. Collapses each run of whitespace, so that padding cannot push
 * the separator past `max_length`. Masks non-ASCII bytes, which inih could skip as a BOM. */
static void copy_line(const char *line, char *buffer, size_t max_length) {
    size_t length = 0;
    while (*line && length < max_length) {
        const size_t space_length = bt_quoting_get_space_length(line);
        if (!space_length) buffer[length++] = (char)(isascii(*line) ? *line : '?');
        else if (length && buffer[length - 1] != ' ') buffer[length++] = ' ';
        line += space_length ? space_length : 1;
    }
    buffer[length] = '\0';
}

static bool check_header(const char *header, bt_error *error) {
    char buffer[NAME_BUFFER_BYTES];
    const char *end = strchr(header, ']');
    const char *section =
        end ? normalize_name(header + 1, (size_t)(end - header - 1), buffer) : NULL;
    if (!section || !strchr(BT_COMMENT_PREFIXES, end[1 + strspn(end + 1, " ")]))
        return bt_error_set(error, "expected a section header, such as [relay], on its own line");
    return bt_settings_check_section(section, error);
}

static char *read_line(char *buffer, int capacity, void *context) {
    parser *p = context;
    if (p->failed || !p->unread) return NULL;
    advance_line(p);
    copy_line(p->line, buffer, (size_t)capacity - sizeof "\r\n"); /* inih's maximum line length */
    p->failed = buffer[0] == '[' && !check_header(buffer, p->error);
    return p->failed ? NULL : buffer;
}

/* ---- inih's handler ---- */

static bool set_value(parser *p, const bt_setting *setting) {
    const bt_syntax syntax = setting->type->syntax;
    char *value = p->line + strcspn(p->line, "=:") + 1;
    if (!bt_quoting_strip(&value, syntax, p->error))
        return bt_error_set(p->error, "%s: %s", setting->key, p->error->text);
    return bt_settings_set(p->settings, setting, BT_SOURCE_FILE, value, p->error);
}

static bool set_key(parser *p, const char *section, const char *key) {
    const bt_setting *setting = bt_settings_find(section, key, p->error);
    if (!setting) return false;
    unsigned *line_number = &p->setting_line_numbers[setting - bt_settings_table];
    if (*line_number)
        return bt_error_set(p->error, "duplicate: %s is already set on line %u", key, *line_number);
    *line_number = p->line_number;
    if (!set_value(p, setting)) return false;
    if (p->settings->password[0] && p->settings->password_file[0])
        return bt_error_set(p->error, "password and password_file are both set: remove one");
    return true;
}

static int on_key(void *context, const char *raw_section, const char *raw_key, const char *value) {
    parser *p = context;
    char section_buffer[NAME_BUFFER_BYTES], key_buffer[NAME_BUFFER_BYTES];
    const char *section = normalize_name(raw_section, strlen(raw_section), section_buffer);
    const char *key = normalize_name(raw_key, strlen(raw_key), key_buffer);
    p->failed = !(key && value ? set_key(p, section ? section : "", key)
                               : bt_error_set(p->error, SYNTAX_ERROR));
    return !p->failed;
}

static bool check_ports(parser *p) {
    const bt_setting *conflict = bt_settings_find_port_conflict(p->settings, p->error);
    if (conflict) p->line_number = p->setting_line_numbers[conflict - bt_settings_table];
    return !conflict;
}

static bool parse_lines(parser *p) {
    const int first_error_line = ini_parse_stream(read_line, p, on_key, p);
    if (first_error_line < 0) return bt_error_set(p->error, "out of memory");
    /* inih continues after a syntax error, so `p->error` may describe a later line. */
    if (first_error_line > 0 && (!p->failed || (unsigned)first_error_line < p->line_number)) {
        p->line_number = (unsigned)first_error_line;
        return bt_error_set(p->error, SYNTAX_ERROR);
    }
    return !p->failed;
}

bool bt_ini_parse(const char *name, bt_span text, bt_settings *settings, bt_error *error) {
    bt_settings_set_defaults(settings);
    char *copy = strndup(text.size ? (const char *)text.data : "", text.size);
    if (!copy) return bt_error_set(error, "%s: out of memory", name);

    parser p = {.unread = copy, .settings = settings, .error = error};
    bool parsed;
    if (strlen(copy) < text.size) {
        while (p.unread) advance_line(&p);
        parsed = bt_error_set(error, "NUL byte: save the file as UTF-8, not UTF-16");
    } else {
        parsed = parse_lines(&p) && check_ports(&p);
    }
    free(copy);
    return parsed || bt_error_set(error, "%s:%u: %s", name, p.line_number, error->text);
}
