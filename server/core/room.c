/* Creates and frees rooms, and changes their states, roster flags and properties. */
#include "server/core/room.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

/* Any player can change properties, and in a cluster each record also goes to the store and to
 * every member. */
enum { POSTPONABLE_RECORDS_PER_S = 4 };
#define POSTPONABLE_RECORD_BURST_US BT_MS(2000)

/* ---- Lifecycle ---- */

bt_room *bt_room_new(const bt_room_env *env, const char *code, const bt_room_settings *settings,
                     bt_span layout, bt_span password_key, bt_time now) {
    bt_room *room = calloc(1, sizeof *room + layout.size);
    if (!room) return NULL;
    snprintf(room->code, sizeof room->code, "%s", code);
    room->settings = *settings;
    if (!bt_history_init(&room->history, settings, layout, settings->sync_window > 0) ||
        !bt_room_table_add(env->rooms, &room->table_node, room, room->code, settings->listed)) {
        bt_history_clear(&room->history);
        free(room);
        return NULL;
    }
    bt_history_compact(&room->history); /* a room that stays idle never needs the ring */
    room->env = *env;
    room->index_count = (uint8_t)(BT_FIRST_SPECTATOR_INDEX + settings->max_spectators);
    room->roster.revision = room->roster.epoch = room->roster.generation = room->roster_version = 1;
    room->roster.round = BT_FIRST_ROUND;
    room->roster.master_index = BT_NO_MEMBER;
    room->round_start_time = now;
    room->record_due_time = BT_NEVER;
    room->migration = (bt_migration_state){.epoch_generation = 1, .master_change_time = now};
    const bt_random *random = &env->context->io.random;
    random->fill(random->context, &room->id, sizeof room->id);

    room->layout_size = layout.size;
    if (layout.size) memcpy(room->layout, layout.data, layout.size);
    bt_layout_compute_hash((bt_span){room->layout, layout.size}, room->layout_hash);
    if (settings->quick_match) room->match_pool = bt_match_pool_compute(settings, layout);
    room->has_password = password_key.size > 0;
    if (room->has_password) memcpy(room->password_key, password_key.data, BT_KEY_BYTES);
    env->context->stats.rooms++;
    return room;
}

void bt_member_free(bt_member *member) {
    bt_room *room = member->room;
    room->members[member->index] = NULL;
    bt_room_table_remove_member(room->env.rooms, member->secret, member);
    bt_address_limits_remove_member(room->env.address_limits, member->address_count);
    room->env.context->stats.sessions--;
    sodium_memzero(member, sizeof *member);
    free(member);
}

void bt_room_charge_master(bt_room *room) {
    bt_address_limits_charge_room(room->env.address_limits, &room->charge,
                                  &bt_room_get_master(room)->identity);
}

void bt_room_free(bt_room *room) {
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++)
        if (room->members[i]) bt_member_free(room->members[i]);
    bt_room_table_remove(room->env.rooms, &room->table_node);
    room->env.context->stats.rooms--;
    bt_input_cache_clear(&room->input_cache);
    bt_room_release_supplied_rows(room);
    bt_address_limits_charge_room(room->env.address_limits, &room->charge, NULL);
    bt_property_table_clear(&room->properties);
    bt_room_bans_clear(&room->bans);
    bt_history_clear(&room->history);
    bt_room_release_rounds(room, UINT32_MAX);
    free(room->virtual_input);
    sodium_memzero(room->password_key, sizeof room->password_key);
    free(room);
}

void bt_room_mark_restarted(bt_room *room) {
    for (size_t i = 0; i < BT_MAX_MEMBERS; i++)
        if (room->members[i]) room->roster.members[i].interrupted = true;
    if (room->env.context->cluster.context) bt_room_mark_record_dirty(room); /* to register it */
}

void bt_room_mark_ended(bt_room *room, baton_result reason) {
    room->state = BT_ROOM_ENDED;
    bt_room_log_event(room, BT_LOG_EVENT_ROOM_ENDED, BT_NO_MEMBER, reason);
}

void bt_room_set_timeout_check(bt_room *room, bt_time check_time) {
    room->timeout_check_time = check_time;
}

void bt_room_log_event(const bt_room *room, bt_log_event_type type, size_t index,
                       baton_result reason) {
    bt_log_event event = {type, reason, .code = room->code, .game = room->settings.game};
    if (index < BT_MAX_MEMBERS) {
        const bt_member *member = room->members[index];
        event.name = room->roster.members[index].name;
        event.player_id = room->roster.members[index].player_id;
        event.address = member && member->session ? &member->session->path.remote : NULL;
    }
    bt_context_log_event(room->env.context, event);
}

/* ---- Dirty tracking ---- */

void bt_room_mark_member_dirty(bt_room *room, size_t index) {
    if (index < BT_MAX_MEMBERS) bt_bitset_assign(room->dirty_members.bits, index, true);
}

static void mark_all_members_dirty(bt_room *room) {
    memset(&room->dirty_members, UINT8_MAX, sizeof room->dirty_members);
}

static void mark_roster_dirty(bt_room *room) {
    room->roster_version++;
    if (room->settings.quick_match)
        bt_room_table_add_candidate(room->env.rooms, &room->table_node, &room->match_pool);
    mark_all_members_dirty(room);
}

void bt_room_mark_record_dirty(bt_room *room) {
    if (room->state != BT_ROOM_ENDED) room->state = BT_ROOM_RECORD_DIRTY;
}

void bt_room_commit_roster(bt_room *room) {
    room->roster.revision++;
    bt_room_mark_record_dirty(room);
    mark_roster_dirty(room);
}

static void mark_record_postponable(bt_room *room) {
    if (room->state == BT_ROOM_RECORD_CLEAN) room->state = BT_ROOM_RECORD_POSTPONABLE;
}

bool bt_room_schedule_record(bt_room *room, bt_time now) {
    if (room->state == BT_ROOM_RECORD_CLEAN && now < room->record_due_time) return false;
    /* A draining relay may transfer the room before a postponed record is due. */
    const bool is_due =
        room->state == BT_ROOM_RECORD_DIRTY || room->state == BT_ROOM_ENDED ||
        room->env.context->draining ||
        bt_token_bucket_try_consume(&room->postponable_record_rate, 1, POSTPONABLE_RECORDS_PER_S,
                                    POSTPONABLE_RECORD_BURST_US, now);
    room->record_due_time = is_due ? BT_NEVER : now + BT_SECOND_US / POSTPONABLE_RECORDS_PER_S;
    return is_due;
}

void bt_room_finish_flush(bt_room *room, bt_time deadline) {
    room->state = BT_ROOM_RECORD_CLEAN;
    room->dirty_members = (bt_member_mask){{0}};
    deadline = bt_min_u64(deadline, room->record_due_time);
    bt_timer_heap_set(&room->env.rooms->timers, &room->table_node.timer,
                      bt_min_u64(room->timeout_check_time, deadline));
}

/* ---- States ---- */

static void publish_state(bt_room *room, bt_time now) {
    const uint32_t tick = room->history.newest;
    if (bt_sequence_is_after(tick, room->recorded_tick + bt_room_get_record_interval_ticks(room))) {
        room->recorded_tick = tick;
        bt_room_mark_record_dirty(room);
    }
    room->newest_state_time = now;
    room->env.context->stats.states++;
    mark_all_members_dirty(room);
}

bool bt_room_add_keyframe(bt_room *room, const bt_keyframe *keyframe, bt_time now) {
    bt_history *history = &room->history;
    if (!bt_state_id_is_after(bt_keyframe_get_id(keyframe), bt_history_get_newest_id(history)) ||
        keyframe->round < history->round || keyframe->state.size != history->dimensions.size)
        return false;
    if (keyframe->round != history->round) {
        bt_roster_update update;
        bt_room_make_roster_update(room, &update, now);
        bt_round_log_add(&room->round_log, history, &update, keyframe);
    }
    /* A former master discards the reports that it acknowledged before it learned of this epoch. */
    if (!bt_room_has_epoch_state(room) && keyframe->generation >= room->migration.epoch_generation)
        bt_input_cache_resend_all(&room->input_cache);
    bt_history_apply_keyframe(history, keyframe);
    publish_state(room, now);
    return true;
}

bool bt_room_add_state_frame(bt_room *room, const bt_state_frame *frame, bt_time now) {
    const uint32_t old_tick = room->history.newest;
    const bool is_accepted = bt_history_receive(&room->history, frame);
    bt_stall_detector_record_frame(&room->stall_detector, &room->history, frame, is_accepted,
                                   bt_room_settings_get_tick_us(&room->settings), now);
    if (!is_accepted) return false;
    if (room->history.newest != old_tick) publish_state(room, now);
    return true;
}

void bt_room_set_state_time(bt_room *room, bt_time newest_state_time) {
    room->newest_state_time = newest_state_time;
}

void bt_room_set_command_state(bt_room *room, bt_state_id state) {
    if (bt_state_id_is_after(state, room->command_state)) room->command_state = state;
}

void bt_room_release_rounds(bt_room *room, uint32_t round) {
    bt_round_log_remove_through(&room->round_log, round);
}

void bt_room_compact_history(bt_room *room) {
    bt_history_compact(&room->history);
}

void bt_room_store_supplied_row(bt_room *room, uint8_t slot, bt_span row) {
    const bt_state_dimensions *dimensions = &room->history.dimensions;
    if (row.size == 0 || slot >= dimensions->rows || !bt_private_blocks_exist(dimensions)) return;
    if (!room->supplied_rows) room->supplied_rows = calloc(1, dimensions->size);
    if (room->supplied_rows)
        bt_private_blocks_set_row(dimensions, room->supplied_rows, slot,
                                  room->roster.members[slot].player_id, row);
}

void bt_room_release_supplied_rows(bt_room *room) {
    free(room->supplied_rows);
    room->supplied_rows = NULL;
}

void bt_room_set_virtual_input(bt_room *room, bt_span input) {
    uint8_t *copy = realloc(room->virtual_input, input.size + 1);
    if (!copy) return;
    if (input.size) memcpy(copy, input.data, input.size);
    room->virtual_input = copy;
    room->virtual_input_size = input.size;
}

/* ---- Roster ---- */

void bt_room_start_round(bt_room *room, bt_time now) {
    bt_roster *roster = &room->roster;
    room->round_start_time = now;
    roster->round++;
    roster->generation++;
    for (size_t slot = 0; slot < BT_SLOTS; slot++) {
        roster->members[slot].alive = roster->members[slot].player_id != 0;
        roster->members[slot].alive_tick = 0;
    }
    bt_room_commit_roster(room);
}

void bt_room_start_epoch(bt_room *room, uint8_t index) {
    bt_roster *roster = &room->roster;
    roster->master_index = index;
    bt_room_charge_master(room);
    roster->epoch++;
    roster->generation++;
    roster->paused = false;
    /* A master sends no input reports, so its cached one would become stale. */
    if (index < BT_SLOTS) bt_input_cache_clear_slot(&room->input_cache, index);
    bt_input_cache_resend_all(&room->input_cache);
    bt_room_log_event(room, BT_LOG_EVENT_NEW_MASTER, index, BATON_OK);
    bt_room_commit_roster(room);
}

void bt_room_raise_counters(bt_room *room, uint32_t epoch, uint32_t round, uint32_t generation) {
    bt_roster *roster = &room->roster;
    roster->epoch = (uint32_t)bt_max_u64(roster->epoch, epoch);
    roster->round = (uint32_t)bt_max_u64(roster->round, round);
    roster->generation = (uint32_t)bt_max_u64(roster->generation, generation);
    bt_room_commit_roster(room);
}

void bt_room_clear_master(bt_room *room) {
    room->roster.master_index = BT_NO_MEMBER;
}

void bt_room_allow_master(bt_room *room, uint8_t index) {
    room->roster.members[index].can_lead = true;
}

void bt_room_set_paused(bt_room *room, bool paused) {
    room->roster.paused = paused;
    bt_room_commit_roster(room); /* even if unchanged: the record holds pause_until */
}

static void set_roster_flag(bt_room *room, bool *flag, bool value) {
    if (*flag != value) bt_room_commit_roster(room);
    *flag = value;
}

void bt_room_set_locked(bt_room *room, bool locked) {
    set_roster_flag(room, &room->roster.locked, locked);
}

void bt_room_set_alive(bt_room *room, uint8_t slot, bool alive, uint32_t tick) {
    bt_roster_entry *entry = &room->roster.members[slot];
    if (entry->alive != alive) entry->alive_tick = tick;
    set_roster_flag(room, &entry->alive, alive);
}

void bt_room_set_joins_seen(bt_room *room, bt_joins_seen joins_seen) {
    if (joins_seen.incarnation <= room->joins_seen.incarnation ||
        joins_seen.incarnation > room->roster.newest_incarnation)
        return;
    room->joins_seen = joins_seen;
    mark_record_postponable(room); /* the master reports it again after a restart */
}

void bt_room_make_roster_update(const bt_room *room, bt_roster_update *update, bt_time now) {
    const bt_time wait_ms = bt_round_is_playing(room->roster.round) ? 0 : room->settings.wait_ms;
    const bt_time waited_ms = bt_min_u64((now - room->round_start_time) / BT_MS(1), wait_ms);
    *update = (bt_roster_update){room->roster, .waited_ms = (uint32_t)waited_ms,
                                 .required_state = room->command_state};
}

void bt_room_skip_known_ids(bt_room *room, const bt_roster *known) {
    bt_roster *roster = &room->roster;
    const uint32_t last_player_id = bt_roster_get_max_player_id(known);
    if (last_player_id > room->last_player_id) room->last_player_id = last_player_id;
    if (known->newest_incarnation > roster->newest_incarnation)
        roster->newest_incarnation = known->newest_incarnation;
    if (known->revision > roster->revision) roster->revision = known->revision;
    bt_room_commit_roster(room);
}

void bt_room_adopt_roster(bt_room *room, const bt_roster *known) {
    for (size_t slot = 0; slot < room->settings.max_players; slot++) {
        const bt_roster_entry *source = &known->members[slot];
        bt_roster_entry *entry = &room->roster.members[slot];
        if (!entry->player_id && !source->incarnation) entry->player_id = source->player_id;
        if (entry->player_id == source->player_id) entry->alive = source->alive;
    }
    room->roster.locked = known->locked;
    bt_room_commit_roster(room);
}

/* The record stays clean, since every restored member starts as interrupted. */
void bt_room_set_interrupted(bt_room *room, uint8_t index, bool interrupted) {
    if (room->roster.members[index].interrupted == interrupted) return;
    room->roster.members[index].interrupted = interrupted;
    /* The master's interruption closes a quick-match room, which the cluster's index must show. */
    if (room->ownership.owned && room->settings.quick_match && index == room->roster.master_index)
        bt_room_mark_record_dirty(room);
    bt_room_log_event(room, interrupted ? BT_LOG_EVENT_INTERRUPTED : BT_LOG_EVENT_RESUMED, index,
                      BATON_OK);
    mark_roster_dirty(room);
}

/* ---- Properties and bans ---- */

baton_result bt_room_set_property(bt_room *room, size_t index, const char *key, const char *value) {
    bt_properties properties = *bt_property_table_get(&room->properties, index);
    const baton_result result = bt_properties_set(&properties, key, value);
    if (result != BATON_OK) return result;
    if (!bt_property_table_set(&room->properties, index, &properties)) return BATON_NO_MEMORY;
    mark_record_postponable(room);
    mark_all_members_dirty(room);
    return BATON_OK;
}

baton_result bt_room_ban_member(bt_room *room, const bt_member *member) {
    bt_identity identity = member->identity;
    const baton_result result = bt_room_bans_add(&room->bans, &identity);
    if (result != BATON_OK || !member->session) return result;
    /* The member may have moved since it joined. If the list is full now, the first ban stands. */
    identity.address = member->session->path.remote;
    bt_room_bans_add(&room->bans, &identity);
    return BATON_OK;
}
