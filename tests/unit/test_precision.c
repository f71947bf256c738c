/* Rounding of floats that declare BATON_PRECISION, compared with the C library's. */
#include "client/core/layout/precision.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <math.h>
#include <string.h>

static double round_with_libm(double value, int bits) {
    return ldexp(round(ldexp(value, bits)), -bits) + 0.0;
}

TEST(rounding_equals_libm_for_random_values) {
    uint64_t seed = 1;
    for (int i = 0; i < 100000; i++) {
        const int bits = (int)random_below(&seed, BT_PRECISION_MAX_BITS + 1);
        /* Short mantissas make ties frequent. */
        const int64_t mantissa = (int64_t)random_next(&seed) >> random_below(&seed, 64);
        double f64 = ldexp((double)mantissa, -bits - (int)random_below(&seed, 66));
        float f32 = (float)f64;
        const double expected_f64 = round_with_libm(f64, bits);
        const double expected_f32 = round_with_libm(f32, bits);
        bt_precision_round(&f64, BATON_F64, (unsigned)bits);
        bt_precision_round(&f32, BATON_F32, (unsigned)bits);
        if (f64 != expected_f64 || f32 != expected_f32 || (f64 == 0 && signbit(f64)))
            ck_abort_msg("bits %d: got %a and %a, expected %a and %a", bits, f64, f32, expected_f64,
                         expected_f32);
    }
}

TEST(rounding_preserves_infinity_nan_and_largest_float) {
    static const uint32_t patterns[] = {0x7F800000, 0xFF800000, 0x7FC00001, 0xFFA5A5A5, 0x7F7FFFFF};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        uint32_t pattern = patterns[i];
        bt_precision_round(&pattern, BATON_F32, 0);
        ck_assert_uint_eq(pattern, patterns[i]);
    }
}

TEST(refine_clamps_near_estimate_and_discards_far_one) {
    ck_assert_double_eq(bt_precision_refine(2, 2.1, 1), 2.1);
    ck_assert_double_eq(bt_precision_refine(2, 2.4, 1), 2.25);
    ck_assert_double_eq(bt_precision_refine(2, 1.6, 1), 1.75);
    ck_assert_double_eq(bt_precision_refine(2, 2.6, 1), 2);
    ck_assert_double_eq(bt_precision_refine(2, NAN, 1), 2);
}
