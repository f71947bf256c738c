/* Verifies JSON Web Tokens. No JSON is parsed before the signature has been checked, and the header
 * never selects the algorithm: the key that verifies the signature does. */
#include "server/daemon/auth/jwt.h"

#include <jansson.h>
#include <sodium.h>
#include <string.h>
#include <strings.h>

enum { NOT_BEFORE_LEEWAY_S = 5 }; /* a fresh token from a backend whose clock is ahead is valid */

typedef enum algorithm { ALGORITHM_NONE, ALGORITHM_HS256, ALGORITHM_EDDSA } algorithm;

typedef struct token_parts {
    bt_span header, payload, signature; /* in base64url */
    bt_span signing_input;
} token_parts;

static bool split_token(bt_span token, token_parts *parts) {
    if (token.size == 0 || token.size > BT_AUTH_TOKEN_MAX_BYTES) return false;
    const uint8_t *first_dot = memchr(token.data, '.', token.size);
    const uint8_t *last_dot = memrchr(token.data, '.', token.size);
    if (first_dot == last_dot) return false;
    const size_t signed_size = (size_t)(last_dot - token.data);
    *parts = (token_parts){.header = {token.data, (size_t)(first_dot - token.data)},
                           .payload = {first_dot + 1, (size_t)(last_dot - first_dot) - 1},
                           .signature = {last_dot + 1, token.size - signed_size - 1},
                           .signing_input = {token.data, signed_size}};
    return true;
}

/* Returns the decoded size, or 0 if `text` is invalid or exceeds `capacity`. */
static size_t decode_base64url(bt_span text, uint8_t *bytes, size_t capacity) {
    size_t size;
    return sodium_base642bin(bytes, capacity, (const char *)text.data, text.size, NULL, &size, NULL,
                             sodium_base64_VARIANT_URLSAFE_NO_PADDING) == 0
               ? size
               : 0;
}

static json_t *decode_json(bt_span text) {
    uint8_t bytes[BT_AUTH_TOKEN_MAX_BYTES];
    const size_t size = decode_base64url(text, bytes, sizeof bytes);
    return json_loadb((const char *)bytes, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL,
                      NULL);
}

static bool verify_hmac(const bt_token_keys *keys, bt_span input, const uint8_t *signature) {
    crypto_auth_hmacsha256_state state;
    uint8_t expected[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_init(&state, keys->secret, keys->secret_size);
    crypto_auth_hmacsha256_update(&state, input.data, input.size);
    crypto_auth_hmacsha256_final(&state, expected);
    const bool is_valid = crypto_verify_32(expected, signature) == 0;
    sodium_memzero(&state, sizeof state);
    sodium_memzero(expected, sizeof expected);
    return is_valid;
}

/* Returns the algorithm of the key that made the signature, or ALGORITHM_NONE. */
static algorithm verify_signature(const bt_token_keys *keys, const token_parts *parts) {
    const bt_span input = parts->signing_input;
    uint8_t signature[crypto_sign_ed25519_BYTES];
    const size_t size = decode_base64url(parts->signature, signature, sizeof signature);
    if (size == crypto_auth_hmacsha256_BYTES && keys->secret_size > 0 &&
        verify_hmac(keys, input, signature))
        return ALGORITHM_HS256;
    for (size_t i = 0; size == sizeof signature && i < keys->public_key_count; i++)
        if (crypto_sign_ed25519_verify_detached(signature, input.data, input.size,
                                                keys->public_keys[i]) == 0)
            return ALGORITHM_EDDSA;
    return ALGORITHM_NONE;
}

/* These return NULL on success, else the error text. */

static const char *check_header(const json_t *header, algorithm key_algorithm) {
    const char *name = json_string_value(json_object_get(header, "alg"));
    /* "Ed25519" is the fully specified name of EdDSA on this curve. */
    const bool is_expected =
        name && (key_algorithm == ALGORITHM_HS256
                     ? strcmp(name, "HS256") == 0
                     : strcmp(name, "EdDSA") == 0 || strcmp(name, "Ed25519") == 0);
    if (!is_expected) return "the token's alg is not that of the relay's key";
    return json_object_get(header, "crit") ? "the token's crit header is not supported" : NULL;
}

/* True if `claim` is absent, or is a nonempty string that fits `capacity`. */
static bool copy_claim(const json_t *claim, char *text, size_t capacity) {
    const size_t size = json_string_length(claim);
    if (size == 0 || size >= capacity) return !claim;
    memcpy(text, json_string_value(claim), size + 1);
    return true;
}

static const char *read_claims(const json_t *payload, time_t now, bt_claims *claims) {
    const json_t *host = json_object_get(payload, "host");
    const json_t *not_before = json_object_get(payload, "nbf");
    *claims = (bt_claims){.host = !host                ? BT_HOST_CLAIM_ABSENT
                                  : json_is_true(host) ? BT_HOST_CLAIM_ALLOWED
                                                       : BT_HOST_CLAIM_DENIED};
    copy_claim(json_object_get(payload, "sub"), claims->account, sizeof claims->account);
    if (!claims->account[0]) return "the token's sub claim must be a string of 1 to 128 bytes";
    if (!json_is_number(json_object_get(payload, "exp")))
        return "the token's exp claim must be a number";
    if (!copy_claim(json_object_get(payload, "game"), claims->game, sizeof claims->game))
        return "the token's game claim must be a string of 1 to 32 bytes";
    if (!copy_claim(json_object_get(payload, "room"), claims->room, sizeof claims->room))
        return "the token's room claim must be a string of 1 to 32 bytes";
    if (host && !json_is_boolean(host)) return "the token's host claim must be true or false";
    if (not_before && !json_is_number(not_before)) return "the token's nbf claim must be a number";
    if (json_number_value(not_before) > (double)now + NOT_BEFORE_LEEWAY_S)
        return "the token's nbf claim is in the future";
    return NULL;
}

baton_result bt_jwt_verify(const bt_token_keys *keys, bt_span token, time_t now, bt_claims *claims,
                           const char **error_text) {
    static const char scheme[] = "Bearer ";
    if (token.size >= strlen(scheme) &&
        strncasecmp((const char *)token.data, scheme, strlen(scheme)) == 0) {
        *error_text = "the token starts with \"Bearer \": pass only the JWT";
        return BATON_AUTH_REFUSED;
    }
    token_parts parts;
    if (!split_token(token, &parts)) {
        *error_text = "the token is not a JWT";
        return BATON_AUTH_REFUSED;
    }
    const algorithm key_algorithm = verify_signature(keys, &parts);
    if (key_algorithm == ALGORITHM_NONE) {
        *error_text = "the token's signature does not match the relay's key";
        return BATON_AUTH_REFUSED;
    }
    json_auto_t *header = decode_json(parts.header);
    json_auto_t *payload = decode_json(parts.payload);
    *error_text = check_header(header, key_algorithm);
    if (!*error_text) *error_text = read_claims(payload, now, claims);
    if (*error_text) return BATON_AUTH_REFUSED;
    return (double)now < json_number_value(json_object_get(payload, "exp")) ? BATON_OK
                                                                            : BATON_AUTH_EXPIRED;
}

static baton_result verify_now(const void *keys, bt_span token, bt_claims *claims,
                               const char **error_text) {
    return bt_jwt_verify(keys, token, time(NULL), claims, error_text);
}

bt_token_verifier bt_jwt_make_verifier(const bt_token_keys *keys) {
    return (bt_token_verifier){keys, verify_now};
}
