/* A client's connection to its room, across sessions: join, timeout detection and resume. */
#ifndef BT_CONNECTION_H
#define BT_CONNECTION_H

#include "client/core/net/client_session.h"
#include "client/core/room/client_config.h"
#include "client/core/room/membership.h"
#include "common/state/history.h"

typedef enum bt_connection_state {
    BT_CONNECTION_RESOLVING,     /* waiting for bt_connection_connect */
    BT_CONNECTION_CONNECTING,    /* no session, and not yet joined */
    BT_CONNECTION_DERIVING_KEYS, /* waiting for bt_connection_set_keys */
    BT_CONNECTION_JOINING,       /* a join or resume request is outstanding */
    BT_CONNECTION_ESTABLISHED,
    BT_CONNECTION_RECONNECTING, /* joined, but the session was dropped */
    BT_CONNECTION_CLOSED
} bt_connection_state;

typedef struct bt_connection {
    const bt_client_config *config;
    const bt_membership *membership;
    const bt_history *history; /* a resume request names its newest state */
    bt_connection_state state;
    baton_result result; /* BATON_OK until closed */
    bool has_joined;

    /* Active time is last_run_time - suspended_us. It excludes periods in which the client did not
     * run, so that those do not count as the relay's idle time. */
    bt_time last_run_time, suspended_us;
    /* These three are in active time. */
    bt_time last_receive_time;    /* from the room's relay */
    bt_time session_receive_time; /* on the current session, or when its join request was queued */
    bt_time connect_deadline;

    uint32_t last_state_tick; /* history->newest at the last bt_connection_advance */
    bt_time last_state_time;  /* when that changed */

    bt_client_session session;

    uint64_t room_id;
    bt_invite target;
    bool is_pinned_by_game; /* in options.url, and not by an invite to a room or a handshake */
    bt_relay_list relays;   /* the alternatives in options.url, nearest first */
    size_t next_relay_index;
    baton_result skipped_relay_reason; /* why the previous one refused, or BATON_OK */
    /* A pass offers the join to each relay of options.url in turn. */
    bool is_pass_rate_limited; /* one of several relays refused to look for the room */
    bt_time retry_pass_time;   /* when the current pass starts; 0 for the first */
    uint8_t relay_key[BT_KEY_BYTES];
    bool has_addresses_from_relay; /* a relay has sent a redirect or fallbacks */
    bool is_relay_key_trusted;     /* that relay may have the auth token, and its key is pinned */
    bool has_password_keys;        /* derived for relay_key */
    uint8_t room_password_key[BT_KEY_BYTES], relay_password_key[BT_KEY_BYTES];

    char error[BT_ERROR_BYTES];
    char close_text[BT_TEXT_MAX_BYTES + 1];    /* passed to a kick, or to the end of the room */
    char relay_address[BT_ADDRESS_TEXT_BYTES]; /* of the last accepted join or resume */
    char invite[BT_INVITE_TEXT_BYTES], ticket[BT_TICKET_TEXT_BYTES]; /* "" until joined */
} bt_connection;

/* `connection` must be zeroed and must not move. The four pointers must outlive it. */
void bt_connection_init(bt_connection *connection, const bt_client_io *io,
                        const bt_client_config *config, const bt_membership *membership,
                        const bt_history *history, bt_time now);
/* Frees the session and wipes all secrets. */
void bt_connection_clear(bt_connection *connection);

/* These eight implement the functions of client.h that have the same parameters. */
void bt_connection_set_target(bt_connection *connection, const bt_invite *invite);
void bt_connection_connect(bt_connection *connection, const bt_address *addresses,
                           size_t address_count, bt_time now);
bool bt_connection_needs_lookup(const bt_connection *connection);
bool bt_connection_is_connect_timed_out(bt_connection *connection, bt_time now);
void bt_connection_close(bt_connection *connection, baton_result reason, const char *detail);
void bt_connection_handle_path_closed(bt_connection *connection, const bt_path *path, bt_time now);
const uint8_t *bt_connection_get_key_request(const bt_connection *connection);
void bt_connection_set_keys(bt_connection *connection, const uint8_t relay_key[BT_KEY_BYTES],
                            const uint8_t room_password_key[BT_KEY_BYTES],
                            const uint8_t relay_password_key[BT_KEY_BYTES]);

/* See bt_client_set_relays. */
void bt_connection_set_relays(bt_connection *connection, const bt_relay_list *relays);

/* Records that the client runs at `now`. Returns the active time. */
bt_time bt_connection_update_clock(bt_connection *connection, bt_time now);
/* Active time since the last authenticated packet. */
bt_time bt_connection_get_idle_time(const bt_connection *connection);
/* Nothing has arrived on the current session for BT_INTERRUPTION_TIMEOUT_US. */
bool bt_connection_is_session_idle(const bt_connection *connection);
bool bt_connection_is_interrupted(const bt_connection *connection);
bool bt_connection_can_send(const bt_connection *connection);
/* True from the first bt_connection_complete_join on, even when closed. */
static inline bool bt_connection_has_joined(const bt_connection *connection) {
    return connection->has_joined;
}

/* Returns true, and sets `body` and `is_newest`, if `packet` is authenticated data. */
bool bt_connection_receive(bt_connection *connection, const bt_path *path, uint8_t *packet,
                           size_t size, bt_span *body, bool *is_newest, bt_time now);
/* Handles the relay's response to the join request. Returns true if it accepted: the caller then
 * calls bt_connection_complete_join or bt_connection_close, and `accept` is valid until then. */
bool bt_connection_poll_join(bt_connection *connection, bt_join_accept *accept, bt_time now);
void bt_connection_complete_join(bt_connection *connection, const bt_join_accept *accept);

/* True if the connection is established and has an unread control message. */
bool bt_connection_has_control(const bt_connection *connection);
/* Decodes that message, whose spans are valid until bt_connection_pop_control. Returns false if
 * there is none, or if it is malformed, which closes the connection. */
bool bt_connection_peek_control(bt_connection *connection, bt_control *message);
void bt_connection_pop_control(bt_connection *connection);
/* Queues `message`. False if the control stream has no capacity for it. */
bool bt_connection_send_control(bt_connection *connection, const bt_control *message);
/* Acknowledges the control stream immediately, because the session is about to be dropped. */
void bt_connection_send_control_ack(bt_connection *connection, bt_time now);
void bt_connection_handle_closed(bt_connection *connection, const bt_closed *closed);
/* For BT_CONTROL_REDIRECT, BT_CONTROL_FALLBACKS and BT_CONTROL_CHECKPOINT. */
void bt_connection_handle_cluster_control(bt_connection *connection, const bt_control *message,
                                          bt_time now);

/* Runs the timers: retransmits handshakes, starts a resume, or closes on a timeout. */
void bt_connection_advance(bt_connection *connection, bt_time now);
bt_time bt_connection_get_deadline(const bt_connection *connection);
void bt_connection_begin_packet(bt_connection *connection, bt_packet_builder *builder, bt_time now);
void bt_connection_trace_frame(const bt_connection *connection, const char *direction,
                               const bt_frame *frame);

#endif
