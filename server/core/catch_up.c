/* Orders what a member lacks: for each round that it missed, the previous round's last state, the
 * roster at the start and the first state; then the current roster and state. A player in a
 * synchronised room also gets every tick in between. */
#include "server/core/catch_up.h"

#include "server/core/lockstep.h"

static bool is_newer(const bt_keyframe *keyframe, const bt_catch_up_cursor *cursor) {
    return bt_state_id_is_after(bt_keyframe_get_id(keyframe), cursor->state);
}

/* A master that has published a state is the source of all later ones. */
static bool is_publishing(const bt_member *member) {
    return bt_member_is_master(member) && bt_room_has_epoch_state(member->room);
}

static bool has_tick_gap(const bt_member *member, const bt_catch_up_cursor *cursor) {
    return cursor->state.generation == 0 ||
           bt_sequence_is_after(member->lockstep.consumed_tick, cursor->state.tick) ||
           bt_history_has_replaced(&member->room->history, (uint8_t)cursor->state.generation,
                                   cursor->state.tick);
}

/* The state after the cursor's, regardless of rounds. */
static bool find_next_state(const bt_member *member, const bt_catch_up_cursor *cursor,
                            bt_keyframe *keyframe) {
    const bt_history *history = &member->room->history;
    uint32_t tick =
        has_tick_gap(member, cursor) ? member->lockstep.consumed_tick : cursor->state.tick;
    while (bt_lockstep_reads_every_tick(member) &&
           bt_history_make_keyframe(history, ++tick, keyframe))
        if (is_newer(keyframe, cursor)) return true;
    return bt_history_make_keyframe(history, history->newest, keyframe) &&
           is_newer(keyframe, cursor);
}

static bool find_next_keyframe(const bt_member *member, bt_catch_up_target target,
                               const bt_catch_up_cursor *cursor, bt_keyframe *keyframe) {
    const bt_room *room = member->room;
    const bool can_use_frames =
        target == BT_CATCH_UP_GENERATION && cursor->state.generation == room->history.generation &&
        !(bt_lockstep_reads_every_tick(member) && has_tick_gap(member, cursor));
    /* During a recovery the history is incomplete, so no member starts from it. */
    const bool is_paused =
        target == BT_CATCH_UP_GENERATION &&
        (member->lockstep.exempt || (room->recovery.is_active && cursor->state.generation == 0));
    if (can_use_frames || is_paused || is_publishing(member) ||
        !find_next_state(member, cursor, keyframe))
        return false;

    const bt_round_start *start = bt_round_log_find_after(&room->round_log, cursor->round);
    if (!start || keyframe->round < start->first.round || !is_newer(&start->first, cursor))
        return true;
    /* The events of the round's roster follow that state, unless it is the member's first. */
    const bool lacks_last = (cursor->state.generation != 0 || cursor->roster_revision != 0) &&
                            is_newer(&start->previous_last, cursor);
    *keyframe = lacks_last ? start->previous_last : start->first;
    return true;
}

/* The roster at the start of the round that `keyframe` begins, or NULL if the member has a later
 * one. A member learns that it is master only from the current roster. */
static const bt_roster_update *find_start_roster(const bt_member *member,
                                                 const bt_catch_up_cursor *cursor,
                                                 const bt_keyframe *keyframe) {
    const bt_round_start *start = bt_round_log_find_after(&member->room->round_log, cursor->round);
    if (!start || start->first.round != keyframe->round || cursor->roster_revision == 0 ||
        start->update.roster.revision <= cursor->roster_revision ||
        start->update.roster.master_index == member->index)
        return NULL;
    return &start->update;
}

/* A demoted master, or a player that is unreachable during a recovery, may have seen later ticks
 * than the relay. The elapsed time bounds how much later. */
static uint32_t get_min_tick(const bt_room *room, bt_time now) {
    if (room->history.generation == 0)
        return room->recovery.restore_time
                   ? room->recorded_tick + bt_room_get_record_interval_ticks(room)
                   : 0;
    if (room->migration.is_graceful || room->settings.sync_window > 0) return 0;
    const bt_time elapsed_us = now - room->newest_state_time;
    return room->history.newest + (uint32_t)(elapsed_us * room->settings.tick_rate / BT_SECOND_US);
}

static void make_current_roster(const bt_member *member, bt_roster_update *update, bt_time now) {
    const bt_room *room = member->room;
    bt_room_make_roster_update(room, update, now);
    update->last_command_number = member->last_command_number;
    if (!bt_member_is_master(member) || is_publishing(member)) return;
    uint16_t slowest_slots;
    update->required_state = bt_history_get_newest_id(&room->history);
    update->min_tick = get_min_tick(room, now);
    update->unconsumed_ticks =
        room->history.newest - bt_lockstep_get_consumed_tick(room, &slowest_slots);
    update->joins_seen = room->joins_seen;
}

/* The rows of the newest state, completed by those that their owners supplied in a recovery. */
static bt_span make_private_rows(const bt_room *room) {
    const bt_state_dimensions *dimensions = &room->history.dimensions;
    const uint8_t *newest = bt_history_get_state(&room->history, room->history.newest);
    uint8_t *state = memset(room->env.context->state_scratch, 0, dimensions->size);
    if (newest) bt_private_blocks_fill_missing(dimensions, newest, state);
    if (room->supplied_rows) bt_private_blocks_fill_missing(dimensions, room->supplied_rows, state);
    return (bt_span){state + dimensions->public_size,
                     (size_t)(dimensions->size - dimensions->public_size)};
}

/* A successor gets every private block just before each roster that promotes it. */
static bool needs_private_rows(const bt_member *member, const bt_catch_up_cursor *cursor) {
    const bt_room *room = member->room;
    return bt_private_blocks_exist(&room->history.dimensions) && bt_member_is_master(member) &&
           !is_publishing(member) && cursor->private_rows_version != room->roster_version;
}

bt_span bt_catch_up_filter_state(const bt_member *member, bt_span state) {
    const bt_state_dimensions *dimensions = &member->room->history.dimensions;
    if (!bt_private_blocks_exist(dimensions) || state.size != dimensions->size) return state;
    const bt_private_reader reader = bt_member_get_private_reader(member);
    uint8_t *filtered = member->room->env.context->state_scratch;
    bt_private_blocks_filter(dimensions, &reader, state.data, filtered);
    return (bt_span){filtered, state.size};
}

/* A new process in a synchronised room may be sent ticks of an ended round, which it holds for a
 * slower player. They precede its first roster, so that its game sees none of them. */
static bool is_before_first_round(const bt_member *member, const bt_catch_up_cursor *cursor,
                                  const bt_keyframe *next) {
    const uint32_t round = cursor->state.generation ? cursor->round : next->round;
    return cursor->roster_revision == 0 && bt_lockstep_reads_every_tick(member) &&
           round < member->room->history.round;
}

bool bt_catch_up_next(const bt_member *member, bt_catch_up_target target,
                      bt_catch_up_cursor *cursor, bt_control *message, bt_time now) {
    const bt_room *room = member->room;
    bt_keyframe keyframe;
    const bool has_keyframe = find_next_keyframe(member, target, cursor, &keyframe);
    const bool can_send_roster =
        !has_keyframe ||
        (!bt_member_is_master(member) && !is_before_first_round(member, cursor, &keyframe) &&
         (cursor->round >= room->history.round || cursor->roster_revision == 0));
    if (can_send_roster && cursor->roster_version != room->roster_version) {
        if (needs_private_rows(member, cursor)) {
            *message =
                (bt_control){BT_CONTROL_PRIVATE_ROWS, .private_rows = make_private_rows(room)};
            cursor->private_rows_version = room->roster_version;
            return true;
        }
        message->type = BT_CONTROL_ROSTER;
        make_current_roster(member, &message->roster_update, now);
        cursor->roster_version = room->roster_version;
        cursor->roster_revision = room->roster.revision;
        return true;
    }
    if (!has_keyframe) return false;

    const bt_roster_update *start_roster = find_start_roster(member, cursor, &keyframe);
    if (start_roster) {
        message->type = BT_CONTROL_ROSTER;
        message->roster_update = *start_roster;
        cursor->roster_revision = start_roster->roster.revision;
        return true;
    }
    message->type = BT_CONTROL_KEYFRAME;
    message->keyframe = keyframe;
    message->keyframe.state = bt_catch_up_filter_state(member, keyframe.state);
    cursor->state = bt_keyframe_get_id(&keyframe);
    cursor->round = keyframe.round;
    return true;
}

bool bt_catch_up_is_too_far_behind(const bt_member *member) {
    return member->session && !is_publishing(member) &&
           member->session->replication.cursor.round < member->room->round_log.evicted_round;
}

bool bt_catch_up_is_ahead(const bt_member *member) {
    const bt_roster *roster = &member->room->roster;
    return member->report.generation > roster->generation || member->report.round > roster->round;
}

void bt_catch_up_release_rounds(bt_room *room) {
    if (room->round_log.count == 0) return;
    uint32_t min_round = UINT32_MAX;
    for (size_t i = 0; i < room->index_count; i++) {
        const bt_member *member = room->members[i];
        if (member && !is_publishing(member) && member->acked.round < min_round)
            min_round = member->acked.round;
    }
    bt_room_release_rounds(room, min_round);
}
