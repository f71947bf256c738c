/* A game's layout and a sequence of its states, which the benchmark plays in a loop. */
#ifndef BENCH_RECORDING_H
#define BENCH_RECORDING_H

#include "baton.h"
#include "common/wire/protocol.h"

/* Its structs have no padding, so on a little-endian machine they equal the packed state. */
typedef struct recording {
    int players, rate_hz;
    baton_block player, common;
    size_t state_size, state_count;
    uint8_t *states;
} recording;

/* `name` is a workload, "swarm", or the path of a trace without the suffixes .layout and .states.
 * `is_rounded` declares and applies a trace's precisions. Exits on failure. */
recording recording_load(const char *name, bool is_rounded);
/* Sets the blocks, max_players, tick_rate and large_state. */
void recording_describe(const recording *game, baton_options *options);
const uint8_t *recording_get_state(const recording *game, size_t index);

/* One number, or one byte of text or opaque data. */
typedef struct recording_field {
    size_t offset, size;
    size_t struct_offset; /* of the innermost struct around it */
    unsigned type;        /* with its flags */
} recording_field;

/* `fields` must hold state_size elements. Returns their count. */
size_t recording_list_fields(const recording *game, recording_field *fields);
/* Returns the factor that makes the field an integer, or 0 if it has no precision. */
double recording_get_scale(const recording_field *field);

#endif
