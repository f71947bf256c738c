/* Parses the address options that the daemon and the embedded relay share. */
#include "server/io/address_parser.h"

#include "common/os/resolve.h"
#include "common/wire/invite.h"

#include <stdio.h>

bool bt_parse_listen_addresses(const char *text, bt_address addresses[BT_IO_MAX_LISTEN],
                               size_t *count) {
    for (*count = 0;; ++*count) {
        char item[BT_ADDRESS_TEXT_BYTES];
        text += strspn(text, BT_LIST_SEPARATORS);
        const size_t length = strcspn(text, BT_LIST_SEPARATORS);
        if (length == 0) return true;
        if (length >= sizeof item || *count == BT_IO_MAX_LISTEN) return false;
        snprintf(item, sizeof item, "%.*s", (int)length, text);
        if (!bt_os_parse_address(item, &addresses[*count])) return false;
        text += length;
    }
}

bool bt_parse_public_address(const char *text, char host[BT_HOST_MAX_BYTES + 1], uint16_t *port) {
    bt_invite invite;
    if (bt_invite_parse(text, 0, &invite) || invite.kind != BT_INVITE_PLAIN || invite.room[0] ||
        invite.pinned)
        return false;
    snprintf(host, BT_HOST_MAX_BYTES + 1, "%s", invite.host);
    *port = invite.port;
    return true;
}
