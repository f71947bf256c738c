/* The input of every slot: the local player's and, on the master, remote and virtual players'. */
#ifndef BT_INPUTS_H
#define BT_INPUTS_H

#include "client/core/input/drawn_view.h"
#include "client/core/input/input_receiver.h"
#include "client/core/input/sender.h"
#include "client/core/room/client_config.h"
#include "client/core/room/input_ticks.h"
#include "client/core/room/membership.h"
#include "client/core/view/rewind.h"
#include "common/netchan/packet_builder.h"

/* The values that the game last set for the local player or a virtual player. */
typedef struct bt_local_input {
    bt_key_state key_state;
    bt_analog analog;
} bt_local_input;

/* The local player has its own index, because the game may set input before it has a slot. */
enum { BT_OWN_INPUT = BT_SLOTS, BT_INPUT_COUNT };

typedef struct bt_inputs {
    const bt_client_config *config;
    const bt_membership *membership;

    bt_input_ticks ticks;
    uint32_t generation;  /* that local input is addressed to; 0 before the first */
    bt_time ack_deadline; /* when due input acks stop waiting to piggyback on a state, or 0 */
    bt_drawn_view drawn_view;
    uint32_t aim_tick; /* of the last change of mouse, motion or input block */
    baton_input empty_input, peeked_input;
    uint8_t *vars_blocks; /* the game's input structs: one per queue, then peeked and empty */
    bt_local_input local[BT_INPUT_COUNT];
    bt_input_receiver receivers[BT_SLOTS];
    bt_input_sender sender;
    bt_input_queue queues[BT_INPUT_COUNT];
} bt_inputs;

/* `inputs` must be zeroed. `config` and `membership` must outlive it. */
void bt_inputs_init(bt_inputs *inputs, const bt_client_config *config,
                    const bt_membership *membership);
/* Requires config->layout. Returns false if out of memory. */
bool bt_inputs_allocate_blocks(bt_inputs *inputs);
void bt_inputs_clear(bt_inputs *inputs);

/* ---- The game's calls ---- */

bool bt_inputs_controls_slot(const bt_inputs *inputs, int slot);
/* Each setter returns true if the input changed. It ignores a `slot` that this client does not
 * control. A master sends its own reports only while `is_handover_pending`, so that its keys stay
 * held at the next master. */
bool bt_inputs_set_key(bt_inputs *inputs, int slot, int key, bool down, bool is_handover_pending);
bool bt_inputs_set_mouse(bt_inputs *inputs, int slot, int x, int y, bool in_window);
/* `x_index` is BT_MOTION_X or BT_WHEEL_X. */
bool bt_inputs_accumulate(bt_inputs *inputs, int slot, size_t x_index, int dx, int dy);
bool bt_inputs_set_axis(bt_inputs *inputs, int slot, int axis, int value);
bool bt_inputs_set_vars(bt_inputs *inputs, int slot, const void *vars);
const baton_input *bt_inputs_get_input(const bt_inputs *inputs, int slot);
/* What `slot`, which is 0 to 15, saw when it made the current tick's input. */
bt_viewpoint bt_inputs_get_viewpoint(const bt_inputs *inputs, int slot);

/* ---- Room changes ---- */

/* Resets the slots whose player changed. Call it before `roster` replaces membership->roster. */
void bt_inputs_apply_roster(bt_inputs *inputs, const bt_roster *roster, bool became_master);
/* Moves to the newest known generation of `polled_round`, the last round reported to the game,
 * whose first state had `round_generation`. Call it after that or the roster changes. */
void bt_inputs_update_generation(bt_inputs *inputs, uint32_t polled_round,
                                 uint32_t round_generation, uint32_t state_tick);
/* Sets a virtual player's held keys and analog values, without generating presses. */
void bt_inputs_restore_virtual(bt_inputs *inputs, size_t slot, const bt_input_report *report);
void bt_inputs_drop_master_role(bt_inputs *inputs);
void bt_inputs_begin_session(bt_inputs *inputs);

/* ---- Ticks ---- */

/* Increments ticks.own_tick, and returns the local player's input for it. */
const baton_input *bt_inputs_step_own(bt_inputs *inputs);
/* On the master, computes the input of remote and virtual players for `state_tick`. */
void bt_inputs_step_other_slots(bt_inputs *inputs, uint32_t state_tick, bt_time active_time,
                                bt_time now);
/* The input that the next bt_inputs_step_own would return. */
const baton_input *bt_inputs_peek_own(bt_inputs *inputs);

/* ---- Network ---- */

void bt_inputs_handle_report(bt_inputs *inputs, const bt_input_report_frame *frame,
                             uint32_t state_tick, bt_time now);
void bt_inputs_handle_ack(bt_inputs *inputs, const bt_input_ack_frame *ack);
void bt_inputs_handle_idle_times(bt_inputs *inputs, const bt_master_ack_frame *ack,
                                 bt_time active_time);
/* Starts the expiry timer of new key events. Call it on each transmit, even without a session. */
void bt_inputs_set_timestamps(bt_inputs *inputs, bt_time now);
/* True while input is held or unacknowledged. The client must then send acks frequently, because
 * the master releases the keys of an idle player. */
bool bt_inputs_is_active(const bt_inputs *inputs, bool is_handover_pending);
bt_time bt_inputs_get_deadline(const bt_inputs *inputs, bool is_handover_pending,
                               bool can_retransmit);
/* Adds the local player's report and, on the master, the input acks that are due. */
void bt_inputs_add_frames(bt_inputs *inputs, bt_packet_builder *builder, bool is_handover_pending);

#endif
