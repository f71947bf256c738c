/* The input tick counters that bt_inputs writes and bt_game_state attaches to states. */
#ifndef BT_INPUT_TICKS_H
#define BT_INPUT_TICKS_H

#include "common/wire/protocol.h"

typedef struct bt_input_ticks {
    uint32_t own_tick; /* ticks that this client has run; the clock of its key events */
    /* On the master of a predicted room: BT_LAST_INPUT_TICK of each remote slot, or 0. */
    uint16_t last_applied[BT_SLOTS];
} bt_input_ticks;

#endif
