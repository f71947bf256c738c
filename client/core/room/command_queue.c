/* Room commands, retained in order until a roster update acknowledges them. */
#include "client/core/room/command_queue.h"

#include <stdio.h>

bool bt_command_ends_generation(bt_command_type type) {
    return type == BT_COMMAND_START || type == BT_COMMAND_RETURN || type == BT_COMMAND_HAND_OVER ||
           type == BT_COMMAND_END || type == BT_COMMAND_LEAVE;
}

baton_result bt_command_queue_submit(bt_command_queue *queue, bt_command command, bool is_in_effect,
                                     const char *text) {
    if (text && strlen(text) > BT_TEXT_MAX_BYTES) return BATON_TOO_LARGE;
    const bt_command *queued = bt_command_queue_find(queue, command.type, command.target);
    const bool is_redundant = queued ? queued->value == command.value
                                     : is_in_effect && !bt_command_queue_ends_generation(queue);
    if (is_redundant) return BATON_OK;
    if (queue->count >= BT_MAX_COMMANDS) return BATON_QUEUE_FULL;
    snprintf(command.text, sizeof command.text, "%s", text ? text : "");
    bt_command_queue_push(queue, command);
    return BATON_OK;
}

/* A pause is inserted before other unreleased commands, because the game may block in a load
 * without flushing again. Numbers stay in queue order. */
void bt_command_queue_push(bt_command_queue *queue, bt_command command) {
    bt_command *entries = queue->entries;
    size_t index = queue->count++;
    command.number = ++queue->last_number;
    while (command.type == BT_COMMAND_PAUSE && index > queue->released_count &&
           entries[index - 1].type != BT_COMMAND_PAUSE) {
        entries[index] = entries[index - 1];
        entries[index--].number = command.number--;
    }
    entries[index] = command;
}

const bt_command *bt_command_queue_find(const bt_command_queue *queue, bt_command_type type,
                                        uint32_t target) {
    for (size_t i = queue->count; i-- > 0;) {
        const bt_command *command = &queue->entries[i];
        if (command->type == type && command->target == target) return command;
        if (command->type == BT_COMMAND_START || command->type == BT_COMMAND_RETURN) break;
    }
    return NULL;
}

static const bt_command *find_generation_end(const bt_command *commands, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (bt_command_ends_generation(commands[i].type)) return &commands[i];
    return NULL;
}

bool bt_command_queue_affects_roster(const bt_command_queue *queue) {
    for (size_t i = 0; i < queue->count; i++)
        if (queue->entries[i].type != BT_COMMAND_SET_PROPERTY) return true;
    return false;
}

bool bt_command_queue_ends_generation(const bt_command_queue *queue) {
    return find_generation_end(queue->entries, queue->count) != NULL;
}

const bt_command *bt_command_queue_find_released_generation_end(const bt_command_queue *queue) {
    return find_generation_end(queue->entries, queue->released_count);
}

bool bt_command_queue_is_handover_pending(const bt_command_queue *queue) {
    const bt_command *command = bt_command_queue_find_released_generation_end(queue);
    return command && command->type == BT_COMMAND_HAND_OVER;
}

const bt_command *bt_command_queue_peek_unreleased(const bt_command_queue *queue) {
    return queue->released_count < queue->count ? &queue->entries[queue->released_count] : NULL;
}

void bt_command_queue_set_next_target(bt_command_queue *queue, uint32_t target) {
    queue->entries[queue->released_count].target = target;
}

void bt_command_queue_set_state(bt_command_queue *queue, bt_state_id state) {
    for (size_t i = queue->released_count; i < queue->count; i++) {
        bt_command *command = &queue->entries[i];
        if (command->state.generation == 0 && command->type != BT_COMMAND_PAUSE)
            command->state = state;
    }
}

void bt_command_queue_release_next(bt_command_queue *queue, bt_state_id newest_state) {
    bt_command *command = &queue->entries[queue->released_count++];
    const bool uses_newest = command->state.generation == 0 ||
                             bt_command_ends_generation(command->type) ||
                             bt_state_id_is_after(command->state, newest_state);
    if (uses_newest && command->type != BT_COMMAND_PAUSE) command->state = newest_state;
}

void bt_command_queue_send_released(bt_command_queue *queue, bt_netchan *netchan) {
    for (; queue->sent_count < queue->released_count; queue->sent_count++) {
        const bt_control message = {BT_CONTROL_COMMAND,
                                    .command = queue->entries[queue->sent_count]};
        if (!bt_netchan_send_control(netchan, &message)) break;
    }
}

void bt_command_queue_remove_acked(bt_command_queue *queue, uint32_t last_acked_number) {
    size_t acked_count = 0;
    while (acked_count < queue->released_count &&
           !bt_sequence_is_after(queue->entries[acked_count].number, last_acked_number))
        acked_count++;
    queue->count -= acked_count;
    queue->released_count -= acked_count;
    queue->sent_count = queue->sent_count > acked_count ? queue->sent_count - acked_count : 0;
    memmove(queue->entries, queue->entries + acked_count, queue->count * sizeof *queue->entries);
}

void bt_command_queue_begin_session(bt_command_queue *queue) {
    queue->sent_count = 0;
}
