/* Master migration. No other file decides the master of a running room. */
#include "server/core/migration.h"

#include "server/core/fanout.h"
#include "server/core/pending_close.h"

/* ---- Eligibility ---- */

/* The flush that sends a hand-over counts as a poll, whose time later packets report again. */
#define POLL_JITTER_US BT_MS(100)

bt_time bt_migration_get_max_poll_gap_us(const bt_room *room) {
    return bt_min_u64(BT_INTERRUPTION_TIMEOUT_US, BT_MS(room->settings.takeover_ms) * 2 / 3);
}

/* True if the relay can send the member a state, of its own or from a player. A member that has not
 * yet resumed after a relay restart is assumed to have one. */
static bool has_state(const bt_member *member) {
    const bt_room *room = member->room;
    if (room->history.generation != 0 || !member->session) return true;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++)
        if (room->members[i] && room->members[i]->report.state.generation != 0 &&
            (room->members[i] == member || !room->roster.members[i].interrupted))
            return true;
    return false;
}

static bool is_election_timed_out(const bt_room *room, bt_time now) {
    return !bt_room_get_master(room) &&
           now - room->migration.master_change_time >= BT_MS(room->settings.timeout_ms);
}

/* A member without a state is eligible only if no candidate has one, or if the room would otherwise
 * end. */
static bool has_best_state(const bt_member *member, bt_time now) {
    const bt_room *room = member->room;
    if (has_state(member) || is_election_timed_out(room, now)) return true;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++)
        if (room->roster.members[i].can_lead && i != room->roster.master_index &&
            has_state(room->members[i]))
            return false;
    return true;
}

static bool is_eligible(const bt_room *room, size_t index, bt_time min_responsive_us, bt_time now) {
    const bt_member *member = room->members[index];
    if (!member || !room->roster.members[index].can_lead || bt_member_is_master(member) ||
        !member->session || room->roster.members[index].interrupted)
        return false;
    const bt_liveness_state *liveness = &member->liveness;
    return has_best_state(member, now) && liveness->last_poll_time &&
           now - liveness->last_poll_time <= bt_migration_get_max_poll_gap_us(room) &&
           now - liveness->responsive_since >= min_responsive_us;
}

static bool is_join_seen(const bt_room *room, size_t index) {
    return room->roster.members[index].player_id <= room->joins_seen.player_id;
}

/* A player whose join token no master has seen would be the judge of that token. It yields to any
 * other reachable candidate, even one that is not yet responsive for long enough. */
static bool must_yield(const bt_room *room, size_t index, bt_time now) {
    if (is_join_seen(room, index)) return false;
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++)
        if (is_eligible(room, i, 0, now) && is_join_seen(room, i)) return true;
    return false;
}

/* ---- Changing the master ---- */

static void promote_member(bt_room *room, uint8_t index, bt_time now) {
    bt_member *old_master = bt_room_get_master(room);
    if (old_master) bt_fanout_demote_member(old_master);
    room->env.context->stats.takeovers++;
    bt_room_start_epoch(room, index);
    room->migration = (bt_migration_state){.epoch_generation = room->roster.generation,
                                           .master_change_time = now};
}

void bt_migration_restart_epoch(bt_room *room, uint8_t index, bt_time now) {
    const bool can_lead =
        index <= BT_DEDICATED_INDEX && room->members[index] && room->roster.members[index].can_lead;
    promote_member(room, can_lead ? index : room->roster.master_index, now);
}

/* BT_DEDICATED_INDEX follows the slots, so a dedicated host is the last choice. */
static bool promote_first_eligible(bt_room *room, uint32_t first_slot, bt_time min_responsive_us,
                                   bt_time now) {
    for (size_t i = 0; i <= BT_DEDICATED_INDEX; i++) {
        const size_t index = i < BT_SLOTS ? (first_slot + i) % BT_SLOTS : i;
        if (!is_eligible(room, index, min_responsive_us, now) || must_yield(room, index, now))
            continue;
        promote_member(room, (uint8_t)index, now);
        return true;
    }
    return false;
}

bool bt_migration_promote_successor(bt_room *room, bt_time min_responsive_us, bt_time now) {
    return promote_first_eligible(room, 0, min_responsive_us, now);
}

static void clear_master(bt_room *room, bt_time now) {
    bt_room_clear_master(room);
    room->migration.master_change_time = now;
}

void bt_migration_elect_master(bt_room *room, bt_time now) {
    if (bt_migration_promote_successor(room, 0, now)) return;
    if (!bt_roster_has_successor(&room->roster) || is_election_timed_out(room, now))
        bt_migration_end_room(room, BATON_MASTER_LEFT, "", now);
    bt_room_set_timeout_check(
        room, bt_min_u64(room->timeout_check_time, now + BT_TIMEOUT_CHECK_INTERVAL_US));
}

void bt_migration_handle_master_restart(bt_room *room, bt_time now) {
    /* With no other candidate, the new process succeeds the old one even without can_lead. */
    if (!bt_roster_has_successor(&room->roster))
        bt_room_allow_master(room, room->roster.master_index);
    clear_master(room, now);
    bt_room_commit_roster(room);
    bt_migration_elect_master(room, now);
}

baton_result bt_migration_hand_over(bt_room *room, uint32_t player_id, uint32_t first_slot,
                                    bt_time now) {
    if (player_id == 0) {
        room->migration.first_successor_slot = (uint8_t)(first_slot % BT_SLOTS);
        room->migration.hand_over_time = now;
        if (promote_first_eligible(room, first_slot, 0, now)) room->migration.is_graceful = true;
        return BATON_OK;
    }
    const uint8_t index = bt_roster_find(&room->roster, player_id);
    if (index == BT_NO_MEMBER) return BATON_NO_SUCH_PLAYER;
    if (!is_eligible(room, index, 0, now)) return BATON_CANNOT_LEAD;
    promote_member(room, index, now);
    room->migration.is_graceful = true;
    return BATON_OK;
}

bool bt_migration_retry_hand_over(bt_room *room, bt_time now) {
    const bt_migration_state *migration = &room->migration;
    const bt_time last_poll_time = bt_room_get_master(room)->liveness.last_poll_time;
    if (!migration->hand_over_time || last_poll_time > migration->hand_over_time + POLL_JITTER_US)
        return false;
    promote_first_eligible(room, migration->first_successor_slot, 0, now);
    return true;
}

void bt_migration_skip_generations(bt_room *room, uint32_t epoch, uint32_t round,
                                   uint32_t generation, bt_time now) {
    bt_room_raise_counters(room, epoch, round, generation);
    if (bt_room_get_master(room)) promote_member(room, room->roster.master_index, now);
}

void bt_migration_set_pause(bt_room *room, uint32_t duration_ms, bt_time now) {
    room->migration.pause_until = now + bt_min_u64(BT_MS(duration_ms), BT_MS(BT_PAUSE_MAX_MS));
    bt_room_set_paused(room, duration_ms > 0);
}

/* ---- Removing members ---- */

void bt_migration_remove_member(bt_room *room, uint8_t index, baton_result reason, const char *text,
                                bt_time now) {
    const bool was_master = index == room->roster.master_index;
    /* For any other reason the member is gone or has asked to leave, and needs only the reason. */
    if ((reason == BATON_KICKED || reason == BATON_BANNED) && room->members[index])
        bt_pending_close_add(room->members[index], reason, text, now);
    if (was_master) clear_master(room, now);
    bt_room_remove_member(room, index, reason, text, now);
    if (!bt_room_get_master(room)) bt_migration_elect_master(room, now);
    if (was_master) room->migration.is_graceful = reason == BATON_LEFT;
}

void bt_migration_end_room(bt_room *room, baton_result reason, const char *text, bt_time now) {
    bt_room_mark_ended(room, reason);
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++) {
        if (!room->members[i]) continue;
        bt_pending_close_add(room->members[i], reason, text, now);
        bt_member_close(room->members[i], reason, text, now);
    }
}
