/* The strong reference: what a competent developer gets from well-known delta compression. Each
 * function returns the mean payload in bytes, against the baseline that a receiver with this round
 * trip has acknowledged. Both train on the first half of the recording. */
#ifndef BENCH_REFERENCE_H
#define BENCH_REFERENCE_H

#include "tests/bench/recording.h"

/* Quake 3 style: a changed bit for each struct and each field, and Huffman-coded differences. */
double reference_measure_field_delta(const recording *game, int round_trip_ms);
/* zstd with a trained dictionary, on the XOR with the baseline or its byte planes: the smaller. */
double reference_measure_zstd(const recording *game, int round_trip_ms);

#endif
