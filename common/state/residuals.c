/* A residual is its bit length, its sign, and its magnitude without the top bit. Only the length is
 * compressible: it is Rice-coded by its distance from a center. */
#include "common/state/residuals.h"

enum {
    MODE_BITS = 2,
    EQUAL_LENGTHS = 3,  /* the lower modes are Rice parameters */
    RICE_MAX_ZEROS = 5, /* then the plain length follows */
    HINT_BIAS = 16      /* so that a center can be below the hint */
};

/* The size of a plain length: 3, 4 or 5 bits. */
static unsigned get_length_bits(const bt_column *column) {
    return 3U + column->width / 2;
}

static int32_t add_hint(int32_t center, uint32_t hint) {
    const int32_t sum = center + (int32_t)hint - HINT_BIAS;
    return sum > 1 ? sum : 1;
}

/* Orders lengths by their distance from `center`, and skips those below 1. */
static uint32_t rank_length(int32_t length, int32_t center) {
    const uint32_t zigzag = (uint32_t)(2 * (length - center)) ^ bt_mask_if(length < center);
    return bt_select(bt_mask_if(length >= 2 * center), (uint32_t)length - 1, zigzag);
}

static unsigned unrank_length(unsigned rank, unsigned center) {
    const unsigned length = center + (rank / 2 ^ bt_mask_if(rank % 2));
    return rank + 1 >= 2 * center ? rank + 1 : length;
}

/* ---- Encoding ---- */

typedef struct length_code {
    int32_t center;
    uint32_t rank_sum;
    bt_lanes ranks;
} length_code;

static void make_plain_code(length_code *restrict code, const bt_column *column,
                            const bt_lanes *restrict lengths, uint32_t length_sum, unsigned count) {
    const size_t lane_count = bt_column_count_lanes(column);
    const int32_t center = (int32_t)((length_sum + count / 2) / count);
    uint32_t rank_sum = 0;
    for (size_t i = 0; i < lane_count; i++) {
        code->ranks.at[i] = rank_length((int32_t)lengths->at[i], center);
        rank_sum += code->ranks.at[i] & bt_mask_if(lengths->at[i] != 0);
    }
    code->center = center;
    code->rank_sum = rank_sum;
}

static void make_hinted_code(length_code *restrict code, const bt_column *column,
                             const bt_lanes *restrict lengths, const bt_lanes *restrict hints,
                             unsigned count) {
    const size_t lane_count = bt_column_count_lanes(column);
    uint32_t excess_sum = 0, rank_sum = 0;
    for (size_t i = 0; i < lane_count; i++)
        excess_sum += (lengths->at[i] + HINT_BIAS - hints->at[i]) & bt_mask_if(lengths->at[i] != 0);
    const int32_t mean = (int32_t)(excess_sum + count / 2) / (int32_t)count;
    const int32_t center = mean < 1 ? 1 : (int32_t)bt_min_u64((uint64_t)mean, 32);
    for (size_t i = 0; i < lane_count; i++) {
        code->ranks.at[i] = rank_length((int32_t)lengths->at[i], add_hint(center, hints->at[i]));
        rank_sum += code->ranks.at[i] & bt_mask_if(lengths->at[i] != 0);
    }
    code->center = center;
    code->rank_sum = rank_sum;
}

static unsigned choose_mode(uint32_t rank_sum, unsigned count) {
    if (rank_sum == 0) return EQUAL_LENGTHS;
    return (unsigned)(rank_sum > 2 * count) + (rank_sum > 9 * count / 2);
}

void bt_residuals_write(bt_bit_writer *writer, const bt_column *column, const bt_lanes *hints,
                        uint64_t rows, const bt_lanes *residuals) {
    const size_t lane_count = bt_column_count_lanes(column);
    const unsigned count = bt_count_set_bits(rows), length_bits = get_length_bits(column);
    bt_lanes lengths, suffixes;
    uint32_t bit_union = 0, length_sum = 0;
    for (size_t i = 0; i < lane_count; i++) bit_union |= residuals->at[i];
    const unsigned shift = bt_count_trailing_zeros(bit_union);
    for (size_t i = 0; i < lane_count; i++) {
        const uint32_t magnitude = bt_get_magnitude(residuals->at[i]) >> shift;
        suffixes.at[i] = magnitude << 1 | residuals->at[i] >> 31;
        length_sum += lengths.at[i] = bt_get_lane_bit_length(magnitude);
    }
    length_code plain, hinted;
    make_plain_code(&plain, column, &lengths, length_sum, count);
    const bool may_use_hints = hints && count > 1;
    if (may_use_hints) make_hinted_code(&hinted, column, &lengths, hints, count);
    const length_code *code = may_use_hints && hinted.rank_sum < plain.rank_sum ? &hinted : &plain;
    const unsigned mode = choose_mode(code->rank_sum, count);

    bt_bit_writer w = *writer; /* a copy stays in registers */
    bt_write_golomb(&w, shift - bt_column_get_padding_bits(column));
    bt_write_bits(&w, (unsigned)code->center - 1, length_bits);
    if (count > 1)
        bt_write_bits(&w, mode | (unsigned)(code == &hinted) << MODE_BITS,
                      MODE_BITS + (unsigned)may_use_hints);
    for (; rows; rows &= rows - 1) {
        const unsigned row = bt_count_trailing_zeros(rows), length = lengths.at[row];
        const unsigned rank = code->ranks.at[row], zeros = rank >> mode;
        uint64_t prefix = 0;
        unsigned prefix_bits = 0;
        if (zeros >= RICE_MAX_ZEROS) {
            prefix = (length - 1) << RICE_MAX_ZEROS;
            prefix_bits = RICE_MAX_ZEROS + length_bits;
        } else if (mode != EQUAL_LENGTHS) {
            prefix = ((rank & bt_make_low_mask(mode)) << 1 | 1) << zeros;
            prefix_bits = zeros + 1 + mode;
        }
        bt_write_bits(&w, prefix | (suffixes.at[row] & bt_make_low_mask(length)) << prefix_bits,
                      prefix_bits + length);
    }
    *writer = w;
}

/* ---- Decoding ---- */

bool bt_residuals_read(bt_bit_reader *reader, const bt_column *column, const bt_lanes *hints,
                       uint64_t rows, bt_lanes *values) {
    bt_bit_reader r = *reader;
    const bool is_single = (rows & (rows - 1)) == 0;
    const unsigned length_bits = get_length_bits(column);
    const uint32_t shift = bt_read_golomb(&r) + bt_column_get_padding_bits(column);
    const int32_t center = (int32_t)bt_read_bits(&r, length_bits) + 1;
    const unsigned mode = is_single ? EQUAL_LENGTHS : bt_read_bits(&r, MODE_BITS);
    const bool uses_hints = hints && !is_single && bt_read_bits(&r, 1);
    for (; rows; rows &= rows - 1) {
        const unsigned row = bt_count_trailing_zeros(rows);
        const uint64_t bits = bt_peek_bits(&r);
        unsigned length = (unsigned)(uses_hints ? add_hint(center, hints->at[row]) : center),
                 prefix_bits = 0;
        if (mode != EQUAL_LENGTHS) {
            const unsigned zeros = bt_count_trailing_zeros(bits | 1U << RICE_MAX_ZEROS);
            length = unrank_length(
                zeros << mode | (unsigned)(bits >> (zeros + 1) & bt_make_low_mask(mode)), length);
            prefix_bits = zeros + 1 + mode;
            if (zeros == RICE_MAX_ZEROS) {
                length = (unsigned)(bits >> RICE_MAX_ZEROS & bt_make_low_mask(length_bits)) + 1;
                prefix_bits = RICE_MAX_ZEROS + length_bits;
            }
        }
        if (length + shift > 32) return false;
        const uint64_t suffix = (bits >> prefix_bits & bt_make_low_mask(length)) | UINT64_C(1)
                                                                                       << length;
        const uint32_t magnitude = (uint32_t)(suffix >> 1) << shift, sign = bt_mask_if(suffix & 1);
        values->at[row] += (magnitude ^ sign) - sign;
        r.position += prefix_bits + length;
    }
    *reader = r;
    return true;
}
