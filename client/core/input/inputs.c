/* Connects local input, the sender, the receivers and the queues according to the roster. */
#include "client/core/input/inputs.h"

#include <stdlib.h>

/* A predicted room gets a report at least this often, so that the master tracks the input clock. */
#define PREDICTED_REPORT_INTERVAL_US BT_MS(95)
#define ACK_PIGGYBACK_DELAY_US BT_MS(10)

enum {
    ANALOG_HISTORY_MS = 100, /* the most that the master's jitter buffer can wait for a change */
    LATE_AIM_MS = 50
};
enum { PEEKED_VARS = BT_INPUT_COUNT, EMPTY_VARS, VARS_BLOCK_COUNT };
enum { NOT_CONTROLLED = BT_INPUT_COUNT };

static size_t get_vars_block_size(const bt_inputs *inputs) {
    return bt_layout_get_struct_size(inputs->config->layout, BT_INPUT_BLOCK);
}

static void unpack_vars(bt_inputs *inputs, bt_input_sample *sample, size_t block_index) {
    void *block = inputs->vars_blocks + block_index * get_vars_block_size(inputs);
    bt_layout_unpack(inputs->config->layout, BT_INPUT_BLOCK, 1, sample->analog.vars, block);
    sample->input.vars = block;
}

void bt_inputs_init(bt_inputs *inputs, const bt_client_config *config,
                    const bt_membership *membership) {
    inputs->config = config;
    inputs->membership = membership;
}

bool bt_inputs_allocate_blocks(bt_inputs *inputs) {
    const size_t block_size = get_vars_block_size(inputs);
    inputs->vars_blocks = calloc(1, VARS_BLOCK_COUNT * block_size + 1);
    if (!inputs->vars_blocks) return false;
    inputs->empty_input.vars = inputs->vars_blocks + EMPTY_VARS * block_size;
    unpack_vars(inputs, &inputs->queues[BT_OWN_INPUT].sample, BT_OWN_INPUT);
    return true;
}

void bt_inputs_clear(bt_inputs *inputs) {
    free(inputs->vars_blocks);
}

/* The limit for the loops that run in every frame. The higher slots are always vacant. */
static size_t get_slot_count(const bt_inputs *inputs) {
    return inputs->membership->settings.max_players;
}

static uint32_t get_incarnation(const bt_inputs *inputs, size_t slot) {
    return inputs->membership->roster.members[slot].incarnation;
}

static bool is_remote(const bt_inputs *inputs, size_t slot) {
    return get_incarnation(inputs, slot) && slot != inputs->membership->member_index;
}

static bool is_virtual(const bt_inputs *inputs, size_t slot) {
    return inputs->membership->roster.members[slot].player_id && !get_incarnation(inputs, slot);
}

static bool sends_reports(const bt_inputs *inputs, bool is_handover_pending) {
    return inputs->generation != 0 && inputs->membership->member_index < BT_SLOTS &&
           (!inputs->membership->is_master || is_handover_pending);
}

static uint32_t to_ticks(const bt_inputs *inputs, uint32_t duration_ms) {
    return duration_ms * inputs->membership->settings.tick_rate / 1000 + 1;
}

/* Analog input has the stamp of its last change of aim, or else that of its tick. Without
 * prediction, the master may read one report for several ticks, so the former lasts longer. */
static void stamp_analog_input(bt_inputs *inputs, bool has_aim_changed) {
    const uint32_t tick = inputs->ticks.own_tick + 1;
    if (!has_aim_changed && inputs->aim_tick == tick) return;
    if (has_aim_changed) inputs->aim_tick = tick;
    const bt_view_stamp view =
        bt_drawn_view_make_stamp(&inputs->drawn_view, inputs->ticks.own_tick);
    bt_input_queue_set_view(&inputs->queues[BT_OWN_INPUT], &view);
    if (has_aim_changed || inputs->membership->settings.predicted ||
        tick - inputs->aim_tick > to_ticks(inputs, ANALOG_HISTORY_MS))
        bt_input_sender_set_view(&inputs->sender, &view);
}

/* ---- The game's calls ---- */

/* Returns the index in `local` and `queues` that the game may set for `slot`, or NOT_CONTROLLED. */
static size_t get_controlled_index(const bt_inputs *inputs, int slot) {
    const bt_membership *membership = inputs->membership;
    if (slot == BATON_SELF) return BT_OWN_INPUT;
    if (!bt_membership_get_slot_entry(membership, slot)) return NOT_CONTROLLED;
    if (slot == membership->member_index) return BT_OWN_INPUT;
    return membership->is_master && is_virtual(inputs, (size_t)slot) ? (size_t)slot
                                                                     : NOT_CONTROLLED;
}

bool bt_inputs_controls_slot(const bt_inputs *inputs, int slot) {
    return get_controlled_index(inputs, slot) != NOT_CONTROLLED;
}

bool bt_inputs_set_key(bt_inputs *inputs, int slot, int key, bool down, bool is_handover_pending) {
    const size_t index = get_controlled_index(inputs, slot);
    if (index == NOT_CONTROLLED || key < 0 || key >= BT_KEYS) return false;
    bt_local_input *local = &inputs->local[index];
    if (bt_bitset_test(local->key_state.bits, (size_t)key) == down) return false;
    bt_bitset_assign(local->key_state.bits, (size_t)key, down);

    const bt_key_event event = {
        .tick = inputs->ticks.own_tick + 1,
        .key = (uint16_t)key,
        .down = down,
        .x = local->analog.x,
        .y = local->analog.y,
        .view = index == BT_OWN_INPUT
                    ? bt_drawn_view_make_stamp(&inputs->drawn_view, inputs->ticks.own_tick)
                    : (bt_view_stamp){0}};
    const size_t overflow_count = bt_input_queue_push(&inputs->queues[index], event);
    if (index != BT_OWN_INPUT) return true;
    stamp_analog_input(inputs, false);
    bt_input_sender_push(&inputs->sender, event);
    if (sends_reports(inputs, is_handover_pending)) return true;
    /* A non-master player that has no generation yet cannot send the event. */
    const bool is_player = bt_membership_get_own_slot(inputs->membership) >= 0;
    bt_input_sender_skip_events(&inputs->sender,
                                inputs->membership->is_master ? overflow_count : is_player);
    return true;
}

/* Copies `size` bytes from `value` to `offset` in the slot's bt_analog. */
static bool set_analog_field(bt_inputs *inputs, int slot, size_t offset, const void *value,
                             size_t size) {
    const size_t index = get_controlled_index(inputs, slot);
    if (index == NOT_CONTROLLED) return false;
    uint8_t *field = (uint8_t *)&inputs->local[index].analog + offset;
    if (memcmp(field, value, size) == 0) return false;
    memcpy(field, value, size);
    bt_input_queue_set_analog(&inputs->queues[index], &inputs->local[index].analog);
    if (index != BT_OWN_INPUT) return true;

    const bt_analog_change change = {inputs->ticks.own_tick + 1, inputs->local[index].analog};
    const bool is_axis = offset >= offsetof(bt_analog, axes) && offset < offsetof(bt_analog, x);
    stamp_analog_input(inputs, !is_axis);
    bt_input_sender_mark_dirty(&inputs->sender, change.tick);
    if (inputs->membership->settings.predicted)
        bt_input_sender_add_change(&inputs->sender, &change);
    return true;
}

static int16_t clamp_to_i16(int value) {
    return (int16_t)(value < INT16_MIN ? INT16_MIN : value > INT16_MAX ? INT16_MAX : value);
}

bool bt_inputs_set_mouse(bt_inputs *inputs, int slot, int x, int y, bool in_window) {
    const bt_analog mouse = {.x = clamp_to_i16(x), .y = clamp_to_i16(y), .in_window = in_window};
    bool changed = set_analog_field(inputs, slot, offsetof(bt_analog, x), &mouse.x, sizeof mouse.x);
    changed |= set_analog_field(inputs, slot, offsetof(bt_analog, y), &mouse.y, sizeof mouse.y);
    changed |= set_analog_field(inputs, slot, offsetof(bt_analog, in_window), &mouse.in_window,
                                sizeof mouse.in_window);
    return changed;
}

bool bt_inputs_accumulate(bt_inputs *inputs, int slot, size_t x_index, int dx, int dy) {
    const size_t index = get_controlled_index(inputs, slot);
    if (index == NOT_CONTROLLED) return false;
    const uint32_t *accumulators = inputs->local[index].analog.accumulators + x_index;
    const uint32_t sums[] = {accumulators[0] + (uint32_t)dx, accumulators[1] + (uint32_t)dy};
    const size_t offset = offsetof(bt_analog, accumulators) + x_index * sizeof *sums;
    return set_analog_field(inputs, slot, offset, sums, sizeof sums);
}

bool bt_inputs_set_axis(bt_inputs *inputs, int slot, int axis, int value) {
    if (axis < 0 || axis >= BT_AXES) return false;
    const int16_t clamped = clamp_to_i16(value);
    const size_t offset = offsetof(bt_analog, axes) + (size_t)axis * sizeof clamped;
    return set_analog_field(inputs, slot, offset, &clamped, sizeof clamped);
}

bool bt_inputs_set_vars(bt_inputs *inputs, int slot, const void *vars) {
    /* Without a layout of the game's own, `vars` has no known struct type. */
    if (!inputs->config->join_request.layout_hash.size) return false;
    uint8_t packed[BT_VARS_MAX_BYTES] = {0};
    bt_layout_pack(inputs->config->layout, BT_INPUT_BLOCK, 1, vars, packed);
    return set_analog_field(inputs, slot, offsetof(bt_analog, vars), packed, sizeof packed);
}

const baton_input *bt_inputs_get_input(const bt_inputs *inputs, int slot) {
    if (get_controlled_index(inputs, slot) == BT_OWN_INPUT)
        return &inputs->queues[BT_OWN_INPUT].sample.input;
    const bt_roster_entry *entry = bt_membership_get_slot_entry(inputs->membership, slot);
    if (!entry || !entry->player_id || !inputs->membership->is_master) return &inputs->empty_input;
    return &inputs->queues[slot].sample.input;
}

bt_viewpoint bt_inputs_get_viewpoint(const bt_inputs *inputs, int slot) {
    const bt_input_queue *queue =
        &inputs->queues[slot == inputs->membership->member_index ? BT_OWN_INPUT : slot];
    /* Without an input buffer, a tick that lacks a new aim most likely has a late one. The old aim
     * then needs the old view. */
    const bool awaits_aim = !inputs->membership->settings.predicted && queue->is_view_of_aim &&
                            queue->view_age_ticks < to_ticks(inputs, LATE_AIM_MS);
    return (bt_viewpoint){queue->view, awaits_aim ? 0 : queue->view_age_ticks,
                          bt_jitter_buffer_get_wait_ticks(&inputs->receivers[slot].jitter_buffer)};
}

/* ---- Room changes ---- */

static void deliver_report(bt_inputs *inputs, size_t slot, uint32_t state_tick) {
    if (!inputs->membership->is_master || !is_remote(inputs, slot)) return;
    bt_input_receiver_deliver_report(&inputs->receivers[slot], &inputs->queues[slot],
                                     get_incarnation(inputs, slot), (uint8_t)inputs->generation,
                                     inputs->membership->settings.predicted, state_tick + 1);
}

void bt_inputs_apply_roster(bt_inputs *inputs, const bt_roster *roster, bool became_master) {
    if (!inputs->membership->is_master) return;
    if (became_master) {
        bt_input_sender_drop_unresolved(&inputs->sender);
        bt_input_queue_discard_pending(&inputs->queues[BT_OWN_INPUT]);
    }
    for (size_t slot = 0; slot < BT_SLOTS; slot++) {
        const bt_roster_entry *old_entry = &inputs->membership->roster.members[slot];
        const bt_roster_entry *entry = &roster->members[slot];
        if (!became_master && entry->player_id == old_entry->player_id &&
            entry->incarnation == old_entry->incarnation)
            continue;
        bt_input_queue_reset(&inputs->queues[slot], !became_master);
        unpack_vars(inputs, &inputs->queues[slot].sample, slot);
        bt_input_receiver_reset_jitter_buffer(&inputs->receivers[slot]);
        inputs->local[slot] = (bt_local_input){0};
        inputs->ticks.last_applied[slot] = 0;
    }
}

/* A master's own key events never leave its queue, so it counts the dropped ones itself. */
static void drop_own_events(bt_inputs *inputs) {
    bt_input_sender_skip_events(&inputs->sender, inputs->queues[BT_OWN_INPUT].event_count);
    bt_input_queue_discard_pending(&inputs->queues[BT_OWN_INPUT]);
}

static void begin_generation(bt_inputs *inputs, uint32_t generation) {
    bt_analog *own_analog = &inputs->local[BT_OWN_INPUT].analog;
    if (inputs->generation == 0)
        memset(own_analog->accumulators, 0, sizeof own_analog->accumulators);
    bt_input_queue_set_analog(&inputs->queues[BT_OWN_INPUT], own_analog);
    if (inputs->membership->is_master) drop_own_events(inputs);
    bt_input_sender_begin_generation(&inputs->sender, (uint8_t)generation,
                                     inputs->membership->roster.epoch);
    const size_t first_index = inputs->membership->is_master ? 0 : BT_OWN_INPUT;
    for (size_t i = first_index; i < BT_INPUT_COUNT; i++)
        bt_input_queue_discard_pending(&inputs->queues[i]);
    inputs->generation = generation;
}

void bt_inputs_update_generation(bt_inputs *inputs, uint32_t polled_round,
                                 uint32_t round_generation, uint32_t state_tick) {
    const bt_roster *roster = &inputs->membership->roster;
    /* A member's first lobby has no event, so its input does not wait for the first state. */
    const bool is_first_lobby = polled_round == 0 && !bt_round_is_playing(roster->round);
    if (roster->round > polled_round && !is_first_lobby) return;
    /* After a relay restart, the round's roster may wait for a later state than the first. */
    const uint32_t generation =
        roster->round < polled_round ? round_generation : roster->generation;
    if (inputs->generation != generation || inputs->sender.epoch != roster->epoch)
        begin_generation(inputs, generation);
    for (size_t slot = 0; slot < BT_SLOTS; slot++) deliver_report(inputs, slot, state_tick);
}

void bt_inputs_restore_virtual(bt_inputs *inputs, size_t slot, const bt_input_report *report) {
    if (!is_virtual(inputs, slot)) return;
    inputs->local[slot] = (bt_local_input){report->key_state, report->analog};
    bt_input_queue_apply_key_state(&inputs->queues[slot], report);
}

void bt_inputs_drop_master_role(bt_inputs *inputs) {
    drop_own_events(inputs);
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        bt_input_receiver_discard_report(&inputs->receivers[slot]);
    inputs->ack_deadline = 0;
}

void bt_inputs_begin_session(bt_inputs *inputs) {
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        bt_input_receiver_begin_session(&inputs->receivers[slot]);
    bt_input_sender_force_report(&inputs->sender);
}

/* ---- Ticks ---- */

static void schedule_acks(bt_inputs *inputs, bt_time now) {
    if (!inputs->ack_deadline) inputs->ack_deadline = now + ACK_PIGGYBACK_DELAY_US;
}

static void refresh_vars(bt_inputs *inputs, size_t index) {
    bt_input_queue *queue = &inputs->queues[index];
    if (!queue->is_unchanged) unpack_vars(inputs, &queue->sample, index);
}

static void step_local(bt_inputs *inputs, size_t index) {
    bt_input_queue_step(&inputs->queues[index], (bt_input_step){0});
    refresh_vars(inputs, index);
}

static void step_remote(bt_inputs *inputs, size_t slot, uint32_t state_tick, bt_time active_time,
                        bt_time now) {
    const bt_room_settings *settings = &inputs->membership->settings;
    bt_input_receiver *receiver = &inputs->receivers[slot];
    /* Reports and idle times may come from a new incarnation whose roster has not been applied. The
     * old incarnation then counts as timed out. */
    const bool is_replaced = receiver->incarnation > get_incarnation(inputs, slot);
    inputs->ticks.last_applied[slot] = bt_input_receiver_step(
        receiver, &inputs->queues[slot], state_tick, settings->predicted ? settings->tick_rate : 0,
        is_replaced ? BT_NEVER : active_time);
    refresh_vars(inputs, slot);
    if (receiver->is_ack_due) schedule_acks(inputs, now);
}

const baton_input *bt_inputs_step_own(bt_inputs *inputs) {
    stamp_analog_input(inputs, false);
    step_local(inputs, BT_OWN_INPUT);
    inputs->ticks.own_tick++;
    bt_input_sender_expire_changes(&inputs->sender,
                                   inputs->ticks.own_tick - to_ticks(inputs, ANALOG_HISTORY_MS));
    return &inputs->queues[BT_OWN_INPUT].sample.input;
}

void bt_inputs_step_other_slots(bt_inputs *inputs, uint32_t state_tick, bt_time active_time,
                                bt_time now) {
    for (size_t slot = 0; slot < get_slot_count(inputs); slot++) {
        if (is_remote(inputs, slot)) step_remote(inputs, slot, state_tick, active_time, now);
        else if (is_virtual(inputs, slot)) step_local(inputs, slot);
    }
}

const baton_input *bt_inputs_peek_own(bt_inputs *inputs) {
    bt_input_sample sample = bt_input_queue_peek(&inputs->queues[BT_OWN_INPUT]);
    unpack_vars(inputs, &sample, PEEKED_VARS);
    inputs->peeked_input = sample.input;
    return &inputs->peeked_input;
}

/* ---- Network ---- */

void bt_inputs_handle_report(bt_inputs *inputs, const bt_input_report_frame *frame,
                             uint32_t state_tick, bt_time now) {
    bt_input_receiver_store_report(&inputs->receivers[frame->slot], frame);
    deliver_report(inputs, frame->slot, state_tick);
    schedule_acks(inputs, now);
}

void bt_inputs_handle_ack(bt_inputs *inputs, const bt_input_ack_frame *ack) {
    bt_input_sender_handle_ack(&inputs->sender, ack);
}

void bt_inputs_handle_idle_times(bt_inputs *inputs, const bt_master_ack_frame *ack,
                                 bt_time active_time) {
    for (size_t slot = 0; slot < get_slot_count(inputs); slot++)
        bt_input_receiver_set_idle_time(&inputs->receivers[slot], ack->idle_times[slot],
                                        active_time);
}

void bt_inputs_set_timestamps(bt_inputs *inputs, bt_time now) {
    bt_input_sender_set_timestamps(&inputs->sender, now);
}

bool bt_inputs_is_active(const bt_inputs *inputs, bool is_handover_pending) {
    const bt_local_input *own = &inputs->local[BT_OWN_INPUT];
    if (sends_reports(inputs, is_handover_pending))
        return inputs->sender.unacked_priority != BT_INPUT_PRIORITY_NONE ||
               bt_input_is_held(&own->key_state, &own->analog);
    for (size_t slot = 0; inputs->membership->is_master && slot < get_slot_count(inputs); slot++)
        if (is_remote(inputs, slot) && !bt_input_queue_is_idle(&inputs->queues[slot])) return true;
    return false;
}

static bt_time get_report_interval(const bt_inputs *inputs) {
    return inputs->membership->settings.predicted ? PREDICTED_REPORT_INTERVAL_US : 0;
}

bt_time bt_inputs_get_deadline(const bt_inputs *inputs, bool is_handover_pending,
                               bool can_retransmit) {
    const bt_time ack_deadline = inputs->ack_deadline ? inputs->ack_deadline : BT_NEVER;
    if (!sends_reports(inputs, is_handover_pending)) return ack_deadline;
    return bt_min_u64(
        ack_deadline,
        bt_input_sender_get_deadline(&inputs->sender, get_report_interval(inputs), can_retransmit));
}

/* Held input, such as a beam, needs a recent view stamp too. Its reports only fill packets that are
 * sent anyway. */
static bt_time get_piggyback_interval(const bt_inputs *inputs) {
    const bt_local_input *own = &inputs->local[BT_OWN_INPUT];
    return inputs->drawn_view.is_interpolated && bt_input_is_held(&own->key_state, &own->analog)
               ? PREDICTED_REPORT_INTERVAL_US
               : get_report_interval(inputs);
}

void bt_inputs_add_frames(bt_inputs *inputs, bt_packet_builder *builder, bool is_handover_pending) {
    bt_frame frame;
    frame.type = BT_FRAME_INPUT_REPORT;
    if (sends_reports(inputs, is_handover_pending) &&
        bt_input_sender_make_frame(&inputs->sender, &inputs->local[BT_OWN_INPUT].analog,
                                   inputs->ticks.own_tick, get_piggyback_interval(inputs),
                                   &frame.input_report, builder->now)) {
        builder->low_priority &= !frame.input_report.urgent;
        bt_packet_builder_add(builder, &frame);
    }

    frame.type = BT_FRAME_INPUT_ACK;
    for (size_t slot = 0; inputs->ack_deadline && slot < get_slot_count(inputs); slot++) {
        const uint32_t incarnation =
            inputs->membership->is_master ? get_incarnation(inputs, slot) : 0;
        frame.input_ack.slot = (uint8_t)slot;
        if (bt_input_receiver_make_ack(&inputs->receivers[slot], &inputs->queues[slot], incarnation,
                                       inputs->membership->roster.epoch, &frame.input_ack))
            bt_packet_builder_add(builder, &frame);
    }
    inputs->ack_deadline = 0;
}
