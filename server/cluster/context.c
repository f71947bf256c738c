/* Derives the cluster's keys, seals what goes to the store, and tracks the store's health. */
#include "server/cluster/context.h"

#include "common/base/room_code.h"

#include <sodium.h>

#define KDF_CONTEXT "bt_store"

enum { HASH_SUBKEY_ID = 1, SEAL_SUBKEY_ID = 2, KEY_NAME_MAX_BYTES = 64 };
enum { NONCE_BYTES = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES };

_Static_assert(NONCE_BYTES + crypto_aead_xchacha20poly1305_ietf_ABYTES == BT_SEAL_OVERHEAD_BYTES,
               "BT_SEAL_OVERHEAD_BYTES must match the AEAD");

void bt_cluster_context_init(bt_cluster_context *context, const bt_cluster_port *port,
                             const bt_cluster_options *options) {
    *context = (bt_cluster_context){.port = *port, .options = *options};
    const uint8_t *secret_key = port->env->context->identity.secret;
    crypto_kdf_derive_from_key(context->hash_key, sizeof context->hash_key, HASH_SUBKEY_ID,
                               KDF_CONTEXT, secret_key);
    crypto_kdf_derive_from_key(context->seal_key, sizeof context->seal_key, SEAL_SUBKEY_ID,
                               KDF_CONTEXT, secret_key);
    char address[BT_ADDRESS_TEXT_BYTES];
    bt_address_format(&options->endpoint.addresses[0], address);
    context->relay_id = bt_cluster_make_key(context, BT_KEY_RELAY, address, strlen(address));
}

void bt_cluster_log_event(bt_cluster_context *context, bt_cluster_event event, const char *code) {
    context->stats.events[event]++;
    if (context->options.log_event)
        context->options.log_event(context->options.context, event, code);
}

void bt_cluster_request_resync(bt_cluster_context *context) {
    context->resync_number++;
}

bt_session_handle bt_cluster_defer_session(bt_session *session) {
    bt_session_defer(session);
    return (bt_session_handle){session->netchan.protection.session_id, session->unjoined_since};
}

bt_session *bt_cluster_find_session(const bt_cluster_context *context, bt_session_handle handle) {
    bt_session *session = bt_hash_table_find(&context->port.sessions->by_id, handle.id);
    return session && session->state == BT_SESSION_DEFERRED &&
                   session->unjoined_since == handle.start_time
               ? session
               : NULL;
}

/* ---- Calls to the store ---- */

static void complete_call(bt_store_call *store_call, const bt_store_reply *reply, bt_time now) {
    bt_cluster_call *call = (bt_cluster_call *)store_call;
    bt_cluster_context *context = call->context;
    call->is_pending = false;
    context->stats.is_store_up = reply != NULL;
    context->stats.store_failures += !reply;
    if (reply && reply->connection_number != context->connection_number) {
        if (context->connection_number) context->settle_time = now + BT_MS(BT_LEASE_MS);
        context->connection_number = reply->connection_number;
        bt_cluster_request_resync(context);
    }
    call->handle_reply(call->owner, reply, now);
}

bool bt_cluster_submit(bt_cluster_context *context, const bt_store_request *request,
                       bt_cluster_call *call, bt_reply_fn *handle_reply, void *owner) {
    const bt_store *store = &context->options.store;
    *call = (bt_cluster_call){{.complete = complete_call}, context, handle_reply, owner, false};
    call->is_pending = store->submit(store->context, request, &call->store_call);
    context->stats.store_operations += call->is_pending;
    context->stats.is_store_up &= call->is_pending;
    return call->is_pending;
}

bool bt_cluster_is_settled(const bt_cluster_context *context, const bt_store_reply *reply,
                           bt_time now) {
    return reply->store_age_ms >= BT_LEASE_MS && now >= context->settle_time;
}

/* ---- Keys and sealing ---- */

bt_store_key bt_cluster_make_key(const bt_cluster_context *context, bt_key_domain domain,
                                 const void *name, size_t size) {
    uint8_t input[1 + KEY_NAME_MAX_BYTES], digest[crypto_shorthash_BYTES];
    baton_writer w = baton_writer_on(input, sizeof input);
    baton_write_u8(&w, (uint8_t)domain);
    baton_write_bytes(&w, name, size);
    crypto_shorthash(digest, input, w.size, context->hash_key);
    baton_reader r = baton_reader_on(digest, sizeof digest);
    return baton_read_u64(&r);
}

bt_store_key bt_cluster_make_room_key(const bt_cluster_context *context, const char *code) {
    char normalized[BT_ROOM_CODE_MAX_BYTES + 1];
    bt_room_code_normalize(code, normalized);
    return bt_cluster_make_key(context, BT_KEY_ROOM, normalized, strlen(normalized));
}

bt_store_key bt_cluster_make_listing_key(const bt_cluster_context *context, const char *game) {
    return bt_cluster_make_key(context, BT_KEY_LISTING_INDEX, game, strlen(game));
}

static void encode_key(bt_store_key key, uint8_t bytes[sizeof(bt_store_key)]) {
    baton_writer w = baton_writer_on(bytes, sizeof key);
    baton_write_u64(&w, key);
}

bt_store_key bt_cluster_make_lock_key(const bt_cluster_context *context, bt_store_key key) {
    uint8_t bytes[sizeof key];
    encode_key(key, bytes);
    return bt_cluster_make_key(context, BT_KEY_LOCK, bytes, sizeof bytes);
}

/* The result is the ciphertext, the tag and a random nonce. */
bt_span bt_cluster_seal(const bt_cluster_context *context, bt_store_key key, uint8_t *buffer,
                        size_t size) {
    const bt_random *random = &context->port.env->context->io.random;
    uint8_t *nonce = buffer + size + BT_TAG_BYTES;
    uint8_t associated[sizeof key];
    encode_key(key, associated);
    random->fill(random->context, nonce, NONCE_BYTES);
    crypto_aead_xchacha20poly1305_ietf_encrypt(buffer, NULL, buffer, size, associated,
                                               sizeof associated, NULL, nonce, context->seal_key);
    return (bt_span){buffer, size + BT_SEAL_OVERHEAD_BYTES};
}

baton_reader bt_cluster_unseal(const bt_cluster_context *context, bt_store_key key, bt_span sealed,
                               uint8_t *buffer, size_t capacity) {
    const size_t size = sealed.size - BT_SEAL_OVERHEAD_BYTES;
    uint8_t associated[sizeof key];
    encode_key(key, associated);
    if (sealed.size < BT_SEAL_OVERHEAD_BYTES || size > capacity ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            buffer, NULL, NULL, sealed.data, size + BT_TAG_BYTES, associated, sizeof associated,
            sealed.data + size + BT_TAG_BYTES, context->seal_key) != 0)
        return (baton_reader){.failed = true};
    return baton_reader_on(buffer, size);
}
