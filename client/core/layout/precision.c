/* Rounds floats on their bit patterns, so that no result depends on the FPU or its mode. */
#include "client/core/layout/precision.h"

enum { F32_MANTISSA_BITS = 23, F32_BIAS = 127, F64_MANTISSA_BITS = 52, F64_BIAS = 1023 };

/* `magnitude` is the bit pattern without the sign. */
static uint64_t round_magnitude(uint64_t magnitude, int mantissa_bits, int bias,
                                int precision_bits) {
    const int exponent = (int)(magnitude >> mantissa_bits) - bias;
    const int dropped_bits = mantissa_bits - exponent - precision_bits;
    if (dropped_bits <= 0) return magnitude;
    if (dropped_bits > mantissa_bits + 1) return 0;
    if (dropped_bits > mantissa_bits) return (uint64_t)(bias - precision_bits) << mantissa_bits;
    /* A carry out of the mantissa increments the exponent, which is the correct result. */
    const uint64_t step = (uint64_t)1 << dropped_bits;
    return (magnitude + step / 2) & ~(step - 1);
}

void bt_precision_round(void *address, unsigned type, unsigned precision_bits) {
    const bool is_f32 = type == BATON_F32;
    const uint64_t sign_mask = (uint64_t)1 << (is_f32 ? 31 : 63);
    const uint64_t bits = bt_number_load(address, type);
    const uint64_t magnitude =
        round_magnitude(bits & ~sign_mask, is_f32 ? F32_MANTISSA_BITS : F64_MANTISSA_BITS,
                        is_f32 ? F32_BIAS : F64_BIAS, (int)precision_bits);
    bt_number_store(address, type, magnitude ? (bits & sign_mask) | magnitude : 0);
}

double bt_precision_refine(double rounded, double estimate, unsigned precision_bits) {
    const double step = 1 / (double)((uint64_t)1 << precision_bits), error = estimate - rounded;
    if (!(error >= -step && error <= step)) return rounded; /* also if either is NaN */
    if (error > step / 2) return rounded + step / 2;
    return error < -step / 2 ? rounded - step / 2 : estimate;
}
