/* Codec for an encoded layout. Decoding gives its variables and a flat table of packed fields. */
#ifndef BT_SCHEMA_H
#define BT_SCHEMA_H

#include "baton_bytes.h"
#include "baton_result.h"
#include "common/wire/protocol.h"

typedef enum bt_block {
    BT_PLAYER_BLOCK,
    BT_COMMON_BLOCK,
    BT_INPUT_BLOCK,
    BT_PRIVATE_BLOCK,
    BT_BLOCKS
} bt_block;

/* Wire values, equal to BATON_U8 to BATON_NESTED. */
typedef enum bt_schema_type {
    BT_SCHEMA_U8 = 1,
    BT_SCHEMA_I8,
    BT_SCHEMA_U16,
    BT_SCHEMA_I16,
    BT_SCHEMA_U32,
    BT_SCHEMA_I32,
    BT_SCHEMA_U64,
    BT_SCHEMA_I64,
    BT_SCHEMA_F32,
    BT_SCHEMA_F64,
    BT_SCHEMA_BOOL,
    BT_SCHEMA_TEXT,
    BT_SCHEMA_BYTES,
    BT_SCHEMA_NESTED
} bt_schema_type;

enum { BT_NESTING_MAX_LEVELS = 4 /* of structs inside a block's struct */ };

/* A one-character name, its terminator, the type and the array length. */
enum { BT_SCHEMA_VAR_MIN_BYTES = 4 };

enum { BT_PRECISION_MAX_BITS = 63 };

/* A float with a precision is packed as a multiple of 2^-bits, an infinity or NaN. */
typedef struct bt_precision {
    bool is_set;
    uint8_t bits;
} bt_precision;

typedef struct bt_schema_var bt_schema_var;

/* The variables of a block or of a nested struct. */
typedef struct bt_schema_struct {
    const bt_schema_var *vars;
    size_t var_count, packed_size;
} bt_schema_struct;

struct bt_schema_var {
    const char *name;
    bt_schema_type type;
    bt_precision precision;
    uint32_t array_length;    /* 0 unless it is an array */
    size_t element_size;      /* packed */
    bt_schema_struct members; /* empty unless BT_SCHEMA_NESTED */
};

/* One number, bool, text or byte string, with arrays and nested structs expanded. Offsets are
 * relative to the packed block. */
typedef struct bt_schema_field {
    uint16_t offset, size;
    uint16_t parent_offset, parent_size; /* of the innermost struct that contains it */
    uint8_t type;                        /* BT_SCHEMA_U8 to BT_SCHEMA_BYTES */
    bt_precision precision;
} bt_schema_field;

typedef struct bt_schema_block {
    bt_schema_struct root;
    bt_schema_field *fields; /* in packed order, without gaps */
    size_t field_count;
} bt_schema_block;

typedef struct bt_schema {
    bt_schema_block blocks[BT_BLOCKS];
    size_t var_count; /* at all levels of all blocks */
    bt_schema_var *vars;
} bt_schema;

/* Returns 0 for text, bytes and structs, whose size is variable. */
static inline size_t bt_schema_get_type_size(unsigned type) {
    switch (type) {
    case BT_SCHEMA_U8:
    case BT_SCHEMA_I8:
    case BT_SCHEMA_BOOL: return 1;
    case BT_SCHEMA_U16:
    case BT_SCHEMA_I16: return 2;
    case BT_SCHEMA_U32:
    case BT_SCHEMA_I32:
    case BT_SCHEMA_F32: return 4;
    case BT_SCHEMA_U64:
    case BT_SCHEMA_I64:
    case BT_SCHEMA_F64: return 8;
    default: return 0;
    }
}

/* An encoded layout is one struct per block, without the private block if it is empty. A struct is
 * its variable count, then its variables. A BT_SCHEMA_NESTED variable is followed by its struct. */
void bt_schema_write_var_count(baton_writer *w, size_t var_count);
/* Does not write var->members. */
void bt_schema_write_var(baton_writer *w, const bt_schema_var *var);

/* Names in `schema` point into `encoded`, and are not validated. Returns BATON_BAD_LAYOUT if
 * `encoded` is malformed, a variable is empty, or a block packs to more than
 * BT_LARGE_STATE_MAX_BYTES. On failure `schema` is left empty. */
baton_result bt_schema_decode(bt_span encoded, bt_schema *schema);
void bt_schema_clear(bt_schema *schema);

#endif
