/* The private part of a packed state: for each slot, its owner's player id and its block. This is
 * the only code that decides who may be sent one. */
#ifndef BT_PRIVATE_BLOCKS_H
#define BT_PRIVATE_BLOCKS_H

#include "common/wire/frame.h"
#include "common/wire/roster.h"

/* The recipient of a state. It may read a row only if the row names it as the owner, so a slot's
 * next occupant gets zeros until a master has initialized the row for it. */
typedef struct bt_private_reader {
    bool reads_all; /* the relay, or a master */
    uint8_t member_index;
    uint32_t player_id;
} bt_private_reader;

static inline bool bt_private_blocks_exist(const bt_state_dimensions *dimensions) {
    return dimensions->size > dimensions->public_size;
}

/* The offset of the slot's block in a state. The owner's player id precedes it. */
size_t bt_private_blocks_get_offset(const bt_state_dimensions *dimensions, size_t slot);
/* Returns 0 if the row has no owner. */
uint32_t bt_private_blocks_get_owner(const bt_state_dimensions *dimensions, const uint8_t *state,
                                     size_t slot);
void bt_private_blocks_set_owner(const bt_state_dimensions *dimensions, uint8_t *state, size_t slot,
                                 uint32_t player_id);

/* The slot's row, with its owner. */
bt_span bt_private_blocks_get_row(const bt_state_dimensions *dimensions, const uint8_t *state,
                                  size_t slot);
/* Stores `row` if it has the size of a row and names `player_id` as its owner. */
void bt_private_blocks_set_row(const bt_state_dimensions *dimensions, uint8_t *state, size_t slot,
                               uint32_t player_id, bt_span row);
/* Copies each row of `source` for which `state` has no owner. */
void bt_private_blocks_fill_missing(const bt_state_dimensions *dimensions, const uint8_t *source,
                                    uint8_t *state);

/* Copies `state` to `filtered`, with zeros for the rows that `reader` may not read. */
void bt_private_blocks_filter(const bt_state_dimensions *dimensions,
                              const bt_private_reader *reader, const uint8_t *state,
                              uint8_t *filtered);

/* Returns a state frame's private_data, in `buffer`: the changes to the rows that `reader` may
 * read. `baseline` is NULL for a full state. */
bt_span bt_private_blocks_encode(const bt_state_dimensions *dimensions,
                                 const bt_private_reader *reader, const uint8_t *baseline,
                                 const uint8_t *state, uint8_t buffer[BT_PRIVATE_DATA_MAX_BYTES]);
/* Writes the private part of `state`. Returns false if `data` is malformed. */
bool bt_private_blocks_decode(const bt_state_dimensions *dimensions, const uint8_t *baseline,
                              bt_span data, uint8_t *state);

#endif
