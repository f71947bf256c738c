/* Validation of the variable lists that describe a game's structs. */
#ifndef BT_LAYOUT_CHECK_H
#define BT_LAYOUT_CHECK_H

#include "client/core/layout/types.h"

/* On failure, `error` names the variable and the value that is invalid. */
bool bt_layout_check(const baton_block blocks[BT_BLOCKS], int player_count,
                     bt_string_builder *error);
/* `blocks` must be valid. */
bool bt_layout_check_state_size(const baton_block blocks[BT_BLOCKS], int player_count,
                                bool is_large, bt_string_builder *error);

#endif
