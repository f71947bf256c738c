/* One peer's encrypted session, from the handshake until it is closed, and the table of them. */
#ifndef BT_SESSION_H
#define BT_SESSION_H

#include "common/base/hash_table.h"
#include "common/base/list.h"
#include "common/base/timer_heap.h"
#include "common/base/token_bucket.h"
#include "common/netchan/packet_builder.h"
#include "common/state/state_sender.h"
#include "server/core/context.h"

typedef enum bt_session_state {
    BT_SESSION_HANDSHAKE_COMPLETE, /* not yet in a room */
    BT_SESSION_DEFERRED,           /* its request waits for the cluster's store */
    BT_SESSION_JOINED,
    BT_SESSION_CLOSING /* until the peer acknowledges the rest of the control stream */
} bt_session_state;

/* A member's position in the room's sequence of states and rosters. */
typedef struct bt_catch_up_cursor {
    bt_state_id state;
    uint32_t round;           /* of `state`; without one, the round in which the member joined */
    uint32_t roster_revision; /* of the member's newest roster; 0 if it has none */
    uint32_t roster_version;  /* bt_room.roster_version of that roster; 0 to send the current one */
    uint32_t private_rows_version; /* the roster_version that they were sent for */
} bt_catch_up_cursor;

/* What the member has been sent on this session. Written only by fanout.c. */
typedef struct bt_replication_state {
    bt_state_sender state_sender;
    bt_catch_up_cursor cursor;    /* what it has acknowledged, or is queued on the control stream */
    uint32_t virtual_input_epoch; /* in which it got the virtual players' input as a successor */
    uint32_t token_incarnation;   /* the newest incarnation whose token it got as master */
    uint32_t checkpoint_version, fallbacks_version;
    size_t max_unacked_bytes; /* on the control stream, for the messages of the current flush */
    uint32_t master_ack_consumed_tick;
    bt_time master_ack_time;
    bool response_due;
} bt_replication_state;

/* What the member has been sent on this session. Written only by metadata_sender.c. */
typedef struct bt_sent_metadata {
    uint32_t property_version;
    uint32_t account_player_id; /* the newest player whose account it got as master */
} bt_sent_metadata;

/* Answers a retransmitted handshake_init. */
typedef struct bt_cached_handshake {
    uint8_t peer_ephemeral[BT_KEY_BYTES];
    uint8_t response[BT_HANDSHAKE_REPLY_BYTES];
} bt_cached_handshake;

typedef struct bt_session_table {
    bt_relay_context *context;
    bt_hash_table by_id;
    bt_timer_heap timers;
    bt_list unjoined; /* sessions that are not BT_SESSION_JOINED, oldest first */
} bt_session_table;

typedef struct bt_session {
    bt_relay_context *context;
    struct bt_member *member; /* NULL unless BT_SESSION_JOINED */
    bt_session_state state;
    bt_token_bucket packet_rate, byte_rate;
    bt_path path;
    bt_replication_state replication;
    bt_sent_metadata metadata;
    bt_netchan netchan;
    size_t scanned_stream_bytes; /* searched for a keyframe. Written only by dispatch.c. */

    /* Written only by pending_close.c. */
    struct bt_close_delivery {
        uint64_t key; /* of the pending close that this session delivers, or 0 */
        size_t next_index;
        uint32_t acked_offset;   /* of the control stream, at the last packet */
        bt_state_id known_state; /* keyframes up to this one are skipped */
        bool is_queued;          /* every message is on the control stream */
    } close_delivery;

    /* Path migration. */
    bt_path challenged_path;
    uint64_t challenge;
    bt_time challenge_time;

    bt_session_table *table;
    bt_timer timer; /* BT_NEVER while BT_SESSION_JOINED: the room's timer applies */
    bt_time unjoined_since;
    bt_list unjoined_link;
    bt_cached_handshake handshake;
} bt_session;

/* Prefetches the fields that every packet touches. */
static inline void bt_session_prefetch(const bt_session *session) {
    bt_prefetch(session, offsetof(bt_session, close_delivery));
}

/* With this much unacknowledged on the control stream, updates are deferred and so coalesce. */
enum { BT_STREAM_UNACKED_MAX_BYTES = 4096 };

static inline bool bt_session_has_stream_capacity(const bt_session *session) {
    return session->netchan.stream.out.size < BT_STREAM_UNACKED_MAX_BYTES;
}

/* Rates for bt_session_charge_work. */
enum {
    BT_RECORDS_PER_S = 200,
    BT_STATES_PER_S = 1000,
    BT_LARGE_STATES_PER_S = 500,
    BT_REJECTED_STATES_PER_S = 4000
};

/* Returns the session that contains `link`, or NULL if `link` is the list head. */
static inline bt_session *bt_session_table_get_unjoined(const bt_session_table *table,
                                                        bt_list *link) {
    return link == &table->unjoined ? NULL : BT_LIST_ITEM(link, bt_session, unjoined_link);
}

void bt_session_table_init(bt_session_table *table, bt_relay_context *context);
/* Frees every session without closing its path. */
void bt_session_table_clear(bt_session_table *table);
/* Calls bt_session_advance for each session whose timer has expired. */
void bt_session_table_advance(bt_session_table *table, bt_time now);

/* NULL if allocation fails. */
bt_session *bt_session_new(bt_session_table *table, uint32_t id, const bt_path *path,
                           const bt_noise_keys *keys, const bt_cached_handshake *handshake,
                           bt_time now);
void bt_session_free(bt_session *session);
void bt_session_attach_member(bt_session *session, struct bt_member *member);
/* Queues `closed`, unless it is NULL or the session delivers a pending close. The session's timer
 * sends it, after the room's record has been stored. */
void bt_session_close(bt_session *session, const bt_closed *closed, bt_time now);
void bt_session_defer(bt_session *session);
/* Keeps the client of a deferred session from starting a new handshake. */
void bt_session_send_keepalive(bt_session *session, bt_time now);
/* Closes the session, and sends its client to another relay. */
void bt_session_redirect(bt_session *session, const bt_redirect *redirect, bt_time now);
/* For an unjoined session: sends its control stream, or frees it if it is finished or timed out. */
void bt_session_advance(bt_session *session, bt_time now);

/* False, and counted as a drop, if a packet of `size` bytes exceeds the session's rate limits. */
bool bt_session_consume_rate(bt_session *session, size_t size, bt_time now);
/* Charges 1/per_s seconds of the session's packet rate for work that affects the whole room. That
 * limits such work to `per_s` times a second. */
void bt_session_charge_work(bt_session *session, uint32_t per_s, bt_time now);

/* True if the session may move to `path`. Otherwise the peer needs a new handshake. */
bool bt_session_can_migrate(const bt_session *session, const bt_path *path);
/* Call when an authenticated packet of `size` bytes arrives on another path. */
void bt_session_send_path_challenge(bt_session *session, const bt_path *path, size_t size,
                                    bt_time now);
void bt_session_handle_path_response(bt_session *session, const bt_path *path, uint64_t response);

void bt_session_begin_packets(bt_session *session, bt_packet_builder *builder, bt_time now);

#endif
