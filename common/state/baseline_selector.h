/* Chooses the delta baselines on one hop. Young baselines give small deltas, but the receiver may
 * lack one that it has not acknowledged. So the hop's record of loss decides how young they are. */
#ifndef BT_BASELINE_SELECTOR_H
#define BT_BASELINE_SELECTOR_H

#include "common/base/types.h"

/* A set of ticks relative to a reference tick: bit i is the tick that is i before it. */
typedef uint64_t bt_tick_set;

typedef enum bt_baseline_mode {
    BT_BASELINES_ACKNOWLEDGED, /* the newest three that the receiver has confirmed */
    BT_BASELINES_INTERLEAVED,  /* every second state sent, so one loss leaves one of two chains */
    BT_BASELINES_CHAINED       /* the last three sent */
} bt_baseline_mode;

/* Survives a change of generation, since it describes the path. */
typedef struct bt_loss_record {
    int32_t credit;       /* earned by states sent and spent by states lost; negative is backoff */
    uint32_t clean_count; /* states sent since the last loss */
} bt_loss_record;

/* The sets are relative to the last tick sent. All zero is a valid start. */
typedef struct bt_baseline_selector {
    bt_tick_set confirmed;  /* the receiver has them */
    bt_tick_set presumed;   /* in flight, and not known to depend on a lost state */
    bt_tick_set in_flight;  /* sent after the acknowledged tick */
    bt_tick_set optimistic; /* those of in_flight that were sent in an optimistic mode */
    bt_loss_record loss;
} bt_baseline_selector;

/* The receiver has only the reference tick. */
void bt_baseline_selector_start(bt_baseline_selector *selector);
/* Moves the reference tick forward or, if `tick_count` is negative, back. */
void bt_baseline_selector_move(bt_baseline_selector *selector, int32_t tick_count);
/* Stops relying on the states in flight. */
void bt_baseline_selector_reset_chains(bt_baseline_selector *selector);
/* The receiver's newest state is `age` ticks old. Bit i of `older_ticks` is the tick i + 1 before
 * that. Returns true if it shows a loss that resets the chains. */
bool bt_baseline_selector_acknowledge(bt_baseline_selector *selector, uint32_t age,
                                      uint32_t older_ticks);
/* For a hop that acknowledges cumulatively, and so shows a loss only by a retransmission. */
void bt_baseline_selector_record_retransmission(bt_baseline_selector *selector);

/* `is_in_order` if the receiver would wait for a lost state in any mode. */
bt_baseline_mode bt_baseline_selector_get_mode(const bt_baseline_selector *selector,
                                               bool is_in_order);
/* Returns the baselines for the reference tick, at most three, and records it as sent. */
bt_tick_set bt_baseline_selector_select(bt_baseline_selector *selector, bt_baseline_mode mode,
                                        uint32_t max_age);

#endif
