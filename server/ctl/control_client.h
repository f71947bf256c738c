/* Locates the relay's control socket, sends one request and reads the response. */
#ifndef BT_CONTROL_CLIENT_H
#define BT_CONTROL_CLIENT_H

#include <jansson.h>

/* A NULL `socket_path` searches the default paths. Local failures are returned in the relay's error
 * format: {"error": ..., "message": ...}. */
json_t *bt_control_client_send_request(const char *socket_path, const json_t *request);

#endif
