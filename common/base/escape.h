/* Escapes untrusted text for a terminal, a log or JSON. */
#ifndef BT_ESCAPE_H
#define BT_ESCAPE_H

#include <stddef.h>

#define BT_ESCAPED_BYTES(size) (4 * (size) + 1)

/* Copies printable UTF-8, and writes \xNN for each byte of a control character (including C1 and
 * bidirectional controls) or an invalid sequence. Prefixes backslash and '"' with a backslash.
 * Truncates at a character boundary to fit `capacity`. Returns `out`. */
char *bt_escape_text(const char *text, char *out, size_t capacity);

#endif
