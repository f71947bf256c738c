/* Converts untrusted text to a JSON string. */
#ifndef BT_JSON_TEXT_H
#define BT_JSON_TEXT_H

#include <jansson.h>

/* Replaces each byte that is not valid UTF-8 with U+FFFD. NULL if allocation fails. */
json_t *bt_json_make_string(const char *text);

#endif
