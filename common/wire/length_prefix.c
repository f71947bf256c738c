/* Writes and reassembles length-prefixed packets. */
#include "common/wire/length_prefix.h"

void bt_length_prefix_write(baton_writer *w, const uint8_t *packet, size_t size) {
    baton_write_u16(w, (uint16_t)size);
    baton_write_bytes(w, packet, size);
}

/* Copies from `r` until `reader` holds `size` bytes. Returns false if `r` ends first. */
static bool fill_reader(bt_length_prefix_reader *reader, baton_reader *r, size_t size) {
    if (reader->size >= size) return true;
    const size_t missing_size = size - reader->size;
    const size_t read_size = missing_size < r->left ? missing_size : r->left;
    baton_read_bytes(r, reader->bytes + reader->size, read_size);
    reader->size += read_size;
    return read_size == missing_size;
}

bool bt_length_prefix_read(bt_length_prefix_reader *reader, bt_span bytes, bt_packet_fn *deliver,
                           void *context) {
    baton_reader r = baton_reader_on(bytes.data, bytes.size);
    while (fill_reader(reader, &r, BT_LENGTH_PREFIX_BYTES)) {
        baton_reader length = baton_reader_on(reader->bytes, BT_LENGTH_PREFIX_BYTES);
        const size_t size = baton_read_u16(&length);
        if (size == 0 || size > BT_PACKET_MAX_BYTES) return false;
        if (!fill_reader(reader, &r, BT_LENGTH_PREFIX_BYTES + size)) break;
        reader->size = 0;
        deliver(context, reader->bytes + BT_LENGTH_PREFIX_BYTES, size);
    }
    return true;
}
