/* Sizes the reference codecs. Both see a float that has a precision as a scaled integer. */
#include "tests/bench/reference.h"

#include "baton_bytes.h"

#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <zdict.h>
#include <zstd.h>

enum {
    SYMBOLS = 256,
    ACK_INTERVAL_MS = 80,
    ZSTD_LEVEL = 3,
    DICTIONARY_BYTES = 16384,
    FIRST_STATE = 64
};

static recording_field fields[BT_LARGE_STATE_MAX_BYTES];

static const uint8_t *get_baseline(const recording *game, size_t index, int round_trip_ms) {
    const size_t rate_hz = (size_t)game->rate_hz, ack_ticks = ACK_INTERVAL_MS * rate_hz / 1000 + 1;
    return recording_get_state(game, index - (size_t)round_trip_ms * rate_hz / 1000 - 1 -
                                         index % ack_ticks);
}

static uint64_t read_field(const recording_field *field, const uint8_t *state) {
    baton_reader r = baton_reader_on(state + field->offset, field->size);
    const double scale = recording_get_scale(field);
    return scale > 0 ? (uint64_t)llround(baton_read_f32(&r) * scale)
                     : baton_read_uint(&r, field->size);
}

/* ---- Per-field delta ---- */

/* Counts the bytes of each changed field's zigzag varint, and returns the number of flag bits. */
static size_t count_symbols(size_t field_count, const uint8_t *baseline, const uint8_t *state,
                            uint64_t counts[SYMBOLS]) {
    size_t flag_bits = 0;
    for (size_t first = 0, end = 0; first < field_count; first = end) {
        size_t changed_end = first;
        for (; end < field_count && fields[end].struct_offset == fields[first].struct_offset;
             end++) {
            const unsigned unused_bits = 64 - 8 * (unsigned)fields[end].size;
            const uint64_t difference =
                (read_field(&fields[end], state) - read_field(&fields[end], baseline))
                << unused_bits;
            if (difference == 0) continue;
            changed_end = end + 1;
            uint64_t zigzag = (difference << 1 ^ (0 - (difference >> 63))) >> unused_bits;
            for (; zigzag >= 0x80; zigzag >>= 7) counts[(uint8_t)(zigzag | 0x80)]++;
            counts[zigzag]++;
        }
        /* As in Quake 3, a changed struct names its last changed field, where its flags end. */
        flag_bits += 1 + (changed_end > first
                              ? (size_t)ceil(log2((double)(end - first))) + changed_end - first
                              : 0);
    }
    return flag_bits;
}

/* Repeatedly merges the two lightest trees, which lengthens the code of each of their symbols. */
static void compute_huffman_lengths(const uint64_t counts[SYMBOLS], unsigned lengths[SYMBOLS]) {
    uint64_t weights[SYMBOLS];
    size_t roots[SYMBOLS];
    for (size_t i = 0; i < SYMBOLS; i++) weights[roots[i] = i] = counts[i] + 1;
    for (size_t merges = 1; merges < SYMBOLS; merges++) {
        size_t first = 0, second = 1;
        for (size_t i = 1; i < SYMBOLS; i++) {
            if (weights[i] < weights[first]) {
                second = first;
                first = i;
            } else if (weights[i] < weights[second]) second = i;
        }
        weights[first] += weights[second];
        weights[second] = UINT64_MAX;
        for (size_t i = 0; i < SYMBOLS; i++) {
            if (roots[i] == second) roots[i] = first;
            lengths[i] += roots[i] == first;
        }
    }
}

double reference_measure_field_delta(const recording *game, int round_trip_ms) {
    const size_t field_count = recording_list_fields(game, fields);
    uint64_t training_counts[SYMBOLS] = {0};
    unsigned lengths[SYMBOLS] = {0};
    for (size_t i = FIRST_STATE; i < game->state_count / 2; i++)
        count_symbols(field_count, get_baseline(game, i, round_trip_ms),
                      recording_get_state(game, i), training_counts);
    compute_huffman_lengths(training_counts, lengths);

    size_t total_bytes = 0;
    for (size_t i = FIRST_STATE; i < game->state_count; i++) {
        uint64_t counts[SYMBOLS] = {0};
        size_t bits = count_symbols(field_count, get_baseline(game, i, round_trip_ms),
                                    recording_get_state(game, i), counts);
        for (size_t symbol = 0; symbol < SYMBOLS; symbol++)
            bits += counts[symbol] * lengths[symbol];
        total_bytes += (bits + 7) / 8;
    }
    return (double)total_bytes / (double)(game->state_count - FIRST_STATE);
}

/* ---- zstd ---- */

/* With `has_planes`, byte 0 of every field comes first, then byte 1, and so on. */
static void write_xor(baton_writer *w, size_t field_count, const uint8_t *baseline,
                      const uint8_t *state, bool has_planes) {
    for (size_t plane = 0; plane < (has_planes ? sizeof(uint64_t) : 1); plane++)
        for (const recording_field *field = fields; field < fields + field_count; field++)
            if (plane < field->size)
                baton_write_uint(
                    w, (read_field(field, baseline) ^ read_field(field, state)) >> 8 * plane,
                    has_planes ? 1 : field->size);
}

static double measure_zstd_variant(const recording *game, int round_trip_ms, bool has_planes) {
    static uint8_t dictionary[DICTIONARY_BYTES],
        packet[ZSTD_COMPRESSBOUND(BT_LARGE_STATE_MAX_BYTES)];
    const size_t field_count = recording_list_fields(game, fields),
                 count = game->state_count - FIRST_STATE, size = game->state_size;
    baton_writer samples = baton_writer_on(malloc(count * size), count * size);
    size_t *sizes = calloc(count, sizeof *sizes);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    if (!samples.data || !sizes || !context)
        err(EXIT_FAILURE, "cannot allocate %zu samples", count);
    for (size_t i = 0; i < count; i++) {
        write_xor(&samples, field_count, get_baseline(game, FIRST_STATE + i, round_trip_ms),
                  recording_get_state(game, FIRST_STATE + i), has_planes);
        sizes[i] = size;
    }
    const size_t dictionary_size = ZDICT_trainFromBuffer(dictionary, sizeof dictionary,
                                                         samples.data, sizes, (unsigned)count / 2);
    if (!ZDICT_isError(dictionary_size))
        ZSTD_CCtx_loadDictionary(context, dictionary, dictionary_size);
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0);
    ZSTD_CCtx_setParameter(context, ZSTD_c_dictIDFlag, 0);

    size_t total_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const size_t compressed_size =
            ZSTD_compress2(context, packet, sizeof packet, samples.data + i * size, size);
        if (ZSTD_isError(compressed_size))
            errx(EXIT_FAILURE, "zstd: %s", ZSTD_getErrorName(compressed_size));
        total_bytes += compressed_size - sizeof(uint32_t); /* a game would omit the magic number */
    }
    ZSTD_freeCCtx(context);
    free(sizes);
    free(samples.data);
    return (double)total_bytes / (double)count;
}

double reference_measure_zstd(const recording *game, int round_trip_ms) {
    return fmin(measure_zstd_variant(game, round_trip_ms, false),
                measure_zstd_variant(game, round_trip_ms, true));
}
