/* The game's structs for options.private_player, and the player that each belongs to. */
#ifndef BT_PRIVATE_STATE_H
#define BT_PRIVATE_STATE_H

#include "client/core/layout/layout.h"
#include "common/wire/roster.h"

typedef struct bt_private_state {
    const bt_layout *layout;
    size_t block_size;
    uint8_t *blocks;           /* NULL if the layout has no private block */
    uint32_t owners[BT_SLOTS]; /* player ids; 0 until the master's game has polled JOINED */
    uint8_t *inherited; /* a state with only the rows that the relay sent to this successor */
} bt_private_state;

/* `state` must be zeroed. Returns false if out of memory. */
bool bt_private_state_init(bt_private_state *state, const bt_layout *layout);
/* Call once the room's settings are known. Returns false if out of memory. */
bool bt_private_state_allocate_inherited(bt_private_state *state,
                                         const bt_state_dimensions *dimensions);
void bt_private_state_clear(bt_private_state *state);
/* Returns NULL if the layout has no private block. */
void *bt_private_state_get_block(const bt_private_state *state, size_t slot);

/* `packed` is a whole state, of which these access only the private part. */
void bt_private_state_pack(const bt_private_state *state, const bt_state_dimensions *dimensions,
                           uint8_t *packed);
/* A state that was recovered from another player lacks the row of `own_slot`, which then stays. */
void bt_private_state_unpack(bt_private_state *state, const bt_state_dimensions *dimensions,
                             const uint8_t *packed, size_t own_slot);

void bt_private_state_store_inherited(bt_private_state *state,
                                      const bt_state_dimensions *dimensions, bt_span rows);
/* Call on becoming master. Unpacks the rows of `newest`, which may be NULL, and else the inherited.
 */
void bt_private_state_inherit(bt_private_state *state, const bt_state_dimensions *dimensions,
                              const uint8_t *newest);

void bt_private_state_zero_blocks(bt_private_state *state, uint16_t slot_mask);
/* Call at the master for each JOINED event. The block is zeroed unless it is already this player's,
 * or the player is virtual, so that only the master reads it. */
void bt_private_state_assign_block(bt_private_state *state, size_t slot,
                                   const bt_roster_entry *entry);
/* Returns the occupied slots whose blocks are not their players'. */
uint16_t bt_private_state_get_unassigned_slots(const bt_private_state *state,
                                               const bt_roster *roster);

#endif
