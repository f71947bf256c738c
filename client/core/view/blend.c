/* Subtracts and adds variables as doubles, and keeps each conversion back within range. */
#include "client/core/view/blend.h"

#define RADIANS_PER_TURN 6.283185307179586
enum { DEGREES_PER_TURN = 360 };

static int64_t round_to_integer(double difference) {
    return (int64_t)(difference < 0 ? difference - 0.5 : difference + 0.5);
}

static uint64_t get_bit_mask(const bt_world_field *field) {
    return UINT64_MAX >> (64 - 8 * field->size);
}

double bt_blend_subtract_any(const bt_world_field *field, const uint8_t *from, const uint8_t *to) {
    from += field->offset;
    to += field->offset;
    if (field->smoothing == BATON_ANGLE && !bt_blend_is_float(field)) {
        const uint64_t mask = get_bit_mask(field);
        const uint64_t wrapped =
            bt_number_load(to, field->type) - bt_number_load(from, field->type);
        return (wrapped & mask) <= mask / 2 ? (double)(wrapped & mask) : -(double)(-wrapped & mask);
    }
    const double difference =
        bt_number_to_double(to, field->type) - bt_number_to_double(from, field->type);
    if (!bt_blend_is_valid_difference(difference)) return NAN;
    if (field->smoothing != BATON_ANGLE && field->smoothing != BATON_DEGREES) return difference;
    const double turn = field->smoothing == BATON_DEGREES ? DEGREES_PER_TURN : RADIANS_PER_TURN;
    return difference - turn * (double)round_to_integer(difference / turn);
}

static uint64_t add_to_integer(const bt_world_field *field, uint64_t bits, int64_t difference) {
    const bool is_signed = bt_number_is_signed(field->type);
    if (field->smoothing == BATON_ANGLE) return bits + (uint64_t)difference;
    if (field->smoothing == BATON_DEGREES && !is_signed)
        return (bits % DEGREES_PER_TURN +
                (uint64_t)(difference % DEGREES_PER_TURN + DEGREES_PER_TURN)) %
               DEGREES_PER_TURN;

    const uint64_t max = get_bit_mask(field) >> is_signed, min = is_signed ? ~max : 0;
    if (difference > 0 && (uint64_t)difference > max - bits) return max;
    if (difference < 0 && (uint64_t)-difference > bits - min) return min;
    return bits + (uint64_t)difference;
}

void bt_blend_add_other(const bt_world_field *field, uint8_t *world, double increment) {
    uint8_t *address = world + field->offset;
    if (field->type == BATON_F64) {
        memcpy(address, &(double){bt_number_to_double(address, BATON_F64) + increment},
               sizeof(double));
        return;
    }
    const uint64_t bits = bt_number_load(address, field->type);
    bt_number_store(address, field->type, add_to_integer(field, bits, round_to_integer(increment)));
}
