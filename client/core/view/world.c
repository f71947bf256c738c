/* Builds a world's field table, and compares and interpolates worlds. */
#include "client/core/view/world.h"

#include <stdlib.h>

enum { CHUNK_FIELDS = 32, BLOCK_ALIGNMENT_BYTES = 16, UNLISTED_MAX_BYTES = 64 * 1024 };

static size_t align_block(size_t offset) {
    return (offset + BLOCK_ALIGNMENT_BYTES - 1) / BLOCK_ALIGNMENT_BYTES * BLOCK_ALIGNMENT_BYTES;
}

static size_t count_fields_before(const bt_field *fields, size_t count, size_t packed_offset) {
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (fields[middle].packed_offset < packed_offset) low = middle + 1;
        else high = middle;
    }
    return low;
}

static void add_field(bt_world_format *format, const bt_world_field *field) {
    bt_world_chunk *chunk = &format->chunks[format->field_count / CHUNK_FIELDS];
    const bool is_first = chunk->end == 0;
    chunk->is_word_array = field->size == sizeof(uint32_t) &&
                           (is_first || (chunk->is_word_array && field->offset == chunk->end));
    if (is_first || field->offset < chunk->start) chunk->start = field->offset;
    if (field->offset + field->size > chunk->end) chunk->end = field->offset + field->size;
    format->has_jump_fields |= field->smoothing == BATON_JUMP;
    format->fields[format->field_count++] = *field;
}

static void add_block(bt_world_format *format, bt_block block, size_t offset) {
    size_t count;
    const bt_field *fields = bt_layout_get_fields(format->layout, block, &count);
    const size_t first = format->field_count;
    for (const bt_field *field = fields; field < fields + count; field++) {
        const size_t parent_end = (size_t)field->parent_offset + field->parent_size;
        const bt_world_field added = {
            .offset = (uint32_t)(offset + field->offset),
            .size = field->size,
            .smoothing = field->smoothing,
            .parent_first =
                (uint16_t)(first + count_fields_before(fields, count, field->parent_offset)),
            .parent_end = (uint16_t)(first + count_fields_before(fields, count, parent_end)),
            .type = field->type,
            .is_linear_f32 = field->type == BATON_F32 && field->smoothing == BATON_LINEAR,
            .precision = field->precision};
        add_field(format, &added);
    }
}

bool bt_world_format_init(bt_world_format *format, const bt_layout *layout, int slots) {
    *format =
        (bt_world_format){.layout = layout,
                          .slots = slots,
                          .player_size = bt_layout_get_struct_size(layout, BT_PLAYER_BLOCK),
                          .common_size = bt_layout_get_struct_size(layout, BT_COMMON_BLOCK),
                          .packed_player_size = bt_layout_get_packed_size(layout, BT_PLAYER_BLOCK)};
    format->common_offset = align_block((size_t)slots * format->player_size);
    format->private_offset = align_block(format->common_offset + format->common_size + 1);
    format->private_size = bt_layout_get_struct_size(layout, BT_PRIVATE_BLOCK);
    format->size = align_block(format->private_offset + format->private_size);
    format->packed_common_offset = (size_t)slots * format->packed_player_size;
    format->packed_size =
        format->packed_common_offset + bt_layout_get_packed_size(layout, BT_COMMON_BLOCK);
    format->has_unlisted_members =
        format->private_offset - format->packed_size <= UNLISTED_MAX_BYTES;

    size_t capacity;
    bt_layout_get_fields(layout, BT_PLAYER_BLOCK, &format->player_field_count);
    bt_layout_get_fields(layout, BT_COMMON_BLOCK, &capacity);
    capacity += (size_t)slots * format->player_field_count;
    format->fields = malloc((capacity + 1) * sizeof *format->fields);
    format->chunks = calloc(capacity / CHUNK_FIELDS + 1, sizeof *format->chunks);
    if (!format->fields || !format->chunks) return false;
    for (int slot = 0; slot < slots; slot++)
        add_block(format, BT_PLAYER_BLOCK, bt_world_get_offset(format, slot));
    add_block(format, BT_COMMON_BLOCK, format->common_offset);
    return true;
}

void bt_world_format_clear(bt_world_format *format) {
    free(format->fields);
    free(format->chunks);
}

void bt_world_unpack(const bt_world_format *format, const uint8_t *packed, uint8_t *world) {
    bt_layout_unpack(format->layout, BT_PLAYER_BLOCK, (size_t)format->slots, packed, world);
    bt_layout_unpack(format->layout, BT_COMMON_BLOCK, 1, packed + format->packed_common_offset,
                     world + format->common_offset);
}

void bt_world_reconcile(const bt_world_format *format, const uint8_t *packed,
                        const uint8_t *estimate, uint8_t *world) {
    bt_layout_reconcile(format->layout, BT_PLAYER_BLOCK, (size_t)format->slots, packed, estimate,
                        world);
    bt_layout_reconcile(format->layout, BT_COMMON_BLOCK, 1, packed + format->packed_common_offset,
                        estimate + format->common_offset, world + format->common_offset);
}

void bt_world_pack_structs(const bt_world_format *format, const void *players, const void *common,
                           uint8_t *packed) {
    bt_layout_pack(format->layout, BT_PLAYER_BLOCK, (size_t)format->slots, players, packed);
    bt_layout_pack(format->layout, BT_COMMON_BLOCK, 1, common,
                   packed + format->packed_common_offset);
}

void bt_world_copy(const bt_world_format *format, const uint8_t *from, uint8_t *to) {
    const size_t start = format->has_unlisted_members ? 0 : format->private_offset;
    memcpy(to + start, from + start, format->size - start);
    for (size_t i = 0; !format->has_unlisted_members && i < format->field_count; i++)
        bt_blend_copy(&format->fields[i], from, to);
}

void bt_world_copy_structs(const bt_world_format *format, const void *players, const void *common,
                           uint8_t *world) {
    if (!format->has_unlisted_members) return;
    memcpy(world, players, (size_t)format->slots * format->player_size);
    memcpy(world + format->common_offset, common, format->common_size);
}

/* Compares a whole chunk in loops of constant length, which compilers vectorize. Returns the number
 * of indexes written. */
static size_t find_changed_words(const uint8_t *a, const uint8_t *b, uint16_t first,
                                 uint16_t *indexes) {
    uint32_t is_changed[CHUNK_FIELDS], count = 0;
    for (size_t i = 0; i < CHUNK_FIELDS; i++) {
        uint32_t a_word, b_word;
        memcpy(&a_word, a + i * sizeof a_word, sizeof a_word);
        memcpy(&b_word, b + i * sizeof b_word, sizeof b_word);
        is_changed[i] = a_word != b_word;
        count += is_changed[i];
    }
    if (count == CHUNK_FIELDS)
        for (unsigned i = 0; i < CHUNK_FIELDS; i++) indexes[i] = (uint16_t)(first + i);
    else
        for (uint32_t i = 0, written_count = 0; written_count < count; i++) {
            indexes[written_count] = (uint16_t)(first + i);
            written_count += is_changed[i];
        }
    return count;
}

size_t bt_world_find_changes(const bt_world_format *format, const uint8_t *a, const uint8_t *b,
                             uint16_t *indexes) {
    size_t count = 0;
    for (size_t first = 0; first < format->field_count; first += CHUNK_FIELDS) {
        const bt_world_chunk *chunk = &format->chunks[first / CHUNK_FIELDS];
        const size_t end = (size_t)bt_min_u64(first + CHUNK_FIELDS, format->field_count);
        if (format->has_unlisted_members &&
            memcmp(a + chunk->start, b + chunk->start, chunk->end - chunk->start) == 0)
            continue;
        if (chunk->is_word_array && end - first == CHUNK_FIELDS)
            count += find_changed_words(a + chunk->start, b + chunk->start, (uint16_t)first,
                                        indexes + count);
        else
            for (size_t i = first; i < end; i++)
                if (!bt_blend_is_equal(&format->fields[i], a, b)) indexes[count++] = (uint16_t)i;
    }
    return count;
}

void bt_world_interpolate(const bt_world_format *format, const bt_state_pair *pair,
                          const bt_world_scratch *scratch, uint8_t *world) {
    /* Local copies, since a write to a world could alias any struct. */
    const bt_world_field *fields = format->fields;
    const double fraction = pair->fraction;
    uint8_t *target = scratch->world;
    uint16_t *indexes = scratch->indexes;
    bt_world_unpack(format, pair->from, world);
    if (fraction <= 0) return;
    bt_world_unpack(format, pair->to, target);
    const size_t count = bt_world_find_changes(format, world, target, indexes);

    /* A struct whose BATON_JUMP field changes keeps its earlier values. */
    for (size_t i = 0; format->has_jump_fields && i < count; i++) {
        const bt_world_field *jump = &fields[indexes[i]];
        if (jump->smoothing != BATON_JUMP || bt_blend_is_equal(jump, world, target)) continue;
        for (size_t member = jump->parent_first; member < jump->parent_end; member++)
            bt_blend_copy(&fields[member], world, target);
    }
    for (size_t i = 0; i < count; i++)
        bt_blend_interpolate(&fields[indexes[i]], world, target, fraction);
}
