/* The game's state structs, and the choice of which state from the history they hold. */
#ifndef BT_GAME_STATE_H
#define BT_GAME_STATE_H

#include "client/core/room/client_config.h"
#include "client/core/room/input_ticks.h"
#include "client/core/room/membership.h"
#include "client/core/state/private_state.h"
#include "client/core/view/view.h"
#include "common/state/stall_detector.h"

enum { BT_SPARE_BLOCK = BT_SLOTS }; /* the player block of a member that has no slot */

typedef struct bt_game_state {
    const bt_client_config *config;
    const bt_membership *membership;
    const bt_input_ticks *input_ticks;
    bt_view *view; /* not owned; is passed each state that the game may render */

    uint8_t *player_blocks, *common_block; /* the game's structs */
    bt_private_state private_state;
    uint32_t generation, tick; /* of the state in those structs */
    uint32_t reported_tick;    /* the latest `tick` so far: the game's never decreases */
    uint32_t round;            /* the last one reported to the game, or 0 */
    uint32_t next_tick;        /* the next to consume in lockstep */
    bt_time hold_deadline; /* a round's first state stays unpacked until then, or the next flush */
    bt_time later_tick_deadline; /* until then, no state before reported_tick is unpacked */

    bt_keyframe first; /* the oldest known state of the history's round; generation 0 if none */
    uint8_t *first_buffer;
    bt_history history;
    bt_stall_detector stall_detector;
    bt_state_observer_fn *observer; /* or NULL */
    void *observer_context;
    bt_time newest_state_time; /* when a state was last added to the history */
    uint64_t received_count;
} bt_game_state;

/* `state` must be zeroed. The three pointers must outlive it. */
void bt_game_state_init(bt_game_state *state, const bt_client_config *config,
                        const bt_membership *membership, const bt_input_ticks *input_ticks);
/* Requires config->layout. Returns false if out of memory. */
bool bt_game_state_allocate_blocks(bt_game_state *state);
/* Requires membership->settings. Returns false if out of memory. */
bool bt_game_state_init_history(bt_game_state *state, bt_view *view);
void bt_game_state_clear(bt_game_state *state);

/* `index` is a slot, BT_SPARE_BLOCK or BATON_COMMON. Returns NULL before the blocks exist. */
void *bt_game_state_get_block(const bt_game_state *state, int index);
void bt_game_state_zero_player_blocks(bt_game_state *state, uint16_t slot_mask);
void bt_game_state_zero_common_block(bt_game_state *state);

/* The next round to report to the game, or 0. */
uint32_t bt_game_state_get_pending_round(const bt_game_state *state);
/* Enters the pending round. A non-master unpacks its first state. */
void bt_game_state_begin_round(bt_game_state *state, bt_time now);

/* ---- On a non-master ---- */

void bt_game_state_handle_frame(bt_game_state *state, const bt_state_frame *frame, bt_time now);
/* Discards the ticks that wait behind a missing one. The resume did not report them, so a recovery
 * may replace them. */
void bt_game_state_begin_session(bt_game_state *state);
void bt_game_state_set_observer(bt_game_state *state, bt_state_observer_fn *observer,
                                void *context);
/* As bt_stall_detector_pop_report. */
bool bt_game_state_pop_stall_report(bt_game_state *state, bt_time now);
void bt_game_state_apply_keyframe(bt_game_state *state, const bt_keyframe *keyframe, bt_time now);
/* The newest state that the game has read or, except in lockstep, can read at once. */
bt_state_id bt_game_state_get_readable_id(const bt_game_state *state);
/* Unpacks the newest state if the game's structs hold one before `id`. Does nothing while ticks are
 * unconsumed. */
void bt_game_state_unpack_at_least(bt_game_state *state, bt_state_id id);
/* Overwrites the game's structs, including any unpublished changes. Does nothing on the master. */
void bt_game_state_unpack_newest(bt_game_state *state);
/* When bt_game_state_end_poll next unpacks a state, or BT_NEVER. */
bt_time bt_game_state_get_poll_deadline(const bt_game_state *state);
/* Unpacks the newest state, except in lockstep or before hold_deadline. */
void bt_game_state_end_poll(bt_game_state *state, bt_time now);
/* Clears hold_deadline. */
void bt_game_state_end_frame(bt_game_state *state);

/* True for a non-master player in a synchronised room, which consumes every tick in order. */
bool bt_game_state_is_lockstep(const bt_game_state *state);
/* Received ticks that the game has not consumed. Returns 0 unless in lockstep. */
uint32_t bt_game_state_count_unconsumed_ticks(const bt_game_state *state);
/* Unpacks the next tick in lockstep. Returns false if it has not arrived. */
bool bt_game_state_consume_tick(bt_game_state *state, bt_time now);

/* ---- On the master ---- */

/* Makes a successor's structs hold the state that it continues from. Call it before setting
 * is_master. */
void bt_game_state_inherit(bt_game_state *state, const bt_roster_update *update);
void bt_game_state_advance_tick(bt_game_state *state, uint32_t tick_count);
void bt_game_state_pack_blocks(const bt_game_state *state, uint8_t *packed);
/* Adds `packed` to the history at the current tick, as the first state of `generation` if that is
 * new. */
void bt_game_state_commit_tick(bt_game_state *state, const uint8_t *packed, uint32_t generation,
                               uint32_t last_known_player_id, bt_time now);

#endif
