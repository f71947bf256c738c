/* Records the activity of members and handles their idle timers. */
#include "server/core/liveness.h"

#include "server/core/catch_up.h"
#include "server/core/lockstep.h"
#include "server/core/migration.h"
#include "server/core/recovery.h"

#define TIMEOUT_CHECK_MAX_INTERVAL_US BT_MS(500)

void bt_liveness_record_packet(bt_member *member, bt_time now) {
    member->liveness.last_receive_time = now;
    if (!bt_member_get_entry(member)->interrupted) member->liveness.last_contact_time = now;
}

void bt_liveness_record_contact(bt_member *member, bt_time now) {
    bt_liveness_state *liveness = &member->liveness;
    if (bt_member_get_entry(member)->interrupted) liveness->responsive_since = now;
    liveness->last_receive_time = liveness->last_contact_time = now;
    bt_room_set_interrupted(member->room, member->index, false);
}

void bt_liveness_record_downlink_failure(bt_member *member, bt_time now) {
    if (bt_member_get_entry(member)->interrupted) return;
    member->liveness.last_contact_time = now - bt_min_u64(now, BT_INTERRUPTION_TIMEOUT_US);
    bt_room_set_interrupted(member->room, member->index, true);
    bt_room_set_timeout_check(member->room, now);
}

void bt_liveness_record_poll(bt_member *member, uint32_t idle_ms, bt_time now) {
    bt_liveness_state *liveness = &member->liveness;
    const bt_time max_gap_us = bt_migration_get_max_poll_gap_us(member->room);
    const bt_time poll_time = now > BT_MS(idle_ms) ? now - BT_MS(idle_ms) : 1;
    if (poll_time <= liveness->last_poll_time) return;
    if (!liveness->last_poll_time || poll_time - liveness->last_poll_time > max_gap_us)
        liveness->responsive_since = poll_time;
    liveness->last_poll_time = poll_time;
    if (member->lockstep.exempt && now - poll_time <= max_gap_us)
        bt_lockstep_set_exempt(member, false, now);
}

void bt_liveness_reset_poll_time(bt_member *member) {
    member->liveness.last_poll_time = 0;
}

/* Returns the member's next deadline. May free the member. */
static bt_time check_member(bt_member *member, bt_time now) {
    bt_room *room = member->room;
    const bt_roster_entry *entry = bt_member_get_entry(member);
    const bt_time last_contact_time = member->liveness.last_contact_time;
    const bt_time interruption_time = last_contact_time + BT_INTERRUPTION_TIMEOUT_US;
    const bt_time timeout_time =
        bt_max_u64(last_contact_time + BT_MS(room->settings.timeout_ms),
                   bt_member_is_master(member) ? room->migration.pause_until : 0);
    if (now >= timeout_time || (!entry->interrupted && bt_lockstep_check_timeout(member, now))) {
        const baton_result reason = now >= timeout_time ? BATON_TIMED_OUT : BATON_TOO_SLOW;
        bt_migration_remove_member(room, member->index, reason, "", now);
        return BT_NEVER;
    }
    if (bt_catch_up_is_too_far_behind(member) || bt_recovery_has_diverged(member, now)) {
        const baton_result reason =
            bt_catch_up_is_ahead(member) ? BATON_TICKET_REFUSED : BATON_TOO_SLOW;
        bt_migration_remove_member(room, member->index, reason, "", now);
        return BT_NEVER;
    }
    if (now >= interruption_time) bt_room_set_interrupted(room, member->index, true);
    return entry->interrupted ? timeout_time : interruption_time;
}

/* Returns the next deadline for a change of master. */
static bt_time check_master(bt_room *room, bt_time now) {
    const bt_migration_state *migration = &room->migration;
    bt_member *master = bt_room_get_master(room);
    if (!master) {
        bt_migration_elect_master(room, now);
        return now;
    }
    if (room->roster.paused && now >= migration->pause_until) bt_migration_set_pause(room, 0, now);
    if (!bt_roster_has_successor(&room->roster)) return BT_NEVER;
    if (bt_migration_retry_hand_over(room, now)) return now;

    const bt_time takeover_us = BT_MS(room->settings.takeover_ms);
    const bt_time idle_since =
        bt_max_u64(bt_min_u64(master->liveness.last_poll_time, master->liveness.last_contact_time),
                   migration->master_change_time);
    const bt_time takeover_time = bt_max_u64(idle_since + takeover_us, migration->pause_until);
    /* A successor that has published nothing is still a player that reads every tick. */
    const bool has_led = room->history.generation == 0 ? bt_recovery_may_have_epoch_state(room)
                                                       : bt_room_has_epoch_state(room);
    if (now >= takeover_time && bt_migration_promote_successor(room, takeover_us, now) && has_led)
        bt_lockstep_set_exempt(master, true, now);
    return takeover_time;
}

void bt_liveness_check_timeouts(bt_room *room, bt_time now) {
    bt_time deadline = now + TIMEOUT_CHECK_MAX_INTERVAL_US;
    for (size_t i = 0; i < room->index_count; i++)
        if (room->members[i]) deadline = bt_min_u64(deadline, check_member(room->members[i], now));
    if (room->state != BT_ROOM_ENDED) deadline = bt_min_u64(deadline, check_master(room, now));
    bt_recovery_advance(room, now);
    if (room->recovery.is_active) deadline = now;
    bt_catch_up_release_rounds(room);
    const bt_time interval_count = bt_max_u64(deadline, now) / BT_TIMEOUT_CHECK_INTERVAL_US + 1;
    bt_room_set_timeout_check(room, interval_count * BT_TIMEOUT_CHECK_INTERVAL_US);
}
