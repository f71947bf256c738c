/* Interpolation arithmetic on one variable, for every numeric type. */
#ifndef BT_BLEND_H
#define BT_BLEND_H

#include "client/core/layout/types.h"

#include <math.h>

#define BT_DIFFERENCE_MAX 1e18 /* fits an int64_t */

/* One number, bool, text or byte string of a world. See world.h. */
typedef struct bt_world_field {
    uint32_t offset;
    uint16_t size;
    uint16_t smoothing;                /* 0, or BATON_LINEAR to BATON_JUMP */
    uint16_t parent_first, parent_end; /* index range of the innermost containing struct */
    uint8_t type;                      /* BATON_U8 to BATON_BYTES */
    bool is_linear_f32;                /* the most common kind, which has shortcuts */
    bt_precision precision;
} bt_world_field;

static inline bool bt_blend_is_interpolated(const bt_world_field *field) {
    return field->smoothing != 0 && field->smoothing != BATON_JUMP;
}

static inline bool bt_blend_is_float(const bt_world_field *field) {
    return field->type == BATON_F32 || field->type == BATON_F64;
}

/* False for NaN. */
static inline bool bt_blend_is_valid_difference(double difference) {
    return fabs(difference) < BT_DIFFERENCE_MAX;
}

/* Each pointer below is to a world. The inline functions shortcut the most common type. */

double bt_blend_subtract_any(const bt_world_field *field, const uint8_t *from, const uint8_t *to);
/* For every type but BATON_F32. */
void bt_blend_add_other(const bt_world_field *field, uint8_t *world, double increment);

/* Returns `to` - `from`, along the shorter arc for an angle, or NaN if either is not finite. */
static inline float bt_blend_subtract(const bt_world_field *field, const uint8_t *from,
                                      const uint8_t *to) {
    if (!field->is_linear_f32) return (float)bt_blend_subtract_any(field, from, to);
    float from_value, to_value;
    memcpy(&from_value, from + field->offset, sizeof from_value);
    memcpy(&to_value, to + field->offset, sizeof to_value);
    const float difference = to_value - from_value;
    return fabsf(difference) < (float)BT_DIFFERENCE_MAX ? difference : NAN;
}

/* Adds `increment`, clamped to the field's type. Ignores NaN. */
static inline void bt_blend_add(const bt_world_field *field, uint8_t *world, double increment) {
    if (increment == 0 || !bt_blend_is_valid_difference(increment)) return;
    if (field->type != BATON_F32) {
        bt_blend_add_other(field, world, increment);
        return;
    }
    float value;
    memcpy(&value, world + field->offset, sizeof value);
    value = (float)(value + increment);
    memcpy(world + field->offset, &value, sizeof value);
}

/* Moves the field in `world` toward its value in `target`, by `fraction` of the difference. */
static inline void bt_blend_interpolate(const bt_world_field *field, uint8_t *world,
                                        const uint8_t *target, double fraction) {
    if (!field->is_linear_f32) {
        if (bt_blend_is_interpolated(field))
            bt_blend_add(field, world, bt_blend_subtract_any(field, world, target) * fraction);
        return;
    }
    float value, target_value;
    memcpy(&value, world + field->offset, sizeof value);
    memcpy(&target_value, target + field->offset, sizeof target_value);
    const double difference = (double)target_value - value;
    if (difference != 0 && bt_blend_is_valid_difference(difference))
        memcpy(world + field->offset, &(float){(float)(value + difference * fraction)},
               sizeof value);
}

static inline bool bt_blend_is_equal(const bt_world_field *field, const uint8_t *a,
                                     const uint8_t *b) {
    if (field->size == 1) return a[field->offset] == b[field->offset];
    if (field->size == sizeof(float))
        return memcmp(a + field->offset, b + field->offset, sizeof(float)) == 0;
    return memcmp(a + field->offset, b + field->offset, field->size) == 0;
}

static inline void bt_blend_copy(const bt_world_field *field, const uint8_t *from, uint8_t *to) {
    if (field->size == 1) to[field->offset] = from[field->offset];
    else if (field->size == sizeof(float))
        memcpy(to + field->offset, from + field->offset, sizeof(float));
    else memcpy(to + field->offset, from + field->offset, field->size);
}

#endif
