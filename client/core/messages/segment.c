/* Allocates, fills and reference-counts segments. */
#include "client/core/messages/segment.h"

#include <stdlib.h>

bt_segment *bt_segment_new_list(uint32_t count, uint32_t message_id) {
    bt_segment *first = NULL;
    for (bt_segment **link = &first; count > 0; count--, link = &(*link)->next) {
        *link = malloc(sizeof **link);
        if (!*link) break;
        memset(*link, 0, offsetof(bt_segment, data));
        (*link)->first_message_id = message_id;
    }
    for (bt_segment *next; count > 0 && first; first = next) {
        next = first->next;
        free(first);
    }
    return first;
}

void bt_segment_append(bt_segment *segment, bt_span *bytes) {
    const size_t free_bytes = BT_SEGMENT_BYTES - (size_t)segment->size;
    const size_t size = bytes->size < free_bytes ? bytes->size : free_bytes;
    if (size == 0) return;
    memcpy(segment->data + segment->size, bytes->data, size);
    segment->size = (uint16_t)(segment->size + size);
    *bytes = (bt_span){bytes->data + size, bytes->size - size};
}

void bt_segment_mark_sent(bt_segment *segment) {
    segment->was_sent = true;
}

void bt_segment_retain(bt_segment *segment) {
    segment->reference_count++;
}

void bt_segment_release(bt_segment *segment) {
    if (--segment->reference_count == 0) free(segment);
}
