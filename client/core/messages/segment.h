/* The unit of retransmission: several short messages, or part of a long one. */
#ifndef BT_SEGMENT_H
#define BT_SEGMENT_H

#include "client/core/messages/peer_packet.h"

/* Shared by the retransmit queues of all its recipients. */
typedef struct bt_segment {
    struct bt_segment *next; /* valid only until the segment is queued */
    uint32_t first_message_id;
    uint16_t size;
    uint8_t reference_count;
    bool was_sent; /* `data` is immutable once set */
    uint8_t data[BT_SEGMENT_BYTES];
} bt_segment;

/* Returns `count` empty, unreferenced segments linked by `next`, or NULL if out of memory. */
bt_segment *bt_segment_new_list(uint32_t count, uint32_t message_id);
/* Appends as much of `bytes` as fits, and advances `bytes` past it. */
void bt_segment_append(bt_segment *segment, bt_span *bytes);
void bt_segment_mark_sent(bt_segment *segment);
void bt_segment_retain(bt_segment *segment);
/* Frees the segment with its last reference. */
void bt_segment_release(bt_segment *segment);

#endif
