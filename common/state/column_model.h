/* The arithmetic of a numeric column: maps its rows to integers and extrapolates them. Nothing
 * depends on the FPU's rounding or denormal mode. */
#ifndef BT_COLUMN_MODEL_H
#define BT_COLUMN_MODEL_H

#include "common/state/delta_plan.h"

enum { BT_MAX_BASELINES = 3 };
enum { BT_FLOAT_MANTISSA_BITS = 23, BT_FLOAT_EXPONENT_BIAS = 127 };

/* The states that a delta refers to, newest first: one or three. */
typedef struct bt_baselines {
    /* Ticks from each baseline to the next newer one, or to the coded state. 0 if it is absent. */
    uint8_t distances[BT_MAX_BASELINES];
    const uint8_t *states[BT_MAX_BASELINES];
} bt_baselines;

/* One value per row. A narrow integer occupies the top bits, so that it wraps like the lane. */
typedef struct bt_lanes {
    _Alignas(16) uint32_t at[BT_COLUMN_MAX_ROWS];
} bt_lanes;

/* The row count, rounded up to whole 128-bit vectors. Compilers vectorize a branch-free loop to
 * this bound even at -O2. The extra lanes are 0. */
static inline size_t bt_column_count_lanes(const bt_column *column) {
    return ((size_t)column->row_count + 3) / 4 * 4;
}

static inline uint64_t bt_column_get_all_rows(const bt_column *column) {
    return UINT64_MAX >> (BT_COLUMN_MAX_ROWS - column->row_count);
}

static inline uint32_t bt_mask_if(bool condition) {
    return 0U - condition;
}

static inline uint32_t bt_select(uint32_t mask, uint32_t if_set, uint32_t if_clear) {
    return (if_set & mask) | (if_clear & ~mask);
}

/* The absolute value of a two's complement number. */
static inline uint32_t bt_get_magnitude(uint32_t value) {
    const uint32_t sign = 0U - (value >> 31);
    return (value ^ sign) - sign;
}

/* Converts a two's complement number to a float. That is exact up to 24 significant bits. */
static inline uint32_t bt_get_float_bits(uint32_t value) {
    const float converted = (float)(int32_t)value;
    uint32_t bits;
    memcpy(&bits, &converted, sizeof bits);
    return bits;
}

static inline int32_t bt_get_float_exponent(uint32_t float_bits) {
    return (int32_t)(float_bits >> BT_FLOAT_MANTISSA_BITS & UINT8_MAX) - BT_FLOAT_EXPONENT_BIAS;
}

/* As bt_get_bit_length, up to 2^31, but vectorizable. With the second highest bit clear, rounding
 * cannot change the exponent. */
static inline uint32_t bt_get_lane_bit_length(uint32_t value) {
    return (uint32_t)(bt_get_float_exponent(bt_get_float_bits(value & ~(value >> 1))) + 1) &
           bt_mask_if(value != 0);
}

/* The number of unused low bits in a lane. */
static inline unsigned bt_column_get_padding_bits(const bt_column *column) {
    return 32 - 8U * column->width;
}

/* A float's mapping to an integer is an exponent q, for value / 2^q, or its ordered bit pattern. An
 * integer column's is BT_MAPPING_NONE. */
enum {
    BT_MAPPING_MIN_EXPONENT = -32,
    BT_MAPPING_MAX_EXPONENT = 30,
    BT_MAPPING_ORDERED,
    BT_MAPPING_NONE
};

static inline bool bt_mapping_is_scaled(int mapping) {
    return mapping <= BT_MAPPING_MAX_EXPONENT;
}

typedef enum bt_predictor_kind {
    BT_PREDICT_CONSTANT,
    BT_PREDICT_SMOOTH_LINEAR,
    BT_PREDICT_SMOOTH_QUADRATIC,
    BT_PREDICT_LINEAR,
    BT_PREDICTOR_KINDS
} bt_predictor_kind;

/* What the baselines say about a column. */
typedef struct bt_column_model {
    uint64_t
        moved_rows; /* those that differ between the two newest baselines; all if there is one */
    bt_lanes constant, linear, quadratic; /* predictions, mapped */
    bt_lanes is_smooth;    /* all ones if the second difference is at most half the first */
    bt_lanes length_hints; /* with BT_MAPPING_ORDERED, the bit length of the second difference */
    bool can_extrapolate;
} bt_column_model;

void bt_column_load(const bt_column *column, const uint8_t *restrict state,
                    bt_lanes *restrict lanes);
/* Stores the lanes that have a bit in `rows`. */
void bt_column_store(const bt_column *column, const bt_lanes *restrict lanes, uint64_t rows,
                     uint8_t *restrict state);
/* Returns a bit for each lane in which `a` and `b` differ. */
uint64_t bt_column_find_different_rows(const bt_column *column, const bt_lanes *a,
                                       const bt_lanes *b);

/* Returns the mapping that suits the floats that differ from `baseline`, preferring `preferred`. */
int bt_column_choose_mapping(const bt_column *column, const bt_lanes *restrict floats,
                             const bt_lanes *restrict baseline, int preferred);
/* Maps in place. */
void bt_column_map(const bt_column *column, int mapping, bt_lanes *lanes);
/* The inverse of bt_column_map, for the values that it mapped exactly. */
void bt_column_unmap(const bt_column *column, int mapping, bt_lanes *lanes);

/* Sets moved_rows, `constant` and can_extrapolate. `newest` is the column as loaded from
 * baselines->states[0]. */
void bt_column_model_init(bt_column_model *restrict model, const bt_column *column, int mapping,
                          const bt_baselines *baselines, const bt_lanes *restrict newest);
/* Sets the other fields. Requires model->can_extrapolate. A row that has not moved gets its
 * constant prediction from every predictor. */
void bt_column_model_extrapolate(bt_column_model *restrict model, const bt_column *column,
                                 int mapping, const bt_baselines *baselines,
                                 const bt_lanes *restrict newest);
/* Requires an extrapolated model. `values` are mapped. */
bt_predictor_kind bt_column_choose_predictor(const bt_column_model *model, const bt_column *column,
                                             const bt_lanes *values);
void bt_column_predict(const bt_column_model *restrict model, const bt_column *column,
                       bt_predictor_kind predictor, bt_lanes *restrict predicted);

#endif
