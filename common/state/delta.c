/* A delta names its older baselines, and then codes each column that differs from the newest one.
 * docs/protocol-state.md specifies the format. */
#include "common/state/delta.h"

#include "common/state/tile_codec.h"

enum { SPACING_BITS = 2, DISTANCE_BITS = 6, SKIP_MAX_ZEROS = 8 };

/* ---- Baselines ---- */

typedef enum spacing { ONE_BASELINE, EVEN_SPACING, ADJACENT_TICKS, EXPLICIT_SPACING } spacing;

static void write_spacing(bt_bit_writer *w, const uint8_t distances[BT_MAX_BASELINES]) {
    const uint8_t common_distance = distances[1] == distances[2] ? distances[1] : 0;
    if (distances[1] == 0) bt_write_bits(w, ONE_BASELINE, SPACING_BITS);
    else if (common_distance == distances[0]) bt_write_bits(w, EVEN_SPACING, SPACING_BITS);
    else if (common_distance == 1) bt_write_bits(w, ADJACENT_TICKS, SPACING_BITS);
    else {
        bt_write_bits(w, EXPLICIT_SPACING, SPACING_BITS);
        for (size_t i = 1; i < BT_MAX_BASELINES; i++)
            bt_write_bits(w, distances[i] - 1U, DISTANCE_BITS);
    }
}

static bt_baselines read_spacing(bt_bit_reader *r, const bt_delta_plan *plan,
                                 uint8_t first_distance) {
    const spacing mode = plan->has_numbers ? bt_read_bits(r, SPACING_BITS) : ONE_BASELINE;
    bt_baselines baselines = {.distances = {first_distance}};
    for (size_t i = 1; i < BT_MAX_BASELINES && mode != ONE_BASELINE; i++) {
        if (mode == EXPLICIT_SPACING)
            baselines.distances[i] = (uint8_t)(bt_read_bits(r, DISTANCE_BITS) + 1);
        else baselines.distances[i] = mode == EVEN_SPACING ? first_distance : 1;
    }
    return baselines;
}

bt_baselines bt_delta_get_baselines(const bt_delta_plan *plan, bt_span delta,
                                    uint8_t first_distance) {
    bt_bit_reader r = bt_bit_reader_make(delta);
    return read_spacing(&r, plan, first_distance);
}

/* ---- Columns ---- */

/* The number of unchanged columns before a changed one: unary while it is small. */
static void write_skip(bt_bit_writer *w, size_t count) {
    if (count < SKIP_MAX_ZEROS) {
        bt_write_bits(w, 1U << count, (unsigned)count + 1);
        return;
    }
    bt_write_bits(w, 0, SKIP_MAX_ZEROS);
    bt_write_golomb(w, (uint32_t)(count - SKIP_MAX_ZEROS));
}

static size_t read_skip(bt_bit_reader *r) {
    const size_t count = bt_read_unary(r, SKIP_MAX_ZEROS);
    return count < SKIP_MAX_ZEROS ? count : count + bt_read_golomb(r);
}

static bool has_changed(const bt_column *column, const uint8_t *baseline, const uint8_t *state,
                        size_t state_size) {
    const size_t stride = column->stride, last = column->offset + (column->row_count - 1U) * stride;
    const uint64_t mask = UINT64_MAX >> (64 - 8 * column->width);
    size_t offset = column->offset;
    /* Whole words, except at the end of the state. */
    for (const size_t limit = (size_t)bt_min_u64(last + sizeof mask, state_size);
         offset + sizeof mask <= limit; offset += stride)
        if ((bt_load_u64(baseline + offset) ^ bt_load_u64(state + offset)) & mask) return true;
    for (; offset <= last; offset += stride)
        if (memcmp(baseline + offset, state + offset, column->width) != 0) return true;
    return false;
}

/* The columns are read with strides, which a hardware prefetcher follows too late. */
static void prefetch_baselines(const bt_delta_plan *plan, const bt_baselines *baselines) {
    for (size_t i = 0; i < BT_MAX_BASELINES && baselines->distances[i] > 0; i++)
        bt_prefetch(baselines->states[i], plan->state_size);
}

size_t bt_delta_encode(const bt_delta_plan *plan, const bt_baselines *baselines,
                       const uint8_t *state, uint8_t *out) {
    bt_bit_writer w = {.capacity = plan->state_size};
    bt_column_context context = {baselines, BT_MAPPING_ORDERED, UINT64_MAX};
    w.data = out;
    out[0] = 0;
    prefetch_baselines(plan, baselines);
    if (plan->has_numbers) write_spacing(&w, baselines->distances);
    for (size_t i = 0, next = 0; i < plan->column_count && w.size < w.capacity; i++) {
        const bt_column *column = &plan->columns[i];
        if (!has_changed(column, baselines->states[0], state, plan->state_size)) continue;
        write_skip(&w, i - next);
        next = i + 1;
        if (column->kind == BT_COLUMN_TILE) bt_tile_write(&w, column, baselines->states[0], state);
        else bt_column_write(&w, &context, column, state);
    }
    const size_t size = w.size + (w.pending_count > 0 || w.size == 0);
    return size < plan->state_size ? size : 0;
}

/* A skip count contains a one, so zeros that end the last byte are padding. */
static bool has_next_column(const bt_bit_reader *r) {
    return r->position + 8 < 8 * r->bytes.size || bt_peek_bits(r) != 0;
}

bool bt_delta_decode(const bt_delta_plan *plan, const bt_baselines *baselines, bt_span delta,
                     uint8_t *state, uint64_t *column_bits) {
    if (delta.size == 0 || delta.size >= plan->state_size) return false;
    bt_bit_reader r = bt_bit_reader_make(delta);
    bt_column_context context = {baselines, BT_MAPPING_ORDERED, UINT64_MAX};
    read_spacing(&r, plan, baselines->distances[0]);
    memcpy(state, baselines->states[0], plan->state_size);
    for (size_t i = 0; has_next_column(&r); i++) {
        const size_t start = r.position;
        i += read_skip(&r);
        if (i >= plan->column_count) return false;
        const bt_column *column = &plan->columns[i];
        if (column->kind == BT_COLUMN_TILE) bt_tile_read(&r, column, state);
        else if (!bt_column_read(&r, &context, column, state)) return false;
        if (column_bits) column_bits[i] += r.position - start;
    }
    return r.position <= 8 * delta.size;
}
