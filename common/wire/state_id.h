/* Identifies a state, and orders the states of a room across generations. */
#ifndef BT_STATE_ID_H
#define BT_STATE_ID_H

#include "common/base/types.h"

typedef struct bt_state_id {
    uint32_t generation; /* 0 for no state, which precedes every state */
    uint32_t tick;
} bt_state_id;

static inline bool bt_state_id_is_after(bt_state_id a, bt_state_id b) {
    return a.generation == b.generation ? a.generation != 0 && bt_sequence_is_after(a.tick, b.tick)
                                        : a.generation > b.generation;
}

#endif
