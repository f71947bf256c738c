/* Splits a frame that exceeds a packet into fragments, and reassembles them. */
#ifndef BT_FRAGMENTATION_H
#define BT_FRAGMENTATION_H

#include "common/wire/frame.h"

/* Returns the fields that all fragments of an encoded frame share. Each fragment will have at most
 * `max_data_bytes`. `count` is 0 if that takes more than BT_FRAGMENTS_MAX. */
bt_fragment_frame bt_fragment_split(uint32_t id, size_t frame_size, size_t max_data_bytes);
/* Parity fragments have the indexes that follow the data fragments'. */
size_t bt_fragment_get_parity_count(const bt_fragment_frame *fragment);
/* Returns the data for fragment->index. It points into `encoded` or, for parity, into `buffer`. */
bt_span bt_fragment_get_data(const bt_fragment_frame *fragment, const uint8_t *encoded,
                             uint8_t buffer[BT_PACKET_MAX_BYTES]);

enum { BT_REASSEMBLY_FRAMES = 4 }; /* in progress at once, since packets may be reordered */

/* A zeroed struct is empty, and holds no memory until the first fragment. */
typedef struct bt_reassembly {
    uint8_t *buffers;
    uint32_t buffer_bytes; /* of each */
    struct bt_partial_frame {
        uint64_t received_mask; /* by fragment index; all ones once the frame is complete */
        uint32_t id;
        uint16_t frame_size;
        uint8_t count;
    } frames[BT_REASSEMBLY_FRAMES];
} bt_reassembly;

void bt_reassembly_clear(bt_reassembly *reassembly);
/* Returns the encoded frame if `fragment` completes it, else an empty span. It is valid until a
 * fragment of another frame takes its buffer. `max_frame_bytes` must be the same in each call. */
bt_span bt_reassembly_add_fragment(bt_reassembly *reassembly, const bt_fragment_frame *fragment,
                                   size_t max_frame_bytes);

#endif
