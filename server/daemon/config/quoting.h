/* Strips quotes and inline comments from a value. inih supports neither quotes nor inline #. */
#ifndef BT_QUOTING_H
#define BT_QUOTING_H

#include "server/daemon/config/value.h"

#define BT_COMMENT_PREFIXES "#;"

/* Returns the length in bytes of the whitespace character at `text`, or 0 if there is none. */
size_t bt_quoting_get_space_length(const char *text);
/* Removes leading and trailing whitespace in place. */
char *bt_quoting_trim(char *text);
/* `*text` is the rest of the line after the separator, and is modified in place. Fails if a # or ;
 * could be either a comment prefix or part of the value. */
bool bt_quoting_strip(char **text, bt_syntax syntax, bt_error *error);
/* Whether bt_quoting_strip would reject or change `text` without quotes. */
bool bt_quoting_is_required(const char *text);

#endif
