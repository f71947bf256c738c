/* Coalesces frames into as few data packets as possible, then encrypts and sends them. */
#ifndef BT_PACKET_BUILDER_H
#define BT_PACKET_BUILDER_H

#include "common/netchan/netchan.h"

/* A stack object for one burst of frames. After bt_packet_builder_begin, the caller may set
 * `trace`, `master_delay_us` and `low_priority`. */
typedef struct bt_packet_builder {
    bt_netchan *netchan;
    bt_time now;
    void (*send)(void *context, const uint8_t *packet, size_t size);
    void (*trace)(void *context, const bt_frame *frame); /* called for each frame added, or NULL */
    void *context;
    uint32_t master_delay_us; /* reported in a pong */
    bool low_priority;        /* send the current packet as BT_PACKET_LOW_PRIORITY_DATA */
    bool has_frames;          /* a frame was added since bt_packet_builder_begin */
    baton_writer body;
    uint8_t *last_frame; /* in `body`, or NULL */
    uint8_t packet[BT_PACKET_MAX_BYTES];
} bt_packet_builder;

/* `max_packet_bytes` is the path's limit. It is clamped to the netchan's, and must be at
 * least BT_HANDSHAKE_INIT_BYTES. */
void bt_packet_builder_begin(bt_packet_builder *builder, bt_netchan *netchan,
                             size_t max_packet_bytes,
                             void (*send)(void *context, const uint8_t *packet, size_t size),
                             void *context, bt_time now);
/* Sends the current packet first if `frame` does not fit in it. Splits a frame that does not fit
 * in an empty packet into fragments. */
void bt_packet_builder_add(bt_packet_builder *builder, const bt_frame *frame);
/* As bt_packet_builder_add, for a state frame that bt_netchan_get_state_deadline allows. */
void bt_packet_builder_add_state(bt_packet_builder *builder, const bt_frame *frame);
/* As bt_packet_builder_add, for a PEER_PACKET or PEER_ACK. Congestion control may drop the former.
 */
void bt_packet_builder_add_peer_frame(bt_packet_builder *builder, const bt_frame *frame);
/* Adds `frame` only if it fits in the current packet, and returns whether it did. */
bool bt_packet_builder_try_add(bt_packet_builder *builder, const bt_frame *frame);
/* Adds the control stream's frames that are due. */
void bt_packet_builder_add_stream(bt_packet_builder *builder);
/* Sends the current packet unless it is empty, with a ping or pong if one is due and fits. Then
 * sends any MTU probe that is due. */
void bt_packet_builder_end(bt_packet_builder *builder);
/* Sends the current packet, even if it is empty, without a ping or pong. */
void bt_packet_builder_send(bt_packet_builder *builder);

#endif
