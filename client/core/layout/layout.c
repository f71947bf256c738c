/* Builds a layout from a game's variable lists or from an encoded layout, and owns its memory. */
#include "client/core/layout/layout.h"

#include "client/core/layout/check.h"
#include "client/core/layout/find.h"
#include "client/core/layout/format.h"

#include <stdlib.h>

struct bt_layout {
    bt_copy_plan plans[BT_BLOCKS];
    baton_block blocks[BT_BLOCKS]; /* each `vars` points into `var_pool` */
    baton_var *var_pool;           /* the names point into `encoded` */
    size_t encoded_size;
    uint8_t encoded[];
};

/* ---- Encoding ---- */

static size_t count_vars(const baton_var *vars) {
    size_t count = 0;
    while (vars && vars[count].name) count++;
    return count;
}

/* Returns the variable that did not fit, or NULL. */
static const baton_var *encode_vars(baton_writer *w, const baton_var *vars) {
    bt_schema_write_var_count(w, count_vars(vars));
    for (const baton_var *var = vars; var && var->name; var++) {
        const bt_schema_var schema_var = {
            .name = var->name,
            .type = (bt_schema_type)bt_var_get_type(var),
            .precision = bt_var_get_precision(var),
            .array_length = var->element_size ? (uint32_t)bt_var_get_element_count(var) : 0,
            .element_size = bt_var_get_element_size(var)};
        bt_schema_write_var(w, &schema_var);
        if (schema_var.type == BT_SCHEMA_NESTED) encode_vars(w, var->members);
        if (w->failed) return var;
    }
    return NULL;
}

static bool encode_blocks(baton_writer *w, const baton_block blocks[BT_BLOCKS],
                          bt_string_builder *error) {
    for (bt_block block = 0; block < BT_BLOCKS; block++) {
        if (block == BT_PRIVATE_BLOCK && count_vars(blocks[block].vars) == 0) continue;
        const baton_var *last = encode_vars(w, blocks[block].vars);
        if (!w->failed) continue;
        bt_string_builder_append(
            error, "the encoded layout exceeds %d bytes at %s%s%s: shorten the variable names",
            BT_LAYOUT_MAX_BYTES, bt_block_get_name(block), last ? "." : "", last ? last->name : "");
        return false;
    }
    return true;
}

/* ---- Variable lists from a schema ---- */

static size_t round_up(size_t size, size_t alignment) {
    return (size + alignment - 1) / alignment * alignment;
}

/* Builds the list for `source` at *pool, with naturally aligned offsets, and advances *pool. */
static baton_block make_block(const bt_schema_struct *source, baton_var **pool) {
    baton_var *vars = *pool;
    *pool += source->var_count + 1;
    size_t struct_size = 0;
    for (size_t i = 0; i < source->var_count; i++) {
        const bt_schema_var *var = &source->vars[i];
        baton_block element = {var->element_size, NULL};
        size_t alignment = bt_schema_get_type_size(var->type) ? var->element_size : 1;
        if (var->type == BT_SCHEMA_NESTED) {
            element = make_block(&var->members, pool);
            alignment = sizeof(uint64_t);
        }
        const unsigned flags = var->precision.is_set ? BATON_PRECISION(var->precision.bits) : 0;
        vars[i] = (baton_var){.name = var->name,
                              .type = var->type | flags,
                              .offset = round_up(struct_size, alignment),
                              .size = element.size * (var->array_length ? var->array_length : 1),
                              .element_size = var->array_length ? element.size : 0,
                              .members = element.vars};
        struct_size = vars[i].offset + vars[i].size;
    }
    return (baton_block){round_up(struct_size, sizeof(uint64_t)), vars};
}

/* Returns the allocation that holds all the lists, or NULL if out of memory. */
static baton_var *make_blocks(const bt_schema *schema, baton_block blocks[BT_BLOCKS]) {
    /* Each block and each nested variable has a list, and each list ends with a zeroed entry. */
    baton_var *pool = calloc(2 * schema->var_count + BT_BLOCKS, sizeof *pool), *next = pool;
    if (!pool) return NULL;
    for (bt_block block = 0; block < BT_BLOCKS; block++)
        blocks[block] = make_block(&schema->blocks[block].root, &next);
    return pool;
}

/* ---- Binding ---- */

/* Copies what the encoding omits, the struct offsets and smoothing flags, from `declared` to
 * `decoded`, which is in `pool`. */
static void copy_offsets(baton_var *pool, const baton_var *decoded, const baton_var *declared) {
    for (baton_var *var = pool + (decoded - pool); var->name; var++, declared++) {
        var->type = declared->type;
        var->offset = declared->offset;
        var->size = declared->size;
        var->element_size = declared->element_size;
        if (var->members) copy_offsets(pool, var->members, declared->members);
    }
}

/* `schema` is decoded from layout->encoded, so the layout keeps no pointer into `declared`. */
static bool init_blocks(bt_layout *layout, const bt_schema *schema,
                        const baton_block declared[BT_BLOCKS]) {
    layout->var_pool = make_blocks(schema, layout->blocks);
    if (!layout->var_pool) return false;
    for (bt_block block = 0; block < BT_BLOCKS; block++) {
        copy_offsets(layout->var_pool, layout->blocks[block].vars, declared[block].vars);
        layout->blocks[block].size = declared[block].size;
        if (!bt_copy_plan_init(&layout->plans[block], &layout->blocks[block],
                               &schema->blocks[block]))
            return false;
    }
    return true;
}

baton_result bt_layout_bind(const baton_block blocks[BT_BLOCKS], int player_count,
                            bt_layout **layout, char *error, size_t error_capacity) {
    uint8_t encoded[BT_LAYOUT_MAX_BYTES];
    baton_writer w = baton_writer_on(encoded, sizeof encoded);
    bt_string_builder builder = bt_string_builder_make(error, error_capacity);
    *layout = NULL;
    if (!bt_layout_check(blocks, player_count, &builder) || !encode_blocks(&w, blocks, &builder))
        return BATON_BAD_LAYOUT;

    bt_layout *new_layout = calloc(1, sizeof *new_layout + w.size);
    if (!new_layout) return BATON_NO_MEMORY;
    memcpy(new_layout->encoded, encoded, w.size);
    new_layout->encoded_size = w.size;
    bt_schema schema;
    baton_result result = bt_schema_decode(bt_layout_get_encoded(new_layout), &schema);
    if (result == BATON_OK && !init_blocks(new_layout, &schema, blocks)) result = BATON_NO_MEMORY;
    bt_schema_clear(&schema);
    if (result == BATON_OK) *layout = new_layout;
    else bt_layout_free(new_layout);
    return result;
}

baton_result bt_layout_decode(bt_span encoded, bt_layout **layout) {
    *layout = NULL;
    bt_schema schema;
    baton_result result = bt_schema_decode(encoded, &schema);
    if (result != BATON_OK) return result;
    baton_block blocks[BT_BLOCKS];
    baton_var *pool = make_blocks(&schema, blocks);
    bt_schema_clear(&schema);
    if (!pool) return BATON_NO_MEMORY;
    result = bt_layout_bind(blocks, 1, layout, NULL, 0);
    free(pool);
    /* Rejects overlong varints, which would give one layout two encodings. */
    if (result != BATON_OK || (*layout)->encoded_size == encoded.size) return result;
    bt_layout_free(*layout);
    *layout = NULL;
    return BATON_BAD_LAYOUT;
}

void bt_layout_free(bt_layout *layout) {
    if (!layout) return;
    for (bt_block block = 0; block < BT_BLOCKS; block++) bt_copy_plan_clear(&layout->plans[block]);
    free(layout->var_pool);
    free(layout);
}

/* ---- Operations on a bound layout ---- */

bt_span bt_layout_get_encoded(const bt_layout *layout) {
    return (bt_span){layout->encoded, layout->encoded_size};
}

void bt_layout_describe_mismatch(const bt_layout *local, bt_span remote, char *error,
                                 size_t error_capacity) {
    bt_string_builder builder = bt_string_builder_make(error, error_capacity);
    bt_layout *decoded;
    if (bt_layout_decode(remote, &decoded) == BATON_OK)
        bt_format_mismatch(&builder, local->blocks, decoded->blocks);
    else
        bt_string_builder_append(&builder, "the room's layout of %u bytes cannot be decoded",
                                 (unsigned)remote.size);
    bt_layout_free(decoded);
}

size_t bt_layout_get_struct_size(const bt_layout *layout, bt_block block) {
    return layout->plans[block].struct_size;
}

size_t bt_layout_get_packed_size(const bt_layout *layout, bt_block block) {
    return layout->plans[block].packed_size;
}

bool bt_layout_check_default_limit(const bt_layout *layout, int player_count, char *error,
                                   size_t error_capacity) {
    bt_string_builder builder = bt_string_builder_make(error, error_capacity);
    return bt_layout_check_state_size(layout->blocks, player_count, false, &builder);
}

void bt_layout_pack(const bt_layout *layout, bt_block block, size_t count, const void *structs,
                    uint8_t *packed) {
    bt_copy_plan_pack(&layout->plans[block], count, structs, packed);
}

void bt_layout_unpack(const bt_layout *layout, bt_block block, size_t count, const uint8_t *packed,
                      void *structs) {
    bt_copy_plan_unpack(&layout->plans[block], count, packed, structs);
}

void bt_layout_prefetch(const bt_layout *layout) {
    bt_prefetch(layout->plans, sizeof layout->plans);
}

void bt_layout_reconcile(const bt_layout *layout, bt_block block, size_t count,
                         const uint8_t *packed, const void *estimates, void *structs) {
    bt_copy_plan_unpack(&layout->plans[block], count, packed, structs);
    bt_copy_plan_refine(&layout->plans[block], count, estimates, structs);
}

const bt_field *bt_layout_get_fields(const bt_layout *layout, bt_block block, size_t *count) {
    *count = layout->plans[block].field_count;
    return layout->plans[block].fields;
}

bool bt_layout_find(const bt_layout *layout, bt_block block, void *structure, const char *path,
                    baton_value *value) {
    return path && bt_vars_find(layout->blocks[block].vars, structure, path, value);
}

void bt_layout_visit_variables(const bt_layout *layout, const void *players, int player_count,
                               const void *common, bt_variable_fn *callback, void *user) {
    bt_visit_variables(layout->blocks, players, player_count, common, callback, user);
}

size_t bt_layout_dump(const bt_layout *layout, const void *players, int player_count,
                      const void *common, char *text, size_t capacity) {
    return bt_format_state(layout->blocks, players, player_count, common, text, capacity);
}
