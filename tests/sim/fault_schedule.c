/* Generates random rooms and members, and runs the recoveries that are due. */
#include "tests/sim/fault_schedule.h"

enum {
    LONG_DELAY_MS = 150,  /* each way */
    MAX_TICK_COST_MS = 60 /* keeps a frame shorter than any takeover_ms */
};

/* ---- Members and rooms ---- */

static sim_link pick_link(fault_schedule *schedule) {
    return (sim_link){.delay_ms = schedule->has_long_routes && pick_bool(schedule, 0.5)
                                      ? LONG_DELAY_MS
                                      : PICK_ONE(schedule, 0, 1, 10, 20, 50),
                      .jitter_ms = PICK_ONE(schedule, 0, 0, 5, 30),
                      .loss = schedule->max_loss * PICK_ONE(schedule, 0, 1, 4) / 4,
                      .reorder = PICK_ONE(schedule, 0, 0, 10) / 100.0,
                      .duplicate = PICK_ONE(schedule, 0, 0, 10) / 100.0,
                      .tamper = PICK_ONE(schedule, 0, 0, 0, 3) / 100.0};
}

void schedule_randomize_member(fault_schedule *schedule, const checked_member *checked) {
    sim_member *member = checked->member;
    const uint32_t tick_cost_percent = PICK_ONE(schedule, 0, 0, 0, 50, 108, 200);
    member->tick_cost_us = (uint32_t)bt_min_u64(BT_SECOND_US * tick_cost_percent / 100 /
                                                    (uint32_t)checked->options.tick_rate,
                                                BT_MS(MAX_TICK_COST_MS));
    member->uplink = pick_link(schedule);
    member->downlink = pick_link(schedule);
    member->frame_hz = PICK_ONE(schedule, SIM_EVENT_DRIVEN, 8, 20, 30, 30, 60, 144);
    member->frame_jitter_us = PICK_ONE(schedule, 0, 4000);
    member->clock_ppm = (int32_t)PICK_ONE(schedule, 0, 0, 200);
    sim_trace(schedule->world,
              "member %d: %u Hz, tick cost %u us, thread %d, delay %u + %u ms, loss %.2f + %.2f",
              member->index, member->frame_hz, member->tick_cost_us, member->network_thread,
              member->uplink.delay_ms, member->downlink.delay_ms, member->uplink.loss,
              member->downlink.loss);
}

checked_member *schedule_add_member(fault_schedule *schedule, invariant_checker *room,
                                    bool can_lead, bool spectate) {
    static const char *const urls[] = {SIM_RELAY_IPV4, SIM_RELAY_IPV6, SIM_RELAY_NAME};
    room->options.url = urls[pick_below(schedule, COUNT_OF(urls))];
    room->options.transport = pick_bool(schedule, schedule->tcp_probability) ? BATON_TCP
                              : pick_bool(schedule, 0.5)                     ? BATON_UDP
                                                                             : BATON_UDP_THEN_TCP;
    room->options.network_thread = pick_bool(schedule, 0.3);
    room->options.can_lead = can_lead;
    room->options.spectate = spectate;
    checked_member *checked = checker_add_member(room);
    room->options.dedicated = false;
    schedule_randomize_member(schedule, checked);
    return checked;
}

static void count_presses(void *player, const baton_input *input, const void *common, void *user) {
    (void)common;
    (void)user;
    ((checker_player *)player)->presses += input->changed;
}

invariant_checker *schedule_create_room(fault_schedule *schedule, const char *name,
                                        int max_players) {
    const uint32_t noise_bytes = pick_bool(schedule, 0.08)
                                     ? PICK_ONE(schedule, 2000, 5000, 16000)
                                     : PICK_ONE(schedule, 8, 8, 100, BATON_MAX_STATE);
    invariant_checker *room = checker_new(schedule->world, max_players, noise_bytes);
    if (noise_bytes > BATON_MAX_STATE) schedule->large_noise_bytes += noise_bytes;
    if (pick_bool(schedule, 0.3)) checker_add_private_blocks(room);
    room->noise_changes = PICK_ONE(schedule, 1, 1, 8, BATON_MAX_STATE);
    room->messages_per_s = PICK_ONE(schedule, 0, 1, 4);
    room->presses_per_s = PICK_ONE(schedule, 2, 8);
    room->max_hold_ms = PICK_ONE(schedule, 100, 1500);
    room->deaths_per_s = PICK_ONE(schedule, 0, 1, 4);
    room->non_masters_write = pick_bool(schedule, 0.5);
    room->virtualizes_departed = pick_bool(schedule, 0.3);
    baton_options *options = &room->options;
    options->room = name;
    options->password = pick_bool(schedule, 0.2) ? CHECKER_SECRET : NULL;
    options->tick_rate = (int)PICK_ONE(schedule, 2, 5, 10, 20, 20, 30, 60, 60, 120);
    options->state_rate = options->tick_rate / (int)PICK_ONE(schedule, 1, 1, 1, 2, 3);
    options->sync = pick_bool(schedule, 0.4) ? BATON_SYNC_ON : BATON_SYNC_OFF;
    options->sync_window = (int)PICK_ONE(schedule, 0, 0, 1, 4, 32);
    options->takeover_ms = PICK_ONE(schedule, 500, 700, 1200);
    options->timeout_ms = schedule->timeout_ms;
    options->connect_timeout_ms = 10000;
    options->max_spectators = 2;
    options->late_join = pick_bool(schedule, 0.9);
    options->move = pick_bool(schedule, 0.25) ? count_presses : NULL;
    options->manual_start = pick_bool(schedule, 0.5);
    sim_trace(schedule->world,
              "room %s: %u bytes, %d Hz, sync %d, window %d, takeover %u ms, move %d", name,
              noise_bytes, options->tick_rate, options->sync == BATON_SYNC_ON, options->sync_window,
              options->takeover_ms, options->move != NULL);
    return room;
}

/* ---- Running ---- */

void schedule_add_recovery(fault_schedule *schedule, uint32_t ms,
                           void (*apply)(fault_schedule *, checked_member *),
                           checked_member *checked) {
    schedule->recoveries[schedule->recovery_count++] =
        (recovery){schedule->world->now + BT_MS(ms), apply, checked};
}

void schedule_run_until(fault_schedule *schedule, bt_time until) {
    for (;;) {
        recovery *next = NULL;
        for (int i = 0; i < schedule->recovery_count; i++)
            if (schedule->recoveries[i].at <= until &&
                (!next || schedule->recoveries[i].at < next->at))
                next = &schedule->recoveries[i];
        while (sim_step(schedule->world, next ? next->at : until)) continue;
        if (!next) return;
        const recovery due = *next;
        *next = schedule->recoveries[--schedule->recovery_count];
        due.apply(schedule, due.checked);
    }
}

void schedule_trace_command(const fault_schedule *schedule, const char *call,
                            const checked_member *checked, baton_result result) {
    sim_trace(schedule->world, "master: %s, member %d: %s", call, checked->member->index,
              baton_result_name(result));
}
