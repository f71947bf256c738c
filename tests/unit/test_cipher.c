/* bt_cipher: the nonce format, the tag position and tamper detection. */
#include "common/crypto/cipher.h"
#include "common/wire/protocol.h"
#include "tests/harness.h"
#include "tests/random.h"

#include <sodium.h>
#include <string.h>

typedef struct message {
    uint8_t key[BT_KEY_BYTES], header[BT_HASH_BYTES], text[BT_PACKET_MAX_BYTES + BT_TAG_BYTES];
    uint8_t counter[4];
} message;

static uint32_t get_counter(const message *m) {
    return m->counter[0] | (uint32_t)m->counter[1] << 8 | (uint32_t)m->counter[2] << 16 |
           (uint32_t)m->counter[3] << 24;
}

TEST(cipher_matches_libsodium_and_round_trips_at_every_size) {
    uint64_t seed = 1;
    for (size_t size = 0; size <= BT_PACKET_MAX_BYTES; size++) {
        message plain;
        random_fill(&seed, &plain, sizeof plain);
        message actual = plain, expected = plain;
        const bt_span header = {plain.header, size % (BT_HASH_BYTES + 1)};
        uint8_t nonce[crypto_aead_chacha20poly1305_ietf_NPUBBYTES] = {0};
        memcpy(nonce + 4, plain.counter, sizeof plain.counter);
        crypto_aead_chacha20poly1305_ietf_encrypt(expected.text, NULL, plain.text, size,
                                                  header.data, header.size, NULL, nonce, plain.key);
        bt_cipher_seal(plain.key, get_counter(&plain), header, actual.text, size);
        if (memcmp(&actual, &expected, sizeof actual) != 0 ||
            !bt_cipher_open(plain.key, get_counter(&plain), header, actual.text, size) ||
            memcmp(actual.text, plain.text, size) != 0)
            ck_abort_msg("mismatch at size=%zu", size);
    }
}

TEST(cipher_open_rejects_any_modified_byte_and_zeroes_the_text) {
    uint64_t seed = 2;
    message sealed;
    random_fill(&seed, &sealed, sizeof sealed);
    bt_cipher_seal(sealed.key, get_counter(&sealed), (bt_span){sealed.header, BT_HASH_BYTES},
                   sealed.text, BT_PACKET_MAX_BYTES);
    for (size_t i = 0; i < sizeof sealed; i++) {
        message tampered = sealed;
        ((uint8_t *)&tampered)[i] ^= (uint8_t)(1 << i % 8);
        message m = tampered, expected = tampered;
        memset(expected.text, 0, BT_PACKET_MAX_BYTES);
        if (bt_cipher_open(m.key, get_counter(&m), (bt_span){m.header, BT_HASH_BYTES}, m.text,
                           BT_PACKET_MAX_BYTES) ||
            memcmp(&m, &expected, sizeof m) != 0)
            ck_abort_msg("modified byte %zu was accepted, or the text was not zeroed", i);
    }
}
