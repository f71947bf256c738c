/* Races handshakes with a relay over candidates of transport, address and start delay. */
#ifndef BT_CONNECTOR_H
#define BT_CONNECTOR_H

#include "baton.h"
#include "client/core/room/client_io.h"
#include "common/netchan/netchan.h"

enum { BT_MAX_CANDIDATES = BT_MAX_CLIENT_TRANSPORTS * BT_MAX_ADDRESSES };

typedef struct bt_candidate {
    bt_path path;
    bt_time start_delay_us;
    bt_time cookie_delay_us; /* from a cookie reply to the next handshake_init */
} bt_candidate;

typedef struct bt_candidate_list {
    size_t count;
    bt_candidate items[BT_MAX_CANDIDATES];
} bt_candidate_list;

typedef enum bt_attempt_state {
    BT_ATTEMPT_SCHEDULED,
    BT_ATTEMPT_ACTIVE,
    BT_ATTEMPT_FAILED
} bt_attempt_state;

typedef struct bt_attempt {
    bt_candidate candidate;
    bt_attempt_state state;
    bt_time next_send_time, last_receive_time;
    bt_time last_send_time; /* 0 before the first handshake_init */
    uint8_t cookie[BT_COOKIE_BYTES];
    bt_key_pair ephemeral;
} bt_attempt;

typedef struct bt_connector {
    const bt_client_io *io;
    const bt_invite *target; /* supplies the pinned fingerprint */
    bt_time start_time;
    size_t attempt_count;
    bt_attempt attempts[BT_MAX_CANDIDATES];
    baton_result reject_reason; /* the most specific so far, or BATON_OK */
    bt_time reject_deadline;    /* when reject_reason becomes final although attempts remain */

    /* Set by the most recent successful handshake. */
    bt_path path;
    uint8_t relay_key[BT_KEY_BYTES];
} bt_connector;

/* Lists one candidate for each address and each transport of `io` that `mode` allows: BATON_UDP
 * selects the unreliable transports, and BATON_TCP the reliable ones. `previous_path` is the path
 * of the session to resume, or NULL. */
void bt_candidate_list_build(bt_candidate_list *list, const bt_client_io *io,
                             const bt_address *addresses, size_t address_count,
                             baton_transport mode, const bt_path *previous_path);

/* `io` and `target` must outlive `connector`. */
void bt_connector_start(bt_connector *connector, const bt_client_io *io, const bt_invite *target,
                        const bt_candidate_list *candidates, bt_time now);
/* Closes the connection of every started attempt except that on `kept_path`, which may be NULL. */
void bt_connector_close_paths(const bt_connector *connector, const bt_path *kept_path);
/* Wipes the ephemeral secrets, which would decrypt a recording of the session. An attempt that
 * continues gets a new one. */
void bt_connector_reset_attempts(bt_connector *connector);
void bt_connector_transmit(bt_connector *connector, bool is_leaving, bt_time now);
/* BT_NEVER once every attempt has failed. */
bt_time bt_connector_get_deadline(const bt_connector *connector);
/* Returns true, and restarts `netchan`, if `packet` completes a handshake with an acceptable key.
 */
bool bt_connector_receive(bt_connector *connector, const bt_path *path, const bt_packet *packet,
                          bt_netchan *netchan, bt_time now);
/* Excludes the address of the last handshake, and continues with the others. Relays may share a
 * key, so the key does not identify one. `reason` becomes final when no attempt remains or, if
 * !is_reason_deferred, after a grace period. */
void bt_connector_skip_relay(bt_connector *connector, baton_result reason, bool is_reason_deferred,
                             bt_time now);
/* Continues with the other addresses, and later retries that of the last handshake. */
void bt_connector_postpone_relay(bt_connector *connector, bt_time now);
/* The reason why connecting has failed, or BATON_OK while an attempt can still succeed. */
baton_result bt_connector_get_result(const bt_connector *connector, bt_time now);

#endif
