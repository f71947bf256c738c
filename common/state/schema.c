/* Encodes and decodes the variables of a layout, and flattens them into fields. */
#include "common/state/schema.h"

#include <stdlib.h>
#include <string.h>

enum { TYPE_HAS_PRECISION = 0x80 };

void bt_schema_write_var_count(baton_writer *w, size_t var_count) {
    baton_write_varint(w, (uint32_t)var_count);
}

void bt_schema_write_var(baton_writer *w, const bt_schema_var *var) {
    baton_write_bytes(w, var->name, strlen(var->name) + 1);
    baton_write_u8(w, (uint8_t)(var->type | (var->precision.is_set ? TYPE_HAS_PRECISION : 0U)));
    if (var->precision.is_set) baton_write_u8(w, var->precision.bits);
    baton_write_varint(w, var->array_length);
    if (var->type == BT_SCHEMA_TEXT || var->type == BT_SCHEMA_BYTES)
        baton_write_varint(w, (uint32_t)var->element_size);
}

/* ---- Decoding ---- */

typedef struct decoder {
    baton_reader reader;
    bt_schema_var *vars; /* zeroed */
    size_t var_count, var_capacity;
} decoder;

static uint32_t get_element_count(const bt_schema_var *var) {
    return var->array_length ? var->array_length : 1;
}

static bool read_struct(decoder *d, int level, bt_schema_struct *out);

static bool read_var(decoder *d, int level, bt_schema_var *var) {
    baton_reader *r = &d->reader;
    var->name = (const char *)r->data;
    while (baton_read_u8(r) != 0) continue;
    const unsigned type_byte = baton_read_u8(r), type = type_byte % TYPE_HAS_PRECISION;
    if (type_byte & TYPE_HAS_PRECISION) {
        var->precision = (bt_precision){true, baton_read_u8(r)};
        r->failed |= var->precision.bits > BT_PRECISION_MAX_BITS ||
                     (type != BT_SCHEMA_F32 && type != BT_SCHEMA_F64);
    }
    var->array_length = baton_read_varint(r);
    if (r->failed || type < BT_SCHEMA_U8 || type > BT_SCHEMA_NESTED) return false;
    var->type = (bt_schema_type)type;

    if (type == BT_SCHEMA_NESTED) {
        if (!read_struct(d, level + 1, &var->members)) return false;
        var->element_size = var->members.packed_size;
    } else {
        const size_t type_size = bt_schema_get_type_size(type);
        var->element_size = type_size ? type_size : baton_read_varint(r);
    }
    return !r->failed && var->element_size > 0;
}

static bool read_struct(decoder *d, int level, bt_schema_struct *out) {
    const size_t var_count = baton_read_varint(&d->reader);
    if (d->reader.failed || level > BT_NESTING_MAX_LEVELS ||
        var_count > d->var_capacity - d->var_count)
        return false;
    bt_schema_var *vars = d->vars + d->var_count;
    d->var_count += var_count;
    *out = (bt_schema_struct){.vars = vars, .var_count = var_count};
    for (bt_schema_var *var = vars; var < vars + var_count; var++) {
        if (!read_var(d, level, var)) return false;
        const uint64_t size = (uint64_t)var->element_size * get_element_count(var);
        if (size > BT_LARGE_STATE_MAX_BYTES - out->packed_size) return false;
        out->packed_size += (size_t)size;
    }
    return true;
}

/* Appends the fields of `parent`, which is at `parent_offset` in the packed block. */
static void add_fields(bt_schema_block *block, const bt_schema_struct *parent,
                       size_t parent_offset) {
    size_t offset = parent_offset;
    for (size_t index = 0; index < parent->var_count; index++) {
        const bt_schema_var *var = &parent->vars[index];
        for (uint32_t i = 0; i < get_element_count(var); i++, offset += var->element_size) {
            if (var->type == BT_SCHEMA_NESTED) add_fields(block, &var->members, offset);
            else
                block->fields[block->field_count++] =
                    (bt_schema_field){.offset = (uint16_t)offset,
                                      .size = (uint16_t)var->element_size,
                                      .parent_offset = (uint16_t)parent_offset,
                                      .parent_size = (uint16_t)parent->packed_size,
                                      .type = (uint8_t)var->type,
                                      .precision = var->precision};
        }
    }
}

static baton_result read_blocks(bt_span encoded, bt_schema *schema) {
    const size_t var_capacity = encoded.size / BT_SCHEMA_VAR_MIN_BYTES + 1;
    schema->vars = calloc(var_capacity, sizeof *schema->vars);
    if (!schema->vars) return BATON_NO_MEMORY;
    decoder d = {baton_reader_on(encoded.data, encoded.size), schema->vars, 0, var_capacity};
    for (bt_schema_block *block = schema->blocks; block < schema->blocks + BT_BLOCKS; block++) {
        const bool is_omitted = block == &schema->blocks[BT_PRIVATE_BLOCK] && d.reader.left == 0;
        if (!is_omitted && !read_struct(&d, 0, &block->root)) return BATON_BAD_LAYOUT;
        /* A field packs to at least one byte. */
        block->fields = malloc((block->root.packed_size + 1) * sizeof *block->fields);
        if (!block->fields) return BATON_NO_MEMORY;
        add_fields(block, &block->root, 0);
    }
    schema->var_count = d.var_count;
    return d.reader.left == 0 ? BATON_OK : BATON_BAD_LAYOUT;
}

baton_result bt_schema_decode(bt_span encoded, bt_schema *schema) {
    *schema = (bt_schema){0};
    if (encoded.size > BT_LAYOUT_MAX_BYTES) return BATON_BAD_LAYOUT;
    const baton_result result = read_blocks(encoded, schema);
    if (result != BATON_OK) bt_schema_clear(schema);
    return result;
}

void bt_schema_clear(bt_schema *schema) {
    for (bt_block block = 0; block < BT_BLOCKS; block++) free(schema->blocks[block].fields);
    free(schema->vars);
    *schema = (bt_schema){0};
}
