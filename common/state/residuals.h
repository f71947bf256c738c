/* Entropy coding of a column's nonzero residuals. */
#ifndef BT_RESIDUALS_H
#define BT_RESIDUALS_H

#include "common/state/bit_stream.h"
#include "common/state/column_model.h"

/* `rows` is the set of nonzero lanes, and is not empty. `hints` may be NULL: see length_hints. */
void bt_residuals_write(bt_bit_writer *writer, const bt_column *column, const bt_lanes *hints,
                        uint64_t rows, const bt_lanes *residuals);
/* Adds the residuals to `values`. Returns false if they are malformed. */
bool bt_residuals_read(bt_bit_reader *reader, const bt_column *column, const bt_lanes *hints,
                       uint64_t rows, bt_lanes *values);

#endif
