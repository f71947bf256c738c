/* Stores, decodes and looks up states by tick. */
#include "common/state/history.h"

#include "common/state/private_blocks.h"

#include <stdlib.h>

/* SHORT_DEPTH_TICKS covers half a second at 60 Hz, and twice the default sync window. */
enum {
    SHORT_DEPTH_TICKS = 32,
    SHORT_RATE_HZ = 60,
    LONG_DEPTH_TICKS = BT_MAX_BASELINE_DISTANCE_TICKS + 1
};

bool bt_history_init(bt_history *history, const bt_room_settings *settings, bt_span layout,
                     bool in_order) {
    const bool is_short =
        settings->tick_rate <= SHORT_RATE_HZ && settings->sync_window <= SHORT_DEPTH_TICKS / 2;
    const uint32_t depth = is_short ? SHORT_DEPTH_TICKS : LONG_DEPTH_TICKS;
    const bt_state_dimensions dimensions = bt_room_settings_get_dimensions(settings);
    *history = (bt_history){.dimensions = dimensions,
                            .depth = depth,
                            .in_order = in_order,
                            .state_stride = dimensions.size,
                            .entries = calloc(depth, sizeof *history->entries),
                            .states = malloc((size_t)depth * dimensions.size + 1)};
    return history->entries && history->states &&
           bt_delta_plan_init(&history->plan, &dimensions, layout);
}

void bt_history_clear(bt_history *history) {
    bt_delta_plan_clear(&history->plan);
    free(history->entries);
    free(history->states);
    *history = (bt_history){0};
}

static bt_history_entry *get_entry(const bt_history *history, uint32_t tick) {
    return &history->entries[tick & (history->depth - 1)];
}

static uint8_t *get_state_buffer(const bt_history *history, uint32_t tick) {
    return history->states + (tick & (history->depth - 1)) * history->state_stride;
}

const uint8_t *bt_history_get_state(const bt_history *history, uint32_t tick) {
    if (history->generation == 0) return NULL;
    const bt_history_entry *entry = get_entry(history, tick);
    return entry->generation == history->generation && entry->tick == tick
               ? get_state_buffer(history, tick)
               : NULL;
}

/* ---- Compaction ---- */

static bool is_compact(const bt_history *history) {
    return history->state_stride < history->dimensions.size;
}

static bool has_states(const bt_history *history) {
    return get_entry(history, history->newest)->generation != 0;
}

static bool is_recent(const bt_history *history, const bt_history_entry *entry) {
    return entry->generation != 0 &&
           !bt_sequence_is_after(history->newest - history->depth + 1, entry->tick);
}

/* Replaces the storage with `count` copies of the newest state. */
static bool reallocate_states(bt_history *history, size_t count) {
    const size_t size = history->dimensions.size;
    const uint8_t *newest = has_states(history) ? get_state_buffer(history, history->newest) : NULL;
    uint8_t *states = malloc(count * size + 1);
    if (!states) return false;
    for (size_t i = 0; newest && i < count; i++) memcpy(states + i * size, newest, size);
    free(history->states);
    history->states = states;
    history->state_stride = count > 1 ? size : 0;
    return true;
}

void bt_history_compact(bt_history *history) {
    if (is_compact(history) || history->dimensions.size == 0) return;
    const uint8_t *newest = get_state_buffer(history, history->newest);
    bt_history_entry *const end = history->entries + history->depth;
    for (const bt_history_entry *entry = history->entries; entry < end; entry++)
        if (is_recent(history, entry) &&
            memcmp(get_state_buffer(history, entry->tick), newest, history->dimensions.size) != 0)
            return;
    if (!reallocate_states(history, 1)) return;
    for (bt_history_entry *entry = history->entries; entry < end; entry++)
        if (!is_recent(history, entry)) entry->generation = 0;
}

/* Returns false if `state` differs from that of a compact history, and allocation fails. */
static bool store_state(bt_history *history, uint32_t tick, const uint8_t *state) {
    if (is_compact(history) && has_states(history) &&
        memcmp(get_state_buffer(history, tick), state, history->dimensions.size) != 0 &&
        !reallocate_states(history, history->depth))
        return false;
    memcpy(get_state_buffer(history, tick), state, history->dimensions.size);
    return true;
}

/* ---- Adding states ---- */

const uint16_t *bt_history_get_last_input_ticks(const bt_history *history, uint32_t tick) {
    return get_entry(history, tick)->last_input_ticks;
}

static void init_entry(bt_history *history, uint32_t tick, const uint16_t *last_input_ticks,
                       size_t count, uint32_t last_known_player_id) {
    bt_history_entry *entry = get_entry(history, tick);
    *entry = (bt_history_entry){.generation = history->generation,
                                .tick = tick,
                                .round = history->round,
                                .last_known_player_id = last_known_player_id};
    for (size_t i = 0; i < count; i++) entry->last_input_ticks[i] = last_input_ticks[i];
}

/* A state frame omits a last_known_player_id that has not changed. */
static void set_newest(bt_history *history, uint32_t tick) {
    const uint32_t distance = tick - history->newest;
    if (distance > 32 || !bt_history_get_state(history, history->newest)) history->older_ticks = 0;
    else if (distance > 0) history->older_ticks = (history->older_ticks << 1 | 1) << (distance - 1);
    bt_history_entry *entry = get_entry(history, tick);
    if (!entry->last_known_player_id) entry->last_known_player_id = history->last_known_player_id;
    history->last_known_player_id = entry->last_known_player_id;
    history->newest = tick;
}

static void advance_over_buffered_ticks(bt_history *history) {
    while (history->in_order && bt_history_get_state(history, history->newest + 1))
        set_newest(history, history->newest + 1);
}

void bt_history_add(bt_history *history, uint32_t tick, const uint8_t *state,
                    const uint16_t last_input_ticks[BT_SLOTS], uint32_t last_known_player_id) {
    if (!store_state(history, tick, state)) {
        /* Out of memory: this state replaces all earlier ones. */
        memset(history->entries, 0, history->depth * sizeof *history->entries);
        store_state(history, tick, state);
    }
    init_entry(history, tick, last_input_ticks, last_input_ticks ? BT_SLOTS : 0,
               last_known_player_id);
    set_newest(history, tick);
    memcpy(history->expected_distances, (uint8_t[BT_MAX_BASELINES]){1}, BT_MAX_BASELINES);
}

bool bt_history_find_baselines(const bt_history *history, const bt_state_frame *frame,
                               uint32_t tick, bt_baselines *baselines) {
    *baselines = bt_delta_get_baselines(&history->plan, frame->data, frame->baseline_distance);
    for (uint32_t i = 0, age = 0; i < BT_MAX_BASELINES && baselines->distances[i] > 0; i++) {
        age += baselines->distances[i];
        baselines->states[i] = bt_history_get_state(history, tick - age);
        if (age >= history->depth || !baselines->states[i]) return false;
    }
    return true;
}

/* Decodes into a separate buffer, so that a malformed frame changes nothing. */
static bool decode_state(bt_history *history, const bt_state_frame *frame, uint32_t tick) {
    const bt_state_dimensions *dimensions = &history->dimensions;
    uint8_t state[BT_PACKED_STATE_MAX_BYTES];
    bt_baselines baselines = {0};
    if (frame->baseline_distance == 0) {
        if (frame->data.size != dimensions->public_size) return false;
        memcpy(state, frame->data.data, frame->data.size);
    } else if (!bt_history_find_baselines(history, frame, tick, &baselines) ||
               !bt_delta_decode(&history->plan, &baselines, frame->data, state, NULL))
        return false;
    memcpy(history->expected_distances, baselines.distances, sizeof history->expected_distances);
    return bt_private_blocks_decode(dimensions, baselines.states[0], frame->private_data, state) &&
           store_state(history, tick, state);
}

bool bt_history_receive(bt_history *history, const bt_state_frame *frame) {
    if (history->generation == 0 || frame->generation != (uint8_t)history->generation) return false;
    const uint32_t distance = frame->baseline_distance ? (uint16_t)(frame->tick - history->newest)
                                                       : frame->tick - history->newest;
    const uint32_t tick = history->newest + distance;
    const bool must_fit_ring = frame->baseline_distance || history->in_order;
    if (!bt_sequence_is_after(tick, history->newest) ||
        (must_fit_ring && distance >= history->depth) || bt_history_get_state(history, tick) ||
        !decode_state(history, frame, tick))
        return false;

    init_entry(history, tick, frame->last_input_ticks, frame->last_input_tick_count,
               frame->last_known_player_id);
    if (!history->in_order) set_newest(history, tick);
    advance_over_buffered_ticks(history);
    return true;
}

bool bt_history_apply_keyframe(bt_history *history, const bt_keyframe *keyframe) {
    if (!bt_state_id_is_after(bt_keyframe_get_id(keyframe), bt_history_get_newest_id(history)) ||
        keyframe->state.size != history->dimensions.size)
        return false;
    /* A generation that does not continue from the newest state may have replaced those ticks. */
    const bool is_new_generation = keyframe->generation != history->generation;
    if (is_new_generation && keyframe->tick != history->newest + 1)
        memset(history->entries, 0, history->depth * sizeof *history->entries);
    history->generation = keyframe->generation;
    history->round = keyframe->round;
    bt_history_add(history, keyframe->tick, keyframe->state.data, NULL,
                   keyframe->last_known_player_id);
    if (is_new_generation) history->older_ticks = 0;
    advance_over_buffered_ticks(history);
    return true;
}

bool bt_history_make_keyframe(const bt_history *history, uint32_t tick, bt_keyframe *keyframe) {
    const bt_history_entry *entry = get_entry(history, tick);
    if (entry->generation == 0 || entry->tick != tick ||
        bt_sequence_is_after(tick, history->newest))
        return false;
    *keyframe = (bt_keyframe){entry->generation, entry->round, tick, entry->last_known_player_id,
                              .state = {get_state_buffer(history, tick), history->dimensions.size}};
    return true;
}

uint32_t bt_history_count_earlier_ticks(const bt_history *history) {
    uint32_t count = 0;
    for (bt_keyframe keyframe;
         bt_history_make_keyframe(history, history->newest - count - 1, &keyframe);)
        count++;
    return count;
}

bool bt_history_has_replaced(const bt_history *history, uint8_t generation, uint32_t tick) {
    bt_keyframe keyframe;
    if (bt_sequence_is_after(tick, history->newest)) tick = history->newest;
    if (!bt_history_make_keyframe(history, tick, &keyframe)) return false;
    return (uint8_t)(generation - keyframe.generation) > INT8_MAX;
}

void bt_history_remove_after(bt_history *history, uint32_t tick) {
    for (uint32_t i = 0; i < history->depth; i++)
        if (bt_sequence_is_after(history->entries[i].tick, tick))
            history->entries[i].generation = 0;
}

void bt_history_rewind(bt_history *history, bt_state_id id) {
    bt_keyframe keyframe;
    if (!bt_history_make_keyframe(history, id.tick, &keyframe) ||
        keyframe.generation != id.generation)
        return;
    bt_history_remove_after(history, id.tick);
    history->generation = id.generation;
    history->round = keyframe.round;
    set_newest(history, id.tick);
}

uint32_t bt_history_get_last_known_player_id(const bt_history *history, uint32_t tick) {
    return bt_history_get_state(history, tick) ? get_entry(history, tick)->last_known_player_id : 0;
}

static void prefetch_tick(const bt_history *history, uint32_t tick) {
    bt_prefetch(get_entry(history, tick), sizeof(bt_history_entry));
    bt_prefetch(get_state_buffer(history, tick), history->dimensions.size);
}

void bt_history_prefetch(const bt_history *history) {
    uint32_t tick = history->newest + 1;
    bt_prefetch(history->plan.columns, history->plan.column_count * sizeof(bt_column));
    for (size_t i = 0; i < BT_MAX_BASELINES && history->expected_distances[i] > 0; i++)
        prefetch_tick(history, tick -= history->expected_distances[i]);
    prefetch_tick(history, history->newest + 1);
}
