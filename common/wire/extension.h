/* Length-prefixed spans, and the extension blocks by which structures grow without a new version.
 *
 * A block is any number of (var tag, span value), and a zero tag. Zero and empty values are
 * omitted, and a reader ignores unknown tags. Each structure numbers its own tags from 1. */
#ifndef BT_EXTENSION_H
#define BT_EXTENSION_H

#include "baton_bytes.h"
#include "common/base/types.h"

/* A varint length, then the bytes. */
void bt_span_write(baton_writer *w, bt_span span);
bt_span bt_span_read(baton_reader *r, size_t max_size);

void bt_extension_write_span(baton_writer *w, uint32_t tag, bt_span value);
void bt_extension_write_varint(baton_writer *w, uint32_t tag, uint32_t value);
void bt_extension_write_text(baton_writer *w, uint32_t tag, const char *text);
void bt_extension_end_block(baton_writer *w);

/* Room records of format 1 hold settings and rosters without their extension blocks. */
typedef enum bt_extension_mode { BT_WITHOUT_EXTENSIONS, BT_WITH_EXTENSIONS } bt_extension_mode;

/* Returns the whole block, for the functions below. An empty span is a valid, empty block. */
bt_span bt_extension_read_block(baton_reader *r, bt_extension_mode mode);
/* These return the tag's first value: empty or 0 if it is absent or malformed. */
bt_span bt_extension_get_span(bt_span block, uint32_t tag);
uint32_t bt_extension_get_varint(bt_span block, uint32_t tag);
/* False, leaving "", if the value has a zero byte or does not fit `capacity`. */
bool bt_extension_get_text(bt_span block, uint32_t tag, char *text, size_t capacity);

#endif
