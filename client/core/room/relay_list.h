/* Several relay addresses in one options.url, separated by commas. */
#ifndef BT_RELAY_LIST_H
#define BT_RELAY_LIST_H

#include "common/wire/invite.h"

enum { BT_MAX_RELAYS = 16 };

typedef struct bt_relay_list {
    size_t count;
    bt_invite items[BT_MAX_RELAYS]; /* BT_INVITE_PLAIN, with no room */
} bt_relay_list;

/* True if `url` has a comma between two items, not merely as trailing punctuation. */
bool bt_relay_list_is_list(const char *url);
/* Returns NULL on success, or a static error message about the item at list->count. */
const char *bt_relay_list_parse(const char *url, bt_relay_list *list);

#endif
