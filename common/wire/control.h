/* Control messages, which the control stream delivers reliably and in order. */
#ifndef BT_CONTROL_H
#define BT_CONTROL_H

#include "common/wire/invite.h"
#include "common/wire/listing.h"
#include "common/wire/redirect.h"
#include "common/wire/roster.h"
#include "common/wire/state_id.h"

typedef enum bt_control_type {
    BT_CONTROL_UNKNOWN = 0,
    BT_CONTROL_JOIN_REQUEST = 1,
    BT_CONTROL_JOIN_ACCEPT = 2,
    BT_CONTROL_CLOSED = 3,
    BT_CONTROL_ROSTER = 4,
    BT_CONTROL_KEYFRAME = 5,
    BT_CONTROL_TOKEN = 6,
    BT_CONTROL_COMMAND = 7,
    BT_CONTROL_REFUSED = 8,
    BT_CONTROL_LIST_REQUEST = 9,
    BT_CONTROL_LISTING = 10,
    BT_CONTROL_STATE_REQUEST = 16, /* has no content */
    BT_CONTROL_JOINS_SEEN = 17,
    BT_CONTROL_VIRTUAL_INPUT = 18,
    BT_CONTROL_PRIVATE_ROWS = 19,
    BT_CONTROL_PROPERTIES = 20,
    BT_CONTROL_ACCOUNT = 21,
    BT_CONTROL_REDIRECT = 24,
    BT_CONTROL_FALLBACKS = 25,
    BT_CONTROL_CHECKPOINT = 26
} bt_control_type;

typedef enum bt_join_mode {
    BT_JOIN_HOST,
    BT_JOIN_PLAY,
    BT_JOIN_SPECTATE,
    BT_JOIN_RESUME, /* the same process, on a new session */
    BT_JOIN_REJOIN, /* a new process, with a saved ticket */
    BT_JOIN_MATCH   /* plays in a quick-match room, or else hosts one under `code` */
} bt_join_mode;

static inline bool bt_join_mode_can_host(bt_join_mode mode) {
    return mode == BT_JOIN_HOST || mode == BT_JOIN_MATCH;
}

/* The client generates ticket.secret, which makes a repeated request idempotent. */
typedef struct bt_join_request {
    bt_join_mode mode;
    char code[BT_NAME_MAX_BYTES + 1], game[BT_NAME_MAX_BYTES + 1], name[BT_NAME_MAX_BYTES + 1];
    bool can_lead;
    bt_ticket ticket;
    uint64_t
        instance_id; /* random; distinguishes a resume from another process with the same ticket */
    uint32_t round, generation, received_tick; /* of its newest state, or 0 */
    bt_span proof;       /* of the room password, or of the relay password if it can host */
    bt_span layout_hash; /* empty to accept any layout */
    bt_span token;
    bt_span auth_token;
    bt_properties player_properties;
    uint32_t redirect_context; /* of the redirect that led to this request, or 0 */
    bt_span checkpoint;        /* the newest that the member has received, or empty */
    /* Only if bt_join_mode_can_host. */
    bt_room_settings settings;
    bt_span layout, password_key;
    bt_properties room_properties;
    /* BT_JOIN_RESUME only, for a relay that has restarted. */
    uint32_t state_age_ms; /* since its newest state arrived */
    bt_span known_roster;  /* its newest roster without names, encoded; or empty */
    bt_span private_row;   /* BT_JOIN_RESUME: the member's own, from its newest state; or empty */
    uint32_t earlier_tick_count; /* that it holds without a gap before its newest state */
} bt_join_request;

typedef struct bt_join_accept {
    uint64_t room_id;
    uint32_t player_id;
    uint8_t member_index;
    char code[BT_NAME_MAX_BYTES + 1];
    char public_host[BT_HOST_MAX_BYTES + 1]; /* for invites, or "" */
    uint16_t public_port;                    /* or 0 */
    bt_room_settings settings;
    bt_span layout; /* empty unless the request's layout_hash was empty */
    /* If not 0, the session arrived at destination_ip, which other machines cannot reach, and
     * public_host with this port is the relay's LAN address. */
    uint16_t lan_port;
    uint8_t destination_ip[16];
} bt_join_accept;

typedef struct bt_closed {
    baton_result reason;
    char text[BT_TEXT_MAX_BYTES + 1];
    bt_span layout; /* the room's layout, for BATON_LAYOUT_DIFFERS */
} bt_closed;

/* The newest join and rejoin whose events a master's game has polled. */
typedef struct bt_joins_seen {
    uint32_t player_id, incarnation;
} bt_joins_seen;

typedef struct bt_roster_update {
    bt_roster roster;
    uint32_t last_command_number; /* the receiver's last command that the relay executed */
    uint32_t waited_ms;           /* time spent in a lobby that has a wait limit */
    bt_state_id required_state;   /* the game reads this state, or a later one, before the roster */
    /* To a master that has published no state. */
    uint32_t min_tick;         /* its first state has a later tick; 0 for no constraint */
    uint32_t unconsumed_ticks; /* of the slowest player in a synchronised room */
    bt_joins_seen joins_seen;
} bt_roster_update;

/* A full state, sent reliably. */
typedef struct bt_keyframe {
    uint32_t generation, round, tick, last_known_player_id;
    bt_span state;
} bt_keyframe;

static inline bt_state_id bt_keyframe_get_id(const bt_keyframe *keyframe) {
    return (bt_state_id){keyframe->generation, keyframe->tick};
}

typedef struct bt_token {
    uint8_t member_index;
    uint32_t player_id;
    bt_span data;
    bool is_inherited; /* from an earlier incarnation: the current one has no token */
} bt_token;

/* Replaces one property map. */
typedef struct bt_property_update {
    uint8_t index;      /* a slot, or BT_ROOM_PROPERTIES_INDEX */
    uint32_t player_id; /* 0 for the room */
    bt_properties properties;
} bt_property_update;

/* A member's verified account id, for the master. */
typedef struct bt_account {
    uint8_t member_index;
    uint32_t player_id;
    char id[BT_ACCOUNT_MAX_BYTES + 1];
} bt_account;

typedef enum bt_command_type {
    BT_COMMAND_LEAVE,
    BT_COMMAND_START,
    BT_COMMAND_RETURN,
    BT_COMMAND_SET_ALIVE,   /* target: a player id */
    BT_COMMAND_SET_VIRTUAL, /* target: a slot */
    BT_COMMAND_SET_LOCKED,
    BT_COMMAND_KICK,        /* target: a player id */
    BT_COMMAND_HAND_OVER,   /* target: a player id, or 0; value: the first slot to search */
    BT_COMMAND_PAUSE,       /* value: milliseconds */
    BT_COMMAND_END,         /* value: nonzero for BATON_TOO_FEW_PLAYERS */
    BT_COMMAND_BAN,         /* target: a player id */
    BT_COMMAND_SET_PROPERTY /* target: a player id, or 0 for the room; text: the value of `key` */
} bt_command_type;

/* `number` rises throughout the member's incarnation, so a command that is resent after a resume
 * executes once. */
typedef struct bt_command {
    uint32_t number;
    bt_command_type type;
    uint32_t target, value;
    char text[BT_TEXT_MAX_BYTES + 1];
    bt_state_id state; /* from the master: the relay executes the command once it has this state */
    char key[BT_NAME_MAX_BYTES + 1]; /* BT_COMMAND_SET_PROPERTY only */
} bt_command;

typedef struct bt_control {
    bt_control_type type;
    union {
        bt_join_request join_request;
        bt_join_accept join_accept;
        bt_closed closed;
        bt_roster_update roster_update;
        bt_keyframe keyframe;
        bt_span private_rows; /* the private part of the state that a successor inherits */
        bt_token token;
        bt_command command;
        baton_result refused;
        bt_list_request list_request;
        bt_listing listing;
        bt_property_update property_update;
        bt_account account;
        bt_redirect redirect;
        bt_fallback_list fallbacks;
        bt_span checkpoint;
        bt_joins_seen joins_seen;
        bt_span virtual_input; /* opaque to the relay */
    };
} bt_control;

void bt_control_write(baton_writer *w, const bt_control *message);
/* Returns false if `bytes` is malformed. The spans in `message` point into `bytes`. */
bool bt_control_read(bt_span bytes, bt_control *message);

/* Decodes request->known_roster. Returns false if it is empty or malformed. */
bool bt_join_request_get_known_roster(const bt_join_request *request, bt_roster *roster);

void bt_layout_compute_hash(bt_span layout, uint8_t hash[BT_LAYOUT_HASH_BYTES]);

#endif
