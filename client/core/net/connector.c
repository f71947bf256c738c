/* Staggered handshake attempts, as in Happy Eyeballs, with reliable transports as the fallback. */
#include "client/core/net/connector.h"

#include <sodium.h>

#define ADDRESS_STAGGER_US BT_MS(250)
#define FALLBACK_DELAY_US BT_MS(800)
#define FALLBACK_RESUME_DELAY_US BT_MS(400)
/* A restarted relay responds on all transports at once, and the unreliable one should win. */
#define FALLBACK_COOKIE_DELAY_US BT_MS(400)
/* A connection opened during an outage backs off exponentially. Reopening it resets the backoff. */
#define REOPEN_TIMEOUT_US BT_MS(2000)
#define SLOW_RETRANSMIT_INTERVAL_US BT_MS(200)
#define REJECT_GRACE_US BT_MS(800) /* time left to the other addresses after one rejects */
#define POSTPONE_US BT_MS(3000)

/* ---- Candidates ---- */

static bool is_transport_allowed(const bt_transport_info *transport, baton_transport mode,
                                 const bt_address *address) {
    return transport && mode != (transport->is_reliable ? BATON_UDP : BATON_TCP) &&
           !(transport->needs_ip_address && bt_address_is_any(address));
}

/* NULL if no unreliable transport can reach `address`. */
static const bt_transport_info *find_unreliable_transport(const bt_client_io *io,
                                                          const bt_address *address) {
    for (size_t index = 0; index < BT_MAX_CLIENT_TRANSPORTS; index++)
        if (is_transport_allowed(io->transports[index], BATON_UDP, address))
            return io->transports[index];
    return NULL;
}

void bt_candidate_list_build(bt_candidate_list *list, const bt_client_io *io,
                             const bt_address *addresses, size_t address_count,
                             baton_transport mode, const bt_path *previous_path) {
    const bool was_reliable =
        previous_path && io->transports[previous_path->transport_index]->is_reliable;
    const bool delays_reliable = mode == BATON_UDP_THEN_TCP && !was_reliable;
    bt_time next_address_delay_us = previous_path ? ADDRESS_STAGGER_US : 0;
    list->count = 0;
    for (size_t i = 0; i < address_count && i < BT_MAX_ADDRESSES; i++) {
        const bool is_previous =
            previous_path && bt_address_equal(&addresses[i], &previous_path->remote);
        const bt_transport_info *preferred = find_unreliable_transport(io, &addresses[i]);
        for (uint32_t index = 0; index < BT_MAX_CLIENT_TRANSPORTS; index++) {
            const bt_transport_info *transport = io->transports[index];
            if (!is_transport_allowed(transport, mode, &addresses[i])) continue;
            bt_candidate *candidate = &list->items[list->count++];
            *candidate = (bt_candidate){.path = {.remote = addresses[i], .transport_index = index},
                                        .start_delay_us = is_previous ? 0 : next_address_delay_us};
            if (!delays_reliable || !transport->is_reliable || !preferred) continue;
            const bt_time setup_us = BT_MS(preferred->setup_ms);
            candidate->start_delay_us +=
                setup_us + (previous_path ? FALLBACK_RESUME_DELAY_US : FALLBACK_DELAY_US);
            candidate->cookie_delay_us = previous_path ? setup_us + FALLBACK_COOKIE_DELAY_US : 0;
        }
        if (!is_previous) next_address_delay_us += ADDRESS_STAGGER_US;
    }
}

/* ---- Sending ---- */

void bt_connector_start(bt_connector *connector, const bt_client_io *io, const bt_invite *target,
                        const bt_candidate_list *candidates, bt_time now) {
    sodium_memzero(connector, sizeof *connector);
    connector->io = io;
    connector->target = target;
    connector->start_time = now;
    connector->attempt_count = candidates->count;
    for (size_t i = 0; i < candidates->count; i++) {
        connector->attempts[i].candidate = candidates->items[i];
        connector->attempts[i].next_send_time = now + candidates->items[i].start_delay_us;
    }
}

static bool has_connection(const bt_connector *connector, const bt_path *path) {
    return connector->io->transports[path->transport_index]->has_connection;
}

void bt_connector_close_paths(const bt_connector *connector, const bt_path *kept_path) {
    for (size_t i = 0; i < connector->attempt_count; i++) {
        const bt_attempt *attempt = &connector->attempts[i];
        const bt_path *path = &attempt->candidate.path;
        if (has_connection(connector, path) && attempt->last_send_time &&
            !(kept_path && bt_path_equal(path, kept_path)))
            connector->io->close_path(connector->io->context, path);
    }
}

static void send_handshake_init(const bt_connector *connector, bt_attempt *attempt, bt_time now) {
    const bt_client_io *io = connector->io;
    const bt_path *path = &attempt->candidate.path;
    if (attempt->state == BT_ATTEMPT_SCHEDULED) {
        attempt->state = BT_ATTEMPT_ACTIVE;
        bt_key_pair_generate(&attempt->ephemeral, &io->random);
        attempt->last_receive_time = now;
    } else if (has_connection(connector, path) &&
               now >= attempt->last_receive_time + REOPEN_TIMEOUT_US) {
        io->close_path(io->context, path);
        attempt->last_receive_time = now;
    }
    attempt->last_send_time = now;

    uint8_t bytes[BT_HANDSHAKE_INIT_BYTES];
    const bt_packet packet = {BT_PACKET_HANDSHAKE_INIT, BT_PROTOCOL_VERSION,
                              attempt->ephemeral.public_key, .cookie = attempt->cookie};
    io->send_packet(io->context, path, bytes, bt_packet_write(&packet, bytes));
}

static bt_time get_retransmit_interval(const bt_connector *connector, bool is_leaving,
                                       bt_time now) {
    if (is_leaving) return BT_LEAVE_RETRANSMIT_US;
    return now < connector->start_time + BT_RETRANSMIT_DURATION_US ? BT_RETRANSMIT_INTERVAL_US
                                                                   : SLOW_RETRANSMIT_INTERVAL_US;
}

void bt_connector_transmit(bt_connector *connector, bool is_leaving, bt_time now) {
    for (size_t i = 0; i < connector->attempt_count; i++) {
        bt_attempt *attempt = &connector->attempts[i];
        if (attempt->state == BT_ATTEMPT_FAILED || now < attempt->next_send_time) continue;
        attempt->next_send_time = now + get_retransmit_interval(connector, is_leaving, now);
        send_handshake_init(connector, attempt, now);
    }
}

bt_time bt_connector_get_deadline(const bt_connector *connector) {
    bt_time deadline = BT_NEVER;
    for (size_t i = 0; i < connector->attempt_count; i++)
        if (connector->attempts[i].state != BT_ATTEMPT_FAILED)
            deadline = bt_min_u64(deadline, connector->attempts[i].next_send_time);
    return deadline;
}

/* ---- Receiving ---- */

static void record_reject(bt_connector *connector, baton_result reason, bt_time deadline) {
    /* A host name may resolve to several relays, of which all but one have the wrong key. */
    if (connector->reject_reason == BATON_OK || reason != BATON_WRONG_KEY)
        connector->reject_reason = reason;
    if (connector->reject_deadline != BT_NEVER) connector->reject_deadline = deadline;
}

/* Fails every attempt on `address`, and starts the first scheduled attempt immediately. */
static void fail_address(bt_connector *connector, bt_address address, baton_result reason,
                         bt_time now) {
    bool has_started_next = false;
    for (size_t i = 0; i < connector->attempt_count; i++) {
        bt_attempt *attempt = &connector->attempts[i];
        if (bt_address_equal(&attempt->candidate.path.remote, &address))
            attempt->state = BT_ATTEMPT_FAILED;
        if (attempt->state != BT_ATTEMPT_SCHEDULED || has_started_next) continue;
        attempt->next_send_time = now;
        has_started_next = true;
    }
    record_reject(connector, reason, now + REJECT_GRACE_US);
}

static baton_result check_relay_key(const bt_connector *connector,
                                    const uint8_t relay_key[BT_KEY_BYTES]) {
    uint8_t fingerprint[BT_FINGERPRINT_BYTES];
    bt_compute_fingerprint(relay_key, fingerprint);
    if (connector->target->pinned &&
        crypto_verify_16(fingerprint, connector->target->fingerprint) != 0)
        return BATON_WRONG_KEY;
    return BATON_OK;
}

void bt_connector_reset_attempts(bt_connector *connector) {
    for (size_t i = 0; i < connector->attempt_count; i++) {
        bt_attempt *attempt = &connector->attempts[i];
        sodium_memzero(&attempt->ephemeral, sizeof attempt->ephemeral);
        if (attempt->state == BT_ATTEMPT_ACTIVE) attempt->state = BT_ATTEMPT_SCHEDULED;
    }
}

static bool handle_handshake_response(bt_connector *connector, const bt_attempt *attempt,
                                      const uint8_t *reply, bt_netchan *netchan, bt_time now) {
    const bt_noise_first_message first_message =
        bt_packet_get_first_message(attempt->ephemeral.public_key);
    uint8_t payload[BT_HANDSHAKE_PAYLOAD_BYTES];
    uint8_t relay_key[BT_KEY_BYTES];
    bt_noise_keys keys;
    if (!bt_noise_finish(&first_message, attempt->ephemeral.secret,
                         (bt_span){reply, BT_HANDSHAKE_REPLY_BYTES}, payload, relay_key, &keys))
        return false;

    const baton_result result = check_relay_key(connector, relay_key);
    if (result == BATON_OK) {
        baton_reader reader = baton_reader_on(payload, sizeof payload);
        bt_netchan_clear(netchan);
        bt_netchan_start(netchan, BT_ENDPOINT_CLIENT, baton_read_u32(&reader), &keys,
                         now - attempt->last_send_time, now);
        connector->path = attempt->candidate.path;
        memcpy(connector->relay_key, relay_key, BT_KEY_BYTES);
        bt_connector_close_paths(connector, &connector->path);
        bt_connector_reset_attempts(connector);
    } else {
        fail_address(connector, attempt->candidate.path.remote, result, now);
    }
    sodium_memzero(&keys, sizeof keys);
    return result == BATON_OK;
}

static bt_attempt *find_attempt(bt_connector *connector, const bt_path *path) {
    for (size_t i = 0; i < connector->attempt_count; i++)
        if (bt_path_equal(&connector->attempts[i].candidate.path, path))
            return &connector->attempts[i];
    return NULL;
}

bool bt_connector_receive(bt_connector *connector, const bt_path *path, const bt_packet *packet,
                          bt_netchan *netchan, bt_time now) {
    bt_attempt *attempt = find_attempt(connector, path);
    if (!attempt || attempt->state != BT_ATTEMPT_ACTIVE) return false;
    attempt->last_receive_time = now;
    if (packet->type == BT_PACKET_HANDSHAKE_RESPONSE)
        return handle_handshake_response(connector, attempt, packet->reply, netchan, now);
    if (!packet->ephemeral ||
        memcmp(packet->ephemeral, attempt->ephemeral.public_key, BT_ECHO_BYTES) != 0)
        return false;

    if (packet->type == BT_PACKET_COOKIE_REPLY &&
        memcmp(attempt->cookie, packet->cookie, BT_COOKIE_BYTES) != 0) {
        memcpy(attempt->cookie, packet->cookie, BT_COOKIE_BYTES);
        attempt->next_send_time = now + attempt->candidate.cookie_delay_us;
    } else if (packet->type == BT_PACKET_HANDSHAKE_REJECT) {
        /* A rate limit is transient, so that attempt continues. */
        if (packet->reason != BATON_RATE_LIMITED)
            fail_address(connector, path->remote, packet->reason, now);
        else if (connector->reject_reason == BATON_OK)
            record_reject(connector, packet->reason, now + BT_RETRANSMIT_DURATION_US);
    }
    return false;
}

void bt_connector_skip_relay(bt_connector *connector, baton_result reason, bool is_reason_deferred,
                             bt_time now) {
    bt_connector_close_paths(connector, NULL);
    fail_address(connector, connector->path.remote, reason, now);
    if (is_reason_deferred) connector->reject_deadline = BT_NEVER;
}

void bt_connector_postpone_relay(bt_connector *connector, bt_time now) {
    bt_connector_close_paths(connector, NULL);
    for (size_t i = 0; i < connector->attempt_count; i++) {
        bt_attempt *attempt = &connector->attempts[i];
        if (bt_address_equal(&attempt->candidate.path.remote, &connector->path.remote))
            attempt->next_send_time = now + POSTPONE_US + attempt->candidate.start_delay_us;
    }
}

baton_result bt_connector_get_result(const bt_connector *connector, bt_time now) {
    const bool is_final =
        bt_connector_get_deadline(connector) == BT_NEVER || now >= connector->reject_deadline;
    return is_final ? connector->reject_reason : BATON_OK;
}
