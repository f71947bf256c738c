/* The bounds of promise 1: what a relay restart may have lost, and for which members. */
#include "tests/sim/invariant_checker.h"
#include "tests/sim/sim_internal.h"

bool checker_has_relay_restarted(const invariant_checker *checker, bt_time since) {
    const sim_relay *relay = checker->world->relay;
    return !relay->core || (relay->incarnation > 1 && relay->killed_at >= since);
}

/* ---- Recoveries ---- */

static checker_recovery *get_last_recovery(const invariant_checker *checker) {
    return checker->recovery_count ? &checker->recoveries[checker->recovery_count - 1] : NULL;
}

bool checker_is_recovering(const invariant_checker *checker) {
    return checker->recovery_count && !get_last_recovery(checker)->new_epoch;
}

void checker_update_recovery(invariant_checker *checker) {
    const bt_time killed_at = checker->world->relay->killed_at;
    checker_recovery *recovery = get_last_recovery(checker);
    if (killed_at != checker->last_killed_at) {
        if (!checker_is_recovering(checker)) {
            checker->recoveries =
                sim_grow_array(checker->recoveries, checker->recovery_count, sizeof *recovery);
            recovery = &checker->recoveries[checker->recovery_count++];
            *recovery = (checker_recovery){killed_at, .old_epoch = checker->relayed_epoch};
        }
        recovery->last_sequence = checker->sequence;
        checker->last_killed_at = killed_at;
    }
    if (!checker_is_recovering(checker)) return;
    for (int i = 0; i < checker->member_count; i++) {
        const checked_member *checked = &checker->members[i];
        /* A dedicated host that is not master was demoted or has rejoined, and skips ticks. */
        const bool skips_ticks =
            checked->options.dedicated && checker->options.sync == BATON_SYNC_ON;
        if (checked->options.spectate || skips_ticks ||
            checked->last_outage_end >= recovery->killed_at)
            recovery->excluded_mask |= 1U << i;
    }
    if (checker->relayed_sequence > recovery->last_sequence &&
        checker->relayed_epoch >= checker_get_relay_epoch(checker))
        recovery->new_epoch = checker->relayed_epoch;
}

bool checker_has_missed_recovery(const checked_member *checked, uint32_t epoch) {
    invariant_checker *checker = checked->checker;
    for (size_t i = 0; i < checker->recovery_count; i++) {
        const checker_recovery *recovery = &checker->recoveries[i];
        const uint32_t new_epoch =
            recovery->new_epoch ? recovery->new_epoch : checker_get_relay_epoch(checker);
        if ((recovery->excluded_mask & 1U << checked->index) && new_epoch > recovery->old_epoch &&
            new_epoch > epoch)
            return true;
    }
    return false;
}

/* ---- Retained states ---- */

void checker_record_master_tick(const checked_member *master) {
    invariant_checker *checker = master->checker;
    checker->newest_round = (uint32_t)bt_max_u64(checker->newest_round, checker_get_round(master));
    checker->ticks = sim_grow_array(checker->ticks, checker->tick_count, sizeof *checker->ticks);
    checker->ticks[checker->tick_count++] =
        (checker_tick){checker->world->now, sim_get_status(master->member).epoch,
                       checker_get_round(master), bt_client_get_state_tick(master->member->client)};
}

bt_time checker_get_generation_start(const checked_member *checked) {
    const invariant_checker *checker = checked->checker;
    const uint32_t epoch = sim_get_status(checked->member).epoch,
                   round = checker_get_round(checked);
    for (size_t i = 0; i < checker->tick_count; i++)
        if (checker->ticks[i].epoch >= epoch && checker->ticks[i].round >= round)
            return checker->ticks[i].at;
    return checker->world->now;
}

bool checker_may_have_lost_round_start(const invariant_checker *checker, uint32_t round) {
    for (size_t i = 0; i < checker->tick_count; i++)
        if (checker->ticks[i].round >= round)
            return checker_has_relay_restarted(checker, checker->ticks[i].at);
    return false;
}

bool checker_may_have_lost_tick(invariant_checker *checker, uint32_t tick) {
    /* A first state takes a tick of its own, just before one that the game observes. */
    const checker_tick *const end = checker->ticks + checker->tick_count;
    for (const checker_tick *entry = checker->ticks; entry < end; entry++)
        if (entry->tick - tick <= 1 && checker_has_relay_restarted(checker, entry->at) &&
            (entry->epoch < checker_get_relay_epoch(checker) ||
             entry->round < checker->newest_round))
            return true;
    return false;
}
