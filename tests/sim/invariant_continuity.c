/* Promise 1 over time, as each game observes it: ticks and progress never go back, every round is
 * reported in order with its first state, a synchronised room skips no tick, and no event precedes
 * its state. Each exception is one of the bounds in docs/architecture.md. */
#include "client/core/client_internal.h"
#include "tests/sim/invariant_checker.h"

static bool is_master(const checked_member *checked) {
    return bt_client_is_master(checked->member->client);
}

void checker_check_continuity(checked_member *checked) {
    checker_continuity *continuity = &checked->continuity;
    const uint32_t tick = bt_client_get_state_tick(checked->member->client);
    CHECKER_ASSERT(checked, tick >= continuity->tick, "promise 1: tick went back from %u to %u",
                   continuity->tick, tick);
    continuity->tick = tick;

    const checker_common *common = checker_get_common(checked);
    CHECKER_ASSERT(checked,
                   common->step_count >= continuity->step_count || continuity->was_master ||
                       checker_has_missed_recovery(checked, continuity->epoch),
                   "promise 1: the match went back from step %u to step %u", continuity->step_count,
                   common->step_count);
    if (is_master(checked)) continuity->read_tick = 0;
    continuity->is_demoted |= is_master(checked);
    if (is_master(checked) || common->epoch != continuity->epoch)
        continuity->was_master = is_master(checked);
    continuity->step_count = common->step_count;
    continuity->epoch = common->epoch;
}

void checker_check_lockstep_tick(checked_member *checked) {
    checker_continuity *continuity = &checked->continuity;
    const uint32_t tick = bt_client_get_state_tick(checked->member->client);
    const uint32_t step_count = checker_get_common(checked)->step_count;
    const bool is_consecutive =
        tick == continuity->read_tick + 1 && step_count - continuity->read_step_count <= 1;
    CHECKER_ASSERT(
        checked,
        is_consecutive || !continuity->read_tick || continuity->is_demoted ||
            checker_has_missed_recovery(checked, continuity->read_epoch),
        "promise 1: a synchronised room delivered tick %u, step %u after tick %u, step %u", tick,
        step_count, continuity->read_tick, continuity->read_step_count);
    const checker_common *common = checker_get_common(checked);
    if (is_consecutive && !continuity->was_master && common->epoch == continuity->read_epoch &&
        common->round >= checked->checker->newest_round &&
        common->sequence > continuity->master_event_sequence &&
        common->sequence != common->round_sequence)
        continuity->is_demoted = false;
    continuity->read_tick = tick;
    continuity->read_step_count = step_count;
    continuity->read_epoch = common->epoch;
}

static void check_round_event(checked_member *checked, const baton_event *event) {
    checker_continuity *continuity = &checked->continuity;
    const checker_common *common = checker_get_common(checked);
    /* A master repeats a round whose first state it wrote in an earlier epoch, but never sent. */
    CHECKER_ASSERT(checked, event->type != continuity->round_event || is_master(checked),
                   "promise 1: round event %d came twice in a row", event->type);
    const uint32_t round = checker_get_round(checked);
    if (!is_master(checked)) {
        const bool joined_late =
            !continuity->round_event && common->round_sequence <= checked->sequence_when_connected;
        const bool is_first_state =
            common->round == round && (common->sequence == common->round_sequence || joined_late);
        CHECKER_ASSERT(
            checked,
            is_first_state || ((common->round >= round || !common->round) &&
                               checker_may_have_lost_round_start(checked->checker, round)),
            "promise 1: round %u began with sequence %u, but round %u starts at sequence %u", round,
            common->sequence, common->round, common->round_sequence);
        CHECKER_ASSERT(checked, !continuity->round_event || round == continuity->round + 1,
                       "promise 1: round %u followed round %u", round, continuity->round);
    }
    continuity->round_event = event->type;
    continuity->round = round;
}

void checker_generate_death(checked_member *master) {
    invariant_checker *checker = master->checker;
    bt_client *client = master->member->client;
    const baton_status status = sim_get_status(master->member);
    if (checker->deaths_per_s == 0 ||
        !random_chance(&checker->world->seed, checker->deaths_per_s / status.tick_rate))
        return;
    const int slot =
        (int)random_below(&checker->world->seed, (uint32_t)checker->options.max_players);
    if (bt_client_set_alive(client, slot, !bt_client_get_slot(client, slot).alive) == BATON_OK)
        checker->deaths[slot] = (checker_death){status.epoch, bt_client_get_state_tick(client),
                                                checker_get_common(master)->sequence};
}

static void check_event_follows_state(const checked_member *checked, const baton_event *event) {
    const uint32_t tick = bt_client_get_state_tick(checked->member->client);
    CHECKER_ASSERT(
        checked, event->tick <= tick || checker_may_have_lost_tick(checked->checker, event->tick),
        "promise 1: event %d of tick %u came at tick %u", event->type, event->tick, tick);
    if (event->type != BATON_EVENT_DIED && event->type != BATON_EVENT_REVIVED) return;
    /* An event that no master caused gets the game's tick, which a demotion leaves ahead. */
    if (event->tick == tick && tick != checked->member->client->game_state.tick) return;
    const checker_death *death = &checked->checker->deaths[event->slot];
    const checker_common *common = checker_get_common(checked);
    CHECKER_ASSERT(checked,
                   event->tick != death->tick || common->epoch != death->epoch ||
                       common->sequence >= death->sequence ||
                       checker_may_have_lost_tick(checked->checker, event->tick),
                   "promise 1: event %d came with sequence %u, but was caused with %u", event->type,
                   common->sequence, death->sequence);
}

void checker_check_continuity_event(checked_member *checked, const baton_event *event) {
    if (event->type == BATON_EVENT_MASTER)
        checked->continuity.master_event_sequence = checked->checker->sequence;
    switch (event->type) {
    case BATON_EVENT_CONNECTED: checked->continuity = (checker_continuity){0}; break;
    case BATON_EVENT_STARTED:
    case BATON_EVENT_LOBBY: check_round_event(checked, event); break;
    case BATON_EVENT_MASTER:
    case BATON_EVENT_LEFT:
    case BATON_EVENT_DIED:
    case BATON_EVENT_REVIVED: check_event_follows_state(checked, event); break;
    default: break;
    }
    checked->continuity.is_demoted |= is_master(checked);
}
