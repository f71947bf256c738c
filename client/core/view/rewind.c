/* Repeats a player's interpolation on the master's states, within the rewind limit. */
#include "client/core/view/rewind.h"

#include "client/core/view/jitter_estimator.h"
#include "client/core/view/step.h"

#include <stdlib.h>

enum { PREDICTED_WORLD, PROBE_WORLD, WORK_WORLD_COUNT };

bool bt_rewinder_init(bt_rewinder *rewinder, const bt_view_config *config,
                      const bt_world_format *format, const bt_world_scratch *scratch) {
    *rewinder = (bt_rewinder){config, format, scratch, .worlds = NULL};
    rewinder->worlds = calloc((size_t)format->slots + WORK_WORLD_COUNT, format->size);
    return rewinder->worlds != NULL;
}

void bt_rewinder_clear(bt_rewinder *rewinder) {
    free(rewinder->worlds);
}

void bt_rewinder_invalidate(bt_rewinder *rewinder) {
    rewinder->cached_slots = 0;
}

static uint8_t *get_world(const bt_rewinder *rewinder, int index) {
    return rewinder->worlds + (size_t)index * rewinder->format->size;
}

/* The stamp names both states, because the player may have missed those in between. `min_tick` and
 * `previous_tick` bound the result. */
static bt_state_interval find_drawn_interval(const bt_state_buffer *states,
                                             const bt_rewind_request *request, double min_tick,
                                             double previous_tick) {
    const bt_view_stamp *stamp = &request->viewpoint.stamp;
    if (!stamp->is_set) return bt_state_buffer_find_interval(states, previous_tick);
    const double from_tick = previous_tick + (int16_t)(stamp->tick - (uint16_t)(request->tick - 1));
    const double to_tick = from_tick + stamp->span_ticks;
    const double tick = from_tick + request->viewpoint.stamp_age_ticks +
                        (double)stamp->span_ticks * stamp->fraction / BT_VIEW_FRACTION_UNITS;

    const bt_buffered_state *from = bt_state_buffer_find_interval(states, from_tick).from;
    const bt_buffered_state *to = bt_state_buffer_find_interval(states, to_tick).from;
    if (from_tick >= min_tick && tick < to_tick && from->tick == from_tick && to->tick == to_tick)
        return (bt_state_interval){from, to, (tick - from_tick) / stamp->span_ticks};
    return bt_state_buffer_find_interval(
        states, bt_max_double(min_tick, bt_min_double(tick, previous_tick)));
}

static void interpolate_world(const bt_rewinder *rewinder, const bt_state_interval *interval,
                              uint8_t *world) {
    const bt_state_pair pair = bt_state_interval_get_pair(interval);
    bt_world_copy_structs(rewinder->format, rewinder->config->game_players,
                          rewinder->config->game_common, world);
    bt_world_interpolate(rewinder->format, &pair, rewinder->scratch, world);
}

/* Copies to `world` the predicted value of each variable that the viewer's step function changes in
 * the tick after `state`. */
static void copy_predicted_fields(const bt_rewinder *rewinder, const bt_rewind_request *request,
                                  const bt_buffered_state *state, uint8_t *world) {
    const bt_world_format *format = rewinder->format;
    uint8_t *before = get_world(rewinder, format->slots + PROBE_WORLD);
    uint8_t *after = rewinder->scratch->world;
    interpolate_world(rewinder, &(bt_state_interval){state, state, 0}, before);
    bt_world_copy(format, before, after);
    const bt_predicted_step step = {request->viewer_slot, request->input, state->wire_tick + 1,
                                    request->occupied_slots, true};
    bt_step_predict(rewinder->config, format, &step, after);

    const uint8_t *predicted = get_world(rewinder, format->slots + PREDICTED_WORLD);
    uint16_t *indexes = rewinder->scratch->indexes;
    const size_t count = bt_world_find_changes(format, before, after, indexes);
    for (size_t i = 0; i < count; i++) bt_blend_copy(&format->fields[indexes[i]], predicted, world);
}

/* A predicting player saw its own block, and whatever else its step function moves, in the master's
 * present and not at the interpolated tick. */
static void add_prediction(const bt_rewinder *rewinder, const bt_rewind_request *request,
                           const bt_state_interval *drawn, const bt_state_interval *present,
                           uint8_t *world) {
    const bt_world_format *format = rewinder->format;
    uint8_t *predicted = get_world(rewinder, format->slots + PREDICTED_WORLD);
    interpolate_world(rewinder, present, predicted);
    const bt_world_field *own_fields =
        format->fields + (size_t)request->viewer_slot * format->player_field_count;
    for (size_t i = 0; i < format->player_field_count; i++)
        bt_blend_copy(&own_fields[i], predicted, world);
    if (!rewinder->config->function.predict) return;
    copy_predicted_fields(rewinder, request, drawn->from, world);
    copy_predicted_fields(rewinder, request, present->from, world);
}

const uint8_t *bt_rewinder_get_world(bt_rewinder *rewinder, const bt_state_buffer *states,
                                     const bt_rewind_request *request) {
    uint8_t *world = get_world(rewinder, request->viewer_slot);
    const uint16_t slot_bit = (uint16_t)(1U << request->viewer_slot);
    if (rewinder->tick != request->tick) bt_rewinder_invalidate(rewinder);
    if (rewinder->cached_slots & slot_bit) return world;
    rewinder->tick = request->tick;
    rewinder->cached_slots |= slot_bit;

    const bt_view_config *config = rewinder->config;
    const bt_buffered_state *newest = bt_state_buffer_get_newest(states);
    const double previous_tick = newest->tick + (int32_t)(request->tick - 1 - newest->wire_tick);
    const double buffered_ticks =
        bt_min_double(request->viewpoint.buffered_ticks,
                      bt_ms_to_ticks(BT_REWIND_BUFFER_MAX_MS, config->tick_rate));
    const double min_tick = previous_tick - buffered_ticks -
                            bt_ms_to_ticks((int)config->max_rewind_ms, config->tick_rate);
    const bt_state_interval drawn = find_drawn_interval(states, request, min_tick, previous_tick);
    interpolate_world(rewinder, &drawn, world);

    if (request->viewpoint.stamp.is_predicted && bt_step_function_is_set(config->function)) {
        const double lag =
            (double)request->viewpoint.stamp.prediction_lag / BT_PREDICTION_LAG_UNITS;
        const bt_state_interval present =
            bt_state_buffer_find_interval(states, bt_max_double(previous_tick - lag, min_tick));
        add_prediction(rewinder, request, &drawn, &present, world);
    }
    return world;
}
