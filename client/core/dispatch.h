/* Routes received frames and control messages to the client's modules. */
#ifndef BT_CLIENT_DISPATCH_H
#define BT_CLIENT_DISPATCH_H

#include "client/core/client.h"

/* Applies the oldest unread control message, or a deferred roster. Returns false if none is due, or
 * if the message is malformed, which closes the connection. Sets `event` only if the message is
 * itself an event. Call it only when no roster or message event is pending. */
bool bt_client_dispatch_control(bt_client *client, baton_event *event, bt_time now);
/* Does nothing on a non-master. */
void bt_client_drop_master_role(bt_client *client);
/* Allocates the game's structs once config.layout is known. Returns false if out of memory. */
bool bt_client_allocate_blocks(bt_client *client);

#endif
