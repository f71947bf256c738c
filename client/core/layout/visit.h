/* Enumerates the variables of a state, with nested structs and their arrays expanded. */
#ifndef BT_LAYOUT_VISIT_H
#define BT_LAYOUT_VISIT_H

#include "client/core/layout/types.h"

/* A variable that is not a struct. `path` is valid only during the callback. */
typedef struct bt_variable {
    const char *path; /* such as "player[0].items" or "common.shots[3].x" */
    const baton_var *var;
    const uint8_t *address;
    size_t packed_offset; /* in the whole state */
} bt_variable;

typedef void bt_variable_fn(const bt_variable *variable, void *user);

/* Calls `callback` in packed order: `player_count` consecutive player blocks, then `common`. Every
 * block must be validated, and have a non-NULL `vars`. */
void bt_visit_variables(const baton_block blocks[BT_BLOCKS], const void *players, int player_count,
                        const void *common, bt_variable_fn *callback, void *user);

#endif
