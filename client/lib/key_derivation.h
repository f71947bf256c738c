/* Derives keys from the room and relay passwords without blocking. */
#ifndef BT_KEY_DERIVATION_H
#define BT_KEY_DERIVATION_H

#include "baton_result.h"
#include "common/wire/invite.h"

enum { BT_ROOM_PASSWORD, BT_RELAY_PASSWORD, BT_PASSWORD_COUNT };

typedef struct bt_passwords {
    char *texts[BT_PASSWORD_COUNT]; /* NULL for no password */
} bt_passwords;

typedef struct bt_key_derivation bt_key_derivation;

typedef struct bt_derived_keys {
    uint8_t relay_key[BT_KEY_BYTES];               /* the public key that salted them */
    uint8_t keys[BT_PASSWORD_COUNT][BT_KEY_BYTES]; /* all zero for no password */
} bt_derived_keys;

/* `passwords` must be zeroed. "" counts as no password. Returns false if allocation fails. */
bool bt_passwords_init(bt_passwords *passwords, const char *room_password,
                       const char *relay_password);
/* Wipes and frees them. */
void bt_passwords_clear(bt_passwords *passwords);

/* Copies its arguments. Returns NULL if allocation fails. */
bt_key_derivation *bt_key_derivation_start(const bt_invite *target,
                                           const uint8_t relay_key[BT_KEY_BYTES],
                                           const bt_passwords *passwords);
/* Returns NULL while pending. Otherwise it sets *result, and the keys are valid if that is
 * BATON_OK. */
const bt_derived_keys *bt_key_derivation_poll(const bt_key_derivation *derivation,
                                              baton_result *result);
/* Never blocks. Accepts NULL. */
void bt_key_derivation_free(bt_key_derivation *derivation);

#endif
