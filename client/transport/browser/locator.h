/* Converts a relay's address to what a page connects with: WebSocket URLs, or an SDP answer. */
#ifndef BT_LOCATOR_H
#define BT_LOCATOR_H

#include "common/wire/invite.h"
#include "common/wire/redirect.h"

enum { BT_MAX_WEBSOCKET_URLS = 3, BT_URL_BYTES = BT_HOST_MAX_BYTES + 32, BT_ANSWER_BYTES = 768 };

typedef struct bt_url_list {
    size_t count;
    char items[BT_MAX_WEBSOCKET_URLS][BT_URL_BYTES];
} bt_url_list;

typedef struct bt_locator {
    /* The core owns these three. */
    const bt_invite *target;
    const bt_relay_endpoint *redirect;
    const bt_fallback_list *fallbacks;

    bt_relay_endpoint last_redirect; /* the core discards a redirect once it has joined there */
    char working_url[BT_URL_BYTES];  /* the last that opened, or "" */
} bt_locator;

void bt_locator_init(bt_locator *locator, const bt_invite *target,
                     const bt_relay_endpoint *redirect, const bt_fallback_list *fallbacks);
/* Call it whenever a path opens, on either transport. */
void bt_locator_save_redirect(bt_locator *locator);
void bt_locator_set_working_url(bt_locator *locator, const char url[BT_URL_BYTES]);
/* Lists the URLs to try for `address`, in order. The wildcard address means the target's host. */
void bt_locator_list_urls(const bt_locator *locator, const bt_address *address, bt_url_list *urls);
void bt_locator_format_answer(const bt_address *address, char answer[BT_ANSWER_BYTES]);

#endif
