/* Divides a state into columns, the units of delta compression. */
#ifndef BT_DELTA_PLAN_H
#define BT_DELTA_PLAN_H

#include "common/state/schema.h"
#include "common/wire/roster.h"

enum { BT_COLUMN_MAX_ROWS = 64, BT_TILE_MAX_ROWS = 16, BT_TILE_MAX_BYTES = 8 };

typedef enum bt_column_kind {
    BT_COLUMN_INTEGER, /* also each half of a 64-bit number */
    BT_COLUMN_FLOAT,
    BT_COLUMN_ROUNDED_FLOAT, /* a multiple of 2^-precision_bits */
    BT_COLUMN_TILE           /* text or opaque bytes */
} bt_column_kind;

/* One field across the players, or across an array's elements. */
typedef struct bt_column {
    uint16_t offset, stride;  /* of the rows in the state */
    uint8_t row_count, width; /* `width` is the bytes in a row */
    uint8_t kind;             /* bt_column_kind */
    uint8_t precision_bits;
} bt_column;

typedef struct bt_delta_plan {
    size_t state_size, column_count;
    bool has_numbers;   /* otherwise a delta has one baseline */
    bt_column *columns; /* they cover each byte of the state once */
} bt_delta_plan;

/* A `layout` that is malformed or does not match `dimensions` counts as opaque bytes. Returns false
 * if allocation fails. */
bool bt_delta_plan_init(bt_delta_plan *plan, const bt_state_dimensions *dimensions, bt_span layout);
void bt_delta_plan_clear(bt_delta_plan *plan);

#endif
