/* A list is a count and Rice-coded gaps. A set is a bitmap, or a list of exceptions. */
#include "common/state/row_set.h"

/* A mode is the index of a reference, or BITMAP. A shorter column always has a bitmap. */
enum { BITMAP = BT_ROW_SET_REFERENCES, MODE_BITS = 2, MODE_MIN_ROWS = 4 };

/* The Rice parameter for the gaps between `count` rows. */
static unsigned get_gap_bits(const bt_column *column, unsigned count) {
    const unsigned mean_gap = (column->row_count - count) / (count + 1);
    return bt_get_bit_length(mean_gap >> 1);
}

/* An estimate, in bits. */
static unsigned measure_row_list(const bt_column *column, unsigned count) {
    if (count == 0) return 1;
    const unsigned gap_bits = get_gap_bits(column, count);
    return 2 * bt_get_bit_length(count + 1) - 1 + count * (gap_bits + 1) +
           ((column->row_count - count) * count / (count + 1) >> gap_bits) -
           (gap_bits ? count / 2 : 0);
}

void bt_row_list_write(bt_bit_writer *w, const bt_column *column, uint64_t rows) {
    const unsigned count = bt_count_set_bits(rows), gap_bits = get_gap_bits(column, count);
    bt_write_golomb(w, count);
    for (unsigned next = 0; rows; rows &= rows - 1) {
        const unsigned gap = bt_count_trailing_zeros(rows) - next, zeros = gap >> gap_bits;
        bt_write_bits(w, ((gap & bt_make_low_mask(gap_bits)) << 1 | 1) << zeros,
                      zeros + 1 + gap_bits);
        next += gap + 1;
    }
}

bool bt_row_list_read(bt_bit_reader *r, const bt_column *column, uint64_t *rows) {
    const uint32_t count = bt_read_golomb(r);
    *rows = 0;
    if (count == 0 || count > column->row_count) return count == 0;
    const unsigned gap_bits = get_gap_bits(column, count);
    for (unsigned i = 0, row = 0; i < count; i++, row++) {
        const unsigned zeros = bt_read_unary(r, BT_BITS_MAX);
        row += zeros << gap_bits | bt_read_bits(r, gap_bits);
        if (row >= column->row_count || zeros == BT_BITS_MAX) return false;
        *rows |= UINT64_C(1) << row;
    }
    return true;
}

void bt_row_set_write(bt_bit_writer *w, const bt_column *column,
                      const uint64_t references[BT_ROW_SET_REFERENCES], uint64_t rows) {
    unsigned mode = BITMAP;
    if (column->row_count >= MODE_MIN_ROWS) {
        unsigned min_count = BT_COLUMN_MAX_ROWS + 1;
        for (unsigned candidate = 0; candidate < BITMAP; candidate++) {
            const unsigned count = bt_count_set_bits(rows ^ references[candidate]);
            mode = count < min_count ? candidate : mode;
            min_count = count < min_count ? count : min_count;
        }
        if (measure_row_list(column, min_count) >= column->row_count) mode = BITMAP;
        bt_write_bits(w, mode, MODE_BITS);
    }
    if (mode != BITMAP) bt_row_list_write(w, column, rows ^ references[mode]);
    else
        for (unsigned first = 0; first < column->row_count; first += 32)
            bt_write_bits(w, (uint32_t)(rows >> first),
                          (unsigned)bt_min_u64(column->row_count - first, 32));
}

bool bt_row_set_read(bt_bit_reader *r, const bt_column *column,
                     const uint64_t references[BT_ROW_SET_REFERENCES], uint64_t *rows) {
    const unsigned mode = column->row_count >= MODE_MIN_ROWS ? bt_read_bits(r, MODE_BITS) : BITMAP;
    if (mode != BITMAP) {
        const bool is_valid = bt_row_list_read(r, column, rows);
        *rows ^= references[mode];
        return is_valid;
    }
    const unsigned low_count = (unsigned)bt_min_u64(column->row_count, 32);
    *rows = bt_read_bits(r, low_count);
    if (column->row_count > 32) *rows |= (uint64_t)bt_read_bits(r, column->row_count - 32U) << 32;
    return true;
}
