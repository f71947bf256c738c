/* Copies and frees the retained starts of rounds. */
#include "server/core/round_log.h"

#include <stdlib.h>

static void copy_state(bt_keyframe *keyframe, uint8_t *destination) {
    if (keyframe->state.size) memcpy(destination, keyframe->state.data, keyframe->state.size);
    keyframe->state.data = destination;
}

void bt_round_log_add(bt_round_log *log, const bt_history *history, const bt_roster_update *update,
                      const bt_keyframe *first) {
    if (log->count == BT_RETAINED_ROUNDS) {
        log->evicted_round = log->starts[0]->first.round;
        bt_round_log_remove_through(log, log->evicted_round);
    }
    bt_keyframe last = {0};
    bt_history_make_keyframe(history, history->newest, &last);
    bt_round_start *start = malloc(sizeof *start + first->state.size + last.state.size);
    if (!start) return;
    start->previous_last = last;
    start->update = *update;
    start->first = *first;
    copy_state(&start->first, start->states);
    copy_state(&start->previous_last, start->states + first->state.size);
    log->starts[log->count++] = start;
}

const bt_round_start *bt_round_log_find_after(const bt_round_log *log, uint32_t round) {
    for (size_t i = 0; i < log->count; i++)
        if (log->starts[i]->first.round > round) return log->starts[i];
    return NULL;
}

void bt_round_log_remove_through(bt_round_log *log, uint32_t round) {
    size_t kept_count = 0;
    for (size_t i = 0; i < log->count; i++) {
        if (log->starts[i]->first.round <= round) free(log->starts[i]);
        else log->starts[kept_count++] = log->starts[i];
    }
    log->count = kept_count;
}
