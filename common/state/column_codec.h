/* Codes a numeric column as the residuals of a prediction from the baselines. */
#ifndef BT_COLUMN_CODEC_H
#define BT_COLUMN_CODEC_H

#include "common/state/bit_stream.h"
#include "common/state/column_model.h"

/* What a column inherits from the earlier columns of the same delta. */
typedef struct bt_column_context {
    const bt_baselines *baselines;
    int mapping;   /* of the last float column */
    uint64_t rows; /* that had a residual in the last numeric column */
} bt_column_context;

void bt_column_write(bt_bit_writer *w, bt_column_context *context, const bt_column *column,
                     const uint8_t *state);
/* Returns false if the column is malformed. */
bool bt_column_read(bt_bit_reader *r, bt_column_context *context, const bt_column *column,
                    uint8_t *state);

#endif
