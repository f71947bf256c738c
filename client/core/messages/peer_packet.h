/* Codecs for peer packets and message headers, as specified in docs/protocol-messages.md. */
#ifndef BT_PEER_PACKET_H
#define BT_PEER_PACKET_H

#include "client/core/messages/messages.h"

enum {
    /* Each channel has two lanes: even for unicast, odd for broadcast. */
    BT_LANES = 2 * BATON_CHANNELS,
    BT_SEGMENT_BYTES = BT_PEER_PACKET_MAX_BYTES - 13, /* minus kind, sequence, timestamp, fence */
    BT_WINDOW_SEGMENTS = 880,
    BT_QUEUE_SEGMENTS = 4096, /* per recipient: over four messages of BATON_MAX_MESSAGE */
    BT_MESSAGE_HEADER_MAX_BYTES = 26
};

static inline unsigned bt_lane_from_channel(int channel, bool is_broadcast) {
    return 2 * (unsigned)channel + is_broadcast;
}

static inline bool bt_lane_is_broadcast(unsigned lane) {
    return (lane & 1) != 0;
}

static inline unsigned bt_lane_get_paired(unsigned lane) {
    return lane ^ 1;
}

/* Approximate wire size of a segment of `size` bytes, including all headers. */
static inline uint32_t bt_segment_get_cost(size_t size) {
    return (uint32_t)size + 72;
}

typedef enum bt_peer_packet_kind {
    BT_PEER_PACKET_SEGMENT,
    BT_PEER_PACKET_FENCED_SEGMENT,
    BT_PEER_PACKET_UNRELIABLE,
    BT_PEER_PACKET_INIT,
    BT_PEER_PACKET_INIT_ACK,
    BT_PEER_PACKET_ACK,
    BT_PEER_PACKET_ACK_WAITING, /* lane blocked: its next message waits for memory */
    BT_PEER_PACKET_ACK_FULL     /* lane blocked: the event queue is full */
} bt_peer_packet_kind;

typedef struct bt_peer_packet {
    bt_peer_packet_kind kind;
    unsigned lane;
    uint32_t sequence;       /* ack: the lane's base; INIT and INIT_ACK: reset_count */
    uint32_t timestamp;      /* low 32 bits of the segment sender's clock; an ack echoes it */
    uint32_t fence;          /* the paired lane's segments before this sequence come first */
    uint32_t delay;          /* ack: mean of arrival time - timestamp; 0 if no segment arrived */
    uint32_t cost;           /* ack: cost of all segments received, duplicates included */
    uint32_t receive_window; /* ack: segments that can be buffered from `sequence` on */
    uint32_t initial_sequences[BT_LANES];
    uint32_t reset_reason;  /* INIT: the baton_result of the last reset */
    uint32_t segment_count; /* INIT: in the sender's retransmit queue */
    bt_span payload; /* a segment, a message, or an ack's bit per segment from `sequence` on */
} bt_peer_packet;

/* Leaves out->to empty. */
void bt_peer_packet_write(bt_outgoing_peer_packet *out, bt_peer_packet peer_packet);
bool bt_peer_packet_read(bt_span bytes, bool is_ack, bt_peer_packet *peer_packet);

/* Precedes each message body. */
typedef struct bt_message_header {
    uint16_t type;
    uint32_t tick, size;
    uint64_t object;
    uint32_t correlation_id; /* nonzero in a request and in its reply */
    bool is_reply;
} bt_message_header;

void bt_message_header_write(baton_writer *w, const bt_message_header *header);
bool bt_message_header_read(baton_reader *r, bt_message_header *header);

#endif
