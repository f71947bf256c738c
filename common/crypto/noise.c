/* The Noise NX handshake, on libsodium. */
#include "common/crypto/noise.h"

#include "common/crypto/cipher.h"

#include <sodium.h>
#include <string.h>

enum { NONCE_BYTES = crypto_aead_chacha20poly1305_ietf_NPUBBYTES };

/* Noise's SymmetricState. In NX each key encrypts one message, so the nonce is always 0. */
typedef struct symmetric_state {
    uint8_t hash[BT_HASH_BYTES], chaining_key[BT_HASH_BYTES], key[BT_KEY_BYTES];
} symmetric_state;

void bt_key_pair_from_secret(bt_key_pair *pair, const uint8_t secret[BT_KEY_BYTES]) {
    memmove(pair->secret, secret, BT_KEY_BYTES);
#ifdef __EMSCRIPTEN__
    /* The same result, without crypto_scalarmult_base's table of 30 kB to download. */
    static const uint8_t base_point[BT_KEY_BYTES] = {9};
    const int result = crypto_scalarmult(pair->public_key, pair->secret, base_point);
    (void)result; /* only a point of low order fails */
#else
    crypto_scalarmult_base(pair->public_key, pair->secret);
#endif
}

void bt_key_pair_generate(bt_key_pair *pair, const bt_random *random) {
    random->fill(random->context, pair->secret, BT_KEY_BYTES);
    bt_key_pair_from_secret(pair, pair->secret);
}

static void mix_hash(symmetric_state *symmetric, const uint8_t *data, size_t size) {
    crypto_hash_sha256_state state;
    crypto_hash_sha256_init(&state);
    crypto_hash_sha256_update(&state, symmetric->hash, sizeof symmetric->hash);
    crypto_hash_sha256_update(&state, data, size);
    crypto_hash_sha256_final(&state, symmetric->hash);
}

/* HKDF with two outputs. `first` may alias `chaining_key`. */
static void derive_keys(const uint8_t *chaining_key, const uint8_t *input, size_t size,
                        uint8_t *first, uint8_t *second) {
    uint8_t key[BT_HASH_BYTES];
    uint8_t block[BT_HASH_BYTES + 1] = {1};
    crypto_auth_hmacsha256(key, input, size, chaining_key);
    crypto_auth_hmacsha256(first, block, 1, key);
    memcpy(block, first, BT_HASH_BYTES);
    block[BT_HASH_BYTES] = 2;
    crypto_auth_hmacsha256(second, block, sizeof block, key);
    sodium_memzero(key, sizeof key);
    sodium_memzero(block, sizeof block);
}

static bool mix_key(symmetric_state *symmetric, const uint8_t *secret, const uint8_t *public_key) {
    uint8_t shared_secret[BT_KEY_BYTES];
    if (crypto_scalarmult(shared_secret, secret, public_key) != 0) return false;
    derive_keys(symmetric->chaining_key, shared_secret, sizeof shared_secret,
                symmetric->chaining_key, symmetric->key);
    sodium_memzero(shared_secret, sizeof shared_secret);
    return true;
}

static void init_symmetric_state(symmetric_state *symmetric,
                                 const bt_noise_first_message *first_message,
                                 const uint8_t *reply_ephemeral) {
    static const char name[] = "Noise_NX_25519_ChaChaPoly_SHA256";
    _Static_assert(sizeof name - 1 == BT_HASH_BYTES, "Noise uses a name of BT_HASH_BYTES unhashed");
    memcpy(symmetric->hash, name, BT_HASH_BYTES);
    memcpy(symmetric->chaining_key, name, BT_HASH_BYTES);
    mix_hash(symmetric, first_message->prologue.data, first_message->prologue.size);
    mix_hash(symmetric, first_message->ephemeral, BT_KEY_BYTES);
    mix_hash(symmetric, first_message->payload.data, first_message->payload.size);
    mix_hash(symmetric, reply_ephemeral, BT_KEY_BYTES);
}

static void encrypt_and_hash(symmetric_state *symmetric, const uint8_t *text, size_t size,
                             uint8_t *out) {
    memcpy(out, text, size);
    bt_cipher_seal(symmetric->key, 0, (bt_span){symmetric->hash, sizeof symmetric->hash}, out,
                   size);
    mix_hash(symmetric, out, size + BT_TAG_BYTES);
}

static bool decrypt_and_hash(symmetric_state *symmetric, const uint8_t *ciphertext, size_t size,
                             uint8_t *out) {
    const uint8_t nonce[NONCE_BYTES] = {0};
    const int failed = crypto_aead_chacha20poly1305_ietf_decrypt_detached(
        out, NULL, ciphertext, size, ciphertext + size, symmetric->hash, sizeof symmetric->hash,
        nonce, symmetric->key);
    mix_hash(symmetric, ciphertext, size + BT_TAG_BYTES);
    return !failed;
}

enum { IDENTITY_OFFSET = BT_KEY_BYTES, PAYLOAD_OFFSET = 2 * BT_KEY_BYTES + BT_TAG_BYTES };

bool bt_noise_reply(const bt_noise_first_message *first_message, const bt_key_pair *identity,
                    const bt_key_pair *ephemeral, bt_span payload, uint8_t *reply,
                    bt_noise_keys *keys) {
    symmetric_state symmetric;
    init_symmetric_state(&symmetric, first_message, ephemeral->public_key);
    memcpy(reply, ephemeral->public_key, BT_KEY_BYTES);
    bool ok = mix_key(&symmetric, ephemeral->secret, first_message->ephemeral);
    if (ok) {
        encrypt_and_hash(&symmetric, identity->public_key, BT_KEY_BYTES, reply + IDENTITY_OFFSET);
        ok = mix_key(&symmetric, identity->secret, first_message->ephemeral);
    }
    if (ok) {
        encrypt_and_hash(&symmetric, payload.data, payload.size, reply + PAYLOAD_OFFSET);
        derive_keys(symmetric.chaining_key, symmetric.hash, 0, keys->receive, keys->send);
        memcpy(keys->hash, symmetric.hash, BT_HASH_BYTES);
    }
    sodium_memzero(&symmetric, sizeof symmetric);
    return ok;
}

bool bt_noise_finish(const bt_noise_first_message *first_message,
                     const uint8_t secret[BT_KEY_BYTES], bt_span reply, uint8_t *payload,
                     uint8_t identity[BT_KEY_BYTES], bt_noise_keys *keys) {
    if (reply.size < BT_NOISE_REPLY_OVERHEAD_BYTES) return false;
    symmetric_state symmetric;
    init_symmetric_state(&symmetric, first_message, reply.data);
    const bool ok =
        mix_key(&symmetric, secret, reply.data) &&
        decrypt_and_hash(&symmetric, reply.data + IDENTITY_OFFSET, BT_KEY_BYTES, identity) &&
        mix_key(&symmetric, secret, identity) &&
        decrypt_and_hash(&symmetric, reply.data + PAYLOAD_OFFSET,
                         reply.size - BT_NOISE_REPLY_OVERHEAD_BYTES, payload);
    if (ok) {
        derive_keys(symmetric.chaining_key, symmetric.hash, 0, keys->send, keys->receive);
        memcpy(keys->hash, symmetric.hash, BT_HASH_BYTES);
    }
    sodium_memzero(&symmetric, sizeof symmetric);
    return ok;
}
