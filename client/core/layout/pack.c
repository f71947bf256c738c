/* Builds copy plans, and applies them to pack and unpack structs. */
#include "client/core/layout/pack.h"

#include "client/core/layout/precision.h"

#include <stdlib.h>

static bool is_little_endian(void) {
    const uint16_t one = 1;
    return *(const uint8_t *)&one == 1;
}

static bool needs_fixup(const bt_field *field) {
    return field->type == BATON_BOOL || field->type == BATON_TEXT || field->precision.is_set ||
           (!is_little_endian() && bt_schema_get_type_size(field->type) > 1);
}

/* Normalizes a copied bool or text, or rounds a number and swaps its bytes. */
static void apply_fixup(const bt_field *field, bool is_packing, uint8_t *address) {
    uint8_t *last = address + field->size - 1;
    if (is_packing && field->precision.is_set)
        bt_precision_round(address, field->type, field->precision.bits);
    if (field->type == BATON_BOOL) *address = *address != 0;
    else if (field->type == BATON_TEXT) *last = 0;
    else if (!is_little_endian())
        for (; address < last; address++, last--) {
            const uint8_t byte = *address;
            *address = *last;
            *last = byte;
        }
}

static void add_field(bt_copy_plan *plan, const bt_field *field) {
    bt_copy_run *run = plan->runs + plan->run_count;
    if (plan->run_count > 0 && run[-1].offset + run[-1].size == field->offset)
        run[-1].size += field->size;
    else plan->runs[plan->run_count++] = (bt_copy_run){field->offset, field->size};
    if (needs_fixup(field)) plan->fixups[plan->fixup_count++] = *field;
    plan->fields[plan->field_count++] = *field;
}

/* Visits the elements of `vars` in packed order, which is also the order of schema->fields. */
static void add_struct(bt_copy_plan *plan, const bt_schema_block *schema, const baton_var *vars,
                       size_t struct_offset) {
    for (const baton_var *var = vars; var->name; var++)
        for (size_t i = 0; i < bt_var_get_element_count(var); i++) {
            const size_t offset = struct_offset + var->offset + i * var->element_size;
            if (var->members) {
                add_struct(plan, schema, var->members, offset);
                continue;
            }
            const bt_schema_field *packed = &schema->fields[plan->field_count];
            const bt_field field = {.offset = (uint32_t)offset,
                                    .packed_offset = packed->offset,
                                    .size = packed->size,
                                    .type = packed->type,
                                    .precision = packed->precision,
                                    .smoothing = (uint16_t)bt_var_get_smoothing(var),
                                    .parent_offset = packed->parent_offset,
                                    .parent_size = packed->parent_size};
            add_field(plan, &field);
        }
}

bool bt_copy_plan_init(bt_copy_plan *plan, const baton_block *block,
                       const bt_schema_block *schema) {
    *plan = (bt_copy_plan){.struct_size = block->size, .packed_size = schema->root.packed_size};
    const size_t capacity = schema->field_count + 1;
    plan->fields = malloc(capacity * (2 * sizeof(bt_field) + sizeof(bt_copy_run)));
    if (!plan->fields) return false;
    plan->fixups = plan->fields + capacity;
    plan->runs = (bt_copy_run *)(plan->fixups + capacity);
    add_struct(plan, schema, block->vars, 0);
    return true;
}

void bt_copy_plan_clear(bt_copy_plan *plan) {
    free(plan->fields);
}

static void copy_runs(const bt_copy_plan *plan, bool is_packing, size_t count, const uint8_t *from,
                      uint8_t *to) {
    for (size_t n = 0, packed = 0; n < count; n++)
        for (const bt_copy_run *run = plan->runs; run < plan->runs + plan->run_count; run++) {
            const size_t offset = n * plan->struct_size + run->offset;
            memcpy(to + (is_packing ? packed : offset), from + (is_packing ? offset : packed),
                   run->size);
            packed += run->size;
        }
}

static void convert_blocks(const bt_copy_plan *plan, bool is_packing, size_t count,
                           const uint8_t *from, uint8_t *to) {
    if (plan->packed_size == 0) return;
    /* A struct without padding is a single run, so `count` of them need one memcpy. */
    const bool is_dense = plan->run_count == 1 && plan->packed_size == plan->struct_size;
    if (is_dense) memcpy(to, from, count * plan->packed_size);
    else copy_runs(plan, is_packing, count, from, to);

    const size_t stride = is_packing ? plan->packed_size : plan->struct_size;
    for (const bt_field *field = plan->fixups; field < plan->fixups + plan->fixup_count; field++)
        for (size_t n = 0; n < count; n++)
            apply_fixup(field, is_packing,
                        to + n * stride + (is_packing ? field->packed_offset : field->offset));
}

void bt_copy_plan_pack(const bt_copy_plan *plan, size_t count, const void *structs,
                       uint8_t *packed) {
    convert_blocks(plan, true, count, structs, packed);
}

void bt_copy_plan_unpack(const bt_copy_plan *plan, size_t count, const uint8_t *packed,
                         void *structs) {
    convert_blocks(plan, false, count, packed, structs);
}

void bt_copy_plan_refine(const bt_copy_plan *plan, size_t count, const void *estimates,
                         void *structs) {
    for (const bt_field *field = plan->fixups; field < plan->fixups + plan->fixup_count; field++)
        for (size_t n = 0; field->precision.is_set && n < count; n++) {
            const size_t offset = n * plan->struct_size + field->offset;
            uint8_t *address = (uint8_t *)structs + offset;
            const double value = bt_precision_refine(
                bt_number_to_double(address, field->type),
                bt_number_to_double((const uint8_t *)estimates + offset, field->type),
                field->precision.bits);
            if (field->type == BATON_F32) memcpy(address, &(float){(float)value}, sizeof(float));
            else memcpy(address, &value, sizeof value);
        }
}
