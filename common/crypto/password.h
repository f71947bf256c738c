/* Derives keys from passwords, and proves knowledge of a key for one handshake. */
#ifndef BT_PASSWORD_H
#define BT_PASSWORD_H

#include "common/base/types.h"
#include "common/crypto/sizes.h"

/* Argon2id with 2 passes and 19 MiB, which takes tens of milliseconds. `room_code` is "" for the
 * relay's password. Returns false if allocation fails. */
bool bt_password_derive_key(const char *password, const uint8_t relay_key[BT_KEY_BYTES],
                            const char *room_code, uint8_t key[BT_KEY_BYTES]);
void bt_password_make_proof(const uint8_t key[BT_KEY_BYTES],
                            const uint8_t handshake_hash[BT_HASH_BYTES],
                            uint8_t proof[BT_HASH_BYTES]);
bool bt_password_verify_proof(const uint8_t key[BT_KEY_BYTES],
                              const uint8_t handshake_hash[BT_HASH_BYTES],
                              const uint8_t proof[BT_HASH_BYTES]);

#endif
