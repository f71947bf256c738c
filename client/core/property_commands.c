/* The game's calls for room and player properties and for account ids. */
#include "client/core/client_internal.h"

#include <stdio.h>

static const char *get_property(const bt_client *client, size_t index, const char *key) {
    const bt_properties *properties =
        bt_metadata_get_properties(&client->metadata, &client->membership, index);
    return key ? bt_properties_get(properties, key) : NULL;
}

static size_t get_slot_index(const bt_client *client, const bt_roster_entry *entry) {
    return (size_t)(entry - client->membership.roster.members);
}

const char *bt_client_get_room_property(const bt_client *client, const char *key) {
    return get_property(client, BT_ROOM_PROPERTIES_INDEX, key);
}

const char *bt_client_get_player_property(const bt_client *client, int slot, const char *key) {
    const bt_roster_entry *entry = bt_membership_get_slot_entry(&client->membership, slot);
    return entry ? get_property(client, get_slot_index(client, entry), key) : NULL;
}

const char *bt_client_get_account(const bt_client *client, uint32_t player_id) {
    return client->membership.is_master ? bt_metadata_get_account(&client->metadata, player_id)
                                        : NULL;
}

/* Applies the call to the map as the queued commands will leave it. That reports a full map at
 * once, and drops the repeated calls of a game that sets a property on every tick. */
static baton_result submit_property(bt_client *client, size_t index, uint32_t player_id,
                                    const char *key, const char *value) {
    bt_command_queue *queue = &client->commands.queue;
    if (!key) return BATON_BAD_ARGUMENT;
    if (!value) value = "";
    bt_properties expected =
        *bt_metadata_get_properties(&client->metadata, &client->membership, index);
    for (size_t i = 0; i < queue->count; i++) {
        const bt_command *queued = &queue->entries[i];
        if (queued->type == BT_COMMAND_SET_PROPERTY && queued->target == player_id)
            bt_properties_set(&expected, queued->key, queued->text);
    }
    const char *old_value = bt_properties_get(&expected, key);
    const bool is_redundant = strcmp(old_value ? old_value : "", value) == 0;
    const baton_result result = bt_properties_set(&expected, key, value);
    if (result != BATON_OK || is_redundant) return result;
    if (queue->count >= BT_MAX_COMMANDS) return BATON_QUEUE_FULL;

    bt_command command = {.type = BT_COMMAND_SET_PROPERTY, .target = player_id};
    snprintf(command.key, sizeof command.key, "%s", key);
    snprintf(command.text, sizeof command.text, "%s", value);
    bt_command_queue_push(queue, command);
    return BATON_OK;
}

baton_result bt_client_set_room_property(bt_client *client, const char *key, const char *value) {
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    if (!client->membership.is_master) return BATON_NOT_MASTER;
    return submit_property(client, BT_ROOM_PROPERTIES_INDEX, 0, key, value);
}

baton_result bt_client_set_player_property(bt_client *client, int slot, const char *key,
                                           const char *value) {
    const bt_membership *membership = &client->membership;
    const bt_roster_entry *entry = bt_membership_get_slot_entry(membership, slot);
    if (!bt_client_is_in_room(client)) return BATON_NOT_CONNECTED;
    if (membership->member_index >= BT_FIRST_SPECTATOR_INDEX) return BATON_ONLY_WATCHING;
    if (!entry || !entry->player_id) return BATON_NO_SUCH_PLAYER;
    if (!membership->is_master && entry->player_id != membership->player_id)
        return BATON_NOT_MASTER;
    return submit_property(client, get_slot_index(client, entry), entry->player_id, key, value);
}
