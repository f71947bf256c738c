/* The request with which a connection joins or resumes, and the credentials that it may hold. */
#ifndef BT_JOIN_REQUEST_H
#define BT_JOIN_REQUEST_H

#include "client/core/net/connection.h"

/* True if the relay of the current session may receive options.auth_token. */
bool bt_join_request_can_send_auth_token(const bt_connection *connection);
/* Queues the request on `netchan`, the current session's. Returns false if out of memory. */
bool bt_join_request_send(const bt_connection *connection, bt_netchan *netchan);

#endif
