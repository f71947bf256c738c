/* Encrypts and decrypts a session's data packets, and rejects replays. */
#ifndef BT_PACKET_PROTECTION_H
#define BT_PACKET_PROTECTION_H

#include "common/wire/packet.h"

enum { BT_REPLAY_WINDOW_PACKETS = 512 };

typedef enum bt_endpoint { BT_ENDPOINT_CLIENT, BT_ENDPOINT_RELAY } bt_endpoint;

typedef struct bt_packet_protection {
    bt_endpoint endpoint;
    uint32_t session_id;
    uint32_t next_out, next_in; /* next counter to send; highest counter received + 1 */
    uint32_t expected_count,
        received_count; /* exponentially decayed packet counts, for the loss rate */
    bt_noise_keys keys;
    uint8_t replay_window[BT_REPLAY_WINDOW_PACKETS / 8];
} bt_packet_protection;

typedef enum bt_open_result {
    BT_OPEN_NEWEST,
    BT_OPEN_REORDERED,
    BT_OPEN_REPLAYED,
    BT_OPEN_FORGED
} bt_open_result;

/* Of the packets that this endpoint sends. */
static inline size_t bt_packet_protection_get_header_size(const bt_packet_protection *protection) {
    return protection->endpoint == BT_ENDPOINT_RELAY ? BT_RELAY_DATA_HEADER_BYTES
                                                     : BT_DATA_HEADER_BYTES;
}

/* Encrypts the body, which starts at the header size, and writes the header and tag. Returns the
 * packet size, or 0 if the counter is exhausted. */
size_t bt_packet_protection_seal(bt_packet_protection *protection, bool low_priority,
                                 uint8_t *packet, size_t body_size);
/* Decrypts in place. `header` is bt_packet_read's result for `packet`. BT_OPEN_FORGED leaves the
 * body zeroed. */
bt_open_result bt_packet_protection_open(bt_packet_protection *protection, const bt_packet *header,
                                         uint8_t *packet, size_t size, bt_span *body);
/* True when either counter is close to exhaustion. */
bool bt_packet_protection_needs_rekey(const bt_packet_protection *protection);
float bt_packet_protection_get_loss(const bt_packet_protection *protection);

#endif
