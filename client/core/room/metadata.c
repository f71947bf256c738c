/* Stores the properties and account ids that the relay has sent. */
#include "client/core/room/metadata.h"

_Static_assert((int)BATON_MAX_PROPERTIES == BT_PROPERTIES_MAX_BYTES &&
                   (int)BATON_MAX_PROPERTY_VALUE == BT_TEXT_MAX_BYTES &&
                   (int)BATON_MAX_AUTH_TOKEN == BT_AUTH_TOKEN_MAX_BYTES &&
                   (int)BATON_MAX_MATCH_KEY == BT_MATCH_KEY_MAX_BYTES,
               "the limits in baton.h must equal the protocol's");

static bool is_current(const bt_membership *membership, size_t index, uint32_t player_id) {
    return membership->has_roster && (index == BT_ROOM_PROPERTIES_INDEX ||
                                      player_id == membership->roster.members[index].player_id);
}

const bt_properties *bt_metadata_get_properties(const bt_metadata *metadata,
                                                const bt_membership *membership, size_t index) {
    static const bt_properties empty;
    const bt_property_update *map = &metadata->maps[index];
    return is_current(membership, index, map->player_id) ? &map->properties : &empty;
}

void bt_metadata_apply_properties(bt_metadata *metadata, const bt_membership *membership,
                                  const bt_property_update *update, baton_event *event) {
    const uint8_t index = update->index;
    const bool is_change =
        is_current(membership, index, update->player_id) &&
        !bt_properties_equal(&update->properties,
                             bt_metadata_get_properties(metadata, membership, index));
    metadata->maps[index] = *update;
    if (!is_change) return;
    *event = (baton_event){BATON_EVENT_PROPERTIES, .slot = bt_member_index_to_slot(index),
                           .player_id = update->player_id,
                           .text = index < BT_SLOTS ? membership->roster.members[index].name : ""};
}

void bt_metadata_apply_account(bt_metadata *metadata, const bt_account *account) {
    metadata->accounts[account->member_index] = *account;
}

const char *bt_metadata_get_account(const bt_metadata *metadata, uint32_t player_id) {
    for (size_t i = 0; player_id && i < BT_MAX_MEMBERS; i++)
        if (metadata->accounts[i].player_id == player_id) return metadata->accounts[i].id;
    return NULL;
}

baton_result bt_property_list_encode(const baton_property *list, bt_properties *properties,
                                     const char **failed_key) {
    properties->size = 0;
    for (; list && list->key; list++) {
        *failed_key = list->key;
        const baton_result result =
            bt_properties_set(properties, list->key, list->value ? list->value : "");
        if (result != BATON_OK) return result;
    }
    return BATON_OK;
}
