/* Ban lists: the operator's for the whole relay, and each master's for its room. */
#ifndef BT_BANS_H
#define BT_BANS_H

#include "server/core/identity.h"

enum { BT_RELAY_MAX_BANS = 10000, BT_ROOM_MAX_BANS = 256, BT_ROOM_BAN_BYTES = 16 };

/* ---- The relay's ---- */

typedef struct bt_ban {
    char account[BT_ACCOUNT_MAX_BYTES + 1]; /* "" for a ban of `range` */
    bt_range range;
    uint32_t outermost_index; /* in a sorted list, of the widest ban whose range contains `range` */
} bt_ban;

typedef struct bt_ban_list {
    bt_ban *bans;
    size_t count, capacity;
} bt_ban_list;

void bt_ban_list_clear(bt_ban_list *list);
/* Does not check for a duplicate. BATON_TOO_LARGE at BT_RELAY_MAX_BANS, or BATON_NO_MEMORY. */
baton_result bt_ban_list_add(bt_ban_list *list, const bt_ban *ban);
/* Removes every ban that equals `ban`. False if there was none. */
bool bt_ban_list_remove(bt_ban_list *list, const bt_ban *ban);
/* Orders the accounts by id, and then the ranges by first address. */
void bt_ban_list_sort(bt_ban_list *list);
/* True if a ban covers `account`, which may be "", or `address`. `list` must be sorted. */
bool bt_ban_list_covers(const bt_ban_list *list, const char *account, const bt_address *address);

/* ---- A room's ---- */

/* Hashes of identities, so that entries have one size. An empty list takes no memory. */
typedef struct bt_room_bans {
    uint8_t *hashes; /* BT_ROOM_BAN_BYTES each */
    size_t size;     /* in bytes */
} bt_room_bans;

void bt_room_bans_clear(bt_room_bans *bans);
/* Bans the account, or without one the IPv4 address or IPv6 /64. BATON_TOO_LARGE at
 * BT_ROOM_MAX_BANS, or BATON_NO_MEMORY. */
baton_result bt_room_bans_add(bt_room_bans *bans, const bt_identity *identity);
bool bt_room_bans_cover(const bt_room_bans *bans, const bt_identity *identity);
/* Appends `hashes`, as stored in a room record. */
baton_result bt_room_bans_add_hashes(bt_room_bans *bans, bt_span hashes);

#endif
