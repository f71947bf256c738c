/* Room commands, retained in order until a roster update acknowledges them. */
#ifndef BT_COMMAND_QUEUE_H
#define BT_COMMAND_QUEUE_H

#include "common/netchan/netchan.h"

enum { BT_MAX_COMMANDS = 128 };

/* sent_count <= released_count <= count. Each counts from the oldest entry. */
typedef struct bt_command_queue {
    size_t count;
    size_t released_count; /* may be sent: the state that must precede them is published */
    size_t sent_count;     /* written to the current session's control stream */
    uint32_t last_number;
    bt_command entries[BT_MAX_COMMANDS + 2]; /* a leave may push two onto a full queue */
} bt_command_queue;

/* True for start, return, handover, end and leave. After such a command, the master publishes no
 * more states in the current generation. */
bool bt_command_ends_generation(bt_command_type type);

/* Queues `command` with `text`, which may be NULL. Games repeat calls on every tick, so a redundant
 * command is dropped with BATON_OK: one that repeats a queued command, or whose value
 * `is_in_effect` in the roster while no queued command can change it. */
baton_result bt_command_queue_submit(bt_command_queue *queue, bt_command command, bool is_in_effect,
                                     const char *text);
/* Queues `command` without checking for duplicates or capacity. */
void bt_command_queue_push(bt_command_queue *queue, bt_command command);

/* The newest command with `type` and `target` that no start or return follows, or NULL. */
const bt_command *bt_command_queue_find(const bt_command_queue *queue, bt_command_type type,
                                        uint32_t target);
/* True if any queued command does more than set a property. */
bool bt_command_queue_affects_roster(const bt_command_queue *queue);
/* True if any queued command ends the generation. The master must not tick meanwhile. */
bool bt_command_queue_ends_generation(const bt_command_queue *queue);
/* The oldest released command that ends the generation, or NULL. */
const bt_command *bt_command_queue_find_released_generation_end(const bt_command_queue *queue);
/* True if a handover is released and not yet acknowledged. */
bool bt_command_queue_is_handover_pending(const bt_command_queue *queue);

/* The oldest unreleased command, or NULL. */
const bt_command *bt_command_queue_peek_unreleased(const bt_command_queue *queue);
void bt_command_queue_set_next_target(bt_command_queue *queue, uint32_t target);
/* Sets `state` in the unreleased commands that have none. A pause never has one. */
void bt_command_queue_set_state(bt_command_queue *queue, bt_state_id state);
/* `newest_state` is the master's, or none. It is used unless the command was issued in a tick and
 * does not end the generation. */
void bt_command_queue_release_next(bt_command_queue *queue, bt_state_id newest_state);
/* Writes released commands to the control stream until it is full. */
void bt_command_queue_send_released(bt_command_queue *queue, bt_netchan *netchan);
void bt_command_queue_remove_acked(bt_command_queue *queue, uint32_t last_acked_number);
/* Marks every command as unsent. The relay discards duplicates by number. */
void bt_command_queue_begin_session(bt_command_queue *queue);

#endif
