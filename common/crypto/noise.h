/* Noise_NX_25519_ChaChaPoly_SHA256:  -> e   <- e, ee, s, es */
#ifndef BT_NOISE_H
#define BT_NOISE_H

#include "common/base/types.h"
#include "common/crypto/sizes.h"

enum { BT_NOISE_REPLY_OVERHEAD_BYTES = 2 * BT_KEY_BYTES + 2 * BT_TAG_BYTES };

typedef struct bt_key_pair {
    uint8_t secret[BT_KEY_BYTES], public_key[BT_KEY_BYTES];
} bt_key_pair;

/* The first message involves no Diffie-Hellman, so each side keeps only its fields and computes the
 * handshake state when it handles the reply. */
typedef struct bt_noise_first_message {
    bt_span prologue;
    const uint8_t *ephemeral;
    bt_span payload;
} bt_noise_first_message;

typedef struct bt_noise_keys {
    uint8_t send[BT_KEY_BYTES], receive[BT_KEY_BYTES];
    uint8_t hash[BT_HASH_BYTES];
} bt_noise_keys;

void bt_key_pair_from_secret(bt_key_pair *pair, const uint8_t secret[BT_KEY_BYTES]);
void bt_key_pair_generate(bt_key_pair *pair, const bt_random *random);

/* Responder: writes BT_NOISE_REPLY_OVERHEAD_BYTES + payload.size bytes to `reply`. Returns false if
 * the initiator's ephemeral key has low order. */
bool bt_noise_reply(const bt_noise_first_message *first_message, const bt_key_pair *identity,
                    const bt_key_pair *ephemeral, bt_span payload, uint8_t *reply,
                    bt_noise_keys *keys);
/* Initiator: writes reply.size - BT_NOISE_REPLY_OVERHEAD_BYTES bytes to `payload`, and the
 * responder's static key to `identity`. Returns false if `reply` does not authenticate. */
bool bt_noise_finish(const bt_noise_first_message *first_message,
                     const uint8_t secret[BT_KEY_BYTES], bt_span reply, uint8_t *payload,
                     uint8_t identity[BT_KEY_BYTES], bt_noise_keys *keys);

#endif
