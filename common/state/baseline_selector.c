/* Tracks which states a receiver has or should have, and what optimism has cost it. */
#include "common/state/baseline_selector.h"

#include "common/state/delta.h"

/* Each state sent earns one credit. So in the long run, optimism stalls a receiver for at most one
 * state in STALL_COST, whatever the pattern of loss. */
enum {
    STALL_COST = 800, /* of a lost state that follows another */
    GAP_COST = 20,    /* of a single lost state, which interpolation covers */
    LOSS_COST = 150,  /* of a state with acknowledged baselines; prolongs backoff on a lossy hop */
    RETRANSMIT_COST = 400,
    MAX_CREDIT = 5 * STALL_COST,
    MIN_CREDIT = -10 * STALL_COST,
    CHAINED_MIN_CLEAN_STATES = 3 * STALL_COST,
    TICK_SET_BITS = 64,
    ACKNOWLEDGED_TICKS = 32 /* the received tick and the 31 before it */
};

static bt_tick_set shift_set(bt_tick_set set, int64_t tick_count) {
    if (tick_count >= TICK_SET_BITS || tick_count <= -TICK_SET_BITS) return 0;
    return tick_count >= 0 ? set << tick_count : set >> -tick_count;
}

static bt_tick_set get_newest(bt_tick_set set) {
    return set & (0 - set);
}

static void record_loss(bt_loss_record *loss, int32_t cost) {
    loss->credit = loss->credit - cost > MIN_CREDIT ? loss->credit - cost : MIN_CREDIT;
    loss->clean_count = 0;
}

void bt_baseline_selector_start(bt_baseline_selector *selector) {
    *selector = (bt_baseline_selector){.confirmed = 1, .loss = selector->loss};
}

void bt_baseline_selector_move(bt_baseline_selector *selector, int32_t tick_count) {
    selector->confirmed = shift_set(selector->confirmed, tick_count);
    selector->presumed = shift_set(selector->presumed, tick_count);
    selector->in_flight = shift_set(selector->in_flight, tick_count);
    selector->optimistic = shift_set(selector->optimistic, tick_count);
}

void bt_baseline_selector_reset_chains(bt_baseline_selector *selector) {
    selector->presumed = 0;
}

bool bt_baseline_selector_acknowledge(bt_baseline_selector *selector, uint32_t age,
                                      uint32_t older_ticks) {
    /* A receiver drops the states that overtake its keyframe, which says nothing about the path. */
    const bool follows_keyframe =
        selector->confirmed == get_newest(selector->confirmed) && !selector->optimistic;
    selector->confirmed = shift_set((bt_tick_set)older_ticks << 1 | 1, age);
    const bt_tick_set reported = shift_set((UINT64_C(1) << ACKNOWLEDGED_TICKS) - 1, age);
    const bt_tick_set lost = selector->in_flight & reported & ~selector->confirmed;
    for (bt_tick_set remaining = follows_keyframe ? 0 : lost; remaining;
         remaining &= remaining - 1) {
        const bt_tick_set tick = get_newest(remaining);
        const bool follows_loss = get_newest(selector->in_flight & (0 - 2 * tick)) & lost;
        const int32_t cost = follows_loss ? STALL_COST : GAP_COST;
        record_loss(&selector->loss, tick & selector->optimistic ? cost : LOSS_COST);
    }
    const bool is_broken = lost & selector->presumed;
    if (is_broken) bt_baseline_selector_reset_chains(selector);

    const bt_tick_set unacknowledged = ~shift_set(UINT64_MAX, age);
    selector->presumed &= unacknowledged;
    selector->in_flight &= unacknowledged;
    selector->optimistic &= unacknowledged;
    return is_broken;
}

void bt_baseline_selector_record_retransmission(bt_baseline_selector *selector) {
    record_loss(&selector->loss, selector->optimistic ? RETRANSMIT_COST : LOSS_COST);
}

bt_baseline_mode bt_baseline_selector_get_mode(const bt_baseline_selector *selector,
                                               bool is_in_order) {
    if (selector->loss.credit < 0) return BT_BASELINES_ACKNOWLEDGED;
    return is_in_order || selector->loss.clean_count >= CHAINED_MIN_CLEAN_STATES
               ? BT_BASELINES_CHAINED
               : BT_BASELINES_INTERLEAVED;
}

bt_tick_set bt_baseline_selector_select(bt_baseline_selector *selector, bt_baseline_mode mode,
                                        uint32_t max_age) {
    if (mode == BT_BASELINES_ACKNOWLEDGED) bt_baseline_selector_reset_chains(selector);
    bt_tick_set candidates = (selector->confirmed | selector->presumed) & bt_make_low_mask(max_age)
                                                                              << 1,
                baselines = 0;
    for (size_t i = 0; i < BT_MAX_BASELINES; i++) {
        if (mode == BT_BASELINES_INTERLEAVED && candidates != get_newest(candidates))
            candidates &= candidates - 1;
        baselines |= get_newest(candidates);
        candidates &= candidates - 1;
    }
    selector->presumed |= 1;
    selector->in_flight |= 1;
    selector->optimistic |= mode != BT_BASELINES_ACKNOWLEDGED;
    selector->loss.credit += selector->loss.credit < MAX_CREDIT;
    selector->loss.clean_count += selector->loss.clean_count < CHAINED_MIN_CLEAN_STATES;
    return baselines;
}
