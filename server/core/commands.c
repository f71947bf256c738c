/* The permission check, preconditions and effect of each room command. */
#include "server/core/commands.h"

#include "server/core/fanout.h"
#include "server/core/migration.h"

static baton_result start_match(bt_room *room, bt_time now) {
    const bt_room_settings *settings = &room->settings;
    if (bt_round_is_playing(room->roster.round)) return BATON_WRONG_PHASE;
    uint8_t player_count = bt_roster_count(&room->roster, 0, BT_SLOTS);
    if (player_count < settings->min_players && !settings->fill_virtual)
        return BATON_TOO_FEW_PLAYERS;
    for (uint8_t slot = 0; player_count < settings->min_players; slot++) {
        if (room->roster.members[slot].player_id) continue;
        bt_room_add_virtual_player(room, slot);
        player_count++;
    }
    bt_room_start_round(room, now);
    return BATON_OK;
}

static baton_result return_to_lobby(bt_room *room, bt_time now) {
    if (!bt_round_is_playing(room->roster.round)) return BATON_WRONG_PHASE;
    bt_room_start_round(room, now);
    return BATON_OK;
}

static baton_result set_alive(const bt_member *member, const bt_command *command) {
    bt_room *room = member->room;
    const uint8_t slot = bt_roster_find(&room->roster, command->target);
    if (slot >= BT_SLOTS) return BATON_NO_SUCH_PLAYER;
    /* A master that was demoted and promoted again may name a tick that the match never had. */
    const bool has_tick = bt_member_is_master(member) &&
                          command->state.generation >= room->migration.epoch_generation;
    bt_room_set_alive(room, slot, command->value != 0, has_tick ? command->state.tick : 0);
    return BATON_OK;
}

static baton_result set_virtual_player(bt_room *room, uint32_t slot, bool present, bt_time now) {
    if (slot >= room->settings.max_players) return BATON_BAD_ARGUMENT;
    if (room->members[slot]) return BATON_SLOT_TAKEN;
    if (present == (room->roster.members[slot].player_id != 0)) return BATON_OK;
    if (present) bt_room_add_virtual_player(room, (uint8_t)slot);
    else bt_migration_remove_member(room, (uint8_t)slot, BATON_LEFT, "", now);
    return BATON_OK;
}

static baton_result kick_member(bt_room *room, const bt_command *command, bt_time now) {
    const uint8_t index = bt_roster_find(&room->roster, command->target);
    if (index == BT_NO_MEMBER) return BATON_NO_SUCH_PLAYER;
    if (index == room->roster.master_index) return BATON_BAD_ARGUMENT;
    const bool is_ban = command->type == BT_COMMAND_BAN;
    const baton_result result =
        is_ban && room->members[index] ? bt_room_ban_member(room, room->members[index]) : BATON_OK;
    if (result == BATON_OK)
        bt_migration_remove_member(room, index, is_ban ? BATON_BANNED : BATON_KICKED, command->text,
                                   now);
    return result;
}

static baton_result set_property(bt_room *room, const bt_command *command) {
    const uint8_t slot = bt_roster_find(&room->roster, command->target);
    if (command->target && slot >= BT_SLOTS) return BATON_NO_SUCH_PLAYER;
    return bt_room_set_property(room, command->target ? slot : BT_ROOM_PROPERTIES_INDEX,
                                command->key, command->text);
}

/* A non-master may only leave, set its own properties, or clear its own alive flag. */
static bool is_allowed(const bt_member *member, const bt_command *command) {
    const uint32_t own_id = bt_member_get_entry(member)->player_id;
    return bt_member_is_master(member) || command->type == BT_COMMAND_LEAVE ||
           (command->type == BT_COMMAND_SET_PROPERTY && command->target == own_id) ||
           (command->type == BT_COMMAND_SET_ALIVE && command->target == own_id && !command->value);
}

static baton_result execute_command(bt_member *member, const bt_command *command, bt_time now) {
    bt_room *room = member->room;
    const bool value = command->value != 0;
    if (!is_allowed(member, command)) return BATON_NOT_MASTER;
    switch (command->type) {
    case BT_COMMAND_LEAVE:
        bt_member_set_unacked_mask(member, command->target);
        bt_migration_remove_member(room, member->index, value ? BATON_TOO_SLOW : BATON_LEFT, "",
                                   now);
        return BATON_OK;
    case BT_COMMAND_START: return start_match(room, now);
    case BT_COMMAND_RETURN: return return_to_lobby(room, now);
    case BT_COMMAND_SET_ALIVE: return set_alive(member, command);
    case BT_COMMAND_SET_VIRTUAL: return set_virtual_player(room, command->target, value, now);
    case BT_COMMAND_SET_LOCKED: bt_room_set_locked(room, value); return BATON_OK;
    case BT_COMMAND_BAN:
    case BT_COMMAND_KICK: return kick_member(room, command, now);
    case BT_COMMAND_SET_PROPERTY: return set_property(room, command);
    case BT_COMMAND_HAND_OVER:
        return bt_migration_hand_over(room, command->target, command->value, now);
    case BT_COMMAND_PAUSE: bt_migration_set_pause(room, command->value, now); return BATON_OK;
    case BT_COMMAND_END:
        bt_room_add_final_departure(member, command->target);
        bt_migration_end_room(room, value ? BATON_TOO_FEW_PLAYERS : BATON_ROOM_ENDED, command->text,
                              now);
        return BATON_OK;
    }
    return BATON_VERSION_DIFFERS;
}

void bt_commands_handle_command(bt_member *member, const bt_command *command, bt_time now) {
    bt_session *session = member->session;
    if (!bt_member_accept_command(member, command->number)) return;
    if (bt_member_is_master(member)) bt_room_set_command_state(member->room, command->state);
    const baton_result result = execute_command(member, command, now);
    if (session->member) bt_fanout_queue_command_result(session, result);
}
