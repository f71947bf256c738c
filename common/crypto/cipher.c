/* Adapts libsodium's ChaCha20-Poly1305 to in-place use with a Noise nonce. */
#include "common/crypto/cipher.h"

#include "baton_bytes.h"

#include <sodium.h>

enum { NONCE_BYTES = crypto_aead_chacha20poly1305_ietf_NPUBBYTES };

/* 32 zero bits, then `counter` as a little-endian u64. */
static void make_nonce(uint32_t counter, uint8_t nonce[NONCE_BYTES]) {
    baton_writer w = baton_writer_on(nonce, NONCE_BYTES);
    baton_write_u32(&w, 0);
    baton_write_u64(&w, counter);
}

void bt_cipher_seal(const uint8_t key[BT_KEY_BYTES], uint32_t counter, bt_span associated_data,
                    uint8_t *text, size_t size) {
    uint8_t nonce[NONCE_BYTES];
    make_nonce(counter, nonce);
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(text, text + size, NULL, text, size,
                                                       associated_data.data, associated_data.size,
                                                       NULL, nonce, key);
}

bool bt_cipher_open(const uint8_t key[BT_KEY_BYTES], uint32_t counter, bt_span associated_data,
                    uint8_t *text, size_t size) {
    uint8_t nonce[NONCE_BYTES];
    make_nonce(counter, nonce);
    return crypto_aead_chacha20poly1305_ietf_decrypt_detached(
               text, NULL, text, size, text + size, associated_data.data, associated_data.size,
               nonce, key) == 0;
}
