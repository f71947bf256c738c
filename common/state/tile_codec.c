/* Without types, the best guess is that the same byte of each row changes by a similar amount. So
 * each byte position is bit-packed at the width of its largest difference, and only for the rows
 * that need it. A row is processed as one 64-bit word. */
#include "common/state/tile_codec.h"

enum { WIDTH_BITS = 3 };

#define BYTE_ONES (UINT64_MAX / UINT8_MAX)
#define PAIR_ONES (UINT64_MAX / UINT16_MAX)
#define PAIR_SIGNS (PAIR_ONES << 15)

/* ---- Differences ---- */

static uint64_t load_row(const uint8_t *bytes, unsigned width) {
    if (width == BT_TILE_MAX_BYTES) return bt_load_u64(bytes);
    uint64_t word = 0;
    while (width-- > 0) word = word << 8 | bytes[width];
    return word;
}

static void store_row(uint8_t *bytes, unsigned width, uint64_t word) {
    if (width == BT_TILE_MAX_BYTES) bt_store_u64(bytes, word);
    else
        for (unsigned i = 0; i < width; i++, word >>= 8) bytes[i] = (uint8_t)word;
}

/* These two work on four 16-bit numbers at once. */
static uint64_t add_pairs(uint64_t a, uint64_t b) {
    return ((a & ~PAIR_SIGNS) + (b & ~PAIR_SIGNS)) ^ ((a ^ b) & PAIR_SIGNS);
}

static uint64_t subtract_pairs(uint64_t a, uint64_t b) {
    return ((a | PAIR_SIGNS) - (b & ~PAIR_SIGNS)) ^ ((a ^ ~b) & PAIR_SIGNS);
}

/* Returns 256 for each pair whose low byte is negative. Adding that makes both bytes signed, so a
 * 16-bit value that changes by less than 128 affects one byte. */
static uint64_t get_borrows(uint64_t pairs) {
    return pairs << 1 & PAIR_ONES << 8;
}

/* Each byte is zigzag-encoded: 0, -1, 1, -2 become 0, 1, 2, 3. */
static uint64_t encode_difference(uint64_t row, uint64_t baseline) {
    const uint64_t pairs = subtract_pairs(row, baseline),
                   bytes = add_pairs(pairs, get_borrows(pairs));
    return (bytes << 1 & ~BYTE_ONES) ^ (bytes >> 7 & BYTE_ONES) * UINT8_MAX;
}

static uint64_t apply_difference(uint64_t difference, uint64_t baseline) {
    const uint64_t bytes = (difference & ~BYTE_ONES) >> 1 ^ (difference & BYTE_ONES) * UINT8_MAX;
    return add_pairs(baseline, subtract_pairs(bytes, get_borrows(bytes)));
}

/* ---- Encoding ---- */

static unsigned get_byte(uint64_t word, unsigned index) {
    return (uint8_t)(word >> 8 * index);
}

/* Returns 1 in each byte of `word` that is nonzero, and 0 in the others. */
static uint64_t find_nonzero_bytes(uint64_t word) {
    const uint64_t low_bits = BYTE_ONES * INT8_MAX;
    return (((word & low_bits) + low_bits) | word) >> 7 & BYTE_ONES;
}

typedef struct row_set {
    uint32_t bits; /* one for each changed row */
    unsigned count;
} row_set;

/* Writes and returns the cheapest superset of `required`: `all`, `previous` or itself. */
static row_set write_row_set(bt_bit_writer *w, row_set all, row_set previous, row_set required,
                             unsigned width) {
    const unsigned all_bits = 1 + width * all.count;
    const unsigned previous_bits =
        required.bits & ~previous.bits ? ~0U : 2 + width * previous.count;
    const unsigned mask_bits = 2 + all.count + width * required.count;
    if (all_bits <= previous_bits && all_bits <= mask_bits) {
        bt_write_bits(w, 0, 1);
        return all;
    }
    if (previous_bits <= mask_bits) {
        bt_write_bits(w, 1, 2);
        return previous;
    }
    bt_write_bits(w, 3 | required.bits << 2, 2 + all.count);
    return required;
}

/* `rows` holds the `row_count` nonzero differences, then zeros. */
static void write_differences(bt_bit_writer *w, unsigned row_width,
                              const uint64_t rows[BT_TILE_MAX_ROWS], unsigned row_count) {
    uint64_t low = 0, high = 0, counts = 0, row_union = 0; /* a byte for each position */
    for (unsigned i = BT_TILE_MAX_ROWS / 2; i-- > 0;) {
        const uint64_t a = find_nonzero_bytes(rows[i]);
        const uint64_t b = find_nonzero_bytes(rows[i + BT_TILE_MAX_ROWS / 2]);
        low = low << 1 | a;
        high = high << 1 | b;
        counts += a + b;
        row_union |= rows[i] | rows[i + BT_TILE_MAX_ROWS / 2];
    }
    /* The multiplication collects the low bit of each byte into the top byte. */
    uint32_t positions = get_byte(find_nonzero_bytes(row_union) * UINT64_C(0x0102040810204080), 7);
    bt_write_bits(w, positions, row_width);

    const row_set all = {(uint32_t)bt_make_low_mask(row_count), row_count};
    for (row_set set = all; positions; positions &= positions - 1) {
        const unsigned index = bt_count_trailing_zeros(positions);
        const unsigned width = bt_get_bit_length(get_byte(row_union, index));
        const row_set required = {get_byte(low, index) | get_byte(high, index) << 8,
                                  get_byte(counts, index)};
        bt_write_bits(w, width - 1, WIDTH_BITS);
        set = write_row_set(w, all, set, required, width);
        for (uint32_t remaining = set.bits; remaining; remaining &= remaining - 1)
            bt_write_bits(w, get_byte(rows[bt_count_trailing_zeros(remaining)], index), width);
    }
}

void bt_tile_write(bt_bit_writer *writer, const bt_column *tile, const uint8_t *baseline,
                   const uint8_t *state) {
    const uint64_t width_mask = UINT64_MAX >> 8 * (BT_TILE_MAX_BYTES - tile->width);
    uint64_t rows[BT_TILE_MAX_ROWS] = {0}, changed = 0;
    unsigned count = 0;
    for (size_t row = 0, offset = tile->offset; row < tile->row_count;
         row++, offset += tile->stride) {
        const uint64_t difference =
            width_mask & encode_difference(load_row(state + offset, tile->width),
                                           load_row(baseline + offset, tile->width));
        rows[count] = difference;
        count += difference != 0;
        changed |= (uint64_t)(difference != 0) << row;
    }
    bt_bit_writer w = *writer; /* a copy stays in registers */
    if (count == tile->row_count) bt_write_bits(&w, 0, 1);
    else bt_write_bits(&w, 1 | changed << 1, 1U + tile->row_count);
    write_differences(&w, tile->width, rows, count);
    *writer = w;
}

/* ---- Decoding ---- */

void bt_tile_read(bt_bit_reader *reader, const bt_column *tile, uint8_t *state) {
    bt_bit_reader r = *reader;
    uint64_t changed =
        bt_read_bits(&r, 1) ? bt_read_bits(&r, tile->row_count) : bt_make_low_mask(tile->row_count);
    const unsigned count = bt_count_set_bits(changed);
    uint64_t rows[BT_TILE_MAX_ROWS] = {0}, set = bt_make_low_mask(count);
    for (uint32_t positions = bt_read_bits(&r, tile->width); positions;
         positions &= positions - 1) {
        const unsigned shift = 8 * bt_count_trailing_zeros(positions),
                       width = bt_read_bits(&r, WIDTH_BITS) + 1;
        if (!bt_read_bits(&r, 1)) set = bt_make_low_mask(count);
        else if (bt_read_bits(&r, 1)) set = bt_read_bits(&r, count);
        for (uint64_t remaining = set; remaining; remaining &= remaining - 1)
            rows[bt_count_trailing_zeros(remaining)] |= (uint64_t)bt_read_bits(&r, width) << shift;
    }
    *reader = r;
    for (const uint64_t *difference = rows; changed; changed &= changed - 1, difference++) {
        uint8_t *row =
            state + tile->offset + (size_t)bt_count_trailing_zeros(changed) * tile->stride;
        store_row(row, tile->width, apply_difference(*difference, load_row(row, tile->width)));
    }
}
