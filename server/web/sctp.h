/* The passive end of an SCTP association (RFC 9260, RFC 3758) that carries one unreliable,
 * unordered data channel. Pure: it has no socket, clock or allocation. */
#ifndef BT_SCTP_H
#define BT_SCTP_H

#include "common/wire/length_prefix.h"
#include "server/web/crc32.h"

enum {
    /* With the 37 bytes of a DTLS record, the last multiple of 4 within BT_PACKET_MAX_BYTES. */
    BT_SCTP_PACKET_MAX_BYTES = 1192,
    BT_SCTP_SACK_PACKET_BYTES = 28, /* a packet with only a SACK that has no gaps */
    BT_SCTP_MAX_FRAGMENTS = 4       /* of one received message */
};

typedef enum bt_sctp_state {
    BT_SCTP_LISTENING,
    BT_SCTP_INIT_RECEIVED,
    BT_SCTP_ESTABLISHED,
    BT_SCTP_CLOSED /* by the peer */
} bt_sctp_state;

typedef struct bt_sctp_callbacks {
    void *context;
    void (*send_packet)(void *context, bt_span packet);
    bt_packet_fn *on_message; /* may call bt_sctp_send_message */
} bt_sctp_callbacks;

typedef struct bt_sctp_fragment {
    uint32_t tsn;
    uint16_t size; /* 0 if the entry is free */
    uint8_t flags;
    uint8_t data[BT_PACKET_MAX_BYTES];
} bt_sctp_fragment;

/* Callers may read `state` and `is_ack_pending`. A TSN is a chunk's sequence number. */
typedef struct bt_sctp {
    bt_sctp_callbacks callbacks;
    const bt_crc32_table *crc_table;
    bt_sctp_state state;
    uint32_t local_tag, remote_tag;
    uint32_t next_tsn, highest_received_tsn;
    uint32_t forward_tsn; /* the peer may stop waiting for chunks up to this one */
    bool is_forward_pending, is_ack_pending;
    size_t unacked_bytes;
    bt_sctp_fragment fragments[BT_SCTP_MAX_FRAGMENTS]; /* by TSN */
} bt_sctp;

/* `crc_table` is for BT_CRC32_CASTAGNOLI, and must outlive `sctp`. `local_tag` must not be 0, and
 * is also the first TSN. */
void bt_sctp_init(bt_sctp *sctp, const bt_crc32_table *crc_table, uint32_t local_tag,
                  const bt_sctp_callbacks *callbacks);
void bt_sctp_receive(bt_sctp *sctp, bt_span packet);
/* Sends `message` once, with any pending ack. It is dropped unless the state is ESTABLISHED. */
void bt_sctp_send_message(bt_sctp *sctp, bt_span message);
/* Sends any pending ack in a packet of its own. */
void bt_sctp_send_ack(bt_sctp *sctp);

#endif
