/* Packet counters, AEAD and the sliding replay window. */
#include "common/netchan/packet_protection.h"

#include "common/crypto/cipher.h"

#include <string.h>

#define REKEY_COUNTER 0xF0000000U
enum { LOSS_WINDOW_PACKETS = 512 };

size_t bt_packet_protection_seal(bt_packet_protection *protection, bool low_priority,
                                 uint8_t *packet, size_t body_size) {
    if (protection->next_out == UINT32_MAX) return 0;
    const bt_packet_type client_type = low_priority ? BT_PACKET_LOW_PRIORITY_DATA : BT_PACKET_DATA;
    const bt_packet header = {
        .type = protection->endpoint == BT_ENDPOINT_RELAY ? BT_PACKET_RELAY_DATA : client_type,
        .session_id = protection->session_id,
        .counter = protection->next_out++};
    const size_t header_size = bt_packet_write(&header, packet);
    bt_cipher_seal(protection->keys.send, header.counter, (bt_span){packet, header_size},
                   packet + header_size, body_size);
    return header_size + body_size + BT_TAG_BYTES;
}

static bool is_replay(const bt_packet_protection *protection, uint32_t counter) {
    if (counter >= protection->next_in) return counter == UINT32_MAX;
    return protection->next_in - counter > BT_REPLAY_WINDOW_PACKETS ||
           bt_bitset_test(protection->replay_window, counter % BT_REPLAY_WINDOW_PACKETS);
}

static void slide_window(bt_packet_protection *protection, uint32_t counter) {
    uint32_t steps = counter + 1 - protection->next_in;
    if (steps > BT_REPLAY_WINDOW_PACKETS) steps = BT_REPLAY_WINDOW_PACKETS;
    for (uint32_t i = 0; i < steps; i++)
        bt_bitset_assign(protection->replay_window, (counter - i) % BT_REPLAY_WINDOW_PACKETS,
                         false);
    protection->next_in = counter + 1;
    if (protection->expected_count > LOSS_WINDOW_PACKETS) {
        protection->expected_count /= 2;
        protection->received_count /= 2;
    }
    protection->expected_count += steps;
}

/* Returns the lowest counter with these low bits that is not older than the replay window. */
static uint32_t expand_counter(const bt_packet_protection *protection, uint32_t low_bits) {
    const uint32_t oldest =
        protection->next_in - (uint32_t)bt_min_u64(protection->next_in, BT_REPLAY_WINDOW_PACKETS);
    return oldest + ((low_bits - oldest) & BT_RELAY_COUNTER_MASK);
}

bt_open_result bt_packet_protection_open(bt_packet_protection *protection, const bt_packet *header,
                                         uint8_t *packet, size_t size, bt_span *body) {
    const bool is_from_relay = header->type == BT_PACKET_RELAY_DATA;
    const size_t header_size = is_from_relay ? BT_RELAY_DATA_HEADER_BYTES : BT_DATA_HEADER_BYTES;
    const uint32_t counter =
        is_from_relay ? expand_counter(protection, header->counter) : header->counter;
    if (is_replay(protection, counter)) return BT_OPEN_REPLAYED;
    uint8_t *text = packet + header_size;
    *body = (bt_span){text, size - header_size - BT_TAG_BYTES};
    if (!bt_cipher_open(protection->keys.receive, counter, (bt_span){packet, header_size}, text,
                        body->size))
        return BT_OPEN_FORGED;

    const bool is_newest = counter >= protection->next_in;
    if (is_newest) slide_window(protection, counter);
    bt_bitset_assign(protection->replay_window, counter % BT_REPLAY_WINDOW_PACKETS, true);
    if (protection->received_count < protection->expected_count) protection->received_count++;
    return is_newest ? BT_OPEN_NEWEST : BT_OPEN_REORDERED;
}

bool bt_packet_protection_needs_rekey(const bt_packet_protection *protection) {
    return protection->next_out >= REKEY_COUNTER || protection->next_in >= REKEY_COUNTER;
}

float bt_packet_protection_get_loss(const bt_packet_protection *protection) {
    return protection->expected_count
               ? 1 - (float)protection->received_count / (float)protection->expected_count
               : 0;
}
