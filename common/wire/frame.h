/* The frames in a data packet's body. All are unreliable: each sender does its own retransmission.
 */
#ifndef BT_FRAME_H
#define BT_FRAME_H

#include "baton_bytes.h"
#include "common/wire/member_mask.h"

typedef enum bt_frame_type {
    BT_FRAME_ACK = 1,
    BT_FRAME_MASTER_ACK = 2,
    BT_FRAME_STATE = 3,
    BT_FRAME_INPUT_REPORT = 4,
    BT_FRAME_INPUT_ACK = 5,
    BT_FRAME_STREAM = 6,
    BT_FRAME_STREAM_ACK = 7,
    BT_FRAME_PING = 8,
    BT_FRAME_PONG = 9,
    BT_FRAME_PATH_CHALLENGE = 10,
    BT_FRAME_PATH_RESPONSE = 11,
    BT_FRAME_PEER_PACKET = 12,
    BT_FRAME_PEER_ACK = 13,
    BT_FRAME_SIZE_REPORT = 14,
    BT_FRAME_FRAGMENT = 15,
    BT_FRAME_TIMESTAMP = 16,
    BT_FRAME_FEEDBACK = 17,
    BT_FRAME_LATENCIES = 18,
    BT_FRAME_TYPES
} bt_frame_type;

/* What a receiver of states reports beside its received tick. */
typedef struct bt_state_report {
    uint32_t
        older_ticks; /* bit i, up to 30, is set if it has the tick i + 1 before the received tick */
    bool is_stalled; /* a delta's baseline was missing, or states are overdue */
} bt_state_report;

/* Member to relay: state acknowledgement and keepalive. */
typedef struct bt_ack_frame {
    uint8_t generation;
    uint32_t received_tick;   /* newest state; cumulative in a synchronised room */
    uint8_t unconsumed_ticks; /* received states that a synchronised game has not consumed */
    uint32_t idle_ms;         /* since the game last polled */
    bool requests_response;
    bool is_interrupted; /* nothing has arrived on this session for BT_INTERRUPTION_TIMEOUT_US */
    bool is_leaving;     /* idle_ms is the maximum, although the game polls */
    bt_state_report states;
} bt_ack_frame;

enum { BT_IDLE_UNIT_MS = 4, BT_IDLE_MAX = 254, BT_IDLE_UNKNOWN = 255 };

/* Relay to master: state acknowledgement, lockstep progress and each slot's idle time. */
typedef struct bt_master_ack_frame {
    uint8_t generation;
    uint32_t received_tick;
    uint8_t unconsumed_ticks;     /* of the slowest player in a synchronised room */
    uint16_t slowest_slots;       /* bit mask of the slots that are that far behind */
    uint8_t idle_times[BT_SLOTS]; /* in BT_IDLE_UNIT_MS, or BT_IDLE_UNKNOWN */
    bt_state_report states;
} bt_master_ack_frame;

enum { BT_MAX_BASELINE_DISTANCE_TICKS = 63 };

/* Encodes the last input tick of a predicting player that was applied to a state. 0 means none. */
#define BT_LAST_INPUT_TICK(input_tick) ((uint16_t)(0x8000U | (input_tick)))

typedef struct bt_state_frame {
    uint8_t generation;
    uint8_t baseline_distance;     /* in ticks; 0 if `data` is a full state */
    uint32_t tick;                 /* a delta frame encodes only the low 16 bits */
    uint32_t last_known_player_id; /* to the relay: the newest player that the master processed */
    uint8_t last_input_tick_count;
    uint16_t last_input_ticks[BT_SLOTS]; /* to the relay: all slots; from it: the receiver's */
    bt_span data;
    bt_span private_data; /* changes to the private blocks that the receiver may read */
} bt_state_frame;

/* One player's input report. `sequence` is per hop, and only the master decodes `data`. */
typedef struct bt_input_report_frame {
    uint32_t sequence;
    bool urgent;
    uint8_t slot; /* set by the relay, as is `incarnation` */
    uint32_t incarnation;
    bt_span data;
} bt_input_report_frame;

/* What became of a player's key events at one master. Those up to received_sequence that are
 * neither queued nor applied were dropped. */
typedef struct bt_input_progress {
    uint32_t epoch;             /* of that master; 0 if it has not read a report yet */
    uint32_t received_sequence; /* of the newest event that it has received or skipped */
    uint32_t queued_count;      /* events that wait for a tick */
    uint32_t applied_count;     /* events that its game has consumed in this epoch */
} bt_input_progress;

typedef struct bt_input_ack_frame {
    uint8_t slot;
    uint32_t sequence; /* of the newest report on this hop */
    bt_input_progress progress;
} bt_input_ack_frame;

typedef struct bt_stream_frame {
    uint32_t offset;
    bt_span data;
} bt_stream_frame;

enum { BT_STREAM_ACK_MAX_RANGES = 8 };

/* Bytes received after a gap, relative to the acknowledged offset. `end` is exclusive. */
typedef struct bt_stream_range {
    uint16_t start, end;
} bt_stream_range;

typedef struct bt_stream_ack_frame {
    uint32_t offset;
    uint8_t range_count;
    bt_stream_range ranges[BT_STREAM_ACK_MAX_RANGES]; /* ascending, each after a gap */
} bt_stream_ack_frame;

typedef struct bt_ping_frame {
    uint32_t timestamp_us;
    uint32_t ack_delay_us, master_delay_us; /* PONG only */
} bt_ping_frame;

typedef struct bt_peer_packet_frame {
    uint8_t member_index; /* from the relay: the sender's */
    uint32_t incarnation; /* from the relay: the sender's; to it: the newest known */
    bt_member_mask to;    /* to the relay: the recipients */
    bt_span data;
    bool is_unreliable; /* to the relay: it may drop the frame for a congested recipient */
} bt_peer_packet_frame;

/* Path MTU detection: see common/netchan/path_mtu.h. */
typedef struct bt_size_report_frame {
    uint16_t received_bytes; /* the largest recent packet, or 0 */
    bool requests_response, is_response;
    bool is_lowered;        /* the sender limits its packets to BT_PACKET_MIN_BYTES */
    bool is_exclusive;      /* the sender's only large packets are probes */
    bool answers_exclusive; /* the request had is_exclusive */
} bt_size_report_frame;

/* Part of a frame that exceeds a packet. */
typedef struct bt_fragment_frame {
    uint32_t id; /* rises with each frame that is split */
    uint16_t frame_size;
    uint8_t count, index; /* an index of `count` or more is a parity fragment */
    bt_span data;
} bt_fragment_frame;

/* Precedes some states, so that the receiver can measure queueing delay. */
typedef struct bt_timestamp_frame {
    uint16_t time_ms;
    uint8_t reduction_number; /* of the feedback that the sender applies, or 0 */
} bt_timestamp_frame;

/* From a receiver of states or fragments whose path is congested or lossy. */
typedef struct bt_feedback_frame {
    uint32_t max_bytes_per_s; /* 0 for no limit */
    uint32_t loss_permille;
    uint8_t reduction_number;
    bool limits_peer_packets; /* limiting states alone did not drain the queue */
} bt_feedback_frame;

/* Relay to member: each slot's round trip to the master, or 0. */
typedef struct bt_latencies_frame {
    uint16_t round_trips_ms[BT_SLOTS];
} bt_latencies_frame;

typedef struct bt_frame {
    bt_frame_type type;
    union {
        bt_ack_frame ack;
        bt_master_ack_frame master_ack;
        bt_state_frame state;
        bt_input_report_frame input_report;
        bt_input_ack_frame input_ack;
        bt_stream_frame stream;
        bt_stream_ack_frame stream_ack;
        bt_ping_frame ping;
        uint64_t challenge;
        bt_peer_packet_frame peer_packet;
        bt_fragment_frame fragment;
        bt_timestamp_frame timestamp;
        bt_feedback_frame feedback;
        bt_latencies_frame latencies;
        bt_size_report_frame size_report;
    };
} bt_frame;

/* Returns false, leaving `w` unchanged, if `frame` does not fit. */
bool bt_frame_write(baton_writer *w, const bt_frame *frame);
/* Removes the length of the frame that starts at `last_frame` and ends `w`. No frame may follow. */
void bt_frame_mark_last(baton_writer *w, uint8_t *last_frame);
/* Fills the rest of `w` with a last frame that a reader skips. */
void bt_frame_write_padding(baton_writer *w);
/* Skips unknown frame types. Returns false at the end of `r`, or with r->failed set if a frame is
 * malformed. */
bool bt_frame_read(baton_reader *r, bt_frame *frame);

#endif
