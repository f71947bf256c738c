/* Parses a list of relay addresses. */
#include "client/core/room/relay_list.h"

#include <stdio.h>
#include <string.h>

bool bt_relay_list_is_list(const char *url) {
    const char *comma = strchr(url, ',');
    return comma && comma[strcspn(comma, BT_ROOM_CODE_ALPHABET)] != '\0';
}

const char *bt_relay_list_parse(const char *url, bt_relay_list *list) {
    for (list->count = 0; *url; list->count++) {
        if (list->count == BT_MAX_RELAYS) return "A list has at most 16 relays.";
        const size_t size = strcspn(url, ",");
        char text[BT_INVITE_TEXT_BYTES];
        if (size >= sizeof text) return "It is too long for a relay address.";
        snprintf(text, sizeof text, "%.*s", (int)size, url);
        bt_invite *item = &list->items[list->count];
        const char *error = bt_invite_parse(text, BT_DEFAULT_PORT, item);
        if (error) return error;
        if (item->kind != BT_INVITE_PLAIN || item->room[0])
            return "Expected host[:port][#fingerprint]. Give the room in options.room.";
        url += size + (url[size] == ',');
    }
    return NULL;
}
