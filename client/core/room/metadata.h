/* The properties and account ids that the relay has sent. They change only while the game polls. */
#ifndef BT_METADATA_H
#define BT_METADATA_H

#include "baton.h"
#include "client/core/room/membership.h"

/* An update precedes the roster that adds its player, so each entry names its player id. */
typedef struct bt_metadata {
    bt_property_update maps[BT_PROPERTY_MAPS];
    bt_account accounts[BT_MAX_MEMBERS];
} bt_metadata;

/* Sets `event` if `update` changes what the game could already read. */
void bt_metadata_apply_properties(bt_metadata *metadata, const bt_membership *membership,
                                  const bt_property_update *update, baton_event *event);
void bt_metadata_apply_account(bt_metadata *metadata, const bt_account *account);

/* `index` is a slot or BT_ROOM_PROPERTIES_INDEX. Never NULL. */
const bt_properties *bt_metadata_get_properties(const bt_metadata *metadata,
                                                const bt_membership *membership, size_t index);
/* NULL if none is known. */
const char *bt_metadata_get_account(const bt_metadata *metadata, uint32_t player_id);

/* Converts a game's list, which may be NULL. On failure, *failed_key is the offending key. */
baton_result bt_property_list_encode(const baton_property *list, bt_properties *properties,
                                     const char **failed_key);

#endif
