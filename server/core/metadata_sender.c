/* Sends properties to every member, and account ids to the master. */
#include "server/core/metadata_sender.h"

static bool queue_message(bt_session *session, const bt_control *message,
                          size_t max_unacked_bytes) {
    return session->netchan.stream.out.size < max_unacked_bytes &&
           bt_netchan_send_control(&session->netchan, message);
}

/* A map is sent whole, so changes coalesce and a new session needs no history. */
static bool queue_properties(const bt_room *room, bt_session *session, size_t max_unacked_bytes) {
    const bt_property_table *table = &room->properties;
    uint32_t version = session->metadata.property_version;
    if (version == table->version) return true;
    for (uint8_t index = 0; bt_property_table_find_changed(table, &version, &index);) {
        const uint32_t player_id = index < BT_SLOTS ? room->roster.members[index].player_id : 0;
        const bt_control message = {
            BT_CONTROL_PROPERTIES,
            .property_update = {index, player_id, *bt_property_table_get(table, index)}};
        if (!queue_message(session, &message, max_unacked_bytes)) return false;
        session->metadata.property_version = version;
    }
    session->metadata.property_version = table->version;
    return true;
}

/* Returns the member with an account and the lowest player id above `after_id`, or NULL. */
static const bt_member *find_next_account_owner(const bt_room *room, uint32_t after_id) {
    const bt_member *next = NULL;
    for (size_t i = 0; i < room->index_count; i++) {
        const bt_member *member = room->members[i];
        const uint32_t id = room->roster.members[i].player_id;
        if (member && member->identity.account[0] && id > after_id &&
            (!next || id < bt_member_get_entry(next)->player_id))
            next = member;
    }
    return next;
}

static bool queue_accounts(const bt_room *room, bt_session *session, size_t max_unacked_bytes) {
    uint32_t *sent_id = &session->metadata.account_player_id;
    if (*sent_id == room->last_player_id) return true;
    for (const bt_member *owner; (owner = find_next_account_owner(room, *sent_id));) {
        bt_control message = {BT_CONTROL_ACCOUNT,
                              .account = {owner->index, bt_member_get_entry(owner)->player_id, ""}};
        memcpy(message.account.id, owner->identity.account, sizeof message.account.id);
        if (!queue_message(session, &message, max_unacked_bytes)) return false;
        *sent_id = message.account.player_id;
    }
    *sent_id = room->last_player_id;
    return true;
}

bool bt_metadata_sender_queue(const bt_member *member, size_t max_unacked_bytes) {
    return queue_properties(member->room, member->session, max_unacked_bytes) &&
           (!bt_member_is_master(member) ||
            queue_accounts(member->room, member->session, max_unacked_bytes));
}
