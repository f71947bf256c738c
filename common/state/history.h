/* A ring buffer of recent states. Those of the current generation serve as delta baselines, and
 * those of earlier ones are kept for players that must read every tick. */
#ifndef BT_HISTORY_H
#define BT_HISTORY_H

#include "common/state/delta.h"
#include "common/wire/control.h"
#include "common/wire/frame.h"

/* A generation's first and final states are extra ticks. In a synchronised room they may exceed
 * sync_window by this much, so that a slow player delays no command. Every history has capacity for
 * that. */
enum { BT_MAX_EXTRA_TICKS = 8 };

typedef struct bt_history_entry {
    uint32_t generation, tick;
    uint32_t round, last_known_player_id;
    uint16_t last_input_ticks[BT_SLOTS];
} bt_history_entry;

typedef struct bt_history {
    bt_state_dimensions dimensions;
    bt_delta_plan plan;
    uint32_t depth;                               /* ring size in ticks; a power of two */
    uint8_t expected_distances[BT_MAX_BASELINES]; /* of the next state's baselines */
    bool in_order;                                /* `newest` advances only over contiguous ticks */
    uint32_t generation;                          /* 0 while there is no state */
    uint32_t newest;                              /* tick of the newest state */
    uint32_t older_ticks; /* bit i is set if tick newest - 1 - i was stored */
    uint32_t round;
    uint32_t last_known_player_id; /* newest player that the master had processed at `newest` */
    size_t state_stride;           /* between the entries' states; 0 while they share one */
    bt_history_entry *entries;
    uint8_t *states;
} bt_history;

/* Called with each frame that `history` has just accepted. */
typedef void bt_state_observer_fn(void *context, const bt_history *history,
                                  const bt_state_frame *frame);

/* Returns false if allocation fails. */
bool bt_history_init(bt_history *history, const bt_room_settings *settings, bt_span layout,
                     bool in_order);
void bt_history_clear(bt_history *history);
/* If all recent states are equal, as in an idle room, keeps one copy of them. Storing a different
 * state then allocates the ring again. */
void bt_history_compact(bt_history *history);
/* Prefetches the storage for the next state, and its likeliest baselines. */
void bt_history_prefetch(const bt_history *history);

static inline bt_state_id bt_history_get_newest_id(const bt_history *history) {
    return (bt_state_id){history->generation, history->newest};
}

/* Returns NULL if `tick` is not in the ring, or is of an earlier generation. */
const uint8_t *bt_history_get_state(const bt_history *history, uint32_t tick);
const uint16_t *bt_history_get_last_input_ticks(const bt_history *history, uint32_t tick);
/* Returns 0 where bt_history_get_state returns NULL. */
uint32_t bt_history_get_last_known_player_id(const bt_history *history, uint32_t tick);

/* Adds a state that was produced locally. `last_input_ticks` may be NULL. */
void bt_history_add(bt_history *history, uint32_t tick, const uint8_t *state,
                    const uint16_t last_input_ticks[BT_SLOTS], uint32_t last_known_player_id);
/* Returns false if `frame` is stale, of another generation, or cannot be decoded. */
bool bt_history_receive(bt_history *history, const bt_state_frame *frame);
/* Sets the baselines of the delta in `frame`, which is the state of `tick`. Returns false if one is
 * not in the ring. */
bool bt_history_find_baselines(const bt_history *history, const bt_state_frame *frame,
                               uint32_t tick, bt_baselines *baselines);
/* Returns false if `keyframe` is stale or its state has the wrong size. */
bool bt_history_apply_keyframe(bt_history *history, const bt_keyframe *keyframe);
/* Makes a keyframe of `tick`, which may be of an earlier generation. Returns false if `tick` is not
 * in the ring, or is after the newest. */
bool bt_history_make_keyframe(const bt_history *history, uint32_t tick, bt_keyframe *keyframe);
/* Removes the states after `tick`, without changing `newest`. */
void bt_history_remove_after(bt_history *history, uint32_t tick);
/* The number of consecutive ticks that the history has before its newest, of any generation. */
uint32_t bt_history_count_earlier_ticks(const bt_history *history);
/* True if a later generation has, or will have, another state at `tick`. Only a demoted master, or
 * a member that missed a recovery, holds such a state. `generation` is the low 8 bits. */
bool bt_history_has_replaced(const bt_history *history, uint8_t generation, uint32_t tick);
/* Discards the states after `id`. Does nothing if `id` is not in the ring. */
void bt_history_rewind(bt_history *history, bt_state_id id);

#endif
