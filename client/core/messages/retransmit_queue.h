/* One recipient's unacknowledged segments, with loss detection and congestion state. */
#ifndef BT_RETRANSMIT_QUEUE_H
#define BT_RETRANSMIT_QUEUE_H

#include "client/core/messages/congestion.h"
#include "client/core/messages/event_queue.h"
#include "client/core/messages/segment.h"

typedef enum bt_segment_state {
    BT_SEGMENT_UNSENT,
    BT_SEGMENT_IN_FLIGHT,
    BT_SEGMENT_LOST,
    BT_SEGMENT_ACKED
} bt_segment_state;

typedef struct bt_sent_segment {
    bt_segment *segment;
    uint32_t fence;
    uint32_t timestamp, sent_bytes; /* timestamp and congestion.sent_bytes when last sent */
    uint8_t state;                  /* a bt_segment_state */
    uint8_t redundant_copies;       /* still to send without waiting for loss detection */
    bool is_fenced;
} bt_sent_segment;

/* Segments in [base, next) have been sent, and those in [next, end) have not. */
typedef struct bt_send_lane {
    bt_sent_segment *ring;
    uint32_t capacity; /* a power of two */
    uint32_t base, next, end;
    uint32_t first_lost;      /* no earlier segment is lost */
    uint32_t acked_timestamp; /* latest timestamp echoed by an ack */
    bt_time loss_check_time, probe_time;
    unsigned probe_count; /* since the last ack */
    bool is_blocked;      /* by ACK_WAITING or ACK_FULL */
} bt_send_lane;

typedef struct bt_retransmit_queue {
    unsigned member_index;
    uint32_t segment_count;
    uint32_t reset_count; /* times abandoned */
    baton_result reset_reason;
    bool is_init_acked; /* the INIT for `reset_count` is acknowledged */
    uint32_t initial_sequences[BT_LANES];
    bt_time next_init_time, last_progress_time;
    bt_time max_timeout_us; /* of a retransmission, or BT_NEVER */
    bt_queued_event *undelivered;
    bool last_was_broadcast[BATON_CHANNELS];
    uint32_t receive_window; /* from the last ack */
    unsigned lane_index;     /* round-robin position */
    bt_congestion congestion;
    bt_send_lane lanes[BT_LANES];
} bt_retransmit_queue;

static inline bt_sent_segment *bt_send_lane_get_entry(const bt_send_lane *lane, uint32_t sequence) {
    return &lane->ring[sequence & (lane->capacity - 1)];
}

/* After a reset, segments wait for INIT_ACK: otherwise a delayed old segment could be consumed
 * after a new one. */
static inline bool bt_retransmit_queue_can_send(const bt_retransmit_queue *queue) {
    return queue->is_init_acked || queue->reset_count == 0;
}

/* False while the recipient may lack a segment, or the report of a reset. */
static inline bool bt_retransmit_queue_is_fully_acked(const bt_retransmit_queue *queue) {
    return queue->segment_count == 0 && bt_retransmit_queue_can_send(queue);
}

/* Returns NULL if out of memory. */
bt_retransmit_queue *bt_retransmit_queue_new(unsigned member_index,
                                             const uint32_t initial_sequences[BT_LANES],
                                             bt_time now);
void bt_retransmit_queue_free(bt_retransmit_queue *queue);
/* Allocates `undelivered`, which must exist while segments are queued. False if out of memory. */
bool bt_retransmit_queue_reserve_event(bt_retransmit_queue *queue,
                                       const bt_messages_roster *roster);
/* Drops all segments, and reports UNDELIVERED with the id of the first message affected. */
void bt_retransmit_queue_abandon(bt_retransmit_queue *queue, bt_event_queue *events,
                                 baton_result reason);
/* Resets an empty queue, so that its next INIT makes the recipient report MISSED. */
void bt_retransmit_queue_announce_loss(bt_retransmit_queue *queue, baton_result reason);

/* The segment in which the channel's last message ends, if it is on `lane` and unsent;
 * else NULL. */
bt_segment *bt_retransmit_queue_get_open_segment(const bt_retransmit_queue *queue, unsigned lane);
/* Whether the next segment on `lane` could overtake one on the paired lane. */
bool bt_retransmit_queue_needs_fence(const bt_retransmit_queue *queue, unsigned lane);
bool bt_retransmit_queue_has_capacity(const bt_retransmit_queue *queue, unsigned lane,
                                      uint32_t segment_count);
/* After success, `segment_count` pushes on `lane` cannot fail. */
bool bt_retransmit_queue_reserve_capacity(bt_retransmit_queue *queue, unsigned lane,
                                          uint32_t segment_count);
void bt_retransmit_queue_push(bt_retransmit_queue *queue, unsigned lane, bt_segment *segment,
                              bt_time now);

/* Whether the segment must carry its fence, and therefore cannot be shared with
 * other recipients. */
bool bt_retransmit_queue_is_fenced(const bt_retransmit_queue *queue, unsigned lane,
                                   uint32_t sequence);
/* Whether the segment is fenced behind one that has not been sent. */
bool bt_retransmit_queue_is_behind_unsent(const bt_retransmit_queue *queue, unsigned lane,
                                          uint32_t sequence);
/* The sequence of the lane's first lost segment, or else its `next`. */
uint32_t bt_retransmit_queue_find_next_sequence(bt_retransmit_queue *queue, unsigned lane,
                                                bt_time now);
/* Returns the INIT packet, and sets `next_init_time` for its retransmission. */
bt_peer_packet bt_retransmit_queue_make_init(bt_retransmit_queue *queue, bt_time now);
void bt_retransmit_queue_limit_timeouts(bt_retransmit_queue *queue, bt_time max_timeout_us,
                                        bt_time now);
void bt_retransmit_queue_count_probe(bt_retransmit_queue *queue, unsigned lane);
/* Moves the round-robin position past `served_lane`. */
void bt_retransmit_queue_rotate_lanes(bt_retransmit_queue *queue, unsigned served_lane);
void bt_retransmit_queue_mark_sent(bt_retransmit_queue *queue, const bt_peer_packet *peer_packet,
                                   bt_time now);
void bt_retransmit_queue_handle_ack(bt_retransmit_queue *queue, const bt_peer_packet *ack,
                                    bt_time now);

#endif
