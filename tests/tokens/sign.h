/* Signs arbitrary bytes as an HS256 token, so that tests reach the checks behind the signature. */
#ifndef TESTS_SIGN_H
#define TESTS_SIGN_H

#include "server/daemon/auth/token_keys.h"

#include <sodium.h>
#include <string.h>

#define EXAMPLE_PEM                                                                                \
    "-----BEGIN PUBLIC KEY-----\n"                                                                 \
    "MCowBQYDK2VwAyEAvFhgGmB5yOsAU5T7vrMoD8uLog1JPSP/aAlsn1gJxVQ=\n"                               \
    "-----END PUBLIC KEY-----\n"

enum { SIGNED_PART_MAX_BYTES = 2048, SIGNED_TOKEN_BYTES = 3 * SIGNED_PART_MAX_BYTES };

static inline bt_span span_from_text(const char *text) {
    return (bt_span){(const uint8_t *)text, strlen(text)};
}

/* Returns the end of the text. */
static inline char *append_base64url(char *end, bt_span bytes) {
    const int variant = sodium_base64_VARIANT_URLSAFE_NO_PADDING;
    sodium_bin2base64(end, sodium_base64_encoded_len(bytes.size, variant), bytes.data, bytes.size,
                      variant);
    return end + strlen(end);
}

/* `header` and `payload` have at most SIGNED_PART_MAX_BYTES each. */
static inline void sign_hs256(const bt_token_keys *keys, bt_span header, bt_span payload,
                              char token[SIGNED_TOKEN_BYTES]) {
    char *end = append_base64url(stpcpy(append_base64url(token, header), "."), payload);
    uint8_t signature[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;
    crypto_auth_hmacsha256_init(&state, keys->secret, keys->secret_size);
    crypto_auth_hmacsha256_update(&state, (const uint8_t *)token, (size_t)(end - token));
    crypto_auth_hmacsha256_final(&state, signature);
    append_base64url(stpcpy(end, "."), (bt_span){signature, sizeof signature});
}

#endif
