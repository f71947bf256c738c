/* One bot: a room member that runs a workload through the public API and verifies what it receives.
 *
 * Players send presses and messages to the master, which sends states and messages to everyone. At
 * the end each bot requests its masters' receive counts, so verification works across processes. */
#ifndef BT_BOT_H
#define BT_BOT_H

#include "client/tool/verify.h"
#include "common/wire/protocol.h"

enum {
    BT_MESSAGE_TO_MASTER = 1,
    BT_MESSAGE_BROADCAST,
    BT_MESSAGE_AUDIT_REQUEST,
    BT_MESSAGE_FINALIZE
};
enum { BT_FINALIZE_TIMEOUT_MS = 8000, BT_REQUEST_INTERVAL_MS = 50 };
enum { BT_BOT_PEERS = BT_SLOTS + 1 }; /* the last entry is for a dedicated master */

typedef enum bt_counter {
    BT_TICKS,
    BT_STATES_RECEIVED,
    BT_PRESSES_SENT,
    BT_PRESSES_SEEN,
    BT_PRESSES_EXCUSED,
    BT_INPUTS_STALE,
    BT_MESSAGES_SENT,
    BT_MESSAGES_SEEN,
    BT_MESSAGES_EXCUSED,
    BT_LONGEST_GAP_MS,
    BT_MASTER_CHANGES,

    BT_FIRST_ERROR_COUNTER, /* a nonzero counter from here on fails the run */
    BT_STATES_WRONG = BT_FIRST_ERROR_COUNTER,
    BT_PRESSES_WRONG,
    BT_PRESSES_LOST,
    BT_KEYS_STUCK,
    BT_MESSAGES_WRONG,
    BT_MESSAGES_LOST,
    BT_PLAYERS_STARVED,    /* no state received during finalization */
    BT_PLAYERS_UNANSWERED, /* no audit response from a master */
    BT_PLAYERS_DROPPED,
    BT_COUNTER_COUNT
} bt_counter;

/* Settings and counters shared by all bots of a process. */
typedef struct bt_match {
    baton_options options;
    bt_workload_kind workload;
    int messages_per_s;
    double handover_interval_s; /* 0 disables handovers */
    bool joins_if_taken;        /* join the room if hosting fails with BATON_NAME_TAKEN */
    uint64_t counts[BT_COUNTER_COUNT];
    baton_result failure; /* the first close reason of any bot */
    char failure_text[512];
} bt_match;

typedef struct bt_bot bt_bot;

/* The bots of this process in one room. */
typedef struct bt_bot_room {
    bt_match *match;
    char code[BT_NAME_MAX_BYTES + 1]; /* "" until the relay assigns one */
    bool is_hosted_here;              /* by bots[0] */
    bt_bot *bots;
    int bot_count;
    uint32_t epoch, clock; /* the highest values that any of the bots has received */
} bt_bot_room;

typedef enum bt_bot_run_state {
    BT_BOT_IDLE,
    BT_BOT_CONNECTING,
    BT_BOT_READY, /* joined; waiting for the other bots to connect */
    BT_BOT_PLAYING,
    BT_BOT_FINALIZING, /* waiting for audit responses */
    BT_BOT_DONE,
    BT_BOT_CLOSED
} bt_bot_run_state;

/* What a bot has sent to one master, and that master's last audit response. Updated only by
 * delivery_audit.c. */
typedef struct bt_audit_record {
    bt_delivery_count presses, messages;
    uint32_t request_id; /* of the last audit request */
    bt_time next_request_time;
    bool has_response, holds_key;
} bt_audit_record;

/* Per-player state of a bot: the sequences received from that player, and the audit record. */
typedef struct bt_bot_peer {
    uint32_t player_id;
    bt_sequence presses, unicasts, broadcasts;
    bt_audit_record audit;
} bt_bot_peer;

/* Updated only by delivery_audit.c. */
typedef struct bt_audit_state {
    uint64_t inputs_dropped; /* already charged to a master's record */
} bt_audit_state;

struct bt_bot {
    bt_bot_run_state run_state;
    baton *net;
    bt_time next_frame_time;
    bool is_master;

    bt_bot_room *room;
    int slot, rate_hz;
    double phase;
    uint32_t player_id, master_id, frame;
    bt_time period_us, playing_since, last_state_time, finalize_deadline, next_request_time,
        next_handover_time;
    bt_workload workload; /* the last state, simulated or received */
    uint32_t state_tick;
    uint64_t states_received;
    bool has_baseline;       /* the next state must derive from `workload` */
    bool was_interrupted;    /* since the last state */
    bool holds_key;          /* the most recently pressed key is still down */
    bool has_received_state; /* since finalization began */
    uint32_t presses_sent, messages_sent, broadcasts_sent;
    bt_audit_state audit;
    bt_bot_peer peers[BT_BOT_PEERS];
    bt_bot_peer *master; /* NULL until connected */
};

static inline void bt_bot_add_count(const bt_bot *bot, bt_counter count, uint64_t amount) {
    bot->room->match->counts[count] += amount;
}

/* Returns NULL if player_id is not a bot of this process. */
static inline const bt_bot *bt_bot_find(const bt_bot_room *room, uint32_t player_id) {
    for (int i = 0; i < room->bot_count; i++)
        if (room->bots[i].player_id == player_id) return &room->bots[i];
    return NULL;
}

/* `phase` is the offset of the bot's frames within the tick period, from 0 to 1. */
void bt_bot_connect(bt_bot *bot, bt_bot_room *room, double phase, bt_time now);
void bt_bot_start_playing(bt_bot *bot, bt_time now);
void bt_bot_start_finalizing(bt_bot *bot, bt_time now);
/* Call at or after next_frame_time. */
void bt_bot_run_frame(bt_bot *bot, bt_time now);
/* True if the bot is a master whose exit would end the room for bots of another process. It then
 * also requests that they finalize. */
bool bt_bot_defer_close(bt_bot *bot, bt_time now);

#endif
