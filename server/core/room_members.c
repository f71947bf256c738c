/* Adds and removes a room's members and virtual players, and attaches their sessions. */
#include "server/core/room.h"

#include <stdio.h>
#include <stdlib.h>

/* Prefers an empty index to one that a virtual player holds. */
baton_result bt_room_find_free_index(const bt_room *room, bool spectator, uint8_t *index) {
    if (spectator && room->settings.max_spectators == 0) return BATON_NO_SPECTATORS;
    if (room->roster.locked) return BATON_ROOM_LOCKED;

    const uint8_t end = spectator ? room->index_count : room->settings.max_players;
    *index = BT_NO_MEMBER;
    for (uint8_t i = spectator ? BT_FIRST_SPECTATOR_INDEX : 0; i < end; i++) {
        if (room->members[i]) continue;
        const bool is_empty = room->roster.members[i].player_id == 0;
        if (is_empty || *index == BT_NO_MEMBER) *index = i;
        if (is_empty) break;
    }
    if (*index == BT_NO_MEMBER) return BATON_ROOM_FULL;
    const bool is_late = !spectator && bt_round_is_playing(room->roster.round);
    return is_late && !room->settings.late_join ? BATON_ALREADY_STARTED : BATON_OK;
}

bt_member *bt_member_new(bt_room *room, uint8_t index, bt_time now) {
    bt_member *member = malloc(sizeof *member);
    if (!member) return NULL;
    *member = (bt_member){.room = room,
                          .index = index,
                          .unacked_mask = index < BT_FIRST_SPECTATOR_INDEX ? BT_ALL_RECIPIENTS : 0,
                          .liveness = {.last_receive_time = now, .last_contact_time = now},
                          .lockstep.progress_time = now};
    room->members[index] = member;
    room->env.context->stats.sessions++;
    return member;
}

static void add_departure(bt_roster *roster, uint8_t index, baton_result reason,
                          uint32_t unacked_mask) {
    memmove(roster->departures + 1, roster->departures,
            sizeof roster->departures - sizeof *roster->departures);
    roster->departures[0] = (bt_departure){roster->members[index].player_id, reason, unacked_mask};
}

static void remove_roster_entry(bt_room *room, uint8_t index, baton_result reason,
                                uint32_t unacked_mask) {
    bt_roster *roster = &room->roster;
    add_departure(roster, index, reason, unacked_mask);
    roster->members[index] = (bt_roster_entry){0};
    if (index < BT_SLOTS) bt_property_table_remove(&room->properties, index);
    if (index < BT_SLOTS) bt_input_cache_clear_slot(&room->input_cache, index);
    bt_room_commit_roster(room);
}

/* A room that was restored from an old record may hold ids below BT_FIRST_PLAYER_ID. */
static uint32_t allocate_player_id(bt_room *room) {
    if (room->last_player_id < BT_FIRST_PLAYER_ID) room->last_player_id = BT_FIRST_PLAYER_ID - 1;
    return ++room->last_player_id;
}

bool bt_member_register(bt_member *member) {
    bt_room *room = member->room;
    if (bt_member_is_master(member)) bt_room_charge_master(room);
    return !room->settings.quick_match ||
           bt_room_table_add_member(room->env.rooms, member->secret, member);
}

static bool set_initial_properties(bt_room *room, uint8_t index, const bt_join_request *request) {
    bt_property_table *table = &room->properties;
    return (index != room->roster.master_index || request->room_properties.size == 0 ||
            bt_property_table_set(table, BT_ROOM_PROPERTIES_INDEX, &request->room_properties)) &&
           (index >= BT_SLOTS || request->player_properties.size == 0 ||
            bt_property_table_set(table, index, &request->player_properties));
}

bt_member *bt_room_add_member(bt_room *room, uint8_t index, const bt_join_request *request,
                              const bt_identity *identity, bt_time now) {
    bt_member *member = bt_member_new(room, index, now);
    if (!member) return NULL;
    bt_roster_entry *entry = &room->roster.members[index];
    if (entry->player_id) remove_roster_entry(room, index, BATON_REPLACED, 0);
    if (room->roster.newest_incarnation == 0) room->roster.master_index = index;
    memcpy(member->secret, request->ticket.secret, BT_SECRET_BYTES);
    member->identity = *identity;
    if (!bt_member_register(member) || !set_initial_properties(room, index, request)) {
        bt_member_free(member);
        return NULL;
    }
    *entry = (bt_roster_entry){.player_id = allocate_player_id(room), .alive = true};
    memcpy(entry->name, request->name, sizeof request->name);
    bt_member_start_incarnation(member, request);
    return member;
}

void bt_room_add_virtual_player(bt_room *room, uint8_t slot) {
    room->roster.members[slot] =
        (bt_roster_entry){.player_id = allocate_player_id(room), .alive = true};
    bt_room_commit_roster(room);
}

void bt_room_remove_member(bt_room *room, uint8_t index, baton_result reason, const char *text,
                           bt_time now) {
    const uint32_t unacked_mask = room->members[index] ? room->members[index]->unacked_mask : 0;
    if (room->members[index]) {
        bt_room_log_event(room, BT_LOG_EVENT_LEFT, index, reason);
        bt_member_close(room->members[index], reason, text, now);
    }
    remove_roster_entry(room, index, reason, unacked_mask);
}

void bt_member_set_unacked_mask(bt_member *member, uint32_t unacked_mask) {
    member->unacked_mask &= unacked_mask;
}

void bt_room_add_final_departure(bt_member *master, uint32_t unacked_mask) {
    if (unacked_mask == 0) return;
    add_departure(&master->room->roster, master->index, BATON_ROOM_ENDED,
                  unacked_mask & BT_ALL_RECIPIENTS);
    bt_room_commit_roster(master->room);
}

void bt_member_start_incarnation(bt_member *member, const bt_join_request *request) {
    bt_room *room = member->room;
    bt_roster_entry *entry = &room->roster.members[member->index];
    entry->has_rejoined = entry->incarnation != 0;
    entry->incarnation = ++room->roster.newest_incarnation;
    /* can_lead stays set while the room has no master: the room may be waiting for this member. */
    entry->can_lead =
        (entry->can_lead && !bt_room_get_master(room)) ||
        (request->can_lead && room->settings.can_lead && member->index <= BT_DEDICATED_INDEX);
    member->instance_id = request->instance_id;
    member->last_command_number = 0;
    /* Without a new token the earlier one is kept, because no master may have seen it yet. */
    member->is_token_inherited = request->token.size == 0;
    if (!member->is_token_inherited) {
        member->token_size = (uint16_t)request->token.size;
        memcpy(member->token, request->token.data, request->token.size);
    }
    if (member->index < BT_SLOTS) bt_input_cache_clear_slot(&room->input_cache, member->index);
    bt_room_commit_roster(room);
}

void bt_member_attach_session(bt_member *member, bt_session *session, bt_time now) {
    bt_room *room = member->room;
    if (member->session)
        bt_session_close(member->session, &(bt_closed){.reason = BATON_REPLACED}, now);
    bt_session_attach_member(session, member);
    if (member->index < BT_FIRST_SPECTATOR_INDEX)
        bt_netchan_allow_large_states(&session->netchan, room->history.dimensions.size);
    member->session = session;
    if (!member->identity.address.port) /* a record of format 1 has no address */
        member->identity.address = session->path.remote;
    /* The member counts against its first address. Otherwise resuming from a second address would
     * bypass sessions_per_address. */
    if (!member->address_count)
        member->address_count =
            bt_address_limits_add_member(room->env.address_limits, &session->path.remote);
    if (bt_member_is_master(member)) bt_input_cache_resend_all(&room->input_cache);
    bt_room_mark_member_dirty(room, member->index);
}

void bt_member_detach_session(bt_member *member, bt_time now) {
    bt_session_close(member->session, NULL, now);
    member->session = NULL;
}

void bt_member_close(bt_member *member, baton_result reason, const char *text, bt_time now) {
    if (member->session) {
        bt_closed closed = {.reason = reason};
        snprintf(closed.text, sizeof closed.text, "%s", text);
        bt_session_close(member->session, &closed, now);
    }
    bt_member_free(member);
}

bool bt_member_accept_command(bt_member *member, uint32_t number) {
    if (!bt_sequence_is_after(number, member->last_command_number)) return false;
    member->last_command_number = number;
    return true;
}
