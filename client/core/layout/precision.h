/* Rounding of floats that declare BATON_PRECISION. */
#ifndef BT_LAYOUT_PRECISION_H
#define BT_LAYOUT_PRECISION_H

#include "client/core/layout/types.h"

/* Rounds the BATON_F32 or BATON_F64 at `address` to a multiple of 2^-precision_bits, with ties away
 * from zero. Zero is always positive, and infinities and NaN are unchanged. */
void bt_precision_round(void *address, unsigned type, unsigned precision_bits);
/* Returns the best estimate of the value that was rounded to `rounded`: the nearest to `estimate`
 * that rounds the same way, or `rounded` itself if `estimate` is more than one step from it. */
double bt_precision_refine(double rounded, double estimate, unsigned precision_bits);

#endif
