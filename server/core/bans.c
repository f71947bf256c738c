/* Stores bans, and tests identities against them. */
#include "server/core/bans.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

enum { INITIAL_CAPACITY = 16 };

/* ---- The relay's ---- */

void bt_ban_list_clear(bt_ban_list *list) {
    free(list->bans);
    *list = (bt_ban_list){0};
}

baton_result bt_ban_list_add(bt_ban_list *list, const bt_ban *ban) {
    if (list->count == BT_RELAY_MAX_BANS) return BATON_TOO_LARGE;
    if (list->count == list->capacity) {
        const size_t capacity = list->capacity ? 2 * list->capacity : INITIAL_CAPACITY;
        bt_ban *bans = realloc(list->bans, capacity * sizeof *bans);
        if (!bans) return BATON_NO_MEMORY;
        list->bans = bans;
        list->capacity = capacity;
    }
    list->bans[list->count++] = *ban;
    return BATON_OK;
}

typedef enum ban_kind { BAN_ACCOUNT, BAN_IPV4, BAN_IPV6 } ban_kind;

static ban_kind get_kind(const bt_ban *ban) {
    if (ban->account[0]) return BAN_ACCOUNT;
    return bt_address_is_ipv4(&ban->range.address) ? BAN_IPV4 : BAN_IPV6;
}

/* A range has no host bits set, so it sorts before every range that it contains. */
static int compare_bans(const void *left, const void *right) {
    const bt_ban *a = left, *b = right;
    if (a->account[0] && b->account[0]) return strcmp(a->account, b->account);
    int order = (int)get_kind(a) - (int)get_kind(b);
    if (order == 0)
        order = memcmp(a->range.address.ip, b->range.address.ip, sizeof a->range.address.ip);
    return order ? order : a->range.prefix_bits - b->range.prefix_bits;
}

bool bt_ban_list_remove(bt_ban_list *list, const bt_ban *ban) {
    const size_t old_count = list->count;
    list->count = 0;
    for (size_t i = 0; i < old_count; i++)
        if (compare_bans(&list->bans[i], ban) != 0) list->bans[list->count++] = list->bans[i];
    return list->count < old_count;
}

static bool is_address_in_ban(const bt_ban *ban, const bt_address *address) {
    return !ban->account[0] && bt_range_contains(&ban->range, address);
}

void bt_ban_list_sort(bt_ban_list *list) {
    if (list->count == 0) return;
    qsort(list->bans, list->count, sizeof *list->bans, compare_bans);
    for (uint32_t i = 0, outermost_index = 0; i < list->count; i++) {
        if (!is_address_in_ban(&list->bans[outermost_index], &list->bans[i].range.address))
            outermost_index = i;
        list->bans[i].outermost_index = outermost_index;
    }
}

/* The last ban that does not sort after `key`, or NULL. */
static const bt_ban *find_floor(const bt_ban_list *list, const bt_ban *key) {
    size_t low = 0, high = list->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (compare_bans(&list->bans[middle], key) <= 0) low = middle + 1;
        else high = middle;
    }
    return low > 0 ? &list->bans[low - 1] : NULL;
}

/* Ranges are nested or disjoint, so only the outermost one at the floor can contain `address`. */
bool bt_ban_list_covers(const bt_ban_list *list, const char *account, const bt_address *address) {
    bt_ban key = {.range = {*address, BT_ADDRESS_BITS}};
    const bt_ban *ban = find_floor(list, &key);
    if (ban && is_address_in_ban(&list->bans[ban->outermost_index], address)) return true;
    if (!account[0]) return false;
    strncpy(key.account, account, sizeof key.account - 1);
    ban = find_floor(list, &key);
    return ban && compare_bans(ban, &key) == 0;
}

/* ---- A room's ---- */

/* The account is the message and the address prefix the key; one of them is empty or zero. */
static void hash_identity(const bt_identity *identity, uint8_t hash[BT_ROOM_BAN_BYTES]) {
    const bt_address prefix =
        identity->account[0] ? (bt_address){0} : bt_address_get_limit_prefix(&identity->address);
    crypto_generichash(hash, BT_ROOM_BAN_BYTES, (const uint8_t *)identity->account,
                       strlen(identity->account), prefix.ip, sizeof prefix.ip);
}

void bt_room_bans_clear(bt_room_bans *bans) {
    free(bans->hashes);
    *bans = (bt_room_bans){0};
}

bool bt_room_bans_cover(const bt_room_bans *bans, const bt_identity *identity) {
    if (bans->size == 0) return false;
    uint8_t hash[BT_ROOM_BAN_BYTES];
    hash_identity(identity, hash);
    for (size_t offset = 0; offset < bans->size; offset += sizeof hash)
        if (memcmp(bans->hashes + offset, hash, sizeof hash) == 0) return true;
    return false;
}

baton_result bt_room_bans_add_hashes(bt_room_bans *bans, bt_span hashes) {
    if (hashes.size == 0) return BATON_OK;
    if (hashes.size % BT_ROOM_BAN_BYTES != 0) return BATON_PROTOCOL_ERROR;
    const size_t size = bans->size + hashes.size;
    if (size / BT_ROOM_BAN_BYTES > BT_ROOM_MAX_BANS) return BATON_TOO_LARGE;
    uint8_t *grown = realloc(bans->hashes, size);
    if (!grown) return BATON_NO_MEMORY;
    memcpy(grown + bans->size, hashes.data, hashes.size);
    *bans = (bt_room_bans){grown, size};
    return BATON_OK;
}

baton_result bt_room_bans_add(bt_room_bans *bans, const bt_identity *identity) {
    if (bt_room_bans_cover(bans, identity)) return BATON_OK;
    uint8_t hash[BT_ROOM_BAN_BYTES];
    hash_identity(identity, hash);
    return bt_room_bans_add_hashes(bans, (bt_span){hash, sizeof hash});
}
