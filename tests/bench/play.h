/* One benchmark run: rooms of players on one library, against a running relay. Both libraries get
 * the same frames, input, states and verification. */
#ifndef BENCH_PLAY_H
#define BENCH_PLAY_H

#include "client/tool/workload.h"
#include "tests/bench/recording.h"
#include "tests/bench/samples.h"

#include <sys/socket.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_S UINT64_C(1000000000)

enum {
    GAME_SHORTS = BT_WORKLOAD_KINDS,
    GAME_FLOATS,
    GAME_RECORDED
}; /* after the three workloads */
enum { KEPT_STATES = 32, KEYS_PER_SLOT = BATON_KEYS / BATON_MAX_PLAYERS };

typedef struct settings {
    int library, game, relay_pid;
    int rooms, probes, idle_rooms, players, spectators, rate_hz;
    double warm_up_s, seconds;
    bool tcp, ipv6, synchronised, reliable_presses, churn;
    int delay_ms;
    double loss;
    int messages_per_s, transfer_bytes;
    const char *ports, *host_url, *recording_name;
    recording recording; /* for GAME_RECORDED */
} settings;

/* Reset when the warm-up ends. */
typedef struct results {
    uint64_t ticks, states, states_wrong, presses_sent, presses_seen, messages_sent, messages_seen;
    uint64_t player_frames, player_ns, master_frames, master_ns, joins;
    uint64_t bytes_down, datagrams_down, master_bytes_up; /* on links, with IP and UDP headers */
    samples press_ns, message_ns, state_delay_ns, press_delay_ns;
} results;

typedef struct room room;
typedef struct link_end link_end;

typedef struct member {
    room *room;
    int index; /* the master is 0, and spectators follow the players */
    uint16_t port;
    link_end *link; /* NULL for a direct connection to the relay */
    void *peer;     /* library-specific state */
    bool connected, holds_key, has_new_state;
    uint32_t frame, presses;
    uint64_t next_frame_ns, messages_due;
} member;

struct room {
    int number;
    bool idle;  /* only a host, in the lobby */
    bool probe; /* measures the delay that the relay adds */
    member *members;
    bt_workload workload;
    uint32_t tick;
    uint8_t (*states)[BATON_MAX_STATE];    /* indexed by tick % KEPT_STATES, unless recorded */
    uint64_t pressed_at_ns[BATON_KEYS];    /* 0 once it has arrived */
    uint64_t state_sent_ns, press_sent_ns; /* to the relay, in a probe */
    bool transferring;
};

/* A player's input and message for one frame. */
typedef struct frame_input {
    bt_scripted_input scripted;
    int key;
    bool down;
    const uint8_t *message; /* or NULL; reliable, to the master */
    size_t message_size;
} frame_input;

typedef struct library {
    void (*open)(member *m);
    void (*close)(member *m);
    void (*receive)(member *m);
    void (*send)(member *m, const frame_input *d);
    /* Requires has_new_state. */
    void (*read_state)(const member *m, uint8_t *state);
} library;

extern const library baton_library, enet_library;
extern settings config;
extern results totals;
extern bool playing;                  /* enables key presses and messages */
extern uint64_t measurement_start_ns; /* anything sent earlier is not counted */

_Noreturn void exit_with_error(const char *message);
void *allocate_or_exit(size_t count, size_t size);
uint64_t get_time_ns(void);

/* ---- game.c ---- */

size_t game_get_block_size(void);
size_t game_get_state_size(void);
void game_describe(baton_options *options);
void game_start(room *r);
/* Returns the new state. */
const uint8_t *game_step(room *r);
void game_run_frame(const library *lib, member *m);
void game_record_press(room *r, int key);
void game_record_message(room *r, const uint8_t *body, size_t size);

/* ---- link.c: a UDP proxy that delays, drops and counts datagrams ---- */

/* Redirects the member's `port` to the proxy. */
void link_open(member *m);
/* Marks the member's next datagram as carrying a press. */
void link_mark_press(const member *m);
/* Forwards due datagrams. With loss, a master receives immediately, as if blocked on its socket. */
void link_forward_datagrams(const library *lib);

#endif
