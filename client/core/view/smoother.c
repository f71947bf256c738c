/* Combines the predicted and the interpolated world, variable by variable.
 *
 * A variable is predicted from the tick in which the step function changes it until interpolation
 * has passed that tick. Its view is the prediction plus two offsets: `tick_offset` distributes each
 * tick's movement over that tick's frames, and `error` cancels a correction, or a switch between
 * prediction and interpolation, and then decays. */
#include "client/core/view/smoother.h"

#include "client/core/view/jitter_estimator.h"

#include <stdlib.h>

enum {
    ERROR_DECAY_MS = 150,
    SAME_FRAME_MS = 3,
    /* A variable stays predicted this much longer while interpolation disagrees, because the master
     * may have applied the input late. */
    LATE_INPUT_MS = 100
};

typedef struct smoothing_offset {
    float tick_offset, error;
    float decay_ticks; /* until `error` reaches 0 */
} smoothing_offset;

/* All zero unless `is_active`. */
typedef struct field_state {
    smoothing_offset offset, frame_offset; /* after the previous frame; in this frame */
    float step;                            /* movement in the last tick */
    float difference;    /* from record_changes, until pop_difference; NaN for a jump */
    uint32_t write_tick; /* the last tick in which prediction changes it */
    bool is_onset;       /* `step` started or reversed the movement */
    bool is_active;      /* listed in active_indexes */
    bool is_predicted, was_predicted; /* in this frame; in the previous view */
} field_state;

struct bt_smoother {
    const bt_world_format *format;
    uint16_t *changed_indexes; /* not owned */
    float error_decay_ticks;
    int tick_rate, late_input_ticks;

    field_state *states;
    uint16_t *active_indexes, *jump_indexes;
    size_t active_count, jump_count;
    uint8_t *previous_view;
    bool is_reset; /* previous_view is obsolete */
    bt_time previous_frame_time, frame_start, last_compute_time;
};

bt_smoother *bt_smoother_new(const bt_world_format *format, uint16_t *indexes, int tick_rate) {
    bt_smoother *s = calloc(1, sizeof *s);
    if (!s) return NULL;
    s->format = format;
    s->changed_indexes = indexes;
    s->tick_rate = tick_rate;
    s->error_decay_ticks = (float)bt_ms_to_ticks(ERROR_DECAY_MS, tick_rate);
    s->late_input_ticks = (int)bt_ms_to_ticks(LATE_INPUT_MS, tick_rate);
    s->states = calloc(format->field_count + 1, sizeof *s->states);
    s->active_indexes = calloc(2 * format->field_count + 1, sizeof *s->active_indexes);
    s->previous_view = calloc(1, format->size);
    if (!s->states || !s->active_indexes || !s->previous_view) {
        bt_smoother_free(s);
        return NULL;
    }
    s->jump_indexes = s->active_indexes + format->field_count;
    for (size_t i = 0; i < format->field_count; i++)
        if (format->fields[i].smoothing == BATON_JUMP)
            s->jump_indexes[s->jump_count++] = (uint16_t)i;
    return s;
}

void bt_smoother_free(bt_smoother *s) {
    if (!s) return;
    free(s->states);
    free(s->active_indexes);
    free(s->previous_view);
    free(s);
}

static field_state *get_active_state(const bt_smoother *s, size_t position) {
    return &s->states[s->active_indexes[position]];
}

/* A game may read the view early in a frame, for aiming, and again after its ticks. A read within
 * SAME_FRAME_MS replaces the first. */
void bt_smoother_begin_frame(bt_smoother *s, const uint8_t *view, bt_time now) {
    if (now >= s->frame_start + BT_MS(SAME_FRAME_MS)) {
        for (size_t i = 0; i < s->active_count; i++)
            get_active_state(s, i)->offset = get_active_state(s, i)->frame_offset;
        s->previous_frame_time = s->last_compute_time;
        s->frame_start = now;
    }
    s->last_compute_time = bt_max_u64(now, s->last_compute_time);
    bt_world_copy(s->format, view, s->previous_view);
}

void bt_smoother_reset(bt_smoother *s) {
    while (s->active_count > 0) *get_active_state(s, --s->active_count) = (field_state){0};
    s->is_reset = true;
}

/* ---- Changes of the prediction ---- */

static inline void mark_predicted(bt_smoother *s, field_state *state, uint32_t tick) {
    if (state->is_predicted) {
        if ((int32_t)(tick - state->write_tick) > 0) state->write_tick = tick;
        return;
    }
    if (!state->is_active) s->active_indexes[s->active_count++] = (uint16_t)(state - s->states);
    state->write_tick = tick;
    state->is_active = state->is_predicted = true;
}

void bt_smoother_mark_changes(bt_smoother *s, const uint8_t *from, const uint8_t *to,
                              uint32_t tick) {
    field_state *states = s->states;
    const uint16_t *indexes = s->changed_indexes;
    const size_t count = bt_world_find_changes(s->format, from, to, s->changed_indexes);
    for (size_t i = 0; i < count; i++) mark_predicted(s, &states[indexes[i]], tick);
}

bool bt_smoother_is_predicted(const bt_smoother *s, size_t field_index) {
    return s->states[field_index].is_predicted;
}

/* Sets `difference` for the predicted fields that differ. With a `write_tick`, every field that
 * differs becomes predicted. Leaves those fields in changed_indexes, and returns their number. */
static size_t record_changes(bt_smoother *s, const uint8_t *from, const uint8_t *to,
                             const uint32_t *write_tick) {
    const bt_world_field *fields = s->format->fields;
    field_state *states = s->states;
    const uint16_t *indexes = s->changed_indexes;
    const size_t count = bt_world_find_changes(s->format, from, to, s->changed_indexes);
    for (size_t i = 0; i < count; i++) {
        const bt_world_field *field = &fields[indexes[i]];
        field_state *state = &states[indexes[i]];
        if (write_tick) mark_predicted(s, state, *write_tick);
        if (state->is_predicted && (field->is_linear_f32 || bt_blend_is_interpolated(field)))
            state->difference = bt_blend_subtract(field, from, to);
    }
    for (size_t i = 0, jumped_end = 0; s->jump_count > 0 && i < count; i++) {
        const bt_world_field *jump = &fields[indexes[i]];
        if (jump->smoothing != BATON_JUMP || indexes[i] < jumped_end) continue;
        jumped_end = jump->parent_end;
        for (size_t member = jump->parent_first; member < jumped_end; member++)
            if (states[member].is_active) states[member].difference = NAN;
    }
    return count;
}

static float pop_difference(field_state *state) {
    const float difference = state->difference;
    state->difference = 0;
    return difference;
}

static void clear_movement(field_state *state) {
    state->offset = (smoothing_offset){0};
    state->step = 0;
    state->is_onset = false;
}

/* Whether a variable starts or reverses, as opposed to continuing or slowing down. */
static bool is_movement_onset(float step, float next_step) {
    return fabsf(next_step - step) > fabsf(step);
}

void bt_smoother_add_tick(bt_smoother *s, const uint8_t *from, const uint8_t *to, uint32_t tick) {
    record_changes(s, from, to, &tick);
    for (size_t i = 0; i < s->active_count; i++) {
        field_state *state = get_active_state(s, i);
        const float difference = pop_difference(state);
        state->offset.tick_offset -= difference;
        state->is_onset = is_movement_onset(state->step, difference);
        state->step = difference;
        if (isnan(difference)) clear_movement(state);
    }
}

void bt_smoother_add_correction(bt_smoother *s, const uint8_t *from, const uint8_t *to,
                                bool is_same_tick) {
    if (record_changes(s, from, to, NULL) == 0) return;
    for (size_t i = 0; i < s->active_count; i++) {
        field_state *state = get_active_state(s, i);
        const float difference = pop_difference(state);
        if (isnan(difference)) {
            clear_movement(state);
        } else if (is_same_tick) {
            state->offset.tick_offset -= difference;
            state->step += difference;
        } else if (difference != 0) {
            state->offset.error -= difference;
            state->offset.decay_ticks = s->error_decay_ticks;
        }
    }
}

/* ---- The frame ---- */

static bool has_predicted_member(const bt_smoother *s, const bt_world_field *field) {
    for (size_t member = field->parent_first; member < field->parent_end; member++)
        if (s->states[member].is_predicted || s->states[member].was_predicted) return true;
    return false;
}

/* A struct must not mix values from before and after a jump, so while prediction is past one that
 * interpolation has yet to reach, a partly predicted struct is predicted whole. A field that
 * becomes predicted across a jump does not fade from its previous view. */
static void predict_jumped_structs(bt_smoother *s, const bt_smoother_frame *frame,
                                   const uint8_t *view) {
    size_t checked_end = 0;
    for (size_t i = 0; i < s->jump_count; i++) {
        const bt_world_field *jump = &s->format->fields[s->jump_indexes[i]];
        if (jump->parent_end == checked_end || bt_blend_is_equal(jump, frame->prediction, view))
            continue;
        checked_end = jump->parent_end;
        if (!has_predicted_member(s, jump)) continue;
        const bool has_jumped = !bt_blend_is_equal(jump, frame->prediction, s->previous_view);
        for (size_t member = jump->parent_first; member < jump->parent_end; member++) {
            mark_predicted(s, &s->states[member], frame->interpolated_tick + 1);
            s->states[member].was_predicted |= has_jumped;
        }
    }
}

static bool has_interpolation_caught_up(const bt_smoother *s, const bt_smoother_frame *frame,
                                        size_t index, const uint8_t *view) {
    const int32_t lead = (int32_t)(frame->interpolated_tick - s->states[index].write_tick);
    return lead >= 0 && (lead >= s->late_input_ticks ||
                         bt_blend_is_equal(&s->format->fields[index], frame->prediction, view));
}

/* Sets `error` so that the field continues from its previous view. `view` holds its new source. */
static void switch_source(const bt_smoother *s, field_state *state, const bt_world_field *field,
                          const uint8_t *view) {
    if (!state->is_predicted) clear_movement(state);
    if (s->is_reset || !bt_blend_is_interpolated(field)) return;
    const float error =
        bt_blend_subtract(field, view, s->previous_view) - state->offset.tick_offset;
    state->offset.error = isnan(error) ? 0 : error;
    state->offset.decay_ticks = s->error_decay_ticks;
}

/* The view reaches the predicted position when the next tick is due, so it never overshoots on a
 * key release. If `next_step` starts or reverses the variable, the view moves toward it now. */
static void advance_offset(field_state *state, float next_step, float tick_fraction,
                           float elapsed) {
    smoothing_offset *offset = &state->frame_offset;
    const bool starts_next_tick = is_movement_onset(state->step, next_step);
    const float target = starts_next_tick ? next_step : 0;
    const float time_left = starts_next_tick   ? 2 - tick_fraction
                            : state->step != 0 ? 1 - tick_fraction
                                               : 0;
    offset->tick_offset =
        target + (offset->tick_offset - target) * time_left / (time_left + elapsed);

    /* `error` does not decay while that would oppose a movement that has just started. */
    const float onset_step = starts_next_tick ? next_step : state->is_onset ? state->step : 0;
    if (offset->error == 0 || onset_step * offset->error > 0) return;
    const float decay_factor =
        elapsed < offset->decay_ticks ? 1 - elapsed / offset->decay_ticks : 0;
    offset->error *= decay_factor;
    offset->decay_ticks *= decay_factor;
}

/* Returns false once the field is purely interpolated again. */
static bool apply_field(bt_smoother *s, const bt_smoother_frame *frame, size_t index, float elapsed,
                        uint8_t *view) {
    const bt_world_field *field = &s->format->fields[index];
    field_state *state = &s->states[index];
    /* A new master may continue from an earlier tick. */
    if ((int32_t)(state->write_tick - frame->prediction_tick) > 1)
        state->write_tick = frame->prediction_tick + 1;
    if (has_interpolation_caught_up(s, frame, index, view)) state->is_predicted = false;
    if (state->is_predicted) bt_blend_copy(field, frame->prediction, view);
    if (state->is_predicted != state->was_predicted) switch_source(s, state, field, view);
    state->was_predicted = state->is_predicted;

    const float next_step = pop_difference(state);
    if (!bt_blend_is_interpolated(field)) return state->is_predicted;
    state->frame_offset = state->offset;
    if (elapsed > 0) advance_offset(state, next_step, frame->tick_fraction, elapsed);
    bt_blend_add(field, view, (double)state->frame_offset.tick_offset + state->frame_offset.error);
    return state->is_predicted || state->offset.error != 0;
}

static bool is_spawn(const bt_world_field *field, const uint8_t *prediction) {
    if (field->smoothing) return field->smoothing == BATON_JUMP;
    const bool is_integer_or_bool = field->type < BATON_TEXT && !bt_blend_is_float(field);
    return is_integer_or_bool && bt_number_load(prediction + field->offset, field->type) == 0;
}

/* A spawn has no movement to start early, so a press shows it ahead of its tick. The first `count`
 * changed_indexes are the preview's. */
static void show_spawns(const bt_smoother *s, const bt_smoother_frame *frame, size_t count,
                        uint8_t *view) {
    const bt_world_field *fields = s->format->fields;
    size_t shown_end[2] = {0, 0}; /* by is_jump */
    for (size_t i = 0; i < count; i++) {
        const bt_world_field *trigger = &fields[s->changed_indexes[i]];
        const bool is_jump = trigger->smoothing == BATON_JUMP;
        if (s->changed_indexes[i] < shown_end[is_jump] || !is_spawn(trigger, frame->prediction))
            continue;
        shown_end[is_jump] = trigger->parent_end;
        for (size_t member = trigger->parent_first; member < trigger->parent_end; member++) {
            const bt_world_field *field = &fields[member];
            if (is_jump ||
                (!field->smoothing && !bt_blend_is_equal(field, frame->prediction, frame->preview)))
                bt_blend_copy(field, frame->preview, view);
        }
    }
}

void bt_smoother_apply(bt_smoother *s, const bt_smoother_frame *frame, uint8_t *view) {
    const float elapsed =
        (float)bt_time_to_ticks(s->last_compute_time - s->previous_frame_time, s->tick_rate);
    const uint32_t preview_tick = frame->prediction_tick + 1;
    const size_t change_count = record_changes(s, frame->prediction, frame->preview, &preview_tick);
    predict_jumped_structs(s, frame, view);

    size_t kept_count = 0;
    for (size_t i = 0; i < s->active_count; i++) {
        const uint16_t index = s->active_indexes[i];
        if (apply_field(s, frame, index, elapsed, view)) s->active_indexes[kept_count++] = index;
        else s->states[index] = (field_state){0};
    }
    s->active_count = kept_count;
    s->is_reset = false;
    if (frame->has_pending_press) show_spawns(s, frame, change_count, view);
}
