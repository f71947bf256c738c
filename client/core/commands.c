/* Validates the game's room commands, and decides when each may be sent to the relay. */
#include "client/core/client_internal.h"

/* An end delays every member, so it waits only this long for a recipient that makes no progress. */
#define END_STALL_TIMEOUT_US BT_MS(3000)
/* A leave waits for the room's timeout plus this, so the relay normally removes that recipient. */
#define LEAVE_STALL_MARGIN_US BT_MS(2000)
/* The end of a close is reserved for sending the leave itself. */
#define CLOSE_RESERVE_US BT_MS(50)
#define LEAVE_ACK_TIMEOUT_US BT_MS(900)
#define RELEASE_RETRY_US (BT_INPUT_RETRANSMIT_US / 3)

/* ---- The game's calls ---- */

static baton_result check_master(const bt_client *client) {
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    return client->membership.is_master ? BATON_OK : BATON_NOT_MASTER;
}

static bool is_own_entry(const bt_client *client, const bt_roster_entry *entry) {
    return entry && entry == bt_membership_get_slot_entry(&client->membership, BATON_SELF);
}

static baton_result change_round(bt_client *client, bt_command_type type) {
    bt_command_queue *queue = &client->commands.queue;
    const bt_room_settings *settings = &client->membership.settings;
    const bt_roster *roster = &client->membership.roster;
    const baton_result result = check_master(client);
    if (result != BATON_OK || bt_command_queue_find(queue, type, 0)) return result;

    const bool is_start = type == BT_COMMAND_START;
    const bool is_opposite_queued =
        bt_command_queue_find(queue, is_start ? BT_COMMAND_RETURN : BT_COMMAND_START, 0);
    if (!is_opposite_queued && bt_round_is_playing(roster->round) == is_start)
        return BATON_WRONG_PHASE;
    /* Queued commands may change the player count. In that case only the relay checks it. */
    if (is_start && !settings->fill_virtual && !bt_command_queue_affects_roster(queue) &&
        bt_roster_count(roster, 0, BT_SLOTS) < settings->min_players)
        return BATON_TOO_FEW_PLAYERS;
    return bt_command_queue_submit(queue, (bt_command){.type = type}, false, NULL);
}

baton_result bt_client_start(bt_client *client) {
    return change_round(client, BT_COMMAND_START);
}

baton_result bt_client_return_to_lobby(bt_client *client) {
    return change_round(client, BT_COMMAND_RETURN);
}

baton_result bt_client_set_alive(bt_client *client, int slot, bool alive) {
    const bt_roster_entry *entry = bt_membership_get_slot_entry(&client->membership, slot);
    const bool is_own_death = !alive && is_own_entry(client, entry);
    const baton_result result = check_master(client);
    if (result != BATON_OK && !(result == BATON_NOT_MASTER && is_own_death)) return result;
    if (!entry || !entry->player_id) return BATON_NO_SUCH_PLAYER;
    const bt_command command = {.type = BT_COMMAND_SET_ALIVE, entry->player_id, alive};
    return bt_command_queue_submit(&client->commands.queue, command, entry->alive == alive, NULL);
}

baton_result bt_client_set_virtual(bt_client *client, int slot, bool present) {
    const bt_roster_entry *entry = bt_membership_get_slot_entry(&client->membership, slot);
    baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    if (!entry) return BATON_BAD_ARGUMENT;
    if (entry->incarnation) return BATON_SLOT_TAKEN;
    const bt_command command = {.type = BT_COMMAND_SET_VIRTUAL, (uint32_t)slot, present};
    const bool is_in_effect = (entry->player_id != 0) == present;
    result = bt_command_queue_submit(&client->commands.queue, command, is_in_effect, NULL);
    if (result == BATON_OK && present) bt_roster_events_retain_block(&client->roster_events, slot);
    return result;
}

baton_result bt_client_set_locked(bt_client *client, bool locked) {
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    const bt_command command = {.type = BT_COMMAND_SET_LOCKED, .value = locked};
    const bool is_in_effect = client->membership.roster.locked == locked;
    return bt_command_queue_submit(&client->commands.queue, command, is_in_effect, NULL);
}

static baton_result remove_member(bt_client *client, bt_command_type type, uint32_t player_id,
                                  const char *reason_text) {
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    if (player_id == client->membership.player_id) return BATON_BAD_ARGUMENT;
    if (bt_roster_find(&client->membership.roster, player_id) == BT_NO_MEMBER)
        return BATON_NO_SUCH_PLAYER;
    const bt_command command = {.type = type, player_id};
    return bt_command_queue_submit(&client->commands.queue, command, false, reason_text);
}

baton_result bt_client_kick(bt_client *client, uint32_t player_id, const char *reason_text) {
    return remove_member(client, BT_COMMAND_KICK, player_id, reason_text);
}

baton_result bt_client_ban(bt_client *client, uint32_t player_id, const char *reason_text) {
    return remove_member(client, BT_COMMAND_BAN, player_id, reason_text);
}

baton_result bt_client_hand_over(bt_client *client, int slot) {
    const bt_roster_entry *entry = bt_membership_get_slot_entry(&client->membership, slot);
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    if (!entry || !entry->player_id) return BATON_NO_SUCH_PLAYER;
    if (is_own_entry(client, entry)) return BATON_BAD_ARGUMENT;
    if (!entry->can_lead) return BATON_CANNOT_LEAD;
    const bt_command command = {.type = BT_COMMAND_HAND_OVER, entry->player_id};
    return bt_command_queue_submit(&client->commands.queue, command, false, NULL);
}

baton_result bt_client_hand_over_to_next(bt_client *client) {
    const bt_roster *roster = &client->membership.roster;
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    if (!bt_roster_has_successor(roster)) return BATON_CANNOT_LEAD;
    const bt_command command = {.type = BT_COMMAND_HAND_OVER, .value = roster->master_index};
    return bt_command_queue_submit(&client->commands.queue, command, false, NULL);
}

baton_result bt_client_pause(bt_client *client, uint32_t duration_ms) {
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    if (duration_ms > BT_PAUSE_MAX_MS) return BATON_BAD_ARGUMENT;
    const bt_command command = {.type = BT_COMMAND_PAUSE, .value = duration_ms};
    const bool is_in_effect = duration_ms == 0 && !client->membership.roster.paused;
    return bt_command_queue_submit(&client->commands.queue, command, is_in_effect, NULL);
}

baton_result bt_client_end(bt_client *client, const char *reason_text) {
    const baton_result result = check_master(client);
    if (result != BATON_OK) return result;
    const bt_command command = {.type = BT_COMMAND_END};
    return bt_command_queue_submit(&client->commands.queue, command, false, reason_text);
}

static void lower_leave_deadline(bt_commands *commands, bt_time deadline) {
    if (!commands->leave_deadline || deadline < commands->leave_deadline)
        commands->leave_deadline = deadline;
}

void bt_commands_queue_leave(bt_client *client, bt_time now) {
    const bt_membership *membership = &client->membership;
    bt_command_queue *queue = &client->commands.queue;
    if (!bt_connection_has_joined(&client->connection))
        lower_leave_deadline(&client->commands, now + LEAVE_ACK_TIMEOUT_US);
    bt_messages_limit_timeouts(client->messages, BT_LEAVE_RETRANSMIT_US, now);
    if (client->commands.has_queued_leave) return;
    client->commands.has_queued_leave = true;
    /* If the leave will be delayed, hand over first so that the match continues meanwhile. */
    if (membership->is_master && !bt_command_queue_ends_generation(queue) &&
        bt_roster_has_successor(&membership->roster) &&
        bt_messages_get_unacked_mask(client->messages))
        bt_command_queue_push(queue, (bt_command){.type = BT_COMMAND_HAND_OVER});
    bt_command_queue_push(queue, (bt_command){.type = BT_COMMAND_LEAVE});
}

void bt_commands_begin_close(bt_commands *commands, bt_time now) {
    commands->is_closing = true;
    lower_leave_deadline(commands, now + BT_CLOSE_TIMEOUT_US);
}

void bt_commands_check_stall(bt_client *client, bt_time now) {
    bt_commands *commands = &client->commands;
    const bt_membership *membership = &client->membership;
    if (!bt_client_is_in_room(client) || !bt_messages_is_blocking_sender(client->messages) ||
        (membership->is_master && membership->roster.paused)) {
        commands->stall_start_time = 0;
        return;
    }
    if (!commands->stall_start_time) commands->stall_start_time = now;
    if (now < commands->stall_start_time + BT_MS(membership->settings.timeout_ms) ||
        commands->has_queued_leave)
        return;
    commands->has_queued_leave = true;
    bt_command_queue_push(&commands->queue,
                          (bt_command){.type = BT_COMMAND_LEAVE, BT_ALL_RECIPIENTS, .value = 1});
    while (bt_command_queue_peek_unreleased(&commands->queue))
        bt_command_queue_release_next(&commands->queue, (bt_state_id){0});
}

/* ---- Release ---- */

/* This runs on the master, not the relay, because only the master can create a first state. */
static void start_round_if_due(bt_client *client, bt_time now) {
    bt_commands *commands = &client->commands;
    const bt_room_settings *settings = &client->membership.settings;
    const bt_roster *roster = &client->membership.roster;
    if (!client->membership.is_master || bt_round_is_playing(roster->round) ||
        bt_command_queue_affects_roster(&commands->queue) || bt_client_has_roster_event(client))
        return;

    const bool has_filled = !settings->manual_start && client->roster_events.has_join_in_round &&
                            bt_roster_count(roster, 0, BT_SLOTS) == settings->max_players;
    const bool is_wait_over =
        settings->wait_ms && now - commands->lobby_start_time >= BT_MS(settings->wait_ms);
    if ((has_filled || is_wait_over) && bt_client_start(client) == BATON_TOO_FEW_PLAYERS)
        bt_command_queue_push(&commands->queue, (bt_command){.type = BT_COMMAND_END, .value = 1});
}

static bool closes_connection(bt_command_type type) {
    return type == BT_COMMAND_END || type == BT_COMMAND_LEAVE;
}

static bool waits_for_messages(const bt_client *client, bt_command_type type, bt_time now) {
    const bt_time stall_timeout_us =
        type == BT_COMMAND_END
            ? END_STALL_TIMEOUT_US
            : BT_MS(client->membership.settings.timeout_ms) + LEAVE_STALL_MARGIN_US;
    return closes_connection(type) &&
           bt_messages_is_draining(client->messages, client->commands.blocked_since,
                                   stall_timeout_us, now);
}

/* A command that was issued between ticks follows the changes made with it. They wait for the next
 * tick, unless none is coming. */
static bool publish_preceding_changes(bt_client *client, bt_time now) {
    const bt_commands *commands = &client->commands;
    const bt_command *command = bt_command_queue_peek_unreleased(&commands->queue);
    if (command->type == BT_COMMAND_PAUSE || command->state.generation != 0 ||
        !bt_state_publisher_has_changes(&client->publisher))
        return true;
    const bt_time tick_us = bt_room_settings_get_tick_us(&client->membership.settings);
    if (now < commands->blocked_since + 2 * tick_us &&
        !bt_command_queue_ends_generation(&commands->queue))
        return false;
    bt_state_publisher_publish_changes(&client->publisher, now);
    return true;
}

static bt_state_id get_published_state(const bt_client *client) {
    return client->membership.is_master ? bt_history_get_newest_id(&client->game_state.history)
                                        : (bt_state_id){0};
}

/* Returns true if the oldest unreleased command, of `type`, may be sent now. If it ends the
 * generation, this publishes the final state first. */
static bool prepare_release(bt_client *client, bt_command_type type, bt_time now) {
    bt_commands *commands = &client->commands;
    if (!commands->blocked_since) commands->blocked_since = now;
    if (waits_for_messages(client, type, now)) return false;
    /* A command behind a generation-ending one belongs to the next generation. */
    if (type != BT_COMMAND_PAUSE && bt_command_queue_find_released_generation_end(&commands->queue))
        return false;
    return bt_command_ends_generation(type)
               ? bt_state_publisher_finish_generation(&client->publisher, now)
               : publish_preceding_changes(client, now);
}

void bt_commands_flush(bt_client *client, bt_time now) {
    bt_commands *commands = &client->commands;
    bt_command_queue *queue = &commands->queue;
    commands->last_flush_time = now;
    start_round_if_due(client, now);

    const bool is_leave_overdue =
        commands->is_closing && now + CLOSE_RESERVE_US >= commands->leave_deadline;
    if (is_leave_overdue && bt_command_queue_peek_unreleased(queue))
        bt_state_publisher_finish_generation(&client->publisher, now);
    for (const bt_command *next; (next = bt_command_queue_peek_unreleased(queue));) {
        if (!is_leave_overdue && !prepare_release(client, next->type, now)) break;
        if (closes_connection(next->type))
            bt_command_queue_set_next_target(queue, bt_messages_get_unacked_mask(client->messages));
        if (next->type == BT_COMMAND_LEAVE)
            lower_leave_deadline(commands, now + LEAVE_ACK_TIMEOUT_US);
        bt_command_queue_release_next(queue, get_published_state(client));
        commands->blocked_since = 0;
    }
}

void bt_commands_apply_roster(bt_commands *commands, const bt_roster_update *update, bt_time now) {
    const bt_time start_time = now - bt_min_u64(BT_MS(update->waited_ms), now);
    if (commands->lobby_round != update->roster.round || start_time < commands->lobby_start_time)
        commands->lobby_start_time = start_time;
    commands->lobby_round = update->roster.round;
    bt_command_queue_remove_acked(&commands->queue, update->last_command_number);
}

bt_time bt_commands_get_flush_deadline(const bt_commands *commands) {
    if (!bt_command_queue_peek_unreleased(&commands->queue)) return BT_NEVER;
    return commands->last_flush_time + RELEASE_RETRY_US;
}

bt_time bt_commands_get_leave_deadline(const bt_client *client) {
    return client->commands.leave_deadline ? client->commands.leave_deadline : BT_NEVER;
}
