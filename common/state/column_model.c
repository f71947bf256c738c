/* Each loop over lanes is branch-free, so that the compiler vectorizes it. */
#include "common/state/column_model.h"

#include "common/state/bit_stream.h"

enum { SCALED_MAX_EXPONENT = 30, RESIDUAL_OVERHEAD_BITS = 3 /* for its length and row */ };

void bt_column_load(const bt_column *column, const uint8_t *restrict state,
                    bt_lanes *restrict lanes) {
    const size_t stride = column->stride, count = column->row_count, width = column->width;
    const uint32_t mask = UINT32_MAX << bt_column_get_padding_bits(column);
    size_t row = 0, end = column->offset + width;
    memset(lanes->at + bt_column_count_lanes(column) - 4, 0, 4 * sizeof(uint32_t));
    /* The 32 bits that end with a row have it at the top. A state's first bytes end none. */
    for (; end < sizeof(uint32_t) && row < count; row++, end += stride)
        lanes->at[row] =
            ((uint32_t)state[end - 1] << 24 | (uint32_t)state[end - width] << 16) & mask;
    for (; row + 4 <= count; row += 4, end += 4 * stride) {
        const uint8_t *word = state + end - sizeof(uint32_t);
        lanes->at[row] = bt_load_u32(word) & mask;
        lanes->at[row + 1] = bt_load_u32(word + stride) & mask;
        lanes->at[row + 2] = bt_load_u32(word + 2 * stride) & mask;
        lanes->at[row + 3] = bt_load_u32(word + 3 * stride) & mask;
    }
    for (; row < count; row++, end += stride)
        lanes->at[row] = bt_load_u32(state + end - sizeof(uint32_t)) & mask;
}

void bt_column_store(const bt_column *column, const bt_lanes *restrict lanes, uint64_t rows,
                     uint8_t *restrict state) {
    uint8_t *first = state + column->offset;
    const size_t stride = column->stride;
    if (column->width == 1)
        for (; rows; rows &= rows - 1) {
            const size_t row = bt_count_trailing_zeros(rows);
            first[row * stride] = (uint8_t)(lanes->at[row] >> 24);
        }
    else if (column->width == 2)
        for (; rows; rows &= rows - 1) {
            const size_t row = bt_count_trailing_zeros(rows);
            bt_store_u16(first + row * stride, (uint16_t)(lanes->at[row] >> 16));
        }
    else
        for (; rows; rows &= rows - 1) {
            const size_t row = bt_count_trailing_zeros(rows);
            bt_store_u32(first + row * stride, lanes->at[row]);
        }
}

#define FOUR_BITS(first) 1U << (first), 2U << (first), 4U << (first), 8U << (first)

/* Compares at most 32 lanes, so that the result fits a lane too. */
static uint32_t compare_lanes(const uint32_t *a, const uint32_t *b, size_t count) {
    static const uint32_t bits[] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                    FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    uint32_t rows = 0;
    for (size_t i = 0; i < count / 4 * 4; i++) rows |= bits[i] & bt_mask_if(a[i] != b[i]);
    return rows;
}

uint64_t bt_column_find_different_rows(const bt_column *column, const bt_lanes *a,
                                       const bt_lanes *b) {
    const size_t count = bt_column_count_lanes(column);
    if (count <= 32) return compare_lanes(a->at, b->at, count);
    return compare_lanes(a->at, b->at, 32) |
           (uint64_t)compare_lanes(a->at + 32, b->at + 32, count - 32) << 32;
}

/* ---- Floats ---- */

static int32_t get_max(int32_t a, int32_t b) {
    return a > b ? a : b;
}

/* Keeps the sign and inverts the magnitude of a negative float. It is its own inverse. */
static uint32_t order_bits(uint32_t bits) {
    return bits ^ bt_mask_if(bits >> 31) >> 1;
}

/* Truncates float / 2^exponent, and gives 0 if that is out of range. The FPU sees only normal
 * numbers, and C's conversion truncates in every rounding mode. */
static uint32_t scale_float(uint32_t bits, int exponent) {
    const bool is_in_range =
        (uint32_t)(bt_get_float_exponent(bits) - exponent) <= SCALED_MAX_EXPONENT;
    const uint32_t scaled_bits =
        (bits - ((uint32_t)exponent << BT_FLOAT_MANTISSA_BITS)) & bt_mask_if(is_in_range);
    float scaled;
    memcpy(&scaled, &scaled_bits, sizeof scaled);
    return (uint32_t)(int32_t)scaled;
}

/* `value` has at most 24 significant bits, so the conversion is exact. */
static uint32_t unscale_float(uint32_t value, int exponent) {
    return (bt_get_float_bits(value) + ((uint32_t)exponent << BT_FLOAT_MANTISSA_BITS)) &
           bt_mask_if(value != 0);
}

void bt_column_map(const bt_column *column, int mapping, bt_lanes *lanes) {
    const size_t count = bt_column_count_lanes(column);
    if (mapping == BT_MAPPING_ORDERED)
        for (size_t i = 0; i < count; i++) lanes->at[i] = order_bits(lanes->at[i]);
    else if (mapping != BT_MAPPING_NONE)
        for (size_t i = 0; i < count; i++) lanes->at[i] = scale_float(lanes->at[i], mapping);
}

void bt_column_unmap(const bt_column *column, int mapping, bt_lanes *lanes) {
    const size_t count = bt_column_count_lanes(column);
    if (!bt_mapping_is_scaled(mapping)) bt_column_map(column, mapping, lanes);
    else
        for (size_t i = 0; i < count; i++) lanes->at[i] = unscale_float(lanes->at[i], mapping);
}

int bt_column_choose_mapping(const bt_column *column, const bt_lanes *restrict floats,
                             const bt_lanes *restrict baseline, int preferred) {
    const size_t count = bt_column_count_lanes(column);
    int32_t highest_bit = -BT_FLOAT_EXPONENT_BIAS,
            lowest_bit = BT_FLOAT_EXPONENT_BIAS; /* as exponents */
    int32_t integer_surplus = 0;                 /* rows without a fraction, less those with one */
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = floats->at[i], mantissa = bits | 1U << BT_FLOAT_MANTISSA_BITS;
        const int32_t is_relevant = (int32_t)bt_mask_if((bits != baseline->at[i]) & (bits != 0));
        const int32_t high = bt_get_float_exponent(bits);
        const int32_t low = high - BT_FLOAT_MANTISSA_BITS +
                            bt_get_float_exponent(bt_get_float_bits(mantissa & (0 - mantissa)));
        const int32_t relevant_high =
            (high & is_relevant) | (-BT_FLOAT_EXPONENT_BIAS & ~is_relevant);
        const int32_t relevant_low = (low & is_relevant) | (BT_FLOAT_EXPONENT_BIAS & ~is_relevant);
        highest_bit = get_max(highest_bit, relevant_high);
        lowest_bit = relevant_low < lowest_bit ? relevant_low : lowest_bit;
        integer_surplus += (1 - 2 * (low < 0)) & is_relevant;
    }
    /* A finer scale would make the largest row longer than its bit pattern. */
    const int32_t finest = highest_bit - BT_FLOAT_MANTISSA_BITS;
    if (preferred != BT_MAPPING_ORDERED && preferred <= lowest_bit && preferred >= finest)
        return preferred;
    if (lowest_bit > finest && lowest_bit >= BT_MAPPING_MIN_EXPONENT &&
        lowest_bit <= BT_MAPPING_MAX_EXPONENT)
        return lowest_bit;
    return integer_surplus > 0 && finest < 0 ? 0 : BT_MAPPING_ORDERED;
}

/* ---- Extrapolation ---- */

/* Multiplies by a ratio in 32.32 fixed point, and rounds to the column's width. */
static inline void scale_lanes(const bt_column *column, bt_lanes *lanes, uint32_t numerator,
                               uint32_t denominator) {
    if (numerator == denominator) return;
    const size_t count = bt_column_count_lanes(column);
    const unsigned padding = bt_column_get_padding_bits(column);
    const uint64_t ratio = ((uint64_t)numerator << 32) / denominator;
    const uint32_t whole = (uint32_t)(ratio >> 32), fraction = (uint32_t)ratio;
    if (fraction == 0) {
        for (size_t i = 0; i < count; i++) lanes->at[i] *= whole;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t value = lanes->at[i], sign = bt_mask_if(value >> 31);
        const uint64_t product = (uint64_t)(bt_get_magnitude(value) >> padding) * fraction;
        const uint32_t part = (uint32_t)((product + (UINT32_C(1) << 31)) >> 32) << padding;
        lanes->at[i] = value * whole + ((part ^ sign) - sign);
    }
}

/* Replaces the two older baselines, in `linear` and `quadratic`, by the extrapolations from
 * `constant`. They are the terms of Newton's interpolation polynomial. */
static void extrapolate(bt_column_model *model, const bt_column *column,
                        const bt_baselines *baselines) {
    const size_t count = bt_column_count_lanes(column);
    const uint32_t d0 = baselines->distances[0], d1 = baselines->distances[1],
                   d2 = baselines->distances[2];
    if (d1 != d2) { /* moves the oldest baseline to a distance of d1 */
        for (size_t i = 0; i < count; i++)
            model->quadratic.at[i] = model->linear.at[i] - model->quadratic.at[i];
        scale_lanes(column, &model->quadratic, d1, d2);
        for (size_t i = 0; i < count; i++)
            model->quadratic.at[i] = model->linear.at[i] - model->quadratic.at[i];
    }
    for (size_t i = 0; i < count; i++) {
        const uint32_t first = model->constant.at[i] - model->linear.at[i];
        const uint32_t second = first - (model->linear.at[i] - model->quadratic.at[i]);
        model->linear.at[i] = first;
        model->quadratic.at[i] = second;
        model->length_hints.at[i] = bt_get_magnitude(second);
        model->is_smooth.at[i] =
            bt_mask_if(bt_get_magnitude(second) <= bt_get_magnitude(first) / 2);
    }
    scale_lanes(column, &model->linear, d0, d1);
    scale_lanes(column, &model->quadratic, d0 * (d0 + d1), d1 * (d1 + d2));
    for (size_t i = 0; i < count; i++) {
        model->linear.at[i] += model->constant.at[i];
        model->quadratic.at[i] += model->linear.at[i];
    }
}

/* Maps a prediction in units of 2^exponent. It loses its low byte if it would not convert exactly.
 */
static inline uint32_t order_prediction(uint32_t value, int exponent) {
    const bool is_long = bt_get_magnitude(value) >> (BT_FLOAT_MANTISSA_BITS + 1) != 0;
    return order_bits(unscale_float(value & ~(bt_mask_if(is_long) & UINT8_MAX), exponent));
}

/* Bit patterns are not linear across a power of two or zero. So each row is extrapolated in fixed
 * point, in units of the last mantissa bit of its largest baseline. */
static void extrapolate_floats(bt_column_model *restrict model, const bt_column *column,
                               const bt_baselines *baselines, const bt_lanes *restrict newest) {
    const size_t count = bt_column_count_lanes(column);
    int32_t exponents[BT_COLUMN_MAX_ROWS];
    for (size_t i = 0; i < count; i++) {
        const int32_t older = get_max(bt_get_float_exponent(model->linear.at[i]),
                                      bt_get_float_exponent(model->quadratic.at[i]));
        exponents[i] =
            get_max(bt_get_float_exponent(newest->at[i]), older) - BT_FLOAT_MANTISSA_BITS;
        model->constant.at[i] = scale_float(newest->at[i], exponents[i]);
        model->linear.at[i] = scale_float(model->linear.at[i], exponents[i]);
        model->quadratic.at[i] = scale_float(model->quadratic.at[i], exponents[i]);
    }
    extrapolate(model, column, baselines);
    for (size_t i = 0; i < count; i++) {
        const uint32_t scaled = model->constant.at[i], ordered = order_bits(newest->at[i]);
        const uint32_t linear = model->linear.at[i], quadratic = model->quadratic.at[i];
        model->constant.at[i] = ordered;
        model->linear.at[i] = bt_select(bt_mask_if(linear == scaled), ordered,
                                        order_prediction(linear, exponents[i]));
        model->quadratic.at[i] = bt_select(bt_mask_if(quadratic == scaled), ordered,
                                           order_prediction(quadratic, exponents[i]));
        model->length_hints.at[i] = bt_get_lane_bit_length(model->length_hints.at[i]);
    }
}

void bt_column_model_init(bt_column_model *restrict model, const bt_column *column, int mapping,
                          const bt_baselines *baselines, const bt_lanes *restrict newest) {
    const size_t count = bt_column_count_lanes(column);
    const bool has_three = baselines->distances[1] > 0;
    model->moved_rows = bt_column_get_all_rows(column);
    if (has_three) {
        bt_column_load(column, baselines->states[1], &model->linear);
        model->moved_rows = bt_column_find_different_rows(column, newest, &model->linear);
    }
    model->can_extrapolate = has_three && model->moved_rows != 0;
    memcpy(&model->constant, newest, count * sizeof(uint32_t));
    bt_column_map(column, mapping, &model->constant);
}

void bt_column_model_extrapolate(bt_column_model *restrict model, const bt_column *column,
                                 int mapping, const bt_baselines *baselines,
                                 const bt_lanes *restrict newest) {
    bt_column_load(column, baselines->states[2], &model->quadratic);
    if (mapping == BT_MAPPING_ORDERED) {
        extrapolate_floats(model, column, baselines, newest);
        return;
    }
    bt_column_map(column, mapping, &model->linear);
    bt_column_map(column, mapping, &model->quadratic);
    extrapolate(model, column, baselines);
}

void bt_column_predict(const bt_column_model *restrict model, const bt_column *column,
                       bt_predictor_kind predictor, bt_lanes *restrict predicted) {
    const size_t count = bt_column_count_lanes(column);
    const bt_lanes *source = predictor == BT_PREDICT_CONSTANT           ? &model->constant
                             : predictor == BT_PREDICT_SMOOTH_QUADRATIC ? &model->quadratic
                                                                        : &model->linear;
    if (predictor == BT_PREDICT_CONSTANT || predictor == BT_PREDICT_LINEAR)
        memcpy(predicted, source, count * sizeof(uint32_t));
    else
        for (size_t i = 0; i < count; i++)
            predicted->at[i] =
                bt_select(model->is_smooth.at[i], source->at[i], model->constant.at[i]);
}

/* Estimates the bits of a residual. */
static uint32_t measure_residual(uint32_t residual, uint32_t overhead_bits) {
    return (bt_get_lane_bit_length(bt_get_magnitude(residual)) + overhead_bits) &
           bt_mask_if(residual != 0);
}

bt_predictor_kind bt_column_choose_predictor(const bt_column_model *model, const bt_column *column,
                                             const bt_lanes *values) {
    const size_t count = bt_column_count_lanes(column);
    const uint32_t overhead_bits = RESIDUAL_OVERHEAD_BITS - bt_column_get_padding_bits(column);
    uint32_t constant_sum = 0, smooth_linear_sum = 0, smooth_quadratic_sum = 0, linear_sum = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t constant =
            measure_residual(values->at[i] - model->constant.at[i], overhead_bits);
        const uint32_t linear =
            measure_residual(values->at[i] - model->linear.at[i], overhead_bits);
        const uint32_t quadratic =
            measure_residual(values->at[i] - model->quadratic.at[i], overhead_bits);
        constant_sum += constant;
        smooth_linear_sum += bt_select(model->is_smooth.at[i], linear, constant);
        smooth_quadratic_sum += bt_select(model->is_smooth.at[i], quadratic, constant);
        linear_sum += linear;
    }
    const uint32_t sums[] = {constant_sum, smooth_linear_sum, smooth_quadratic_sum, linear_sum};
    bt_predictor_kind best = BT_PREDICT_CONSTANT;
    for (bt_predictor_kind kind = best + 1; kind < BT_PREDICTOR_KINDS; kind++)
        best = sums[kind] < sums[best] ? kind : best;
    return best;
}
