/* Reads an HS256 secret, and Ed25519 public keys in PEM (RFC 8410) or JWK (RFC 8037) form. */
#include "server/daemon/auth/token_keys.h"

#include "common/base/pasted_text.h"
#include "server/daemon/support/files.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <sodium.h>
#include <string.h>

#define WHITESPACE " \t\r\n"
#define PEM_BEGIN "-----BEGIN PUBLIC KEY-----"
#define PEM_END "-----END PUBLIC KEY-----"
#define PRIVATE_KEY_ERROR "it holds a private key: give the relay only the public key"

enum { KEY_FILE_MAX_BYTES = 16384 };

/* DER is canonical, so every Ed25519 SubjectPublicKeyInfo is these bytes and then the key. */
static const uint8_t spki_prefix[] = {0x30, 0x2a, 0x30, 0x05, 0x06, 0x03,
                                      0x2b, 0x65, 0x70, 0x03, 0x21, 0x00};

bool bt_token_keys_parse_secret(bt_token_keys *keys, const char *text, bt_error *error) {
    const size_t size = strcspn(text, "\r\n");
    if (text[size + strspn(text + size, "\r\n")]) return bt_error_set(error, "expected one line");
    if (size < BT_TOKEN_SECRET_MIN_BYTES || size > BT_TOKEN_SECRET_MAX_BYTES)
        return bt_error_set(error,
                            "the secret has %zu bytes, but must have %d to %d: generate one with "
                            "`openssl rand -hex 32`",
                            size, BT_TOKEN_SECRET_MIN_BYTES, BT_TOKEN_SECRET_MAX_BYTES);
    /* With a public key as the secret, anyone could sign. */
    if (strstr(text, "\"kty\""))
        return bt_error_set(error, "it holds a JWK: expected the secret itself");
    memcpy(keys->secret, text, size);
    keys->secret_size = size;
    return true;
}

static bool add_public_key(bt_token_keys *keys, const uint8_t key[BT_TOKEN_PUBLIC_KEY_BYTES],
                           bt_error *error) {
    if (keys->public_key_count == BT_TOKEN_MAX_PUBLIC_KEYS)
        return bt_error_set(error, "too many keys: the maximum is %d", BT_TOKEN_MAX_PUBLIC_KEYS);
    if (!crypto_core_ed25519_is_valid_point(key))
        return bt_error_set(error, "key %zu is not a valid Ed25519 point",
                            keys->public_key_count + 1);
    memcpy(keys->public_keys[keys->public_key_count++], key, BT_TOKEN_PUBLIC_KEY_BYTES);
    return true;
}

static bool parse_pem(bt_token_keys *keys, const char *text, bt_error *error) {
    if (strstr(text, "PRIVATE KEY-----")) return bt_error_set(error, PRIVATE_KEY_ERROR);
    while ((text = strstr(text, PEM_BEGIN))) {
        text += strlen(PEM_BEGIN);
        const char *end = strstr(text, PEM_END);
        uint8_t der[sizeof spki_prefix + BT_TOKEN_PUBLIC_KEY_BYTES];
        size_t size;
        if (!end ||
            sodium_base642bin(der, sizeof der, text, (size_t)(end - text), WHITESPACE, &size, NULL,
                              sodium_base64_VARIANT_ORIGINAL) != 0 ||
            size != sizeof der || memcmp(der, spki_prefix, sizeof spki_prefix) != 0)
            return bt_error_set(error, "PEM block %zu is not an Ed25519 public key",
                                keys->public_key_count + 1);
        if (!add_public_key(keys, der + sizeof spki_prefix, error)) return false;
    }
    return true;
}

/* Skips a key of another type, as RFC 7517 requires for a set. */
static bool parse_jwk(bt_token_keys *keys, json_t *jwk, bt_error *error) {
    const char *type, *curve, *x;
    if (json_object_get(jwk, "d")) return bt_error_set(error, PRIVATE_KEY_ERROR);
    if (json_unpack(jwk, "{ss ss ss}", "kty", &type, "crv", &curve, "x", &x) != 0 ||
        strcmp(type, "OKP") != 0 || strcmp(curve, "Ed25519") != 0)
        return true;
    uint8_t key[BT_TOKEN_PUBLIC_KEY_BYTES];
    size_t size;
    if (sodium_base642bin(key, sizeof key, x, strlen(x), NULL, &size, NULL,
                          sodium_base64_VARIANT_URLSAFE_NO_PADDING) != 0 ||
        size != sizeof key)
        return bt_error_set(error, "x must be %zu bytes in base64url", sizeof key);
    return add_public_key(keys, key, error);
}

static bool parse_json(bt_token_keys *keys, const char *text, bt_error *error) {
    json_error_t json_error;
    json_auto_t *root = json_loads(text, JSON_REJECT_DUPLICATES, &json_error);
    if (!root) return bt_error_set(error, "invalid JSON in line %d", json_error.line);
    const json_t *set = json_object_get(root, "keys");
    if (!set) return parse_jwk(keys, root, error);
    for (size_t i = 0; i < json_array_size(set); i++)
        if (!parse_jwk(keys, json_array_get(set, i), error)) return false;
    return true;
}

bool bt_token_keys_parse_public(bt_token_keys *keys, const char *text, bt_error *error) {
    const bool is_json = text[strspn(text, WHITESPACE)] == '{';
    keys->public_key_count = 0;
    if (!(is_json ? parse_json(keys, text, error) : parse_pem(keys, text, error))) return false;
    return keys->public_key_count > 0 ||
           bt_error_set(error, "no Ed25519 public key: expected \"" PEM_BEGIN
                               "\", or a JWK with kty OKP and crv Ed25519");
}

static bool load_file(bt_token_keys *keys, const char *setting, const char *path,
                      bool (*parse)(bt_token_keys *keys, const char *text, bt_error *error),
                      bt_error *error) {
    if (!path[0]) return true;
    char text[KEY_FILE_MAX_BYTES + 1];
    const ssize_t size = bt_file_read(AT_FDCWD, path, text, KEY_FILE_MAX_BYTES);
    text[size < 0 ? 0 : size] = '\0';
    const bool has_zero_byte = size >= 0 && strlen(text) < (size_t)size;
    bt_pasted_text_trim_space(text);
    const bool is_loaded = size < 0 ? bt_error_set(error, "%s", strerror(errno))
                           : has_zero_byte
                               ? bt_error_set(error, "it has a zero byte: expected text")
                               : parse(keys, text, error);
    sodium_memzero(text, sizeof text);
    return is_loaded || bt_error_set(error, "%s = %s: %s", setting, path, error->text);
}

bool bt_token_keys_load(bt_token_keys *keys, const char *secret_file, const char *public_key_file,
                        bt_error *error) {
    *keys = (bt_token_keys){0};
    return load_file(keys, "token_secret_file", secret_file, bt_token_keys_parse_secret, error) &&
           load_file(keys, "token_public_key_file", public_key_file, bt_token_keys_parse_public,
                     error);
}
