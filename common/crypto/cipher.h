/* The ChaCha20-Poly1305 AEAD of RFC 8439, with Noise's nonce format. */
#ifndef BT_CIPHER_H
#define BT_CIPHER_H

#include "common/base/types.h"
#include "common/crypto/sizes.h"

/* Both functions work in place. The tag follows the `size` bytes of `text`. */
void bt_cipher_seal(const uint8_t key[BT_KEY_BYTES], uint32_t counter, bt_span associated_data,
                    uint8_t *text, size_t size);
/* Returns false if authentication fails. libsodium then zeroes the `size` bytes of `text`, so the
 * same buffer cannot be tried with a second key. */
bool bt_cipher_open(const uint8_t key[BT_KEY_BYTES], uint32_t counter, bt_span associated_data,
                    uint8_t *text, size_t size);

#endif
