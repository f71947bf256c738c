/* Derives keys from the room and relay passwords without blocking. */
#include "client/lib/key_derivation.h"

#include "client/lib/async_job.h"
#include "common/crypto/password.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

struct bt_key_derivation {
    bt_async_job job;
    bt_invite target;
    bt_passwords passwords;
    bt_derived_keys output;
};

bool bt_passwords_init(bt_passwords *passwords, const char *room_password,
                       const char *relay_password) {
    const char *const texts[BT_PASSWORD_COUNT] = {room_password, relay_password};
    for (size_t i = 0; i < BT_PASSWORD_COUNT; i++) {
        if (!texts[i] || !texts[i][0]) continue;
        passwords->texts[i] = strdup(texts[i]);
        if (!passwords->texts[i]) return false;
    }
    return true;
}

void bt_passwords_clear(bt_passwords *passwords) {
    for (size_t i = 0; i < BT_PASSWORD_COUNT; i++) {
        char *text = passwords->texts[i];
        if (text) sodium_memzero(text, strlen(text));
        free(text);
        passwords->texts[i] = NULL;
    }
}

static void destroy_derivation(void *context) {
    bt_key_derivation *derivation = context;
    bt_passwords_clear(&derivation->passwords);
    sodium_memzero(derivation, sizeof *derivation);
    free(derivation);
}

static baton_result derive_keys(void *context) {
    bt_key_derivation *derivation = context;
    bt_derived_keys *output = &derivation->output;
    for (size_t i = 0; i < BT_PASSWORD_COUNT; i++) {
        const char *room = i == BT_ROOM_PASSWORD ? derivation->target.room : "";
        const char *password = derivation->passwords.texts[i];
        if (password && !bt_password_derive_key(password, output->relay_key, room, output->keys[i]))
            return BATON_NO_MEMORY;
    }
    return BATON_OK;
}

bt_key_derivation *bt_key_derivation_start(const bt_invite *target,
                                           const uint8_t relay_key[BT_KEY_BYTES],
                                           const bt_passwords *passwords) {
    bt_key_derivation *derivation = calloc(1, sizeof *derivation);
    if (!derivation) return NULL;
    bt_async_job_init(&derivation->job, derivation, destroy_derivation);
    derivation->target = *target;
    memcpy(derivation->output.relay_key, relay_key, BT_KEY_BYTES);
    if (bt_passwords_init(&derivation->passwords, passwords->texts[BT_ROOM_PASSWORD],
                          passwords->texts[BT_RELAY_PASSWORD]))
        bt_async_job_start(&derivation->job, derive_keys);
    else bt_async_job_complete(&derivation->job, BATON_NO_MEMORY);
    return derivation;
}

const bt_derived_keys *bt_key_derivation_poll(const bt_key_derivation *derivation,
                                              baton_result *result) {
    if (!bt_async_job_is_done(&derivation->job)) return NULL;
    *result = derivation->job.result;
    return &derivation->output;
}

void bt_key_derivation_free(bt_key_derivation *derivation) {
    if (derivation) bt_async_job_release(&derivation->job);
}
