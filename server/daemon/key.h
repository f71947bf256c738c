/* The key file holds the relay's static key, which every invite pins. It is one line,
 *
 *     baton-relay-key-1 SECRET FINGERPRINT
 *
 * with both fields in hex. FINGERPRINT is derived from SECRET, so it also detects corruption. */
#ifndef BT_KEY_H
#define BT_KEY_H

#include "common/wire/protocol.h"
#include "server/daemon/support/error.h"

typedef struct bt_key {
    uint8_t secret_key[BT_KEY_BYTES], public_key[BT_KEY_BYTES];
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
} bt_key;

/* True only for ENOENT; a dangling symbolic link is not missing. */
bool bt_key_is_missing(const char *path);
/* Atomic, and never overwrites an existing file. */
bool bt_key_create(const char *path, bt_error *error);
/* Writes a new key file to the descriptor `file`. */
bool bt_key_generate(int file);
bool bt_key_load(const char *path, bt_key *key, bt_error *error);

#endif
