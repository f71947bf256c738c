/* The checker's game loop, roster checks, and promise 5: no member is removed without cause. */
#include "tests/sim/invariant_checker.h"

#include "client/core/client_internal.h"
#include "tests/sim/sim_internal.h"

#include <stdio.h>
#include <string.h>

enum {
    JOIN_TIMEOUT_MS = 6000,

    CONVERGENCE_POLL_MS = 100,
    DROP_WINDOW_LEAD_MS = 1000, /* input in flight when the fault began */
    DROP_WINDOW_TRAIL_MS = 1500 /* time for the member to reconnect */
};

bool checker_is_in_room(const checked_member *checked) {
    return checked->member->client && checked->member->event_count && !checked->member->closed;
}

checked_member *checker_find_member(invariant_checker *checker, uint32_t player_id) {
    for (int i = 0; player_id && i < checker->member_count; i++)
        if (checker->members[i].player_id == player_id) return &checker->members[i];
    return NULL;
}

checked_member *checker_find_master(invariant_checker *checker) {
    for (int i = 0; i < checker->member_count; i++) {
        checked_member *checked = &checker->members[i];
        if (checker_is_in_room(checked) && bt_client_is_master(checked->member->client) &&
            sim_get_status(checked->member).epoch >= checker->newest_epoch)
            return checked;
    }
    return NULL;
}

uint32_t checker_get_round(const checked_member *checked) {
    return checked->member->client->game_state.round;
}

uint32_t checker_get_incarnation(const checked_member *checked, uint32_t player_id) {
    const bt_roster *roster = &checked->member->client->membership.roster;
    const uint8_t index = bt_roster_find(roster, player_id);
    return index == BT_NO_MEMBER ? 0 : roster->members[index].incarnation;
}

static void add_drop_window(invariant_checker *checker, bt_time from, bt_time until) {
    checker->drop_windows = sim_grow_array(checker->drop_windows, checker->drop_window_count,
                                           sizeof *checker->drop_windows);
    checker->drop_windows[checker->drop_window_count++] =
        (checker_interval){from - BT_MS(DROP_WINDOW_LEAD_MS), until};
}

void checker_allow_input_drops(invariant_checker *checker, uint32_t duration_ms) {
    add_drop_window(checker, checker->world->now,
                    checker->world->now + BT_MS(duration_ms + DROP_WINDOW_TRAIL_MS));
}

void checker_allow_input_drops_since(invariant_checker *checker, bt_time since) {
    add_drop_window(checker, since, checker->world->now);
}

/* ---- Game callbacks ---- */

static void handle_connected(checked_member *checked) {
    const uint32_t player_id = sim_get_player_id(checked->member);
    CHECKER_ASSERT(checked,
                   checked->player_id ? checked->player_id == player_id
                                      : !checker_find_member(checked->checker, player_id),
                   "player_id %u changed or belongs to another member", player_id);
    checked->player_id = player_id;
    checked->last_frame_at = checked->checker->world->now;
    snprintf(checked->ticket, sizeof checked->ticket, "%s",
             bt_client_get_ticket(checked->member->client));
    memset(checked->roster, 0, sizeof checked->roster);
}

static void handle_left(checked_member *checked, const baton_event *event) {
    const checked_member *departed = checker_find_member(checked->checker, event->player_id);
    CHECKER_ASSERT(checked, !departed || departed->may_be_removed,
                   "promise 5: player %u was removed without cause: %s", event->player_id,
                   baton_result_name(event->reason));
    if (event->slot < 0) return;
    CHECKER_ASSERT(checked, checked->roster[event->slot] == event->player_id,
                   "player %u left slot %d without having joined", event->player_id, event->slot);
    checked->roster[event->slot] = 0;
    if (departed && checked->checker->virtualizes_departed &&
        bt_client_is_master(checked->member->client))
        bt_client_set_virtual(checked->member->client, event->slot, true);
}

static bool is_close_expected(const checked_member *checked, baton_result reason) {
    switch (reason) {
    case BATON_ROOM_FULL:
    case BATON_ROOM_LOCKED:
    case BATON_ALREADY_STARTED: return checked->may_be_refused && !checked->player_id;
    case BATON_LEFT:
    case BATON_KICKED:
    case BATON_TIMED_OUT:
    case BATON_TOO_SLOW:
    case BATON_TICKET_REFUSED:
    case BATON_ROOM_ENDED:
    case BATON_MASTER_LEFT: return checked->may_be_removed;
    default: return false;
    }
}

static void on_event(sim_member *member, const baton_event *event) {
    checked_member *checked = member->user;
    checker_update_recovery(checked->checker);
    switch (event->type) {
    case BATON_EVENT_CONNECTED: handle_connected(checked); break;
    case BATON_EVENT_CLOSED:
        CHECKER_ASSERT(checked, is_close_expected(checked, event->reason),
                       "promise 5: closed without cause: %s", bt_client_get_error(member->client));
        CHECKER_ASSERT(checked,
                       event->reason != BATON_KICKED || !strcmp(event->text, CHECKER_SECRET) ||
                           checked->member->event_count == 1 ||
                           checker_has_relay_restarted(checked->checker, checked->kicked_at) ||
                           checked->may_time_out,
                       "promise 1: kicked with text \"%s\"", event->text);
        break;
    case BATON_EVENT_JOINED:
        if (event->slot < 0) break;
        /* A new master gets JOINED again for players newer than the last state. */
        CHECKER_ASSERT(checked,
                       !checked->roster[event->slot] ||
                           (checked->roster[event->slot] == event->player_id &&
                            bt_client_is_master(member->client)),
                       "player %u joined occupied slot %d", event->player_id, event->slot);
        checked->roster[event->slot] = event->player_id;
        break;
    case BATON_EVENT_LEFT:
    case BATON_EVENT_SPECTATOR_LEFT: handle_left(checked, event); break;
    case BATON_EVENT_STARTED:
    case BATON_EVENT_LOBBY:
    case BATON_EVENT_MASTER: checker_begin_input_generation(checked); break;
    default: break;
    }
    checked->roster_changed = true;
    checker_handle_private_event(checked, event);
    checker_handle_state_event(checked, event);
    checker_handle_message_event(checked, event);
}

static void check_roster(checked_member *checked) {
    for (int slot = 0; slot < checked->checker->options.max_players; slot++) {
        const baton_slot slot_info = bt_client_get_slot(checked->member->client, slot);
        CHECKER_ASSERT(checked,
                       checked->roster[slot] ==
                           (slot_info.kind == BATON_EMPTY ? 0 : slot_info.player_id),
                       "slot %d has player_id %u, but events reported %u", slot,
                       slot_info.player_id, checked->roster[slot]);
    }
    checked->roster_changed = false;
}

static void on_frame(sim_member *member) {
    checked_member *checked = member->user;
    if (!checker_is_in_room(checked)) return;
    checker_update_recovery(checked->checker);
    if (checked->roster_changed) check_roster(checked);
    checker_check_state(checked);
    checker_send_messages(checked);
    checker_generate_input(checked);
}

static void on_tick(sim_member *member) {
    checked_member *checked = member->user;
    if (bt_client_is_master(member->client)) checker_check_input(checked);
    checker_tick_state(checked);
}

static void on_draw(sim_member *member) {
    checked_member *checked = member->user;
    checker_check_private_blocks(checked);
    if (checker_is_in_room(checked)) checker_end_frame(checked);
}

static bool check_no_plaintext(sim_member *member, bool is_uplink, bt_span packet) {
    (void)is_uplink;
    SIM_CHECK(member->world, !memmem(packet.data, packet.size, CHECKER_SECRET, 8),
              "promise 6: a packet of member %d contains plaintext", member->index);
    return true;
}

/* ---- Setup, crashes and rejoins ---- */

static void free_checker(void *context) {
    invariant_checker *checker = context;
    for (int i = 0; i < checker->member_count; i++) sim_free_memory(checker->members[i].presses);
    sim_free_memory(checker->published);
    sim_free_memory(checker->recoveries);
    sim_free_memory(checker->ticks);
    sim_free_memory(checker->messages);
    sim_free_memory(checker->drop_windows);
    sim_free_memory(checker);
}

invariant_checker *checker_new(sim_world *world, int max_players, uint32_t noise_bytes) {
    static const baton_var player_vars[] = {BATON_VAR(checker_player, sequence, BATON_U32),
                                            BATON_VAR(checker_player, presses, BATON_U32),
                                            BATON_END};
    const uint32_t max_noise_bytes = (uint32_t)(BATON_MAX_STATE - offsetof(checker_common, noise) -
                                                (size_t)max_players * sizeof(checker_player));
    const bool is_large = noise_bytes > BATON_MAX_STATE;
    noise_bytes =
        is_large || noise_bytes < max_noise_bytes ? (noise_bytes | 7) + 1 : max_noise_bytes;

    invariant_checker *checker = sim_realloc(NULL, sizeof *checker);
    *checker =
        (invariant_checker){.world = world,
                            .options = sim_get_default_options(),
                            .last_tick_at = world->now,
                            .presses_per_s = 8,
                            .max_hold_ms = 400,
                            .max_message_bytes = 4000,
                            .noise_bytes = noise_bytes,
                            .noise_changes = 4,
                            .master_writes = true,
                            .convergence_timeout_ms = 4000,
                            .common_vars = {BATON_VAR(checker_common, epoch, BATON_U32),
                                            BATON_VAR(checker_common, sequence, BATON_U32),
                                            BATON_VAR(checker_common, round, BATON_U32),
                                            BATON_VAR(checker_common, round_sequence, BATON_U32),
                                            BATON_VAR(checker_common, step_count, BATON_U32),
                                            BATON_VAR(checker_common, secret, BATON_TEXT),
                                            {"noise", BATON_BYTES, offsetof(checker_common, noise),
                                             noise_bytes, 0, NULL}}};
    checker->options.player = (baton_block){sizeof(checker_player), player_vars};
    checker->options.common =
        (baton_block){offsetof(checker_common, noise) + noise_bytes, checker->common_vars};
    checker->options.max_players = max_players;
    checker->options.large_state = is_large;
    checker->options.can_lead = true;
    checker->options.name = CHECKER_SECRET;
    sim_schedule_timer(world,
                       (sim_timer){.at = BT_NEVER, .context = checker, .destroy = free_checker});
    if (!world->packet_filter) world->packet_filter = check_no_plaintext;
    return checker;
}

static void attach_member(checked_member *checked, sim_member *member) {
    checked->member = member;
    member->user = checked;
    member->game = (sim_game){on_event, on_frame, on_tick, on_draw};
}

checked_member *checker_add_member(invariant_checker *checker) {
    SIM_CHECK(checker->world, checker->member_count < CHECKER_MAX_MEMBERS,
              "member_count exceeds CHECKER_MAX_MEMBERS (%d)", CHECKER_MAX_MEMBERS);
    checked_member *checked = &checker->members[checker->member_count];
    *checked = (checked_member){
        .checker = checker, .index = checker->member_count++, .options = checker->options};
    checked->token = (checker_token){CHECKER_SECRET, (uint8_t)checked->index, 0};
    checked->options.token = &checked->token;
    checked->options.token_size = sizeof checked->token;
    attach_member(checked,
                  (checked->index ? sim_join : sim_host)(checker->world, &checked->options));
    return checked;
}

void checker_start_match(invariant_checker *checker, int count) {
    for (int i = 0; i < count; i++) {
        const checked_member *checked = checker_add_member(checker);
        SIM_WAIT_UNTIL(checker->world, JOIN_TIMEOUT_MS, checker_is_in_room(checked));
    }
    const sim_member *host = checker->members[0].member;
    SIM_WAIT_UNTIL(checker->world, JOIN_TIMEOUT_MS,
                   sim_get_status(host).players == count - checker->options.dedicated);
    if (!sim_find_event(host, BATON_EVENT_STARTED)) bt_client_start(host->client);
    for (int i = 0; i < count; i++)
        SIM_WAIT_UNTIL(checker->world, JOIN_TIMEOUT_MS,
                       sim_find_event(checker->members[i].member, BATON_EVENT_STARTED));
}

void checker_crash_member(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    for (checker_message *record = checker->messages;
         record < checker->messages + checker->message_count; record++) {
        if (record->sender == checked->index) record->required_mask = 0;
        /* A network thread, or a slow tick loop, receives messages and reports of their loss before
         * the game polls them. */
        if (!checked->member->network_thread && !checked->member->tick_cost_us) continue;
        record->required_mask &= ~(1U << checked->index);
        record->reported_mask &= ~(1U << checked->index);
    }
    sim_crash(checked->member);
}

void checker_rejoin_member(checked_member *checked) {
    invariant_checker *checker = checked->checker;
    if (checked->is_key_held)
        checked->presses[checked->press_count - 1].released_at = checker->world->now;
    checked->is_key_held = false;
    checked->incarnation_first_press = checked->press_count;
    checked->seen_at = 0;
    memset(checked->first_incarnations, 0, sizeof checked->first_incarnations);
    checked->token.rejoin_count++;
    checked->is_token_seen = false;
    checked->options.url = checked->ticket;
    checked->options.room = NULL;
    attach_member(checked, sim_join(checker->world, &checked->options));
}

/* ---- Convergence ---- */

static const char *find_member_mismatch(const checked_member *checked,
                                        const checked_member *master) {
    const baton_status status = sim_get_status(checked->member);
    const baton_status master_status = sim_get_status(master->member);
    if (status.interrupted || status.packets_received <= checked->packets_at_recovery)
        return "is still interrupted";
    if (status.epoch != master_status.epoch || status.master_id != master->player_id)
        return "epoch or master_id differs from the master's";
    if (status.phase != master_status.phase || status.locked != master_status.locked)
        return "phase or locked differs from the master's";
    for (int slot = 0; slot < checked->checker->options.max_players; slot++) {
        const baton_slot slot_info = bt_client_get_slot(checked->member->client, slot);
        const baton_slot master_slot_info = bt_client_get_slot(master->member->client, slot);
        if (slot_info.kind != master_slot_info.kind ||
            checked->roster[slot] != master->roster[slot] ||
            slot_info.alive != master_slot_info.alive)
            return "roster differs from the master's";
        if (slot_info.interrupted) return "still reports a slot as interrupted";
    }
    if (!checked->is_token_seen && !checked->options.dedicated)
        return "promise 4: no master has seen its join token";
    if (!checker_key_state_matches(checked, master))
        return "key state differs from the master's copy";
    return checker_find_press_error(checked);
}

/* Returns NULL once every member has state `sequence` and agrees with the master. Otherwise returns
 * the error text and sets *failed_member. */
static const char *find_mismatch(invariant_checker *checker, uint32_t sequence,
                                 const checked_member **failed_member) {
    const checked_member *master = checker_find_master(checker);
    if (!master || sim_get_status(master->member).epoch < checker_get_relay_epoch(checker))
        return "promise 5: there is no master";
    for (int i = 0; i < checker->member_count; i++) {
        const checked_member *checked = *failed_member = &checker->members[i];
        if (!checked->member->client || checked->member->closed) continue;
        if (!checker_is_in_room(checked)) return "is still connecting";
        const char *error = find_member_mismatch(checked, master);
        if (error) return error;
        if (checked->seen_sequence < sequence)
            return "promise 1 or 5: has not received the last state";
        if (!checker->master_writes && checked->seen_hash != master->seen_hash)
            return "state hash differs from the master's";
    }
    const int outstanding = checker_find_outstanding_message(checker);
    if (outstanding < 0) return NULL;
    sim_trace(checker->world, "message %d is outstanding", outstanding);
    *failed_member = &checker->members[checker->messages[outstanding].sender];
    return "promise 3: a sent message was neither delivered nor reported at both ends";
}

static void wait_until_consistent(invariant_checker *checker, uint32_t sequence) {
    const checked_member *failed_member = &checker->members[0];
    const char *error;
    for (uint32_t ms = 0; (error = find_mismatch(checker, sequence, &failed_member));
         ms += CONVERGENCE_POLL_MS) {
        CHECKER_ASSERT(failed_member, ms < checker->convergence_timeout_ms, "%s", error);
        sim_run(checker->world, CONVERGENCE_POLL_MS);
    }
}

void checker_verify_convergence(invariant_checker *checker) {
    sim_trace(checker->world, "checker: waiting for convergence");
    checker->presses_per_s = checker->messages_per_s = checker->deaths_per_s = 0;
    checker->non_masters_write = false;
    for (checked_member *checked = checker->members;
         checked < checker->members + checker->member_count; checked++)
        if (checker_is_in_room(checked))
            checked->packets_at_recovery = sim_get_status(checked->member).packets_received;
    /* A master that ticks has no start, return or handover command pending. */
    const bt_time start_time = checker->world->now;
    do wait_until_consistent(checker, checker->sequence + 1);
    while (checker_find_master(checker)->last_tick_at <= start_time);
    checker->master_writes = false;
    wait_until_consistent(checker, checker_find_master(checker)->seen_sequence);
}
