/* Conversion between a game's structs and their packed form, by a precomputed copy plan. */
#ifndef BT_LAYOUT_PACK_H
#define BT_LAYOUT_PACK_H

#include "client/core/layout/types.h"

/* A bt_schema_field, with its offset in the game's struct and its smoothing flag. */
typedef struct bt_field {
    uint32_t offset; /* in the game's struct */
    uint16_t packed_offset, size;
    uint8_t type; /* BATON_U8 to BATON_BYTES */
    bt_precision precision;
    uint16_t smoothing;                  /* 0, or BATON_LINEAR to BATON_JUMP */
    uint16_t parent_offset, parent_size; /* packed range of the innermost containing struct */
} bt_field;

/* Bytes that are contiguous both in the struct and in the packed block. */
typedef struct bt_copy_run {
    uint32_t offset, size;
} bt_copy_run;

typedef struct bt_copy_plan {
    size_t struct_size, packed_size;
    bt_field *fields;
    bt_copy_run *runs;
    bt_field *fixups; /* fields that need more than memcpy */
    size_t field_count, run_count, fixup_count;
} bt_copy_plan;

/* `schema` is the decoded encoding of `block`, whose `vars` is not NULL. False if out of memory. */
bool bt_copy_plan_init(bt_copy_plan *plan, const baton_block *block, const bt_schema_block *schema);
void bt_copy_plan_clear(bt_copy_plan *plan);
/* As bt_layout_pack and bt_layout_unpack. */
void bt_copy_plan_pack(const bt_copy_plan *plan, size_t count, const void *structs,
                       uint8_t *packed);
void bt_copy_plan_unpack(const bt_copy_plan *plan, size_t count, const uint8_t *packed,
                         void *structs);
/* Applies bt_precision_refine to each float of `structs` that has a precision. */
void bt_copy_plan_refine(const bt_copy_plan *plan, size_t count, const void *estimates,
                         void *structs);

#endif
