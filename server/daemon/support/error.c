/* An error message for the operator. */
#include "server/daemon/support/error.h"

#include <stdarg.h>
#include <stdio.h>

bool bt_error_set(bt_error *error, const char *format, ...) {
    bt_error next;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *error = next;
    return false;
}
