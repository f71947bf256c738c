/* Packet framing on a byte stream: a little-endian u16 length from 1 to 1232, then the packet. */
#ifndef BT_LENGTH_PREFIX_H
#define BT_LENGTH_PREFIX_H

#include "baton_bytes.h"
#include "common/wire/protocol.h"

enum {
    BT_LENGTH_PREFIX_BYTES = 2,
    BT_PREFIXED_PACKET_MAX_BYTES = BT_LENGTH_PREFIX_BYTES + BT_PACKET_MAX_BYTES
};

/* `packet` may be modified in place, and is valid until the callback returns. */
typedef void bt_packet_fn(void *context, uint8_t *packet, size_t size);

/* Holds a partially received packet. Zero-initialize it. */
typedef struct bt_length_prefix_reader {
    size_t size;
    uint8_t bytes[BT_PREFIXED_PACKET_MAX_BYTES];
} bt_length_prefix_reader;

void bt_length_prefix_write(baton_writer *w, const uint8_t *packet, size_t size);
/* Calls `deliver` for each packet that `bytes` completes. Returns false if a length is out of
 * range; the caller must then close the stream. */
bool bt_length_prefix_read(bt_length_prefix_reader *reader, bt_span bytes, bt_packet_fn *deliver,
                           void *context);

#endif
