/* The relay core. It has no sockets or clock: the caller supplies packets and the time, and the
 * core sends through a callback. */
#ifndef BT_RELAY_H
#define BT_RELAY_H

#include "baton_result.h"
#include "common/base/address.h"
#include "common/netchan/path.h"
#include "common/wire/listing.h"
#include "server/core/bans.h"

typedef struct bt_relay bt_relay;

typedef enum bt_hosting { BT_HOSTING_LOCAL, BT_HOSTING_ANYONE, BT_HOSTING_RANGES } bt_hosting;

enum { BT_HOSTING_MAX_RANGES = 64 };

/* A per-address limit counts an IPv6 /64 as one address. A rate allows a burst of one second unless
 * noted. */
typedef struct bt_relay_limits {
    uint32_t rooms;
    uint32_t rooms_per_address, rooms_per_account; /* a room counts against its master */
    uint32_t sessions; /* members of all rooms; a resume is never refused */
    uint32_t sessions_per_address;
    uint32_t handshakes; /* unjoined sessions at one time */
    uint32_t handshakes_per_s;
    uint32_t handshakes_per_address_per_s;        /* burst of 4 s */
    uint32_t failed_attempts_per_address_per_min; /* wrong codes, passwords; burst of 60 s */
    uint32_t session_packets_per_s, session_bytes_per_s;
    uint32_t room_packets_per_s, room_bytes_per_s; /* peer packets, counted per recipient */
    uint32_t handshake_timeout_ms;
    uint32_t timeout_ms;     /* the default room timeout */
    uint32_t max_timeout_ms; /* the maximum room timeout */
    uint32_t max_state_bytes;
    bool limit_loopback; /* apply the per-address limits to loopback too */
} bt_relay_limits;

typedef struct bt_relay_settings {
    char name[BT_NAME_MAX_BYTES + 1];
    char public_host[BT_HOST_MAX_BYTES + 1]; /* for invites, or "" */
    uint16_t public_port;                    /* 0 for the port that the client connected to */
    bt_hosting hosting;
    bt_range hosting_ranges[BT_HOSTING_MAX_RANGES]; /* with BT_HOSTING_LOCAL, these may host too */
    size_t hosting_range_count;
    bool has_password;
    uint8_t password_key[BT_KEY_BYTES]; /* from bt_password_key */
    bt_token_verifier token_verifier;   /* if `verify` is set, new members need an auth token */
    bt_relay_limits limits;
} bt_relay_settings;

typedef enum bt_log_event_type {
    BT_LOG_EVENT_ROOM_OPENED,
    BT_LOG_EVENT_ROOM_ENDED,
    BT_LOG_EVENT_JOINED,
    BT_LOG_EVENT_LEFT,
    BT_LOG_EVENT_INTERRUPTED,
    BT_LOG_EVENT_RESUMED,
    BT_LOG_EVENT_NEW_MASTER,
    BT_LOG_EVENT_REFUSED
} bt_log_event_type;

/* The strings are never NULL. They come from clients and are not escaped. */
typedef struct bt_log_event {
    bt_log_event_type kind;
    baton_result reason;
    const char *code, *game, *name;
    uint32_t player_id;
    const bt_address *address; /* or NULL */
} bt_log_event;

/* Persistence and logging. Each function may be NULL, and must not call the relay. */
typedef struct bt_relay_hooks {
    void *context;
    /* Replaces the room's stored record before returning. An empty `record` deletes it. */
    void (*store_record)(void *context, uint64_t room_id, bt_span record);
    void (*log_event)(void *context, const bt_log_event *event);
} bt_relay_hooks;

/* The relay's network. Each function but send_packet may be NULL. None may call the relay. */
typedef struct bt_relay_io {
    void *context;
    bt_random random;
    /* Indexed by bt_path.transport_index. The table must outlive the relay, and may gain entries.
     */
    const bt_transport_info *const *transports;
    void (*send_packet)(void *context, const bt_path *path, bt_span packet);
    /* The session on `path` has ended. Called only if its transport has_connection. */
    void (*close_path)(void *context, const bt_path *path);
    /* True if the IPv6 `address` is in the subnet of a local interface. */
    bool (*is_on_link)(void *context, const bt_address *address);
    /* True, with a replacement, if other machines cannot use the relay's address `local`. */
    bool (*get_invite_address)(void *context, const bt_address *local, bt_address *address);
    bt_relay_hooks hooks;
} bt_relay_io;

typedef enum bt_drop {
    BT_DROP_MALFORMED,
    BT_DROP_UNKNOWN_SESSION,
    BT_DROP_FORGED,
    BT_DROP_REPLAYED,
    BT_DROP_FORBIDDEN, /* a frame that the sender's role does not permit */
    BT_DROP_HANDSHAKES,
    BT_DROP_HANDSHAKE_RATE,
    BT_DROP_ADDRESS_HANDSHAKE_RATE,
    BT_DROP_SESSION_PACKET_RATE,
    BT_DROP_SESSION_BYTE_RATE,
    BT_DROP_ROOM_PACKET_RATE,
    BT_DROP_ROOM_BYTE_RATE,
    BT_DROP_KINDS
} bt_drop;

typedef struct bt_relay_stats {
    uint32_t rooms, sessions, handshakes; /* gauges */
    uint64_t packets_received, packets_sent, bytes_received, bytes_sent;
    uint64_t states, joins, resumes, takeovers;
    uint64_t drops[BT_DROP_KINDS];
    uint64_t refusals[BATON_RESULT_MAX + 1]; /* by reason */
} bt_relay_stats;

enum { BT_RECORD_MAX_BYTES = 73728 };

bt_relay_settings bt_relay_get_default_settings(void);
/* NULL if allocation fails. */
bt_relay *bt_relay_new(const uint8_t secret_key[BT_KEY_BYTES], const bt_relay_settings *settings,
                       const bt_relay_io *io);
/* Notifies no member and keeps the room records, so that the next process can restore the rooms. */
void bt_relay_free(bt_relay *relay);
void bt_relay_configure(bt_relay *relay, const bt_relay_settings *settings);
/* Restores a room from `record`, with every member interrupted. Returns BATON_PROTOCOL_ERROR if the
 * record is corrupt, BATON_WRONG_KEY if it has another relay's key, and BATON_TIMED_OUT if
 * downtime_ms exceeds the room's timeout_ms. */
baton_result bt_relay_restore(bt_relay *relay, bt_span record, uint64_t downtime_ms, bt_time now);

/* Decrypts `packet` in place and sends the resulting packets. True if it came from a member. */
bool bt_relay_receive(bt_relay *relay, const bt_path *path, uint8_t *packet, size_t size,
                      bt_time now);
/* Charges a transport's TLS or DTLS handshake with a validated `address` to the handshake rate
 * limits. False, and counted as a drop, if it exceeds one. */
bool bt_relay_admit_tls_handshake(bt_relay *relay, const bt_address *address, bt_time now);
/* When to call bt_relay_advance next, or BT_NEVER. Any other call may change it. */
bt_time bt_relay_get_deadline(const bt_relay *relay);
void bt_relay_advance(bt_relay *relay, bt_time now);

/* ---- Administration ---- */

typedef struct bt_room_info {
    char code[BT_NAME_MAX_BYTES + 1], game[BT_NAME_MAX_BYTES + 1];
    uint8_t players, max_players, spectators, tick_rate;
    bool playing, locked, listed, synchronised, needs_password, open;
    uint32_t epoch, master_id;
} bt_room_info;

typedef struct bt_member_info {
    uint32_t player_id;
    int slot; /* -1 for none */
    char name[BT_NAME_MAX_BYTES + 1];
    char account[BT_ACCOUNT_MAX_BYTES + 1]; /* or "" */
    bool master, is_virtual, spectator, alive, interrupted;
    bool connected; /* if false, the following fields are zero */
    const char *transport_name;
    bt_address address;
    uint32_t round_trip_us;
    float loss;
} bt_member_info;

const uint8_t *bt_relay_get_public_key(const bt_relay *relay);
const bt_relay_stats *bt_relay_get_stats(const bt_relay *relay);
/* Counts the members' sessions on the transports with this name. */
uint32_t bt_relay_count_sessions(const bt_relay *relay, const char *transport_name);
const char *bt_drop_get_name(bt_drop drop);
/* BATON_OK, or the reason for refusing a new room: BATON_RELAY_FULL or BATON_RELAY_DRAINING. */
baton_result bt_relay_get_health(const bt_relay *relay);
void bt_relay_set_draining(bt_relay *relay, bool draining);
/* Start with *cursor at 0. The cursor stays valid when rooms are added or removed. */
bool bt_relay_next_room(const bt_relay *relay, uint32_t *cursor, bt_room_info *info);
void bt_relay_list_rooms(const bt_relay *relay, const bt_list_request *request,
                         bt_listing *listing);
baton_result bt_relay_list_members(const bt_relay *relay, const char *code,
                                   bt_member_info members[BT_MAX_MEMBERS], size_t *count);
baton_result bt_relay_kick(bt_relay *relay, const char *code, uint32_t player_id, const char *text,
                           bt_time now);
baton_result bt_relay_close_room(bt_relay *relay, const char *code, const char *text, bt_time now);
/* Replaces the operator's bans, taking ownership of *bans and leaving it empty. Members that a ban
 * covers are removed, with `text`. */
void bt_relay_set_bans(bt_relay *relay, bt_ban_list *bans, const char *text, bt_time now);
const bt_ban_list *bt_relay_get_bans(const bt_relay *relay);
/* Ends every room and refuses new sessions. Every peer has been notified, or has timed out, once
 * stats.sessions and stats.handshakes are 0. */
void bt_relay_stop(bt_relay *relay, bt_time now);

#endif
