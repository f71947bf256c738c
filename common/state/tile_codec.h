/* Codes a column of text or opaque bytes against one baseline. */
#ifndef BT_TILE_CODEC_H
#define BT_TILE_CODEC_H

#include "common/state/bit_stream.h"
#include "common/state/delta_plan.h"

void bt_tile_write(bt_bit_writer *writer, const bt_column *tile, const uint8_t *baseline,
                   const uint8_t *state);
/* `state` holds the baseline on entry. */
void bt_tile_read(bt_bit_reader *reader, const bt_column *tile, uint8_t *state);

#endif
