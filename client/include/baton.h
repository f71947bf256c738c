/* Baton: multiplayer networking for games of up to 16 players.
 *
 * One member of a room, the master, runs the authoritative simulation. The others send input, and
 * all receive the master's state. Every member runs the same loop:
 *
 *     baton_host(&options, &net);                      or baton_join
 *     while (playing) {
 *         while (baton_poll(net, &event)) ...          joins, leaves, messages
 *         baton_set_key(net, BATON_SELF, key, down);
 *         while (baton_tick(net))
 *             if (baton_is_master(net)) ...            read baton_input_of, write baton_player
 *         baton_flush(net);
 *         ...                                          draw baton_player or baton_view_player
 *     }
 *     baton_close(net);
 *
 * Only baton_wait, baton_search_wait and baton_close block. Zero-initialize every struct: zero
 * selects the default, and `reserved` is for later versions. */
#ifndef BATON_H
#define BATON_H

#include "baton_bytes.h"
#include "baton_result.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    BATON_MAX_PLAYERS = 16,
    BATON_MAX_SPECTATORS = 64,
    BATON_MAX_STATE = 1152, /* max_players x (player + private block) + common block, packed */
    BATON_MAX_LARGE_STATE = 16384, /* the same, with options.large_state */
    BATON_MAX_INPUT_VARS = 64,     /* bytes, packed */
    BATON_MAX_NAME = 32,           /* bytes in the name of a player, room or game */
    BATON_MAX_TOKEN = 256,
    BATON_MAX_AUTH_TOKEN = 2048,
    BATON_MAX_MATCH_KEY = 64,
    BATON_MAX_PROPERTY_VALUE = 127, /* bytes; a key has at most BATON_MAX_NAME */
    BATON_MAX_PROPERTIES = 512, /* bytes per room or player: keys, values and their final zeros */
    BATON_MAX_MESSAGE = 1 << 20,
    BATON_CHANNELS = 4,
    BATON_KEYS = 512, /* game-defined codes, such as SDL scancodes */
    BATON_BUTTONS = 8,
    BATON_AXES = 8
};

typedef struct baton baton;

/* The local player's slot, in any call that takes a slot. */
#define BATON_SELF (-3)

/* ---- Layouts: the variables that make up the state ---- */

enum {
    BATON_U8 = 1,
    BATON_I8,
    BATON_U16,
    BATON_I16,
    BATON_U32,
    BATON_I32,
    BATON_U64,
    BATON_I64,
    BATON_F32,
    BATON_F64,
    BATON_BOOL,
    BATON_TEXT,  /* char[N]; the last byte is always zero */
    BATON_BYTES, /* opaque: no byte order */
    BATON_NESTED,

    /* Interpolation flags for a numeric type, as in BATON_F32 | BATON_LINEAR. */
    BATON_LINEAR = 0x100,
    BATON_ANGLE = 0x200,   /* radians in a float; an integer's full range is one turn */
    BATON_DEGREES = 0x400, /* an angle in degrees */
    BATON_JUMP = 0x800     /* a change of it suppresses interpolation of the parent struct */
};

/* Publishes a float rounded to a multiple of 2^-bits, which takes less bandwidth, as in
 * BATON_F32 | BATON_LINEAR | BATON_PRECISION(8). `bits` is 0 to 63. */
#define BATON_PRECISION(bits) (0x1000U | (unsigned)(bits) << 16)

typedef struct baton_var {
    const char *name;
    unsigned type;
    size_t offset, size;
    size_t element_size; /* 0 unless it is an array */
    const struct baton_var *members;
} baton_var;

/* NOLINTBEGIN(bugprone-macro-parentheses,misc-redundant-expression) */
/* clang-format off */
#define BATON_SIZEOF(S, member) sizeof(((S *)0)->member)
#define BATON_VAR(S, member, type) \
    {#member, (type), offsetof(S, member), BATON_SIZEOF(S, member), 0, NULL}
#define BATON_ARRAY(S, member, type) \
    {#member, (type), offsetof(S, member), BATON_SIZEOF(S, member), \
     BATON_SIZEOF(S, member[0]), NULL}
#define BATON_STRUCT(S, member, vars) /* an array fails to compile: use BATON_STRUCT_ARRAY */ \
    {#member, BATON_NESTED, offsetof(S, member), sizeof(((S *)0)->member = ((S *)0)->member), \
     0, (vars)}
#define BATON_STRUCT_ARRAY(S, member, vars) \
    {#member, BATON_NESTED, offsetof(S, member), BATON_SIZEOF(S, member), \
     BATON_SIZEOF(S, member[0]), (vars)}
#define BATON_END {NULL, 0, 0, 0, 0, NULL}
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses,misc-redundant-expression) */

typedef struct baton_block {
    size_t size;           /* of the game's struct */
    const baton_var *vars; /* terminated by BATON_END */
} baton_block;

/* ---- Input: one slot's input in one tick ---- */

/* The key code of a mouse button. */
#define BATON_BUTTON(number) (BATON_KEYS + (number))

typedef struct baton_input {
    bool changed; /* since the previous tick */
    bool in_window;
    int16_t mouse_x, mouse_y; /* in the tick of a click, the position of the click */
    int32_t motion_x, motion_y, wheel_x, wheel_y;
    int16_t axes[BATON_AXES];
    const void *vars;                               /* the game's struct for options.input */
    uint8_t held[(BATON_KEYS + BATON_BUTTONS) / 8]; /* bit sets: read with baton_held and so on */
    uint8_t pressed[(BATON_KEYS + BATON_BUTTONS) / 8];
    uint8_t released[(BATON_KEYS + BATON_BUTTONS) / 8];
} baton_input;

/* ---- Hosting and joining ---- */

typedef enum baton_transport { BATON_UDP_THEN_TCP, BATON_UDP, BATON_TCP } baton_transport;
typedef enum baton_family { BATON_ANY_FAMILY, BATON_IPV4, BATON_IPV6 } baton_family;
typedef enum baton_sync { BATON_SYNC_IF_TCP, BATON_SYNC_ON, BATON_SYNC_OFF } baton_sync;
typedef enum baton_log_level {
    BATON_LOG_INFO,
    BATON_LOG_FRAMES,        /* also every misprediction and every frame */
    BATON_LOG_MISPREDICTIONS /* also every misprediction, instead of one a second */
} baton_log_level;

/* Applies one tick of input to one player, for client-side prediction. Reconciliation replays it
 * many times for one tick, so it must modify only *player and call nothing that takes a handle. */
typedef void baton_move_fn(void *player, const baton_input *input, const void *common, void *user);

/* One tick of the game, in the master's simulation or in a prediction. */
typedef struct baton_step {
    void *players[BATON_MAX_PLAYERS]; /* the game's structs, for the first `slots` */
    void *common;
    /* NULL where unknown: for an empty slot and, in a prediction, for all but local_slot. */
    const baton_input *inputs[BATON_MAX_PLAYERS];
    bool occupied[BATON_MAX_PLAYERS];
    int slots, local_slot; /* local_slot is -1 at a dedicated master */
    uint32_t tick;
    bool is_replay; /* false in one run of each tick: play sounds only then */
    baton *net;     /* NULL in a prediction, which must call nothing that takes a handle */
    void *user;
    /* NULL without options.private_player and, in a prediction, for all but local_slot. */
    void *private_players[BATON_MAX_PLAYERS];
} baton_step;

/* Simulates one tick. What it changes in a prediction is shown predicted. */
typedef void baton_predict_fn(const baton_step *step);

/* Must not call any function that takes a handle. With network_thread, it may run on that
 * thread. */
typedef void baton_log_fn(const char *line, void *user);

/* An array of these ends with a NULL key. */
typedef struct baton_property {
    const char *key, *value;
} baton_property;

/* Options that few games need. Set `size` to sizeof(baton_extra_options): the struct may grow. */
typedef struct baton_extra_options {
    size_t size;
    const baton_property *room_properties;   /* initial values, if this call creates the room */
    const baton_property *player_properties; /* initial values for the local player */
    uint32_t max_rewind_ms;    /* 400, at most 2000: the limit of lag compensation at this master */
    struct baton_relay *relay; /* connect to this in-memory relay; `url` may then be NULL */
} baton_extra_options;

typedef struct baton_options {
    /* host[:port][/room], an invite, a ticket, or a list of hosts from which to take the nearest */
    const char *url;  /* NULL joins a room on the LAN */
    const char *game; /* name and version, such as "circles/1"; must equal the room's */
    baton_block player, common, input;

    const char *room; /* code or name, if not in `url`; a host that omits it gets a random code */
    const char *name; /* the player's name */
    const char *password;
    const void *token; /* delivered only to the master */
    size_t token_size;
    bool can_lead; /* may become master; on the host, also enables host migration */
    bool spectate; /* with no `game` and no blocks, can join any room: see baton_find */
    bool network_thread;
    baton_transport transport;
    baton_family family;
    uint16_t discovery_port;     /* 24817 */
    uint32_t connect_timeout_ms; /* 5000 */
    baton_move_fn *move; /* enables prediction if the host set it too; unused if synchronised */
    baton_log_fn *log;
    baton_log_level log_level;
    void *user; /* passed to move, predict and log */

    /* Room settings; only the host's values apply. */
    const char *relay_password;
    int min_players;      /* 1 */
    int max_players;      /* 16 */
    int max_spectators;   /* 0 */
    int tick_rate;        /* 60 per second, at most 240 */
    uint32_t wait_ms;     /* start after this long in the lobby; 0 disables it */
    bool manual_start;    /* do not start when the room fills */
    bool fill_virtual;    /* at the start, add virtual players up to min_players */
    bool late_join;       /* admit players after the start */
    bool listed;          /* include the room in search results */
    bool dedicated;       /* the host has no slot */
    baton_sync sync;      /* lockstep: the master waits for every player to read every tick */
    int sync_window;      /* ticks that a player may lag: 1 to 32, default 16 */
    uint32_t takeover_ms; /* 3000: a master idle for this long is replaced */
    uint32_t timeout_ms;  /* the relay's, normally 30000: a member idle for this long is removed */

    /* These apply to every member, except the two room settings. */
    baton_block private_player; /* for each slot, seen only by its player and the master */
    bool large_state;           /* room setting: allow up to BATON_MAX_LARGE_STATE */
    baton_predict_fn *predict;  /* in place of `move`: predicts any part of the state */
    int state_rate;             /* room setting: states sent per second, by default tick_rate */
    const char *match_key;      /* quick matches join only rooms with an equal key */
    const char *auth_token;     /* a JWT for the relay; with it, give an invite as `room` */
    const baton_extra_options *extra;
} baton_options;

/* These copy the options and return immediately; BATON_EVENT_CONNECTED or BATON_EVENT_CLOSED
 * follows. Even on failure, *net is a handle for baton_error and baton_close, or NULL if out of
 * memory. */
BATON_API baton_result baton_host(const baton_options *options, baton **net);
BATON_API baton_result baton_join(const baton_options *options, baton **net);
/* Quick match: joins the fullest open room of options.game and options.match_key, or hosts one. */
BATON_API baton_result baton_join_or_host(const baton_options *options, baton **net);
/* The reason why the handle is closed, or "". Accepts NULL. */
BATON_API const char *baton_error(baton *net);
/* Starts to leave, without blocking. Keep polling: BATON_EVENT_CLOSED follows once every reliable
 * message is acknowledged or reported as undelivered. */
BATON_API void baton_leave(baton *net);
/* Leaves the room, waits at most a second for messages to arrive, and frees the handle. Accepts
 * NULL. */
BATON_API void baton_close(baton *net);

/* ---- The loop ---- */

typedef enum baton_event_type {
    BATON_EVENT_CONNECTED = 1,    /* JOINED follows for every player, including the local one */
    BATON_EVENT_CLOSED,           /* the last event: reason, text */
    BATON_EVENT_JOINED,           /* slot, player_id; text is the name; at the master, token */
    BATON_EVENT_LEFT,             /* slot, player_id, text, reason; the master can read its block */
    BATON_EVENT_STARTED,          /* the master writes the first state; the others have it now */
    BATON_EVENT_LOBBY,            /* returned to the lobby; state as for STARTED */
    BATON_EVENT_MASTER,           /* slot, player_id: the new master */
    BATON_EVENT_DIED,             /* slot, player_id */
    BATON_EVENT_REVIVED,          /* slot, player_id */
    BATON_EVENT_INTERRUPTED,      /* slot, player_id (may be local): lost its relay connection */
    BATON_EVENT_RESUMED,          /* slot, player_id: reconnected */
    BATON_EVENT_SPECTATOR_JOINED, /* player_id; at the master, token */
    BATON_EVENT_SPECTATOR_LEFT,   /* player_id, reason */
    BATON_EVENT_REJOINED,         /* slot, player_id, token: a new process used its ticket */
    BATON_EVENT_REFUSED,          /* the relay rejected a master command: reason */
    BATON_EVENT_MESSAGE,          /* message; the sender's slot, player_id and tick */
    BATON_EVENT_REPLY,            /* likewise, for request `id`; or the failure's reason */
    BATON_EVENT_UNDELIVERED,      /* player_id may have lost our reliable messages from `id` on */
    BATON_EVENT_MISSED,           /* we may have lost reliable messages from player_id */
    BATON_EVENT_PROPERTIES /* slot, player_id: its properties changed; slot -1 for the room's */
} baton_event_type;

#define BATON_MASTER 0xFFFFFFFEU
#define BATON_EVERYONE 0xFFFFFFFFU

typedef struct baton_message {
    uint32_t to; /* a player id, BATON_MASTER or BATON_EVERYONE */
    uint16_t type;
    const void *data;
    size_t size;
    uint64_t object; /* from baton_new_object, or 0 */
    int channel;     /* ordering is per channel */
    bool unreliable; /* at most once, and at most BATON_MAX_UNRELIABLE bytes */
    void *reserved[2];
} baton_message;

enum { BATON_MAX_UNRELIABLE = 1100 };

/* An event's pointers are valid until the next baton_poll. */
typedef struct baton_event {
    baton_event_type type;
    baton_result reason;
    int slot; /* -1 for a member without one */
    uint32_t player_id;
    const char *text; /* never NULL; unless the event says otherwise, the member's name */
    const void *token;
    size_t token_size;
    baton_message message;
    uint32_t tick; /* of the state that the event follows; for a message, the sender's */
    uint32_t id;   /* for MESSAGE: nonzero if it is a request; pass it to baton_reply */
    void *reserved[4];
} baton_event;

/* Receives packets, keeps the session alive and returns the next event. Call it until false. */
BATON_API bool baton_poll(baton *net, baton_event *event);
/* True once for each simulation step that is due. Call it until false. */
BATON_API bool baton_tick(baton *net);
/* At the master, runs options.predict or options.move on the state. Call it once per tick. */
BATON_API void baton_run_step(baton *net);
/* Publishes the master's state, and sends input, messages and master commands. */
BATON_API void baton_flush(baton *net);
/* Blocks until a tick is due, data arrives or timeout_ms elapses. */
BATON_API void baton_wait(baton *net, uint32_t timeout_ms);

/* ---- State ---- */

BATON_API bool baton_is_master(baton *net);
/* max_players, or 0 until connected. */
BATON_API int baton_slots(baton *net);
/* The game's structs; the addresses are stable until baton_close. NULL for a slot outside 0 to
 * 15. */
BATON_API void *baton_player(baton *net, int slot);
BATON_API void *baton_common(baton *net);
/* The struct for options.private_player: of any slot at the master, elsewhere only of the local
 * one. NULL where it is not readable. */
BATON_API void *baton_get_private_player(baton *net, int slot);
/* The same structs at render time: interpolated, or predicted. */
BATON_API const void *baton_view_player(baton *net, int slot);
BATON_API const void *baton_view_common(baton *net);
/* Lag compensation, at the master: the same structs as the screen of viewer_slot showed them when
 * that player made this tick's input. Valid until the next tick. */
BATON_API const void *baton_rewind_player(baton *net, int viewer_slot, int slot);
BATON_API const void *baton_rewind_common(baton *net, int viewer_slot);
/* The tick of the state in baton_player and baton_common. */
BATON_API uint32_t baton_state_tick(baton *net);
/* The master's tick count in seconds: monotonic, and approximately equal on every machine. */
BATON_API double baton_clock(baton *net);

typedef struct baton_value {
    void *data;
    unsigned type;
    size_t size, count; /* size of one element; elements from `data` to the end of its array */
} baton_value;

#define BATON_COMMON (-2)

/* Finds "score" or "bombs[3].x" in a slot's block, or in BATON_COMMON. */
BATON_API bool baton_find(baton *net, int slot, const char *path, baton_value *value);
/* Writes each variable's name, type, offset and value, one per line. Returns the length, like
 * snprintf. */
BATON_API size_t baton_dump(baton *net, char *text, size_t capacity);

/* ---- Input ---- */

/* `slot` is BATON_SELF or, at the master, a virtual player's. */
BATON_API void baton_set_key(baton *net, int slot, int key, bool down);
BATON_API void baton_set_mouse(baton *net, int slot, int x, int y, bool in_window);
BATON_API void baton_add_motion(baton *net, int slot, int dx, int dy);
BATON_API void baton_add_wheel(baton *net, int slot, int dx, int dy);
BATON_API void baton_set_axis(baton *net, int slot, int axis, int value);
BATON_API void baton_set_vars(baton *net, int slot, const void *vars);

/* The current tick's input: of any slot at the master, elsewhere only the local one. Never NULL. */
BATON_API const baton_input *baton_input_of(baton *net, int slot);
BATON_API bool baton_held(const baton_input *input, int key);
BATON_API bool baton_pressed(const baton_input *input, int key);
BATON_API bool baton_released(const baton_input *input, int key);

/* ---- The room ---- */

typedef enum baton_phase { BATON_CONNECTING, BATON_LOBBY, BATON_PLAYING, BATON_CLOSED } baton_phase;
typedef enum baton_kind { BATON_EMPTY, BATON_HUMAN, BATON_VIRTUAL } baton_kind;

typedef struct baton_slot {
    baton_kind kind;
    uint32_t player_id;
    bool alive, interrupted, can_lead;
    char name[BATON_MAX_NAME + 1]; /* untrusted: escape it for a terminal */
    void *reserved[1];
    float round_trip_ms; /* latency to the master and back; 0 for it, or if unknown */
} baton_slot;

typedef struct baton_status {
    baton_phase phase;
    int slot, master_slot; /* -1 for none */
    uint32_t player_id, master_id;
    uint32_t epoch; /* incremented by each master migration */
    int players, spectators, tick_rate;
    bool locked, paused, synchronised, interrupted;
    uint32_t waiting_for; /* at a master blocked by lockstep: one bit per lagging slot */

    baton_transport transport;
    char local_address[64], relay_address[64]; /* with ports */
    float round_trip_ms;                       /* latency to the relay and back */
    float loss;                                /* recent packet loss from the relay: 0 to 1 */
    uint64_t bytes_sent, bytes_received;       /* without IP, UDP or TCP headers */
    uint64_t packets_sent, packets_received, states_received;
    uint64_t inputs_dropped; /* local presses and releases dropped as stale */
    float state_rate;        /* states received, or sent by the master, in the last second */
    void *reserved[7];
} baton_status;

BATON_API baton_slot baton_slot_of(baton *net, int slot);
BATON_API baton_status baton_status_of(baton *net);
/* The options.url with which another player joins. "" until connected. */
BATON_API const char *baton_invite(baton *net);
/* The options.url that reclaims this slot after a crash. Keep it secret. */
BATON_API const char *baton_ticket(baton *net);

/* Master commands. baton_flush sends them, and they take effect when the relay accepts them. */
BATON_API baton_result baton_start(baton *net);
BATON_API baton_result baton_return_to_lobby(baton *net);
/* Any player may also call this one to mark itself dead. */
BATON_API baton_result baton_set_alive(baton *net, int slot, bool alive);
BATON_API baton_result baton_set_virtual(baton *net, int slot, bool present);
BATON_API baton_result baton_set_locked(baton *net, bool locked);
BATON_API baton_result baton_kick(baton *net, uint32_t player_id, const char *why);
/* Kicks the member, and keeps its account, or without one its address, out of this room. */
BATON_API baton_result baton_ban(baton *net, uint32_t player_id, const char *why);
BATON_API baton_result baton_hand_over(baton *net, int slot);
/* Suspends the takeover timeout, as while loading, for at most five minutes; 0 ends the pause. */
BATON_API baton_result baton_pause(baton *net, uint32_t duration_ms);
BATON_API baton_result baton_end(baton *net, const char *why);

/* Properties are text that the relay stores outside the state. The master sets the room's and any
 * player's, and a player its own; a NULL or empty value removes one. Like commands, changes take
 * effect when the relay accepts them. */
BATON_API baton_result baton_set_room_property(baton *net, const char *key, const char *value);
BATON_API baton_result baton_set_player_property(baton *net, int slot, const char *key,
                                                 const char *value);
/* These three return NULL if there is no value, else text that is valid until baton_poll. */
BATON_API const char *baton_get_room_property(baton *net, const char *key);
BATON_API const char *baton_get_player_property(baton *net, int slot, const char *key);
/* At the master: the `sub` claim of the member's verified options.auth_token. */
BATON_API const char *baton_get_account(baton *net, uint32_t player_id);

/* ---- Messages ---- */

typedef void baton_handler_fn(baton *net, const baton_event *event, void *user);

/* These copy the body. After BATON_QUEUE_FULL, poll and retry. `id` may be NULL. */
BATON_API baton_result baton_send(baton *net, const baton_message *message, uint32_t *id);
BATON_API baton_result baton_request(baton *net, const baton_message *message, uint32_t timeout_ms,
                                     uint32_t *id);
/* message->to is the requester's player id. */
BATON_API baton_result baton_reply(baton *net, uint32_t request_id, const baton_message *message);
/* Makes baton_poll pass messages of `type` to `handler` instead of returning them. A NULL handler
 * removes it. */
BATON_API baton_result baton_on_message(baton *net, uint16_t type, baton_handler_fn *handler,
                                        void *user);
/* At the master, returns an id that is unique for the room's lifetime; elsewhere 0. */
BATON_API uint64_t baton_new_object(baton *net);

/* ---- Room search ---- */

typedef struct baton_search baton_search;

typedef struct baton_search_options {
    const char *url;  /* the relay to query; NULL searches the LAN */
    const char *game; /* NULL for all */
    uint32_t page;    /* 0, or the next_page of an earlier search of this relay */
    baton_transport transport;
    baton_family family;
    uint16_t discovery_port;      /* 24817 */
    uint32_t timeout_ms;          /* 1000 on the LAN, else 5000 */
    const baton_property *filter; /* find only rooms that have all of these properties */
    void *reserved[3];
} baton_search_options;

typedef enum baton_found_type {
    BATON_FOUND_RELAY = 1, /* its rooms follow */
    BATON_FOUND_ROOM,
    BATON_FOUND_END /* the last result: reason, next_page */
} baton_found_type;

typedef struct baton_found {
    baton_found_type type;
    baton_result reason;
    char relay[BATON_MAX_NAME + 1], room[BATON_MAX_NAME + 1], game[BATON_MAX_NAME + 1];
    char invite[384]; /* pins the relay's key; without a room, it is a URL for hosting */
    float round_trip_ms;
    int players, max_players;
    baton_phase phase;
    bool needs_password;
    bool open;                        /* a player could join now */
    uint32_t next_page;               /* 0 on the last page */
    const baton_property *properties; /* a room's, or NULL; valid until baton_search_close */
    void *reserved[3];
} baton_found;

/* *search is NULL on failure. */
BATON_API baton_result baton_search_start(const baton_search_options *options,
                                          baton_search **search);
BATON_API bool baton_search_poll(baton_search *search, baton_found *found);
BATON_API void baton_search_wait(baton_search *search, uint32_t timeout_ms);
BATON_API void baton_search_close(baton_search *search);
/* The value of `key` in found->properties, or NULL. */
BATON_API const char *baton_get_found_property(const baton_found *found, const char *key);

/* ---- Network simulation ---- */

/* Adds delay_ms of latency, up to jitter_ms more, and loss (0 to 1), in each direction between
 * this handle and the relay. */
BATON_API baton_result baton_simulate(baton *net, uint32_t delay_ms, uint32_t jitter_ms,
                                      float loss);

#ifdef __cplusplus
}
#endif

#endif
