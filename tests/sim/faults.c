/* Injects each fault, schedules its recovery, and records which losses it excuses. */
#include "tests/sim/faults.h"

enum {
    RETAINED_ROUNDS = 8,  /* with fewer round changes, no member is removed for missing them */
    LONG_RESUME_MS = 1500 /* that a resume takes longer over such a route */
};

/* ---- Outage tracking: which members may time out ---- */

static checker_interval extend_outage(const fault_schedule *schedule, const checked_member *checked,
                                      uint32_t duration_ms) {
    const bt_time now = schedule->world->now;
    const checker_interval last = schedule->outages[checked->index];
    return (checker_interval){last.until >= now ? last.from : now,
                              bt_max_u64(last.until, now + BT_MS(duration_ms + RECOVERY_MS))};
}

static bool is_within_timeout(const fault_schedule *schedule, const checked_member *checked,
                              uint32_t duration_ms) {
    const checker_interval outage = extend_outage(schedule, checked, duration_ms);
    return outage.until - outage.from < BT_MS(schedule->timeout_ms);
}

/* Records an outage. Returns false, recording nothing, if it could time out `survivor`. */
static bool record_shared_outage(fault_schedule *schedule, checked_member *checked,
                                 uint32_t duration_ms) {
    if (!is_within_timeout(schedule, checked, duration_ms)) {
        if (checked == schedule->survivor) return false;
        checked->may_be_removed = checked->may_time_out = true;
    }
    schedule->outages[checked->index] = extend_outage(schedule, checked, duration_ms);
    checker_allow_input_drops(schedule->room,
                              duration_ms + (schedule->has_long_routes ? LONG_RESUME_MS : 0));
    return true;
}

/* The same for a fault of this member alone. */
static bool record_outage(fault_schedule *schedule, checked_member *checked, uint32_t duration_ms) {
    if (!record_shared_outage(schedule, checked, duration_ms)) return false;
    checked->last_outage_end =
        bt_max_u64(checked->last_outage_end, schedule->world->now + BT_MS(duration_ms));
    return true;
}

static uint32_t pick_outage_ms(fault_schedule *schedule) {
    return 1 + pick_below(schedule,
                          PICK_ONE(schedule, 200, 1500, 1500, 1500, schedule->timeout_ms + 1000));
}

/* ---- Faults. Each takes a member that is in the room. ---- */

static void remove_bottleneck(fault_schedule *schedule, checked_member *checked) {
    (void)schedule;
    checked->member->uplink.bytes_per_s = checked->member->downlink.bytes_per_s = 0;
}

/* UDP only: the simulated TCP queue would keep draining at the old rate after the limit ends. */
static void add_bottleneck(fault_schedule *schedule, checked_member *checked) {
    const uint32_t ms = pick_outage_ms(schedule);
    if (checked->options.transport != BATON_UDP || !record_outage(schedule, checked, ms + 500))
        return;
    sim_trace(schedule->world, "member %d: a bottleneck for %u ms", checked->member->index, ms);
    sim_link *link =
        pick_bool(schedule, 0.5) ? &checked->member->uplink : &checked->member->downlink;
    link->bytes_per_s = PICK_ONE(schedule, 5000, 20000);
    link->queue_bytes = 2500;
    schedule_add_recovery(schedule, ms, remove_bottleneck, checked);
}

static void block_udp(fault_schedule *schedule, checked_member *checked) {
    if (checked->options.transport != BATON_UDP_THEN_TCP || !record_outage(schedule, checked, 500))
        return;
    sim_trace(schedule->world, "member %d: UDP is blocked", checked->member->index);
    checked->member->udp_blocked = true;
}

/* A path that silently drops large datagrams, as a tunnel with a wrong MTU does. */
static void limit_datagram_size(fault_schedule *schedule, checked_member *checked) {
    if (checked->options.transport == BATON_TCP || !record_outage(schedule, checked, PATH_PROBE_MS))
        return;
    sim_link *link =
        pick_bool(schedule, 0.5) ? &checked->member->uplink : &checked->member->downlink;
    schedule->has_size_limit = true;
    link->max_datagram_bytes = PICK_ONE(schedule, 548, 1172);
    sim_trace(schedule->world, "member %d: datagrams are limited to %u bytes",
              checked->member->index, link->max_datagram_bytes);
}

void faults_end_partition(fault_schedule *schedule, checked_member *checked) {
    (void)schedule;
    sim_set_partitioned(checked->member, false);
}

static void start_partition(fault_schedule *schedule, checked_member *checked) {
    const uint32_t ms = pick_outage_ms(schedule);
    if (!record_outage(schedule, checked, ms)) return;
    const uint32_t directions = PICK_ONE(schedule, 1, 2, 3, 3);
    sim_trace(schedule->world,
              "member %d: partitioned for %u ms (1 uplink, 2 downlink, 3 both: %u)",
              checked->member->index, ms, directions);
    checked->member->uplink.is_partitioned = directions & 1;
    checked->member->downlink.is_partitioned = directions & 2;
    schedule_add_recovery(schedule, ms, faults_end_partition, checked);
}

static void stall_member(fault_schedule *schedule, checked_member *checked) {
    const uint32_t ms = pick_outage_ms(schedule);
    if (record_outage(schedule, checked, ms)) sim_stall(checked->member, ms);
}

static void change_address(fault_schedule *schedule, checked_member *checked) {
    if (record_outage(schedule, checked, 0))
        sim_change_address(checked->member, pick_bool(schedule, 0.5));
}

static void reset_tcp(fault_schedule *schedule, checked_member *checked) {
    if (record_outage(schedule, checked, 0)) sim_reset_tcp(checked->member);
}

static void rejoin_member(fault_schedule *schedule, checked_member *checked) {
    checker_rejoin_member(checked);
    schedule_randomize_member(schedule, checked);
}

static void crash_member(fault_schedule *schedule, checked_member *checked) {
    const uint32_t ms = pick_outage_ms(schedule);
    if (!record_outage(schedule, checked, ms)) return;
    checker_crash_member(checked);
    if (checked == schedule->survivor || pick_bool(schedule, 0.7))
        schedule_add_recovery(schedule, ms, rejoin_member, checked);
    else checked->may_be_removed = true;
    checker_allow_input_drops(schedule->room, checked->may_be_removed ? schedule->timeout_ms : ms);
}

static void leave_room(fault_schedule *schedule, checked_member *checked) {
    if (checked == schedule->survivor) return;
    checked->may_be_removed = true;
    checked->is_leaving = true;
    checker_allow_input_drops(schedule->room, 0);
    (pick_bool(schedule, 0.5) ? sim_leave : sim_close)(checked->member);
}

static void join_room(fault_schedule *schedule, checked_member *checked) {
    (void)checked;
    schedule_add_member(schedule, schedule->room, pick_bool(schedule, 0.7),
                        pick_bool(schedule, 0.25))
        ->may_be_refused = true;
}

static void start_relay(fault_schedule *schedule, checked_member *checked) {
    (void)checked;
    sim_start_relay(schedule->world->relay);
}

static void restart_relay(fault_schedule *schedule, checked_member *checked) {
    const uint32_t ms = pick_below(schedule, PICK_ONE(schedule, 1, 300, 1500));
    if (!schedule->world->relay->core || !is_within_timeout(schedule, schedule->survivor, ms))
        return;
    for (int i = 0; i < schedule->room->member_count; i++)
        record_shared_outage(schedule, &schedule->room->members[i], ms);
    if (schedule->other_room) checker_allow_input_drops(schedule->other_room, ms);
    sim_kill_relay(schedule->world->relay);
    schedule_add_recovery(schedule, ms, start_relay, checked);
}

static void crash_relay_and_master(fault_schedule *schedule, checked_member *checked) {
    checked_member *master = checker_find_master(schedule->room);
    restart_relay(schedule, checked);
    if (master) crash_member(schedule, master);
}

/* Returns a random client that acts as master, even if demoted, or else that of `fallback`. */
static bt_client *pick_master(fault_schedule *schedule, const checked_member *fallback) {
    const uint32_t count = (uint32_t)schedule->room->member_count,
                   first = pick_below(schedule, count);
    for (uint32_t i = 0; i < count; i++) {
        const checked_member *checked = &schedule->room->members[(first + i) % count];
        if (checker_is_in_room(checked) && bt_client_is_master(checked->member->client))
            return checked->member->client;
    }
    return fallback->member->client;
}

static void kick_member(fault_schedule *schedule, checked_member *checked) {
    if (checked == schedule->survivor) return;
    checked->may_be_removed = true;
    if (!checked->kicked_at) checked->kicked_at = schedule->world->now;
    schedule_trace_command(
        schedule, "kick", checked,
        bt_client_kick(pick_master(schedule, checked), checked->player_id, CHECKER_SECRET));
}

static void hand_over(fault_schedule *schedule, checked_member *checked) {
    checker_allow_input_drops(schedule->room, 0);
    schedule_trace_command(
        schedule, "hand over", checked,
        bt_client_hand_over(pick_master(schedule, checked), sim_get_slot(checked->member)));
}

static void change_round(fault_schedule *schedule, checked_member *checked) {
    if (!checker_is_in_room(checked) || ++schedule->round_change_count >= RETAINED_ROUNDS) return;
    bt_client *master = pick_master(schedule, checked);
    checker_allow_input_drops(schedule->room, 0);
    if (bt_client_get_status(master).phase == BATON_LOBBY)
        schedule_trace_command(schedule, "start", checked, bt_client_start(master));
    else
        schedule_trace_command(schedule, "return to the lobby", checked,
                               bt_client_return_to_lobby(master));
}

static void partition_across_rounds(fault_schedule *schedule, checked_member *checked) {
    start_partition(schedule, checked);
    for (uint32_t i = 1; i <= 2; i++)
        schedule_add_recovery(schedule, i * PICK_ONE(schedule, 50, 300), change_round, checked);
}

static void change_roster(fault_schedule *schedule, checked_member *checked) {
    bt_client *master = pick_master(schedule, checked);
    const int slot = (int)pick_below(schedule, (uint32_t)schedule->room->options.max_players);
    switch (pick_below(schedule, 4)) {
    case 0:
        schedule_trace_command(schedule, "lock", checked,
                               bt_client_set_locked(master, pick_bool(schedule, 0.5)));
        break;
    case 1:
        schedule_trace_command(schedule, "alive", checked,
                               bt_client_set_alive(master, slot, pick_bool(schedule, 0.3)));
        break;
    case 2:
        bt_client_set_alive(checked->member->client, sim_get_slot(checked->member), false);
        break;
    default:
        schedule_trace_command(schedule, "virtual", checked,
                               bt_client_set_virtual(master, slot, pick_bool(schedule, 0.7)));
    }
}

static void toggle_state_writes(fault_schedule *schedule, checked_member *checked) {
    (void)checked;
    schedule->room->master_writes = !schedule->room->master_writes;
}

static void pause_briefly(fault_schedule *schedule, checked_member *checked) {
    schedule_trace_command(
        schedule, "pause", checked,
        bt_client_pause(pick_master(schedule, checked), PICK_ONE(schedule, 0, 300, 1500)));
}

static void (*const faults[])(fault_schedule *, checked_member *) = {start_partition,
                                                                     start_partition,
                                                                     stall_member,
                                                                     stall_member,
                                                                     change_address,
                                                                     reset_tcp,
                                                                     crash_member,
                                                                     crash_member,
                                                                     leave_room,
                                                                     join_room,
                                                                     kick_member,
                                                                     hand_over,
                                                                     change_round,
                                                                     restart_relay,
                                                                     restart_relay,
                                                                     change_roster,
                                                                     join_room,
                                                                     hand_over,
                                                                     change_round,
                                                                     toggle_state_writes,
                                                                     pause_briefly,
                                                                     add_bottleneck,
                                                                     block_udp,
                                                                     limit_datagram_size,
                                                                     crash_relay_and_master,
                                                                     partition_across_rounds};

void faults_inject_random(fault_schedule *schedule, checked_member *checked) {
    faults[pick_below(schedule, COUNT_OF(faults))](schedule, checked);
}
