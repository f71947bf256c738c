/* The HTTP exchange that opens a WebSocket (RFC 6455, section 4). */
#ifndef BT_HTTP_UPGRADE_H
#define BT_HTTP_UPGRADE_H

#include "server/web/web_settings.h"

typedef enum bt_upgrade_result {
    BT_UPGRADE_ACCEPTED,
    BT_UPGRADE_MALFORMED,
    BT_UPGRADE_TOO_LARGE,
    BT_UPGRADE_NOT_WEBSOCKET, /* or another version or subprotocol */
    BT_UPGRADE_ORIGIN_DENIED
} bt_upgrade_result;

enum { BT_UPGRADE_REQUEST_MAX_BYTES = 8192 };

/* Writes the response to `request`, which ends with its empty line. *address is the TCP peer's. If
 * that is a listed proxy, its IP address is replaced by the forwarded one. */
bt_upgrade_result bt_http_upgrade_respond(const bt_web_settings *settings, bt_span request,
                                          bt_address *address, baton_writer *response);
void bt_http_upgrade_write_refusal(bt_upgrade_result result, baton_writer *response);

#endif
