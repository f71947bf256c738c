/* Derives the columns of a state from its layout. */
#include "common/state/delta_plan.h"

#include <stdlib.h>

/* The slots, the enclosing arrays of structs, and the variable's own array. */
enum { MAX_AXES = 1 + BT_NESTING_MAX_LEVELS + 1 };

/* A direction in which a field repeats. */
typedef struct axis {
    size_t count, stride;
} axis;

typedef struct position {
    size_t offset, axis_count;
    axis axes[MAX_AXES]; /* outermost first; each count is at least 2 */
} position;

static position add_axis(position at, size_t count, size_t stride) {
    if (count > 1) at.axes[at.axis_count++] = (axis){count, stride};
    return at;
}

/* Only counts while plan->columns is NULL. */
static void add_rows(bt_delta_plan *plan, bt_column column, size_t offset, axis rows) {
    const size_t max_rows = column.kind == BT_COLUMN_TILE ? BT_TILE_MAX_ROWS : BT_COLUMN_MAX_ROWS;
    for (size_t first = 0; first < rows.count; first += max_rows, plan->column_count++) {
        column.offset = (uint16_t)(offset + first * rows.stride);
        column.stride = (uint16_t)rows.stride;
        column.row_count = (uint8_t)bt_min_u64(rows.count - first, max_rows);
        if (plan->columns) plan->columns[plan->column_count] = column;
    }
}

/* The longest axis gives the rows, and each index on the other axes gives a column. */
static void add_columns(bt_delta_plan *plan, bt_column column, position at) {
    axis rows = {1, column.width};
    size_t instance_count = 1, longest = 0;
    for (size_t i = 0; i < at.axis_count; i++) {
        instance_count *= at.axes[i].count;
        if (at.axes[i].count > rows.count) rows = at.axes[longest = i];
    }
    for (size_t instance = 0; instance < instance_count / rows.count; instance++) {
        size_t offset = at.offset;
        for (size_t i = at.axis_count, indexes = instance; i-- > 0;) {
            if (i == longest) continue;
            offset += indexes % at.axes[i].count * at.axes[i].stride;
            indexes /= at.axes[i].count;
        }
        add_rows(plan, column, offset, rows);
    }
}

/* Bytes that repeat are cut into vertical strips. Others are wrapped into rows. */
static void add_tiles(bt_delta_plan *plan, position at, size_t size) {
    const size_t strip_count = size / BT_TILE_MAX_BYTES;
    bt_column tile = {.kind = BT_COLUMN_TILE, .width = BT_TILE_MAX_BYTES};
    if (at.axis_count == 0) add_rows(plan, tile, at.offset, (axis){strip_count, BT_TILE_MAX_BYTES});
    for (size_t i = 0; i < strip_count; i++, at.offset += BT_TILE_MAX_BYTES)
        if (at.axis_count > 0) add_columns(plan, tile, at);
    tile.width = size % BT_TILE_MAX_BYTES;
    if (tile.width > 0) add_columns(plan, tile, at);
}

static void add_number(bt_delta_plan *plan, const bt_schema_var *var, position at) {
    bt_column column = {.kind = BT_COLUMN_INTEGER,
                        .width = (uint8_t)bt_min_u64(var->element_size, sizeof(uint32_t))};
    plan->has_numbers = true;
    if (var->type == BT_SCHEMA_F32) {
        column.kind = var->precision.is_set ? BT_COLUMN_ROUNDED_FLOAT : BT_COLUMN_FLOAT;
        column.precision_bits = var->precision.bits;
    }
    for (size_t done = 0; done < var->element_size; done += column.width, at.offset += column.width)
        add_columns(plan, column, at);
}

static void add_struct(bt_delta_plan *plan, const bt_schema_struct *parent, position at) {
    size_t opaque_size = 0; /* of the adjacent text and bytes at at.offset */
    for (size_t index = 0; index < parent->var_count; index++) {
        const bt_schema_var *var = &parent->vars[index];
        const size_t count = var->array_length ? var->array_length : 1;
        if (var->type == BT_SCHEMA_TEXT || var->type == BT_SCHEMA_BYTES) {
            opaque_size += count * var->element_size;
            continue;
        }
        add_tiles(plan, at, opaque_size);
        at.offset += opaque_size;
        opaque_size = 0;
        const position elements = add_axis(at, count, var->element_size);
        if (var->type == BT_SCHEMA_NESTED) add_struct(plan, &var->members, elements);
        else add_number(plan, var, elements);
        at.offset += count * var->element_size;
    }
    add_tiles(plan, at, opaque_size);
}

static void add_block(bt_delta_plan *plan, const bt_schema_struct *root, position at, size_t size) {
    if (size > 0 && root->packed_size == size) add_struct(plan, root, at);
    else add_tiles(plan, at, size);
}

static void add_blocks(bt_delta_plan *plan, const bt_state_dimensions *dimensions,
                       const bt_schema *schema) {
    const size_t common_offset = (size_t)dimensions->rows * dimensions->row_size;
    plan->column_count = 0;
    add_block(plan, &schema->blocks[BT_PLAYER_BLOCK].root,
              add_axis((position){0}, dimensions->rows, dimensions->row_size),
              dimensions->row_size);
    add_block(plan, &schema->blocks[BT_COMMON_BLOCK].root, (position){.offset = common_offset},
              plan->state_size - common_offset);
}

bool bt_delta_plan_init(bt_delta_plan *plan, const bt_state_dimensions *dimensions,
                        bt_span layout) {
    *plan = (bt_delta_plan){.state_size = dimensions->public_size};
    bt_schema schema;
    if (bt_schema_decode(layout, &schema) == BATON_NO_MEMORY) return false;
    add_blocks(plan, dimensions, &schema);
    plan->columns = malloc((plan->column_count + 1) * sizeof *plan->columns);
    add_blocks(plan, dimensions, &schema);
    bt_schema_clear(&schema);
    return plan->columns != NULL;
}

void bt_delta_plan_clear(bt_delta_plan *plan) {
    free(plan->columns);
    *plan = (bt_delta_plan){0};
}
