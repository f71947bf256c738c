/* Derives keys from passwords, and proves knowledge of a key for one handshake. */
#include "common/crypto/password.h"

#include "common/base/room_code.h"

#include <sodium.h>
#include <string.h>

enum { ARGON2_PASSES = 2, ARGON2_MEMORY_BYTES = 19 << 20 };

bool bt_password_derive_key(const char *password, const uint8_t relay_key[BT_KEY_BYTES],
                            const char *room_code, uint8_t key[BT_KEY_BYTES]) {
    uint8_t salt_input[BT_KEY_BYTES + BT_ROOM_CODE_MAX_BYTES + 1], salt[BT_HASH_BYTES];
    memcpy(salt_input, relay_key, BT_KEY_BYTES);
    bt_room_code_normalize(room_code, (char *)salt_input + BT_KEY_BYTES);
    crypto_hash_sha256(salt, salt_input, BT_KEY_BYTES + BT_ROOM_CODE_MAX_BYTES);
    /* crypto_pwhash reads only the first 16 bytes of `salt`. */
    return crypto_pwhash(key, BT_KEY_BYTES, password, strlen(password), salt, ARGON2_PASSES,
                         ARGON2_MEMORY_BYTES, crypto_pwhash_ALG_ARGON2ID13) == 0;
}

void bt_password_make_proof(const uint8_t key[BT_KEY_BYTES],
                            const uint8_t handshake_hash[BT_HASH_BYTES],
                            uint8_t proof[BT_HASH_BYTES]) {
    crypto_auth_hmacsha256(proof, handshake_hash, BT_HASH_BYTES, key);
}

bool bt_password_verify_proof(const uint8_t key[BT_KEY_BYTES],
                              const uint8_t handshake_hash[BT_HASH_BYTES],
                              const uint8_t proof[BT_HASH_BYTES]) {
    return crypto_auth_hmacsha256_verify(proof, handshake_hash, BT_HASH_BYTES, key) == 0;
}
