/* Filters private blocks by recipient, and encodes them as runs of changed bytes. They are kept out
 * of the delta, so that one delta serves the whole room. */
#include "common/state/private_blocks.h"

#include <string.h>

/* A gap of at most this many equal bytes does not end a run, so only the first header adds size. */
enum { RUN_HEADER_BYTES = 4 };

static size_t get_row_size(const bt_state_dimensions *dimensions) {
    return (size_t)(dimensions->size - dimensions->public_size) / dimensions->rows;
}

static size_t get_row_offset(const bt_state_dimensions *dimensions, size_t slot) {
    return dimensions->public_size + slot * get_row_size(dimensions);
}

size_t bt_private_blocks_get_offset(const bt_state_dimensions *dimensions, size_t slot) {
    return get_row_offset(dimensions, slot) + BT_PRIVATE_OWNER_BYTES;
}

uint32_t bt_private_blocks_get_owner(const bt_state_dimensions *dimensions, const uint8_t *state,
                                     size_t slot) {
    baton_reader r =
        baton_reader_on(state + get_row_offset(dimensions, slot), BT_PRIVATE_OWNER_BYTES);
    return baton_read_u32(&r);
}

void bt_private_blocks_set_owner(const bt_state_dimensions *dimensions, uint8_t *state, size_t slot,
                                 uint32_t player_id) {
    baton_writer w =
        baton_writer_on(state + get_row_offset(dimensions, slot), BT_PRIVATE_OWNER_BYTES);
    baton_write_u32(&w, player_id);
}

bt_span bt_private_blocks_get_row(const bt_state_dimensions *dimensions, const uint8_t *state,
                                  size_t slot) {
    return (bt_span){state + get_row_offset(dimensions, slot), get_row_size(dimensions)};
}

void bt_private_blocks_set_row(const bt_state_dimensions *dimensions, uint8_t *state, size_t slot,
                               uint32_t player_id, bt_span row) {
    baton_reader r = baton_reader_on(row.data, row.size);
    if (row.size == get_row_size(dimensions) && baton_read_u32(&r) == player_id)
        memcpy(state + get_row_offset(dimensions, slot), row.data, row.size);
}

void bt_private_blocks_fill_missing(const bt_state_dimensions *dimensions, const uint8_t *source,
                                    uint8_t *state) {
    for (size_t slot = 0; slot < dimensions->rows; slot++) {
        const size_t offset = get_row_offset(dimensions, slot);
        if (bt_private_blocks_get_owner(dimensions, state, slot) == 0)
            memcpy(state + offset, source + offset, get_row_size(dimensions));
    }
}

/* ---- Filtering ---- */

typedef struct byte_range {
    size_t start, end;
} byte_range;

/* The bytes of the state that `reader` may read if it owns them. */
static byte_range get_reader_range(const bt_state_dimensions *dimensions,
                                   const bt_private_reader *reader) {
    if (reader->reads_all) return (byte_range){dimensions->public_size, dimensions->size};
    if (reader->member_index >= dimensions->rows) return (byte_range){0, 0};
    return (byte_range){get_row_offset(dimensions, reader->member_index),
                        get_row_offset(dimensions, reader->member_index + 1U)};
}

/* Returns `state` if `reader` may read its range of it, else NULL, which stands for zeros. */
static const uint8_t *get_readable_state(const bt_state_dimensions *dimensions,
                                         const bt_private_reader *reader, const uint8_t *state) {
    if (!state || reader->reads_all) return state;
    const bool is_owner =
        reader->member_index < dimensions->rows &&
        bt_private_blocks_get_owner(dimensions, state, reader->member_index) == reader->player_id;
    return is_owner ? state : NULL;
}

void bt_private_blocks_filter(const bt_state_dimensions *dimensions,
                              const bt_private_reader *reader, const uint8_t *state,
                              uint8_t *filtered) {
    memcpy(filtered, state, dimensions->public_size);
    memset(filtered + dimensions->public_size, 0,
           (size_t)(dimensions->size - dimensions->public_size));
    if (!bt_private_blocks_exist(dimensions) || !get_readable_state(dimensions, reader, state))
        return;
    const byte_range range = get_reader_range(dimensions, reader);
    memcpy(filtered + range.start, state + range.start, range.end - range.start);
}

/* ---- Encoding ---- */

static uint8_t get_byte(const uint8_t *state, size_t offset) {
    return state ? state[offset] : 0;
}

/* Returns the first run of changes in `range`, which is empty if there is none. */
static byte_range find_run(const uint8_t *baseline, const uint8_t *state, byte_range range) {
    size_t i = range.start;
    while (i < range.end && get_byte(baseline, i) == get_byte(state, i)) i++;
    byte_range run = {i, i};
    for (; i < range.end && i <= run.end + RUN_HEADER_BYTES; i++)
        if (get_byte(baseline, i) != get_byte(state, i)) run.end = i + 1;
    return run;
}

bt_span bt_private_blocks_encode(const bt_state_dimensions *dimensions,
                                 const bt_private_reader *reader, const uint8_t *baseline,
                                 const uint8_t *state, uint8_t buffer[BT_PRIVATE_DATA_MAX_BYTES]) {
    baton_writer w = baton_writer_on(buffer, BT_PRIVATE_DATA_MAX_BYTES);
    const uint8_t *from = get_readable_state(dimensions, reader, baseline);
    const uint8_t *to = get_readable_state(dimensions, reader, state);
    byte_range range = get_reader_range(dimensions, reader);
    for (size_t position = dimensions->public_size;; position = range.start) {
        const byte_range run = find_run(from, to, range);
        if (run.end == run.start) return (bt_span){buffer, w.size};
        baton_write_varint(&w, (uint32_t)(run.start - position));
        baton_write_varint(&w, (uint32_t)(run.end - run.start));
        for (size_t i = run.start; i < run.end; i++) baton_write_u8(&w, get_byte(to, i));
        range.start = run.end;
    }
}

bool bt_private_blocks_decode(const bt_state_dimensions *dimensions, const uint8_t *baseline,
                              bt_span data, uint8_t *state) {
    size_t position = dimensions->public_size;
    if (baseline) memcpy(state + position, baseline + position, dimensions->size - position);
    else memset(state + position, 0, dimensions->size - position);

    baton_reader r = baton_reader_on(data.data, data.size);
    while (r.left > 0 && !r.failed) {
        const uint64_t gap = baton_read_varint(&r), size = baton_read_varint(&r);
        if (gap + size > dimensions->size - position) return false;
        baton_read_bytes(&r, state + position + gap, (size_t)size);
        position += (size_t)(gap + size);
    }
    return !r.failed;
}
