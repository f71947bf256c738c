/* The starts of a room's recent rounds, retained until every member has received them. */
#ifndef BT_ROUND_LOG_H
#define BT_ROUND_LOG_H

#include "common/state/history.h"

enum { BT_RETAINED_ROUNDS = 8 };

/* In the order in which a member receives them. */
typedef struct bt_round_start {
    bt_keyframe previous_last; /* the last state of the previous round; generation 0 if none */
    bt_roster_update update;
    bt_keyframe first;
    uint8_t states[];
} bt_round_start;

/* A zeroed log is empty. */
typedef struct bt_round_log {
    bt_round_start *starts[BT_RETAINED_ROUNDS]; /* oldest first */
    size_t count;
    uint32_t evicted_round; /* the newest that was removed for lack of capacity, or 0 */
} bt_round_log;

/* Call before `first` is added to `history`. Retains nothing if allocation fails. */
void bt_round_log_add(bt_round_log *log, const bt_history *history, const bt_roster_update *update,
                      const bt_keyframe *first);
/* The oldest start of a round after `round`, or NULL. */
const bt_round_start *bt_round_log_find_after(const bt_round_log *log, uint32_t round);
/* Frees the starts of `round` and of earlier rounds. */
void bt_round_log_remove_through(bt_round_log *log, uint32_t round);

#endif
