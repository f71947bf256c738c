/* Validates the game's room commands, and decides when each may be sent to the relay. */
#ifndef BT_CLIENT_COMMANDS_H
#define BT_CLIENT_COMMANDS_H

#include "client/core/client.h"
#include "client/core/room/command_queue.h"

typedef struct bt_commands {
    bt_time blocked_since; /* first release attempt of the oldest unreleased command, or 0 */
    bt_time last_flush_time;
    bt_time leave_deadline; /* when a leave stops waiting for the relay, or 0 */
    bool has_queued_leave;
    bool is_closing;          /* the game has called baton_close */
    bt_time stall_start_time; /* since when the game has blocked a sender, or 0 */
    uint32_t lobby_round;
    bt_time lobby_start_time; /* of lobby_round; settings.wait_ms counts from it */
    bt_command_queue queue;
} bt_commands;

void bt_commands_queue_leave(bt_client *client, bt_time now);
/* After bt_commands_queue_leave: bounds the leave to BT_CLOSE_TIMEOUT_US. */
void bt_commands_begin_close(bt_commands *commands, bt_time now);
/* Leaves with BATON_TOO_SLOW once the game has blocked a sender for the room's timeout. The relay
 * cannot detect that, because a network thread keeps the session alive. */
void bt_commands_check_stall(bt_client *client, bt_time now);
/* Queues an automatic start if one is due, then releases commands in order until one is blocked. */
void bt_commands_flush(bt_client *client, bt_time now);
/* Removes acknowledged commands and updates lobby_start_time. */
void bt_commands_apply_roster(bt_commands *commands, const bt_roster_update *update, bt_time now);
/* When the game should flush again to retry a blocked command, or BT_NEVER. */
bt_time bt_commands_get_flush_deadline(const bt_commands *commands);
/* When a leave stops waiting for the relay, or BT_NEVER. */
bt_time bt_commands_get_leave_deadline(const bt_client *client);

#endif
