/* Accessors for variables and their types, and for numbers stored in a game's struct. */
#ifndef BT_LAYOUT_TYPES_H
#define BT_LAYOUT_TYPES_H

#include "baton.h"
#include "common/base/string_builder.h"
#include "common/state/schema.h"

enum { BT_VAR_NAME_MAX_BYTES = 63, BT_TYPE_MASK = 0xFF };
enum { BT_PRECISION_SHIFT = 16 }; /* of `bits` in BATON_PRECISION */

/* The type without its flags. */
static inline unsigned bt_var_get_type(const baton_var *var) {
    return var->type & BT_TYPE_MASK;
}

static inline bt_precision bt_var_get_precision(const baton_var *var) {
    return (bt_precision){(var->type & BATON_PRECISION(0)) != 0,
                          (uint8_t)(var->type >> BT_PRECISION_SHIFT)};
}

/* The flags other than BATON_PRECISION: in a valid variable, at most one smoothing flag. */
static inline unsigned bt_var_get_smoothing(const baton_var *var) {
    const unsigned precision_mask = bt_var_get_precision(var).is_set ? BATON_PRECISION(0xFFFF) : 0;
    return var->type & ~precision_mask & ~(unsigned)BT_TYPE_MASK;
}

static inline size_t bt_var_get_element_size(const baton_var *var) {
    return var->element_size ? var->element_size : var->size;
}

static inline size_t bt_var_get_element_count(const baton_var *var) {
    return var->element_size ? var->size / var->element_size : 1;
}

const char *bt_block_get_name(bt_block block);
const char *bt_type_get_name(unsigned type);
/* Truncates `path` to `length` bytes and appends `name`, escaped, after a dot if `length` > 0. */
void bt_var_path_append(bt_string_builder *path, size_t length, const char *name);

/* Loads a number or bool from `address`, which may be unaligned. Signed types are sign-extended,
 * and floats give their bit pattern. */
uint64_t bt_number_load(const void *address, unsigned type);
void bt_number_store(void *address, unsigned type, uint64_t bits);
double bt_number_to_double(const void *address, unsigned type);
bool bt_number_is_signed(unsigned type);

#endif
