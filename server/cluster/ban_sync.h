/* Keeps the operator's bans the same on every relay. The store holds the whole list under a rising
 * token. A relay takes a newer list, and writes its own back if the store has lost it. */
#ifndef BT_BAN_SYNC_H
#define BT_BAN_SYNC_H

#include "server/cluster/context.h"

typedef struct bt_ban_edit {
    bt_ban ban;
    bool is_banned;
} bt_ban_edit;

typedef struct bt_ban_sync {
    bt_cluster_context *context;
    bt_relay *relay;
    bt_cluster_call call;
    uint64_t token; /* of the newest list known; 0 before the first */
    uint64_t written_token;
    size_t edit_count, written_edit_count;
    bt_ban_edit edits[BT_MAX_UNPUBLISHED_BANS]; /* in effect here, but not yet in the store */
    char text[BT_TEXT_MAX_BYTES + 1];           /* for the members that the newest ban removes */
} bt_ban_sync;

void bt_ban_sync_init(bt_ban_sync *sync, bt_cluster_context *context, bt_relay *relay);
/* Compares with the store, unless a comparison is in progress. */
void bt_ban_sync_poll(bt_ban_sync *sync);
/* See bt_cluster_publish_ban. */
void bt_ban_sync_add_edit(bt_ban_sync *sync, const bt_ban *ban, bool is_banned, const char *text);

#endif
