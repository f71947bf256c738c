/* The texts of baton_ticket and baton_invite. connection->target must be pinned, and name the room.
 */
#ifndef BT_INVITE_TEXT_H
#define BT_INVITE_TEXT_H

#include "client/core/net/connection.h"

void bt_invite_text_format_ticket(const bt_connection *connection, const bt_join_accept *accept,
                                  char text[BT_TICKET_TEXT_BYTES]);
void bt_invite_text_format_invite(const bt_connection *connection, const bt_join_accept *accept,
                                  char text[BT_INVITE_TEXT_BYTES]);

#endif
