/* Handles batonctl's requests, without socket I/O.
 *
 * A request is one line of JSON, such as {"command":"kick","code":"ROOM","player":3}. The response
 * is one JSON object; on failure it is {"error":"no_such_room","message":"..."}. */
#ifndef BT_REQUEST_H
#define BT_REQUEST_H

#include "server/daemon/admin/daemon_status.h"

enum { BT_REQUEST_MAX_BYTES = 2048, BT_REQUEST_PAGE_ROOMS = 32 };

typedef struct bt_request_target {
    const bt_daemon_status *status;
    void *context;
    bool (*reload)(void *context, bt_settings_diff *diff, bt_error *error);
    void (*drain)(void *context, bool draining);
    /* Adds or lifts a ban. `reason` goes to the members that it removes. */
    bool (*set_ban)(void *context, const bt_ban *ban, bool is_banned, const char *reason,
                    bt_error *error);
} bt_request_target;

/* The room list is generated one page at a time, so that the event loop can relay between pages. */
typedef struct bt_admin_response {
    char *page; /* the caller frees it; NULL if allocation failed */
    bool has_more;
    uint32_t cursor;
    struct bt_query *query; /* if not NULL, there is no `page` yet: see bt_request_poll_query */
} bt_admin_response;

bt_admin_response bt_request_handle(const bt_request_target *target, bt_span text, bt_time now);
/* `cursor` comes from a response with `has_more` set. */
bt_admin_response bt_request_get_next_page(const bt_request_target *target, uint32_t cursor);
/* Once the cluster has answered response->query, replaces it with the page and returns true. */
bool bt_request_poll_query(bt_admin_response *response);
void bt_admin_response_clear(bt_admin_response *response);

#endif
