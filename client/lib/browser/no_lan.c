/* Replaces lan.c, because a page cannot broadcast. */
#include "client/lib/lan.h"

baton_result bt_lan_open(const bt_list_request *request, baton_family family, uint16_t port,
                         bt_lan **lan) {
    (void)request;
    (void)family;
    (void)port;
    *lan = NULL;
    return BATON_BAD_URL;
}

void bt_lan_close(bt_lan *lan) {
    (void)lan;
}

bool bt_lan_poll(bt_lan *lan, bt_time now, bt_room_page *page) {
    (void)lan;
    (void)now;
    (void)page;
    return false;
}

size_t bt_lan_get_watches(const bt_lan *lan, bt_os_watch watches[BT_MAX_WATCHES]) {
    (void)lan;
    (void)watches;
    return 0;
}

bt_time bt_lan_get_deadline(const bt_lan *lan) {
    (void)lan;
    return BT_NEVER;
}
