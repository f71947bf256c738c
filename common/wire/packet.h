/* Packet types and their unencrypted headers. */
#ifndef BT_PACKET_H
#define BT_PACKET_H

#include "baton_result.h"
#include "common/crypto/noise.h"
#include "common/wire/protocol.h"

enum {
    BT_HANDSHAKE_INIT_BYTES = 128,  /* padded, to prevent amplification */
    BT_ECHO_BYTES = 8,              /* prefix of the ephemeral key; prevents off-path spoofing */
    BT_RELAY_COUNTER_MASK = 0x7FFF, /* the counter bits in a RELAY_DATA header */
    BT_HANDSHAKE_PAYLOAD_BYTES = 4,
    BT_HANDSHAKE_REPLY_BYTES = BT_NOISE_REPLY_OVERHEAD_BYTES + BT_HANDSHAKE_PAYLOAD_BYTES
};

/* A packet's first byte is never 0 or 20 to 63, which STUN and DTLS use on the same port. */
typedef enum bt_packet_type {
    BT_PACKET_HANDSHAKE_INIT = 1,
    BT_PACKET_COOKIE_REPLY = 2,
    BT_PACKET_HANDSHAKE_RESPONSE = 3,
    BT_PACKET_DATA = 4,
    BT_PACKET_LOW_PRIORITY_DATA = 5, /* the relay may delay reading it by one tick */
    BT_PACKET_HANDSHAKE_REJECT = 6,
    BT_PACKET_UNKNOWN_SESSION = 7, /* unauthenticated; triggers a new handshake */
    BT_PACKET_RELAY_DATA = 0x80    /* the low 7 bits belong to the counter */
} bt_packet_type;

typedef struct bt_packet {
    bt_packet_type type;
    uint8_t version; /* HANDSHAKE_INIT */
    const uint8_t
        *ephemeral;        /* HANDSHAKE_INIT; BT_ECHO_BYTES in COOKIE_REPLY and HANDSHAKE_REJECT */
    const uint8_t *cookie; /* HANDSHAKE_INIT, COOKIE_REPLY */
    const uint8_t *reply;  /* HANDSHAKE_RESPONSE */
    baton_result reason;   /* HANDSHAKE_REJECT */
    uint32_t session_id;   /* DATA, UNKNOWN_SESSION */
    uint32_t counter;      /* DATA, RELAY_DATA */
} bt_packet;

/* `out` must hold BT_HANDSHAKE_INIT_BYTES. For a data packet, writes only the header. Returns the
 * size written. */
size_t bt_packet_write(const bt_packet *packet, uint8_t *out);
bool bt_packet_read(const uint8_t *data, size_t size, bt_packet *packet);

/* Returns the first Noise message of a HANDSHAKE_INIT with this ephemeral key. */
bt_noise_first_message bt_packet_get_first_message(const uint8_t ephemeral[BT_KEY_BYTES]);

#endif
