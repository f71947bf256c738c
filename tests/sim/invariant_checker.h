/* A test game that checks the promises of docs/architecture.md while it runs. Every state, key
 * press and message is identifiable, and the checker compares what each member receives with what
 * was sent. One checker covers one room. */
#ifndef TESTS_INVARIANT_CHECKER_H
#define TESTS_INVARIANT_CHECKER_H

#include "tests/sim/sim.h"

enum { CHECKER_MAX_MEMBERS = 32 };

/* Part of every state, message, name and token. It must never appear in a packet. */
#define CHECKER_SECRET "in-confidence"

typedef struct invariant_checker invariant_checker;

typedef struct checker_player {
    uint32_t sequence, presses;
} checker_player;

typedef struct checker_common {
    uint32_t epoch, sequence;       /* of this write */
    uint32_t round, round_sequence; /* of the round's first write */
    uint32_t step_count;            /* each master continues it from the state it inherits */
    char secret[20];
    uint8_t noise[BATON_MAX_LARGE_STATE]; /* only the first noise_bytes are replicated */
} checker_common;

typedef struct checker_press {
    bt_time pressed_at, released_at, seen_at;
    bool seen, is_tap;   /* a tap is pressed and released in one frame */
    bool is_deliverable; /* the path to the master worked for long enough within its second */
    uint32_t overdue_tick_count; /* of the master, since is_deliverable */
} checker_press;

typedef struct checker_message {
    uint32_t id, size;
    int sender, channel;
    bool unreliable;
    uint32_t allowed_mask, required_mask, received_mask; /* bit masks over checked_member.index */
    uint32_t
        reported_mask; /* recipients that must get it or MISSED, since the sender was notified */
    uint32_t sender_incarnation;
    bt_time sent_at;
} checker_message;

typedef struct checker_interval {
    bt_time from, until;
} checker_interval;

/* Unique to each process. */
typedef struct checker_token {
    char secret[sizeof CHECKER_SECRET];
    uint8_t member_index, rejoin_count;
} checker_token;

/* What one process has read so far, for the checks of invariant_continuity.c. */
typedef struct checker_continuity {
    uint32_t tick, step_count, epoch;    /* of the newest state that it has seen */
    uint32_t read_tick, read_step_count; /* at its last tick in a synchronised room; 0 for none */
    uint32_t read_epoch;
    bool is_demoted; /* and has not yet read two consecutive ticks after master_event_sequence */
    uint32_t master_event_sequence; /* the newest write at its last MASTER event */
    bool was_master;                /* and has seen no state of a later epoch */
    baton_event_type round_event;   /* the last one, or 0 */
    uint32_t round;
} checker_continuity;

/* Lasts from a kill of the relay until a member receives a new state of the current master. */
typedef struct checker_recovery {
    bt_time killed_at;
    uint32_t last_sequence;        /* written before the kill */
    uint32_t old_epoch, new_epoch; /* new_epoch is 0 until the end */
    uint32_t excluded_mask;        /* spectators, and members that had an outage meanwhile */
} checker_recovery;

/* A master's tick number at some time. */
typedef struct checker_tick {
    bt_time at;
    uint32_t epoch, round, tick;
} checker_tick;

/* A change of a slot's alive flag, made in the same tick as a write. */
typedef struct checker_death {
    uint32_t epoch, tick, sequence;
} checker_death;

/* One room membership, across all the processes that use its ticket. */
typedef struct checked_member {
    invariant_checker *checker;
    int index;
    sim_member *member;
    baton_options options;
    uint32_t player_id;
    char ticket[BT_TICKET_TEXT_BYTES];
    bool may_be_removed; /* the test caused a condition that may remove it from the room */
    bool may_time_out;   /* that condition is an outage */
    bool may_be_refused, is_leaving;

    uint32_t roster[BATON_MAX_PLAYERS]; /* player ids, derived only from events */
    bool roster_changed;
    uint32_t first_incarnations[CHECKER_MAX_MEMBERS]; /* the first in this process's rosters */

    uint64_t seen_hash, local_write_hash;
    uint32_t seen_epoch, seen_sequence, sequence_when_connected;
    uint32_t min_epoch, min_sequence; /* newest state received or flushed */
    checker_continuity continuity;
    bt_time last_outage_end; /* of a fault on its own link or process */
    bt_time kicked_at;
    checker_token token;
    bool is_token_seen; /* by a master, since its last join or rejoin */
    bt_time seen_at, max_state_gap_us;

    checker_press *presses;
    uint32_t press_count, incarnation_first_press, presses_seen;
    bt_time release_at, last_frame_at;
    bt_time tcp_blocked_at; /* when TCP last delayed its input */
    bt_time reachable_since, last_packet_at;
    bt_time generation_since; /* its last STARTED, LOBBY or MASTER event */
    uint64_t packet_count;
    bool is_key_held;
    /* Used while this member is master. */
    uint32_t next_press[CHECKER_MAX_MEMBERS];
    bt_time last_tick_at, ticking_since;
    uint64_t packets_at_recovery;
    uint8_t held[BATON_MAX_PLAYERS][BATON_KEYS / 8];

    uint32_t next_message[CHECKER_MAX_MEMBERS][BATON_CHANNELS];
} checked_member;

struct invariant_checker {
    sim_world *world;
    baton_options options; /* for the next member added */

    /* Writable by tests. Rates are per player. */
    double presses_per_s, messages_per_s;
    double deaths_per_s; /* per room, with revivals */
    uint32_t max_hold_ms, max_message_bytes;
    uint32_t noise_changes; /* bytes per tick */
    uint32_t convergence_timeout_ms;
    bool master_writes;        /* the master changes the state */
    bool non_masters_write;    /* non-masters write too, which must not replicate */
    bool virtualizes_departed; /* the master makes a departed player's slot virtual */

    checked_member members[CHECKER_MAX_MEMBERS];
    int member_count;
    baton_var common_vars[8];
    uint32_t noise_bytes;

    uint64_t *published; /* open-addressing set of state hashes */
    size_t published_count, published_capacity;
    uint32_t sequence, newest_epoch, newest_round, relay_epoch;
    bt_time last_tick_at; /* at any master */
    uint64_t takeovers;   /* the relay's count when relay_epoch was read */
    const sim_member *newest_master;
    uint32_t relayed_sequence, relayed_epoch; /* newest state received through the relay */

    checker_death deaths[BATON_MAX_PLAYERS];
    bt_time last_killed_at; /* of the relay, as `recoveries` accounts for */
    checker_recovery *recoveries;
    checker_tick *ticks;
    size_t recovery_count, tick_count;

    checker_message *messages;
    uint32_t message_count;
    checker_interval *drop_windows;
    size_t drop_window_count;
};

/* A noise_bytes above BATON_MAX_STATE makes a large state. Any other is clamped so that the state
 * fits max_players blocks. sim_free frees the checker. */
invariant_checker *checker_new(sim_world *world, int max_players, uint32_t noise_bytes);
/* Gives each slot a private block, in which the master stores its player's id. */
void checker_add_private_blocks(invariant_checker *checker);
/* The first member hosts; the others join. */
checked_member *checker_add_member(invariant_checker *checker);
/* Adds `count` members in order and starts the match. */
void checker_start_match(invariant_checker *checker, int count);
void checker_crash_member(checked_member *checked);
/* Starts a new process that rejoins with the crashed member's ticket. */
void checker_rejoin_member(checked_member *checked);
/* Opens a drop window: permits dropped input during a fault other than packet loss. */
void checker_allow_input_drops(invariant_checker *checker, uint32_t duration_ms);
/* Call once all faults have ended. Waits until every member agrees with the master and every press
 * and message is accounted for. */
void checker_verify_convergence(invariant_checker *checker);

bool checker_is_in_room(const checked_member *checked);
/* Returns the member that acts as master in the newest epoch, or NULL. */
checked_member *checker_find_master(invariant_checker *checker);
checked_member *checker_find_member(invariant_checker *checker, uint32_t player_id);
checker_common *checker_get_common(const checked_member *checked);

/* ---- Internal to the invariant_*.c files ---- */

#define CHECKER_ASSERT(checked, condition, format, ...)                                            \
    SIM_CHECK((checked)->checker->world, condition, "member %d: " format,                          \
              (checked)->member->index, ##__VA_ARGS__)

void checker_allow_input_drops_since(invariant_checker *checker, bt_time since);

uint32_t checker_get_relay_epoch(invariant_checker *checker);
uint64_t checker_hash_state(const checked_member *checked);
void checker_write_state(checked_member *checked, bool first_of_round);
void checker_check_state(checked_member *checked);
void checker_handle_state_event(checked_member *checked, const baton_event *event);
void checker_tick_state(checked_member *checked);
void checker_end_frame(checked_member *checked);

/* The number of the last round that the member's game has polled. */
uint32_t checker_get_round(const checked_member *checked);
uint32_t checker_get_incarnation(const checked_member *checked, uint32_t player_id);

/* Call for STARTED, LOBBY and MASTER. */
void checker_begin_input_generation(checked_member *checked);
/* True if the relay is down, or has been killed since `since`. */
bool checker_has_relay_restarted(const invariant_checker *checker, bt_time since);
void checker_update_recovery(invariant_checker *checker);
bool checker_is_recovering(const invariant_checker *checker);
/* True if a master after `epoch` may have continued from a state recovered without this member. */
bool checker_has_missed_recovery(const checked_member *checked, uint32_t epoch);
void checker_record_master_tick(const checked_member *master);
/* When a master first wrote in the member's round and epoch, or now if none has. */
bt_time checker_get_generation_start(const checked_member *checked);
/* True if the relay was killed after the round's first state was written. */
bool checker_may_have_lost_round_start(const invariant_checker *checker, uint32_t round);
/* True if the relay was killed after `tick`, whose round or epoch has ended. */
bool checker_may_have_lost_tick(invariant_checker *checker, uint32_t tick);
void checker_check_continuity(checked_member *checked);
void checker_check_continuity_event(checked_member *checked, const baton_event *event);
void checker_check_lockstep_tick(checked_member *checked);
void checker_generate_death(checked_member *master);
void checker_handle_private_event(checked_member *checked, const baton_event *event);
void checker_check_private_blocks(checked_member *checked);

void checker_generate_input(checked_member *checked);
void checker_check_input(checked_member *master);
bool checker_key_state_matches(const checked_member *checked, const checked_member *master);
/* Returns NULL if each press was either received, or dropped in a drop window and counted in
 * inputs_dropped. Otherwise returns the error text. */
const char *checker_find_press_error(const checked_member *checked);

void checker_send_messages(checked_member *checked);
void checker_handle_message_event(checked_member *checked, const baton_event *event);
/* Returns the index of the first message neither received nor reported at both ends, or -1. */
int checker_find_outstanding_message(const invariant_checker *checker);

#endif
