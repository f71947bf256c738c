/* Removes what editors, shells and chat programs add to text that a user copies. */
#ifndef BT_PASTED_TEXT_H
#define BT_PASTED_TEXT_H

#include "common/base/types.h"

/* Removes ASCII and Unicode white space and invisible characters, such as a byte order mark, from
 * both ends of `text`, in place. */
void bt_pasted_text_trim_space(char *text);
/* For a URL or a room code. Copies `text` without its invisible characters, and without white
 * space, quotes, brackets and punctuation at its ends. False if `text` does not fit `capacity`. */
bool bt_pasted_text_clean(const char *text, char *cleaned, size_t capacity);

#endif
