/* A column is its mapping, any literal rows, its predictor, the rows with a residual, and those
 * residuals. */
#include "common/state/column_codec.h"

#include "common/state/residuals.h"
#include "common/state/row_set.h"

enum { MAPPING_BITS = 6, PREDICTOR_BITS = 2, FLOAT_BITS = 32 };

static int get_default_mapping(const bt_column_context *context, const bt_column *column) {
    return column->kind == BT_COLUMN_ROUNDED_FLOAT ? -column->precision_bits : context->mapping;
}

static const bt_lanes *get_length_hints(const bt_column_model *model, int mapping) {
    return model->can_extrapolate && mapping == BT_MAPPING_ORDERED ? &model->length_hints : NULL;
}

/* Unmaps scaled `values`. A row that equals the mapped baseline keeps the baseline's bits, so that
 * an unchanged float need not map exactly. */
static void restore_floats(const bt_column *column, int mapping,
                           const bt_column_model *restrict model, const bt_lanes *restrict newest,
                           const bt_lanes *restrict values, bt_lanes *restrict floats) {
    const size_t count = bt_column_count_lanes(column);
    memcpy(floats, values, count * sizeof(uint32_t));
    bt_column_unmap(column, mapping, floats);
    for (size_t i = 0; i < count; i++)
        floats->at[i] = bt_select(bt_mask_if(values->at[i] == model->constant.at[i]), newest->at[i],
                                  floats->at[i]);
}

/* ---- Encoding ---- */

static int write_mapping(bt_bit_writer *w, bt_column_context *context, const bt_column *column,
                         const bt_lanes *floats, const bt_lanes *newest) {
    if (column->kind == BT_COLUMN_INTEGER) return BT_MAPPING_NONE;
    const int default_mapping = get_default_mapping(context, column);
    context->mapping = bt_column_choose_mapping(column, floats, newest, default_mapping);
    if (context->mapping == default_mapping) bt_write_bits(w, 0, 1);
    else
        bt_write_bits(w, 1 | (unsigned)(context->mapping - BT_MAPPING_MIN_EXPONENT) << 1,
                      1 + MAPPING_BITS);
    return context->mapping;
}

/* Maps `values`, writes the floats that scaling does not preserve, and returns their rows. */
static uint64_t map_and_write_literals(bt_bit_writer *w, const bt_column *column, int mapping,
                                       const bt_column_model *model, const bt_lanes *newest,
                                       bt_lanes *values) {
    const size_t count = bt_column_count_lanes(column);
    bt_lanes floats, restored;
    memcpy(&floats, values, count * sizeof(uint32_t));
    bt_column_map(column, mapping, values);
    restore_floats(column, mapping, model, newest, values, &restored);
    const uint64_t rows = bt_column_find_different_rows(column, &floats, &restored);
    bt_row_list_write(w, column, rows);
    for (uint64_t remaining = rows; remaining; remaining &= remaining - 1)
        bt_write_bits(w, floats.at[bt_count_trailing_zeros(remaining)], FLOAT_BITS);
    return rows;
}

void bt_column_write(bt_bit_writer *w, bt_column_context *context, const bt_column *column,
                     const uint8_t *state) {
    const size_t count = bt_column_count_lanes(column);
    bt_lanes newest, values, residuals;
    bt_column_model model;
    bt_column_load(column, context->baselines->states[0], &newest);
    bt_column_load(column, state, &values);
    const int mapping = write_mapping(w, context, column, &values, &newest);
    bt_column_model_init(&model, column, mapping, context->baselines, &newest);
    uint64_t literal_rows = 0;
    if (bt_mapping_is_scaled(mapping))
        literal_rows = map_and_write_literals(w, column, mapping, &model, &newest, &values);
    else bt_column_map(column, mapping, &values);
    const uint64_t references[] = {0, model.moved_rows & ~literal_rows,
                                   context->rows & bt_column_get_all_rows(column)};

    bt_predictor_kind predictor = BT_PREDICT_CONSTANT;
    if (model.can_extrapolate) {
        bt_column_model_extrapolate(&model, column, mapping, context->baselines, &newest);
        predictor = bt_column_choose_predictor(&model, column, &values);
        bt_write_bits(w, predictor, PREDICTOR_BITS);
    }
    bt_column_predict(&model, column, predictor, &residuals);
    context->rows = bt_column_find_different_rows(column, &values, &residuals) & ~literal_rows;
    for (size_t i = 0; i < count; i++) residuals.at[i] = values.at[i] - residuals.at[i];
    for (; literal_rows; literal_rows &= literal_rows - 1)
        residuals.at[bt_count_trailing_zeros(literal_rows)] = 0;

    bt_row_set_write(w, column, references, context->rows);
    if (context->rows)
        bt_residuals_write(w, column, get_length_hints(&model, mapping), context->rows, &residuals);
}

/* ---- Decoding ---- */

static int read_mapping(bt_bit_reader *r, bt_column_context *context, const bt_column *column) {
    if (column->kind == BT_COLUMN_INTEGER) return BT_MAPPING_NONE;
    context->mapping = bt_read_bits(r, 1)
                           ? (int)bt_read_bits(r, MAPPING_BITS) + BT_MAPPING_MIN_EXPONENT
                           : get_default_mapping(context, column);
    return context->mapping;
}

bool bt_column_read(bt_bit_reader *r, bt_column_context *context, const bt_column *column,
                    uint8_t *state) {
    bt_lanes newest, values, floats, literals;
    bt_column_model model;
    uint64_t literal_rows = 0;
    const int mapping = read_mapping(r, context, column);
    if (bt_mapping_is_scaled(mapping) && !bt_row_list_read(r, column, &literal_rows)) return false;
    for (uint64_t remaining = literal_rows; remaining; remaining &= remaining - 1)
        literals.at[bt_count_trailing_zeros(remaining)] = bt_read_bits(r, FLOAT_BITS);
    bt_column_load(column, context->baselines->states[0], &newest);
    bt_column_model_init(&model, column, mapping, context->baselines, &newest);
    const bt_predictor_kind predictor =
        model.can_extrapolate ? bt_read_bits(r, PREDICTOR_BITS) : BT_PREDICT_CONSTANT;
    const bt_lanes *hints = get_length_hints(&model, mapping);
    if (predictor != BT_PREDICT_CONSTANT || hints)
        bt_column_model_extrapolate(&model, column, mapping, context->baselines, &newest);
    bt_column_predict(&model, column, predictor, &values);

    const uint64_t references[] = {0, model.moved_rows & ~literal_rows,
                                   context->rows & bt_column_get_all_rows(column)};
    if (!bt_row_set_read(r, column, references, &context->rows) ||
        (context->rows && !bt_residuals_read(r, column, hints, context->rows, &values)))
        return false;
    if (bt_mapping_is_scaled(mapping))
        restore_floats(column, mapping, &model, &newest, &values, &floats);
    else bt_column_unmap(column, mapping, &values);
    for (uint64_t remaining = literal_rows; remaining; remaining &= remaining - 1) {
        const unsigned row = bt_count_trailing_zeros(remaining);
        floats.at[row] = literals.at[row];
    }
    const uint64_t changed_rows =
        context->rows | literal_rows | (predictor == BT_PREDICT_CONSTANT ? 0 : model.moved_rows);
    bt_column_store(column, bt_mapping_is_scaled(mapping) ? &floats : &values, changed_rows, state);
    return true;
}
