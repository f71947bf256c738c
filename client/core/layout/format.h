/* Text output for layouts: mismatch descriptions and the state dump. */
#ifndef BT_LAYOUT_FORMAT_H
#define BT_LAYOUT_FORMAT_H

#include "client/core/layout/visit.h"

/* Every block given to these functions is validated, and has a non-NULL `vars`. */

/* Describes the first variable that differs, or leaves `out` empty. */
void bt_format_mismatch(bt_string_builder *out, const baton_block local[BT_BLOCKS],
                        const baton_block remote[BT_BLOCKS]);
/* Appends the elements of `variable`, separated by spaces and escaped for a terminal. */
void bt_format_value(bt_string_builder *out, const bt_variable *variable);
/* As baton_dump. */
size_t bt_format_state(const baton_block blocks[BT_BLOCKS], const void *players, int player_count,
                       const void *common, char *text, size_t capacity);

#endif
