/* The Noise handshake, packet encryption, the replay window and the packet size limit. */
#include "common/crypto/cipher.h"
#include "common/netchan/packet_builder.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <jansson.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

typedef struct blob {
    uint8_t data[256];
    size_t size;
} blob;

static blob read_hex_field(const json_t *object, const char *key) {
    const char *hex = json_string_value(json_object_get(object, key));
    blob value;
    ck_assert_ptr_nonnull(hex);
    ck_assert_int_eq(
        sodium_hex2bin(value.data, sizeof value.data, hex, strlen(hex), NULL, &value.size, NULL),
        0);
    return value;
}

static bt_key_pair read_key_pair(const json_t *vector, const char *key) {
    bt_key_pair pair;
    const blob secret = read_hex_field(vector, key);
    bt_key_pair_from_secret(&pair, secret.data);
    return pair;
}

static void check_transport(const json_t *messages, const bt_noise_keys session_keys[2]) {
    ck_assert_uint_gt(json_array_size(messages), 2);
    for (size_t i = 2; i < json_array_size(messages); i++) {
        const blob payload = read_hex_field(json_array_get(messages, i), "payload");
        const blob expected = read_hex_field(json_array_get(messages, i), "ciphertext");
        const uint32_t counter = (uint32_t)(i / 2 - 1);
        blob text = payload;
        bt_cipher_seal(session_keys[i % 2].send, counter, (bt_span){0}, text.data, text.size);
        ck_assert_mem_eq(text.data, expected.data, expected.size);
        ck_assert(bt_cipher_open(session_keys[1 - i % 2].receive, counter, (bt_span){0}, text.data,
                                 text.size));
        ck_assert_mem_eq(text.data, payload.data, payload.size);
    }
}

/* The Cacophony project's NX vector is not distributed with Baton, so this test runs only if
 * BATON_NOISE_VECTOR is its path. */
START_TEST(noise_handshake_matches_public_vector) {
    json_t *vector = json_load_file(getenv("BATON_NOISE_VECTOR"), 0, NULL);
    ck_assert_msg(vector, "cannot read BATON_NOISE_VECTOR");
    const json_t *messages = json_object_get(vector, "messages");
    const bt_key_pair initiator_ephemeral = read_key_pair(vector, "init_ephemeral");
    const bt_key_pair identity = read_key_pair(vector, "resp_static");
    const bt_key_pair responder_ephemeral = read_key_pair(vector, "resp_ephemeral");
    const blob prologue = read_hex_field(vector, "init_prologue");
    const blob hash = read_hex_field(vector, "handshake_hash");
    const blob first = read_hex_field(json_array_get(messages, 0), "payload");
    const blob first_ciphertext = read_hex_field(json_array_get(messages, 0), "ciphertext");
    const blob second = read_hex_field(json_array_get(messages, 1), "payload");
    const blob expected = read_hex_field(json_array_get(messages, 1), "ciphertext");
    ck_assert_mem_eq(initiator_ephemeral.public_key, first_ciphertext.data, BT_KEY_BYTES);

    const bt_noise_first_message first_message = {
        {prologue.data, prologue.size}, initiator_ephemeral.public_key, {first.data, first.size}};
    blob reply;
    blob payload;
    uint8_t received_identity[BT_KEY_BYTES];
    bt_noise_keys session_keys[2];
    ck_assert(bt_noise_reply(&first_message, &identity, &responder_ephemeral,
                             (bt_span){second.data, second.size}, reply.data, &session_keys[1]));
    ck_assert_mem_eq(reply.data, expected.data, expected.size);
    ck_assert(bt_noise_finish(&first_message, initiator_ephemeral.secret,
                              (bt_span){expected.data, expected.size}, payload.data,
                              received_identity, &session_keys[0]));
    ck_assert_mem_eq(payload.data, second.data, second.size);
    ck_assert_mem_eq(received_identity, identity.public_key, BT_KEY_BYTES);
    ck_assert_mem_eq(session_keys[0].hash, hash.data, BT_HASH_BYTES);
    ck_assert_mem_eq(session_keys[1].hash, hash.data, BT_HASH_BYTES);
    check_transport(messages, session_keys);
    json_decref(vector);
}

__attribute__((constructor)) static void register_vector_test(void) {
    if (getenv("BATON_NOISE_VECTOR"))
        harness_register(__FILE__, &noise_handshake_matches_public_vector, 1);
}

TEST(noise_finish_rejects_reply_with_any_modified_byte) {
    uint64_t seed = 1;
    const bt_random random = {random_fill, &seed};
    bt_key_pair keys[3];
    for (size_t i = 0; i < COUNT_OF(keys); i++) bt_key_pair_generate(&keys[i], &random);
    const bt_noise_first_message first_message = bt_packet_get_first_message(keys[0].public_key);
    uint8_t payload[BT_HANDSHAKE_PAYLOAD_BYTES] = {1, 2, 3, 4};
    uint8_t reply[BT_HANDSHAKE_REPLY_BYTES];
    uint8_t identity[BT_KEY_BYTES];
    bt_noise_keys session;
    ck_assert(bt_noise_reply(&first_message, &keys[1], &keys[2], (bt_span){payload, sizeof payload},
                             reply, &session));
    for (size_t i = 0; i <= sizeof reply; i++) {
        if (i < sizeof reply) reply[i] ^= 1;
        ck_assert(bt_noise_finish(&first_message, keys[0].secret, (bt_span){reply, sizeof reply},
                                  payload, identity, &session) == (i == sizeof reply));
        if (i < sizeof reply) reply[i] ^= 1;
    }
}

TEST(noise_reply_rejects_low_order_key) {
    const uint8_t zero[BT_KEY_BYTES] = {0};
    const bt_noise_first_message first_message = bt_packet_get_first_message(zero);
    uint8_t reply[BT_HANDSHAKE_REPLY_BYTES];
    bt_key_pair pair;
    bt_noise_keys session;
    bt_key_pair_from_secret(&pair, (const uint8_t[BT_KEY_BYTES]){7});
    ck_assert(!bt_noise_reply(&first_message, &pair, &pair, (bt_span){zero, 0}, reply, &session));
}

/* Zero-initialized senders and receivers share the all-zero key. A negative `corrupt_offset` leaves
 * the packet intact. */
static bt_open_result seal_and_open(bt_packet_protection *receiver, uint32_t counter,
                                    int corrupt_offset) {
    bt_packet_protection sender = {.next_out = counter};
    uint8_t packet[BT_HANDSHAKE_INIT_BYTES] = {0};
    const size_t size = bt_packet_protection_seal(&sender, false, packet, 4);
    if (corrupt_offset >= 0) packet[corrupt_offset] ^= 1;
    bt_packet header;
    bt_span body;
    ck_assert(bt_packet_read(packet, size, &header));
    return bt_packet_protection_open(receiver, &header, packet, size, &body);
}

TEST(replay_window_accepts_each_counter_once_in_any_order) {
    enum { PACKETS = 5000 };
    static bool opened[PACKETS + BT_REPLAY_WINDOW_PACKETS];
    bt_packet_protection receiver = {0};
    uint64_t seed = 2;
    for (uint32_t i = 0; i < 3 * PACKETS; i++) {
        const uint32_t counter = i / 3 + random_below(&seed, BT_REPLAY_WINDOW_PACKETS);
        ck_assert((seal_and_open(&receiver, counter, -1) == BT_OPEN_REPLAYED) == opened[counter]);
        opened[counter] = true;
    }
    ck_assert_int_eq(seal_and_open(&receiver, 0, -1), BT_OPEN_REPLAYED);
}

TEST(replay_window_ignores_forged_packets) {
    bt_packet_protection receiver = {0};
    for (int byte = 0; byte < BT_DATA_HEADER_BYTES + 4 + BT_TAG_BYTES; byte++)
        ck_assert_int_eq(seal_and_open(&receiver, 1000000, byte), BT_OPEN_FORGED);
    ck_assert_int_eq(seal_and_open(&receiver, 0, -1), BT_OPEN_NEWEST);
}

TEST(client_expands_truncated_relay_counter_across_gaps_and_reordering) {
    bt_packet_protection receiver = {0};
    uint32_t newest = 0;
    for (int i = 0; i < 40; i++) {
        newest += BT_RELAY_COUNTER_MASK - BT_REPLAY_WINDOW_PACKETS;
        const uint32_t counters[] = {newest, newest - BT_REPLAY_WINDOW_PACKETS + 1, newest};
        const bt_open_result expected[] = {BT_OPEN_NEWEST, BT_OPEN_REORDERED, BT_OPEN_REPLAYED};
        for (size_t j = 0; j < COUNT_OF(counters); j++) {
            bt_packet_protection sender = {BT_ENDPOINT_RELAY, .next_out = counters[j]};
            uint8_t packet[BT_HANDSHAKE_INIT_BYTES] = {0};
            const size_t size = bt_packet_protection_seal(&sender, false, packet, 4);
            bt_packet header;
            bt_span body;
            ck_assert(bt_packet_read(packet, size, &header));
            ck_assert_int_eq(bt_packet_protection_open(&receiver, &header, packet, size, &body),
                             expected[j]);
        }
    }
}

TEST(counter_requests_rekey_before_exhaustion_and_never_wraps) {
    bt_packet_protection sender = {.next_out = UINT32_MAX - 1};
    uint8_t packet[BT_HANDSHAKE_INIT_BYTES];
    ck_assert(bt_packet_protection_needs_rekey(&sender));
    ck_assert_uint_gt(bt_packet_protection_seal(&sender, false, packet, 0), 0);
    ck_assert_uint_eq(bt_packet_protection_seal(&sender, false, packet, 0), 0);
}

TEST(loss_rate_counts_missing_but_not_reordered_packets) {
    bt_packet_protection lossy = {0};
    bt_packet_protection reordered = {0};
    for (uint32_t i = 0; i < 4000; i++) {
        if (i % 5) seal_and_open(&lossy, i, -1);
        seal_and_open(&reordered, i ^ 1, -1);
    }
    ck_assert_float_eq_tol(bt_packet_protection_get_loss(&lossy), 0.2F, 0.01F);
    ck_assert_float_eq_tol(bt_packet_protection_get_loss(&reordered), 0, 0.01F);
}

typedef struct packet_sink {
    bt_netchan netchan;
    size_t max_packet_bytes;
} packet_sink;

static void receive_packet(void *context, const uint8_t *packet, size_t size) {
    packet_sink *sink = context;
    uint8_t copy[BT_PACKET_MAX_BYTES];
    bt_packet header;
    bt_span body;
    ck_assert_uint_le(size, sink->max_packet_bytes);
    memcpy(copy, packet, size);
    ck_assert(bt_packet_read(copy, size, &header));
    ck_assert_int_eq(bt_netchan_open_packet(&sink->netchan, &header, copy, size, &body, 1),
                     BT_OPEN_NEWEST);
    baton_reader r = baton_reader_on(body.data, body.size);
    for (bt_frame frame; bt_frame_read(&r, &frame);)
        bt_netchan_handle_frame(&sink->netchan, &frame, 1);
}

static const size_t packet_limits[] = {BT_HANDSHAKE_INIT_BYTES, 500, BT_PACKET_MAX_BYTES, 9000};

TEST_EACH(packet_builder_fragments_control_stream_to_max_packet_bytes, COUNT_OF(packet_limits)) {
    uint8_t message[BT_CONTROL_MAX_BYTES];
    uint64_t seed = 3;
    random_fill(&seed, message, sizeof message);
    bt_netchan sender = {0};
    packet_sink sink = {.max_packet_bytes =
                            (size_t)bt_min_u64(packet_limits[_i], BT_PACKET_MAX_BYTES)};
    ck_assert(bt_control_stream_push(&sender.stream, (bt_span){message, sizeof message}));

    bt_packet_builder builder;
    bt_packet_builder_begin(&builder, &sender, packet_limits[_i], receive_packet, &sink, 1);
    bt_packet_builder_add_stream(&builder);
    bt_packet_builder_end(&builder);

    size_t offset = 0;
    bt_span received;
    ck_assert(bt_control_stream_peek(&sink.netchan.stream, &offset, &received));
    ck_assert_uint_eq(received.size, sizeof message);
    ck_assert_mem_eq(received.data, message, sizeof message);
    bt_netchan_clear(&sender);
    bt_netchan_clear(&sink.netchan);
}
