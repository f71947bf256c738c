/* The client's end of a session with a relay: handshake, netchan and control messages. */
#ifndef BT_CLIENT_SESSION_H
#define BT_CLIENT_SESSION_H

#include "client/core/net/relay_directory.h"
#include "common/netchan/packet_builder.h"

typedef enum bt_client_session_state {
    BT_CLIENT_SESSION_IDLE,
    BT_CLIENT_SESSION_CONNECTING,
    BT_CLIENT_SESSION_OPEN,
    BT_CLIENT_SESSION_REPLACING,   /* open but idle, while the connector attempts a new handshake */
    BT_CLIENT_SESSION_FALLING_BACK /* open, while the connector attempts a reliable transport */
} bt_client_session_state;

/* What bt_client_session_receive made of a packet. */
typedef enum bt_receive_result {
    BT_RECEIVE_NOTHING,         /* dropped, or an intermediate step of a handshake */
    BT_RECEIVE_HANDSHAKE_DONE,  /* `netchan` is new */
    BT_RECEIVE_UNKNOWN_SESSION, /* unauthenticated: the relay may have lost the session */
    BT_RECEIVE_NEWEST,          /* authenticated data with the highest counter so far */
    BT_RECEIVE_REORDERED        /* other authenticated data */
} bt_receive_result;

typedef enum bt_peek_result { BT_PEEK_EMPTY, BT_PEEK_MESSAGE, BT_PEEK_MALFORMED } bt_peek_result;

typedef void bt_trace_frame_fn(void *context, const bt_frame *frame);

typedef struct bt_client_session {
    const bt_client_io *io;
    const bt_invite *target;
    baton_transport transport_mode;
    bt_client_session_state state;
    bt_trace_frame_fn *trace_frame; /* may be NULL */
    void *trace_context;

    /* Set by the most recent handshake. Before the first, `transport` is io->transports[0]. */
    bt_path path;
    const bt_transport_info *transport;
    bt_netchan netchan;
    bool has_tried_fallback; /* since that handshake */
    /* Data packets, over all handshakes. */
    uint64_t bytes_sent, bytes_received, packets_sent, packets_received;

    size_t address_count;
    bt_address addresses[BT_MAX_ADDRESSES];
    bt_address preferred_address; /* of the last join that was accepted, if has_preferred_address */
    bool has_preferred_address;
    bt_connector connector;
    bt_relay_directory directory;
} bt_client_session;

/* `session` must be zeroed. `io` and `target` must outlive it. */
void bt_client_session_init(bt_client_session *session, const bt_client_io *io,
                            const bt_invite *target, baton_transport transport_mode);
/* Calls `trace_frame` for each frame sent from now on. */
void bt_client_session_set_trace(bt_client_session *session, bt_trace_frame_fn *trace_frame,
                                 void *context);
/* Frees the control stream and wipes the keys. */
void bt_client_session_clear(bt_client_session *session);

/* Starts the first handshake. Addresses beyond BT_MAX_ADDRESSES are ignored. */
void bt_client_session_connect(bt_client_session *session, const bt_address *addresses,
                               size_t address_count, bt_time now);
/* Starts a new handshake for an open session. The session stays open meanwhile, unless its
 * transport has_connection. */
void bt_client_session_reconnect(bt_client_session *session, bt_time now);
/* Drops the open session, and continues the handshake with other relays of the same host name. */
void bt_client_session_skip_relay(bt_client_session *session, baton_result reason,
                                  bool is_reason_deferred, bt_time now);
/* As above, but retries this relay later. */
void bt_client_session_postpone_relay(bt_client_session *session, bt_time now);
/* Stores a cluster's control message in `directory`. A redirect then drops the open session, with
 * its unread messages, and starts a new handshake. */
void bt_client_session_handle_cluster_control(bt_client_session *session, const bt_control *message,
                                              bt_time now);
/* The relay has accepted a join, so later handshakes try its address first. */
void bt_client_session_prefer_path(bt_client_session *session);
/* Adds the result of a new name lookup, and restarts a handshake in progress if an address is new.
 */
void bt_client_session_update_addresses(bt_client_session *session, const bt_address *addresses,
                                        size_t address_count, bt_time now);
/* Tries a reliable transport, once and for a limited time, if the path drops large packets. */
void bt_client_session_advance_fallback(bt_client_session *session, bt_time now);
/* Abandons a first handshake, so that bt_client_session_connect can start another. */
void bt_client_session_stop_connecting(bt_client_session *session);

static inline bool bt_client_session_is_open(const bt_client_session *session) {
    return session->state == BT_CLIENT_SESSION_OPEN ||
           session->state == BT_CLIENT_SESSION_REPLACING ||
           session->state == BT_CLIENT_SESSION_FALLING_BACK;
}

static inline bool bt_client_session_is_connecting(const bt_client_session *session) {
    return session->state == BT_CLIENT_SESSION_CONNECTING ||
           session->state == BT_CLIENT_SESSION_REPLACING;
}

/* These three apply to the handshake in progress. Without one they do nothing, and return BT_NEVER
 * and BATON_OK. */
void bt_client_session_transmit_handshake(bt_client_session *session, bt_time now);
bt_time bt_client_session_get_handshake_deadline(const bt_client_session *session);
baton_result bt_client_session_get_handshake_result(const bt_client_session *session, bt_time now);

/* Decrypts `packet` in place. Sets `body` for BT_RECEIVE_NEWEST and BT_RECEIVE_REORDERED. */
bt_receive_result bt_client_session_receive(bt_client_session *session, const bt_path *path,
                                            uint8_t *packet, size_t size, bt_span *body,
                                            bt_time now);
void bt_client_session_begin_packet(bt_client_session *session, bt_packet_builder *builder,
                                    bt_time now);
/* Sends the control stream's due data and acknowledgement, if any. */
void bt_client_session_flush_control(bt_client_session *session, bt_time now);

/* Decodes the oldest unread control message. Its spans are valid until the next pop. */
bt_peek_result bt_client_session_peek_control(const bt_client_session *session,
                                              bt_control *message);
void bt_client_session_pop_control(bt_client_session *session);
bool bt_client_session_has_control(const bt_client_session *session);
/* True if any unread control message is BT_CONTROL_CLOSED. */
bool bt_client_session_has_pending_close(const bt_client_session *session);

#endif
