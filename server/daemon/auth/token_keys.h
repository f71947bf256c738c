/* The keys that verify auth tokens, and the formats of their files. */
#ifndef BT_TOKEN_KEYS_H
#define BT_TOKEN_KEYS_H

#include "common/base/types.h"
#include "server/daemon/support/error.h"

enum {
    BT_TOKEN_SECRET_MIN_BYTES = 32, /* RFC 7518, section 3.2 */
    BT_TOKEN_SECRET_MAX_BYTES = 1024,
    BT_TOKEN_PUBLIC_KEY_BYTES = 32,
    BT_TOKEN_MAX_PUBLIC_KEYS = 4 /* a forged token costs one verification for each */
};

typedef struct bt_token_keys {
    size_t secret_size; /* HS256 */
    uint8_t secret[BT_TOKEN_SECRET_MAX_BYTES];
    size_t public_key_count; /* Ed25519 */
    uint8_t public_keys[BT_TOKEN_MAX_PUBLIC_KEYS][BT_TOKEN_PUBLIC_KEY_BYTES];
} bt_token_keys;

static inline bool bt_token_keys_are_set(const bt_token_keys *keys) {
    return keys->secret_size > 0 || keys->public_key_count > 0;
}

/* `text` is one line. Its bytes, without the line ending, are the secret. */
bool bt_token_keys_parse_secret(bt_token_keys *keys, const char *text, bt_error *error);
/* `text` is a JWK, a JWK set, or SPKI public keys in PEM. */
bool bt_token_keys_parse_public(bt_token_keys *keys, const char *text, bt_error *error);
/* Each path may be "". */
bool bt_token_keys_load(bt_token_keys *keys, const char *secret_file, const char *public_key_file,
                        bt_error *error);

#endif
