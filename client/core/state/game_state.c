/* Moves states between the history, which the network fills, and the game's structs. */
#include "client/core/state/game_state.h"

#include <stdlib.h>

/* The wire carries the low 15 bits of an input tick, which may be slightly ahead of own_tick. */
#define INPUT_TICK_MASK 0x7FFFU
#define INPUT_TICK_MAX_AHEAD 0x1000U

/* The longest that a demoted master waits for its successor to pass its own last tick. */
#define LATER_TICK_TIMEOUT_US BT_MS(1000)

/* Rounds whose starts were lost in a relay restart are still reported, up to this many. */
enum { MAX_MISSED_ROUNDS = 64 };

void bt_game_state_init(bt_game_state *state, const bt_client_config *config,
                        const bt_membership *membership, const bt_input_ticks *input_ticks) {
    state->config = config;
    state->membership = membership;
    state->input_ticks = input_ticks;
}

static size_t get_player_block_size(const bt_game_state *state) {
    return bt_layout_get_struct_size(state->config->layout, BT_PLAYER_BLOCK);
}

static size_t get_common_block_size(const bt_game_state *state) {
    return bt_layout_get_struct_size(state->config->layout, BT_COMMON_BLOCK);
}

bool bt_game_state_allocate_blocks(bt_game_state *state) {
    /* The extra byte gives an empty block a non-NULL address. */
    state->player_blocks = calloc(1, (BT_SLOTS + 1) * get_player_block_size(state) + 1);
    state->common_block = calloc(1, get_common_block_size(state) + 1);
    return state->player_blocks && state->common_block &&
           bt_private_state_init(&state->private_state, state->config->layout);
}

bool bt_game_state_init_history(bt_game_state *state, bt_view *view) {
    const bt_membership *membership = state->membership;
    const bool in_order =
        membership->settings.sync_window > 0 && membership->member_index < BT_SLOTS;
    state->view = view;
    if (!bt_history_init(&state->history, &membership->settings,
                         bt_layout_get_encoded(state->config->layout), in_order))
        return false;
    state->first_buffer = malloc(state->history.dimensions.size + 1U);
    return state->first_buffer &&
           bt_private_state_allocate_inherited(&state->private_state, &state->history.dimensions);
}

void bt_game_state_clear(bt_game_state *state) {
    bt_history_clear(&state->history);
    free(state->first_buffer);
    free(state->player_blocks);
    free(state->common_block);
    bt_private_state_clear(&state->private_state);
}

/* ---- Blocks ---- */

void *bt_game_state_get_block(const bt_game_state *state, int index) {
    if (!state->player_blocks || !state->common_block) return NULL;
    if (index == BATON_COMMON) return state->common_block;
    return state->player_blocks + (size_t)index * get_player_block_size(state);
}

void bt_game_state_zero_player_blocks(bt_game_state *state, uint16_t slot_mask) {
    bt_private_state_zero_blocks(&state->private_state, slot_mask);
    for (size_t slot = 0; slot_mask && slot < BT_SLOTS; slot++) {
        const size_t block_size = get_player_block_size(state);
        if (slot_mask & 1U << slot) memset(state->player_blocks + slot * block_size, 0, block_size);
    }
}

void bt_game_state_zero_common_block(bt_game_state *state) {
    memset(state->common_block, 0, get_common_block_size(state));
}

static bool is_unreported_tick(const bt_game_state *state, uint32_t tick) {
    return state->reported_tick == 0 || bt_sequence_is_after(tick, state->reported_tick);
}

static void set_tick(bt_game_state *state, uint32_t tick) {
    state->tick = tick;
    if (is_unreported_tick(state, tick)) state->reported_tick = tick;
}

static void unpack_blocks(bt_game_state *state, const uint8_t *packed, uint32_t generation,
                          uint32_t tick) {
    const bt_layout *layout = state->config->layout;
    const bt_state_dimensions *dimensions = &state->history.dimensions;
    const size_t common_offset = (size_t)dimensions->rows * dimensions->row_size;
    bt_layout_unpack(layout, BT_PLAYER_BLOCK, dimensions->rows, packed, state->player_blocks);
    bt_layout_unpack(layout, BT_COMMON_BLOCK, 1, packed + common_offset, state->common_block);
    bt_private_state_unpack(&state->private_state, dimensions, packed,
                            state->membership->member_index);
    state->generation = generation;
    set_tick(state, tick);
}

void bt_game_state_pack_blocks(const bt_game_state *state, uint8_t *packed) {
    const bt_layout *layout = state->config->layout;
    const bt_state_dimensions *dimensions = &state->history.dimensions;
    const size_t common_offset = (size_t)dimensions->rows * dimensions->row_size;
    bt_layout_pack(layout, BT_PLAYER_BLOCK, dimensions->rows, state->player_blocks, packed);
    bt_layout_pack(layout, BT_COMMON_BLOCK, 1, state->common_block, packed + common_offset);
    bt_private_state_pack(&state->private_state, dimensions, packed);
}

/* `last_input_tick` is in the format of BT_LAST_INPUT_TICK, or 0 if unknown. */
static void add_to_view(bt_game_state *state, uint32_t tick, uint16_t last_input_tick,
                        bt_time now) {
    const uint32_t max_input_tick = state->input_ticks->own_tick + INPUT_TICK_MAX_AHEAD;
    const uint32_t input_tick =
        max_input_tick - ((max_input_tick - last_input_tick) & INPUT_TICK_MASK);
    const bt_view_state view_state = {tick, bt_history_get_state(&state->history, tick),
                                      last_input_tick != 0, input_tick};
    bt_view_add_state(state->view, &view_state, now);
}

/* ---- Rounds ---- */

uint32_t bt_game_state_get_pending_round(const bt_game_state *state) {
    const bt_membership *membership = state->membership;
    const uint32_t round = membership->is_master ? membership->roster.round : state->history.round;
    if (round <= state->round) return 0;
    return state->round == 0 || round - state->round > MAX_MISSED_ROUNDS ? round : state->round + 1;
}

void bt_game_state_begin_round(bt_game_state *state, bt_time now) {
    state->round = bt_game_state_get_pending_round(state);
    if (state->membership->is_master) {
        bt_view_reset_interpolation(state->view);
        return;
    }
    unpack_blocks(state, state->first_buffer, state->first.generation, state->first.tick);
    state->hold_deadline = now + bt_room_settings_get_tick_us(&state->membership->settings);
}

/* Returns false if `keyframe` is stale or malformed. */
static bool add_keyframe(bt_game_state *state, const bt_keyframe *keyframe) {
    const bool starts_round = keyframe->round != state->history.round;
    if (!bt_history_apply_keyframe(&state->history, keyframe)) return false;
    if (!starts_round) return true;
    memcpy(state->first_buffer, keyframe->state.data, keyframe->state.size);
    state->first = *keyframe;
    state->first.state.data = state->first_buffer;
    return true;
}

/* ---- On a non-master ---- */

void bt_game_state_handle_frame(bt_game_state *state, const bt_state_frame *frame, bt_time now) {
    bt_history *history = &state->history;
    if (state->membership->is_master) return;
    bt_view_prefetch_state(state->view); /* overlaps with the decoding */
    const bool is_accepted = bt_history_receive(history, frame);
    bt_stall_detector_record_frame(&state->stall_detector, history, frame, is_accepted,
                                   bt_room_settings_get_tick_us(&state->membership->settings), now);
    if (!is_accepted) return;
    if (state->observer) state->observer(state->observer_context, history, frame);
    state->received_count++;
    state->newest_state_time = now;
    if (!history->in_order)
        add_to_view(state, history->newest,
                    bt_history_get_last_input_ticks(history, history->newest)[0], now);
}

void bt_game_state_begin_session(bt_game_state *state) {
    bt_history_remove_after(&state->history, state->history.newest);
}

void bt_game_state_set_observer(bt_game_state *state, bt_state_observer_fn *observer,
                                void *context) {
    state->observer = observer;
    state->observer_context = context;
}

bool bt_game_state_pop_stall_report(bt_game_state *state, bt_time now) {
    return bt_stall_detector_pop_report(&state->stall_detector, now);
}

void bt_game_state_apply_keyframe(bt_game_state *state, const bt_keyframe *keyframe, bt_time now) {
    const bt_history *history = &state->history;
    const uint32_t old_round = history->round;
    const bool is_next_tick =
        keyframe->generation == history->generation && keyframe->tick == history->newest + 1;
    if (!add_keyframe(state, keyframe)) return;
    state->received_count++;
    state->newest_state_time = now;
    const bool is_unreported = is_unreported_tick(state, keyframe->tick);
    if (!is_next_tick) state->next_tick = is_unreported ? keyframe->tick : state->reported_tick + 1;
    if (!is_unreported) state->later_tick_deadline = now + LATER_TICK_TIMEOUT_US;
    if (old_round != keyframe->round) bt_view_reset_interpolation(state->view);
    if (!is_next_tick || !history->in_order) add_to_view(state, keyframe->tick, 0, now);
}

bt_state_id bt_game_state_get_readable_id(const bt_game_state *state) {
    return bt_game_state_count_unconsumed_ticks(state) > 0
               ? (bt_state_id){state->generation, state->tick}
               : bt_history_get_newest_id(&state->history);
}

void bt_game_state_unpack_at_least(bt_game_state *state, bt_state_id id) {
    if (bt_game_state_count_unconsumed_ticks(state) > 0 ||
        !bt_state_id_is_after(id, (bt_state_id){state->generation, state->tick}))
        return;
    const uint32_t next_tick = state->next_tick; /* a demoted master's may be after the newest */
    bt_game_state_unpack_newest(state);
    if (bt_sequence_is_after(next_tick, state->next_tick)) state->next_tick = next_tick;
}

void bt_game_state_unpack_newest(bt_game_state *state) {
    const bt_history *history = &state->history;
    if (state->membership->is_master || history->generation == 0) return;
    unpack_blocks(state, bt_history_get_state(history, history->newest), history->generation,
                  history->newest);
    state->next_tick = history->newest + 1;
}

static bool has_newer_state(const bt_game_state *state) {
    return !state->membership->is_master &&
           bt_state_id_is_after(bt_history_get_newest_id(&state->history),
                                (bt_state_id){state->generation, state->tick});
}

bt_time bt_game_state_get_poll_deadline(const bt_game_state *state) {
    if (bt_game_state_is_lockstep(state) || !has_newer_state(state)) return BT_NEVER;
    if (is_unreported_tick(state, state->history.newest)) return state->hold_deadline;
    return bt_max_u64(state->hold_deadline, state->later_tick_deadline);
}

void bt_game_state_end_poll(bt_game_state *state, bt_time now) {
    if (now >= bt_game_state_get_poll_deadline(state)) bt_game_state_unpack_newest(state);
}

void bt_game_state_end_frame(bt_game_state *state) {
    state->hold_deadline = 0;
}

bool bt_game_state_is_lockstep(const bt_game_state *state) {
    return state->history.in_order && !state->membership->is_master;
}

uint32_t bt_game_state_count_unconsumed_ticks(const bt_game_state *state) {
    const bt_history *history = &state->history;
    if (!bt_game_state_is_lockstep(state) || history->generation == 0 ||
        bt_sequence_is_after(state->next_tick, history->newest))
        return 0;
    return history->newest - state->next_tick + 1;
}

bool bt_game_state_consume_tick(bt_game_state *state, bt_time now) {
    const bt_history *history = &state->history;
    if (bt_game_state_count_unconsumed_ticks(state) == 0) return false;
    /* next_tick is evicted from the history only if the master exceeds sync_window. */
    if (!bt_history_get_state(history, state->next_tick)) state->next_tick = history->newest;
    const uint32_t tick = state->next_tick++;
    unpack_blocks(state, bt_history_get_state(history, tick), history->generation, tick);
    add_to_view(state, tick, 0, now);
    return true;
}

/* ---- On the master ---- */

void bt_game_state_inherit(bt_game_state *state, const bt_roster_update *update) {
    bt_history *history = &state->history;
    const bool is_synchronised = state->membership->settings.sync_window > 0;
    /* The players of a synchronised room cannot read ticks that never reached the relay. */
    if (is_synchronised) bt_history_rewind(history, update->required_state);
    if (state->first.round != history->round) state->first.generation = 0;
    /* No first state of a later round was published, so the game must write it again. */
    if (state->round > history->round) state->round = history->round;
    bt_game_state_unpack_newest(state);
    bt_private_state_inherit(&state->private_state, &history->dimensions,
                             bt_history_get_state(history, history->newest));
    if (history->generation == 0 && state->membership->has_roster)
        bt_game_state_zero_common_block(state);

    if (!is_synchronised) set_tick(state, state->reported_tick);
    if (update->min_tick && is_unreported_tick(state, update->min_tick))
        set_tick(state, update->min_tick);
}

void bt_game_state_advance_tick(bt_game_state *state, uint32_t tick_count) {
    set_tick(state, state->tick + tick_count);
}

void bt_game_state_commit_tick(bt_game_state *state, const uint8_t *packed, uint32_t generation,
                               uint32_t last_known_player_id, bt_time now) {
    bt_history *history = &state->history;
    if (generation != history->generation) {
        const bt_keyframe keyframe = {generation, state->round, state->tick, last_known_player_id,
                                      .state = {packed, history->dimensions.size}};
        add_keyframe(state, &keyframe);
    }
    bt_history_add(history, state->tick, packed, state->input_ticks->last_applied,
                   last_known_player_id);
    state->generation = history->generation;
    state->next_tick = state->tick + 1;
    state->newest_state_time = now;
    add_to_view(state, state->tick, BT_LAST_INPUT_TICK(state->input_ticks->own_tick), now);
}
