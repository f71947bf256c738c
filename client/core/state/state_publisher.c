/* Publishes the master's states, and enforces the window of a synchronised room. */
#include "client/core/state/state_publisher.h"

/* An unchanged state is published for UNCHANGED_REPEAT_TICKS, so that interpolation settles on it,
 * and then at UNCHANGED_RATE_HZ, so that an idle lobby uses little bandwidth. */
enum { UNCHANGED_REPEAT_TICKS = 8, UNCHANGED_RATE_HZ = 4 };

void bt_state_publisher_init(bt_state_publisher *publisher, bt_game_state *state,
                             const bt_membership *membership,
                             const bt_roster_events *roster_events) {
    *publisher = (bt_state_publisher){
        .state = state, .membership = membership, .roster_events = roster_events};
}

void bt_state_publisher_start(bt_state_publisher *publisher, const bt_roster_update *update) {
    bt_game_state_inherit(publisher->state, update);
    publisher->consumed_tick = publisher->state->tick - update->unconsumed_ticks;
    publisher->epoch = update->roster.epoch;
}

void bt_state_publisher_stop(bt_state_publisher *publisher) {
    *publisher =
        (bt_state_publisher){publisher->state, publisher->membership, publisher->roster_events,
                             .recovery = publisher->recovery, .sent_count = publisher->sent_count};
}

static bool is_synchronised(const bt_state_publisher *publisher) {
    return publisher->membership->settings.sync_window > 0;
}

void bt_state_publisher_set_generation(bt_state_publisher *publisher, uint32_t generation) {
    publisher->generation = generation;
}

void bt_state_publisher_begin_session(bt_state_publisher *publisher) {
    publisher->recovery = (bt_keyframe_sender){0};
    if (!publisher->membership->is_master) return;
    /* A synchronised room restarts from the oldest tick that a player may still need. */
    const uint32_t tick =
        is_synchronised(publisher) ? publisher->consumed_tick : publisher->state->history.newest;
    bt_keyframe_sender_start(&publisher->keyframes, tick, true);
}

void bt_state_publisher_handle_state_request(bt_state_publisher *publisher) {
    const uint32_t window = publisher->membership->settings.sync_window;
    const uint32_t unconsumed_ticks = window ? window + BT_MAX_EXTRA_TICKS : 0;
    bt_keyframe_sender_start(&publisher->recovery,
                             publisher->state->history.newest - unconsumed_ticks, true);
}

uint64_t bt_state_publisher_allocate_object_id(bt_state_publisher *publisher) {
    if (!publisher->membership->is_master || publisher->object_count == UINT32_MAX) return 0;
    return (uint64_t)publisher->epoch << 32 | ++publisher->object_count;
}

/* ---- Ticks ---- */

static bool needs_first_state(const bt_state_publisher *publisher) {
    return publisher->generation != publisher->state->history.generation;
}

bool bt_state_publisher_is_window_full(const bt_state_publisher *publisher) {
    const bt_membership *membership = publisher->membership;
    return membership->is_master && is_synchronised(publisher) &&
           publisher->state->tick - publisher->consumed_tick >= membership->settings.sync_window;
}

static bool can_add_extra_tick(const bt_state_publisher *publisher) {
    const uint32_t window = publisher->membership->settings.sync_window;
    return window == 0 ||
           publisher->state->tick - publisher->consumed_tick < window + BT_MAX_EXTRA_TICKS;
}

static bool differs_from_newest(const bt_history *history, const uint8_t *packed) {
    const uint8_t *newest = bt_history_get_state(history, history->newest);
    return memcmp(packed, newest, history->dimensions.size) != 0;
}

static bool can_skip_unchanged_tick(const bt_state_publisher *publisher) {
    const bt_room_settings *settings = &publisher->membership->settings;
    const bt_game_state *state = publisher->state;
    return !is_synchronised(publisher) && !settings->predicted &&
           state->history.last_known_player_id == publisher->roster_events->last_known_player_id &&
           state->tick - publisher->last_change_tick > UNCHANGED_REPEAT_TICKS &&
           state->tick - state->history.newest < settings->tick_rate / UNCHANGED_RATE_HZ;
}

/* With `is_forced`, also publishes an unchanged tick, or changes that were made outside a tick. */
static void publish_state(bt_state_publisher *publisher, bool is_forced, bt_time now) {
    bt_game_state *state = publisher->state;
    const bool is_first = needs_first_state(publisher);
    const bool has_ticked = publisher->has_unpublished_tick;
    publisher->is_state_awaited |= is_forced;
    if (!has_ticked && !((is_first || is_forced) && can_add_extra_tick(publisher))) return;
    /* A round's first state is published only after the game has polled the round's event. */
    if (bt_game_state_get_pending_round(state)) return;

    uint8_t packed[BT_PACKED_STATE_MAX_BYTES];
    bt_game_state_pack_blocks(state, packed);
    const bool has_changed = is_first || differs_from_newest(&state->history, packed);
    publisher->has_unpublished_tick = false;
    if (!has_changed && (!has_ticked || (!is_forced && can_skip_unchanged_tick(publisher)))) return;

    if (!has_ticked || is_first) bt_game_state_advance_tick(state, 1);
    if (has_changed) publisher->last_change_tick = state->tick;
    bt_game_state_commit_tick(state, packed, publisher->generation,
                              publisher->roster_events->last_known_player_id, now);
    if (is_first && !publisher->keyframes.is_active)
        bt_keyframe_sender_start(&publisher->keyframes, state->tick, false);
}

void bt_state_publisher_prepare_tick(bt_state_publisher *publisher, bt_time now) {
    if (needs_first_state(publisher)) publish_state(publisher, false, now);
}

void bt_state_publisher_begin_tick(bt_state_publisher *publisher, bt_time now) {
    if (is_synchronised(publisher)) publish_state(publisher, false, now);
    bt_game_state_advance_tick(publisher->state, 1);
    publisher->has_unpublished_tick = true;
}

void bt_state_publisher_flush(bt_state_publisher *publisher, bool is_forced, bt_time now) {
    if (publisher->membership->is_master)
        publish_state(publisher, is_forced && publisher->has_unpublished_tick, now);
}

static bool has_unpublished_changes(const bt_state_publisher *publisher) {
    uint8_t packed[BT_PACKED_STATE_MAX_BYTES];
    bt_game_state_pack_blocks(publisher->state, packed);
    return differs_from_newest(&publisher->state->history, packed);
}

bool bt_state_publisher_has_changes(const bt_state_publisher *publisher) {
    return publisher->membership->is_master && !needs_first_state(publisher) &&
           !bt_state_publisher_is_window_full(publisher) && has_unpublished_changes(publisher);
}

void bt_state_publisher_publish_changes(bt_state_publisher *publisher, bt_time now) {
    publish_state(publisher, true, now);
}

bool bt_state_publisher_finish_generation(bt_state_publisher *publisher, bt_time now) {
    const bt_history *history = &publisher->state->history;
    if (!publisher->membership->is_master) return true;
    publish_state(publisher, true, now);
    if (needs_first_state(publisher) || has_unpublished_changes(publisher)) return false;
    /* No later state replaces this one, so it is sent reliably, as a synchronised room's all are.
     */
    if (!is_synchronised(publisher) && !publisher->keyframes.is_active &&
        bt_state_sender_is_behind(&publisher->sender, history))
        bt_keyframe_sender_start(&publisher->keyframes, history->newest, false);
    return true;
}

/* ---- Network ---- */

void bt_state_publisher_handle_ack(bt_state_publisher *publisher, const bt_master_ack_frame *ack,
                                   bt_time round_trip_us, bt_time now) {
    const bt_history *history = &publisher->state->history;
    if (!publisher->membership->is_master || ack->generation != (uint8_t)history->generation ||
        bt_sequence_is_after(ack->received_tick, history->newest))
        return;
    bt_state_sender_acknowledge(&publisher->sender, ack->generation, ack->received_tick,
                                &ack->states, round_trip_us, now);
    const uint32_t consumed_tick = ack->received_tick - ack->unconsumed_ticks;
    if (bt_sequence_is_after(consumed_tick, publisher->consumed_tick))
        publisher->consumed_tick = consumed_tick;
    publisher->slowest_slots = ack->slowest_slots;
}

bool bt_state_publisher_send_keyframes(bt_state_publisher *publisher, bt_netchan *netchan) {
    const bt_game_state *state = publisher->state;
    bt_keyframe_sender *keyframes = &publisher->keyframes;
    bt_keyframe_sender_send(&publisher->recovery, state, BT_KEYFRAMES_UNTIL_NEWEST, netchan);
    if (bt_keyframe_sender_send(keyframes, state, BT_KEYFRAMES_UNTIL_GENERATION, netchan)) {
        bt_state_sender_start(&publisher->sender, state->history.generation, keyframes->next_tick,
                              is_synchronised(publisher));
        publisher->last_sent_tick = keyframes->next_tick;
    }
    return !keyframes->is_active;
}

/* Numbers the intervals of 1 / state_rate seconds of game time. */
static uint64_t get_interval_index(const bt_room_settings *settings, uint32_t tick) {
    return (uint64_t)tick * bt_room_settings_get_state_rate(settings) / settings->tick_rate;
}

/* Only the first state of each interval is sent. A later one is sent too if the game stops ticking,
 * since no state would replace it. */
static bt_time get_state_rate_deadline(const bt_state_publisher *publisher) {
    const bt_room_settings *settings = &publisher->membership->settings;
    const bt_game_state *state = publisher->state;
    if (!settings->state_rate || publisher->is_state_awaited ||
        state->history.newest == publisher->last_sent_tick ||
        get_interval_index(settings, state->history.newest) !=
            get_interval_index(settings, publisher->last_sent_tick))
        return 0;
    return state->newest_state_time + BT_SECOND_US / settings->state_rate +
           bt_room_settings_get_tick_us(settings);
}

bt_time bt_state_publisher_get_deadline(const bt_state_publisher *publisher) {
    if (publisher->keyframes.is_active) return BT_NEVER;
    return bt_max_u64(bt_state_sender_get_deadline(&publisher->sender, &publisher->state->history),
                      get_state_rate_deadline(publisher));
}

void bt_state_publisher_add_frames(bt_state_publisher *publisher, bt_packet_builder *builder,
                                   bool is_reliable) {
    const bt_history *history = &publisher->state->history;
    if (bt_state_publisher_get_deadline(publisher) > builder->now) return;
    bt_delta_cache cache;
    bt_frame frame;
    bt_delta_cache_clear(&cache);
    frame.type = BT_FRAME_STATE;
    while (bt_netchan_get_state_deadline(builder->netchan) <= builder->now &&
           bt_state_sender_next_frame(&publisher->sender, history, &cache, &frame.state,
                                      is_reliable, builder->netchan->round_trip_us, builder->now)) {
        publisher->last_sent_tick = frame.state.tick;
        publisher->is_state_awaited = false;
        frame.state.last_known_player_id =
            bt_history_get_last_known_player_id(history, frame.state.tick);
        if (publisher->membership->settings.predicted) {
            frame.state.last_input_tick_count = history->dimensions.rows;
            memcpy(frame.state.last_input_ticks,
                   bt_history_get_last_input_ticks(history, frame.state.tick),
                   sizeof frame.state.last_input_ticks);
        }
        uint8_t private_data[BT_PRIVATE_DATA_MAX_BYTES];
        bt_state_sender_add_private_data(history, &(bt_private_reader){.reads_all = true},
                                         &frame.state, private_data);
        bt_packet_builder_add_state(builder, &frame);
        publisher->sent_count++;
    }
}
