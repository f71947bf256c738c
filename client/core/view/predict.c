/* Runs the game's step function ahead of the master, and replays unacknowledged input on each new
 * state (reconciliation). */
#include "client/core/view/predict.h"

#include "client/core/view/jitter_estimator.h"
#include "client/core/view/misprediction_log.h"
#include "client/core/view/step.h"

#include <stdlib.h>

enum {
    REPLAY_MAX_MS = 1000, /* older input is dropped as stale */
    REPLAY_MIN_TICKS = 4
};

typedef struct input_entry {
    baton_input input;
    uint8_t vars[BATON_MAX_INPUT_VARS]; /* packed */
} input_entry;

/* A state's tick, and the last local input tick applied to it. */
typedef struct state_position {
    uint32_t tick, input_tick;
    bool is_exact; /* the master reported input_tick */
} state_position;

enum { CONFIRMED, PREDICTION, UNLISTED_MASK, WORLD_COUNT };

struct bt_predictor {
    const bt_view_config *config;
    const bt_world_format *format;
    const bt_world_scratch *scratch;
    bt_smoother *smoother;
    bt_misprediction_log misprediction_log;

    input_entry *inputs;
    uint32_t capacity; /* a power of two, so that indexing survives tick wraparound */
    uint32_t input_count, input_tick;
    void *vars;

    bool has_new_state, needs_reset, was_master;
    state_position newest_position, confirmed_position;
    uint32_t predicted_input_tick; /* the last applied to `prediction` */
    uint32_t new_tick_count;       /* trailing input ticks that have had no first run */

    uint8_t *worlds;
    uint8_t *confirmed;     /* the last reconciled state, without precision rounding */
    uint8_t *prediction;    /* `confirmed` after the later input */
    uint8_t *unlisted_mask; /* 0xFF in each byte that is in no variable */
};

static void init_unlisted_mask(bt_predictor *p) {
    const bt_world_format *format = p->format;
    memset(p->unlisted_mask, UINT8_MAX, format->size);
    for (size_t i = 0; i < format->field_count; i++)
        memset(p->unlisted_mask + format->fields[i].offset, 0, format->fields[i].size);
}

bt_predictor *bt_predictor_new(const bt_view_config *config, const bt_world_format *format,
                               const bt_world_scratch *scratch) {
    bt_predictor *p = calloc(1, sizeof *p);
    if (!p) return NULL;
    *p = (bt_predictor){config, format, scratch, .capacity = REPLAY_MIN_TICKS, .needs_reset = true};
    while (p->capacity < bt_ms_to_ticks(REPLAY_MAX_MS, config->tick_rate)) p->capacity *= 2;
    p->smoother = bt_smoother_new(format, scratch->indexes, config->tick_rate);
    p->inputs = calloc(p->capacity, sizeof *p->inputs);
    p->vars = calloc(1, bt_layout_get_struct_size(config->layout, BT_INPUT_BLOCK) + 1);
    p->worlds = calloc(WORLD_COUNT, format->size);
    if (!p->smoother || !p->inputs || !p->vars || !p->worlds ||
        !bt_misprediction_log_init(&p->misprediction_log, config, format)) {
        bt_predictor_free(p);
        return NULL;
    }
    p->confirmed = p->worlds + CONFIRMED * format->size;
    p->prediction = p->worlds + PREDICTION * format->size;
    p->unlisted_mask = p->worlds + UNLISTED_MASK * format->size;
    if (format->has_unlisted_members) init_unlisted_mask(p);
    return p;
}

void bt_predictor_free(bt_predictor *p) {
    if (!p) return;
    bt_smoother_free(p->smoother);
    bt_misprediction_log_clear(&p->misprediction_log);
    free(p->inputs);
    free(p->vars);
    free(p->worlds);
    free(p);
}

void bt_predictor_reset_smoothing(bt_predictor *p) {
    p->needs_reset = true;
}

void bt_predictor_add_state(bt_predictor *p, const bt_view_state *state) {
    p->has_new_state = true;
    p->newest_position =
        (state_position){state->tick, state->has_input_tick ? state->input_tick : p->input_tick,
                         state->has_input_tick};
}

void bt_predictor_add_input(bt_predictor *p, uint32_t input_tick, const baton_input *input) {
    input_entry *entry = &p->inputs[input_tick % p->capacity];
    if (input_tick != p->input_tick + 1) p->input_count = 0;
    if (p->input_count < p->capacity) p->input_count++;
    if (p->new_tick_count < p->capacity) p->new_tick_count++;
    p->input_tick = input_tick;
    entry->input = *input;
    entry->input.vars = p->vars;
    if (input->vars) bt_layout_pack(p->config->layout, BT_INPUT_BLOCK, 1, input->vars, entry->vars);
}

/* ---- Running ticks ---- */

static bool has_input_after(const bt_predictor *p, uint32_t input_tick) {
    return p->input_tick - input_tick <= p->input_count;
}

/* The tick in which the master is expected to apply `input_tick`. */
static uint32_t to_state_tick(const bt_predictor *p, uint32_t input_tick) {
    return p->confirmed_position.tick + (input_tick - p->confirmed_position.input_tick);
}

static void run_step(const bt_predictor *p, const bt_view_render_time *render_time,
                     uint32_t input_tick, const baton_input *input, bool is_replay,
                     uint8_t *world) {
    const bt_predicted_step step = {p->config->own_slot, input, to_state_tick(p, input_tick),
                                    render_time->occupied_slots, is_replay};
    bt_step_predict(p->config, p->format, &step, world);
}

/* At the master, a tick's first run is the authoritative one. */
static void run_stored_input(bt_predictor *p, const bt_view_render_time *render_time,
                             uint32_t input_tick, uint8_t *world) {
    const input_entry *entry = &p->inputs[input_tick % p->capacity];
    const uint32_t later_tick_count = p->input_tick - input_tick;
    const bool is_new = later_tick_count < p->new_tick_count;
    if (is_new) p->new_tick_count = later_tick_count;
    bt_layout_unpack(p->config->layout, BT_INPUT_BLOCK, 1, entry->vars, p->vars);
    run_step(p, render_time, input_tick, &entry->input, !is_new || render_time->is_master, world);
}

/* Prediction stops while the confirmed state is older than the input history. */
static void predict_new_ticks(bt_predictor *p, const bt_view_render_time *render_time) {
    if (!has_input_after(p, p->confirmed_position.input_tick) ||
        !has_input_after(p, p->predicted_input_tick))
        return;
    while (p->predicted_input_tick != p->input_tick) {
        const uint32_t input_tick = ++p->predicted_input_tick;
        bt_world_copy(p->format, p->prediction, p->scratch->world);
        run_stored_input(p, render_time, input_tick, p->prediction);
        bt_smoother_add_tick(p->smoother, p->scratch->world, p->prediction,
                             to_state_tick(p, input_tick));
    }
}

/* ---- Reconciliation ---- */

/* Gives the step function the game's own values of the members that the layout does not list. */
static void copy_unlisted_members(const bt_predictor *p) {
    if (!p->format->has_unlisted_members) return;
    uint8_t *game = p->scratch->world;
    bt_world_copy_structs(p->format, p->config->game_players, p->config->game_common, game);
    for (size_t offset = 0; offset < p->format->size; offset += sizeof(uint64_t)) {
        uint64_t mask, listed, unlisted;
        memcpy(&mask, p->unlisted_mask + offset, sizeof mask);
        memcpy(&listed, p->confirmed + offset, sizeof listed);
        memcpy(&unlisted, game + offset, sizeof unlisted);
        listed = (listed & ~mask) | (unlisted & mask);
        memcpy(p->confirmed + offset, &listed, sizeof listed);
    }
}

/* Advances `confirmed` by the input that the newest state acknowledges, which gives the value that
 * each variable should have in it. Returns false if that input is unknown. */
static bool predict_newest_state(bt_predictor *p, const bt_view_render_time *render_time) {
    const state_position old = p->confirmed_position, newest = p->newest_position;
    if (p->needs_reset || !old.is_exact || !newest.is_exact ||
        !has_input_after(p, old.input_tick) ||
        newest.input_tick - old.input_tick > p->input_tick - old.input_tick)
        return false;
    for (uint32_t input_tick = old.input_tick; input_tick != newest.input_tick;)
        run_stored_input(p, render_time, ++input_tick, p->confirmed);
    return true;
}

static void confirm_state(bt_predictor *p, const bt_view_render_time *render_time,
                          const uint8_t *newest) {
    if (!has_input_after(p, p->newest_position.input_tick))
        p->newest_position = (state_position){p->newest_position.tick, p->input_tick, false};
    if (predict_newest_state(p, render_time)) {
        uint8_t *expected = p->scratch->world;
        bt_world_copy(p->format, p->confirmed, expected);
        bt_world_reconcile(p->format, newest, expected, p->confirmed);
        const state_position old = p->confirmed_position, position = p->newest_position;
        const bt_state_comparison comparison = {
            .expected = expected,
            .actual = p->confirmed,
            .tick = position.tick,
            .tick_count = position.tick - old.tick,
            .input_tick_count = position.input_tick - old.input_tick,
            .input = &p->inputs[position.input_tick % p->capacity].input};
        if (!render_time->is_master)
            bt_misprediction_log_check(&p->misprediction_log, &comparison, p->smoother,
                                       p->scratch->indexes, render_time->now);
    } else {
        bt_world_unpack(p->format, newest, p->confirmed);
    }
    p->confirmed_position = p->newest_position;
    copy_unlisted_members(p);
    if (p->config->game_private)
        memcpy(p->confirmed + p->format->private_offset, p->config->game_private,
               p->format->private_size);
}

static void replay_input(bt_predictor *p, const bt_view_render_time *render_time) {
    uint8_t *old_prediction = p->scratch->world;
    bt_world_copy(p->format, p->prediction, old_prediction);
    bt_world_copy(p->format, p->confirmed, p->prediction);
    p->predicted_input_tick = p->confirmed_position.input_tick;
    while (p->predicted_input_tick != p->input_tick)
        run_stored_input(p, render_time, ++p->predicted_input_tick, p->prediction);

    /* The master's own states are not corrections. */
    if (p->needs_reset) bt_smoother_reset(p->smoother);
    else
        bt_smoother_add_correction(p->smoother, old_prediction, p->prediction,
                                   render_time->is_master && p->was_master);
    bt_smoother_mark_changes(p->smoother, p->confirmed, p->prediction,
                             p->confirmed_position.tick + 1);
}

void bt_predictor_update(bt_predictor *p, const bt_view_render_time *render_time,
                         const uint8_t *newest, const uint8_t *view) {
    bt_smoother_begin_frame(p->smoother, view, render_time->now);
    if (!p->needs_reset || !p->has_new_state) predict_new_ticks(p, render_time);
    if (!p->has_new_state) return;
    confirm_state(p, render_time, newest);
    replay_input(p, render_time);
    p->needs_reset = p->has_new_state = false;
    p->was_master = render_time->is_master;
}

/* ---- The view ---- */

static bool has_press(const baton_input *input) {
    static const uint8_t no_keys[sizeof input->pressed];
    return memcmp(input->pressed, no_keys, sizeof no_keys) != 0;
}

void bt_predictor_apply(bt_predictor *p, const bt_view_render_time *render_time,
                        uint32_t interpolated_tick, uint8_t *view) {
    uint8_t *preview = p->scratch->world;
    bt_world_copy(p->format, p->prediction, preview);
    if (p->predicted_input_tick == p->input_tick)
        run_step(p, render_time, p->input_tick + 1, render_time->next_input, true, preview);
    const bt_smoother_frame frame = {.prediction = p->prediction,
                                     .preview = preview,
                                     .prediction_tick = to_state_tick(p, p->predicted_input_tick),
                                     .interpolated_tick = interpolated_tick,
                                     .tick_fraction = render_time->tick_fraction,
                                     .has_pending_press = has_press(render_time->next_input)};
    bt_smoother_apply(p->smoother, &frame, view);
}
