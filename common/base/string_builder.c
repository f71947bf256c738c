/* Appends formatted text to a fixed buffer. */
#include "common/base/string_builder.h"

#include <stdarg.h>
#include <stdio.h>

bt_string_builder bt_string_builder_make(char *text, size_t capacity) {
    if (capacity > 0) text[0] = '\0';
    return (bt_string_builder){text, capacity, 0};
}

void bt_string_builder_append(bt_string_builder *builder, const char *format, ...) {
    const size_t available =
        builder->length < builder->capacity ? builder->capacity - builder->length : 0;
    va_list arguments;
    va_start(arguments, format);
    const int added =
        vsnprintf(available ? builder->text + builder->length : NULL, available, format, arguments);
    va_end(arguments);
    if (added > 0) builder->length += (size_t)added;
}
