/* Codes a set of a column's rows. The readers return false if it is malformed. */
#ifndef BT_ROW_SET_H
#define BT_ROW_SET_H

#include "common/state/bit_stream.h"
#include "common/state/delta_plan.h"

enum { BT_ROW_SET_REFERENCES = 3 };

/* For a set that is usually empty or small. */
void bt_row_list_write(bt_bit_writer *w, const bt_column *column, uint64_t rows);
bool bt_row_list_read(bt_bit_reader *r, const bt_column *column, uint64_t *rows);

/* For a set that may resemble one of `references`. */
void bt_row_set_write(bt_bit_writer *w, const bt_column *column,
                      const uint64_t references[BT_ROW_SET_REFERENCES], uint64_t rows);
bool bt_row_set_read(bt_bit_reader *r, const bt_column *column,
                     const uint64_t references[BT_ROW_SET_REFERENCES], uint64_t *rows);

#endif
