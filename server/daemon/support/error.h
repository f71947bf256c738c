/* An error message for the operator. */
#ifndef BT_ERROR_H
#define BT_ERROR_H

#include "common/base/portability.h"

#include <stdbool.h>

enum { BT_ERROR_TEXT_BYTES = 1024 };

typedef struct bt_error {
    char text[BT_ERROR_TEXT_BYTES];
} bt_error;

/* Returns false, for `return bt_error_set(...)`. An argument may alias `error->text`. */
BT_PRINTF(2) bool bt_error_set(bt_error *error, const char *format, ...);

#endif
