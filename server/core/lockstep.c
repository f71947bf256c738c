/* Maintains each player's consumed tick in a synchronised room. */
#include "server/core/lockstep.h"

/* An exempt member that is fewer ticks behind skips none. The history has capacity for these beyond
 * the window that the master has already been granted. */
enum { MAX_REPLAYED_TICKS = 6 };

bool bt_lockstep_reads_every_tick(const bt_member *member) {
    return member->room->settings.sync_window > 0 && member->index < BT_SLOTS &&
           !member->lockstep.exempt;
}

bool bt_lockstep_includes_member(const bt_member *member) {
    return bt_lockstep_reads_every_tick(member) && !bt_member_is_master(member);
}

void bt_lockstep_consume_all(bt_member *member) {
    member->lockstep.consumed_tick = member->room->history.newest;
}

/* Makes the newest tick the member's first unconsumed one. */
static void reset_consumed_tick(bt_member *member) {
    member->lockstep.consumed_tick = member->room->history.newest - 1;
}

void bt_lockstep_reset_timeout(bt_member *member, bt_time now) {
    member->lockstep.progress_time = now;
}

static void reset_member(bt_member *member, bt_time now) {
    reset_consumed_tick(member);
    bt_lockstep_reset_timeout(member, now);
}

void bt_lockstep_skip_to_tick(bt_room *room, uint32_t tick, bt_time now) {
    for (size_t slot = 0; slot < BT_SLOTS; slot++) {
        bt_member *member = room->members[slot];
        if (!member) continue;
        member->lockstep.consumed_tick = tick - 1;
        bt_lockstep_reset_timeout(member, now);
    }
}

/* Ticks are consecutive across generations, so an ack of any generation counts. */
void bt_lockstep_handle_ack(bt_member *member, const bt_ack_frame *ack, bt_time now) {
    const bt_history *history = &member->room->history;
    /* A leave waits for rosters, which wait for the states that an exempt member is not sent. */
    if (ack->is_leaving && member->lockstep.exempt) bt_lockstep_set_exempt(member, false, now);
    if (!bt_lockstep_reads_every_tick(member) || member->acked.state.generation == 0 ||
        bt_history_has_replaced(history, ack->generation, ack->received_tick))
        return;
    uint32_t consumed_tick = ack->received_tick - ack->unconsumed_ticks;
    /* After a relay restart the member may have ticks that the history lacks. */
    if (bt_sequence_is_after(consumed_tick, history->newest)) consumed_tick = history->newest;
    if (!bt_sequence_is_after(consumed_tick, member->lockstep.consumed_tick)) return;
    member->lockstep.consumed_tick = consumed_tick;
    member->lockstep.progress_time = now;
    if (!bt_member_is_master(member))
        bt_room_mark_member_dirty(member->room, member->room->roster.master_index);
}

void bt_lockstep_set_exempt(bt_member *member, bool exempt, bt_time now) {
    if (member->room->settings.sync_window == 0) return;
    member->lockstep.exempt = exempt;
    reset_member(member, now);
    const bt_state_id acked = member->acked.state;
    const bool is_near =
        acked.generation != 0 && member->lockstep.consumed_tick - acked.tick < MAX_REPLAYED_TICKS;
    if (!exempt) bt_lockstep_start_member(member);
    if (is_near && bt_sequence_is_after(member->lockstep.consumed_tick, acked.tick))
        member->lockstep.consumed_tick = acked.tick;
    bt_room_mark_record_dirty(member->room);
}

uint32_t bt_lockstep_get_consumed_tick(const bt_room *room, uint16_t *slowest_slots) {
    uint32_t min_tick = room->history.newest;
    *slowest_slots = 0;
    for (size_t slot = 0; room->settings.sync_window > 0 && slot < BT_SLOTS; slot++) {
        const bt_member *member = room->members[slot];
        if (!member || !bt_lockstep_includes_member(member)) continue;
        const uint32_t tick = member->lockstep.consumed_tick;
        if (bt_sequence_is_after(tick, min_tick)) continue;
        *slowest_slots = (uint16_t)((tick == min_tick ? *slowest_slots : 0U) | 1U << slot);
        min_tick = tick;
    }
    if (min_tick == room->history.newest) *slowest_slots = 0;
    return min_tick;
}

void bt_lockstep_start_member(bt_member *member) {
    const bt_history *history = &member->room->history;
    uint16_t slowest_slots;
    member->lockstep.exempt = false;
    reset_consumed_tick(member);
    uint32_t min_tick = bt_lockstep_get_consumed_tick(member->room, &slowest_slots);
    const bt_member *master = bt_room_get_master(member->room);
    if (master && bt_lockstep_reads_every_tick(master) && !bt_room_has_epoch_state(member->room) &&
        bt_sequence_is_after(min_tick, master->lockstep.consumed_tick))
        min_tick = master->lockstep.consumed_tick;
    uint32_t *tick = &member->lockstep.consumed_tick;
    for (bt_keyframe keyframe; bt_sequence_is_after(*tick, min_tick); --*tick)
        if (!bt_history_make_keyframe(history, *tick, &keyframe)) break;
}

static bool is_stateless(const bt_member *member) {
    return member && member->session && bt_lockstep_reads_every_tick(member) &&
           member->session->replication.cursor.state.generation == 0;
}

void bt_lockstep_start_stateless_members(bt_room *room) {
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        if (is_stateless(room->members[slot])) reset_consumed_tick(room->members[slot]);
    for (size_t slot = 0; slot < BT_SLOTS; slot++)
        if (is_stateless(room->members[slot])) bt_lockstep_start_member(room->members[slot]);
}

bool bt_lockstep_check_timeout(bt_member *member, bt_time now) {
    const bt_room *room = member->room;
    if (!bt_lockstep_includes_member(member) || room->history.generation == 0 ||
        room->recovery.is_active || member->lockstep.consumed_tick == room->history.newest)
        bt_lockstep_reset_timeout(member, now);
    return now - member->lockstep.progress_time >= BT_MS(room->settings.timeout_ms);
}
