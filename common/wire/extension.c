/* Encodes and decodes spans and extension blocks. */
#include "common/wire/extension.h"

enum { END_TAG = 0, VARINT_MAX_BYTES = 5 };

void bt_span_write(baton_writer *w, bt_span span) {
    baton_write_varint(w, (uint32_t)span.size);
    baton_write_bytes(w, span.data, span.size);
}

bt_span bt_span_read(baton_reader *r, size_t max_size) {
    const size_t size = baton_read_varint(r);
    r->failed |= size > max_size;
    const uint8_t *data = baton_read_span(r, size);
    return (bt_span){data, data ? size : 0};
}

void bt_extension_write_span(baton_writer *w, uint32_t tag, bt_span value) {
    if (value.size == 0) return;
    baton_write_varint(w, tag);
    bt_span_write(w, value);
}

void bt_extension_write_varint(baton_writer *w, uint32_t tag, uint32_t value) {
    uint8_t bytes[VARINT_MAX_BYTES];
    baton_writer encoded = baton_writer_on(bytes, sizeof bytes);
    if (value) baton_write_varint(&encoded, value);
    bt_extension_write_span(w, tag, (bt_span){bytes, encoded.size});
}

void bt_extension_write_text(baton_writer *w, uint32_t tag, const char *text) {
    bt_extension_write_span(w, tag, (bt_span){(const uint8_t *)text, strlen(text)});
}

void bt_extension_end_block(baton_writer *w) {
    baton_write_varint(w, END_TAG);
}

bt_span bt_extension_read_block(baton_reader *r, bt_extension_mode mode) {
    if (mode == BT_WITHOUT_EXTENSIONS) return (bt_span){0};
    baton_reader start = *r;
    while (baton_read_varint(r) != END_TAG && !r->failed) bt_span_read(r, SIZE_MAX);
    const size_t size = r->failed ? 0 : start.left - r->left;
    return (bt_span){baton_read_span(&start, size), size};
}

bt_span bt_extension_get_span(bt_span block, uint32_t tag) {
    baton_reader r = baton_reader_on(block.data, block.size);
    for (uint32_t found; (found = baton_read_varint(&r)) != END_TAG && !r.failed;) {
        const bt_span value = bt_span_read(&r, SIZE_MAX);
        if (found == tag) return value;
    }
    return (bt_span){0};
}

uint32_t bt_extension_get_varint(bt_span block, uint32_t tag) {
    const bt_span value = bt_extension_get_span(block, tag);
    baton_reader r = baton_reader_on(value.data, value.size);
    return baton_read_varint(&r);
}

bool bt_extension_get_text(bt_span block, uint32_t tag, char *text, size_t capacity) {
    const bt_span value = bt_extension_get_span(block, tag);
    memset(text, 0, capacity);
    if (value.size == 0) return true;
    if (value.size >= capacity || memchr(value.data, 0, value.size)) return false;
    memcpy(text, value.data, value.size);
    return true;
}
