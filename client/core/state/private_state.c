/* Converts private blocks to and from a packed state, and keeps a block from its next owner. */
#include "client/core/state/private_state.h"

#include "common/state/private_blocks.h"

#include <stdlib.h>

bool bt_private_state_init(bt_private_state *state, const bt_layout *layout) {
    if (bt_layout_get_packed_size(layout, BT_PRIVATE_BLOCK) == 0) return true;
    state->layout = layout;
    state->block_size = bt_layout_get_struct_size(layout, BT_PRIVATE_BLOCK);
    state->blocks = calloc(BT_SLOTS, state->block_size);
    return state->blocks != NULL;
}

bool bt_private_state_allocate_inherited(bt_private_state *state,
                                         const bt_state_dimensions *dimensions) {
    if (state->blocks) state->inherited = calloc(1, dimensions->size);
    return !state->blocks || state->inherited;
}

void bt_private_state_clear(bt_private_state *state) {
    free(state->blocks);
    free(state->inherited);
}

void *bt_private_state_get_block(const bt_private_state *state, size_t slot) {
    return state->blocks ? state->blocks + slot * state->block_size : NULL;
}

void bt_private_state_pack(const bt_private_state *state, const bt_state_dimensions *dimensions,
                           uint8_t *packed) {
    for (size_t slot = 0; state->blocks && slot < dimensions->rows; slot++) {
        bt_private_blocks_set_owner(dimensions, packed, slot, state->owners[slot]);
        bt_layout_pack(state->layout, BT_PRIVATE_BLOCK, 1, bt_private_state_get_block(state, slot),
                       packed + bt_private_blocks_get_offset(dimensions, slot));
    }
}

static void unpack_row(bt_private_state *state, const bt_state_dimensions *dimensions,
                       const uint8_t *packed, size_t slot) {
    state->owners[slot] = bt_private_blocks_get_owner(dimensions, packed, slot);
    bt_layout_unpack(state->layout, BT_PRIVATE_BLOCK, 1,
                     packed + bt_private_blocks_get_offset(dimensions, slot),
                     bt_private_state_get_block(state, slot));
}

void bt_private_state_unpack(bt_private_state *state, const bt_state_dimensions *dimensions,
                             const uint8_t *packed, size_t own_slot) {
    for (size_t slot = 0; state->blocks && slot < dimensions->rows; slot++)
        if (slot != own_slot || bt_private_blocks_get_owner(dimensions, packed, slot) != 0)
            unpack_row(state, dimensions, packed, slot);
}

void bt_private_state_store_inherited(bt_private_state *state,
                                      const bt_state_dimensions *dimensions, bt_span rows) {
    if (state->blocks && dimensions->public_size + rows.size == dimensions->size)
        memcpy(state->inherited + dimensions->public_size, rows.data, rows.size);
}

void bt_private_state_inherit(bt_private_state *state, const bt_state_dimensions *dimensions,
                              const uint8_t *newest) {
    for (size_t slot = 0; state->blocks && slot < dimensions->rows; slot++) {
        const bool has_row = newest && bt_private_blocks_get_owner(dimensions, newest, slot) != 0;
        unpack_row(state, dimensions, has_row ? newest : state->inherited, slot);
    }
}

void bt_private_state_zero_blocks(bt_private_state *state, uint16_t slot_mask) {
    for (size_t slot = 0; state->blocks && slot < BT_SLOTS; slot++) {
        if (!(slot_mask >> slot & 1)) continue;
        memset(bt_private_state_get_block(state, slot), 0, state->block_size);
        state->owners[slot] = 0;
    }
}

void bt_private_state_assign_block(bt_private_state *state, size_t slot,
                                   const bt_roster_entry *entry) {
    if (state->owners[slot] != entry->player_id && entry->incarnation != 0)
        bt_private_state_zero_blocks(state, (uint16_t)(1U << slot));
    state->owners[slot] = entry->player_id;
}

uint16_t bt_private_state_get_unassigned_slots(const bt_private_state *state,
                                               const bt_roster *roster) {
    uint16_t slot_mask = 0;
    for (size_t slot = 0; state->blocks && slot < BT_SLOTS; slot++)
        if (roster->members[slot].player_id &&
            roster->members[slot].player_id != state->owners[slot])
            slot_mask |= (uint16_t)(1U << slot);
    return slot_mask;
}
