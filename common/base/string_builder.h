/* Appends formatted text to a fixed buffer. */
#ifndef BT_STRING_BUILDER_H
#define BT_STRING_BUILDER_H

#include "common/base/portability.h"

/* As with snprintf, `text` is truncated at `capacity` and `length` is the untruncated length. */
typedef struct bt_string_builder {
    char *text;
    size_t capacity, length;
} bt_string_builder;

/* `text` may be NULL if `capacity` is 0. */
bt_string_builder bt_string_builder_make(char *text, size_t capacity);
BT_PRINTF(2) void bt_string_builder_append(bt_string_builder *builder, const char *format, ...);

#endif
