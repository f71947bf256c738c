/* Executes the commands that members send to their room. */
#ifndef BT_RELAY_COMMANDS_H
#define BT_RELAY_COMMANDS_H

#include "server/core/room.h"

/* Executes `command` unless it is a duplicate, and queues the result. May free `member`. */
void bt_commands_handle_command(bt_member *member, const bt_command *command, bt_time now);

#endif
