/* Derives the game's events from the difference between consecutive rosters. */
#ifndef BT_ROSTER_EVENTS_H
#define BT_ROSTER_EVENTS_H

#include "baton.h"
#include "client/core/room/membership.h"
#include "common/netchan/netchan.h"

typedef struct bt_roster_event {
    baton_event_type type;
    baton_result reason;
    uint8_t member_index;
    bool keeps_block; /* for JOINED: the player's block holds valid data and is not zeroed */
    uint32_t player_id;
    uint32_t tick; /* in which the master caused it, or 0 */
    char name[BT_NAME_MAX_BYTES + 1];
} bt_roster_event;

/* One roster produces at most five events per slot and two per other member index, plus CONNECTED
 * and MASTER. */
enum { BT_MAX_ROSTER_EVENTS = 5 * BT_SLOTS + 2 * (BT_MAX_MEMBERS - BT_SLOTS) + 2 };

typedef struct bt_roster_events {
    bool is_interrupted;           /* the local member, as last reported to the game */
    bool has_join_in_round;        /* a JOINED event was polled in the current round */
    uint32_t last_known_player_id; /* the highest in any polled JOINED event */
    uint16_t vacated_slots;        /* bit mask: blocks to zero at the end of the poll */
    uint16_t retained_slots;       /* bit mask: vacated blocks that a virtual player inherits */
    bt_state_id required_state;    /* of the last roster */
    bt_joins_seen joins;           /* the newest join and rejoin in the last roster */
    uint32_t reported_incarnation; /* in the last BT_CONTROL_JOINS_SEEN on this session */
    size_t next_index, count;
    bt_roster_event queue[BT_MAX_ROSTER_EVENTS];
    struct bt_stored_token {
        uint32_t player_id;
        uint16_t size;
        bool is_inherited;
        uint8_t data[BT_TOKEN_MAX_BYTES];
    } tokens[BT_MAX_MEMBERS];
} bt_roster_events;

static inline bool bt_roster_events_is_empty(const bt_roster_events *events) {
    return events->next_index == events->count;
}

/* Queues the events that lead from membership->roster to update->roster. The queue must be empty.
 * If `became_master`, players whose id exceeds `last_id_in_state` get JOINED again, because the
 * inherited state does not include them. Other joins that no master has seen are repeated too. */
void bt_roster_events_apply_roster(bt_roster_events *events, const bt_membership *membership,
                                   const bt_roster_update *update, bool became_master,
                                   uint32_t last_id_in_state, uint16_t unassigned_slots);
/* On the master, reports to the relay which joins the game has polled, if that has changed. */
void bt_roster_events_send_joins_seen(bt_roster_events *events, bt_netchan *netchan);
void bt_roster_events_begin_session(bt_roster_events *events);
/* Inverts is_interrupted, and queues the local member's INTERRUPTED or RESUMED event. The queue
 * must be empty. */
void bt_roster_events_toggle_interrupted(bt_roster_events *events, const bt_membership *membership);
/* Stores a join token for the member's JOINED, SPECTATOR_JOINED or REJOINED event. */
void bt_roster_events_store_token(bt_roster_events *events, const bt_token *token);

/* The queue must not be empty. Returns a bit mask of the slots whose blocks the caller must zero
 * before the game sees `event`. */
uint16_t bt_roster_events_pop(bt_roster_events *events, const bt_membership *membership,
                              baton_event *event);
/* Returns and clears vacated_slots. Call it after the game has polled every event. */
uint16_t bt_roster_events_pop_vacated_slots(bt_roster_events *events);
/* If `slot` is vacated, preserves its block for a virtual player. */
void bt_roster_events_retain_block(bt_roster_events *events, int slot);

#endif
