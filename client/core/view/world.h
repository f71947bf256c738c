/* A world is one whole state as the game's structs, in one buffer: the players, the common
 * block, then the local player's private block. Its format lists every public variable, so that
 * worlds can be compared and interpolated. */
#ifndef BT_WORLD_H
#define BT_WORLD_H

#include "client/core/layout/layout.h"
#include "client/core/view/blend.h"

/* The byte range of some consecutive fields, by which unchanged ones are skipped. */
typedef struct bt_world_chunk {
    uint32_t start, end;
    bool is_word_array; /* its fields have 4 bytes each, and are adjacent and ascending */
} bt_world_chunk;

typedef struct bt_world_format {
    const bt_layout *layout;
    int slots;
    size_t player_size, common_size; /* of the game's structs */
    size_t common_offset;
    size_t private_offset, private_size; /* it has no fields, so only a step reads it */
    size_t size;                         /* a multiple of 8 */
    bool has_unlisted_members;           /* false if they are too large to copy, and so stay zero */
    bool has_jump_fields;
    size_t packed_player_size, packed_common_offset, packed_size;
    size_t player_field_count, field_count;
    bt_world_field *fields; /* in packed order */
    bt_world_chunk *chunks;
} bt_world_format;

/* `layout` must outlive `format`. Returns false if out of memory. */
bool bt_world_format_init(bt_world_format *format, const bt_layout *layout, int slots);
void bt_world_format_clear(bt_world_format *format);

/* `slot` is below format->slots, or BATON_COMMON. */
static inline size_t bt_world_get_offset(const bt_world_format *format, int slot) {
    return slot == BATON_COMMON ? format->common_offset : (size_t)slot * format->player_size;
}

/* Leaves the members that the layout does not list unchanged. */
void bt_world_unpack(const bt_world_format *format, const uint8_t *packed, uint8_t *world);
/* As bt_layout_reconcile. */
void bt_world_reconcile(const bt_world_format *format, const uint8_t *packed,
                        const uint8_t *estimate, uint8_t *world);
void bt_world_pack_structs(const bt_world_format *format, const void *players, const void *common,
                           uint8_t *packed);
void bt_world_copy(const bt_world_format *format, const uint8_t *from, uint8_t *to);
/* If has_unlisted_members, copies the whole structs; otherwise nothing. */
void bt_world_copy_structs(const bt_world_format *format, const void *players, const void *common,
                           uint8_t *world);
/* Writes the indexes of the fields that differ, ascending, and returns their number. `indexes` has
 * field_count entries. */
size_t bt_world_find_changes(const bt_world_format *format, const uint8_t *a, const uint8_t *b,
                             uint16_t *indexes);

/* Two packed states, and a position from 0 to 1 between them. */
typedef struct bt_state_pair {
    const uint8_t *from, *to;
    double fraction;
} bt_state_pair;

/* Working memory, valid only within a call: a world, and field_count indexes. */
typedef struct bt_world_scratch {
    uint8_t *world;
    uint16_t *indexes;
} bt_world_scratch;

void bt_world_interpolate(const bt_world_format *format, const bt_state_pair *pair,
                          const bt_world_scratch *scratch, uint8_t *world);

#endif
