/* Answers handshake_init packets. Each costs only hashes until its cookie validates the source
 * address; allocation and Diffie-Hellman come after that. */
#include "server/core/handshake.h"

#include <sodium.h>

#define COOKIE_PERIOD_US BT_MS(16000)  /* a cookie is valid in its period and the next */
#define EVICTABLE_AFTER_US BT_MS(1000) /* long enough for a legitimate client to join */
#define OVER_FAIR_SHARE_BURST_US BT_MS(250)

enum { SESSION_ID_PROBES = 4, OVER_FAIR_SHARE_COST = 4 };

/* The `domain` of compute_mac: 0 for session ids, and a period number of at least 1 for cookies. */
enum { SESSION_ID_DOMAIN = 0, FIRST_COOKIE_PERIOD = 2 };

/* A MAC, keyed by the process's secret, of the packet's source and ephemeral key. */
static void compute_mac(const bt_relay_context *context, const bt_path *path, const bt_packet *init,
                        uint64_t domain, uint8_t mac[BT_COOKIE_BYTES]) {
    uint8_t input[sizeof path->remote + 2 * sizeof(uint64_t) + BT_KEY_BYTES];
    baton_writer w = baton_writer_on(input, sizeof input);
    baton_write_bytes(&w, &path->remote, sizeof path->remote);
    baton_write_u64(&w, path->connection_id);
    baton_write_u64(&w, domain);
    baton_write_bytes(&w, init->ephemeral, BT_KEY_BYTES);
    /* Two SipHash keys, because a minimal build of libsodium lacks the 128-bit variant. */
    crypto_shorthash(mac, input, w.size, context->secret);
    crypto_shorthash(mac + crypto_shorthash_BYTES, input, w.size,
                     context->secret + crypto_shorthash_KEYBYTES);
}

/* Sends a cookie reply if the cookie in `init` is invalid. */
static bool check_cookie(bt_relay_context *context, const bt_path *path, const bt_packet *init,
                         bt_time now) {
    const uint64_t period = now / COOKIE_PERIOD_US + FIRST_COOKIE_PERIOD;
    uint8_t cookie[BT_COOKIE_BYTES];
    compute_mac(context, path, init, period - 1, cookie);
    if (crypto_verify_16(cookie, init->cookie) == 0) return true;
    compute_mac(context, path, init, period, cookie);
    if (crypto_verify_16(cookie, init->cookie) == 0) return true;
    bt_context_send_response(
        context, path,
        &(bt_packet){BT_PACKET_COOKIE_REPLY, .ephemeral = init->ephemeral, .cookie = cookie});
    return false;
}

static void send_reject(bt_relay_context *context, const bt_path *path, const bt_packet *init,
                        baton_result reason) {
    context->stats.refusals[reason]++;
    bt_context_send_response(
        context, path,
        &(bt_packet){BT_PACKET_HANDSHAKE_REJECT, .ephemeral = init->ephemeral, .reason = reason});
}

static void send_response(const bt_session *session) {
    bt_context_send_response(
        session->context, &session->path,
        &(bt_packet){BT_PACKET_HANDSHAKE_RESPONSE, .reply = session->handshake.response});
}

/* Addresses over their fair share together get a quarter of handshakes_per_s, so a few of them can
 * neither starve the others nor saturate the CPU with Diffie-Hellman. */
static bool consume_total_rate(bt_handshake_server *server, bt_handshake_kind kind,
                               const bt_address *address, bt_time now) {
    bt_handshake_rates *rates = &server->rates[kind];
    const uint64_t cost = bt_handshake_kind_get_cost(kind);
    const uint32_t per_s = server->context->settings.limits.handshakes_per_s;
    return (bt_address_limits_consume_fair_share(server->address_limits, kind, address, now) ||
            bt_token_bucket_try_consume(&rates->over_fair_share, cost * OVER_FAIR_SHARE_COST, per_s,
                                        OVER_FAIR_SHARE_BURST_US, now)) &&
           bt_token_bucket_try_consume(&rates->total, cost, per_s, BT_SECOND_US, now);
}

bool bt_handshake_admit_tls(bt_handshake_server *server, const bt_address *address, bt_time now) {
    bt_drop reason;
    if (!bt_address_limits_consume_handshake(server->address_limits, address, now))
        reason = BT_DROP_ADDRESS_HANDSHAKE_RATE;
    else if (!consume_total_rate(server, BT_HANDSHAKE_TLS, address, now))
        reason = BT_DROP_HANDSHAKE_RATE;
    else return true;
    server->context->stats.drops[reason]++;
    return false;
}

/* Evicts the oldest unjoined session if necessary. False, and counted as a drop, at a limit. */
static bool reserve_capacity(bt_handshake_server *server, const bt_path *path, bt_time now) {
    bt_relay_context *context = server->context;
    bt_session *oldest =
        bt_session_table_get_unjoined(server->sessions, server->sessions->unjoined.next);
    const bool is_full = oldest && context->stats.handshakes >= context->settings.limits.handshakes;
    bt_drop reason;
    if (!bt_address_limits_consume_handshake(server->address_limits, &path->remote, now))
        reason = BT_DROP_ADDRESS_HANDSHAKE_RATE;
    else if (is_full && now < oldest->unjoined_since + EVICTABLE_AFTER_US)
        reason = BT_DROP_HANDSHAKES;
    else if (!consume_total_rate(server, BT_HANDSHAKE_NOISE, &path->remote, now))
        reason = BT_DROP_HANDSHAKE_RATE;
    else {
        if (is_full) bt_session_free(oldest);
        return true;
    }
    context->stats.drops[reason]++;
    return false;
}

static void create_session(const bt_handshake_server *server, const bt_path *path,
                           const bt_packet *init, uint32_t id, bt_time now) {
    bt_relay_context *context = server->context;
    uint8_t payload[BT_HANDSHAKE_PAYLOAD_BYTES];
    baton_writer w = baton_writer_on(payload, sizeof payload);
    baton_write_u32(&w, id);

    const bt_noise_first_message first_message = bt_packet_get_first_message(init->ephemeral);
    bt_cached_handshake handshake;
    bt_key_pair ephemeral;
    bt_noise_keys keys;
    memcpy(handshake.peer_ephemeral, init->ephemeral, BT_KEY_BYTES);
    bt_key_pair_generate(&ephemeral, &context->io.random);
    if (bt_noise_reply(&first_message, &context->identity, &ephemeral, (bt_span){payload, w.size},
                       handshake.response, &keys)) {
        const bt_session *session =
            bt_session_new(server->sessions, id, path, &keys, &handshake, now);
        if (session) send_response(session);
        else send_reject(context, path, init, BATON_RATE_LIMITED);
    } else context->stats.drops[BT_DROP_MALFORMED]++;
    sodium_memzero(&ephemeral, sizeof ephemeral);
    sodium_memzero(&keys, sizeof keys);
}

void bt_handshake_handle_init(bt_handshake_server *server, const bt_path *path,
                              const bt_packet *init, bt_time now) {
    bt_relay_context *context = server->context;
    if (init->version != BT_PROTOCOL_VERSION || context->stopped) {
        send_reject(context, path, init,
                    context->stopped ? BATON_RELAY_STOPPED : BATON_VERSION_DIFFERS);
        return;
    }
    if (!check_cookie(context, path, init, now)) return;

    /* The session id is derived from `init`, so a retransmission finds its session in by_id. */
    uint8_t candidate_ids[BT_COOKIE_BYTES];
    compute_mac(context, path, init, SESSION_ID_DOMAIN, candidate_ids);
    baton_reader r = baton_reader_on(candidate_ids, sizeof candidate_ids);
    for (size_t i = 0; i < SESSION_ID_PROBES; i++) {
        const uint32_t id = baton_read_u32(&r);
        const bt_session *session = bt_hash_table_find(&server->sessions->by_id, id);
        if (session &&
            memcmp(session->handshake.peer_ephemeral, init->ephemeral, BT_KEY_BYTES) != 0)
            continue;

        if (session && session->state == BT_SESSION_HANDSHAKE_COMPLETE) send_response(session);
        else if (session) context->stats.drops[BT_DROP_REPLAYED]++;
        else if (reserve_capacity(server, path, now)) create_session(server, path, init, id, now);
        else send_reject(context, path, init, BATON_RATE_LIMITED);
        return;
    }
}
