/* Lookup of a variable by its path, such as "bombs[3].x". */
#ifndef BT_LAYOUT_FIND_H
#define BT_LAYOUT_FIND_H

#include "client/core/layout/types.h"

/* `vars` is a validated list that describes `structure`. Returns false if `path` is not found. */
bool bt_vars_find(const baton_var *vars, uint8_t *structure, const char *path, baton_value *value);

#endif
