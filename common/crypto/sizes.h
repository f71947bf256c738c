/* Sizes of keys, hashes and authentication tags. */
#ifndef BT_CRYPTO_SIZES_H
#define BT_CRYPTO_SIZES_H

enum {
    BT_KEY_BYTES = 32,  /* X25519 and ChaCha20 */
    BT_HASH_BYTES = 32, /* SHA-256 */
    BT_TAG_BYTES = 16   /* Poly1305 */
};

#endif
