/* Buffers recent states, and combines their interpolation with the prediction. */
#include "client/core/view/view.h"

#include "client/core/view/playout_clock.h"
#include "client/core/view/predict.h"
#include "client/core/view/step.h"

#include <stdlib.h>

struct bt_view {
    bt_playout_clock playout;
    bt_predictor *predictor;  /* or NULL */
    bool keeps_history;       /* false while only the newest state is needed */
    bool needs_reset;         /* the next state clears the history */
    uint32_t reset_slot_mask; /* the same, with a bit per slot */
    bt_state_buffer states;

    bt_view_config config;
    bt_world_format format;
    bt_world_scratch scratch;
    uint8_t *packed_scratch;
    bt_rewinder rewinder; /* zero unless config.can_become_master */
    uint8_t *world;       /* followed by a zeroed player block, for slots past max_players */
};

static bool allocate_buffers(bt_view *view) {
    const bt_view_config *config = &view->config;
    bt_world_format *format = &view->format;
    if (!bt_world_format_init(format, config->layout, config->slots)) return false;
    view->world = calloc(1, format->size + format->player_size);
    view->scratch.world = calloc(1, format->size);
    view->packed_scratch = malloc(format->packed_size + 1);
    view->scratch.indexes = malloc((format->field_count + 1) * sizeof *view->scratch.indexes);

    const int history_ms =
        (int)bt_max_u64(BT_VIEW_LAG_MAX_MS, config->max_rewind_ms + BT_REWIND_BUFFER_MAX_MS);
    const size_t capacity =
        (size_t)bt_ms_to_ticks(history_ms, config->tick_rate) + BT_VIEW_LAG_EXTRA_TICKS;
    if (!view->world || !view->scratch.world || !view->scratch.indexes || !view->packed_scratch ||
        !bt_state_buffer_init(&view->states, capacity, format->packed_size))
        return false;
    if (config->can_become_master &&
        !bt_rewinder_init(&view->rewinder, config, format, &view->scratch))
        return false;
    if (!bt_step_function_is_set(config->function) || config->own_slot < 0) return true;
    view->predictor = bt_predictor_new(config, format, &view->scratch);
    return view->predictor != NULL;
}

bt_view *bt_view_new(const bt_view_config *config) {
    bt_view *view = calloc(1, sizeof *view);
    if (!view) return NULL;
    view->config = *config;
    view->keeps_history = config->can_become_master;
    bt_playout_clock_init(&view->playout, config->tick_rate, config->state_rate);
    if (allocate_buffers(view)) return view;
    bt_view_free(view);
    return NULL;
}

void bt_view_remove_callbacks(bt_view *view) {
    view->config.function = (bt_step_function){0};
    view->config.log = NULL;
}

void bt_view_free(bt_view *view) {
    if (!view) return;
    bt_predictor_free(view->predictor);
    bt_rewinder_clear(&view->rewinder);
    bt_state_buffer_clear(&view->states);
    bt_world_format_clear(&view->format);
    free(view->scratch.world);
    free(view->scratch.indexes);
    free(view->packed_scratch);
    free(view->world);
    free(view);
}

void bt_view_prefetch(const bt_view *view) {
    bt_prefetch(view, sizeof *view);
}

void bt_view_prefetch_state(const bt_view *view) {
    bt_state_buffer_prefetch(&view->states);
}

/* ---- State history ---- */

/* Overwrites the slot's history with its newest block, so that a new player is not interpolated
 * from the previous one. */
static void backfill_slot(bt_view *view, int slot) {
    const size_t size = view->format.packed_player_size;
    bt_state_buffer_backfill(&view->states, (size_t)slot * size, size);
}

void bt_view_reset_interpolation(bt_view *view) {
    view->needs_reset = true;
    bt_state_buffer_truncate(&view->states, 1);
    if (view->predictor) bt_predictor_reset_smoothing(view->predictor);
}

/* The roster update may arrive just before or just after the first state that reflects it. */
void bt_view_reset_slot_interpolation(bt_view *view, int slot) {
    if (slot < 0 || slot >= view->config.slots) return;
    backfill_slot(view, slot);
    view->reset_slot_mask |= 1U << slot;
    if (view->predictor && slot == view->config.own_slot)
        bt_predictor_reset_smoothing(view->predictor);
}

void bt_view_add_state(bt_view *view, const bt_view_state *state, bt_time now) {
    bt_state_buffer *states = &view->states;
    const bool is_idle =
        view->config.skips_unchanged_states && states->count > 0 &&
        memcmp(bt_state_buffer_get_newest(states)->packed, state->packed, states->state_size) == 0;
    const double start_tick = bt_playout_clock_add_state(&view->playout, state->tick, is_idle, now);
    const double tick = view->playout.newest_tick;
    if (view->needs_reset || start_tick > tick || !view->keeps_history)
        bt_state_buffer_truncate(states, 0);
    bt_state_buffer_add(states, tick, start_tick, state->tick, state->packed);

    for (int slot = 0; view->reset_slot_mask >> slot; slot++)
        if (view->reset_slot_mask >> slot & 1) backfill_slot(view, slot);
    view->reset_slot_mask = 0;
    view->needs_reset = false;
    bt_rewinder_invalidate(&view->rewinder);
    if (view->predictor) bt_predictor_add_state(view->predictor, state);
}

void bt_view_add_game_state(bt_view *view, uint32_t tick, uint32_t input_tick, bt_time now) {
    const bt_view_config *config = &view->config;
    uint8_t *packed = view->packed_scratch;
    bt_world_pack_structs(&view->format, config->game_players, config->game_common, packed);
    bt_view_add_state(view, &(bt_view_state){tick, packed, true, input_tick}, now);
}

void bt_view_add_input(bt_view *view, uint32_t input_tick, const baton_input *input) {
    if (view->predictor) bt_predictor_add_input(view->predictor, input_tick, input);
}

/* ---- Rendering ---- */

static bt_view_stamp make_stamp(const bt_view *view, const bt_state_interval *interval,
                                float tick_fraction) {
    const uint32_t span_ticks = interval->to->wire_tick - interval->from->wire_tick;
    const double fraction = interval->fraction * BT_VIEW_FRACTION_UNITS + 0.5;
    return (bt_view_stamp){.is_set = true,
                           .is_predicted = view->predictor != NULL,
                           .tick = (uint16_t)interval->from->wire_tick,
                           .span_ticks = (uint8_t)bt_min_u64(span_ticks, BT_VIEW_SPAN_MAX_TICKS),
                           .fraction = (uint8_t)bt_min_double(fraction, UINT8_MAX),
                           .prediction_lag =
                               (uint8_t)((1 - tick_fraction) * BT_PREDICTION_LAG_UNITS + 0.5F)};
}

bt_view_stamp bt_view_compute(bt_view *view, const bt_view_render_time *render_time) {
    view->keeps_history = true;
    if (view->states.count == 0) return (bt_view_stamp){0};
    const double tick = bt_playout_clock_update_render_tick(
        &view->playout, render_time->is_master, render_time->tick_fraction, render_time->now);
    if (view->predictor)
        bt_predictor_update(view->predictor, render_time,
                            bt_state_buffer_get_newest(&view->states)->packed, view->world);

    const bt_state_interval interval = bt_state_buffer_find_interval(&view->states, tick);
    const bt_state_pair pair = bt_state_interval_get_pair(&interval);
    bt_world_interpolate(&view->format, &pair, &view->scratch, view->world);
    if (view->predictor)
        bt_predictor_apply(view->predictor, render_time, interval.from->wire_tick, view->world);
    return make_stamp(view, &interval, render_time->tick_fraction);
}

const void *bt_view_get_block(const bt_view *view, int slot) {
    const bt_world_format *format = &view->format;
    return view->world + (slot >= format->slots ? format->size : bt_world_get_offset(format, slot));
}

const void *bt_view_rewind_block(bt_view *view, const bt_rewind_request *request, int slot) {
    const int slots = view->format.slots;
    if (!view->config.can_become_master || view->states.count == 0 ||
        request->viewer_slot >= slots || slot >= slots)
        return NULL;
    return bt_rewinder_get_world(&view->rewinder, &view->states, request) +
           bt_world_get_offset(&view->format, slot);
}

double bt_view_get_clock(bt_view *view, bt_time delay_us, bt_time now) {
    return bt_playout_clock_update_match_time(&view->playout, delay_us, now);
}
