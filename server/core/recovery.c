/* Recovers a restored room's state from its master or a player, and repairs a stale roster. */
#include "server/core/recovery.h"

#include "server/core/catch_up.h"
#include "server/core/lockstep.h"
#include "server/core/migration.h"

/* A player that has not resumed by then counts as unreachable. */
#define RESUME_TIMEOUT_US BT_MS(2000)
/* A player that was asked for its state, and sends nothing newer for this long, is skipped. */
#define SOURCE_TIMEOUT_US BT_MS(3000)

/* How far a reported counter may exceed the record's. It keeps a false report from exhausting one.
 */
enum { MAX_COUNTER_LEAD = 4096 };

void bt_recovery_start(bt_room *room, bt_time now) {
    /* One interval follows from the record. Another allows for a record that was not stored. */
    const uint64_t timeout_ticks =
        BT_MS(room->settings.timeout_ms) / bt_room_settings_get_tick_us(&room->settings);
    const uint32_t max_lead_ticks =
        2 * bt_room_get_record_interval_ticks(room) + (uint32_t)timeout_ticks;
    room->recovery = (bt_recovery_state){.restore_time = now,
                                         .is_active = true,
                                         .recorded_master_index = room->roster.master_index,
                                         .recorded_revision = room->roster.revision,
                                         .max_tick = room->recorded_tick + max_lead_ticks,
                                         .source_index = BT_NO_MEMBER};
}

/* ---- Stale records ---- */

static bool is_plausible_counter(uint32_t reported, uint32_t recorded) {
    return reported <= (uint64_t)recorded + MAX_COUNTER_LEAD;
}

static bool is_plausible_roster(const bt_room *room, const bt_roster *known) {
    const bt_roster *roster = &room->roster;
    return is_plausible_counter(known->revision, roster->revision) &&
           is_plausible_counter(known->epoch, roster->epoch) &&
           is_plausible_counter(known->round, roster->round) &&
           is_plausible_counter(known->generation, roster->generation) &&
           is_plausible_counter(known->newest_incarnation, roster->newest_incarnation) &&
           is_plausible_counter(bt_roster_get_max_player_id(known), room->last_player_id);
}

/* A member that joined after the record was stored cannot be added: its secret is unknown. */
static void adopt_master_roster(bt_member *master, const bt_roster *known, bt_time now) {
    bt_room *room = master->room;
    const bool has_new_epoch = known->epoch > room->roster.epoch;
    for (uint8_t i = 0; i < room->index_count; i++) {
        const uint32_t player_id = room->roster.members[i].player_id;
        const baton_result reason = bt_roster_get_departure_reason(known, player_id, BATON_OK);
        if (i != master->index && reason != BATON_OK)
            bt_migration_remove_member(room, i, reason, "", now);
    }
    bt_room_raise_counters(room, known->epoch, known->round, known->generation);
    bt_room_adopt_roster(room, known);
    if (has_new_epoch) bt_migration_restart_epoch(room, known->master_index, now);
}

void bt_recovery_handle_join(bt_member *member, const bt_join_request *request, bt_time now) {
    bt_room *room = member->room;
    bt_recovery_state *recovery = &room->recovery;
    member->report = (bt_resume_report){.time = now};
    if (request->mode != BT_JOIN_RESUME) return;
    bt_roster known;
    const bool has_roster =
        bt_join_request_get_known_roster(request, &known) && is_plausible_roster(room, &known);
    /* A member ignores rosters older than its own. Only an earlier process, or another owner in a
     * cluster, can have sent it a newer one. */
    const bool may_be_stale = recovery->restore_time || room->env.context->cluster.context;
    if (may_be_stale && has_roster && known.revision > room->roster.revision)
        bt_room_skip_known_ids(room, &known);
    if (!recovery->restore_time) return;
    if (recovery->is_active) bt_room_store_supplied_row(room, member->index, request->private_row);
    if (recovery->source_index == member->index) recovery->source_index = BT_NO_MEMBER;
    member->report.state = (bt_state_id){request->generation, request->received_tick};
    member->report.oldest_tick =
        request->received_tick -
        (uint32_t)bt_min_u64(request->earlier_tick_count, BT_MAX_BASELINE_DISTANCE_TICKS);
    member->report.state_age_us = BT_MS(request->state_age_ms);
    if (!has_roster) return;

    member->report.epoch = known.epoch;
    member->report.round = known.round;
    member->report.generation = known.generation;
    if (known.revision <= recovery->recorded_revision) return;
    if (recovery->is_active) bt_room_skip_known_ids(room, &known);
    if (recovery->is_active && bt_member_is_master(member) &&
        member->index == recovery->recorded_master_index)
        adopt_master_roster(member, &known, now);
}

bool bt_recovery_has_diverged(const bt_member *member, bt_time now) {
    const bt_room *room = member->room;
    return bt_catch_up_is_ahead(member) && !room->recovery.is_active &&
           now >= bt_max_u64(member->report.time, room->migration.master_change_time) +
                      SOURCE_TIMEOUT_US;
}

/* ---- States ---- */

static bool is_plausible_state(const bt_room *room, bt_state_id state) {
    return state.generation < room->migration.epoch_generation &&
           !bt_sequence_is_after(state.tick, room->recovery.max_tick);
}

bool bt_recovery_accepts_keyframe(const bt_member *member, const bt_keyframe *keyframe) {
    const bt_room *room = member->room;
    return room->recovery.is_active && keyframe->round <= room->roster.round &&
           (bt_member_is_master(member) || member->index == room->recovery.source_index) &&
           is_plausible_state(room, bt_keyframe_get_id(keyframe));
}

static bool is_reachable(const bt_member *member) {
    return member && member->session && !bt_member_get_entry(member)->interrupted;
}

/* Moves the room past every generation that a player knows, so that all accept the successor. */
static void skip_known_generations(bt_room *room, bt_time now) {
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++) {
        const bt_member *member = room->members[i];
        if (!member) continue;
        const bt_resume_report *report = &member->report;
        if (!bt_catch_up_is_ahead(member) &&
            report->state.generation < room->migration.epoch_generation)
            continue;
        if (report->state.generation > report->generation) continue;
        bt_room_raise_counters(room, report->epoch, report->round, report->generation);
        bt_migration_restart_epoch(room, room->roster.master_index, now);
    }
}

/* A spectator is not considered, so it never supplies a state. */
static bool can_supply_state(const bt_member *member) {
    return member && is_reachable(member) && member->report.state.generation != 0 &&
           is_plausible_state(member->room, member->report.state);
}

static bool is_better_source(const bt_member *a, const bt_member *b) {
    if (bt_state_id_is_after(b->report.state, a->report.state)) return false;
    return bt_state_id_is_after(a->report.state, b->report.state) ||
           bt_sequence_is_after(b->report.oldest_tick, a->report.oldest_tick);
}

/* The reachable player with the newest state, or NULL. A dedicated host that is not master skips
 * ticks, so in a synchronised room its ticks must continue those of the players. */
static bt_member *find_newest_source(const bt_room *room) {
    bt_member *source = NULL;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++) {
        bt_member *member = room->members[i];
        if (!can_supply_state(member)) continue;
        const bool leaves_gap =
            source && i == BT_DEDICATED_INDEX && room->settings.sync_window > 0 &&
            bt_sequence_is_after(member->report.oldest_tick, source->report.state.tick + 1);
        if (!source || (is_better_source(member, source) && !leaves_gap)) source = member;
    }
    return source;
}

bool bt_recovery_may_have_epoch_state(const bt_room *room) {
    uint32_t generation = 0;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++)
        if (room->members[i])
            generation =
                (uint32_t)bt_max_u64(generation, room->members[i]->report.state.generation);
    return generation == 0 || generation >= room->migration.epoch_generation;
}

/* True if `member` holds ticks that precede those of `later`, and that the relay lacks. The ticks
 * that a demoted master has beyond its successor's first were never part of the match. */
static bool has_preceding_ticks(const bt_member *member, const bt_member *later) {
    const bt_resume_report *report = &member->report;
    const bt_history *history = &member->room->history;
    return bt_sequence_is_after(later->report.oldest_tick, report->oldest_tick) &&
           bt_state_id_is_after(report->state, bt_history_get_newest_id(history)) &&
           (report->state.generation == later->report.state.generation ||
            bt_sequence_is_after(later->report.oldest_tick, report->state.tick));
}

/* The next player to ask. In a synchronised room, one that has joined or was demoted lately holds
 * only the last few ticks, so the players with those before them come first. */
static bt_member *find_source(const bt_room *room) {
    bt_member *source = find_newest_source(room);
    const uint32_t window = room->settings.sync_window;
    if (!source || window == 0) return source;
    const uint32_t min_tick = source->report.state.tick - window - BT_MAX_EXTRA_TICKS;
    while (bt_sequence_is_after(source->report.oldest_tick, min_tick)) {
        bt_member *earlier = NULL;
        for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++) {
            bt_member *member = room->members[i];
            if (can_supply_state(member) && has_preceding_ticks(member, source) &&
                (!earlier || is_better_source(member, earlier)))
                earlier = member;
        }
        if (!earlier) break;
        source = earlier;
    }
    return source;
}

/* Returns false if the source has timed out. */
static bool request_state(bt_member *source, bt_time now) {
    bt_room *room = source->room;
    bt_recovery_state *recovery = &room->recovery;
    const bt_state_id newest = bt_history_get_newest_id(&room->history);
    if (recovery->source_index != source->index) {
        if (!bt_netchan_send_control(&source->session->netchan,
                                     &(bt_control){.type = BT_CONTROL_STATE_REQUEST}))
            return true;
        bt_room_mark_member_dirty(room, source->index);
    } else if (!bt_state_id_is_after(newest, recovery->source_progress))
        return now < recovery->source_deadline;
    recovery->source_index = source->index;
    recovery->source_progress = newest;
    recovery->source_deadline = now + SOURCE_TIMEOUT_US;
    return true;
}

/* The recorded master has had its takeover time, so it is awaited only for lack of any state. */
static bool is_awaiting_resume(const bt_room *room, bt_time now) {
    if (now >= room->recovery.restore_time + RESUME_TIMEOUT_US) return false;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++)
        if (room->members[i] && !room->members[i]->session &&
            (i != room->recovery.recorded_master_index || !find_newest_source(room)))
            return true;
    return false;
}

static void finish_recovery(bt_room *room) {
    room->recovery.is_active = false;
    for (size_t i = 0; i < room->index_count; i++) bt_room_mark_member_dirty(room, i);
}

static void recover_from_players(bt_room *room, bt_time now) {
    skip_known_generations(room, now);
    /* The history grows only forwards, so the player with the oldest ticks must be known first. */
    if (room->settings.sync_window > 0 && is_awaiting_resume(room, now)) return;
    bt_member *source;
    while ((source = find_source(room)) &&
           bt_state_id_is_after(source->report.state, bt_history_get_newest_id(&room->history))) {
        if (request_state(source, now)) return;
        source->report.state = (bt_state_id){0};
    }
    if (is_awaiting_resume(room, now)) return;
    if (source) {
        const bt_time age_us =
            bt_min_u64(source->report.state_age_us, BT_MS(room->settings.timeout_ms));
        bt_room_set_state_time(room, source->report.time - bt_min_u64(age_us, source->report.time));
        bt_lockstep_start_stateless_members(room);
    }
    finish_recovery(room);
}

void bt_recovery_advance(bt_room *room, bt_time now) {
    if (room->supplied_rows && bt_room_has_epoch_state(room)) bt_room_release_supplied_rows(room);
    const bt_member *master = bt_room_get_master(room);
    if (!room->recovery.is_active || room->state == BT_ROOM_ENDED || !master || !master->session)
        return;
    /* After a stale record, a successor may report a state whose generation the room reuses. */
    const bool has_own_state = master->index == room->recovery.recorded_master_index &&
                               master->report.epoch == room->roster.epoch &&
                               master->report.state.generation >= room->migration.epoch_generation;
    const bool is_master_the_source = has_own_state || bt_room_has_epoch_state(room);
    if (!is_master_the_source) recover_from_players(room, now);
    else if (!bt_state_id_is_after(master->report.state, bt_history_get_newest_id(&room->history)))
        finish_recovery(room);
}
